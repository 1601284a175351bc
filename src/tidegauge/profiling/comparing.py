"""How two profiles differ."""

import math
from collections.abc import Iterator

from tidegauge import wording
from tidegauge.measure.metrics import METRICS
from tidegauge.profiling.model import TIME_STATISTICS, Difference, TableProfile
from tidegauge.results import ColumnProfile


def differences(before: TableProfile, after: TableProfile) -> list[Difference]:
    """What changed, the largest change first."""
    old, new = ({column.name: column for column in side.columns} for side in (before, after))
    found = []
    for name in dict.fromkeys([*new, *old]):
        types = [side[name].type if name in side else None for side in (old, new)]
        if types[0] != types[1]:
            found.append(Difference(name, "type", types[0], types[1]))
        if name in old and name in new:
            found += _changes(old[name], new[name], before.rows or 1, after.rows or 1)
    return sorted(found, key=lambda difference: -difference.size)


def _changes(
    first: ColumnProfile, second: ColumnProfile, first_rows: int, second_rows: int
) -> Iterator[Difference]:
    before, after = (
        column.statistics | {f"share of {wording.label(v)}": n / rows for v, n in column.top_values}
        for column, rows in ((first, first_rows), (second, second_rows))
    )
    for statistic in dict.fromkeys([*after, *before]):
        old, new = before.get(statistic), after.get(statistic)
        known = " " in statistic or (statistic in before and statistic in after)
        if not known or statistic in TIME_STATISTICS:
            continue
        unit = METRICS[statistic].unit if statistic in METRICS else "rate"
        size = (_rate_change if unit == "rate" else _relative_change)(old or 0, new or 0)
        if statistic == "distinct_count":
            # That of a key merely follows the number of rows.
            shares = (old or 0) / first_rows, (new or 0) / second_rows
            size = min(size, _relative_change(*shares))
        if size > 1e-9:
            yield Difference(second.name, statistic, old, new, unit, size)


def _rate_change(old: float, new: float) -> float:
    """On the arcsine scale, where 0% to 3% weighs more than 50% to 53%."""
    first, second = (math.asin(math.sqrt(min(1, max(0, rate)))) for rate in (old, new))
    return abs(first - second) * 2 / math.pi


def _relative_change(old: float, new: float) -> float:
    return min(1, abs(new - old) / (max(abs(old), abs(new)) or 1))
