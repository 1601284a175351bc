"""The range around a forecast: wide enough for noise, for chance, and for what does not matter."""

from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY, HOUR
from tidegauge.detector.forecast import Forecast
from tidegauge.detector.rolling import Past, lagged, latest, pick, recent_count, two_largest
from tidegauge.detector.scales import Scale
from tidegauge.detector.verdicts import Floats, Mask

_DEVIATIONS = 3.0
_DEVIATIONS_IN_CROWD = 5.5
_CHANCE, _CHANCE_IN_CROWD = 4.5, 6.0
_ADD = 0.35
_NEAR = 1.8
_HOL = 3.0
_TAIL = 1.8
_FLOOR = 0.11
_AFLOOR = 0.08
_MANY = 12
_UNDER = 0.5


class Margins(NamedTuple):
    """How far a point may lie from the forecast's centre, on its scale, at medium sensitivity."""

    below: Floats
    above: Floats
    least: Floats
    """The smallest change that matters, in the series' own units."""


def margins(batch: Batch, scale: Scale, ahead: Forecast, expected: Floats) -> Margins:
    calendar, centre = batch.calendar, ahead.centre
    spread = ahead.spread * _thinness(batch) * _unfamiliarity(batch, ahead)
    noise = np.where(batch.crowded, _DEVIATIONS_IN_CROWD, _DEVIATIONS) * spread
    below, above = centre - ahead.low + noise, ahead.high - centre + noise

    window = 1 << batch.reach(64 if calendar.per_day == 1 else 512).bit_length() - 1
    if batch.crowded.any():
        # The second largest, so that one earlier fault does not hide the next.
        for margin, error in (below, -ahead.error), (above, ahead.error):
            np.maximum(margin, _TAIL * batch.crowded * two_largest(error, window)[1], out=margin)
    if batch.trusted.any():
        excused = np.where(batch.trusted, scale.forward(batch.values) - centre, 0)
        for margin, error in (below, -excused), (above, excused):
            np.maximum(margin, 1.2 * np.fmax(two_largest(error, 4 * window)[0], error), out=margin)

    least = _least_change(batch, expected)
    lower = np.minimum(scale.back(centre - below) - _ADD * least, expected - least)
    upper = np.maximum(scale.back(centre + above) + _ADD * least, expected + least)
    if batch.is_rate.all():
        lower, upper = _allow_for_sample(batch, scale, ahead, lower, upper, least)
    elif batch.is_count.any():
        lower, upper = _allow_for_arrivals(batch, scale, ahead, expected, lower, upper)
    if calendar.holiday.any():
        _allow_for_holidays(batch, scale, ahead, expected, lower, upper)
    return Margins(centre - scale.forward(lower), scale.forward(upper) - centre, least)


def _thinness(batch: Batch) -> Floats | float:
    """A mean or a rate of fewer rows than usual is noisier."""
    sized = (batch.rows > 0) & ~batch.is_count
    if not sized.any():
        return 1.0
    usual = Past(sized & batch.learnable).mean(1 / batch.rows, batch.reach(28))
    return np.where(sized, np.fmax(np.sqrt(1 / (batch.rows * usual)), 1), 1)


def _unfamiliarity(batch: Batch, ahead: Forecast) -> Floats:
    calendar = batch.calendar
    factor = np.where(calendar.holiday, _HOL, np.where(calendar.near_holiday, _NEAR, 1))
    return np.where(batch.crowded, np.sqrt(factor), factor)


def _least_change(batch: Batch, expected: Floats) -> Floats:
    """Small tables must move further than large ones for it to matter."""
    size = np.abs(expected)
    rows = np.where(batch.is_count, size, batch.rows)
    shrink = np.fmin(np.cbrt(1000 / rows), 1)
    if batch.is_rate.all():
        return np.maximum(0.03 * np.maximum(shrink, 0.03), 0.08 * np.minimum(size, 1 - size))
    share = np.where(batch.is_count, _FLOOR * np.clip(4 * shrink, 0.6, 1), _AFLOOR)
    # With no rows behind it, a column's metric is an extreme or a spread: one row can move it.
    share = np.where(batch.crowded & np.isnan(rows), 0.5, share)
    whole = np.logical_and.accumulate(~(np.abs(batch.values - np.rint(batch.values)) > 0), axis=1)
    notch = whole * np.where(batch.crowded, 2.5, 1.5)
    notch = np.where(batch.unit == "seconds", min(batch.calendar.step, DAY) / 24, notch)
    return np.maximum(share * size, np.maximum(notch, 1e-12))


def _chance(batch: Batch) -> Floats:
    return np.where(batch.crowded, _CHANCE_IN_CROWD, _CHANCE)


def _allow_for_sample(
    batch: Batch, scale: Scale, ahead: Forecast, lower: Floats, upper: Floats, least: Floats
) -> tuple[Floats, Floats]:
    """Binomial noise. Five rows are enough for a rate that has all but never left 0, or 1."""
    chance = _chance(batch) / np.sqrt(batch.rows)
    lower = np.fmin(lower, scale.back(ahead.low - chance))
    upper = np.fmax(upper, scale.back(ahead.high + chance))
    past = Past(~np.isnan(ahead.error))
    usual = past.mean(batch.values, batch.reach(84))
    doubt = 1 / np.maximum(past.count, 1)
    few = np.maximum(4.5 / batch.rows, least)
    upper = np.where(usual * batch.rows + doubt < 0.15, np.minimum(upper, few), upper)
    lower = np.where((1 - usual) * batch.rows + doubt < 0.15, np.maximum(lower, 1 - few), lower)
    return lower, upper


def _allow_for_arrivals(
    batch: Batch, scale: Scale, ahead: Forecast, expected: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """Poisson noise, unless the counts have proved steadier than that, as a timetable's are."""
    root = np.sqrt(np.maximum(expected, 0) + 0.375)
    telling = ~np.isnan(ahead.error) & (expected >= 5)
    past = Past(telling)
    deviations = np.minimum(np.abs(batch.values - expected) / root, 2)
    dispersion = past.mean(deviations, batch.reach(84)) / 0.8 + 2 / past.count
    random = np.where(expected >= 5, np.fmin((dispersion - _UNDER) / 0.25, 1).clip(0), 1)
    chance = _chance(batch) / 2 * random
    fewest = np.maximum(root - chance, 0) ** 2 - 0.375
    most = (root + chance) ** 2 - 0.375
    counted = batch.is_count & (expected >= 0)
    return (
        np.where(counted, np.minimum(lower, fewest), lower),
        np.where(counted, np.maximum(upper, most), upper),
    )


def _allow_for_holidays(
    batch: Batch, scale: Scale, ahead: Forecast, expected: Floats, lower: Floats, upper: Floats
) -> None:
    """A holiday may be like a weekend, or quieter, or busy. Widens the range in place."""
    calendar = batch.calendar
    days = np.flatnonzero(calendar.holiday)
    since = (calendar.weekday[days] - np.array([[5], [6]]) - 1) % 7 + 1
    weekend = calendar.find(calendar.position[days] - since * calendar.per_day)
    saturday, sunday = pick(expected, weekend)
    usual, volume = expected[:, days], (batch.is_volume | ~batch.crowded & ~batch.is_rate)[:, days]
    quietest = np.fmin(usual, np.fmin(saturday, sunday))
    busiest = np.fmax(usual, np.fmax(saturday, sunday))
    low, high = lower[:, days] - (usual - quietest), upper[:, days] + (busiest - usual)
    rests = quietest < _RESTING * usual
    lowest = np.where(
        rests, np.minimum(low, 0), np.minimum(np.maximum(low, 0.1 * quietest), 0.3 * quietest)
    )
    lower[:, days] = np.where(volume & (quietest >= 0), np.minimum(lowest, lower[:, days]), low)
    upper[:, days] = np.where(volume, np.maximum(high, 1.8 * busiest), high)


_RESTING = 0.5


def outage_line(batch: Batch, expected: Floats, lower: Floats) -> Mask:
    """Where a zero would be an outage, however wide the range."""
    calendar, values = batch.calendar, batch.values
    zero = values == 0
    due = np.where(batch.known & ~calendar.holiday, np.fmax(expected, 0), 0)
    # A few rows a day are missed only once the silence has lasted.
    total = np.cumsum(due, axis=1)
    alive = np.maximum.accumulate(
        np.where(lagged(batch.known & ~zero, 1, True), total - due, 0), axis=1
    )
    many = (total - alive >= _MANY * (1 + batch.crowded / 2)) & (due >= 0.75)
    busy = Past(batch.known & np.where(batch.is_count, due >= 0.75, True))
    onsets = zero & many & ~lagged(zero & many, 1, False)
    rare = ~(
        busy.mean(onsets.astype(float), batch.reach(84 * calendar.per_day)) > 0.08 + 1 / busy.count
    )
    lone_amount = ~batch.is_count & ~batch.crowded & (np.fmin.accumulate(values, axis=1) >= 0)
    lone_amount &= (
        (due > 0)
        & (recent_count(lagged(zero, 1, False), 84 * calendar.per_day) == 0)
        & (busy.count > 20)
    )
    line = (batch.is_volume & many & rare) | (lone_amount & ~batch.is_rate)
    if batch.trusted.any():
        line &= recent_count(zero & batch.trusted, 84 * calendar.per_day) == 0
    return np.asarray(line)
