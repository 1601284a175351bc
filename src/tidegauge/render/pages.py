"""The Jinja templates, styles and scripts that the report and the web app share."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from tidegauge import wording
from tidegauge.render import figures, story

STATIC = Path(__file__).with_name("static")
TEMPLATES = Path(__file__).with_name("templates")


def anchor(name: str) -> str:
    """The id of a table's part of the report."""
    return "table-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]


def statistic(value: float | None, metric: str) -> str:
    if value is None:
        return ""
    return wording.percent(value) if metric.endswith(("_rate", "_share")) else wording.number(value)


def with_code(text: str) -> Markup:
    """Advice and notes name settings in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(_text(text)))))


def _text(value: Any) -> Any:
    """Nothing for None; and text may keep its lines, but not hide or reorder anything."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return "\n".join(map(wording.printable, value.expandtabs(4).splitlines()))
    return "" if value is None else value


@cache
def environment(*folders: Path) -> Environment:
    jinja = Environment(
        loader=FileSystemLoader([*folders, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters.update(
        number=wording.number,
        percent=wording.percent,
        duration=wording.duration,
        amount=wording.amount,
        counted=wording.count,
        label=wording.label,
        instant=story.instant,
        day=story.day,
        statistic=statistic,
        with_code=with_code,
    )
    jinja.globals.update(story=story, drawing=figures, anchor=anchor)
    return jinja


def fragment(template: str, **context: Any) -> Markup:
    return Markup(environment().get_template(template).render(context))


def asset(pattern: str) -> str:
    """The static files that match, as one text."""
    return "\n".join(file.read_text(encoding="utf-8") for file in sorted(STATIC.glob(pattern)))
