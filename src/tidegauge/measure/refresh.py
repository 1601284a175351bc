"""Brings a watch's series up to date, reading no more than it must."""

from dataclasses import asdict, dataclass, field

import numpy as np

from tidegauge.measure import maturing
from tidegauge.measure.buckets import DAY, HOUR, WEEK, Buckets, Grid, Mask, instants_of
from tidegauge.measure.changes import Rewrite, rewrites
from tidegauge.measure.collect import Collected, Collector, Known
from tidegauge.measure.completion import complete_buckets, note_late_rows
from tidegauge.measure.memory import ROWS, Memory, Values, WatchState
from tidegauge.measure.metrics import CUSTOM, ROW_COUNT, VALUE_SHARE
from tidegauge.measure.scan import Scan
from tidegauge.measure.scopes import MOST_BUCKETS, reach_of
from tidegauge.measure.traits import SURVEYED_ROWS, Traits, survey
from tidegauge.measure.usual import usual_monitors
from tidegauge.measure.watch import Monitor, Watch, digest

_AGAIN = 3
"""Judged buckets that are measured again, for late rows."""
_SILENT_BUCKETS = 60
"""How far the buckets go past the newest row."""
_SAMPLED_FROM, _SAMPLE = 500_000, 2500
"""The rows in a window from which costly metrics are sampled, and the fewest from a bucket."""


@dataclass
class Measured:
    watch: Watch
    state: WatchState
    collector: Collector
    collected: Collected
    buckets: Buckets
    values: Values
    stored: Values
    begin: int
    """The first bucket that this run measured."""
    seen: int
    """How many buckets earlier runs judged."""
    complete: int = 0
    span: slice = field(default_factory=lambda: slice(0, 0))
    """The buckets that are judged."""
    delay: float = 0
    first_run: bool = False
    rewrites: list[Rewrite] = field(default_factory=list)


def refresh(watch: Watch, memory: Memory, as_of: float, recompute: bool) -> Measured:
    state = memory.watches.setdefault(watch.id, WatchState())
    accepted = any(key.kind == "history" and key.watch == watch.id for key in memory.dismissed_keys)
    if recompute := recompute or accepted:
        state.rewritten_before, state.traits = None, {} if watch.time else state.traits
    followed = [f.start for i in memory.incidents for f in i.findings if f.watch == watch.id]
    oldest_open = min((start for start in followed if start is not None), default=as_of)
    buckets = _window(watch, state, as_of, oldest_open)
    traits = _traits(watch, state, buckets, as_of)
    monitors = [*watch.monitors, *usual_monitors(watch, traits)]
    collector = Collector(watch, monitors, traits, as_of, _sampling(watch, state))
    stored = memory.history(watch.id, buckets)
    redefined = _forget_redefined(state, monitors, stored)
    stored.setdefault(ROWS, np.full(len(buckets), np.nan))
    seen = int((buckets.starts < (state.judged_until or -np.inf)).sum())

    if watch.time is None:
        begin = len(buckets) - 1
    elif recompute or redefined or _needs_everything(watch, state, buckets):
        begin = 0
    else:
        begin = _audit(
            watch, state, buckets, stored, _recent(watch, state, buckets, oldest_open), as_of
        )
    known = _labels(stored)
    collected = collector.collect(buckets[begin:], known)
    fresh = _widen(collected, stored, begin, len(buckets))
    if watch.time and begin and not collected.put_off:
        # A few buckets cannot tell a new value from a rare one, nor late rows from a rebuild.
        judged = (np.arange(len(buckets)) >= begin) & (np.arange(len(buckets)) < seen)
        emptied = (judged & (stored[ROWS] > 0) & (fresh[ROWS] == 0)).any()
        settled = {
            k: v for k, v in fresh.items() if k.column not in maturing.maturing_columns(state)
        }
        met = _labels(fresh, known, 2 * watch.settings.max_segments)
        if emptied or met != known or rewrites(stored, settled, judged, fewest=2):
            begin, collected = 0, collector.collect(buckets, met)
            fresh = _widen(collected, stored, 0, len(buckets))

    measured = Measured(watch, state, collector, collected, buckets, fresh, stored, begin, seen)
    measured.first_run = state.judged_until is None
    if watch.source.preview is None:
        _merge(measured, as_of, oldest_open, compare=not recompute)
    return measured


def _window(watch: Watch, state: WatchState, as_of: float, oldest_open: float) -> Buckets:
    step, newest = watch.grid.step, (watch.arrivals and watch.arrivals.newest) or as_of
    start = newest - reach_of(watch.settings, watch.grid.every)
    if state.measured_since is not None and oldest_open < as_of:
        # An open incident keeps the baseline from before it.
        start = min(start, max(oldest_open - max(35 * step, 35 * DAY), state.measured_since))
    end = min(as_of, newest + _SILENT_BUCKETS * max(step, HOUR))
    return watch.grid.cover(max(start, end - MOST_BUCKETS * step), end)


def _traits(watch: Watch, state: WatchState, buckets: Buckets, as_of: float) -> dict[str, Traits]:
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


def _sampling(watch: Watch, state: WatchState) -> int:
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


def _forget_redefined(state: WatchState, monitors: list[Monitor], stored: Values) -> bool:
    """Whether some monitor lacks history. One whose SQL changed loses what it had."""
    before, state.definitions = state.definitions, {}
    for monitor in monitors:
        name = f"{monitor.column} {monitor.metric.name} {monitor.split and monitor.split.name}"
        own = monitor.subject and (monitor.metric.reducer is CUSTOM or monitor.column is None)
        state.definitions[name] = (
            digest(monitor.subject.sql.sql()) if own and monitor.subject else ""
        )
        if before.get(name, state.definitions[name]) != state.definitions[name]:
            for key in [key for key in stored if key[:2] == monitor.key[:2]]:
                del stored[key]
    return not state.definitions.items() <= before.items()


def _needs_everything(watch: Watch, state: WatchState, buckets: Buckets) -> bool:
    parts = watch.source.table.parts or {}
    return (
        state.measured_since is None
        or state.complete_at is None
        or state.measured_since > buckets.edges[0]
        or state.rewritten_before is not None
        or watch.settings.profile == "full"
        or not (state.parts or {}).items() <= parts.items()
    )


def _recent(watch: Watch, state: WatchState, buckets: Buckets, oldest_open: float) -> int:
    assert state.complete_at is not None
    frontier = min(state.complete_at, state.judged_until or buckets.edges[0])
    reach: float = max(_AGAIN * watch.grid.step, DAY)
    if watch.settings.settles or state.maturing:
        reach = max(reach, maturing.settling_time(watch, state) + watch.grid.step)
    # Days of 23 hours must not reach into one bucket more.
    slack = 2 * HOUR * (watch.grid.step >= DAY)
    return buckets.index(min(frontier - reach + slack, oldest_open))


def _audit(
    watch: Watch, state: WatchState, buckets: Buckets, stored: Values, begin: int, as_of: float
) -> int:
    """Counts older rows weekly, and when files were added. Gives the first bucket to measure."""
    if not begin or (as_of - state.audited_at < WEEK and state.parts == watch.source.table.parts):
        return begin
    state.audited_at = as_of
    counts = Scan(watch.source, buckets[:begin], as_of).run([]).rows
    differing = np.flatnonzero(counts != np.nan_to_num(stored[ROWS][:begin]))
    return 0 if differing.size else begin


def _labels(values: Values, known: Known | None = None, most: int = 10**9) -> Known:
    labels = {column: set(seen) for column, seen in (known or {}).items()}
    for key, series in values.items():
        if key.segment and key.segment.value is not None and (series > 0).any():
            seen = labels.setdefault(key.segment.column, set())
            if len(seen) < most:
                seen.add(key.segment.value)
    return labels


def _widen(collected: Collected, stored: Values, begin: int, size: int) -> Values:
    """What was collected, over all buckets. A known value that was not met has no rows."""
    values, rows = dict(collected.values), collected.values[ROWS]
    for key in stored.keys() - values.keys():
        if key.segment and key.segment.column in collected.labelled and (stored[key] > 0).any():
            if key.metric == ROW_COUNT.name:
                values[key] = np.zeros(len(rows))
            elif key.metric == VALUE_SHARE.name:
                values[key] = np.where(rows > 0, 0, np.nan)
    return {key: np.append(np.full(begin, np.nan), series) for key, series in values.items()}


def _merge(measured: Measured, as_of: float, oldest_open: float, *, compare: bool) -> None:
    watch, state, buckets = measured.watch, measured.state, measured.buckets
    stored, fresh, seen = measured.stored, measured.values, measured.seen
    index = np.arange(len(buckets))
    replaced: Mask = index >= measured.begin
    if watch.time and not measured.begin:
        replaced &= ~_expired(measured, as_of, compare)
        state.audited_at, state.measured_since = as_of, int(buckets.edges[0])
    values = {key: series.copy() for key, series in stored.items()}
    for key, series in fresh.items():
        # Until a value is first met, it is known to have had no rows.
        absent = stored[ROWS] * 0 if key.segment and key.metric in _COUNTS else np.nan
        values[key] = np.where(replaced, series, stored.get(key, absent))
    if watch.time:
        note_late_rows(state, buckets, stored[ROWS], fresh[ROWS], as_of)
    measured.complete, measured.delay = complete_buckets(watch, state, buckets, values, as_of)
    if watch.time:
        if watch.settings.settles and not state.settles:
            maturing.guess(watch, state, values, measured.complete)
            state.settles = watch.settings.settles.total_seconds()
        elif not measured.first_run:
            maturing.learn(watch, state, buckets, stored, fresh, seen, measured.complete)
        if compare and not measured.begin:
            until = state.rewritten_before or state.judged_until or buckets.edges[0]
            _keep_old_baseline(
                measured, values, replaced & (buckets.starts < min(until, oldest_open))
            )
            state.rewritten_before = int(until) if measured.rewrites else None
        maturing.keep_first_sight(state, stored, values, seen, measured.complete)
    measured.values = values
    state.measured_at, state.parts = as_of, watch.source.table.parts
    state.complete_at = state.complete_at if measured.collected.put_off else as_of


_COUNTS = (ROW_COUNT.name, VALUE_SHARE.name)


def _expired(measured: Measured, as_of: float, compare: bool) -> Mask:
    """Buckets before the table's first row keep their stored values: old rows may be purged."""
    state, buckets, filled = measured.state, measured.buckets, measured.values[ROWS] > 0
    expired: Mask = ~np.maximum.accumulate(filled) & filled.any()
    held = (buckets.starts >= (state.first_row or 0)) & (measured.stored[ROWS] > 0)
    elapsed = (as_of - state.audited_at) / buckets.grid.step
    lost = held & expired
    if compare and state.first_row and lost.sum() - elapsed >= max(5, held.sum() / 2):
        before = float(np.median(measured.stored[ROWS][lost]))
        measured.rewrites = [Rewrite(ROWS, int(lost.sum()), before, 0)]
    elif filled.any():
        state.first_row = int(buckets.starts[filled.argmax()])
    return expired


def _keep_old_baseline(measured: Measured, values: Values, compared: Mask) -> None:
    stored, ageing = measured.stored, maturing.maturing_columns(measured.state)
    fresh = {key: series for key, series in measured.values.items() if key.column not in ageing}
    measured.rewrites = measured.rewrites or rewrites(stored, fresh, compared)
    columns = {rewrite.key.column for rewrite in measured.rewrites}
    for key in values:
        if key.column in columns or None in columns:
            values[key] = np.where(compared, stored.get(key, np.nan), values[key])
