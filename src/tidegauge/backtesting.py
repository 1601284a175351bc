"""Replays history under given settings, to show what would have alerted.

A verdict depends on earlier buckets only, so one pass over history gives the verdicts that daily
runs would have given on today's rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

from tidegauge.api import ConfigChoice, Setup, StoreChoice, configure
from tidegauge.config.load import with_options
from tidegauge.measure.moment import parse_as_of
from tidegauge.results import FORMAT, Incident, Run, TableResult, plain
from tidegauge.run import Request, run_checks


@dataclass
class Replayed:
    """One episode of trouble, and the incident that each set of settings opens for it."""

    table: str
    every: str | None
    current: Incident | None
    proposed: Incident | None = None

    @property
    def incident(self) -> Incident:
        either = self.proposed or self.current
        assert either
        return either


@dataclass
class Backtest:
    current: Run
    proposed: Run | None = None

    @property
    def incidents(self) -> list[Replayed]:
        """Oldest first."""
        found = [Replayed(t.name, t.every, i) for t, i in _alerting(self.current)]
        for table, incident in _alerting(self.proposed) if self.proposed else ():
            same = (r for r in found if r.table == table.name and not r.proposed)
            if twin := next((r for r in same if _overlap(r.incident, incident)), None):
                twin.proposed = incident
            else:
                found.append(Replayed(table.name, table.every, None, incident))
        return sorted(found, key=lambda r: (r.incident.since or datetime.max, r.table))

    @property
    def errors(self) -> dict[str, str]:
        runs = filter(None, (self.current, self.proposed))
        return {table.name: table.error for run in runs for table in run.tables if table.error}

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, "incidents": plain(self.incidents), "errors": self.errors}


def backtest(
    target: Any = None,
    *,
    config: ConfigChoice = None,
    proposed: ConfigChoice = None,
    table: str | Sequence[str] = (),
    as_of: datetime | date | str | None = None,
    store: StoreChoice = None,
    progress: Callable[[int, int, str], None] | None = None,
    **settings: Any,
) -> Backtest:
    """Takes the arguments of `check`, and changes nothing in the store.

    `proposed` is replayed beside them: another config, or a dict of settings to lay over them.
    The store, if there is one, gives feedback and the history of snapshots.
    """
    setups = [configure(target, config=config, table=table, **settings)]
    if isinstance(proposed, dict):
        overrides = setups[0].config.overrides
        kept = (
            {key: getattr(overrides, key) for key in overrides.model_fields_set}
            if overrides
            else {}
        )
        setups.append(replace(setups[0], config=with_options(setups[0].config, kept | proposed)))
    elif proposed is not None:
        setups.append(configure(target, config=proposed, table=table, **settings))

    def replay(setup: Setup) -> Run:
        request = Request(setup.tables, setup.frame, parse_as_of(as_of), replay=True)
        request.progress = progress or request.progress
        if setup.project:
            request.tables, request.lineage = (
                setup.tables or setup.project.selected,
                setup.project.lineage,
            )
        with setup.store(store, dry_run=True) as opened:
            return run_checks(setup.config, opened, request)

    return Backtest(*map(replay, setups))


def _alerting(run: Run) -> list[tuple[TableResult, Incident]]:
    return [(t, i) for t in run.tables for i in t.incidents if i.caused_by is None]


def _overlap(one: Incident, other: Incident) -> bool:
    if not {f.key[1:3] for f in one.findings} & {f.key[1:3] for f in other.findings}:
        return False
    starts = [incident.since or datetime.max for incident in (one, other)]
    return max(starts) <= min(incident.bucket or datetime.max for incident in (one, other))
