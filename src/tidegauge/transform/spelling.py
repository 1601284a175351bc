"""Writes a capped value into a column of text as its other numbers are written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tidegauge.transform.actions import within
from tidegauge.transform.arrays import Array

_BEFORE, _AFTER = r"([$€£¥₹]\s?)[-\d.,]", r"\d(\s?[%$€£¥₹])"
_MOST_DECIMALS = 12


@dataclass(frozen=True)
class NumberStyle:
    dtype: pl.DataType
    decimal: str

    @classmethod
    def of(cls, cells: Iterable[pl.Series], dtype: pl.DataType, decimal: str) -> Self:
        """Prices, which all have the same two or more decimals, keep that many."""
        lengths: set[int] = set()
        for batch in cells if dtype.is_float() else ():
            numbers = batch.filter(batch.str.contains(r"\d"))
            fractions = numbers.str.extract(re.escape(decimal) + r"(\d+)[^\deE]*$")
            lengths.update(fractions.str.len_bytes().fill_null(0).unique())
            if len(lengths) > 1:
                break
        if len(lengths) == 1 and 2 <= (decimals := lengths.pop()) <= _MOST_DECIMALS:
            dtype = pl.Decimal(38, decimals)
        return cls(dtype, decimal)

    def __call__(self, cells: pl.Series, bounds: Array, is_upper: Array) -> pl.Series:
        before, after = (cells.str.extract(mark).fill_null("") for mark in (_BEFORE, _AFTER))
        bounds = np.where(after.str.ends_with("%").to_numpy(), bounds * 100, bounds)
        numbers = within(bounds, is_upper, self.dtype, cells.name).cast(pl.String)
        return before + numbers.str.replace(".", self.decimal, literal=True) + after
