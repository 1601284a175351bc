"""A SQLite store kept in a bucket: worked on in a local copy, and uploaded whole.

A lease makes writers take turns. Should it fail, the upload's condition still lets none of them
overwrite another.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection

from tidegauge.files.cloud import without_credentials
from tidegauge.store.backend import StoreError
from tidegauge.store.lease import Lease
from tidegauge.store.objects import ConflictError, object_at
from tidegauge.store.sqlite import FILE_NAME, SUFFIXES, SQLiteFile, refuse_damage

FRESH_FOR = 2.0
"""Seconds for which a reader trusts its copy."""
_UNKNOWN = ""


class InBucket(SQLiteFile):
    def __init__(self, url: str) -> None:
        if without_credentials(url) != (url := url.rstrip("/")) or "?" in url:
            raise StoreError(
                "Write the store like s3://BUCKET/FOLDER. Credentials come from the environment."
            )
        self.location = url = url if url.endswith(SUFFIXES) else f"{url}/{FILE_NAME}"
        with self._remote():
            self._object = object_at(url)
        self._folder = TemporaryDirectory(prefix="tidegauge-")
        super().__init__(Path(self._folder.name))
        self.location, self.folder, self._spare = url, None, self.path.with_name("spare")
        self._own = self.connect()
        self._own.execute("PRAGMA journal_mode = WAL")
        self._version: str | None = _UNKNOWN
        self._saved, self._looked = self._commits(), float("-inf")
        self._copying, self._taking = threading.RLock(), threading.Lock()
        self._lease: Lease | None = None
        self._holders, self._detached = 0, False

    @contextmanager
    def _remote(self) -> Iterator[None]:
        with self.explained(Exception):  # The three vendors' clients share no base class.
            try:
                yield
            except ConflictError:
                raise StoreError(
                    f"Another run took over the store at {self.location} while this one was out "
                    "of touch. Nothing was overwritten, and this run was not saved. Run it again."
                ) from None

    def exists(self) -> bool:
        with self._remote():
            return self._object.stamp().version is not None

    def prepare(self) -> None:
        return

    def shrink(self) -> None:
        """Every upload is compact."""

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if not (self._lease or self._detached):
            with self._copying:
                if not self._lease and time.monotonic() - self._looked > FRESH_FOR:
                    self._download()
        with super().reading() as connection:
            yield connection

    @contextmanager
    def transaction(self, one_table: bool = False) -> Iterator[Connection]:
        with self._held(), super().transaction() as connection:
            yield connection

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with self._held(), super().lock(name):
            yield

    @contextmanager
    def session(self, writes: bool) -> Iterator[None]:
        outer, self._detached = self._detached, self._detached or not writes
        try:
            with self._held():
                yield
        finally:
            if self._detached and not outer:
                self._version = self._version if self._commits() == self._saved else _UNKNOWN
            self._detached = outer

    @contextmanager
    def _held(self) -> Iterator[None]:
        """The first holder in this process takes the lease, and the last uploads and frees it."""
        if self._detached:
            yield
            return
        try:
            with self._taking, self._remote():
                self._holders += 1
                if self._lease:
                    self._lease.confirm()
                else:
                    self._take()
            yield
        finally:
            with self._taking:
                self._holders -= 1
                if self._lease and not self._holders:
                    self._give_up(self._lease)

    def _take(self) -> None:
        lease = Lease(self._object.beside(".lock"))
        try:
            with self._copying:
                self._download()
                refuse_damage(self._own)
                self._lease = lease
        except BaseException:
            lease.release()
            raise

    def _give_up(self, lease: Lease) -> None:
        try:
            self.save()
        except BaseException:
            self._version, self._looked = _UNKNOWN, float("-inf")
            raise
        finally:
            self._lease = None
            lease.release()

    def _commits(self) -> int:
        """Changes whenever one of the engine's connections has written."""
        return int(self._own.execute("PRAGMA data_version").fetchone()[0])

    def _download(self) -> None:
        with self._remote():
            if self._object.stamp().version != self._version:
                version, content = self._object.read()
                self._spare.write_bytes(content)
                # Unlike a swap of files, this leaves other threads' reads whole.
                with closing(sqlite3.connect(self._spare)) as downloaded:
                    downloaded.backup(self._own)
                self._version, self._saved = version, self._commits()
        self._looked = time.monotonic()

    def _snapshot(self) -> bytes:
        self._spare.unlink(missing_ok=True)
        self._own.execute("VACUUM INTO ?", [str(self._spare)])
        return self._spare.read_bytes()

    def save(self) -> None:
        with self._copying, self._remote():
            if self._lease and (commits := self._commits()) != self._saved:
                content = self._snapshot()
                self._lease.confirm()
                self._version, self._saved = self._object.write(content, self._version), commits

    def back_up(self, suffix: str) -> None:
        with self._copying, self._remote():
            copy = self._object.beside(suffix)
            copy.write(self._snapshot(), copy.stamp().version)

    def close(self) -> None:
        super().close()
        self._own.close()
        self._folder.cleanup()
