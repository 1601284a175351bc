"""Works on numbers a cache-sized piece at a time, on several cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]

PIECE = 1 << 17
HUGE = 1e145
"""Sizes from here on count as infinite, since sums of their squares would overflow."""
_MOST_THREADS = 4


def in_parallel[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    def quietly(item: T) -> R:
        with np.errstate(all="ignore"):
            return work(item)

    items = list(items)
    threads = min(len(items), pl.thread_pool_size(), _MOST_THREADS)
    if threads < 2:
        return [quietly(item) for item in items]
    # Handing over each small piece by itself would take as long as working on it.
    size = max(1, len(items) // (4 * threads))
    shares = (items[first : first + size] for first in range(0, len(items), size))
    with ThreadPoolExecutor(threads) as pool:
        done = pool.map(lambda share: [quietly(item) for item in share], shares)
        return [result for results in done for result in results]


def floats(column: pl.Series) -> Array:
    """Nulls become NaN."""
    if column.dtype != pl.Float64:
        column = column.cast(pl.Float64)
    # Filling first is several times faster than leaving it to the conversion.
    return (column.fill_null(np.nan) if column.has_nulls() else column).to_numpy()


def usable(values: Array) -> Array:
    """Which values count towards the statistics."""
    return (values < HUGE) & (values > -HUGE)


def all_usable(values: Array) -> bool:
    return not len(values) or bool(values.min() > -HUGE and values.max() < HUGE)
