"""Whether a table is stale, by a fixed limit or by its own rhythm of arrival."""

from dataclasses import dataclass

import numpy as np

from tidegauge import wording
from tidegauge.checks.outcome import Outcome
from tidegauge.checks.whole import is_empty
from tidegauge.config.table import Checks
from tidegauge.detector import holiday_mask
from tidegauge.measure.arrivals import Arrivals
from tidegauge.measure.buckets import (
    DAY,
    HOUR,
    Floats,
    Grid,
    Ints,
    Mask,
    instants_of,
    local,
    wall_times,
)
from tidegauge.measure.measured import Measured
from tidegauge.measure.names import change_time
from tidegauge.measure.plan import Plan
from tidegauge.measure.scopes import Scopes
from tidegauge.results import Evaluation, Finding, Severity

_GRACE = 2 * HOUR
_RHYTHM_DAYS = 56
_PATIENCE_DAYS = 35
_HORIZON_DAYS = 400


def check_freshness(plan: Plan, main: Measured) -> Outcome:
    outcome = Outcome()
    for entry in plan.entries_with("freshness"):
        if entry.freshness.enabled and not (entry is plan.scopes.settings and entry.static):
            found = _check(plan.scopes, main, entry)
            for finding in found.findings:
                finding.ownership = plan.ownership(entry)
            outcome += found
    return outcome


def _check(scopes: Scopes, main: Measured, entry: Checks) -> Outcome:
    settings, table, outcome = scopes.settings, scopes.table, Outcome()
    fresh, watch = entry.freshness, main.watch
    named = fresh.time or (entry is not settings and entry.time) or settings.loaded_at or watch.time
    column = table.column(named) if named else change_time(table.columns)
    fixed = fresh.limit is not None or fresh.warn is not None
    if column is None and not fixed:
        return outcome
    arrivals = (
        scopes.arrivals(column, scopes.filter(fresh.where, entry.where))[1] if column else None
    )
    modified = table.modified_at.timestamp() if table.modified_at else None
    newest = arrivals.newest if arrivals else modified
    result = Evaluation("freshness", None, "freshness", "pass", watch=watch.id)
    if newest is None:
        result.status, result.reason = "skipped", "no row has a time"
        if column is None:
            result.status = "error"
            result.reason = "A freshness limit needs a time. Set `loaded_at` to a column."
        elif named and named != watch.time and not is_empty(main):
            result.status, result.reason = "error", f"{column.name} has no values. Set `loaded_at`."
        outcome.evaluations.append(result)
        return outcome

    dates = bool(arrivals and arrivals.dates)
    reached = min(scopes.as_of, newest + DAY * dates)
    age, severity = scopes.as_of - reached, fresh.severity or entry.severity or settings.severity
    if fixed:
        limits = sorted(
            length.total_seconds() for length in (fresh.warn, fresh.limit) if length is not None
        )
        limit = max((limit for limit in limits if age > limit), default=limits[0])
        if fresh.limit is None or age <= fresh.limit.total_seconds():
            severity = "medium"
    else:
        assert arrivals and column
        grid = watch.grid if column.name == watch.time else Grid("day", settings.timezone)
        days = np.unique(arrivals.hours // 24)
        outcome.learned = len(days) >= 4 and bool(np.ptp(days) + 1 >= settings.min_history)
        if outcome.learned:
            due = _due(arrivals, grid, settings.holidays)
        else:
            # Too early for a rhythm, but not for a silence far longer than the table's life.
            due = newest + max(_PATIENCE_DAYS, 2 * int(np.diff(days).max(initial=0))) * DAY
            result.status = "learning"
            result.reason = (
                f"has {wording.count(len(days), 'day')} of the {settings.min_history} that it needs"
            )
        limit = float(_allow_for_delay(due, arrivals, main, column.name) - reached)
    if age > limit:
        outcome.fail(_stale(scopes, watch.id, newest, dates, age, limit, fixed, severity))
    else:
        outcome.evaluations.append(result)
    return outcome


def _stale(
    scopes: Scopes,
    watch: str,
    newest: float,
    dates: bool,
    age: float,
    limit: float,
    fixed: bool,
    severity: Severity | None,
) -> Finding:
    last = local(newest, scopes.settings.timezone)
    since = wording.period(last, "day" if dates else "hour")
    if age > 180 * DAY:
        since = f"{wording.period(last, 'day')} {last.year}"
    within = wording.duration(max(limit, 0))
    expectation = f"the limit is {within}" if fixed else f"more were expected within {within}"
    return Finding(
        "freshness",
        "freshness",
        f"No new rows for {wording.duration(age)}, since {since}; {expectation}",
        observed=round(age),
        upper=round(limit),
        severity=severity or "high",
        unit="seconds",
        summary=f"No new rows since {since}",
        advice="Look at the job that loads this table. If rows always land late, set `delay`; "
        "for an old export, use `--as-of latest`.",
        watch=watch,
    )


def _allow_for_delay(due: float, arrivals: Arrivals, main: Measured, column: str) -> float:
    if column != main.watch.time:
        return due
    if main.delay and arrivals.newest is not None:
        # Where whole buckets land late, nothing is due before the next one is complete.
        grid = main.watch.grid
        if arrivals.end_of_data(grid) == grid.cover(arrivals.newest, arrivals.newest).edges[1]:
            due = float(grid.cover(due - _GRACE - 1, due - _GRACE - 1).edges[1])
    return due + max(main.delay, arrivals.lag)


@dataclass
class _Slots:
    """Periods that either have rows or not, continued into the future. Times are wall-clock."""

    starts: Ints
    active: Mask
    """Up to the newest row."""
    phases: Ints
    """The hour of the week, or the weekday."""
    off: Mask

    def missed_by(self) -> int | None:
        """The first slot by whose end too many usual arrivals have failed to come."""
        known = len(self.active)
        counted, phases = ~self.off[:known], self.phases[:known]
        size = int(self.phases.max()) + 1
        seen = np.bincount(phases[counted], minlength=size)
        chance: Floats = (
            np.bincount(phases[counted], self.active[counted], size) / np.maximum(seen, 1)
        )[self.phases]
        chance[self.off] = 0
        missed = np.diff(np.cumsum(chance[:known] * ~self.active)[self.active])
        # The longest few gaps were outages, and must not excuse the next one.
        outages = min(
            1 + int(self.starts[known - 1] - self.starts[0]) // (14 * DAY), len(missed) // 4
        )
        usual = np.sort(missed)[-1 - outages] if len(missed) else 0
        late = np.flatnonzero(np.cumsum(chance[known:]) > 0.75 + 2 * usual)
        return known + int(late[0]) if late.size else None


def _due(arrivals: Arrivals, grid: Grid, holidays: str | None) -> float:
    """When the table becomes stale if nothing more arrives."""
    assert arrivals.newest is not None
    hours, days = arrivals.hours, np.unique(arrivals.hours // 24)
    if arrivals.every in ("week", "month"):
        coarse = Grid(arrivals.every or "", grid.zone)
        gap = np.quantile(np.diff(days), 0.75) * DAY
        later = arrivals.newest + gap + 3 * DAY * (coarse.every == "month")
        return float(coarse.cover(later, later).edges[1]) if arrivals.dates else later + gap / 4
    recent = days[days >= min(days[-1] - _RHYTHM_DAYS, days[-min(len(days), 20)])]
    calendar = np.arange(recent[0], recent[-1] + _HORIZON_DAYS)
    by_day = _Slots(
        calendar * DAY, np.isin(calendar, recent)[: -_HORIZON_DAYS + 1], calendar % 7, calendar < 0
    )
    by_day.off = _days_off(by_day, holidays)
    firsts = (hours[np.searchsorted(hours, recent * 24)] % 24 + 1) * HOUR
    moments = []
    if (day := by_day.missed_by()) is not None:
        usual_start = DAY - 1 if arrivals.dates else np.quantile(firsts, 0.9) + _GRACE
        moments.append(by_day.starts[day] + min(usual_start, DAY - 1))
    if not arrivals.dates:
        slots = np.arange(calendar[0] * 24, (recent[-1] + 15) * 24)
        slots = slots[slots >= hours[0]]
        off = by_day.off[slots // 24 - calendar[0]]
        by_hour = _Slots(slots * HOUR, np.isin(slots[slots <= hours[-1]], hours), slots % 168, off)
        if (hour := by_hour.missed_by()) is not None:
            moments.append(by_hour.starts[hour] + HOUR + _GRACE)
    far = wall_times(arrivals.newest, grid.zone)[0] + _HORIZON_DAYS * DAY
    return float(instants_of(min(moments, default=far), grid.zone)[0])


def _days_off(days: _Slots, holidays: str | None) -> Mask:
    """Holidays, and the weekends that they touch, unless rows come on every day alike."""
    known = len(days.active)
    if holidays is None:
        return days.off
    soon = days.starts[: known + 30].astype("datetime64[s]")
    off = np.append(holiday_mask(soon, holidays), np.zeros(len(days.starts) - len(soon), bool))
    weekend = (days.phases + 3) % 7 >= 5
    if days.active[(weekend | off)[:known]].mean() > 0.9:
        return days.off
    return off | (weekend & (np.convolve(off, np.ones(5), "same") > 0))
