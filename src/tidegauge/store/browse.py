"""The read queries of the web app and the report."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, select

from tidegauge.config.project import matches
from tidegauge.config.values import seconds_in
from tidegauge.measure.memory import ROWS
from tidegauge.measure.metrics import METRICS, VALUE_SHARE
from tidegauge.results import (
    SEVERITIES,
    STATUSES,
    ColumnProfile,
    Incident,
    Run,
    Severity,
    Status,
    TableResult,
    revived,
)
from tidegauge.store.history import load_series
from tidegauge.store.incidents import load_incidents
from tidegauge.store.schema import details, incidents, results, runs, schemas, tables

_IS_OPEN = incidents.c.state == "open"
_GRAVITY = case({name: rank for rank, name in enumerate(SEVERITIES)}, value=incidents.c.severity)
_MOST_RESOLVED = 2000
_MANY_TABLES = 50
_RECENT = (
    select(results.c.run_id, results.c.as_of, results.c.status, results.c.score, results.c.bucket)
    .add_columns(results.c.rows, results.c.findings, results.c.error)
    .where(results.c.table_id == bindparam("table"))
    .order_by(results.c.run_id.desc())
)


@dataclass
class TableSummary:
    id: int
    name: str
    status: Status
    score: float | None
    error: str | None
    as_of: datetime
    checked_at: datetime
    newest_row: datetime | None
    age_seconds: float | None
    """How old the newest row was when the table was last checked."""
    open_incidents: int
    owners: list[str]
    tags: list[str]


@dataclass
class TableFilter:
    search: str = ""
    """Words that must all be in the name, owners or tags."""
    status: str = ""
    owner: str = ""
    tag: str = ""

    def keeps(self, table: TableSummary) -> bool:
        text = " ".join((table.name, *table.owners, *table.tags)).casefold()
        return (
            self.status in ("", table.status)
            and self.owner in ("", *table.owners)
            and self.tag in ("", *table.tags)
            and all(word in text for word in self.search.casefold().split())
        )


@dataclass
class PastRun:
    """One table's result in one run."""

    run_id: int
    as_of: datetime
    status: Status
    score: float | None
    bucket: datetime | None
    rows: int | None
    findings: int
    error: str | None


@dataclass
class SchemaVersion:
    as_of: datetime
    columns: dict[str, str]
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    retyped: dict[str, str] = field(default_factory=dict)
    """With the type before."""


def environments(connection: Connection) -> list[str]:
    """`default` first, if it has tables; then the most recently checked."""
    query = select(tables.c.environment).group_by(tables.c.environment)
    names = connection.scalars(query.order_by(func.max(tables.c.checked_at).desc()))
    return sorted(names, key=lambda name: name != "default")


def environment_for(connection: Connection, named: str | None) -> str:
    """The one to show. A dbt project adds its target to the name that its config gives."""
    known = environments(connection)
    if named is None or named in known:
        return named or next(iter(known), "default")
    return next((name for name in known if name.startswith(f"{named}/")), named)


def is_retired(connection: Connection, table_id: int) -> bool:
    return bool(connection.scalar(select(tables.c.retired).filter_by(id=table_id)))


def _watched(environment: str) -> ColumnElement[bool]:
    return (tables.c.environment == environment) & ~tables.c.retired


def list_tables(connection: Connection, environment: str) -> list[TableSummary]:
    """Worst first."""
    counted = select(incidents.c.table_id, func.count()).where(_IS_OPEN)
    opened = {row[0]: row[1] for row in connection.execute(counted.group_by(incidents.c.table_id))}
    found = []
    for row in connection.execute(select(tables).where(_watched(environment))):
        newest = row.newest_row and row.newest_row.replace(tzinfo=ZoneInfo(row.timezone))
        age = newest and max((row.as_of - newest).total_seconds(), 0)
        state = row.status, row.score, row.error, row.as_of, row.checked_at, newest, age
        people = row.ownership["owners"], row.ownership["tags"]
        found.append(TableSummary(row.id, row.name, *state, opened.get(row.id, 0), *people))
    return sorted(found, key=lambda t: (-STATUSES.index(t.status), -t.open_incidents, t.name))


def trends(connection: Connection, table_ids: Sequence[int], most: int) -> dict[int, list[Status]]:
    """The statuses of each table's last runs, oldest first."""
    query = _RECENT.with_only_columns(results.c.status).limit(most)
    return {table: list(connection.scalars(query, {"table": table}))[::-1] for table in table_ids}


def past_runs(connection: Connection, table_id: int, most: int) -> list[PastRun]:
    """Newest first."""
    return [PastRun(*row) for row in connection.execute(_RECENT.limit(most), {"table": table_id})]


def schema_history(connection: Connection, table_id: int) -> list[SchemaVersion]:
    """Newest first."""
    query = select(schemas.c.as_of, schemas.c.columns).where(schemas.c.table_id == table_id)
    rows = connection.execute(query.order_by(schemas.c.id.desc()).limit(100))
    versions = [SchemaVersion(*row) for row in rows]
    for new, old in zip(versions, versions[1:], strict=False):  # noqa: RUF007
        new.added = [name for name in new.columns if name not in old.columns]
        new.removed = [name for name in old.columns if name not in new.columns]
        new.retyped = {n: t for n, t in old.columns.items() if new.columns.get(n, t) != t}
    return versions


def lineage(connection: Connection, table: TableResult) -> dict[str, list[dict[str, Any]]]:
    """The tables it is built from, and those built from it. One that is not checked has no id."""
    environment = select(tables.c.environment).where(tables.c.id == table.id).scalar_subquery()
    query = select(tables.c.id, tables.c.name, tables.c.status, tables.c.upstream)
    query = query.where(tables.c.environment == environment, ~tables.c.retired)
    rows = connection.execute(query.order_by(tables.c.name)).all()
    nodes = {row.id: {"id": row.id, "name": row.name, "status": row.status} for row in rows}
    # A whole name wins: `orders` is not `raw.orders` where both exist.
    exact = {row.name.casefold(): nodes[row.id] for row in rows}
    by_name = {name: nodes[row.id] for row in rows for name in _spellings(row.name)} | exact
    own = _spellings(table.name) - exact.keys() | {table.name.casefold()}
    downstream = [nodes[row.id] for row in rows if own & set(map(str.casefold, row.upstream))]
    unchecked = {"id": None, "status": None}
    upstream = [by_name.get(n.casefold(), unchecked | {"name": n}) for n in table.upstream]
    return {"upstream": upstream, "downstream": downstream}


def _spellings(name: str) -> set[str]:
    parts = name.casefold().split(".")
    return {".".join(parts[first:]) for first in range(len(parts))}


def latest_results(connection: Connection, *where: ColumnElement[bool]) -> list[TableResult]:
    """Without their incidents and series."""
    query = select(details.c.result, tables.c.status).join(tables).where(*where)
    rows = connection.execute(query.order_by(tables.c.name))
    return [revived(TableResult, row.result | {"status": row.status}) for row in rows]


def find_table(connection: Connection, table_id: int) -> TableResult | None:
    return next(iter(latest_results(connection, tables.c.id == table_id)), None)


def find_incident(connection: Connection, incident_id: int) -> Incident | None:
    return next(iter(load_incidents(connection, incidents.c.id == incident_id)), None)


def list_incidents(
    connection: Connection,
    environment: str | None,
    *,
    state: str | None = None,
    severity: Severity | None = None,
    table_ids: Collection[int] | None = None,
    roots: bool = False,
    limit: int,
    offset: int = 0,
) -> tuple[list[Incident], int]:
    """One page, and how many there are. Open ones come first, worst first; then the newest."""
    query = select(incidents.c.id).join(tables)
    if environment:
        query = query.where(tables.c.environment == environment)
    if state:
        query = query.where(incidents.c.state == state)
    if severity:
        query = query.where(incidents.c.severity == severity)
    if table_ids is not None:
        query = query.where(incidents.c.table_id.in_(table_ids))
    if roots:
        causes = incidents.alias()
        opened = select(causes.c.id).where(causes.c.state == "open")
        query = query.where(incidents.c.caused_by.is_(None) | incidents.c.caused_by.not_in(opened))
    total = connection.execute(query.with_only_columns(func.count(incidents.c.id))).scalar_one()
    began = func.coalesce(incidents.c.since, incidents.c.opened_at)
    order = case((_IS_OPEN, _GRAVITY), else_=-1).desc(), began.desc(), incidents.c.id.desc()
    ids = list(connection.scalars(query.order_by(*order).limit(limit).offset(offset)))
    loaded = {i.id: i for i in load_incidents(connection, incidents.c.id.in_(ids))}
    return [loaded[number] for number in ids], total


def related_incidents(connection: Connection, incident: Incident) -> list[Incident]:
    """Its upstream cause, and the incidents that follow from it."""
    related = (incidents.c.caused_by == incident.id) | (incidents.c.id == (incident.caused_by or 0))
    return load_incidents(connection, related, limit=50)


def bucket_sizes(connection: Connection, listed: Sequence[Incident]) -> dict[int, str | None]:
    query = select(tables.c.id, tables.c.every).where(tables.c.id.in_({i.table_id for i in listed}))
    return {row.id: row.every for row in connection.execute(query)}


def open_by_severity(connection: Connection, environment: str) -> Counter[str]:
    query = select(incidents.c.severity).join(tables).where(_IS_OPEN, _watched(environment))
    return Counter(connection.scalars(query))


def latest_run(
    connection: Connection, environment: str, names: Sequence[str] = (), days: int | None = None
) -> Run | None:
    """Each table's latest result as one run, with the incidents of the last `days`."""
    chosen = [_watched(environment)]
    if names:
        rows = connection.execute(select(tables.c.id, tables.c.name).where(*chosen))
        chosen = [tables.c.id.in_([r.id for r in rows if any(matches(r.name, n) for n in names)])]
    if not (found := latest_results(connection, *chosen)):
        return None
    as_of = connection.execute(select(func.max(tables.c.as_of)).where(*chosen)).scalar_one()
    past = [~_IS_OPEN]
    if days is not None:
        ended = func.coalesce(incidents.c.bucket, incidents.c.resolved_at)
        past.append(ended >= as_of.replace(tzinfo=None) - timedelta(days=days))
    by_table = defaultdict(list)
    for incident in load_incidents(connection, *chosen, _IS_OPEN) + load_incidents(
        connection, *chosen, *past, limit=_MOST_RESOLVED
    ):
        by_table[incident.table_id].append(incident)
    for table in found:
        table.incidents = by_table[table.id]
        _add_series(connection, table, many=len(found) > _MANY_TABLES)
    last = select(func.max(runs.c.id)).where(runs.c.environment == environment)
    return Run(as_of, found, environment, connection.scalar(last))


def _add_series(connection: Connection, table: TableResult, many: bool) -> None:
    assert table.id is not None
    if many:
        keys = [ROWS, *(f.series_key for i in table.open_incidents for f in i.findings)]
        loaded = load_series(connection, table.id, keys=keys, most=90 if keys[1:] else 45)
        table.series = [series.compact() for series in loaded]
    else:
        table.series = load_series(connection, table.id)


def profile_at(
    connection: Connection, table: TableResult, bucket: datetime, as_of: datetime | None = None
) -> tuple[int, list[ColumnProfile]] | None:
    """A bucket's rows and statistics, with the columns that the table had at `as_of`."""
    assert table.id is not None
    until = int(bucket.replace(tzinfo=ZoneInfo(table.timezone)).timestamp()) + 1
    loaded = load_series(connection, table.id, most=1, until=until)
    series = [s for s in loaded if s.watch == loaded[0].watch and s.buckets[0].item() == bucket]
    values = {s.key: float(s.values[0]) for s in series if math.isfinite(s.values[0])}
    if ROWS not in values:
        return None
    versions = schema_history(connection, table.id)
    then = next((v for v in versions if as_of and v.as_of <= as_of), None)
    types = then.columns if then else {column.name: column.type for column in table.columns}
    columns = {name: ColumnProfile(name, kind, "other") for name, kind in types.items()}
    for (name, metric, segment), value in values.items():
        if name in columns and segment is None and metric in METRICS:
            columns[name].statistics[metric] = value
        elif name in columns and segment and segment.value and metric == VALUE_SHARE.name:
            columns[name].top_values.append((segment.value, round(value * values[ROWS])))
    return int(values[ROWS]), list(columns.values())


def shortly_after(table: TableResult, incident: Incident, buckets: int) -> int | None:
    """Where the chart of a resolved incident ends, in epoch seconds."""
    if incident.state == "open" or incident.bucket is None:
        return None
    end = incident.bucket.replace(tzinfo=ZoneInfo(table.timezone))
    return int(end.timestamp()) + buckets * seconds_in(table.every or "day")
