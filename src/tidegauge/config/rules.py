"""What people know about a table: rules on its columns and rows, and SQL tests."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time
from os import PathLike, fspath
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from tidegauge.config.values import Duration, Model, Names, Number, OneOrMany, Where, Zone, listed
from tidegauge.results import Severity

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
MOST_SAMPLES = 100

_CLOCK = re.compile(r"(\d{1,2})(?::(\d\d))?(?::00)?\s*([ap]m)?")
_DAYS = {"weekday": WEEKDAYS[:5], "weekend": WEEKDAYS[5:]}
_DAY = f"({'|'.join(WEEKDAYS)})[a-z]{{0,7}}"
_SPAN = re.compile(rf"{_DAY}(?:\s*(?:-| to )\s*{_DAY})?")
_FILE = re.compile(r"\S+|[^\n]*\.(sql|json|ya?ml)", re.I)


def _parse_clock(value: Any) -> Any:
    if isinstance(value, time):
        return value
    if match := _CLOCK.fullmatch(str(value).strip().lower()):
        hour, minute = int(match[1]), int(match[2] or 0)
        if minute < 60 and hour < (13 if match[3] else 24):
            return time(hour % 12 + 12 * (match[3] == "pm") if match[3] else hour, minute)
    raise ValueError(f'"{value}" is not a time of day. Write it like 07:00 or 2:30pm')


def _parse_days(value: Any) -> list[str]:
    text = ",".join(map(str, listed(value))).lower()
    return [day for part in re.split(r",\s*and |,| and ", text) for day in _days_in(part.strip())]


def _days_in(text: str) -> Sequence[str]:
    """Of one day, a span such as `mon-fri`, `weekdays` or `weekends`."""
    if days := _DAYS.get(text.removesuffix("s")):
        return days
    if not (match := _SPAN.fullmatch(text)):
        raise ValueError(f'"{text}" is not a day. Write it like mon, mon-fri or weekends')
    first, last = (WEEKDAYS.index(day) for day in (match[1], match[2] or match[1]))
    return (WEEKDAYS * 2)[first : first + (last - first) % 7 + 1]


def _parse_tolerance(value: Any) -> Any:
    if re.fullmatch(r"[1-9]\d{2,}(\.\d*)?\s*%", str(value).strip()):
        raise ValueError("a tolerance of 100% passes everything. To switch a rule off, write false")
    return value


def _check_tolerance(value: float) -> float:
    if value > 1 and value % 1:
        raise ValueError("a tolerance is a whole number of rows, or a share such as 0.5%")
    return value


def _check_value(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | date):
        return value
    raise ValueError("expected one value: text, a number, a date, true or false")


Clock = Annotated[time, BeforeValidator(_parse_clock), WithJsonSchema({"type": "string"})]
Days = Annotated[
    list[Weekday], BeforeValidator(_parse_days, json_schema_input_type=list[str] | str)
]
Tolerance = Annotated[
    Number, Field(ge=0), BeforeValidator(_parse_tolerance), AfterValidator(_check_tolerance)
]
Value = Annotated[Any, AfterValidator(_check_value)]


class Rule(Model):
    """`false` switches a rule off. Anything else but a map is the value of its main key."""

    main: ClassVar[str | None] = None

    enabled: bool = True
    """`false` switches off a rule that a pattern or a default set."""
    severity: Severity | None = None
    """`high`, unless the table sets another. `low` and `medium` only warn."""

    @model_validator(mode="before")
    @classmethod
    def _short(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {"enabled": value}
        return value if isinstance(value, dict | cls) else cls.spelled_out(value)

    @classmethod
    def spelled_out(cls, value: Any) -> Any:
        return {cls.main: value} if cls.main else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.enabled and self.main and getattr(self, self.main) is None:
            key = type(self).model_fields[self.main].alias or self.main
            raise ValueError(f"this rule needs `{key}`")
        return self


class CountedRule(Rule):
    """A rule that counts failing rows."""

    tolerance: Tolerance = 0
    """How many rows may fail: a number of rows, or a share such as `0.5%`."""
    samples: int | None = Field(None, ge=0, le=MOST_SAMPLES)
    """How many failing rows to keep, in place of the table's `samples`."""


class RowRule(CountedRule):
    where: Where | None = None
    """A SQL condition in place of the table's; `true` lifts it."""
    scope: Literal["table", "bucket"] | None = None
    """The whole table or each bucket, in place of the table's `rule_scope`."""


class Values(RowRule):
    main = "allowed"
    allowed: OneOrMany[Value] | None = Field(None, alias="in")
    """The values that may occur. Letter case counts."""


class Range(RowRule):
    """Inclusive limits on each value: numbers, dates or times. Short form: `[min, max]`."""

    min: Value = None
    """The least value that passes."""
    max: Value = None
    """The greatest value that passes."""

    @classmethod
    def spelled_out(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise ValueError("write a range like [0, 100] or {min: 0}")
        return {"min": value[0], "max": value[1]}

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        limits = self.min, self.max
        if self.enabled and limits == (None, None):
            raise ValueError("a range needs `min` or `max`")
        numbers = all(isinstance(limit, int | float) for limit in limits)
        days = type(self.min) is type(self.max) is date
        if (numbers or days) and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass. Swap them")
        return self


class Pattern(RowRule):
    main = "regex"
    regex: str | None = None
    """A regular expression that the whole value must match."""


class References(RowRule):
    """Every value is found in another table of the same source. Short form: `table.column`."""

    main = "table"
    scope: Literal["table", "bucket"] = "table"
    """The whole table whatever `rule_scope` says, since a deleted key orphans old rows too."""
    table: str | None = None
    """The table that is referred to."""
    column: str | None = None
    """The referring column's own name, if left out."""

    @classmethod
    def spelled_out(cls, value: Any) -> Any:
        table, _, column = str(value).rpartition(".")
        return {"table": table, "column": column} if table else {"table": column}


class JsonSchema(RowRule):
    """Every value is JSON text that fits a JSON Schema."""

    main = "document"
    scope: Literal["table"] = "table"
    """Always the whole table."""
    document: dict[str, Any] | None = Field(None, alias="schema")
    """The JSON Schema."""


class ColumnRules(Model):
    """The rule keys of a column. Only `not_null` minds NULLs."""

    not_null: RowRule | None = None
    """No value is NULL."""
    unique: RowRule | None = None
    """No value is in two rows."""
    values: Values | None = None
    """Every value is one of these."""
    range: Range | None = None
    """Every value is within these limits."""
    pattern: Pattern | None = None
    """Every value matches this regular expression."""
    references: References | None = None
    """Every value is in a column of another table."""
    json_schema: JsonSchema | None = None
    """Every value is JSON that fits this schema."""


class Key(RowRule):
    main = "columns"
    columns: Names | None = None
    """No two rows have the same values in all of these."""


class Condition(RowRule):
    main = "sql"
    sql: str | None = None
    """A SQL condition. A row fails where it is false; NULL passes, as in a CHECK constraint."""


class Schema(Rule):
    """The columns that must exist. Short form: the list or map of columns itself."""

    main = "columns"
    columns: dict[str, str | None] | None = None
    """Each with an optional type: the engine's own, or a family such as `integer` or `text`."""
    allow_extra: bool = True
    """Whether columns that are not listed may exist."""

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, value: Any) -> Any:
        if isinstance(value, list):
            return {"columns": dict.fromkeys(map(str, value))}
        if not isinstance(value, dict) or isinstance(value.get("enabled"), bool):
            return value
        if isinstance(columns := value.get("columns"), list):
            return value | {"columns": dict.fromkeys(map(str, columns))}
        return value if isinstance(columns, dict) else {"columns": value}


class Deadline(Rule):
    """By this time of day, the table has rows loaded that day."""

    main = "by"
    by: Clock | None = None
    """A time of day, such as `07:00`."""
    days: Days | None = None
    """Names of days, `weekdays` or `weekends`. Every day, unless this or `month_days` is set."""
    month_days: OneOrMany[Annotated[int, Field(ge=1, le=31)]] | None = None
    """Days of the month on which it applies."""
    tolerance: Duration | None = None
    """How much later still passes."""
    time: str | None = None
    """In place of the table's `loaded_at`."""
    timezone: Zone | None = None
    """In place of the table's."""
    where: Where | None = None
    """Without it, all rows count, whatever the table's filter."""

    @classmethod
    def spelled_out(cls, value: Any) -> Any:
        by, _, days = str(value).removeprefix("by ").partition(" on ")
        return {"by": by, "days": days} if days else {"by": by}

    def applies(self, day: date | datetime) -> bool:
        if self.days is None and self.month_days is None:
            return True
        return WEEKDAYS[day.weekday()] in (self.days or ()) or day.day in (self.month_days or ())


class Lag(RowRule):
    """No row is loaded longer than this after its event."""

    main = "max"
    scope: Literal["table", "bucket"] = "bucket"
    """Buckets are of the load time, so that late rows fall in the newest."""
    max: Duration | None = None
    """The longest lag that passes, such as `2h`."""
    event: str | None = None
    """The column with the event's time. The table's time column if left out."""
    loaded_at: str | None = None
    """In place of the table's."""


class SqlTest(CountedRule):
    """One SELECT that fails when it returns rows, or a file: `.sql`, or a suite in `.json`."""

    sql: str | None = None
    """The SELECT, in the source's dialect."""
    file: str | None = None
    """Relative to the config. A folder, or a pattern such as `tests/*.sql`, runs each file."""
    name: str | None = None
    """The file's stem if left out."""
    column: str | None = None
    """The column that the test is about."""
    parameters: dict[str, Any] = Field(default={})
    """Values for a suite's `$PARAMETER`s."""

    @classmethod
    def spelled_out(cls, value: Any) -> Any:
        text = fspath(value) if isinstance(value, PathLike) else value
        is_file = isinstance(text, str) and _FILE.fullmatch(text.strip())
        return {"file" if is_file else "sql": text}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.sql is None) == (self.file is None):
            raise ValueError("a test needs either `sql` or `file`")
        return self


class TableRules(Model):
    """The rule keys of a table."""

    key: Key | None = Field(None, alias="unique")
    """Columns that are unique together."""
    conditions: dict[str, Condition] = Field(default={})
    """By name, SQL conditions that every row meets, such as `shipped_at >= ordered_at`."""
    declared: Schema | None = Field(None, alias="schema")
    """The columns that must exist, with optional types."""
    deadline: Deadline | None = None
    """The time of day by which that day's rows must be loaded."""
    lag: Lag | None = None
    """How long after its event a row may be loaded."""
    tests: OneOrMany[SqlTest] = Field(default=[])
    """SQL tests, and Great Expectations suites."""
    rule_scope: Literal["table", "bucket"] = "table"
    """Whether rules on rows cover the whole table on every run, or each bucket."""
    samples: int = Field(0, ge=0, le=MOST_SAMPLES)
    """How many failing rows a broken rule keeps. Private columns are always left out."""
