"""What is watched without being named, which depends on each column's traits."""

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from tidegauge.config.table import Checks, MetricCheck
from tidegauge.engines.sql import template
from tidegauge.engines.tables import Column, Family
from tidegauge.measure.metrics import DUPLICATE_ROWS, METRICS, SCALARS, Metric
from tidegauge.measure.rows import Computed
from tidegauge.measure.traits import Traits
from tidegauge.measure.watch import Monitor, Watch
from tidegauge.results import SeriesKey

_HASHED_COLUMNS = 60


def usual_monitors(watch: Watch, traits: dict[str, Traits]) -> Iterator[Monitor]:
    named = {monitor.key for monitor in watch.monitors if monitor.split is None}
    # A segment's own row count says all that its share would.
    named |= {SeriesKey(m.column, "value_share") for m in watch.monitors if m.kind == "segment"}
    for selection in watch.selections:
        entry, judging = selection.checks, selection.judging
        settings = {name.casefold(): column for name, column in entry.columns.items()}
        for column in (c for c in selection.columns if c.name != watch.time):
            own = settings.get(column.name.casefold())
            found = traits[column.name]
            if own and own.role:
                found = replace(found, role=own.role, labelled=own.role == "category")
            for metric in _metrics(column, found, entry):
                tuned = ((own and own.model_extra) or {}).get(metric.name)
                monitor = Monitor("column", column.name, metric, column, judging)
                monitor.ownership = selection.ownership
                monitor.split = selection.split if metric.reducer else None
                if entry.include_metrics is not None and not metric.cut:
                    monitor.check = MetricCheck.model_construct()
                hidden = metric.reveals and column.name in watch.private
                # A bound adds to what is learned; a detector setting replaces it.
                replaced = tuned and (tuned.learns or not tuned.enabled or tuned.learn is False)
                if not hidden and not replaced and (tuned or monitor.key not in named):
                    yield monitor
        usual = entry.include_metrics is None and entry is watch.settings
        if usual and "duplicate_rate" not in entry.exclude_metrics and (whole := row_hash(watch)):
            copy = template("ROW_NUMBER() OVER (PARTITION BY :hash ORDER BY :hash)", hash=whole.sql)
            subject = Computed("copy", copy, Family.INTEGER)
            yield Monitor("volume", None, DUPLICATE_ROWS, subject, judging)


def _metrics(column: Column, traits: Traits, entry: Checks) -> list[Metric]:
    if entry.include_metrics is None:
        roles = {traits.role, *(["category"] if traits.labelled else [])}
        names = [name for name, metric in METRICS.items() if roles.intersection(metric.usual)]
        if traits.labelled and traits.distinct <= 2:
            names = [name for name in names if name != "zero_rate"]
        if traits.labelled and traits.role == "number":
            names = [name for name in names if name not in ("rare_value_rate", "distinct_count")]
        if traits.labelled:
            names = [name for name in names if name != "duplicate_rate"]
        shaped = traits.role != ("category" if column.family == Family.TEXT else "identifier")
        names += ["distribution"] * shaped
    else:
        names = entry.include_metrics
    metrics = [
        metric
        for name in names
        if name not in entry.exclude_metrics
        for metric in (traits.distribution(column) if name == "distribution" else [METRICS[name]])
    ]
    return [metric for metric in metrics if column.family in metric.families]


def row_hash(watch: Watch) -> Computed | None:
    """Finds repeated rows, and picks a sample that keeps repeats together."""
    columns = {c for s in watch.selections for c in s.columns if c.family in SCALARS}
    if columns and watch.source.time:
        columns.add(watch.source.time.column)
    first = [c.sql for c in watch.source.table.columns if c in columns][:_HASHED_COLUMNS]
    return (
        Computed("row", exp.Anonymous(this="TG_HASH", expressions=first), Family.INTEGER)
        if first
        else None
    )
