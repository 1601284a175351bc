"""Drops the anomalies that only repeat another in the same bucket."""

from collections import defaultdict

import numpy as np

from tidegauge.checks.verdicts import Line
from tidegauge.measure.memory import ROWS
from tidegauge.measure.metrics import DUPLICATE_ROWS, METRICS, VALUE_SHARE, rank, stem

_PER_COLUMN = 2


def drop_echoes(lines: list[Line]) -> None:
    volume = next((line for line in lines if line.key == ROWS and not line.bounded), None)
    buckets = defaultdict[int, list[Line]](list)
    for line in lines:
        if not line.bounded and line.key != ROWS:
            for index in np.flatnonzero(line.anomaly).tolist():
                buckets[index].append(line)
    for index, flagged in buckets.items():
        if volume and volume.anomaly[index]:
            _silence([line for line in flagged if _follows_volume(line, volume, index)], index)
        if copies := next(
            (line for line in flagged if line.monitor.metric is DUPLICATE_ROWS), None
        ):
            _silence([line for line in flagged if _follows_copies(line, copies, index)], index)
        columns = defaultdict[str | None, list[Line]](list)
        for line in flagged:
            if line.automatic and line.anomaly[index]:
                columns[line.key.column].append(line)
        for alike in columns.values():
            _silence(_surplus(alike, index), index)


def _silence(lines: list[Line], index: int) -> None:
    for line in lines:
        line.anomaly[index] = False
        line.explained.add(index)


def _follows_volume(line: Line, volume: Line, index: int) -> bool:
    """Whether the rows that are missing, or extra, can account for the anomaly."""
    rows, usual = volume.values[index], volume.expected[index]
    value, expected, metric = line.values[index], line.expected[index], line.monitor.metric
    if line.key.segment and line.monitor.kind == "segment":
        # A segment that moved with the whole has nothing to add.
        return bool(expected > 0 and abs(value / expected - rows / usual) <= 0.25 * rows / usual)
    if not line.automatic or index in line.novelty or line.key.column is None:
        return line.key.metric == "row_growth"
    if metric.unit == "rate":
        if rows > usual:
            return not metric.defect and abs(value - expected) <= 1 - usual / rows
        grown, limit = (
            (value, line.upper[index]) if value > expected else (1 - value, 1 - line.lower[index])
        )
        return bool(grown * rows <= limit * usual)
    return metric.unit == "count" or not abs(value) > 5 * abs(expected)


def _follows_copies(line: Line, copies: Line, index: int) -> bool:
    """Copied rows count twice in every share, which sways it."""
    metric, change = line.monitor.metric, abs(line.values[index] - line.expected[index])
    swayed = line.automatic and metric.unit == "rate" and not metric.defect
    return swayed and index not in line.novelty and change <= copies.values[index] / 4


def _surplus(lines: list[Line], index: int) -> list[Line]:
    """Of one column's anomalies, all but the few that say it best."""

    def order(line: Line) -> tuple[bool, int, bool, float]:
        change = abs(line.values[index] - line.expected[index])
        change = change if line.monitor.metric.unit == "rate" else 0
        # A few odd rows do not speak for a change in most of them.
        return (
            change * 4 < widest * (change > 0),
            rank(line.key.metric),
            index not in line.novelty,
            -change,
        )

    rates = [line for line in lines if line.monitor.metric.unit == "rate"]
    widest = max((abs(line.values[index] - line.expected[index]) for line in rates), default=0)
    best, *others = sorted(lines, key=order)
    if best.monitor.metric.defect and best.monitor.metric is not METRICS["rare_value_rate"]:
        kept = [
            line
            for line in others
            if line.monitor.metric.defect and line.key.metric != "rare_value_rate"
        ]
    elif best.monitor.metric is VALUE_SHARE:
        kept = [line for line in others if index in line.novelty][: _PER_COLUMN + 1]
    else:
        kept = [line for line in others if stem(line.key.metric) != stem(best.key.metric)]
        kept = kept[: _PER_COLUMN - 1]
    return [line for line in others if line not in kept]
