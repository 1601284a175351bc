"""Changes incidents, in a way that can be undone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, get_args

from sqlalchemy import Connection, func, select

from tidegauge.config.values import parse_duration
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.lifecycle.lookup import LARGEST_ID, Ids, find_incidents, parse_moment
from tidegauge.lifecycle.reverting import baselines_of, revert
from tidegauge.lifecycle.teaching import is_learned, lessons_of, would_return
from tidegauge.results import Incident, plain
from tidegauge.store import Store
from tidegauge.store.feedback import (
    Action,
    Deed,
    Verdict,
    actions,
    epoch,
    load_actions,
    save_actions,
)
from tidegauge.store.incidents import load_incidents
from tidegauge.store.schema import incidents, runs, tables

LONGEST_NOTE = 2000


@dataclass
class Desk:
    """The changes of one command."""

    connection: Connection
    kind: Deed
    note: str | None
    done: list[Action] = field(default_factory=list)

    def open_ones(self, ids: Ids) -> list[Incident]:
        found = find_incidents(self.connection, ids)
        if over := next((incident for incident in found if incident.state != "open"), None):
            raise TidegaugeError(f"Incident {over.id} is already resolved. Leave it out.")
        return found

    def with_repeats(self, roots: list[Incident]) -> list[Incident]:
        """Left open, the repeats downstream would each be alerted in their root's place."""
        ids = [root.id for root in roots]
        others = incidents.c.caused_by.in_(ids), incidents.c.id.not_in(ids)
        return roots + load_incidents(self.connection, *others)

    def now(self, incident: Incident) -> datetime:
        """By the clock of its table's runs, which `--as-of` sets apart from the real one."""
        table = self.table(incident)
        last = runs.c.environment == table.environment, runs.c.as_of == table.as_of
        started = self.connection.scalar(select(func.max(runs.c.started_at)).where(*last))
        real = datetime.now(UTC)
        return table.as_of + abs(real - started) if started else real

    def table(self, incident: Incident) -> Any:
        return self.connection.execute(select(tables).where(tables.c.id == incident.table_id)).one()

    def change(self, incident: Incident, **values: Any) -> Action:
        action = Action(self.kind, incident.table_id or 0, incident.id, self.note)
        action.changes = {key: plain([getattr(incident, key), new]) for key, new in values.items()}
        if values:
            self.connection.execute(incidents.update().where(incidents.c.id == incident.id), values)
        self.done.append(action)
        return action

    def close(self, incident: Incident, resolution: str) -> Action:
        if incident.state != "open":
            return self.change(incident)
        now = self.now(incident)
        action = self.change(incident, state="resolved", resolved_at=now, resolution=resolution)
        action.baselines = baselines_of(self.connection, incident)
        return action

    def restart(self, ids: list[Incident], resolution: str, since: datetime | None) -> None:
        if fixed := next((incident for incident in ids if not can_accept(incident)), None):
            raise TidegaugeError(
                f"Incident {fixed.id} is about a rule, a run of dbt, or a stale or empty table, "
                "and not a new level or schema. Mend the data, change that check, or mute it."
            )
        for incident in filter(can_accept, self.with_repeats(ids)):
            action = self.close(incident, resolution)
            start = past_epoch(since, self.table(incident)) if since else None
            action.lessons = list(lessons_of(self.connection, incident, "restart", start))
            if action.lessons and (first := since or incident.since):
                action.detail = f"its baseline starts again from {first:%Y-%m-%d %H:%M}"


@contextmanager
def acting(store: Store, kind: Deed, note: str | None) -> Iterator[Desk]:
    """All of a command's changes are made, or none."""
    if note and len(note) > LONGEST_NOTE:
        raise TidegaugeError(f"A note has at most {LONGEST_NOTE:,} characters. Shorten it.")
    with store.lock("actions"), store.transaction() as connection:
        yield (desk := Desk(connection, kind, note and note.encode(errors="replace").decode()))
        save_actions(connection, desk.done)


def past_epoch(moment: datetime, table: Any) -> int:
    """Until a baseline starts, nothing is judged, so a mistyped year would hide every fault."""
    if (seconds := epoch(moment, table.timezone)) > table.as_of.timestamp() + 86400:
        raise TidegaugeError(f"{moment:%Y-%m-%d} is after the last run. Give an earlier date.")
    return seconds


def can_accept(incident: Incident) -> bool:
    return not (would_return(incident.lead) or incident.lead.kind == "rule")


def acknowledge(store: Store, ids: Ids, *, note: str | None = None) -> list[Action]:
    """Ends the reminders. Getting worse and recovering are still told."""
    with acting(store, "acknowledge", note) as desk:
        for incident in desk.open_ones(ids):
            desk.change(incident, acknowledged_at=datetime.now(UTC))
    return desk.done


def mute(
    store: Store, ids: Ids, until: datetime | date | timedelta | str, *, note: str | None = None
) -> list[Action]:
    """Holds back alerts, of a relapse too, until a time in the table's zone or for a length."""
    given: timedelta | datetime
    try:
        given = parse_duration(until)
    except ValueError:
        given = parse_moment(str(until))
    with acting(store, "mute", note) as desk:
        for incident in desk.open_ones(ids):
            table = desk.table(incident)
            moment = desk.now(incident) + given if isinstance(given, timedelta) else given
            end = datetime.fromtimestamp(epoch(moment, table.timezone), UTC)
            if end <= table.as_of:
                raise TidegaugeError(f"{until} is before the last run. Give a later time.")
            desk.change(incident, muted_until=end).detail = f"until {end:%Y-%m-%d %H:%M} UTC"
    return desk.done


def resolve(store: Store, ids: Ids, *, note: str | None = None) -> list[Action]:
    """Closes incidents. A fault that goes on opens another; a changed schema counts as accepted."""
    with acting(store, "resolve", note) as desk:
        for incident in desk.with_repeats(desk.open_ones(ids)):
            desk.close(incident, "resolved by hand")
    return desk.done


def accept(store: Store, ids: Ids, *, note: str | None = None) -> list[Action]:
    """Takes a changed schema, a changed past or a new level as right from now on."""
    with acting(store, "accept", note) as desk:
        desk.restart(desk.open_ones(ids), "accepted", None)
    return desk.done


def feedback(
    store: Store,
    ids: Ids,
    verdict: Verdict,
    *,
    note: str | None = None,
    since: datetime | date | str | None = None,
) -> list[Action]:
    """Says what incidents were, in place of any earlier verdict. `since` dates a new normal."""
    if verdict not in (verdicts := get_args(Verdict)):
        raise TidegaugeError(f'"{verdict}" is not a verdict. {suggest(verdict, verdicts)}')
    if since and verdict != "new_normal":
        raise TidegaugeError("Only a new normal has a date. Leave it out.")
    with acting(store, verdict, note) as desk:
        connection = desk.connection
        judged = [incident.id for incident in desk.with_repeats(find_incidents(connection, ids))]
        earlier = actions.c.incident_id.in_(judged), actions.c.kind.in_(verdicts)
        revert(connection, load_actions(connection, *earlier, actions.c.undone_at.is_(None)))
        roots = find_incidents(connection, ids)
        if verdict == "new_normal":
            desk.restart(roots, "new normal", parse_moment(since) if since else None)
        elif verdict == "real":
            for incident in desk.with_repeats(roots):
                desk.change(incident).lessons = list(lessons_of(connection, incident, "distrust"))
        else:
            for incident in desk.with_repeats(roots):
                _dismiss(desk, incident)
    return desk.done


def _dismiss(desk: Desk, incident: Incident) -> None:
    if incident.state == "open" and any(map(would_return, incident.findings)):
        action = desk.change(incident, acknowledged_at=datetime.now(UTC))
        action.detail = "it stays open, with no reminders, until its check passes or is changed"
    else:
        action = desk.close(incident, "false alarm")
    if any(map(is_learned, incident.findings)):
        action.lessons = list(lessons_of(desk.connection, incident, "trust"))


def undo(store: Store, number: int | None = None) -> list[Action]:
    """Takes back the actions with this number, or the latest that still stand."""
    with store.lock("actions"), store.transaction() as connection:
        standing = actions.c.undone_at.is_(None)
        latest = select(actions.c.number).where(standing).order_by(actions.c.number.desc())
        wanted = connection.scalar(latest.limit(1)) if number is None else number
        chosen = actions.c.number == min(max(wanted or 0, 0), LARGEST_ID)
        if not (found := load_actions(connection, standing, chosen)):
            what = "nothing" if number is None else f"no action {number}"
            raise TidegaugeError(f"There is {what} to undo. See `tidegauge incidents history`.")
        revert(connection, found)
    return found
