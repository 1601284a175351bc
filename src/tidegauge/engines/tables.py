"""A table and its columns, as every engine describes them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from tidegauge.engines.sql import Sql, name
from tidegauge.errors import TidegaugeError, suggest


class Family(StrEnum):
    INTEGER = "integer"
    FLOAT = "float"
    DECIMAL = "decimal"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"
    """Wall-clock time, with no zone."""
    INSTANT = "instant"
    OTHER = "other"


NUMBERS = frozenset({Family.INTEGER, Family.FLOAT, Family.DECIMAL})
TIMES = frozenset({Family.DATE, Family.TIMESTAMP, Family.INSTANT})

_Type = exp.DataType.Type
_FAMILIES = (
    (Family.BOOLEAN, {_Type.BOOLEAN}),
    (Family.INTEGER, exp.DataType.INTEGER_TYPES - {_Type.BIT}),
    (Family.FLOAT, exp.DataType.FLOAT_TYPES),
    (Family.DECIMAL, exp.DataType.REAL_TYPES),
    (Family.TEXT, {*exp.DataType.TEXT_TYPES, _Type.ENUM, _Type.UUID, _Type.BPCHAR}),
    (Family.TEXT, {_Type.TINYTEXT, _Type.MEDIUMTEXT, _Type.LONGTEXT}),
    (Family.DATE, {_Type.DATE}),
    (Family.INSTANT, {_Type.TIMESTAMPTZ, _Type.TIMESTAMPLTZ}),
    (Family.TIMESTAMP, exp.DataType.TEMPORAL_TYPES - {_Type.TIME, _Type.TIMETZ}),
)


@dataclass(frozen=True)
class Column:
    path: tuple[str, ...]
    """The column's stored name, then any struct fields."""
    type: str
    family: Family

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def sql(self) -> Sql:
        node: Sql = exp.Column(this=name(self.path[0]))
        for part in self.path[1:]:
            node = exp.Dot(this=node, expression=name(part))
        return node


@dataclass
class Table:
    name: str
    """As users write it, and as `Engine.tables` lists it."""
    sql: exp.Table
    columns: list[Column]
    """A struct is followed by its fields."""
    parts: dict[str, str] | None = None
    """For flat files, a fingerprint of each, which changes when the file does."""
    version: str | None = None
    """From free metadata: while it stays the same, so do the rows."""
    modified_at: datetime | None = None
    rows: int | None = None
    """From free metadata, where that is exact."""
    partition: Column | None = None
    """The time column that the table is partitioned by."""
    notes: list[str] = field(default_factory=list)
    bad_counts: dict[str, int] = field(default_factory=dict)
    bad_values: dict[str, str] = field(default_factory=dict)
    """By column, a message on the stray values that do not fit its type."""
    find_strays: Callable[[], dict[str, str]] = dict
    """Further `bad_values`, where it takes a scan to find them. These are not read as NULL."""

    def column(self, wanted: str) -> Column:
        """By exact name, or else in any letter case, or else by a struct field's own name."""
        folded = wanted.strip().casefold()
        for found in (
            [c for c in self.columns if c.name == wanted],
            [c for c in self.columns if c.name.casefold() == folded],
            [c for c in self.columns if c.path[-1].casefold() == folded],
        ):
            if len(found) == 1:
                return found[0]
        hint = suggest(wanted, (column.name for column in self.columns))
        raise NoSuchColumnError(f'{self.name} has no column "{wanted}". {hint}')


class NoSuchColumnError(TidegaugeError):
    pass


class NoSuchTableError(TidegaugeError):
    pass


@lru_cache(maxsize=4096)
def _parse_type(native: str, dialect: str) -> exp.DataType | None:
    try:
        return exp.DataType.build(native, dialect=dialect)
    except SqlglotError, ValueError:
        return None


def family_of(native: str, dialect: str) -> Family:
    parsed = _parse_type(native, dialect)
    return next((f for f, types in _FAMILIES if parsed and parsed.this in types), Family.OTHER)


def columns_of(path: tuple[str, ...], native: str, dialect: str) -> list[Column]:
    """A column of this native type, followed by its struct fields, if any."""
    columns = [Column(path, native, family_of(native, dialect))]
    if (parsed := _parse_type(native, dialect)) and parsed.this == _Type.STRUCT:
        for part in parsed.expressions:
            if isinstance(part, exp.ColumnDef) and part.kind:
                columns += columns_of((*path, part.name), part.kind.sql(dialect), dialect)
    return columns
