"""Turns a time column, a filter and a bucket into a watch, finding whichever is left out."""

from dataclasses import dataclass, field
from typing import cast

from sqlglot import exp

from tidegauge.config.table import Scope, TableSettings
from tidegauge.config.values import seconds_in
from tidegauge.engines.base import Engine
from tidegauge.engines.sql import Sql, parse_expression, template
from tidegauge.engines.tables import TIMES, Column, Table
from tidegauge.errors import TidegaugeError
from tidegauge.measure.arrivals import Arrivals, find_arrivals
from tidegauge.measure.buckets import DAY, LONG_AGO, Grid
from tidegauge.measure.memory import Memory
from tidegauge.measure.names import is_among, time_candidates
from tidegauge.measure.rows import Rows
from tidegauge.measure.times import Form, NotATimeError, TimeColumn, time_form
from tidegauge.measure.watch import Watch, digest

MOST_BUCKETS = 50_000
_USUAL_BUCKETS = 180 * 24


def reach_of(settings: TableSettings, every: str | None) -> float:
    """How far back from the newest row a watch looks."""
    step = seconds_in(every or "day")
    if settings.history is None:
        return min(max(180 * DAY, 30 * step), _USUAL_BUCKETS * step)
    if (reach := settings.history.total_seconds()) > MOST_BUCKETS * step:
        raise TidegaugeError(
            f"That history holds more than {MOST_BUCKETS:,} buckets. "
            "Set a shorter `history` or a longer `every`."
        )
    return reach


@dataclass
class Scopes:
    """One table in one run. It asks the engine for each thing only once."""

    engine: Engine
    table: Table
    settings: TableSettings
    memory: Memory
    as_of: float
    preview: list[str] | None = None
    watches: dict[str, Watch] = field(default_factory=dict)
    _arrivals: dict[str, tuple[Rows, Arrivals]] = field(default_factory=dict)

    def time_column(self, column: Column) -> TimeColumn:
        forms, key = self.memory.state.forms, f"{column.name} {column.type}"
        # A file can be saved again with another spelling.
        if key not in forms or self.table.parts:
            forms[key] = time_form(self.engine, self.table, column, self.any_partition())
        return TimeColumn(column, cast(Form, forms[key]), self.settings.timezone)

    def any_partition(self) -> Sql | None:
        """A filter that all rows pass, for warehouses that demand one on the partition column."""
        column = self.table.partition
        if column is None or column.family not in TIMES:
            return None
        form = time_form(self.engine, self.table, column)
        since = TimeColumn(column, form, "UTC").since(LONG_AGO)
        return template(":since OR :part IS NULL", since=since, part=column.sql)

    def rows(self, time: TimeColumn | None, where: str | None) -> Rows:
        condition = parse_expression(where, self.engine.dialect, "`where`") if where else None
        named = self.settings.partition
        partition = self.table.column(named) if named else self.table.partition
        rows = Rows(self.engine, self.table, time, condition, preview=self.preview)
        if time and partition and partition != time.column:
            rows.partition = self.time_column(partition)
        elif time is None and (everything := self.any_partition()):
            rows.where = exp.and_(everything, condition) if condition else everything
        return rows

    def arrivals(self, column: Column, where: str | None) -> tuple[Rows, Arrivals]:
        if (key := digest(column.name, where, self.settings.timezone)) not in self._arrivals:
            rows = self.rows(self.time_column(column), where)
            kept = self.memory.state.rhythms.setdefault(key, {})
            reach = max(reach_of(self.settings, self.settings.every), 56 * DAY)
            self._arrivals[key] = rows, find_arrivals(rows, self.as_of, reach, kept)
        return self._arrivals[key]

    def filter(self, *wheres: str | None) -> str | None:
        """The first filter that is set, or else the table's; `true` stands for none."""
        where = next((w for w in (*wheres, self.settings.where) if w is not None), "").strip()
        return None if where.lower() in ("", "true") else where

    def watch(self, *scopes: Scope) -> Watch:
        """Of the first scope that sets each key, or else of the table."""
        scopes = (*scopes, self.settings)
        where = self.filter(*(scope.where for scope in scopes))
        every = next((scope.every for scope in scopes if scope.every), None)
        named = next((scope.time for scope in scopes if scope.time), None)
        column = self._found_time() if named is None else self._named_time(named)
        rows, arrivals = self.arrivals(column, where) if column else (self.rows(None, where), None)
        every = every or (arrivals and arrivals.bucket) or "day"
        if rows.time and rows.time.form in ("date", "yyyymmdd") and seconds_in(every) < DAY:
            raise TidegaugeError(
                f'"{rows.time.column.name}" holds dates, which cannot be cut into buckets of '
                f"{every}. Set `every` to day or longer, or `time` to a timestamp."
            )
        zone, time = self.settings.timezone, column and column.name
        identity = digest(self.memory.identity, time, every, zone, where)
        if identity not in self.watches:
            grid = Grid(every, zone, bool(rows.time and rows.time.wall_clock))
            watch = self.watches[identity] = Watch(
                identity, rows, grid, where, self.settings, arrivals, private=self.private
            )
            if column and self.settings.loaded_at:
                watch.loaded_at = self.time_column(self.table.column(self.settings.loaded_at))
        return self.watches[identity]

    @property
    def private(self) -> set[str]:
        entries = (self.settings, *self.settings.checks)
        marked = [name for e in entries for name, column in e.columns.items() if column.private]
        patterns = [*self.settings.private, *marked, *(f"*.{name}" for name in marked)]
        return {c.name for c in self.table.columns if is_among(c, patterns)} if patterns else set()

    def _named_time(self, name: str) -> Column | None:
        return None if name.lower() == "none" else self.table.column(name)

    def _found_time(self) -> Column | None:
        """The choice is kept, so that a new column does not end the table's history."""
        state, columns = self.memory.state, {column.name: column for column in self.table.columns}
        if state.time in columns:
            return columns[state.time]
        versions = {watch.version for watch in self.memory.watches.values()} - {None}
        if state.time == "" and self.table.version in versions:
            return None
        candidates = time_candidates(self.table.columns)
        if self.table.partition and self.table.partition.family in TIMES:
            candidates.append(self.table.partition)
        found = next((column for column in candidates if self._serves(column)), None)
        # Until its removal is accepted, another column only stands in for the chosen one.
        if state.time not in (state.baseline or {}):
            state.time = found.name if found else ""
        return found

    def _serves(self, column: Column) -> bool:
        try:
            _, arrivals = self.arrivals(column, self.filter())
        except NotATimeError:
            return False
        timed = arrivals.counts.sum() + arrivals.later
        return bool(timed >= arrivals.untimed + arrivals.unreadable + arrivals.future)
