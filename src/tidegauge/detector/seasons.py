"""What the hour, the weekday and the day of the month add to a series' level."""

from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY, Calendar
from tidegauge.detector.months import MonthEffect, month_effect
from tidegauge.detector.rolling import Past, Ranked, lagged, pick
from tidegauge.detector.verdicts import Floats, Mask

_CYCLES = 8
_DAYS = 5
_HULL = 0.2
_POWER = 6


class Season(NamedTuple):
    effect: Floats
    below: Floats
    above: Floats
    """How far from `effect` this slot has been more than once."""
    unseen: Mask
    """Where the slot has not come round before."""
    month: MonthEffect | None


def season_of(batch: Batch, scaled: Floats) -> Season:
    """`scaled` is NaN where a point must not be learned from."""
    calendar = batch.calendar
    none = np.zeros_like(scaled)
    cycles = batch.reach(_CYCLES * calendar.cycle) // max(calendar.cycle, 1)
    day_level = _day_level(calendar, scaled)
    plain = _time_of_day(batch, scaled - day_level) if calendar.per_day > 1 else none
    if not calendar.cycle or not cycles:
        return Season(plain, none, none, none > 0, None)

    offset = scaled - _cycle_level(calendar, day_level)
    earlier = Ranked(pick(offset, calendar.back(calendar.cycle, cycles)))
    unseen = earlier.count == 0
    usual = (earlier.quantile(0.3, up=True) + earlier.quantile(0.7)) / 2
    usual = np.where(unseen, plain, usual)

    # The cycle counts for as much as it has cut the error so far.
    past = Past(~np.isnan(offset) & ~unseen)
    wait = calendar.cycle // 2 + calendar.per_day
    window = batch.reach(12 * calendar.cycle)
    with_cycle = lagged(past.mean(np.abs(offset - usual), window), wait)
    without = lagged(past.mean(np.abs(offset - plain), window), wait)
    weight = np.fmin(1 / (1 + (with_cycle / without) ** _POWER), 1)
    effect = plain + weight * (usual - plain)

    low, high = earlier.quantile(_HULL, up=True), earlier.quantile(1 - _HULL)
    # One or two sightings may be faults, so each stands as an alternative to no effect at all.
    if (young := np.nonzero(earlier.count <= 2))[0].size:
        options = np.stack([plain[young], low[young], high[young]])
        low[young], high[young] = np.fmin.reduce(options), np.fmax.reduce(options)
        seen = (scaled - Past(~np.isnan(scaled)).median(day_level_before(calendar, day_level), 7))[
            young
        ]
        nearest = np.nan_to_num(np.abs(options - seen), nan=np.inf).argmin(axis=0)
        effect[young] = np.take_along_axis(options, nearest[None], axis=0)[0]
    month = month_effect(batch, offset - effect, with_cycle) if calendar.step <= DAY else None
    return Season(effect, np.fmax(effect - low, 0), np.fmax(high - effect, 0), unseen, month)


def day_level_before(calendar, day_level):
    if calendar.per_day == 1:
        return day_level
    return np.nan_to_num(lagged(day_level, calendar.per_day))


def _day_level(calendar: Calendar, scaled: Floats) -> Floats:
    """The mean of the day around each bucket. It looks half a day ahead."""
    if calendar.per_day == 1:
        return scaled
    past = Past(~np.isnan(scaled))
    means = past.mean(scaled, calendar.per_day)
    first_full = (past.count < calendar.per_day).sum(axis=1, keepdims=True)
    ahead = np.maximum(np.arange(scaled.shape[1]) + calendar.per_day // 2, first_full)
    level = np.take_along_axis(means, ahead.clip(max=scaled.shape[1] - 1), axis=1)
    return np.where(np.isnan(scaled), np.nan, level)


def _time_of_day(batch: Batch, offset: Floats) -> Floats:
    per_day = batch.calendar.per_day
    days = max(batch.reach(_DAYS * per_day) // per_day, 1)
    return np.nan_to_num(Ranked(pick(offset, batch.calendar.back(per_day, days))).median())


def _cycle_level(calendar: Calendar, day_level: Floats) -> Floats:
    """The median of the cycle around each bucket. It looks ahead, but by less than a cycle."""
    stride = calendar.per_day if calendar.step <= DAY else calendar.cycle // 6
    level = Ranked(pick(day_level, calendar.back(stride, 7, first=-3))).median()
    if calendar.step > DAY:
        return level
    # The first days share the median of the first full week.
    first = calendar.position[np.isnan(day_level).argmin(axis=1)]
    middle = np.searchsorted(calendar.position, first + 3 * stride)[:, None]
    columns = np.maximum(np.arange(level.shape[1]), middle).clip(max=level.shape[1] - 1)
    return np.take_along_axis(level, columns, axis=1)
