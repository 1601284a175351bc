"""Checks, and then delivers the alerts that are due."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tidegauge.alerts.dispatch import Dispatcher
from tidegauge.alerts.flags import Flags
from tidegauge.alerts.heartbeat import Heartbeat
from tidegauge.alerts.problems import Problem, checks_of
from tidegauge.alerts.sending import Delivery
from tidegauge.api import ConfigChoice, Setup, StoreChoice, configure
from tidegauge.errors import TidegaugeError, redact
from tidegauge.measure.buckets import as_instant
from tidegauge.measure.moment import instant_in, parse_as_of
from tidegauge.results import FailOn, Run, TableResult
from tidegauge.store import Store
from tidegauge.store.outbox import open_subjects
from tidegauge.store.records import mark_monitored
from tidegauge.store.roster import name_of

_TEMPORARY_DISKS = (
    *("CI", "GITHUB_ACTIONS", "GITLAB_CI", "TF_BUILD", "CODEBUILD_BUILD_ID"),
    *("KUBERNETES_SERVICE_HOST", "AWS_LAMBDA_FUNCTION_NAME", "ECS_CONTAINER_METADATA_URI_V4"),
    *("K_SERVICE", "CLOUD_RUN_JOB"),
)


@dataclass
class Monitored:
    run: Run | None
    """None for a test of the channels, and for a run that could not start."""
    deliveries: list[Delivery]
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    """Why the run could not start."""
    heartbeat_error: str | None = None

    @property
    def failures(self) -> list[str]:
        failed = [f"{d.destination}: {d.detail}" for d in self.deliveries if d.status == "failed"]
        return failed + ([f"heartbeat: {self.heartbeat_error}"] if self.heartbeat_error else [])

    def exit_code(self, fail_on: FailOn = "never") -> int:
        if self.error or self.failures:
            return 2
        return self.run.exit_code(fail_on) if self.run else 0

    def raise_for_status(self, fail_on: FailOn = "never") -> None:
        """Raises for what could not be checked or delivered and, by `fail_on`, for bad data."""
        if problems := [*filter(None, [self.error]), *self.failures]:
            raise TidegaugeError("\n".join(problems[:20]))
        if self.run:
            self.run.raise_for_status(fail_on)


def monitor(
    target: Any = None,
    *,
    config: ConfigChoice = None,
    table: str | Sequence[str] = (),
    as_of: datetime | date | str | None = None,
    store: StoreChoice = None,
    dry_run: bool = False,
    recompute: bool = False,
    report: str | PathLike[str] | None = None,
    test: bool = False,
    progress: Callable[[int, int, str], None] | None = None,
    **settings: Any,
) -> Monitored:
    """`check`, and then the alerts that are due. It prints nothing.

    Beside `check`'s settings it takes the command's flags, such as `slack_webhook` and `pilot`.
    What could not be delivered is in the result's `failures`, and waits for the next run.
    """
    flags = Flags(**{f.name: settings.pop(f.name) for f in fields(Flags) if f.name in settings})
    job = Monitor(configure(target, config=config, table=table, **settings), flags)
    if test:
        return job.test()
    with job.store(store, dry_run=dry_run) as opened:
        result = job.run(
            opened, as_of=as_of, dry_run=dry_run, recompute=recompute, progress=progress
        )
        if report and result.run:
            job.setup.write_report(result.run, opened, Path(report))
    if result.error:
        result.raise_for_status()
    return result


class Monitor:
    """Refuses faulty routes before anything is scanned."""

    def __init__(self, setup: Setup, flags: Flags) -> None:
        self.setup, self.config = setup, setup.config
        router = flags.router(self.config.alerts)
        self.dispatcher = Dispatcher(self.config, router, flags.override_tables)
        self.heartbeat = Heartbeat.of(self.config.heartbeat)

    def test(self) -> Monitored:
        if not self.dispatcher.router.destinations:
            raise TidegaugeError("There is no channel to test. Add `alerts:` to the config.")
        return Monitored(None, self.dispatcher.test(), self.dispatcher.notes)

    @contextmanager
    def store(self, choice: StoreChoice, *, dry_run: bool = False) -> Iterator[Store | None]:
        if choice is False and not dry_run:
            self.dispatcher.notes.append("With no store, every run alerts afresh.")
            with TemporaryDirectory() as folder, Store(folder) as temporary:
                yield temporary
            return
        if choice is None and not self.config.store and not dry_run:
            _refuse_temporary_disk(str(self.setup.store_location(True)))
        with self.setup.store(True if choice is None else choice, dry_run=dry_run) as store:
            yield store

    def run(self, store: Store | None, *, dry_run: bool = False, **options: Any) -> Monitored:
        """A run that cannot start is alerted too, and is the result's `error`."""
        moment = parse_as_of(options.get("as_of"))
        source = TableResult(self._source(), "pass")
        result = Monitored(None, [], self.dispatcher.notes)
        try:
            run = result.run = self.setup.run(store, dry_run=dry_run, **options)
        except TidegaugeError as error:
            source.status, source.error = "error", str(error)
            result.error, now = str(error), datetime.now(UTC)
            if isinstance(moment, datetime):
                now = as_instant(instant_in(moment, self.config.timezone))
            run = Run(now, [], self.config.environment)
        sends = not (dry_run or self.config.pilot)
        if not self.dispatcher.router.destinations:
            if sends:
                result.notes.append("No channel is set, so nobody is told. See `--help`.")
        elif store:
            checks = self._checks(store, run, source)
            # A dry run reads no data, so it cannot say that a check runs again.
            checks = [check for check in checks if check.is_open or not dry_run]
            result.deliveries = self.dispatcher.dispatch(store, run, checks, send=sends)
        if store and run.id:
            mark_monitored(store, run)
        if sends and self.heartbeat and not (result.error or result.failures):
            result.heartbeat_error = self.heartbeat.beat()
        return result

    def _checks(self, store: Store, run: Run, whole: TableResult) -> list[Problem]:
        """Whether the run, each of its sources and each table could be checked."""
        file, labels = self.setup.config_file, self.config.sources
        key = f"run:{name_of(store, file) if file else whole.name}\n"
        checks = [Problem(whole, whole_run=True, key=key), *checks_of(run)]
        # A source that is down stands in the run as a table, and one that is up does not.
        for check in checks[1:]:
            if labels and check.table.id is None and check.table.name in (*labels, "source"):
                check.key = key + check.table.name
        if not whole.error:
            with store.reading() as connection:
                told = open_subjects(connection, run.environment, key)
            for subject in sorted(told - {check.subject for check in checks}):
                table = TableResult(label := subject.removeprefix(key), "pass")
                checks.append(Problem(table, checked=label in (*labels, "source"), key=subject))
        return checks

    def _source(self) -> str:
        """Its name in an alert, with no login and no options."""
        if self.config.source is None:
            return ", ".join(self.config.sources) or "tidegauge"
        return re.sub(r"(?<=://).*@|[?;].*", "", redact(self.config.source.url))


def _refuse_temporary_disk(location: str) -> None:
    signs = (n for n in _TEMPORARY_DISKS if os.environ.get(n, "").lower() not in ("", "0", "false"))
    if (sign := next(signs, None)) and not Store.exists(location):
        raise TidegaugeError(
            f"{sign} is set, so this disk is temporary: a new store at {location} would be lost, "
            "and every run would send its alerts again. Give --store a PostgreSQL or s3:// URL, "
            "or a folder on a persistent volume or in a restored cache. If this disk lasts, "
            f"--store {location} says so."
        )
