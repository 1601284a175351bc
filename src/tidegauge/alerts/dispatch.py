"""Queues what is due after a run, and delivers it to every destination at once."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from tidegauge.alerts.compose import Composer
from tidegauge.alerts.delivery import Courier
from tidegauge.alerts.due import BRIEF_ONES_WITHIN, Due
from tidegauge.alerts.gathering import Charts, gather, stored_tables
from tidegauge.alerts.problems import Problem
from tidegauge.alerts.routing import Router
from tidegauge.alerts.sample import send_sample
from tidegauge.alerts.sending import Delivery
from tidegauge.config.project import Config
from tidegauge.results import Run, TableResult
from tidegauge.store import Store
from tidegauge.store.outbox import Outbox


@dataclass
class Dispatcher:
    config: Config
    router: Router
    override_tables: bool = False
    """Pass over each table's own `channel` and `remind`."""
    notes: list[str] = field(default_factory=list)

    def dispatch(
        self, store: Store, run: Run, checks: list[Problem], *, send: bool
    ) -> list[Delivery]:
        """`checks` say whether each check could run. Without `send`, nothing is changed."""
        composer = Composer(self.config, run.environment, run.as_of)
        with store.lock(f"alerts {run.environment}"):
            with store.reading() as connection:
                stored = stored_tables(connection, run.environment)
            self._claim([Problem(table) for table in stored] + checks)
            outboxes: dict[str, Outbox] = {}
            problems = self._problems(store, run, stored, outboxes) + checks
            due = Due(run, problems, self.router, composer, self.config.timezone)
            charts, jobs = Charts(store, problems), []
            for key, destination in self.router.destinations.items():
                entries = due.entries(destination, outboxes[key])
                if send:
                    outboxes[key].queue(entries, run.as_of.timestamp())
                else:
                    outboxes[key].entries += entries
                jobs.append(Courier(destination, outboxes[key], composer, charts))
            store.save()  # A store in a bucket must hold the outbox before anything goes.
            return _at_once(Courier.deliver if send else Courier.preview, jobs)

    def _problems(
        self, store: Store, run: Run, stored: list[TableResult], outboxes: dict[str, Outbox]
    ) -> list[Problem]:
        """Also opens each outbox. A failing test can name a channel, which has its own."""
        problems: list[Problem] = []
        while unopened := self.router.destinations.keys() - outboxes.keys():
            outboxes |= {key: Outbox(store, run.environment, key) for key in unopened}
            told = [t for outbox in outboxes.values() for t in outbox.topics if t.state == "open"]
            digests = [
                datetime.fromtimestamp(t.told_at, UTC) for t in told if t.subject == "digest"
            ]
            since = min([run.as_of - BRIEF_ONES_WITHIN, *digests])
            subjects = {topic.subject for topic in told}
            with store.reading() as connection:
                problems = gather(connection, run, stored, subjects, since, self.router.has_digest)
            self._claim(problems)
        return problems

    def _claim(self, problems: list[Problem]) -> None:
        if self.override_tables:
            for problem in problems:
                problem.ownership = replace(problem.ownership, channel=None, remind=None)
            return
        named = [table.channel for table in (self.config, *self.config.tables.values())]
        channels = set(filter(None, named + [problem.ownership.channel for problem in problems]))
        self.router.claim(channels)
        for channel in sorted(channels):
            note = (
                f'No route is named "{channel}" and there is no Slack token, '
                "so the tables with that channel use the other routes."
            )
            if not self.router.knows(channel) and note not in self.notes:
                self.notes.append(note)

    def test(self) -> list[Delivery]:
        composer = Composer(self.config, self.config.environment, datetime.now(UTC))
        self._claim([])
        return _at_once(partial(send_sample, composer), self.router.destinations.values())


def _at_once[T](work: Callable[[T], list[Delivery]], jobs: Collection[T]) -> list[Delivery]:
    with ThreadPoolExecutor(16) as pool:
        return [delivery for deliveries in pool.map(work, jobs) for delivery in deliveries]
