"""What is done to the outliers: flag, remove, cap or null."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import numpy as np
import polars as pl

from tidegauge.errors import TidegaugeError
from tidegauge.transform.arrays import Array, floats
from tidegauge.transform.plan import Plan
from tidegauge.transform.verdicts import DETAILS, Verdict

Spelling = Callable[[pl.Series, Array, Array], pl.Series]
"""From the cells to be capped, their bounds and whether those are upper ones, the new cells."""


@dataclass
class Changes:
    """The columns to add or replace, and the rows to keep, for the output and for review."""

    plan: Plan
    inputs: pl.DataFrame
    verdicts: Mapping[str, Verdict]

    @cached_property
    def _flags(self) -> list[pl.Series]:
        flags = []
        for i, own in enumerate(self.plan.treatments):
            is_outlier = np.zeros(len(self.inputs), bool)
            is_outlier[self.verdicts[f"v{i}"].rows] = True
            flags.append(pl.Series(f"{own.column}_anomaly", is_outlier))
        return flags

    def _details(self, i: int) -> list[pl.Series]:
        if (details := self.verdicts[f"v{i}"].details) is None:
            return []
        return [
            pl.Series(f"{self.plan.columns[i]}_{name}", values, nan_to_null=True)
            for name, values in zip(DETAILS, details, strict=True)
        ]

    def output(
        self, cells: pl.DataFrame, spellings: Mapping[str, Spelling] | None = None
    ) -> tuple[pl.DataFrame, pl.Series | None]:
        """`cells` has the columns as they are stored; those of text files need `spellings`."""
        columns, removed = [], []
        for i, (own, flag) in enumerate(zip(self.plan.treatments, self._flags, strict=True)):
            column, verdict = cells[own.column], self.verdicts[f"v{i}"]
            if own.action == "flag":
                columns.append(flag)
            elif own.action == "remove":
                removed.append(flag)
            elif len(verdict.rows) and own.action == "null":
                columns.append(pl.select(pl.when(~flag).then(column).alias(own.column)).to_series())
            elif len(verdict.rows):
                is_upper = floats(self.inputs[f"v{i}"].gather(verdict.rows)) > verdict.crossed
                spelling = (spellings or {}).get(own.column)
                columns.append(_capped(column, verdict, is_upper, spelling))
            columns += self._details(i)
        return pl.DataFrame(columns), ~reduce(or_, removed) if removed else None

    def review(self) -> tuple[pl.DataFrame, pl.Series]:
        """The rows with any outlier, as they came in, and which of their values are the cause."""
        columns = [c for i, flag in enumerate(self._flags) for c in (flag, *self._details(i))]
        return pl.DataFrame(columns), reduce(or_, self._flags)


def _capped(
    column: pl.Series, verdict: Verdict, is_upper: Array, spelling: Spelling | None
) -> pl.Series:
    order = np.argsort(verdict.rows, kind="stable")
    rows, bounds, is_upper = verdict.rows[order], verdict.crossed[order], is_upper[order]
    if spelling and column.dtype == pl.String:
        return column.clone().scatter(rows, spelling(column.gather(rows), bounds, is_upper))
    values = within(bounds, is_upper, column.dtype, column.name)
    is_plain = column.dtype.is_float() or column.dtype in (pl.Int64, pl.Int32)
    if is_plain and not column.has_nulls() and not values.has_nulls():
        copy = column.to_numpy(writable=True)  # Several times faster than `scatter`.
        copy[rows] = values.to_numpy()
        return pl.Series(column.name, copy)
    return column.clone().scatter(rows, values)


def within(bounds: Array, is_upper: Array, dtype: pl.DataType, name: str) -> pl.Series:
    """The value of this type that is nearest each bound without crossing it."""
    if dtype == pl.Float32:
        nearest = bounds.astype(np.float32)
        inward = np.nextafter(nearest, np.where(is_upper, -np.inf, np.inf).astype(np.float32))
        bounds = np.where(np.where(is_upper, nearest > bounds, nearest < bounds), inward, nearest)
    elif not dtype.is_float():
        scale = 10.0 ** getattr(dtype, "scale", 0)
        steps = np.round(bounds * scale)
        steps -= is_upper & (steps / scale > bounds)
        steps += ~is_upper & (steps / scale < bounds)
        bounds = steps / scale
    wanted = pl.Series(bounds, nan_to_null=True)
    # A decimal takes the digits that the float prints as, not its binary expansion.
    values = (wanted.cast(pl.String) if dtype.is_decimal() else wanted).cast(dtype, strict=False)
    if values.null_count() > wanted.null_count():
        raise TidegaugeError(
            f'Cannot cap "{name}": a bound does not fit its type, {dtype}. Widen the type first.'
        )
    return values
