"""Settings of the detector, and the events that it should not learn from."""

from datetime import date, datetime, time
from typing import Literal, Self

from pydantic import Field, model_validator

from tidegauge.config.values import Duration, Model, Names, Number, Share


class Period(Model):
    start: date | datetime = Field(alias="from")
    """A date or a wall-clock time in the table's zone."""
    end: date | datetime | None = Field(None, alias="to")
    """The last day or moment; the first, if left out."""

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.end and _wall_clock(self.end, time.max) < _wall_clock(self.start, time.min):
            raise ValueError(f"the period ends ({self.end}) before it starts ({self.start})")
        return self


def _wall_clock(when: date | datetime, time_of_day: time) -> datetime:
    if isinstance(when, datetime):
        return when.replace(tzinfo=None)
    return datetime.combine(when, time_of_day)


class Event(Period):
    """A known unusual period. It is neither alerted on nor learned from; an outage still shows."""

    name: str = "event"
    """What it is, such as Black Friday."""
    repeat: Literal["yearly", "monthly", "weekly"] | None = None
    """The period comes again this often."""
    tables: Names = Field(default_factory=lambda: ["*"])
    """Names or patterns. All tables if left out."""


class Detection(Model):
    """How a series is judged. Valid at the top, for a table and for each metric."""

    method: Literal["auto", "zscore", "mad", "iqr", "percentile", "change"] = "auto"
    """`auto` learns seasons and trends; the others are the classic formulas."""
    sensitivity: Literal["low", "medium", "high"] = "medium"
    """`high` gives more alerts, `low` fewer."""
    threshold: Number | None = Field(None, gt=0)
    """A number of deviations, in place of `sensitivity`; for a classic method, its own limit."""
    range_scale: float = Field(1, gt=0)
    """Multiplies the width of the expected range."""
    window: int | None = Field(None, ge=1)
    """How many earlier points a classic method compares with."""
    season: Literal["weekday", "hour", "hour_of_week"] | None = None
    """Makes a classic method compare like with like."""
    direction: Literal["both", "up", "down"] = "both"
    """`up` or `down` flags one side only."""
    min_change: Share | None = Field(None, ge=0)
    """The least change from the expected value that counts, as a share of it."""
    max_drop: Share | None = Field(None, ge=0)
    """A fall within this share of the expected value is never flagged."""
    max_rise: Share | None = Field(None, ge=0)
    """A rise within this share of the expected value is never flagged."""
    consecutive: int = Field(1, ge=1, le=100)
    """Flag only once this many buckets in a row are out of range."""
    min_history: int = Field(7, ge=1)
    """How many earlier buckets a verdict needs: at least 3, but for the method `change`."""
    training: Duration | None = None
    """Learn from no more than this much history."""
    exclude: list[Period] = Field(default=[])
    """Periods that are neither judged nor learned from."""

    @model_validator(mode="after")
    def _method_has_enough(self) -> Self:
        if self.method != "change" and self.min_history < 3:
            raise ValueError("min_history must be at least 3, unless the method is change")
        if self.method != "change" and self.window == 1:
            raise ValueError("window must be at least 2, unless the method is change")
        if self.method == "percentile" and not (0 < abs((self.threshold or 2) - 50) < 50):
            raise ValueError("for percentile, threshold is a percentile such as 2 (for 2 and 98)")
        return self
