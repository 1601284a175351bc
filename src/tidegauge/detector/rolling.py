"""Statistics of earlier points, for all series and buckets at once. Arrays are [series, buckets]."""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tidegauge.detector.verdicts import Floats, Indices, Mask

Array = TypeVar("Array", bound=NDArray[Any])


def lagged(values: Array, steps: int, fill: float = np.nan) -> Array:
    moved = np.empty_like(values)
    moved[:, :steps] = fill
    moved[:, steps:] = values[:, : max(values.shape[1] - steps, 0)]
    return moved


def pick(values: Floats, columns: Indices) -> list[Floats]:
    """The values at each row of `columns`, where -1 stands for none."""
    padded = np.concatenate([values, np.full((len(values), 1), np.nan, values.dtype)], axis=1)
    return [padded.take(row, axis=1, mode="wrap") for row in columns]


def latest(mask: Mask) -> Indices:
    """The column of the latest True, up to and including each bucket; -1 before the first."""
    return np.maximum.accumulate(mask * np.arange(1, mask.shape[1] + 1), axis=1) - 1


def run_length(mask: Mask) -> Indices:
    return np.arange(mask.shape[1]) - latest(~mask)


def recent_count(mask: Mask, window: int) -> Indices:
    """How many of the last `window` buckets, this one included, are True."""
    total = np.cumsum(mask, axis=1)
    return total - lagged(total, window, 0)


def two_largest(values: Floats, window: int) -> tuple[Floats, Floats]:
    """The top two of the earlier `window` buckets, a power of two; never below zero."""
    first = lagged(np.fmax(values, 0), 1, 0)
    second = np.zeros_like(first)
    for span in (2**n for n in range(window.bit_length() - 1)):
        older = lagged(first, span, 0)
        second = np.maximum(np.maximum(second, lagged(second, span, 0)), np.minimum(first, older))
        first = np.maximum(first, older)
    return first, second


class Ranked:
    """A few layers of values, sorted point by point, with the unknown ones last."""

    def __init__(self, layers: Sequence[Floats]) -> None:
        self.count = np.zeros(layers[0].shape, np.int8)
        for layer in layers:
            self.count += layer == layer
        ordered = list(layers)
        for low, high in _sorting_network(len(ordered)):
            pair = ordered[low], ordered[high]
            ordered[low], ordered[high] = np.fmin(*pair), np.maximum(*pair)
        self._ordered = np.stack(ordered)
        self._points = np.arange(self.count.size).reshape(self.count.shape)

    def quantile(self, share: float, *, up: bool = False) -> Floats:
        """The nearest value below the quantile, or above it."""
        places = share * np.maximum(np.arange(len(self._ordered) + 1) - 1, 0)
        offsets = (np.ceil(places) if up else places).astype(np.intp) * self.count.size
        return self._ordered.take(offsets.take(self.count) + self._points)

    def median(self) -> Floats:
        return (self.quantile(0.5) + self.quantile(0.5, up=True)) / 2


@cache
def _sorting_network(size: int) -> list[tuple[int, int]]:
    """Batcher's merge exchange: on a few layers it is several times faster than `np.sort`."""
    pairs = []
    top = 1 << max((size - 1).bit_length() - 1, 0)
    bit = top
    while bit:
        span, wanted, distance = top, 0, bit
        while distance:
            pairs += [(i, i + distance) for i in range(size - distance) if i & bit == wanted]
            span, wanted, distance = span // 2, bit, span - bit
        bit //= 2
    return pairs


class Past:
    """For each bucket, the known points before it. Windows count points, so gaps are skipped."""

    def __init__(self, known: Mask) -> None:
        series, self._length = known.shape
        self.count = np.cumsum(known, axis=1) - known
        self._places = self.count + np.arange(series)[:, None] * self._length
        self._sources = np.flatnonzero(known)
        self._targets = self._places.take(self._sources)

    def _packed(self, values: Floats, fill: float) -> Floats:
        packed = np.full(self.count.size, fill, values.dtype)
        packed[self._targets] = values.take(self._sources)
        return packed.reshape(self.count.shape)

    def last(self, values: Floats) -> Floats:
        return lagged(self._packed(values, np.nan), 1).take(self._places)

    def mean(self, values: Floats, window: int) -> Floats:
        total = lagged(np.cumsum(self._packed(values, 0), axis=1, dtype=float), 1, 0)
        mean = (total - lagged(total, window, 0)) / np.minimum(np.arange(self._length), window)
        return np.asarray(mean.take(self._places), values.dtype)

    def median(self, values: Floats, window: int) -> Floats:
        """For short windows."""
        packed = self._packed(values, np.nan)
        layers = [lagged(packed, back + 1) for back in range(window)]
        return Ranked(layers).median().take(self._places)

    def windows(self, values: Floats, window: int) -> Floats:
        """A view, [series, points, window], for `at_buckets`. It starts padded with NaN."""
        padding = np.full((len(values), window), np.nan, values.dtype)
        padded = np.concatenate([padding, self._packed(values, np.nan)], axis=1)
        return sliding_window_view(padded, window, axis=1)[:, :-1]

    def at_buckets(self, by_point: Floats) -> Floats:
        return by_point.take(self._places)
