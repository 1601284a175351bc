"""Amazon Redshift, through redshift-connector."""

from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from typing import Any, ClassVar

from sqlglot import exp

from tidegauge.engines.address import Address
from tidegauge.engines.base import Engine, Row
from tidegauge.engines.database import (
    ISO_TIME,
    TAG,
    Database,
    Entry,
    as_one_text,
    given,
    rewrite_calls,
)
from tidegauge.engines.quantiles import rank_for_quantiles
from tidegauge.engines.sql import Sql, name, template
from tidegauge.engines.tables import Column, Table, family_of
from tidegauge.errors import import_extra

# EXTRACT(EPOCH …) is a 32-bit integer, which drops fractions and ends in 2038.
_EPOCH = (
    "(CAST(DATEDIFF('microsecond', CAST('1970-01-01' AS TIMESTAMP), CAST({0} AS TIMESTAMP))"
    " AS FLOAT8) / 1000000)"
)

# Unlike information_schema, these views cover external tables and late-binding views.
_TABLES = """
SELECT table_catalog, table_schema, table_name FROM svv_tables
WHERE table_catalog = current_database() AND table_name NOT LIKE 'mv!_tbl!_!_%' ESCAPE '!' AND """
_COLUMNS = """
SELECT column_name, data_type FROM svv_columns
WHERE table_schema = {schema} AND table_name = {table} ORDER BY ordinal_position"""


class Redshift(Database):
    dialect = "redshift"
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        "TG_EPOCH_OF_DATE": _EPOCH,
        "TG_EPOCH_OF_TIMESTAMP": _EPOCH,
        "TG_EPOCH_OF_INSTANT": _EPOCH,
        "TG_EPOCH_OF_TEXT": f"CASE WHEN {{0}} ~ '{ISO_TIME}' "
        f"THEN {_EPOCH.format('CAST({0} AS TIMESTAMPTZ)')} END",
        "TG_DOUBLE": "CAST({0} AS FLOAT8)",
        "TG_FINITE": "CASE WHEN ABS(CAST({0} AS FLOAT8)) < CAST('1e150' AS FLOAT8) "
        "THEN CAST({0} AS FLOAT8) END",
        # A bare VARCHAR would cut text at 256 bytes.
        "TG_TEXT": "CAST({0} AS VARCHAR(65535))",
        "TG_HASH": "STRTOL(LEFT(MD5({0}), 15), 16)",
        "TG_SEARCH": "({0} ~ {1})",
    }
    supports_grouping_sets = False
    default_budget = timedelta(minutes=10)
    timed_out = "'C': '57014'"
    refused = "'C': '(42501|28...|3D000)'"
    transient = (
        "^(InterfaceError|OperationalError|BrokenPipeError|ConnectionResetError)"
        "|'C': '(08...|53300|57P0.|40001)'"
    )

    def configure(self) -> None:
        self.driver = import_extra("redshift_connector", "redshift")
        self.address = address = Address.of(self.source)
        self.catalog = address.options.pop("dbname", None) or address.part(0, "database")
        self.schema = address.part(1, "schema")
        self.identity = address.identity("redshift", 5439, self.catalog)

    def connect(self) -> Any:
        address = self.address
        connection = self.driver.connect(
            **{"application_name": TAG}
            | given(host=address.host, port=address.port, database=self.catalog)
            | given(user=address.user, password=address.password)
            | given(timeout=self.timeout and int(self.timeout) + 60)
            | address.driver_options()
        )
        connection.autocommit = True
        settings = given(
            timezone="'UTC'",
            statement_timeout=f"{self.timeout * 1000:.0f}",
            query_group=f"'{TAG}'",
            enable_case_sensitive_identifier="true",
            search_path=self.schema and f"{self.render(name(self.schema))}, public",
        )
        with closing(connection.cursor()) as cursor:
            for key, value in settings.items():
                cursor.execute(f"SET {key} TO {value}")
        return connection

    def run(self, sql: str) -> list[Row]:
        return [row for batch in self._read(sql) for row in batch]

    def stream(self, sql: str, size: int) -> Iterator[list[Row]]:
        # The driver holds a whole result in memory, so it is fetched through a cursor.
        return self._read(f"FETCH FORWARD {size} FROM {TAG}", f"DECLARE {TAG} CURSOR FOR {sql}")

    def _read(self, sql: str, declaration: str | None = None) -> Iterator[list[Row]]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute("BEGIN READ ONLY")
            try:
                if declaration:
                    cursor.execute(declaration)
                while rows := cursor.execute(sql).fetchall():
                    yield [tuple(row) for row in rows]
                    if not declaration:
                        break
            finally:
                cursor.execute("ROLLBACK")

    def message_of(self, error: Exception) -> Exception | str:
        fields = error.args[0] if error.args else None
        return str(fields.get("M")) if isinstance(fields, dict) else error

    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        own = "table_schema !~ '^(pg_|information_schema$|catalog_history$)'"
        where = "LOWER(table_schema) = LOWER({schema})" if schema else own
        return [Entry(tuple(row)) for row in self.ask(_TABLES + where, schema=schema)]

    def inspect(self, entry: Entry, table: Table) -> None:
        rows = self.ask(_COLUMNS, schema=entry.path[1], table=entry.path[2])
        table.columns = [
            Column((column,), native, family_of(native, self.dialect)) for column, native in rows
        ]

    def adapt(self, tree: Sql) -> None:
        # Its own percentiles cannot share a statement with another column's, or with DISTINCT.
        rank_for_quantiles(tree)
        rewrite_calls(
            tree, "TG_HASH", lambda values: template("TG_HASH(:x)", x=as_one_text(values))
        )
        # AVG of integers would give an integer.
        for mean in tree.find_all(exp.Avg):
            if not isinstance(mean.this, exp.Distinct):
                mean.set("this", template("TG_DOUBLE(:x)", x=mean.this))
