"""Where alerts go, and how often. Each channel's own settings are in its module."""

import re
from datetime import time, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from tidegauge.config.values import Model, Names, OneOrMany, parse_duration
from tidegauge.errors import suggest
from tidegauge.results import Kind, Severity

_RUNS = re.compile(r"(?:every )?([1-9]\d{0,5}) (?:failed )?runs?")


def reminder_gap(remind: str) -> int | timedelta | None:
    """What must pass between two alerts of one incident: runs, time, or None for no reminder."""
    text = remind.strip().lower()
    if text == "never":
        return None
    if text in ("always", "every run"):
        return 1
    if match := _RUNS.fullmatch(text):
        return int(match[1])
    try:
        return parse_duration(text) or 1
    except ValueError:
        raise ValueError(
            f'"{remind}" does not say when to remind. Write never, every run, 3 runs or 24h'
        ) from None


def _check_remind(value: Any) -> str:
    text = "never" if value is False else str(value)
    reminder_gap(text)
    return text


Remind = Annotated[str, BeforeValidator(_check_remind)]
"""`never`, `every run`, a number of failed runs such as `3 runs`, or an interval such as `24h`."""


class Selection(Model):
    """Picks incidents. An empty list does not count."""

    tables: Names = Field(default=[])
    """Names or patterns."""
    tags: Names = Field(default=[])
    """The table's or the failing test's."""
    owners: Names = Field(default=[])
    """The table's or the failing test's."""
    kinds: OneOrMany[Kind | Literal["error"]] = Field(default=[])
    """`error` is a check that could not run."""
    severities: OneOrMany[Severity] = Field(default=[])
    """Only these severities."""


class Route(Selection):
    """A channel, and the incidents that it hears of: those that meet every condition given.

    The channel is one more key: slack, teams, google_chat, email, pagerduty, servicenow, jira
    or webhook.
    """

    model_config = ConfigDict(extra="allow")

    name: str | None = None
    """What a table's `channel` calls this route."""
    min_severity: Severity = "low"
    """Leaves out less severe incidents."""
    exclude: Selection = Field(default_factory=Selection)
    """Leaves out the incidents that meet any of these conditions."""
    remind: Remind = "never"
    """`never`, `every run`, a number of failed runs such as `3 runs`, or an interval: `24h`."""
    group_by: Literal["alert", "table"] = "alert"
    """`table` gives one message a table."""
    group_alerts_threshold: int | None = Field(None, ge=1)
    """From this many messages on, one summary goes instead. Each channel has its own default."""
    digest: time | None = None
    """Send one digest a day and no single alerts: `daily`, or a time such as `09:00`."""
    notify_success: bool = False
    """Also say when a run found nothing wrong."""

    @field_validator("digest", mode="before", json_schema_input_type=str | bool | None)
    @classmethod
    def _digest(cls, value: Any) -> Any:
        if value is None or value is False:
            return None
        if value is True or value == "daily":
            return time()
        try:
            return time.fromisoformat(str(value).zfill(5)).replace(tzinfo=None)
        except ValueError:
            raise ValueError(f'"{value}" is not a time of day. Write daily or "09:00"') from None

    @model_validator(mode="after")
    def _one_channel(self) -> Self:
        keys = list(self.model_extra or {})
        if not keys:
            raise ValueError("this route has no channel. Add one, such as slack: ${SLACK_WEBHOOK}")
        if len(keys) > 1:
            hints = (suggest(key, type(self).model_fields, limit=0) for key in keys)
            hint = next((h for h in hints if h.startswith("Did")), "")
            raise ValueError(
                f"a route has one channel, and this has {' and '.join(keys)}. "
                + (hint or "Give each channel its own route, with its settings nested under it")
            )
        return self

    @property
    def channel(self) -> tuple[str, Any]:
        """The channel's name, and its settings as written."""
        return next(iter((self.model_extra or {}).items()))

    def __repr_args__(self) -> Any:
        # A channel's settings are credentials.
        hidden = self.model_extra or {}
        return [(key, "***" if key in hidden else value) for key, value in super().__repr_args__()]


class AlertSettings(Model):
    """The top-level keys about alerts."""

    alerts: OneOrMany[Route] = Field(default=[])
    """The routes. An incident goes to every one whose conditions it meets."""
    pilot: bool = False
    """`monitor` records incidents and sends nothing."""
    heartbeat: str | None = Field(None, repr=False)
    """A URL that `monitor` requests after each run whose alerts were all delivered."""
    app_url: str | None = None
    """Where `tidegauge serve` is reached. Alerts link to their incident there."""
    report_url: str | None = None
    """Where the report is published. Alerts link to it when there is no `app_url`."""
