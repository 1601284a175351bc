"""The self-contained HTML report, and a run's view in a notebook."""

import hashlib
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from tidegauge.errors import TidegaugeError
from tidegauge.measure.memory import ROWS
from tidegauge.render import charts, figures, pages, story
from tidegauge.results import Incident, Run, Series, TableResult
from tidegauge.staging import staged

# Shared among the tables, so that the file stays small however many there are.
_POINTS = 24_000
_FEWEST_POINTS = 45
_INCIDENTS_WITH_CHARTS = 50
_START = b"<!doctype html>"
_PAST_INCIDENTS = 12
_NOTEBOOK_CHARTS = 3


@dataclass
class Section:
    """A further part of the report. `html` is trusted: make it with `pages.fragment`."""

    id: str
    title: str
    html: str


def report(run: Run, sections: Sequence[Section] = (), *, title: str | None = None) -> str:
    """One page that needs no network: incidents first, then each table."""
    drawn = figures.Figures()
    budget = _POINTS // max(len(run.tables), 1)
    incidents = story.open_incidents(run)
    body = pages.fragment(
        "report.html",
        run=run,
        title=title,
        counts=Counter(table.status for table in run.tables),
        incidents=incidents[:_INCIDENTS_WITH_CHARTS],
        more_incidents=incidents[_INCIDENTS_WITH_CHARTS:],
        past=_past(run, _PAST_INCIDENTS),
        tables=[(table, _history(table, budget)) for table in story.worst_first(run.tables)],
        sections=sections,
        figures=drawn,
    )
    verdict = story.verdict(table.status for table in run.tables)
    heading = f"{title or 'Data quality'}, {story.day(run.as_of)}: {verdict}"
    return _document(heading, body, drawn.json() if drawn.sources else None, bool(sections))


def write_report(
    run: Run, path: Path | str, sections: Sequence[Section] = (), *, title: str | None = None
) -> None:
    write_page(report(run, sections, title=title), path)


def write_page(page: str, path: Path | str) -> None:
    if (file := Path(path)).is_file() and file.suffix.lower() not in (".html", ".htm"):
        with file.open("rb") as old:
            if old.read(len(_START)) not in (b"", _START):
                raise TidegaugeError(
                    f"{path} is not a report, and was left as it is. "
                    "Name the file to write, such as report.html."
                )
    with staged(file) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace", newline="\n")


def chart_page(spec: charts.Spec) -> str:
    """One Vega-Lite chart as a page."""
    body = Markup('<main><div class="card paper" id="whole"></div></main>')
    return _document("Chart", body, figures.script_json({"whole": spec}))


def notebook(run: Run) -> str:
    """A summary with no script or style sheet, which notebooks would strip or let leak."""
    incidents, past = story.open_incidents(run), _past(run, _PAST_INCIDENTS)
    gravest = sorted(past, key=lambda pair: story.weight(pair[1]), reverse=True)
    pictures = {
        incident.id: b64encode(charts.svg(charts.series_spec(series, height=140)).encode()).decode()
        for table, incident in (incidents or gravest)[:_NOTEBOOK_CHARTS]
        if (series := figures.incident_series(table, incident))
    }
    context: dict[str, Any] = {"incidents": incidents, "past": past, "pictures": pictures}
    return str(pages.fragment("notebook.html", run=run, **context))


def _document(title: str, body: Markup, charts_json: Markup | None, sections: bool = False) -> str:
    style, scripts = pages.asset("*.css"), [pages.asset("page.js")]
    if sections:
        scripts.append(pages.asset("dbt*.js"))
    if charts_json:
        scripts += [charts.script(), pages.asset("charts.js")]
    policy = (
        f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src {' '.join(map(_hash, scripts))}"
    )
    parts = {"style": Markup(style), "scripts": map(Markup, scripts), "charts": charts_json}
    return str(pages.fragment("document.html", title=title, body=body, policy=policy, **parts))


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _past(run: Run, limit: int) -> list[tuple[TableResult, Incident]]:
    tables = {id(incident): table for table in run.tables for incident in table.incidents}
    past = [i for table in run.tables for i in story.resolved(table) if i.caused_by is None]
    return [(tables[id(incident)], incident) for incident in story.highlights(past, limit)]


def _history(table: TableResult, budget: int) -> list[Series]:
    """The row count, then the series with anomalies, then those that vary, while points last."""
    length = max(budget // 4, _FEWEST_POINTS)
    chosen: list[Series] = []
    for series in sorted(table.series, key=lambda s: (s.key != ROWS, not s.anomalous.any())):
        recent = figures.part(series, -length)
        known = recent.values[np.isfinite(recent.values)]
        if len(known) and (not chosen or recent.anomalous.any() or known.min() < known.max()):
            budget -= len(recent.values)
            if budget < 0 and chosen:
                break
            chosen.append(recent)
    return chosen
