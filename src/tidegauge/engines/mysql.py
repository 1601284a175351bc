"""MySQL 8 and MariaDB, through PyMySQL."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC
from typing import Any, ClassVar

from sqlglot import exp

from tidegauge.engines.address import Address
from tidegauge.engines.base import Engine, Row, batches_of
from tidegauge.engines.database import (
    CONNECT_SECONDS,
    ISO_TIME,
    TAG,
    Database,
    Entry,
    as_one_text,
    given,
    rewrite_calls,
)
from tidegauge.engines.quantiles import rank_for_quantiles
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import Column, Family, Table, family_of
from tidegauge.errors import import_extra

_EPOCH = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', {0}) / 1e6)"
# MariaDB reads no offset, so it is cut off the text and applied as a number such as -530.
_CLOCK = "CAST(REGEXP_SUBSTR({0}, '^[0-9-]+([T ][0-9:.]+)?') AS DATETIME(6))"
_OFFSET = (
    "CAST(RPAD(REPLACE(COALESCE(REGEXP_SUBSTR(SUBSTRING({0}, 12), '[+-][0-9:]+$'), ''), ':', ''),"
    " 5, '0') AS SIGNED)"
)
_FAMILIES = {"tinyint(1)": Family.BOOLEAN, "bit(1)": Family.BOOLEAN}

_TABLES = """
SELECT table_schema, table_name, update_time FROM information_schema.tables
WHERE table_type != 'SEQUENCE' AND COALESCE(
  LOWER(CAST(table_schema AS CHAR)) = LOWER({schema}),
  table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')
)"""
_COLUMNS = """
SELECT column_name, column_type, data_type FROM information_schema.columns
WHERE table_schema = {schema} AND table_name = {table} ORDER BY ordinal_position"""


class MySQL(Database):
    dialect = "mysql"
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        "TG_EPOCH_OF_DATE": _EPOCH,
        "TG_EPOCH_OF_TIMESTAMP": _EPOCH,
        "TG_EPOCH_OF_INSTANT": _EPOCH,
        "TG_EPOCH_OF_TEXT": f"CASE WHEN {{0}} REGEXP '{ISO_TIME}' THEN {_EPOCH.format(_CLOCK)}"
        f" - {_OFFSET} DIV 100 * 3600 - {_OFFSET} MOD 100 * 60 END",
        "TG_TIMESTAMP": "CAST({0} AS DATETIME(6))",
        "TG_INSTANT": "CAST({0} AS DATETIME(6))",
        # A cast takes the connection's collation, which tells `a`, `A` and `a ` apart.
        "TG_TEXT": "CAST({0} AS CHAR)",
        "TG_LENGTH": "CHAR_LENGTH({0})",
        # MySQL 9.6 has no MD5.
        "TG_HASH": "CAST(CONV(LEFT(SHA2({0}, 256), 15), 16, 10) AS SIGNED)",
        "TG_SEARCH": "(CAST({0} AS CHAR) REGEXP {1})",
    }
    supports_grouping_sets = False
    timed_out = r"^\w+: \((1317|1969|3024),"
    refused = r"^\w+: \((1044|1045|1049|1142|1143|1227),"
    transient = r"^InterfaceError|^\w+: \((1040|1053|1205|1213|1927|2003|2006|2013|4031),"

    def configure(self) -> None:
        self.driver = import_extra("pymysql", "mysql")
        self.address = address = Address.of(self.source)
        self.schema = address.options.pop("schema", None) or address.part(0, "database")
        self.identity = address.identity("mysql", 3306, self.schema)

    def connect(self) -> Any:
        address = self.address
        connection = self.driver.connect(
            autocommit=True,
            **{"program_name": TAG, "connect_timeout": CONNECT_SECONDS}
            | given(host=address.host, port=address.port, database=self.schema)
            | given(user=address.user, password=address.password)
            | given(read_timeout=self.timeout and self.timeout + 60)
            | address.driver_options()
            | {"charset": "utf8mb4"},
        )
        if "MariaDB" in connection.get_server_info():
            collation, limits = "nopad_bin", f"max_statement_time = {self.timeout}"
        else:
            collation, limits = "0900_bin", f"max_execution_time = {self.timeout * 1000:.0f}"
            limits += ", information_schema_stats_expiry = 0"
        with connection.cursor() as cursor:
            # Modes such as NO_BACKSLASH_ESCAPES would change how the generated SQL is read.
            cursor.execute(
                f"SET NAMES utf8mb4 COLLATE utf8mb4_{collation}, time_zone = '+00:00', {limits}, "
                "sql_mode = 'STRICT_ALL_TABLES', div_precision_increment = 15"
            )
            if not self.writable:
                cursor.execute("SET SESSION TRANSACTION READ ONLY")
        return connection

    def stream(self, sql: str, size: int) -> Iterator[list[Row]]:
        with closing(self.connection.cursor(self.driver.cursors.SSCursor)) as cursor:
            cursor.execute(sql)
            yield from batches_of(cursor, size)

    def message_of(self, error: Exception) -> Exception | str:
        return str(error.args[-1]) if len(error.args) == 2 and error.args[-1] else error

    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        return [
            Entry((database, name), modified_at=updated and updated.replace(tzinfo=UTC))
            for database, name, updated in self.ask(_TABLES, schema=schema)
        ]

    def inspect(self, entry: Entry, table: Table) -> None:
        table.columns = [
            Column((name,), native, _FAMILIES.get(native) or family_of(bare, self.dialect))
            for name, native, bare in self.ask(_COLUMNS, schema=entry.path[0], table=entry.path[1])
        ]

    def adapt(self, tree: Sql) -> None:
        rank_for_quantiles(tree)
        # MySQL changes the case of a subquery's column in place, so that UPPER(a) always equals a.
        for call in list(tree.find_all(exp.Upper, exp.Lower)):
            call.set("this", exp.Anonymous(this="CONCAT", expressions=[call.this]))
        rewrite_calls(
            tree, "TG_HASH", lambda values: template("TG_HASH(:x)", x=as_one_text(values))
        )
