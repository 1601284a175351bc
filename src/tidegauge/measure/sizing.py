"""What a watch decides once, from its first rows: its columns' traits, and how to sample."""

from dataclasses import asdict

import numpy as np

from tidegauge.measure.buckets import HOUR, WEEK, Buckets, Grid, instants_of
from tidegauge.measure.memory import WatchState
from tidegauge.measure.scan import Scan
from tidegauge.measure.traits import SURVEYED_ROWS, Traits, survey
from tidegauge.measure.watch import Watch

_SAMPLED_FROM, _SAMPLE = 500_000, 2500
"""The rows in a window from which costly metrics are sampled, and the fewest from a bucket."""


def column_traits(
    watch: Watch, state: WatchState, buckets: Buckets, as_of: float
) -> dict[str, Traits]:
    columns = list({column: None for s in watch.selections for column in s.columns})
    traits = {name: Traits(**kept) for name, kept in state.traits.items()}
    auditing = as_of - state.audited_at >= WEEK
    unknown = [
        column
        for column in columns
        if (old := traits.get(column.name)) is None
        or (old.type != column.type and column.type != "EMPTY")
        or (not old.settled and auditing)
    ]
    if unknown:
        scan = Scan(watch.source, _recent_rows(watch, buckets), as_of, limit=5 * SURVEYED_ROWS)
        traits |= survey(scan, unknown, watch.private, watch.settings.batch_size)
    state.traits = {name: asdict(found) for name, found in traits.items()}
    return traits


def _recent_rows(watch: Watch, buckets: Buckets) -> Buckets:
    """As one bucket, enough rows from before the newest day, which may be the broken one."""
    start, end = buckets.edges[[0, -1]]
    if watch.arrivals and watch.arrivals.counts.any():
        hours, counts = watch.arrivals.hours, watch.arrivals.counts
        sound = hours < hours[-1] - 48
        if counts[sound].sum() >= min(SURVEYED_ROWS, counts.sum() / 2):
            hours, counts = hours[sound], counts[sound]
            end = instants_of((hours[-1] + 1) * HOUR, watch.grid.zone)[0]
        enough = np.flatnonzero(np.cumsum(counts[::-1])[::-1] >= SURVEYED_ROWS)
        if enough.size:
            start = instants_of(hours[enough[-1]] * HOUR, watch.grid.zone)[0]
    return Buckets(Grid("day", watch.grid.zone), np.array([min(start, end - HOUR), end]))


def sampling(watch: Watch, state: WatchState) -> int:
    if watch.settings.sample is not None:
        return round(1 / watch.settings.sample)
    if (
        state.measured_at is None
        and watch.arrivals
        and watch.arrivals.counts.sum() >= _SAMPLED_FROM
    ):
        hours, counts = watch.arrivals.hours, watch.arrivals.counts
        rows = np.bincount((hours - hours[0]) * HOUR // max(watch.grid.step, HOUR), counts)
        typical = np.median(rows[rows > 0]) * min(1, watch.grid.step / HOUR)
        # Rows that are mostly alike would be picked or dropped together.
        variety = sum(np.log(max(1, kept["distinct"])) for kept in state.traits.values())
        if typical >= 2 * _SAMPLE and variety >= np.log(100 * typical):
            state.one_row_in = min(64, 2 ** int(np.log2(typical / _SAMPLE)))
    return state.one_row_in
