"""What the pages share: the store, the config, running jobs and the templates."""

import gc
import hashlib
import threading
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import Depends, Query, Request
from fastapi import Path as PathParameter
from markupsafe import Markup
from sqlalchemy import Connection
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, Response

from tidegauge.config.edit import ConfigText
from tidegauge.errors import TidegaugeError
from tidegauge.render import charts, pages
from tidegauge.render.figures import Figures
from tidegauge.results import plain
from tidegauge.scheduling import Scheduler, Status
from tidegauge.store import Store, browse
from tidegauge.web.jobs import Jobs

_HERE = Path(__file__).parent
_MENU = (
    ("/", "Overview"),
    ("/incidents", "Incidents"),
    ("/policies", "Policies"),
    ("/review", "Review"),
)


@dataclass
class Site:
    store: Store
    location: str = field(repr=False)
    """The store's place with its password, for the processes of jobs."""
    config_file: Path | None = None
    target: str | None = field(default=None, repr=False)
    chosen_environment: str | None = None
    scheduler: Scheduler | None = None
    jobs: Jobs = field(default_factory=Jobs)
    _text: ConfigText | None = None
    _reading: threading.Lock = field(default_factory=threading.Lock)

    @property
    def can_check(self) -> bool:
        return bool(self.config_file or self.target)

    @property
    def schedule(self) -> Status | None:
        return self.scheduler.status() if self.scheduler else None

    def environment(self, connection: Connection) -> str:
        return browse.environment_for(connection, self.chosen_environment)

    def config_text(self) -> ConfigText:
        """The config as it is now. It is parsed again only when it has changed."""
        if self.config_file is None:
            raise TidegaugeError(
                "This server has no config. Write one with `tidegauge init TARGET`, "
                "and start the server beside it."
            )
        with self._reading:
            if (text := ConfigText.read(self.config_file)) != self._text:
                self._text = text
            assert self._text is not None
            return self._text

    def save(self, edited: ConfigText, over: str) -> ConfigText:
        with self.store.lock("config"):
            edited.save(over)
        self._text = edited
        return edited

    def check_arguments(self) -> dict[str, Any]:
        """What makes a job's check or backtest read this site's source and store."""
        if not self.can_check:
            raise TidegaugeError(
                "This server knows only the store. To run checks, start it beside a "
                "tidegauge.yml, or as `tidegauge serve TARGET`."
            )
        with self.store.reading() as connection:
            environment = self.chosen_environment or self.environment(connection)
        source = {"target": self.target, "config": self.config_file}
        return source | {"environment": environment, "store": self.location}


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _form(request: Request) -> dict[str, list[str]]:
    return parse_qs((await request.body()).decode(errors="replace"))


Here = Annotated[Site, Depends(_site)]
Posted = Annotated[dict[str, list[str]], Depends(_form)]
"""A form's fields, without the blank ones."""
Id = Annotated[int, PathParameter(ge=0, lt=2**31)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]


def first(form: dict[str, list[str]], name: str) -> str:
    return form.get(name, [""])[0].strip()


def found(value: Any, what: str) -> Any:
    if value is None:
        raise HTTPException(404, f"There is no such {what}.")
    return value


def page(request: Request, template: str, code: int = 200, **context: Any) -> HTMLResponse:
    access = request.state.access
    csrf = Markup('<input type="hidden" name="csrf" value="{}">').format(access and access.csrf)
    shared = {"request": request, "access": access, "csrf": csrf, "menu": _MENU, "problems": []}
    shared |= {"figures": Figures(), "static": _address}
    text = pages.environment(_HERE / "templates").get_template(template).render(shared | context)
    return HTMLResponse(text.encode(errors="backslashreplace"), code)


def answer(value: Any, code: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(charts.to_json(plain(value)), code, headers, "application/json")


@cache
def static_file(name: str) -> bytes:
    if name == "charts.js":
        return f"{charts.script()}\n{pages.asset('charts.js')}".encode()
    shared = {"app.css": ["page.css"], "app.js": ["page.js"]}.get(name)
    if shared is None:
        raise HTTPException(404, "There is no such file.")
    own = (_HERE / "static" / name).read_text(encoding="utf-8")
    return "\n".join([*map(pages.asset, shared), own]).encode()


@cache
def _address(name: str) -> str:
    """It changes with the content, so browsers may keep the file."""
    return f"/static/{name}?v={hashlib.sha256(static_file(name)).hexdigest()[:12]}"


def warm_up(site: Site) -> None:
    """Reads the config, templates and scripts, so that the first visit is as quick as the rest."""
    jinja = pages.environment(_HERE / "templates")
    for name in ("parts.html", *(file.name for file in (_HERE / "templates").iterdir())):
        jinja.get_template(name)
    _address("charts.js")
    if site.config_file:
        site.config_text().entries  # noqa: B018
    # Otherwise the collector walks all that was imported, for 100 ms, during some request.
    gc.freeze()
