"""Stores and loads incidents."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from tidegauge.results import Finding, Incident, Segment, plain, revived
from tidegauge.store.schema import incidents, tables

_OF_RUNS = ("state", "title", "severity", "since", "bucket", "resolved_at", "resolution")
_OF_LINEAGE = ("severity", "caused_by", "downstream", "owners")
_PLAIN = (
    *_OF_RUNS,
    *_OF_LINEAGE,
    "id",
    "environment",
    "opened_at",
    "historical",
    "acknowledged_at",
    "muted_until",
)


def load_incidents(
    connection: Connection, *where: ColumnElement[bool], limit: int | None = None
) -> list[Incident]:
    """Newest first. The conditions may speak of `incidents` and `tables`."""
    query = select(incidents, *tables.c["name", "environment"]).join(tables).where(*where)
    return [
        Incident(
            table=row["name"],
            findings=[revived(Finding, finding) for finding in row["findings"]],
            segments=[Segment(**segment) for segment in row["segments"]],
            table_id=row["table_id"],
            **{key: row[key] for key in _PLAIN},
        )
        for row in connection.execute(query.order_by(incidents.c.id.desc()).limit(limit)).mappings()
    ]


def save_incidents(connection: Connection, table_id: int, changed: list[Incident]) -> None:
    """Gives new ones their ids, oldest first. One that a person has just resolved stays so."""
    for incident in sorted(changed, key=lambda i: (i.since is None, i.since or 0)):
        row: dict[str, Any] = {key: getattr(incident, key) for key in _OF_RUNS}
        row |= {
            "kind": incident.lead.kind,
            "findings": plain(incident.findings),
            "segments": plain(incident.segments),
        }
        incident.table_id = table_id
        if incident.id:
            mine = (incidents.c.id == incident.id) & (incidents.c.state == "open")
            runs = incidents.c.runs + int(incident.state == "open")
            connection.execute(incidents.update().where(mine).values(runs=runs), row)
        else:
            row |= {
                key: getattr(incident, key) for key in (*_OF_LINEAGE, "opened_at", "historical")
            }
            row |= {"table_id": table_id, "runs": 1}
            incident.id = connection.execute(
                incidents.insert().returning(incidents.c.id), row
            ).scalar_one()


def release_repeats(connection: Connection, ongoing: list[Incident]) -> list[Incident]:
    """Those that outlast their cause stand alone again, or nobody would hear of them."""
    repeats = [incident for incident in ongoing if incident.caused_by]
    causes = incidents.c.id.in_({incident.caused_by for incident in repeats})
    standing = set(connection.scalars(select(incidents.c.id).where(causes).filter_by(state="open")))
    released = [incident for incident in repeats if incident.caused_by not in standing]
    for incident in released:
        incident.caused_by = None
    return released


def save_links(connection: Connection, linked: Iterable[Incident]) -> None:
    for incident in linked:
        row = {key: getattr(incident, key) for key in _OF_LINEAGE}
        connection.execute(incidents.update().where(incidents.c.id == incident.id), row)
