"""Columns that only repeat part of the date, such as a partition's year or month."""

from collections.abc import Iterator

import numpy as np

from tidegauge.checks.verdicts import Judge, Line
from tidegauge.measure.buckets import Mask
from tidegauge.measure.metrics import VALUE_SHARE

_NUMBERS = ("%Y", "%m", "%d", "%V", "%j", "%H", "%u", "%w", "%Y%m", "%Y%m%d", "%G%V")
_TEXTS = (*_NUMBERS, "%Y-%m", "%Y-%m-%d", "%B", "%b", "%A", "%a", "%G-W%V")


def excuse_date_parts(judge: Judge, lines: list[Line]) -> None:
    """`lines` are the learned series of one column. A bucket with the wrong date is not excused."""
    flagged = [s for s in lines if s.automatic and s.key.metric != "null_rate" and s.anomaly.any()]
    if not flagged:
        return
    filled = (judge.rows > 0).sum()
    for matches in _matches(judge, lines):
        if matches.sum() >= 0.8 * filled:
            for line in flagged:
                line.anomaly &= ~matches
            return


def _matches(judge: Judge, lines: list[Line]) -> Iterator[Mask]:
    """For each part of the date, the buckets in which the column holds just that."""
    lows, highs = (judge.series(lines[0].key.column, name) for name in ("min", "max"))
    held = np.where(lows == highs, lows, np.nan).astype(object)
    if numeric := np.isfinite(lows).any():
        constant = lows == highs
    else:
        constant = np.zeros(len(held), bool)
        for line in lines:
            if line.monitor.metric is VALUE_SHARE and line.key.segment:
                held[line.values == 1] = (line.key.segment.value or "").casefold()
                constant |= line.values == 1
    if 2 * constant.sum() < (judge.rows > 0).sum():
        return
    dates = judge.buckets.walls.tolist()
    for form in _NUMBERS if numeric else _TEXTS:
        parts = [date.strftime(form).casefold() for date in dates]
        yield held == np.array([int(part) if numeric else part for part in parts], object)
    quarters = [(date.month + 2) // 3 for date in dates]
    yield held == np.array([n if numeric else f"q{n}" for n in quarters], object)
