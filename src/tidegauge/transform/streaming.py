"""Learns bounds and judges windows on spooled inputs, a bounded number of rows at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from tidegauge.transform import judging
from tidegauge.transform.arrays import floats
from tidegauge.transform.bounds import Bounds, as_text
from tidegauge.transform.groups import Grouping
from tidegauge.transform.methods import Limits, limits_of
from tidegauge.transform.plan import Plan
from tidegauge.transform.spool import Spool, batch_rows
from tidegauge.transform.verdicts import DETAILS, Verdict
from tidegauge.transform.whole import Whole


def whole(inputs: Spool, name: str, start: int, stop: int) -> Whole:
    stops = inputs.starts(start, stop)
    return Whole(
        lambda at: floats(inputs.slice(at, stops[at], [name])[name]), [*stops], stop - start
    )


class Judge:
    """Gives the verdicts on any stretch of the inputs."""

    def __init__(self, inputs: Spool, plan: Plan) -> None:
        self.plan, self.inputs = plan, inputs
        self.bounds = plan.bounds or self._learn()
        self._windows = self._judge_windows() if judging.rolling(plan) else None

    def verdicts(self, batch: pl.DataFrame, start: int) -> dict[str, Verdict]:
        verdicts = judging.by_bounds(batch, self.plan, self.bounds)
        if self._windows:
            spooled = self._windows.slice(start, start + len(batch))
            verdicts |= {name: _unpacked(spooled, name) for name in judging.rolling(self.plan)}
        return verdicts

    def _numbered(self) -> Spool:
        numbered = self.inputs.sibling()
        for batch in self.inputs.batches():
            numbered.append(batch.with_columns(row=np.arange(len(batch)) + numbered.rows))
        return numbered

    def _learn(self) -> Bounds:
        plan, inputs = self.plan, self.inputs
        if not judging.fixed(plan):
            return judging.learn_bounds(inputs.slice(0, 0), plan)
        if inputs.rows <= inputs.rows_in_memory:
            return judging.learn_bounds(inputs.slice(0, inputs.rows), plan)
        if not plan.by:
            return self._learn_one_group(inputs, 0, inputs.rows)
        inputs = inputs.sorted(plan.keys)
        parts = [
            judging.learn_bounds(inputs.slice(start, stop), plan)
            if stop - start <= inputs.rows_in_memory
            else self._learn_one_group(inputs, start, stop)
            for start, stop in _whole_groups(inputs, plan.keys)
        ]
        by_column = zip(*(part.limits for part in parts), strict=True)
        limits = [Limits(*np.concatenate(own, axis=1)) for own in by_column]
        return replace(parts[0], keys=pl.concat(part.keys for part in parts), limits=limits)

    def _learn_one_group(self, inputs: Spool, start: int, stop: int) -> Bounds:
        fixed = judging.fixed(self.plan)
        limits = [limits_of(whole(inputs, name, start, stop), own) for name, own in fixed.items()]
        keys = as_text(inputs.slice(start, start + 1)[self.plan.keys])
        return Bounds(self.plan.by, keys, list(fixed.values()), limits)

    def _judge_windows(self) -> Spool:
        plan, inputs = self.plan, self._numbered()
        if order := [*plan.keys, *plan.order]:
            inputs = inputs.sorted([*order, "row"])
        overlap = max(own.window or 0 for own in plan.treatments)
        step = max(batch_rows(inputs.rows_in_memory, len(inputs.schema)), overlap)
        judged = inputs.sibling()
        for start in range(0, inputs.rows or 1, step):
            before = min(overlap, start)
            batch = inputs.slice(start - before, start + step)
            ids = Grouping(batch[plan.keys]).ids if plan.by else None
            verdicts = judging.by_windows(batch, replace(plan, order_by=[]), ids)
            packed = [c for name in verdicts for c in _packed(verdicts[name], batch[name])]
            judged.append(pl.DataFrame([batch["row"], *packed])[before:])
        return judged.sorted(["row"]) if order else judged


def _whole_groups(inputs: Spool, keys: list[str]) -> Iterator[tuple[int, int]]:
    """Cuts sorted rows between groups. A stretch too long for memory is a single group."""
    start, most = 0, inputs.rows_in_memory
    while start < inputs.rows:
        stop = start
        while stop < inputs.rows:
            batch = inputs.slice(stop, stop + most + 1, keys)
            ids = Grouping(batch).ids
            changes = np.flatnonzero(ids[1:] != ids[:-1]) + 1
            if len(changes):
                stop += int(changes[-1] if stop == start else changes[0])
                break
            stop += len(batch) - (stop + len(batch) < inputs.rows)
        yield start, stop
        start = stop


def _packed(verdict: Verdict, values: pl.Series) -> list[pl.Series]:
    """A verdict as columns, with an entry for every row."""
    is_outlier, is_unjudged = np.zeros((2, len(values)), bool)
    crossed = np.zeros(len(values))
    is_outlier[verdict.rows], is_unjudged[verdict.unjudged] = True, True
    crossed[verdict.rows] = verdict.crossed
    columns = {"outlier": is_outlier, "unjudged": is_unjudged, "crossed": crossed}
    if verdict.details is not None:
        columns |= zip(DETAILS, verdict.details, strict=True)
    return [pl.Series(f"{values.name}_{part}", column) for part, column in columns.items()]


def _unpacked(columns: pl.DataFrame, name: str) -> Verdict:
    rows, unjudged = (
        np.flatnonzero(columns[f"{name}_{part}"].to_numpy()) for part in ("outlier", "unjudged")
    )
    details = None
    if f"{name}_score" in columns:
        details = np.array([floats(columns[f"{name}_{part}"]) for part in DETAILS])
    return Verdict(rows, floats(columns[f"{name}_crossed"])[rows], unjudged, details)
