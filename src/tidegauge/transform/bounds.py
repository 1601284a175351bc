"""Bounds learned on one data set, to be saved and applied to later batches."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import ValidationError

from tidegauge.config.values import Model
from tidegauge.errors import TidegaugeError
from tidegauge.staging import staged
from tidegauge.transform.arrays import Array
from tidegauge.transform.groups import Grouping
from tidegauge.transform.methods import Limits
from tidegauge.transform.settings import Treatment, treatment


class _SavedGroup(Model):
    group: list[str | None]
    lower: float | None
    upper: float | None
    core_lower: float | None
    core_upper: float | None
    spread: float | None


class _SavedColumn(Model):
    method: str
    threshold: float | tuple[float, float]
    bounds: list[_SavedGroup]


class _Saved(Model):
    format: Literal[1]
    by: list[str]
    columns: dict[str, _SavedColumn]


@dataclass(frozen=True, eq=False)
class Bounds:
    by: list[str]
    keys: pl.DataFrame
    """Each group's keys as text, so that bounds from a CSV file fit a frame or a table."""
    treatments: list[Treatment]
    limits: list[Limits]
    """For each treatment, in the order of `keys`."""

    def groups_of(self, keys: pl.DataFrame) -> Array | None:
        """Each row's place in `padded`."""
        if not self.by:
            return None
        grouping = Grouping(keys)
        found = as_text(grouping.keys).join(
            self.keys.with_row_index("place"),
            on=self.keys.columns,
            how="left",
            nulls_equal=True,
            maintain_order="left",
        )
        places = np.zeros(grouping.size, np.int64)
        places[grouping.present] = found["place"].fill_null(len(self.keys)).to_numpy()
        return places.take(grouping.ids)

    @cached_property
    def padded(self) -> list[Limits]:
        """`limits`, then no bounds for the groups that were never seen."""
        if not self.by:
            return self.limits
        return [Limits(*(np.append(part, np.nan) for part in own)) for own in self.limits]

    def to_frame(self) -> pl.DataFrame:
        """One row for each column and group, with `lower` and `upper`."""
        group = [self.keys.rename(dict(zip(self.keys.columns, self.by, strict=True))).to_struct()]
        return pl.concat(
            pl.DataFrame({"lower": own.lower, "upper": own.upper}, nan_to_null=True).select(
                pl.lit(treated.column).alias("column"),
                *([group[0].alias("group")] if self.by else []),
                "lower",
                "upper",
            )
            for treated, own in zip(self.treatments, self.limits, strict=True)
        )

    def to_json(self) -> str:
        groups = self.keys.rows() if self.by else [()]
        columns = {}
        for treated, limits in zip(self.treatments, self.limits, strict=True):
            rows = pl.DataFrame(limits._asdict(), nan_to_null=True).iter_rows(named=True)
            is_pair = treated.method == "percentile"
            columns[treated.column] = _SavedColumn(
                method=treated.method,
                threshold=treated.threshold if is_pair else treated.threshold[0],
                bounds=[_SavedGroup(group=g, **r) for g, r in zip(groups, rows, strict=True)],
            )
        return _Saved(format=1, by=self.by, columns=columns).model_dump_json(indent=2) + "\n"

    def save(self, path: str | PathLike[str]) -> None:
        with staged(Path(path)) as draft:
            draft.write_text(self.to_json(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            return cls._of(_Saved.model_validate_json(Path(path).read_bytes()))
        except OSError as error:
            raise TidegaugeError(f"Cannot read the bounds in {path}: {error.strerror}.") from None
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
        except ValueError as error:
            cause = str(error)
        raise TidegaugeError(f"{path} does not hold saved bounds ({cause}). Learn them again.")

    @classmethod
    def _of(cls, saved: _Saved) -> Self:
        listed = {tuple(tuple(b.group) for b in c.bounds) for c in saved.columns.values()}
        groups = listed.pop() if len(listed) == 1 else ()
        if len(set(groups)) < len(groups) or {len(group) for group in groups} != {len(saved.by)}:
            raise ValueError("every column must list the same groups, each once")
        treatments, limits = [], []
        for name, column in saved.columns.items():
            treatments.append(treatment(name, column.model_dump(exclude={"bounds"})))
            parts = [[getattr(b, part) for b in column.bounds] for part in Limits._fields]
            limits.append(Limits(*np.array(parts, float)))
            lower, upper = limits[-1][:2]
            if not ((lower <= upper) | (np.isnan(lower) & np.isnan(upper))).all():
                raise ValueError(f"{name} needs both bounds, with the lower below the upper")
        keys = {f"k{i}": [group[i] for group in groups] for i in range(len(saved.by))}
        return cls(saved.by, pl.DataFrame(keys, dict.fromkeys(keys, pl.String)), treatments, limits)


def as_text(keys: pl.DataFrame) -> pl.DataFrame:
    """One spelling for a key, whichever type holds it: 7 and 7.0 are the same store."""

    def spelled(key: pl.Series) -> pl.Series:
        if isinstance(key.dtype, pl.BaseExtension):
            key = key.ext.storage()
        if isinstance(key.dtype, pl.Datetime):
            utc = key.dt.convert_time_zone("UTC") if key.dtype.time_zone else key
            return utc.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
        if key.dtype.is_float() or key.dtype.is_decimal():
            return (
                key.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1").replace("-0", "0")
            )
        if key.dtype == pl.Binary:
            return key.bin.encode("hex")
        return key.dt.to_string() if key.dtype == pl.Duration else key.cast(pl.String)

    return pl.DataFrame([spelled(key) for key in keys])
