"""Writers for the engines that cannot roll back a change of tables.

All tables are filled under passing names first, and only then put in place.
"""

import uuid
from contextlib import suppress
from pathlib import Path

import polars as pl

from tidegauge.engines.database import TAG, Names
from tidegauge.engines.snowflake import stored_name
from tidegauge.engines.writing.base import Writer, batches
from tidegauge.errors import QueryError, TidegaugeError


class StagedWriter(Writer):
    def store(self, tables: dict[Names, list[Path]]) -> None:
        stages = {path: (*path[:-1], self.passing_name()) for path in tables}
        try:
            for path, parts in tables.items():
                self.make_schema(path)
                self.fill(stages[path], parts)
            for path, stage in stages.items():
                self.swap(stage, path)
        finally:
            for stage in stages.values():
                with suppress(Exception):
                    self.execute(f"DROP TABLE IF EXISTS {self.spell(stage)}")

    def passing_name(self) -> str:
        return f"{TAG}_{uuid.uuid4().hex[:12]}"

    def fill(self, stage: Names, parts: list[Path]) -> None:
        self.execute(f"CREATE TABLE {self.spell(stage)} ({self.columns(parts)})")
        self.load(self.spell(stage), parts)

    def swap(self, stage: Names, path: Names) -> None:
        new, table = self.spell(stage), self.spell(path)
        self.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT * FROM {new}")


class MySQLWriter(StagedWriter):
    types = Writer.types | {
        "text": "LONGTEXT CHARACTER SET utf8mb4",
        "time": "TIME(6)",
        "timestamp": "DATETIME(6)",
        "instant": "TIMESTAMP(6) NULL",
        "binary": "LONGBLOB",
    }
    keeps_types_of = "mysql"

    def own_type(self, column: str) -> str | None:
        """Whatever the server's defaults, which may be latin1 and a TIMESTAMP without nulls."""
        native = self.declared.get(column, "")
        is_text = native.partition("(")[0].endswith(("char", "text", "enum", "set"))
        return native and f"{native}{' CHARACTER SET utf8mb4' * is_text} NULL"

    def load(self, table: str, parts: list[Path]) -> None:
        with self.engine.connection.cursor() as cursor:
            for frame in batches(parts):
                marks = ", ".join(["%s"] * frame.width)
                sql = f"INSERT INTO {table.replace('%', '%%')} VALUES ({marks})"
                cursor.executemany(sql, frame.rows())

    def swap(self, stage: Names, path: Names) -> None:
        # One RENAME is atomic; the stage's name ends up on the old table, which is then dropped.
        new, table, old = map(self.spell, (stage, path, (*path[:-1], self.passing_name())))
        self.execute(f"CREATE TABLE IF NOT EXISTS {table} LIKE {new}")
        self.execute(f"RENAME TABLE {table} TO {old}, {new} TO {table}, {old} TO {new}")


class SnowflakeWriter(StagedWriter):
    types = Writer.types | {
        "timestamp": "TIMESTAMP_NTZ",
        "instant": "TIMESTAMP_TZ",
        "binary": "BINARY",
    }
    from_hex = "X'{}'"

    def path_of(self, name: str) -> Names:
        path = super().path_of(name)
        return tuple(part if f'"{part}"' in name else stored_name(part) for part in path)

    def swap(self, stage: Names, path: Names) -> None:
        new, table = self.spell(stage), self.spell(path)
        self.execute(f"CREATE OR REPLACE TABLE {table} COPY GRANTS AS SELECT * FROM {new}")


class BigQueryWriter(StagedWriter):
    types = Writer.types | {
        "integer": "INT64",
        "float": "FLOAT64",
        "text": "STRING",
        "timestamp": "DATETIME",
        "instant": "TIMESTAMP",
        "binary": "BYTES",
    }

    def path_of(self, name: str) -> Names:
        path = super().path_of(name)
        if len(path) < 2:
            raise TidegaugeError(f"Name the dataset too: DATASET.{name}")
        return (self.engine.catalog, *path)[-3:]

    def neighbours(self, path: Names) -> set[str]:
        with suppress(QueryError):  # The dataset is not there yet.
            return super().neighbours(path)
        return set()

    def type_of(self, dtype: pl.DataType) -> str:
        if isinstance(dtype, pl.Decimal):
            fits = dtype.scale <= 9 and (dtype.precision or 38) - dtype.scale <= 29
            return "NUMERIC" if fits else "BIGNUMERIC"
        return super().type_of(dtype)

    def fill(self, stage: Names, parts: list[Path]) -> None:
        """By one load job, which is free."""
        driver, whole = self.engine.driver, parts[0].with_suffix(".whole")
        pl.scan_parquet(parts).sink_parquet(whole)
        columns = pl.read_parquet_schema(whole).items()
        config = driver.LoadJobConfig(
            source_format="PARQUET",
            schema=[driver.SchemaField(name, self.type_of(dtype)) for name, dtype in columns],
        )
        with whole.open("rb") as file:
            client = self.engine.connection
            client.load_table_from_file(file, ".".join(stage), job_config=config).result(
                retry=self.engine.retry
            )

    def execute(self, sql: str) -> None:
        self.engine.run(sql)


class DatabricksWriter(StagedWriter):
    types = Writer.types | {
        "float": "DOUBLE",
        "text": "STRING",
        "time": "STRING",
        "timestamp": "TIMESTAMP_NTZ",
        "instant": "TIMESTAMP",
        "binary": "BINARY",
    }
    from_hex = "X'{}'"


class SparkWriter(DatabricksWriter):
    def fill(self, stage: Names, parts: list[Path]) -> None:
        self.execute(f"CREATE TABLE {self.spell(stage)} ({self.columns(parts)}) USING PARQUET")
        session = self.engine.session
        schema = session.table(self.spell(stage)).schema
        for part in parts:
            frame = pl.read_parquet(part).cast({pl.Time: pl.String})
            session.createDataFrame(frame.to_arrow(), schema).write.insertInto(self.spell(stage))

    def swap(self, stage: Names, path: Names) -> None:
        # Spark's own catalog has no REPLACE.
        self.execute(f"DROP TABLE IF EXISTS {self.spell(path)}")
        self.execute(f"ALTER TABLE {self.spell(stage)} RENAME TO {self.spell(path[-2:])}")

    def execute(self, sql: str) -> None:
        self.engine.run(sql)
