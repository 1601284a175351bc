"""Builds SQL as trees. Names and values only ever enter a query through these."""

from functools import lru_cache
from typing import Any, cast

import sqlglot
from sqlglot import exp

from tidegauge.errors import TidegaugeError

Sql = exp.Expr

_WRITES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.Drop, exp.Alter)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Sql:
    return sqlglot.parse_one(text)


def template(text: str, **values: Sql | str | float) -> Sql:
    """Our own portable SQL, with each `:name` replaced by a tree or a literal.

    Functions named `TG_…` are spelled by the engine; see `Engine.functions`.
    """

    # Building anew leaves the parser's positions behind, which are most of the cost of a copy.
    def built(node: Any) -> Any:
        if type(node) is list:
            return [built(item) for item in node]
        if not isinstance(node, Sql):
            return node
        if not isinstance(node, exp.Placeholder):
            return type(node)(**{key: built(part) for key, part in node.args.items()})
        value = values[node.name]
        return enclosed(value.copy()) if isinstance(value, Sql) else exp.convert(value)

    return cast(Sql, built(_parsed(text)))


def divides(n: int, hash: Sql) -> Sql:
    """True of one hash in `n`. A mask is quicker than a division."""
    if n.bit_count() == 1:
        return template("(:hash & :mask) = 0", hash=hash, mask=n - 1)
    return template(":hash % :n = 0", hash=hash, n=n)


def enclosed(node: Sql) -> Sql:
    """Safe to use as an operand."""
    is_operation = isinstance(node, exp.Binary | exp.Predicate | exp.Not | exp.Neg)
    return exp.Paren(this=node) if is_operation else node


def name(identifier: str) -> exp.Identifier:
    return exp.to_identifier(identifier, quoted=True)


def parse_expression(text: str, dialect: str, what: str) -> Sql:
    """A user's condition or aggregate. `what` names the setting in errors."""
    node = _parse_one(text, dialect, what)
    if not isinstance(node, exp.Condition | exp.Filter | exp.Window | exp.WithinGroup):
        raise TidegaugeError(f"{what} must be one SQL expression, not a statement: {text}")
    return node


def parse_select(text: str, dialect: str, what: str) -> exp.Query:
    """A user's query. Anything but a single SELECT is refused."""
    node = _parse_one(text, dialect, what)
    if not isinstance(node, exp.Query):
        raise TidegaugeError(f"{what} must be a single SELECT.")
    return node


def _parse_one(text: str, dialect: str, what: str) -> Sql:
    try:
        parsed = sqlglot.parse(text, read=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        details = getattr(error, "errors", None)
        place = f' near "{details[0]["highlight"]}" on line {details[0]["line"]}' if details else ""
        raise TidegaugeError(f"{what} is not valid SQL{place}. Check it: {text[:200]}") from None
    nodes = [node for node in parsed if node and not isinstance(node, exp.Semicolon)]
    if len(nodes) != 1 or nodes[0].find(*_WRITES):
        raise TidegaugeError(f"{what} must be a single statement that only reads.")
    return nodes[0]
