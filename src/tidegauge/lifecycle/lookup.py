"""Finds incidents, tables and what was done about them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, select

from tidegauge.config.project import matches
from tidegauge.config.values import listed
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.measure.moment import parse_as_of
from tidegauge.results import SEVERITIES, Incident, Kind, Severity
from tidegauge.store import Store
from tidegauge.store.feedback import Action, actions, load_actions
from tidegauge.store.incidents import load_incidents
from tidegauge.store.outbox import Sent, load_log, log
from tidegauge.store.schema import incidents, tables

Ids = int | Sequence[int]
LARGEST_ID = 2**31 - 1


def list_incidents(
    store: Store,
    *,
    state: Literal["open", "resolved", "all"] = "open",
    table: str | Sequence[str] = (),
    kind: Kind | None = None,
    min_severity: Severity = "low",
    environment: str | None = None,
) -> list[Incident]:
    """The open ones by severity and then the rest, newest first. Mere repeats are left out."""
    where: list[ColumnElement[bool]] = [
        incidents.c.caused_by.is_(None),
        incidents.c.severity.in_(SEVERITIES[SEVERITIES.index(min_severity) :]),
    ]
    if state != "all":
        where.append(incidents.c.state == state)
    if kind:
        where.append(incidents.c.kind == kind)
    with store.reading() as connection:
        ids = [row.id for row in find_tables(connection, table, environment)]
        found = load_incidents(connection, tables.c.id.in_(ids), *where)
    return sorted(found, key=lambda i: -SEVERITIES.index(i.severity) if i.state == "open" else 1)


def show(store: Store, id: int) -> Incident:
    with store.reading() as connection:
        return find_incidents(connection, id)[0]


def history(store: Store, id: int | None = None) -> list[Action]:
    """What people did about one incident, or about anything. Oldest first."""
    with store.reading() as connection:
        return load_actions(connection, *([] if id is None else [actions.c.incident_id == id]))


def deliveries(
    store: Store, *, days: int = 7, environment: str | None = None, incident: int | None = None
) -> list[Sent]:
    """The messages of the last days, or all that told of one incident. Newest first."""
    where = [] if environment is None else [log.c.environment == environment]
    if incident is None:
        where.append(log.c.at > datetime.now(UTC) - timedelta(days=days))
    with store.reading() as connection:
        found = load_log(connection, *where)
    return [sent for sent in found if incident is None or incident in sent.incidents]


def find_incidents(connection: Connection, ids: Ids) -> list[Incident]:
    wanted = list(dict.fromkeys(listed(ids)))
    possible = [id for id in wanted if 0 < id <= LARGEST_ID]
    found = {i.id: i for i in load_incidents(connection, incidents.c.id.in_(possible))}
    if missing := [id for id in wanted if id not in found]:
        raise TidegaugeError(
            f"There is no incident {missing[0]}. See `tidegauge incidents list --state all`."
        )
    return [found[id] for id in wanted]


def find_tables(
    connection: Connection, patterns: str | Sequence[str], environment: str | None
) -> list[Row[Any]]:
    rows = list(connection.execute(select(tables)))
    if environment is not None:
        known = {row.environment for row in rows}
        if environment not in known:
            hint = suggest(environment, known)
            raise TidegaugeError(f'The store has no environment "{environment}". {hint}')
        rows = [row for row in rows if row.environment == environment]
    for pattern in (patterns := listed(patterns)):
        if not any(matches(row.name, pattern) for row in rows):
            hint = suggest(pattern, (row.name for row in rows))
            raise TidegaugeError(f'No stored table matches "{pattern}". {hint}')
    return [row for row in rows if not patterns or any(matches(row.name, p) for p in patterns)]


def parse_moment(given: datetime | date | str) -> datetime:
    try:
        if isinstance(moment := parse_as_of(given), datetime):
            return moment
    except TidegaugeError:
        pass
    raise TidegaugeError(f'"{given}" is not a date. Write it like 2026-02-17 or 2026-02-17T06:00.')
