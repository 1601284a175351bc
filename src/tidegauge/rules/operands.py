"""Compares a column with people's values in the same way on every engine."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
from sqlglot import exp

from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import NUMBERS, TIMES, Column, Family
from tidegauge.errors import TidegaugeError
from tidegauge.rules.model import Subject, all_of

Constant = str | int | float

_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_SHORT_FLOATS = {("duckdb", "FLOAT"), ("postgres", "real")}
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), 1) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), 0
)
_SPELLINGS = {
    Family.BOOLEAN: "CASE WHEN :value THEN 1 WHEN NOT :value THEN 0 END",
    Family.DATE: "TG_OR_INFINITY(TG_EPOCH_OF_DATE(:value), :value)",
    Family.TIMESTAMP: "TG_OR_INFINITY(TG_EPOCH_OF_TIMESTAMP(:value), :value)",
    Family.INSTANT: "TG_OR_INFINITY(TG_EPOCH_OF_INSTANT(:value), :value)",
    Family.TEXT: "TG_TEXT(:value)",
    Family.OTHER: "TG_TEXT(:value)",
}


@dataclass(frozen=True)
class Operand:
    """A column as text or a number: booleans are 0 and 1, times are seconds since 1970."""

    column: Column
    family: Family
    sql: Sql
    zone: tzinfo
    is_short: bool = False
    """Its floats have 32 bits, so that the 0.3 it stores is a little more than 0.3."""

    def constant(self, value: Any) -> Constant:
        """A person's value on the same scale. Raises where it has no place on it."""
        try:
            if self.family in TIMES:
                return self._seconds(value)
            if self.family in NUMBERS or self.family == Family.BOOLEAN:
                return self._number(value)
        except ValueError, TypeError, OverflowError:
            raise TidegaugeError(
                f'{self.column.name} is of type {self.column.type}, and "{value}" is not. '
                "Give a value of that type."
            ) from None
        return str(value).lower() if isinstance(value, bool) else str(value)

    def constants(self, values: Iterable[Any]) -> list[Constant]:
        """Those of the values that the column could hold."""
        found = []
        for value in values:
            try:
                found += [] if value is None else [self.constant(value)]
            except TidegaugeError:
                continue
        return list(dict.fromkeys(found))

    def shown(self, value: Any) -> Any:
        """A value from the engine, as people would write it."""
        if value is None or isinstance(value, str):
            return value
        if self.family in TIMES and -6e10 < value < 2.5e11:
            moment = datetime.fromtimestamp(float(value), UTC)
            if self.family == Family.INSTANT:
                return moment
            return moment.date() if self.family == Family.DATE else moment.replace(tzinfo=None)
        if self.family == Family.BOOLEAN:
            return bool(value)
        if self.is_short:
            return float(str(np.float32(value)))
        return value if isinstance(value, int) else float(value)

    def among(self, values: Iterable[Any]) -> Sql:
        constants = self.constants(values)
        # An accented letter can be saved as one character or as two.
        forms = (normalize(f, c) for c in constants if isinstance(c, str) for f in _FORMS)
        listed = [literal(constant) for constant in dict.fromkeys([*constants, *forms])]
        return exp.In(this=self.sql.copy(), expressions=listed) if listed else exp.false()

    def _number(self, value: Any) -> int | float:
        text = str(value).strip().lower()
        if self.family == Family.BOOLEAN and text in _TRUTHS:
            return _TRUTHS[text]
        if isinstance(value, int) or text.lstrip("-").isdigit():
            return int(value)
        if math.isnan(number := float(value)):
            raise ValueError(value)
        return float(np.float32(number)) if self.is_short and abs(number) < 1e38 else number

    def _seconds(self, value: Any) -> int | float:
        moment = moment_of(value)
        if self.family == Family.INSTANT:
            seconds = moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp()
        else:
            wall_clock = moment.astimezone(self.zone) if moment.tzinfo else moment
            seconds = wall_clock.replace(tzinfo=UTC).timestamp()
        return int(seconds) if seconds.is_integer() else seconds


def operand(subject: Subject, name: str, *limits: Any) -> Operand:
    """`limits` are what the column will be ordered against, which may say how to read it."""
    column = subject.column(name)
    family, spelling = column.family, _SPELLINGS.get(column.family, ":value")
    if (subject.engine.dialect, column.type) in _SHORT_FLOATS:
        return Operand(column, family, double(column), subject.zone, is_short=True)
    if family in NUMBERS and column.name in subject.table.bad_values:
        # SQLite keeps the text, and sorts it above every number.
        spelling = "CASE WHEN TG_DOUBLE(:value) IS NOT NULL THEN :value END"
    given = [limit for limit in limits if limit is not None]
    if family not in NUMBERS | TIMES | {Family.BOOLEAN}:
        if any(isinstance(limit, date) for limit in given):
            family, spelling = Family.TIMESTAMP, "TG_EPOCH_OF_TEXT(:value)"
        elif any(isinstance(limit, int | float) for limit in given):
            return Operand(column, Family.FLOAT, number(column), subject.zone)
    return Operand(column, family, template(spelling, value=column.sql), subject.zone)


def number(column: Column) -> Sql:
    if column.family in NUMBERS:
        return column.sql
    if column.family == Family.BOOLEAN:
        return template(_SPELLINGS[Family.BOOLEAN], value=column.sql)
    if is_untyped(column):
        return template("TG_DOUBLE(NULL)")
    raise TidegaugeError(
        f"{column.name} is of type {column.type}, and this rule needs numbers. "
        "Choose another column, or cast it in a SQL test."
    )


def double(column: Column) -> Sql:
    return template("TG_DOUBLE(:value)", value=number(column))


def text(column: Column) -> Sql:
    return template("TG_TEXT(:value)", value=column.sql)


def is_untyped(column: Column) -> bool:
    """A column of a file or frame that holds no value to tell its type by."""
    return column.type.strip('"') in ("EMPTY", "NULL")


def present(column: Column) -> Sql:
    return template(":value IS NOT NULL", value=column.sql)


def absent(column: Column) -> Sql:
    return template(":value IS NULL", value=column.sql)


def literal(value: Constant) -> Sql:
    if not isinstance(value, float):
        return exp.convert(value)
    digits = repr(max(-1.7e308, min(value, 1.7e308)))
    # With an exponent it is read as a double, not as a decimal that may round to a neighbour.
    return exp.Literal.number(digits if len(digits) < 16 or "e" in digits else f"{digits}e0")


def moment_of(value: Any) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        from dateutil.parser import parse

        moment: datetime = parse(value)
        return moment


@dataclass(frozen=True)
class Limits:
    """A range. None, or an infinity, leaves that end open."""

    low: Any = None
    high: Any = None
    strict_low: bool = False
    strict_high: bool = False

    def on(self, scale: Operand) -> Limits:
        low, high = (None if x is None else scale.constant(x) for x in (self.low, self.high))
        return Limits(low, high, self.strict_low, self.strict_high)

    def hold(self, value: Any) -> bool:
        if value is None or value != value:
            return False
        above = self.low is None or (value > self.low if self.strict_low else value >= self.low)
        return above and (
            self.high is None or (value < self.high if self.strict_high else value <= self.high)
        )

    def condition(self, value: Sql) -> Sql:
        ends = (
            (self.low, ":value > :end" if self.strict_low else ":value >= :end", -math.inf),
            (self.high, ":value < :end" if self.strict_high else ":value <= :end", math.inf),
        )
        return all_of(
            *(
                template(comparison, value=value, end=literal(end))
                for end, comparison, unbounded in ends
                if end not in (None, unbounded)
            )
        )

    @property
    def broken(self) -> str:
        """What a value outside is, such as `below 0`."""
        if self.high is None and not self.strict_low:
            return f"below {spelled(self.low)}"
        if self.low is None and not self.strict_high:
            return f"above {spelled(self.high)}"
        return f"not {self}"

    def __str__(self) -> str:
        low, high = spelled(self.low), spelled(self.high)
        if None not in (self.low, self.high) and not (self.strict_low or self.strict_high):
            return low if low == high else f"between {low} and {high}"
        ends = [
            f"{'above' if self.strict_low else 'at least'} {low}" * (self.low is not None),
            f"{'below' if self.strict_high else 'at most'} {high}" * (self.high is not None),
        ]
        return " and ".join(filter(None, ends)) or "a value"


def spelled(value: Any) -> str:
    """A value in a message, with enough digits to tell it from a limit close by."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.10g}"
    return "NULL" if value is None else str(value)


def some(values: Iterable[Any], limit: int = 5) -> str:
    names = [spelled(value) for value in values]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more
