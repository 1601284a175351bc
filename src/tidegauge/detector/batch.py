"""Some series on one calendar, with all that the caller knows of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tidegauge.detector.calendar import Calendar
from tidegauge.detector.tuning import Tuning
from tidegauge.detector.verdicts import Floats, Mask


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

    def only(self, series: slice | Mask) -> "Batch":
        arrays = self.values, self.rows, self.unit, self.crowded, self.trusted, self.distrusted
        return Batch(self.calendar, self.tuning, *(array[series] for array in arrays))  # type: ignore[arg-type]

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
    def learnable(self) -> Mask:
        return self.known & ~self.distrusted & ~(self.calendar.events | self.calendar.holiday)

    def reach(self, buckets: int) -> int:
        """A window, cut to the training period."""
        if self.tuning.training is None:
            return buckets
        return max(min(buckets, int(self.tuning.training.total_seconds() // self.calendar.step)), 1)
