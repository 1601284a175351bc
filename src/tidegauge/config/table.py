"""The settings of one table. Each can also stand at the top of the config, as a default."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tidegauge.config.alerts import Remind
from tidegauge.config.detection import Detection
from tidegauge.config.files import FileOptions
from tidegauge.config.rules import ColumnRules, Days, Deadline, TableRules
from tidegauge.config.values import (
    Duration,
    Every,
    Model,
    Names,
    Number,
    OneOrMany,
    Score,
    Share,
    Where,
    Zone,
)
from tidegauge.results import Severity, Strength


class Scope(Model):
    """Which rows are measured, and in which buckets. Any check can override its table's."""

    time: str | None = None
    """The column that says when a row came to be; `none` for snapshots. Found if left out."""
    where: Where | None = None
    """A SQL condition. On a check, `true` lifts the table's filter."""
    every: Every | None = None
    """The bucket: `hour`, `day`, `week`, `month`, or a length such as `15m`."""


class Bounds(Model):
    min: Number | None = None
    """The least value that passes."""
    max: Number | None = None
    """The greatest value that passes."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass. Swap them")
        return self


class TimedBounds(Bounds):
    """Bounds for the buckets that start on these days and at these hours."""

    days: Days | None = None
    """Names of days, `weekdays` or `weekends`."""
    hours: OneOrMany[Annotated[int, Field(ge=0, le=23)]] | None = None
    """From 0 to 23."""


class Judging(Detection):
    """How metrics are judged. A metric inherits from its entry in `checks`, then its table."""

    fail_on_zero: bool = False
    """A value of 0 always fails."""
    ignore_below: Number | None = None
    """A lower value is never an anomaly."""
    min_expected: Number | None = None
    """Where less is expected, nothing is an anomaly."""
    lookback: Duration | None = None
    """Anomalies this recent still fail, although the newest bucket is fine."""
    severity: Severity | None = None
    """For every finding, in place of its strength."""


class MetricCheck(Judging, Scope, Bounds):
    """How one metric is judged in each bucket. `false` switches it off; `true` switches it on."""

    enabled: bool = True
    """`false` switches the metric off."""
    learn: bool | None = None
    """Judge against history too. With bounds, off unless a detector setting is given."""
    when: list[TimedBounds] = Field(default=[])
    """Other bounds for some weekdays or hours. The first match wins."""
    tolerance: Share = Field(0, ge=0)
    """How far past a bound still passes, as a share of the bound."""
    by: Names = Field(default=[])
    """Columns or SQL expressions; each combination of their values gets its own series."""

    @model_validator(mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        if value is None or isinstance(value, bool):
            return {"enabled": value is not False}
        if re.fullmatch(r"-?[\d.]+%?", str(value)):
            raise ValueError(f"say which bound this is: {{min: {value}}} or {{max: {value}}}")
        return value

    @property
    def bounded(self) -> bool:
        return self.min is not None or self.max is not None or bool(self.when)

    @property
    def learns(self) -> bool:
        tuned = bool(self.model_fields_set & Detection.model_fields.keys())
        return (tuned or not self.bounded) if self.learn is None else self.learn


class CustomMetric(MetricCheck):
    sql: str
    """One SQL aggregate, such as `sum(order_total)`."""
    unit: Literal["count", "rate", "amount", "length", "seconds"] = "amount"
    """Decides the scale on which it is judged, and how it is shown."""

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, value: Any) -> Any:
        if isinstance(value, dict) and any("%" in str(value.get(key)) for key in ("min", "max")):
            return {"unit": "rate"} | value
        return {"sql": value} if isinstance(value, str) else value


class ColumnSettings(ColumnRules):
    """A column's rules, and a key for each metric to bound or tune, such as `null_rate`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, MetricCheck] = Field(init=False)

    private: bool = False
    """Only counts and rates of this column leave the engine."""
    role: Literal["number", "identifier", "category", "text", "other"] | None = None
    """Decides which metrics are watched. Found if left out."""

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, value: Any) -> Any:
        """`[not_null, unique]` and `{not_null, unique}` mean that each is true."""
        if isinstance(value, list | tuple) and all(isinstance(key, str) for key in value):
            return dict.fromkeys(value, True)
        if isinstance(value, dict):
            return {key: True if given is None else given for key, given in value.items()}
        return {} if value is None else value

    @model_validator(mode="after")
    def _rates_are_shares(self) -> Self:
        for name, check in (self.model_extra or {}).items():
            most = max(end or 0 for one in (check, *check.when) for end in (one.min, one.max))
            if name.endswith(("_rate", "_share")) and most > 1:
                raise ValueError(f"{name} is never above 1. Write its bound like 10% or 0.1")
        return self


class Freshness(Model):
    """`false` switches it off; a length such as `24h` is the limit."""

    enabled: bool = True
    """`false` switches the check off."""
    limit: Duration | None = None
    """The greatest age of the newest row. Learned if left out."""
    warn: Duration | None = None
    """A lower limit that only warns."""
    time: str | None = None
    """In place of the table's `loaded_at`."""
    where: Where | None = None
    """A SQL condition in place of the table's; `true` lifts it."""
    severity: Severity | None = None
    """In place of the table's."""

    @model_validator(mode="before")
    @classmethod
    def _short(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {"enabled": value}
        return value if isinstance(value, dict | Freshness) else {"limit": value}


class Policy(Model):
    """Decides a table's status from its score, the percentage of evaluations that passed."""

    success: Score = 100
    """The least score that passes."""
    warning: Score = 0
    """The least score that only warns."""
    min_strength: Strength = "low"
    """Weaker anomalies count as passed."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.warning > self.success:
            raise ValueError("warning is above success. Set it lower")
        return self


class Checks(Scope, Judging):
    """The metrics to judge in one scope. An entry in `checks` judges only what it names."""

    row_count: MetricCheck = Field(default_factory=MetricCheck.model_construct)
    """Bounds and detector settings for the number of rows."""
    freshness: Freshness = Field(default_factory=Freshness.model_construct)
    """How old the newest row may be."""
    schema_changes: bool = True
    """Compare the columns with the previous run's."""
    segments: Names = Field(default=[])
    """Columns whose values each get their own row count."""
    columns: dict[str, ColumnSettings] = Field(default={})
    """Rules and metric settings, by column."""
    metrics: dict[str, CustomMetric] = Field(default={})
    """SQL aggregates of your own, by name."""
    include_columns: Names | None = None
    """The columns that are watched without being named: names, `*` patterns or `/regex/`."""
    exclude_columns: Names = Field(default=[])
    """The columns that are not watched unless named."""
    by: Names = Field(default=[])
    """Those columns get a series for each combination of these columns' values."""
    include_metrics: Names | None = None
    """The column metrics that are watched without being named, in place of the usual ones."""
    exclude_metrics: Names = Field(default=[])
    """The column metrics that are not watched unless named."""
    owner: Names = Field(default=[])
    """Who answers for it. Alerts mention them, and routes can select by them."""
    subscribers: Names = Field(default=[])
    """Who else alerts mention."""
    tags: Names = Field(default=[])
    """For routes and the web app to select by."""
    channel: str | None = None
    """The name of an alert route, or a Slack channel, for these alerts."""
    remind: Remind | None = None
    """In place of the route's `remind`."""


class TableSettings(Checks, TableRules):
    source: Any = None
    """For a table, the name of one of `sources`."""
    name: str | None = None
    """The table's name in the source, where the key is only a label."""
    loaded_at: str | None = None
    """The column that freshness reads. The time column if left out."""
    partition: str | None = None
    """A partition column other than the time column, to bound in every query."""
    timezone: Zone = "UTC"
    """An IANA zone, for buckets and for times that have none."""
    holidays: str | None = None
    """A country code such as `US`, or with a subdivision, `DE-BY`."""
    delay: Duration | None = None
    """How long after its end a bucket is complete. Learned if left out."""
    history: Duration | None = None
    """How far back the first run measures: 180 days or 30 buckets if left out."""
    static: bool = False
    """No new rows are due: it is judged up to its last rows, and is never stale."""
    settles: Duration | None = None
    """How long rows keep changing after they arrive."""
    accept_columns: dict[str, str | None] | None = None
    """The columns that should exist, with optional types. A change toward them is accepted."""
    checks: list[Checks] = Field(default=[])
    """More checks, each with its own `time`, `where` or `every`."""
    private: Names = Field(default=[])
    """Patterns of columns of which only counts and rates leave the engine."""
    profile: Literal["incremental", "full"] = "incremental"
    """`full` measures all history again on every run."""
    sample: Number | None = Field(None, gt=0, le=1)
    """The share of rows that column metrics read. Row counts and rules stay exact."""
    batch_size: int = Field(30, ge=1)
    """Columns to a query."""
    max_segments: int = Field(100, ge=1, le=1000)
    """The largest are kept and the rest pooled."""
    file: FileOptions = Field(default_factory=FileOptions.model_construct)
    """How to read its files."""
    policy: Policy | None = None
    """Decides its status by its score, and not by severities."""
    description: str | None = None
    """Shown in reports and alerts."""
    runbook: str | None = None
    """A link to what to do when it fails."""
    built_by: Deadline | None = None
    """For a dbt model: a successful run must have finished by then."""
    upstream: Names = Field(default=[])
    """The tables that this one is built from."""
    schedule: str | None = None
    """For `serve`: a cron expression in the table's zone, or an interval such as `1h`."""
    paused: bool = False
    """Leaves the table out of runs."""
