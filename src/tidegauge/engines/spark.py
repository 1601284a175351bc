"""Spark, local or over Spark Connect: its catalog, Parquet paths, data frames and JDBC tables."""

import logging
import re
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from sqlglot import exp

from tidegauge.config.sources import Source
from tidegauge.engines.address import Address, keep_secrets, scheme_of
from tidegauge.engines.base import Row
from tidegauge.engines.database import TAG, Entry, Names
from tidegauge.engines.spark_readers import readers_for
from tidegauge.engines.sparksql import SparkSql
from tidegauge.engines.sql import Sql
from tidegauge.engines.sql import name as quoted
from tidegauge.engines.tables import Column, Family, Table, family_of
from tidegauge.errors import import_extra

_OWN_SESSION = {
    "spark.app.name": TAG,
    "spark.sql.session.timeZone": "UTC",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
}
_ON_THIS_MACHINE = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "8",
}
_STARTING = threading.Lock()
_thread = threading.local()


class Spark(SparkSql):
    dialect = "spark"
    default_timeout = timedelta(hours=1)
    timed_out = "^TimeoutError"
    refused = "UNAUTHENTICATED|PERMISSION_DENIED|AccessDenied|[pP]ermission denied"
    transient = "UNAVAILABLE|RETRIES_EXCEEDED|^RetriesExceeded|INVALID_HANDLE.SESSION"

    readers: dict[Names, Callable[[Any], Any]] | None = None
    """For tables outside Spark's catalog, what makes a data frame of each."""

    @classmethod
    def of_frame(cls, frame: Any, name: str) -> Self:
        engine = cls(Source(url="spark://"), Path())
        engine.identity, engine.readers = "frame", {(name,): lambda _: frame}
        engine._session = frame.sparkSession
        return engine

    def configure(self) -> None:
        self.driver = import_extra("pyspark.sql", "spark")
        # PySpark logs each failure to standard error, with the values that caused it.
        logs = import_extra("pyspark.logger", "spark").PySparkLogger
        logs.getLogger("SQLQueryContextLogger").addFilter(_not_ours)
        self._session: Any = None
        self._views: dict[Names, str] = {}
        self._views_lock = threading.Lock()
        url, options = self.source.url, self.source.options
        self.settings = {key: value for key, value in options.items() if key.startswith("spark.")}
        others = {key: value for key, value in options.items() if key not in self.settings}
        self.remote = url if scheme_of(url) == "sc" else self.settings.pop("spark.remote", None)
        parameters = re.findall(r";(\w+)=([^;]*)", self.remote or "")
        keep_secrets(self.settings | {key: unquote(value) for key, value in parameters})
        if scheme_of(url) == "sc":
            self.identity = url.partition(";")[0].rstrip("/")
            self.catalog, self.schema = others.get("catalog"), others.get("schema")
        elif scheme_of(url) == "spark":
            address = Address.of(self.source)
            self.catalog, self.schema = others.get("catalog"), address.part(0, "schema")
            self.settings |= {k: v for k, v in address.options.items() if k.startswith("spark.")}
            cluster = f"spark://{address.host}:{address.port or 7077}" if address.host else None
            self.settings |= {"spark.master": cluster} if cluster else {}
            self.identity = (self.remote or cluster or "spark://").partition(";")[0]
        else:
            source = self.source.model_copy(update={"engine": None, "options": others})
            self.identity, self.readers = readers_for(source, self.folder)

    def connect(self) -> _Borrowed:
        with _STARTING:
            self._session = self._session or self._start()
        return _Borrowed()

    def _start(self) -> Any:
        if self.remote:
            from pyspark.sql.connect.client.retries import DefaultPolicy
            from pyspark.sql.connect.session import SparkSession

            # The builder would switch the whole process to Spark Connect.
            session = SparkSession(self.remote)
            # Its own policy waits ten minutes for a server that is down.
            session.client.set_retry_policies([DefaultPolicy(max_retries=3)])
            for key, value in ({"spark.sql.session.timeZone": "UTC"} | self.settings).items():
                session.conf.set(key, value)
            return session
        sessions = self.driver.SparkSession
        try:
            sessions.active()
            defaults = {}
        except Exception:
            local = str(self.settings.get("spark.master", "local")).startswith("local")
            defaults = _OWN_SESSION | (_ON_THIS_MACHINE if local else {})
        return sessions.builder.config(map=defaults | self.settings).getOrCreate()

    @property
    def session(self) -> Any:
        _ = self.connection
        return self._session

    def run(self, sql: str) -> list[Row]:
        with self._watched():
            frame = self.session.sql(sql)
            return _plain(frame.collect(), frame.schema)

    def stream(self, sql: str, size: int) -> Iterator[list[Row]]:
        with self._watched():
            frame = self.session.sql(sql)
            rows = frame.toLocalIterator()
            while batch := list(islice(rows, size)):
                yield _plain(batch, frame.schema)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Tags the jobs that start inside, and interrupts them at the timeout."""
        session, tag, late = self.session, f"{TAG}-{uuid.uuid4().hex}", threading.Event()
        done = threading.Event()
        if _is_remote(session):
            add_tag, remove_tag, cancel = session.addTag, session.removeTag, session.interruptTag
        else:  # Here a session's own tags cannot be interrupted from another thread.
            jobs = session.sparkContext
            add_tag, remove_tag, cancel = jobs.addJobTag, jobs.removeJobTag, jobs.cancelJobsWithTag

        def interrupt() -> None:
            # Again each second, since a query still being planned has no job to interrupt.
            while not done.wait(1 if late.is_set() else self.timeout or None):
                late.set()
                cancel(tag)

        add_tag(tag)
        _thread.querying = True
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            yield
        except Exception as error:
            raise TimeoutError("Spark was told to stop") if late.is_set() else error from None
        finally:
            done.set()
            _thread.querying = False
            remove_tag(tag)

    def message_of(self, error: Exception) -> Exception | str:
        cause = getattr(error, "java_exception", None)
        return error if cause is None else str(cause.toString())

    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        if self.readers is None:
            return super().list_entries(catalog, schema)
        return [Entry(path) for path in self.readers]

    def inspect(self, entry: Entry, table: Table) -> None:
        if self.readers is None:
            super().inspect(entry, table)
        # DESCRIBE cuts long struct types short, and leaves their fields' names unquoted.
        sql = self.render(exp.select("*").from_(table.sql))
        table.columns = _columns((), self.attempt(lambda: self.session.sql(sql).schema))

    def adapt(self, tree: Sql) -> None:
        super().adapt(tree)
        named = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}
        for table in list(tree.find_all(exp.Table)):
            parts = [part.name.casefold() for part in table.parts]
            for path in self.readers or ():
                if [p.casefold() for p in path[-len(parts) :]] == parts and (
                    table.db or parts[-1] not in named
                ):
                    alias = table.args.get("alias") or exp.TableAlias(this=quoted(path[-1]))
                    table.replace(exp.Table(this=quoted(self._view(path)), alias=alias))
                    break

    def _view(self, path: Names) -> str:
        """A temporary view under a name of its own, so that none of the user's is replaced."""
        with self._views_lock:
            if path not in self._views and self.readers:
                view = f"{TAG}_{uuid.uuid4().hex[:12]}"
                self.attempt(partial(self._register, self.readers[path], view))
                self._views[path] = view
            return self._views[path]

    def _register(self, reader: Callable[[Any], Any], view: str) -> None:
        reader(self.session).createOrReplaceTempView(view)

    def close(self) -> None:
        with suppress(Exception):
            while self._views:
                self._session.catalog.dropTempView(self._views.popitem()[1])
            if self.remote and self._session:
                self._session.client.release_session()
                self._session.client.close()
        super().close()


class _Borrowed:
    """Stands for a connection: all threads share one session, which may be the user's."""

    def close(self) -> None:
        pass


def _is_remote(session: Any) -> bool:
    return ".connect." in type(session).__module__


def _not_ours(record: logging.LogRecord) -> bool:
    return not getattr(_thread, "querying", False)


def _columns(parent: Names, struct: Any) -> list[Column]:
    columns = []
    for field in struct.fields:
        path, native = (*parent, field.name), field.dataType.simpleString()
        nested = field.dataType.typeName() == "struct"
        family = Family.OTHER if nested else family_of(native.partition(" collate")[0], "spark")
        columns += [
            Column(path, native, family),
            *(_columns(path, field.dataType) if nested else ()),
        ]
    return columns


def _plain(rows: list[Any], schema: Any) -> list[Row]:
    """PySpark gives an instant as this process's wall-clock time, with no zone."""
    instants = [field.dataType.typeName() == "timestamp" for field in schema.fields]
    return [
        tuple(v.astimezone(UTC) if i and v else v for v, i in zip(row, instants, strict=True))
        for row in rows
    ]
