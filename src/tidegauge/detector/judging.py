"""The detector's entry point, and the controls that all methods share."""

from collections.abc import Sequence

import numpy as np

from tidegauge.detector import auto, classic
from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import Calendar
from tidegauge.detector.tuning import Tuning
from tidegauge.detector.verdicts import (
    DRIFT,
    DROP,
    SHIFT,
    SPIKE,
    Estimate,
    Floats,
    Indices,
    Mask,
    Verdicts,
    paired,
)

_POINTS_AT_ONCE = 16_000
"""Few enough for the working arrays to stay in the processor's cache."""
_SHIFT_AFTER = 3
_OUTAGE = 0.1
_ROUNDING = 1e-12
_LARGEST_SCORE = 1e6


def judge(
    values: Floats,
    calendar: Calendar,
    tuning: Tuning,
    *,
    unit: str | Sequence[str],
    rows: Floats | None = None,
    crowded: bool | Sequence[bool] | Mask = False,
    trusted: Mask | None = None,
    distrusted: Mask | None = None,
) -> Verdicts:
    """Judges each value, of shape [series, buckets], by the earlier ones of its series.

    Args:
        values: NaN is unknown.
        unit: `count`, `rate`, `amount`, `length` or `seconds`; one, or one for each series.
        rows: How many rows are behind each rate or mean; NaN for an extreme or a spread.
        crowded: Whether a series is one of a table's many, and so needs stronger evidence.
        trusted: Points known to be right. They, and their like, are not flagged.
        distrusted: Points known to be wrong. They are never learned from.
    """
    values = np.asarray(values, float)
    shape = values.shape
    batch = Batch(
        calendar,
        tuning,
        np.where(np.isfinite(values) & ~calendar.excluded, values, np.nan),
        np.broadcast_to(np.asarray(np.nan if rows is None else rows, float), shape),
        np.broadcast_to(np.asarray(unit, str), shape[:1])[:, None],
        np.broadcast_to(np.asarray(crowded, bool), shape[:1])[:, None],
        np.broadcast_to(False if trusted is None else trusted, shape),
        np.broadcast_to(False if distrusted is None else distrusted, shape),
    )
    kinds = (float, float, float, float, bool, bool, np.int8, np.int8)
    verdicts = Verdicts(*(np.empty(shape, kind) for kind in kinds))
    if not values.size:
        return verdicts
    estimate = auto.estimate if tuning.method == "auto" else classic.estimate
    at_once = max(_POINTS_AT_ONCE // shape[1], 1)
    with np.errstate(all="ignore"):
        for alike in np.flatnonzero(batch.is_rate), np.flatnonzero(~batch.is_rate):
            for at in range(0, len(alike), at_once):
                part = batch.only(series := alike[at : at + at_once])
                for whole, found in paired(verdicts, _decide(part, estimate(part))):
                    whole[series] = found
    return verdicts


def _decide(batch: Batch, estimate: Estimate) -> Verdicts:
    tuning, values = batch.tuning, batch.values
    expected, judged = estimate.expected, estimate.judged
    lower, upper = _controlled_range(batch, estimate)
    slack = _ROUNDING * np.abs(expected)
    watched = judged & ~batch.trusted
    fell = watched & (values < lower - slack) & (tuning.direction != "up")
    rose = watched & (values > upper + slack) & (tuning.direction != "down")
    anomaly = fell | rose
    if tuning.consecutive > 1:
        anomaly &= _streak(anomaly, judged) >= tuning.consecutive

    shape = np.where(rose, SPIKE, DROP).astype(np.int8)
    if anomaly.any():
        shape[_streak(rose, judged) >= _SHIFT_AFTER] = SHIFT
        shape[(_streak(fell, judged) >= _SHIFT_AFTER) & (values != 0)] = SHIFT
        shape[estimate.drifting] = DRIFT
    ignored = {"both": 0, "up": -1, "down": 1}[tuning.direction]
    displaced = estimate.displaced * (estimate.displaced != ignored)
    score = estimate.score.clip(-_LARGEST_SCORE, _LARGEST_SCORE)
    expected, lower, upper, score = (
        np.where(judged, field, np.nan) for field in (expected, lower, upper, score)
    )
    return Verdicts(expected, lower, upper, score, judged, anomaly, shape, displaced)


def _controlled_range(batch: Batch, estimate: Estimate) -> tuple[Floats, Floats]:
    values, expected, events = batch.values, estimate.expected, batch.calendar.events
    fall, rise = batch.tuning.allowance
    lower = np.minimum(estimate.lower, expected - fall * np.abs(expected))
    upper = np.maximum(estimate.upper, expected + rise * np.abs(expected))
    if events.any():
        # Anything may happen in an event, but an outage: next to nothing, or a column all null.
        volume = batch.is_volume | batch.is_lone_amount
        outage = np.where(
            batch.is_rate, values == 1, volume & (np.abs(values) < _OUTAGE * expected)
        )
        excused = events & ~outage
        lower = np.where(excused, np.minimum(lower, values), lower)
        upper = np.where(excused, np.maximum(upper, values), upper)
    return lower, upper


def _streak(mask: Mask, judged: Mask) -> Indices:
    """How many judged buckets in a row are True. A bucket with no verdict breaks no streak."""
    total = np.cumsum(mask, axis=1)
    return np.asarray(total - np.maximum.accumulate(total * (judged & ~mask), axis=1))
