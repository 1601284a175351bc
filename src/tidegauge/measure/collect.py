"""Measures a watch's monitors over some buckets, in as few queries as possible."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from sqlglot import exp

from tidegauge.engines.sql import Sql, divides, template
from tidegauge.engines.tables import Family
from tidegauge.errors import QueryError
from tidegauge.measure.buckets import HOUR, Buckets, Floats
from tidegauge.measure.labels import Labels, count_labels, label_of
from tidegauge.measure.memory import ROWS, Values
from tidegauge.measure.metrics import (
    COPIED,
    DISTINCT,
    DUPLICATE_ROWS,
    MAX,
    MIN,
    REPEATS,
    ROW_COUNT,
    VALUE_SHARE,
    Metric,
)
from tidegauge.measure.rows import Computed, Subject
from tidegauge.measure.scan import Measure, Scan, Scanned
from tidegauge.measure.traits import Traits
from tidegauge.measure.usual import row_hash
from tidegauge.measure.watch import Monitor, Watch
from tidegauge.results import Segment, SeriesKey

FIRST_ARRIVAL, LAST_ARRIVAL = SeriesKey(None, "first_arrival"), SeriesKey(None, "last_arrival")
POOLED = "pooled_rows"
_FEW_ROWS = 200_000
Known = dict[str, set[str]]


@dataclass
class Collected:
    values: Values = field(default_factory=dict)
    errors: dict[SeriesKey, str] = field(default_factory=dict)
    labelled: dict[str, Subject] = field(default_factory=dict)
    """The splits that were counted: a value with no count here has no rows."""
    distinct: dict[str, float] = field(default_factory=dict)
    put_off: bool = False

    def take(self, scanned: Scanned) -> None:
        """The first scan's rows stand, as a later one may be of a sample."""
        self.values = scanned.values | {ROWS: scanned.rows} | self.values
        self.errors |= scanned.errors


@dataclass
class Collector:
    watch: Watch
    monitors: list[Monitor]
    traits: dict[str, Traits]
    as_of: float
    one_row_in: int

    def collect(self, buckets: Buckets, known: Known) -> Collected:
        watch, found = self.watch, Collected()
        splits = {s.name: s for m in self.monitors if (s := _split_of(m))}
        hourly = watch.arrivals.counts if watch.arrivals else np.array([np.inf])
        small = hourly.max(initial=0) * len(hourly) < _FEW_ROWS
        exact, sampled = self._arrival_measures(), list[Measure]()
        for monitor in self.monitors:
            by_labels = monitor.metric.reducer is DISTINCT and monitor.column in splits
            if monitor.subject and monitor.metric.reducer and not (monitor.split or by_labels):
                # Numbering copies holds every row, so it keeps out of a large, wide scan.
                apart = self.is_sampled(monitor) or (monitor.metric is DUPLICATE_ROWS and not small)
                (sampled if apart else exact).append(self._measure(monitor))

        def put_off() -> bool:
            found.put_off = found.put_off or watch.source.engine.over_budget()
            return found.put_off

        def scan(measures: list[Measure], only: Sql | None = None) -> Scanned:
            whole = Scan(watch.source, buckets, self.as_of, only)
            return whole.run(measures, watch.settings.batch_size, put_off)

        def scan_sample() -> Scanned | None:
            return scan(sampled, self._in_sample()) if sampled and not put_off() else None

        beside = self.one_row_in > 1 and watch.source.preview is None
        sample = watch.source.engine.alongside(scan_sample) if beside else scan_sample
        found.take(scan(exact))
        if splits and not put_off():
            self._count(list(splits.values()), buckets, known, found)
        if scanned := sample():
            found.take(scanned)
        return found

    def _in_sample(self) -> Sql | None:
        """Picks rows by their values, so that copies stay together."""
        if self.one_row_in == 1 or (whole := row_hash(self.watch)) is None:
            return None
        time = self.watch.source.time and self.watch.source.time.column
        columns = sorted(self.watch.source.table.columns, key=lambda c: c.family == Family.TEXT)
        keys = [c for c in columns if c != time and (t := self.traits.get(c.name)) and t.unique]
        # With a key beside the time, either can break and the sample is still a fair one.
        key = template("TG_HASH(:t, :k)", t=time.sql, k=keys[0].sql) if time and keys else whole.sql
        return divides(self.one_row_in, key)

    def is_sampled(self, monitor: Monitor) -> bool:
        reducer = monitor.metric.reducer
        if self.one_row_in == 1 or reducer is None or reducer.grows or monitor.split:
            return False
        if reducer in (REPEATS, COPIED):
            return reducer is COPIED
        named = monitor.check is not None and bool(monitor.check.model_fields_set)
        return not named and (monitor.metric.costly or self.watch.settings.sample is not None)

    def _measure(self, monitor: Monitor) -> Measure:
        assert monitor.subject
        traits = self.traits.get(monitor.column or "")
        counts_values = monitor.metric.reducer in (DISTINCT, REPEATS) and monitor.check is None
        one_in = min(self.one_row_in, 16) if counts_values and traits and traits.many else 1
        return Measure(monitor.key, monitor.metric, monitor.subject, one_in)

    def _arrival_measures(self) -> list[Measure]:
        """They show whether a bucket is loaded in one batch."""
        watch = self.watch
        if watch.source.time is None or watch.arrivals is None:
            return []
        hours = watch.arrivals.hours
        spread = len(hours) >= 5 * len(np.unique(hours * HOUR // watch.grid.step))
        if watch.loaded_at is None and (watch.arrivals.dates or spread):
            return []
        arrival = Computed("arrival", (watch.loaded_at or watch.source.time).seconds)
        return [
            Measure(key, Metric(key.metric, "", "seconds", reducer), arrival)
            for key, reducer in ((FIRST_ARRIVAL, MIN), (LAST_ARRIVAL, MAX))
        ]

    def _count(
        self, splits: list[Subject], buckets: Buckets, known: Known, into: Collected
    ) -> None:
        source, cap = self.watch.source, self.watch.settings.max_segments
        try:
            counted = count_labels(source, buckets, splits, as_of=self.as_of, cap=cap, known=known)
        except QueryError as error:
            for split in splits if len(splits) > 1 else ():
                self._count([split], buckets, known, into)
            if len(splits) == 1:
                failed = (m for m in self.monitors if _name(_split_of(m)) == splits[0].name)
                into.errors |= {monitor.key: str(error) for monitor in failed}
            return
        into.labelled |= {split.name: split for split in splits}
        into.distinct |= {name: labels.distinct.max() for name, labels in counted.items()}
        by_split: dict[str, list[Monitor]] = defaultdict(list)
        for monitor in self.monitors:
            if labels := counted.get(_name(monitor.split) or monitor.column or ""):
                if monitor.split and monitor.metric.reducer:
                    by_split[monitor.split.name].append(monitor)
                else:
                    into.values |= _from_labels(monitor, labels, into.values[ROWS])
        for name, monitors in by_split.items():
            self._scan_segments(monitors, list(counted[name].counts), buckets, into)

    def _scan_segments(
        self, monitors: list[Monitor], values: list[str | None], buckets: Buckets, into: Collected
    ) -> None:
        split = monitors[0].split
        assert split
        if not values:
            return
        arms = [exp.If(this=is_value(split, v), true=exp.convert(n)) for n, v in enumerate(values)]
        scan = Scan(self.watch.source, buckets, self.as_of, split=(exp.Case(ifs=arms), len(values)))
        scanned = scan.run([self._measure(m) for m in monitors], self.watch.settings.batch_size)
        into.errors |= scanned.errors
        for n, value in enumerate(values):
            segment = Segment(split.name, value)
            into.values[SeriesKey(split.name, ROW_COUNT.name, segment)] = scanned.rows[n]
            for key, series in scanned.values.items():
                into.values[key._replace(segment=segment)] = series[n]


def is_value(split: Subject, value: str | None) -> Sql:
    if value is None:
        return template(":x IS NULL", x=split.sql)
    return template(":x = :value", x=label_of(split), value=value)


def _split_of(monitor: Monitor) -> Subject | None:
    return monitor.split or (monitor.subject if monitor.metric.reducer is None else None)


def _name(subject: Subject | None) -> str | None:
    return subject.name if subject else None


def _from_labels(monitor: Monitor, labels: Labels, rows: Floats) -> Values:
    key, whole = monitor.key, np.where(rows > 0, rows, np.nan)
    if monitor.metric is ROW_COUNT or monitor.metric is VALUE_SHARE:
        name = monitor.column or ""
        scale = 1 if monitor.metric is ROW_COUNT else whole
        values = {
            key._replace(segment=Segment(name, v)): n / scale for v, n in labels.counts.items()
        }
        return values | ({SeriesKey(name, POOLED): labels.rest} if monitor.split else {})
    derived = {
        "rare_value_rate": labels.rest / whole,
        "top_value_share": labels.top / whole,
        "distinct_count": np.where(rows > 0, labels.distinct, np.nan),
    }
    return {key: derived[key.metric]} if key.metric in derived else {}
