"""Statistics of earlier points, for whole arrays of [series, buckets] at once."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tidegauge.detector.verdicts import Floats, Indices, Mask

_LARGEST_NETWORK = 15
Places = Sequence[int | Indices] | Indices


def lagged[Array: NDArray[Any]](values: Array, steps: int, fill: Floats | float = np.nan) -> Array:
    """Negative steps look ahead."""
    moved: Array = np.empty_like(values)
    if steps < 0:
        moved[:, steps:], moved[:, :steps] = fill, values[:, -steps:]
    else:
        moved[:, :steps] = fill
        moved[:, steps:] = values[:, : max(values.shape[1] - steps, 0)]
    return moved


def pick(values: Floats, places: Places) -> list[Floats]:
    """A place is a column for each bucket, with -1 for none, or one number of steps back."""
    padded = np.concatenate([values, np.full((len(values), 1), np.nan, values.dtype)], axis=1)
    return [
        lagged(values, place) if isinstance(place, int) else padded.take(place, axis=1, mode="wrap")
        for place in places
    ]


def rank_earlier(values: Floats, places: Places) -> Ranked:
    """Single precision halves the time, and is enough for seasons and errors."""
    return Ranked(pick(values.astype(np.float32), places))


def latest(mask: Mask) -> Indices:
    """The column of the latest True, up to and including each bucket; -1 before the first."""
    return np.asarray(np.maximum.accumulate(mask * np.arange(1, mask.shape[1] + 1), axis=1) - 1)


def run_length(mask: Mask) -> Indices:
    return np.arange(mask.shape[1]) - latest(~mask)


def recent_count(mask: Mask, window: int) -> Indices:
    """How many of the last `window` buckets, this one included, are True."""
    total = np.cumsum(mask, axis=1)
    return total - lagged(total, window, 0)


def two_largest(values: Floats, window: int) -> tuple[Floats, Floats]:
    """The top two of the earlier `window` buckets, rounded down to a power of two. At least 0."""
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
        ordered = list(layers)
        for low, high in _sorting_network(len(ordered)):
            pair = ordered[low], ordered[high]
            ordered[low], ordered[high] = np.fmin(*pair), np.maximum(*pair)
        self._ordered = ordered
        # Most points have all their layers; only the others need looking up one by one.
        self._gappy = np.flatnonzero(np.isnan(ordered[-1]))
        self._gappy_values = np.stack([layer.take(self._gappy) for layer in ordered])
        self._gappy_count = len(ordered) - np.isnan(self._gappy_values).sum(axis=0, dtype=np.int8)
        self.count = np.full(ordered[0].shape, len(ordered), np.int8)
        self.count.put(self._gappy, self._gappy_count)

    def quantile(self, share: float, *, up: bool = False) -> Floats:
        """The nearest value below the quantile, or above it."""
        places = share * np.maximum(np.arange(len(self._ordered) + 1) - 1, 0)
        ranks = (np.ceil(places) if up else places).astype(np.intp)
        found: Floats = self._ordered[ranks[-1]].astype(float)
        cells = ranks.take(self._gappy_count) * len(self._gappy) + np.arange(len(self._gappy))
        found.put(self._gappy, self._gappy_values.take(cells))
        return found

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
        start = self._length - int(known[0].sum())
        # Commonly all is known from one bucket on, and slices can do the work of look-ups.
        self._start = start if known[:, start:].all() and not known[:, :start].any() else None
        if self._start is not None:
            self.count = np.broadcast_to(
                np.maximum(np.arange(self._length) - start, 0), known.shape
            )
            return
        self.count = np.cumsum(known, axis=1) - known
        self._places = self.count + np.arange(series)[:, None] * self._length
        self._sources = np.flatnonzero(known)
        self._targets = self._places.take(self._sources)

    def _packed(self, values: Floats, padding: int, fill: float) -> Floats:
        """Each series' known points side by side, after some padding."""
        packed = np.empty((len(values), padding + self._length), values.dtype)
        packed[:, :padding] = fill
        if self._start is not None:
            end = padding + self._length - self._start
            packed[:, padding:end], packed[:, end:] = values[:, self._start :], fill
        else:
            points = np.full(values.size, fill, values.dtype)
            points[self._targets] = values.take(self._sources)
            packed[:, padding:] = points.reshape(values.shape)
        return packed

    def last(self, values: Floats) -> Floats:
        return self.at_buckets(self._packed(values, 1, np.nan)[:, :-1])

    def mean(self, values: Floats, window: int) -> Floats:
        total = np.cumsum(self._packed(values, 1, 0)[:, :-1], axis=1)
        total[:, window:] = total[:, window:] - total[:, :-window]
        return self.at_buckets(total / np.minimum(np.arange(self._length), window))

    def median(self, values: Floats, window: int) -> Floats:
        if window > _LARGEST_NETWORK:
            return self.quantile(values, window, 0.5)
        ranked = Ranked(list(np.moveaxis(self.windows(values, window), 2, 0)))
        return self.at_buckets(ranked.median())

    def quantile(self, values: Floats, window: int, share: Floats | float) -> Floats:
        """The nearest value above it, in single precision. `share` may differ by point."""
        window = min(window, self._length)
        ordered = np.sort(self.windows(values.astype(np.float32), window), axis=2)
        points = np.arange(self._length)
        rank = (share * np.minimum(points, window)).astype(np.intp)
        return self.at_buckets(ordered[:, points, rank]).astype(float)

    def windows(self, values: Floats, window: int) -> Floats:
        """A view, [series, points, window], for `at_buckets`. It starts padded with NaN."""
        windows: Floats = sliding_window_view(self._packed(values, window, np.nan), window, axis=1)
        return windows[:, :-1]

    def at_buckets(self, by_point: Floats) -> Floats:
        if self._start is None:
            return np.asarray(by_point.take(self._places))
        return lagged(by_point, self._start, by_point[:, :1]) if self._start else by_point
