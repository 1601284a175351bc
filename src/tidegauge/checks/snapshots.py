"""Compares a table that has no time column with its last sound snapshot.

This needs no history, so gross faults show from the second run on.
"""

import numpy as np

from tidegauge.checks.verdicts import Line
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import ROWS
from tidegauge.measure.metrics import GEOMETRIC, MEAN, VALUE_SHARE
from tidegauge.results import FindingKey

_FEWEST_ROWS = 20


def compare_snapshots(measured: Measured, lines: list[Line], accepted: set[FindingKey]) -> None:
    reference, before = {}, measured.state.reference
    restart = any(key.watch == measured.watch.id for key in accepted)
    for line in lines:
        if line.bounded or not (
            limits := _limits(line, before.get(name := repr(tuple(line.key)), np.nan))
        ):
            continue
        value, (lower, upper) = line.values[-1], limits
        enough = max(line.rows[-1], before.get(repr(tuple(ROWS)), 0)) >= _FEWEST_ROWS
        if enough and not restart and (value < lower or value > upper):
            if not line.anomaly[-1]:
                line.expected[-1], line.lower[-1], line.upper[-1] = before[name], lower, upper
                line.shape[-1] = int(value < lower)
            if line.monitor.metric is VALUE_SHARE:
                line.novelty[len(line.values) - 1] = "vanished"
            line.judged[-1] = line.anomaly[-1] = True
        sound = np.isfinite(value) and not line.anomaly[-1]
        if sound or name in before:
            reference[name] = float(value) if sound else before[name]
    measured.state.reference = reference


def _limits(line: Line, before: float) -> tuple[float, float] | None:
    metric = line.monitor.metric
    if line.key == ROWS:
        return 0.75 * before, 1.75 * before + _FEWEST_ROWS
    if metric.defect and metric.unit == "rate" and metric.reducer:
        return 0, before + max(0.1, 5 / max(line.rows[-1], 1))
    if metric is VALUE_SHARE and line.key.segment and line.key.segment.value is not None:
        return (1e-9 if before >= 0.05 else 0), 1
    if metric.reducer is GEOMETRIC or (metric.reducer is MEAN and metric.unit == "length"):
        return before / 2, before * 2
    return None
