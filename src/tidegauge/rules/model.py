"""What a rule is: a function from a table to a verdict, which asks for the numbers it needs.

A rule that needs data is a generator. It yields a question and is sent the answer, so the
runner can put the questions of all rules into one query.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from typing import Any, Self

from sqlglot import exp

from tidegauge.config.project import matches
from tidegauge.engines.base import Engine, Row
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import Column, Table
from tidegauge.errors import TidegaugeError
from tidegauge.results import Severity


@dataclass(frozen=True)
class Aggregates:
    """Asks for one value each over the table. They ignore the rows outside `where`."""

    table: exp.Table
    expressions: Sequence[Sql]
    where: Sql | None


@dataclass(frozen=True)
class Stream:
    """Asks for a query's rows in batches."""

    query: exp.Query


Question = Aggregates | Stream | exp.Query
type Steps[T] = Generator[Question, Any, T]
Sampler = Callable[[int], Steps[list[dict[str, Any]]]]
"""Fetches at most so many examples of what is wrong."""


def all_of(*conditions: Sql | None) -> Sql:
    return _joined(exp.and_, [c for c in conditions if c is not None]) or exp.true()


def any_of(*conditions: Sql) -> Sql:
    return _joined(exp.or_, conditions) or exp.false()


def _joined(join: Callable[..., Sql], conditions: Sequence[Sql]) -> Sql | None:
    # A balanced tree: a chain of thousands would be too deep for any parser.
    if len(conditions) <= 16:
        return join(*conditions) if conditions else None
    half = len(conditions) // 2
    return join(_joined(join, conditions[:half]), _joined(join, conditions[half:]))


def _no_sources(name: str) -> Engine:
    raise TidegaugeError(f'There is no source "{name}". Add it to `sources`.')


@dataclass(frozen=True)
class Subject:
    """The rows that a rule is about."""

    engine: Engine
    table: Table
    zone: tzinfo = UTC
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    where: Sql | None = None
    is_private: Callable[[Table, Column], bool] = lambda table, column: False
    open_source: Callable[[str], Engine] = _no_sources
    dry_run: bool = False

    def filtered(self, condition: Sql | None) -> Self:
        return self if condition is None else replace(self, where=all_of(self.where, condition))

    def column(self, name: str) -> Column:
        return self.table.column(name)

    def sibling(self, name: str) -> Table:
        """Another table of the source. A bare name is looked for in this table's schema first."""
        beside = f"{self.table.name.rpartition('.')[0]}.{name}".casefold()
        known = self.engine.tables()
        for found in (
            [table for table in known if name == table or table.casefold() == beside],
            [table for table in known if matches(table, name)],
        ):
            if len(found) == 1:
                name = found[0]
                break
        return self.table if name == self.table.name else self.engine.describe(name)

    def hides(self, column: Column, table: Table | None = None) -> bool:
        """Whether a column is private, or holds or is part of one that is."""
        table = table or self.table
        return any(
            self.is_private(table, other)
            for other in table.columns
            if all(a == b for a, b in zip(column.path, other.path, strict=False))
        )

    def only(self, value: Sql) -> Sql:
        """The value in these rows, and NULL in the table's others."""
        if self.where is None:
            return value
        return template("CASE WHEN :met THEN :value END", met=self.where, value=value)

    def count(self, *conditions: Sql | None) -> Sql:
        given = [c for c in (self.where, *conditions) if c is not None]
        return template("TG_COUNT_IF(:met)", met=all_of(*given)) if given else template("COUNT(*)")

    def select(self, *expressions: Sql, where: Sql | None = None) -> exp.Select:
        query = exp.select(*expressions).from_(self.table.sql.copy(), copy=False)
        condition = self.filtered(where).where
        return query if condition is None else query.where(condition.copy(), copy=False)

    def measure(self, *aggregates: Sql) -> Steps[list[Any]]:
        values: list[Any] = []
        for first in range(0, len(aggregates), most := self.engine.max_expressions):
            values += yield Aggregates(self.table.sql, aggregates[first : first + most], self.where)
        return values


def fetch(query: exp.Query) -> Steps[list[Row]]:
    rows: list[Row] = yield query
    return rows


def stream(query: exp.Query) -> Steps[Iterator[Row]]:
    batches = yield Stream(query)
    return (row for batch in batches for row in batch)


@dataclass(frozen=True)
class RowTest:
    """A rule that each row passes or fails by itself, so any scan can count it."""

    problem: str
    """What is so in a failing row, such as `email is NULL`."""
    columns: Sequence[Column]
    failing: Sql
    considered: Sql | None = None
    """Other rows neither pass nor fail."""
    costly: bool = False
    """It depends on its one column alone, and costs more for a row than grouping does."""


@dataclass
class Failures:
    """How many rows broke a rule."""

    message: str
    columns: Sequence[Column]
    rows: int
    considered: int
    count: int
    query: exp.Query | None
    """Selects those rows, and quotes none of the data."""
    sample: Sampler


@dataclass
class Verdict:
    passed: bool
    message: str
    """Says what is wrong. It is stored and sent, so it quotes no text from the table."""
    observed: Any = None
    lower: Any = None
    upper: Any = None
    failures: Failures | None = None
    sample: Sampler | None = None
    samples: list[dict[str, Any]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    minor: bool = False
    """The rule was broken, and the harm is over."""


Judged = RowTest | Failures | Verdict
Test = Callable[[Subject], Judged | Steps[Judged]]


def refuse(error: TidegaugeError, subject: Subject) -> Judged:
    """The test of a rule that could not be made."""
    raise error


@dataclass
class Rule:
    name: str
    test: Test
    column: str | None = None
    where: Callable[[Subject], Sql | None] = lambda subject: None
    mostly: float = 1
    """The least share of rows that must pass."""
    spare_rows: int = 0
    """How many rows may fail in any case."""
    samples: int = 0
    severity: Severity | None = None
    reads_text: bool = False
    """It is about how `column` is written, so a file's cells are not parsed for it."""

    def tolerates(self, failing: float, considered: float) -> bool:
        if failing <= self.spare_rows:
            return True
        return considered > 0 and (considered - failing) / considered >= self.mostly
