"""The transform on data frames."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple, Unpack

import polars as pl

from tidegauge import frames
from tidegauge.transform import judging
from tidegauge.transform.actions import Changes
from tidegauge.transform.bounds import Bounds
from tidegauge.transform.plan import Plan, Settings
from tidegauge.transform.settings import Columns, Threshold
from tidegauge.transform.summary import Summary
from tidegauge.transform.whole import Whole


class Split(NamedTuple):
    clean: Any
    review: Any


def outliers(
    frame: Any,
    columns: Columns | None = None,
    method: str = "zscore",
    threshold: Threshold | None = None,
    window: int | None = None,
    action: str = "flag",
    *,
    by: str | Sequence[str] | None = None,
    order_by: str | Sequence[str] | None = None,
    scores: bool = False,
    bounds: Bounds | str | PathLike[str] | None = None,
) -> Any:
    """Finds outlying values in numeric columns and acts on them.

    Args:
        frame: A polars, pandas, Arrow or Spark frame. The same kind comes back.
        columns: Names, or a dict from each name to its own method, threshold, window and action.
        method: `zscore`, `iqr`, `percentile` or `mad`.
        threshold: By default 3.0, 1.5, the percentiles (1, 99) and 3.5.
        window: Judge each row by this many rows before it.
        action: `flag` adds `<column>_anomaly`; or `remove`, `cap`, `null`.
        by: Judge each row among those with the same values in these columns.
        order_by: The columns that say which rows come before; else they are taken as they stand.
        scores: Add `<column>_score`, `<column>_lower` and `<column>_upper`.
        bounds: From `learn`, or the file that they were saved in, in place of this frame's own.
    """
    plan = Plan.of(
        columns,
        method=method,
        threshold=threshold,
        window=window,
        action=action,
        by=by,
        order_by=order_by,
        scores=scores,
        bounds=bounds,
    )
    frame, plan, data, inputs = _read(frame, plan)
    plan.require_free_names(frames.column_names(frame), review=False)
    changes = Changes(plan, inputs, judging.find_outliers(inputs, plan))
    return changes.output(frame, data)


def split(frame: Any, columns: Columns | None = None, **settings: Unpack[Settings]) -> Split:
    """The clean rows, and those with an outlier, flagged. The two add up to the frame.

    With an action other than `remove`, `clean` keeps its outlying rows, treated.
    """
    settings["action"] = settings.get("action") or "remove"
    frame, plan, data, inputs = _read(frame, Plan.of(columns, **settings))
    plan.require_free_names(frames.column_names(frame), review=True)
    changes = Changes(plan, inputs, judging.find_outliers(inputs, plan))
    return Split(changes.output(frame, data), changes.review(frame))


def learn(frame: Any, columns: Columns, **settings: Unpack[Settings]) -> Bounds:
    """The frame's bounds, to save or to pass to `outliers` with later batches."""
    plan = Plan.of(columns, **settings)
    plan.require_fixed_bounds()
    _, plan, _, inputs = _read(frame, plan)
    return judging.learn_bounds(inputs, plan)


def summarize(frame: Any, columns: Columns | None = None, **settings: Unpack[Settings]) -> Summary:
    """What `outliers` would find: each column's count, bounds and histogram."""
    _, plan, _, inputs = _read(frame, Plan.of(columns, **settings))
    bounds = plan.bounds or judging.learn_bounds(inputs, plan)
    summary = Summary.empty(plan, bounds, {column.name: Whole.of(column) for column in inputs})
    summary.add(inputs, judging.find_outliers(inputs, plan))
    return summary


def _read(frame: Any, plan: Plan) -> tuple[Any, Plan, pl.DataFrame, pl.DataFrame]:
    frame = frames.pinned(frame)
    plan = plan.fitted(frames.column_names(frame))
    # NaN is not judged either way, and looking for it takes as long as a z-score.
    data = frames.to_polars(frame, plan.needed, nan_to_null=bool(plan.by or plan.order_by))
    return frame, plan, data, plan.inputs(data)
