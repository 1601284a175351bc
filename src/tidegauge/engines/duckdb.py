"""Embedded DuckDB: its own databases, files and data frames."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import duckdb
import sqlglot
from sqlglot import exp

from tidegauge import frames
from tidegauge.config.files import FileOptions
from tidegauge.config.sources import Source
from tidegauge.engines.base import Engine, Row, batches_of, query_error
from tidegauge.engines.sql import Sql, parse_select
from tidegauge.engines.sql import name as identifier
from tidegauge.engines.tables import Column, NoSuchTableError, Table, columns_of
from tidegauge.errors import QueryError, TidegaugeError, suggest
from tidegauge.files import targets
from tidegauge.files.columns import Loaded
from tidegauge.files.reader import Reader
from tidegauge.files.workspace import MEMORY_VARIABLE, Workspace, literal, quoted

Connection = duckdb.DuckDBPyConnection

_READING = (duckdb.StatementType.SELECT,)
_USUAL_TIMEOUT = 600
# How dbt names a source that is a file: 'orders.parquet' or read_csv(…).
_EXTERNAL = re.compile(r"'|\w+\(")


class DuckDB(Engine):
    dialect = "duckdb"
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        # EXTRACT on an instant goes through the calendar of its zone, which is far slower.
        "TG_EPOCH_OF_INSTANT": "(EPOCH_US({0}) / 1e6)",
        "TG_EPOCH_OF_TEXT": "(EPOCH_US(TRY_CAST({0} AS TIMESTAMPTZ)) / 1e6)",
        "TG_OR_INFINITY": "CASE WHEN ISFINITE({1}) THEN {0} WHEN {1} > 'epoch' THEN 'inf'::DOUBLE "
        "WHEN {1} < 'epoch' THEN '-inf'::DOUBLE END",
        # Its own 128-bit count is slow to hand to Python.
        "TG_COUNT_IF": "COALESCE(CAST(COUNT_IF({0}) AS BIGINT), 0)",
        "TG_SPARSE_DISTINCT": "COUNT(DISTINCT {0}) FILTER (WHERE {0} IS NOT NULL)",
    }
    leaves_cores_idle = True

    def __init__(self, workspace: Workspace, identity: str, source: Source | None = None) -> None:
        super().__init__()
        self.workspace, self.identity = workspace, identity
        timeout = source.timeout if source else None
        self.timeout = _USUAL_TIMEOUT if timeout is None else timeout.total_seconds()

    @staticmethod
    def open(source: Source, folder: Path) -> DuckDB:
        """A database, file, glob, folder or cloud address. Relative paths start from `folder`."""
        path = targets.local_path(source.url, folder)
        is_database = _is_database(path)
        settings = source.options.get("settings", {}) if is_database else {}
        # Views, such as dbt's, may read files by paths relative to the project.
        settings = {"file_search_path": str(folder.resolve())} | settings
        # DuckDB starts on one core while sqlglot loads its dialect on another.
        with ThreadPoolExecutor(1) as pool:
            starting = pool.submit(Workspace, settings)
            sqlglot.Dialect.get_or_raise(DuckDB.dialect)
        workspace = starting.result()
        try:
            return (_Database if is_database else _Files)(workspace, source, folder)
        except BaseException:
            workspace.close()
            raise

    @staticmethod
    def of_frame(frame: Any, name: str) -> DuckDB:
        return _Frame(frame, name)

    def connect(self) -> Connection:
        return self.workspace.connect()

    def fetch(self, sql: str) -> list[Row]:
        with self._guarded():
            return list(self._execute(sql).fetchall())

    def batches(self, query: Sql, size: int = 50_000) -> Iterator[list[Row]]:
        with self._guarded(timed=False):
            yield from batches_of(self._execute(self.render(query)), size)

    def _execute(self, sql: str) -> Connection:
        connection: Connection = self.connection
        statements = connection.extract_statements(sql)
        if len(statements) != 1 or statements[0].type not in _READING:
            raise QueryError("Only a single statement that reads can run here.")
        return connection.execute(statements[0])

    @contextmanager
    def _guarded(self, *, timed: bool = True) -> Iterator[None]:
        timer = threading.Timer(self.timeout, self.connection.interrupt)
        timer.daemon = True
        if timed and self.timeout:
            timer.start()
        try:
            yield
        except duckdb.InterruptException:
            message = f"The query took more than {self.timeout:g} s. Raise the source's `timeout`."
            raise QueryError(message) from None
        except duckdb.OutOfMemoryException:
            raise QueryError(f"The query ran out of memory. Raise {MEMORY_VARIABLE}.") from None
        except duckdb.Error as error:
            # Parquet's decoder raises the base class, with words that tell a user nothing.
            if type(error) is duckdb.Error:
                message = f"A file seems damaged ({query_error(error)}). Export it again."
                raise QueryError(message) from None
            raise query_error(error) from None
        finally:
            timer.cancel()

    def _columns(self, table: exp.Table) -> list[Column]:
        with self._guarded(timed=False):
            relation = self.connection.sql(f"FROM {table.sql(self.dialect)}")
        return [
            column
            for name, native in zip(relation.columns, relation.types, strict=True)
            for column in columns_of((name,), str(native), self.dialect)
        ]

    def _no_such_table(self, name: str) -> NoSuchTableError:
        name = name.replace('"', "")  # dbt quotes each part.
        return NoSuchTableError(f'There is no table "{name}". {suggest(name, self.tables())}')

    def close(self) -> None:
        super().close()
        self.workspace.close()


def _is_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(12)[8:] == b"DUCK" or path.suffix in (".duckdb", ".ddb")
    return False


class _Database(DuckDB):
    def __init__(self, workspace: Workspace, source: Source, folder: Path) -> None:
        path = targets.local_path(source.url, folder)
        super().__init__(workspace, str(path), source)
        self._attach(path, None)
        self.catalog: str = workspace.database.execute(
            "SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL"
        ).fetchall()[0][0]
        for other in source.options.get("attach", []):
            self._attach(targets.local_path(other["path"], folder), other.get("alias"))
        rows = workspace.database.execute(
            "SELECT table_catalog, table_schema, table_name FROM information_schema.tables "
            "ORDER BY ALL"
        ).fetchall()
        self._paths: dict[str, tuple[str, ...]] = {self._name(row): row for row in rows}

    def _attach(self, path: Path, alias: str | None) -> None:
        named = f" AS {quoted(alias)}" if alias else ""
        try:
            self.workspace.database.execute(f"ATTACH {literal(str(path))}{named} (READ_ONLY)")
        except duckdb.Error as error:
            if re.search("lock|another process|already", str(error).replace(str(path), "")):
                raise TidegaugeError(
                    f"{path} is locked: another program has it open for writing. "
                    "Wait for that program or close it, or check a copy."
                ) from None
            raise TidegaugeError(f"Cannot open {path}: {str(error).splitlines()[0]}") from None

    def _name(self, path: tuple[str, ...]) -> str:
        """As short as SQL allows."""
        skipped = 0 if path[0] != self.catalog else 2 if path[1] == "main" else 1
        return ".".join(path[skipped:])

    def connect(self) -> Connection:
        return super().connect().execute(f"USE {quoted(self.catalog)}.main")

    def tables(self) -> list[str]:
        return list(self._paths)

    def describe(self, name: str, options: FileOptions | None = None) -> Table:
        if name not in self._paths and _EXTERNAL.match(name):
            query = parse_select(f"SELECT * FROM {name}", self.dialect, "An external location")
            if external := query.find(exp.Table):
                return Table(name, external, self._columns(external))
        if not (path := self._paths.get(name)):
            wanted = [step.casefold() for step in _steps(name)]
            fitting = [
                path
                for path in self._paths.values()
                if [step.casefold() for step in path[-len(wanted) :]] == wanted
            ]
            if len(fitting) != 1:
                fitting = [path for path in fitting if path[:2] == (self.catalog, "main")]
            if not fitting:
                raise self._no_such_table(name)
            path = fitting[0]
        catalog, schema, this = map(identifier, path)
        table = exp.Table(this=this, db=schema, catalog=catalog)
        return Table(name, table, self._columns(table))


def _steps(name: str) -> list[str]:
    try:
        return [part.name for part in exp.to_table(name, dialect="duckdb").parts]
    except sqlglot.errors.SqlglotError:
        return name.split(".")


class _Files(DuckDB):
    def __init__(self, workspace: Workspace, source: Source, folder: Path) -> None:
        target = targets.find(source.url, folder, source.options, workspace)
        super().__init__(workspace, target.identity, source)
        self._parts = target.tables
        self._locks = {name: threading.Lock() for name in target.tables}
        self._loaded: dict[str, tuple[FileOptions, Loaded]] = {}
        self._catalog_lock = threading.Lock()
        self.file_options: Callable[[str], FileOptions] = lambda _: FileOptions()
        """For a table that a query names before it has been described."""

    def tables(self) -> list[str]:
        return sorted(self._parts)

    def describe(self, name: str, options: FileOptions | None = None) -> Table:
        if not (found := self._find(name)):
            raise self._no_such_table(name)
        loaded = self._load(found, options)
        table = exp.Table(this=identifier(found))
        # Other options make another table of the same bytes.
        chosen = self._loaded[found][0].model_dump_json(exclude_defaults=True).strip("{}")
        return Table(
            found,
            table,
            [
                replace(c, type="EMPTY") if c.name in loaded.empty else c
                for c in self._columns(table)
            ],
            parts={part.name: part.fingerprint + chosen for part in self._parts[found]},
            notes=list(loaded.notes),
            bad_counts=loaded.bad_counts,
            bad_values=dict(loaded.bad_values),
        )

    def as_written(self, table: Table, columns: list[str]) -> Table:
        """The same rows in a second view, with these columns spelled as in the file."""
        options = self._loaded[table.name][0]
        options = options.model_copy(update={"text_columns": [*options.text_columns, *columns]})
        if (reader := Reader(self._parts[table.name], options, self.workspace)).format == "parquet":
            return table
        view = exp.to_table(self.workspace.new_table())
        self._view(view.sql(self.dialect), reader.load().select)
        return replace(table, sql=view, columns=self._columns(view))

    def _find(self, name: str) -> str | None:
        if name in self._parts:
            return name
        folded = name.casefold()
        found = [n for n in self._parts if n.casefold() == folded]
        found = found or [n for n in self._parts if n.casefold().endswith(f".{folded}")]
        return found[0] if len(found) == 1 else None

    def _load(self, name: str, options: FileOptions | None) -> Loaded:
        with self._locks[name]:
            if name not in self._loaded or options not in (None, self._loaded[name][0]):
                options = options or self.file_options(name)
                loaded = Reader(self._parts[name], options, self.workspace).load()
                self._view(quoted(name), loaded.select)
                self._loaded[name] = options, loaded
            return self._loaded[name][1]

    def _view(self, name: str, select: str) -> None:
        with self._catalog_lock, self._guarded(timed=False):
            self.connection.execute(f"CREATE OR REPLACE VIEW {name} AS {select}")

    def _execute(self, sql: str) -> Connection:
        try:
            return super()._execute(sql)
        except duckdb.CatalogException:
            # A user's query may name tables that nothing has loaded yet.
            with suppress(sqlglot.errors.SqlglotError):
                for table in sqlglot.parse_one(sql, read=self.dialect).find_all(exp.Table):
                    self._provide([part.name for part in table.parts])
            return super()._execute(sql)

    def _provide(self, steps: list[str]) -> None:
        steps = steps[1:] if steps[:1] == ["main"] else steps
        if 0 < len(steps) < 3 and (name := self._find(".".join(steps))):
            select = self._load(name, None).select
            if len(steps) == 2:
                with self._catalog_lock:
                    self.connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(steps[0])}")
            if len(steps) == 2 or steps[0].casefold() != name.casefold():
                self._view(".".join(map(quoted, steps)), select)


class _Stream:
    """Shows DuckDB only a frame's Arrow interface, which needs neither pyarrow nor a copy."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)


class _Frame(DuckDB):
    def __init__(self, frame: Any, name: str) -> None:
        self._name, self._data = name, _scannable(frame)
        super().__init__(Workspace(), "frame")

    def connect(self) -> Connection:
        return super().connect().register(self._name, self._data)

    def tables(self) -> list[str]:
        return [self._name]

    def describe(self, name: str, options: FileOptions | None = None) -> Table:
        if name != self._name:
            raise self._no_such_table(name)
        table = exp.Table(this=identifier(name))
        return Table(name, table, self._columns(table))


def _scannable(frame: Any) -> Any:
    if not frames.column_names(frame := frames.pinned(frame)):
        raise TidegaugeError("The data frame has no columns.")
    if frames.kind_of(frame) == "arrow":
        return frame
    if frames.kind_of(frame) == "pandas" and frame.index.names == [None]:
        is_timed = type(frame.index).__name__ == "DatetimeIndex" and "index" not in frame.columns
        frame = frame.rename_axis("index") if is_timed else frame
    import polars as pl

    data = frames.to_polars(frame)
    return _Stream(
        data.with_columns(
            # DuckDB cannot take these types through Arrow.
            pl.col(pl.Null).cast(pl.String),
            pl.col(pl.Int128, pl.UInt128, pl.Float16).cast(pl.Float64),
            *(
                pl.Series(c.name, [None if v is None else str(v) for v in c], pl.String)
                for c in data
                if c.dtype == pl.Object
            ),
        )
    )
