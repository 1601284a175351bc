"""What a run returns: tables, their findings, and the incidents that group them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast, get_args

from tidegauge import wording
from tidegauge.errors import CheckFailedError, TidegaugeError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Status = Literal["pass", "learning", "warn", "fail", "error"]
Strength = Literal["low", "medium", "high"]
Severity = Literal["low", "medium", "high", "critical"]
Kind = Literal["volume", "freshness", "schema", "column", "segment", "metric", "rule", "history"]
Shape = Literal["spike", "drop", "level shift", "drift"]
Unit = Literal["count", "rate", "amount", "length", "seconds"]
FailOn = Literal["fail", "warn", "never"]

STATUSES: tuple[Status, ...] = get_args(Status)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
BUILD = "dbt_run"
"""The metric of a model that failed to build."""
RECOVERED, NOTED, UNWATCHED = "recovered", "noted", "no longer checked"
"""How an incident ends by itself."""
FORMAT = 1


class Segment(NamedTuple):
    """The rows with one value of a column. A value of None is SQL's NULL."""

    column: str
    value: str | None

    def __str__(self) -> str:
        return f"{self.column} = {wording.label(self.value)}"


class SeriesKey(NamedTuple):
    column: str | None
    metric: str
    segment: Segment | None = None


class FindingKey(NamedTuple):
    """A finding joins the open incident that holds its key."""

    watch: str
    kind: Kind
    column: str | None
    metric: str
    segment: Segment | None = None


@dataclass
class Ownership:
    """Who cares about a table. Changing it never changes the table's history."""

    owners: list[str] = field(default_factory=list)
    subscribers: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    description: str | None = None
    runbook: str | None = None
    channel: str | None = None
    remind: str | None = None


@dataclass
class Finding:
    """One thing that is wrong. Buckets are wall-clock times in the table's zone."""

    kind: Kind
    metric: str
    message: str
    column: str | None = None
    segment: Segment | None = None
    bucket: datetime | None = None
    observed: float | None = None
    expected: float | None = None
    lower: float | None = None
    upper: float | None = None
    score: float | None = None
    strength: Strength = "high"
    severity: Severity = "high"
    shape: Shape | None = None
    unit: Unit = "count"
    rows: int | None = None
    """How many rows are affected, where that is known."""
    summary: str | None = None
    """A few words without the period, to title an incident. The message, if None."""
    advice: str | None = None
    """What to look at next."""
    sql: str | None = None
    """A query that selects the affected rows."""
    samples: list[dict[str, Any]] = field(default_factory=list)
    """Failing rows, only where a rule asks for them."""
    ownership: Ownership | None = None
    """Where the check has owners or a channel of its own."""
    watch: str = ""
    start: int | None = None
    """The bucket's start in epoch seconds: unlike `bucket`, unique when clocks go back."""

    @property
    def key(self) -> FindingKey:
        return FindingKey(self.watch, self.kind, self.column, self.metric, self.segment)

    @property
    def series_key(self) -> SeriesKey:
        return SeriesKey(self.column, self.metric, self.segment)

    @property
    def weight(self) -> tuple[int, int, float]:
        return SEVERITIES.index(self.severity), self.rows or 0, abs(self.score or 0)


@dataclass
class Incident:
    """The findings that share a cause, from opening to resolution. The first finding leads."""

    id: int
    table: str
    title: str
    severity: Severity
    findings: list[Finding]
    opened_at: datetime
    state: Literal["open", "resolved"] = "open"
    since: datetime | None = None
    bucket: datetime | None = None
    segments: list[Segment] = field(default_factory=list)
    downstream: list[str] = field(default_factory=list)
    owners: list[str] = field(default_factory=list)
    """Of what lies downstream."""
    caused_by: int | None = None
    """The upstream incident that this one merely repeats. Only the root is listed and alerted."""
    historical: bool = False
    """It was over before tidegauge first saw the table, so nobody is alerted."""
    resolved_at: datetime | None = None
    resolution: str | None = None
    acknowledged_at: datetime | None = None
    muted_until: datetime | None = None
    table_id: int | None = field(default=None, metadata={"json": False})
    environment: str | None = field(default=None, metadata={"json": False}, compare=False)
    """Of one that was read from the store."""

    @property
    def lead(self) -> Finding:
        return self.findings[0]


@dataclass
class Evaluation:
    """One check of one thing, and why it was skipped or could not run."""

    kind: Kind
    column: str | None
    metric: str
    status: Literal["pass", "fail", "learning", "skipped", "error"]
    reason: str | None = None
    segment: Segment | None = None
    watch: str = ""

    @property
    def key(self) -> FindingKey:
        return FindingKey(self.watch, self.kind, self.column, self.metric, self.segment)


@dataclass
class Series:
    """One metric over the buckets, with the range it was judged by. NaN is unknown."""

    watch: str
    key: SeriesKey
    title: str
    unit: Unit
    every: str
    buckets: NDArray[np.datetime64]
    values: NDArray[np.float64]
    expected: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    anomalous: NDArray[np.bool_]

    def compact(self) -> Series:
        """A copy that does not keep the arrays of its table's other series alive."""
        arrays = ("values", "expected", "lower", "upper", "anomalous")
        return replace(self, **{name: getattr(self, name).copy() for name in arrays})


@dataclass
class ColumnProfile:
    name: str
    type: str
    role: str
    private: bool = False
    statistics: dict[str, float | None] = field(default_factory=dict)
    """Metrics of the newest judged bucket."""
    top_values: list[tuple[str, int]] = field(default_factory=list)


@dataclass
class TableResult:
    name: str
    status: Status
    score: float | None = None
    time: str | None = None
    every: str | None = None
    error: str | None = None
    findings: list[Finding] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    evaluations: list[Evaluation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    timezone: str = "UTC"
    as_of: datetime | None = None
    bucket: datetime | None = None
    """The newest judged bucket, which `rows` and `columns` describe."""
    rows: int | None = None
    newest_row: datetime | None = None
    columns: list[ColumnProfile] = field(default_factory=list)
    ownership: Ownership = field(default_factory=Ownership)
    upstream: list[str] = field(default_factory=list)
    queries: list[str] = field(default_factory=list)
    """The SQL of a dry run."""
    id: int | None = None
    """The table's id in the store."""
    series: list[Series] = field(default_factory=list, repr=False, metadata={"json": False})

    @property
    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.state == "open"]

    def series_of(self, finding: Finding) -> Series | None:
        wanted = finding.watch, finding.series_key
        return next((s for s in self.series if (s.watch, s.key) == wanted), None)


@dataclass
class Run:
    as_of: datetime
    tables: list[TableResult]
    environment: str = "default"
    id: int | None = None

    @property
    def status(self) -> Status:
        return max((table.status for table in self.tables), key=STATUSES.index, default="error")

    def exit_code(self, fail_on: FailOn = "fail") -> int:
        failing = {"fail": ("fail",), "warn": ("fail", "warn"), "never": ()}[fail_on]
        return 2 if self.status == "error" else int(self.status in failing)

    def raise_for_status(self, fail_on: FailOn = "fail") -> None:
        """Raise `CheckFailedError` for bad data, `TidegaugeError` for what could not be checked."""
        if code := self.exit_code(fail_on):
            problems = [
                f"{table.name}: {problem}"
                for table in self.tables
                for problem in [table.error, *(f.message for f in table.findings)]
                + [incident.title for incident in table.open_incidents if not table.findings]
                if problem
            ]
            raise (CheckFailedError if code == 1 else TidegaugeError)("\n".join(problems[:20]))

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "status": self.status, **plain(self)}

    def _repr_html_(self) -> str:
        from tidegauge.render.html import notebook

        return notebook(self)


def plain(value: Any) -> Any:
    """Results as strict JSON values."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Segment):
        return value._asdict()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if is_dataclass(value):
        return {name: plain(getattr(value, name)) for name in _shown(cast(Any, type(value)))}
    return str(value)


@cache
def _shown(kind: Any) -> list[str]:
    return [f.name for f in fields(kind) if f.metadata.get("json", True)]


def revived[T](kind: type[T], values: dict[str, Any]) -> T:
    """The inverse of `plain`, for a finding or a table's result."""
    readers: dict[str, Callable[[Any], Any]] = {
        "segment": lambda value: Segment(**value),
        "ownership": lambda value: Ownership(**value),
        "findings": lambda items: [revived(Finding, item) for item in items],
        "evaluations": lambda items: [revived(Evaluation, item) for item in items],
        "columns": lambda items: [revived(ColumnProfile, item) for item in items],
        "top_values": lambda items: [tuple(item) for item in items],
        **dict.fromkeys(("bucket", "newest_row", "as_of"), datetime.fromisoformat),
    }
    read = {key: readers[key](values[key]) for key in readers if values.get(key) is not None}
    return kind(**values | read)
