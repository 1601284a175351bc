"""Takes a database URL apart, and marks its secrets."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from tidegauge.config.sources import Source
from tidegauge.errors import TidegaugeError, keep_secret

# SQLAlchemy's `+driver` is accepted and ignored, since people have such URLs at hand.
_SCHEME = re.compile(r"([a-z][a-z0-9]+)(?:\+\w+)?://", re.I)
_SECRET_KEY = re.compile(r"pass|pwd|secret|token$|private_key$|access.?key|account\.key", re.I)


@dataclass(repr=False)
class Address:
    host: str
    port: int | None
    user: str | None
    password: str | None
    path: list[str]
    options: dict[str, Any]
    """The URL's query, then the source's options."""

    @classmethod
    def of(cls, source: Source, own: tuple[str, ...] = ()) -> Address:
        """Options can stand for the URL's parts, except those that are the driver's `own`."""
        try:
            url = urlsplit(source.url.strip())
            port = url.port
            # What follows a bare `/`, `#` or `?` in a password would be read as a name, and shown.
            if "@" in url.path or url.fragment or "@" in url.query.partition("=")[0]:
                raise ValueError
        except ValueError:
            raise TidegaugeError(
                "The database URL cannot be read. Write it like SCHEME://USER@HOST:PORT/DATABASE, "
                "and in a password write / as %2F, # as %23, ? as %3F, [ as %5B and ] as %5D."
            ) from None
        options = dict(parse_qsl(url.query)) | source.options
        kept = {key: options.pop(key) for key in own if key in options}
        user = options.pop("user", None) or unquote(url.username or "")
        password = str(options.pop("password", None) or unquote(url.password or ""))
        keep_secrets({"password": password, "encoded password": url.password, **options})
        return cls(
            host=options.pop("host", None) or unquote(url.hostname or ""),
            port=_port(options.pop("port", None) or port),
            user=str(user) or None,
            password=password or None,
            path=[unquote(part) for part in url.path.split("/") if part],
            options=options | kept,
        )

    def part(self, index: int, option: str) -> str | None:
        """Takes the option of this name, or else that part of the URL's path."""
        return self.options.pop(option, None) or next(iter(self.path[index:]), None)

    def identity(self, scheme: str, usual_port: int, database: str | None) -> str:
        return f"{scheme}://{self.host or 'localhost'}:{self.port or usual_port}/{database or ''}"

    def driver_options(self) -> dict[str, Any]:
        """The options, with the switches and timeouts that a URL holds as text converted."""

        def typed(key: str, value: Any) -> Any:
            if not isinstance(value, str) or _SECRET_KEY.search(key):
                return value
            if key.endswith(("port", "timeout", "seconds")) and value.isdigit():
                return int(value)
            return {"true": True, "false": False}.get(value.lower(), value)

        return {key: typed(key, value) for key, value in self.options.items()}


def _port(value: Any) -> int | None:
    if value and not str(value).isdigit():
        raise TidegaugeError(f'The port must be a number, not "{value}".')
    return int(value) if value else None


def keep_secrets(options: dict[str, Any]) -> None:
    for key, value in options.items():
        if isinstance(value, dict):
            keep_secrets(value)
        elif isinstance(value, str) and _SECRET_KEY.search(key):
            keep_secret(value)


def scheme_of(url: str) -> str | None:
    return match[1].lower() if (match := _SCHEME.match(url.strip())) else None


def file_of(url: str, folder: Path) -> Path:
    """The file of a plain path, of `sqlite:///relative` or of `sqlite:////absolute`."""
    if scheme_of(url):
        url = unquote(url.partition("://")[2].partition("?")[0].removeprefix("/"))
    return (folder / (Path(url).expanduser() if url.startswith("~/") else url)).resolve()
