"""Incidents: the list, one in full, and what people do about it."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel
from sqlalchemy import Connection
from starlette.responses import HTMLResponse, RedirectResponse, Response

from tidegauge import lifecycle
from tidegauge.config.load import validated
from tidegauge.errors import TidegaugeError
from tidegauge.lifecycle.acting import can_accept
from tidegauge.measure.memory import ROWS
from tidegauge.render import story
from tidegauge.results import Incident, Series, Severity, TableResult
from tidegauge.store import browse
from tidegauge.store.browse import TableFilter
from tidegauge.store.history import load_series
from tidegauge.web.site import Here, Id, PageNumber, Posted, Site, answer, first, found, page

pages, api = APIRouter(), APIRouter(tags=["incidents"])

_PAGE = 50
_CHARTS = 5
_BUCKETS_AFTER = 22
_DEEDS = {
    "acknowledge": "Acknowledged",
    "mute": "Muted",
    "resolve": "Resolved by hand",
    "accept": "Accepted",
    "false_alarm": "Marked as a false alarm",
    "real": "Marked as real",
    "new_normal": "Marked as the new normal",
}


class Act(BaseModel, extra="forbid", use_attribute_docstrings=True):
    action: Literal[
        "acknowledge", "mute", "resolve", "accept", "false_alarm", "real", "new_normal", "undo"
    ]
    note: str | None = None
    until: str = "1d"
    """For `mute`: a length such as `3d`, or a date or time."""
    number: int | None = None
    """For `undo`: the number of one of this incident's actions."""


class Moment(NamedTuple):
    at: datetime
    what: str
    note: str | None = None
    undo: int | None = None


@pages.get("/incidents")
def incidents_page(
    request: Request,
    site: Here,
    state: Literal["", "open", "resolved"] = "",
    severity: Literal["", Severity] = "",
    search: str = "",
    table: int | None = Query(None, ge=0, lt=2**31),
    p: PageNumber = 1,
) -> HTMLResponse:
    with site.store.reading() as connection:
        incidents, total = _listed(
            site, connection, state, severity or None, search, table, _PAGE, (p - 1) * _PAGE
        )
        everies = browse.bucket_sizes(connection, incidents)
    wanted = {"state": state, "severity": severity, "search": search, "table": table}
    shown: dict[str, Any] = {
        "incidents": incidents,
        "everies": everies,
        "paging": (p, _PAGE, total),
    }
    return page(request, "incidents.html", wanted=wanted, **shown)


@pages.get("/incidents/{incident_id}")
def incident_page(request: Request, site: Here, incident_id: Id) -> HTMLResponse:
    return _page(request, site, incident_id)


@pages.post("/incidents/{incident_id}")
def act_from_page(request: Request, site: Here, incident_id: Id, form: Posted) -> Response:
    try:
        given = {name: first(form, name) or None for name in Act.model_fields}
        _act(site, incident_id, validated(Act, given))
    except TidegaugeError as error:
        return _page(
            request, site, incident_id, code=400, problems=[str(error)], note=given["note"]
        )
    return RedirectResponse(f"/incidents/{incident_id}", 303)


@api.get("/incidents")
def list_incidents(
    site: Here,
    state: Literal["open", "resolved"] | None = None,
    severity: Severity | None = None,
    search: str = Query("", description="Words in the table's name, owners or tags."),
    table: int | None = Query(None, ge=0, lt=2**31, description="A table's id."),
    limit: int = Query(200, ge=1, le=1000),
    offset: int = Query(0, ge=0, lt=2**31),
) -> Response:
    """Open ones first, worst first; then the newest. `X-Total-Count` says how many there are."""
    with site.store.reading() as connection:
        incidents, total = _listed(site, connection, state, severity, search, table, limit, offset)
    return answer(incidents, headers={"X-Total-Count": str(total)})


@api.get("/incidents/{incident_id}")
def show_incident(site: Here, incident_id: Id) -> Response:
    """The incident, those related to it by lineage, what people did, and its alerts."""
    with site.store.reading() as connection:
        incident = found(browse.find_incident(connection, incident_id), "incident")
        related = browse.related_incidents(connection, incident)
    return answer({"incident": incident, "related": related, **_record(site, incident)})


@api.post("/incidents/{incident_id}/actions")
def act(site: Here, incident_id: Id, wanted: Act) -> Response:
    """Acknowledges, mutes or resolves it, gives feedback, or undoes one of those."""
    return answer(_act(site, incident_id, wanted))


def _listed(
    site: Site,
    connection: Connection,
    state: str | None,
    severity: Severity | None,
    search: str,
    table: int | None,
    limit: int,
    offset: int,
) -> tuple[list[Incident], int]:
    environment, ids = site.environment(connection), None if table is None else [table]
    if search.strip():
        tables = filter(TableFilter(search).keeps, browse.list_tables(connection, environment))
        ids = [one.id for one in tables if table in (None, one.id)]
    wanted: dict[str, Any] = {"state": state, "severity": severity, "table_ids": ids}
    return browse.list_incidents(connection, environment, **wanted, limit=limit, offset=offset)


def _act(site: Site, number: int, act: Act) -> list[lifecycle.Action]:
    store = site.store
    with store.reading() as connection:
        found(browse.find_incident(connection, number), "incident")
    match act.action:
        case "undo":
            if act.number not in [action.number for action in lifecycle.history(store, number)]:
                raise TidegaugeError(f"Incident {number} has no action {act.number} to undo.")
            return lifecycle.undo(store, act.number)
        case "mute":
            return lifecycle.mute(store, number, act.until, note=act.note)
        case "acknowledge":
            return lifecycle.acknowledge(store, number, note=act.note)
        case "resolve":
            return lifecycle.resolve(store, number, note=act.note)
        case "accept":
            return lifecycle.accept(store, number, note=act.note)
        case verdict:
            return lifecycle.feedback(store, number, verdict, note=act.note)


def _record(site: Site, incident: Incident) -> dict[str, Any]:
    return {
        "actions": lifecycle.history(site.store, incident.id),
        "alerts": lifecycle.deliveries(site.store, days=36500, incident=incident.id),
    }


def _page(
    request: Request, site: Site, number: int, note: str | None = None, **context: Any
) -> HTMLResponse:
    with site.store.reading() as connection:
        incident: Incident = found(browse.find_incident(connection, number), "incident")
        table: TableResult = found(browse.find_table(connection, incident.table_id or 0), "table")
        table.series = _series(connection, incident, table)
        related = browse.related_incidents(connection, incident)
        everies = browse.bucket_sizes(connection, related)
        feeds = browse.lineage(connection, table)["downstream"]
    return page(
        request,
        "incident.html",
        **context,
        note=note,
        incident=incident,
        table=table,
        related=related,
        everies=everies,
        feeds=feeds,
        timeline=_timeline(incident, **_record(site, incident)),
        can_accept=can_accept(incident),
    )


def _series(connection: Connection, incident: Incident, table: TableResult) -> list[Series]:
    """Those of its first findings, up to a little after it ended."""
    findings = story.distinct_findings(incident)[:_CHARTS]
    keys = [*(finding.series_key for finding in findings), ROWS]
    until = browse.shortly_after(table, incident, _BUCKETS_AFTER)
    return [
        series
        for watch in dict.fromkeys(finding.watch or None for finding in findings)
        for series in load_series(connection, table.id or 0, watch=watch, keys=keys, until=until)
    ]


def _timeline(
    incident: Incident, actions: list[lifecycle.Action], alerts: list[lifecycle.Sent]
) -> list[Moment]:
    opening = "Found in the table's history" if incident.historical else "Opened"
    moments = [Moment(incident.opened_at, opening)]
    for action in actions:
        what = ", ".join(filter(None, (_DEEDS.get(action.kind, action.kind), action.detail)))
        moments.append(
            Moment(action.at, what, action.note, None if action.undone_at else action.number)
        )
        if action.undone_at:
            moments.append(Moment(action.undone_at, f"Undone: {what}"))
    for alert in alerts:
        what = f"Alert ({alert.event}) to {alert.destination}: {alert.status}"
        moments.append(Moment(alert.at, what, alert.detail))
    by_hand = any("state" in action.changes and not action.undone_at for action in actions)
    if incident.resolved_at and not (by_hand or incident.historical):
        moments.append(Moment(incident.resolved_at, f"Resolved: {incident.resolution}"))
    return sorted(moments, key=lambda moment: moment.at)
