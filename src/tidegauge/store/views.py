"""The store's public face. A view may gain columns; none is renamed, retyped or removed."""

from typing import Any

from sqlalchemy import Dialect, Select, select

from tidegauge.store.schema import incidents, results, runs, tables

TABLE = (
    tables.c.environment,
    tables.c.source,
    tables.c.id.label("table_id"),
    tables.c.name.label("table_name"),
)
QUERIES: dict[str, Select[Any]] = {
    "tidegauge_runs": select(
        runs.c.id.label("run_id"),
        *runs.c["environment", "as_of", "started_at", "finished_at", "status"],
    ),
    "tidegauge_results": select(
        results.c.run_id,
        *TABLE,
        *results.c["as_of", "status", "score", "bucket"],
        results.c.rows.label("row_count"),
        *results.c["findings", "error"],
    ).join_from(results, tables),
    "tidegauge_incidents": select(
        incidents.c.id.label("incident_id"),
        *TABLE,
        *incidents.c["state", "severity", "kind", "title", "since", "bucket", "opened_at"],
        *incidents.c["acknowledged_at", "muted_until", "resolved_at", "resolution"],
        *incidents.c["historical", "caused_by", "owners"],
    ).join_from(incidents, tables),
}
METRICS = "tidegauge_metrics"

_METRICS = """SELECT t.environment, t.source, t.id AS table_id, t.name AS table_name,
w.id AS watch_id, w.active, w.time AS time_column, w.every AS bucket_size, w.timezone,
w.filter AS row_filter, {0} AS column_name, {1} AS metric,
{2} AS segment_column, {3} AS segment_value,
b.bucket, {start} AS bucket_utc, {value} AS value
FROM tables t JOIN watches w ON w.table_id = t.id JOIN buckets b ON b.watch_id = w.id
CROSS JOIN {series}
WHERE {value} IS NOT NULL"""
# Neither database can take a NUL out of JSON, so it is spelled as `Words` spells it.
_SERIES = r"replace(replace(w.series, '\\', '\u005c'), '\u0000', '\\x00')"
_UNPACKED = {
    "sqlite": _METRICS.format(
        *(f"json_extract(s.value, '$[{n}]')" for n in range(4)),
        start="datetime(b.start, 'unixepoch')",
        value="CAST(json_extract(b.metrics, '$[' || s.key || ']') AS REAL)",
        series=f"json_each({_SERIES}) s",
    ),
    "postgresql": _METRICS.format(
        *(f"s.entry ->> {n}" for n in range(4)),
        start="to_timestamp(b.start) AT TIME ZONE 'UTC'",
        value="CAST(s.number AS DOUBLE PRECISION)",
        series=f"ROWS FROM (\njson_array_elements(CAST({_SERIES} AS JSON)),\n"
        "json_array_elements_text(CAST(b.metrics AS JSON))) s(entry, number)",
    ),
}


def definitions(dialect: Dialect) -> dict[str, str]:
    """Each view's SELECT, by name."""
    plain = {name: str(query.compile(dialect=dialect)) for name, query in QUERIES.items()}
    return plain | {METRICS: _UNPACKED[dialect.name]}
