"""The metrics, each defined once as data. A new one needs only an entry here.

Their SQL speaks of one column: `:value` as it is, `:number` as a finite double, `:length` of text.
"""

# The catalogue reads best with one line for each metric.
# ruff: noqa: E501

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, get_args

import numpy as np

from tidegauge import wording
from tidegauge.engines.tables import NUMBERS, Family
from tidegauge.measure.buckets import Floats
from tidegauge.results import Unit

Role = Literal["number", "identifier", "category", "text", "other"]
ANY = frozenset(Family)
SCALARS = ANY - {Family.OTHER}
TEXT = frozenset({Family.TEXT})
BOOLEAN = frozenset({Family.BOOLEAN})
PLACEHOLDERS = ("n/a", "na", "#n/a", "null", "none", "nil", "nan", "undefined", "unknown", "-", "?")


@dataclass(frozen=True)
class Reducer:
    """How an expression on rows, `{}`, becomes one value for a bucket."""

    aggregates: tuple[str, ...]
    value: Callable[..., Floats] = lambda rows, result: result
    """From the bucket's rows and the aggregates' results."""
    per_row: str | None = None
    """A number on each row whose mean moves with the metric, to compare segments by."""
    grows: bool = False
    """With the number of rows, so a sample of rows would not do."""


_HITS = "TG_COUNT_IF({})"
_DISTINCT = "COUNT(DISTINCT {})"
_FLAG = "CASE WHEN {} THEN 1 ELSE 0 END"
RATE = Reducer((_HITS,), lambda rows, hits: hits / rows, _FLAG)
SHARE = Reducer(
    (_HITS, "COUNT(:value)"),
    lambda rows, hits, present: hits / present,
    f"CASE WHEN :value IS NOT NULL THEN {_FLAG} END",
)
COUNT = Reducer((_HITS,), per_row=_FLAG, grows=True)
MEAN = Reducer(("AVG({})",), per_row="{}")
GEOMETRIC = Reducer(("AVG({})",), lambda rows, logarithm: np.exp(logarithm), "{}")
SUM = Reducer(("SUM({})",), per_row="{}", grows=True)
MIN, MAX = Reducer(("MIN({})",)), Reducer(("MAX({})",))
STDDEV = Reducer(("TG_STDDEV({})",))
VARIANCE = Reducer(("TG_STDDEV({})",), lambda rows, deviation: deviation**2)
DISTINCT = Reducer((_DISTINCT,), grows=True)
REPEATS = Reducer((_DISTINCT, "COUNT({})"), lambda rows, distinct, seen: 1 - distinct / seen)
COPIED = Reducer(
    (_HITS.format("{} = 2"), _HITS.format("{} = 1")), lambda rows, copied, unique: copied / unique
)
CUSTOM = Reducer(("{}",), grows=True)


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    unit: Unit
    reducer: Reducer | None
    """None where the metric comes from counting rows or labels."""
    of: str = ":value"
    families: frozenset[Family] = ANY
    usual: tuple[Role, ...] = ()
    """The roles for which it is watched without being named."""
    defect: str | None = None
    """What is wrong with the rows that it counts. Only a rise matters, and it is harmful."""
    costly: bool = False
    """Unless named, it is measured on a sample of large buckets."""
    cut: float = 0
    """Stands for `:cut`."""

    @property
    def reveals(self) -> bool:
        """Whether it says more about a private column than a count or rate does."""
        return self.unit in ("amount", "length") or ":cut" in self.of or self.reducer is None

    @property
    def aggregates(self) -> list[str]:
        assert self.reducer
        spelled = (aggregate.format(self.of) for aggregate in self.reducer.aggregates)
        return [_QUICKER.get(aggregate, aggregate) for aggregate in spelled]


_NULL, _ZERO = ":value IS NULL", ":number = 0"
_MISSING = ":value IS NULL OR LOWER(TRIM(:value)) IN ('', 'null')"
_BLANK = "TRIM(:value) = ''"
_PLACEHOLDER = f"CASE WHEN :length < 10 THEN LOWER(:value) END IN {PLACEHOLDERS}"
_NOT_FINITE = ":value IS NOT NULL AND :number IS NULL"
# Engines count the values that are there without testing each row. `:raw` has no cast.
_QUICKER = {
    _HITS.format(_NULL): "COUNT(*) - COUNT(:raw)",
    _HITS.format(_NOT_FINITE): "COUNT(:raw) - COUNT(:number)",
}
LOGARITHM = "CASE WHEN :number <> 0 THEN LN(ABS(:number)) END"
_ALL: tuple[Role, ...] = get_args(Role)
_NUMBER: tuple[Role, ...] = ("number",)
_CODED: tuple[Role, ...] = ("number", "identifier")
_WORDS: tuple[Role, ...] = ("text", "category", "identifier")
_FREE: tuple[Role, ...] = ("text", "identifier")
"""A category's value counts show any change of its letter case or length."""
_FLOAT = frozenset({Family.FLOAT})

ROW_COUNT = Metric("row_count", "row count", "count", None)
ROW_GROWTH = Metric("row_growth", "rows added", "count", None)
VALUE_SHARE = Metric("value_share", "share", "rate", None, usual=("category",))
DISTINCT_COUNT = Metric("distinct_count", "distinct count", "count", DISTINCT, ":value", SCALARS)
# Its `:value` numbers a row among its copies. Counting each set of copies once keeps a
# table's natural groups of like rows from hiding a load that ran twice.
DUPLICATE_ROWS = Metric("duplicate_rate", "duplicate rate", "rate", COPIED, defect="repeats")
# In the order in which they lead an incident.
_CATALOGUE = (
    Metric("null_rate", "null rate", "rate", RATE, _NULL, ANY, _ALL, "null"),
    Metric("null_count", "null count", "count", COUNT, _NULL, defect="null"),
    Metric("nonfinite_rate", "NaN rate", "rate", RATE, _NOT_FINITE, _FLOAT, _CODED, "NaN or infinite"),
    Metric("zero_rate", "zero rate", "rate", RATE, _ZERO, NUMBERS, _CODED, "zero"),
    Metric("zero_count", "zero count", "count", COUNT, _ZERO, NUMBERS, defect="zero"),
    Metric("negative_rate", "negative rate", "rate", RATE, ":number < 0", NUMBERS, _CODED, "negative"),
    Metric("blank_rate", "blank rate", "rate", RATE, _BLANK, TEXT, _WORDS, "blank", True),
    Metric("placeholder_rate", "placeholder rate", "rate", RATE, _PLACEHOLDER, TEXT, _WORDS, "placeholders such as N/A", True),
    Metric("missing_rate", "missing rate", "rate", RATE, _MISSING, TEXT, defect="missing"),
    Metric("missing_count", "missing count", "count", COUNT, _MISSING, TEXT, defect="missing"),
    Metric("duplicate_rate", "duplicate rate", "rate", REPEATS, ":value", SCALARS, ("identifier",), "repeats"),
    Metric("lower_case_rate", "share with lower-case letters", "rate", SHARE, "UPPER(:value) <> :value", TEXT, _FREE, costly=True),
    Metric("upper_case_rate", "share with capital letters", "rate", SHARE, "LOWER(:value) <> :value", TEXT, _FREE, costly=True),
    VALUE_SHARE,
    Metric("rare_value_rate", "share of rare values", "rate", None, usual=("category",), defect="rare values"),
    Metric("top_value_share", "top value's share", "rate", None, ":value", SCALARS, ("category",)),
    Metric("mean", "mean", "amount", MEAN, ":number", NUMBERS, _NUMBER),
    Metric("geometric_mean", "typical size", "amount", GEOMETRIC, LOGARITHM, NUMBERS, _NUMBER, costly=True),
    Metric("sum", "sum", "amount", SUM, ":number", NUMBERS),
    Metric("mean_length", "mean length", "length", MEAN, ":length", TEXT, _FREE, costly=True),
    Metric("share_above", "share above", "rate", SHARE, ":number > :cut", NUMBERS, costly=True),
    Metric("share_longer_than", "share longer than", "rate", SHARE, ":length > :cut", TEXT, costly=True),
    Metric("max", "maximum", "amount", MAX, ":number", NUMBERS, _NUMBER),
    Metric("min", "minimum", "amount", MIN, ":number", NUMBERS, _NUMBER),
    Metric("stddev", "standard deviation", "amount", STDDEV, ":number", NUMBERS, _NUMBER, costly=True),
    Metric("variance", "variance", "amount", VARIANCE, ":number", NUMBERS),
    Metric("min_length", "minimum length", "length", MIN, ":length", TEXT),
    Metric("max_length", "maximum length", "length", MAX, ":length", TEXT),
    Metric("true_rate", "true rate", "rate", RATE, ":value = 'true'", BOOLEAN),
    Metric("true_count", "true count", "count", COUNT, ":value = 'true'", BOOLEAN),
    Metric("false_count", "false count", "count", COUNT, ":value = 'false'", BOOLEAN),
    replace(DISTINCT_COUNT, usual=_WORDS),
)  # fmt: skip
METRICS = {metric.name: metric for metric in _CATALOGUE}
_RANKS = {name: rank for rank, name in enumerate(METRICS)}


def at_cut(name: str, cut: float) -> Metric:
    """One step of a distribution, such as `share_above_30`."""
    metric = METRICS[name]
    shown = wording.number(cut) if float(f"{cut:.3g}") == cut else f"{cut:,.12g}"
    return replace(metric, name=f"{name}_{cut:.12g}", title=f"{metric.title} {shown}", cut=cut)


@lru_cache(maxsize=4096)
def stem(name: str) -> str:
    """The catalogue's name for a metric that may carry a cut or an age."""
    return max((known for known in METRICS if name.startswith(known)), key=len, default=name)


def rank(name: str) -> int:
    return _RANKS.get(stem(name), -1)
