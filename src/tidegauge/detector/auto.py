"""The default method: a forecast, a range around it, and a watch on lasting change."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tidegauge.detector import changes
from tidegauge.detector.batch import Batch
from tidegauge.detector.forecast import Forecast, forecast, level_points
from tidegauge.detector.limits import least_change, usual_range
from tidegauge.detector.outages import outages
from tidegauge.detector.rolling import lagged, latest
from tidegauge.detector.scales import Angular, Linear, Scale, first_size, logarithmic
from tidegauge.detector.verdicts import Estimate, Floats, Mask, Signs, paired

_EDGE, _EDGE_IN_CROWD = 4.0, 7.0
"""The score at the edge of the range, at medium sensitivity."""


class Band(NamedTuple):
    """The range at medium sensitivity, on the series' scale."""

    centre: Floats
    below: Floats
    above: Floats


def estimate(batch: Batch) -> Estimate:
    """The batch holds rates only, or none."""
    if batch.is_rate.all():
        result = _estimate(batch, Angular())
        expected, lower, upper = (field.clip(0, 1) for field in result[:3])
        return result._replace(expected=expected, lower=lower, upper=upper)
    exposure = np.where(batch.is_count, batch.calendar.exposure, 1)
    batch = replace(batch, values=batch.values / exposure)
    result = _estimate(batch, logarithmic(batch))
    if (batch.values < 0).any() and (crossed := _has_crossed_zero(batch)).any():
        some = np.flatnonzero(crossed.any(axis=1))
        part = batch.only(some)
        for whole, linear in paired(result, _estimate(part, Linear(first_size(part)))):
            whole[some] = np.where(crossed[some], linear, whole[some])
    expected, lower, upper = (field * exposure for field in result[:3])
    return result._replace(expected=expected, lower=lower, upper=upper)


def _has_crossed_zero(batch: Batch) -> Mask:
    """From then on a series has no ratios. One stray sign in a long history is only a fault."""
    signs = [np.cumsum(side, axis=1) for side in (batch.values < 0, batch.values > 0)]
    crossed = np.minimum(*signs) >= np.where(batch.history < 14, 1, 2)
    return lagged(np.logical_or.accumulate(crossed, axis=1), 1, False)


def _estimate(batch: Batch, scale: Scale) -> Estimate:
    tuning = batch.tuning
    edge = np.where(batch.crowded, _EDGE_IN_CROWD, _EDGE)
    strictness = (
        tuning.threshold / edge if tuning.threshold else np.full(edge.shape, tuning.leniency)
    )
    width = tuning.range_scale * strictness

    scaled = scale.forward(batch.values)
    ahead = forecast(batch, scale, scaled)
    unsigned = ~lagged(np.logical_or.accumulate(batch.values < 0, axis=1), 1, False)
    ahead = ahead._replace(centre=np.where(unsigned, np.maximum(ahead.centre, 0), ahead.centre))
    expected = scale.back(ahead.centre)
    least = least_change(batch, ahead, expected)
    lower, upper = usual_range(batch, scale, ahead, expected, least)
    band = Band(
        ahead.centre, ahead.centre - scale.forward(lower), scale.forward(upper) - ahead.centre
    )

    judged = batch.known & ~np.isnan(band.below) & (batch.history >= tuning.min_history)
    least = scale.forward(np.abs(expected) + least) - np.abs(ahead.centre)
    band, drifting, displaced = _with_lasting_change(
        batch, ahead, scaled, band, least, width, judged
    )

    error = scaled - band.centre
    score = edge * error / np.maximum(np.where(error < 0, band.below, band.above), 1e-12)
    expected = np.where(ahead.closed & (band.centre <= band.below), 0, scale.back(band.centre))
    lower = scale.back(band.centre - width * band.below)
    upper = scale.back(band.centre + width * band.above)
    lower = np.where(batch.is_count & unsigned, np.maximum(lower, 0), lower)
    if ((batch.values == 0) & ~batch.is_rate).any():
        unflagged = outages(batch, expected, ahead.closed) & (lower <= 0)
        lower = np.where(unflagged, np.minimum(expected / 10, 1), lower)
        score = np.where(unflagged, np.minimum(score, -2 * edge * width), score)
    return Estimate(expected, lower, upper, score, judged, drifting, displaced)


def _with_lasting_change(
    batch: Batch,
    ahead: Forecast,
    scaled: Floats,
    band: Band,
    least: Floats,
    width: Floats,
    judged: Mask,
) -> tuple[Band, Mask, Signs]:
    """Judges a point by the old level where it has drifted from there, or has come back."""
    watched = judged & ~batch.calendar.events & ~batch.trusted
    plain = scaled - ahead.season
    band = _held(batch, ahead, plain, band, width, watched & ~batch.is_lone_amount)
    error = scaled - band.centre
    side = watched * ((error > width * band.above).astype(np.int8) - (error < -width * band.below))
    margin = np.minimum(np.maximum(band.below, band.above), np.maximum(4 * ahead.spread, least))

    shifts = changes.shifts(batch, ahead, side, width * margin)
    reach = np.maximum(band.below, band.above)
    drift, limit = changes.drift(
        batch, ahead, (shifts.sign != 0) | batch.trusted, reach, least, width
    )
    drifting = watched & (side == 0) & (drift.sign * (plain - drift.home) > limit / 2)
    drifting &= ~batch.calendar.day_off
    left = changes.Departures(*np.where(drifting, drift, shifts))
    displaced, back_at = changes.displacement(batch, ahead, plain, left, width * margin)

    returned = ~np.isnan(back_at) & (side != 0)
    if (moved := returned | drifting).any():
        home = np.where(drifting, drift.home, back_at) + ahead.season
        reach = np.where(drifting, limit / 2 / width, margin)
        band = Band(
            *(np.where(moved, *pair) for pair in zip((home, reach, reach), band, strict=True))
        )
    return band, drifting, displaced


def _held(
    batch: Batch, ahead: Forecast, plain: Floats, band: Band, width: Floats, watched: Mask
) -> Band:
    """A fault that grows would widen its own range, so its next buckets keep that of its first."""
    centre, columns = band.centre - ahead.season, np.arange(plain.shape[1])
    watched = watched & ~batch.calendar.day_off
    for way, reach in (-1, band.below), (1, band.above):
        flagged = watched & (way * (plain - centre) > width * reach)
        if not flagged.any():
            continue
        first = latest(flagged & ~lagged(flagged, 1, False))
        old_centre, old_reach = (np.take_along_axis(a, first, axis=1) for a in (centre, reach))
        beyond = watched & (way * (plain - old_centre) > width * old_reach)
        held = ~flagged & (latest(~beyond) < first) & (columns - first <= level_points(batch) // 2)
        old = old_centre + ahead.season, old_reach, old_reach
        band = Band(*(np.where(held, *pair) for pair in zip(old, band, strict=True)))
    return band
