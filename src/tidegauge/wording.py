"""Numbers, periods and users' text as people read them."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta

_CONTROL = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_UNITS = (("day", 86400, 2), ("hour", 3600, 2), ("minute", 60, 1), ("second", 1, 0))


def number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "no value"
    size = abs(value)
    if size >= 1e18 or 0 < size < 1e-4:
        return f"{value:.3g}"
    for scale, word in ((1e15, "quadrillion"), (1e12, "trillion"), (1e9, "billion")):
        if size >= scale:
            return f"{value / scale:.4g} {word}"
    return f"{value:,.0f}" if size >= 100 or value == int(value) else f"{value:.3g}"


def percent(share: float | None) -> str:
    if share is None or not math.isfinite(share):
        return "no value"
    size = abs(share)
    if 0 < size < 0.001:
        return f"{share:.2%}" if size >= 0.0001 else "under 0.01%"
    if size < 0.1 or 0.99 < size < 1:
        return f"{share:.1%}".replace(".0%", "%")
    return f"{share:,.0%}"


def duration(seconds: float | timedelta) -> str:
    seconds = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
    word, length = next((w, n) for w, n, least in _UNITS if abs(seconds) >= n * least)
    return count(round(seconds / length), word)


def amount(value: float | None, unit: str) -> str:
    """A metric's value, by its unit: `rate`, `seconds`, `count` or any other."""
    if unit == "rate":
        return percent(value)
    if value is not None and math.isfinite(value):
        if unit == "seconds":
            return duration(value)
        if unit == "count":
            return number(round(value))
    return number(value)


def count(n: float, noun: str) -> str:
    return f"{number(n)} {noun}{'' if n == 1 else 's'}"


def period(start: datetime, every: str) -> str:
    """A bucket's name, such as `Mon 16 Feb`."""
    day = f"{start:%a} {start.day} {start:%b}"
    if every.endswith("month"):
        return f"{start:%B %Y}"
    if every == "week":
        return f"the week of {start.day} {start:%b}"
    return day if every == "day" or every.endswith("d") else f"{day} {start:%H:%M}"


def during(start: datetime, every: str) -> str:
    return f"{'in' if every.endswith(('week', 'month')) else 'on'} {period(start, every)}"


def label(value: str | None) -> str:
    """A category value, with NULL, the empty string and the text NULL told apart."""
    if value is None:
        return "NULL"
    return f'"{value}"' if value != value.strip() or value.upper() in ("", "NULL") else value


def aligned(rows: Sequence[Sequence[str]], widest: float = math.inf) -> list[str]:
    """Rows as lines in columns. A cell longer than `widest` runs over instead of widening all."""
    widths = [int(min(max(map(len, column)), widest)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def printable(text: str) -> str:
    """Users' text with control characters spelled out, safe for terminals, headers and XML."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
