"""Writes whole tables from frames. A subclass says only how its engine differs."""

import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
from sqlglot import Dialect, exp

from tidegauge.engines.database import TAG, Names, split_name, table_at, tagged
from tidegauge.engines.sql import name as quoted
from tidegauge.errors import TidegaugeError

Frames = Iterable[pl.DataFrame] | pl.DataFrame

_BATCH_ROWS = 10_000
_STATEMENT_CHARACTERS = 500_000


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
    from_hex: ClassVar[str] = "FROM_HEX('{}')"
    holds_nanoseconds: ClassVar[bool] = False
    keeps_types_of: ClassVar[str | None] = None
    """The dialect whose types `write` takes as `declared`."""
    declared: Mapping[str, str]

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        self.identity: str = engine.identity

    def write(
        self,
        tables: Mapping[str, Frames],
        *,
        replace: bool = False,
        declared: Mapping[str, str] | None = None,
    ) -> None:
        """Creates tables, each whole or not at all. One that exists is refused, unless `replace`.

        A table's frames share one schema; an empty one makes an empty table. They are all read,
        to disk, before the database is written to, so they may come from that same database.
        `declared` has native types by column name, for values that the database converts to them.
        """
        self.declared = declared or {}
        with tempfile.TemporaryDirectory(prefix=f"{TAG}-") as folder:
            spooled = {
                self.path_of(name): _spool(frames, folder, self.holds_nanoseconds)
                for name, frames in tables.items()
            }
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
        return path[-1].casefold() in self.neighbours(path)

    def neighbours(self, path: Names) -> set[str]:
        catalog, schema, _ = (None, None, *path)[-3:]
        entries = self.engine.list_entries(catalog or self.engine.catalog, schema)
        return {entry.path[-1].casefold() for entry in entries}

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
                self.prepare(path, parts)
                self.load(self.spell(path), parts)
            self.execute("COMMIT")
        except BaseException:
            with suppress(Exception):
                self.execute("ROLLBACK")
            raise

    def prepare(self, path: Names, parts: list[Path]) -> None:
        self.execute(f"DROP TABLE IF EXISTS {self.spell(path)}")
        self.execute(f"CREATE TABLE {self.spell(path)} ({self.columns(parts)})")

    def make_schema(self, path: Names) -> None:
        """Asks first, since even CREATE SCHEMA IF NOT EXISTS needs a grant."""
        if len(path) > 1 and not self.neighbours(path):
            with suppress(Exception):  # If it is really missing, the next statement says so.
                self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.spell(path[:-1])}")

    def load(self, table: str, parts: list[Path]) -> None:
        """By INSERTs of many rows, since these drivers send one statement for each bound row."""
        types = [self.type_of(dtype) for dtype in pl.read_parquet_schema(parts[0]).values()]
        generator = Dialect.get_or_raise(self.engine.dialect).generator()

        def literal(value: Any, native: str) -> str:
            if value is None or isinstance(value, int):
                return "NULL" if value is None else str(value)
            if isinstance(value, bytes):
                return self.from_hex.format(value.hex())
            text = generator.sql(exp.Literal.string(value))
            return text if isinstance(value, str) else f"CAST({text} AS {native})"

        for frame in batches(parts):
            values, size = [], 0
            for number, row in enumerate(frame.rows(), start=1):
                values.append(f"({', '.join(map(literal, row, types, strict=True))})")
                size += len(values[-1])
                if size > _STATEMENT_CHARACTERS or number == len(frame):
                    self.execute(f"INSERT INTO {table} VALUES {', '.join(values)}")
                    values, size = [], 0

    def columns(self, parts: list[Path]) -> str:
        return ", ".join(
            f"{self.engine.render(quoted(column))} {self.own_type(column) or self.type_of(dtype)}"
            for column, dtype in pl.read_parquet_schema(parts[0]).items()
        )

    def own_type(self, column: str) -> str | None:
        return self.declared.get(column)

    def type_of(self, dtype: pl.DataType) -> str:
        if isinstance(dtype, pl.Decimal):
            return f"DECIMAL({dtype.precision}, {dtype.scale})"
        if isinstance(dtype, pl.Datetime):
            return self.types["instant" if dtype.time_zone else "timestamp"]
        kinds = {pl.Boolean: "boolean", pl.Date: "date", pl.Time: "time", pl.Binary: "binary"}
        other = "integer" if dtype.is_integer() else "float" if dtype.is_float() else "text"
        return self.types[kinds.get(dtype.base_type(), other)]

    def spell(self, path: Names) -> str:
        return str(self.engine.render(table_at(path)))

    def execute(self, sql: str) -> None:
        with closing(self.engine.connection.cursor()) as cursor:
            cursor.execute(tagged(sql))

    def close(self) -> None:
        self.engine.close()


def _spool(frames: Frames, folder: str, nanoseconds: bool) -> list[Path]:
    parts: list[Path] = []
    for frame in [frames] if isinstance(frames, pl.DataFrame) else frames:
        parts.append(Path(folder, f"{uuid.uuid4().hex}.parquet"))
        _storable(frame, nanoseconds).write_parquet(parts[-1])
    if not parts:
        raise ValueError("A table needs at least one frame, which may be empty.")
    return parts


def _storable(frame: pl.DataFrame, nanoseconds: bool) -> pl.DataFrame:
    """In the types that every database has. Nested values become JSON text."""

    def storable(column: str, dtype: pl.DataType) -> pl.Expr:
        value = pl.nth(frame.get_column_index(column))
        if isinstance(dtype, pl.Datetime):
            if not (nanoseconds and dtype.time_unit == "ns"):
                value = value.dt.cast_time_unit("us")
            return value.dt.convert_time_zone("UTC") if dtype.time_zone else value
        if dtype.is_nested():
            wrapped = pl.struct(value.alias("v")).struct.json_encode()
            return pl.when(value.is_not_null()).then(wrapped.str.slice(5).str.strip_suffix("}"))
        if isinstance(dtype, pl.Duration):
            return value.dt.to_string()
        if isinstance(dtype, pl.UInt64 | pl.Int128):
            return value.cast(pl.Decimal(38, 0))
        if dtype == pl.Float32:
            value = value.cast(pl.String)  # Or else 0.1 would become 0.10000000149.
        if dtype.is_integer() or dtype.is_float():
            return value.cast(pl.Int64 if dtype.is_integer() else pl.Float64)
        return value.cast(pl.String) if dtype in (pl.Categorical, pl.Enum, pl.Null) else value

    return frame.select(storable(*item).alias(item[0]) for item in frame.schema.items())


def batches(parts: list[Path]) -> Iterator[pl.DataFrame]:
    for part in parts:
        yield from pl.read_parquet(part).iter_slices(_BATCH_ROWS)
