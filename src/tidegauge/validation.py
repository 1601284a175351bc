"""Runs a Great Expectations suite, and gives the result in that tool's shape."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import Field

from tidegauge import dbt, frames
from tidegauge.config.files import FileOptions
from tidegauge.config.load import validated
from tidegauge.config.project import matches
from tidegauge.config.rules import MOST_SAMPLES
from tidegauge.config.sources import Source
from tidegauge.config.values import Model, Zone
from tidegauge.engines import open_frame, open_source
from tidegauge.engines.base import Engine
from tidegauge.engines.tables import Table
from tidegauge.errors import CheckFailedError, TidegaugeError, suggest
from tidegauge.results import plain
from tidegauge.rules.gx.suite import Expectation, read_suite, suite_of
from tidegauge.rules.model import Failures, Subject, Verdict
from tidegauge.rules.runner import Result, run_rules

_SAMPLES_BY_FORMAT = {"BASIC": 20, "SUMMARY": 20, "COMPLETE": 200}
_PARTIAL = 20


class _Options(Model):
    timezone: Zone = "UTC"
    samples: int | None = Field(None, ge=0, le=MOST_SAMPLES)
    file: FileOptions = Field(default_factory=FileOptions)


@dataclass
class Checked:
    """One expectation, and its verdict or the error that kept it from one."""

    expectation: Expectation
    result: Result

    @property
    def success(self) -> bool:
        return isinstance(self.result, Verdict) and self.result.passed

    @property
    def error(self) -> str | None:
        return None if isinstance(self.result, Verdict) else str(self.result)

    @property
    def problem(self) -> str | None:
        if isinstance(self.result, Verdict):
            return None if self.success else self.result.message
        return self.error

    @property
    def unexpected(self) -> list[Any]:
        """The tested values of the sampled rows."""
        if not isinstance(self.result, Verdict):
            return []
        if not self.result.failures:
            return [value for row in self.result.samples for value in row.values()]
        names = [column.name for column in self.result.failures.columns]
        if len(names) == 1:
            return [row[names[0]] for row in self.result.samples]
        if "_pair_" in self.expectation.type:
            return [[row[name] for name in names] for row in self.result.samples]
        return [{name: row[name] for name in names} or row for row in self.result.samples]

    def to_dict(self) -> dict[str, Any]:
        expectation = self.expectation
        config = {k: v for k, v in expectation.written.items() if k != "expectation_context"}
        config |= {"type": expectation.type, "severity": expectation.severity}
        return {
            "success": self.success,
            "expectation_config": {"kwargs": {}, "meta": {}, **config},
            "result": self._figures(),
            "meta": {},
            "exception_info": {
                "raised_exception": self.error is not None,
                "exception_message": self.error,
                "exception_traceback": None,
            },
        }

    def _figures(self) -> dict[str, Any]:
        verdict, form = self.result, _result_format(self.expectation)
        if not isinstance(verdict, Verdict) or form == "BOOLEAN_ONLY":
            return {}
        if not verdict.failures or self.expectation.type == "unexpected_rows_expectation":
            figures = {"observed_value": verdict.observed, **verdict.details}
            if "unexpected_count" in figures:
                figures["partial_unexpected_list"] = self.unexpected[:_PARTIAL]
            elif verdict.samples:
                figures["details"] = {"unexpected_rows": verdict.samples}
            return figures
        values = self.unexpected
        figures = _counts(verdict.failures, self.expectation.type.endswith("be_null"))
        figures["partial_unexpected_list"] = values[:_PARTIAL]
        if form != "BASIC":
            copies = Counter(map(repr, values))
            by_text = {repr(value): value for value in values}
            figures["partial_unexpected_counts"] = [
                {"value": by_text[text], "count": n} for text, n in copies.most_common(_PARTIAL)
            ]
        return figures | ({"unexpected_list": values} if form == "COMPLETE" else {})


@dataclass
class Validation:
    suite_name: str
    table: str
    results: list[Checked]
    """In the suite's order."""
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def success(self) -> bool:
        return all(result.success for result in self.results)

    def exit_code(self) -> int:
        return 2 if any(result.error for result in self.results) else int(not self.success)

    def raise_for_status(self) -> None:
        """Raise `CheckFailedError` for bad data, `TidegaugeError` for what could not be checked."""
        if code := self.exit_code():
            problems = [f"{r.expectation.type}: {r.problem}" for r in self.results if r.problem]
            raise (CheckFailedError if code == 1 else TidegaugeError)("\n".join(problems[:20]))

    def to_dict(self) -> dict[str, Any]:
        total, passed = len(self.results), sum(result.success for result in self.results)
        whole: dict[str, Any] = plain(
            {
                "success": self.success,
                "suite_name": self.suite_name,
                "suite_parameters": self.parameters,
                "statistics": {
                    "evaluated_expectations": total,
                    "successful_expectations": passed,
                    "unsuccessful_expectations": total - passed,
                    "success_percent": _percent(passed, total),
                },
                "results": [result.to_dict() for result in self.results],
                "meta": {"table": self.table, "notes": self.notes},
                "id": None,
            }
        )
        return whole


def validate(
    target: Any,
    suite: str | PathLike[str] | Mapping[str, Any],
    *,
    table: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    sources: Mapping[str, Any] | None = None,
    samples: int | None = None,
    timezone: str | None = None,
    file: FileOptions | Mapping[str, Any] | None = None,
) -> Validation:
    """Runs a suite, in a file or a dict, on a data frame, a file or a table of a database.

    `parameters` are the values of `$PARAMETER`s, and `sources` the targets that comparison
    queries name. Unexpected values are listed only if `samples` or a `result_format` asks.
    `timezone` is that of times without one.
    """
    options = validated(_Options, {"timezone": timezone, "samples": samples, "file": file})
    loaded = (
        suite_of(dict(suite), "suite") if isinstance(suite, Mapping) else read_suite(Path(suite))
    )

    def open_other(name: str) -> Engine:
        if name not in (sources or {}):
            raise TidegaugeError(f'There is no source "{name}". Give --source {name}=TARGET.')
        return _open((sources or {})[name], name)

    if isinstance(target, str | PathLike) and dbt.is_project(Path(target)):
        project = dbt.load_project(Path(target))
        relations = {node.key: node.relation for node in project.nodes}
        target, table = project.config.source, relations[_only_name(list(relations), table)]
    with _open(target, table or "frame") as engine:
        described = _only_table(engine, table, options.file)
        described.bad_values |= described.find_strays()
        subject = Subject(engine, described, ZoneInfo(options.timezone), open_source=open_other)
        rules = loaded.rules(parameters or {}, subject.now)
        for rule, expectation in zip(rules, loaded.expectations, strict=True):
            asked = _SAMPLES_BY_FORMAT.get(_result_format(expectation), 0)
            rule.samples = asked if options.samples is None else options.samples
        results = list(map(Checked, loaded.expectations, run_rules(subject, rules), strict=True))
    notes = [*described.notes, *described.bad_values.values()]
    return Validation(loaded.name, described.name, results, dict(parameters or {}), notes)


def _open(target: Any, name: str) -> Engine:
    if frames.is_frame(target):
        return open_frame(target, name)
    if isinstance(target, Source):
        return open_source(target, Path())
    if not isinstance(target, str | PathLike):
        raise TidegaugeError("The target must be a data frame, a path or a database URL.")
    return open_source(Source(url=str(target)), Path())


def _only_table(engine: Engine, wanted: str | None, file: FileOptions) -> Table:
    known, wanted = engine.tables(), wanted or file.sheet
    if len(known) == 1 and wanted == file.sheet:
        wanted = None
    unlisted = wanted and not any(matches(name, wanted) for name in known)
    return engine.describe(wanted if wanted and unlisted else _only_name(known, wanted), file)


def _only_name(known: list[str], wanted: str | None) -> str:
    found = [wanted] if wanted in known else [n for n in known if matches(n, wanted or "*")]
    if len(found) == 1:
        return found[0]
    hint = suggest(wanted or "", found or known)
    raise TidegaugeError(f"A suite runs on one table. Name it with --table. {hint}")


def _result_format(expectation: Expectation) -> str:
    form = expectation.kwargs.get("result_format")
    return str(form.get("result_format") if isinstance(form, dict) else form)


def _counts(found: Failures, about_nulls: bool) -> dict[str, Any]:
    figures = {
        "element_count": found.rows,
        "unexpected_count": found.count,
        "unexpected_percent": _percent(found.count, found.considered),
    }
    if about_nulls:
        return figures
    return figures | {
        "missing_count": found.rows - found.considered,
        "missing_percent": _percent(found.rows - found.considered, found.rows),
        "unexpected_percent_total": _percent(found.count, found.rows),
        "unexpected_percent_nonmissing": _percent(found.count, found.considered),
    }


def _percent(part: int, whole: int) -> float | None:
    return part / whole * 100 if whole else None
