"""What a check returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from tidegauge.results import Evaluation, Finding, Series

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass
class Episode:
    """The findings of one series in consecutive buckets."""

    findings: list[Finding]
    follows: int
    """The start of the bucket before the first finding's."""
    ongoing: bool
    """The series has not recovered."""
    news: bool
    """An earlier run has not seen all of it."""
    harmful: bool = False
    trace: NDArray[np.float64] | None = None
    """The series' ordinary errors, which tell whether two series move together."""


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    """What is wrong now. One without a `start` keeps its incident open while runs repeat it."""
    evaluations: list[Evaluation] = field(default_factory=list)
    """A `skipped` or `error` one keeps an incident with its key open."""
    series: list[Series] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    episodes: list[Episode] = field(default_factory=list)
    """All of history's findings that have a `start`."""
    learned: bool = False
    """Whether anything was judged against history."""

    def __iadd__(self, other: Outcome) -> Self:
        self.findings += other.findings
        self.evaluations += other.evaluations
        self.series += other.series
        self.notes += other.notes
        self.episodes += other.episodes
        self.learned |= other.learned
        return self

    def fail(self, finding: Finding) -> None:
        self.findings.append(finding)
        watch, kind, column, metric, segment = finding.key
        self.evaluations.append(Evaluation(kind, column, metric, "fail", None, segment, watch))
