"""How good the recent incidents were, by what people said of them."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import get_args

from tidegauge.errors import TidegaugeError
from tidegauge.lifecycle.lookup import find_tables
from tidegauge.render import story
from tidegauge.results import Incident
from tidegauge.store import Store
from tidegauge.store.feedback import Action, Verdict, actions, load_actions
from tidegauge.store.incidents import load_incidents
from tidegauge.store.schema import incidents, tables


@dataclass
class NoisyMonitor:
    table: str
    monitor: str
    incidents: int
    false_alarms: int


@dataclass
class Review:
    since: datetime
    until: datetime
    incidents: list[Incident]
    verdicts: dict[int, str]
    """By incident. Those that nobody has judged are in neither figure."""
    missed: list[Action]
    precision: float | None
    """Of the judged incidents, the share that were real or a new normal."""
    recall: float | None
    """Those same incidents, as a share of them and the missed faults."""
    noisiest: list[NoisyMonitor]


def review(store: Store, days: int = 7, *, environment: str | None = None) -> Review:
    """The incidents that opened in so many days before the latest run."""
    if not 1 <= days <= 36500:
        raise TidegaugeError("A review covers 1 to 36,500 days. Give a number in that range.")
    with store.reading() as connection:
        rows = find_tables(connection, (), environment)
        until = max((row.as_of for row in rows), default=datetime.now(UTC))
        since, mine = until - timedelta(days=days), tables.c.id.in_([row.id for row in rows])
        roots = incidents.c.opened_at > since, incidents.c.caused_by.is_(None)
        recent = load_incidents(connection, mine, *roots)
        said = load_actions(connection, mine, actions.c.undone_at.is_(None), actions.c.at > since)
    given = {action.incident_id: action.kind for action in said if action.kind in get_args(Verdict)}
    found = [incident for incident in recent if not incident.historical or incident.id in given]
    verdicts = {incident.id: str(given[incident.id]) for incident in found if incident.id in given}
    missed = [action for action in said if action.kind == "missed"]
    monitors = {incident.id: (incident.table, story.subject(incident.lead)) for incident in found}
    false = Counter(monitors[id] for id, verdict in verdicts.items() if verdict == "false_alarm")
    noisy = [NoisyMonitor(*m, n, false[m]) for m, n in Counter(monitors.values()).items()]
    noisy.sort(key=lambda monitor: (monitor.false_alarms, monitor.incidents), reverse=True)
    right = len(verdicts) - false.total()
    return Review(
        since,
        until,
        found,
        verdicts,
        missed,
        precision=right / len(verdicts) if verdicts else None,
        recall=right / (right + len(missed)) if right or missed else None,
        noisiest=[m for m in noisy if m.false_alarms or m.incidents > 1][:5],
    )
