"""One round of `monitor`, on the tables whose schedules have fallen due together."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from sqlalchemy import func, select

from tidegauge.alerts.flags import Flags
from tidegauge.errors import TidegaugeError, redact
from tidegauge.monitoring import Monitor
from tidegauge.scheduling.plan import Plan, schedule_of
from tidegauge.scheduling.times import Schedule
from tidegauge.store import Store
from tidegauge.store.schema import results, runs, tables

if TYPE_CHECKING:
    from tidegauge.selection import Job

Key = tuple[str, str]
"""A source's identity and a table's name."""


@dataclass(frozen=True)
class Seen:
    """A scheduled table, as a round found it."""

    name: str
    schedule: Schedule
    last_run: datetime | None


@dataclass(frozen=True)
class Report:
    tables: list[Seen] | None = None
    """All scheduled tables, due or not. None if the source could not be listed."""
    error: str | None = None
    """What kept the round from running or from alerting. A table's own error is not among it."""


def run_round(
    plan: Plan, due: Collection[Schedule], now: datetime, listed: Callable[[Report], None]
) -> Report:
    """`listed` hears of the tables before any is scanned."""
    try:
        monitor = Monitor(plan.setup(), Flags())
        with ExitStack() as stack:
            store = stack.enter_context(Store(plan.store))
            environment = monitor.config.environment
            # Another server waits here, and then finds the tables done. The order bars deadlock.
            for schedule in sorted(due):
                name = "schedule", environment, schedule.text, schedule.zone
                stack.enter_context(store.lock(repr(name)))
            choice = _Choice(store, environment, {one: one.latest(now) for one in due}, listed)
            result = monitor.run(store, narrow=choice.narrow)
    except (TidegaugeError, OSError) as error:
        return Report(error=redact(str(error)))
    ran = {table.name for table in result.run.tables} if result.run else set()
    seen = choice.seen and [
        replace(table, last_run=datetime.now(UTC)) if table.name in ran else table
        for table in choice.seen
    ]
    problems = [result.error, *choice.problems, *result.failures]
    return Report(seen, redact("\n".join(list(filter(None, problems))[:20])) or None)


class _Choice:
    def __init__(
        self,
        store: Store,
        environment: str,
        due: dict[Schedule, datetime],
        listed: Callable[[Report], None],
    ) -> None:
        self.store, self.environment, self.due, self.listed = store, environment, due, listed
        self.seen: list[Seen] | None = None
        self.problems: list[str] = []

    def narrow(self, jobs: list[Job]) -> list[Job]:
        checked, started = self._history(self.due.values())
        self.seen, chosen = [], []
        for job in jobs:
            if job.engine is None:  # It stands for all the tables of a source that is down.
                self.problems.append(f"{job.name}: {job.error}")
                chosen.append(job)
            elif schedule := self._schedule(job):
                key = job.engine.identity, job.name
                self.seen.append(Seen(job.name, schedule, checked.get(key)))
                time = self.due.get(schedule)
                if time and (key not in started or started[key] < time):
                    chosen.append(job)
        self.listed(Report(self.seen))
        return chosen

    def _schedule(self, job: Job) -> Schedule | None:
        try:
            return schedule_of(job.settings)
        except TidegaugeError as error:  # One that a dbt project sets.
            self.problems.append(f"{job.name}: {error}")
            return None

    def _history(self, due: Iterable[datetime]) -> tuple[dict[Key, datetime], dict[Key, datetime]]:
        """When each table was checked, and when its latest run began, if that is recent.

        A plain check, or a run that was cut short, sent no alerts, so it does not count.
        """
        key, ours = (tables.c.source, tables.c.name), tables.c.environment == self.environment
        since = min(due, default=datetime.now(UTC))
        recent = select(runs.c.id).where(
            runs.c.started_at >= since, runs.c.monitored_at.is_not(None)
        )
        started = (
            select(*key, func.max(runs.c.started_at))
            .select_from(results.join(runs).join(tables))
            .where(ours, results.c.run_id.in_(recent))
            .group_by(*key)
        )
        with self.store.reading() as connection:
            checks, starts = (
                {(source, name): time for source, name, time in connection.execute(query)}
                for query in (select(*key, tables.c.checked_at).where(ours), started)
            )
        return checks, starts
