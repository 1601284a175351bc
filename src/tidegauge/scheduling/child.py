"""A round in its own process, so that it cannot slow the server or take it down."""

import multiprocessing
import signal
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from multiprocessing.connection import Connection

from tidegauge.scheduling.plan import Plan
from tidegauge.scheduling.rounds import Report, run_round
from tidegauge.scheduling.times import Schedule


class Child:
    def __init__(self, plan: Plan, due: Collection[Schedule], now: datetime) -> None:
        self.report = Report()
        spawn = multiprocessing.get_context("spawn")
        self._reader, writer = spawn.Pipe(duplex=False)
        with writer:
            self._process = spawn.Process(target=_work, args=(plan, due, now, writer), daemon=True)
            self._process.start()

    def has_ended(self) -> bool:
        """Also brings `report` up to date."""
        code = self._process.exitcode
        with suppress(EOFError, OSError):
            while self._reader.poll():
                self.report = self._reader.recv()
        if code is None:
            return False
        if code:
            self.report = Report(
                self.report.tables,
                f"A scheduled run ended early, with status {code}. The server's log may say why.",
            )
        self._reader.close()
        return True

    def end(self) -> None:
        """A table is committed whole or not at all, so a round can be ended anywhere."""
        self._process.terminate()
        self._process.join()
        self._reader.close()


def _work(plan: Plan, due: Collection[Schedule], now: datetime, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server ends its children itself.

    def tell(report: Report) -> None:
        with suppress(BrokenPipeError):  # The round goes on if the server was killed.
            pipe.send(report)

    tell(run_round(plan, due, now, tell))
