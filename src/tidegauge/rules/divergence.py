"""How far a column's distribution is from a stated one, by Kullback-Leibler divergence."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator
from sqlglot import exp

from tidegauge.config.values import Model
from tidegauge.engines.sql import template
from tidegauge.errors import TidegaugeError
from tidegauge.rules.model import Steps, Subject, Verdict, fetch
from tidegauge.rules.operands import Limits, double, operand, present, spelled

Share = Annotated[float, Field(ge=0, le=1)]
Weights = tuple[list[float], list[float]]
"""The observed and the expected weight of each part."""


class Partition(Model):
    """A weight for each of `values`, or for each bin between the edges in `bins`."""

    model_config = ConfigDict(allow_inf_nan=True)

    weights: list[Share]
    values: list[Any] | None = None
    bins: list[float] | None = None
    tail_weights: tuple[Share, Share] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        parts = len(self.bins) - 1 if self.bins else len(self.values or ())
        if parts != len(self.weights):
            raise ValueError("it needs `values` or `bins`, and one weight for each")
        if any(low >= high for low, high in pairwise(self.bins or ())):
            raise ValueError("`bins` must rise")
        if not math.isclose(sum(self.weights) + sum(self.tail_weights or ()), 1, rel_tol=1e-5):
            raise ValueError("the weights must add up to 1")
        return self


def divergence_below(
    subject: Subject,
    column: str,
    partition_object: Partition | None,
    threshold: Annotated[float, Field(ge=0)] | None,
    internal_weight_holdout: Share = 0,
    tail_weight_holdout: Share = 0,
    bucketize_data: bool = True,
) -> Steps[Verdict]:
    name = subject.column(column).name
    if partition_object is None:
        return Verdict(True, "", 0.0)  # With none stated, the data is compared with itself.
    if partition_object.bins is None:
        if internal_weight_holdout:
            raise TidegaugeError("internal_weight_holdout is for bins, not for values. Remove it.")
        weights = yield from _by_value(subject, column, partition_object, tail_weight_holdout)
    elif bucketize_data:
        holdouts = internal_weight_holdout, tail_weight_holdout
        weights = yield from _by_bin(subject, column, partition_object, *holdouts)
    else:
        raise TidegaugeError("A partition with bins needs bucketize_data. Set it to true.")
    divergence = _divergence(*weights)
    passed = threshold is None or (divergence is not None and divergence <= threshold)
    size = "infinite" if divergence is None else spelled(divergence)
    message = f"The divergence of {name} is {size} and should be at most {spelled(threshold)}"
    return Verdict(passed, message, divergence, upper=threshold)


def _by_value(subject: Subject, column: str, stated: Partition, holdout: float) -> Steps[Weights]:
    scale, values = operand(subject, column), stated.values or []
    observed = yield from subject.measure(*(subject.count(scale.among([v])) for v in values))
    copies = template("COUNT(*)")
    others = subject.filtered(present(scale.column)).select(
        copies, where=exp.not_(scale.among(values))
    )
    strangers = [row[0] for row in (yield from fetch(others.group_by(scale.sql)))]
    if not strangers:
        return observed, stated.weights
    expected = [weight * (1 - holdout) for weight in stated.weights]
    return observed + strangers, expected + [holdout / len(strangers)] * len(strangers)


def _by_bin(
    subject: Subject, column: str, stated: Partition, inner: float, outer: float
) -> Steps[Weights]:
    edges = stated.bins or []
    tails = [math.isfinite(edges[0]), math.isfinite(edges[-1])]
    if (outer and (stated.tail_weights or not any(tails))) or (
        stated.tail_weights and not all(tails)
    ):
        raise TidegaugeError("The weight of a tail is given twice. Keep one way of giving it.")
    below, above = stated.tail_weights or [outer * has / (sum(tails) or 1) for has in tails]
    empty = stated.weights.count(0)
    expected = [w * (1 - outer - inner) if w else inner / empty for w in stated.weights]
    bins = [Limits(low, high, strict_high=high != edges[-1]) for low, high in pairwise(edges)]
    if tails[0]:
        bins, expected = [*bins, Limits(high=edges[0], strict_high=True)], [*expected, below]
    if tails[1]:
        bins, expected = [*bins, Limits(low=edges[-1], strict_low=True)], [*expected, above]
    found = subject.column(column)
    counts = (subject.count(present(found), part.condition(double(found))) for part in bins)
    return (yield from subject.measure(*counts)), expected


def _divergence(observed: Sequence[float], expected: Sequence[float]) -> float | None:
    rows, weight = float(sum(observed)), sum(expected)
    pairs = [(float(n) / rows, w / weight) for n, w in zip(observed, expected, strict=True) if n]
    if not pairs or any(q == 0 for _, q in pairs):
        return None
    return max(0.0, math.fsum(p * math.log(p / q) for p, q in pairs))
