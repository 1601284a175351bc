"""Scales on which noise is even, whatever the level."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.verdicts import Floats

_BEND = 0.25
"""Below this share of its first values, a series' noise stops shrinking with it."""
_BEND_OF_COUNTS = 4


class Scale(Protocol):
    def forward(self, values: Floats) -> Floats: ...
    def back(self, scaled: Floats) -> Floats: ...
    def stretch(self, scaled: Floats) -> Floats:
        """How much a small step on the scale is worth there, up to a constant."""


@dataclass(frozen=True)
class Logarithmic:
    """For counts and amounts, whose seasons and faults multiply. Linear near zero."""

    bend: Floats

    def forward(self, values: Floats) -> Floats:
        # log1p and expm1 take twice as long, for digits far below the bend.
        return np.copysign(np.log(1 + np.abs(values) / self.bend), values)

    def back(self, scaled: Floats) -> Floats:
        return np.copysign((np.exp(np.abs(scaled)) - 1) * self.bend, scaled)

    def stretch(self, scaled: Floats) -> Floats:
        return np.exp(np.abs(scaled).clip(max=60))


@dataclass(frozen=True)
class Linear:
    """For amounts that cross zero."""

    size: Floats

    def forward(self, values: Floats) -> Floats:
        return values / self.size

    def back(self, scaled: Floats) -> Floats:
        return scaled * self.size

    def stretch(self, scaled: Floats) -> Floats:
        return np.ones_like(scaled)


class Angular:
    """For rates: a sample of n rows has a deviation of 1/√n here, whatever the rate."""

    def forward(self, values: Floats) -> Floats:
        """A limit beyond 0 or 1 stays beyond, so that a higher sensitivity can draw it in."""
        inside = values.clip(0, 1)
        return np.asarray(2 * np.arcsin(np.sqrt(inside)) + values - inside)

    def back(self, scaled: Floats) -> Floats:
        inside = scaled.clip(0, np.pi)
        return np.asarray(np.sin(inside / 2) ** 2 + scaled - inside)

    def stretch(self, scaled: Floats) -> Floats:
        return np.ones_like(scaled)


def logarithmic(batch: Batch) -> Logarithmic:
    size = first_size(batch)
    return Logarithmic(_BEND * size + _BEND_OF_COUNTS * batch.is_count)


def first_size(batch: Batch) -> Floats:
    """The median size of the points that come before any verdict, zeros aside."""
    sizes = np.abs(batch.values)
    usable = (sizes > 0) & ~batch.distrusted
    early = usable & (np.cumsum(batch.known, axis=1) <= min(batch.tuning.min_history, 7))
    # After nothing but zeros, an amount takes its size from its first other value.
    early |= usable & (np.cumsum(usable, axis=1) == 1) & ~batch.is_count
    ordered = np.sort(np.where(early, sizes, np.inf), axis=1)
    middle = np.take_along_axis(ordered, early.sum(axis=1, keepdims=True) // 2, axis=1)
    return np.where(np.isinf(middle), 1, middle)
