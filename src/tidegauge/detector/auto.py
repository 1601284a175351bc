"""The default method: a forecast, a range around it, and a watch on lasting change."""

from dataclasses import replace

import numpy as np

from tidegauge.detector import changes
from tidegauge.detector.batch import Batch
from tidegauge.detector.forecast import forecast
from tidegauge.detector.limits import margins, outage_line
from tidegauge.detector.rolling import lagged, recent_count
from tidegauge.detector.scales import Angular, Linear, Scale, first_size, logarithmic
from tidegauge.detector.verdicts import Estimate

_DEVIATIONS, _DEVIATIONS_IN_CROWD = 4.0, 7.0
"""The score at the edge of the range, at medium sensitivity."""
_CROSSINGS = 2


def estimate(batch: Batch) -> Estimate:
    """The batch holds rates only, or none."""
    if batch.is_rate.all():
        return _estimate(batch, Angular())
    exposure = np.where(batch.is_count, batch.calendar.exposure, 1)
    batch = replace(batch, values=batch.values / exposure)
    result = _estimate(batch, logarithmic(batch))
    if (batch.values < 0).any():
        # A series that keeps crossing zero has no ratios. One stray sign is a fault, not a habit.
        sign = np.sign(batch.values)
        seen = np.minimum(np.cumsum(sign < 0, axis=1), np.cumsum(sign > 0, axis=1))
        crossing = lagged(seen >= _CROSSINGS, 1, False)
        if (some := crossing[:, -1]).any():
            part = batch.only(some)
            for whole, linear in zip(
                result, _estimate(part, Linear(first_size(part))), strict=True
            ):
                whole[some] = np.where(crossing[some], linear, whole[some])
    return result._replace(
        expected=result.expected * exposure,
        lower=result.lower * exposure,
        upper=result.upper * exposure,
    )


def _estimate(batch: Batch, scale: Scale) -> Estimate:
    tuning = batch.tuning
    scaled = scale.forward(batch.values)
    ahead = forecast(batch, scale, scaled)
    never_negative = ~lagged(np.logical_or.accumulate(batch.values < 0, axis=1), 1, False)
    centre = np.where(never_negative, np.maximum(ahead.centre, 0), ahead.centre)
    ahead = ahead._replace(centre=centre)
    expected = scale.back(centre)
    below, above, least = margins(batch, scale, ahead, expected)
    edge = np.where(batch.crowded, _DEVIATIONS_IN_CROWD, _DEVIATIONS)
    width = tuning.range_scale * (tuning.threshold / edge if tuning.threshold else tuning.leniency)

    judged = batch.known & ~np.isnan(below)
    judged &= lagged(recent_count(batch.learnable, batch.reach(10**9)), 1, 0) >= tuning.min_history
    watched = judged & ~batch.calendar.events
    error = scaled - centre
    side = (watched & (error > width * above)).astype(np.int8) - (
        watched & (error < -width * below)
    )

    margin = width * np.maximum(below, above)
    shifts = changes.shifts(batch, ahead, side, margin)
    least = np.maximum(
        scale.forward(expected + least) - centre, centre - scale.forward(expected - least)
    )
    drift, limit = changes.drift(batch, ahead, shifts.sign != 0, least, width)
    plain = scaled - ahead.season.effect
    drifting = watched & (side == 0) & (drift.sign * (plain - drift.home) > limit / 2)
    drifting &= ~(batch.calendar.holiday | batch.trusted)
    left = changes.Departures(
        np.where(drifting, drift.sign, shifts.sign), np.where(drifting, drift.home, shifts.home)
    )
    displaced, back_at = changes.displacement(batch, ahead, plain, left, margin)

    returned = ~np.isnan(back_at) & (side != 0)
    centre = np.where(returned, back_at + ahead.season.effect, centre)
    below, above = (np.where(returned, margin / width, m) for m in (below, above))
    centre = np.where(drifting, drift.home + ahead.season.effect, centre)
    below, above = (np.where(drifting, limit / 2 / width, m) for m in (below, above))

    error = scaled - centre
    score = edge * error / np.maximum(np.where(error < 0, below, above), 1e-12)
    lower, upper = scale.back(centre - width * below), scale.back(centre + width * above)
    expected = scale.back(centre)
    lower = np.where(batch.is_count & never_negative, np.maximum(lower, 0), lower)
    if (batch.values == 0).any():
        outage = outage_line(batch, expected, lower) & (batch.values == 0) & (lower <= 0)
        lower = np.where(outage, np.minimum(expected / 10, 1), lower)
        score = np.where(outage, np.minimum(score, -2 * edge * width), score)
    return Estimate(expected, lower, upper, score, judged, drifting, displaced)
