"""Rules on the form of text: patterns, JSON and dates."""

import json
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlglot import exp

from tidegauge.engines.regexes import python_regex
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import Column, Family
from tidegauge.errors import TidegaugeError
from tidegauge.rules.model import Failures, RowTest, Steps, Subject, all_of, any_of, stream
from tidegauge.rules.operands import present, text
from tidegauge.rules.rows import each_value, failures

_KEPT_FOR_SAMPLES = 200
# Lookarounds, backreferences and the like, which most engines lack or read differently.
_BEYOND_SQL = re.compile(r"\(\?(?:<?[=!]|P=|[>#(]|[a-z]*[xa][a-z]*[):])|(?<!\\)\\[1-9Zu]|[*+?]\+")
# To PostgreSQL \b is a backspace, so a search for a forbidden word would find nothing.
_IN_POSTGRES = {r"\b": r"\y", r"\B": r"\Y"}
_ESCAPE = re.compile(r"\\.")
# SQL Server's LIKE has classes. A range such as [0-9] is never meant as text, as [ERROR] may be.
_RANGE = re.compile(r"\[\^?(?:[0-9]-[0-9]|[a-z]-[a-z]|[A-Z]-[A-Z])+\]")


def search(
    subject: Subject,
    column: str,
    patterns: Sequence[str],
    *,
    every: bool = False,
    wanted: bool = True,
    shown: str | None = None,
) -> RowTest | Steps[Failures]:
    """Any, or `every`, regular expression is found in each value; or none is `wanted`."""
    found = subject.column(column)
    problem = _problem(patterns, every, wanted, shown)
    if any(_BEYOND_SQL.search(pattern) for pattern in patterns):
        compiled = [_compiled(pattern) for pattern in patterns]
        join = all if every else any
        return _read(
            subject, found, problem, lambda v: join(p.search(v) for p in compiled) == wanted
        )
    if subject.engine.dialect == "postgres":
        patterns = [_ESCAPE.sub(lambda e: _IN_POSTGRES.get(e[0], e[0]), p) for p in patterns]
    hits = (template("TG_SEARCH(:value, :pattern)", value=text(found), pattern=p) for p in patterns)
    matched = (all_of if every else any_of)(*hits)
    return replace(
        each_value(problem, found, matched if wanted else exp.not_(matched)), costly=True
    )


def full_match(subject: Subject, column: str, pattern: str) -> RowTest | Steps[Failures]:
    flags = match[0] if (match := re.match(r"\(\?[a-z]+\)", pattern)) else ""
    anchored = f"{flags}^(?:{pattern.removeprefix(flags)})$"
    return search(subject, column, [anchored], shown=pattern)


def like(
    subject: Subject,
    column: str,
    patterns: Sequence[str],
    escape: str | None,
    *,
    every: bool = False,
    wanted: bool = True,
) -> RowTest:
    found = subject.column(column)
    hits = [_is_like(text(found), pattern, escape) for pattern in patterns]
    matched = (all_of if every else any_of)(*hits)
    passing = matched if wanted else exp.not_(exp.paren(matched))
    return each_value(_problem(patterns, every, wanted), found, passing)


def _is_like(value: Sql, pattern: str, escape: str | None) -> Sql:
    if _RANGE.search(pattern) and not escape:
        wildcards = {"%": ".*", "_": "."}
        parts = (
            wildcards.get(part)
            or (part.replace("\\", "\\\\") if len(part) > 1 else re.escape(part))
            for part in re.findall(r"(?s)\[[^][]+\]|.", pattern)
        )
        return template("TG_SEARCH(:value, :regex)", value=value, regex=f"(?s)^{''.join(parts)}$")
    like = template(":value LIKE :pattern", value=value, pattern=pattern)
    return exp.Escape(this=like, expression=exp.convert(escape)) if escape else like


def _problem(patterns: Sequence[str], every: bool, wanted: bool, shown: str | None = None) -> str:
    if not patterns:
        raise TidegaugeError("The list of patterns is empty. Give at least one.")
    listed = shown or (" and " if every else " or ").join(patterns)
    return f"{'does not match' if wanted else 'matches'} {listed[:200]}"


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return python_regex(pattern)
    except re.error as error:
        raise TidegaugeError(f"{pattern} is not a regular expression: {error}.") from None


def is_json(subject: Subject, column: str) -> RowTest | Steps[Failures]:
    found = subject.column(column)
    if found.family not in (Family.TEXT, Family.OTHER):
        return each_value("is not JSON text", found, exp.false())
    return _read(subject, found, "is not JSON", _parses(json.loads))


def fits_json_schema(subject: Subject, column: str, json_schema: dict[str, Any]) -> Steps[Failures]:
    from jsonschema import SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = validators.validator_for(json_schema)
    try:
        kind.check_schema(json_schema)
    except SchemaError as error:
        raise TidegaugeError(f"This is not a JSON Schema: {error.message}.") from None
    # With a registry of its own, a `$ref` is never fetched from the network.
    validator = kind(json_schema, registry=Registry())

    def fits(value: str) -> bool:
        try:
            return bool(validator.is_valid(json.loads(value)))
        except ValueError, RecursionError:
            return False
        except Unresolvable as error:
            raise TidegaugeError(f"The $ref {error.ref} is not in the schema. Inline it.") from None

    return _read(subject, subject.column(column), "does not fit its JSON Schema", fits)


def is_date(subject: Subject, column: str) -> Steps[Failures]:
    from dateutil.parser import parse

    return _read(subject, subject.column(column), "is not a date", _parses(parse))


def has_time_format(subject: Subject, column: str, strftime_format: str) -> Steps[Failures]:
    parses = _parses(lambda value: datetime.strptime(value, strftime_format))
    if not parses(datetime(2000, 1, 1, tzinfo=UTC).strftime(strftime_format)):
        raise TidegaugeError(f"{strftime_format} is not a format that strptime can read.")
    return _read(subject, subject.column(column), f"is not written {strftime_format}", parses)


def _parses(parse: Callable[[str], Any]) -> Callable[[str], bool]:
    def parses(value: str) -> bool:
        try:
            parse(value)
        except ValueError, ArithmeticError, RecursionError, re.error:
            return False
        return True

    return parses


def _read(
    subject: Subject, column: Column, problem: str, passes: Callable[[str], bool]
) -> Steps[Failures]:
    """Tests each distinct value here, for what no engine can test."""
    if subject.hides(column):
        raise TidegaugeError(
            f"{column.name} is private, and this rule must read its values. Use a SQL test."
        )
    rows, considered = yield from subject.measure(subject.count(), subject.count(present(column)))
    value = text(column)
    distinct = subject.select(value, template("COUNT(*)"), where=present(column)).group_by(value)
    count, examples = 0, list[Sql]()
    answer = yield from stream(distinct)
    with warnings.catch_warnings(action="ignore"):  # The date parser's warnings quote values.
        for found, copies in answer:
            if not passes(found):
                count += copies
                if len(examples) < _KEPT_FOR_SAMPLES:
                    examples.append(exp.convert(found))
    query = subject.select(exp.Star(), where=exp.In(this=value, expressions=examples))
    counts = rows, considered, count
    result = failures(subject, f"{column.name} {problem}", [column], counts, query)
    result.query = None  # It quotes values.
    return result
