"""Columns that only repeat part of the date, such as a partition's year or month."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np

from tidegauge.checks.verdicts import Judge, Line
from tidegauge.measure.buckets import Mask
from tidegauge.measure.metrics import VALUE_SHARE

_FORMS = (
    *("%Y", "%m", "%d", "%V", "%j", "%H", "%u", "%w", "%Y%m", "%Y%m%d", "%G%V"),
    *("%Y-%m", "%Y-%m-%d", "%B", "%b", "%A", "%a", "%G-W%V"),
)


def excuse_date_parts(judge: Judge, lines: list[Line]) -> None:
    """`lines` are the learned series of one column. A bucket with the wrong date is not excused."""
    flagged = [s for s in lines if s.automatic and s.key.metric != "null_rate" and s.anomaly.any()]
    if not flagged:
        return
    narrow, held = _held(judge, lines)
    most = 0.8 * (judge.rows > 0).sum()
    for parts in _parts(judge.buckets.walls.tolist()) if narrow.sum() >= most else ():
        matches = np.array([part in values for part, values in zip(parts, held, strict=True)])
        if (matches & narrow).sum() >= most:
            for line in flagged:
                line.anomaly &= ~matches
            return


def _held(judge: Judge, lines: list[Line]) -> tuple[Mask, list[set[str]]]:
    """The buckets with one value, or two as where a day straddles zones, and each one's values."""
    lows, highs = (judge.series(lines[0].key.column, name) for name in ("min", "max"))
    if np.isfinite(lows).any():
        ends = zip(lows.tolist(), highs.tolist(), strict=True)
        return highs - lows <= 1, [{_plain(f"{end:.12g}") for end in pair} for pair in ends]
    held: list[set[str]] = [set() for _ in lows]
    for line in lines:
        if line.monitor.metric is VALUE_SHARE and line.key.segment:
            for at in np.flatnonzero(line.values >= 0.4):
                held[at].add(_plain(line.key.segment.value or "?"))
    return np.array(list(map(bool, held))), held


def _parts(dates: list[datetime]) -> Iterator[list[str]]:
    for form in _FORMS:
        yield [_plain(date.strftime(form)) for date in dates]
    for prefix in ("", "q"):
        yield [f"{prefix}{(date.month + 2) // 3}" for date in dates]


def _plain(text: str) -> str:
    return text.casefold().lstrip("0")
