"""The charts of one page, and the small drawings that need no script."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from markupsafe import Markup

from tidegauge import wording
from tidegauge.config.values import seconds_in
from tidegauge.measure.memory import ROWS
from tidegauge.render import charts
from tidegauge.results import Incident, Series, TableResult

_BEFORE, _AFTER, _LONGEST = 70, 21, 400


@dataclass
class Figures:
    """Collects what static/charts.js draws. Charts of one unit and bucket share a definition."""

    definitions: dict[str, charts.Spec] = field(default_factory=dict)
    sources: list[dict[str, Any]] = field(default_factory=list)

    def add(self, series: Series, url: str | None = None) -> int:
        """The chart's number on the page. With a URL, its points are fetched when it is shown."""
        kind = f"{series.unit} {series.every}"
        if kind not in self.definitions:
            self.definitions[kind] = charts.definition(series.unit, series.every, interactive=True)
        data = {"url": url} if url else {"points": charts.points(series)}
        self.sources.append({"kind": kind, "title": wording.printable(series.title), **data})
        return len(self.sources) - 1

    def json(self) -> Markup:
        return script_json({"definitions": self.definitions, "sources": self.sources})


def script_json(value: Any) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(charts.to_json(value).decode().replace("<", "\\u003c"))


def part(series: Series, start: int, stop: int | None = None) -> Series:
    arrays = "buckets", "values", "expected", "lower", "upper", "anomalous"
    return replace(series, **{name: getattr(series, name)[start:stop] for name in arrays})


def row_counts(table: TableResult) -> Series | None:
    return next((s for s in table.series if s.key == ROWS and len(s.values)), None)


def incident_series(table: TableResult, incident: Incident) -> Series | None:
    """The first of an incident's series, around the time it happened."""
    found = (table.series_of(finding) for finding in incident.findings)
    series = next((s for s in found if s and len(s.values)), None)
    if series is None and any(finding.kind == "freshness" for finding in incident.findings):
        series = row_counts(table)
        series = series and _with_silence(series, table)
    return series and around(series, incident)


def _with_silence(series: Series, table: TableResult) -> Series:
    """A stale table is judged only up to its last rows. Its chart also shows the empty buckets."""
    if not (table.as_of and table.newest_row) or series.every == "month":
        return series
    step = np.timedelta64(seconds_in(series.every), "s")
    now = table.as_of.astimezone(ZoneInfo(table.timezone)).replace(tzinfo=None)
    later = series.buckets[-1] + step * np.arange(1, _BEFORE // 2)
    empty = later[(later > np.datetime64(table.newest_row)) & (later + step <= np.datetime64(now))]
    added = {"values": 0, "expected": np.nan, "lower": np.nan, "upper": np.nan, "anomalous": True}
    arrays: dict[str, Any] = {
        k: np.append(getattr(series, k), np.full(len(empty), v)) for k, v in added.items()
    }
    return replace(series, buckets=np.append(series.buckets, empty), **arrays)


def around(series: Series, incident: Incident) -> Series | None:
    size = len(series.buckets)
    first, last = (
        int(np.searchsorted(series.buckets, np.datetime64(moment))) if moment else size
        for moment in (incident.since, incident.bucket)
    )
    if (
        incident.state == "resolved"
        and incident.bucket
        and np.datetime64(incident.bucket) < series.buckets[0]
    ):
        return None
    before = 7 * 24 if series.every == "hour" else _BEFORE
    start = max(first - before, 0)
    return part(series, start, None if incident.state == "open" else last + _AFTER + 1)


def spark(values: Sequence[float | None] | Any, marked: Sequence[bool] | Any = ()) -> Markup:
    """A line without axes. It also stands in for a chart where scripts do not run."""
    heights = np.array(values, dtype=float)[-_LONGEST:] / 2
    known = np.flatnonzero(np.isfinite(heights))
    if len(known) < 2:
        return Markup()
    low, high = heights[known].min(), heights[known].max()
    levels = 96 - (heights[known] - low) / (high - low) * 92 if high > low else known * 0 + 50
    places = dict(zip(known.tolist(), levels.astype(int).tolist(), strict=True))
    line = " ".join(f"{x} {y}" for x, y in places.items())
    odd = np.flatnonzero(marked[-_LONGEST:]).tolist()
    dots = "".join(f"M{x} {places[x]}h.01" for x in odd if x in places)
    return Markup(
        f'<svg class="spark" viewBox="0 0 {len(heights) - 1} 100" preserveAspectRatio="none" '
        f'aria-hidden="true"><path d="M{line}"/><path class="odd" d="{dots}"/></svg>'
    )
