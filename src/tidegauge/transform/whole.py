"""Exact statistics of one column, read in pieces, so it need not fit in memory."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from tidegauge.transform.arrays import (
    HUGE,
    PIECE,
    Array,
    all_usable,
    floats,
    in_parallel,
    usable,
)
from tidegauge.transform.methods import Samples

_SORTED_WHOLE = 1 << 16
_MOST_CANCELLATION = 1e-3


class Whole(Samples):
    """One sample. `read(start)` gives the values from each of `starts`."""

    def __init__(self, read: Callable[[int], Array], starts: Sequence[int], rows: int) -> None:
        self.read, self.starts, self.rows = read, starts, rows
        self._counts: dict[int, int] = {}
        self._clean: set[int] = set()

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        starts = range(0, len(column), PIECE)
        return cls(lambda start: floats(column.slice(start, PIECE)), starts, len(column))

    @property
    def count(self) -> Array:  # type: ignore[override]
        if len(self._counts) < len(self.starts):
            self._draw  # noqa: B018
        return np.array([sum(self._counts.values())])

    def _each[R](
        self, work: Callable[[Array], R], shortcut: Callable[[Array], R | None] | None = None
    ) -> list[R]:
        """`shortcut` is tried on the values as they are, and succeeds only if all are usable."""

        def visit(start: int) -> list[R]:
            values = self.read(start)
            if shortcut and (result := shortcut(values)) is not None:
                self._counts[start] = len(values)
                return [result]
            if start in self._clean or (start not in self._counts and all_usable(values)):
                self._clean.add(start)
            else:
                values = values[usable(values)]
            self._counts[start] = len(values)
            return [work(values)] if len(values) else []

        return [result for found in in_parallel(visit, self.starts) for result in found]

    def moments(self) -> tuple[Array, Array]:
        def of_piece(values: Array) -> tuple[int, float, float]:
            # Measured from one of their own, equal values have a deviation of exactly zero.
            shifted = values - values[0]
            mean = shifted.sum() / len(values)
            shifted -= mean
            return len(values), values[0] + mean, np.einsum("i,i", shifted, shifted)

        def from_plain_sums(values: Array) -> tuple[int, float, float] | None:
            total, squares = np.einsum("i->", values), np.einsum("i,i", values, values)
            mean = total / len(values)
            around_mean = squares - total * mean
            is_accurate = squares < HUGE**2 and around_mean > squares * _MOST_CANCELLATION
            return (len(values), mean, around_mean) if is_accurate else None

        pieces = self._each(of_piece, from_plain_sums if self.rows > _SORTED_WHOLE else None)
        counts, means, squares = np.array(pieces or [(0, np.nan, np.nan)]).T
        mean = means[:1] + (counts * (means - means[0])).sum() / counts.sum()
        total = (squares + counts * (means - mean) ** 2).sum(keepdims=True)
        return mean, np.sqrt(total / (counts.sum() - 1))

    @cached_property
    def _draw(self) -> Array:
        """A sorted random sample, from which to guess where a rank lies."""
        share = max(_SORTED_WHOLE, self.rows ** (2 / 3)) / max(self.rows, 1)

        def draw(values: Array) -> Array:
            if share >= 1:
                return values
            random = np.random.default_rng(len(values))
            return values[random.integers(len(values), size=math.ceil(len(values) * share))]

        return np.sort(np.concatenate(self._each(draw) or [np.array([np.nan])]))

    def select(self, ranks: Sequence[Array]) -> Sequence[Array]:
        wanted = {int(rank[0]) for rank in ranks}
        if self.rows <= _SORTED_WHOLE:
            return [self._draw[rank] for rank in ranks]
        found = dict.fromkeys(wanted, np.nan) if not self.count[0] else {}
        errors = 4.0
        while missing := wanted - set(found):
            found |= self._search([rank for rank in missing if rank - 1 not in missing], errors)
            errors *= 2
        return [np.array([found[int(rank[0])]]) for rank in ranks]

    def _search(self, ranks: list[int], errors: float) -> dict[int, float]:
        """One pass, which keeps only the values within some standard errors of each guess.

        Gives each rank and the one after it, unless the guess was too far out.
        """
        draw, count = self._draw, int(self.count[0])
        padded = np.concatenate([[-np.inf], draw, [np.inf]])
        brackets = []
        for rank in ranks:
            place = rank / count * len(draw)
            margin = errors * (math.sqrt(place * (1 - rank / count)) + 1)
            brackets.append(padded.take([int(place - margin), int(place + margin)], mode="clip"))

        def sift(values: Array, low: float, high: float) -> tuple[list[np.intp], Array]:
            is_below = values < low
            near = values.compress((values <= high) ^ is_below)
            # Ties with the ends are counted, not kept: they may be most of the column.
            between = near[(near > low) & (near < high)]
            under = np.count_nonzero(is_below)
            return [under, under + np.count_nonzero(near == low), under + len(near)], between

        pieces = self._each(lambda values: [sift(values, *bracket) for bracket in brackets])
        found = {}
        for rank, (low, high), sifted in zip(
            ranks, brackets, zip(*pieces, strict=True), strict=True
        ):
            under, to_low, to_high = np.sum([counts for counts, _ in sifted], axis=0)
            between = np.sort(np.concatenate([values for _, values in sifted]))
            for near in (rank, rank + 1):
                if under <= near < to_high:
                    at = near - to_low
                    found[near] = low if at < 0 else between[at] if at < len(between) else high
        return found

    def median_distance(self, median: Array) -> Array:
        def read(start: int) -> Array:
            distance: Array = self.read(start) - median
            return np.abs(distance, out=distance)

        return Whole(read, self.starts, self.rows).quantiles(0.5)[0]

    def distances(self, center: Array, which: Array) -> tuple[Array, Array]:
        pieces = self._each(lambda v: (np.abs(v - center).sum(), np.count_nonzero(v != center)))
        total, others = np.sum(pieces, axis=0)
        return np.array([total]), np.array([others])
