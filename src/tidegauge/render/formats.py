"""A run as JSON, JUnit XML or Markdown."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

from tidegauge import wording
from tidegauge.render import story
from tidegauge.results import Finding, Incident, Run, TableResult

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )")
# GitHub turns these into mentions and links, whatever is escaped; a word joiner stops it.
_AUTOLINK = re.compile(r"@|:(?=//)|(?<=www)\.")
_SIGNS = {"error": "❗", "fail": "❌", "warn": "⚠️", "learning": "⏳", "pass": "✅"}
_MARKDOWN_INCIDENTS = 30
_MARKDOWN_TABLES = 100


def as_json(run: Run) -> str:
    return json.dumps(run.to_dict(), indent=2, allow_nan=False)


def as_junit(run: Run) -> str:
    """A suite for each table and a case for each check. A warning is output, not a failure."""
    root = ElementTree.Element("testsuites", name="tidegauge")
    for table in run.tables:
        suite = _element(root, "testsuite", name=table.name)
        suite.set("timestamp", f"{run.as_of:%Y-%m-%dT%H:%M:%S}")
        for name, outcome, text in _cases(table):
            case = _element(suite, "testcase", classname=table.name, name=name)
            if outcome:
                detail = _element(case, outcome)
                detail.text = "\n".join(map(wording.printable, text.split("\n")))
                if outcome != "system-out":
                    detail.set("message", detail.text.partition("\n")[0])
    for parent in (root, *root):
        tags = Counter(element.tag for element in parent.iter())
        totals = {"tests": "testcase", "failures": "failure", "errors": "error"}
        for total, tag in (totals | {"skipped": "skipped"}).items():
            parent.set(total, str(tags[tag]))
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True), "ascii")


def _element(parent: ElementTree.Element, tag: str, **texts: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {k: wording.printable(v) for k, v in texts.items()})


def _cases(table: TableResult) -> list[tuple[str, str | None, str]]:
    """Name, JUnit outcome and text. There is a failure exactly when the table's data failed."""
    bad = "failure" if table.status in ("fail", "error") else "system-out"
    standing = [f for incident in table.open_incidents for f in story.distinct_findings(incident)]
    findings = {finding.key: finding for finding in (*standing, *table.findings)}
    cases: list[tuple[str, str | None, str]] = [
        (story.subject(f), bad, "\n".join(filter(None, (f.message, f.advice, f.sql))))
        for f in findings.values()
    ]
    outcomes = {"pass": None, "fail": bad, "error": "error"}
    cases += [
        (story.subject(check), outcomes.get(check.status, "skipped"), check.reason or check.status)
        for check in table.evaluations
        if check.key not in findings or check.status == "error"
    ]
    needed = {"error": "error", "fail": "failure"}.get(table.status)
    if table.error or not cases or (needed and needed not in (case[1] for case in cases)):
        outcome = needed or ("skipped" if table.status == "learning" else None)
        cases.insert(0, ("table", outcome, table.error or story.STATUS_WORDS[table.status]))
    # Many readers keep only one case of each name.
    seen: Counter[str] = Counter()
    for position, (name, outcome, text) in enumerate(cases):
        seen[name] += 1
        cases[position] = (name if seen[name] == 1 else f"{name} ({seen[name]})", outcome, text)
    return cases


def as_markdown(run: Run) -> str:
    """Sized for a pull request's comment or a job summary."""
    tables, incidents = story.worst_first(run.tables), story.open_incidents(run)
    lines = [f"## {_SIGNS[run.status]} {story.headline(run)}", ""]
    lines += [f"As of {story.instant(run.as_of)}.", ""]
    for table, incident in incidents[:_MARKDOWN_INCIDENTS]:
        lines += _incident(table, incident)
    if (more := len(incidents) - _MARKDOWN_INCIDENTS) > 0:
        lines += [f"And {wording.count(more, 'more open incident')}.", ""]
    lines += ["| Table | Status | Checked | Remarks |", "| --- | --- | --- | --- |"]
    for table in tables[:_MARKDOWN_TABLES]:
        status = f"{_SIGNS[table.status]} {table.status}"
        cells = escaped(table.name), status, escaped(", ".join(story.facts(table))), _remarks(table)
        lines.append(f"| {' | '.join(cells)} |")
    if hidden := tables[_MARKDOWN_TABLES:]:
        lines += ["", f"And {story.tally(table.status for table in hidden)}."]
    for table in tables:
        for query in table.queries:
            lines += ["", *(f"    {wording.printable(row)}" for row in query.split("\n"))]
    return "\n".join(lines) + "\n"


def escaped(text: str) -> str:
    """Users' text as inert Markdown on one line."""
    text = _MARKUP.sub(r"\\\g<0>", wording.printable(text).strip())
    return _AUTOLINK.sub("\\g<0>\u2060", text)


def _incident(table: TableResult, incident: Incident) -> list[str]:
    findings = story.distinct_findings(incident)
    points = _messages(findings)
    for label, text in (
        ("Segment", story.some(incident.segments, 3)),
        ("Affects", story.some(incident.downstream)),
        ("Next", story.advice(incident)),
    ):
        if text:
            points.append(f"**{label}:** {escaped(text)}")
    return [
        f"### {escaped(table.name)}: {escaped(incident.title)}",
        "",
        f"Incident {incident.id}, {incident.severity} severity, "
        f"{story.span(incident, table.every)}.",
        "",
        *(f"- {point}" for point in points),
        "",
    ]


def _messages(findings: list[Finding], limit: int = 5) -> list[str]:
    more = [f"And {len(findings) - limit:,} more."] if len(findings) > limit else []
    return [escaped(finding.message) for finding in findings[:limit]] + more


def _remarks(table: TableResult) -> str:
    past = len(story.resolved(table))
    others = [*story.unevaluated(table)[:2], past and wording.count(past, "past incident")]
    return "<br>".join(
        [
            *([escaped(table.error)] if table.error else []),
            *_messages(story.loose_findings(table)),
            *(escaped(text) for text in others if isinstance(text, str)),
        ]
    )
