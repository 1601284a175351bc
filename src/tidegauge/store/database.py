"""Opens a store, and gives transactions and locks on it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from tidegauge.errors import TidegaugeError, import_extra, keep_secret, redact
from tidegauge.store.versions import is_current, upgrade

FILE_NAME = "store.sqlite"
_FILES = (".sqlite", ".sqlite3", ".db")
_PATIENCE = 120


class StoreError(TidegaugeError):
    pass


class Store:
    """`location` is a folder, a SQLite file or a PostgreSQL URL."""

    def __init__(self, location: str | Path, *, create: bool = True) -> None:
        url = _url(str(location))
        self.path = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.location = str(self.path) if self.path else redact(str(location))
        with self._explained():
            if self.path:
                self._prepare(self.path, create)
            options = {"timeout": _PATIENCE} if self.path else {"connect_timeout": 30}
            self.engine = create_engine(
                url, connect_args=options, max_overflow=-1, pool_pre_ping=not self.path
            )
            if self.path:
                event.listen(self.engine, "connect", _configure_sqlite)
        try:
            with self.reading() as connection:
                current = is_current(connection, self.location)
            if not current:
                with self.lock("upgrade"), self._explained():
                    upgrade(self)
        except BaseException:
            self.close()
            raise

    @staticmethod
    def exists(location: str | Path) -> bool:
        url = _url(str(location))
        return url.get_backend_name() != "sqlite" or Path(url.database or "").is_file()

    def _prepare(self, path: Path, create: bool) -> None:
        if not create and not path.is_file():
            raise StoreError(
                f"There is no store at {path}. Run `tidegauge check` first, or set --store."
            )
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.name == FILE_NAME:
                (path.parent / ".gitignore").write_text("*\n")

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view, which waits for no writer."""
        with self._explained(), self.engine.connect() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commits everything or nothing. Keep it short: SQLite has one writer at a time."""
        with self._explained(), self.engine.begin() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Excludes other threads and processes, and dies with its own. Gives whether it is held."""
        key = hashlib.blake2b(name.encode(errors="replace"), digest_size=7).hexdigest()
        if self.path:
            from filelock import FileLock, Timeout

            lock = FileLock(self.path.with_name(f"{self.path.name}-locks") / key)
            with self._explained(), suppress(Timeout):
                lock.acquire(blocking=wait)
            try:
                yield lock.is_locked
            finally:
                lock.release()
            return
        with (
            self._explained(),
            self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection,
        ):
            take = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
            held = connection.scalar(select(take(int(key, 16)))) is not False
            try:
                yield held
            finally:
                if held:
                    connection.execute(select(func.pg_advisory_unlock(int(key, 16))))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, OSError) as error:
            cause = str(getattr(error, "orig", None) or error).strip().splitlines()[0]
            damaged = "malformed" in cause or "not a database" in cause
            remedy = (
                "It was left untouched. Restore a backup, or move it away to start afresh."
                if damaged
                else "Mend that, or choose another store with --store."
            )
            raise StoreError(
                f"The store at {self.location} cannot be used: {cause}. {remedy}"
            ) from None

    def close(self) -> None:
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _url(location: str) -> URL:
    if "://" not in location:
        path = Path(location).expanduser().absolute()
        is_file = path.is_file() or (path.suffix in _FILES and not path.is_dir())
        return URL.create("sqlite", database=str(path if is_file else path / FILE_NAME))
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        raise StoreError(
            "The store's URL cannot be read. Write it like postgresql://host/db."
        ) from None
    keep_secret(url.password)
    if url.get_backend_name() in ("postgres", "postgresql"):
        import_extra("psycopg", "postgres")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return URL.create("sqlite", database=str(Path(url.database).absolute()))
    raise StoreError(f"A store cannot be kept in {url.drivername}. Use a folder or PostgreSQL.")


def _configure_sqlite(connection: Any, _: object) -> None:
    # The driver's own transactions would start too late to be atomic.
    connection.isolation_level = None
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA foreign_keys = ON")
