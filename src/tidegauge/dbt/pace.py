"""Judges each model's run time and rows affected against its earlier runs."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegauge import wording
from tidegauge.checks.outcome import Outcome
from tidegauge.dbt.manifest import Node
from tidegauge.detector import Calendar, Tuning, Verdicts, judge
from tidegauge.results import Evaluation, Finding, Incident, Kind, Unit
from tidegauge.store import Store
from tidegauge.store.artifacts import WATCH, Result
from tidegauge.store.feedback import actions, load_actions
from tidegauge.store.incidents import load_incidents
from tidegauge.store.schema import incidents, tables

_HOUR, _WEEK = 3600, 604800
_STEPS = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24, 168]) * _HOUR
_MOST_SLOTS = 1000
_LEAST_SLOWDOWN = 2
"""In seconds. Less is the noise of a busy machine."""


class _Measure(NamedTuple):
    metric: str
    kind: Kind
    unit: Unit
    tuning: Tuning


_TIME = _Measure("run_time", "metric", "seconds", Tuning(direction="up", max_rise=1))
_ROWS = _Measure("rows_affected", "volume", "count", Tuning())


Judged = dict[str, list[tuple[str, Incident]]]
"""By table, the incidents that people have called a false alarm or real."""


def feedback_in(store: Store, environment: str) -> Judged:
    given = actions.c.kind.in_(("false_alarm", "real")), actions.c.undone_at.is_(None)
    found: Judged = defaultdict(list)
    with store.reading() as connection:
        verdicts = load_actions(connection, *given, tables.c.environment == environment)
        kinds = {action.incident_id: action.kind for action in verdicts}
        for incident in load_incidents(connection, incidents.c.id.in_(kinds)):
            found[incident.table].append((kinds[incident.id], incident))
    return found


def judge_pace(
    nodes: Sequence[Node], history: Mapping[str, list[Result]], feedback: Judged
) -> dict[str, Outcome]:
    """By table. Models that ran in the same invocations are judged in one call."""
    groups: dict[tuple[float, ...], list[tuple[Node, list[Result]]]] = defaultdict(list)
    for node in nodes:
        runs = [r for r in history.get(node.id, []) if r.status == "success" and not r.full_refresh]
        if runs and node.type in ("model", "snapshot"):
            groups[tuple(run.at for run in runs)].append((node, runs))
    outcomes: dict[str, Outcome] = defaultdict(Outcome)
    for times, members in groups.items():
        slots, calendar = _grid(np.array(times))
        for measure in (_TIME, _ROWS):
            values = np.array([_series(*member, measure, slots) for member in members])
            enough = len(times) > measure.tuning.min_history
            # To the detector, seconds are times of arrival, of which minutes do not matter.
            verdicts, unit = None, "amount" if measure is _TIME else measure.unit
            if enough:
                marks = [_marks(feedback.get(n.key, []), measure, times, slots) for n, _ in members]
                right, wrong = np.stack(marks, axis=1)
                taught = partial(judge, trusted=right, distrusted=wrong)
                verdicts = taught(values, calendar, measure.tuning, unit=unit, crowded=True)
            for row, (node, _) in enumerate(members):
                if not np.isnan(values[row, -1]):
                    outcomes[node.key] += _outcome(measure, float(values[row, -1]), verdicts, row)
    return outcomes


def _grid(times: NDArray[np.float64]) -> tuple[NDArray[np.intp], Calendar]:
    """Each run's slot in its schedule, so that weekends are known and a rerun shares a slot."""
    gap = float(np.median(np.diff(times))) if len(times) > 1 else 0
    if gap < _STEPS[0] / 2:
        # No schedule: one slot a run, a week apart so that no season is read into them.
        step, slots, start = _WEEK, np.arange(len(times)), 0.0
    else:
        step = int(_STEPS[np.abs(np.log(_STEPS / gap)).argmin()])
        phase = np.angle(np.exp(2j * np.pi * times / step).sum()) / (2 * np.pi)
        slots = np.round(times / step - phase).astype(np.intp)
        first = max(slots[0], slots[-1] - _MOST_SLOTS)
        slots, start = slots - first, (first + np.floor(phase)) * step
    starts = (start + step * np.arange(slots[-1] + 1)).astype("datetime64[s]")
    return slots, Calendar.of(starts, step)


def _marks(
    judged: list[tuple[str, Incident]],
    measure: _Measure,
    times: Sequence[float],
    slots: NDArray[np.intp],
) -> NDArray[np.bool_]:
    """The slots known to be right, and those known to be wrong."""
    marks = np.zeros((2, slots[-1] + 1), bool)
    for kind, incident in judged:
        if any((f.watch, f.metric) == (WATCH, measure.metric) for f in incident.findings):
            opened = bisect(times, incident.opened_at.timestamp())
            # The last run before it was resolved is the one that recovered.
            over = incident.resolved_at
            end = max(bisect(times, over.timestamp()) - 1, opened) if over else None
            runs = slots[max(opened - 1, 0) : end if kind == "real" else opened]
            marks[int(kind == "real"), runs[runs >= 0]] = True
    return marks


def _series(
    node: Node, runs: list[Result], measure: _Measure, slots: NDArray[np.intp]
) -> NDArray[np.float64]:
    values = np.full(slots[-1] + 1, np.nan)
    adds = measure is _ROWS and node.materialized in ("incremental", "snapshot")
    if measure is _TIME or adds or node.materialized == "table":
        for slot, run in zip(slots, runs, strict=True):
            value = run.seconds if measure is _TIME else run.rows
            if slot >= 0 and value is not None:
                values[slot] = value + (np.nan_to_num(values[slot]) if adds else 0)
    return values


def _outcome(measure: _Measure, value: float, verdicts: Verdicts | None, row: int) -> Outcome:
    evaluation = Evaluation(measure.kind, None, measure.metric, "pass", watch=WATCH)
    if verdicts is None or not verdicts.judged[row, -1]:
        evaluation.status = "learning"
        evaluation.reason = f"it needs {measure.tuning.min_history} earlier runs of dbt"
        return Outcome(evaluations=[evaluation])
    expected, lower, upper, score = (float(part[row, -1]) for part in verdicts[:4])
    slight = measure is _TIME and value - expected < _LEAST_SLOWDOWN
    if slight or not verdicts.anomaly[row, -1]:
        return Outcome(evaluations=[evaluation])
    usual = wording.amount(expected, measure.unit)
    if measure is _TIME:
        message = f"dbt took {wording.duration(value)} to build it, against the usual {usual}"
    else:
        wrote = wording.count(value, "row") if value else "no rows"
        message = f"dbt wrote {wrote} in its last run, against the usual {usual}"
    finding = Finding(measure.kind, measure.metric, message, unit=measure.unit, watch=WATCH)
    finding.observed, finding.expected, finding.score = value, expected, score
    finding.lower, finding.upper = max(lower, 0), upper
    finding.strength = finding.severity = "high" if value <= expected / 2 else "medium"
    outcome = Outcome()
    outcome.fail(finding)
    return outcome
