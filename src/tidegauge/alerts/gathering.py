"""Reads from the store how things stand, whichever command made them so."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from functools import cache
from threading import Lock

from sqlalchemy import Connection, select

from tidegauge.alerts.message import Message
from tidegauge.alerts.problems import Problem
from tidegauge.render.charts import png, series_spec
from tidegauge.results import Ownership, Run, TableResult
from tidegauge.store import Store
from tidegauge.store.history import load_series
from tidegauge.store.incidents import load_incidents
from tidegauge.store.schema import incidents, tables


def stored_tables(connection: Connection, environment: str) -> list[TableResult]:
    return [
        TableResult(
            row.name,
            row.status,
            every=row.every,
            error=row.error,
            timezone=row.timezone,
            ownership=Ownership(**row.ownership),
            id=row.id,
        )
        for row in connection.execute(select(tables).where(tables.c.environment == environment))
    ]


def gather(
    connection: Connection,
    run: Run,
    stored: list[TableResult],
    told: Collection[str],
    since: datetime,
    everywhere: bool,
) -> list[Problem]:
    """The open incidents, those resolved `since`, and those whose subjects are in `told`."""
    by_id = {table.id: table for table in stored}
    # A dry run's tables, and those that failed early, come without their ids.
    unplaced = {table.name for table in run.tables if table.id is None}
    checked = {table.id for table in run.tables} | {t.id for t in stored if t.name in unplaced}
    ids = [int(subject.partition(":")[2]) for subject in told if subject.startswith("incident:")]
    muting = incidents.c.muted_until > run.as_of
    current = (incidents.c.state == "open") | (incidents.c.resolved_at >= since) | muting
    current &= ~incidents.c.historical
    current &= incidents.c.table_id.in_(by_id if everywhere else checked - {None})
    found = load_incidents(connection, current | incidents.c.id.in_(ids))[::-1]
    # A fault that comes and goes would escape a mute with each new incident.
    mutes = {(i.table_id, i.lead.key): i.muted_until for i in found if i.muted_until}
    retired = set(connection.scalars(select(tables.c.id).where(tables.c.retired))) - checked
    ended = (Problem(replace(t, status="pass"), checked=False) for t in stored if t.id in retired)
    names = {table.name for table in run.tables}
    return [one for one in ended if one.subject in told and one.table.name not in names] + [
        Problem(
            by_id[incident.table_id],
            replace(incident, muted_until=mutes.get((incident.table_id, incident.lead.key))),
            checked=incident.table_id in checked,
        )
        for incident in found
    ]


class Charts:
    """Draws each incident's leading series once, for however many channels."""

    def __init__(self, store: Store, problems: Iterable[Problem]) -> None:
        self._store, self._lock = store, Lock()
        self._incidents = {p.incident.id: p.incident for p in problems if p.incident}
        self._drawn = cache(self._draw)

    def __call__(self, message: Message) -> bytes | None:
        with self._lock:
            return self._drawn(message.incident) if message.incident in self._incidents else None

    def _draw(self, id: int) -> bytes | None:
        incident = self._incidents[id]
        lead = next((finding for finding in incident.findings if finding.start is not None), None)
        if lead is None or incident.table_id is None:
            return None
        with self._store.reading() as connection:
            found = load_series(
                connection, incident.table_id, watch=lead.watch, keys=[lead.series_key], most=90
            )
        try:
            return png(series_spec(found[0])) if found else None
        except ValueError, RuntimeError:  # The alert matters more than its picture.
            return None
