"""The difference between how things stand and what a destination was last told."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tidegauge.alerts.compose import Composer
from tidegauge.alerts.message import Event, Message
from tidegauge.alerts.problems import Problem
from tidegauge.alerts.routing import Destination, Router, covers
from tidegauge.config.alerts import Route, reminder_gap
from tidegauge.results import NOTED, RECOVERED, SEVERITIES, Run
from tidegauge.store.outbox import Entry, Outbox, Topic

# A run from cron starts a little earlier or later each time.
LEEWAY = 0.02
WORSE_BY = 0.3
"""A further share of the rows."""
BRIEF_ONES_WITHIN = timedelta(days=2)


@dataclass
class Due:
    """Works out new entries, and changes the outbox's topics to match. It saves nothing."""

    run: Run
    problems: Sequence[Problem]
    router: Router
    composer: Composer
    timezone: str

    def __post_init__(self) -> None:
        self._routed = [(problem, self.router.route(problem)) for problem in self.problems]
        self._worded: dict[tuple[str, Event], Message] = {}

    def entries(self, destination: Destination, outbox: Outbox) -> list[Entry]:
        # What a clock that was ahead wrote would hold back reminders and digests.
        for told in outbox.topics:
            told.told_at = min(told.told_at, max(time.time(), self.run.as_of.timestamp()))
        latest = {t.subject: t for t in sorted(outbox.topics, key=lambda t: t.state == "open")}
        waiting = {entry.topic.id for entry in outbox.entries if entry.topic}
        alerts: list[tuple[Message, Topic | None]] = []
        for_digest = []
        for problem, pairs in self._routed:
            routes = [route for route, to in pairs if to is destination]
            if any(route.digest for route in routes):
                for_digest.append(problem)
            route = next((route for route in routes if not route.digest), None)
            topic = latest.get(problem.subject)
            for event in self._events(problem, route, topic, waiting):
                if event == "opened" or topic is None:
                    outbox.topics.append(topic := Topic(problem.subject, problem.severity, 0))
                topic.told_at, topic.runs = self.run.as_of.timestamp(), 0
                topic.severity = max(topic.severity, problem.severity, key=SEVERITIES.index)
                topic.extent = max(topic.extent, problem.extent)
                topic.state = "closing" if event == "resolved" else "open"
                noted = problem.incident and problem.incident.resolution == NOTED
                if event == "resolved" and noted and destination.channel.style != "ticket":
                    topic.state = "closed"  # An added column is news, and does not recover.
                else:
                    alerts.append((self._message(problem, event), topic))
        alerts.sort(key=lambda alert: alert[0].weight, reverse=True)
        for message in (
            self._digest(destination, outbox, latest.get("digest"), for_digest),
            self._success(destination, outbox),
        ):
            if message:
                alerts.append((message, None))
        return [Entry(vars(message), topic) for message, topic in alerts]

    def _message(self, problem: Problem, event: Event) -> Message:
        """Worded once, for every destination."""
        if (key := (problem.subject, event)) not in self._worded:
            self._worded[key] = self.composer.about(problem, event)
        return self._worded[key]

    def _events(
        self, problem: Problem, route: Route | None, topic: Topic | None, waiting: set[str]
    ) -> Iterator[Event]:
        told = topic if topic and topic.state == "open" else None
        if told and not problem.is_open:
            yield "resolved"
        elif route is None or not problem.checked or self._muted(problem):
            return
        elif not problem.is_open:
            if topic is None and self._came_and_went(problem):
                yield from ("opened", "resolved")
        elif not told:
            yield "opened"
        elif problem.extent >= told.extent + WORSE_BY or (
            SEVERITIES.index(problem.severity) > SEVERITIES.index(told.severity)
        ):
            yield "worse"
        elif not (problem.incident and problem.incident.acknowledged_at):
            told.runs += 1
            if told.id not in waiting and self._reminds(problem, route, told):
                yield "reminder"

    def _muted(self, problem: Problem) -> bool:
        until = problem.incident and problem.incident.muted_until
        return bool(until and until > self.run.as_of)

    def _came_and_went(self, problem: Problem) -> bool:
        """A bad bucket and a good one after it were judged in one run, so it was never open."""
        incident = problem.incident
        return bool(
            incident
            and incident.resolved_at == incident.opened_at
            and incident.resolution in (RECOVERED, NOTED)
            and self.run.as_of - incident.opened_at <= BRIEF_ONES_WITHIN
        )

    def _reminds(self, problem: Problem, route: Route, topic: Topic) -> bool:
        gap = reminder_gap(problem.ownership.remind or route.remind)
        if isinstance(gap, timedelta):
            leeway = min(gap.total_seconds() * LEEWAY, 300)
            return self.run.as_of.timestamp() - topic.told_at >= gap.total_seconds() - leeway
        return gap is not None and topic.runs >= gap

    def _digest(
        self, destination: Destination, outbox: Outbox, last: Topic | None, problems: list[Problem]
    ) -> Message | None:
        at = next((route.digest for route in destination.routes if route.digest), None)
        if at is None:
            return None
        now = self.run.as_of.astimezone(ZoneInfo(self.timezone))
        slot = datetime.combine(now.date() - timedelta(days=now.time() < at), at, now.tzinfo)
        if last is None:
            outbox.topics.append(last := Topic("digest", "low", slot.timestamp() - 86400))
        elif last.told_at >= slot.timestamp():
            return None
        since, last.told_at = last.told_at, now.timestamp()

        def is_news(problem: Problem) -> bool:
            if problem.is_open or not (incident := problem.incident):
                return problem.is_open
            at = incident.opened_at if incident.resolution == NOTED else incident.resolved_at
            return bool(at and since < at.timestamp() <= now.timestamp())

        news = [problem for problem in problems if is_news(problem) and not self._muted(problem)]
        return self.composer.digest(news) if news else None

    def _success(self, destination: Destination, outbox: Outbox) -> Message | None:
        routes = [route for route in destination.routes if route.notify_success]
        tables = [t for t in self.run.tables if any(covers(r, Problem(t)) for r in routes)]
        waits = any(entry.message["event"] == "passed" for entry in outbox.entries)
        statuses = {table.status for table in tables}
        if waits or "pass" not in statuses or statuses - {"pass", "learning"}:
            return None
        return self.composer.passed(tables)
