"""Incidents, actions and reviews as lines of text."""

from collections.abc import Mapping, Sequence
from datetime import time
from itertools import groupby

from tidegauge import wording
from tidegauge.lifecycle.reviewing import Review
from tidegauge.render import story
from tidegauge.results import Incident
from tidegauge.store.feedback import Action
from tidegauge.store.outbox import Sent

_DEEDS = {
    "acknowledge": "Acknowledged",
    "mute": "Muted",
    "resolve": "Resolved",
    "accept": "Accepted",
    "false_alarm": "False alarm:",
    "real": "Real:",
    "new_normal": "New normal:",
    "missed": "Missed fault:",
    "reset": "Baseline reset:",
}


def listing(incidents: Sequence[Incident], verdicts: Mapping[int, str] | None = None) -> list[str]:
    mixed = len({incident.environment for incident in incidents}) > 1
    rows = [
        (
            f"#{i.id}",
            i.severity,
            i.table + f" ({i.environment})" * mixed,
            _span(i),
            f"{i.title}{_standing(i, verdicts or {})}",
        )
        for i in incidents
    ]
    return wording.aligned(rows, widest=40)


def account(incident: Incident, done: Sequence[Action], told: Sequence[Sent]) -> list[str]:
    facts: dict[str, Sequence[str]] = {
        "Table": [incident.table],
        "State": [f"{incident.state}{_standing(incident, {})}"],
        "Severity": [incident.severity],
        "When": [_span(incident)],
        "Cause": [f"#{incident.caused_by}" if incident.caused_by else ""],
        "Segment": [story.some(incident.segments)],
        "Findings": [finding.message for finding in incident.findings],
        "Affects": [", ".join(incident.downstream)],
        "Next": [story.advice(incident) or ""],
        "Rows": (incident.lead.sql or "").splitlines(),
        "Alerts": [
            f"{story.instant(one.at)}  {one.destination}: {one.event}, {one.status}"
            + (f". {one.detail}" if one.detail else "")
            for one in reversed(told[:10])
        ],
        "Actions": diary(done),
    }
    return [f"#{incident.id} {incident.title}"] + [
        f"  {'' if n else label:<9}{text}"
        for label, texts in facts.items()
        for n, text in enumerate(texts)
        if text
    ]


def confirmation(done: Sequence[Action]) -> list[str]:
    if not done:
        return ["No open incident matches, so nothing was changed."]
    return [f"{_deed(done)}.", f"To take it back: tidegauge incidents undo {done[0].number}"]


def diary(done: Sequence[Action]) -> list[str]:
    groups = [list(group) for _, group in groupby(done, lambda a: (a.number, bool(a.undone_at)))]
    return [
        f"{group[0].number}. {story.instant(group[0].at)}  {_deed(group)}"
        + (f' "{group[0].note}"' if group[0].note else "")
        + (" (undone)" if group[0].undone_at else "")
        for group in groups
    ]


def report(review: Review) -> list[str]:
    found, judged = len(review.incidents), len(review.verdicts)
    period = f"from {story.day(review.since)} to {story.day(review.until)}"
    lines = [f"{wording.count(found, 'incident')} {period}."]
    lines += listing(review.incidents, review.verdicts)
    lines += [_deed([action]) for action in review.missed]
    missed = wording.count(len(review.missed), "missed fault")
    lines += [
        "",
        f"Precision: {_share(review.precision)}, from feedback on {judged:,} of {found:,}.",
        f"Recall: {_share(review.recall)}, with {missed} recorded.",
    ]
    if judged < found:
        lines.append("To judge one: tidegauge incidents feedback real|false-alarm|new-normal ID")
    if review.noisiest:
        lines += ["", "Noisiest monitors:"]
    return lines + [
        f"  {one.table}, {one.monitor}: {wording.count(one.incidents, 'incident')}, "
        + wording.count(one.false_alarms, "false alarm")
        for one in review.noisiest
    ]


def _share(share: float | None) -> str:
    return "unknown" if share is None else wording.percent(share)


def _deed(done: Sequence[Action]) -> str:
    ids = story.some((f"#{action.incident_id}" for action in done if action.incident_id), 10)
    details = story.some(dict.fromkeys(action.detail for action in done if action.detail), 3)
    parts = (ids, details) if done[0].incident_id else (details, ids and f"which resolved {ids}")
    return f"{_DEEDS[done[0].kind]} {', '.join(filter(None, parts))}"


def _span(incident: Incident) -> str:
    hourly = any(at and at.time() != time() for at in (incident.since, incident.bucket))
    return story.span(incident, "hour" if hourly else "day")


def _standing(incident: Incident, verdicts: Mapping[int, str]) -> str:
    is_open, until = incident.state == "open", incident.muted_until
    marks = [
        incident.resolution,
        verdicts.get(incident.id, "").replace("_", " "),
        "acknowledged" if is_open and incident.acknowledged_at else None,
        f"muted until {story.instant(until)}" if is_open and until else None,
    ]
    shown = ", ".join(dict.fromkeys(filter(None, marks)))
    return f" ({shown})" if shown else ""
