"""Where each point should be, and how far from there the series usually strays."""

from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY
from tidegauge.detector.rolling import Past, lagged, latest, pick, rank_earlier, run_length
from tidegauge.detector.scales import Scale
from tidegauge.detector.seasons import season_of
from tidegauge.detector.verdicts import Floats, Indices, Mask

_LEVEL_POINTS = 7
_LONG_WINDOW = 84
_JUMP = 5
"""In typical errors."""
_LEAST_JUMP = 0.11
_PRECEDENT = 0.6
_RECENT = 0.3
_SLOT = 0.7
_BACKGROUND = 0.9
_DOUBT = 5
"""A spread from n errors is raised by about this over n."""


class Forecast(NamedTuple):
    """All on the series' scale."""

    centre: Floats
    low: Floats
    high: Floats
    """The lowest and the highest plausible forecast."""
    spread: Floats
    """About one standard deviation of the error."""
    season: Floats
    closed: Mask
    level: Floats
    """The median of the last points, their season taken out."""
    error: Floats
    """NaN where the point was not learned from. A run of outliers has one error, its first."""


def level_points(batch: Batch) -> int:
    """The level follows once most of these points agree, so a shift is flagged until then."""
    return batch.reach(max(_LEVEL_POINTS, 2 * batch.tuning.consecutive + 1))


def forecast(batch: Batch, scale: Scale, scaled: Floats) -> Forecast:
    calendar = batch.calendar
    # No rows, or a column all null, never becomes the level. It is part of the season only if it
    # passes within the week, as nights and weekends do.
    dead_for = _dead_for(batch)
    passing = dead_for <= (calendar.cycle if calendar.step <= DAY else 2)
    season = season_of(batch, np.where(batch.learnable & passing, scaled, np.nan))
    learned = batch.learnable & (dead_for <= 2) & ~season.special

    plain, past = scaled - season.effect, Past(learned)
    level, last = past.median(plain, level_points(batch)), past.last(plain)
    slope = _slope(batch, level)
    steady = level + slope * (level_points(batch) + 1) / 2
    stray = plain - steady

    erred = learned & (past.count > 0)
    errors = Past(erred)
    carried = _share_of(last + slope - steady, stray, errors, batch)
    size = np.abs(stray - carried)
    # Before the season is known a whole weekend would count as error, so only its edges do.
    size = np.where(season.unseen, np.fmin(size, np.abs(plain - last)), size)
    few = np.arange(size.shape[1]) < 12
    typical = errors.quantile(size, batch.reach(4 * level_points(batch) + 4), 0.7 - 0.2 * few)

    jump = np.fmax(_JUMP * typical, _LEAST_JUMP)
    outlier = _outliers(stray, carried, jump) & ~batch.trusted
    after_outlier = past.last(outlier.astype(float)) > 0
    carried[after_outlier] = 0
    ordinary = erred & ~outlier
    # So may the errors of the same time yesterday, and a cycle ago.
    for stride in sorted({calendar.per_day, calendar.cycle} - {0, 1}):
        (echo,) = pick(np.where(ordinary, stray - carried, np.nan), calendar.back(stride))
        carried += _share_of(np.nan_to_num(echo), stray - carried, errors, batch)
    size = np.where(erred, np.where(season.unseen, size, np.abs(stray - carried)), np.nan)

    centre = steady + carried + season.effect
    spread = _spread(batch, errors, size, typical, scale.stretch(centre))
    # The last error may not carry over, and what the slot held lately may come back.
    down, up = _precedents(batch, np.where(ordinary, scaled, np.nan), centre, slope, jump)
    low = centre - np.fmax(np.maximum(carried, 0) + season.below, down)
    high = centre + np.fmax(np.maximum(-carried, 0) + season.above, up)
    low = np.where(season.closed, np.minimum(low, 0), low)
    error = np.where(erred & ~(outlier & after_outlier), scaled - centre, np.nan)
    return Forecast(centre, low, high, spread, season.effect, season.closed, level, error)


def _dead_for(batch: Batch) -> Indices:
    dead = batch.is_volume & (batch.values == 0)
    if (full := batch.is_rate & (batch.values == 1)).any():
        # A share that lives at 100% is at its level there.
        shortfall = np.cumsum(np.nan_to_num(0.9 - batch.values), axis=1)
        last_below = latest(batch.known & ~full)
        dead |= full & (np.take_along_axis(shortfall, np.maximum(last_below, 0), axis=1) > 0)
    dead &= ~batch.trusted
    return dead * run_length(dead | ~batch.known) if dead.any() else np.zeros(dead.shape, np.intp)


def _long_window(batch: Batch) -> int:
    calendar = batch.calendar
    return batch.reach(max(_LONG_WINDOW, calendar.cycle if calendar.per_day > 1 else 0))


def _slope(batch: Batch, level: Floats) -> Floats:
    """The least of three successive slopes, if they agree: a shift is no trend."""
    span = 4 if batch.calendar.step > 7 * DAY else 14
    if batch.calendar.per_day > 1 or batch.repeats(3, span) < 3:
        return np.zeros(level.shape)
    newest = (level - lagged(level, span)) / span
    older, oldest = lagged(newest, span), lagged(newest, 2 * span)
    rising = np.fmax(np.minimum(np.minimum(newest, older), oldest), 0)
    return np.asarray(rising + np.fmin(np.maximum(np.maximum(newest, older), oldest), 0))


def _share_of(hint: Floats, target: Floats, errors: Past, batch: Batch) -> Floats:
    """As much of the hint as has proved right. Signs give a correlation that no fault can sway."""
    agreement = errors.mean(np.sign(hint * target), _long_window(batch))
    return np.asarray(hint * np.sin(np.fmax(agreement, 0) * (np.pi / 2), dtype=np.float32))


def _outliers(stray: Floats, carried: Floats, limit: Floats) -> Mask:
    """Points that jumped away from the level, and those after them that stayed away."""
    outlier = np.zeros(stray.shape, bool)
    for away, jumped in (
        (stray > limit, stray - carried > limit),
        (stray < -limit, stray - carried < -limit),
    ):
        if away.any():
            outlier |= latest(away & jumped) > latest(~away)
    return outlier


def _precedents(
    batch: Batch, ordinary: Floats, centre: Floats, slope: Floats, jump: Floats
) -> tuple[Floats, Floats]:
    """How far the slot's last values pull the range down and up. A shift ago, they do not."""
    cycle, down, up = batch.calendar.cycle, np.zeros(centre.shape), np.zeros(centre.shape)
    if cycles := batch.repeats(3, cycle):
        for n, precedent in enumerate(pick(ordinary, batch.calendar.back(cycle, cycles)), 1):
            pull = precedent + n * cycle * slope - centre
            down, up = np.fmax(down, -pull), np.fmax(up, pull)
    return _PRECEDENT * np.minimum(down, jump), _PRECEDENT * np.minimum(up, jump)


def _spread(batch: Batch, errors: Past, size: Floats, typical: Floats, stretch: Floats) -> Floats:
    """The usual error, raised where the last points, the slot or a quiet hour call for more.

    The factors 1.25, 1.6 and 1.15 make a mean, a median and a quantile into deviations.
    """
    calendar, window = batch.calendar, _long_window(batch)
    capped = np.minimum(size, np.where(errors.count < 4, 0.2, 3 * typical))
    usual = (typical + 1.25 * errors.mean(capped, window)) / 2
    recent = 1.6 * errors.median(capped.astype(np.float32), level_points(batch))
    spread = np.maximum(usual, usual + _RECENT * (recent - usual))
    stride = calendar.cycle if calendar.per_day == 1 else calendar.per_day
    if calendar.step <= DAY and (times := batch.repeats(12, stride)):
        slot = rank_earlier(size, calendar.back(stride, times))
        raised = usual + _SLOT * (1.15 * slot.quantile(0.6) - usual)
        spread = np.where(slot.count >= 3, np.maximum(spread, raised), spread)
    # A change in a quiet hour that would be lost in the noise of an average one does not matter.
    background = _BACKGROUND * errors.mean(capped * stretch, window) / stretch
    spread = np.maximum(spread, np.log(1 + background))
    doubt = _DOUBT / np.clip(errors.count, 4, _LONG_WINDOW)
    return np.asarray(spread * (1 + doubt + doubt**2))
