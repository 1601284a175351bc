"""The words of each message."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from urllib.parse import quote

from tidegauge import wording
from tidegauge.alerts.message import Event, Message, cut
from tidegauge.alerts.problems import Problem
from tidegauge.config.alerts import AlertSettings
from tidegauge.render import story
from tidegauge.results import (
    RECOVERED,
    SEVERITIES,
    UNWATCHED,
    Finding,
    Incident,
    TableResult,
    plain,
)

SHOWN_FINDINGS = 5
KEPT_ITEMS = 100
MOST_MENTIONS = 20
_LABELS = {"worse": "Worse", "reminder": "Still open", "resolved": "Resolved"}
_BRIEF = ("id", "table", "title", "severity", "state", "since", "bucket", "segments", "error")


@dataclass(frozen=True)
class Composer:
    settings: AlertSettings
    environment: str
    now: datetime

    def about(self, problem: Problem, event: Event) -> Message:
        table, incident, ownership = problem.table, problem.incident, problem.ownership
        if incident:
            title, data = incident.title, _data(incident)
            facts = _facts(incident, table)
            lines = [_line(finding) for finding in _findings(incident)[1:]]
        else:
            title, lines = "Could not be checked", []
            facts = {"Error": problem.error}
            data = {"id": None, "table": table.name, "title": title, "severity": problem.severity}
            data |= {"state": "open" if problem.is_open else "resolved", "findings": []}
            data |= {"error": problem.error or None}
        if event == "resolved":  # Figures of the fault would read as if they still held.
            was = facts.get("Finding")
            facts, lines = {"Was": was, "Period": facts.get("Period")}, []
        links = self.links(incident) | _links(Runbook=ownership.runbook)
        everything = {
            "Outcome": event == "resolved" and _outcome(problem),
            "Table": table.name,
            **facts,
            "Severity": event != "resolved" and problem.severity,
            "Owner": story.some(ownership.owners, 10),
            "Subscribers": story.some(ownership.subscribers, 10),
            "Tags": story.some(ownership.tags, 10),
            "Description": ownership.description,
            "Environment": self.environment != "default" and self.environment,
            "Runbook": "Runbook" not in links and ownership.runbook,
            "Next step": event != "resolved" and _next_step(incident),
            "Incident": incident and incident.id and f"#{incident.id}",
        }
        people = ownership.owners + ownership.subscribers if event != "resolved" else []
        data |= {"environment": self.environment, "ownership": plain(ownership), "links": links}
        return Message(
            event,
            _LABELS.get(event, problem.severity.capitalize()),
            f"{cut(table.name, 80)}: {title}",
            self.now.isoformat(),
            problem.severity,
            table.name,
            incident.id if incident else None,
            {name: text for name, text in everything.items() if isinstance(text, str) and text},
            lines,
            links=links,
            mentions=list(dict.fromkeys(people))[:MOST_MENTIONS],
            data=data,
        ).shortened(SHOWN_FINDINGS)

    def passed(self, tables: Sequence[TableResult]) -> Message:
        about = story.tally(table.status for table in tables)
        names = [table.name for table in tables]
        data = {"status": "pass", "environment": self.environment, "tables": names}
        return Message(
            "passed", "Passed", about, self.now.isoformat(), links=self.links(), data=data
        )

    def digest(self, problems: Sequence[Problem]) -> Message:
        messages = [self.about(p, "opened" if p.is_open else "resolved") for p in problems]
        return replace(self.summary(messages), event="digest", label="Daily digest", mentions=[])

    def summary(self, messages: Sequence[Message]) -> Message:
        """Many messages as one, the worst first."""
        ordered = sorted(messages, key=_weight, reverse=True)
        tables = {message.table for message in ordered}
        events = {message.event for message in ordered}
        where = ordered[0].table if len(tables) == 1 else wording.count(len(tables), "table")
        severities = Counter(m.severity for m in ordered if m.event != "resolved")
        counts = [f"{severities[s]:,} {s}" for s in reversed(SEVERITIES) if severities[s]]
        if resolved := len(ordered) - severities.total():
            counts.append(f"{resolved:,} resolved")
        one_story = len(tables) == len(events) == 1
        data = (ordered[0].data if one_story else {"environment": self.environment}) | {
            "count": len(ordered),
            "incidents": [_brief(message) for message in ordered[:KEPT_ITEMS]],
            "incidents_left_out": len(ordered[KEPT_ITEMS:]),
        }
        people = dict.fromkeys(person for message in ordered for person in message.mentions)
        return Message(
            ordered[0].event if one_story or events == {"resolved"} else "digest",
            ordered[0].label,
            f"{wording.count(len(ordered), 'incident')} in {where}",
            ordered[0].time,
            ordered[0].severity,
            ordered[0].table if len(tables) == 1 else None,
            facts={"Incidents": ", ".join(counts), "All of them": "tidegauge incidents list"}
            | ({} if self.environment == "default" else {"Environment": self.environment}),
            lines=[_entry(message) for message in ordered],
            links=self.links(),
            mentions=list(people)[:MOST_MENTIONS],
            data=data,
        ).shortened(15, 300)

    def links(self, incident: Incident | None = None) -> dict[str, str]:
        app, report = self.settings.app_url, self.settings.report_url
        if app:
            page = f"/incidents/{incident.id}" if incident else "/incidents"
            return _links(Open=app.rstrip("/") + page)
        return _links(Report=report and report + (f"#incident-{incident.id}" if incident else ""))


def _links(**urls: str | None) -> dict[str, str]:
    """Web addresses only, without the characters that end a link in Slack or Jira."""
    return {
        name: quote(url.strip(), safe=":/?#@!$&'()*+,;=%", errors="replace")
        for name, url in urls.items()
        if url and url.startswith(("https://", "http://")) and len(url) <= 2000
    }


def _findings(incident: Incident) -> list[Finding]:
    findings = story.distinct_findings(incident)
    return findings[:1] + sorted(findings[1:], key=lambda finding: finding.weight, reverse=True)


def _line(finding: Finding) -> str:
    unnamed = finding.segment and str(finding.segment) not in finding.message
    return f"{finding.segment}: {finding.message}" if unnamed else finding.message


def _facts(incident: Incident, table: TableResult) -> dict[str, Any]:
    lead, findings = incident.lead, story.distinct_findings(incident)
    segments = {finding.segment for finding in findings if finding.segment}
    count = f"{len(findings):,}" + (f", in {len(segments):,} segments" if len(segments) > 1 else "")
    return {
        "Finding": lead.message != incident.title and _line(lead),
        "Column": lead.column,
        "Period": _period(incident, table),
        "Value": _value(lead),
        "Deviation": _deviation(lead),
        "Rows affected": lead.rows is not None and f"{lead.rows:,}",
        "Segment": story.some(incident.segments, 3) or str(lead.segment or ""),
        "Sample": lead.samples and json.dumps(plain(lead.samples[:3]), ensure_ascii=False),
        "Findings": len(findings) > 1 and count,
        "Downstream": story.some(incident.downstream),
        "Owners downstream": story.some(incident.owners),
    }


def _period(incident: Incident, table: TableResult) -> str | None:
    if not (bucket := incident.lead.bucket or incident.since):
        return None
    every = table.every or "day"
    period = wording.period(bucket, every)
    if incident.since and incident.since < bucket:
        period += f", wrong since {wording.period(incident.since, every)}"
    return period + ("" if table.timezone == "UTC" else f" ({table.timezone})")


def _value(finding: Finding) -> str | None:
    bounds = finding.lower, finding.upper, finding.expected
    if finding.observed is None or (finding.observed == finding.rows and bounds == (None,) * 3):
        return None
    observed, lower, upper, expected = (
        None if plain(value) is None else wording.amount(value, finding.unit)
        for value in (finding.observed, *bounds)
    )
    if lower and upper:
        expected = lower if lower == upper else f"{lower} to {upper}"
    elif lower or upper:
        expected = f"at least {lower}" if lower else f"at most {upper}"
    return f"{observed}, expected {expected}" if observed and expected else observed


def _deviation(finding: Finding) -> str:
    observed, expected, score = plain([finding.observed, finding.expected, finding.score])
    parts = []
    if observed is not None and expected and finding.unit not in ("rate", "seconds"):
        change = (observed - expected) / abs(expected)
        parts.append(f"{wording.percent(abs(change))} {'above' if change > 0 else 'below'}")
    if score:
        parts.append(f"{wording.count(round(abs(score), 1), 'deviation')} from the expected value")
    return ", ".join(parts)


def _next_step(incident: Incident | None) -> str:
    if incident is None:
        return "Mend the cause. Until then, a fault in this data would go unseen."
    return story.advice(incident) or f"Run: tidegauge incidents show {incident.id}"


def _outcome(problem: Problem) -> str:
    if problem.incident:
        return problem.incident.resolution or RECOVERED
    return "the check runs again" if problem.checked else UNWATCHED


def _data(incident: Incident) -> dict[str, Any]:
    findings = _findings(incident)
    data: dict[str, Any] = plain(replace(incident, findings=findings[:KEPT_ITEMS]))
    return data | {"findings_left_out": len(findings[KEPT_ITEMS:])}


def _weight(message: Message) -> tuple[Any, ...]:
    scores = (abs(finding["score"] or 0) for finding in message.data["findings"])
    return *message.weight, max(scores, default=0)


def _entry(message: Message) -> str:
    detail = message.facts.get("Finding") or message.facts.get("Error")
    number = f" (#{message.incident})" if message.incident else ""
    return f"{message.title}{f'. {detail}' if detail else ''}{number}"


def _brief(message: Message) -> dict[str, Any]:
    leads = [
        {key: finding[key] for key in ("kind", "column", "metric", "severity", "message")}
        for finding in message.data["findings"][:1]
    ]
    known = {key: message.data[key] for key in _BRIEF if key in message.data}
    return known | {"reason": message.event, "findings": leads}
