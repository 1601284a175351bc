"""Faults that belong to no bucket: no rows at all, rows without a time, a changed past."""

from tidegauge import wording
from tidegauge.checks.outcome import Outcome
from tidegauge.measure.changes import unit_of
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import ROWS, Memory
from tidegauge.measure.metrics import METRICS
from tidegauge.results import Finding

EMPTY = "empty"


def check_whole(measured: Measured, memory: Memory) -> Outcome:
    outcome, watch = Outcome(), measured.watch
    arrivals = watch.arrivals
    if is_empty(measured):
        message = "The table has no rows" + (f" where {watch.where}" if watch.where else "")
        if arrivals and (
            arrivals.later or arrivals.future or arrivals.untimed or arrivals.unreadable
        ):
            message += f" with a {watch.time} up to the time of this check"
        advice = "Look for a failed rebuild, a truncation, or a filter that matches nothing."
        outcome.fail(Finding("volume", EMPTY, message, observed=0, advice=advice, watch=watch.id))
        return outcome
    for rewrite in measured.rewrites:
        key, unit = rewrite.key, unit_of(rewrite.key)
        title = METRICS[key.metric].title if key.metric in METRICS else "row count"
        title += f" of {key.segment or key.column}" if key.column else ""
        change = (
            f"from {wording.amount(rewrite.before, unit)} to {wording.amount(rewrite.after, unit)}"
        )
        buckets = wording.count(rewrite.buckets, "bucket")
        finding = Finding(
            "history",
            key.metric,
            f"The past changed: in {buckets} the {title} went {change}",
            key.column,
            key.segment,
            observed=rewrite.after,
            expected=rewrite.before,
            severity=watch.settings.severity or "high",
            unit=unit,
            summary=f"The {title} changed in past rows, {change}",
            advice="Look at the last rebuild. If it is right, accept it or run with `--recompute`.",
            watch=watch.id,
        )
        outcome.fail(finding)
    if arrivals:
        _check_times(measured, memory, outcome)
    return outcome


def is_empty(measured: Measured) -> bool:
    arrivals = measured.watch.arrivals
    return arrivals.newest is None if arrivals else not measured.values[ROWS][-1]


def _check_times(measured: Measured, memory: Memory, outcome: Outcome) -> None:
    """Such rows fall in no bucket, so their number is compared with the last run's."""
    watch, state = measured.watch, measured.state
    assert watch.arrivals
    found, rows = watch.arrivals, measured.values[ROWS]
    total = float(rows[rows > 0].sum())
    arrived = max(float(rows[measured.seen :][rows[measured.seen :] > 0].sum()), total / len(rows))
    for count, what in (
        (found.untimed, "null"),
        (found.unreadable, "unreadable"),
        (found.future, "in the future"),
    ):
        metric = f"{what.split()[-1]}_times"
        finding = Finding(
            "column", metric, "", watch.time, observed=count, rows=count, watch=watch.id
        )
        usual = state.reference.get(metric)
        if usual is None or finding.key in memory.dismissed_keys:
            # At first sight, only a fault of the format is plain.
            broken = usual is None and what == "unreadable" and count > 0.01 * total
        else:
            pace = max(0.02, 3 * usual / max(total, 1))
            broken = count - usual > max(10, pace * arrived)
        finding.message = f"{watch.time} is {what} in {wording.count(count, 'row')}"
        if broken:
            finding.expected, finding.severity = usual, watch.settings.severity or "high"
            finding.message += f", up from {wording.number(usual)}" if usual is not None else ""
            finding.advice = "Those rows fall in no bucket. Look at what fills the column."
            outcome.fail(finding)
            state.reference.setdefault(metric, 0)
        else:
            state.reference[metric] = count
            if count:
                outcome.notes.append(f"{finding.message}, which no bucket counts.")
