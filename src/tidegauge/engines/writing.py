"""The one way that tidegauge writes to a database: whole tables, on a connection of their own."""

import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from tidegauge.config.sources import Source
from tidegauge.engines import database_for
from tidegauge.engines.address import file_of, scheme_of
from tidegauge.engines.base import query_error
from tidegauge.engines.database import TAG, Names, split_name, table_at, tagged
from tidegauge.engines.sql import name as quoted
from tidegauge.errors import TidegaugeError

Frames = Iterable[pl.DataFrame] | pl.DataFrame

_BATCH_ROWS = 10_000


class TableExistsError(TidegaugeError):
    pass


class Writer:
    """Fills all tables inside one transaction."""

    types: ClassVar[dict[str, str]] = {
        "integer": "BIGINT",
        "float": "DOUBLE PRECISION",
        "text": "TEXT",
        "boolean": "BOOLEAN",
        "date": "DATE",
        "time": "TIME",
        "timestamp": "TIMESTAMP",
        "instant": "TIMESTAMPTZ",
        "binary": "BYTEA",
    }
    placeholder: ClassVar[str] = "%s"

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        self.identity: str = engine.identity

    def replace(self, name: str, frames: Frames) -> None:
        self.write({name: frames}, replace=True)

    def write(self, tables: Mapping[str, Frames], *, replace: bool = False) -> None:
        """Creates tables, each whole or not at all. One that exists is refused, unless `replace`.

        A table's frames share one schema; an empty one makes an empty table. They are all read,
        to disk, before the database is written to, so they may come from that same database.
        """
        with tempfile.TemporaryDirectory(prefix=f"{TAG}-") as folder:
            spooled = {self.path_of(name): _spool(tables[name], folder) for name in tables}
            try:
                taken = [] if replace else [".".join(p) for p in spooled if self.exists(p)]
                if not taken:
                    self.store(spooled)
            except Exception as error:
                names = " and ".join(tables)
                raise TidegaugeError(f"Cannot write {names}: {self.explained(error)}") from None
        if taken:
            raise TableExistsError(f"{taken[0]} already exists in {self.identity}.")

    def exists(self, path: Names) -> bool:
        catalog, schema, name = (None, None, *path)[-3:]
        entries = self.engine.list_entries(catalog or self.engine.catalog, schema)
        return any(entry.path[-1].casefold() == name.casefold() for entry in entries)

    def explained(self, error: Exception) -> Exception:
        explanation: Exception = self.engine.explained(error)
        return explanation

    def path_of(self, name: str) -> Names:
        path = tuple(split_name(name))
        return (self.engine.schema, *path) if len(path) == 1 and self.engine.schema else path

    def store(self, tables: dict[Names, list[Path]]) -> None:
        self.execute("BEGIN")
        try:
            for path, parts in tables.items():
                self.prepare(path, self.columns(parts))
                self.load(self.spell(path), parts)
            self.execute("COMMIT")
        except BaseException:
            with suppress(Exception):
                self.execute("ROLLBACK")
            raise

    def prepare(self, path: Names, columns: str) -> None:
        self.execute(f"DROP TABLE IF EXISTS {self.spell(path)}")
        self.execute(f"CREATE TABLE {self.spell(path)} ({columns})")

    def load(self, table: str, parts: list[Path]) -> None:
        if self.placeholder == "%s":
            table = table.replace("%", "%%")
        with closing(self.engine.connection.cursor()) as cursor:
            for frame in _batches(parts):
                marks = ", ".join([self.placeholder] * frame.width)
                cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", self.rows(frame))

    def rows(self, frame: pl.DataFrame) -> list[tuple[Any, ...]]:
        return frame.rows()

    def columns(self, parts: list[Path]) -> str:
        return ", ".join(
            f"{self.engine.render(quoted(column))} {self.type_of(dtype)}"
            for column, dtype in pl.read_parquet_schema(parts[0]).items()
        )

    def type_of(self, dtype: pl.DataType) -> str:
        if isinstance(dtype, pl.Decimal):
            return f"DECIMAL({dtype.precision}, {dtype.scale})"
        if isinstance(dtype, pl.Datetime):
            return self.types["instant" if dtype.time_zone else "timestamp"]
        kinds = {pl.Boolean: "boolean", pl.Date: "date", pl.Time: "time", pl.Binary: "binary"}
        other = "integer" if dtype.is_integer() else "float" if dtype.is_float() else "text"
        return self.types[kinds.get(dtype.base_type(), other)]  # type: ignore[arg-type]

    def spell(self, path: Names) -> str:
        return str(self.engine.render(table_at(path)))

    def execute(self, sql: str) -> None:
        with closing(self.engine.connection.cursor()) as cursor:
            cursor.execute(tagged(sql))

    def close(self) -> None:
        self.engine.close()


class PostgresWriter(Writer):
    def prepare(self, path: Names, columns: str) -> None:
        self.execute(self.engine.settings)
        table = self.spell(path)
        if len(path) > 1 and not self._one("SELECT to_regnamespace(%s)", self.spell(path[-2:-1])):
            self.execute(f"CREATE SCHEMA {self.spell(path[-2:-1])}")
        self.execute(f"CREATE TEMPORARY TABLE {TAG}_shape ({columns})")
        shape = (
            "SELECT array_agg((attname, atttypid, atttypmod)::text ORDER BY attnum) FROM "
            "pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped"
        )
        if self._one(shape, table) == self._one(shape, f"{TAG}_shape"):
            self.execute(f"TRUNCATE {table}")  # Keeps the table's grants, and the views on it.
        else:
            super().prepare(path, columns)
        self.execute(f"DROP TABLE {TAG}_shape")

    def _one(self, sql: str, value: str) -> Any:
        return self.engine.connection.execute(sql, [value]).fetchone()[0]

    def load(self, table: str, parts: list[Path]) -> None:
        with self.engine.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for frame in _batches(parts):
                for row in frame.rows():
                    copy.write_row(row)


class SQLiteWriter(Writer):
    types = Writer.types | {"integer": "INTEGER", "float": "REAL", "binary": "BLOB"}
    placeholder = "?"

    def path_of(self, name: str) -> Names:
        return (name.removeprefix("main."),)

    def rows(self, frame: pl.DataFrame) -> list[tuple[Any, ...]]:
        textual = pl.selectors.temporal() | pl.selectors.decimal()
        return frame.with_columns(textual.cast(pl.String)).rows()


class DuckDBWriter(Writer):
    def __init__(self, file: Path) -> None:
        self.file, self.identity = file, str(file)

    def path_of(self, name: str) -> Names:
        return tuple(split_name(name))

    def exists(self, path: Names) -> bool:
        import duckdb

        schema, name = ("main", *path)[-2:]
        sql = (
            "FROM information_schema.tables "
            "WHERE lower(table_schema) = lower(?) AND lower(table_name) = lower(?)"
        )
        with duckdb.connect(self.file) as connection:
            return bool(connection.execute(sql, [schema, name]).fetchall())

    def store(self, tables: dict[Names, list[Path]]) -> None:
        import duckdb

        with duckdb.connect(self.file) as connection:
            connection.begin()
            for path, parts in tables.items():
                if len(path) > 1:
                    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {table_at(path[:-1]).sql()}")
                connection.execute(
                    f"CREATE OR REPLACE TABLE {table_at(path).sql()} AS FROM read_parquet(?)",
                    [[str(part) for part in parts]],
                )
            connection.commit()

    def explained(self, error: Exception) -> Exception:
        return query_error(error)

    def close(self) -> None:
        pass


_WRITERS: dict[str, type[Writer]] = {"postgres": PostgresWriter, "sqlite": SQLiteWriter}


@contextmanager
def open_writer(target: Source | str, folder: Path = Path()) -> Iterator[Writer]:
    """A writable connection to a database URL, or to a DuckDB or SQLite file."""
    source = Source(url=target) if isinstance(target, str) else target
    scheme = scheme_of(source.url)
    if not scheme and source.url.endswith((".sqlite", ".sqlite3")):
        source = source.model_copy(update={"url": f"sqlite:///{file_of(source.url, folder)}"})
    writer: Writer
    if database := database_for(source, folder):
        writer = _WRITERS[database.dialect](database(source, folder, writable=True))
    elif scheme == "duckdb" or (not scheme and source.url.endswith((".duckdb", ".db"))):
        writer = DuckDBWriter(file_of(source.url, folder))
    else:
        raise TidegaugeError("Tables are written to a database URL, or a .duckdb or .sqlite file.")
    with closing(writer):
        yield writer


def _spool(frames: Frames, folder: str) -> list[Path]:
    parts = []
    for frame in [frames] if isinstance(frames, pl.DataFrame) else frames:
        parts.append(Path(folder, f"{uuid.uuid4().hex}.parquet"))
        _storable(frame).write_parquet(parts[-1])
    if not parts:
        raise ValueError("A table needs at least one frame, which may be empty.")
    return parts


def _storable(frame: pl.DataFrame) -> pl.DataFrame:
    """In the types that every database has. Nested values become JSON text."""

    def storable(column: str, dtype: pl.DataType) -> pl.Expr:
        value = pl.nth(frame.get_column_index(column))
        if isinstance(dtype, pl.Datetime):
            value = value.dt.cast_time_unit("us")
            return value.dt.convert_time_zone("UTC") if dtype.time_zone else value
        if dtype.is_nested():
            wrapped = pl.struct(value.alias("v")).struct.json_encode()
            return pl.when(value.is_not_null()).then(wrapped.str.slice(5).str.strip_suffix("}"))
        if isinstance(dtype, pl.Duration):
            return value.dt.to_string()
        if isinstance(dtype, pl.UInt64 | pl.Int128):
            return value.cast(pl.Decimal(38, 0))
        if dtype.is_integer() or dtype.is_float():
            return value.cast(pl.Int64 if dtype.is_integer() else pl.Float64)
        return value.cast(pl.String) if dtype in (pl.Categorical, pl.Enum, pl.Null) else value

    return frame.select(storable(*item).alias(item[0]) for item in frame.schema.items())


def _batches(parts: list[Path]) -> Iterator[pl.DataFrame]:
    for part in parts:
        yield from pl.read_parquet(part).iter_slices(_BATCH_ROWS)
