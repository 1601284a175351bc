"""Copies a database table into a spool, a batch at a time."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import compress
from pathlib import Path
from typing import Any

import polars as pl
from sqlglot import exp

from tidegauge.config.sources import Source
from tidegauge.engines import database_for, open_source
from tidegauge.engines.address import scheme_of
from tidegauge.engines.base import Engine, query_error
from tidegauge.engines.sql import template
from tidegauge.engines.tables import TIMES, Column, Family
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.transform.spool import Spool, batch_rows, batches_of

_MOST_FETCHED = 50_000
_LOST_IF_NESTED = re.compile(r"\b(UUID|JSON|U?HUGEINT|INTERVAL)\b|MAP\((?!VARCHAR)")
_NO_WAY_BACK = re.compile(r"\bUNION\(|\bVARIANT\b")
"""DuckDB's types whose text does not say which type each value had."""
_NATIVE = (int, float, str, bool, bytes, Decimal, date, datetime, time, timedelta)
_TYPES: dict[Family, pl.DataType] = {
    Family.INTEGER: pl.Int64(),
    Family.FLOAT: pl.Float64(),
    Family.DECIMAL: pl.Float64(),
    Family.BOOLEAN: pl.Boolean(),
    Family.DATE: pl.Date(),
    Family.TIMESTAMP: pl.Datetime(),
    Family.INSTANT: pl.Datetime(time_zone="UTC"),
}


def is_database(target: str) -> bool:
    is_named = target.endswith((".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3"))
    return (
        is_named or scheme_of(target) == "duckdb" or bool(database_for(Source(url=target), Path()))
    )


def read_table(
    target: str, name: str | None, spool: Spool, bound_for: str | None
) -> dict[str, str]:
    """Gives the columns' native types, if the rows are `bound_for` the source's own dialect.

    The connection is closed afterwards, since the output may be the same database.
    """
    with open_source(Source(url=target), Path()) as engine:
        if name is None and len(tables := engine.tables()) != 1:
            raise TidegaugeError(f"Say which table to read, with --table. {suggest('', tables)}")
        table = engine.describe(name or tables[0])
        columns = [column for column in table.columns if len(column.path) == 1]
        stays, exact = engine.dialect == bound_for, _EXACT.get(engine.dialect)
        fields = {c: exact(c, stays) if exact else c.sql for c in columns}
        fields |= {c: exp.cast(c.sql, "TEXT") for c in _out_of_range(engine, table.sql, columns)}
        query = exp.select(*(f.as_(c.name, quoted=True) for c, f in fields.items())).from_(
            table.sql
        )
        if engine.dialect == "duckdb":
            _copy_natively(engine, query, spool)
        else:
            _copy(engine, query, columns, spool)
    return {c.name: c.type for c in columns if stays and not _NO_WAY_BACK.search(c.type)}


def _out_of_range(engine: Engine, table: exp.Table, columns: list[Column]) -> Iterable[Column]:
    """The columns that hold a value which Python or polars does not have."""
    tests = {column: test for column in columns if (test := _range_test(column))}
    if not tests or engine.dialect not in ("duckdb", "postgres"):
        return []
    counts = (template(f"TG_COUNT_IF({test})", x=column.sql) for column, test in tests.items())
    return compress(tests, engine.query(exp.select(*counts).from_(table))[0])


def _range_test(column: Column) -> str | None:
    if column.family in TIMES:
        return "NOT ISFINITE(:x) OR EXTRACT(YEAR FROM :x) NOT BETWEEN 1 AND 9999"
    if re.fullmatch(r"TIME|time(\(\d\))? without time zone", column.type):
        return ":x = '24:00:00'"
    if column.type in ("HUGEINT", "UHUGEINT"):
        return "LENGTH(LTRIM(CAST(:x AS TEXT), '-')) > 38"
    return None


def _copy(engine: Engine, query: exp.Expr, columns: list[Column], spool: Spool) -> None:
    size = min(batch_rows(spool.rows_in_memory, len(columns)), _MOST_FETCHED)
    for rows in engine.batches(query, size):
        by_column = zip(columns, zip(*rows, strict=True), strict=True)
        spool.append(pl.DataFrame({column.name: _series(values) for column, values in by_column}))
    # The declared type settles only a column that had no values.
    shape = {c.name: spool.schema.get(c.name, pl.Null()) for c in columns}
    empty = {c.name: _TYPES.get(c.family, pl.String()) for c in columns if shape[c.name] == pl.Null}
    spool.append(pl.DataFrame(schema=shape | empty))


def _from_duckdb(column: Column, stays: bool) -> exp.Expr:
    """DuckDB would write its widest integers to Parquet as doubles, and UUIDs as bytes."""
    if stays and column.family == Family.OTHER and not _NO_WAY_BACK.search(column.type):
        return exp.cast(column.sql, "TEXT")
    if column.type.endswith(("]", ")")) and _LOST_IF_NESTED.search(column.type):
        return exp.cast(exp.Anonymous(this="TO_JSON", expressions=[column.sql]), "TEXT")
    wider = {"HUGEINT": "DECIMAL(38, 0)", "UHUGEINT": "DECIMAL(38, 0)", "UUID": "TEXT"}
    as_text = column.type in ("INTERVAL", "JSON", "VARIANT", "TIME WITH TIME ZONE")
    kind = wider.get(column.type, "TEXT" if as_text else None)
    return exp.cast(column.sql, kind) if kind else column.sql


def _from_postgres(column: Column, stays: bool) -> exp.Expr:
    """The driver would round numbers in JSON, make days of months and drop a time's zone."""
    if column.family != Family.OTHER or column.type.endswith(("bytea", "without time zone")):
        return column.sql
    as_json = column.type.endswith("[]") and not stays
    value = exp.Anonymous(this="TO_JSON", expressions=[column.sql]) if as_json else column.sql
    return exp.cast(value, "TEXT")


def _from_mysql(column: Column, stays: bool) -> exp.Expr:
    """The driver would make a duration of a time, and is sent only six digits of a FLOAT."""
    kind = {"time": "TEXT", "float": stays and "DOUBLE"}.get(re.split(r"\W", column.type)[0])
    return exp.cast(column.sql, kind) if kind else column.sql


_EXACT = {"duckdb": _from_duckdb, "postgres": _from_postgres, "mysql": _from_mysql}


def _copy_natively(engine: Engine, query: exp.Expr, spool: Spool) -> None:
    import duckdb

    path = spool.folder / "table.parquet"
    try:
        engine.connection.sql(engine.render(query)).write_parquet(str(path), compression="lz4")
    except duckdb.Error as error:
        raise query_error(error) from None
    for batch in batches_of(pl.scan_parquet(path, glob=False), spool.rows_in_memory):
        spool.append(batch)
    path.unlink()


def _series(values: Sequence[Any]) -> pl.Series:
    """A driver's values in a type that holds them exactly, or else as text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int, float} and all(type(v) is not int or float(v) == v for v in values):
        return pl.Series(values, dtype=pl.Float64, strict=False)
    is_finite = Decimal not in kinds or all(v is None or Decimal(v).is_finite() for v in values)
    if len(kinds) < 2 and kinds <= set(_NATIVE) and is_finite:
        with suppress(TypeError, OverflowError, RuntimeError, pl.exceptions.PolarsError):
            # polars makes a null of a decimal that does not fit beside the others.
            if (series := pl.Series(values)).null_count() == sum(v is None for v in values):
                return series

    def spelled(value: Any) -> str:
        if isinstance(value, bytes):
            return value.hex()
        return json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)

    return pl.Series(
        [None if value is None else spelled(value) for value in values], dtype=pl.String
    )
