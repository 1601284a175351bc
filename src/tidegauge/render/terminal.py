"""The summary of a run on a terminal. Every check imports this, so it imports little."""

import math
import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from tidegauge import wording
from tidegauge.render import story
from tidegauge.results import Finding, Incident, Run, TableResult

Progress = Callable[[int, int, str], None]

_BARS = "▁▂▃▄▅▆▇█"
_SPARK_POINTS = 21
_MARKS = {"error": "!", "fail": "✗", "warn": "▲", "learning": "…", "pass": "✓"}
_COLOURS = {"bold": "1", "dim": "2", "error": "35", "learning": "36", "pass": "32"}
_COLOURS |= dict.fromkeys(("fail", "high", "critical"), "31")
_COLOURS |= dict.fromkeys(("warn", "medium", "low"), "33")
_TABLES_IN_FULL = 12
_TABLES_IN_BRIEF = 25
_INCIDENTS = 8
_LOOSE_FINDINGS = 25
_LINES = 4


def sparkline(values: Iterable[float | None]) -> str:
    """One bar for each value; an unknown value is a dot."""
    points = [v if v is not None and math.isfinite(v) else None for v in values]
    known = [point for point in points if point is not None]
    # Halved, so that the range of the largest floats does not overflow.
    low, high = min(known, default=0) / 2, max(known, default=0) / 2
    return "".join(
        "·" if p is None else _BARS[round((p / 2 - low) / (high - low) * 7) if high > low else 3]
        for p in points
    )


@contextmanager
def progress() -> Iterator[Progress]:
    """Gives a callback `(done, total, label)` that draws on standard error, if a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total, label: None
        return
    from rich import progress as rich
    from rich.console import Console

    with rich.Progress(
        rich.SpinnerColumn(),
        rich.BarColumn(20),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, label: bar.update(
            task, completed=done, total=total or None, description=wording.printable(label)
        )


def print_run(run: Run, file: TextIO | None = None) -> None:
    """Prints the worst tables in full, the next in a line each, and counts the rest."""
    screen = Screen(file or sys.stdout)
    tables = story.worst_first(run.tables)
    if any(table.queries for table in tables):
        _dry_run(screen, run)
        return
    few = len(tables) <= _TABLES_IN_FULL
    troubled = [t for t in tables if t.status in ("error", "fail", "warn") or t.open_incidents]
    full = tables if few else troubled[:_TABLES_IN_FULL]
    for table in full:
        _table(screen, table, past=12 if len(tables) == 1 else 3)
        screen.write("")
    shown = set(map(id, full))
    rest = [table for table in tables if id(table) not in shown]
    for table in rest[:_TABLES_IN_BRIEF]:
        screen.line(f"{table.name}: {_gist(table)}", _MARKS[table.status], table.status, indent=0)
    if hidden := rest[_TABLES_IN_BRIEF:]:
        others = story.tally(table.status for table in hidden)
        screen.line(f"And {others}. --report FILE or --format json has them all.", indent=0)
    if rest:
        screen.write("")
    screen.write(
        screen.paint(story.headline(run), "bold", run.status)
        + screen.paint(f" As of {story.instant(run.as_of)}.", "dim")
    )


class Screen:
    """Wraps and colours text. Whatever goes through `paint` or `line` is made printable."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._coloured = not plain and (file.isatty() or bool(os.environ.get("FORCE_COLOR")))
        # Logs are searched by line, so only a terminal gets wrapped text.
        self._width = min(shutil.get_terminal_size().columns, 120) if file.isatty() else None

    def paint(self, text: str, *styles: str) -> str:
        text, codes = wording.printable(text), ";".join(_COLOURS[s] for s in styles if s)
        return f"\x1b[{codes}m{text}\x1b[0m" if self._coloured and codes else text

    def write(self, text: str) -> None:
        encoding = self._file.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), file=self._file)

    def line(
        self, text: str, label: str = "", colour: str = "dim", style: str = "", indent: int = 2
    ) -> None:
        """Text that hangs beside its label."""
        text, hang = wording.printable(text), indent + len(label) + bool(label)
        room = self._width and max(self._width - hang, 20)
        rows = textwrap.wrap(text, room, break_on_hyphens=False) if room else [text]
        margin = " " * indent + (f"{self.paint(label, colour)} " if label else "")
        for row in rows:
            self.write(margin + self.paint(row, style))
            margin = " " * hang

    def lines(self, texts: Sequence[str], label: str, limit: int = _LINES, indent: int = 2) -> None:
        if len(texts) > limit + 1:
            texts = [*texts[:limit], f"and {len(texts) - limit:,} more"]
        for text in texts:
            self.line(text, label, indent=indent)
            label = " " * len(label)


def _dry_run(screen: Screen, run: Run) -> None:
    for table in run.tables:
        for comment in (table.name, story.method(table), table.error, *table.notes):
            if comment:
                screen.write(screen.paint(f"-- {comment}", "dim"))
        for query in table.queries:
            screen.write("\n".join(map(screen.paint, query.rstrip("; \n").split("\n"))) + ";\n")


def _gist(table: TableResult) -> str:
    problems = [
        table.error,
        *(i.title for i in sorted(table.open_incidents, key=story.weight, reverse=True)),
        *(finding.message for finding in table.findings),
    ]
    rest = [*story.facts(table), *story.unevaluated(table)[:1]]
    return next(filter(None, problems), " · ".join(rest) or story.STATUS_WORDS[table.status])


def _table(screen: Screen, table: TableResult, past: int) -> None:
    screen.write(
        f"{screen.paint(_MARKS[table.status], table.status)} {screen.paint(table.name, 'bold')}  "
        + screen.paint(story.STATUS_WORDS[table.status], table.status)
    )
    if facts := story.facts(table):
        screen.line(" · ".join(facts), style="dim")
    for row in (table.error or "").splitlines():
        screen.line(row)
    incidents = sorted(table.open_incidents, key=story.weight, reverse=True)
    for incident in incidents[:_INCIDENTS]:
        screen.write("")
        _incident(screen, table, incident)
    loose = story.loose_findings(table)
    for finding in loose[:_LOOSE_FINDINGS]:
        screen.line(finding.message, finding.severity.ljust(6), finding.severity)
        if spark := _spark(table, finding):
            screen.line(spark, indent=9)
    for count, noun in (
        (len(incidents) - _INCIDENTS, "more open incident"),
        (len(loose) - _LOOSE_FINDINGS, "more finding"),
    ):
        if count > 0:
            screen.line(f"And {wording.count(count, noun)}; --report FILE has them all.")
    _past(screen, table, past)
    unevaluated = story.unevaluated(table)
    if (unevaluated or table.notes) and (table.incidents or loose):
        screen.write("")
    screen.lines(unevaluated, "Not evaluated:")
    screen.lines(table.notes, "Note:", limit=8)


def _incident(screen: Screen, table: TableResult, incident: Incident) -> None:
    screen.line(incident.title, f"#{incident.id}".ljust(3), incident.severity, "bold")
    details = [
        f"{incident.severity} severity",
        story.span(incident, table.every),
        incident.acknowledged_at and "acknowledged",
        incident.muted_until and f"muted until {story.instant(incident.muted_until)}",
        incident.caused_by and f"follows from #{incident.caused_by}",
    ]
    screen.line(" · ".join(d for d in details if isinstance(d, str)), style="dim", indent=6)
    if incident.caused_by:
        return
    findings = story.distinct_findings(incident)
    shown = findings[: 3 if len(findings) > _LINES else _LINES]
    for finding in shown:
        if spark := _spark(table, finding):
            screen.line(finding.message, spark, finding.severity, indent=6)
        elif finding.message != incident.title:
            screen.line(finding.message, indent=6)
    for label, text in (
        ("Also", story.some(map(story.subject, findings[len(shown) :]), 3)),
        ("Segment", story.some(incident.segments, 3)),
        ("Affects", story.some(incident.downstream)),
        ("Next", story.advice(incident)),
        ("Runbook", table.ownership.runbook),
    ):
        if text:
            screen.line(text, label.ljust(7), indent=6)


def _past(screen: Screen, table: TableResult, limit: int) -> None:
    past = story.resolved(table)
    if not past:
        return
    shown = story.highlights(past, limit)
    which = f"; the {len(shown)} gravest" if len(shown) < len(past) else ""
    screen.write("")
    screen.line(f"{wording.count(len(past), 'past incident')}, now resolved{which}:", style="dim")
    spans = [story.span(incident, table.every) for incident in shown]
    for incident, span in zip(shown, spans, strict=True):
        screen.line(story.retold(incident), span.rjust(max(map(len, spans))) + " ", indent=4)


def _spark(table: TableResult, finding: Finding) -> str:
    series = table.series_of(finding)
    if series is None or len(series.values) < 3:
        return ""
    return sparkline(series.values[-_SPARK_POINTS:].tolist())
