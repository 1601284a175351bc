"""Puts an anomaly into words: what, where, when, how far off, and what to look at next."""

import math
from typing import cast

from tidegauge import wording
from tidegauge.checks.verdicts import Line
from tidegauge.detector import SHAPES
from tidegauge.measure.buckets import Buckets
from tidegauge.measure.maturing import WHEN_NEW
from tidegauge.measure.metrics import ROW_COUNT, ROW_GROWTH, SHARE, VALUE_SHARE
from tidegauge.results import Finding, Shape, Strength

_ADVICE = {
    "fewer": "Look for a failed or partial load in that period.",
    "more": "Look for a load that ran twice, or a join that multiplies rows.",
    "defect": "Look at what fills this column: a renamed source field, a failed join or cast.",
    "new": "If the value is intended, make sure that reports and mappings know it.",
    "vanished": "Look at the source of those rows, and for a renamed value.",
    "size": "Look for a change of unit, currency or default value.",
    "form": "Look for a change in how the source writes this column.",
    "bound": "Look at the rows of that period, or change the bound.",
}
_LASTING = {"level shift": " (a level shift)", "drift": " (a gradual drift)"}


def finding_at(line: Line, index: int, buckets: Buckets, rows: float, watch: str) -> Finding:
    monitor, key = line.monitor, line.key
    numbers = (line.values, line.expected, line.lower, line.upper, line.score)
    observed, expected, lower, upper, score = (
        float(series[index]) if math.isfinite(series[index]) else None for series in numbers
    )
    finding = Finding(
        *(line.kind, key.metric, "", key.column, key.segment, buckets.walls[index].item()),
        *(observed, expected, lower, upper, None if score is None else round(score, 1)),
        unit=monitor.metric.unit,
        ownership=monitor.ownership,
        watch=watch,
        start=int(buckets.starts[index]),
    )
    assert finding.bucket
    novelty, when = line.novelty.get(index), wording.during(finding.bucket, buckets.grid.every)
    if observed is None:
        finding.summary = f"{key.metric} has no value"
        finding.message, advice = f"{key.metric} is NULL {when}, although there are rows", "bound"
    elif line.bounded or expected is None:
        advice = _broken_bound(finding, line, when)
    else:
        finding.shape = cast(Shape, SHAPES[line.shape[index]]) if novelty is None else None
        if monitor.metric in (ROW_COUNT, ROW_GROWTH):
            advice = _volume(finding, observed, expected, when, novelty)
        elif monitor.metric.unit == "rate" and monitor.kind != "metric":
            behind = line.rows[index] if monitor.split else rows
            advice = _share(finding, line, behind, when, novelty)
        else:
            advice = _amount(finding, line, observed, expected, when)
        finding.strength = _strength(finding, line, novelty)
        if finding.shape in _LASTING:
            finding.message += _LASTING[finding.shape]
    finding.severity = monitor.judging.severity or finding.strength
    finding.advice = _ADVICE[advice]
    if monitor.describe:
        monitor.describe(finding)
    return finding


def title_of(line: Line) -> str:
    """Such as `null rate of email`."""
    key, metric = line.key, line.monitor.metric
    if metric is VALUE_SHARE:
        title = f"share of {key.segment}"
    else:
        of = f" of {key.column}" if line.monitor.subject and key.column else ""
        title = metric.title + of
        if metric.reducer is SHARE:
            title = metric.title.replace("share", f"share{of}", 1)
        title += f" for {key.segment}" if key.segment else ""
    return title + " in new rows" * key.metric.endswith(WHEN_NEW)


def _sentence(line: Line) -> str:
    title = title_of(line)
    return title if line.monitor.kind == "metric" else f"The {title}"


def _against(observed: float, expected: float) -> str:
    """Such as `55% below`."""
    if expected == 0 or observed / expected < 0:
        return "against"
    ratio = observed / expected
    if ratio >= 3:
        return f"{wording.number(float(f'{ratio:.2g}'))} times"
    return f"{wording.percent(abs(ratio - 1))} {'above' if observed > expected else 'below'}"


def _volume(
    finding: Finding, observed: float, expected: float, when: str, novelty: str | None
) -> str:
    rows = wording.count(round(observed), "row") if observed else "No rows"
    rows += " added" * (finding.metric == ROW_GROWTH.name)
    which = f" with {finding.segment}" if finding.segment else ""
    usual, finding.rows = wording.number(round(expected)), round(abs(observed - expected))
    if novelty == "new":
        finding.summary = f"New segment {finding.segment}"
        finding.message = f"{finding.segment} is a new segment, with {rows} {when}"
        return "new"
    if observed:
        finding.summary = f"Rows{which} are {_against(observed, expected)} the expected number"
        finding.message = (
            f"{rows}{which} {when}, {_against(observed, expected)} the expected {usual}"
        )
    else:
        finding.summary = f"Rows{which} stopped arriving"
        finding.message = (
            f"{rows}{which} {when}, where {usual} {'was' if usual == '1' else 'were'} expected"
        )
    return "fewer" if observed < expected else "more"


def _share(finding: Finding, line: Line, rows: float, when: str, novelty: str | None) -> str:
    assert finding.observed is not None and finding.expected is not None
    metric, column = line.monitor.metric, finding.column
    share, usual = wording.percent(finding.observed), wording.percent(finding.expected)
    usual = "none" if finding.expected < 1e-4 else usual
    part = f"{wording.number(round(finding.observed * rows))} of {wording.count(rows, 'row')}"
    finding.rows = round(abs(finding.observed - finding.expected) * rows)
    direction = "rose" if finding.observed > finding.expected else "fell"
    if novelty == "new":
        finding.summary = f"New value {finding.segment}"
        finding.message = f"{finding.segment} is new, in {part} ({share}) {when}"
    elif novelty == "vanished":
        finding.summary = f"Rows with {finding.segment} stopped arriving"
        finding.message = f"No rows have {finding.segment} {when}; {usual} is usual"
    elif metric.defect:
        what = f"{column} is {metric.defect}" if column else "A copy of another row is"
        what = {"repeats": f"{column} repeats"}.get(metric.defect, what) if column else what
        what = (
            f"{column} holds {metric.defect}" if metric.name.startswith(("place", "rare")) else what
        )
        where = f" with {finding.segment}" if finding.segment else ""
        finding.summary = f"{what} in {share} of rows{where}"
        finding.message = f"{what} in {part}{where} ({share}) {when}; {usual} is usual"
        if column is None:
            finding.summary = f"{share} of rows are duplicates"
            finding.message = f"{part} ({share}) {when} are duplicates; {usual} is usual"
            return "more"
        return "defect"
    else:
        finding.summary = f"{_sentence(line)} {direction} to {share}"
        finding.message = f"{finding.summary} {when}; {usual} is usual"
    return novelty or ("size" if ":number" in metric.of else "form")


def _amount(finding: Finding, line: Line, observed: float, expected: float, when: str) -> str:
    value, usual = (wording.amount(number, finding.unit) for number in (observed, expected))
    finding.summary = f"{_sentence(line)} {'rose' if observed > expected else 'fell'} to {value}"
    finding.message = (
        f"{_sentence(line)} was {value} {when}, {_against(observed, expected)} the expected {usual}"
    )
    return "size" if finding.unit == "amount" else "form"


def _broken_bound(finding: Finding, line: Line, when: str) -> str:
    assert finding.observed is not None
    high = finding.upper is not None and finding.observed > finding.upper
    limit = wording.amount(finding.upper if high else finding.lower, finding.unit)
    broken = f"{'above the maximum' if high else 'below the minimum'} of {limit}"
    broken = broken if line.bounded and (high or finding.lower) else "which is not allowed"
    value = wording.amount(finding.observed, finding.unit)
    finding.summary = f"{_sentence(line)} is {value}, {broken}"
    finding.message = f"{_sentence(line)} was {value} {when}, {broken}"
    return "bound"


def _strength(finding: Finding, line: Line, novelty: str | None) -> Strength:
    assert finding.observed is not None and finding.expected is not None
    change, metric = abs(finding.observed - finding.expected), line.monitor.metric
    if novelty:
        large = finding.unit == "rate" and change >= 0.1
        return "high" if novelty == "vanished" else "medium" if large else "low"
    edge = finding.upper if finding.observed > finding.expected else finding.lower
    # How many times the range's own width the value is off.
    beyond = change / max(abs(edge - finding.expected), 1e-300) if edge is not None else 2
    if finding.unit == "rate":
        gross = change >= (0.1 if metric.defect else 0.5)
    else:
        gross = change >= (0.25 if metric is ROW_COUNT else 4) * abs(finding.expected)
    # A classic method's limit is the user's own.
    asked = line.monitor.judging.method != "auto"
    return "high" if gross or asked or beyond >= 2 else "medium" if beyond >= 1.3 else "low"
