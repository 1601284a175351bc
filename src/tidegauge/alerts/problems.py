"""What people are alerted to: an incident, or a check that could not run."""

from dataclasses import dataclass, replace
from functools import cached_property

from tidegauge.errors import redact
from tidegauge.render import story
from tidegauge.results import BUILD, Finding, Incident, Ownership, Run, Severity, TableResult


@dataclass
class Problem:
    table: TableResult
    incident: Incident | None = None
    """None for the table's own check, which is a problem while it cannot run."""
    whole_run: bool = False
    """The run stopped before any table was checked, and `table` stands for its source."""
    checked: bool = True
    """This run looked at its table. Of the others, only a resolution is told."""
    key: str = ""
    """The subject of a source, which must outlast a change of its address."""

    @property
    def subject(self) -> str:
        if self.incident:
            return f"incident:{self.incident.id}"
        return self.key or f"table:{self.table.name}"

    @property
    def is_open(self) -> bool:
        return self.incident.state == "open" if self.incident else self.table.status == "error"

    @property
    def severity(self) -> Severity:
        return self.incident.severity if self.incident else "high"

    @property
    def extent(self) -> float:
        """The share of rows that are lost or wrong, where a finding tells."""
        return max(map(_extent, self.incident.findings if self.incident else ()), default=0)

    @property
    def kinds(self) -> set[str]:
        if not self.incident:
            return {"error"}
        kinds: set[str] = {finding.kind for finding in self.incident.findings}
        return kinds | {"error"} if _stops_checks(self.incident) else kinds

    @property
    def error(self) -> str:
        if not self.is_open:
            return ""
        return redact(self.table.error or "; ".join(story.unevaluated(self.table)[:1]))

    @cached_property
    def ownership(self) -> Ownership:
        """The table's, under whatever the failing tests say themselves."""
        result = self.table.ownership
        for finding in reversed(self.incident.findings if self.incident else []):
            if own := finding.ownership:
                result = replace(
                    result,
                    owners=list(dict.fromkeys(result.owners + own.owners)),
                    subscribers=list(dict.fromkeys(result.subscribers + own.subscribers)),
                    tags=list(dict.fromkeys(result.tags + own.tags)),
                    description=own.description or result.description,
                    runbook=own.runbook or result.runbook,
                    channel=own.channel or result.channel,
                    remind=own.remind or result.remind,
                )
        return result


def _extent(finding: Finding) -> float:
    if finding.kind == "freshness":
        return 1
    if finding.observed is None or finding.expected is None:
        return 0
    if finding.kind == "volume" and finding.metric == "row_count" and finding.expected:
        return 1 - finding.observed / finding.expected
    return abs(finding.observed - finding.expected) if finding.unit == "rate" else 0


def _stops_checks(incident: Incident) -> bool:
    return any(finding.metric in (BUILD, "table_removed") for finding in incident.findings)


def checks_of(run: Run) -> list[Problem]:
    """One for each table, unless an incident already tells why the table is not there."""
    absent = {
        name
        for table in run.tables
        for incident in table.open_incidents
        if _stops_checks(incident)
        for name in (table.name, *incident.downstream)
    }
    return [Problem(t) for t in run.tables if not (t.error and not t.columns and t.name in absent)]
