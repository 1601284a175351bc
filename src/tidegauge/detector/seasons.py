"""What the hour, the weekday and the day of the month add to a series' level."""

from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY, Calendar
from tidegauge.detector.months import month_effect
from tidegauge.detector.rolling import Past, pick, rank_earlier
from tidegauge.detector.verdicts import Floats, Mask

_CYCLES = 8
_DAYS = 7


class Season(NamedTuple):
    """A slot is a bucket's place in the cycle, such as Monday at 09:00."""

    effect: Floats
    below: Floats
    above: Floats
    """How far from `effect` the slot has been more than once."""
    unseen: Mask
    """Where the slot has not come round before."""
    closed: Mask
    """Where the slot is usually zero, as a shop is on Sundays."""
    special: Mask
    """Days of the month with ways of their own, which say little about the level."""


def season_of(batch: Batch, scaled: Floats) -> Season:
    """`scaled` is NaN where a point must not be learned from."""
    calendar = batch.calendar
    none, nowhere = np.zeros(scaled.shape), np.zeros(scaled.shape, bool)
    day_level = _day_level(calendar, scaled)
    daily = _time_of_day(batch, scaled - day_level) if calendar.per_day > 1 else none
    if not (cycles := batch.repeats(_CYCLES, calendar.cycle)):
        return Season(daily, none, none, nowhere, nowhere, nowhere)

    offset = scaled - _cycle_level(calendar, day_level)
    earlier = rank_earlier(offset, calendar.back(calendar.cycle, cycles))
    unseen = earlier.count == 0
    usual = np.where(unseen, daily, (earlier.quantile(0.3, up=True) + earlier.quantile(0.7)) / 2)

    # The cycle counts for as much as it has cut the error so far. Offsets are known only later.
    past, window = Past(~np.isnan(offset) & ~unseen), batch.reach(12 * calendar.cycle)
    settled = calendar.last_before(calendar.position - calendar.cycle // 2 - calendar.per_day)
    with_cycle, without = (
        pick(past.mean(np.abs(offset - guess), window), settled[None])[0]
        for guess in (usual, daily)
    )
    # The time of day is a rival worth blending with; no season at all seldom is.
    ratio = with_cycle / without
    odds = (ratio * ratio * ratio) ** (1 if calendar.per_day > 1 else 2)
    effect = daily + (usual - daily) * np.fmin(1 / (1 + odds), 1)

    # One or two sightings may be faults, so each is only an alternative to no effect at all.
    low, high = earlier.quantile(0.2, up=True), earlier.quantile(0.8)
    young = np.nonzero((earlier.count <= 2) & ~unseen & batch.known)
    if young[0].size:
        options = np.stack([daily[young], earlier.quantile(0)[young], earlier.quantile(1)[young]])
        low[young], high[young] = options.min(axis=0), options.max(axis=0)
        effect[young] = _nearest(options, _offset_now(calendar, scaled, offset)[young])
    below, above = np.fmax(effect - low, 0), np.fmax(high - effect, 0)

    special = nowhere
    if DAY % calendar.step == 0 and (month := month_effect(batch, offset - effect, with_cycle)):
        special = (month.effect != 0) | (month.below > 0) | (month.above > 0)
        effect, below, above = effect + month.effect, below + month.below, above + month.above
    return Season(effect, below, above, unseen, _closed(batch, scaled, cycles), special)


def _day_level(calendar: Calendar, scaled: Floats) -> Floats:
    """The mean of the day around each bucket. It looks ahead, but by less than a day."""
    if calendar.per_day == 1:
        return scaled
    known = ~np.isnan(scaled)
    means = Past(known).mean(scaled, calendar.per_day)
    first_day = calendar.position[known.argmax(axis=1), None] + calendar.per_day
    ends = np.maximum(calendar.position + calendar.per_day // 2, first_day)
    columns = (calendar.last_before(ends) + 1).clip(max=scaled.shape[1] - 1)
    return np.where(known, np.take_along_axis(means, columns, axis=1), np.nan)


def _time_of_day(batch: Batch, offset: Floats) -> Floats:
    per_day = batch.calendar.per_day
    columns = batch.calendar.back(per_day, batch.repeats(_DAYS, per_day) or 1)
    return np.nan_to_num(rank_earlier(offset, columns).median())


def _cycle_level(calendar: Calendar, day_level: Floats) -> Floats:
    """The median of the cycle around each bucket. It looks ahead, but by less than a cycle."""
    stride = calendar.per_day if calendar.step <= DAY else calendar.cycle // 7
    level = rank_earlier(day_level, calendar.back(stride, 7, first=-3)).median()
    # The first days share the median of the first full week.
    first = calendar.position[np.isnan(day_level).argmin(axis=1), None]
    full = calendar.last_before(first + 3 * stride + 1)
    return np.take_along_axis(level, np.maximum(np.arange(level.shape[1]), full), axis=1)


def _offset_now(calendar: Calendar, scaled: Floats, offset: Floats) -> Floats:
    """Each point's offset from the latest level that is already known."""
    level = scaled - offset
    settled = calendar.last_before(calendar.position - calendar.cycle // 2 - calendar.per_day + 2)
    return scaled - pick(Past(~np.isnan(level)).last(level), settled[None])[0]


def _nearest(options: Floats, target: Floats) -> Floats:
    """Or the last option, where there is no target."""
    best = np.nan_to_num(np.abs(options - target))[::-1].argmin(axis=0)
    return np.asarray(options[::-1][best, np.arange(len(target))])


def _closed(batch: Batch, scaled: Floats, cycles: int) -> Mask:
    """Zeros that were not learned from, as those of a long outage, count against it."""
    if not (scaled == 0).any():
        return np.zeros(scaled.shape, bool)
    votes = np.where(batch.learnable, np.where(scaled == 0, 1.0, -1.0), np.nan)
    lately = pick(votes, batch.calendar.back(batch.calendar.cycle, min(cycles, 5)))
    return np.asarray(np.nansum(lately, axis=0) > 0)
