"""The pipeline: plan, scan, judge, explain and record, for each table."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidegauge.checks.outcome import Outcome
from tidegauge.config.project import Config
from tidegauge.examination import Examination
from tidegauge.explain.lineage import Lineage, link
from tidegauge.measure.buckets import as_instant
from tidegauge.measure.memory import ROWS, Memory
from tidegauge.measure.moment import AsOf, instant_in
from tidegauge.results import Run, TableResult
from tidegauge.selection import Job, find_jobs, frame_job

if TYPE_CHECKING:
    from tidegauge.store import Store

_MANY_TABLES = 50


@dataclass
class Request:
    tables: Sequence[str] = ()
    """Names or patterns; all, if empty. For a frame, its name."""
    frame: Any = None
    as_of: AsOf = None
    dry_run: bool = False
    recompute: bool = False
    replay: bool = False
    """Judge all history afresh, and store nothing."""
    outside: dict[str, Outcome] = field(default_factory=dict)
    """Findings from elsewhere, by table."""
    lineage: Lineage | None = None
    config_file: Path | None = None
    """The file that names the sources, if one does."""
    narrow: Callable[[list[Job]], list[Job]] = lambda jobs: jobs
    """Picks among the selected tables. If it leaves none, no run is recorded."""
    progress: Callable[[int, int, str], None] = lambda done, total, label: None

    @property
    def records(self) -> bool:
        return not (self.dry_run or self.replay)


def run_checks(config: Config, store: Store | None, request: Request) -> Run:
    now = time.time()
    as_of = (
        now
        if request.as_of is None or request.as_of == "latest"
        else instant_in(request.as_of, config.timezone)
    )
    run = Run(as_instant(as_of), [], config.environment)
    with ExitStack() as stack:
        selected = _jobs(config, store, request, stack)
        if not (jobs := request.narrow(selected)):
            _settle(store, request, run, selected)
            return run
        if store and request.records:
            from tidegauge.store.records import start_run

            start_run(store, run)
        pool = ThreadPoolExecutor(min(config.workers, len(jobs)))
        stack.callback(pool.shutdown, cancel_futures=True)
        jobs.sort(key=lambda job: not job.first)
        request.progress(0, len(jobs), jobs[0].name)
        for result in pool.map(partial(_check_table, config, store, request, run, now), jobs):
            if len(jobs) > _MANY_TABLES:
                shown = {f.series_key for incident in result.incidents for f in incident.findings}
                result.series = [s.compact() for s in result.series if s.key in shown | {ROWS}]
            run.tables.append(result)
            request.progress(len(run.tables), len(jobs), result.name)
    run.tables.sort(key=lambda table: table.name)
    if request.as_of == "latest":
        run.as_of = max((t.as_of for t in run.tables if t.as_of and t.time), default=run.as_of)
    _number_unstored(run, negative=store is not None and not request.replay)
    if not (store and request.records):
        link(run, request.lineage)
        return run
    from tidegauge.store.incidents import release_repeats, save_links
    from tidegauge.store.records import finish_run

    if any(table.id for table in run.tables):
        _settle(store, request, run, selected)
    with store.reading() as connection:
        released = release_repeats(connection, [i for t in run.tables for i in t.open_incidents])
    linked = link(run, request.lineage)
    with store.transaction() as connection:
        save_links(connection, released + linked)
        finish_run(connection, run)
    return run


def _jobs(config: Config, store: Store | None, request: Request, stack: ExitStack) -> list[Job]:
    if request.frame is not None:
        return [frame_job(config, request.frame, next(iter(request.tables), "frame"), stack)]

    def known(source: str) -> dict[str, bool]:
        if store is None:
            return {}
        from tidegauge.store import roster

        if request.records:
            roster.follow_move(store, source)
        return roster.known_tables(store, config.environment, source)

    jobs = find_jobs(config, request.tables, stack, known)
    others = request.outside.keys() - {job.name for job in jobs} - config.tables.keys()
    return jobs + [Job(name, "", config.settings_for(name), jobs[0].engine) for name in others]


def _settle(store: Store | None, request: Request, run: Run, selected: list[Job]) -> None:
    """Only a run that could list all of its tables knows which ones have left."""
    if store and request.records and not request.tables and request.frame is None:
        from tidegauge.store.roster import settle

        keys = {(job.engine.identity, job.name) for job in selected if job.engine}
        file = request.config_file if all(job.engine for job in selected) else None
        settle(store, run.environment, file, keys, run.as_of)


def _check_table(
    config: Config, store: Store | None, request: Request, run: Run, now: float, job: Job
) -> TableResult:
    key = config.environment, job.engine.identity if job.engine else "", job.name
    outside = request.outside.get(job.name, Outcome())
    examination = Examination(
        job, config, request.as_of, now, request.dry_run, request.recompute, request.replay, outside
    )
    try:
        if store is None or job.engine is None:
            return examination.examine(lambda: Memory(job.name))
        from tidegauge.store.records import TableKey, recall, record

        with store.lock(repr(key)):
            result = examination.examine(partial(recall, store, TableKey(*key)))
            if examination.is_live:
                record(store, run, TableKey(*key), examination.memory, result, examination.measured)
            return result
    except Exception as error:
        if os.environ.get("TIDEGAUGE_DEBUG"):
            raise
        return examination.failed(error)


def _number_unstored(run: Run, *, negative: bool) -> None:
    """Beside a store, such numbers are negative, so that none is taken for a stored incident's."""
    unstored = [i for table in run.tables for i in table.incidents if not i.id]
    for number, incident in enumerate(unstored, 1):
        incident.id = -number if negative else number
