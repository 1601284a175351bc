"""What a profile holds."""

from dataclasses import dataclass, field
from typing import Any

from tidegauge.results import ColumnProfile, plain

STATISTICS = (
    *("null_rate", "distinct_count", "min", "mean", "max", "stddev", "zero_rate", "negative_rate"),
    *("nonfinite_rate", "min_length", "mean_length", "max_length", "blank_rate"),
)
TIME_STATISTICS = {"earliest": "min", "latest": "max"}
"""In seconds since 1970, on the column's own clock."""


@dataclass
class Difference:
    column: str
    statistic: str
    """A metric's name, `type`, or `share of VALUE`."""
    before: float | str | None
    after: float | str | None
    unit: str = "amount"
    size: float = 1
    """From 0 to 1, to rank by."""


@dataclass
class TableProfile:
    name: str
    period: str
    rows: int
    columns: list[ColumnProfile]
    notes: list[str] = field(default_factory=list)
    against: TableProfile | None = None
    differences: list[Difference] = field(default_factory=list)


@dataclass
class Profile:
    tables: list[TableProfile]

    def to_dict(self) -> dict[str, Any]:
        return dict(plain(self))
