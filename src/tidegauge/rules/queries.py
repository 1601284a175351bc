"""Rules that people write as a whole query."""

from collections import Counter
from functools import partial
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from tidegauge import wording
from tidegauge.engines.sql import name as quoted
from tidegauge.engines.sql import parse_select, template
from tidegauge.engines.tables import Table
from tidegauge.errors import TidegaugeError
from tidegauge.rules.model import Failures, Steps, Subject, fetch
from tidegauge.rules.rows import sampled

MOST_COMPARED = 100_000
_UNNAMED = "tg_unnamed"


def no_rows(subject: Subject, name: str, sql: str, *, of_table: bool = False) -> Steps[Failures]:
    """Fails by the rows that a SELECT returns, which `of_table` weighs against the table's."""
    query = parse_select(sql, subject.engine.dialect, f"The test {name}")
    returned = exp.select(exp.Star()).from_(query.subquery("tg_test"))
    [rows] = (yield from subject.measure(subject.count())) if of_table else [0]
    [[count]] = yield from fetch(returned.select(template("COUNT(*)"), append=False))
    message = f"The test {name} returned {wording.count(count, 'row')}"
    sample = partial(_sample, subject, query, returned)
    return Failures(message, [], int(rows), int(rows), int(count), query, sample)


def same_rows(
    subject: Subject, base_query: str, comparison_data_source_name: str, comparison_query: str
) -> Steps[Failures]:
    """Two queries, the second on another source, give the same rows in any order."""
    ours = Counter(map(_hashable, (yield from fetch(_limited(base_query, subject.engine.dialect)))))
    with subject.open_source(comparison_data_source_name) as other:
        theirs = Counter(map(_hashable, other.query(_limited(comparison_query, other.dialect))))
    if (rows := max(ours.total(), theirs.total())) > MOST_COMPARED:
        raise TidegaugeError(f"A query gives over {MOST_COMPARED:,} rows. Compare aggregates.")
    count = rows - (ours & theirs).total()
    message = f"The two queries differ in {count:,} of {wording.count(rows, 'row')}"
    return Failures(message, [], rows, rows, count, None, partial(sampled, exp.Select(), {}))


def _limited(sql: str, dialect: str) -> exp.Select:
    query = parse_select(sql, dialect, "The query")
    return exp.select(exp.Star()).from_(query.subquery("tg_query")).limit(MOST_COMPARED + 1)


def _hashable(row: Any) -> tuple[Any, ...]:
    return tuple(repr(value) if isinstance(value, list | dict) else value for value in row)


def _sample(
    subject: Subject, query: exp.Query, returned: exp.Select, size: int
) -> Steps[list[dict[str, Any]]]:
    try:
        names = _public_outputs(subject, query)
    except SqlglotError, TidegaugeError:
        names = []  # What cannot be traced to its columns may be private.
    fields = {n: template("TG_TEXT(:value)", value=exp.column(quoted(n))) for n in names}
    return (yield from sampled(returned, fields, size))


def _public_outputs(subject: Subject, query: exp.Query) -> list[str]:
    """The query's columns that are known to be made from no private one."""
    from sqlglot.lineage import lineage
    from sqlglot.optimizer.qualify import qualify

    query, dialect = query.copy(), subject.engine.dialect
    own = {cte.alias_or_name.casefold() for cte in query.find_all(exp.CTE)}
    tables: dict[str, Table] = {}
    for node in list(query.find_all(exp.Table)):
        if node.db or node.name.casefold() not in own:
            # Names of our own make the schema one level deep, however the query spells them.
            tables[label := f"tg_{len(tables)}"] = subject.sibling(
                ".".join(part.name for part in node.parts)
            )
            alias = node.args.get("alias") or exp.TableAlias(this=node.this)
            node.replace(exp.Table(this=quoted(label), alias=alias))
    schema: dict[str, Any] = {
        quoted(label).sql(dialect): {quoted(c.path[0]).sql(dialect): "TEXT" for c in table.columns}
        for label, table in tables.items()
    }
    # Each engine has its own name for an output without one, so those are left out.
    for select in list(query.selects):
        if not isinstance(select, exp.Alias | exp.Column | exp.Star):
            select.replace(exp.alias_(select.copy(), _UNNAMED))
    qualified = qualify(query, schema=schema, dialect=dialect)
    assert isinstance(qualified, exp.Query)
    if qualified.find(exp.TableColumn, exp.Columns, exp.Pivot, exp.PositionalColumn):
        return []

    def is_public(output: str) -> bool:
        for step in lineage(exp.column(quoted(output)), qualified, schema, dialect=dialect).walk():
            source = step.expression
            if isinstance(source, exp.Table):
                table = tables[source.name]
                if subject.hides(
                    table.column(exp.to_column(step.name, dialect=dialect).name), table
                ):
                    return False
            elif isinstance(source, exp.Placeholder) or any(
                not isinstance(star.parent, exp.Count) for star in source.find_all(exp.Star)
            ):
                return False
        return True

    outputs = qualified.named_selects
    named = (o for o in outputs if outputs.count(o) == 1 and o.lower() != _UNNAMED)
    return [output for output in named if is_public(output)]
