"""What dbt did and what its project holds: invocations, their results, and the catalogue."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import sqlalchemy as sa

from tidegauge.store.roster import retire
from tidegauge.store.schema import Json, Words, metadata, tables

if TYPE_CHECKING:
    from tidegauge.store import Store

WATCH = "dbt"
"""The watch of the findings that come from dbt's results."""
FAILED = ("error", "fail", "warn", "runtime error", "partial success")
NOT_RUN = ("skipped", "no-op")
BUILDS = ("model", "seed", "snapshot")
CHECK = "tidegauge"
"""For one of our own runs, the invocation's command and the prefix of its results' nodes."""
_LOCK = "dbt artifacts"

invocations = sa.Table(
    "dbt_invocations",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("command", sa.Text, nullable=False),
    sa.Column("environment", sa.Text, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.UniqueConstraint("key", "command", name="dbt_invocations_once"),
)
results = sa.Table(
    "dbt_results",
    metadata,
    sa.Column("invocation_id", sa.ForeignKey(invocations.c.id), primary_key=True),
    sa.Column("node", sa.Text, primary_key=True, index=True),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("seconds", sa.Double),
    sa.Column("rows", sa.BigInteger),
    sa.Column("failures", sa.BigInteger),
    sa.Column("full_refresh", sa.Boolean, nullable=False),
    sa.Column("finished", sa.Double, nullable=False),
    sa.Column("message", Words),
    sa.Column("details", Json, nullable=False),
)
catalogues = sa.Table(
    "dbt_catalogues",
    metadata,
    sa.Column("environment", sa.Text, primary_key=True),
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("assets", Json, nullable=False),
)


class Result(NamedTuple):
    """One node in one invocation. Times are epoch seconds."""

    node: str
    invocation: str
    at: float
    status: str
    seconds: float | None
    rows: int | None
    failures: int | None
    full_refresh: bool
    finished: float
    message: str | None
    details: dict[str, Any]


class Invocation(NamedTuple):
    key: str
    command: str
    at: float
    results: list[Result]


class Asset(NamedTuple):
    """A model, source, seed, snapshot, exposure or test, as the newest manifest has it."""

    id: str
    key: str
    type: str
    subject: str | None
    """For a test, the id of the asset that it is about."""
    parents: list[str]
    description: str
    owners: list[str]
    tags: list[str]
    details: dict[str, Any]


_KEPT = [name for name in Result._fields if name in results.c]


def record(store: Store, environment: str, invocation: Invocation) -> None:
    """Does nothing if it is already recorded."""
    identity = {"key": invocation.key, "command": invocation.command}
    with store.lock(_LOCK), store.transaction() as connection:
        if connection.scalar(sa.select(invocations.c.id).filter_by(**identity)):
            return
        row = identity | {"environment": environment, "at": invocation.at}
        number = connection.scalar(invocations.insert().values(row).returning(invocations.c.id))
        rows = {
            result.node: {"invocation_id": number} | {name: getattr(result, name) for name in _KEPT}
            for result in invocation.results
        }
        if rows:
            connection.execute(results.insert(), list(rows.values()))


def history(
    store: Store,
    environment: str,
    *,
    kinds: Sequence[str] = (),
    last: int | None = None,
    since: float | None = None,
    invocation: str | None = None,
    ran: bool = False,
    brief: bool = False,
) -> dict[str, list[Result]]:
    """Each node's results, oldest first.

    `kinds` are what node ids start with, `last` limits each node's results, `ran` leaves out the
    skipped ones, and `brief` their details.
    """
    source = {"invocation": invocations.c.key, "at": invocations.c.at}
    shown = [name for name in Result._fields if not (brief and name == "details")]
    newest_first = invocations.c.at.desc(), invocations.c.id.desc()
    age = sa.func.row_number().over(partition_by=results.c.node, order_by=newest_first)
    columns = (source[name] if name in source else results.c[name] for name in shown)
    query = sa.select(*columns, age.label("age")).join_from(results, invocations)
    query = query.where(invocations.c.environment == environment)
    if kinds:
        query = query.where(sa.or_(*(results.c.node.startswith(f"{kind}.") for kind in kinds)))
    if since is not None:
        query = query.where(invocations.c.at >= since)
    if invocation:
        query = query.where(invocations.c.key == invocation)
    if ran:
        query = query.where(results.c.status.not_in(NOT_RUN))
    ranked = query.subquery()
    query = sa.select(*list(ranked.c)[:-1]).order_by(ranked.c.age.desc())
    found = defaultdict(list)
    rest: list[Any] = [{}] if brief else []
    with store.reading() as connection:
        for row in connection.execute(query.where(ranked.c.age <= last) if last else query):
            found[row[0]].append(Result(*row, *rest))
    return dict(found)


def last_invocation(
    store: Store, environment: str, *, until: float | None = None, key: str | None = None
) -> str | None:
    """The id of dbt's newest invocation that fits."""
    query = sa.select(invocations.c.key).order_by(invocations.c.at.desc()).limit(1)
    query = query.where(invocations.c.environment == environment, invocations.c.command != CHECK)
    if until is not None:
        query = query.where(invocations.c.at <= until)
    with store.reading() as connection:
        found: str | None = connection.scalar(query.filter_by(key=key) if key else query)
    return found


def save_catalogue(
    store: Store,
    environment: str,
    project: str,
    version: str,
    assets: Callable[[], list[Asset]],
    now: datetime,
) -> None:
    """Replaces the project's catalogue, unless this version is the stored one."""
    identity = {"environment": environment, "project": project}
    with store.lock(_LOCK), store.transaction() as connection:
        if connection.scalar(sa.select(catalogues.c.version).filter_by(**identity)) != version:
            before = _table_names(connection, environment)
            connection.execute(catalogues.delete().filter_by(**identity))
            content = {"version": version, "assets": list(map(list, assets()))}
            connection.execute(catalogues.insert(), identity | content)
            gone = tables.c.name.in_(before - _table_names(connection, environment))
            retire(connection, tables.c.environment == environment, gone, now=now)


def _table_names(connection: sa.Connection, environment: str) -> set[str]:
    return {one.key for one in _assets(connection, environment) if one.type in (*BUILDS, "source")}


def _assets(connection: sa.Connection, environment: str) -> list[Asset]:
    stored = connection.scalars(sa.select(catalogues.c.assets).filter_by(environment=environment))
    return [Asset(*fields) for assets in stored for fields in assets]


def catalogue(store: Store, environment: str) -> dict[str, Asset]:
    """By id, over all the projects of an environment."""
    with store.reading() as connection:
        return {asset.id: asset for asset in _assets(connection, environment)}


def is_troubled(store: Store, environment: str, name: str) -> bool:
    """Whether the last check of this table found anything."""
    query = sa.select(tables.c.id).filter_by(environment=environment, name=name)
    with store.reading() as connection:
        return connection.scalar(query.where(tables.c.status.in_(FAILED))) is not None


def environments(store: Store) -> list[str]:
    with store.reading() as connection:
        return sorted(set(connection.scalars(sa.select(catalogues.c.environment))))


def prune(connection: sa.Connection, before: float, environment: str) -> None:
    """Deletes older invocations."""
    old = (invocations.c.at < before) & (invocations.c.environment == environment)
    connection.execute(
        results.delete().where(results.c.invocation_id.in_(sa.select(invocations.c.id).where(old)))
    )
    connection.execute(invocations.delete().where(old))
