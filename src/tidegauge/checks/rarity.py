"""Which of a category's values count as rare, beside those too few to leave the engine."""

import numpy as np

from tidegauge.measure.buckets import Floats, Ints
from tidegauge.measure.labels import SHARED_BY
from tidegauge.measure.memory import ROWS
from tidegauge.results import SeriesKey


def count_returning_as_rare(
    values: dict[SeriesKey, Floats], rare: SeriesKey, keys: list[SeriesKey]
) -> None:
    """A value stays rare while it has hardly been seen, so an earlier fault hides no later one.

    `keys` are those of the column's value shares.
    """
    if not keys or rare not in values:
        return
    shares = np.nan_to_num([values[key] for key in keys])
    seen: Ints = np.cumsum(shares > 0, axis=1) - (shares > 0)
    # Enough rows of a value that was never seen make a finding of their own.
    strange = (seen <= 2) & ((seen > 0) | (shares * values[ROWS] < SHARED_BY - 0.5))
    strange &= (np.roll(shares, 1, axis=1) == 0) & (seen.max(axis=0) >= 7)
    strange[[bool(key.segment and key.segment.value is None) for key in keys]] = False
    rest = np.round(1 - (shares * ~strange).sum(axis=0), 12) + 0.0
    values[rare] = np.where(np.isfinite(values[rare]), rest, np.nan)
