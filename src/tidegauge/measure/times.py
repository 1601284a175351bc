"""A column read as time: its seconds, its buckets and filters on it, as SQL."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sqlglot import exp

from tidegauge.engines.base import Engine
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import NUMBERS, TIMES, Column, Family, Table
from tidegauge.errors import TidegaugeError
from tidegauge.measure.buckets import DAY, Ints, as_datetime, instants_of, wall_times

Form = Literal[
    "date", "timestamp", "instant", "text", "zoned text", "yyyymmdd", "s", "ms", "us", "ns"
]
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DIGITS = "SUBSTRING(TG_TEXT(:t), 1, 4) || '-' || SUBSTRING(TG_TEXT(:t), 5, 2) || '-' || "
_SECONDS = {
    "date": "TG_EPOCH_OF_DATE(:t)",
    "timestamp": "TG_EPOCH_OF_TIMESTAMP(:t)",
    "instant": "TG_EPOCH_OF_INSTANT(:t)",
    "text": "TG_EPOCH_OF_TEXT(:t)",
    "zoned text": "TG_EPOCH_OF_TEXT(:t)",
    "yyyymmdd": f"TG_EPOCH_OF_TEXT({_DIGITS}SUBSTRING(TG_TEXT(:t), 7, 2))",
} | {unit: f"TG_DOUBLE(:t) / {scale}" for unit, scale in _PER_SECOND.items()}
_OFFSET = "UPPER(:t) LIKE '%:%Z' OR :t LIKE '%:%+%' OR :t LIKE '%:%-%' OR :t LIKE '% UTC'"


@dataclass(frozen=True)
class TimeColumn:
    column: Column
    form: Form
    zone: str

    @property
    def wall_clock(self) -> bool:
        return self.form in ("date", "timestamp", "text", "yyyymmdd")

    @cached_property
    def seconds(self) -> Sql:
        """Since 1970 on the column's own clock; NULL where unreadable."""
        return template(_SECONDS[self.form], t=self.column.sql)

    def own(self, instants: ArrayLike) -> Ints:
        return wall_times(instants, self.zone if self.wall_clock else "UTC")

    def instants(self, own: ArrayLike) -> Ints:
        return instants_of(own, self.zone if self.wall_clock else "UTC")

    def since(self, instant: float) -> Sql:
        return template(":bare >= :edge", **self._compared(instant))

    def before(self, instant: float) -> Sql:
        return template(":bare < :edge", **self._compared(instant))

    def _compared(self, instant: float) -> dict[str, Sql | float]:
        """The bare column and a constant of its type, which lets engines prune partitions."""
        own = int(self.own(instant)[0])
        day = as_datetime(math.ceil(own / DAY) * DAY)
        limit: Sql | float
        match self.form:
            case "text" | "zoned text":
                return {"bare": self.seconds, "edge": own}
            case "date":
                limit = template("TG_DATE(:at)", at=day.date().isoformat())
            case "timestamp" | "instant":
                limit = template(f"TG_{self.form.upper()}(:at)", at=as_datetime(own).isoformat(" "))
            case "yyyymmdd":
                limit = int(f"{day:%Y%m%d}")
            case unit:
                limit = own * _PER_SECOND[unit]
        return {"bare": self.column.sql, "edge": limit}

    def bucket_number(self, edges: Ints) -> Sql:
        """Arithmetic on each run of equally long buckets, far quicker than zoned truncation."""
        own = self.own(edges)
        widths = np.diff(own)
        firsts = [0, *(np.flatnonzero(np.diff(widths)) + 1).tolist()]
        numbers = [
            template(
                "FLOOR((:s - :origin) / :width)",
                s=self.seconds,
                origin=int(own[first] - first * widths[first]),
                width=int(widths[first]),
            )
            for first in firsts
        ]
        arms = [
            exp.If(this=template(":s < :edge", s=self.seconds, edge=int(own[first])), true=number)
            for first, number in zip(firsts[1:], numbers, strict=False)
        ]
        return exp.Case(ifs=arms, default=numbers[-1]) if arms else numbers[0]


def time_form(engine: Engine, table: Table, column: Column, only: Sql | None = None) -> Form:
    """How a column spells its times. Text and numbers take one small query."""
    if column.family in TIMES:
        return {Family.DATE: "date", Family.TIMESTAMP: "timestamp"}.get(column.family, "instant")  # type: ignore[return-value]
    peek = "SELECT {} FROM (SELECT :c AS t FROM :source WHERE :given LIMIT 1000) AS peek"
    given = exp.and_(template(":c IS NOT NULL", c=column.sql), only)
    names = {"c": column.sql, "given": given, "source": table.sql, "t": exp.column("t")}
    if column.family == Family.TEXT:
        counts = f"COUNT(*), COUNT(TG_EPOCH_OF_TEXT(:t)), TG_COUNT_IF({_OFFSET})"
        ((seen, readable, zoned),) = engine.query(template(peek.format(counts), **names))
        if readable >= seen / 2:
            return "zoned text" if zoned else "text"
    elif column.family in NUMBERS:
        size = "AVG(CASE WHEN :t > 0 THEN LN(TG_DOUBLE(:t)) END), COUNT(*)"
        ((logarithm, seen),) = engine.query(template(peek.format(size), **names))
        typical = math.exp(logarithm or 0) if seen else 1e9
        if 19000101 <= typical <= 21001231:
            return "yyyymmdd"
        units: tuple[Form, ...] = ("s", "ms", "us", "ns")
        for unit in units:
            if 1e8 <= typical / _PER_SECOND[unit] < 5e9:
                return unit
    times = [other.name for other in table.columns if other.family in TIMES]
    raise NotATimeError(
        f'"{column.name}" of {table.name} holds no dates, ISO times or epoch numbers. '
        f"Set `time` to {', '.join(times) + ' or ' if times else ''}none."
    )


class NotATimeError(TidegaugeError):
    pass
