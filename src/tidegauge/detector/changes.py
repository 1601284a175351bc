"""Lasting changes: level shifts, slow drift, and the way back from them."""

from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY
from tidegauge.detector.forecast import Forecast, level_points
from tidegauge.detector.rolling import Past, lagged, recent_count
from tidegauge.detector.verdicts import Floats, Mask, Signs

_DRIFT_DAYS, _DRIFT_BUCKETS = 18, 6
_DRIFT_DEVIATIONS, _DRIFT_DEVIATIONS_IN_CROWD = 3.6, 5.0
_LEVEL_NOISE = 0.52
"""How much the level moves by noise alone, in spreads."""
_WANDER = 5
_SETTLED_DAYS = 28


class Departures(NamedTuple):
    sign: Signs
    """+1 or -1 where the series is found to have left its level."""
    home: Floats
    """The level that it left."""


def shifts(batch: Batch, ahead: Forecast, side: Signs, margin: Floats) -> Departures:
    """Where the level has followed a run of anomalies, which lie on `side` of the range."""
    points, past = level_points(batch), Past(batch.known)
    home = past.windows(ahead.level, points // 2 + 1)[..., 0]
    margin = np.fmin(margin, lagged(margin, points // 2 + 1))
    moved = (ahead.level - past.at_buckets(home)) / margin
    sign = np.zeros_like(side)
    for way in 1, -1:
        if (side == way).any():
            flagged = past.mean((side == way).astype(float), points) * points
            sign[(way * moved > 0.5) & (flagged > 1.5)] = way
    return Departures(sign, past.at_buckets(home))


def drift(
    batch: Batch, ahead: Forecast, shifted: Mask, reach: Floats, least: Floats, width: Floats
) -> tuple[Departures, Floats]:
    """Where the level has moved for weeks, far more than it used to; and that limit."""
    calendar = batch.calendar
    span = _DRIFT_DAYS * calendar.per_day if calendar.step <= DAY else _DRIFT_BUCKETS
    levels = Past(~np.isnan(ahead.spread + reach) & batch.known)
    level = ahead.level if calendar.per_day == 1 else levels.mean(ahead.level, 3 * calendar.per_day)
    home = lagged(levels.mean(level, span), span)
    moved = level - home
    year_end = recent_count(calendar.day_off[None], 7 * calendar.per_day) >= 4 * calendar.per_day
    calm = (recent_count(shifted, 2 * span) == 0) & ~np.isnan(moved) & batch.known & ~year_end

    # What the level did before, over the same span. One that wanders by itself may wander far.
    past, window = Past(calm), batch.reach(20 * span)
    trend = lagged(past.mean(moved, window), span)
    wander = np.sqrt(np.maximum(lagged(past.mean(moved**2, window), span) - trend**2, 0))
    noise = _LEVEL_NOISE * lagged(levels.mean(ahead.spread, span), span) / calendar.per_day**0.5
    spans_seen = lagged(past.count, span, 0) / span
    deviations = np.where(batch.crowded, _DRIFT_DEVIATIONS_IN_CROWD, _DRIFT_DEVIATIONS)
    deviation = (noise + _WANDER * np.fmax(wander - noise, 0)) * (1 + 0.2 / spans_seen.clip(0.2))
    # Much of the old range, too: a few rows make a small count or rate hop between values.
    least = np.maximum(least, lagged(levels.mean(reach, span), span) * 0.4)
    limit = width * np.maximum(deviations * deviation, least)

    going_on = (level - lagged(level, span // 2)) / moved > 0.3
    able = calm & going_on & (batch.repeats(3, span) == 3)
    down = able & (moved - np.fmin(trend, 0) < -limit)
    # Growth is no fault in a count of rows, and seldom in a total.
    up = able & (moved - np.fmax(trend, 0) > limit * (1 + batch.is_lone_amount))
    up &= ~(batch.is_lone_amount & batch.is_count)
    return Departures(up.astype(np.int8) - down, home), limit


def displacement(
    batch: Batch, ahead: Forecast, plain: Floats, left: Departures, margin: Floats
) -> tuple[Signs, Floats]:
    """Which side of its old level each point is on and, where one is back there, that level."""
    displaced, back_at = np.zeros(plain.shape, np.int8), np.full(plain.shape, np.nan)
    points, length = level_points(batch), plain.shape[1]
    onsets = (left.sign != 0) & (left.sign != lagged(left.sign, 1, 0))
    for series, start in np.argwhere(onsets).tolist():
        if not np.isnan(back_at[series, max(start - points // 2 - 1, 0) : start]).all():
            continue
        sign, home = int(left.sign[series, start]), left.home[series, start]
        # After four weeks at a new volume, the old one is news again: it may be a half load.
        lone = batch.is_lone_amount[series, 0]
        settled = _SETTLED_DAYS * batch.calendar.per_day if lone else length
        level = ahead.level[series, start:][: batch.reach(settled if sign > 0 else length)]
        stay = slice(start, start + _time_away(level, home, sign))
        distance = sign * (ahead.level[series, stay] - home)
        back = np.abs(plain[series, stay] - home) < np.minimum(margin[series, stay], distance / 2)
        back[settled:] = False
        displaced[series, stay] = np.where(back, 0, sign)
        back_at[series, stay][back] = home
    return displaced, back_at


def _time_away(level: Floats, home: float, sign: int) -> int:
    """Until the level is most of the way back. A short stay costs little in a long series."""
    near, stop = sign * (level[0] - home) / 3, 64
    while not (back := sign * (level[:stop] - home) < near).any():
        if stop >= len(level):
            return len(level)
        stop *= 8
    return int(back.argmax())
