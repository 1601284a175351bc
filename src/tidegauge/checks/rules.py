"""Runs a table's rules and tests, and turns their verdicts into findings."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from time import time
from typing import Any
from zoneinfo import ZoneInfo

from sqlglot import exp

from tidegauge import wording
from tidegauge.checks.outcome import Outcome
from tidegauge.config.project import Config
from tidegauge.config.table import MetricCheck
from tidegauge.engines import open_source
from tidegauge.engines.base import Engine
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import Column, NoSuchColumnError, Table
from tidegauge.errors import TidegaugeError, redact, suggest
from tidegauge.measure.buckets import DAY, as_instant
from tidegauge.measure.memory import ROWS
from tidegauge.measure.metrics import CUSTOM
from tidegauge.measure.plan import Plan
from tidegauge.measure.watch import Monitor, Watch
from tidegauge.results import Evaluation, Finding, SeriesKey
from tidegauge.rules.declared import Declared, table_rules, tests
from tidegauge.rules.model import RowTest, Rule, Subject, Verdict, all_of
from tidegauge.rules.relations import repeats
from tidegauge.rules.runner import Batch, run_rules

_ADVICE = "Mend the data, or change the rule if the data is right."
_SAMPLED_BUCKETS = 4


def plan_rules(plan: Plan, config: Config) -> None:
    """Adds to the watches the rules that cover each bucket."""
    if (due := plan.scopes.settings.built_by) and due.enabled and not config._of_dbt:
        reason = "It reads the runs of a dbt project. Check that, or set `deadline` instead."
        plan.unevaluated.append(Evaluation("freshness", None, "built_by", "error", reason))
    subject = _subject(plan, config)
    if not subject.dry_run:
        subject.table.bad_values |= subject.table.find_strays()
    for declared in _named(plan, table_rules(plan.scopes)):
        if declared.buckets is not None:
            try:
                watch = plan.scopes.watch(*declared.buckets)
                watch.monitors.append(_monitor(plan, declared, subject, watch))
            except TidegaugeError as error:
                plan.unevaluated.append(_unevaluated(plan, declared, error))
    for watch in plan.scopes.watches.values():
        _refuse_namesakes(plan, watch)


def _refuse_namesakes(plan: Plan, watch: Watch) -> None:
    """Series go by name, so one aggregate would be judged by the other's values."""
    meanings: dict[SeriesKey, Sql | None] = {ROWS: None}
    for monitor in watch.monitors[:]:
        sql = monitor.subject.sql if monitor.subject and monitor.metric.reducer is CUSTOM else None
        if sql and meanings.setdefault(monitor.key, sql) != sql:
            watch.monitors.remove(monitor)
            name = monitor.metric.name
            reason = f'Two different metrics or rules are called "{name}". Rename one.'
            plan.unevaluated.append(Evaluation(monitor.kind, monitor.column, name, "error", reason))


def check_rules(plan: Plan, config: Config) -> Outcome:
    """Runs the rules that cover the whole table, and the tests."""
    scopes, subject, outcome = plan.scopes, _subject(plan, config), Outcome()
    everything = [*table_rules(scopes), *tests(scopes, config.folder, subject.now)]
    if not (whole := [one for one in _named(plan, everything) if one.buckets is None]):
        return outcome
    batch = Batch(subject, [_up_to_as_of(plan, declared) for declared in whole])
    if scopes.preview is None:
        batch.run()
    else:
        scopes.preview += [scopes.engine.render(q, pretty=True) for q in batch.first_queries()]
    for index, result in sorted(batch.results.items()):
        declared = whole[index]
        if isinstance(result, TidegaugeError):
            outcome.evaluations.append(_unevaluated(plan, declared, result))
        elif result.passed:
            rule = declared.rule
            outcome.evaluations.append(Evaluation("rule", rule.column, rule.name, "pass"))
        else:
            outcome.fail(_finding(plan, declared, result))
    return outcome


def _subject(plan: Plan, config: Config) -> Subject:
    scopes, tables = plan.scopes, {plan.scopes.table.name: plan.scopes.table}

    @cache
    def private_in(name: str) -> set[str]:
        if name == scopes.table.name:
            return scopes.private
        settings = (config.settings_for(name, source=s) for s in (None, *config.sources))
        return {
            c for s in settings for c in replace(scopes, table=tables[name], settings=s).private
        }

    def is_private(table: Table, column: Column) -> bool:
        tables.setdefault(table.name, table)
        return column.name in private_in(table.name)

    def open_other(name: str) -> Engine:
        if name not in config.sources:
            hint = suggest(name, config.sources) or "Add it to `sources`."
            raise TidegaugeError(f'There is no source "{name}". {hint}')
        return open_source(config.sources[name], config.folder)

    dry_run = scopes.preview is not None
    zone, now = ZoneInfo(scopes.settings.timezone), as_instant(scopes.as_of)
    return Subject(scopes.engine, scopes.table, zone, now, None, is_private, open_other, dry_run)


def _named(plan: Plan, rules: Iterable[Declared]) -> list[Declared]:
    """Each with a key of its own, and its column as the table spells it."""
    seen, named = Counter[tuple[str | None, str]](), list(rules)
    for rule in (declared.rule for declared in named):
        if rule.column:
            with suppress(NoSuchColumnError):
                rule.column = plan.scopes.table.column(rule.column).name
        seen[key := (rule.column, rule.name)] += 1
        rule.name += f"_{seen[key]}" * (seen[key] > 1)
    return named


def _up_to_as_of(plan: Plan, declared: Declared) -> Rule:
    """A look at the past leaves out the rows that came since."""
    watch, rule = plan.scopes.watch(), declared.rule
    if not (declared.on_rows and watch.source.time and watch.arrivals and watch.arrivals.later):
        return rule
    # Times in the future are faults, which a rule may be there to find.
    as_of, column = plan.scopes.as_of, watch.source.time
    later = all_of(column.since(as_of + 1), column.before(max(as_of, time()) + DAY))
    by_then = template("NOT COALESCE(:later, FALSE)", later=later)
    return replace(rule, where=lambda subject: all_of(rule.where(subject), by_then))


def _unevaluated(plan: Plan, declared: Declared, error: TidegaugeError) -> Evaluation:
    rule = declared.rule
    # A column that is gone is a finding of its own.
    names = filter(None, [rule.column, *declared.key])
    if isinstance(error, NoSuchColumnError) and any(map(plan.is_gone, names)):
        return Evaluation("rule", rule.column, rule.name, "skipped", str(error))
    place = plan.locate(*declared.keys)
    return Evaluation(
        "rule", rule.column, rule.name, "error", f"{place}: " * bool(place) + str(error)
    )


def _finding(plan: Plan, declared: Declared, verdict: Verdict) -> Finding:
    rule, failures = declared.rule, verdict.failures
    finding = Finding("rule", rule.name, verdict.message, rule.column, advice=_ADVICE)
    finding.message = redact(finding.message + declared.covers)
    finding.observed, finding.lower, finding.upper = map(
        _number, (verdict.observed, verdict.lower, verdict.upper)
    )
    finding.severity = rule.severity or plan.scopes.settings.severity or "high"
    if verdict.minor and finding.severity != "low":
        finding.strength = finding.severity = "medium"
    finding.samples, finding.ownership = verdict.samples, plan.ownership(declared.entry)
    if failures:
        finding.rows = failures.count
        if failures.query:
            finding.sql = redact(plan.scopes.engine.render(failures.query, pretty=True))
    else:
        finding.unit = "amount"
    return finding


def _number(value: Any) -> float | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _monitor(plan: Plan, declared: Declared, subject: Subject, watch: Watch) -> Monitor:
    """The number of failing rows in each bucket, or their share, under a bound."""
    rule, test = declared.rule, None
    failing: Sql
    if declared.key:
        problem, failing, considered = repeats(subject, declared.key)
    elif isinstance(test := rule.test(subject), RowTest):
        problem = test.problem
        failing, considered = subject.count(test.failing), subject.count(test.considered)
    else:
        raise TidegaugeError("The engine cannot test this in each bucket. Set `scope: table`.")
    share = rule.mostly < 1
    if share:
        failing = template("TG_DOUBLE(:some) / NULLIF(:every, 0)", some=failing, every=considered)
    check = MetricCheck.model_construct(
        max=round(1 - rule.mostly, 14) if share else rule.spare_rows,
        severity=rule.severity or plan.scopes.settings.severity or "high",
    )
    unit: Any = "rate" if share else "count"
    monitor = Monitor.custom(rule.name, failing, check, unit=unit, kind="rule", column=rule.column)
    monitor.metric = replace(monitor.metric, title=f"rows that break the rule {rule.name}")
    monitor.ownership = plan.ownership(declared.entry)
    row_test = test if isinstance(test, RowTest) else None
    monitor.describe = partial(_describe, rule, problem, row_test, subject, watch)
    return monitor


def _describe(
    rule: Rule, problem: str, test: RowTest | None, subject: Subject, watch: Watch, finding: Finding
) -> None:
    assert finding.bucket and finding.start is not None
    count, share = finding.observed or 0, finding.unit == "rate"
    rows = f"{wording.percent(count)} of rows" if share else wording.count(count, "row")
    finding.summary, finding.advice = f"{problem} in {rows}", _ADVICE
    finding.message = f"{finding.summary} {wording.during(finding.bucket, watch.grid.every)}"
    finding.rows = None if share else int(count)
    bucket = watch.source.within(watch.grid.cover(finding.start, finding.start))
    conditions = [c for c in (*bucket, watch.source.where) if c is not None]
    subject = subject.filtered(all_of(*conditions) if conditions else None)
    if test:
        query = subject.select(exp.Star(), where=test.failing)
        finding.sql = redact(subject.engine.render(query, pretty=True))
    newest = (watch.arrivals and watch.arrivals.newest) or subject.now.timestamp()
    if rule.samples and newest - finding.start < _SAMPLED_BUCKETS * watch.grid.step:
        [result] = run_rules(subject, [rule])
        finding.samples = result.samples if isinstance(result, Verdict) else []
