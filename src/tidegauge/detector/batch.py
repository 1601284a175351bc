"""Some series on one calendar, with all that the caller knows of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tidegauge.detector.calendar import Calendar
from tidegauge.detector.rolling import lagged, recent_count
from tidegauge.detector.tuning import Tuning
from tidegauge.detector.verdicts import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Batch:
    """Arrays are [series, buckets], but `unit` and `crowded`, which are [series, 1]."""

    calendar: Calendar
    tuning: Tuning
    values: Floats
    rows: Floats
    unit: NDArray[np.str_]
    crowded: Mask
    trusted: Mask
    distrusted: Mask

    def only(self, series: Indices) -> Batch:
        return replace(
            self,
            values=self.values[series],
            rows=self.rows[series],
            unit=self.unit[series],
            crowded=self.crowded[series],
            trusted=self.trusted[series],
            distrusted=self.distrusted[series],
        )

    @cached_property
    def is_count(self) -> Mask:
        return np.asarray(self.unit == "count")

    @cached_property
    def is_rate(self) -> Mask:
        return np.asarray(self.unit == "rate")

    @cached_property
    def known(self) -> Mask:
        return ~np.isnan(self.values)

    @cached_property
    def is_volume(self) -> Mask:
        """Where zero means that nothing came. A count of nulls among some rows is no volume."""
        return self.is_count & ~(self.crowded & (self.rows > 0))

    @cached_property
    def is_lone_amount(self) -> Mask:
        """A count or an amount that is watched for its own sake, not as one of many."""
        return ~self.crowded & ~self.is_rate

    @cached_property
    def learnable(self) -> Mask:
        return self.known & ~self.distrusted & ~(self.calendar.events | self.calendar.holiday)

    @cached_property
    def history(self) -> Indices:
        """How many earlier points each bucket can learn from."""
        return lagged(recent_count(self.learnable, self.reach(self.values.shape[1])), 1, 0)

    def reach(self, buckets: int) -> int:
        """A window, cut to the training period."""
        if self.tuning.training is None:
            return buckets
        return max(min(buckets, int(self.tuning.training.total_seconds() // self.calendar.step)), 1)

    def repeats(self, times: int, stride: int) -> int:
        """How many of `times` strides back fit in the training period."""
        return self.reach(times * stride) // stride if stride else 0
