"""Lasting changes: level shifts, slow drift, and the way back from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY
from tidegauge.detector.forecast import Forecast, level_points
from tidegauge.detector.rolling import Past, lagged, recent_count
from tidegauge.detector.verdicts import Floats, Mask

Signs = NDArray[np.int8]

_DRIFT_DAYS = 18
_DRIFT_DEVIATIONS = 5.0
_GROWTH_IS_NORMAL_AFTER = 28
_HOME = 0.25


class Departures(NamedTuple):
    sign: Signs
    """+1 or -1 where the series is found to have left its level."""
    home: Floats
    """The level that it left."""


def shifts(batch: Batch, ahead: Forecast, side: Signs, margin: Floats) -> Departures:
    """Where the level has followed a run of anomalies, which lie on `side` of the range."""
    points = level_points(batch)
    home = lagged(ahead.level, points // 2 + 1)
    home = np.where(np.isnan(home), ahead.level, home)
    moved = (ahead.level - home) / lagged(margin, points // 2 + 1)
    up = (moved > 0.6) & (recent_count(lagged(side > 0, 1, False), points) >= 2)
    down = (moved < -0.6) & (recent_count(lagged(side < 0, 1, False), points) >= 2)
    return Departures(up.astype(np.int8) - down, home)


def drift(
    batch: Batch, ahead: Forecast, shifted: Mask, least: Floats, width: float
) -> tuple[Departures, Floats]:
    """Where the level has moved, over some weeks, far more than it ever used to; and the limit."""
    calendar = batch.calendar
    span = _DRIFT_DAYS * calendar.per_day if calendar.step <= DAY else 6
    level = ahead.level
    levels = Past(~np.isnan(level) & batch.known)
    if calendar.per_day > 1:
        level = levels.mean(level, 3 * calendar.per_day)
    home = lagged(levels.mean(level, span), span)
    moved = level - home
    calm = (recent_count(shifted, 2 * span) == 0) & ~np.isnan(moved) & batch.known
    past = Past(calm)
    window = batch.reach(20 * span)
    trend = lagged(past.mean(moved, window), span)
    wander = np.sqrt(np.maximum(lagged(past.mean(moved**2, window), span) - trend**2, 0))
    seen = lagged(past.count, span, 0) / span
    noise = 0.4 * lagged(ahead.spread, span) / np.sqrt(calendar.per_day)
    deviations = _DRIFT_DEVIATIONS * np.where(batch.crowded, 1.3, 1) * (1 + 0.5 / seen)
    limit = width * np.maximum(
        np.maximum(
            deviations * wander, _DRIFT_DEVIATIONS * np.where(batch.crowded, 1.3, 1) * noise
        ),
        least,
    )
    able = calm & (seen >= 0.5) & (batch.reach(3 * span) == 3 * span)
    up = able & (moved - np.maximum(trend, 0) > limit)
    down = able & (moved - np.minimum(trend, 0) < -limit)
    return Departures(up.astype(np.int8) - down, home), limit


def displacement(
    batch: Batch, ahead: Forecast, plain: Floats, left: Departures, margin: Floats
) -> tuple[Signs, Floats]:
    """Which side of its old level each point is on and, where one is back there, that level."""
    displaced = np.zeros(plain.shape, np.int8)
    back_at = np.full(plain.shape, np.nan)
    points, length = level_points(batch), plain.shape[1]
    onsets = (left.sign != 0) & (left.sign != lagged(left.sign, 1, 0))
    for series, start in zip(*np.nonzero(onsets), strict=True):
        if not np.isnan(back_at[series, max(start - points, 0) : start]).all():
            continue
        sign, home = int(left.sign[series, start]), left.home[series, start]
        stop = start + batch.reach(length)
        # Growth that has lasted is the new normal: falling back from it is a loss.
        if sign > 0 and not (batch.crowded[series, 0] or batch.is_rate[series, 0]):
            stop = min(stop, start + _GROWTH_IS_NORMAL_AFTER * batch.calendar.per_day)
        level = ahead.level[series, start:stop]
        gap = sign * (level[0] - home)
        stay = slice(start, start + _first_within(level, home, sign, gap / 3))
        away = sign * (plain[series, stay] - home)
        distance = sign * (ahead.level[series, stay] - home)
        back = np.abs(away) < np.minimum(margin[series, stay], distance * _HOME)
        displaced[series, stay] = np.where(back, 0, sign)
        back_at[series, stay][back] = home
    return displaced, back_at


def _first_within(level: Floats, home: float, sign: int, distance: float) -> int:
    """Looks in ever longer stretches, so that a short stay costs little in a long series."""
    stop = 64
    while True:
        near = sign * (level[:stop] - home) < distance
        if near.any() or stop >= len(level):
            return int(near.argmax()) if near.any() else len(level)
        stop *= 8
