"""The home page: what is open, and how each table stands."""

from collections import Counter
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from starlette.responses import HTMLResponse, Response

from tidegauge.render.stored import stored_report
from tidegauge.scheduling import Status
from tidegauge.store import browse
from tidegauge.store.browse import TableFilter, TableSummary
from tidegauge.web.site import Here, PageNumber, answer, page

pages, api = APIRouter(), APIRouter(tags=["tables"])
Filtered = Annotated[TableFilter, Depends()]

_TABLES = 50
_INCIDENTS = 8
_TREND = 30


@pages.get("/")
def overview(request: Request, site: Here, wanted: Filtered, p: PageNumber = 1) -> HTMLResponse:
    with site.store.reading() as connection:
        environment = site.environment(connection)
        tables = browse.list_tables(connection, environment)
        kept = list(filter(wanted.keeps, tables))
        shown = kept[(p - 1) * _TABLES : p * _TABLES]
        ids = [table.id for table in kept] if len(kept) < len(tables) else None
        incidents, total = browse.list_incidents(
            connection, environment, state="open", table_ids=ids, roots=not ids, limit=_INCIDENTS
        )
        return page(
            request,
            "overview.html",
            environment=environment,
            counts=Counter(table.status for table in tables),
            checked_at=max((table.checked_at for table in tables), default=None),
            owners=sorted({owner for table in tables for owner in table.owners}),
            tags=sorted({tag for table in tables for tag in table.tags}),
            now=datetime.now(UTC),
            schedule=site.schedule,
            has_config=bool(site.config_file),
            wanted=wanted,
            filtered=wanted != TableFilter(),
            tables=shown,
            paging=(p, _TABLES, len(kept)),
            trends=browse.trends(connection, [table.id for table in shown], _TREND),
            incidents=incidents,
            incident_total=total,
            everies=browse.bucket_sizes(connection, incidents),
        )


@pages.get("/report")
def download_report(site: Here) -> Response:
    text = stored_report(site.store, environment=site.chosen_environment)
    attachment = {"Content-Disposition": 'attachment; filename="tidegauge-report.html"'}
    return HTMLResponse(text.encode(errors="backslashreplace"), headers=attachment)


@api.get("/schedule", response_model=Status | None)
def show_schedule(site: Here) -> Response:
    """Each scheduled table's last and next run. Null where this server runs no schedules."""
    return answer(site.schedule)


@api.get("/tables", response_model=list[TableSummary])
def list_tables(site: Here, wanted: Filtered) -> Response:
    """Each table's latest status, worst first."""
    with site.store.reading() as connection:
        tables = browse.list_tables(connection, site.environment(connection))
    return answer(list(filter(wanted.keeps, tables)))
