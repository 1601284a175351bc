"""Follows a fault down the lineage, so that it is one incident at the table where it began."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from tidegauge.config.project import matches
from tidegauge.config.values import seconds_in
from tidegauge.errors import TidegaugeError
from tidegauge.results import BUILD, SEVERITIES, Finding, Incident, Run, TableResult

ROWS = ""
"""In place of a column's name: which rows there are."""

# Losing or gaining rows moves most statistics, but puts no bad values into a column.
_BAD_VALUES = ("null_", "missing_", "blank_", "placeholder_", "negative_", "nonfinite_")

Reads = Mapping[str, set[tuple[str, str]]]
"""For each column of a table, and for ROWS, the (parent, column) pairs that decide it.

Names of columns are case-folded.
"""


@dataclass
class Lineage:
    parents: dict[str, list[str]]
    owners: dict[str, list[str]] = field(default_factory=dict)
    exposures: dict[str, set[str]] = field(default_factory=dict)
    """With the columns that each says it uses, if any."""
    reads: Callable[[str, Mapping[str, list[str]]], Reads | None] = lambda table, columns: None
    """Given a table and the known columns of all tables. None if that cannot be worked out."""

    @classmethod
    def of(cls, run: Run) -> Lineage:
        """From the tables' `upstream` settings."""
        return cls({}).including(run)

    def including(self, run: Run) -> Lineage:
        tables = {table.name: table for table in run.tables}
        parents, owners = dict(self.parents), dict(self.owners)
        for name, table in tables.items():
            named = [
                other
                for pattern in table.upstream
                for other in (
                    [pattern]
                    if pattern in tables or pattern in parents
                    else [other for other in tables if matches(other, pattern)] or [pattern]
                )
                if other != name
            ]
            parents[name] = list(dict.fromkeys([*parents.get(name, []), *named]))
            owners[name] = table.ownership.owners or owners.get(name, [])
        return Lineage(parents, owners, self.exposures, self.reads)


class _Taint(NamedTuple):
    """What a fault has reached in one table."""

    columns: frozenset[str]
    rows: bool = False
    anything: bool = False
    """The columns could not be followed here, so any of them may be touched."""

    def explains(self, finding: Finding, fault: Incident) -> bool:
        if finding.metric == BUILD:
            return any(cause.kind == "schema" or cause.metric == BUILD for cause in fault.findings)
        if finding.metric == "run_time":
            return self.rows
        column = (finding.column or ROWS).casefold()
        if column in self.columns:
            return True
        if self.anything and any(_alike(finding, cause) for cause in fault.findings):
            return True
        if finding.kind == "freshness":
            return self.rows and any(map(_is_about_rows, fault.findings))
        if finding.kind in ("schema", "history") or finding.metric.startswith(_BAD_VALUES):
            return False
        return self.rows and (finding.kind != "rule" or finding.bucket is not None)


def _alike(finding: Finding, cause: Finding) -> bool:
    """Without the SQL, only the same symptom in a column of the same name is the same fault."""
    same_column = (finding.column or "").casefold() == (cause.column or "").casefold()
    same_check = finding.kind == cause.kind and (
        finding.kind != "rule" or finding.metric == cause.metric
    )
    return same_column and (finding.column is not None or same_check)


def _is_about_rows(finding: Finding) -> bool:
    return finding.kind in ("volume", "freshness", "segment") or finding.metric in (
        BUILD,
        "row_count",
        "duplicate_rate",
    )


def link(run: Run, lineage: Lineage | None = None) -> list[Incident]:
    """Sets `caused_by`, `downstream` and `owners`, and returns the incidents that changed."""
    if not any(table.incidents for table in run.tables):
        return []
    graph = _Graph(run, (lineage or Lineage({})).including(run))
    incidents = [incident for table in graph.tables for incident in table.incidents]
    before = [_links(incident) for incident in incidents]
    present = {incident.id for incident in incidents}
    roots: list[tuple[Incident, dict[str, _Taint]]] = []
    for table in graph.tables:
        above = [(root, reach[table.name]) for root, reach in roots if table.name in reach]
        for incident in table.incidents:
            if incident.state == "resolved" and not incident.historical:
                continue  # It ends as it was told.
            if incident.caused_by and incident.caused_by not in present and graph.partial(table):
                continue  # Its cause was not checked this time.
            root = _cause(incident, table, above)
            incident.caused_by = root.id if root else None
            incident.downstream, incident.owners = [], []
            if root:
                root.severity = max(root.severity, incident.severity, key=SEVERITIES.index)
                theirs = (o for f in incident.findings if f.ownership for o in f.ownership.owners)
                root.owners = list(dict.fromkeys([*root.owners, *theirs]))
            elif reach := graph.spread(incident, table.name):
                roots.append((incident, reach))
                incident.downstream = sorted(reach, key=lambda name: name in graph.exposures)
                owners = (owner for name in reach for owner in graph.owners.get(name, []))
                incident.owners = list(dict.fromkeys(owners))
    return [i for i, links in zip(incidents, before, strict=True) if _links(i) != links]


def _links(incident: Incident) -> tuple[object, ...]:
    return incident.caused_by, incident.downstream, incident.owners, incident.severity


def _cause(
    incident: Incident, table: TableResult, above: list[tuple[Incident, _Taint]]
) -> Incident | None:
    """The root of the leading finding, provided that every finding has one."""
    slack = timedelta(seconds=max(seconds_in(table.every or "day"), 86400))
    candidates = [(root, taint) for root, taint in above if _overlap(incident, root, slack)]
    causes = [
        next((root for root, taint in candidates if taint.explains(finding, root)), None)
        for finding in incident.findings
    ]
    return causes[0] if causes and all(causes) else None


def _overlap(echo: Incident, root: Incident, slack: timedelta) -> bool:
    if echo.state != root.state:
        return False
    if echo.since is None or root.since is None:
        return echo.state == "open"
    ended = root.state == "resolved" and echo.since > (root.bucket or root.since) + slack
    return echo.since >= root.since - slack and not ended


class _Graph:
    def __init__(self, run: Run, lineage: Lineage) -> None:
        self.parents, self.owners = lineage.parents, lineage.owners
        self.exposures, self._read = lineage.exposures, lineage.reads
        try:
            order = TopologicalSorter(self.parents).static_order()
            self.rank = {name: rank for rank, name in enumerate(order)}
        except CycleError as error:
            circle = " → ".join(error.args[1])
            raise TidegaugeError(f"`upstream` goes in a circle: {circle}. Remove a step.") from None
        self.tables = sorted(run.tables, key=lambda table: self.rank[table.name])
        self.checked = {table.name for table in run.tables}
        self.columns = {t.name: [c.name for c in t.columns] for t in run.tables if t.columns}
        self.children: dict[str, list[str]] = defaultdict(list)
        for name, parents in self.parents.items():
            for parent in parents:
                self.children[parent].append(name)

    def partial(self, table: TableResult) -> bool:
        return not self.checked.issuperset(_closure(table.name, self.parents))

    def spread(self, incident: Incident, origin: str) -> dict[str, _Taint]:
        """The tables and exposures that an incident reaches, parents first."""
        findings = [finding for finding in incident.findings if finding.metric != "run_time"]
        columns = frozenset(f.column.casefold().split(".")[0] for f in findings if f.column)
        rows = any(map(_is_about_rows, findings))
        vague = any(not finding.column and not _is_about_rows(finding) for finding in findings)
        reach = {origin: _Taint(columns, rows, vague)}
        for name in sorted(_closure(origin, self.children), key=self.rank.__getitem__):
            sources = {parent: reach[parent] for parent in self.parents[name] if parent in reach}
            if sources and any(taint := self._inherit(name, sources)):
                reach[name] = taint
        del reach[origin]
        return reach

    def _inherit(self, name: str, sources: dict[str, _Taint]) -> _Taint:
        rows = any(taint.rows for taint in sources.values())
        anything = any(taint.anything for taint in sources.values())
        touched = {(parent, column) for parent, t in sources.items() for column in t.columns}
        if used := self.exposures.get(name):
            return _Taint(frozenset(used & {column for _, column in touched}), rows, anything)
        if not touched or (reads := self._read(name, self.columns)) is None:
            return _Taint(frozenset(), rows, anything or bool(touched))
        columns = frozenset(column for column, inputs in reads.items() if inputs & touched)
        return _Taint(columns - {ROWS}, rows or ROWS in columns, anything)


def _closure(start: str, edges: Mapping[str, Iterable[str]]) -> set[str]:
    reached: set[str] = set()
    edge = {start}
    while edge := {other for name in edge for other in edges.get(name, ())} - reached:
        reached |= edge
    return reached
