"""A lock between machines: an object that its holder keeps rewriting, and empties when done."""

import logging
import random
import threading
import time
from contextlib import suppress
from uuid import uuid4

from tidegauge.store.objects import CloudObject, ConflictError

LAPSES_AFTER = 45.0
"""Seconds without a renewal. Each waiter counts them itself, so no clocks need to agree."""
_RENEWALS = 5
_LONGEST_PAUSE = 2.0


class Lease:
    def __init__(self, marker: CloudObject) -> None:
        """Waits for as long as another holder is alive."""
        self._marker = marker
        self._guard, self._over = threading.Lock(), threading.Event()
        self._take()
        threading.Thread(target=self._keep, daemon=True).start()

    def _take(self) -> None:
        watched, since, changes = None, 0.0, 0
        while True:
            stamp = self._marker.stamp()
            if stamp != watched:
                watched, since, changes = stamp, time.monotonic(), changes + 1
                if changes == 3:
                    logging.getLogger("tidegauge").warning("Waiting for another run's store lock.")
            if not stamp.size or time.monotonic() - since > LAPSES_AFTER:
                with suppress(ConflictError):
                    return self._write(stamp.version)
            time.sleep(random.uniform(0.1, min(_LONGEST_PAUSE, LAPSES_AFTER / _RENEWALS)))

    def _write(self, replaces: str | None) -> None:
        # On S3 only new content makes a new version.
        started = time.time()
        self._version = self._marker.write(uuid4().hex.encode(), replaces)
        self._renewed = started

    def _keep(self) -> None:
        while not self._over.wait(LAPSES_AFTER / _RENEWALS):
            # The next renewal may work, and `confirm` stops a holder whose renewals do not.
            with suppress(Exception), self._guard:
                if not self._over.is_set():
                    self._write(self._version)

    def confirm(self) -> None:
        """Raises ConflictError if another has taken over, as after a long suspension."""
        with self._guard:
            if time.time() - self._renewed > LAPSES_AFTER / 2:
                self._write(self._version)

    def release(self) -> None:
        self._over.set()
        with suppress(Exception), self._guard:  # Failing that, it lapses.
            self._marker.write(b"", self._version)
