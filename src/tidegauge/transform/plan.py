"""One call's settings, fitted to the columns that the data has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Self, TypedDict, Unpack

import polars as pl

from tidegauge.errors import TidegaugeError, suggest
from tidegauge.transform.bounds import Bounds
from tidegauge.transform.settings import Columns, Threshold, Treatment, names, treatments
from tidegauge.transform.verdicts import DETAILS


class Settings(TypedDict, total=False):
    """As `outliers` describes them."""

    method: str | None
    threshold: Threshold | None
    window: int | None
    action: str | None
    by: str | Sequence[str] | None
    order_by: str | Sequence[str] | None
    scores: bool
    bounds: Bounds | str | PathLike[str] | None


@dataclass(frozen=True)
class Plan:
    treatments: list[Treatment]
    by: list[str]
    order_by: list[str]
    scores: bool
    bounds: Bounds | None
    """Saved ones, in the order of `treatments`."""

    @classmethod
    def of(cls, columns: Columns | None, **settings: Unpack[Settings]) -> Self:
        for key in settings.keys() - Settings.__annotations__:
            raise TidegaugeError(
                f'"{key}" is not a setting. {suggest(key, Settings.__annotations__)}'
            )
        shared = {key: settings.get(key) for key in ("method", "threshold", "window", "action")}
        bounds, by = settings.get("bounds"), names(settings.get("by"))
        if isinstance(bounds, str | PathLike):
            bounds = Bounds.load(bounds)
        if not (chosen := names(columns)) and bounds:
            columns = chosen = [treated.column for treated in bounds.treatments]
        if not chosen or columns is None:
            raise TidegaugeError(
                "Name the columns to judge with `columns`, or give saved `bounds`."
            )
        treated = treatments(columns, shared)
        if bounds:
            bounds = _chosen(bounds, treated, by)
            treated, by = bounds.treatments, bounds.by
        order_by = names(settings.get("order_by"))
        if order_by and not any(own.window for own in treated):
            raise TidegaugeError("`order_by` orders the rows of a window. Give `window` too.")
        return cls(treated, by, order_by, settings.get("scores", False), bounds)

    def fitted(self, available: Sequence[str]) -> Self:
        """With each name as the data spells it."""
        plan = replace(
            self,
            treatments=[replace(t, column=_find(t.column, available)) for t in self.treatments],
            by=[_find(name, available) for name in self.by],
            order_by=[_find(name, available) for name in self.order_by],
        )
        for own in plan.treatments:
            if plan.columns.count(own.column) > 1:
                raise TidegaugeError(f'"{own.column}" is named twice in `columns`. Name it once.')
        return plan

    def require_free_names(self, available: Sequence[str], *, review: bool) -> None:
        for own in self.treatments:
            added = ["anomaly"] * (review or own.action == "flag") + [*DETAILS] * self.scores
            for name in (f"{own.column}_{suffix}" for suffix in added):
                if name in available:
                    raise TidegaugeError(
                        f'Cannot add "{name}": there is a column of that name. Rename or drop it.'
                    )

    def require_fixed_bounds(self) -> None:
        if any(own.window for own in self.treatments):
            raise TidegaugeError(
                "A window's bounds change with every row, so they cannot be saved."
            )

    @property
    def columns(self) -> list[str]:
        return [own.column for own in self.treatments]

    @property
    def needed(self) -> list[str]:
        return names([*self.columns, *self.by, *self.order_by])

    @property
    def keys(self) -> list[str]:
        return [f"k{i}" for i in range(len(self.by))]

    @property
    def order(self) -> list[str]:
        return [f"o{i}" for i in range(len(self.order_by))]

    def inputs(self, data: pl.DataFrame) -> pl.DataFrame:
        """What judging needs, under plain names: values v0…, then `keys` and `order`."""
        for name in self.columns:
            column = data[name]
            if not column.dtype.is_numeric() and column.null_count() < len(column):
                kind = "text" if column.dtype == pl.String else f"{column.dtype.base_type()} values"
                numeric = "Choose a numeric column, or convert this one first."
                raise TidegaugeError(f'"{name}" holds {kind}, not numbers. {numeric}')
        for name in (*self.by, *self.order_by):
            if data[name].dtype.is_nested() or data[name].dtype.is_object():
                raise TidegaugeError(
                    f'Cannot group or order by "{name}", which is not a plain value.'
                )
        values = {
            f"v{i}": data[name] if data[name].dtype.is_numeric() else _nulls(len(data))
            for i, name in enumerate(self.columns)
        }
        others = zip([*self.keys, *self.order], [*self.by, *self.order_by], strict=True)
        return pl.DataFrame(values | {plain: data[name] for plain, name in others})


def _nulls(length: int) -> pl.Series:
    return pl.Series(dtype=pl.Float64).clear(length)


def _find(wanted: str, available: Sequence[str]) -> str:
    if wanted in available:
        return wanted
    alike = [name for name in available if name.strip().casefold() == wanted.strip().casefold()]
    if len(alike) != 1:
        is_list = all(part.strip() in available for part in wanted.split(","))
        hint = "Give each name on its own." if is_list else suggest(wanted, available)
        raise TidegaugeError(f'There is no column "{wanted}". {hint}')
    return alike[0]


def _chosen(bounds: Bounds, asked: list[Treatment], by: list[str]) -> Bounds:
    """The saved bounds of the columns asked for, with the actions asked for."""
    saved = [own.column for own in bounds.treatments]
    default = treatments(["any"], {})[0]
    treated, limits = [], []
    for own in asked:
        try:
            place = saved.index(_find(own.column, saved))
        except TidegaugeError:
            hint = suggest(own.column, saved)
            raise TidegaugeError(f'No bounds were saved for "{own.column}". {hint}') from None
        learned = bounds.treatments[place]
        fitting = [(t.method, t.threshold) for t in (default, learned)]
        if own.window or (own.method, own.threshold) not in fitting or by not in ([], bounds.by):
            raise TidegaugeError(
                "Saved bounds fix the method, threshold and groups, and have no window. "
                "Leave those settings out, or learn the bounds again."
            )
        treated.append(replace(learned, action=own.action))
        limits.append(bounds.limits[place])
    return replace(bounds, treatments=treated, limits=limits)
