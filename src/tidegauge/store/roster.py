"""Which tables are watched: they come, move and go as configs and folders change."""

import os
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, select

from tidegauge.config.project import matches
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.results import UNWATCHED
from tidegauge.store.database import Store
from tidegauge.store.schema import incidents, rosters, schemas, tables

_WAS_READ = tables.c.id.in_(select(schemas.c.table_id))
_IN_USE_FOR = timedelta(days=35)
"""A config that has not run for longer than a monthly schedule keeps no table watched."""


def place_of(store: Store, path: str) -> str | None:
    """A local path as seen from a local store. It stays the same when both move together."""
    if not ((folder := store.backend.folder) and Path(path).anchor == folder.anchor):
        return None
    return os.path.relpath(path, folder)


def name_of(store: Store, config: Path) -> str:
    path = str(config.parent.resolve() / config.name)
    return place_of(store, path) or path


def follow_move(store: Store, source: str) -> None:
    """Carries a source's tables over, if it has moved or been copied along with the store."""
    if (place := place_of(store, source)) is None:
        return
    here = select(tables.c.id).where(tables.c.source == source).exists()
    last = select(tables.c.source).where(tables.c.place == place, ~here)
    with store.reading() as connection:
        old = connection.scalar(last.order_by(tables.c.checked_at.desc()).limit(1))
    if old:
        with store.transaction() as connection:
            connection.execute(tables.update().filter_by(source=old), {"source": source})


def move(store: Store, old: str, new: str) -> int:
    """Gives a source's tables to its new address, and counts them."""
    with store.transaction() as connection:
        rows = connection.execute(select(tables)).all()
        if not (moving := {(row.environment, row.name) for row in rows if row.source == old}):
            hint = suggest(old, {row.source for row in rows})
            raise TidegaugeError(f"The store has no source {old}. {hint}")
        if old == new:
            raise TidegaugeError(f"The store already has it at {new}. Give the new address last.")
        # What runs have begun at the new address is set aside, so that nothing is deleted.
        begun = [r.id for r in rows if r.source == new and (r.environment, r.name) in moving]
        retire(connection, tables.c.id.in_(begun))
        aside = f"{new} (until {datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f})"
        connection.execute(tables.update().where(tables.c.id.in_(begun)), {"source": aside})
        moved = tables.update().filter_by(source=old)
        return connection.execute(moved, {"source": new}).rowcount


def known_tables(store: Store, environment: str, source: str) -> dict[str, bool]:
    """The source's tables in the store, and whether a budget put off some of their checks."""
    query = select(tables.c.name, tables.c.put_off).where(_watched(environment), _WAS_READ)
    with store.reading() as connection:
        return {row.name: row.put_off for row in connection.execute(query.filter_by(source=source))}


def _watched(environment: str) -> ColumnElement[bool]:
    return (tables.c.environment == environment) & ~tables.c.retired


def settle(
    store: Store,
    environment: str,
    config: Path | None,
    selected: Collection[tuple[str, str]],
    now: datetime,
) -> None:
    """Retires what a run of all tables no longer selects. `selected` holds sources and names."""
    sources = {source for source, _ in selected}
    query = select(*tables.c["id", "source", "name", "status"], _WAS_READ.label("was_read"))
    with store.transaction() as connection:
        rows = connection.execute(query.where(_watched(environment))).all()
        ids = {row.id for row in rows if (row.source, row.name) in selected}
        # Names that never led to a table, such as a typo that has since been mended.
        gone = {
            r.id for r in rows if r.source in sources and r.status == "error" and not r.was_read
        }
        if config and ids:
            before, others = _enrol(connection, environment, name_of(store, config), ids)
            gone = (gone | before) - others
        if gone := gone - ids:
            retire(connection, tables.c.id.in_(gone), now=now)


def _enrol(
    connection: Connection, environment: str, config: str, ids: set[int]
) -> tuple[set[int], set[int]]:
    """Notes a config's tables. Gives those of its last run, and those of the other configs."""
    now, before, others = datetime.now(UTC), set[int](), set[int]()
    for row in connection.execute(select(rosters).filter_by(environment=environment)).all():
        # Two teams' containers may each have their config at the same path.
        if own := row.config == config and not ids.isdisjoint(row.table_ids):
            before.update(row.table_ids)
        if own or row.run_at < now - _IN_USE_FOR:
            connection.execute(rosters.delete().filter_by(id=row.id))
        else:
            others.update(row.table_ids)
    roster = {"environment": environment, "config": config, "run_at": now, "table_ids": sorted(ids)}
    connection.execute(rosters.insert(), roster)
    return before, others


def retire_named(
    store: Store, patterns: Sequence[str], source: str | None, environment: str | None
) -> list[str]:
    """Gives the names. A name that several sources or environments have must be narrowed."""
    with store.transaction() as connection:
        rows = connection.execute(select(tables).where(~tables.c.retired)).all()
        if source and source not in (sources := {row.source for row in rows}):
            raise TidegaugeError(f"No watched table is from {source}. {suggest(source, sources)}")
        rows = [
            r for r in rows if source in (None, r.source) and environment in (None, r.environment)
        ]
        chosen: dict[int, str] = {}
        for pattern in patterns:
            if not (found := [row for row in rows if matches(row.name, pattern)]):
                hint = suggest(pattern, (row.name for row in rows))
                raise TidegaugeError(f'No watched table matches "{pattern}". {hint}')
            if len(places := {(row.source, row.environment) for row in found}) > 1:
                flags = (f"\n  --source {s} --environment {e}" for s, e in sorted(places))
                raise TidegaugeError(
                    f'"{pattern}" is in several places. Add one of:{"".join(flags)}'
                )
            chosen |= {row.id: row.name for row in found}
        retire(connection, tables.c.id.in_(chosen))
    return sorted(chosen.values())


def retire(
    connection: Connection, *which: ColumnElement[bool], now: datetime | None = None
) -> None:
    """No run will look at these tables, so none would close their incidents. History stays."""
    connection.execute(tables.update().where(*which), {"retired": True})
    theirs = incidents.c.table_id.in_(select(tables.c.id).where(*which))
    closed = {"state": "resolved", "resolved_at": now or datetime.now(UTC), "resolution": UNWATCHED}
    connection.execute(incidents.update().where(theirs, incidents.c.state == "open"), closed)
