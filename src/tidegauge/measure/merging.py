"""Lays what was just measured over what was stored, unless the past changed wholesale."""

import numpy as np

from tidegauge.measure import maturing
from tidegauge.measure.buckets import Floats, Mask
from tidegauge.measure.changes import Rewrite, rewrites
from tidegauge.measure.collect import POOLED
from tidegauge.measure.completion import complete_buckets, note_late_rows
from tidegauge.measure.labels import SHARED_BY
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import ROWS, Values
from tidegauge.measure.metrics import ROW_COUNT, VALUE_SHARE
from tidegauge.results import SeriesKey

_COUNTS = (ROW_COUNT.name, VALUE_SHARE.name)


def merge(measured: Measured, as_of: float, oldest_open: float, *, compare: bool) -> None:
    watch, state, buckets = measured.watch, measured.state, measured.buckets
    stored, fresh, seen = measured.stored, measured.values, measured.seen
    index = np.arange(len(buckets))
    replaced: Mask = index >= measured.begin
    if watch.time and not measured.begin:
        replaced &= ~_expired(measured, as_of, compare)
        state.audited_at, state.measured_since = as_of, int(buckets.edges[0])
    values = {key: series.copy() for key, series in stored.items()}
    for key, series in fresh.items():
        before = stored[key] if key in stored else _unmeasured(key, stored, fresh)
        values[key] = np.where(replaced, series, before)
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
    state.needed_since = int(buckets.edges[0])
    state.measured_at, state.parts = as_of, watch.source.table.parts
    state.complete_at = state.complete_at if measured.collected.put_off else as_of


def _unmeasured(key: SeriesKey, stored: Values, fresh: Values) -> Floats | float:
    """Until a value is first met it had no rows, unless it may have been among the rare ones."""
    if not key.segment or key.metric not in _COUNTS:
        return np.nan
    rows = fresh[key] * (fresh[ROWS] if key.metric == VALUE_SHARE.name else 1)
    rare = stored.get(SeriesKey(key.column, "rare_value_rate"), 0) * stored[ROWS]
    hidden = np.minimum(stored.get(SeriesKey(key.column, POOLED), rare), SHARED_BY)
    return np.where(2 * hidden > rows[rows > 0].max(initial=1), np.nan, stored[ROWS] * 0)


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
    stored, fresh = measured.stored, maturing.settled(measured.state, measured.values)
    measured.rewrites = measured.rewrites or rewrites(stored, fresh, compared)
    columns = {rewrite.key.column for rewrite in measured.rewrites}
    for key in values:
        if key.column in columns or None in columns:
            values[key] = np.where(compared, stored.get(key, np.nan), values[key])
