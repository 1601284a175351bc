"""What monitoring systems ask: /healthz, and /metrics in Prometheus's text format."""

from collections import Counter

from fastapi import APIRouter
from starlette.responses import PlainTextResponse, Response

from tidegauge.results import SEVERITIES, STATUSES
from tidegauge.store import StoreError, browse
from tidegauge.web.site import Here, answer

api = APIRouter(tags=["health"])

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_TABLE_GAUGES = {
    "table_status": "0 pass, 1 learning, 2 warn, 3 fail, 4 error.",
    "table_score": "The percentage of evaluations that passed.",
    "table_open_incidents": "Open incidents of the table.",
    "table_checked_timestamp_seconds": "When the table was last checked.",
    "table_newest_row_timestamp_seconds": "The time of the table's newest row.",
}
_GAUGES = {"tables": "Tables by status.", "open_incidents": "Open incidents by severity."}


@api.get("/healthz", openapi_extra={"security": []})
def health(site: Here) -> Response:
    """200 while the store answers, and 503 otherwise. It needs no token."""
    try:
        with site.store.reading() as connection:
            browse.environments(connection)
    except StoreError:
        return answer({"status": "the store does not answer"}, 503)
    return answer({"status": "ok"})


@api.get("/metrics", response_class=PlainTextResponse)
def metrics(site: Here) -> Response:
    """Gauges for Prometheus."""
    with site.store.reading() as connection:
        environment = site.environment(connection)
        tables = browse.list_tables(connection, environment)
        opened = browse.open_by_severity(connection, environment)
    statuses = Counter(table.status for table in tables)
    samples: dict[str, dict[str, float | None]] = {name: {} for name in _TABLE_GAUGES}
    samples["tables"] = {f'status="{name}"': statuses[name] for name in STATUSES}
    samples["open_incidents"] = {f'severity="{name}"': opened[name] for name in SEVERITIES}
    for table in tables:
        # Two sources may each have a table of this name.
        labels = f'table="{table.name.translate(_ESCAPES)}",id="{table.id}"'
        newest = table.newest_row.timestamp() if table.newest_row else None
        values = STATUSES.index(table.status), table.score, table.open_incidents
        for name, value in zip(
            _TABLE_GAUGES, (*values, table.checked_at.timestamp(), newest), strict=True
        ):
            samples[name][labels] = value
    lines = []
    for name, summary in (_GAUGES | _TABLE_GAUGES).items():
        lines += [f"# HELP tidegauge_{name} {summary}", f"# TYPE tidegauge_{name} gauge"]
        lines += [f"tidegauge_{name}{{{k}}} {v}" for k, v in samples[name].items() if v is not None]
    return PlainTextResponse("\n".join(lines) + "\n", media_type="text/plain; version=0.0.4")
