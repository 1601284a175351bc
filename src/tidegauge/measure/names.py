"""What a column's name says about it."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from tidegauge.engines.tables import NUMBERS, TIMES, Column, Family
from tidegauge.errors import TidegaugeError

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_CHANGED = re.compile(r"\b(updat|modif|chang|edit|refresh|synced|last\b|latest|recent)")
_ATTRIBUTE = re.compile(
    r"\b(birth|born\b|dob\b|death|expir|due\b|valid\b|until\b|end(ed|s)?\b|delet|cancel|next\b"
    r"|first\b|hired?\b|found(ed|ing)\b|releas|launch|renew|anniversar|deadline|opened\b)"
)
_ORIGINS = (
    re.compile(r"\b(creat|event|occur|insert|order|placed|transaction)"),
    re.compile(r"^(ts|timestamp|time|datetime|date|day|dt|ds)$"),
    re.compile(r"\b(load|ingest|receiv|start|sent|logged|record|pickup)"),
)
_TIME = re.compile(r"\b(at|on|ts|timestamp|time|datetime|date|day|dt|ds|epoch|created)\b")
_IDENTIFIER = re.compile(
    r"\b(id|uuid|guid|key|pk|fk|sk|code|hash|zip|zipcode|postcode|phone|sku|no|nr|ref)$|. number$"
)


def _words(column: Column) -> str:
    return " ".join(_WORD.findall(column.name)).lower()


def time_candidates(columns: list[Column]) -> list[Column]:
    """The columns that may say when a row came to be, likeliest first."""

    def rank(column: Column) -> tuple[bool, int]:
        found = (n for n, origin in enumerate(_ORIGINS) if origin.search(_words(column)))
        return column.family not in TIMES, next(found, len(_ORIGINS))

    return sorted(
        (
            column
            for column in columns
            if _may_be_time(column)
            and not _CHANGED.search(_words(column))
            and not _ATTRIBUTE.search(_words(column))
        ),
        key=rank,
    )


def change_time(columns: list[Column]) -> Column | None:
    """A column such as `updated_at`, which serves freshness only."""
    return next((c for c in columns if c.family in TIMES and _CHANGED.search(_words(c))), None)


def _may_be_time(column: Column) -> bool:
    spelled = column.family in NUMBERS or column.family == Family.TEXT
    return column.family in TIMES or (spelled and bool(_TIME.search(_words(column))))


def names_an_identifier(column: Column) -> bool:
    return bool(_IDENTIFIER.search(_words(column)))


def is_among(column: Column, patterns: Iterable[str]) -> bool:
    """By name, `*` pattern or `/regex/`, in any letter case. A struct stands for its fields."""
    names = {column.name.casefold(), column.path[0].casefold()}
    for pattern in patterns:
        if is_regex(pattern):
            try:
                if re.match(pattern[1:-1], column.name, re.IGNORECASE):
                    return True
            except re.error as error:
                raise TidegaugeError(f"{pattern} is no regular expression: {error}.") from None
        elif any(fnmatchcase(name, pattern.casefold().replace("[", "[[]")) for name in names):
            return True
    return False


def is_regex(pattern: str) -> bool:
    return len(pattern) > 2 and pattern[0] == pattern[-1] == "/"
