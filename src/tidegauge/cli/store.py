"""tidegauge store"""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from tidegauge import wording
from tidegauge.cli.options import Switch, Target
from tidegauge.cli.place import Place
from tidegauge.errors import TidegaugeError, suggest

if TYPE_CHECKING:
    from tidegauge.store.upkeep import Summary

store = App("store", help="Inspect, copy or prune the store, and retire or move what it watches.")


@store.default
@store.command
def info(*, flags: Place | None = None) -> None:
    """Show where the store is, how large it is and what it holds, in all environments."""
    from tidegauge.store.upkeep import summarise

    with (flags := flags or Place()).open() as opened:
        summary = summarise(opened)
    flags.print(summary, _describe(summary))


@store.command
def copy(source: Target, target: Target, /) -> None:
    """Copy a whole store to a new place, such as from SQLite to PostgreSQL.

    Parameters
    ----------
    source
        A folder, a SQLite file or a URL. It is left as it is.
    target
        A place with no store, or with an empty one.
    """
    from tidegauge.store import Store, upkeep

    with Store(source, create=False) as old, Store(target) as new:
        upkeep.copy(old, new)
        first, *rest = _describe(upkeep.summarise(new))
    Place().print(None, [f"Copied to {first}", *rest, "Point --store, or `store:`, there."])


@store.command
def retire(*tables: str, source: str | None = None, flags: Place | None = None) -> None:
    """Close the incidents of tables that nobody checks any more, and take them off the overview.

    Their history stays, and checking one again brings it back.

    Parameters
    ----------
    tables
        Names, which take `*`.
    source
        Only this source, as `store info` lists it.
    """
    from tidegauge.store import roster

    if not tables:
        raise TidegaugeError("Name the tables to retire. '*' is all of them.")
    with (flags := flags or Place()).open() as opened:
        names = roster.retire_named(opened, tables, source, flags.environment_in(opened))
    flags.print(names, [f"Retired {', '.join(names)}.", "The next `monitor` closes their alerts."])


@store.command
def move(old: str, new: Target, /, *, flags: Place | None = None) -> None:
    """Keep a source's history, incidents and feedback when its address changes.

    Parameters
    ----------
    old
        The source as `store info` lists it.
    new
        The file, folder or URL that it has become.
    """
    from tidegauge.config.sources import Source
    from tidegauge.engines import open_source
    from tidegauge.store import roster

    with (
        open_source(Source(url=new), Path()) as engine,
        (flags := flags or Place()).open() as opened,
    ):
        count = roster.move(opened, old, engine.identity)
    flags.print(count, [f"Moved {wording.count(count, 'table')} to {engine.identity}."])


@store.command
def prune(*, keep: str | None = None, dry_run: Switch = False, flags: Place | None = None) -> None:
    """Delete old history and resolved incidents. What is open, or still needed, stays.

    Parameters
    ----------
    keep
        How much to keep, such as 400d. The config's `retention`, for its environment, if left out.
    dry_run
        Count, and delete nothing.
    """
    from collections import Counter

    from tidegauge.config.load import find_config, load_config
    from tidegauge.config.values import parse_duration
    from tidegauge.store import retention
    from tidegauge.store.upkeep import summarise

    flags = flags or Place()
    environment = flags.environment
    if keep is not None:
        try:
            length = parse_duration(keep)
        except ValueError as error:
            raise TidegaugeError(f"--keep: {error}.") from None
    elif (file := flags.config or find_config()) and (config := load_config(file)).retention:
        length, environment = config.retention, environment or config.environment
    else:
        raise TidegaugeError("Say how much to keep: --keep 400d, or `retention:` in the config.")
    before, deleted = datetime.now(UTC) - length, Counter[str]()
    with flags.open() as opened:
        known = summarise(opened).environments
        if environment is not None and environment not in known:
            hint = suggest(environment, known)
            raise TidegaugeError(f'The store has no environment "{environment}". {hint}')
        for name in [environment] if environment else known:
            deleted.update(retention.prune(opened, before, name, dry_run=dry_run))
        if not dry_run:
            with opened.explained():
                opened.backend.shrink()
    counts = ", ".join(wording.count(n, noun[:-1]) for noun, n in deleted.items() if n)
    verb = "Would delete" if dry_run else "Deleted"
    flags.print(dict(deleted), [f"{verb} {counts or 'nothing'} from before {before:%Y-%m-%d}."])


def _describe(summary: Summary) -> list[str]:
    span = (
        summary.first_run and f", from {summary.first_run:%Y-%m-%d} to {summary.last_run:%Y-%m-%d}"
    )
    return [
        summary.location,
        f"  {wording.number(summary.bytes / 1e6)} MB, format {summary.format}",
        f"  {wording.count(summary.tables, 'table')}, {wording.count(summary.buckets, 'bucket')}",
        f"  {wording.count(summary.runs, 'run')}{span or ''}",
        f"  {wording.count(summary.incidents, 'incident')}, {summary.open_incidents:,} open",
        f"  Environments: {', '.join(summary.environments) or 'none'}",
        *(f"  Source: {source}" for source in summary.sources),
    ]
