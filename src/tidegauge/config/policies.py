"""The part of a table's entry that the web app edits: what is watched, how, and who hears."""

from typing import Any, Literal, Self

from pydantic import Field

from tidegauge.config.load import validated
from tidegauge.config.project import Config
from tidegauge.config.table import TableSettings
from tidegauge.config.values import Model, Names, listed
from tidegauge.errors import TidegaugeError
from tidegauge.results import Severity, Strength

_SCORING = ("success", "warning", "min_strength")
_LISTS = ("include_columns", "include_metrics")


class TablePolicy(Model):
    """A setting that is left out or null is inherited."""

    include_columns: Names | None = None
    """The columns to watch: names or patterns."""
    include_metrics: Names | None = None
    """The column metrics to watch."""
    sensitivity: Literal["low", "medium", "high"] | None = None
    min_history: int | None = Field(None, ge=3)
    """How many earlier buckets a verdict needs."""
    success: float | None = Field(None, ge=0, le=100)
    """The least score that passes."""
    warning: float | None = Field(None, ge=0, le=100)
    """The least score that only warns."""
    min_strength: Strength | None = None
    """Weaker anomalies count as passed."""
    schedule: str | None = None
    """A cron expression in the table's zone, or an interval such as `1h`."""
    severity: Severity | None = None
    channel: str | None = None
    """The name of an alert route, or a Slack channel."""
    remind: str | None = None
    """`never`, `every run`, `3 runs`, or an interval such as `24h`."""
    paused: bool | None = None

    @classmethod
    def of(cls, entry: dict[str, Any]) -> Self:
        """The settings as an entry writes them. One that holds a variable is left out."""
        values = entry | (entry.get("policy") or {})
        own = {k: values[k] for k in cls.model_fields if values.get(k) is not None}
        own = {k: listed(v) if k in _LISTS else v for k, v in own.items() if "${" not in str(v)}
        if "remind" in own:
            own["remind"] = "never" if own["remind"] is False else str(own["remind"])
        return validated(cls, own)

    def changes(self, entry: dict[str, Any]) -> dict[str, Any]:
        """The keys of the entry that must change to say this. None removes a key."""
        if "${" in self.model_dump_json():
            raise TidegaugeError("Variables can only be added by editing the config itself.")
        old, new = self.of(entry).model_dump(), self.model_dump()
        changes = {k: _tidy(v) for k, v in new.items() if _tidy(v) != _tidy(old[k])}
        if scoring := {key: changes.pop(key) for key in _SCORING if key in changes}:
            scoring = (entry.get("policy") or {}) | scoring
            changes["policy"] = {k: v for k, v in scoring.items() if v is not None} or None
        return changes


def with_changes(config: Config, table: str, changes: dict[str, Any]) -> Config:
    """The config as it would be after these changes to a table's entry."""
    old = config.tables.get(table) or TableSettings()
    kept = {key: getattr(old, key) for key in old.model_fields_set if key not in changes}
    entry = validated(TableSettings, changes).model_copy(update=kept)
    tables = config.tables or {"*": TableSettings()}
    return config.model_copy(update={"tables": tables | {table: entry}})


def _tidy(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
