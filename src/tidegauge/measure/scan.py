"""The fused scan: many metrics for every bucket from one GROUP BY."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from sqlglot import exp

from tidegauge.engines.sql import Sql, divides, template
from tidegauge.engines.tables import Family
from tidegauge.errors import QueryError
from tidegauge.measure.buckets import Buckets, Floats
from tidegauge.measure.metrics import CUSTOM, DISTINCT, Metric
from tidegauge.measure.rows import Computed, Inputs, Rows, Subject, inputs_of
from tidegauge.results import SeriesKey


@dataclass(frozen=True, eq=False)
class Measure:
    """One metric of one subject. For a custom metric the subject is the aggregate itself."""

    key: SeriesKey
    metric: Metric
    subject: Subject
    one_value_in: int = 1
    """Estimate from the values whose hash this divides."""


@dataclass
class Scanned:
    """Arrays with a column for each bucket and, under a split, a row for each part."""

    rows: Floats
    values: dict[SeriesKey, Floats] = field(default_factory=dict)
    errors: dict[SeriesKey, str] = field(default_factory=dict)


@dataclass
class Scan:
    source: Rows
    buckets: Buckets
    as_of: float | None = None
    only: Sql | None = None
    """A further condition, such as being in the sample."""
    split: tuple[Sql, int] | None = None
    """An expression that numbers each row's part, and how many parts there are."""
    limit: int | None = None

    def run(
        self,
        measures: Sequence[Measure],
        batch_size: int = 30,
        put_off: Callable[[], bool] = lambda: False,
    ) -> Scanned:
        """A measure that the engine refuses is an error of its own, and stops no other."""
        subjects: dict[Subject, list[Measure]] = {}
        for measure in measures:
            subjects.setdefault(measure.subject, []).append(measure)
        result = Scanned(np.empty(0))
        for batch in self._batches(list(subjects.values()), batch_size):
            if not put_off():
                self._isolate(batch, result)
        if not result.rows.size:
            self._query([], result)
        return result

    def _batches(self, groups: list[list[Measure]], size: int) -> Iterator[list[list[Measure]]]:
        batch: list[list[Measure]] = []
        room = most = self.source.engine.max_expressions - 8
        for group in groups:
            if batch and (len(batch) == size or room <= len(group) + 2):
                yield batch
                batch, room = [], most
            batch.append(group)
            room -= len(group) + 2
        if batch:
            yield batch

    def _isolate(self, groups: list[list[Measure]], result: Scanned) -> None:
        try:
            self._query([measure for group in groups for measure in group], result)
        except QueryError as error:
            if not result.rows.size:
                # If even this fails, no column is to blame.
                self._query([], result)
            if len(groups) == 1:
                result.errors |= {measure.key: str(error) for measure in groups[0]}
            else:
                self._isolate(groups[: len(groups) // 2], result)
                self._isolate(groups[len(groups) // 2 :], result)

    def _query(self, measures: list[Measure], result: Scanned) -> None:
        inputs, count = Inputs(self.source.engine), len(self.buckets)
        number = self.source.bucket_number(self.buckets)
        if self.split:
            number = template(":bucket + :n * :part", bucket=number, n=count, part=self.split[0])
        inputs.add(number, "tg_bucket")
        aggregates = {"tg_bucket": 0, "COUNT(*)": 1}
        places = [
            [aggregates.setdefault(sql, len(aggregates)) for sql in self._aggregates(m, inputs)]
            for m in measures
        ]
        inner = self.source.select(
            inputs.items + self._passed_through(measures),
            *self.source.within(self.buckets, self.as_of),
            self.only,
        )
        inner = inner.limit(self.limit, copy=False) if self.limit else inner
        # Some drivers refuse two result columns of one name.
        items: list[Sql] = [exp.Var(this=f"{sql} AS a{n}") for sql, n in aggregates.items()]
        query = self.source.nested(inner, items).group_by(exp.column("tg_bucket"), copy=False)
        try:
            found = np.array(self.source.query(query), float).reshape(-1, len(aggregates))
        except TypeError, ValueError:
            raise QueryError("The result is not a number. Use a numeric aggregate.") from None

        grid: Floats = np.full(
            (len(aggregates), count * (self.split[1] if self.split else 1)), np.nan
        )
        found = found[(found[:, 0] >= 0) & (found[:, 0] < grid.shape[1])]
        grid[:, found[:, 0].astype(int)] = found.T
        grid = grid.reshape(len(aggregates), -1, count) if self.split else grid
        result.rows = np.nan_to_num(grid[1])
        with np.errstate(all="ignore"):
            for measure, place in zip(measures, places, strict=True):
                assert measure.metric.reducer
                values = measure.metric.reducer.value(grid[1], *grid[place])
                if measure.metric.reducer is DISTINCT and measure.one_value_in > 1:
                    values = np.minimum(values * measure.one_value_in, grid[1])
                result.values[measure.key] = np.where(np.isfinite(values), values, np.nan)

    def _aggregates(self, measure: Measure, inputs: Inputs) -> list[str]:
        metric, subject = measure.metric, measure.subject
        assert metric.reducer
        if metric.reducer is CUSTOM:
            return [self.source.engine.render(subject.sql)]
        aggregates = metric.aggregates
        if (n := measure.one_value_in) > 1:
            aggregates = [a.replace("COUNT(DISTINCT ", "TG_SPARSE_DISTINCT(") for a in aggregates]
            subject = _some_values(subject, n)
        return [inputs.fill(aggregate, subject, metric.cut) for aggregate in aggregates]

    def _passed_through(self, measures: list[Measure]) -> list[Sql]:
        """The table's own columns that custom metrics name."""
        named = {
            identifier.name.casefold()
            for measure in measures
            if isinstance(measure.subject, Computed) and measure.metric.reducer is CUSTOM
            for identifier in measure.subject.sql.find_all(exp.Identifier)
        }
        columns = self.source.table.columns if named else []
        return [c.sql for c in columns if len(c.path) == 1 and c.name.casefold() in named]


def _some_values(subject: Subject, one_in: int) -> Computed:
    """NULL in place of the others."""
    value = inputs_of(subject)["value"]
    picked = divides(one_in, template("TG_HASH(:v)", v=value))
    return Computed(subject.name, exp.case().when(picked, value, copy=False), Family.OTHER)
