"""Gives each monitor's series a verdict in every complete bucket, by detector or by bounds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tidegauge.checks.rarity import count_returning_as_rare
from tidegauge.config.detection import Event
from tidegauge.config.rules import WEEKDAYS
from tidegauge.config.table import MetricCheck
from tidegauge.detector import Calendar, Tuning, holiday_mask, judge, period_mask
from tidegauge.measure import maturing
from tidegauge.measure.buckets import DAY, HOUR, Buckets, Floats, Mask
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import ROWS, Lesson
from tidegauge.measure.metrics import GEOMETRIC, ROW_COUNT, ROW_GROWTH, SHARE, VALUE_SHARE
from tidegauge.measure.watch import Monitor
from tidegauge.results import FindingKey, Kind, Segment, SeriesKey

_WORTH_JUDGING = 0.02
"""The least usual share of a category value whose changes are followed."""


@dataclass(eq=False)
class Line:
    """One series with its verdicts."""

    monitor: Monitor
    key: SeriesKey
    values: Floats
    rows: Floats
    """Behind each value."""
    bounded: bool = False
    expected: Floats = field(init=False)
    lower: Floats = field(init=False)
    upper: Floats = field(init=False)
    score: Floats = field(init=False)
    judged: Mask = field(init=False)
    anomaly: Mask = field(init=False)
    shape: NDArray[np.int8] = field(init=False)
    displaced: NDArray[np.int8] = field(init=False)
    novelty: dict[int, str] = field(default_factory=dict)
    """By bucket, `new`, `vanished` or `empty`."""
    explained: set[int] = field(default_factory=set)
    """Buckets whose anomaly merely repeats another finding."""

    def __post_init__(self) -> None:
        size = len(self.values)
        self.expected, self.lower, self.upper, self.score = np.full((4, size), np.nan)
        self.judged, self.anomaly = np.zeros((2, size), bool)
        self.shape, self.displaced = np.zeros((2, size), np.int8)

    @property
    def kind(self) -> Kind:
        return "rule" if self.bounded and self.monitor.kind != "metric" else self.monitor.kind

    @property
    def automatic(self) -> bool:
        """One of the many column metrics that nobody asked for by name."""
        return self.monitor.check is None and self.monitor.metric is not ROW_GROWTH

    def finding_key(self, watch: str) -> FindingKey:
        return FindingKey(watch, self.kind, *self.key)


@dataclass
class Judge:
    measured: Measured
    span: slice
    """The buckets from the table's first row to the last that is judged."""
    lessons: Sequence[Lesson]
    events: Sequence[Event]

    @cached_property
    def buckets(self) -> Buckets:
        return self.measured.buckets[self.span]

    @cached_property
    def rows(self) -> Floats:
        return self.measured.values[ROWS][self.span]

    @cached_property
    def in_event(self) -> Mask:
        return period_mask(self.buckets.walls, self.buckets.grid.step, self.events)

    @cached_property
    def holiday(self) -> Mask:
        return holiday_mask(self.buckets.walls, self.measured.watch.settings.holidays)

    def series(self, column: str | None, metric: str, segment: Segment | None = None) -> Floats:
        values = self.measured.values.get(SeriesKey(column, metric, segment))
        return np.full(len(self.rows), np.nan) if values is None else values[self.span]

    def lines(self) -> list[Line]:
        lines, learning = [], defaultdict[int, list[Line]](list)
        for monitor, key, values, rows in self._series():
            if monitor.check and monitor.check.bounded:
                lines.append(line := Line(monitor, key, values, rows, bounded=True))
                self._bound(line, monitor.check)
            if monitor.check is None or monitor.check.learns:
                lines.append(line := Line(monitor, key, values, rows))
                learning[id(monitor.judging)].append(line)
        alike = defaultdict[tuple[Tuning, str], list[Line]](list)
        for group in learning.values():
            judging = group[0].monitor.judging
            alike[Tuning.of(judging), repr(judging.exclude)] += group
        for (tuning, _), group in alike.items():
            self._detect(group, tuning)
        return lines

    def _series(self) -> Iterator[tuple[Monitor, SeriesKey, Floats, Floats]]:
        measured, segments = self.measured, defaultdict[tuple[object, ...], list[SeriesKey]](list)
        for key in sorted((key for key in measured.values if key.segment), key=str):
            segments[key.column, key.metric, key.segment and key.segment.column].append(key)
        ageing = maturing.maturing_columns(measured.state)
        young = round(
            maturing.settling_time(measured.watch, measured.state) / self.buckets.grid.step
        )
        for monitor in measured.collector.monitors:
            split = monitor.split or (monitor.subject if monitor.metric is VALUE_SHARE else None)
            keys = segments[(*monitor.key[:2], split.name)] if split else [monitor.key]
            if monitor.metric.name == "rare_value_rate":
                shares = segments[monitor.column, VALUE_SHARE.name, monitor.column]
                count_returning_as_rare(measured.values, monitor.key, shares)
            for key in keys:
                if (values := self._values(monitor, key)) is None:
                    continue
                rows = self._rows_behind(monitor, key)
                if key.column in ageing and not (monitor.check and monitor.check.bounded):
                    values = np.where(np.arange(len(values)) < len(values) - young, values, np.nan)
                    if (new := measured.values.get(maturing.when_new(key))) is not None:
                        yield monitor, maturing.when_new(key), new[self.span], rows
                yield monitor, key, values, rows

    def _values(self, monitor: Monitor, key: SeriesKey) -> Floats | None:
        if monitor.metric is ROW_GROWTH:
            known = np.flatnonzero(np.isfinite(self.rows))
            growth = np.full(len(self.rows), np.nan)
            growth[known[1:]] = np.maximum(0, np.diff(self.rows[known]) / np.diff(known))
            self.measured.values[key] = np.full(len(self.measured.buckets), np.nan)
            self.measured.values[key][self.span] = growth
            # A table that seldom grows has no pace to keep.
            return growth if len(known) > 2 and np.median(growth[known[1:-1]]) >= 20 else None
        if (values := self.measured.values.get(key)) is None:
            return None
        values = values[self.span]
        if monitor.metric is ROW_COUNT and key.segment:
            # A segment's history starts with its first row.
            return np.where(np.maximum.accumulate(values > 0), values, np.nan)
        return values

    def _rows_behind(self, monitor: Monitor, key: SeriesKey) -> Floats:
        values, reducer = self.measured.values, monitor.metric.reducer
        rows = self.rows
        if monitor.split and key.segment and reducer:
            rows = values[SeriesKey(key.segment.column, ROW_COUNT.name, key.segment)][self.span]
        elif reducer is SHARE or monitor.metric.unit != "rate":
            left_out = np.nan_to_num(self.series(key.column, "null_rate"))
            if reducer is GEOMETRIC:
                # A column of two values has shares in place of a zero rate.
                zero = self.series(key.column, VALUE_SHARE.name, Segment(key.column or "", "0"))
                left_out += np.nan_to_num(np.fmax(self.series(key.column, "zero_rate"), zero))
            rows = rows * np.maximum(0, 1 - left_out)
        collector = self.measured.collector
        return rows / collector.one_row_in if collector.is_sampled(monitor) else rows

    def _detect(self, lines: list[Line], tuning: Tuning) -> None:
        buckets, settings = self.buckets, self.measured.watch.settings
        lines = [line for line in lines if _is_worth_judging(line)]
        if not lines:
            return
        calendar = Calendar.of(
            buckets.walls,
            buckets.grid.step,
            holidays=settings.holidays,
            exposure=buckets.exposure if self.measured.watch.time else None,
            events=self.in_event,
            excluded=period_mask(
                buckets.walls, buckets.grid.step, lines[0].monitor.judging.exclude
            ),
        )
        values = np.array([line.values for line in lines])
        taught = self._taught(lines, values)
        unknown = np.full(len(buckets), np.nan)
        verdicts = judge(
            values,
            calendar,
            tuning,
            unit=[line.monitor.metric.unit for line in lines],
            rows=np.array([line.rows if _is_average(line) else unknown for line in lines]),
            crowded=[line.automatic or line.key.segment is not None for line in lines],
            trusted=taught.get("trust"),
            distrusted=taught.get("distrust"),
        )
        for line, verdict in zip(lines, zip(*verdicts, strict=True), strict=True):
            line.expected, line.lower, line.upper, line.score = verdict[:4]
            line.judged, line.anomaly, line.shape, line.displaced = verdict[4:]

    def _taught(self, lines: list[Line], values: Floats) -> dict[str, Mask]:
        """The points that feedback covers. Those before a restart are blanked in `values`."""
        masks, starts = dict[str, Mask](), self.buckets.starts
        for lesson in self.lessons:
            if lesson.watch in (None, self.measured.watch.id):
                meant = np.array([lesson.series in (None, line.key) for line in lines])[:, None]
                if lesson.kind == "restart":
                    values[meant & (starts < lesson.first)] = np.nan
                else:
                    covered = meant & (starts >= lesson.first) & (starts <= lesson.last)
                    masks[lesson.kind] = masks.get(lesson.kind, False) | covered
        return masks

    def forgotten(self, line: Line) -> Mask:
        """The buckets before a restart of the baseline."""
        self._taught([line], marks := np.zeros((1, len(line.values))))
        return np.asarray(np.isnan(marks[0]))

    def trusted(self, line: Line) -> Mask:
        taught = self._taught([line], line.values[None].copy())
        return np.asarray(taught.get("trust", np.zeros((1, len(line.values)), bool))[0])

    def _bound(self, line: Line, check: MetricCheck) -> None:
        walls = self.buckets.walls.astype(np.int64)
        weekday, hour = (walls // DAY + 3) % 7, walls // HOUR % 24
        line.lower[:], line.upper[:] = check.min, check.max
        for timed in reversed(check.when):
            days = [WEEKDAYS.index(day) for day in timed.days or WEEKDAYS]
            applies = np.isin(weekday, days) & np.isin(hour, timed.hours or range(24))
            line.lower[applies], line.upper[applies] = timed.min, timed.max
        slack = check.tolerance + 1e-12
        line.judged = np.isfinite(line.values)
        line.anomaly = (line.values < line.lower - slack * np.abs(line.lower)) | (
            line.values > line.upper + slack * np.abs(line.upper)
        )


def _is_average(line: Line) -> bool:
    reducer = line.monitor.metric.reducer
    averaged = reducer is not None and reducer.per_row is not None and not reducer.grows
    return averaged or (line.monitor.metric.unit == "rate" and line.monitor.kind != "metric")


def _is_worth_judging(line: Line) -> bool:
    if line.monitor.metric is not VALUE_SHARE:
        return True
    known = line.values[np.isfinite(line.values)]
    return bool(line.key.segment and line.key.segment.value is not None) and bool(
        len(known) > 0 and known.mean() >= _WORTH_JUDGING
    )
