"""Where each point should be, and how far from there the series usually strays."""

from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY
from tidegauge.detector.rolling import Past, Ranked, lagged, latest, pick, run_length, two_largest
from tidegauge.detector.scales import Scale
from tidegauge.detector.seasons import Season, season_of
from tidegauge.detector.verdicts import Floats, Indices, Mask

LEVEL_POINTS = 7
_SPREAD_POINTS = 32
_SHARE = 0.7
_JUMP = 4
_LEAST_JUMP = 0.08
_PRECEDENT = 0.6
_HULLW = 1.0
_LONG = 0.5
_RECENT = 0.5
_SLOT = 0.7
_ABS = 1.3
_YOUNG = 5
_TREND = 1
_NSLOT = 12
_SQ = 0.6


class Forecast(NamedTuple):
    """All on the series' scale."""

    centre: Floats
    low: Floats
    high: Floats
    """The lowest and highest plausible forecasts."""
    spread: Floats
    """About one standard deviation of the error."""
    season: Season
    level: Floats
    """The median of the last points, their season taken out."""
    error: Floats
    """NaN where the point was not learned from. A run of outliers has one error, its first."""
    history: Indices


def level_points(batch: Batch) -> int:
    """The level follows once most of these points agree, so a shift is flagged until then."""
    return batch.reach(min(max(LEVEL_POINTS, 2 * batch.tuning.consecutive + 1), 63))


def forecast(batch: Batch, scale: Scale, scaled: Floats) -> Forecast:
    calendar = batch.calendar
    dead = (batch.is_volume & (batch.values == 0)) | (batch.is_rate & (batch.values == 1))
    dead_for = _dead_for(dead & ~batch.trusted, batch.known)
    # A quiet weekend or night is part of the season; a silence longer than a week is not.
    silent = dead_for > (calendar.cycle if calendar.step <= DAY else 2)
    season = season_of(batch, np.where(batch.learnable & ~silent, scaled, np.nan))
    learned = batch.learnable & (dead_for <= 2)
    effect, below, above = season.effect, _HULLW * season.below, _HULLW * season.above
    if month := season.month:
        learned &= (month.effect == 0) & (month.below == 0) & (month.above == 0)
        effect, below, above = effect + month.effect, below + month.below, above + month.above

    plain = scaled - effect
    past = Past(learned)
    level = past.median(plain, level_points(batch))
    slope = _slope(level) * _TREND if calendar.step >= DAY else np.zeros_like(level)
    steady = level + slope * (LEVEL_POINTS + 1) / 2
    stray = plain - steady
    carried = past.last(plain) + slope - steady

    # How much of the last point's error carries over, from how often their signs agree.
    erred = learned & (past.count > 0)
    errors = Past(erred)
    agreement = errors.mean(np.sign(stray) * np.sign(carried), batch.reach(_long(batch)))
    carried *= np.sin(np.fmax(agreement, 0) * (np.pi / 2))
    size = np.abs(stray - carried)
    # Before the season is known, a whole weekend would count as error: count its edges only.
    size = np.where(season.unseen, np.fmin(size, np.abs(plain - past.last(plain))), size)
    typical = _typical(errors, size, batch.reach(_SPREAD_POINTS))

    outlier = _outliers(stray, carried, np.fmax(_JUMP * typical, _LEAST_JUMP)) & ~batch.trusted
    after_outlier = past.last(outlier.astype(plain.dtype)) > 0
    carried[after_outlier] = 0
    size = np.where(after_outlier, np.abs(stray), size)
    centre = steady + carried + effect
    spread = _spread(batch, errors, np.where(erred, size, np.nan), typical, scale.stretch(centre))

    low = np.minimum(centre, steady + effect) - below
    high = np.maximum(centre, steady + effect) + above
    if calendar.cycle and (cycles := batch.reach(3 * calendar.cycle) // calendar.cycle):
        # What this slot held in the last cycles is plausible again, whatever happened between.
        ordinary = np.where(learned & ~outlier, scaled, np.nan)
        for n, precedent in enumerate(pick(ordinary, calendar.back(calendar.cycle, cycles)), 1):
            toward = centre + _PRECEDENT * (precedent + n * calendar.cycle * slope - centre)
            low, high = np.fmin(low, toward), np.fmax(high, toward)
    error = np.where(erred & ~(outlier & after_outlier), scaled - centre, np.nan)
    return Forecast(
        centre, low, high, spread, season._replace(effect=effect), level, error, errors.count
    )


def _dead_for(dead: Mask, known: Mask) -> Indices:
    """How many buckets it has been since the last sign of life."""
    return dead * run_length(dead | ~known) if dead.any() else np.zeros(dead.shape, np.intp)


def _long(batch: Batch) -> int:
    return 84 if batch.calendar.per_day == 1 else max(batch.calendar.cycle, 84)


def _slope(level: Floats) -> Floats:
    """The least of three fortnights' slopes, if they agree: a shift is no trend."""
    latest = (level - lagged(level, 14)) / 14
    slopes = np.stack([latest, lagged(latest, 14), lagged(latest, 28)])
    return np.fmax(slopes.min(axis=0), 0) + np.fmin(slopes.max(axis=0), 0)


def _typical(errors: Past, size: Floats, window: int) -> Floats:
    """The size that seven errors in ten stay within; the median, while there are few."""
    ordered = np.sort(errors.windows(size.astype(np.float32), window), axis=2)
    count = np.minimum(np.arange(size.shape[1]), window)
    rank = (np.where(count < 12, 0.5, _SHARE) * count).astype(np.intp)
    return errors.at_buckets(ordered[:, np.arange(size.shape[1]), rank]).astype(size.dtype)


def _outliers(stray: Floats, carried: Floats, limit: Floats) -> Mask:
    """Points that jumped away from the level, and those after them that stayed away."""
    outlier = np.zeros(stray.shape, bool)
    for away, jumped in (
        (stray > limit, stray - carried > limit),
        (stray < -limit, stray - carried < -limit),
    ):
        outlier |= latest(away & jumped) > latest(~away)
    return outlier


def _spread(batch: Batch, errors: Past, size: Floats, typical: Floats, stretch: Floats) -> Floats:
    """The usual error, raised where the last days, this slot or a quiet hour call for more."""
    calendar = batch.calendar
    window = batch.reach(_long(batch))
    capped = np.fmin(size, 3 * np.fmax(typical, 0))
    capped = np.where(errors.count < 4, np.minimum(size, 0.2), capped)
    usual = (1 - _LONG) * typical + _LONG * 1.25 * errors.mean(capped, window)
    spread = np.fmax(usual, usual + _RECENT * (1.6 * errors.median(size, batch.reach(9)) - usual))
    if calendar.cycle and calendar.step <= DAY:
        stride = calendar.cycle if calendar.per_day == 1 else calendar.per_day
        if times := batch.reach(_NSLOT * stride) // stride:
            slot = Ranked(pick(size, calendar.back(stride, times)))
            raised = usual + _SLOT * (1.15 * slot.quantile(_SQ) - usual)
            spread = np.where(slot.count >= 3, np.fmax(spread, raised), spread)
    # A change in a quiet hour that would be lost in the noise of an average one does not matter.
    spread = np.fmax(spread, _ABS * errors.mean(capped * stretch, window) / stretch)
    return np.asarray(spread * (1 + _YOUNG / np.clip(errors.count, 1, 84)))
