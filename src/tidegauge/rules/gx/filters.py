"""Turns a `row_condition`, in any of its spellings, into a SQL condition."""

import ast
import re
from itertools import pairwise
from typing import Any

from sqlglot import exp

from tidegauge.engines.sql import Sql, parse_expression, template
from tidegauge.engines.tables import Family
from tidegauge.errors import TidegaugeError
from tidegauge.rules.model import Subject, all_of, any_of
from tidegauge.rules.operands import absent, literal, moment_of, operand, present
from tidegauge.rules.values import comparable

_SIGNS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "IN",
    ast.NotIn: "NOT_IN",
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_PARSERS = (None, "pandas", "spark", "great_expectations", "great_expectations__experimental__")
_TOKEN = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|([&|~])""")
_WORDS = {"&": " and ", "|": " or ", "~": " not "}
_UNREADABLE = (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError)


def row_filter(subject: Subject, condition: Any, parser: str | None) -> Sql | None:
    if not condition:
        return None
    if parser not in _PARSERS:
        raise TidegaugeError(f'"{parser}" is not a condition_parser. Use pandas or spark.')
    try:
        if isinstance(condition, dict):
            return _of_object(subject, condition)
        return _of_text(subject, condition, parser)
    except _UNREADABLE:
        raise TidegaugeError(
            f"Cannot read the row_condition {str(condition)[:200]}. Write it as comparisons of "
            'columns and values, or as SQL with "condition_parser": "spark".'
        ) from None


def _of_object(subject: Subject, condition: dict[str, Any]) -> Sql:
    if (kind := condition["type"]) in ("and", "or"):
        parts = (_of_object(subject, part) for part in condition["conditions"])
        return all_of(*parts) if kind == "and" else any_of(*parts)
    if kind == "pass_through":
        return _of_text(subject, condition["pass_through_filter"], None)
    column = condition["column"]["name"]
    if kind == "nullity":
        return (absent if condition["is_null"] else present)(subject.column(column))
    if kind == "column_comparison":
        return _of_columns(
            subject, column, condition["operator"], condition["other_column"]["name"]
        )
    return _of_value(subject, column, condition["operator"], condition["parameter"])


def _of_text(subject: Subject, text: str, parser: str | None) -> Sql:
    if parser != "spark":
        try:
            return _of_python(
                subject, ast.parse(_TOKEN.sub(_as_python, text).strip(), mode="eval").body
            )
        except _UNREADABLE:
            if parser:
                raise
    return parse_expression(text, "spark", "The row_condition")


def _as_python(token: re.Match[str]) -> str:
    """In a pandas query, & | ~ bind as loosely as and, or, not; backticks quote a name."""
    return token[1] or (_WORDS[token[3]] if token[3] else f"col({token[2]!r})")


def _of_python(subject: Subject, node: ast.expr) -> Sql:
    match node:
        case ast.BoolOp(sign, values):
            parts = (_of_python(subject, value) for value in values)
            return all_of(*parts) if isinstance(sign, ast.And) else any_of(*parts)
        case ast.UnaryOp(ast.Not(), inner):
            return exp.not_(exp.paren(_of_python(subject, inner)))
        case ast.Compare(left, signs, others):
            sides = zip(signs, pairwise([left, *others]), strict=True)
            return all_of(*(_compared(subject, a, _SIGNS[type(s)], b) for s, (a, b) in sides))
        case ast.Call(ast.Attribute(owner, method), arguments) if column := _column(owner):
            if method == "isin":
                return _of_value(subject, column, "IN", _value(arguments[0]))
            test = {"notnull": present, "notna": present, "isnull": absent, "isna": absent}
            return test[method.lower()](subject.column(column))
    if (column := _column(node)) and subject.column(column).family == Family.BOOLEAN:
        return subject.column(column).sql
    raise ValueError(node)


def _compared(subject: Subject, left: ast.expr, sign: str, right: ast.expr) -> Sql:
    first, second = _column(left), _column(right)
    if first and second:
        return _of_columns(subject, first, sign, second)
    if first:
        return _of_value(subject, first, sign, _value(right))
    if second:
        return _of_value(subject, second, _MIRRORED[sign], _value(left))
    raise ValueError(left)


def _column(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Call(ast.Name(id="col"), [ast.Constant(value=str(name))]):
            return name
    return None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name(id="date"), [ast.Constant(value=str(day))]):
            return moment_of(day)
    return ast.literal_eval(node)


def _of_value(subject: Subject, column: str, sign: str, value: Any) -> Sql:
    if sign in ("==", "!=", "IN", "NOT_IN"):
        scale = operand(subject, column)
        among = scale.among(value if isinstance(value, list | tuple | set) else [value])
        return among if sign in ("==", "IN") else all_of(present(scale.column), exp.not_(among))
    scale = operand(subject, column, value)
    return template(
        f":end {_MIRRORED[sign]} :value", value=scale.sql, end=literal(scale.constant(value))
    )


def _of_columns(subject: Subject, first: str, sign: str, second: str) -> Sql:
    a, b = comparable(subject, subject.column(first), subject.column(second))
    return template(f":b {_MIRRORED[sign]} :a", a=a, b=b)
