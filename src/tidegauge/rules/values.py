"""Rules that each row meets or breaks by its own values."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import combinations
from typing import Any, Literal

from sqlglot import exp

from tidegauge.engines.sql import Sql, parse_expression, template
from tidegauge.engines.tables import NUMBERS, TIMES, Column, Family
from tidegauge.errors import TidegaugeError
from tidegauge.rules.model import RowTest, Subject, all_of, any_of
from tidegauge.rules.operands import (
    Limits,
    absent,
    literal,
    number,
    operand,
    present,
    some,
    spelled,
    text,
)
from tidegauge.rules.rows import each_row, each_value

Ignore = Literal[
    "both_values_are_missing",
    "all_values_are_missing",
    "either_value_is_missing",
    "any_value_is_missing",
    "neither",
    "never",
]
"""Which rows a rule on several columns leaves out."""
ALL_MISSING: Ignore = "all_values_are_missing"


def not_null(subject: Subject, column: str) -> RowTest:
    found = subject.column(column)
    return RowTest(f"{found.name} is NULL", [found], absent(found))


def null(subject: Subject, column: str) -> RowTest:
    found = subject.column(column)
    return RowTest(f"{found.name} is not NULL", [found], present(found))


def in_set(subject: Subject, column: str, value_set: list[Any] | None) -> RowTest:
    value = operand(subject, column)
    passing = exp.true() if value_set is None else value.among(value_set)
    return each_value(f"is not one of {some(value_set or ['none'])}", value.column, passing)


def not_in_set(subject: Subject, column: str, value_set: list[Any]) -> RowTest:
    value = operand(subject, column)
    passing = exp.not_(value.among(value_set))
    return each_value(f"is one of {some(value_set)}", value.column, passing)


def between(subject: Subject, column: str, limits: Limits) -> RowTest:
    value = operand(subject, column, limits.low, limits.high)
    scaled = _possible(limits.on(value))
    return each_value(f"is {limits.broken}", value.column, scaled.condition(value.sql))


def in_range(subject: Subject, column: str, low: Any, high: Any) -> RowTest:
    found, limits = subject.column(column), Limits(low, high)
    if found.family != Family.DATE and (last := _day(high)) and last < date.max:
        # A date covers its whole day.
        limits = Limits(low, last + timedelta(days=1), strict_high=True)
    test = between(subject, column, limits)
    holds_nan = found.family == Family.FLOAT or (
        found.family == Family.DECIMAL and subject.engine.dialect == "postgres"
    )
    if not holds_nan:
        return test
    # Engines sort NaN above every number, so it would meet any minimum.
    wild = all_of(present(found), template("TG_FINITE(:value) IS NULL", value=found.sql))
    return replace(test, failing=any_of(test.failing, wild))


def _day(value: Any) -> date | None:
    try:
        return date.fromisoformat(str(value)) if str(value)[4:5] == "-" else None
    except ValueError:
        return None


def length_between(subject: Subject, column: str, limits: Limits) -> RowTest:
    found = subject.column(column)
    passing = _possible(limits).condition(template("TG_LENGTH(:value)", value=text(found)))
    return each_value(f"is not {limits} characters long", found, passing)


def _possible(limits: Limits) -> Limits:
    if limits.low is None and limits.high is None:
        raise TidegaugeError("This rule has no limit. Give a least or a greatest value.")
    if None not in (limits.low, limits.high) and limits.low > limits.high:
        raise TidegaugeError("The least value is above the greatest. Swap them.")
    return limits


def condition(subject: Subject, name: str, sql: str) -> RowTest:
    met = parse_expression(sql, subject.engine.dialect, f"The condition {name}")
    return RowTest(f"The condition {name} is false", [], exp.not_(exp.paren(met)))


def equal(subject: Subject, column_list: list[str], ignore_row_if: Ignore = ALL_MISSING) -> RowTest:
    columns = several(subject, column_list)
    passing = all_of(*(_same(subject, columns[0], other) for other in columns[1:]))
    return each_row(f"{names(columns)} differ", columns, passing, kept(columns, ignore_row_if))


def all_different(
    subject: Subject, column_list: list[str], ignore_row_if: Ignore = ALL_MISSING
) -> RowTest:
    columns = several(subject, column_list)
    repeated = any_of(*(_same(subject, a, b) for a, b in combinations(columns, 2)))
    problem = f"{names(columns)} share a value"
    return each_row(problem, columns, exp.not_(repeated), kept(columns, ignore_row_if))


def compared(subject: Subject, first: str, sign: str, second: str, ignore: Ignore) -> RowTest:
    columns = several(subject, [first, second])
    a, b = comparable(subject, *columns)
    passing = template(f":a {sign} :b", a=a, b=b)
    if sign == ">=":
        passing = any_of(passing, all_of(*map(absent, columns)))
    problem = f"{columns[0].name} {sign} {columns[1].name} does not hold"
    return each_row(problem, columns, passing, kept(columns, ignore))


def tuple_in_set(
    subject: Subject, column_list: list[str], allowed: Sequence[Sequence[Any]], ignore: Ignore
) -> RowTest:
    operands = [operand(subject, name) for name in column_list]
    columns = [value.column for value in operands]
    matches = (
        all_of(
            *(
                absent(value.column) if wanted is None else value.among([wanted])
                for value, wanted in zip(operands, entry, strict=True)
            )
        )
        for entry in allowed
    )
    problem = f"{names(columns)} are not an accepted pair"
    return each_row(problem, columns, any_of(*matches), kept(columns, ignore))


def sum_equals(
    subject: Subject, column_list: list[str], sum_total: float, ignore_row_if: Ignore = ALL_MISSING
) -> RowTest:
    columns = several(subject, column_list)
    total: Sql = template("TG_DOUBLE(0)") if _may_overflow(columns) else literal(0)
    for column in columns:
        total = exp.Add(this=total, expression=number(column))
    passing = template(":total = :wanted", total=total, wanted=literal(sum_total))
    problem = f"{names(columns)} do not add up to {spelled(sum_total)}"
    return each_row(problem, columns, passing, kept(columns, ignore_row_if))


def _may_overflow(columns: Sequence[Column]) -> bool:
    return all(column.family == Family.INTEGER for column in columns)


def several(subject: Subject, column_list: Sequence[str]) -> list[Column]:
    if len(column_list) < 2:
        raise TidegaugeError("This rule needs at least two columns.")
    return [subject.column(name) for name in column_list]


def kept(columns: Sequence[Column], ignore: Ignore) -> Sql | None:
    if ignore in ("neither", "never"):
        return None
    join = any_of if ignore.startswith(("both", "all")) else all_of
    return join(*map(present, columns))


def names(columns: Sequence[Column]) -> str:
    *first, last = (column.name for column in columns)
    return f"{', '.join(first)} and {last}" if first else last


def comparable(subject: Subject, a: Column, b: Column) -> tuple[Sql, Sql]:
    """Two columns on one scale: as text, unless both are numbers or both are times."""
    families = {a.family, b.family}
    if families <= NUMBERS or (families <= TIMES and len(families) == 1):
        return a.sql, b.sql
    if families <= TIMES:
        return operand(subject, a.name).sql, operand(subject, b.name).sql
    return text(a), text(b)


def _same(subject: Subject, first: Column, second: Column) -> Sql:
    a, b = comparable(subject, first, second)
    return template("COALESCE(:a = :b, :a IS NULL AND :b IS NULL)", a=a, b=b)
