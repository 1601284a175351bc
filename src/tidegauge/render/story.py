"""What every view of a run says, and in which order."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime

from tidegauge import wording
from tidegauge.results import (
    SEVERITIES,
    STATUSES,
    Evaluation,
    Finding,
    Incident,
    Run,
    Status,
    TableResult,
)

STATUS_WORDS: dict[Status, str] = {
    "error": "could not be checked",
    "fail": "failed",
    "warn": "warned",
    "learning": "still learning",
    "pass": "passed",
}
_UNEVALUATED = {"error": "could not run", "learning": "still learning", "skipped": "skipped"}


def weight(incident: Incident) -> tuple[int, float]:
    strongest = max((finding.weight[1] for finding in incident.findings), default=0)
    return SEVERITIES.index(incident.severity), strongest


def worst_first(tables: Iterable[TableResult]) -> list[TableResult]:
    def badness(table: TableResult) -> tuple[int, tuple[int, float]]:
        roots = [incident for incident in table.open_incidents if incident.caused_by is None]
        return STATUSES.index(table.status), max(map(weight, roots), default=(-1, 0))

    return sorted(sorted(tables, key=lambda table: table.name), key=badness, reverse=True)


def open_incidents(run: Run) -> list[tuple[TableResult, Incident]]:
    """Worst first, without those that merely repeat another of this run."""
    found = [(table, incident) for table in run.tables for incident in table.open_incidents]
    ids = {incident.id for _, incident in found}
    roots = [(table, incident) for table, incident in found if incident.caused_by not in ids]
    return sorted(roots, key=lambda pair: weight(pair[1]), reverse=True)


def resolved(table: TableResult) -> list[Incident]:
    return [incident for incident in table.incidents if incident.state == "resolved"]


def highlights(incidents: Iterable[Incident], limit: int) -> list[Incident]:
    """The gravest few, in the order they happened."""
    gravest = sorted(incidents, key=weight, reverse=True)[:limit]
    return sorted(gravest, key=lambda incident: incident.since or datetime.max)


def loose_findings(table: TableResult) -> list[Finding]:
    """The findings that no incident tells."""
    told = {finding.key for incident in table.incidents for finding in incident.findings}
    loose = [finding for finding in table.findings if finding.key not in told]
    return sorted(loose, key=lambda finding: finding.weight, reverse=True)


def distinct_findings(incident: Incident) -> list[Finding]:
    """The lead first, then one finding for each other thing that is wrong."""
    firsts: dict[object, Finding] = {}
    for finding in incident.findings:
        firsts.setdefault(finding.key, finding)
    return list(firsts.values())


def advice(incident: Incident) -> str | None:
    text = next((finding.advice for finding in incident.findings if finding.advice), None)
    if text and incident.id:
        return text.replace("incidents accept`", f"incidents accept {incident.id}`")
    return text


def retold(incident: Incident) -> str:
    """A past incident in one sentence."""
    text = incident.lead.message if incident.findings else incident.title
    unnamed = [segment for segment in incident.segments[:1] if str(segment) not in text]
    return text + "".join(f" ({segment})" for segment in unnamed)


def tally(statuses: Iterable[Status]) -> str:
    """Such as `5 tables: 1 failed, 4 passed`."""
    counts = Counter(statuses)
    parts = [f"{counts[s]:,} {word}" for s, word in STATUS_WORDS.items() if counts[s]]
    return f"{wording.count(counts.total(), 'table')}: {', '.join(parts)}" if parts else "No tables"


def headline(run: Run) -> str:
    incidents = len(open_incidents(run))
    opened = wording.count(incidents, "open incident") if incidents else "No open incidents"
    return f"{tally(table.status for table in run.tables)}. {opened}."


def verdict(statuses: Iterable[Status]) -> str:
    """The state of all tables in a few words, for a page's title."""
    counts = Counter(statuses)
    total, troubled = counts.total(), counts["fail"] + counts["warn"] + counts["error"]
    if troubled:
        share = f"{troubled:,} of {total:,} tables" if total > 1 else "The table"
        return f"{share} need{'s' if troubled == 1 else ''} attention"
    if counts["learning"]:
        return f"Still learning {counts['learning']:,} of {wording.count(total, 'table')}"
    if total > 1:
        return f"All {total:,} tables passed"
    return "The table passed" if total else "No tables have been checked yet"


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


def instant(moment: datetime) -> str:
    return f"{day(moment)} {moment:%H:%M %Z}".strip()


def within_a_day(every: str) -> bool:
    return every != "month" and every.endswith(("hour", "h", "m"))


def span(incident: Incident, every: str | None) -> str:
    """When it happened, such as `8–9 Feb 2013` or `since 16 Feb 2026`."""
    first = incident.since or incident.bucket or incident.opened_at
    last = incident.bucket or first
    every = every or "day"
    name = instant if within_a_day(every) else day
    start, end = (f"{at:%b %Y}" if every == "month" else name(at) for at in (first, last))
    if incident.state == "open":
        return f"since {start}"
    if start == end:
        return start
    if name is instant and first.date() == last.date():
        return f"{start}–{last:%H:%M}"
    if name is day and (first.year, first.month) == (last.year, last.month):
        return f"{first.day}–{end}"
    return f"{start.replace(f' {last.year}', '')} – {end}"


def method(table: TableResult) -> str | None:
    """How the table was cut into buckets, which names the chosen time column."""
    if table.every is None:
        return None
    if table.time is None:
        return "no time column, so compared run to run"
    zone = "" if table.timezone == "UTC" else f" ({table.timezone})"
    return f"by {table.every} of {table.time}{zone}"


def passed(table: TableResult) -> str | None:
    counts = Counter(evaluation.status for evaluation in table.evaluations)
    judged = counts["pass"] + counts["fail"]
    return f"{counts['pass']:,} of {wording.count(judged, 'check')} passed" if judged else None


def size(table: TableResult) -> str | None:
    if table.rows is None:
        return None
    rows = wording.count(table.rows, "row")
    if not (table.time and table.bucket and table.every):
        return rows
    return f"{rows} {wording.during(table.bucket, table.every)}"


def facts(table: TableResult) -> list[str]:
    return [fact for fact in (method(table), size(table), passed(table)) if fact]


def subject(check: Evaluation | Finding) -> str:
    """What was checked, such as `null_rate of email where platform = ios`."""
    column = f" of {check.column}" if check.column else ""
    return f"{check.metric}{column}{f' where {check.segment}' if check.segment else ''}"


def unevaluated(table: TableResult) -> list[str]:
    """A sentence for each reason that checks gave no verdict, errors first."""
    groups: dict[tuple[str, str | None], list[Evaluation]] = defaultdict(list)
    for evaluation in table.evaluations:
        if evaluation.status in _UNEVALUATED:
            groups[evaluation.status, evaluation.reason].append(evaluation)
    sentences = []
    for status, reason in sorted(groups, key=lambda key: (key[0], -len(groups[key]))):
        checks = groups[status, reason]
        if status == "error" and len(checks) == 1 and reason and reason in (table.error or ""):
            continue  # The table's error says it.
        what = subject(checks[0])
        if len(checks) > 1:
            columns = {check.column for check in checks}
            of = f" of {checks[0].column}" if len(columns) == 1 and checks[0].column else ""
            what = wording.count(len(checks), "check") + of
        sentences.append(f"{what} {_UNEVALUATED[status]}{f': {reason}' if reason else ''}")
    return sentences


def some(names: Iterable[object], limit: int = 5) -> str:
    shown = list(map(str, names))
    more = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more
