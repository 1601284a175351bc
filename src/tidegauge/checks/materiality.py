"""Which of a column's out-of-range values say that something broke."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tidegauge.checks.verdicts import Judge, Line
from tidegauge.detector.verdicts import DRIFT
from tidegauge.measure.buckets import Mask
from tidegauge.measure.metrics import DISTINCT, MAX, MIN, ROW_GROWTH, STDDEV, VALUE_SHARE
from tidegauge.measure.traits import Traits

_FEWEST_ROWS = 20
"""Fewer have no shape to speak of."""
_UNSWAYED = 500
_WILD = 100
"""How many times beyond all earlier ones an extreme must be."""
_AGREES = 3.5
_MODEST, _LEAP = 0.25, 0.4
_OFTEN = 6
"""In twelve weeks of days."""


def keep_what_matters(judge: Judge, lines: list[Line]) -> None:
    """`lines` are the learned series of one column."""
    traits = judge.measured.collector.traits.get(lines[0].key.column or "", Traits("", "other"))
    column = _Column(judge, lines, traits)
    for line in (line for line in lines if line.anomaly.any()):
        metric = line.monitor.metric
        if metric is ROW_GROWTH:
            line.anomaly &= line.values < line.expected / 4
        elif metric.defect:
            told = "direction" in line.monitor.judging.model_fields_set
            line.anomaly &= (line.values > line.expected) | told
        elif line.automatic:
            for test in column.tests:
                line.anomaly &= test(line)
            line.anomaly[list(line.novelty)] = True


@dataclass
class _Column:
    judge: Judge
    lines: list[Line]
    traits: Traits

    @property
    def tests(self) -> list[Callable[[Line], Mask | bool]]:
        return [self._enough_rows, self._not_just_time, self._large_enough, self._unprecedented]

    def _enough_rows(self, line: Line) -> Mask:
        rows = self.judge.rows if line.monitor.metric.unit == "count" else line.rows
        if line.key.metric != "mean":
            return rows >= _FEWEST_ROWS
        # A roll-up has the same few rows in every bucket, and its totals are what matters.
        filled = rows[rows > 0]
        usual = rows == np.median(filled)
        rolled_up = usual & (usual.sum() >= 0.9 * len(filled)) & (np.abs(line.expected) > 1e-9)
        # A few rows can still all be many times off.
        sizes = (s for s in self.lines if s.key.metric == "geometric_mean")
        gross = [(s.values > 3 * s.upper) | (s.values < s.lower / 3) for s in sizes]
        return np.asarray(
            (rows >= _FEWEST_ROWS) | rolled_up | (np.any(gross, axis=0) & (rows >= 3))
        )

    def _unprecedented(self, line: Line) -> Mask:
        """A modest change of mix is no news on a holiday, or where the column has often been."""
        calm, new = ~line.anomaly & (line.displaced == 0), line.anomaly.copy()
        change = line.values - line.expected
        modest = (line.monitor.metric.unit == "rate") & (np.abs(change) <= _MODEST)
        for at in np.flatnonzero(line.anomaly & modest):
            as_far = change[at] * (line.values[:at] - line.values[at]) >= 0
            new[at] = (as_far & calm[:at]).sum() < _OFTEN * max(1, at / 84)
            new[at] &= not (self.judge.holiday[at] and 0.1 < line.expected[at] < 0.9)
        return new

    def _not_just_time(self, line: Line) -> Mask | bool:
        """Counters grow, and text that holds one gains a character now and then."""
        metric, name = line.monitor.metric, line.key.column
        if metric.unit == "amount" or ":number > :cut" in metric.of:
            lows, highs = self.judge.series(name, "min"), self.judge.series(name, "max")
            steps = np.diff(lows[known := np.isfinite(lows + highs)])
            rising = len(steps) >= 5 and (steps > 0).mean() > 0.9
            counter = rising and np.median((highs - lows)[known]) < 10 * np.median(steps)
            fell_back = (metric.name == "mean") & (line.values < line.expected / 2)
            return np.asarray(fell_back | (not counter))
        lengths = next((s for s in self.lines if s.key.metric == "mean_length"), None)
        serial = self.traits.many or self.traits.role == "identifier"
        if ":length" in metric.of and lengths and serial:
            return (line.values < line.expected) | (lengths.values > lengths.expected + 1.05)
        return True

    def _large_enough(self, line: Line) -> Mask | bool:
        metric = line.monitor.metric
        if metric.reducer in (MIN, MAX):
            extremes = (np.abs(self.judge.series(line.key.column, m)) for m in ("min", "max"))
            sizes = np.where(line.anomaly, np.nan, np.fmax(*extremes))
            return np.asarray(np.abs(line.values) > _WILD * np.fmax.accumulate(sizes))
        if metric.reducer is DISTINCT:
            return self._beyond_volume(line)
        if metric.unit == "rate":
            return self._share_moved(line) & ~self._swept_along(line)
        if metric.name == "mean":
            return self._others_agree()
        return self._others_agree() & (line.rows >= 1000) if metric.reducer is STDDEV else True

    def _share_moved(self, line: Line) -> Mask:
        change = np.abs(line.values - line.expected)
        size = np.minimum(1, np.sqrt(1000 / np.fmax(line.rows, 1)))
        # A fault puts rows where few belong. A thin tail that empties is mostly chance or season.
        emptied = (line.values < line.expected) == (line.expected < 0.5)
        moved: Mask = change >= np.where(emptied, 0.14, 0.005) * size
        # Rows come in groups, such as one customer's, which sway the mix of a small bucket.
        many = line.rows >= _UNSWAYED
        moved &= many | (line.shape != DRIFT)
        if line.monitor.metric is VALUE_SHARE or line.key.metric == "top_value_share":
            edge = np.where(line.values > line.expected, line.upper, line.lower)
            moved &= (change >= 1.5 * np.abs(edge - line.expected)) | many
        return moved

    def _swept_along(self, line: Line) -> Mask:
        """Where a bucket's rows move as one, as a day's temperatures do, they pass any cut."""
        swept = np.zeros(len(line.values), bool)
        cuts = [s.values for s in self.lines if s.key.metric.startswith("share_above")]
        if line.key.metric.startswith("share_above"):
            leaps = (np.abs(np.diff(cuts, axis=1)) > _LEAP).any(axis=0)
            earlier = np.cumsum(leaps)[:-1]
            swept[2:] = earlier >= np.maximum(5, np.arange(len(earlier)) / 10)
        return swept

    def _others_agree(self) -> Mask | bool:
        """One row can move a mean or a spread, so the rest of the distribution must move too."""
        names = ("geometric_mean", "share_above", "zero_rate", "negative_rate", "value_share")
        scores = [np.abs(s.score) for s in self.lines if s.key.metric.startswith(names)]
        return np.asarray((np.array(scores) >= _AGREES).any(axis=0)) if scores else True

    def _beyond_volume(self, line: Line) -> Mask:
        """A distinct count that moved only because the number of rows did is no news."""
        per_row = line.values / np.maximum(self.judge.rows, 1)
        material = np.zeros(len(per_row), bool)
        for at in np.flatnonzero(line.anomaly):
            earlier = per_row[:at][np.isfinite(per_row[:at]) & ~line.anomaly[:at]][-28:]
            if not earlier.any():
                continue
            # Where the ratio itself swings, the change must stand out from that too.
            low, middle, high = np.quantile(earlier, [0.1, 0.5, 0.9])
            rose = line.values[at] > line.expected[at]
            beyond = max(1.1 * middle, high) if rose else min(0.9 * middle, low)
            material[at] = per_row[at] > beyond if rose else per_row[at] < beyond
        return material
