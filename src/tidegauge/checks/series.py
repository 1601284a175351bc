"""Judges a watch's series, and turns the verdicts into findings, episodes and evaluations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tidegauge import wording
from tidegauge.checks.echoes import drop_echoes
from tidegauge.checks.messages import finding_at, title_of
from tidegauge.checks.outcome import Episode, Outcome
from tidegauge.checks.refining import refine
from tidegauge.checks.snapshots import compare_snapshots
from tidegauge.checks.verdicts import Judge, Line
from tidegauge.config.detection import Event
from tidegauge.measure.buckets import DAY, Mask
from tidegauge.measure.collect import POOLED
from tidegauge.measure.measured import Measured
from tidegauge.measure.memory import ROWS, Memory
from tidegauge.measure.metrics import ROW_COUNT, ROW_GROWTH, VALUE_SHARE
from tidegauge.results import Evaluation, FindingKey, Series, SeriesKey

_FORGOTTEN_AFTER = 28
"""Days, or longer buckets, after which a shift that no incident follows counts as the past."""
_MOST_FINDINGS = 30


def _span(measured: Measured, stale: bool) -> slice:
    """From the first bucket with rows. A stale table is judged up to its last rows."""
    rows = measured.values[ROWS][: measured.complete]
    filled = np.flatnonzero(rows > 0 if measured.watch.time else np.isfinite(rows))
    if not filled.size:
        return slice(0, 0)
    first, last = int(filled[0]), int(filled[-1])
    if not stale or (arrivals := measured.watch.arrivals) is None:
        return slice(first, measured.complete)
    # The bucket in which rows stopped is part of that one fault.
    ended = arrivals.end_of_data(measured.buckets.grid) or 0
    return slice(first, last + int(ended >= measured.buckets.ends[last]))


def check_series(
    measured: Measured, memory: Memory, events: Sequence[Event], stale: bool
) -> Outcome:
    measured.span = _span(measured, stale)
    judge = Judge(measured, measured.span, memory.lessons, events)
    lines = judge.lines() if len(judge.buckets) else []
    refine(judge, lines)
    if measured.watch.time is None:
        compare_snapshots(measured, lines, memory.dismissed_keys)
    drop_echoes(lines)
    report = _Report(judge, memory.open_keys, Outcome())
    for line in lines:
        report.add(line)
    report.add_unmeasured(lines)
    if lines:
        measured.state.judged_until = int(judge.buckets.edges[-1])
    return report.outcome


@dataclass
class _Report:
    judge: Judge
    followed: set[FindingKey]
    outcome: Outcome

    def add(self, line: Line) -> None:
        judge, outcome, watch = self.judge, self.outcome, self.judge.measured.watch
        newest = self._newest(line)
        episodes = list(self._episodes(line, newest)) if line.anomaly.any() else []
        outcome.episodes += episodes
        outcome.learned |= not line.bounded and bool(line.judged.any())
        if line.monitor.metric is not VALUE_SHARE or line.judged.any():
            if newest not in line.explained:
                outcome.evaluations.append(self._evaluation(line, newest))
            outcome.series.append(
                Series(
                    *(watch.id, line.key, title_of(line), line.monitor.metric.unit),
                    *(watch.grid.every, judge.buckets.walls, line.values, line.expected),
                    *(line.lower, line.upper, line.anomaly),
                )
            )

    def _newest(self, line: Line) -> int:
        """The newest bucket that speaks for the series. Empty ones say nothing of a column."""
        speaking = np.flatnonzero(np.isfinite(line.values) | line.judged)
        return int(speaking[-1]) if speaking.size else len(line.values) - 1

    def _evaluation(self, line: Line, newest: int) -> Evaluation:
        measured, (column, metric, segment) = self.judge.measured, line.key
        result = Evaluation(line.kind, column, metric, "pass", None, segment, measured.watch.id)
        settling = column in measured.state.maturing
        if error := measured.collected.errors.get(line.monitor.key):
            result.status, result.reason = "error", error
        elif (newest < len(line.values) - 1 and not settling) or (
            np.isnan(line.values[newest]) and not line.judged[newest]
        ):
            result.status = "skipped"
            result.reason = (
                "put off to stay within the budget"
                if measured.collected.put_off
                else "no values in the newest bucket"
            )
        elif line.anomaly[newest]:
            result.status = "fail"
        elif not line.judged[newest]:
            has, needs = (
                int(np.isfinite(line.values[:newest]).sum()),
                line.monitor.judging.min_history,
            )
            needs = max(needs, line.monitor.judging.window or 0)
            result.status = "learning" if has < needs else "skipped"
            history = f"has {wording.count(has, 'earlier bucket')} of the {needs} that it needs"
            result.reason = history if has < needs else "the period is excluded or has no like"
        return result

    def _episodes(self, line: Line, newest: int) -> Iterator[Episode]:
        measured, buckets = self.judge.measured, self.judge.buckets
        index = np.arange(len(line.values))
        latest = np.maximum.accumulate(np.where(line.anomaly, index, -1))
        lasting = (line.displaced != 0) & (latest >= 0) & self._harmful(line)[latest]
        lasting &= np.sign(line.values - line.expected)[latest] == line.displaced
        if line.finding_key(measured.watch.id) not in self.followed:
            lasting &= index - latest <= _FORGOTTEN_AFTER * max(1, DAY // buckets.grid.step)
        heard = line.judged.copy()
        heard[list(line.explained)] = False
        runs = np.cumsum(heard & ~line.anomaly & ~lasting)
        news, current = self._news(line), self._current(line, newest)
        trace = np.where(line.anomaly, np.nan, np.clip(line.score, -4, 4))
        size = line.rows if line.monitor.metric.unit == "rate" else 1
        for run in np.unique(runs[line.anomaly]):
            flagged = np.flatnonzero(line.anomaly & (runs == run))
            worst = flagged[
                np.nan_to_num(np.abs(line.values - line.expected) * size)[flagged].argmax()
            ]
            now = flagged[current[flagged]][-_MOST_FINDINGS:].tolist()
            findings = {
                at: finding_at(line, at, buckets, self.judge.rows[at], measured.watch.id)
                for at in sorted({int(flagged[0]), int(worst), int(flagged[-1]), *now})
            }
            self.outcome.findings += [findings[at] for at in now]
            yield Episode(
                list(findings.values()),
                follows=int(buckets.starts[max(0, int(flagged[0]) - 1)]),
                ongoing=bool(
                    run == runs[-1] or (current[flagged[-1]] and line.monitor.judging.lookback)
                ),
                news=bool(news[flagged].any() or now),
                harmful=bool(self._harmful(line)[worst]),
                trace=trace,
            )

    @staticmethod
    def _harmful(line: Line) -> Mask:
        """Where a change is a loss, which must not pass just because it lasts."""
        metric, values, expected = line.monitor.metric, line.values, line.expected
        if line.bounded or metric.defect:
            return line.anomaly
        if metric in (ROW_COUNT, ROW_GROWTH):
            return values < expected
        if metric is VALUE_SHARE:
            return np.asarray(values == 0)
        sizes = np.abs([values, expected])
        return np.asarray(sizes.max(axis=0) > 5 * sizes.min(axis=0))

    def _news(self, line: Line) -> Mask:
        """The buckets that no earlier run judged with these values."""
        measured, span = self.judge.measured, self.judge.span
        unseen: Mask = np.arange(span.start, span.stop) >= measured.seen
        if (stored := measured.stored.get(line.key)) is None:
            return unseen
        changed = np.abs(line.values - stored[span]) > np.abs(line.values - line.expected) / 2
        return unseen | (changed & (line.key.column not in measured.state.maturing))

    def _current(self, line: Line, newest: int) -> Mask:
        """The buckets whose findings this run reports."""
        measured, buckets = self.judge.measured, self.judge.buckets
        current = self._news(line) & (not measured.first_run)
        if measured.first_run and measured.watch.time:
            # A batch that has just landed does not hide the newest bucket that has ended.
            current[max(0, int((buckets.ends <= measured.collector.as_of).sum()) - 1) :] = True
        current[newest] |= newest == len(current) - 1 or line.key.column in measured.state.maturing
        if lookback := line.monitor.judging.lookback:
            current |= buckets.ends > buckets.ends[-1] - lookback.total_seconds()
        return current

    def add_unmeasured(self, lines: list[Line]) -> None:
        measured, outcome = self.judge.measured, self.outcome
        done = {id(line.monitor) for line in lines}
        for monitor in measured.collector.monitors:
            if id(monitor) in done or monitor.metric is ROW_GROWTH:
                continue
            result = Evaluation(monitor.kind, monitor.column, monitor.metric.name, "skipped")
            if error := measured.collected.errors.get(monitor.key):
                result.status, result.reason = "error", error
            elif measured.collected.put_off:
                result.reason = "put off to stay within the budget"
            elif not lines:
                result.status, result.reason = "learning", "has no complete bucket yet"
            else:
                continue
            result.watch = measured.watch.id
            outcome.evaluations.append(result)
        for name, distinct in measured.collected.distinct.items():
            pooled = measured.values.get(SeriesKey(name, POOLED))
            if pooled is not None and lines and (rest := pooled[self.judge.span][-1]) > 0:
                kept = sum(line.key[:2] == (name, ROW_COUNT.name) for line in lines)
                outcome.notes.append(
                    f"{name} has up to {wording.count(distinct, 'value')} in a bucket. The "
                    f"{kept:,} largest that 20 rows share are segments; the other values, with "
                    f"{wording.count(rest, 'row')} in the newest, are pooled."
                )
