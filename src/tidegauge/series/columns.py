"""Finds and reads the columns of times and values."""

from collections.abc import Sequence

import polars as pl

from tidegauge import wording
from tidegauge.errors import TidegaugeError, suggest

_TIME_NAMES = ("ts", "time", "timestamp", "date", "datetime", "day", "ds")
_VALUE_NAMES = ("value", "y")
_EPOCHS = {1: 10**6, 10**3: 10**3, 10**6: 1}
"""Ticks in a second, and microseconds in a tick."""


def spelled(name: str, names: Sequence[str]) -> str:
    """The column of that name, in any letter case."""
    alike = [name] if name in names else [n for n in names if n.casefold() == name.casefold()]
    if len(alike) != 1:
        raise TidegaugeError(f'There is no column "{name}". {suggest(name, names)}')
    return alike[0]


def find_time(data: pl.DataFrame, taken: Sequence[str | None]) -> str:
    free = [name for name in data.columns if name not in taken]
    typed = [name for name in free if data[name].dtype in (pl.Date, pl.Datetime)]
    named = [name for name in free if name.casefold() in _TIME_NAMES]
    return _only(typed if len(typed) == 1 else named or typed, free, "time")


def find_value(data: pl.DataFrame, taken: Sequence[str | None]) -> str:
    free = [name for name in data.columns if name not in taken]
    named = [name for name in free if name.casefold() in _VALUE_NAMES]
    return _only(named or [name for name in free if data[name].dtype.is_numeric()], free, "value")


def _only(likely: list[str], others: list[str], role: str) -> str:
    if len(likely) == 1:
        return likely[0]
    names = ", ".join((likely or others)[:12])
    if likely:
        raise TidegaugeError(f"Several columns could hold the {role}s. Give `{role}`: {names}.")
    looked_at = f" Those looked at ({names}) are empty or hold something else." * bool(names)
    raise TidegaugeError(f"Found no column of {role}s.{looked_at} Name one as `{role}`.")


def read_times(column: pl.Series) -> tuple[pl.Series, bool]:
    """As datetimes, and whether they are real ones: plain numbers only put the points in order."""
    if column.dtype == pl.Datetime:
        return column.dt.cast_time_unit("us"), True
    if column.dtype == pl.Date or column.null_count() == len(column):
        return column.cast(pl.Datetime("us")), True
    if column.dtype.is_numeric():
        return _from_numbers(column.cast(pl.Float64).fill_nan(None))
    try:
        return _from_text(column.cast(pl.String).str.strip_chars().replace("", None)), True
    except pl.exceptions.PolarsError:
        raise TidegaugeError(
            f'The column "{column.name}" does not hold times throughout. '
            "Write them all alike, as 2026-02-16 or 2026-02-16 09:30:00."
        ) from None


def _from_text(text: pl.Series) -> pl.Series:
    # Only with the year first: 01/02/2026 could be either of two days.
    if not text.str.contains(r"^\d{4}[-/]\d\d?\b").all():
        raise pl.exceptions.ComputeError
    zoned = text.str.contains(r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$").any()
    text = text.str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
    return text.str.to_datetime(time_unit="us", time_zone="UTC" if zoned else None)


def _from_numbers(numbers: pl.Series) -> tuple[pl.Series, bool]:
    whole = numbers.cast(pl.Int64, strict=False)
    if whole.is_between(19000101, 21001231).all():
        days = whole.cast(pl.String).str.to_datetime("%Y%m%d", time_unit="us", strict=False)
        if days.null_count() == numbers.null_count():
            return days, True
    for ticks, microseconds in _EPOCHS.items():
        if numbers.is_between(3e8 * ticks, 5e9 * ticks).all():
            return (numbers * microseconds).round().cast(pl.Int64).cast(pl.Datetime("us")), True
    return numbers.rank("dense").cast(pl.Int64).cast(pl.Datetime("us")), False


def read_values(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    if column.dtype != pl.String:
        raise TidegaugeError(f'The column "{column.name}" holds {column.dtype}, not numbers.')
    text = column.str.strip_chars().replace("", None)
    numbers = text.cast(pl.Float64, strict=False)
    if len(strays := text.filter(numbers.is_null()).drop_nulls()):
        raise TidegaugeError(
            f'The column "{column.name}" holds text such as "{wording.printable(strays[0][:40])}", '
            "not numbers. Name a numeric column as `value`."
        )
    return numbers
