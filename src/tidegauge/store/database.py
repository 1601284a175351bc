"""Opens a store, and gives transactions and locks on it."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from tidegauge.store.backend import Backend, StoreError
from tidegauge.store.sqlite import SQLiteFile
from tidegauge.store.versions import is_current, upgrade

_ERRORS = SQLAlchemyError, sqlite3.Error, OSError


class Store:
    """`location` is a folder, a SQLite file, a PostgreSQL URL or a place in a bucket."""

    def __init__(self, location: str | Path, *, create: bool = True) -> None:
        self.backend = _backend_for(str(location))
        self.location, self.engine = self.backend.location, self.backend.engine
        try:
            with self.explained():
                self._open(create)
        except BaseException:
            self.close()
            raise

    def _open(self, create: bool) -> None:
        if not self.backend.exists():
            if not create:
                raise StoreError(
                    f"There is no store at {self.location}. "
                    "Run `tidegauge check` first, or set --store."
                )
        else:
            with self.reading() as connection:
                if is_current(connection, self.location):
                    return
        upgrade(self.backend)

    @staticmethod
    def exists(location: str | Path) -> bool:
        with closing(_backend_for(str(location))) as backend, backend.explained(*_ERRORS):
            return backend.exists()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view, which waits for no writer."""
        with self.explained(), self.backend.reading() as connection:
            yield connection

    @contextmanager
    def transaction(self, *, one_table: bool = False) -> Iterator[Connection]:
        """Commits everything or nothing. Keep it short: there is one writer at a time.

        On PostgreSQL, those that touch only `one_table`, under its lock, run side by side.
        """
        with self.explained(), self.backend.transaction(one_table) as connection:
            yield connection

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Excludes other threads and processes, and dies with its own."""
        with ExitStack() as stack:
            with self.explained():
                stack.enter_context(self.backend.lock(name))
            yield

    def session(self, *, writes: bool = True) -> AbstractContextManager[object]:
        """Spans a run. A store in a bucket is then locked and uploaded once, not at each step.

        Without `writes`, nothing at all is written to the bucket.
        """
        return self.backend.session(writes)

    def save(self) -> None:
        """Makes what a session has committed so far outlast this machine."""
        self.backend.save()

    def explained(self) -> AbstractContextManager[None]:
        return self.backend.explained(*_ERRORS)

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _backend_for(location: str) -> Backend:
    if "://" not in location:
        return SQLiteFile(Path(location).expanduser().absolute())
    from tidegauge.engines.address import file_of, scheme_of

    scheme = scheme_of(location)
    if scheme == "sqlite":
        return SQLiteFile(file_of(location, Path()))
    if scheme in ("postgres", "postgresql"):
        from tidegauge.store.postgres import Postgres

        return Postgres(location)
    from tidegauge.files.cloud import is_cloud

    if is_cloud(location):
        from tidegauge.store.bucket import InBucket

        return InBucket(location)
    raise StoreError(
        f"A store cannot be kept in {scheme or 'that place'}. "
        "Give a folder, or a postgresql://, s3://, gs:// or az:// URL."
    )
