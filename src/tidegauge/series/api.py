"""Judges the series in a data frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from tidegauge import frames, wording
from tidegauge.config.detection import Detection, Event
from tidegauge.config.load import validated
from tidegauge.config.values import Names, OneOrMany
from tidegauge.detector import SHAPES, Calendar, Tuning, holiday_mask, judge, period_mask
from tidegauge.detector.verdicts import Floats, Indices, Signs
from tidegauge.errors import TidegaugeError
from tidegauge.results import Unit
from tidegauge.series import columns
from tidegauge.series.grids import Grid, grids

NUMBERS = ("expected", "lower", "upper", "score")
ADDED = (*NUMBERS, "is_anomaly", "shape")


class Options(Detection):
    time: str | None = None
    value: str | None = None
    by: Names = Field(default_factory=list)
    holidays: str | None = None
    unit: Unit | None = None
    events: OneOrMany[Event] = Field(default_factory=list)


@dataclass(frozen=True)
class Detected:
    """The verdicts, and how the frame was read. Each column has a row for each of the frame's."""

    options: Options
    time: str
    value: str
    verdicts: pl.DataFrame
    times: pl.Series
    values: pl.Series
    series: pl.Series
    """The number of each row's series."""
    steps: Indices
    """Of each series, in seconds; 0 where the times are plain numbers."""
    units: list[Unit]


def detect(
    frame: Any,
    time: str | None = None,
    value: str | None = None,
    by: str | Sequence[str] | None = None,
    method: str = "auto",
    holidays: str | None = None,
    **settings: Any,
) -> Any:
    """The frame's rows, plus `expected`, `lower`, `upper`, `score`, `is_anomaly` and `shape`.

    Each point is judged by the earlier ones of its series. A missing time or value is unknown,
    not zero. Where a point could not be judged, its score is null.

    Args:
        frame: polars, pandas, Arrow or Spark; the same kind comes back.
        time: The column of times, and `value` that of the numbers. Found if there is one of each.
        by: The columns that tell several series apart.
        method: `auto`, `zscore`, `mad`, `iqr`, `percentile` or `change`.
        holidays: A country code such as US or DE-BY.
        settings: `sensitivity`, `threshold`, `window`, `season`, `consecutive`, `direction`,
            `events`, `unit` and the other controls in docs/detection.md.
    """
    frame = frames.pinned(frame)
    given = {"time": time, "value": value, "by": by, "method": method, "holidays": holidays}
    return frames.with_columns(frame, judge_frame(frame, **given, **settings).verdicts)


def judge_frame(frame: Any, **settings: Any) -> Detected:
    options = validated(Options, settings)
    holiday_mask(np.array(["2025-01-01"], "datetime64[s]"), options.holidays)  # checks the code
    names = frames.column_names(frame)
    time, value = (name and columns.spelled(name, names) for name in (options.time, options.value))
    by = list(dict.fromkeys(columns.spelled(name, names) for name in options.by))
    options = options.model_copy(update={"by": by})
    data = frames.to_polars(frame, [time, value, *by] if time and value else None)
    time = time or columns.find_time(data, [value, *by])
    value = value or columns.find_value(data, [time, *by])
    _check_names(names, [time, value, *by])
    (times, real), values = columns.read_times(data[time]), columns.read_values(data[value])

    series = _numbered(data.select(by)) if by else pl.zeros(len(data), pl.UInt32, eager=True)
    order = _in_order(series, times)
    numbers, ordered_times = series.to_numpy()[order].astype(np.intp), times.gather(order)
    _refuse_repeats(data, time, by, order, numbers, ordered_times)

    found = np.full((len(NUMBERS), len(data)), np.nan)
    shapes = np.full(len(data), -1, np.int8)
    steps = np.zeros(int(series.to_numpy().max(initial=0)) + 1, np.intp)
    units = np.full(len(steps), options.unit or "amount", object)
    plain = values.to_numpy()
    for grid in grids(numbers, ordered_times, real=real) if len(order) else ():
        rows, cells = order[grid.points], grid.row * len(grid.starts) + grid.column
        table = np.full((len(grid.series), len(grid.starts)), np.nan)
        table.put(cells, plain[rows])
        unit = _units(table, options, value)
        verdicts = judge(table, _calendar(grid, options, real), Tuning.of(options), unit=unit)
        for column, field in zip(found, verdicts[: len(NUMBERS)], strict=True):
            column[rows] = field.take(cells)
        shapes[rows] = np.where(verdicts.anomaly, verdicts.shape, -1).take(cells)
        steps[grid.series], units[grid.series] = grid.step * real, unit
    return Detected(
        options, time, value, _as_frame(found, shapes), times, values, series, steps, units.tolist()
    )


def _check_names(present: list[str], used: list[str]) -> None:
    if len(set(used)) < len(used):
        raise TidegaugeError("`time`, `value` and `by` must name different columns.")
    # A frame that has them all is an earlier result, which may be judged afresh.
    kept = used if set(ADDED) <= set(present) else present
    if clash := next((name for name in ADDED if name in kept), None):
        raise TidegaugeError(f'The result would overwrite the column "{clash}". Rename it.')


def _numbered(keys: pl.DataFrame) -> pl.Series:
    """From 0, in the order of first appearance."""
    renamed = keys.rename({name: f"key {n}" for n, name in enumerate(keys.columns)})
    first = pl.col("row").first().over(renamed.columns)
    starts = renamed.with_row_index("row").select(first).to_series()
    return (starts == pl.int_range(len(keys), eager=True)).cum_sum().gather(starts) - 1


def _in_order(series: pl.Series, times: pl.Series) -> Indices:
    """The rows that have a time, by series and then by time."""
    rows = pl.DataFrame({"series": series, "time": times.to_physical()}).with_row_index("row")
    rows = rows.drop_nulls("time")
    number, time = pl.col("series"), pl.col("time")
    early = (number < number.shift()) | ((number == number.shift()) & (time < time.shift()))
    if rows.select(early.any()).item():
        rows = rows.sort("series", "time")
    return rows["row"].to_numpy().astype(np.intp)


def _refuse_repeats(
    data: pl.DataFrame, time: str, by: list[str], order: Indices, series: Indices, times: pl.Series
) -> None:
    ticks = times.to_physical().to_numpy()
    repeats = np.flatnonzero((series[1:] == series[:-1]) & (ticks[1:] == ticks[:-1]))
    if len(repeats):
        row = data.row(int(order[repeats[0]]), named=True)
        where = "".join(f" for {name} = {row[name]}" for name in by)
        raise TidegaugeError(
            wording.printable(f'The time {row[time]} occurs more than once in "{time}"{where}. ')
            + "A series has one value at a time: name the columns that tell series apart in "
            "`by`, or sum the rows first. For a table of raw rows, use `check`."
        )


def _units(table: Floats, options: Options, name: str) -> list[Unit]:
    """Unless the user says, a series that begins with whole numbers is a count."""
    if options.unit == "rate" and (np.isfinite(table) & ((table < 0) | (table > 1))).any():
        raise TidegaugeError(
            f'A rate lies between 0 and 1, and "{name}" does not. Leave out `unit`.'
        )
    if options.unit:
        return [options.unit] * len(table)
    known = np.isfinite(table)
    early = known & (np.cumsum(known, axis=1) <= min(options.min_history, Tuning.min_history))
    width = np.flatnonzero(early.any(axis=0)).max(initial=0) + 1
    first = table[:, :width]
    odd = (early[:, :width] & ((first != np.rint(first)) | (first < 0))).any(axis=1)
    return ["amount" if is_odd else "count" for is_odd in odd]


def _calendar(grid: Grid, options: Options, real: bool) -> Calendar:
    if not real and (options.holidays or options.events or options.exclude or options.season):
        raise TidegaugeError(
            "`holidays`, `events`, `exclude` and `season` need dates, not plain numbers, as `time`."
        )
    return Calendar.of(
        grid.starts,
        grid.step,
        holidays=options.holidays,
        events=period_mask(grid.starts, grid.step, options.events),
        excluded=period_mask(grid.starts, grid.step, options.exclude),
    )


def _as_frame(found: Floats, shapes: Signs) -> pl.DataFrame:
    numbers = [pl.Series(*pair, nan_to_null=True) for pair in zip(NUMBERS, found, strict=True)]
    names = pl.Series("shape", [None, *SHAPES]).gather((shapes + 1).astype(np.uint32))
    return pl.DataFrame([*numbers, pl.Series("is_anomaly", shapes >= 0), names])
