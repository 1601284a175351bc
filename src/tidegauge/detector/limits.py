"""The range around a forecast: wide enough for noise, for chance, and for what does not matter."""

from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY
from tidegauge.detector.forecast import Forecast
from tidegauge.detector.rolling import Past, pick, two_largest
from tidegauge.detector.scales import Linear, Logarithmic, Scale
from tidegauge.detector.verdicts import Floats

_SPREADS, _SPREADS_IN_CROWD = 2.9, 5.5
"""Beyond the most extreme plausible forecast."""
_CHANCE, _CHANCE_IN_CROWD = 4.5, 6.0
"""In deviations of sampling noise."""
_NEAR_HOLIDAY = 1.5
_TAIL = 1.8
_LEAST_SHARE, _LEAST_RATE, _LEAST_OF_EXTREME = 0.11, 0.03, 0.5
_STEADY = 10
_PADDING = 0.35
"""The share of the least change that is added to the noise."""
_SKEW = 0.25
_AWAY = 0.75
"""The share of its usual volume to which a long weekend may fall."""
_RESTING = 0.5
"""A series rests at weekends if it falls below this share of a working day."""


class Range(NamedTuple):
    lower: Floats
    upper: Floats


def usual_range(
    batch: Batch, scale: Scale, ahead: Forecast, expected: Floats, least: Floats
) -> Range:
    """In the series' own units, at medium sensitivity."""
    below, above = _noise(batch, scale, ahead)
    lower = np.minimum(scale.back(ahead.centre - below) - _PADDING * least, expected - least)
    upper = np.maximum(scale.back(ahead.centre + above) + _PADDING * least, expected + least)
    if (extreme := batch.crowded & ~batch.is_rate & ~batch.is_count & np.isnan(batch.rows)).any():
        # A minimum near zero can pass it, which no ratio allows for.
        step = scale.back(ahead.centre + 1e-6) - expected
        lower = np.where(extreme, np.minimum(lower, expected - below * step / 1e-6), lower)
        upper = np.where(extreme, np.maximum(upper, expected + above * step / 1e-6), upper)
    found = Range(lower, upper)
    if batch.is_rate.all():
        found = _allowing_for_sample(batch, scale, ahead, found)
        found = _within_reason(batch, scale, ahead, expected, found, least)
    elif batch.is_count.any():
        found = _allowing_for_arrivals(batch, ahead, expected, found)
    if batch.trusted.any():
        found = _allowing_for_trusted(batch, scale, ahead, found)
    if batch.calendar.holidays and (away := batch.calendar.long_weekend & batch.is_volume).any():
        np.minimum(found.lower, _AWAY * expected, out=found.lower, where=away)
    if batch.calendar.day_off.any():
        _allow_for_days_off(batch, expected, found)
    return found


def least_change(batch: Batch, ahead: Forecast, expected: Floats) -> Floats:
    """The smallest change that matters. It is less for large tables and very steady series."""
    size = np.abs(expected)
    shrink = np.fmin(np.cbrt(1000 / np.where(batch.is_count, size, batch.rows)), 1)
    if batch.is_rate.all():
        points = _LEAST_RATE * np.maximum(shrink, 0.03)
        return np.asarray(np.maximum(points, 0.08 * np.minimum(size, 1 - size)))
    steady = np.where(batch.crowded, 1, _STEADY * ahead.spread / _LEAST_SHARE)
    share = _LEAST_SHARE * np.clip(np.minimum(4 * shrink, steady), 0.6, 1)
    # With no rows behind it, a column's metric is an extreme or a spread: one row can move it.
    share = np.where(
        batch.crowded & ~batch.is_count & np.isnan(batch.rows), _LEAST_OF_EXTREME, share
    )
    whole = np.logical_and.accumulate(~(np.abs(batch.values - np.rint(batch.values)) > 0), axis=1)
    notch = whole * np.where(batch.crowded, 2.5, 1.5)
    time_of_day = batch.crowded & (batch.unit == "seconds")
    notch = np.where(time_of_day, min(batch.calendar.step, DAY) / 24, notch)
    return np.asarray(np.maximum(share * size, np.maximum(notch, 1e-12)))


def _noise(batch: Batch, scale: Scale, ahead: Forecast) -> tuple[Floats, Floats]:
    """How far below and above the centre the series' own errors reach, on its scale."""
    # Near zero the least change is next to nothing, so one more spread stands in for its padding.
    spreads = np.where(batch.crowded, _SPREADS_IN_CROWD, _SPREADS + isinstance(scale, Linear))
    unfamiliar = np.where(batch.calendar.near_holiday, _NEAR_HOLIDAY, 1)
    noise = spreads * unfamiliar * ahead.spread * _thinness(batch)
    rise = noise
    if isinstance(scale, Logarithmic):
        # A noisy series halves more readily than it doubles.
        rise = np.where(batch.crowded, noise, np.log(1 + 1.1 * _SKEW * noise) / _SKEW)
    below, above = ahead.centre - ahead.low + noise, ahead.high - ahead.centre + rise

    window = _tail_window(batch)
    if batch.crowded.any():
        # The second largest error, so that one earlier fault does not hide the next.
        for margin, error in (below, -ahead.error), (above, ahead.error):
            np.maximum(margin, _TAIL * batch.crowded * two_largest(error, window)[1], out=margin)
    return below, above


def _tail_window(batch: Batch) -> int:
    return batch.reach(64 if batch.calendar.per_day == 1 else 512)


def _allowing_for_trusted(batch: Batch, scale: Scale, ahead: Forecast, found: Range) -> Range:
    """A false alarm is not raised again, nor one a little larger."""
    errors = np.where(batch.trusted, scale.forward(batch.values) - ahead.centre, 0)
    window = batch.reach(2 * _tail_window(batch))
    fall, rise = (np.fmax(two_largest(error, window)[0], error) for error in (-errors, errors))
    below, above = ((size > 0) * 1.1 * (size + 2 * ahead.spread) for size in (fall, rise))
    lower = np.minimum(found.lower, scale.back(ahead.centre - below))
    return Range(lower, np.maximum(found.upper, scale.back(ahead.centre + above)))


def _thinness(batch: Batch) -> Floats | float:
    """A mean or a rate of fewer rows than usual is noisier."""
    sized = (batch.rows > 0) & ~batch.is_count
    if not sized.any():
        return 1.0
    usual = Past(sized & batch.learnable).mean(1 / batch.rows, batch.reach(28))
    return np.where(sized, np.fmax(np.sqrt(1 / (batch.rows * usual)), 1), 1)


def _chance(batch: Batch) -> Floats:
    return np.where(batch.crowded, _CHANCE_IN_CROWD, _CHANCE)


def _allowing_for_sample(batch: Batch, scale: Scale, ahead: Forecast, found: Range) -> Range:
    """Binomial noise."""
    chance = _chance(batch) / np.sqrt(batch.rows)
    lower = np.fmin(found.lower, scale.back(ahead.low - chance))
    return Range(lower, np.fmax(found.upper, scale.back(ahead.high + chance)))


def _within_reason(
    batch: Batch, scale: Scale, ahead: Forecast, expected: Floats, found: Range, least: Floats
) -> Range:
    """A rate near 0 or 1 is so skewed that its spread overstates it. Its record says more."""
    mirrored = expected > 0.5
    values = np.where(np.isnan(ahead.error), np.nan, batch.values)
    past, window = Past(~np.isnan(values)), _tail_window(batch)
    largest, second = two_largest(values, window)
    if mirrored.any():
        largest, second = np.where(mirrored, two_largest(1 - values, window), (largest, second))
    expected, usual = np.minimum(expected, 1 - expected), past.mean(values, window)
    usual = np.where(mirrored, 1 - usual, usual)

    record = np.where(past.count >= 20, 2 * second, 2.5 * largest)
    chance = scale.back(scale.forward(np.fmax(expected, usual)) + _CHANCE / np.sqrt(batch.rows))
    edge = np.fmax(np.maximum(record, expected + 0.035), np.fmax(chance, expected + 7 / batch.rows))
    edge = np.where(batch.crowded, edge, np.inf)
    # Five rows are enough for a rate that has all but never left its end.
    spotless = usual * batch.rows + 1 / np.maximum(past.count, 1) < 0.15
    edge = np.where(spotless, np.maximum(np.maximum(4.5 / batch.rows, least), record), edge)
    edge = np.maximum(edge, expected + least)
    return Range(
        np.where(mirrored, np.maximum(found.lower, 1 - edge), found.lower),
        np.where(mirrored, found.upper, np.minimum(found.upper, edge)),
    )


def _allowing_for_arrivals(batch: Batch, ahead: Forecast, expected: Floats, found: Range) -> Range:
    """Poisson noise, unless the counts have proved steadier than that, as a timetable's are."""
    root = np.sqrt(np.maximum(expected, 0) + 3 / 8)  # Anscombe's scale, with a deviation of 1/2
    past = Past(~np.isnan(ahead.error) & (expected >= 5))
    deviations = np.minimum(np.abs(batch.values - expected) / root, 2)
    dispersion = 1.25 * past.mean(deviations, batch.reach(84)) + 2 / past.count
    at_random = np.where(expected >= 5, np.fmin((dispersion - 0.6) / 0.25, 1).clip(0), 1)
    chance = _chance(batch) / 2 * at_random
    # The limit runs on below zero, so that a higher sensitivity does not draw it in too soon.
    spare = root - chance - np.sqrt(3 / 8)
    fewest = np.where(spare > 0, (root - chance) ** 2 - 3 / 8, spare * root)
    most = (root + chance) ** 2 - 3 / 8
    counted = batch.is_count & (expected >= 0)
    return Range(
        np.where(counted, np.minimum(found.lower, fewest), found.lower),
        np.where(counted, np.maximum(found.upper, most), found.upper),
    )


def _allow_for_days_off(batch: Batch, expected: Floats, found: Range) -> None:
    """A day off may be like the last weekend; a holiday may be far quieter, or busy. In place."""
    calendar = batch.calendar
    days = np.flatnonzero(calendar.day_off)
    since = (calendar.weekday[days] - np.array([[5], [6]]) - 1) % 7 + 1
    weekend = pick(expected, calendar.find(calendar.position[days] - since * calendar.per_day))
    usual, lower, upper = expected[:, days], found.lower[:, days], found.upper[:, days]
    quietest, busiest = np.fmin.reduce([usual, *weekend]), np.fmax.reduce([usual, *weekend])
    volume = (batch.is_volume[:, days] | batch.is_lone_amount) & (quietest >= 0) & (usual > 0)
    lower = np.where(volume, np.minimum(lower, lower * quietest / usual), lower - usual + quietest)
    upper = upper + busiest - usual

    holiday = volume & calendar.holiday[days]
    # Only a series that rests at weekends may stop altogether.
    least = np.where(
        quietest < _RESTING * usual, 0, quietest / (4 if calendar.per_day == 1 else 10)
    )
    found.lower[:, days] = np.where(holiday, np.minimum(lower, least), lower)
    if calendar.per_day > 1:  # the busy hours may be other ones
        busiest = np.fmax(busiest, two_largest(expected, 2 * calendar.per_day)[0][:, days])
    found.upper[:, days] = np.where(holiday, np.maximum(upper, 1.8 * busiest), upper)
