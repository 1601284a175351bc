"""The SQL and catalog that Spark and Databricks share."""

from typing import ClassVar

from sqlglot import exp

from tidegauge.engines.base import Engine
from tidegauge.engines.database import Database, Entry, rewrite_calls, table_at
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import TIMES, Table, columns_of

# None of these reads the session's time zone, which may be the user's to set.
_INSTANT = "(UNIX_MICROS({0}) / 1e6)"
_CLOCK = (
    "(UNIX_DATE(CAST({0} AS DATE)) * 864e2 + HOUR({0}) * 3600 + MINUTE({0}) * 60"
    " + EXTRACT(SECOND FROM {0}))"
)


class SparkSql(Database):
    functions: ClassVar[dict[str, str]] = Engine.functions | {
        "TG_EPOCH_OF_DATE": "(UNIX_DATE({0}) * 864e2)",
        "TG_EPOCH_OF_TIMESTAMP": _CLOCK,
        "TG_EPOCH_OF_INSTANT": _INSTANT,
        "TG_EPOCH_OF_TEXT": "CASE WHEN {0} NOT LIKE '____-__-__%' THEN NULL"
        " WHEN {0} RLIKE ':.*(Z|UTC|[+-][0-9:]+)$'"
        f" THEN {_INSTANT.format('TRY_CAST({0} AS TIMESTAMP)')}"
        f" ELSE {_CLOCK.format('TRY_CAST({0} AS TIMESTAMP_NTZ)')} END",
        "TG_TIMESTAMP": "CAST({0} AS TIMESTAMP_NTZ)",
        "TG_INSTANT": "CAST(CAST(CAST({0} AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP_LTZ)",
        "TG_TEXT": "CAST({0} AS STRING)",
        "TG_HASH": "(XXHASH64({all}) & 9223372036854775807)",
        "TG_SEARCH": "({0} RLIKE {1})",
    }

    def list_entries(self, catalog: str | None, schema: str | None) -> list[Entry]:
        self.catalog = self.catalog or self.fetch("SELECT current_catalog()")[0][0]
        catalog = catalog or self.catalog
        entries = []
        for listed, *_ in self.ask("SHOW SCHEMAS IN {catalog}", catalog=table_at((catalog,))):
            found = listed.strip("`")
            if found.lower() == schema.lower() if schema else found != "information_schema":
                rows = self.ask("SHOW TABLES IN {schema}", schema=table_at((catalog, found)))
                entries += [
                    Entry((name,) if temporary else (catalog, found, name))
                    for _, name, temporary, *_ in rows
                ]
        return list(dict.fromkeys(entries))

    def inspect(self, entry: Entry, table: Table) -> None:
        section = None
        for name, native, *_ in self.ask("DESCRIBE TABLE {table}", table=table.sql):
            if not native or name == "# col_name":
                section = section if name == "# col_name" else name
            elif section is None:
                table.columns += columns_of((name,), native, self.dialect)
            elif section.startswith("# Partition") and not table.partition:
                times = [c for c in table.columns if c.family in TIMES]
                table.partition = next((c for c in times if c.name == name), None)

    def adapt(self, tree: Sql) -> None:
        def hashed(values: list[Sql]) -> Sql:
            # XXHASH64 skips NULLs, so (1, NULL) and (NULL, 1) would hash alike.
            nulls = [template(":x IS NULL", x=value) for value in values]
            return exp.Anonymous(this="TG_HASH", expressions=[*values, *nulls])

        rewrite_calls(tree, "TG_HASH", hashed)
