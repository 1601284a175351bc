"""Which tables a run checks, on which engines, and under which settings."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any

from tidegauge.config.project import Config, matches
from tidegauge.config.sources import Source
from tidegauge.config.table import TableSettings
from tidegauge.engines import open_frame, open_source
from tidegauge.engines.base import Engine
from tidegauge.errors import TidegaugeError, suggest

Known = Callable[[str], dict[str, bool]]
"""From a source's identity to its stored tables, and whether each should go first."""


@dataclass
class Job:
    name: str
    """As results and the store have it."""
    relation: str
    """As the engine has it."""
    settings: TableSettings
    engine: Engine | None = None
    error: str | None = None
    """Why its source cannot be reached."""
    named: bool = False
    """The user asked for this very table, so its absence is an error."""
    first: bool = False


def frame_job(config: Config, frame: Any, name: str, stack: ExitStack) -> Job:
    return Job(name, name, config.settings_for(name), stack.enter_context(open_frame(frame, name)))


def find_jobs(
    config: Config, wanted: Sequence[str], stack: ExitStack, known: Known = lambda _: {}
) -> list[Job]:
    """`stack` closes the engines. Raises if no table at all is selected."""
    sources: dict[str | None, Source] = {None: config.source} if config.source else {}
    sources |= config.sources.items()
    if not sources:
        raise TidegaugeError("Nothing to check. Name a file or database, or set `source`.")
    found: list[tuple[str | None, Job]] = []
    listed: dict[str | None, list[str]] = {}
    kept: dict[tuple[str | None, str], str] = {}
    for label, source in sources.items():
        try:
            engine = stack.enter_context(open_source(source, config.folder))
            names = listed[label] = engine.tables()
        except TidegaugeError as error:
            if len(sources) == 1:
                raise
            found.append(
                (label, Job(label or "source", "", config.settings_for(), error=str(error)))
            )
            continue
        stored = known(engine.identity)
        # A name that several sources have is shown, stored and asked for with its label in front.
        own = {*names, *(key for key, entry in config.tables.items() if entry.name)}
        short = {f"{label}.{name}": name for name in own if label and f"{label}.{name}" not in own}
        kept |= {(label, short.get(name, name)): name for name in stored}
        found += [(label, j) for j in _jobs(config, label, engine, names, wanted, stored, short)]
    # A name that one source has, or may have, is not missing from the others.
    down = len(listed) < len(sources)
    there = {(label, name) for label, names in listed.items() for name in names}
    present = [f"{label or ''}.{j.relation}" for label, j in found if (label, j.relation) in there]
    found = [
        (label, job)
        for label, job in found
        if job.error
        or (label, job.relation) in there
        or (label, job.name) in kept
        or job.settings.source
        or not (down or any(matches(name, job.relation) for name in present))
    ]
    counts = Counter(job.name for _, job in found)
    for label, job in found:
        # History goes by name, so a table keeps its own whatever becomes of the other sources.
        new = f"{label}.{job.name}" if counts[job.name] > 1 and label else job.name
        job.name = kept.get((label, job.name), new)
    unmatched = [
        p
        for p in wanted
        if "*" in p
        and not any(matches(job.name, p) or matches(job.relation, p) for _, job in found)
    ]
    if unmatched and not down:
        hint = suggest(unmatched[0], chain(*listed.values()))
        raise TidegaugeError(f'No table matches "{unmatched[0]}". {hint}')
    if not found:
        raise TidegaugeError("There is no table to check: the source has none, or all are paused.")
    return [job for _, job in found]


def _jobs(
    config: Config,
    source: str | None,
    engine: Engine,
    listed: list[str],
    wanted: Sequence[str],
    stored: dict[str, bool],
    short: dict[str, str],
) -> Iterator[Job]:
    def settings_for(name: str) -> TableSettings:
        long = f"{source}.{name}"
        names = (name, long) if long in short and long in config.tables else (name,)
        return config.settings_for(*names, source=source)

    wanted = [short.get(name, name) for name in wanted]
    stored = {short.get(name, name): first for name, first in stored.items()}
    if hasattr(engine, "file_options"):
        # A SQL test may read a file before its own turn has come.
        engine.file_options = lambda name: settings_for(name).file
    default = source is None or config.source is None
    entries = {
        key: entry
        for key, entry in config.tables.items()
        if entry.source == source or (default and not entry.source)
    }
    labels = {key: entry.name for key, entry in entries.items() if entry.name}
    # Tables that have vanished since the last run are still looked for.
    names = list(dict.fromkeys([*listed, *(name for name in stored if name not in labels)]))
    keys = entries if config.tables else ["*"]
    patterns = [short.get(key, key) for key in keys if key not in labels]
    chosen = dict.fromkeys(labels, True) | _expand(patterns, names, listed)
    if not wanted:
        # A mistyped pattern must not leave its tables unchecked and the run passing.
        idle = (p for p in patterns if "*" in p and not any(matches(name, p) for name in chosen))
        chosen |= {pattern: True for pattern in list(idle) if pattern != "*"}
    if (sheet := config.file.sheet) and any(matches(name, sheet) for name in listed):
        wanted = wanted or [sheet]
    if wanted:
        exact = {key: True for key in wanted if key in chosen}
        for pattern in (pattern for pattern in wanted if pattern not in exact):
            among = {name: "*" not in pattern for name in chosen if matches(name, pattern)}
            exact |= among or _expand([pattern], names, listed)
        chosen = exact
    for name, named in chosen.items():
        settings = settings_for(name)
        if wanted or not settings.paused:
            yield Job(
                name,
                labels.get(name, name),
                settings,
                engine,
                named=named,
                first=stored.get(name, False),
            )


def _expand(patterns: list[str], names: list[str], listed: list[str]) -> dict[str, bool]:
    """The matching names, and whether each was asked for by name."""
    chosen: dict[str, bool] = {}
    for pattern in patterns:
        if "*" in pattern:
            chosen = (
                dict.fromkeys((name for name in names if matches(name, pattern)), False) | chosen
            )
        else:
            found = (
                [pattern]
                if pattern in listed
                else [name for name in listed if matches(name, pattern)]
            )
            chosen |= dict.fromkeys(
                found or [name for name in names if matches(name, pattern)] or [pattern], True
            )
    return chosen
