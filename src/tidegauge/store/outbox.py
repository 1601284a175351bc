"""What each destination was last told, and the alerts that still wait for it."""

import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from uuid import uuid4

import sqlalchemy as sa

from tidegauge.results import Severity
from tidegauge.store import Store
from tidegauge.store.schema import Instant, Json, Words, metadata

KEPT = timedelta(days=90)

topics = sa.Table(
    "alert_topics",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("environment", sa.Text, nullable=False),
    sa.Column("destination", sa.String(32), nullable=False, index=True),
    sa.Column("subject", Words, nullable=False),
    sa.Column("severity", sa.Text, nullable=False),
    sa.Column("told_at", sa.Double, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("runs", sa.Integer, nullable=False),
    sa.Column("extent", sa.Double, nullable=False),
    sa.Column("thread", sa.String(32)),
    sa.Column("reference", sa.Text),
)
outbox = sa.Table(
    "alert_outbox",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("id", sa.String(32), nullable=False, unique=True),
    sa.Column("environment", sa.Text, nullable=False),
    sa.Column("destination", sa.String(32), nullable=False, index=True),
    sa.Column("topic", sa.String(32)),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("queued_at", sa.Double, nullable=False),
    sa.Column("batch", sa.String(32)),
    sa.Column("not_before", sa.Double),
)
log = sa.Table(
    "alert_log",
    metadata,
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("environment", sa.Text, nullable=False),
    sa.Column("destination", sa.String(32), nullable=False),
    sa.Column("at", Instant, nullable=False, index=True),
    sa.Column("name", Words, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("about", sa.Text, nullable=False),
    sa.Column("incidents", Json, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("detail", Words),
)


def new_id() -> str:
    return uuid4().hex


@dataclass
class Topic:
    """One problem as one destination knows it. A relapse is a new topic."""

    subject: str
    severity: Severity
    told_at: float
    state: Literal["open", "closing", "closed"] = "open"
    """`closing` while the word that it is resolved waits in the outbox."""
    runs: int = 0
    """Failed runs since `told_at`."""
    extent: float = 0
    """The largest share of rows that it was told to affect."""
    thread: str | None = None
    reference: str | None = None
    id: str = field(default_factory=new_id)


@dataclass
class Entry:
    """One alert that waits."""

    message: dict[str, Any]
    topic: Topic | None = None
    batch: str | None = None
    """The id of the message that it was first tried in, and stays in."""
    not_before: float | None = None
    queued_at: float = field(default_factory=time.time)
    id: str = field(default_factory=new_id)


@dataclass
class Sent:
    """What became of one message, for people to look up."""

    destination: str
    event: str
    about: str
    incidents: list[int]
    status: Literal["sent", "failed", "waiting"]
    detail: str | None = None
    at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def incident(self) -> int | None:
        return self.incidents[0] if len(self.incidents) == 1 else None


def load_log(connection: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Sent]:
    """Newest first."""
    rows = connection.execute(sa.select(log).where(*where).order_by(log.c.position.desc()))
    return [Sent(r.name, r.event, r.about, r.incidents, r.status, r.detail, r.at) for r in rows]


def open_subjects(connection: sa.Connection, environment: str, prefix: str) -> set[str]:
    """Those that some destination takes for open."""
    query = sa.select(topics.c.subject).filter_by(environment=environment, state="open")
    return {subject for subject in connection.scalars(query) if subject.startswith(prefix)}


class Outbox:
    """One destination's share. It is read once, so hold the store's lock on alerts throughout."""

    def __init__(self, store: Store, environment: str, destination: str) -> None:
        self._store = store
        self._owner = {"environment": environment, "destination": destination}
        with store.transaction() as connection:
            self._saved = {row["id"]: row for row in self._read(connection, topics, "told_at")}
            rows = self._read(connection, outbox, "position")
        by_id = {id: Topic(**row) for id, row in self._saved.items()}
        self.topics = list(by_id.values())
        self.entries = [
            Entry(json.loads(row.pop("message")), by_id.get(row.pop("topic")), **row)
            for row in rows
        ]

    def queue(self, entries: Sequence[Entry], now: float) -> None:
        """Adds entries, at once with the changes to `topics` that they tell of."""
        rows = [
            vars(entry)
            | self._owner
            | {"message": json.dumps(entry.message), "topic": entry.topic and entry.topic.id}
            for entry in entries
        ]
        with self._store.transaction() as connection:
            self._save(connection, self.topics)
            if rows:
                connection.execute(outbox.insert(), rows)
            over = (topics.c.state == "closed") & (topics.c.told_at < now - KEPT.total_seconds())
            connection.execute(topics.delete().filter_by(**self._owner).where(over))
        self.entries += entries

    def update(self, entries: Sequence[Entry]) -> None:
        """Saves how these entries and their topics now stand."""
        rows = [{"key": e.id, "batch": e.batch, "not_before": e.not_before} for e in entries]
        with self._store.transaction() as connection:
            connection.execute(outbox.update().where(outbox.c.id == sa.bindparam("key")), rows)
            self._save(connection, [entry.topic for entry in entries if entry.topic])

    def remove(self, entries: Sequence[Entry], changed: Collection[Topic]) -> None:
        with self._store.transaction() as connection:
            rows = [{"key": entry.id} for entry in entries]
            connection.execute(outbox.delete().where(outbox.c.id == sa.bindparam("key")), rows)
            self._save(connection, changed)
        gone = {entry.id for entry in entries}
        self.entries = [entry for entry in self.entries if entry.id not in gone]

    def note(self, outcomes: Sequence[Sent]) -> None:
        """Logs a run's messages, in place of those that were waiting."""
        rows = [vars(sent) | {"name": sent.destination} | self._owner for sent in outcomes]
        stale = (log.c.status == "waiting") | (log.c.at < datetime.now(UTC) - KEPT)
        with self._store.transaction() as connection:
            connection.execute(log.delete().filter_by(**self._owner).where(stale))
            if rows:
                connection.execute(log.insert(), rows)

    def _read(self, connection: sa.Connection, table: sa.Table, order: str) -> list[dict[str, Any]]:
        columns = (c for c in table.c if c.name not in (*self._owner, "position"))
        query = sa.select(*columns).filter_by(**self._owner).order_by(table.c[order])
        return [dict(row) for row in connection.execute(query).mappings()]

    def _save(self, connection: sa.Connection, some: Collection[Topic]) -> None:
        rows = {t.id: dict(vars(t)) for t in some if vars(t) != self._saved.get(t.id)}
        if new := [row | self._owner for id, row in rows.items() if id not in self._saved]:
            connection.execute(topics.insert(), new)
        if old := [row | {"key": id} for id, row in rows.items() if id in self._saved]:
            connection.execute(topics.update().where(topics.c.id == sa.bindparam("key")), old)
        self._saved |= rows
