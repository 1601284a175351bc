"""What matters in a column's metrics, beyond being out of range: direction, size, new values."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tidegauge.checks.verdicts import Judge, Line
from tidegauge.measure.buckets import DAY, Floats, Mask
from tidegauge.measure.labels import SHARED_BY
from tidegauge.measure.metrics import CUSTOM, MAX, MIN, ROW_COUNT, ROW_GROWTH, STDDEV, VALUE_SHARE
from tidegauge.results import SeriesKey

_RECENT = 28
_WILD = 100
"""How many times beyond all earlier ones an extreme or a spread must be."""


def refine(judge: Judge, lines: list[Line]) -> None:
    running = _running_columns(judge)
    for line in lines:
        metric, judging = line.monitor.metric, line.monitor.judging
        if not line.bounded:
            if line.key.column in running and line.automatic and _is_size(line):
                line.anomaly[:] = False
            elif line.anomaly.any():
                line.anomaly &= _matters(line)
            if metric is VALUE_SHARE or (metric is ROW_COUNT and line.key.segment):
                _mark_new_and_vanished(judge, line)
            if judging.ignore_below is not None:
                line.anomaly &= ~(line.values < judging.ignore_below)
            if judging.min_expected is not None:
                line.anomaly &= ~(line.expected < judging.min_expected)
        if judging.fail_on_zero and not metric.defect:
            line.judged |= line.values == 0
            line.anomaly |= line.values == 0
        if metric.reducer is CUSTOM and line.kind == "metric" and line.key.segment is None:
            _mark_missing(judge, line)


def _is_size(line: Line) -> bool:
    return line.monitor.metric.unit == "amount" or ":number > :cut" in line.monitor.metric.of


def _running_columns(judge: Judge) -> set[str | None]:
    """Counters and serial numbers, whose size only tells the time."""
    running = set()
    for key, lows in judge.measured.values.items():
        if key.metric == "min" and key.segment is None:
            steps = np.diff(lows[np.isfinite(lows)])
            highs = judge.measured.values.get(SeriesKey(key.column, "max"), lows)
            if len(steps) >= 5 and (steps > 0).mean() > 0.9:
                if np.nanmedian(highs - lows) < 10 * np.median(steps):
                    running.add(key.column)
    return running


def _matters(line: Line) -> Mask:
    metric, rose = line.monitor.metric, line.values > line.expected
    if metric is ROW_GROWTH:
        return line.values < line.expected / 4
    if not line.automatic:
        named = "direction" in line.monitor.judging.model_fields_set
        return rose if metric.defect and not named else np.ones(len(rose), bool)
    if metric.reducer in (MIN, MAX, STDDEV):
        # One row sets these, and real tables have long tails.
        sizes = np.abs(np.where(line.anomaly, np.nan, line.values))
        largest = np.fmax.accumulate(sizes)
        wild = np.abs(line.values) > _WILD * np.where(largest > 0, largest, np.inf)
        steady = np.abs(line.score) > 20
        return wild | (steady & (metric.reducer is STDDEV) & (line.rows >= 1000))
    return rose if metric.defect else np.ones(len(rose), bool)


def _mark_new_and_vanished(judge: Judge, line: Line) -> None:
    assert line.key.segment
    if line.key.segment.value is None and line.monitor.metric is VALUE_SHARE:
        return
    rows, judging = judge.rows, line.monitor.judging
    with np.errstate(all="ignore"):
        is_share = line.monitor.metric is VALUE_SHARE
        shares = line.values if is_share else np.nan_to_num(line.values) / rows
    filled = np.flatnonzero((rows > 0) & np.isfinite(shares))
    if len(filled) <= judging.min_history:
        return
    share, count = shares[filled], (shares * rows)[filled]
    absent = count == 0
    if not absent.any():
        return
    earlier = np.arange(len(filled))
    crowded = judge.measured.collected.distinct.get(line.key.segment.column, 0) > 100
    times_seen = np.cumsum(~absent) - ~absent
    new = (count >= SHARED_BY - 0.5) & (earlier >= judging.min_history) & (not crowded)
    new &= (times_seen == 0) & _is_closed(judge, line.key.segment.column, filled)
    vanished, usual = np.zeros(len(filled), bool), np.full(len(filled), np.nan)
    recent = max(_RECENT, 14 * DAY // judge.buckets.grid.step)
    if share.max() >= 0.03:
        # A run of absence is judged by the buckets before it, so it never becomes normal.
        for first in np.flatnonzero(absent[1:] & ~absent[:-1]) + 1:
            before = np.sort(share[max(0, first - recent) : first])
            if first >= judging.min_history and (middle := before[len(before) // 2]) >= 0.03:
                last = first + int(np.argmin(np.append(absent[first:], False)))
                lowest = before[2 * len(before) // _RECENT]
                vanished[first:last] = lowest * rows[filled[first:last]] >= 5
                usual[first:last] = middle
    quiet = judge.in_event[filled]
    for novelty, found in (("new", new & ~quiet), ("vanished", vanished)):
        for at in np.flatnonzero(found):
            index = filled[at]
            line.novelty[index], line.judged[index], line.anomaly[index] = novelty, True, True
            if novelty == "new":
                line.expected[index] = 0
            elif not line.expected[index] > 0:
                line.expected[index] = usual[at] * (1 if is_share else rows[index])


def _is_closed(judge: Judge, column: str, filled: np.ndarray) -> Mask:
    """Whether the column had stopped gaining values, as one of versions or campaigns never does."""
    births: Floats = np.zeros(len(filled) + _RECENT)
    for key, values in judge.measured.values.items():
        if (
            key.segment
            and key.column == column
            and key.metric in (VALUE_SHARE.name, ROW_COUNT.name)
        ):
            seen = values[judge.span][filled] > 0
            if (born := int(seen.argmax())) >= 7:
                births[_RECENT + born] = 1
    closed: Mask = sliding_window_view(births[:-1], _RECENT).sum(axis=1) < 4
    return closed


def _mark_missing(judge: Judge, line: Line) -> None:
    """A custom metric that is NULL on a bucket with rows has not passed."""
    missing = np.isnan(line.values) & (judge.rows > 0)
    missing[
        : judge.measured.begin - judge.span.start if judge.measured.watch.time is None else 0
    ] = False
    if not line.bounded:
        missing &= np.cumsum(np.isfinite(line.values)) >= 9 * np.cumsum(missing) - 2
        missing &= np.maximum.accumulate(np.isfinite(line.values))
    for index in np.flatnonzero(missing):
        line.novelty[index], line.judged[index], line.anomaly[index] = "empty", True, True
