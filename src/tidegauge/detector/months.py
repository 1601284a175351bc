"""Days of the month that stand out month after month, such as the last."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import A_MONTH, DAY, Calendar, Times, last_days
from tidegauge.detector.rolling import Ranked
from tidegauge.detector.verdicts import Floats, Indices, Mask

_MONTHS = 6
_STANDS_OUT = 4
"""In mean errors."""
_LEAST = 0.06
"""On the series' scale, so about 6%."""


class MonthEffect(NamedTuple):
    effect: Floats
    below: Floats
    above: Floats
    """How far from `effect` the day may be: it has stood out, but not always or not alike."""


class _Reckoning(NamedTuple):
    """One way to name the same day of another month."""

    columns: Indices
    earlier: Indices
    """For each of `columns`, the same day and time in earlier months; -1 for none."""
    at_edge: Mask
    binding: bool
    """Whether the effect is demanded, or only allowed."""


def month_effect(batch: Batch, surprise: Floats, mean_error: Floats) -> MonthEffect | None:
    """`surprise` is what the level and the week leave unexplained."""
    months = batch.repeats(_MONTHS, 31 * batch.calendar.per_day)
    least = np.fmax(_STANDS_OUT * mean_error, _LEAST)
    surprise = np.pad(surprise, ((0, 0), (0, 1)), constant_values=np.nan)
    stands_out = np.zeros(surprise.shape, np.int8)
    stands_out[:, :-1] = (surprise[:, :-1] > least).astype(np.int8) - (surprise[:, :-1] < -least)
    known = ~np.isnan(surprise)
    result = None
    for columns, earlier, at_edge, binding in _reckonings(batch.calendar) if months else ():
        earlier = earlier[:months]
        votes = stands_out.take(earlier, axis=1).sum(axis=1, dtype=np.int8)
        seen = known.take(earlier, axis=1).sum(axis=1, dtype=np.int8)
        # The edges of a month are special so often that less proof will do.
        needed = np.where(at_edge, np.where(seen == 1, 1, 2), 3)
        series, at = np.nonzero((np.abs(votes) >= needed) & (2 * np.abs(votes) >= seen))
        if not series.size:
            continue
        sign, votes, seen = np.sign(votes[series, at]), np.abs(votes[series, at]), seen[series, at]
        agreeing = stands_out[series, earlier[:, at]] == sign
        sizes = Ranked(list(np.where(agreeing, surprise[series, earlier[:, at]], np.nan)))
        weekday = batch.calendar.weekday[columns[at]] < 5
        # Only at a weekend can one miss mean that the work moves to a working day.
        due = binding & (votes >= 3) & (votes >= seen - (weekday & (seen > 4)))
        effect = np.where(due, sizes.median(), 0)
        result = result or MonthEffect(*np.zeros((3, *mean_error.shape), mean_error.dtype))
        fresh = result.effect[series, columns[at]] == 0
        where = series[fresh], columns[at][fresh]
        result.effect[where] = effect[fresh]
        below, above = effect - sizes.quantile(0), sizes.quantile(1) - effect
        result.below[where] = np.maximum(below[fresh], result.below[where] * ~due[fresh])
        result.above[where] = np.maximum(above[fresh], result.above[where] * ~due[fresh])
    return result


@lru_cache(maxsize=1)
def _reckonings(calendar: Calendar) -> list[_Reckoning]:
    """By date, with the last three days counted from the end; and first and last working day."""
    days, day = calendar.days
    months = days.astype("datetime64[M]") - np.arange(_MONTHS + 1)[:, None] * A_MONTH
    firsts, lasts = months.astype("datetime64[D]"), last_days(months)
    since, until = days - firsts[0], lasts[0] - days
    late = until.astype(int) < 3

    def reckoning(same_days: Times, applies: Mask, at_edge: Mask, binding: bool) -> _Reckoning:
        columns = np.flatnonzero(applies[day])
        moves = (same_days[1:] - days).astype(int) * (DAY // calendar.step)
        earlier = calendar.find(calendar.position[columns] + moves[:, day[columns]])
        return _Reckoning(columns, earlier, at_edge[day[columns]], binding)

    everywhere = np.ones(len(days), bool)
    edge = (since.astype(int) == 0) | (until.astype(int) == 0)
    by_date = np.where(late, lasts - until, firsts + since)
    found = [reckoning(by_date, everywhere, edge, calendar.step == DAY)]
    for working in np.busday_offset(firsts, 0, "forward"), np.busday_offset(lasts, 0, "backward"):
        found.append(reckoning(working, working[0] == days, everywhere, False))
    return found
