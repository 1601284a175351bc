"""Puts back what an action changed, also where a run has since built on it."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, select

from tidegauge.errors import TidegaugeError
from tidegauge.results import Incident, plain
from tidegauge.store.feedback import Action, actions
from tidegauge.store.incidents import load_incidents
from tidegauge.store.schema import details, incidents, tables, watches

_TIMES = ("resolved_at", "acknowledged_at", "muted_until")


def baselines_of(connection: Connection, incident: Incident) -> dict[str, Any]:
    """The accepted columns and snapshot values that closing an incident has the next run drop."""
    columns = {finding.column for finding in incident.findings if finding.kind == "schema"}
    accepted = (columns and _state(connection, incident.table_id)["baseline"]) or {}
    query = select(watches.c.digest, watches.c.state).filter_by(table_id=incident.table_id)
    rows = connection.execute(
        query.where(watches.c.digest.in_({f.watch for f in incident.findings}))
    )
    return {
        "columns": {name: kind for name, kind in accepted.items() if name in columns},
        "references": {row.digest: row.state["reference"] for row in rows},
    }


def revert(connection: Connection, done: list[Action]) -> None:
    for action in done:
        for incident in load_incidents(connection, incidents.c.id == action.incident_id):
            _restore(connection, action, incident)
        action.undone_at = datetime.now(UTC)
        mark = actions.update().where(actions.c.id == action.id)
        connection.execute(mark, {"undone_at": action.undone_at})


def _restore(connection: Connection, action: Action, incident: Incident) -> None:
    # What a later action has changed again stays as it is.
    values = {
        key: datetime.fromisoformat(before) if before and key in _TIMES else before
        for key, (before, after) in action.changes.items()
        if plain(getattr(incident, key)) == after
    }
    if "state" in action.changes:
        if values.keys() != action.changes.keys() or _has_successor(connection, incident):
            return
        _restore_baselines(connection, action, incident)
    if values:
        connection.execute(incidents.update().where(incidents.c.id == incident.id), values)


def _has_successor(connection: Connection, incident: Incident) -> bool:
    same_table = incidents.c.table_id == incident.table_id
    others = load_incidents(connection, same_table, incidents.c.state == "open")
    return any(finding.key == incident.lead.key for other in others for finding in other.findings)


def _restore_baselines(connection: Connection, action: Action, incident: Incident) -> None:
    checked_at = connection.scalar(
        select(tables.c.checked_at).where(tables.c.id == action.table_id)
    )
    if checked_at and checked_at < action.at:
        return
    if any(f.kind == "history" or f.metric == "table_removed" for f in incident.findings):
        raise TidegaugeError(
            f"A run has since replaced the history that incident {incident.id} was measured "
            "against, so this cannot be undone."
        )
    if columns := action.baselines["columns"]:
        state = _state(connection, action.table_id)
        state["baseline"] = (state["baseline"] or {}) | columns
        mine = details.c.table_id == action.table_id
        connection.execute(details.update().where(mine), {"state": state})
    for digest, reference in action.baselines["references"].items():
        mine = (watches.c.table_id == action.table_id) & (watches.c.digest == digest)
        if reference and (state := connection.scalar(select(watches.c.state).where(mine))):
            state["reference"] = reference
            connection.execute(watches.update().where(mine), {"state": state})


def _state(connection: Connection, table_id: int | None) -> Any:
    return connection.scalar(select(details.c.state).where(details.c.table_id == table_id))
