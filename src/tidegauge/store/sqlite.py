"""A store in a SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event

from tidegauge.store.backend import Backend, lock_key

FILE_NAME = "store.sqlite"
SUFFIXES = (".sqlite", ".sqlite3", ".db")
_PATIENCE = 120


class SQLiteFile(Backend):
    def __init__(self, path: Path) -> None:
        is_file = path.is_file() or (path.suffix in SUFFIXES and not path.is_dir())
        self.path = path if is_file else path / FILE_NAME
        self.location, self.folder = str(self.path), self.path.parent.resolve()
        url = URL.create("sqlite", database=self.location)
        self.engine = create_engine(url, connect_args={"timeout": _PATIENCE}, max_overflow=-1)
        event.listen(self.engine, "connect", _configure)

    def exists(self) -> bool:
        return self.path.is_file()

    def prepare(self) -> None:
        (folder := self.path.parent).mkdir(parents=True, exist_ok=True)
        # A kill or a full disk may have left the folder, or its .gitignore, empty.
        if self.path.name == FILE_NAME and not any(f.stat().st_size for f in folder.iterdir()):
            (folder / ".gitignore").write_text("*\n")
        with self.lock("upgrade"), closing(self.connect()) as connection:
            if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                connection.execute("PRAGMA journal_mode = WAL")

    def session(self, writes: bool) -> AbstractContextManager[object]:
        """Damage is looked for first, since writing to a damaged file can lose more of it."""
        if writes:
            with self.explained(sqlite3.Error), closing(self.connect()) as connection:
                refuse_damage(connection)
        return nullcontext()

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
        )

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def transaction(self, one_table: bool = False) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(self.path.with_name(f"{self.path.name}-locks") / lock_key(name)):
            yield

    def size(self, connection: Connection) -> int:
        pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(connection.exec_driver_sql(pages).scalar_one())

    def last_id(self, connection: Connection, table: Table) -> int:
        query = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        return connection.exec_driver_sql(query, (table.name,)).scalar() or 0

    def set_last_id(self, connection: Connection, table: Table, last: int) -> None:
        if table.kwargs.get("sqlite_autoincrement"):
            connection.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (table.name,))
            insert = "INSERT INTO sqlite_sequence VALUES (?, ?)"
            connection.exec_driver_sql(insert, (table.name, last))

    def back_up(self, suffix: str) -> None:
        with (
            closing(self.connect()) as source,
            closing(sqlite3.connect(f"{self.path}{suffix}")) as copy,
        ):
            source.backup(copy)

    def shrink(self) -> None:
        with closing(self.connect()) as connection:
            connection.execute("VACUUM")


def refuse_damage(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise sqlite3.DatabaseError("database disk image is malformed")


def _configure(connection: Any, _: object) -> None:
    # The driver's own transactions would start too late to be atomic.
    connection.isolation_level = None
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA foreign_keys = ON")
