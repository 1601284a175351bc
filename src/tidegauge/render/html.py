"""The self-contained HTML report, and a run's view in a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from tidegauge.render.formats import as_markdown
from tidegauge.results import Run


@dataclass
class Section:
    """A further part of the report. `html` is trusted: render it from a template."""

    id: str
    title: str
    html: str


def report(run: Run, sections: Sequence[Section] = ()) -> str:
    return notebook(run) + "".join(section.html for section in sections)


def write_report(run: Run, path: Path | str, sections: Sequence[Section] = ()) -> None:
    Path(path).write_text(report(run, sections), encoding="utf-8")


def notebook(run: Run) -> str:
    return f"<pre>{escape(as_markdown(run))}</pre>"
