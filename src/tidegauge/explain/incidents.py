"""Follows incidents from run to run: which findings join them, which open one, which are over."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from tidegauge import wording
from tidegauge.checks.outcome import Episode, Outcome
from tidegauge.checks.schema import ADDED
from tidegauge.explain.grouping import Case, belongs, leading
from tidegauge.measure.memory import Memory
from tidegauge.measure.metrics import METRICS, stem
from tidegauge.results import (
    NOTED,
    RECOVERED,
    SEVERITIES,
    UNWATCHED,
    Finding,
    FindingKey,
    Incident,
    Segment,
)

_PAST_CAUSES = 5
"""How many past incidents of a first run are worth a query for their cause."""
_MOST_FINDINGS = 200


@dataclass
class Follower:
    table: str
    memory: Memory
    now: datetime
    blame: Callable[[list[Finding], bool], list[Segment]]
    """The causing segments of some findings. The flag allows a query."""
    first_watches: set[str] = field(default_factory=set)
    newest_row: datetime | None = None
    partial: bool = False
    """Only some columns were checked, so the others' incidents stand."""

    def follow(self, outcome: Outcome) -> list[Incident]:
        """The open incidents and those that this run resolved. New ones have the id 0."""
        cases = [Case.of(incident) for incident in self.memory.incidents]
        holders = {finding.key: case for case in cases for finding in case.findings}
        waived = {(f.key, f.start) for i in self.memory.dismissed for f in i.findings if f.start}
        timeless = [
            Episode([finding], 0, ongoing=True, news=True, harmful=True)
            for finding in outcome.findings
            if finding.start is None
            or not any(finding is f for e in outcome.episodes for f in e.findings)
        ]
        for episode in sorted(timeless + outcome.episodes, key=self._order):
            last = episode.findings[-1]
            holder = holders.get(last.key)
            if holder and (episode.ongoing or episode.news):
                holder.add(episode)
            elif episode.news and (last.key, last.start) not in waived:
                related = (c for c in reversed(cases) if belongs(episode, c, self.newest_row))
                if (case := next(related, None)) is None:
                    cases.append(case := Case())
                case.add(episode)
        self._find_causes(cases)
        held = {e.key for e in outcome.evaluations if e.status in ("skipped", "error")}
        evaluated = {e.key: e.status for e in outcome.evaluations}
        incidents = [self._settle(case, held, evaluated) for case in _merge_by_cause(cases)]
        return sorted(incidents, key=_worst_first)

    @staticmethod
    def _order(episode: Episode) -> tuple[object, ...]:
        first = episode.findings[0]
        return first.start or 0, leading(first)

    def _find_causes(self, cases: list[Case]) -> None:
        changed = [case for case in cases if case.news and not case.segments]
        past = sorted((c for c in changed if not c.ongoing), key=lambda c: c.weight, reverse=True)
        for case in changed:
            case.segments = self.blame(case.ordered(), case not in past[_PAST_CAUSES:])

    def _settle(
        self, case: Case, held: set[FindingKey], evaluated: Mapping[FindingKey, str]
    ) -> Incident:
        findings = case.ordered()[:_MOST_FINDINGS]
        if case.ongoing:
            # A table that is fresh again must not lead with its stoppage.
            findings.sort(key=lambda f: f.start is None and evaluated.get(f.key) == "pass")
        incident = case.incident or Incident(0, self.table, "", "low", [], self.now)
        incident.findings, incident.segments = findings, case.segments
        # It keeps its peak as a fault fades, but follows the settings when those are changed.
        is_set = findings[0].kind == "rule" or findings[0].severity != findings[0].strength
        peak = [] if is_set and case.ongoing else [incident.severity]
        incident.severity = max(peak + [f.severity for f in findings], key=SEVERITIES.index)
        if case.episodes:
            incident.title = _title(findings)
        stale = self.newest_row if findings[0].kind == "freshness" else None
        buckets = [f.bucket for e in case.episodes for f in e.findings if f.bucket]
        buckets += [bucket for bucket in (incident.bucket,) if bucket]
        incident.since = min([*buckets, *filter(None, (incident.since, stale))], default=None)
        incident.bucket = max(buckets, default=None)
        keys = {finding.key for finding in findings}
        unknown = {key._replace(segment=None) for key in keys} | keys
        unjudged = case.incident and (unknown & held or (self.partial and keys - evaluated.keys()))
        if not case.ongoing and not unjudged:
            incident.state, incident.resolved_at = "resolved", self.now
            gone = _unwatched(keys, evaluated)
            noted = all(f.metric == ADDED or (f.expected == 0 and f.segment) for f in findings)
            incident.resolution = NOTED if noted else UNWATCHED if gone else RECOVERED
            incident.historical = not case.incident and findings[0].watch in self.first_watches
        return incident


def _unwatched(keys: set[FindingKey], evaluated: Iterable[FindingKey]) -> bool:
    """Whether the checks behind all of these were taken out of the settings."""
    checked = {key._replace(segment=None) for key in evaluated}
    watches, columns = {key.watch for key in checked}, {key.column for key in checked}

    def is_gone(key: FindingKey) -> bool:
        if key.watch and key.watch not in watches:
            return True
        if key.kind == "column":
            return stem(key.metric) in METRICS and key.column not in columns
        return (
            key.kind in ("rule", "metric", "segment") and key._replace(segment=None) not in checked
        )

    return all(map(is_gone, keys))


def _merge_by_cause(cases: list[Case]) -> list[Case]:
    """New cases that start together and blame one segment are one incident."""
    kept: list[Case] = []
    for case in cases:
        same = (k for k in kept if k.first == case.first and k.segments[:1] == case.segments[:1])
        if case.incident is None and case.segments and (twin := next(same, None)):
            for episode in case.episodes:
                twin.add(episode)
        else:
            kept.append(case)
    return kept


def _title(findings: list[Finding]) -> str:
    lead = findings[0]
    title = lead.summary or lead.message
    successors = (f.segment for f in findings if f.column == lead.column and f.expected == 0)
    if lead.segment and lead.observed == 0 and (new := next(successors, None)):
        return f"{lead.segment} gave way to {wording.label(new.value)}"
    others = {f.column for f in findings if f.column != lead.column and f.metric == lead.metric}
    if (
        lead.kind == "segment"
        and (count := len({f.segment for f in findings if f.kind == "segment"})) > 1
    ):
        return f"{title}; {count} segments are affected"
    if lead.column and others and lead.segment is None:
        return f"{title}, and {wording.count(len(others), 'more column')} alike"
    return title


def _worst_first(incident: Incident) -> tuple[object, ...]:
    moment = incident.bucket.toordinal() if incident.bucket else 10**7
    return (
        incident.state != "open",
        -SEVERITIES.index(incident.severity),
        -moment,
        leading(incident.lead),
    )
