"""Watches the clock and the config, and starts a round when schedules fall due."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tidegauge.config.document import LARGEST_YAML, read_text
from tidegauge.errors import TidegaugeError, redact
from tidegauge.scheduling.child import Child
from tidegauge.scheduling.plan import Plan
from tidegauge.scheduling.rounds import Seen
from tidegauge.scheduling.times import Schedule

_AT_ONCE = 4
_RETRY = timedelta(minutes=5)
_NEVER = datetime.max.replace(tzinfo=UTC)
_log = logging.getLogger("tidegauge.scheduling")


@dataclass(frozen=True)
class TableStatus:
    name: str
    schedule: str
    timezone: str
    next_run: datetime
    last_run: datetime | None
    running: bool


@dataclass(frozen=True)
class Status:
    config_error: str | None
    """What is wrong with the file. The last good config runs meanwhile."""
    run_error: str | None
    """Why a round failed. It is tried again."""
    tables: list[TableStatus]


@dataclass
class _Round:
    child: Child
    plan: Plan
    schedules: list[Schedule | None]


class Scheduler:
    def __init__(
        self,
        config_path: str | Path,
        store_location: str,
        *,
        target: str | None = None,
        environment: str | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        launch: Callable[[Plan, Collection[Schedule], datetime], Child] = Child,
    ) -> None:
        self._file, self._clock, self._launch = Path(config_path), clock, launch
        self._given = store_location, target, environment
        self._text: str | None = None
        self._plan: Plan | None = None
        self._next: dict[Schedule | None, datetime] = {}
        self._rounds: list[_Round] = []
        self._tables: list[Seen] = []
        self._errors: dict[Schedule | None, str] = {}
        self._config_error: str | None = None
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="scheduler", daemon=True)

    def start(self) -> None:
        """Raises if the config is bad, since there is no earlier one to run."""
        self._reload()
        if self._config_error:
            raise TidegaugeError(self._config_error)
        self._thread.start()

    def stop(self, grace: float = 3) -> None:
        """Rounds get `grace` seconds to finish. One that is ended is made up at the next start."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        deadline = time.monotonic() + grace
        with self._lock:
            while self._rounds and time.monotonic() < deadline:
                time.sleep(0.05)
                self._collect(self._clock())
            while self._rounds:
                self._rounds.pop().child.end()

    def status(self) -> Status:
        with self._lock:
            self._collect(self._clock())  # Else it lags the store by up to a tick.
            running = self._running()
            tables = [
                TableStatus(t.name, s.text, s.zone, self._next[s], t.last_run, s in running)
                for t in self._tables
                if (s := t.schedule) in self._next
            ]
            error = "\n".join(dict.fromkeys(self._errors.values()))
        return Status(self._config_error, error or None, sorted(tables, key=lambda t: t.name))

    def tick(self) -> None:
        """Does what is due now. After `start`, this happens every second."""
        self._reload()
        with self._lock:
            self._collect(now := self._clock())
            running = self._running()
            due = [one for one, at in self._next.items() if at <= now and one not in running]
            if not (due and self._plan and len(self._rounds) < _AT_ONCE):
                return
            try:
                child = self._launch(self._plan, [one for one in due if one], now)
            except OSError as error:
                self._failed(due, f"A scheduled run could not start: {error}", now)
                return
            self._rounds.append(_Round(child, self._plan, due))
            self._next |= {one: one.after(now) if one else _NEVER for one in due}

    def _watch(self) -> None:
        pause = 0
        while not self._stopping.wait(pause):
            try:
                self.tick()
                pause = 1
            except Exception as error:  # Schedules must outlive whatever one tick meets.
                _log.error("The scheduler failed, and goes on: %s", redact(repr(error)))
                pause = 60

    def _running(self) -> set[Schedule | None]:
        return {schedule for one in self._rounds for schedule in one.schedules}

    def _reload(self) -> None:
        text = None
        try:
            if (text := read_text(self._file, LARGEST_YAML)) == self._text:
                return
            plan = Plan(self._file, text, *self._given)
            schedules = plan.schedules()
        except TidegaugeError as error:
            if self._plan and str(error) != self._config_error:
                _log.warning("%s\nThe schedules of the last good config go on.", error)
            self._text, self._config_error = text, str(error)
            return
        with self._lock:
            self._text, self._plan, self._config_error, self._errors = text, plan, None, {}
            # Only the store knows what was missed, so every schedule gets a round now.
            self._next = dict.fromkeys(schedules, self._clock())

    def _collect(self, now: datetime) -> None:
        for one in list(self._rounds):
            if ended := one.child.has_ended():
                self._rounds.remove(one)
            if one.plan is not self._plan:
                continue
            report = one.child.report
            if report.tables is not None and (ended or one is self._rounds[-1]):
                self._tables = report.tables
                self._next = dict.fromkeys((t.schedule for t in report.tables), now) | self._next
            if ended and report.error:
                self._failed(one.schedules, report.error, now)
            elif ended:
                self._errors = {s: e for s, e in self._errors.items() if s not in one.schedules}

    def _failed(self, schedules: list[Schedule | None], error: str, now: datetime) -> None:
        _log.warning("A scheduled run failed, and will be tried again. %s", error)
        for one in schedules:
            self._errors[one] = error
            self._next[one] = min(now + _RETRY, one.after(now) if one else _NEVER)
