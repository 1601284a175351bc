"""How many outliers each column has, its bounds, and a histogram that shows them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import date, datetime
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from tidegauge.transform.arrays import HUGE, Array, floats
from tidegauge.transform.bounds import Bounds
from tidegauge.transform.methods import Samples
from tidegauge.transform.plan import Plan
from tidegauge.transform.settings import Treatment
from tidegauge.transform.verdicts import Verdict

if TYPE_CHECKING:
    from tidegauge.results import Run

_BINS, _BINS_BEYOND = 12, 3


@dataclass
class Histogram:
    edges: list[float]
    """Bin i ends at edge i. The first and the last bin are open-ended."""
    inliers: list[int]
    outliers: list[int]

    @classmethod
    def spanning(cls, low: float, high: float) -> Self:
        width = (high - low) / _BINS or abs(low) / _BINS or 1.0
        beyond = width * np.arange(1, _BINS_BEYOND + 1)
        inner = np.linspace(low, high, _BINS + 1) if high > low else [low, low]
        edges = [*(low - beyond[::-1]), *inner, *(high + beyond)]
        return cls(list(map(float, edges)), [0] * (len(edges) + 1), [0] * (len(edges) + 1))

    def add(self, values: Array, outliers: Array) -> None:
        # The middle bins include both of their ends, as the bounds do.
        edges = np.array(self.edges)
        edges[-_BINS_BEYOND - 1] = np.nextafter(edges[-_BINS_BEYOND - 1], np.inf)

        def counts(some: Array) -> Array:
            under = [np.count_nonzero(some < edge) for edge in np.maximum.accumulate(edges)]
            return np.diff([0, *under, np.count_nonzero(some == some)])

        outlying = counts(outliers)
        self.inliers = (self.inliers + counts(values) - outlying).tolist()
        self.outliers = (self.outliers + outlying).tolist()


@dataclass
class ColumnSummary:
    treatment: Treatment
    lower: float | None
    upper: float | None
    """None where the bounds differ by group or by row, or there are none."""
    histogram: Histogram
    rows: int = 0
    outliers: int = 0
    missing: int = 0
    unjudged: int = 0
    """Values with no bounds: too few rows before them or in their group, or a new group."""

    @property
    def rate(self) -> float | None:
        """The share of all rows."""
        return self.outliers / self.rows if self.rows else None


@dataclass
class Summary:
    columns: dict[str, ColumnSummary]
    by: list[str]
    bounds: Bounds | None
    """Of the columns that have no window."""
    rows: int = 0
    outlying_rows: int = 0
    removed_rows: int = 0
    notes: list[str] = field(default_factory=list)

    @classmethod
    def empty(cls, plan: Plan, bounds: Bounds | None, samples: Mapping[str, Samples]) -> Self:
        """To which batches are added. `samples` has each input, to choose the bins by."""
        limits = iter(bounds.limits if bounds and not plan.by else [])
        columns = {}
        for i, own in enumerate(plan.treatments):
            shared = None if own.window else next(limits, None)
            ends = [float(shared.lower[0]), float(shared.upper[0])] if shared else [np.nan] * 2
            known = [end if abs(end) < HUGE else None for end in ends]
            if None in known:
                ends = [float(np.nan_to_num(q[0])) for q in samples[f"v{i}"].quantiles(0.01, 0.99)]
            columns[own.column] = ColumnSummary(own, known[0], known[1], Histogram.spanning(*ends))
        return cls(columns, plan.by, bounds)

    def add(self, inputs: pl.DataFrame, verdicts: Mapping[str, Verdict]) -> None:
        is_outlying, is_removed = np.zeros((2, len(inputs)), bool)
        for i, column in enumerate(self.columns.values()):
            values, verdict = floats(inputs[f"v{i}"]), verdicts[f"v{i}"]
            column.rows += len(values)
            column.outliers += len(verdict.rows)
            column.missing += int(np.isnan(values).sum())
            column.unjudged += len(verdict.unjudged)
            column.histogram.add(values, values[verdict.rows])
            is_outlying[verdict.rows] = True
            is_removed[verdict.rows] |= column.treatment.action == "remove"
        self.rows += len(inputs)
        self.outlying_rows += int(is_outlying.sum())
        self.removed_rows += int(is_removed.sum())

    def to_dict(self) -> dict[str, Any]:
        columns = []
        for column in self.columns.values():
            fields, own = asdict(column), column.treatment
            threshold = list(own.threshold) if own.method == "percentile" else own.threshold[0]
            settings = fields.pop("treatment") | {"threshold": threshold}
            columns.append(settings | {"rate": column.rate} | fields)
        totals = ("rows", "outlying_rows", "removed_rows", "by", "notes")
        return {name: getattr(self, name) for name in totals} | {"columns": columns}

    def __str__(self) -> str:
        from tidegauge.transform.drawing import as_text

        return as_text(self)

    def record(
        self,
        name: str,
        *,
        store: str | PathLike[str] | None = None,
        as_of: datetime | date | str | None = None,
    ) -> "Run":  # noqa: UP037 - unquoted, `inspect.signature` would look for the name
        """Adds each column's outlier rate to its history under `name`, and judges it by that."""
        from tidegauge.api import check, store_location

        rates = {f"rate{i}": [column.rate] for i, column in enumerate(self.columns.values())}
        metrics = {
            f"{column}_outlier_rate": {"sql": f"max({rate})", "unit": "rate"}
            for column, rate in zip(self.columns, rates, strict=True)
        }
        return check(
            pl.DataFrame(rates, dict.fromkeys(rates, pl.Float64)),
            table=name,
            store=store_location(given=store),
            as_of=as_of,
            time="none",
            row_count=False,
            include_columns=[],
            schema_changes=False,
            metrics=metrics,
        )

    def save_chart(self, path: str | PathLike[str]) -> None:
        """The histograms as .png, .svg or .html."""
        from tidegauge.render import charts
        from tidegauge.transform.drawing import as_chart

        charts.save(as_chart(self), str(path))
