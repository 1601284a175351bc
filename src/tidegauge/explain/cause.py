"""Names the segment that explains an incident, if one does, and the SQL for its rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from tidegauge.engines.sql import Sql, template
from tidegauge.errors import TidegaugeError
from tidegauge.measure.buckets import DAY, Floats
from tidegauge.measure.collect import is_value
from tidegauge.measure.labels import count_labels
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import ROWS
from tidegauge.measure.metrics import (
    COUNT,
    CUSTOM,
    DUPLICATE_ROWS,
    LOGARITHM,
    RATE,
    ROW_COUNT,
    VALUE_SHARE,
)
from tidegauge.measure.rows import inputs_of
from tidegauge.measure.watch import Monitor
from tidegauge.results import Finding, Segment, SeriesKey

_BASELINE = 28
_EXPLAINS, _BEYOND_SHARE = 0.6, 0.3
"""A cause holds this much of the excess, and this much more than its share of the rows."""
_BEYOND_CHANCE = 3.8
"""In deviations of the share that a segment would hold of as many rows picked at random."""
_COPIES, _WHOLE_LOAD = SeriesKey(None, DUPLICATE_ROWS.name), 0.9
_MOST_SPLITS = 48
"""Or each incident of a very wide table would read all of it again."""
_OTHERS = Segment("", None)
"""Rows that count toward the whole and cannot be blamed."""


@dataclass
class _Part:
    segment: Segment
    rows: float
    excess: float


def blame(
    measured: Measured, findings: list[Finding], every: list[Finding], may_query: bool
) -> list[Segment]:
    """The likeliest first. `findings` are one incident's in this watch, `every` the table's."""
    if any(f.series_key == _COPIES and (f.observed or 0) >= _WHOLE_LOAD for f in findings):
        return []
    for finding in findings:
        shifted = finding.metric == VALUE_SHARE.name and finding.observed != 0
        if finding.segment and not shifted and not _was_rewritten(measured, finding):
            return [finding.segment]
    # Which rows passed a cut is plainer than what moved a mean, where the day's mix has a part.
    cut = {(f.column, f.start) for f in findings if f.metric.startswith("share_above")}
    for finding in (f for f in findings if f.metric != "mean" or (f.column, f.start) not in cut):
        at = measured.buckets.index(finding.start or 0)
        if finding.start != measured.buckets.starts[at] or at < 3:
            continue
        if finding.series_key == ROWS and finding.expected:
            return _best(_lost_or_gained(measured, at, finding.expected), finding.rows)
        if (per_row := _per_row(measured, finding)) is not None:
            # A column that is broken itself cannot tell which rows are.
            broken = findings + [
                f for f in every if f.start == finding.start and f.watch == finding.watch
            ]
            spoiled = {f.column for f in broken if f.segment is None or _was_rewritten(measured, f)}
            hit = max(f.rows or 0 for f in findings if f.column == finding.column)
            return _best(_excess(measured, at, per_row, spoiled), hit) if may_query else []
    return []


def _was_rewritten(measured: Measured, finding: Finding) -> bool:
    """Whether a vanished value's rows are still there, under a strange value or NULL."""
    at = measured.buckets.index(finding.start or 0)
    if finding.metric != VALUE_SHARE.name or not at:
        return False
    before, familiar = _baseline(measured, at), np.zeros(len(measured.buckets))
    for key, shares in measured.values.items():
        named = key[:2] == finding.series_key[:2] and key.segment and key.segment.value is not None
        if named and (shares[before] > 0).sum() >= np.isfinite(shares[before]).sum() / 4:
            familiar += np.nan_to_num(shares)
    return bool(np.median(familiar[before]) - familiar[at] > 0.5 * (finding.expected or 0))


def _baseline(measured: Measured, at: int) -> slice:
    return slice(max(0, at - max(_BASELINE, 2 * DAY // measured.buckets.grid.step)), at)


def _lost_or_gained(measured: Measured, at: int, expected: float) -> Iterator[list[_Part]]:
    """From the shares that are measured anyway."""
    rows, before = measured.values[ROWS], _baseline(measured, at)
    columns = defaultdict[tuple[str | None, str], list[_Part]](list)
    for key, values in measured.values.items():
        if key.segment and key.metric in (VALUE_SHARE.name, ROW_COUNT.name) and rows[at]:
            shares = (
                values
                if key.metric == VALUE_SHARE.name
                else values / np.where(rows > 0, rows, np.nan)
            )
            past = shares[before][np.isfinite(shares[before])]
            if len(past) >= 3 and np.isfinite(shares[at]):
                usual = float(np.median(past))
                count = (shares[at] if _is_odd(shares[at], past) else usual) * rows[at]
                columns[key[:2]].append(
                    _Part(key.segment, usual * expected, count - usual * expected)
                )
    for parts in columns.values():
        others = expected - sum(part.rows for part in parts)
        unexplained = rows[at] - expected - sum(part.excess for part in parts)
        parts.append(_Part(_OTHERS, others, unexplained))
        # A column whose rows mostly changed places says nothing of those that came or went.
        if sum(abs(part.excess) for part in parts) <= 2 * abs(rows[at] - expected):
            yield parts


def _monitor(measured: Measured, finding: Finding) -> Monitor | None:
    return next((m for m in measured.collector.monitors if m.key == finding.series_key), None)


def _per_row(measured: Measured, finding: Finding) -> Sql | None:
    """A number on each row whose mean tells how far the row's segment is affected."""
    monitor = _monitor(measured, finding)
    if not monitor or not monitor.subject or not (reducer := monitor.metric.reducer):
        return None
    metric, aggregate = monitor.metric, monitor.subject.sql
    if reducer is CUSTOM:
        plain = isinstance(aggregate, exp.Sum | exp.Avg) and not aggregate.find(exp.Distinct)
        return template("TG_DOUBLE(:x)", x=aggregate.this) if plain else None
    text = reducer.per_row and reducer.per_row.format(metric.of)
    # Sizes that are many times off have a long tail, which logarithms tame.
    if (
        metric.unit == "amount"
        and finding.expected
        and not 0.5 < (finding.observed or 0) / finding.expected < 2
    ):
        text = LOGARITHM
    return template(text, cut=metric.cut, **inputs_of(monitor.subject)) if text else None


def _excess(
    measured: Measured, at: int, per_row: Sql, spoiled: set[str | None]
) -> Iterator[list[_Part]]:
    splits = [split for name, split in measured.collected.labelled.items() if name not in spoiled]
    splits = splits[:_MOST_SPLITS]
    buckets = measured.buckets[_baseline(measured, at).start : at + 1]
    if not splits or measured.watch.time is None or measured.watch.source.engine.over_budget():
        return
    try:
        counted = count_labels(
            measured.watch.source,
            buckets,
            splits,
            as_of=measured.collector.as_of,
            cap=50,
            known={},
            per_row=per_row,
        )
    except TidegaugeError:
        return  # The finding stands without its cause.
    for name, labels in counted.items():
        sums = {Segment(name, value): sums for value, sums in labels.sums.items()}
        sums[_OTHERS] = labels.rest_sums
        overall = _past_means(sum(sums.values(), np.zeros((2, len(buckets)))), np.zeros(1))
        yield [_part(segment, sums[segment], overall) for segment in sums]


def _part(segment: Segment, sums: Floats, overall: Floats) -> _Part:
    past, (total, rows) = _past_means(sums, overall), sums[:, -1]
    odd = rows and _is_odd(total / rows, past)
    return _Part(segment if odd else _OTHERS, rows, total - rows * np.median(past))


def _past_means(sums: Floats, fallback: Floats) -> Floats:
    totals, counts = sums[:, :-1]
    return totals[counts > 0] / counts[counts > 0] if counts.any() else fallback


def _is_odd(value: float, past: Floats) -> bool:
    """A segment that often moves this much explains nothing."""
    usual = np.median(past)
    return bool(abs(value - usual) > 2.5 * np.quantile(np.abs(past - usual), 0.85))


def _best(columns: Iterator[list[_Part]], hit: int | None) -> list[Segment]:
    """`hit` is the number of affected rows, where a finding has counted them."""
    contrasts = {}
    for parts in columns:
        rows, excess = sum(part.rows for part in parts), sum(part.excess for part in parts)
        for part in parts:
            if part.segment == _OTHERS or not excess or part.rows >= rows:
                continue
            share = max(part.rows / rows, 0)
            chance = _BEYOND_CHANCE * np.sqrt(share * (1 - share) / (hit or rows))
            if part.excess / excess >= max(_EXPLAINS, share + max(_BEYOND_SHARE, chance)):
                size = max(part.rows, 1)
                gap = part.excess / size - (excess - part.excess) / (rows - part.rows)
                contrasts[part.segment] = gap**2 * size * (rows - part.rows) / rows
    ranked = sorted(contrasts, key=lambda segment: (-contrasts[segment], str(segment)))
    return [segment for segment in ranked[:3] if contrasts[segment] >= 0.9 * contrasts[ranked[0]]]


def affected_rows(measured: Measured, finding: Finding, segments: list[Segment]) -> str:
    """A query for people to copy."""
    source, at = measured.watch.source, measured.buckets.index(finding.start or 0)
    conditions = source.within(measured.buckets[at : at + 1])
    monitor = _monitor(measured, finding)
    if (
        monitor
        and monitor.subject
        and monitor.metric.defect
        and monitor.metric.reducer in (RATE, COUNT)
    ):
        conditions.append(template(monitor.metric.of, **inputs_of(monitor.subject)))
    for segment in [finding.segment] if finding.segment else segments[:1]:
        if (split := measured.collected.labelled.get(segment.column)) and finding.observed != 0:
            conditions.append(is_value(split, segment.value))
    return source.engine.render(source.select([exp.Star()], *conditions), pretty=True)
