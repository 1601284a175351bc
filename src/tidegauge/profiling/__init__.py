"""A table's column statistics, and how they differ between two buckets or runs."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from tidegauge.api import ConfigChoice, Setup, StoreChoice, configure
from tidegauge.config.document import read_text
from tidegauge.config.values import listed
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.measure.names import is_among
from tidegauge.profiling.comparing import differences
from tidegauge.profiling.measuring import Profiler, scopes_of
from tidegauge.profiling.model import Profile, TableProfile
from tidegauge.results import ColumnProfile, revived
from tidegauge.selection import Job, find_jobs, frame_job

__all__ = ["Profile", "TableProfile", "differences", "jobs_of", "profile", "scopes_of"]

Moment = datetime | date | str
_LARGEST_SAVED = 100_000_000


def profile(
    target: Any = None,
    *,
    config: ConfigChoice = None,
    table: str | Sequence[str] = (),
    bucket: Moment | None = None,
    run: int | str | None = None,
    against: Moment | int | PathLike[str] | None = None,
    store: StoreChoice = None,
    **settings: Any,
) -> Profile:
    """Column statistics of whole tables, of the bucket that holds a time, or of a stored run.

    `bucket` and `run` also take `latest`. `against` is another bucket or run, `previous`, or a
    file that `profile` or `check` wrote as JSON. `settings` are the config's keys.
    """
    setup = configure(target, config=config, table=table, **settings)
    if bucket and run:
        raise TidegaugeError("Give a bucket or a run, not both.")
    saved = Path(str(against)) if str(against).lower().endswith(".json") else None
    if against and not (saved or bucket or run):
        bucket = "latest"
    with ExitStack() as stack:
        tables = []
        jobs = [(job, scopes_of(job, setup.config)) for job in jobs_of(setup, stack)]
        columns = [column for _, scopes in jobs for column in scopes.table.columns]
        for name in listed(settings.get("include_columns") or ()):
            if not any(is_among(column, [name]) for column in columns):
                hint = suggest(name, (column.name for column in columns))
                raise TidegaugeError(f'There is no column "{name}". {hint}')
        for job, scopes in jobs:
            profiler = Profiler(scopes, setup, job, store)
            pick = profiler.run if run else profiler.bucket
            found = pick(run or bucket) if run or bucket else profiler.whole()
            if against:
                found.against = _saved(saved, job.name) if saved else pick(against)
                found.differences = differences(found.against, found)
            tables.append(found)
        return Profile(tables)


def jobs_of(setup: Setup, stack: ExitStack) -> list[Job]:
    if setup.frame is not None:
        return [frame_job(setup.config, setup.frame, next(iter(setup.tables), "frame"), stack)]
    wanted = setup.tables or (setup.project.selected if setup.project else ())
    return find_jobs(setup.config, wanted, stack)


def _saved(file: Path, name: str) -> TableProfile:
    try:
        tables = json.loads(read_text(file, _LARGEST_SAVED))["tables"]
        [table] = tables if len(tables) == 1 else [t for t in tables if t["name"] == name]
        columns = [revived(ColumnProfile, column) for column in table["columns"]]
        return TableProfile(table["name"], str(file), int(table["rows"] or 0), columns)
    except ValueError, LookupError, TypeError, RecursionError:
        raise TidegaugeError(
            f"{file} holds no profile of {name}. Write one with `tidegauge profile --format json`."
        ) from None
