"""Profiles one table: whole, one bucket of it, or as a stored run saw it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from time import time
from typing import Any

from tidegauge import wording
from tidegauge.api import Setup, StoreChoice
from tidegauge.config.load import locate_setting
from tidegauge.config.project import Config
from tidegauge.config.table import ColumnSettings, TableSettings
from tidegauge.engines.tables import NUMBERS, TIMES, Column, Family
from tidegauge.errors import TidegaugeError
from tidegauge.measure.buckets import Buckets, Grid
from tidegauge.measure.labels import count_labels
from tidegauge.measure.memory import ROWS, Memory, Values
from tidegauge.measure.metrics import METRICS, VALUE_SHARE
from tidegauge.measure.moment import instant_in, parse_as_of
from tidegauge.measure.names import is_among
from tidegauge.measure.plan import Plan
from tidegauge.measure.rows import Computed, Rows
from tidegauge.measure.scan import Measure, Scan
from tidegauge.measure.scopes import Scopes
from tidegauge.measure.traits import MOST_CATEGORIES
from tidegauge.profiling.model import STATISTICS, TIME_STATISTICS, TableProfile
from tidegauge.results import ColumnProfile, SeriesKey
from tidegauge.rules.names import refuse_wrong_names
from tidegauge.selection import Job


def scopes_of(job: Job, config: Config) -> Scopes:
    """A table as a first run sees it. Wrong names are refused, but not those of its rules."""
    if job.engine is None:
        raise TidegaugeError(job.error or f"{job.name} cannot be reached.")
    table = job.engine.describe(job.relation, job.settings.file)
    scopes = Scopes(job.engine, table, job.settings, Memory(""), time())
    used = {key: getattr(job.settings, key) for key in ("time", "where", "private", "file")}
    used["columns"] = {
        name: ColumnSettings() for name, c in job.settings.columns.items() if c.private
    }
    locate = partial(locate_setting, config, [job.name])
    plan = Plan(replace(scopes, settings=TableSettings.model_construct(**used)), locate)
    plan.validate(one_source=config.has_one_source)
    refuse_wrong_names(plan)
    return scopes


@dataclass
class Profiler:
    scopes: Scopes
    setup: Setup
    job: Job
    store: StoreChoice
    _last: int = 0
    """The bucket's start or the run's id that `previous` goes back from."""

    def whole(self) -> TableProfile:
        rows = self.scopes.rows(None, self.scopes.filter())
        return self._measured(rows, Grid("day", "UTC").cover(0, 0), "the whole table")

    def bucket(self, wanted: Any) -> TableProfile:
        watch = self.scopes.watch()
        if wanted == "previous":
            instant = self._last - 1.0
        elif isinstance(moment := parse_as_of(wanted), datetime):
            instant = instant_in(moment, watch.grid.zone)
        else:
            instant = (watch.arrivals and watch.arrivals.newest) or self.scopes.as_of
        buckets = watch.grid.cover(instant, instant)
        self._last = int(buckets.starts[0])
        if watch.time is None:
            return self._stored(instant, "")
        running = buckets.ends[0] > self.scopes.as_of
        return self._measured(watch.source, buckets, _period(buckets) + ", so far" * bool(running))

    def run(self, wanted: Any) -> TableProfile:
        """The newest bucket that a run judged, as the store holds it."""
        from sqlalchemy import select

        from tidegauge.store.schema import results

        if not (wanted in ("latest", "previous") or str(wanted).isdigit()):
            raise TidegaugeError(f'"{wanted}" is not a run. Give its id, latest or previous.')
        store, memory = self._recalled()
        query = select(results).where(
            results.c.table_id == memory.id, results.c.bucket.is_not(None)
        )
        if wanted != "latest":
            run = results.c.run_id
            query = query.where(run < self._last if wanted == "previous" else run == int(wanted))
        with store, store.reading() as connection:
            found = connection.execute(query.order_by(results.c.run_id.desc())).first()
        if found is None:
            which = {"latest": "run", "previous": "earlier run"}.get(wanted, f"run {wanted}")
            raise TidegaugeError(f"The store has no {which} that judged {self.job.name}.")
        self._last = found.run_id
        return self._stored(
            instant_in(found.bucket, self.job.settings.timezone), f"run {self._last}, "
        )

    def _recalled(self) -> tuple[Any, Memory]:
        from tidegauge.store import Store
        from tidegauge.store.records import TableKey, recall

        store = Store(self.setup.store_location(self.store or True) or "", create=False)
        key = TableKey(self.setup.config.environment, self.scopes.engine.identity, self.job.name)
        return store, recall(store, key)

    def _stored(self, instant: float, lead: str) -> TableProfile:
        store, memory = self._recalled()
        with store:
            watch = replace(self.scopes, memory=memory, watches={}, _arrivals={}).watch()
            buckets = watch.grid.cover(instant, instant)
            values = memory.history(watch.id, buckets)
        if ROWS not in values:
            raise TidegaugeError(
                f"The store has nothing of {self.job.name} for {_period(buckets)}. "
                "It holds what `check` measured under the same settings."
            )
        found = self._described(int(values[ROWS][0]), values, lead + _period(buckets))
        columns = {column.name: column for column in found.columns if not column.private}
        for key, shares in values.items():
            value = key.segment and key.segment.value
            if key.metric == VALUE_SHARE.name and value is not None and key.column in columns:
                columns[key.column].top_values.append((value, round(shares[0] * found.rows)))
        return _ranked(found)

    def _measured(self, rows: Rows, buckets: Buckets, period: str) -> TableProfile:
        columns, private = self._columns(), self.scopes.private
        measures = [measure for column in columns for measure in self._measures(column)]
        scanned = Scan(rows, buckets).run(measures, self.job.settings.batch_size)
        found = self._described(int(scanned.rows[0]), scanned.values, period)
        errors = {key.column: error for key, error in scanned.errors.items()}
        found.notes += [f"{name} could not be measured: {error}" for name, error in errors.items()]
        profiles = {column.name: column for column in found.columns}
        labelled = [
            column
            for column in columns
            if column.name not in private
            and column.family in (Family.TEXT, Family.INTEGER, Family.BOOLEAN)
            and 0 < (profiles[column.name].statistics.get("distinct_count") or 0) <= MOST_CATEGORIES
        ]
        counted = count_labels(rows, buckets, labelled, as_of=None, cap=MOST_CATEGORIES, known={})
        for name, labels in counted.items():
            counts = ((v, int(n[0])) for v, n in labels.counts.items() if v is not None)
            profiles[name].role, profiles[name].top_values = "category", list(counts)
        return _ranked(found)

    def _measures(self, column: Column) -> Iterator[Measure]:
        hidden = column.name in self.scopes.private
        for metric in map(METRICS.__getitem__, STATISTICS):
            if column.family in metric.families and not (hidden and metric.reveals):
                yield Measure(SeriesKey(column.name, metric.name), metric, column)
        if column.family in TIMES and not hidden:
            seconds = Computed(column.name, self.scopes.time_column(column).seconds)
            for name, extreme in TIME_STATISTICS.items():
                yield Measure(SeriesKey(column.name, name), METRICS[extreme], seconds)

    def _columns(self) -> list[Column]:
        settings = self.job.settings
        return [
            column
            for column in self.scopes.table.columns
            if is_among(column, settings.include_columns or ["*"])
            and not is_among(column, settings.exclude_columns)
        ]

    def _described(self, rows: int, values: Values, period: str) -> TableProfile:
        private, table, columns = self.scopes.private, self.scopes.table, []
        for column in self._columns():
            role = (
                "time"
                if column.family in TIMES
                else "number"
                if column.family in NUMBERS
                else "text"
            )
            hidden = column.name in private
            described = ColumnProfile(column.name, column.type, role, hidden)
            for name in (*STATISTICS, *TIME_STATISTICS):
                if (series := values.get(SeriesKey(column.name, name))) is not None:
                    described.statistics[name] = (
                        float(series[0]) if math.isfinite(series[0]) else None
                    )
            columns.append(described)
        notes = [*table.notes, *table.bad_values.values()]
        return TableProfile(self.job.name, period, rows, columns, notes)


def _ranked(found: TableProfile) -> TableProfile:
    for column in found.columns:
        column.top_values.sort(key=lambda top: (-top[1], top[0]))
    return found


def _period(buckets: Buckets) -> str:
    start = buckets.walls[0].item()
    year = "" if buckets.grid.every == "month" else f" {start.year}"
    day = wording.period(start, buckets.grid.every)
    return day.replace(f"{start:%b}", f"{start:%b}{year}")
