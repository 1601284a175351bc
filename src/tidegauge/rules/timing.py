"""Rules on when rows arrive."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from sqlglot import exp

from tidegauge import wording
from tidegauge.config.rules import Deadline
from tidegauge.detector.calendar import holiday_mask
from tidegauge.engines.sql import Sql, template
from tidegauge.measure.buckets import DAY, HOUR, wall_times
from tidegauge.measure.times import TimeColumn
from tidegauge.rules.model import RowTest, Steps, Subject, Verdict, all_of
from tidegauge.rules.operands import present

_LOOKED_BACK = 100
"""Days. The 31st of a month comes at least this often."""
_OFFSETS_KNOWN = 3 * 366 * DAY


def met_deadline(
    subject: Subject, loaded: TimeColumn, deadline: Deadline, holidays: str | None
) -> Steps[Verdict]:
    """Judges the latest deadline that has passed."""
    zone = ZoneInfo(deadline.timezone) if deadline.timezone else subject.zone
    today, grace = subject.now.astimezone(zone).date(), deadline.tolerance or timedelta()
    days = [today - timedelta(days=n) for n in range(_LOOKED_BACK)]
    # Someone who names working days does not expect a load on a public holiday.
    off = holiday_mask(np.array(days, "datetime64[D]"), holidays if deadline.days else None)
    assert deadline.by is not None
    moments = (
        datetime.combine(day, deadline.by, zone)
        for day, is_off in zip(days, off, strict=True)
        if deadline.applies(day) and not is_off
    )
    if not (due := next((at for at in moments if at + grace <= subject.now), None)):
        return Verdict(True, "")

    start = datetime.combine(due.date(), time(), zone).timestamp()
    if _holds_days(loaded):
        start = datetime.combine(due.date(), time(), subject.zone).timestamp()
    since = subject.filtered(
        all_of(loaded.since(start), loaded.before(subject.now.timestamp() + 1))
    )
    [first] = yield from since.measure(template("MIN(:at)", at=since.only(loaded.seconds)))
    when = f"{due:%H:%M} on {_day(due)}"
    if first is None:
        return Verdict(
            False, f"Rows were due by {when}, and none has a {loaded.column.name} that day"
        )
    arrived = datetime.fromtimestamp(int(loaded.instants(int(first))[0]), UTC)
    late = timedelta() if _holds_days(loaded) and arrived.timestamp() == start else arrived - due
    message = f"Rows were due by {when} and came {wording.duration(late)} late"
    return Verdict(late <= grace, message, minor=True)


def lag_within(subject: Subject, event: TimeColumn, loaded: TimeColumn, most: timedelta) -> RowTest:
    mixed = event.wall_clock != loaded.wall_clock
    start, end = (_on_wall_clock(t, subject.now) if mixed else t.seconds for t in (event, loaded))
    # A date covers its whole day.
    allowed = most.total_seconds() + DAY * _holds_days(event)
    failing = template(":end - :start > :allowed", start=start, end=end, allowed=allowed)
    problem = f"{loaded.column.name} is over {wording.duration(most)} after {event.column.name}"
    columns = [event.column, loaded.column]
    return RowTest(problem, columns, failing, all_of(*map(present, columns)))


def _on_wall_clock(column: TimeColumn, now: datetime) -> Sql:
    if column.wall_clock or column.zone == "UTC":
        return column.seconds
    last = int(now.timestamp()) // HOUR * HOUR + DAY
    hours = np.arange(last - _OFFSETS_KNOWN, last, HOUR)
    offsets = wall_times(hours, column.zone) - hours
    arms = [
        exp.If(
            this=template(":at < :change", at=column.seconds, change=int(hours[before + 1])),
            true=exp.convert(int(offsets[before])),
        )
        for before in np.flatnonzero(np.diff(offsets))
    ]
    newest = exp.convert(int(offsets[-1]))
    offset = exp.Case(ifs=arms, default=newest) if arms else newest
    return template(":at + :offset", at=column.seconds, offset=offset)


def _holds_days(column: TimeColumn) -> bool:
    return column.form in ("date", "yyyymmdd")


def _day(day: date) -> str:
    return wording.period(datetime(day.year, day.month, day.day), "day")
