"""Columns whose values change as rows age, such as an order's status.

Their buckets are compared at equal age: once when new, and again when settled.
"""

import numpy as np

from tidegauge.engines.tables import TIMES
from tidegauge.measure.buckets import Buckets
from tidegauge.measure.changes import is_telling, moved, unit_of
from tidegauge.measure.memory import ROWS, Values, WatchState
from tidegauge.measure.watch import Watch
from tidegauge.results import SeriesKey

WHEN_NEW = "_when_new"
_CONVINCING, _CERTAIN = 2, 4


def when_new(key: SeriesKey) -> SeriesKey:
    return key._replace(metric=key.metric + WHEN_NEW)


def maturing_columns(state: WatchState) -> set[str]:
    return {column for column, evidence in state.maturing.items() if evidence >= _CONVINCING}


def settled(state: WatchState, values: Values) -> Values:
    """The series that should not change once measured."""
    columns = maturing_columns(state)
    return {key: series for key, series in values.items() if key.column not in columns}


def settling_time(watch: Watch, state: WatchState) -> float:
    return watch.settings.settles.total_seconds() if watch.settings.settles else state.settles


def guess(watch: Watch, state: WatchState, values: Values, judged: int) -> None:
    """From one scan, which columns the configured `settles` is about."""
    young = max(1, round(settling_time(watch, state) / watch.grid.step))
    if judged - young < 3:
        return
    times = {column.name for column in watch.source.table.columns if column.family in TIMES}
    newest, lone, sizes = slice(judged - min(3, young), judged), [], []
    for key in filter(is_telling, values):
        settled = values[key][: judged - young]
        if key.column is None or np.isnan(settled).all():
            continue
        usual = np.full(min(3, young), np.nanmedian(settled))
        apart = moved(key, usual, values[key][newest], values[ROWS][newest])
        apart &= np.abs(values[key][newest] - usual) > 4 * np.nanstd(settled)
        size = abs(values[key][judged - 1] - usual[0])
        # One odd bucket is a fault, unless it is in a status or in the time of a later step.
        if apart.sum() >= min(2, young) or (apart[-1] and (key.segment or key.column in times)):
            state.maturing[key.column] = _CONVINCING
            sizes.append(size)
        elif apart[-1] and unit_of(key) == "rate":
            lone.append((key.column, size))
    for column, size in lone:
        if any(abs(size - other) < 0.05 * other for other in sizes):
            state.maturing[column] = _CONVINCING


def learn(
    watch: Watch, state: WatchState, buckets: Buckets, old: Values, new: Values, was: int, now: int
) -> None:
    """A column matures if its buckets change just as those before them did at the same age.

    `was` and `now` count the judged buckets at the last run and at this one.
    """
    if not 0 < now - was < was:
        return
    rows, elapsed = old[ROWS][:was], now - was
    same_rows = np.abs(new[ROWS][:was] - rows) <= 0.05 * rows
    ageing: dict[str, set[int]] = {}
    for key in filter(is_telling, old.keys() & new.keys()):
        before, after, successor = old[key][:was], new[key][:was], new[key][elapsed:now]
        if key.column is not None and not np.array_equal(before, after):
            repeats = np.abs(successor - before) < np.abs(after - before) / 2
            found = np.flatnonzero(same_rows & repeats & moved(key, before, after, rows))
            ageing.setdefault(key.column, set()).update(found.tolist())
    for column in ageing.keys() | state.maturing.keys():
        if indexes := ageing.get(column):
            gain = min(len(indexes), 2) + (watch.settings.settles is not None)
            state.maturing[column] = min(_CERTAIN, state.maturing.get(column, 0) + gain)
            age = buckets.edges[now] - buckets.edges[min(indexes)] + 2 * watch.grid.step
            state.settles = max(state.settles, float(age))
        elif state.maturing.get(column, 0) > 1:
            state.maturing[column] -= 1
        else:
            state.maturing.pop(column, None)


def keep_first_sight(state: WatchState, old: Values, values: Values, was: int, now: int) -> None:
    """Copies each maturing series' newest value into its series of new buckets."""
    columns = maturing_columns(state)
    for key in [k for k in values if k.column in columns and not k.metric.endswith(WHEN_NEW)]:
        if (young := when_new(key)) not in values:
            values[young] = np.full(len(values[key]), np.nan)
            if key in old and 0 < was < now:
                values[young][was - 1] = old[key][was - 1]
        if now and np.isnan(values[young][now - 1]):
            values[young][now - 1] = values[key][now - 1]
