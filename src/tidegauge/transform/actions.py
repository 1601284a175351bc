"""What is done to the outliers: flag, remove, cap or null."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Any

import numpy as np
import polars as pl

from tidegauge import frames
from tidegauge.errors import TidegaugeError
from tidegauge.transform.arrays import Array, floats
from tidegauge.transform.plan import Plan
from tidegauge.transform.verdicts import DETAILS, Verdict

Spelling = Callable[[pl.Series, Array, Array], pl.Series]
"""From the cells to be capped, their bounds and whether those are upper ones, the new cells."""


@dataclass
class Changes:
    """Makes the output, and the rows for review, of a frame of any kind."""

    plan: Plan
    inputs: pl.DataFrame
    verdicts: Mapping[str, Verdict]

    @cached_property
    def _flags(self) -> list[pl.Series]:
        return [
            pl.repeat(False, len(self.inputs), eager=True)
            .scatter(np.sort(self.verdicts[f"v{i}"].rows), True)
            .alias(f"{column}_anomaly")
            for i, column in enumerate(self.plan.columns)
        ]

    def _details(self, i: int) -> list[pl.Series]:
        if (details := self.verdicts[f"v{i}"].details) is None:
            return []
        return [
            pl.Series(f"{self.plan.columns[i]}_{name}", values, nan_to_null=True)
            for name, values in zip(DETAILS, details, strict=True)
        ]

    def output(
        self, frame: Any, cells: pl.DataFrame, spellings: Mapping[str, Spelling] | None = None
    ) -> Any:
        """`cells` has the frame's columns as they are stored; text files need `spellings`."""
        columns, removed = [], []
        for i, (own, flag) in enumerate(zip(self.plan.treatments, self._flags, strict=True)):
            column, verdict = cells[own.column], self.verdicts[f"v{i}"]
            if own.action == "flag":
                columns.append(flag)
            elif own.action == "remove":
                removed.append(flag)
            elif len(verdict.rows) and frames.is_numpy_double(frame, own.column):
                values = verdict.crossed if own.action == "cap" else np.nan
                frame = frames.with_cells(frame, own.column, verdict.rows, values)
            elif len(verdict.rows) and own.action == "null":
                columns.append(pl.select(pl.when(~flag).then(column).alias(own.column)).to_series())
            elif len(verdict.rows):
                is_upper = floats(self.inputs[f"v{i}"].gather(verdict.rows)) > verdict.crossed
                spelling = (spellings or {}).get(own.column)
                columns.append(_capped(column, verdict, is_upper, spelling))
            columns += self._details(i)
        keep = ~reduce(or_, removed) if removed else None
        return frames.with_columns(frame, pl.DataFrame(columns), keep)

    def review(self, frame: Any) -> Any:
        """The rows with any outlier, as they came in, and which of their values are the cause."""
        columns = [c for i, flag in enumerate(self._flags) for c in (flag, *self._details(i))]
        return frames.with_columns(frame, pl.DataFrame(columns), reduce(or_, self._flags))


def _capped(
    column: pl.Series, verdict: Verdict, is_upper: Array, spelling: Spelling | None
) -> pl.Series:
    order = np.argsort(verdict.rows, kind="stable")
    rows, bounds, is_upper = verdict.rows[order], verdict.crossed[order], is_upper[order]
    if spelling and column.dtype == pl.String:
        return column.clone().scatter(rows, spelling(column.gather(rows), bounds, is_upper))
    return column.clone().scatter(rows, within(bounds, is_upper, column.dtype, column.name))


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
