"""Counts and samples the rows that break a rule."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlglot import exp

from tidegauge import wording
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import NUMBERS, Column, Family
from tidegauge.results import plain
from tidegauge.rules.model import Failures, RowTest, Steps, Subject, all_of, fetch
from tidegauge.rules.operands import present, text

_LONGEST_SAMPLE = 200
_PEEK = 100_000
_SAMPLED_AS_THEY_ARE = {*NUMBERS, Family.BOOLEAN} - {Family.DECIMAL}


def each_value(problem: str, column: Column, passing: Sql) -> RowTest:
    """A test of the values that are not NULL."""
    return each_row(f"{column.name} {problem}", [column], passing, present(column))


def each_row(
    problem: str, columns: Sequence[Column], passing: Sql, considered: Sql | None
) -> RowTest:
    """A row for which `passing` is unknown fails."""
    failing = template("NOT COALESCE(:passing, FALSE)", passing=passing)
    return RowTest(problem, columns, all_of(considered, failing), considered)


def counted(subject: Subject, test: RowTest) -> Steps[Failures]:
    totals = subject.count(), subject.count(test.considered)
    if test.costly and (yield from _repeats_often(subject, test.columns[0])):
        value = test.columns[0].sql
        groups = subject.select(value, template("COUNT(*) AS tg_copies")).group_by(value)
        total = template("SUM(CASE WHEN :failing THEN tg_copies END)", failing=test.failing)
        [[count]] = yield from fetch(exp.select(total).from_(groups.subquery("tg_groups")))
        counts = [*(yield from subject.measure(*totals)), count]
    else:
        counts = yield from subject.measure(*totals, subject.count(test.failing))
    query = subject.select(exp.Star(), where=test.failing)
    return failures(subject, test.problem, test.columns, counts, query)


def _repeats_often(subject: Subject, column: Column) -> Steps[bool]:
    """Whether to test each value once. Only on DuckDB is one more query as good as free."""
    if subject.engine.dialect != "duckdb" or subject.dry_run or len(column.path) > 1:
        return False
    first = subject.select(column.sql).limit(_PEEK).subquery("tg_first")
    counts = template("COUNT(*)"), template("COUNT(DISTINCT :value)", value=column.sql)
    [[rows, distinct]] = yield from fetch(exp.select(*counts).from_(first))
    return bool(rows == _PEEK and distinct < _PEEK / 4)


def failures(
    subject: Subject,
    problem: str,
    columns: Sequence[Column],
    counts: Sequence[Any],
    query: exp.Select,
) -> Failures:
    """`counts` are of all rows, the considered and the failing, which `query` selects."""
    rows, considered, count = (int(number or 0) for number in counts)
    sample = partial(_sample, subject, columns, query)
    message = in_rows(problem, count, considered)
    return Failures(message, columns, rows, considered, count, query, sample)


def in_rows(problem: str, failing: float, considered: float) -> str:
    """Such as `email is NULL in 25 of 1,000 rows (2.5%)`."""
    share = f" ({wording.percent(failing / considered)})" if failing and considered else ""
    return f"{problem} in {wording.number(failing)} of {wording.count(considered, 'row')}{share}"


def _sample(
    subject: Subject, tested: Sequence[Column], query: exp.Select, size: int
) -> Steps[list[dict[str, Any]]]:
    columns = dict.fromkeys([*tested, *(c for c in subject.table.columns if len(c.path) == 1)])
    fields = {
        column.name: sampled_form(column)
        for column in list(columns)[: subject.engine.max_expressions]
        if not subject.hides(column)
    }
    return (yield from sampled(query, fields, size))


def sampled_form(column: Column) -> Sql:
    """Drivers give other types as objects of their own."""
    return column.sql if column.family in _SAMPLED_AS_THEY_ARE else text(column)


def sampled(query: exp.Select, fields: dict[str, Sql], size: int) -> Steps[list[dict[str, Any]]]:
    if not fields:
        return []
    rows = yield from fetch(query.select(*fields.values(), append=False).limit(size))
    return [dict(zip(fields, map(_shortened, row), strict=True)) for row in rows]


def _shortened(value: Any) -> Any:
    too_long = isinstance(value, str) and len(value) > _LONGEST_SAMPLE
    return f"{value[:_LONGEST_SAMPLE]}…" if too_long else plain(value)
