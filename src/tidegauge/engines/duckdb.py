"""Embedded DuckDB: its own databases, files and data frames."""

from pathlib import Path
from typing import Any, ClassVar, Self

import duckdb
from sqlglot import exp

from tidegauge.config.files import FileOptions
from tidegauge.config.sources import Source
from tidegauge.engines.base import Engine, Row, query_error
from tidegauge.engines.sql import name as quoted
from tidegauge.engines.tables import NoSuchTableError, Table, columns_of
from tidegauge.errors import suggest


class DuckDB(Engine):
    dialect = "duckdb"
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        "TG_EPOCH_OF_INSTANT": "(EPOCH_US({0}) / 1e6)",
        "TG_COUNT_IF": "COALESCE(COUNT_IF({0}), 0)",
    }

    def __init__(self, database: duckdb.DuckDBPyConnection, identity: str) -> None:
        super().__init__()
        self.database, self.identity = database, identity
        database.execute("SET GLOBAL TimeZone = 'UTC'")

    @classmethod
    def open(cls, source: Source, folder: Path) -> Self:
        path = (folder / source.url).resolve()
        if path.suffix == ".duckdb":
            return cls(duckdb.connect(path, read_only=True), str(path))
        database = duckdb.connect()
        database.read_parquet(str(path)).create_view(path.stem)
        return cls(database, str(path))

    @classmethod
    def of_frame(cls, frame: Any, name: str) -> Self:
        database = duckdb.connect()
        database.from_arrow(frame.__arrow_c_stream__()).create(name)
        return cls(database, "frame")

    def connect(self) -> duckdb.DuckDBPyConnection:
        return self.database.cursor()

    def tables(self) -> list[str]:
        return [row[0] for row in self.fetch("SHOW TABLES")]

    def describe(self, name: str, options: FileOptions | None = None) -> Table:
        if name not in (names := self.tables()):
            raise NoSuchTableError(f'There is no table "{name}". {suggest(name, names)}')
        table = exp.Table(this=quoted(name))
        rows = self.query(exp.Describe(this=table))
        return Table(name, table, [c for r in rows for c in columns_of((r[0],), r[1], "duckdb")])

    def fetch(self, sql: str) -> list[Row]:
        try:
            return list(self.connection.execute(sql).fetchall())
        except duckdb.Error as error:
            raise query_error(error) from None

    def close(self) -> None:
        super().close()
        self.database.close()
