"""Judges each row by the rows before it, exactly.

Nothing is ever subtracted from a running total, so a huge value leaves no trace in later windows.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tidegauge.transform.arrays import Array, all_usable, in_parallel, usable
from tidegauge.transform.methods import FEWEST_VALUES, QUARTILE, Samples, limits_of
from tidegauge.transform.ranks import WaveletMatrix
from tidegauge.transform.settings import Treatment
from tidegauge.transform.verdicts import Verdict, judge

_PIECE = (1 << 16) - 1
_SHORT = 48
"""Up to this length it is quickest to sort every window."""
_RUNS_IN_WINDOW = 32


def judge_rolling(values: Array, is_warm: Array, treatment: Treatment, scores: bool) -> Verdict:
    """`is_warm` marks the rows that have a full window of their own group before them."""
    size = treatment.window or 0
    step = max(_PIECE - size, 2 * size)

    def judge_piece(start: int) -> Verdict:
        stop = start + step
        windows = Windows(values[start - size : stop], size)
        own, warm = values[start:stop], is_warm[start:stop]
        if scores or treatment.method == "zscore" or size <= _SHORT:
            return judge(own, limits_of(windows, treatment), scores, warm).shifted(start)
        is_judged = warm & (windows.count >= FEWEST_VALUES)
        rows = np.flatnonzero(~(is_judged & windows.surely_inside(own, treatment)) & (own == own))
        windows.keep(rows)
        return judge(own[rows], limits_of(windows, treatment), scores, warm[rows]).at(rows + start)

    first = judge(values[:size], None, scores)
    return Verdict.joined([first, *in_parallel(judge_piece, range(size, len(values), step))])


class Windows(Samples):
    """The `size` values from each start; the last value is in no window."""

    def __init__(self, values: Array, size: int) -> None:
        self.size, self.starts = size, np.arange(len(values) - size)
        self.has_gaps = not all_usable(values)
        if self.has_gaps:
            is_usable = usable(values)
            self.values = np.where(is_usable, values, np.nan)
            self.usable_before = np.concatenate([[0], np.cumsum(is_usable)])
            self.count = self.usable_before[size:-1] - self.usable_before[: -size - 1]
        else:
            self.values, self.count = values, np.full(len(self.starts), size)

    def keep(self, which: Array) -> None:
        self.starts, self.count = self.starts[which], self.count[which]

    @cached_property
    def _wavelet(self) -> WaveletMatrix:
        return WaveletMatrix(self.values)

    @cached_property
    def _sorted(self) -> Array:
        values = np.fmin(self.values, np.inf)
        return np.sort(sliding_window_view(values[:-1], self.size)).ravel()

    def select(self, ranks: Sequence[Array]) -> Sequence[Array]:
        if self.size <= _SHORT:
            return [self._sorted.take(self.starts * self.size + rank) for rank in ranks]
        return [self._wavelet.select(self.starts, self.starts + self.size, rank) for rank in ranks]

    @cached_property
    def _blocks(self) -> Array:
        """Each row is two blocks of `size` values: one where windows start, and the next."""
        padded = np.concatenate([self.values, np.zeros(-len(self.values) % self.size)])
        return sliding_window_view(padded, 2 * self.size)[:: self.size]

    def _totals(self, terms: Array) -> Array:
        """The sum of each window in rows of `_blocks`. Complex terms carry two sums at once."""
        size = self.size
        totals = np.empty((len(terms), size), terms.dtype)
        np.cumsum(terms[:, size - 1 :: -1], axis=1, out=totals[:, ::-1])
        totals[:, 1:] += np.cumsum(terms[:, size:-1], axis=1)
        return totals

    def _offsets(self, blocks: Array, centers: Array) -> Array:
        offsets: Array = blocks - centers[:, None]
        if self.has_gaps:
            offsets[np.isnan(offsets)] = 0
        return offsets

    def _powers(self, blocks: Array, centers: Array) -> Array:
        offsets = self._offsets(blocks, centers)
        terms = np.empty(offsets.shape, complex)
        terms.real = offsets
        np.square(offsets, out=terms.imag)
        return self._totals(terms).ravel()

    def moments(self) -> tuple[Array, Array]:
        # Sums of squares are accurate only around a value of the window itself. The last of a
        # block is in every window that starts in that block.
        size, rows = self.size, len(self.starts)
        centers = self._blocks[:, size - 1]
        sums = self._powers(self._blocks, centers)[:rows]
        center = np.repeat(centers, size)[:rows]
        if len(gaps := np.flatnonzero(np.isnan(centers))):
            self._recenter(gaps, center, sums)
        mean = sums.real / self.count
        variance = (sums.imag - sums.real * mean) / (self.count - 1)
        return center + mean, np.sqrt(variance, out=variance)

    def _recenter(self, gaps: Array, center: Array, sums: Array) -> None:
        """Where a block ends in a gap, a window holds the value before it or the one after it."""
        size, blocks = self.size, self._blocks[gaps]
        is_there = ~np.isnan(blocks)
        before = size - 1 - is_there[:, size - 1 :: -1].argmax(axis=1)
        after = size + is_there[:, size:].argmax(axis=1)
        rows = (gaps[:, None] * size + np.arange(size)).ravel()
        each = np.arange(len(gaps))
        holds_before = (np.arange(size) <= before[:, None]) & is_there[each, before][:, None]
        for place, holds in ((before, holds_before), (after, ~holds_before)):
            chosen = holds.ravel() & (rows < len(center))
            center[rows[chosen]] = np.repeat(blocks[each, place], size)[chosen]
            sums[rows[chosen]] = self._powers(blocks, blocks[each, place])[chosen]

    def distances(self, center: Array, which: Array) -> tuple[Array, Array]:
        # A value that fills half a window changes seldom, so neighbours share their sums.
        block, place = np.divmod(self.starts[which], self.size)
        pairs, pair = np.unique(block + 1j * center, return_inverse=True)
        offsets = self._offsets(self._blocks[pairs.real.astype(int)], pairs.imag)
        totals = self._totals(np.abs(offsets) + 1j * (offsets != 0))[pair, place]
        return totals.real, totals.imag

    def surely_inside(self, values: Array, treatment: Treatment) -> Array:
        """Clears most rows at little cost, which leaves few to be judged by their exact bounds.

        The windows of a short run of rows share nearly all their values, and the order statistics
        of those enclose each window's own.
        """
        run = max(self.size // _RUNS_IN_WINDOW, 4)
        firsts = self.starts[::run]
        start, stop = np.minimum(firsts + run - 1, self.starts[-1]), firsts + self.size
        shared = (
            self.usable_before[stop] - self.usable_before[start] if self.has_gaps else stop - start
        )

        def at(place: Array, beyond: float) -> Array:
            rank = np.clip(place, 0, np.maximum(shared - 1, 0))
            found = self._wavelet.select(start, stop, rank)
            return np.where((place == rank) & (shared > 0), found, beyond)

        def at_most(share: float) -> Array:
            return at(np.ceil(share * (shared + run - 2)), np.inf)

        def at_least(share: float) -> Array:
            return at(np.floor(share * (shared + run - 2)) - (run - 1), -np.inf)

        below, above = treatment.threshold
        if treatment.method == "percentile":
            low, high, spread = at_most(below / 100), at_least(above / 100), np.zeros(1)
        elif treatment.method == "iqr":
            low, high = at_most(0.25), at_least(0.75)
            spread = high - low
        else:
            # Under half the values lie between the quartiles, so the MAD reaches the nearer one.
            low, high = at_most(0.5), at_least(0.5)
            spread = np.minimum(high - at_most(0.25), at_least(0.75) - low) / QUARTILE
        reach = below * np.fmax(spread, 0)
        lower, upper = (np.repeat(b, run)[: len(values)] for b in (low - reach, high + reach))
        inside: Array = (values >= lower) & (values <= upper)
        return inside
