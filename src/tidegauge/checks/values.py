"""New and vanished values of a category or segment column."""

import numpy as np

from tidegauge.checks.verdicts import Judge, Line
from tidegauge.measure.buckets import DAY, Floats, Ints, Mask
from tidegauge.measure.labels import SHARED_BY
from tidegauge.measure.metrics import ROW_COUNT, VALUE_SHARE
from tidegauge.results import SeriesKey

_RECENT = 28
_STEADY_SHARE = 0.03
_MOST_VALUES, _MOST_CODES = 100, 6


def mark_new_and_vanished(judge: Judge, lines: list[Line]) -> None:
    """`lines` are the learned series of one column."""
    lines = [line for line in lines if _counts_a_value(line)]
    filled = np.flatnonzero(judge.rows > 0)
    if not lines or not filled.size:
        return
    rows = judge.rows[filled]
    shares = [
        line.values[filled]
        if line.monitor.metric is VALUE_SHARE
        else np.nan_to_num(line.values[filled]) / rows
        for line in lines
    ]
    pairs = list(zip(lines, shares, strict=True))
    for line, share in pairs if judge.lessons else ():
        # Neither an accepted past nor a false alarm says that a value went.
        excused = judge.trusted(line)[filled] & (share == 0)
        share[judge.forgotten(line)[filled] | excused] = np.nan
    births = np.array([np.argmax(share > 0) for share in shares])
    for line, share, born in zip(lines, shares, births, strict=True):
        if not (share == 0).any():
            continue
        known = int((share[:born] == 0).sum()) >= line.monitor.judging.min_history
        enough = share * rows > SHARED_BY - 0.5
        if known and enough[born]:
            steady = [old for old, s in pairs if np.nansum(s[:born]) >= _STEADY_SHARE * born]
            if _respells(line, steady):
                for at in _comings(share, enough, line.monitor.judging.min_history):
                    _mark(line, filled[at], "new", 0)
            elif share[born] >= _least_new(judge, line, births, born, filled):
                _mark(line, filled[born], "new", 0)
        if np.nanmax(share) >= _STEADY_SHARE:
            for at, usual in _vanished(judge, line, share, rows):
                expected = usual if line.monitor.metric is VALUE_SHARE else usual * rows[at]
                _mark(
                    line,
                    int(filled[at]),
                    "vanished",
                    line.expected[filled[at]]
                    if line.expected[filled[at]] > expected / 2
                    else expected,
                )


def _counts_a_value(line: Line) -> bool:
    if line.key.segment is None:
        return False
    # A category's NULLs are its null rate's business.
    return line.monitor.metric is ROW_COUNT or (
        line.monitor.metric is VALUE_SHARE and line.key.segment.value is not None
    )


def _mark(line: Line, index: int, novelty: str, expected: float) -> None:
    line.novelty[index], line.expected[index] = novelty, expected
    line.anomaly[index] = True
    # The detector passes over rare values, and without a later verdict this one would never end.
    line.judged[index:] |= np.isfinite(line.values[index:])
    line.judged[index] = True


def _respells(new: Line, usual: list[Line]) -> bool:
    """A usual value in another case, padded or cut short is news however often values appear."""
    spelled, *known = (
        ((line.key.segment and line.key.segment.value) or "").strip().casefold()
        for line in (new, *usual)
    )
    return any(map(str.isalpha, spelled)) and any(old.startswith(spelled) for old in known)


def _comings(share: Floats, enough: Mask, absence: int) -> Ints:
    """Where a value has enough rows after so many buckets with none."""
    present = np.flatnonzero(share > 0)
    comings = present[np.diff(present, prepend=-1) > absence]
    return comings[enough[comings]]


def _least_new(judge: Judge, line: Line, births: Ints, born: int, filled: Ints) -> float:
    """The share from which a new value is news. That depends on how often values appear."""
    column, measured = line.key.column or "", judge.measured
    traits = measured.collector.traits.get(column)
    is_quantity = (
        line.automatic and traits and traits.role == "number" and traits.distinct > _MOST_CODES
    )
    recent = int(((births >= max(7, born - 2 * _RECENT)) & (births < born)).sum())
    if (
        is_quantity
        or recent >= 8
        or measured.collected.distinct.get(column, 0) > _MOST_VALUES
        or judge.in_event[filled[born]]
    ):
        return np.inf
    rare = measured.values.get(SeriesKey(column, "rare_value_rate"), judge.rows[:0])
    has_tail = recent >= 3 or (rare[judge.span][: filled[born]] > 0).sum() >= 3
    return 0.05 if has_tail and line.automatic else 0


def _vanished(judge: Judge, line: Line, share: Floats, rows: Floats) -> list[tuple[int, float]]:
    """Each run of absence is judged by the buckets before it, so it never becomes normal."""
    absent: Mask = share == 0
    recent, found = max(_RECENT, 14 * DAY // judge.buckets.grid.step), list[tuple[int, float]]()
    for first in np.flatnonzero(absent[1:] & (share[:-1] > 0)) + 1:
        before = np.sort(share[max(0, first - recent) : first])
        before = before[np.isfinite(before)]
        usual = float(before[len(before) // 2])
        if len(before) >= line.monitor.judging.min_history and usual >= _STEADY_SHARE:
            last = first + int(np.argmin(np.append(absent[first:], False)))
            # It may have been absent on two days in 28, and five rows must be due even so.
            lowest = before[2 * len(before) // _RECENT]
            found += [(at, usual) for at in range(first, last) if lowest * rows[at] >= 5]
    return found
