"""The four methods, each defined once for whole columns, groups and windows alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tidegauge.transform.arrays import Array
from tidegauge.transform.settings import Treatment

# In a normal distribution, as multiples of the standard deviation.
QUARTILE = 0.6745
MEAN_DEVIATION = math.sqrt(2 / math.pi)

FEWEST_VALUES = 2
# Values beside a dominant one are ordinary once they are this many, and this share of all.
_ORDINARY_COUNT, _ORDINARY_SHARE = 10, 0.01


class Limits(NamedTuple):
    """The bounds of each sample; NaN where it has too few values."""

    lower: Array
    upper: Array
    core_lower: Array
    core_upper: Array
    spread: Array
    """A score is the distance from the core, in spreads."""


class Samples(ABC):
    """Sets of finite values. Each statistic is an array with one entry a set."""

    count: Array

    @abstractmethod
    def moments(self) -> tuple[Array, Array]:
        """The mean and the sample standard deviation."""

    @abstractmethod
    def select(self, ranks: Sequence[Array]) -> Sequence[Array]:
        """The values at these places in sorted order, from 0."""

    @abstractmethod
    def distances(self, center: Array, which: Array) -> tuple[Array, Array]:
        """Of the chosen sets: the summed distance from the center, and how many are not on it."""

    def quantiles(self, *shares: float) -> list[Array]:
        places = [share * np.maximum(self.count - 1, 0) for share in shares]
        found = self.select([f(p).astype(np.int64) for p in places for f in (np.floor, np.ceil)])
        return [
            below + (above - below) * (place - np.floor(place))
            for place, below, above in zip(places, found[::2], found[1::2], strict=True)
        ]

    def median_distance(self, median: Array) -> Array:
        """The half that is nearest the median is a run in sorted order; bisect for its start."""
        last = np.maximum(self.count - 1, 0).astype(np.int64)
        reach = last // 2
        start, stop = np.zeros_like(last), last - reach
        while (is_open := start < stop).any():
            middle = (start + stop) // 2
            first, following = self.select([middle, np.minimum(middle + reach + 1, last)])
            is_later = is_open & (median - first > following - median)
            start, stop = np.where(is_later, middle + 1, start), np.where(is_later, stop, middle)
        end = start + reach
        before, first, final, after = self.select(
            [np.maximum(start - 1, 0), start, end, np.minimum(end + 1, last)]
        )
        inner = np.maximum(median - first, final - median)
        outer = np.minimum(
            np.where(start > 0, median - before, np.inf),
            np.where(end < last, after - median, np.inf),
        )
        distance: Array = np.where(last % 2, (inner + outer) / 2, inner)
        return distance


def limits_of(samples: Samples, treatment: Treatment) -> Limits:
    with np.errstate(all="ignore"):
        limits = _METHODS[treatment.method](samples, *treatment.threshold)
    if (too_few := samples.count < FEWEST_VALUES).any():
        return Limits(*(np.where(too_few, np.nan, part) for part in limits))
    return limits


def _around(low: Array, high: Array, spread: Array, threshold: float) -> Limits:
    reach = threshold * spread
    return Limits(low - reach, high + reach, low, high, spread)


def _zscore(samples: Samples, threshold: float, _: float) -> Limits:
    mean, deviation = samples.moments()
    return _around(mean, mean, deviation, threshold)


def _iqr(samples: Samples, threshold: float, _: float) -> Limits:
    low, high = samples.quantiles(0.25, 0.75)
    widening = QUARTILE * _stand_in(samples, low, low == high)
    low, high = low - widening, high + widening
    return _around(low, high, high - low, threshold)


def _mad(samples: Samples, threshold: float, _: float) -> Limits:
    (median,) = samples.quantiles(0.5)
    spread = samples.median_distance(median) / QUARTILE
    return _around(median, median, spread + _stand_in(samples, median, spread == 0), threshold)


def _percentile(samples: Samples, below: float, above: float) -> Limits:
    lower, upper = samples.quantiles(below / 100, above / 100)
    middle = (lower + upper) / 2
    return Limits(lower, upper, middle, middle, (upper - lower) / 2)


def _stand_in(samples: Samples, median: Array, is_flat: Array) -> Array:
    """A standard deviation from the mean absolute one where the spread is zero; elsewhere 0."""
    deviation = np.zeros(len(median))
    if len(which := np.flatnonzero(is_flat & (samples.count >= FEWEST_VALUES))):
        total, others = samples.distances(median[which], which)
        count = samples.count[which]
        # Averaged over all rows, a discount on one order in ten would always be an outlier.
        are_ordinary = others >= np.maximum(_ORDINARY_COUNT, _ORDINARY_SHARE * count)
        deviation[which] = total / np.where(are_ordinary, others, count) / MEAN_DEVIATION
    return deviation


_METHODS: dict[str, Callable[[Samples, float, float], Limits]] = {
    "zscore": _zscore,
    "iqr": _iqr,
    "mad": _mad,
    "percentile": _percentile,
}
