"""Brings a watch's series up to date, reading no more than it must."""

import numpy as np

from tidegauge.measure import maturing
from tidegauge.measure.buckets import DAY, HOUR, WEEK, Buckets
from tidegauge.measure.changes import rewrites
from tidegauge.measure.collect import Collected, Collector, Known
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import ROWS, Memory, Values, WatchState
from tidegauge.measure.merging import merge
from tidegauge.measure.metrics import CUSTOM, ROW_COUNT, VALUE_SHARE
from tidegauge.measure.scan import Scan
from tidegauge.measure.scopes import MOST_BUCKETS, reach_of
from tidegauge.measure.sizing import column_traits, sampling
from tidegauge.measure.usual import usual_monitors
from tidegauge.measure.watch import Monitor, Watch, digest

_AGAIN = 3
"""Judged buckets that are measured again, for late rows."""
_SILENT_BUCKETS = 60
"""How far the buckets go past the newest row."""


def refresh(watch: Watch, memory: Memory, as_of: float, recompute: bool) -> Measured:
    state = memory.watches.setdefault(watch.id, WatchState())
    accepted = any(key.kind == "history" and key.watch == watch.id for key in memory.dismissed_keys)
    if recompute := recompute or accepted:
        state.rewritten_before, state.traits = None, {} if watch.time else state.traits
    followed = [f.start for i in memory.incidents for f in i.findings if f.watch == watch.id]
    oldest_open = min((start for start in followed if start is not None), default=as_of)
    buckets = _window(watch, state, as_of, oldest_open)
    traits = column_traits(watch, state, buckets, as_of)
    monitors = [*watch.monitors, *usual_monitors(watch, traits)]
    collector = Collector(watch, monitors, traits, as_of, sampling(watch, state))
    stored = memory.history(watch.id, buckets)
    afresh = (
        _forget_redefined(state, monitors, stored)
        or recompute
        or _needs_everything(watch, state, buckets)
    )
    stored.setdefault(ROWS, np.full(len(buckets), np.nan))
    seen = int((buckets.starts < (state.judged_until or -np.inf)).sum())
    measured = Measured(watch, state, collector, Collected(), buckets, {}, stored, 0, seen)
    measured.first_run = state.judged_until is None

    version = watch.source.table.version if not watch.arrivals or watch.arrivals.is_whole else None
    if watch.time is None:
        measured.begin = len(buckets) - 1
    elif not afresh:
        measured.begin = _recent(watch, state, buckets, oldest_open)
    if version and version == state.version and not afresh and watch.source.preview is None:
        _carry_over(measured)
    else:
        _scan(measured, as_of)
    if watch.source.preview is None:
        merge(measured, as_of, oldest_open, compare=not recompute)
        state.version = None if measured.collected.put_off or measured.collected.errors else version
    return measured


def _scan(measured: Measured, as_of: float) -> None:
    watch, stored = measured.watch, measured.stored

    def collect(known: Known) -> None:
        measured.collected = measured.collector.collect(measured.buckets[measured.begin :], known)
        measured.values = _widen(measured.collected, stored, measured.begin)

    if watch.time and measured.begin and _older_rows_changed(measured, as_of):
        measured.begin = 0
    collect(known := _labels(stored))
    if not watch.time or not measured.begin or measured.collected.put_off:
        return
    # A few buckets cannot tell a new value from a rare one, nor late rows from a rebuild.
    index, fresh = np.arange(len(measured.buckets)), measured.values
    judged = (index >= measured.begin) & (index < measured.seen)
    emptied = (judged & (stored[ROWS] > 0) & (fresh[ROWS] == 0)).any()
    met = _labels(fresh, known, 2 * watch.settings.max_segments)
    if (
        emptied
        or met != known
        or rewrites(stored, maturing.settled(measured.state, fresh), judged, fewest=2)
    ):
        measured.begin = 0
        collect(met)


def _carry_over(measured: Measured) -> None:
    """The table is unchanged, so new buckets are empty and a snapshot is the same."""
    stored, collected = measured.stored, measured.collected
    if measured.watch.time:
        collected.values = {key: series[measured.begin :] for key, series in stored.items()}
        collected.values |= {
            key: np.nan_to_num(series)
            for key, series in collected.values.items()
            if key.metric == ROWS.metric
        }
    else:
        last = np.flatnonzero(np.isfinite(stored[ROWS]))[-1:]
        collected.values = {key: series[last] for key, series in stored.items()}
    measured.values = _widen(collected, stored, measured.begin)


def _window(watch: Watch, state: WatchState, as_of: float, oldest_open: float) -> Buckets:
    step, newest = watch.grid.step, (watch.arrivals and watch.arrivals.newest) or as_of
    start = newest - reach_of(watch.settings, watch.grid.every)
    if state.measured_since is not None and oldest_open < as_of:
        # An open incident keeps the baseline from before it.
        start = min(start, max(oldest_open - max(35 * step, 35 * DAY), state.measured_since))
    end = min(as_of, newest + _SILENT_BUCKETS * max(step, HOUR))
    return watch.grid.cover(max(start, end - MOST_BUCKETS * step), end)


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
        state.complete_at is None
        or (watch.time is not None and (state.measured_since or np.inf) > buckets.edges[0])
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


def _older_rows_changed(measured: Measured, as_of: float) -> bool:
    """Counts them weekly, and when files were added."""
    state, source = measured.state, measured.watch.source
    if (
        as_of - state.audited_at < WEEK and state.parts == source.table.parts
    ) or source.preview is not None:
        return False
    counts = Scan(source, measured.buckets[: measured.begin], as_of).run([]).rows
    if (counts != np.nan_to_num(measured.stored[ROWS][: measured.begin])).any():
        return True
    state.audited_at = as_of
    return False


def _labels(values: Values, known: Known | None = None, most: int = 10**9) -> Known:
    labels = {column: set(seen) for column, seen in (known or {}).items()}
    for key, series in values.items():
        if key.segment and key.segment.value is not None and (series > 0).any():
            seen = labels.setdefault(key.segment.column, set())
            if len(seen) < most:
                seen.add(key.segment.value)
    return labels


def _widen(collected: Collected, stored: Values, begin: int) -> Values:
    """What was collected, over all buckets. A known value that was not met has no rows."""
    values, rows = dict(collected.values), collected.values[ROWS]
    for key in stored.keys() - values.keys():
        if key.segment and key.segment.column in collected.labelled and (stored[key] > 0).any():
            if key.metric == ROW_COUNT.name:
                values[key] = np.zeros(len(rows))
            elif key.metric == VALUE_SHARE.name:
                values[key] = np.where(rows > 0, 0, np.nan)
    return {key: np.append(np.full(begin, np.nan), series) for key, series in values.items()}
