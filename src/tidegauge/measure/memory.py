"""What earlier runs know of a table. The store fills it and saves it; without one it is blank."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tidegauge.measure.buckets import DAY, Buckets, Floats
from tidegauge.results import FindingKey, Incident, SeriesKey

ROWS = SeriesKey(None, "row_count")
Values = dict[SeriesKey, Floats]
"""Series over the same buckets. NaN is unknown."""


class Lesson(NamedTuple):
    """What feedback teaches the detector about the buckets that start from `first` to `last`."""

    kind: Literal["trust", "distrust", "restart"]
    watch: str | None
    """None for every watch of the table."""
    series: SeriesKey | None
    """None for every series."""
    first: int
    last: int


@dataclass
class WatchState:
    """Times are epoch seconds."""

    measured_at: float | None = None
    measured_since: int | None = None
    needed_since: int | None = None
    """Where the window starts. Older buckets may be pruned."""
    complete_at: float | None = None
    """When the columns were last measured too; a budget can put them off."""
    judged_until: int | None = None
    audited_at: float = 0
    first_row: int | None = None
    parts: dict[str, str] | None = None
    version: str | None = None
    one_row_in: int = 1
    traits: dict[str, dict[str, Any]] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)
    """A digest of each monitor's SQL."""
    lateness: dict[str, float] = field(default_factory=dict)
    rewritten_before: int | None = None
    maturing: dict[str, int] = field(default_factory=dict)
    """By column, the weight of evidence that its values change as rows age."""
    settles: float = 0
    reference: dict[str, float] = field(default_factory=dict)
    """The last sound snapshot."""


@dataclass
class TableState:
    as_of: float | None = None
    time: str | None = None
    """The time column that was found; empty if there is none."""
    stand_ins: list[str] = field(default_factory=list)
    """Columns that came while others were missing, as in a rename that may be undone."""
    forms: dict[str, str] = field(default_factory=dict)
    rhythms: dict[str, dict[str, Any]] = field(default_factory=dict)
    baseline: dict[str, str] | None = None
    """The accepted columns and their types."""
    columns: dict[str, str] | None = None
    """The columns at the last run."""
    declared: list[str] = field(default_factory=list)
    """The names in `accept_columns` at the last run."""
    followed: list[int] = field(default_factory=list)
    """The incidents that were open at the last run, or dismissed while their fault lasts."""
    put_off: bool = False
    retired: bool = False


@dataclass
class Memory:
    identity: str
    """The environment, source and table."""
    id: int | None = None
    state: TableState = field(default_factory=TableState)
    watches: dict[str, WatchState] = field(default_factory=dict)
    incidents: list[Incident] = field(default_factory=list)
    """The open ones."""
    dismissed: list[Incident] = field(default_factory=list)
    """Those that a person has resolved since a run last saw their fault."""
    lessons: list[Lesson] = field(default_factory=list)
    history: Callable[[str, Buckets], Values] = lambda watch, buckets: {}

    def for_replay(self) -> Memory:
        """What was measured and taught, without what was concluded."""
        return Memory(self.identity, lessons=self.lessons, history=self.history)

    def rewind(self, now: float) -> None:
        """Has everything measured again, after a run whose clock was ahead."""
        self.state.rhythms.clear()
        for state in self.watches.values():
            state.measured_at = state.complete_at = state.version = None
            state.audited_at = min(state.audited_at, now)
            state.judged_until = state.judged_until and min(state.judged_until, int(now) - DAY)

    @property
    def open_keys(self) -> set[FindingKey]:
        return {finding.key for incident in self.incidents for finding in incident.findings}

    @property
    def dismissed_keys(self) -> set[FindingKey]:
        return {finding.key for incident in self.dismissed for finding in incident.findings}


def repeated_lateness(seen: dict[str, float], since: float) -> float:
    """The lateness reached on three occasions, so that one backfill teaches nothing.

    `seen` is keyed by the time of each occasion, and forgets those before `since`.
    """
    for old in [moment for moment in seen if float(moment) < since]:
        del seen[old]
    return sorted(seen.values())[-3] if len(seen) >= 3 else 0
