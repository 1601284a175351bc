"""Finds the k-th smallest value of any stretch of an array, for many stretches at once."""

import numpy as np

from tidegauge.transform.arrays import Array


class WaveletMatrix:
    """Splits the values' ranks by one bit after another, so a search takes one step a bit.

    The cost of a search does not grow with the stretch. NaN sorts last.
    """

    def __init__(self, values: Array) -> None:
        order = np.argsort(np.fmin(values, np.inf))  # numpy sorts much faster without NaN
        ranks = np.empty(len(values), np.min_scalar_type(len(values)))
        ranks[order] = np.arange(len(values), dtype=ranks.dtype)
        self.sorted = values[order]
        self.zeros_before: list[Array] = []
        for bit in reversed(range((len(values) - 1).bit_length())):
            is_zero = (ranks & (1 << bit)) == 0
            zeros = np.zeros(len(values) + 1, np.int32)
            np.cumsum(is_zero, out=zeros[1:], dtype=np.int32)
            self.zeros_before.append(zeros)
            ranks = np.concatenate([ranks.compress(is_zero), ranks.compress(~is_zero)])
        self.bottom = self.sorted[ranks]

    def select(self, start: Array, stop: Array, rank: Array) -> Array:
        ends, rank = np.array([start, stop], np.int32), rank.astype(np.int32)
        for zeros_before in self.zeros_before:
            zeros = zeros_before.take(ends)
            among_zeros = zeros[1] - zeros[0]
            is_one = (rank >= among_zeros).astype(np.int32)
            rank -= among_zeros * is_one
            # The zeros come first on the next level, then the ones. Arithmetic beats np.where.
            ends += zeros_before[-1] - 2 * zeros
            ends *= is_one
            ends += zeros
        found: Array = self.bottom.take(ends[0])
        return found
