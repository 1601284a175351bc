"""Learns bounds and finds outliers in rows that are in memory, as `Plan.inputs` gives them."""

import numpy as np
import polars as pl

from tidegauge.transform.arrays import Array, floats
from tidegauge.transform.bounds import Bounds, as_text
from tidegauge.transform.groups import Grouping, Groups, rows_by
from tidegauge.transform.methods import Limits, limits_of
from tidegauge.transform.plan import Plan
from tidegauge.transform.rolling import judge_rolling
from tidegauge.transform.settings import Treatment
from tidegauge.transform.verdicts import Verdict, judge_column
from tidegauge.transform.whole import Whole


def fixed(plan: Plan) -> dict[str, Treatment]:
    """The treatments without a window, by the name of their input."""
    return {f"v{i}": own for i, own in enumerate(plan.treatments) if not own.window}


def rolling(plan: Plan) -> dict[str, Treatment]:
    return {f"v{i}": own for i, own in enumerate(plan.treatments) if own.window}


def learn_bounds(inputs: pl.DataFrame, plan: Plan) -> Bounds:
    grouping = Grouping(inputs[plan.keys]) if plan.by else None
    limits = [_limits(inputs[name], own, grouping) for name, own in fixed(plan).items()]
    keys = pl.DataFrame()
    if grouping:
        keys = as_text(grouping.keys)
        limits = [Limits(*(part[grouping.present] for part in own)) for own in limits]
    return Bounds(plan.by, keys, list(fixed(plan).values()), limits)


def find_outliers(inputs: pl.DataFrame, plan: Plan) -> dict[str, Verdict]:
    if plan.bounds:
        return by_bounds(inputs, plan, plan.bounds)
    grouping = Grouping(inputs[plan.keys]) if plan.by else None
    ids = grouping.ids if grouping else None
    return by_windows(inputs, plan, ids) | {
        name: judge_column(inputs[name], _limits(inputs[name], own, grouping), ids, plan.scores)
        for name, own in fixed(plan).items()
    }


def by_bounds(inputs: pl.DataFrame, plan: Plan, bounds: Bounds) -> dict[str, Verdict]:
    groups = bounds.groups_of(inputs[plan.keys])
    return {
        name: judge_column(inputs[name], limits, groups, plan.scores)
        for name, limits in zip(fixed(plan), bounds.padded, strict=True)
    }


def by_windows(inputs: pl.DataFrame, plan: Plan, ids: Array | None) -> dict[str, Verdict]:
    if not rolling(plan):
        return {}
    order = _order(inputs[plan.order]) if plan.order_by else None
    if ids is not None:
        order = rows_by(ids) if order is None else order.take(rows_by(ids.take(order)))
        ids = ids.take(order)
    verdicts = {}
    for name, own in rolling(plan).items():
        values, size = floats(inputs[name]), own.window or 0
        is_warm = np.ones(len(values), bool)
        if ids is not None:
            is_warm[size:] = ids[size:] == ids[:-size]
        if order is None:
            verdicts[name] = judge_rolling(values, is_warm, own, plan.scores)
        else:
            verdicts[name] = judge_rolling(values.take(order), is_warm, own, plan.scores).at(order)
    return verdicts


def _limits(column: pl.Series, treatment: Treatment, grouping: Grouping | None) -> Limits:
    return limits_of(Groups(column, grouping) if grouping else Whole.of(column), treatment)


def _order(columns: pl.DataFrame) -> Array | None:
    """Ties keep their order and nulls go last. None if the rows are in order already."""
    if columns.width == 1 and columns.to_series().is_sorted(nulls_last=True):
        return None
    order = columns.select(pl.arg_sort_by(columns.columns, nulls_last=True, maintain_order=True))
    return order.to_series().cast(pl.Int64).to_numpy()
