"""Which values of a column are outliers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from tidegauge.transform.arrays import HUGE, PIECE, Array, floats, in_parallel
from tidegauge.transform.methods import Limits

DETAILS = ("score", "lower", "upper")
_NONE = Limits(*[np.array([np.nan])] * len(Limits._fields))


@dataclass(frozen=True)
class Verdict:
    rows: Array
    """The places of the outliers."""
    crossed: Array
    """The bound that each of them crossed; NaN for an infinity with no bounds."""
    unjudged: Array
    """The places of the values that had no bounds."""
    details: Array | None
    """On request, `DETAILS` by every row."""

    def shifted(self, offset: int) -> Self:
        return replace(self, rows=self.rows + offset, unjudged=self.unjudged + offset)

    def at(self, places: Array) -> Self:
        """With row i moved to `places[i]`."""
        details = None
        if self.details is not None:
            details = np.empty_like(self.details)
            details[:, places] = self.details
        return replace(
            self, rows=places[self.rows], unjudged=places[self.unjudged], details=details
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        details = [part.details for part in parts if part.details is not None]
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.crossed for part in parts]),
            np.concatenate([part.unjudged for part in parts]),
            np.concatenate(details, axis=1) if details else None,
        )


def judge(
    values: Array, limits: Limits | None, scores: bool, is_warm: Array | None = None
) -> Verdict:
    """`limits` has one entry for all values, or one for each."""
    limits = limits or _NONE
    if is_warm is not None and not is_warm.all():
        limits = Limits(*(np.where(is_warm, part, np.nan) for part in limits))
    lower, upper = limits.lower, limits.upper
    is_outside, unjudged = (values < lower) | (values > upper), np.empty(0, np.int64)
    if (is_unbounded := np.isnan(limits.lower)).any():
        is_outside |= np.abs(values) >= HUGE
        unjudged = np.flatnonzero(is_unbounded & (np.abs(values) < HUGE))
    rows = np.flatnonzero(is_outside)
    below, above = lower.take(rows, mode="clip"), upper.take(rows, mode="clip")
    crossed = np.where(values[rows] > above, above, below)
    if not scores:
        return Verdict(rows, crossed, unjudged, None)
    with np.errstate(all="ignore"):
        distance = values - np.clip(values, limits.core_lower, limits.core_upper)
        score = np.where(distance == 0, 0.0, distance / limits.spread)
    return Verdict(rows, crossed, unjudged, np.array(np.broadcast_arrays(score, lower, upper)))


def judge_column(column: pl.Series, limits: Limits, group: Array | None, scores: bool) -> Verdict:
    """By fixed limits: those of each row's group, if there are groups."""

    def judge_piece(start: int) -> Verdict:
        own = limits
        if group is not None:
            ids = group[start : start + PIECE]
            needed = [part.take(ids) for part in (limits if scores else limits[:2])]
            own = Limits(*needed, *_NONE[len(needed) :])
        return judge(floats(column.slice(start, PIECE)), own, scores).shifted(start)

    return Verdict.joined(in_parallel(judge_piece, range(0, max(len(column), 1), PIECE)))
