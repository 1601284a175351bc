"""Errors that a user can act on. Each message names the cause and the remedy."""

import difflib
import re
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

_URL_PASSWORD = re.compile(r"(?<=://)([^\s:/@]*):\S+@")
_SHORTEST_SECRET = 4
_secrets: set[str] = set()


class TidegaugeError(Exception):
    """Bad input, config, connection or query. The message holds no known secret."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class CheckFailedError(TidegaugeError):
    """Raised by `Run.raise_for_status` when the data is bad."""


class QueryError(TidegaugeError):
    """An engine refused or could not finish one query. Other queries may still work."""


def keep_secret(secret: str | None) -> None:
    """Have a password, token or webhook URL masked in every later message."""
    if secret and len(secret) >= _SHORTEST_SECRET:
        _secrets.add(secret)


def redact(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return _URL_PASSWORD.sub(r"\1:***@", text)


def suggest(wrong: str, options: Iterable[str], limit: int = 12) -> str:
    """A sentence with the nearest valid name or, failing that, the first few."""
    names = {option.casefold(): option for option in options}
    if near := difflib.get_close_matches(wrong.casefold(), names, n=1):
        return f'Did you mean "{names[near[0]]}"?'
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return f"Choose from: {', '.join(list(names.values())[:limit])}{more}." if names else ""


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise TidegaugeError(
            f"{module} is not installed. Install tidegauge with its `{extra}` extra; "
            f"in a clone: pip install '.[{extra}]'"
        ) from error
