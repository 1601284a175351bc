"""Decides which findings share a cause."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from tidegauge.checks.outcome import Episode
from tidegauge.measure.metrics import METRICS, rank, stem
from tidegauge.results import SEVERITIES, Finding, FindingKey, Incident, Segment

_KINDS = ("history", "freshness", "schema", "volume", "segment", "column", "metric", "rule")


def leading(finding: Finding) -> tuple[object, ...]:
    """Orders findings so that the one nearest the cause comes first."""
    kind = _KINDS.index(finding.kind)
    if finding.metric == "empty":
        kind = -1
    elif (finding.metric == "duplicate_rate" and finding.column is None) or _vanished(finding):
        kind = _KINDS.index("volume")
    severity = -SEVERITIES.index(finding.severity)
    order = (
        -2
        if _vanished(finding) or (finding.kind == "volume" and finding.unit == "rate")
        else rank(finding.metric)
    )
    return kind, severity, order, -(finding.rows or 0) if finding.segment else 0


def _vanished(finding: Finding) -> bool:
    return finding.segment is not None and finding.observed == 0 and finding.kind != "rule"


@dataclass(eq=False)
class Case:
    """An incident while findings are gathered into it."""

    incident: Incident | None = None
    episodes: list[Episode] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    first: int | None = None
    last: int | None = None
    _findings: dict[FindingKey, Finding] = field(default_factory=dict)

    @classmethod
    def of(cls, incident: Incident) -> Case:
        case = cls(incident, segments=incident.segments)
        case._findings = {finding.key: finding for finding in incident.findings}
        starts = [finding.start for finding in incident.findings if finding.start is not None]
        case.first, case.last = min(starts, default=None), max(starts, default=None)
        return case

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    @property
    def ongoing(self) -> bool:
        return any(episode.ongoing for episode in self.episodes)

    @property
    def news(self) -> bool:
        return any(episode.news for episode in self.episodes)

    @property
    def weight(self) -> tuple[int, int, float]:
        return max(finding.weight for finding in self.findings)

    def ordered(self) -> list[Finding]:
        return sorted(self.findings, key=leading)

    def add(self, episode: Episode) -> None:
        """Keeps one finding for each key: the latest while it lasts, and afterwards the worst."""
        findings, key = episode.findings, episode.findings[0].key
        best = findings[-1] if episode.ongoing else max(findings, key=lambda f: f.weight)
        rival = any(
            e.findings[0].key == key and e.ongoing >= episode.ongoing for e in self.episodes
        )
        if not rival or best.weight > self._findings[key].weight:
            self._findings[key] = best
        self.episodes.append(episode)
        if (first := findings[0].start) is not None and (last := findings[-1].start) is not None:
            self.first = first if self.first is None else min(self.first, first)
            self.last = last if self.last is None else max(self.last, last)


def belongs(episode: Episode, case: Case, newest_row: datetime | None) -> bool:
    new = episode.findings[0]
    if new.start is None or case.last is None:
        return any(_share_a_cause(new, old, case, newest_row) for old in case.findings)
    if case.last < episode.follows:
        return False
    together = [e for e in case.episodes if e.findings[0].start == new.start]
    return any(_continues(new, old, case) for old in case.findings) or any(
        _coincide(episode, other) for other in together
    )


def _lost_rows(finding: Finding) -> bool:
    counted = finding.kind in ("volume", "rule") and finding.metric in ("row_count", "row_growth")
    return counted and (finding.observed or 0) < (finding.expected or finding.lower or 0)


def _share_a_cause(new: Finding, old: Finding, case: Case, newest_row: datetime | None) -> bool:
    """Where at least one of the two belongs to no bucket."""
    if old.start is not None and not case.ongoing and case.incident is None:
        return False
    for one, other in ((new, old), (old, new)):
        if one.metric == "empty" and (
            other.kind in ("freshness", "history", "volume") or other.metric == "row_count"
        ):
            return True
        if one.kind == "freshness" and _lost_rows(other) and other.bucket:
            # Only a stoppage's own buckets, which is all of them once it has been seen.
            since = case.incident.since if case.incident and one is old else newest_row
            return since is None or other.bucket.date() >= since.date()
        if one.kind == "history" and other.kind != "freshness":
            rebuilt = one.column in (None, other.column) or other.kind == "history"
            return rebuilt and (other.start is None or _is_recent(other, newest_row))
    if new.kind == old.kind == "schema":
        return case.incident is None
    return new.column is not None and new.column == old.column and _is_recent(new, newest_row)


def _is_recent(finding: Finding, newest_row: datetime | None) -> bool:
    return not (finding.bucket and newest_row) or (newest_row - finding.bucket).days <= 2


def _continues(new: Finding, old: Finding, case: Case) -> bool:
    """One column, or the number of rows, in the same or the next bucket."""
    if old.start is None:
        return old.kind in ("freshness", "history") and _share_a_cause(new, old, case, None)
    counts = ("row_count", "row_growth", "duplicate_rate")
    if new.column is None or old.column is None:
        return all(f.metric in counts and f.kind != "column" for f in (new, old))
    return new.column == old.column


def _coincide(one: Episode, other: Episode) -> bool:
    """Two series that went wrong in the same bucket."""
    first, second = one.findings[0], other.findings[0]
    for cause, effect in ((first, second), (second, first)):
        rows_changed = cause.metric in ("row_count", "row_growth") or _vanished(cause)
        if rows_changed and not _is_defect(effect):
            return True
        if cause.column is None and cause.metric == "duplicate_rate":
            return (
                stem(effect.metric) in ("duplicate_rate", "distinct_count")
                or effect.kind == "metric"
            )
    alike = first.metric == second.metric and first.rows and second.rows
    same_rows = alike and abs((first.rows or 0) - (second.rows or 0)) <= 0.05 * alike + 2
    return bool(same_rows) or _move_together(one, other)


def _is_defect(finding: Finding) -> bool:
    metric = METRICS.get(stem(finding.metric)) if finding.kind != "metric" else None
    if finding.kind == "rule" and finding.metric != "row_count":
        return True
    if metric and metric.unit == "amount" and finding.observed and finding.expected:
        return not 0.2 < finding.observed / finding.expected < 5
    return metric is not None and metric.defect not in (None, "rare values", "repeats")


def _move_together(one: Episode, other: Episode) -> bool:
    """Whether the two series' everyday errors are alike, as those of related columns are."""
    if one.trace is None or other.trace is None or len(one.trace) != len(other.trace):
        return False
    both = np.isfinite(one.trace) & np.isfinite(other.trace)
    a, b = one.trace[both], other.trace[both]
    if len(a) < 14 or not a.std() or not b.std():
        return False
    return bool(abs(np.corrcoef(a, b)[0, 1]) > max(0.4, 3.5 / np.sqrt(len(a))))
