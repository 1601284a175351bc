"""Feedback about a table and a period, where no incident says it."""

from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, select

from tidegauge.config.values import seconds_in
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.lifecycle.acting import acting, past_epoch
from tidegauge.lifecycle.lookup import find_tables, parse_moment
from tidegauge.lifecycle.teaching import Teaching, is_learned
from tidegauge.measure.memory import Lesson
from tidegauge.store import Store
from tidegauge.store.feedback import Action, epoch, series_key
from tidegauge.store.incidents import load_incidents
from tidegauge.store.schema import incidents, watches

When = datetime | date | str


def missed(
    store: Store,
    table: str,
    on: When,
    *,
    until: When | None = None,
    column: str | None = None,
    note: str | None = None,
    environment: str | None = None,
) -> list[Action]:
    """Records a fault that raised no incident, and keeps its period out of the baseline."""
    first, last = parse_moment(on), parse_moment(until or on)
    detail = f"from {on} to {until}" if until else f"on {on}"
    if len(str(until or on).strip()) <= len("2026-02-17"):
        last += timedelta(days=1, seconds=-1)
    with acting(store, "missed", note) as desk:
        for row in _tables(desk.connection, table, environment):
            start, end = past_epoch(first, row), epoch(last, row.timezone)
            if end < start:
                raise TidegaugeError(f"{until} is before {on}. Swap them.")
            if first.time() != datetime.min.time() or row.every in ("week", "month"):
                start -= seconds_in(row.every or "day") - 1  # To take in the bucket that holds it.
            lessons = _lessons(desk.connection, row, column, "distrust", start, end)
            about = f"{row.name}{f'.{column}' if column else ''} {detail}"
            desk.done.append(Action("missed", row.id, None, desk.note, about, lessons=lessons))
    return desk.done


def reset(
    store: Store,
    table: str,
    since: When,
    *,
    column: str | None = None,
    note: str | None = None,
    environment: str | None = None,
) -> list[Action]:
    """Starts the baseline from a date, and resolves the incidents that the old one raised."""
    first = parse_moment(since)
    with acting(store, "reset", note) as desk:
        for row in _tables(desk.connection, table, environment):
            start = past_epoch(first, row)
            lessons = _lessons(desk.connection, row, column, "restart", start, start)
            about = f"{row.name}{f'.{column}' if column else ''} from {since}"
            desk.done.append(Action("reset", row.id, None, desk.note, about, lessons=lessons))
            covered = {lesson.series for lesson in lessons}
            still_open = incidents.c.table_id == row.id, incidents.c.state == "open"
            for incident in load_incidents(desk.connection, *still_open):
                if all(is_learned(f) and covered & {None, f.series_key} for f in incident.findings):
                    desk.close(incident, "baseline reset")
    return desk.done


def _tables(connection: Connection, pattern: str, environment: str | None) -> list[Row[Any]]:
    rows = find_tables(connection, pattern, environment)
    if len(environments := sorted({row.environment for row in rows})) > 1:
        raise TidegaugeError(f"{pattern} is in {' and '.join(environments)}. Name the environment.")
    return rows


def _lessons(
    connection: Connection, table: Row[Any], column: str | None, kind: Teaching, *span: int
) -> list[Lesson]:
    if column is None:
        return [Lesson(kind, None, None, *span)]
    stored = connection.scalars(select(watches.c.series).where(watches.c.table_id == table.id))
    keys = dict.fromkeys(series_key(*entry[:4]) for series in stored for entry in series)
    if chosen := [key for key in keys if (key.column or "").casefold() == column.casefold()]:
        return [Lesson(kind, None, key, *span) for key in chosen]
    hint = suggest(column, (key.column for key in keys if key.column))
    raise TidegaugeError(f'No column "{column}" is watched in {table.name}. {hint}')
