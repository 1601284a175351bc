"""Expands a table's settings into the monitors of each watch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from sqlglot import exp

from tidegauge.config.project import merged
from tidegauge.config.table import Checks, ColumnSettings, Judging, MetricCheck
from tidegauge.engines.sql import Sql, parse_expression, template
from tidegauge.engines.tables import Column, Family, NoSuchColumnError
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.measure.buckets import DAY
from tidegauge.measure.labels import label_of
from tidegauge.measure.metrics import (
    METRICS,
    ROW_COUNT,
    ROW_GROWTH,
    Metric,
)
from tidegauge.measure.names import is_among, is_regex
from tidegauge.measure.rows import Computed, Subject
from tidegauge.measure.scopes import Scopes
from tidegauge.measure.watch import Monitor, Selection, Watch
from tidegauge.results import Evaluation, Ownership

MOST_COLUMNS = 10_000


@dataclass
class Plan:
    scopes: Scopes
    locate: Callable[..., str | None] = lambda *keys: None
    """The file and line of a setting."""
    unevaluated: list[Evaluation] = field(default_factory=list)

    def validate(self, *, one_source: bool) -> None:
        """Refuses wrong names before any scan. A column that was there before is merely gone."""
        settings, table = self.scopes.settings, self.scopes.table
        if len(table.columns) > MOST_COLUMNS:
            raise TidegaugeError(f"{table.name} has over {MOST_COLUMNS:,} columns. Check a view.")
        for key in ("time", "loaded_at", "partition"):
            if (name := getattr(settings, key)) and (key, name.lower()) != ("time", "none"):
                self.demand(key, name=name)
        for name in settings.segments:
            if name.isidentifier() and not self.is_gone(name):
                self.demand("segments", name=name)
        for name in settings.columns:
            if not self.is_gone(name):
                self.demand("columns", name, name=name)
        # A default may name a column that this table lacks, but a slip would leak or retype it.
        for name in settings.private:
            if self._lacks(name) and _resembles(name, table.columns):
                self.demand("private", name=name)
        for name in settings.file.text_columns:
            if "*" not in name and self._lacks(name) and not self.is_gone(name):
                typed = [column for column in table.columns if column.family != Family.TEXT]
                if _resembles(name, typed) or (one_source and len(self.scopes.engine.tables()) < 2):
                    self.demand("file", "text_columns", name=name)
        for entry in (settings, *settings.checks):
            named: list[tuple[tuple[str, ...], str]] = [
                (("columns", name, metric), metric)
                for name, column in entry.columns.items()
                for metric in column.model_extra or {}
            ]
            named += [(("include_metrics",), metric) for metric in entry.include_metrics or ()]
            known = [*METRICS, "distribution"]
            named += [(("exclude_metrics",), metric) for metric in entry.exclude_metrics]
            for keys, metric in named:
                if metric not in known:
                    rules = ColumnSettings.model_fields
                    hint = suggest(metric, [*known, *(rules if keys[0] == "columns" else ())])
                    raise self._mistake(f'There is no metric or rule "{metric}". {hint}', *keys)

    def build(self) -> list[Watch]:
        """The table's own watch comes first."""
        self.scopes.watch()
        for entry in (self.scopes.settings, *self.scopes.settings.checks):
            self._add(entry)
        return list(self.scopes.watches.values())

    def _add(self, entry: Checks) -> None:
        scopes, is_table = self.scopes, entry is self.scopes.settings
        judging = _judging(scopes.settings, entry)
        ownership = self.ownership(entry)

        def add(monitor: Monitor, check: MetricCheck) -> None:
            if not check.enabled:
                return
            monitor.judging, monitor.ownership = _judging(judging, check), ownership
            try:
                monitor.split = monitor.split or self._split(check.by)
                if monitor.split and monitor.metric is ROW_COUNT:
                    monitor.kind, monitor.column = "segment", monitor.split.name
                watch = scopes.watch(check, entry)
            except NoSuchColumnError as error:
                self._skip(monitor.column, monitor.metric.name, error)
                return
            if watch.grid.step >= DAY and any(timed.hours for timed in check.when):
                unmet = TidegaugeError("`hours` needs buckets shorter than a day. Set `every`.")
                self._skip(monitor.column, monitor.metric.name, unmet)
            watch.monitors.append(monitor)
            if monitor.kind == "volume" and watch.time is None and check.learns:
                watch.monitors.append(replace(monitor, metric=ROW_GROWTH, check=None))

        if is_table or "row_count" in entry.model_fields_set:
            add(Monitor("volume", None, ROW_COUNT, None, judging, entry.row_count), entry.row_count)
        for name in entry.segments:
            by = MetricCheck.model_construct(by=[name])
            add(Monitor("segment", name, ROW_COUNT, None, judging, by), by)
        for name, custom in entry.metrics.items():
            try:
                sql = self._aggregate(custom.sql)
            except TidegaugeError as error:
                reason = str(self._mistake(str(error), "metrics", name))
                self.unevaluated.append(Evaluation("metric", None, name, "error", reason))
            else:
                add(Monitor.custom(name, sql, custom, unit=custom.unit), custom)
        for name, settings in entry.columns.items():
            for metric, check in (settings.model_extra or {}).items():
                try:
                    column = scopes.table.column(name)
                    self._fit(METRICS[metric], column)
                except TidegaugeError as error:
                    self._skip(name, metric, error)
                else:
                    add(
                        Monitor("column", column.name, METRICS[metric], column, judging, check),
                        check,
                    )
        if columns := self._selected(entry, ["*"] if is_table else []):
            try:
                selection = Selection(columns, entry, judging, ownership, self._split(entry.by))
                scopes.watch(entry).selections.append(selection)
            except NoSuchColumnError as error:
                self._skip(None, "columns", error)

    def _aggregate(self, text: str) -> Sql:
        sql = parse_expression(text, self.scopes.engine.dialect, "Its `sql`")
        private = {part.casefold() for name in self.scopes.private for part in name.split(".")}
        for column in sql.find_all(exp.Column):
            counted = column.find_ancestor(exp.Count, exp.CountIf, exp.Predicate)
            if column.name.casefold() in private and not counted:
                raise TidegaugeError(
                    f'"{column.name}" is private, so a metric may only count or test it.'
                )
        return sql

    def ownership(self, entry: Checks) -> Ownership | None:
        """Of an entry in `checks` that has its own."""
        owned = Ownership(entry.owner, entry.subscribers, entry.tags)
        owned.channel, owned.remind = entry.channel, entry.remind
        return None if entry is self.scopes.settings or owned == Ownership() else owned

    def entries_with(self, key: str) -> list[Checks]:
        """The table's settings, and each entry in `checks` that sets this key."""
        settings = self.scopes.settings
        return [settings, *(entry for entry in settings.checks if key in entry.model_fields_set)]

    def _selected(self, entry: Checks, default: list[str]) -> list[Column]:
        wanted = default if entry.include_columns is None else entry.include_columns
        columns = self.scopes.table.columns
        for name in wanted:
            if "*" not in name and not is_regex(name) and self._lacks(name):
                hint = suggest(name, (column.name for column in columns))
                self._skip(
                    name, "null_rate", NoSuchColumnError(f'There is no column "{name}". {hint}')
                )
        return [
            c for c in columns if is_among(c, wanted) and not is_among(c, entry.exclude_columns)
        ]

    def _fit(self, metric: Metric, column: Column) -> None:
        if column.family not in metric.families and column.type != "EMPTY":
            raise TidegaugeError(f"{metric.name} does not apply to the type {column.type}.")
        if metric.reveals and column.name in self.scopes.private:
            raise TidegaugeError(f"{metric.name} would reveal values of a private column.")
        if column.family not in metric.families:
            raise _NoValuesError("The column has no values.")

    def _split(self, by: list[str]) -> Subject | None:
        table, parts = self.scopes.table, list[Subject]()
        for text in by:
            try:
                parts.append(table.column(text))
            except NoSuchColumnError:
                if text.isidentifier():
                    raise
                sql = parse_expression(text, self.scopes.engine.dialect, "A segment")
                parts.append(Computed(text, sql, Family.TEXT))
        used = {i.name.casefold() for part in parts for i in part.sql.find_all(exp.Identifier)}
        if hidden := [name for name in self.scopes.private if name.casefold() in used]:
            raise TidegaugeError(f'"{hidden[0]}" is private, so it cannot name segments.')
        if len(parts) < 2:
            return parts[0] if parts else None
        labels = {f"p{n}": label_of(part) for n, part in enumerate(parts)}
        joined = " || '; ' || ".join(f"COALESCE(:{key}, 'NULL')" for key in labels)
        return Computed(
            "; ".join(part.name for part in parts), template(joined, **labels), Family.TEXT
        )

    def _skip(self, column: str | None, metric: str, error: TidegaugeError) -> None:
        # A column that is gone or empty is a finding of its own.
        known = isinstance(error, _NoValuesError) or (column is not None and self.is_gone(column))
        status = "skipped" if known else "error"
        self.unevaluated.append(Evaluation("column", column, metric, status, str(error)))  # type: ignore[arg-type]

    def _lacks(self, pattern: str) -> bool:
        return not any(is_among(column, [pattern]) for column in self.scopes.table.columns)

    def is_gone(self, name: str) -> bool:
        state = self.scopes.memory.state
        before = {known.casefold() for known in (state.baseline or {}) | (state.columns or {})}
        now = {column.name.casefold() for column in self.scopes.table.columns}
        return name.casefold() in before - now

    def demand(self, *keys: str, name: str) -> None:
        try:
            self.scopes.table.column(name)
        except NoSuchColumnError as error:
            raise self._mistake(str(error), *keys) from None

    def _mistake(self, message: str, *keys: str) -> TidegaugeError:
        place = self.locate(*keys)
        return TidegaugeError(f"{place}: {message}" if place else message)


class _NoValuesError(TidegaugeError):
    pass


def _resembles(name: str, columns: list[Column]) -> bool:
    names = [column.name.casefold() for column in columns]
    return bool(get_close_matches(name.casefold(), names, cutoff=0.8))


def _judging(*layers: Judging) -> Judging:
    result = Judging.model_construct()
    for layer in layers:
        own = {
            key: getattr(layer, key) for key in layer.model_fields_set & Judging.model_fields.keys()
        }
        result = merged(result, Judging.model_construct(**own)) if own else result
    return result
