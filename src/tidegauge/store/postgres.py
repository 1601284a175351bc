"""A store in a schema of its own in PostgreSQL."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, func, select
from sqlalchemy.exc import SQLAlchemyError

from tidegauge.config.sources import Source
from tidegauge.engines.address import Address
from tidegauge.errors import import_extra
from tidegauge.store.backend import Backend, StoreError, lock_key

SCHEMA = "tidegauge"
_SETTINGS = {
    # The server frees the locks of a machine that vanished within a minute, not two hours.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    # A run may wait for another, and holds a lock on an idle connection while it scans.
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_session_timeout": "0",
    "default_transaction_isolation": "read committed",
}
_SET = (
    "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) given(name, value) "
    "WHERE current_setting(name, true) IS NOT NULL"
)


class Postgres(Backend):
    def __init__(self, url: str) -> None:
        import_extra("psycopg", "postgres")
        address = Address.of(Source(url=url))
        database = address.part(0, "dbname")
        self.schema = address.part(1, "schema") or SCHEMA
        if not re.fullmatch("[a-z_][a-z0-9_]{0,62}", self.schema):
            raise StoreError("Name the store's schema with lower-case letters, digits and _.")
        self.location = address.identity("postgresql", 5432, database)
        self.location += "" if self.schema == SCHEMA else f"?schema={self.schema}"
        login = address.user, address.password, address.host or None, address.port, database
        options = {"connect_timeout": 30, "application_name": "tidegauge"} | address.options
        self.engine = create_engine(
            URL.create("postgresql+psycopg", *login),
            connect_args=options | {"client_encoding": "utf8"},
            max_overflow=-1,
            pool_pre_ping=True,
            use_native_hstore=False,
        )
        event.listen(self.engine, "connect", self._configure, insert=True)
        self._thread = threading.local()

    def _configure(self, connection: Any, _: object) -> None:
        settings = _SETTINGS | {"search_path": f'"{self.schema}"'}
        connection.execute(_SET, [list(settings), list(settings.values())])
        connection.commit()

    def exists(self) -> bool:
        # By its name, so that a missing grant is not taken for a missing store.
        version = func.to_regclass(f'"{self.schema}".tidegauge_version')
        with self.reading() as connection:
            return connection.scalar(select(version)) is not None

    def prepare(self) -> None:
        """Asks first, since even CREATE SCHEMA IF NOT EXISTS needs a grant."""
        with self.transaction() as connection:
            query = "SELECT 1 FROM pg_namespace WHERE nspname = %s"
            if not connection.exec_driver_sql(query, (self.schema,)).scalar():
                connection.exec_driver_sql(f'CREATE SCHEMA "{self.schema}"')

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """That of this thread's lock, if free, so that work whose lock is lost cannot commit."""
        held: Connection | None = getattr(self._thread, "connection", None)
        if held is None or held.in_transaction():
            with self.engine.connect() as connection:
                yield connection
        elif held.invalidated:
            raise ConnectionError("the connection that held its lock was lost")
        else:
            yield held

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connection() as connection, connection.begin():
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield connection

    @contextmanager
    def transaction(self, one_table: bool = False) -> Iterator[Connection]:
        # Writers that span tables could deadlock, so they take turns.
        take = func.pg_advisory_xact_lock_shared if one_table else func.pg_advisory_xact_lock
        with self._connection() as connection, connection.begin():
            connection.execute(select(take(self._key(""))))
            yield connection

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        outer = getattr(self._thread, "connection", None)
        with self._connection() as connection:
            with connection.begin():
                connection.execute(select(func.pg_advisory_lock(self._key(name))))
            self._thread.connection = connection
            try:
                yield
            finally:
                self._thread.connection = outer
                if not connection.invalidated:
                    # A connection that is lost has given up its locks.
                    with suppress(SQLAlchemyError), connection.begin():
                        connection.execute(select(func.pg_advisory_unlock(self._key(name))))

    def _key(self, name: str) -> int:
        return int(lock_key(f"{self.schema} {name}"), 16)

    def size(self, connection: Connection) -> int:
        query = (
            "SELECT sum(pg_total_relation_size(oid)) FROM pg_class "
            "WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace"
        )
        return int(connection.exec_driver_sql(query).scalar_one())

    def last_id(self, connection: Connection, table: Table) -> int:
        query = f"SELECT last_value * is_called::int FROM {connection.scalar(_sequence(table))}"
        return int(connection.exec_driver_sql(query).scalar_one())

    def set_last_id(self, connection: Connection, table: Table, last: int) -> None:
        connection.execute(select(func.setval(_sequence(table).scalar_subquery(), last)))


def _sequence(table: Table) -> Any:
    (key,) = table.primary_key
    return select(func.pg_get_serial_sequence(table.name, key.name))
