"""A watch is one table measured one way; a monitor is one thing judged in it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from tidegauge.config.table import Checks, Judging, MetricCheck, TableSettings
from tidegauge.engines.sql import Sql
from tidegauge.engines.tables import Column
from tidegauge.measure.arrivals import Arrivals
from tidegauge.measure.buckets import Grid
from tidegauge.measure.metrics import CUSTOM, Metric
from tidegauge.measure.rows import Computed, Rows, Subject
from tidegauge.measure.times import TimeColumn
from tidegauge.results import Finding, Kind, Ownership, SeriesKey, Unit


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


@dataclass
class Monitor:
    kind: Kind
    column: str | None
    metric: Metric
    subject: Subject | None
    judging: Judging
    check: MetricCheck | None = None
    """None where nobody asked for it by name."""
    split: Subject | None = None
    """Each of its values has a series."""
    ownership: Ownership | None = None
    describe: Callable[[Finding], None] | None = None
    """Rewords a finding in place."""

    @property
    def key(self) -> SeriesKey:
        return SeriesKey(self.column, self.metric.name)

    @classmethod
    def custom(
        cls,
        name: str,
        aggregate: Sql,
        check: MetricCheck,
        *,
        unit: Unit = "amount",
        kind: Kind = "metric",
        column: str | None = None,
    ) -> Monitor:
        """Any aggregate over the table's columns, measured in the watch's own scan."""
        metric = Metric(name, name, unit, CUSTOM)
        return cls(kind, column, metric, Computed(name, aggregate), check, check)


@dataclass
class Selection:
    """Columns that are watched without being named."""

    columns: list[Column]
    checks: Checks
    judging: Judging
    ownership: Ownership | None
    split: Subject | None = None


@dataclass
class Watch:
    id: str
    source: Rows
    grid: Grid
    where: str | None
    settings: TableSettings
    arrivals: Arrivals | None
    """None for snapshots."""
    loaded_at: TimeColumn | None = None
    monitors: list[Monitor] = field(default_factory=list)
    selections: list[Selection] = field(default_factory=list)
    private: set[str] = field(default_factory=set)

    @property
    def time(self) -> str | None:
        return self.source.time.column.name if self.source.time else None
