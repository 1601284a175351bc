"""Runs rules side by side, so that their aggregates share a query."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from sqlglot import exp

from tidegauge.engines.sql import Sql
from tidegauge.engines.tables import Family, NoSuchColumnError, Table
from tidegauge.errors import QueryError, TidegaugeError
from tidegauge.rules.model import (
    Aggregates,
    Failures,
    Question,
    RowTest,
    Rule,
    Steps,
    Stream,
    Subject,
    Verdict,
    any_of,
)
from tidegauge.rules.rows import counted

Result = Verdict | TidegaugeError


def run_rules(subject: Subject, rules: Sequence[Rule]) -> list[Result]:
    """Each rule's verdict, or the error that kept it from one."""
    batch = Batch(subject, rules)
    batch.run()
    return [batch.results[index] for index in range(len(rules))]


class Batch:
    """Rules under way. Making one reads no rows, yet finds wrong names and settings."""

    def __init__(self, subject: Subject, rules: Sequence[Rule]) -> None:
        self.subject = subject
        self.results: dict[int, Result] = {}
        texts, written = _parsed_from_text(subject, rules), cache(partial(_as_written, subject))
        self._steps = [_judged(rule, subject, texts, written) for rule in rules]
        self._questions: dict[int, Question] = {}
        for index in range(len(rules)):
            self._answer(index, None)

    def first_queries(self) -> list[exp.Query]:
        """What `run` starts with. Later queries depend on the answers."""
        fused = [self._fused(group)[0] for group in self._groups()]
        others = (q for q in self._questions.values() if not isinstance(q, Aggregates))
        return [*fused, *(q.query if isinstance(q, Stream) else q for q in others)]

    def run(self) -> None:
        while self._questions:
            for index in list(self._questions):
                while isinstance(question := self._questions.get(index), Stream | exp.Query):
                    self._answer(index, self._fetched(question))
            for group in list(self._groups()):
                self._scan(group)

    def _answer(self, index: int, answer: Any) -> None:
        self._questions.pop(index, None)
        steps = self._steps[index]
        try:
            resume = steps.throw if isinstance(answer, TidegaugeError) else steps.send
            self._questions[index] = resume(answer)
        except StopIteration as done:
            self.results[index] = done.value
        except TidegaugeError as error:
            self.results[index] = error

    def _fetched(self, question: Stream | exp.Query) -> Any:
        if isinstance(question, Stream):
            return self.subject.engine.batches(question.query)
        try:
            return self.subject.engine.query(question)
        except TidegaugeError as error:
            return error

    def _groups(self) -> Iterator[dict[int, Aggregates]]:
        """The aggregates that wait, in as few groups as the engine's limit allows."""
        scans: dict[tuple[exp.Table, bool], dict[int, Aggregates]] = {}
        for index, question in self._questions.items():
            if isinstance(question, Aggregates):
                # One DISTINCT takes DuckDB and PostgreSQL off their fast plan for the whole query.
                apart = any(expression.find(exp.Distinct) for expression in question.expressions)
                scans.setdefault((question.table, apart), {})[index] = question
        for waiting in scans.values():
            group: dict[int, Aggregates] = {}
            seen: set[Sql] = set()
            for index, question in waiting.items():
                seen.update(question.expressions)
                if group and len(seen) > self.subject.engine.max_expressions:
                    yield group
                    group, seen = {}, set(question.expressions)
                group[index] = question
            yield group

    def _fused(self, group: dict[int, Aggregates]) -> tuple[exp.Select, list[Sql]]:
        questions = list(group.values())
        expressions = list(dict.fromkeys(e for asked in questions for e in asked.expressions))
        # Some drivers refuse two result columns of one name.
        named = (exp.alias_(expression, f"a{n}") for n, expression in enumerate(expressions))
        query = exp.select(*named, copy=False).from_(questions[0].table.copy(), copy=False)
        filters = [asked.where for asked in questions if asked.where is not None]
        if len(filters) == len(questions):
            query.where(any_of(*dict.fromkeys(filters)), copy=False)
        return query, expressions

    def _scan(self, group: dict[int, Aggregates]) -> None:
        query, expressions = self._fused(group)
        rows = self._fetched(query)
        if not isinstance(rows, TidegaugeError):
            values = dict(zip(expressions, rows[0], strict=True))
            for index, asked in group.items():
                self._answer(index, [values[expression] for expression in asked.expressions])
        elif len(group) == 1 or not isinstance(rows, QueryError):
            for index in group:
                self._answer(index, rows)
        else:
            # Halve until the rule at fault stands alone.
            items = list(group.items())
            self._scan(dict(items[: len(items) // 2]))
            self._scan(dict(items[len(items) // 2 :]))


def _parsed_from_text(subject: Subject, rules: Sequence[Rule]) -> frozenset[str]:
    """The columns of rules on text that a file's reader may have parsed."""
    columns = []
    for rule in rules:
        with suppress(NoSuchColumnError):
            columns += [subject.column(rule.column)] if rule.reads_text and rule.column else []
    return frozenset(column.name for column in columns if column.family != Family.TEXT)


def _as_written(subject: Subject, names: frozenset[str]) -> Subject:
    if not names or not (reload := getattr(subject.engine, "as_written", None)):
        return subject
    strays = {name: why for name, why in subject.table.bad_values.items() if name not in names}
    return replace(subject, table=replace(reload(subject.table, sorted(names)), bad_values=strays))


def _judged(
    rule: Rule, parsed: Subject, texts: frozenset[str], written: Callable[[frozenset[str]], Subject]
) -> Steps[Verdict]:
    subject, where = parsed, rule.where(parsed)
    if rule.reads_text:
        # A filter compares numbers and times, so its columns stay parsed.
        compared = {c.name.casefold() for c in where.find_all(exp.Column)} if where else set()
        subject = written(frozenset(name for name in texts if name.casefold() not in compared))
    subject = subject.filtered(where)
    found = rule.test(subject)
    if isinstance(found, Generator):
        found = yield from found
    if isinstance(found, RowTest):
        found = yield from counted(subject, found)
    verdict = found if isinstance(found, Verdict) else _weighed(found, rule, subject.table)
    if verdict.failures and subject.table.sql != parsed.table.sql:
        verdict.failures.query = None  # It reads a view that is gone after this run.
    if rule.samples and verdict.sample:
        with suppress(TidegaugeError):  # The verdict stands without them.
            verdict.samples = yield from verdict.sample(rule.samples)
    return verdict


def _weighed(found: Failures, rule: Rule, table: Table) -> Verdict:
    passed = rule.tolerates(found.count, found.considered)
    verdict = Verdict(passed, found.message, found.count, failures=found)
    verdict.sample = found.sample if found.count else None
    # The reader made NULLs of strays, and a rule that passes over NULLs would let them through.
    names = [column.name for column in found.columns if column.name in table.bad_values]
    nulled = sum(table.bad_counts.get(name, 0) for name in names)
    strays = min(nulled, found.rows - found.considered)
    failing = max(found.count + strays, len(names))
    if passed and not rule.tolerates(failing, found.considered + strays):
        verdict.passed, verdict.message = False, table.bad_values[names[0]]
    return verdict
