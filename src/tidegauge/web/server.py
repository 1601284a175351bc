"""Listens on a port, and runs the app and the scheduler until it is stopped."""

import os
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote, urlsplit

import uvicorn

from tidegauge.api import store_location
from tidegauge.config.edit import ConfigText
from tidegauge.config.load import find_config
from tidegauge.errors import TidegaugeError
from tidegauge.scheduling import Scheduler
from tidegauge.store import Store
from tidegauge.web.app import create_app
from tidegauge.web.guard import Access
from tidegauge.web.site import Site, warm_up


def serve(
    target: str | None = None,
    *,
    config: Path | None = None,
    store: str | None = None,
    environment: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8765,
    hosts: Sequence[str] = (),
    schedule: bool = True,
    ready: Callable[[str], None] = lambda link: None,
) -> None:
    """`ready` gets the link to open. It holds the token only if that was made here."""
    if config is None and target and target.endswith((".yml", ".yaml")):
        config, target = Path(target), None
    file = config or (None if target else find_config())
    text = ConfigText.read(file) if file else None
    location = store_location(text.config if text else None, store)
    names, scheduler = [host, *hosts], None
    if file and schedule:
        scheduler = Scheduler(file, location, target=target, environment=environment)
    if text:
        names.append(urlsplit(text.config.app_url or "").hostname or host)
        if "environment" in text.config.model_fields_set:
            environment = environment or text.config.environment
    given = os.environ.get("TIDEGAUGE_TOKEN", "").strip()
    accesses = _accesses(given or secrets.token_urlsafe(24))
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        opened = stack.enter_context(Store(location, create=store is None or bool(file or target)))
        site = Site(opened, location, file, target, environment, scheduler, _text=text)
        stack.callback(site.jobs.stop)
        app = create_app(site, accesses, [name.lower() for name in names])
        warm_up(site)
        if scheduler:
            scheduler.start()
            stack.callback(scheduler.stop)
        shown = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        link = f"http://{shown}:{listener.getsockname()[1]}/"
        ready(link if given else f"{link}?token={quote(accesses[0].token)}")
        # An access log would hold the token of that link.
        settings = uvicorn.Config(
            app, log_level="warning", access_log=False, server_header=False, ws="none"
        )
        settings.timeout_graceful_shutdown = 5
        uvicorn.Server(settings).run([listener])


def _accesses(token: str) -> list[Access]:
    reader = os.environ.get("TIDEGAUGE_READ_TOKEN", "").strip()
    if reader == token:
        raise TidegaugeError("TIDEGAUGE_READ_TOKEN equals TIDEGAUGE_TOKEN. Give it its own value.")
    return [Access(token, writes=True), *([Access(reader, writes=False)] if reader else [])]


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise TidegaugeError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, a response's second packet waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
