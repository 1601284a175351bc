"""Which series and buckets an incident's feedback speaks of."""

from collections.abc import Iterator
from typing import Literal

from sqlalchemy import Connection, select

from tidegauge.measure.memory import Lesson
from tidegauge.results import Finding, Incident, SeriesKey
from tidegauge.store.artifacts import WATCH
from tidegauge.store.feedback import epoch, series_key
from tidegauge.store.schema import watches

Teaching = Literal["trust", "distrust", "restart"]


def is_learned(finding: Finding) -> bool:
    """Whether it came from a range that history sets."""
    return finding.start is not None and finding.kind not in ("rule", "freshness")


def would_return(finding: Finding) -> bool:
    """Whether the next run finds it again, whatever people say."""
    timeless_rule = finding.kind == "rule" and finding.start is None
    stuck = finding.metric in ("empty", "unreadable_values") or finding.watch == WATCH
    return timeless_rule or stuck or finding.kind == "freshness"


def lessons_of(
    connection: Connection, incident: Incident, kind: Teaching, since: int | None = None
) -> Iterator[Lesson]:
    """For its own series and those that move with them, whose findings it had stood for."""
    query = select(watches.c.digest, watches.c.timezone, watches.c.series)
    for watch in connection.execute(query.where(watches.c.table_id == incident.table_id)):
        findings = [f for f in incident.findings if f.watch == watch.digest and is_learned(f)]
        if not findings:
            continue
        starts = [finding.start or 0 for finding in findings]
        starts += [epoch(at, watch.timezone) for at in (incident.since, incident.bucket) if at]
        columns = {f.column for f in findings} | {segment.column for segment in incident.segments}
        rows = any(finding.kind in ("volume", "segment") for finding in findings)
        for *parts, _, unit in watch.series:
            key = series_key(*parts)
            own = any(finding.series_key == key for finding in findings)
            if own or (key.column and key.column in columns) or (rows and _grows(key, unit)):
                yield Lesson(kind, watch.digest, key, since or min(starts), max(starts))


def _grows(key: SeriesKey, unit: str | None) -> bool:
    """With the number of rows. A custom metric, which has no column, may."""
    return unit == "count" or key.metric == "sum" or key.column is None
