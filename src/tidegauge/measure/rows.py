"""The rows that a watch covers, and the parts that all queries on them share."""

import re
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from tidegauge.engines.base import Engine, Row
from tidegauge.engines.sql import Sql, enclosed, name, template
from tidegauge.engines.tables import Column, Family, Table
from tidegauge.measure.buckets import Buckets
from tidegauge.measure.times import TimeColumn

BOOLEAN_TEXT = "CASE WHEN :x THEN 'true' WHEN NOT :x THEN 'false' END"
_PARTS = ("raw", "value", "number", "length", "cut")
_INPUT = re.compile(rf"\btg_({'|'.join(_PARTS)})\b")
_RENDERED: dict[tuple[type[Engine], str], str] = {}


@dataclass(frozen=True, eq=False)
class Computed:
    """An expression that is measured like a column."""

    name: str
    sql: Sql
    family: Family = Family.FLOAT


Subject = Column | Computed


@dataclass
class Rows:
    engine: Engine
    table: Table
    time: TimeColumn | None
    where: Sql | None = None
    partition: TimeColumn | None = None
    """Where that is not the time column."""
    partition_lag: float = 0
    """How far a row's partition can lie before its time."""
    preview: list[str] | None = None
    """On a dry run, collects the SQL in place of running it."""

    def query(self, query: Sql) -> list[Row]:
        """Uses the tree up."""
        if self.preview is None:
            return self.engine.fetch(self.engine.render(query, copy=False))
        cost = self.engine.estimate(query)
        self.preview.append(self.engine.render(query, pretty=True) + (f"\n-- {cost}" * bool(cost)))
        return []

    def select(self, items: list[Sql], *conditions: Sql | None) -> exp.Select:
        query = exp.Select(expressions=items, from_=exp.From(this=self.table.sql.copy()))
        given = [condition for condition in (*conditions, self.where) if condition is not None]
        return query.where(exp.and_(*given), copy=False) if given else query

    def pruned(self, since: float) -> Sql | None:
        return self.partition.since(since - self.partition_lag) if self.partition else None

    def within(self, buckets: Buckets, as_of: float | None = None) -> list[Sql | None]:
        """The conditions for rows in these buckets, up to `as_of`."""
        if self.time is None:
            return []
        start, end = int(buckets.edges[0]), int(buckets.edges[-1])
        end = end if as_of is None else min(end, int(as_of) + 1)
        return [self.time.since(start), self.time.before(end), self.pruned(start)]

    def bucket_number(self, buckets: Buckets) -> Sql:
        return self.time.bucket_number(buckets.edges) if self.time else exp.convert(0)

    def nested(self, inner: exp.Select, items: list[Sql]) -> exp.Select:
        """A query on `inner`, under the table's own name, which users' SQL may use."""
        alias = self.table.sql.this if isinstance(self.table.sql.this, exp.Identifier) else None
        named = exp.TableAlias(this=alias.copy() if alias else name("tg_rows"))
        return exp.Select(
            expressions=items, from_=exp.From(this=exp.Subquery(this=inner, alias=named))
        )


def inputs_of(subject: Subject) -> dict[str, Any]:
    """What `:value`, `:number` and `:length` stand for in a metric's SQL."""
    return {key: template(text, x=subject.sql) for key, text in _inputs(subject.family).items()}


def _inputs(family: Family) -> dict[str, str]:
    if family == Family.TEXT:
        return {"value": "TG_TEXT(:x)", "length": "TG_DOUBLE(TG_LENGTH(TG_TEXT(:x)))"}
    if family == Family.BOOLEAN:
        return {"value": BOOLEAN_TEXT}
    return {"value": ":x", "number": "TG_FINITE(:x)" if family == Family.FLOAT else "TG_DOUBLE(:x)"}


class Inputs:
    """The select list of an inner query, on whose names aggregates are built.

    A table has hundreds of aggregates but few kinds, so each kind is rendered once.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.items: list[Sql] = []
        self._aliases: dict[str, str] = {}
        self._spelled: dict[Subject, str] = {}

    def add(self, sql: Sql, alias: str | None = None) -> str:
        alias = alias or f"tg_{len(self.items)}"
        self.items.append(exp.Alias(this=sql.copy(), alias=exp.Identifier(this=alias)))
        return alias

    def fill(self, text: str, subject: Subject, cut: float = 0) -> str:
        """Native SQL for a metric's template on this subject."""

        def alias(match: re.Match[str]) -> str:
            if match[1] == "cut":
                return f"({float(cut)!r})"
            sql = self._native((_inputs(subject.family) | {"raw": ":x"})[match[1]])
            if (sql := sql.replace("tg_x", self._spelling(subject))) not in self._aliases:
                self._aliases[sql] = f"tg_{len(self.items)}"
                self.items.append(exp.Var(this=f"{sql} AS {self._aliases[sql]}"))
            return self._aliases[sql]

        return _INPUT.sub(alias, self._native(text))

    def _spelling(self, subject: Subject) -> str:
        if subject not in self._spelled:
            self._spelled[subject] = self.engine.render(enclosed(subject.sql.copy()), copy=False)
        return self._spelled[subject]

    def _native(self, text: str) -> str:
        if (key := (type(self.engine), text)) not in _RENDERED:
            markers = {part: exp.column(f"tg_{part}") for part in (*_PARTS, "x")}
            _RENDERED[key] = self.engine.render(template(text, **markers))
        return _RENDERED[key]
