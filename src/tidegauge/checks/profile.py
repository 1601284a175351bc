"""Describes the newest judged bucket of a table."""

import math

from tidegauge.measure.buckets import local
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import ROWS
from tidegauge.measure.metrics import METRICS, VALUE_SHARE
from tidegauge.results import ColumnProfile, TableResult

_TOP = 10


def describe(result: TableResult, measured: Measured) -> None:
    watch, span = measured.watch, measured.span
    result.time, result.every = watch.time, watch.grid.every
    if watch.arrivals and watch.arrivals.newest is not None:
        result.newest_row = local(watch.arrivals.newest, watch.grid.zone)
    profiles: dict[str | None, ColumnProfile] = {}
    for column in watch.source.table.columns:
        traits = measured.collector.traits.get(column.name)
        role = "time" if column.name == watch.time else traits.role if traits else "other"
        profiles[column.name] = ColumnProfile(
            column.name, column.type, role, column.name in watch.private
        )
    result.columns = list(profiles.values())
    if span.stop == 0:
        return
    at = span.stop - 1
    result.bucket, result.rows = measured.buckets.walls[at].item(), int(measured.values[ROWS][at])
    watched = {monitor.key for monitor in measured.collector.monitors}
    for key, values in measured.values.items():
        profile, value = profiles.get(key.column), float(values[at])
        if profile is None or key._replace(segment=None) not in watched:
            continue
        if key.segment is None and key.metric in METRICS:
            profile.statistics[key.metric] = value if math.isfinite(value) else None
        elif (
            key.metric == VALUE_SHARE.name
            and key.segment
            and key.segment.value is not None
            and value > 0
        ):
            profile.top_values.append((key.segment.value, round(value * result.rows)))
    for profile in result.columns:
        profile.top_values = sorted(profile.top_values, key=lambda top: (-top[1], top[0]))[:_TOP]
