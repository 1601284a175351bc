"""Which of a column's out-of-range values say that something broke."""

import numpy as np

from tidegauge.checks.verdicts import Judge, Line
from tidegauge.measure.buckets import Mask
from tidegauge.measure.metrics import DISTINCT, MAX, MIN, ROW_GROWTH, STDDEV

_FEWEST_ROWS = 20
"""Fewer have no shape to speak of."""
_WILD = 100
"""How many times beyond all earlier ones an extreme must be."""


def keep_what_matters(judge: Judge, lines: list[Line]) -> None:
    """`lines` are the learned series of one column."""
    for line in lines:
        metric, rose = line.monitor.metric, line.values > line.expected
        if not line.anomaly.any():
            continue
        if metric is ROW_GROWTH:
            line.anomaly &= line.values < line.expected / 4
        elif metric.defect:
            line.anomaly &= rose | ("direction" in line.monitor.judging.model_fields_set)
        elif line.automatic:
            rows = judge.rows if metric.unit == "count" else line.rows
            line.anomaly &= _is_material(judge, line, lines) & (rows >= _FEWEST_ROWS)
            line.anomaly &= ~_gained_a_digit(judge, line, lines)


def _is_material(judge: Judge, line: Line, siblings: list[Line]) -> Mask | bool:
    metric, values, expected = line.monitor.metric, line.values, line.expected
    if (metric.unit == "amount" or ":number > :cut" in metric.of) and _is_running(
        judge, line.key.column
    ):
        return False
    if metric.reducer in (MIN, MAX):
        extremes = (np.abs(judge.series(line.key.column, name)) for name in ("min", "max"))
        sizes = np.where(line.anomaly, np.nan, np.fmax(*extremes))
        return np.asarray(np.abs(values) > _WILD * np.fmax.accumulate(sizes))
    if metric.reducer is DISTINCT:
        return _beyond_volume(judge, line)
    if metric.unit == "rate":
        change, size = (
            np.abs(values - expected),
            np.minimum(1, np.sqrt(1000 / np.fmax(line.rows, 1))),
        )
        # A fault puts rows where few belong. A thin tail that empties is mostly chance or season.
        emptied = (values < expected) == (expected < 0.5)
        return np.asarray(change >= np.where(emptied, 0.14 * size, 0.005 * size))
    if metric.name == "mean" or metric.reducer is STDDEV:
        # One row can move these, so the rest of the distribution must agree.
        others = [
            np.abs(s.score) >= 3.5
            for s in siblings
            if s.monitor.metric.costly and s.monitor.metric.reducer is not STDDEV
        ]
        others += [
            s.score >= 3.5
            for s in siblings
            if s.key.metric in ("zero_rate", "negative_rate", "value_share")
        ]
        return (
            np.asarray(np.any(others, axis=0) & ((metric.name == "mean") | (line.rows >= 1000)))
            if others
            else True
        )
    return True


def _gained_a_digit(judge: Judge, line: Line, siblings: list[Line]) -> Mask:
    """Text that holds a serial number grows by a character now and then."""
    traits = judge.measured.collector.traits.get(line.key.column or "")
    lengths = next((s for s in siblings if s.key.metric == "mean_length"), None)
    if (
        ":length" in line.monitor.metric.of
        and lengths
        and traits
        and (traits.many or traits.role == "identifier")
    ):
        return (line.values > line.expected) & (lengths.values <= lengths.expected + 1.05)
    return np.zeros(len(line.values), bool)


def _is_running(judge: Judge, column: str | None) -> bool:
    """A counter or serial number, whose size only tells the time."""
    lows, highs = judge.series(column, "min"), judge.series(column, "max")
    known = np.isfinite(lows + highs)
    steps = np.diff(lows[known])
    if len(steps) < 5 or (steps > 0).mean() <= 0.9:
        return False
    return bool(np.median((highs - lows)[known]) < 10 * np.median(steps))


def _beyond_volume(judge: Judge, line: Line) -> Mask:
    """A distinct count that moved only because the number of rows did is no news."""
    with np.errstate(all="ignore"):
        per_row = line.values / judge.rows
    material = np.zeros(len(per_row), bool)
    for at in np.flatnonzero(line.anomaly):
        earlier = per_row[:at][np.isfinite(per_row[:at]) & ~line.anomaly[:at]][-28:]
        change = per_row[at] / np.median(earlier) if earlier.any() else 1
        material[at] = change > 1.1 if line.values[at] > line.expected[at] else change < 0.9
    return material
