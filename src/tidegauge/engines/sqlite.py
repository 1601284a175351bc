"""SQLite files, through the standard library. What SQLite lacks is supplied from Python."""

import hashlib
import math
import re
import sqlite3
import time
from array import array
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sqlglot import exp

from tidegauge import wording
from tidegauge.engines.address import file_of
from tidegauge.engines.base import Engine, Row
from tidegauge.engines.database import Database, Entry, table_at
from tidegauge.engines.regexes import python_regex
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import NUMBERS, TIMES, Column, Family, Table, family_of
from tidegauge.errors import TidegaugeError

_TIME_CONSTANTS = ("TG_DATE", "TG_TIMESTAMP", "TG_INSTANT")
_OFFSET = re.compile(r":\d\d(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?)$")
_EPOCH = datetime(1970, 1, 1)


class SQLite(Database):
    dialect = "sqlite"
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        "TG_EPOCH_OF_DATE": "TG_EPOCH({0})",
        "TG_EPOCH_OF_TIMESTAMP": "TG_EPOCH({0})",
        "TG_EPOCH_OF_INSTANT": "TG_EPOCH({0})",
        "TG_EPOCH_OF_TEXT": "TG_EPOCH({0})",
        "TG_DATE": "{0}",
        "TG_TIMESTAMP": "{0}",
        "TG_INSTANT": "{0}",
        # Any column can hold text, which a cast would count as 0. Text sorts after all numbers.
        "TG_DOUBLE": "CASE WHEN +{0} <= 9e999 THEN CAST({0} AS REAL) END",
        "TG_FINITE": "CASE WHEN +{0} BETWEEN -1e150 AND 1e150 THEN CAST({0} AS REAL) END",
        "TG_TEXT": "(CAST({0} AS TEXT) COLLATE BINARY)",
        "TG_HASH": "TG_HASH({all})",
        "TG_SEARCH": "REGEXP({1}, {0})",
        "TG_STDDEV": "STDDEV_SAMP({0})",
        "TG_QUANTILE": "TG_QUANTILE({0}, {1}, 'linear')",
        "TG_QUANTILE_DISC": "TG_QUANTILE({0}, {1}, 'inverted_cdf')",
    }
    supports_grouping_sets = False
    timed_out = "^OperationalError: interrupted"
    refused = "unable to open database"
    transient = "database is locked"

    def configure(self) -> None:
        self.path = file_of(self.source.url, self.folder)
        self.identity = str(self.path)
        if not self.writable and not self.path.is_file():
            raise TidegaugeError(
                f"There is no SQLite file {self.path}. In a URL, three slashes start a relative "
                "path and four an absolute one."
            )

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode={'rwc' if self.writable else 'ro'}",
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.create_function("TG_EPOCH", 1, _epoch, deterministic=True)
        connection.create_function("TG_HASH", -1, _hash, deterministic=True)
        connection.create_function("REGEXP", 2, _search, deterministic=True)
        aggregates: dict[str, Any] = {"STDDEV_SAMP": _Deviation, "TG_QUANTILE": _Quantile}
        for name, aggregate in aggregates.items():
            connection.create_aggregate(name, -1, aggregate)
        return connection

    def run(self, sql: str) -> list[Row]:
        self._start_clock()
        return super().run(sql)

    def stream(self, sql: str, size: int) -> Iterator[list[Row]]:
        self._start_clock()
        for batch in super().stream(sql, size):
            yield batch
            self._start_clock()

    def _start_clock(self) -> None:
        deadline = time.monotonic() + (self.timeout or math.inf)
        self.connection.set_progress_handler(lambda: time.monotonic() > deadline, 200_000)

    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        rows = self.fetch(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND name NOT GLOB 'sqlite_*'"
        )
        return [Entry((name,)) for (name,) in rows]

    def find(self, name: str) -> Entry:
        return super().find(name if name in self.tables() else name.removeprefix("main."))

    def inspect(self, entry: Entry, table: Table) -> None:
        declared = self.ask(
            "SELECT name, type FROM pragma_table_xinfo({name}) WHERE hidden != 1",
            name=entry.path[0],
        )
        sample = self.ask("SELECT * FROM {table} LIMIT 1000", table=table_at(entry.path))
        table.columns = [
            Column((name,), native, _family(native, [r[i] for r in sample if r[i] is not None]))
            for i, (name, native) in enumerate(declared)
        ]
        table.find_strays = partial(self._strays, table)

    def _strays(self, table: Table) -> dict[str, str]:
        numeric = [column for column in table.columns if column.family in NUMBERS]
        if not numeric:
            return {}
        is_text = "TG_COUNT_IF(TYPEOF(:value) IN ('text', 'blob'))"
        counts = (template(is_text, value=column.sql) for column in numeric)
        [found] = self.query(exp.select(*counts).from_(table.sql.copy()))
        return {
            column.name: f"{column.name} has text in place of a number in {wording.count(n, 'row')}"
            for column, n in zip(numeric, found, strict=True)
            if n
        }

    def adapt(self, tree: Sql) -> None:
        for node in list(tree.find_all(exp.GTE, exp.GT, exp.LT, exp.LTE)):
            if isinstance(node.right, exp.Anonymous) and node.right.name in _TIME_CONSTANTS:
                node.replace(_compare_as_times(node))
        for identifier in list(tree.find_all(exp.Identifier)):
            # An unknown name in double quotes would silently become a string.
            if identifier.quoted:
                identifier.replace(exp.Var(this="`" + identifier.name.replace("`", "``") + "`"))


def _compare_as_times(comparison: exp.Binary) -> Sql:
    """Times are text, in which `T` and offsets misorder. The wider range can use an index."""
    after = isinstance(comparison, exp.GT | exp.GTE)
    column, constant = comparison.left, comparison.right
    wider = ":c >= :date" if after else ":c < :date"
    date = exp.Anonymous(
        this="DATE", expressions=[constant.copy(), exp.convert("-1 day" if after else "2 day")]
    )
    exact = type(comparison)(
        this=template("TG_EPOCH(:c)", c=column), expression=template("TG_EPOCH(:c)", c=constant)
    )
    return exp.Paren(this=exp.And(this=template(wider, c=column, date=date), expression=exact))


def _family(declared: str, values: list[Any]) -> Family:
    """Declared types are only hints, so the first rows settle what they leave open."""
    family = family_of(declared, "duckdb") if declared else Family.OTHER
    kinds = set(map(type, values))
    if family in TIMES and kinds <= {str}:
        if any(_OFFSET.search(value) for value in values):
            return Family.INSTANT
        return Family.TIMESTAMP if any(len(value) > 10 for value in values) else family
    if family is Family.BOOLEAN and kinds <= {int}:
        return family
    if family in (Family.INTEGER, Family.FLOAT, Family.DECIMAL) and kinds != {str}:
        return family
    if kinds and kinds <= {int, float}:
        return Family.INTEGER if kinds == {int} else Family.FLOAT
    return Family.TEXT if family is Family.TEXT or kinds == {str} else Family.OTHER


def _epoch(text: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(text)
    except TypeError, ValueError:
        return None
    return (moment - (_EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH)).total_seconds()


def _hash(*values: Any) -> int:
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=7).digest())


def _search(pattern: str, text: Any) -> bool | None:
    return None if text is None else python_regex(pattern).search(str(text)) is not None


class _Deviation:
    """Welford's method, which stays exact where sums of squares cancel."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def step(self, value: float | None) -> None:
        if value is not None:
            self.count += 1
            change = value - self.mean
            self.mean += change / self.count
            self.squares += change * (value - self.mean)

    def finalize(self) -> float | None:
        return math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else None


class _Quantile:
    def __init__(self) -> None:
        self.values = array("d")

    def step(self, value: float | None, share: float, method: Any) -> None:
        self.share, self.method = share, method
        if value is not None:
            self.values.append(value)

    def finalize(self) -> float | None:
        if not self.values:
            return None
        return float(np.quantile(self.values, self.share, method=self.method))
