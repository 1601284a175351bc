"""Checks and backtests that a page starts. Each has its own process, so pages stay quick."""

import multiprocessing
import secrets
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Literal

from starlette.exceptions import HTTPException

from tidegauge.errors import TidegaugeError, redact

_AT_ONCE = 4
_KEPT = 50


@dataclass
class Job:
    id: str
    subject: str = field(metadata={"json": False})
    state: Literal["running", "done", "failed"] = "running"
    done: int = 0
    total: int = 0
    label: str = "Starting"
    error: str | None = None
    result: Any = None
    context: Any = field(default=None, metadata={"json": False})
    """What the page that started it needs in order to show the result."""


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._processes: dict[str, BaseProcess] = {}
        self._lock = threading.Lock()

    def start(self, subject: str, work: Callable[..., Any], context: Any = None) -> Job:
        """Calls `work(progress=…)`, unless a job with this subject is running already."""
        with self._lock:
            if job := self.running(subject):
                return job
            if len(self._processes) >= _AT_ONCE:
                raise HTTPException(429, f"{_AT_ONCE} jobs are running. Try again when one ends.")
            job = Job(secrets.token_hex(8), subject, context=context)
            spawn = multiprocessing.get_context("spawn")
            reader, writer = spawn.Pipe(duplex=False)
            with writer:
                process = spawn.Process(target=_work, args=(work, writer), daemon=True)
                process.start()
            self._jobs[job.id], self._processes[job.id] = job, process
            for old in [key for key in self._jobs if key not in self._processes][:-_KEPT]:
                del self._jobs[old]
        threading.Thread(target=self._follow, args=(job, process, reader), daemon=True).start()
        return job

    def find(self, job_id: str, subject: str = "") -> Job | None:
        job = self._jobs.get(job_id)
        return job if job and subject in ("", job.subject) else None

    def running(self, subject: str) -> Job | None:
        jobs = list(self._jobs.values())
        return next((j for j in jobs if j.subject == subject and j.state == "running"), None)

    def stop(self) -> None:
        """A table is committed whole or not at all, so a job can be ended anywhere."""
        for process in list(self._processes.values()):
            process.terminate()

    def _follow(self, job: Job, process: BaseProcess, reader: Connection) -> None:
        try:
            while job.state == "running":
                vars(job).update(reader.recv())
        except EOFError, OSError:
            job.error, job.state = "The job ended early. The server's log may say why.", "failed"
        finally:
            reader.close()
            with self._lock:
                del self._processes[job.id]
            process.join()


def _work(work: Callable[..., Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server ends its jobs itself.
    lock = threading.Lock()

    def tell(**changes: Any) -> None:
        with lock:
            pipe.send(changes)

    try:
        result = work(progress=lambda done, total, label: tell(done=done, total=total, label=label))
    except (TidegaugeError, OSError) as error:
        tell(error=redact(str(error)), state="failed")
    else:
        tell(result=result, state="done")
