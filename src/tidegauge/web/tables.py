"""One table: its history, profile, runs, schema, rules and lineage, and "run now"."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel
from sqlalchemy import Connection
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, RedirectResponse, Response

from tidegauge import profiling
from tidegauge.measure.memory import ROWS
from tidegauge.render import charts, story
from tidegauge.render.figures import Figures, row_counts
from tidegauge.results import Segment, Series, SeriesKey, TableResult
from tidegauge.store import browse
from tidegauge.store.history import load_series
from tidegauge.web import work
from tidegauge.web.jobs import Job
from tidegauge.web.site import Here, Id, Posted, Site, answer, found, page

pages, api = APIRouter(), APIRouter(tags=["tables"])
Side = Annotated[str, Query(description="A run's id, or a bucket's start as an ISO time.")]

_RUNS = 400
_BUCKETS = 2000
_INCIDENTS = 10


class RunNow(BaseModel, extra="forbid", use_attribute_docstrings=True):
    columns: list[str] = []
    """All, if empty. The result for chosen columns is given, and not stored."""
    recompute: bool = False
    """Measure all history again, and take it as the baseline."""


@pages.get("/tables/{table_id}")
def table_page(request: Request, site: Here, table_id: Id, job: str = "") -> HTMLResponse:
    with site.store.reading() as connection:
        table, shown = _details(connection, table_id)
        table.series = load_series(connection, table_id)
    scheduled = status.tables if (status := site.schedule) else []
    figures, subject = Figures(), f"check {table_id}"
    numbers = [figures.add(series, _address(table_id, series)) for series in table.series]
    return page(
        request,
        "table.html",
        **shown,
        table=table,
        figures=figures,
        numbers=numbers,
        scheduled=next((one for one in scheduled if one.name == table.name), None),
        can_check=site.can_check,
        has_config=bool(site.config_file),
        job=site.jobs.running(subject) or site.jobs.find(job, subject),
    )


@pages.get("/tables/{table_id}/compare")
def compare_page(
    request: Request, site: Here, table_id: Id, before: str = "", after: str = ""
) -> HTMLResponse:
    with site.store.reading() as connection:
        table: TableResult = found(browse.find_table(connection, table_id), "table")
        runs = [run for run in browse.past_runs(connection, table_id, _RUNS) if run.bucket]
        table.series = load_series(connection, table_id, keys=[ROWS])
        counted = row_counts(table)
        buckets = [at.isoformat() for at in counted.buckets.tolist()[::-1]] if counted else []
        # Runs that judged the same bucket would show no difference.
        earlier = [run for run in runs if run.bucket != runs[0].bucket]
        usual = [str(run.run_id) for run in (runs[0], *earlier)] if earlier else buckets
        if len(usual) > 1:
            after, before = after or usual[0], before or usual[1]
        compared = _compared(connection, table, before, after) if before and after else None
    return page(
        request,
        "compare.html",
        table=table,
        choices={
            "Runs": {str(r.run_id): f"{story.instant(r.as_of)}: {r.status}" for r in runs},
            "Buckets": {at: _period(datetime.fromisoformat(at), table) for at in buckets},
        },
        chosen={"before": before, "after": after},
        compared=compared,
    )


@pages.post("/tables/{table_id}/run")
def run_from_page(site: Here, table_id: Id, form: Posted) -> Response:
    job = _run(
        site, table_id, RunNow(columns=form.get("column", []), recompute="recompute" in form)
    )
    return RedirectResponse(f"/tables/{table_id}?job={job.id}", 303)


@api.get("/tables/{table_id}")
def show_table(site: Here, table_id: Id) -> Response:
    """The latest result as `check --format json` gives it, with runs, schemas and lineage."""
    with site.store.reading() as connection:
        table, shown = _details(connection, table_id)
        series = load_series(connection, table_id, most=1)
    listed = [{"title": one.title, "url": _address(table_id, one)} for one in series]
    return answer({"table": table, **shown, "series": listed})


@api.get("/tables/{table_id}/series")
def show_series(
    site: Here,
    table_id: Id,
    metric: str = "row_count",
    column: str | None = None,
    by: str | None = None,
    value: str | None = None,
    watch: Annotated[str | None, Query(pattern=r"^\w*$")] = None,
) -> Response:
    """One metric's history, as lists: `at`, `value`, `expected`, `lower`, `upper` and `odd`.

    `by` and `value` name a segment. `odd` is 1 for an anomaly.
    """
    key = SeriesKey(column, metric, None if by is None else Segment(by, value))
    with site.store.reading() as connection:
        loaded = load_series(connection, table_id, watch=watch, keys=[key], most=_BUCKETS)
    series = found(next(iter(loaded), None), "series")
    points = charts.points(series) | {"at": series.buckets.astype(str).tolist()}
    return Response(charts.to_json(points), media_type="application/json")


@api.get("/tables/{table_id}/compare")
def compare(site: Here, table_id: Id, before: Side, after: Side) -> Response:
    """The profiles of two runs or buckets, and their differences, the largest first."""
    with site.store.reading() as connection:
        table = found(browse.find_table(connection, table_id), "table")
        return answer(_compared(connection, table, before, after))


@api.post("/tables/{table_id}/run", status_code=202)
def run_now(site: Here, table_id: Id, wanted: RunNow | None = None) -> Response:
    """Starts a check, which sends no alerts. Follow it at `/api/jobs/{job_id}`."""
    return answer(_run(site, table_id, wanted or RunNow()), 202)


@api.get("/jobs/{job_id}")
def show_job(site: Here, job_id: str) -> Response:
    """The `state` and progress of a check or backtest, then its `result` or `error`."""
    return answer(found(site.jobs.find(job_id), "job"))


def _details(connection: Connection, table_id: int) -> tuple[TableResult, dict[str, Any]]:
    table: TableResult = found(browse.find_table(connection, table_id), "table")
    table.incidents, total = browse.list_incidents(
        connection, None, table_ids=[table_id], limit=_INCIDENTS
    )
    return table, {
        "incident_total": total,
        "retired": browse.is_retired(connection, table_id),
        "runs": browse.past_runs(connection, table_id, 60),
        "schemas": browse.schema_history(connection, table_id),
        "lineage": browse.lineage(connection, table),
    }


def _address(table_id: int, series: Series) -> str:
    column, metric, segment = series.key
    by, value = segment or (None, None)
    query = {"watch": series.watch, "metric": metric, "column": column, "by": by, "value": value}
    given = {name: part for name, part in query.items() if part is not None}
    return f"/api/tables/{table_id}/series?{urlencode(given)}"


def _run(site: Site, table_id: int, wanted: RunNow) -> Job:
    with site.store.reading() as connection:
        table: TableResult = found(browse.find_table(connection, table_id), "table")
    if unknown := set(wanted.columns) - {column.name for column in table.columns}:
        raise HTTPException(400, f"{table.name} has no column {story.some(sorted(unknown))}.")
    arguments = site.check_arguments()
    check = partial(work.check, table.name, wanted.columns, wanted.recompute, **arguments)
    return site.jobs.start(f"check {table_id}", check, wanted)


def _period(bucket: datetime, table: TableResult) -> str:
    name = story.instant if story.within_a_day(table.every or "day") else story.day
    return f"{bucket:%a} {name(bucket)}"


def _compared(
    connection: Connection, table: TableResult, before: str, after: str
) -> profiling.TableProfile:
    old, new = (_profile(connection, table, side) for side in (before, after))
    return replace(new, against=old, differences=profiling.differences(old, new))


def _profile(connection: Connection, table: TableResult, side: str) -> profiling.TableProfile:
    assert table.id is not None
    runs = {str(run.run_id): run for run in browse.past_runs(connection, table.id, _RUNS)}
    run = runs.get(side)
    try:
        bucket = run.bucket if run else datetime.fromisoformat(side).replace(tzinfo=None)
        stored = bucket and browse.profile_at(connection, table, bucket, run.as_of if run else None)
    except ValueError, OverflowError:
        bucket = stored = None
    if not (bucket and stored):
        raise HTTPException(404, f'The store has no run or bucket "{side}" of {table.name}.')
    return profiling.TableProfile(table.name, _period(bucket, table), *stored)
