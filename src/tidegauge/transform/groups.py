"""Statistics for each group of rows."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from tidegauge.transform.arrays import PIECE, Array, all_usable, floats, in_parallel, usable
from tidegauge.transform.methods import Samples


class Grouping:
    """Numbers the groups, not always without gaps. Null is a key like any other."""

    def __init__(self, keys: pl.DataFrame) -> None:
        self._keys = keys
        self.ids, self.size = _number(keys)

    @cached_property
    def _examples(self) -> Array:
        rows = np.full(self.size, -1)
        rows[self.ids] = np.arange(len(self.ids))
        return rows

    @property
    def present(self) -> Array:
        """The numbers that have rows."""
        return np.flatnonzero(self._examples >= 0)

    @property
    def keys(self) -> pl.DataFrame:
        """Of the groups that are `present`."""
        return self._keys[self._examples[self.present]]


def _number(keys: pl.DataFrame) -> tuple[Array, int]:
    ids, size = _codes(keys.to_series())
    for column in keys.get_columns()[1:]:
        codes, count = _codes(column)
        ids, size = ids * count + codes, size * count
        if size > len(keys):
            ids, size = _codes(pl.Series(ids))
    return ids, size


def _codes(column: pl.Series) -> tuple[Array, int]:
    if column.dtype == pl.String:
        column = column.cast(pl.Categorical(pl.Categories.random()))
    codes = column.to_physical()
    if codes.dtype.is_integer() and codes.null_count() < len(codes):
        least, most = int(codes.min()), int(codes.max())  # type: ignore[arg-type]
        if most - least < len(codes) and abs(most) < 2**62:
            ids = codes.cast(pl.Int64).fill_null(most + 1).to_numpy()
            return ids - least if least else ids, most - least + 2
    rows = column.to_frame("key")
    numbered = rows.unique().with_row_index("id")
    found = rows.join(numbered, on="key", how="left", nulls_equal=True, maintain_order="left")
    return found["id"].cast(pl.Int64).to_numpy(), max(len(numbered), 1)


def rows_by(labels: Array) -> Array:
    """A stable argsort of whole numbers below 2³¹, several times faster than numpy's."""
    bits = max(len(labels) - 1, 0).bit_length()
    dtype = np.uint32 if int(labels.max(initial=0)) << bits < 2**32 else np.int64
    packed: Array = labels.astype(dtype)
    packed <<= bits
    packed |= np.arange(len(labels), dtype=dtype)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed.astype(np.int64, copy=False)


class Groups(Samples):
    def __init__(self, column: pl.Series, grouping: Grouping) -> None:
        self.values, self.ids, self.size = floats(column), grouping.ids, grouping.size
        if not all_usable(self.values):
            is_usable = usable(self.values)
            self.values, self.ids = self.values[is_usable], self.ids[is_usable]
        step = max(PIECE, 16 * self.size)
        self._pieces = [slice(start, start + step) for start in range(0, len(self.ids) or 1, step)]
        self._counts = np.array(
            in_parallel(lambda p: np.bincount(self.ids[p], minlength=self.size), self._pieces)
        )
        self.count = self._counts.sum(axis=0)

    def _sums(self, center: Array, *terms: Callable[[Array], Array]) -> Array:
        def of_piece(piece: slice) -> list[Array]:
            offsets = self.values[piece] - center.take(self.ids[piece])
            return [np.bincount(self.ids[piece], term(offsets), self.size) for term in terms]

        sums: Array = np.sum(in_parallel(of_piece, self._pieces), axis=0)
        return sums

    def moments(self) -> tuple[Array, Array]:
        # Sums of squares are accurate only around a value of the group itself.
        center = np.full(self.size, np.nan)
        center[self.ids[:PIECE]] = self.values[:PIECE]
        if np.isnan(center[self.count > 0]).any():
            center[self.ids] = self.values
        total, squares = self._sums(center, np.asarray, np.square)
        mean = total / self.count
        return center + mean, np.sqrt((squares - total * mean) / (self.count - 1))

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        """The values, sorted within each group, and where each group starts."""
        # Groups of one size lie side by side, so they are sorted together as rows of a matrix.
        by_size = np.argsort(self.count)
        starts = np.empty_like(self.count)
        starts[by_size] = np.cumsum(self.count[by_size]) - self.count[by_size]
        values = self._gathered(starts)
        sizes, groups = np.unique(self.count[self.count > 0], return_counts=True)
        parts = np.split(values, np.cumsum(sizes * groups))
        matrices = [part.reshape(-1, size) for part, size in zip(parts, sizes, strict=False)]
        in_parallel(np.ndarray.sort, matrices)
        return values if len(values) else np.array([np.nan]), starts

    def _gathered(self, starts: Array) -> Array:
        """A counting sort by group, a piece at a time so that it stays in the cache."""
        result = np.empty_like(self.values)
        places = starts + np.cumsum(self._counts, axis=0) - self._counts

        def move(i: int) -> None:
            piece, counts = self._pieces[i], self._counts[i]
            shifts = np.repeat(places[i] - (np.cumsum(counts) - counts), counts)
            shifts += np.arange(len(shifts))
            result[shifts] = self.values[piece].take(rows_by(self.ids[piece]))

        in_parallel(move, range(len(self._pieces)))
        return result

    def select(self, ranks: Sequence[Array]) -> Sequence[Array]:
        values, starts = self._sorted
        return [values.take(starts + rank) for rank in ranks]

    def distances(self, center: Array, which: Array) -> tuple[Array, Array]:
        centers = np.zeros(self.size)
        centers[which] = center
        total, others = self._sums(centers, np.abs, lambda offsets: offsets != 0)
        return total[which], others[which]
