"""Adjusts the detector's verdicts with what only a table can tell: one series beside others."""

from collections import defaultdict

import numpy as np

from tidegauge.checks.materiality import keep_what_matters
from tidegauge.checks.stamps import excuse_date_parts
from tidegauge.checks.twins import compare_twins
from tidegauge.checks.values import mark_new_and_vanished
from tidegauge.checks.verdicts import Judge, Line
from tidegauge.measure.metrics import CUSTOM


def refine(judge: Judge, lines: list[Line]) -> None:
    columns = defaultdict[str | None, list[Line]](list)
    for line in lines:
        if not line.bounded:
            columns[line.key.column].append(line)
    for learned in columns.values():
        mark_new_and_vanished(judge, learned)
        keep_what_matters(judge, learned)
        excuse_date_parts(judge, learned)
    compare_twins(
        judge, [line for line in lines if line.automatic and line.key[1:] == ("null_rate", None)]
    )
    for line in lines:
        metric, judging = line.monitor.metric, line.monitor.judging
        if judging.ignore_below is not None and not line.bounded:
            line.anomaly &= ~(line.values < judging.ignore_below)
        if judging.min_expected is not None:
            line.anomaly &= ~(line.expected < judging.min_expected)
        if judging.fail_on_zero and not metric.defect:
            line.judged |= line.values == 0
            line.anomaly |= line.values == 0
        if metric.reducer is CUSTOM and line.kind == "metric" and line.key.segment is None:
            _mark_missing(judge, line)


def _mark_missing(judge: Judge, line: Line) -> None:
    """A custom metric that is NULL on a bucket with rows has not passed."""
    missing = np.isnan(line.values) & (judge.rows > 0)
    if judge.measured.watch.time is None:
        missing[:-1] = False  # Older snapshots may be from before the metric.
    if not line.bounded:
        known = np.cumsum(np.isfinite(line.values))
        missing &= known >= 3 * np.cumsum(missing)
    for index in np.flatnonzero(missing).tolist():
        line.novelty[index], line.judged[index], line.anomaly[index] = "empty", True, True
