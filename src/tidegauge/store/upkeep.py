"""Describes a store, and copies it whole into another."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, Table, func, select

from tidegauge.store.backend import StoreError
from tidegauge.store.database import Store
from tidegauge.store.schema import buckets, incidents, runs, tables
from tidegauge.store.versions import VERSION, all_tables

_BATCH = 500


@dataclass
class Summary:
    location: str
    format: str
    bytes: int
    environments: list[str]
    sources: list[str]
    """Of the tables that are watched."""
    tables: int
    buckets: int
    runs: int
    first_run: datetime | None
    last_run: datetime | None
    incidents: int
    open_incidents: int


def summarise(store: Store) -> Summary:
    with store.reading() as connection:
        span = select(func.min(runs.c.as_of), func.max(runs.c.as_of))
        first, last = connection.execute(span).one()
        return Summary(
            store.location,
            VERSION,
            store.backend.size(connection),
            sorted(connection.scalars(select(tables.c.environment).distinct())),
            sorted(connection.scalars(select(tables.c.source).filter_by(retired=False).distinct())),
            _count(connection, tables),
            _count(connection, buckets),
            _count(connection, runs),
            first,
            last,
            _count(connection, incidents),
            _count(connection, incidents, state="open"),
        )


def _count(connection: Connection, table: Table, **where: str) -> int:
    query = select(func.count()).select_from(table).filter_by(**where)
    return connection.execute(query).scalar_one()


def copy(source: Store, target: Store) -> None:
    """All or nothing, into a store that is empty. Every id stays, and none is given out again."""
    everything = all_tables().sorted_tables
    with source.reading() as old, target.transaction() as new:
        if any(new.execute(table.select().limit(1)).first() for table in everything):
            raise StoreError(
                f"The store at {target.location} is not empty, and stores cannot be merged. "
                "Copy to a new place; on PostgreSQL, ?schema=NAME makes one."
            )
        for table in everything:
            rows = old.execute(table.select().execution_options(yield_per=_BATCH))
            for batch in rows.mappings().partitions():
                new.execute(table.insert(), [dict(row) for row in batch])
            if (key := table.autoincrement_column) is not None:
                highest = old.scalar(select(func.max(key))) or 0
                if last := max(highest, source.backend.last_id(old, table)):
                    target.backend.set_last_id(new, table, last)
