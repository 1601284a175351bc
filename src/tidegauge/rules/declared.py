"""Makes rules of a table's settings."""

import glob
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from tidegauge.config import rules as spec
from tidegauge.config.document import Keys, read_text
from tidegauge.config.table import Checks, Scope
from tidegauge.engines.sql import Sql, parse_expression
from tidegauge.errors import TidegaugeError
from tidegauge.measure.scopes import Scopes
from tidegauge.measure.times import TimeColumn
from tidegauge.measure.watch import digest
from tidegauge.rules import formats, queries, relations, structure, timing, values
from tidegauge.rules.gx.suite import read_suite
from tidegauge.rules.model import RowTest, Rule, Subject, Test, refuse

LARGEST_TEST = 1_000_000
_TEST_FILES = (".sql", ".json")


@dataclass
class Declared:
    rule: Rule
    keys: Keys
    """Where the settings hold it."""
    buckets: tuple[Scope, ...] | None = None
    """The scopes of a rule that covers each bucket."""
    key: list[str] = field(default_factory=list)
    """The columns of a rule on uniqueness."""
    on_rows: bool = False
    covers: str = ""
    """The words that end its message, to say which rows it covers."""
    entry: Checks = field(default_factory=Checks.model_construct)


def table_rules(scopes: Scopes) -> Iterator[Declared]:
    settings = scopes.settings
    entries: list[tuple[Keys, Checks]] = [((), settings)]
    entries += [(("checks", n), entry) for n, entry in enumerate(settings.checks)]
    for above, entry in entries:
        for column, rules in entry.columns.items():
            for name in spec.ColumnRules.model_fields:
                if (given := getattr(rules, name)) and given.enabled:
                    rule = Rule(name, _column_test(name, column, given), column)
                    rule.reads_text = name in ("pattern", "json_schema")
                    declared = _on_rows(
                        scopes, rule, given, (*above, "columns", column, name), entry
                    )
                    declared.key = [column] if name == "unique" else []
                    yield declared
    if (key := settings.key) and key.enabled and key.columns:
        rule = Rule("unique", partial(relations.unique, column_list=key.columns))
        yield replace(_on_rows(scopes, rule, key, ("unique",), settings), key=key.columns)
    for name, met in settings.conditions.items():
        if met.enabled and met.sql:
            rule = Rule(name, partial(values.condition, name=name, sql=met.sql))
            yield _on_rows(scopes, rule, met, ("conditions", name), settings)
    if (schema := settings.declared) and schema.enabled:
        test = partial(
            structure.declared, types=schema.columns or {}, allow_extra=schema.allow_extra
        )
        yield Declared(Rule("schema", test, severity=schema.severity), ("schema",))
    if (deadline := settings.deadline) and deadline.enabled:
        rule = Rule("deadline", partial(_deadline, scopes, deadline), severity=deadline.severity)
        rule.where = partial(_condition, deadline.where)
        yield Declared(rule, ("deadline",))
    if (lag := settings.lag) and lag.enabled:
        scope = Checks(time=lag.loaded_at or settings.loaded_at)
        yield _on_rows(scopes, Rule("lag", partial(_lag, scopes, lag)), lag, ("lag",), scope)


def tests(scopes: Scopes, folder: Path, now: datetime) -> Iterator[Declared]:
    """A file that cannot be read is a rule that gives its error."""
    for number, test in enumerate(scopes.settings.tests):
        if not test.enabled:
            continue
        for file in files_at(folder, test.file) if test.file else [None]:
            name = test.name or (file.stem if file else f"test_{digest(test.sql)[:4]}")
            try:
                rules = _tests_in(file, name, test, now)
            except TidegaugeError as error:
                rules = [Rule(name, partial(refuse, error), test.column)]
            for rule in rules:
                rule.samples = scopes.settings.samples if test.samples is None else test.samples
                rule.severity = test.severity or rule.severity
                yield Declared(rule, ("tests", number))


def files_at(folder: Path, written: str) -> list[Path]:
    path = folder / Path(written).expanduser()
    if path.is_dir():
        found = [file for file in path.rglob("*") if file.suffix.lower() in _TEST_FILES]
    else:
        names = [] if path.exists() else glob.glob(written, root_dir=folder, recursive=True)  # noqa: PTH207
        found = [folder / name for name in names]
    return sorted(found) or [path]


def _tests_in(file: Path | None, name: str, test: spec.SqlTest, now: datetime) -> list[Rule]:
    if file and file.suffix.lower() in (".json", ".yml", ".yaml"):
        rules = read_suite(file).rules(test.parameters, now)
        return [_tolerating(rule, test) for rule in rules] if test.tolerance else rules
    sql = read_text(file, LARGEST_TEST) if file else test.sql or ""
    shown = name if file or test.name else f'"{textwrap.shorten(sql, 60, placeholder=" …")}"'
    run = partial(queries.no_rows, name=shown, sql=sql, of_table=0 < test.tolerance < 1)
    return [_tolerating(Rule(name, run, test.column), test)]


def _tolerating(rule: Rule, given: spec.CountedRule) -> Rule:
    if given.tolerance < 1:
        return replace(rule, mostly=min(rule.mostly, round(1 - given.tolerance, 14)))
    return replace(rule, spare_rows=int(given.tolerance))


def _on_rows(
    scopes: Scopes, rule: Rule, given: spec.RowRule, keys: Keys, entry: Checks
) -> Declared:
    settings = scopes.settings
    rule = _tolerating(rule, given)
    rule.severity = given.severity or entry.severity
    rule.samples = settings.samples if given.samples is None else given.samples
    if (given.scope or settings.rule_scope) == "bucket":
        return Declared(rule, keys, (Scope(where=given.where), entry), entry=entry)
    rule.where = partial(_condition, where := scopes.filter(given.where, entry.where))
    covers = " in the whole table" + f" where {where}" * bool(where)
    return Declared(rule, keys, on_rows=True, covers=covers, entry=entry)


def _condition(where: str | None, subject: Subject) -> Sql | None:
    return parse_expression(where, subject.engine.dialect, "`where`") if where else None


def _column_test(name: str, column: str, given: Any) -> Test:
    match name:
        case "not_null":
            return partial(values.not_null, column=column)
        case "unique":
            return partial(relations.unique, column_list=[column])
        case "values":
            return partial(values.in_set, column=column, value_set=given.allowed)
        case "range":
            return partial(values.in_range, column=column, low=given.min, high=given.max)
        case "pattern":
            return partial(formats.full_match, column=column, pattern=given.regex)
        case "references":
            test = relations.references if given.scope == "table" else relations.references_by_row
            return partial(test, column=column, other_table=given.table, other_column=given.column)
    return partial(formats.fits_json_schema, column=column, json_schema=given.document)


def _deadline(scopes: Scopes, deadline: spec.Deadline, subject: Subject) -> Any:
    loaded = _time(scopes, deadline.time or scopes.settings.loaded_at, "`deadline` needs `time`")
    return timing.met_deadline(subject, loaded, deadline, scopes.settings.holidays)


def _lag(scopes: Scopes, lag: spec.Lag, subject: Subject) -> RowTest:
    event = _time(scopes, lag.event, "`lag` needs `event`")
    name = lag.loaded_at or scopes.settings.loaded_at
    if not name or (loaded := _time(scopes, name, "")).column == event.column:
        raise TidegaugeError("`lag` needs two columns. Set `event` and `loaded_at`.")
    return timing.lag_within(subject, event, loaded, lag.max or timedelta())


def _time(scopes: Scopes, name: str | None, need: str) -> TimeColumn:
    found = scopes.time_column(scopes.table.column(name)) if name else scopes.watch().source.time
    if found is None:
        raise TidegaugeError(f"{need}, since the table has no time column.")
    return found
