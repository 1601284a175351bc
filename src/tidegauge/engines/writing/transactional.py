"""Writers for the engines that can roll back a change of tables."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from tidegauge.engines.base import query_error
from tidegauge.engines.database import TAG, Names, split_name, table_at
from tidegauge.engines.sql import name as quoted
from tidegauge.engines.writing.base import Writer, batches


class PostgresWriter(Writer):
    keeps_types_of = "postgres"

    def own_type(self, column: str) -> str | None:
        """Another database may lack an enum or an extension's type."""
        native = self.declared.get(column)
        return native if native and self._one("SELECT to_regtype(%s)", native) else None

    def prepare(self, path: Names, parts: list[Path]) -> None:
        self.execute(self.engine.settings)
        table = self.spell(path)
        if len(path) > 1 and not self._one("SELECT to_regnamespace(%s)", self.spell(path[-2:-1])):
            self.execute(f"CREATE SCHEMA {self.spell(path[-2:-1])}")
        self.execute(f"CREATE TEMPORARY TABLE {TAG}_shape ({self.columns(parts)})")
        shape = (
            "SELECT array_agg((attname, atttypid, atttypmod)::text ORDER BY attnum) FROM "
            "pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped"
        )
        if self._one(shape, table) == self._one(shape, f"{TAG}_shape"):
            self.execute(f"TRUNCATE {table}")  # Keeps the table's grants, and the views on it.
        else:
            super().prepare(path, parts)
        self.execute(f"DROP TABLE {TAG}_shape")

    def _one(self, sql: str, value: str) -> Any:
        return self.engine.connection.execute(sql, [value]).fetchone()[0]

    def load(self, table: str, parts: list[Path]) -> None:
        with self.engine.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for frame in batches(parts):
                for row in frame.rows():
                    copy.write_row(row)


class SQLiteWriter(Writer):
    types = Writer.types | {"integer": "INTEGER", "float": "REAL", "binary": "BLOB"}
    holds_nanoseconds = True
    keeps_types_of = "sqlite"

    def own_type(self, column: str) -> str | None:
        """SQLite takes any text for a type's name."""
        native = self.declared.get(column, "")
        return native if re.fullmatch(r"[\w ]+(\([\d, ]+\))?", native) else None

    def path_of(self, name: str) -> Names:
        return (name.removeprefix("main."),)

    def load(self, table: str, parts: list[Path]) -> None:
        textual = pl.selectors.temporal() | pl.selectors.decimal()
        for frame in batches(parts):
            self.engine.connection.executemany(
                f"INSERT INTO {table} VALUES ({', '.join('?' * frame.width)})",
                frame.with_columns(textual.cast(pl.String)).rows(),
            )


class DuckDBWriter(Writer):
    holds_nanoseconds = True
    keeps_types_of = "duckdb"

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
                casts = ", ".join(
                    f"{quoted(column).sql()}::{native} AS {quoted(column).sql()}"
                    for column, native in self.declared.items()
                )
                connection.execute(
                    f"CREATE OR REPLACE TABLE {table_at(path).sql()} AS "
                    f"SELECT * {casts and f'REPLACE ({casts})'} FROM read_parquet(?)",
                    [[str(part) for part in parts]],
                )
            connection.commit()

    def explained(self, error: Exception) -> Exception:
        return query_error(error)

    def close(self) -> None:
        pass


class RedshiftWriter(Writer):
    types = Writer.types | {"text": "VARCHAR(65535)", "binary": "VARBYTE"}

    def store(self, tables: dict[Names, list[Path]]) -> None:
        for path in tables:
            self.make_schema(path)
        super().store(tables)
