"""Reads a suite in the 0.18 or the 1.x format, and makes a rule of each expectation."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from inspect import signature
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tidegauge.config.document import LARGEST_YAML, parse_yaml, read_text
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.results import Severity
from tidegauge.rules.divergence import Share
from tidegauge.rules.gx.catalogue import TYPES
from tidegauge.rules.gx.filters import row_filter
from tidegauge.rules.gx.parameters import resolved
from tidegauge.rules.model import Rule, refuse

LARGEST_SUITE = 20_000_000

_SEVERITIES: dict[str, Severity] = {"warning": "medium", "info": "low"}
_LEADING_COMMENTS = re.compile(r"\A(?:\s*(?:#|//)[^\n]*)+")
_ABOUT_TEXT = re.compile("regex|like_pattern|lengths|strftime|json|parseable")
_FOR_ANY_TYPE = {
    *("mostly", "row_condition", "condition_parser", "result_format", "catch_exceptions"),
    *("batch_id", "include_config", "meta", "windows", "description", "severity", "notes"),
    *("parse_strings_as_datetimes", "allow_cross_type_comparisons", "auto", "profiler_config"),
}


@dataclass
class Expectation:
    type: str
    kwargs: dict[str, Any]
    written: dict[str, Any]
    """The whole entry, as in the file."""

    @property
    def column(self) -> str | None:
        column = self.kwargs.get("column")
        return column if isinstance(column, str) else None

    @property
    def severity(self) -> str:
        return str(self.written.get("severity") or "critical").lower()


@dataclass
class Suite:
    name: str
    expectations: list[Expectation]
    parameters: dict[str, Any]

    def rules(self, parameters: Mapping[str, Any], now: datetime) -> list[Rule]:
        given = {**self.parameters, **parameters}
        return [_rule(expectation, given, now) for expectation in self.expectations]


def read_suite(file: Path) -> Suite:
    if file.suffix.lower() in (".yml", ".yaml"):
        return suite_of(parse_yaml(read_text(file, LARGEST_YAML), file)[0], str(file))
    text = read_text(file, LARGEST_SUITE)
    text = _LEADING_COMMENTS.sub(lambda found: "\n" * found[0].count("\n"), text)
    try:
        return suite_of(json.loads(text), str(file))
    except json.JSONDecodeError as error:
        raise TidegaugeError(
            f"{file}:{error.lineno}: this is not valid JSON ({error.msg}). Check the commas, "
            "quotes and brackets there."
        ) from None
    except RecursionError, ValueError:
        raise TidegaugeError(f"{file} is nested too deeply, or a number is too long.") from None


def suite_of(document: Any, origin: str) -> Suite:
    entries = document.get("expectations") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise TidegaugeError(f'{origin} is not a suite: it needs a list named "expectations".')
    expectations = []
    for number, entry in enumerate(entries, 1):
        entry = entry if isinstance(entry, dict) else {}
        kind, kwargs = entry.get("type") or entry.get("expectation_type"), entry.get("kwargs") or {}
        if not isinstance(kind, str) or not isinstance(kwargs, dict):
            raise TidegaugeError(f'{origin}: expectation {number} needs a "type" and "kwargs".')
        expectations.append(Expectation(kind, kwargs, entry))
    name = document.get("name") or document.get("expectation_suite_name") or Path(origin).stem
    stored = document.get("suite_parameters") or document.get("evaluation_parameters")
    return Suite(str(name), expectations, stored if isinstance(stored, dict) else {})


def _rule(expectation: Expectation, parameters: Mapping[str, Any], now: datetime) -> Rule:
    """A mistake in an expectation becomes that rule's error, and leaves the others alone."""
    severity = _SEVERITIES.get(expectation.severity)
    try:
        kwargs = {k: resolved(value, parameters, now) for k, value in expectation.kwargs.items()}
        mostly = 1 if kwargs.get("mostly") is None else _checked("mostly", Share, kwargs["mostly"])
        test = partial(_function(expectation.type), **_arguments(expectation, kwargs))
    except TidegaugeError as error:
        return Rule(expectation.type, partial(refuse, error), expectation.column, severity=severity)
    where = partial(
        row_filter, condition=kwargs.get("row_condition"), parser=kwargs.get("condition_parser")
    )
    rule = Rule(expectation.type, test, expectation.column, where, mostly, severity=severity)
    rule.reads_text = bool(_ABOUT_TEXT.search(expectation.type))
    return rule


def _function(kind: str) -> Any:
    if kind not in TYPES:
        raise TidegaugeError(f"{kind} is not a core type of expectation. {suggest(kind, TYPES, 3)}")
    return TYPES[kind]


def _arguments(expectation: Expectation, kwargs: dict[str, Any]) -> dict[str, Any]:
    _, *parameters = signature(_function(expectation.type)).parameters.values()
    known = [parameter.name for parameter in parameters]
    for key in kwargs.keys() - _FOR_ANY_TYPE - set(known):
        hint = suggest(str(key), [*known, "mostly", "row_condition"])
        # The old format tolerates strangers, but a misspelt limit would pass anything.
        if "type" in expectation.written or hint.startswith("Did"):
            raise TidegaugeError(f'"{key}" is not a kwarg of this type. {hint}')
    arguments = {}
    for parameter in parameters:
        value = kwargs.get(parameter.name)
        if parameter.default is parameter.empty and parameter.name not in kwargs:
            raise TidegaugeError(f'The kwarg "{parameter.name}" is missing. Add it.')
        if parameter.default is parameter.empty or value is not None:
            arguments[parameter.name] = _checked(parameter.name, parameter.annotation, value)
    return arguments


_adapter = cache(TypeAdapter)


def _checked(key: str, annotation: Any, value: Any) -> Any:
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise TidegaugeError(f"{key}: {problem}.") from None
