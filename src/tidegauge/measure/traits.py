"""What kind of column each is, from a small scan of recent rows. It decides what is watched."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from tidegauge.engines.tables import NUMBERS, Column, Family
from tidegauge.measure.metrics import LOGARITHM, METRICS, SCALARS, TEXT, Metric, Role, at_cut
from tidegauge.measure.names import names_an_identifier
from tidegauge.measure.scan import Measure, Scan
from tidegauge.results import SeriesKey

SURVEYED_ROWS = 20_000
MOST_CATEGORIES = 50
_MANY = 2000
_STEPS = (-2, -1, 0, 1, 2, 3, 4.5)
"""Where a distribution is cut, in deviations from its centre."""

_SPREAD = replace(METRICS["stddev"], name="log_spread", of=LOGARITHM)
_LENGTH_SPREAD = replace(METRICS["stddev"], name="length_spread", of=":length", families=TEXT)
_COUNTED = (METRICS["null_count"], METRICS["distinct_count"])
_SHAPED = (
    *(METRICS[name] for name in ("geometric_mean", "negative_rate", "zero_rate", "mean_length")),
    _SPREAD,
    _LENGTH_SPREAD,
)


@dataclass
class Traits:
    type: str
    role: Role
    labelled: bool = False
    """Its few values are counted, and may name a segment."""
    distinct: int = 0
    cuts: list[float] = field(default_factory=list)
    settled: bool = False
    """Enough values were seen not to look again."""
    unique: bool = False
    """Nearly every one of many rows has a value of its own."""

    @property
    def many(self) -> bool:
        return self.distinct >= _MANY

    def distribution(self, column: Column) -> list[Metric]:
        name = "share_longer_than" if column.family == Family.TEXT else "share_above"
        return [at_cut(name, cut) for cut in self.cuts]


def survey(scan: Scan, columns: list[Column], private: set[str], size: int) -> dict[str, Traits]:
    """`scan` covers a single bucket."""
    measures = [
        Measure(SeriesKey(column.name, metric.name), metric, column)
        for column in columns
        for metric in (*_COUNTED, *(() if column.name in private else _SHAPED))
        if column.family in metric.families & SCALARS
    ]
    scanned = scan.run(measures, size)
    facts: dict[str | None, dict[str, float]] = {column.name: {} for column in columns}
    for key, values in scanned.values.items():
        facts[key.column][key.metric] = float(np.nan_to_num(values[0]))
    rows = float(scanned.rows[0])
    return {column.name: _traits(column, rows, facts[column.name]) for column in columns}


def _traits(column: Column, rows: float, facts: dict[str, float]) -> Traits:
    present, distinct = rows - facts.get("null_count", 0), int(facts.get("distinct_count", 0))
    few = 0 < distinct <= min(MOST_CATEGORIES, present / 10)
    traits = Traits(column.type, "other", distinct=distinct, settled=present >= 500)
    traits.unique = traits.many and distinct >= 0.9 * rows
    if column.family == Family.BOOLEAN:
        traits.role, traits.labelled, traits.settled = "category", True, True
    elif column.family == Family.TEXT:
        named = "identifier" if names_an_identifier(column) else "text"
        traits.role, traits.labelled = ("category" if few else named), few  # type: ignore[assignment]
        if length := facts.get("mean_length"):
            spread = facts["length_spread"]
            cuts = {math.floor(length + step * spread) for step in (-2, -1, 0, 3)}
            traits.cuts = sorted(cut for cut in cuts | {round(length) - 1} if cut > 0)
    elif column.family in NUMBERS:
        traits.role = "identifier" if names_an_identifier(column) else "number"
        traits.labelled = few and column.family == Family.INTEGER
        if traits.role == "number" and facts.get("log_spread"):
            # Few or mostly zero values lump together, so only a cut far beyond them is steady.
            lumpy = distinct <= 20 or facts["zero_rate"] * rows > present / 2
            sign = -1 if facts["negative_rate"] * rows > present / 2 else 1
            sizes = _cuts(facts["geometric_mean"], min(facts["log_spread"], 3))
            sizes = [4 * sizes[-2]] if lumpy else sizes
            whole = column.family == Family.INTEGER
            traits.cuts = sorted({sign * (math.floor(cut) if whole else cut) for cut in sizes})
    else:
        traits.settled = True
    return traits


def _cuts(centre: float, spread: float) -> list[float]:
    """Round numbers, so that they read well and two surveys of like rows agree."""
    sizes = (centre * math.exp(step * spread) for step in _STEPS)
    return [round(size, -math.floor(math.log10(size * min(1, spread)))) for size in sizes]
