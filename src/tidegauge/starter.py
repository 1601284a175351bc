"""Writes a first tidegauge.yml, with the rules that hold on the data today."""

import json
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from sqlglot import exp

from tidegauge.api import Setup
from tidegauge.config.project import matches
from tidegauge.engines.sql import template
from tidegauge.engines.tables import NUMBERS, Column, Family
from tidegauge.errors import QueryError, TidegaugeError, redact
from tidegauge.measure.labels import SHARED_BY
from tidegauge.measure.names import names_an_identifier
from tidegauge.measure.scopes import Scopes
from tidegauge.profiling import jobs_of, scopes_of
from tidegauge.rules import relations, values
from tidegauge.rules.model import Rule, Subject, Test, Verdict
from tidegauge.rules.operands import present, text
from tidegauge.rules.runner import run_rules
from tidegauge.wording import printable

MOST_TABLES = 10
SOURCE_VARIABLE = "WAREHOUSE_URL"
_MOST_COLUMNS = 8
_MOST_VALUES = 8
_PEEK = 10_000
_PERSONAL = re.compile(
    r"e.?mail|phone|mobile|ssn|passport|iban|passw|secret|token|birth|\bdob\b|salary|address"
    r"|(first|last|full|sur|user|customer).?name|card.?(no|num)",
    re.I,
)
_QUANTITY = re.compile("amount|price|total|cost|revenue|quantity|qty|count|fee|duration", re.I)
_CREDENTIAL = re.compile(r"://[^/]*:[^/]*@|[?&;][^=&]*(pass|pwd|secret|token|key|sig)[^=&]*=", re.I)
_PLAIN = re.compile(r"[A-Za-z_][\w./-]*")
_NOT_TEXT = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"}


@dataclass
class Starter:
    text: str
    tables: int
    rules: int
    needs_variable: bool


@dataclass
class _Entry:
    name: str
    lines: list[str] = field(default_factory=list)
    rules: int = 0


def draft(
    setup: Setup, target: str, folder: Path, given: dict[str, Any], *, rules: bool
) -> Starter:
    """The config for `target`, to be saved in `folder`. `given` are settings to keep in it."""
    with ExitStack() as stack:
        jobs = jobs_of(setup, stack)
        # A dbt project states its own rules.
        entries = [] if setup.project else [_Entry(job.name) for job in jobs[:MOST_TABLES]]
        for entry, job in zip(entries, jobs, strict=False):
            try:
                _describe(entry, scopes_of(job, setup.config), rules)
            except TidegaugeError as error:
                if len(jobs) == 1:
                    raise
                entry.lines = [f"# Could not be read: {printable(str(error))}"]
    secret = bool(_CREDENTIAL.search(target)) or redact(target) != target
    local = "://" not in target and folder.resolve() != Path.cwd().resolve()
    source = os.path.relpath(Path(target).expanduser(), folder) if local else target
    lines = [
        "# `tidegauge check` watches volume, freshness, schema and every column with no settings.",
        f"source: ${{{SOURCE_VARIABLE}}}  # The URL holds a secret, so set it in the environment."
        if secret
        else f"source: {_scalar(source)}",
        *(f"{key}: {_scalar(value)}" for key, value in given.items()),
        *["# timezone: Europe/Berlin  # Where days begin. UTC if left out."]
        * ("timezone" not in given),
        *["# holidays: DE"] * ("holidays" not in given),
    ]
    patterns = setup.tables or ["*"] * (setup.project is None)
    lines += ["tables:"] * bool(patterns)
    for pattern in patterns:
        if "*" in pattern or not any(matches(entry.name, pattern) for entry in entries):
            lines.append(f"  {_scalar(pattern)}: {{}}  # With the defaults.")
    for entry in entries:
        lines += [f"  {_scalar(entry.name)}:", *(f"    {line}" for line in entry.lines)]
    lines += ["# alerts:  # For `tidegauge monitor`.", '#   - slack: "${SLACK_WEBHOOK}"']
    return Starter("\n".join(lines) + "\n", len(jobs), sum(e.rules for e in entries), secret)


def _describe(entry: _Entry, scopes: Scopes, with_rules: bool) -> None:
    watch, columns = scopes.watch(), scopes.table.columns
    if watch.time:
        entry.lines.append(f"time: {_scalar(watch.time)}")
        entry.lines += [f"every: {watch.grid.every}"] * (watch.grid.every != "day")
    else:
        entry.lines.append("time: none  # No column says when a row came to be.")
    personal = [c.name for c in columns if _PERSONAL.search(c.name) and c.name != watch.time]
    if private := list(dict.fromkeys([*personal, *sorted(scopes.private)])):
        entry.lines.append(
            f"private: {_scalar(private)}  # Only counts and rates leave the engine."
        )
    if not with_rules:
        return
    subject = Subject(scopes.engine, scopes.table)
    candidates = _candidates(subject, [c for c in columns if c.name not in private], watch.time)
    results = run_rules(subject, [Rule(key, test) for _, key, _, test in candidates])
    held: dict[str, dict[str, Any]] = {}
    for (column, key, value, _), result in zip(candidates, results, strict=True):
        if isinstance(result, Verdict) and result.passed and _is_borne_out(result):
            held.setdefault(column, {})[key] = value
    if held:
        entry.lines.append("columns:  # These hold for every row today. Keep those that must.")
    for column, rules in list(held.items())[:_MOST_COLUMNS]:
        entry.lines.append(f"  {_scalar(column)}: {_scalar(rules)}")
        entry.rules += len(rules)


def _is_borne_out(verdict: Verdict) -> bool:
    return verdict.failures is not None and verdict.failures.considered >= SHARED_BY


def _candidates(
    subject: Subject, columns: list[Column], time: str | None
) -> list[tuple[str, str, Any, Test]]:
    """A column, a rule's key, its value in the config, and its test."""
    found: list[tuple[str, str, Any, Test]] = []
    keys = [c for c in columns if names_an_identifier(c) and c.family != Family.OTHER]
    for column in keys[:_MOST_COLUMNS]:
        name, parent = column.name, _parent(subject, column)
        found.append((name, "not_null", True, partial(values.not_null, column=name)))
        if parent:
            test = partial(
                relations.references, column=name, other_table=parent[0], other_column=parent[1]
            )
            found.append((name, "references", ".".join(parent), test))
        elif column is keys[0]:
            found.append((name, "unique", True, partial(relations.unique, column_list=[name])))
    if time:
        found.append((time, "not_null", True, partial(values.not_null, column=time)))
    others = [column for column in columns if column not in keys and column.name != time]
    for name, listed in _categories(subject, others).items():
        found.append(
            (name, "values", listed, partial(values.in_set, column=name, value_set=listed))
        )
    for column in others:
        if column.family in NUMBERS and _QUANTITY.search(column.name):
            positive = partial(values.in_range, column=column.name, low=0, high=None)
            found.append((column.name, "range", {"min": 0}, positive))
    return found


def _parent(subject: Subject, column: Column) -> tuple[str, str] | None:
    """For `customer_id`, a table such as `dim_customers` and its key."""
    stem = re.escape(re.sub("_?(id|key)$", "", column.name.lower()))
    named = re.compile(rf"(.*\.)?(dim_)?{stem}(e?s)?", re.I)
    for name in subject.engine.tables() if stem else ():
        if name != subject.table.name and named.fullmatch(name):
            known = {c.name.lower(): c.name for c in subject.sibling(name).columns}
            if key := known.get(column.name.lower()) or known.get("id"):
                return name, key
    return None


def _categories(subject: Subject, columns: list[Column]) -> dict[str, list[str]]:
    """The few values of each text column that has few, if many rows share each."""
    words = [column for column in columns if column.family == Family.TEXT][:100]
    if not words:
        return {}
    peek = subject.select(*(text(c).as_(f"c{n}") for n, c in enumerate(words))).limit(_PEEK)
    counts = (template(f"COUNT(DISTINCT c{n}) AS n{n}") for n in range(len(words)))
    try:
        [distinct] = subject.engine.query(exp.select(*counts).from_(peek.subquery("peek")))
    except QueryError:
        return {}
    few = [column for column, n in zip(words, distinct, strict=True) if 1 < n <= _MOST_VALUES]
    found = {}
    for column in few[:_MOST_COLUMNS]:
        query = subject.select(text(column), where=present(column)).group_by(text(column))
        shared = query.having(template("COUNT(*) >= :least", least=SHARED_BY))
        listed = sorted(row[0] for row in subject.engine.query(shared.limit(_MOST_VALUES)))
        if listed and all(len(value) <= 40 and value.strip() for value in listed):
            found[column.name] = listed
    return found


def _scalar(value: Any) -> str:
    """YAML on one line that reads back as this value."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_scalar(k)}: {_scalar(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_scalar, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    value = re.sub(r"\$(?=\{[A-Za-z_]\w*(:-[^{}]*)?\})", "$$", value)
    return printable(json.dumps(value, ensure_ascii=False))
