"""What a run reads of a table before checking it, and what it writes afterwards."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from tidegauge.measure.buckets import Buckets
from tidegauge.measure.memory import Memory, TableState, Values, WatchState
from tidegauge.results import UNWATCHED, Run, TableResult, plain
from tidegauge.store import feedback
from tidegauge.store.database import Store
from tidegauge.store.history import load_values, save_watch
from tidegauge.store.incidents import load_incidents, save_incidents
from tidegauge.store.roster import place_of
from tidegauge.store.schema import details, incidents, results, runs, schemas, tables, watches

if TYPE_CHECKING:
    from tidegauge.measure.measured import Measured

_STATE = (
    select(tables.c.id, details.c.state)
    .join(details)
    .where(*(tables.c[key] == bindparam(key) for key in ("environment", "source", "name")))
)
_WATCHES = select(watches.c.digest, watches.c.state).where(watches.c.table_id == bindparam("id"))
_SHOWN = (
    "status",
    "score",
    "error",
    "time",
    "every",
    "timezone",
    "newest_row",
    "ownership",
    "upstream",
)


class TableKey(NamedTuple):
    environment: str
    source: str
    name: str


def recall(store: Store, key: TableKey) -> Memory:
    memory = Memory(key.name)

    def history(watch: str, buckets: Buckets) -> Values:
        with store.reading() as connection:
            return load_values(connection, memory.id or 0, watch, buckets)

    with store.reading() as connection:
        if (row := connection.execute(_STATE, key._asdict()).first()) is None:
            return memory
        memory.id, memory.state, memory.history = row.id, TableState(**row.state), history
        found = connection.execute(_WATCHES, {"id": row.id})
        memory.watches = {watch.digest: WatchState(**watch.state) for watch in found}
        # To stop watching a table is not to accept what was wrong with it.
        dismissed = incidents.c.id.in_(memory.state.followed) & (
            incidents.c.resolution != UNWATCHED
        )
        followed = (incidents.c.state == "open") | dismissed
        for incident in reversed(
            load_incidents(connection, incidents.c.table_id == row.id, followed)
        ):
            (memory.incidents if incident.state == "open" else memory.dismissed).append(incident)
        memory.lessons = feedback.lessons(connection, row.id)
    return memory


def record(
    store: Store,
    run: Run,
    key: TableKey,
    memory: Memory,
    result: TableResult,
    measured: list[Measured],
) -> None:
    """Commits a table's result, history and incidents at once."""
    as_of, state = result.as_of or run.as_of, memory.state
    row: dict[str, Any] = {name: getattr(result, name) for name in _SHOWN}
    row |= {
        "as_of": as_of,
        "checked_at": datetime.now(UTC),
        "place": place_of(store, key.source),
        "retired": state.retired,
        "put_off": state.put_off,
    }
    with store.transaction(one_table=True) as connection:
        if (table_id := memory.id) is None:
            new = connection.execute(tables.insert().returning(tables.c.id), row | key._asdict())
            table_id = new.scalar_one()
        else:
            connection.execute(tables.update().where(tables.c.id == table_id), row)
            connection.execute(details.delete().where(details.c.table_id == table_id))
        result.id = table_id
        if measured and memory.watches.keys() - {one.watch.id for one in measured}:
            connection.execute(
                watches.update().where(watches.c.table_id == table_id), {"active": False}
            )
        for one in measured:
            save_watch(connection, table_id, one, result.series)
        save_incidents(connection, table_id, result.incidents)
        lasting = {(f.key, f.start) for f in result.findings if f.start is not None}
        waived = [
            i
            for i in memory.dismissed
            if not measured or any((f.key, f.start) in lasting for f in i.findings)
        ]
        state.followed = [incident.id for incident in (*result.open_incidents, *waived)]
        summary = plain(replace(result, incidents=[]))
        connection.execute(
            details.insert(), {"table_id": table_id, "state": state, "result": summary}
        )
        line = {
            name: getattr(result, name) for name in ("status", "score", "bucket", "rows", "error")
        }
        line |= {
            "table_id": table_id,
            "run_id": run.id,
            "as_of": as_of,
            "findings": len(result.findings),
        }
        connection.execute(results.insert(), line)
        _note_schema(connection, table_id, as_of, state.columns)


def _note_schema(
    connection: Connection, table_id: int, as_of: datetime, columns: dict[str, str] | None
) -> None:
    newest = (
        select(schemas.c.columns)
        .where(schemas.c.table_id == table_id)
        .order_by(schemas.c.id.desc())
    )
    if columns is not None and connection.scalar(newest.limit(1)) != columns:
        connection.execute(
            schemas.insert(), {"table_id": table_id, "as_of": as_of, "columns": columns}
        )


def start_run(store: Store, run: Run) -> None:
    row = {"environment": run.environment, "as_of": run.as_of, "started_at": datetime.now(UTC)}
    with store.transaction() as connection:
        run.id = connection.execute(runs.insert().returning(runs.c.id), row).scalar_one()


def finish_run(connection: Connection, run: Run) -> None:
    row = {"as_of": run.as_of, "status": run.status, "finished_at": datetime.now(UTC)}
    connection.execute(runs.update().where(runs.c.id == run.id), row)


def mark_monitored(store: Store, run: Run) -> None:
    with store.transaction() as connection:
        row = {"monitored_at": datetime.now(UTC)}
        connection.execute(runs.update().where(runs.c.id == run.id), row)
