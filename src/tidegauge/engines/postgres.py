"""PostgreSQL 14 and later, through psycopg."""

from collections.abc import Iterator
from typing import Any, ClassVar

from sqlglot import exp

from tidegauge import wording
from tidegauge.engines.address import Address
from tidegauge.engines.base import Engine, Row, batches_of
from tidegauge.engines.database import CONNECT_SECONDS, ISO_TIME, TAG, Database, Entry, given
from tidegauge.engines.sql import Sql, name
from tidegauge.engines.tables import TIMES, Column, Family, Table, family_of
from tidegauge.errors import import_extra

_TABLES = """
SELECT current_database(), n.nspname, c.relname
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
  AND COALESCE(
    lower(n.nspname) = lower({schema}),
    n.nspname !~ '^(pg_|information_schema$|_timescaledb)' AND has_schema_privilege(n.oid, 'USAGE')
  )
  AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e'
  )"""

# Domains count as their base type, and composite types are followed by their fields.
_COLUMNS = """
WITH RECURSIVE found AS (
  SELECT ARRAY[a.attname::text] AS path, ARRAY[a.attnum] AS place, a.atttypid, a.atttypmod,
    a.attnum = (SELECT partattrs[0] FROM pg_partitioned_table WHERE partrelid = c.oid) AS splits
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
  WHERE n.nspname = {schema} AND c.relname = {table}
  UNION ALL
  SELECT path || a.attname::text, place || a.attnum, a.atttypid, a.atttypmod, false
  FROM found JOIN pg_type t ON t.oid = found.atttypid
  JOIN pg_attribute a ON a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped
)
SELECT path, format_type(atttypid, atttypmod), t.typcategory::text,
  format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL), splits
FROM found JOIN pg_type t ON t.oid = atttypid ORDER BY place"""


class Postgres(Database):
    dialect = "postgres"
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        # EXTRACT gives a numeric, which is several times slower.
        "TG_EPOCH_OF_DATE": "DATE_PART('epoch', {0})",
        "TG_EPOCH_OF_TIMESTAMP": "DATE_PART('epoch', {0})",
        "TG_EPOCH_OF_INSTANT": "DATE_PART('epoch', {0})",
        "TG_EPOCH_OF_TEXT": f"CASE WHEN CAST({{0}} AS TEXT) ~ '{ISO_TIME}' "
        "THEN DATE_PART('epoch', CAST(CAST({0} AS TEXT) AS TIMESTAMPTZ)) END",
        # Even a `numeric` can be NaN here.
        "TG_DOUBLE": "NULLIF(CAST({0} AS FLOAT8), 'NaN')",
        "TG_FINITE": "CASE WHEN ABS({0}) < 1e150 THEN CAST({0} AS FLOAT8) END",
        "TG_TEXT": "CAST({0} AS TEXT)",
        "TG_LENGTH": "LENGTH(CAST({0} AS TEXT))",
        "TG_HASH": "(HASH_RECORD_EXTENDED(ROW({all}), 0) & 9223372036854775807)",
        "TG_SEARCH": "({0} ~ {1})",
        "TG_COUNT_IF": "COUNT(*) FILTER (WHERE {0})",
    }
    leaves_cores_idle = True  # One core does most of a query with DISTINCT or a window.
    timed_out = "^QueryCanceled"
    refused = "^InsufficientPrivilege|authentication failed|no password|FATAL: .* does not exist"
    transient = (
        "^(OperationalError|ConnectionTimeout|ConnectionFailure|AdminShutdown|CrashShutdown"
        "|CannotConnectNow|TooManyConnections|SerializationFailure|DeadlockDetected"
        "|IdleSessionTimeout)"
    )

    def configure(self) -> None:
        self.driver = import_extra("psycopg", "postgres")
        self.address = address = Address.of(self.source)
        self.catalog, self.schema = address.part(0, "dbname"), address.part(1, "schema")
        self.identity = address.identity("postgresql", 5432, self.catalog)
        path = self.schema and f"{self.render(name(self.schema))}, public"
        settings = given(
            role=address.options.pop("role", None),
            search_path=address.options.pop("search_path", path),
            transaction_read_only=not self.writable and "on",
            statement_timeout=f"{self.timeout * 1000:.0f}",
            TimeZone="UTC",
            standard_conforming_strings="on",
            jit="off",  # Compiling a wide query takes longer than running it.
            work_mem=address.options.pop("work_mem", "64MB"),
        )
        # Set for each transaction, so that they hold behind a pooler and leak to nobody else.
        self.settings = "SELECT " + ", ".join(
            f"set_config('{key}', {self.render(exp.convert(str(value)))}, true)"
            for key, value in settings.items()
        )

    def connect(self) -> Any:
        address = self.address
        return self.driver.connect(
            autocommit=True,
            prepare_threshold=None,
            **{"application_name": TAG, "connect_timeout": CONNECT_SECONDS}
            | {"client_encoding": "UTF8", "keepalives_idle": 60}
            | given(host=address.host, port=address.port, dbname=self.catalog)
            | given(user=address.user, password=address.password)
            | address.options,
        )

    def run(self, sql: str) -> list[Row]:
        # Statements sent together share one transaction.
        with self.connection.execute(f"{self.settings}; {sql}") as cursor:
            cursor.nextset()
            return list(cursor.fetchall())

    def stream(self, sql: str, size: int) -> Iterator[list[Row]]:
        with self.connection.transaction(), self.connection.cursor(TAG) as cursor:
            self.connection.execute(self.settings)
            yield from batches_of(cursor.execute(sql), size)

    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        rows = self.ask(_TABLES, schema=schema)
        self.catalog = rows[0][0] if rows else self.catalog
        return [Entry(tuple(row)) for row in rows]

    def inspect(self, entry: Entry, table: Table) -> None:
        columns = table.columns
        table.sql.set("catalog", None)
        rows = self.ask(_COLUMNS, schema=entry.path[1], table=entry.path[2])
        for path, native, category, base, splits in rows:
            # Enums and extensions' strings, such as citext, have names that no parser knows.
            family = Family.TEXT if category in "ES" else family_of(base, self.dialect)
            columns.append(Column(tuple(path), native, Family.OTHER if base == "money" else family))
            if splits and family in TIMES:
                table.partition = columns[-1]

    def adapt(self, tree: Sql) -> None:
        # A composite's field is `(column).field`; without brackets the column is read as a table.
        for dot in list(tree.find_all(exp.Dot)):
            if isinstance(dot.this, exp.Column):
                dot.set("this", exp.Paren(this=dot.this))
        # The planner expects as many buckets as there are times, and so sorts the whole table.
        # Behind LIMIT ALL it expects few, hashes in parallel and computes each input once.
        for outer in list(tree.find_all(exp.Select)):
            if outer.args.get("group") and not (outer.args.get("where") or outer.args.get("joins")):
                inner = outer.args.get("from_")
                while isinstance(inner, exp.From | exp.Subquery | exp.Table):
                    inner = inner.this
                if isinstance(inner, exp.Select) and not inner.args.get("limit"):
                    inner.set("limit", exp.Limit(expression=exp.Var(this="ALL")))

    def estimate(self, query: Sql) -> str | None:
        plan = self.fetch(f"EXPLAIN (FORMAT JSON) {self.render(query)}")[0][0][0]["Plan"]
        return f"planner cost {wording.number(plan['Total Cost'])}"
