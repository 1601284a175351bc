"""Zeros that are wrong however noisy the series is."""

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.rolling import Past, lagged, recent_count
from tidegauge.detector.verdicts import Floats, Mask

_MANY, _MANY_IN_CROWD = 12, 18
"""Rows that chance alone does not keep away."""
_FEWEST = 0.75
_HABIT = 0.08
"""A series that has stopped this often is given to stopping."""
_MEMORY_DAYS = 84
_AMOUNTS_NEEDED = 21


def outages(batch: Batch, expected: Floats, closed: Mask) -> Mask:
    zero, memory = batch.values == 0, batch.reach(_MEMORY_DAYS * batch.calendar.per_day)
    due = np.where(batch.known & ~closed & ~batch.calendar.day_off, np.fmax(expected, 0), 0)

    # A few rows a day are missed only once the silence has lasted.
    total = np.cumsum(due, axis=1)
    missing = total - np.maximum.accumulate(total * (batch.known & ~zero), axis=1)
    many = np.where(batch.crowded, _MANY_IN_CROWD, _MANY)
    stopped = batch.is_volume & zero & (missing >= many) & (due >= _FEWEST)
    busy = Past(due >= _FEWEST)
    stops = busy.mean((stopped & ~(busy.last(stopped.astype(float)) > 0)).astype(float), memory)
    stopped &= ~(stops > _HABIT + 1 / busy.count)

    # An amount has no such arithmetic, so it must have been above zero for a while.
    positive = lagged(recent_count(batch.values <= 0, memory), 1, 0) == 0
    amount = batch.is_lone_amount & ~batch.is_count & (batch.history >= _AMOUNTS_NEEDED)
    stopped |= amount & positive & zero & (due > 0)
    return np.asarray(stopped & (recent_count(zero & batch.trusted, memory) == 0))
