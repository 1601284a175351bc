"""Works out `{"$PARAMETER": …}` values. Expressions are walked as trees and never executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from tidegauge.errors import TidegaugeError

_KEY = "$PARAMETER"
_LONGEST = 2000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: lambda a, b: _quantity(a) * _quantity(b),
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "round": lambda x, digits=None: round(x, digits and max(-20, digits)),
    "trunc": math.trunc,
    "sgn": lambda x: (x > 0) - (x < 0),
    "exp": math.exp,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
    "datetime": datetime,
    "timedelta": timedelta,
}


def resolved(value: Any, given: Mapping[str, Any], now: datetime) -> Any:
    if not isinstance(value, dict) or _KEY not in value:
        return value
    siblings = {key.removeprefix(f"{_KEY}."): item for key, item in value.items()}
    known = {"PI": math.pi, "E": math.e, **given, **siblings}
    if (text := str(value[_KEY])) in known:
        return known[text]

    def work_out(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float()):
                return node.value
            case ast.Name(id=name):
                if name not in known:
                    raise TidegaugeError(f'The parameter "{name}" has no value. Give it one.')
                return _quantity(known[name])
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)](work_out(left), work_out(right))
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](work_out(operand))
            case ast.Call(ast.Name(id="now"), [], []):
                return now
            case ast.Call(ast.Name(id=name), arguments, keywords):
                named = {str(keyword.arg): work_out(keyword.value) for keyword in keywords}
                return _FUNCTIONS[name](*map(work_out, arguments), **named)
        raise ValueError(node)

    try:
        if len(text) > _LONGEST:
            raise ValueError(text)
        return work_out(ast.parse(text.strip().replace("^", "**"), mode="eval").body)
    except SyntaxError, ValueError, TypeError, KeyError, ArithmeticError, RecursionError:
        raise TidegaugeError(
            f'"{text[:200]}" is neither a given parameter nor arithmetic on some. Give it a value.'
        ) from None


def _quantity(value: Any) -> Any:
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            return datetime.fromisoformat(value)
    if isinstance(value, list | dict):
        raise TypeError(value)
    return value
