"""Rules on a statistic of all rows, such as a count, a mean or the set of values."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from sqlglot import exp

from tidegauge import wording
from tidegauge.engines.sql import Sql, template
from tidegauge.engines.tables import NUMBERS, TIMES, Column, Family
from tidegauge.errors import TidegaugeError
from tidegauge.rules.model import Steps, Subject, Verdict, all_of, fetch
from tidegauge.rules.operands import (
    Limits,
    Operand,
    double,
    number,
    operand,
    present,
    some,
    spelled,
)
from tidegauge.rules.rows import sampled, sampled_form

_MOST_TIES = 1000
_OF_NUMBERS = {"mean": "AVG(:value)", "sum": "SUM(:value)", "deviation": "TG_STDDEV(:value)"}


def within(what: str, value: Any, limits: Limits) -> Verdict:
    """Judges a count, a share or another number that is nobody's secret."""
    for end in (limits.low, limits.high):
        if not isinstance(end, int | float | None):
            raise TidegaugeError(f'The limit "{end}" is not a number. Give a number.')
    value = _plain(value)
    message = f"{what} is {spelled(value)} and should be {limits}"
    return Verdict(limits.hold(value), message, value, limits.low, limits.high)


def row_count(subject: Subject, limits: Limits) -> Steps[Verdict]:
    [rows] = yield from subject.measure(subject.count())
    return within("The row count", int(rows), limits)


def row_count_equals_other(subject: Subject, other_table_name: str) -> Steps[Verdict]:
    table = subject.sibling(other_table_name)
    [rows] = yield from subject.measure(subject.count())
    [[other]] = yield from fetch(exp.select(template("COUNT(*)")).from_(table.sql.copy()))
    message = f"{wording.count(rows, 'row')}, where {table.name} has {wording.number(other)}"
    return Verdict(rows == other, message, {"self": int(rows), "other": int(other)})


def statistic(name: str, subject: Subject, column: str, limits: Limits) -> Steps[Verdict]:
    """The mean, sum, deviation or median."""
    found = subject.column(column)
    if name == "median":
        [value] = yield from quantiles_of(subject, double(found), [0.5], interpolate=True)
    else:
        exact = name == "sum" and found.family == Family.DECIMAL
        values = subject.only(number(found) if exact else double(found))
        [value] = yield from subject.measure(template(_OF_NUMBERS[name], value=values))
    if name == "sum" and found.family == Family.INTEGER and value is not None:
        value = int(value)
    elif value is not None:
        # The last digits of a sum of floats depend on the order in which an engine adds them.
        ends = (end for end in (limits.low, limits.high) if isinstance(end, int | float))
        value = next((end for end in ends if math.isclose(value, end, rel_tol=1e-14)), value)
    return _guarded(subject, found, name, within(f"The {name} of {found.name}", value, limits))


def extreme(name: str, subject: Subject, column: str, limits: Limits) -> Steps[Verdict]:
    """The minimum or the maximum."""
    scale = operand(subject, column, limits.low, limits.high)
    scaled = limits.on(scale)
    aggregate = template(f"{name[:3].upper()}(:value)", value=subject.only(scale.sql))
    [value] = yield from subject.measure(aggregate)
    quoted = f"{spelled(scale.shown(value))} and should be" if _is_quotable(scale) else "not"
    message = f"The {name} of {scale.column.name} is {quoted} {limits}"
    verdict = Verdict(scaled.hold(_plain(value)), message, scale.shown(value))
    verdict.lower, verdict.upper = limits.low, limits.high
    return _guarded(subject, scale.column, name, verdict)


def distinct_count(share: bool, subject: Subject, column: str, limits: Limits) -> Steps[Verdict]:
    found = subject.column(column)
    value = found.sql if found.family in NUMBERS | TIMES else operand(subject, column).sql
    distinct, values = yield from subject.measure(
        template("COUNT(DISTINCT :value)", value=subject.only(value)), subject.count(present(found))
    )
    what = f"The {'share' if share else 'number'} of distinct values in {found.name}"
    return within(what, distinct / (int(values) or 1) if share else distinct, limits)


def present_share(subject: Subject, column: str, limits: Limits) -> Steps[Verdict]:
    found = subject.column(column)
    rows, values = yield from subject.measure(subject.count(), subject.count(present(found)))
    return within(f"The share of rows with a {found.name}", int(values) / (int(rows) or 1), limits)


def quantiles(
    subject: Subject, column: str, shares: Sequence[float], ranges: Sequence[Limits]
) -> Steps[Verdict]:
    scale = operand(subject, column)
    if scale.family not in NUMBERS | TIMES:
        scale = operand(subject, column, 0)
    scaled = [limits.on(scale) for limits in ranges]
    values = yield from quantiles_of(subject, scale.sql, shares, interpolate=False)
    held = [limits.hold(value) for limits, value in zip(scaled, values, strict=True)]
    shown = [scale.shown(value) for value in values]
    wrong = [
        f"the {share:g} quantile is {spelled(value)} and should be {limits}"
        for share, value, limits, holds in zip(shares, shown, ranges, held, strict=True)
        if not holds
    ]
    observed = {"quantiles": list(shares), "values": shown}
    verdict = Verdict(all(held), f"In {scale.column.name}, {'; '.join(wrong)}", observed)
    verdict.details = {"details": {"success_details": held}}
    return _guarded(subject, scale.column, "distribution", verdict)


def quantiles_of(
    subject: Subject, value: Sql, shares: Sequence[float], *, interpolate: bool
) -> Steps[list[Any]]:
    function = "TG_QUANTILE" if interpolate else "TG_QUANTILE_DISC"
    values = yield from subject.measure(
        *(template(f"{function}(:value, :at)", value=subject.only(value), at=at) for at in shares)
    )
    return [_plain(value) for value in values]


def distinct_values(
    only: bool, every: bool, subject: Subject, column: str, value_set: list[Any] | None
) -> Steps[Verdict]:
    """The column holds `only` these values, `every` one of them, or both."""
    scale = operand(subject, column)
    wanted = [value for value in value_set or () if value is not None]
    outside = exp.not_(scale.among(wanted)) if only and (wanted or every) else exp.false()
    stranger = template("CASE WHEN :outside THEN :value END", outside=outside, value=scale.sql)
    counts = [subject.count(scale.among([value])) for value in wanted if every]
    strangers, *found = yield from subject.measure(
        template("COUNT(DISTINCT :value)", value=subject.only(stranger)), *counts
    )
    missing = [value for value, rows in zip(wanted, found, strict=False) if not rows]
    problems = [f"has {wording.count(strangers, 'value')} other than {some(wanted)}"] * (
        strangers > 0
    ) + [f"lacks {some(missing)}"] * bool(missing)
    verdict = Verdict(not problems, f"{scale.column.name} {' and '.join(problems)}")
    if only:
        verdict.details["unexpected_count"] = strangers
    if strangers and not subject.hides(scale.column):
        rows = subject.select(exp.Star(), where=all_of(present(scale.column), outside)).distinct()
        verdict.sample = partial(sampled, rows, {scale.column.name: sampled_form(scale.column)})
    if every:
        verdict.details |= {"missing_count": len(missing), "partial_missing_list": missing[:20]}
    return verdict


def most_common_in_set(
    subject: Subject, column: str, value_set: list[Any] | None, ties_okay: bool | None = None
) -> Steps[Verdict]:
    scale = operand(subject, column)
    listed = exp.true() if value_set is None else scale.among(value_set)
    rows = subject.select(
        scale.sql.as_("tg_value"),
        template("CASE WHEN :listed THEN 1 ELSE 0 END", listed=listed).as_("tg_listed"),
        where=present(scale.column),
    )
    ranking = template(
        "SELECT tg_value, tg_listed, COUNT(*) AS tg_copies FROM :rows GROUP BY tg_value, tg_listed "
        "ORDER BY tg_copies DESC, tg_listed DESC LIMIT :most",
        rows=rows.subquery("tg_rows"),
        most=_MOST_TIES,
    )
    assert isinstance(ranking, exp.Select)
    ranked = yield from fetch(ranking)
    top = [row for row in ranked if row[2] == ranked[0][2]]
    alone = len(top) == 1 or bool(ties_okay) or value_set is None
    passed = value_set is None or (bool(top) and bool(top[0][1]) and alone)
    problem = f"is not one of {some(value_set or ())}" if alone or not top else "is a tie"
    observed = sorted(scale.shown(row[0]) for row in top)
    verdict = Verdict(passed, f"The most common {scale.column.name} {problem}", observed)
    return _guarded(subject, scale.column, "most common value", verdict)


def _is_quotable(scale: Operand) -> bool:
    return scale.family not in (Family.TEXT, Family.OTHER)


def _guarded(subject: Subject, column: Column, what: str, verdict: Verdict) -> Verdict:
    if subject.hides(column):
        return Verdict(verdict.passed, f"The {what} of {column.name} is not as expected")
    return verdict


def _plain(value: Any) -> Any:
    value = float(value) if isinstance(value, Decimal) else value
    return None if isinstance(value, float) and math.isnan(value) else value
