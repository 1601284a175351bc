"""What people have done about incidents, and what the detector learns from it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from tidegauge.measure.memory import Lesson
from tidegauge.results import Segment, SeriesKey
from tidegauge.store.schema import Instant, Json, Words, incidents, metadata, tables

Verdict = Literal["false_alarm", "real", "new_normal"]
Deed = Literal[Verdict, "acknowledge", "resolve", "accept", "mute", "missed", "reset"]

actions = sa.Table(
    "actions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("number", sa.Integer, nullable=False, index=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("table_id", sa.ForeignKey("tables.id"), nullable=False, index=True),
    # No foreign key, since a lesson outlives its incident.
    sa.Column("incident_id", sa.Integer, index=True),
    sa.Column("note", Words),
    sa.Column("detail", Words),
    sa.Column("at", Instant, nullable=False),
    sa.Column("undone_at", Instant),
    sa.Column("changes", Json, nullable=False),
    sa.Column("baselines", Json, nullable=False),
    sa.Column("lessons", Json, nullable=False),
)


@dataclass
class Action:
    """What a person did about one incident or table."""

    kind: Deed
    table_id: int
    incident_id: int | None = None
    note: str | None = None
    detail: str | None = None
    """What it did, where `kind` does not say it all."""
    number: int = 0
    """Shared by the actions of one command, which are undone together."""
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    undone_at: datetime | None = None
    changes: dict[str, list[Any]] = field(default_factory=dict, metadata={"json": False})
    """The incident's columns, before and after."""
    baselines: dict[str, Any] = field(default_factory=dict, metadata={"json": False})
    """What the next run replaces because of this action."""
    lessons: list[Lesson] = field(default_factory=list, metadata={"json": False})
    id: int | None = field(default=None, metadata={"json": False})


def save_actions(connection: sa.Connection, new: list[Action]) -> None:
    number = (connection.scalar(sa.select(sa.func.max(actions.c.number))) or 0) + 1
    rows = []
    for action in new:
        action.number = number
        flat = [
            [kind, watch, series and [series.column, series.metric, *(series.segment or ())], *span]
            for kind, watch, series, *span in action.lessons
        ]
        rows.append({k: v for k, v in vars(action).items() if k != "id"} | {"lessons": flat})
    if rows:
        connection.execute(actions.insert(), rows)


def load_actions(connection: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Action]:
    """Oldest first. The conditions may speak of `actions` and `tables`."""
    rows = connection.execute(sa.select(actions).join(tables).where(*where).order_by(actions.c.id))
    return [Action(**{**row, "lessons": _read(row["lessons"])}) for row in rows.mappings()]


_NO_END = 2**62
_TAUGHT = (
    sa.select(actions.c.kind, actions.c.lessons, tables.c.timezone)
    .add_columns(incidents.c.state, incidents.c.bucket)
    .join_from(actions, tables)
    .outerjoin(incidents, incidents.c.id == actions.c.incident_id)
    .where(actions.c.table_id == sa.bindparam("table"), actions.c.undone_at.is_(None))
)


def lessons(connection: sa.Connection, table_id: int) -> list[Lesson]:
    found = []
    for row in connection.execute(_TAUGHT, {"table": table_id}):
        for lesson in _read(row.lessons):
            # A real fault stays out of the baseline for as long as its incident goes on.
            if row.kind == "real" and row.bucket:
                end = _NO_END if row.state == "open" else epoch(row.bucket, row.timezone)
                lesson = lesson._replace(last=max(lesson.last, end))
            found.append(lesson)
    return found


def epoch(moment: datetime, zone: str) -> int:
    return int(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp())


def series_key(
    column: str | None, metric: str, by: str | None = None, value: Any = None
) -> SeriesKey:
    return SeriesKey(column, metric, None if by is None else Segment(by, value))


def _read(flat: list[list[Any]]) -> list[Lesson]:
    return [
        Lesson(kind, watch, key and series_key(*key), *span) for kind, watch, key, *span in flat
    ]
