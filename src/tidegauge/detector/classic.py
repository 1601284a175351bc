"""The textbook methods, exactly: each point against a window of the points before it."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from tidegauge.detector.batch import Batch
from tidegauge.detector.calendar import DAY
from tidegauge.detector.rolling import Past
from tidegauge.detector.tuning import Tuning
from tidegauge.detector.verdicts import Estimate, Floats, Indices

_WINDOW, _WINDOW_IN_SEASON = 28, 8
_FEWEST_IN_SEASON = 3
_THRESHOLDS = {"zscore": 3.0, "mad": 6.0, "iqr": 1.5, "percentile": 2.0, "change": 0.3}
_MAD_TO_DEVIATION = 1.4826
_CELLS_AT_ONCE = 1 << 20


class _Baseline(NamedTuple):
    """A point's score is its distance beyond `low` or `high`, in units of `down` or `up`."""

    centre: Floats
    low: Floats
    high: Floats
    down: Floats
    up: Floats


def estimate(batch: Batch) -> Estimate:
    tuning, values = batch.tuning, batch.values
    slots = _slots(batch)
    window = tuning.window or (_WINDOW_IN_SEASON if tuning.season else _WINDOW)
    window = batch.repeats(window, _season_length(batch)) or 1
    found = np.full((len(_Baseline._fields), *values.shape), np.nan)
    count = np.zeros(values.shape, np.intp)
    for slot in np.unique(slots):
        columns = np.flatnonzero(slots == slot)
        past = Past(batch.learnable[:, columns])
        count[:, columns] = past.count
        windows = past.windows(values[:, columns], min(window, len(columns)))
        found[:, :, columns] = [past.at_buckets(field) for field in _baselines(windows, tuning)]
    centre, low, high, down, up = found

    # A window with no spread would make any speck infinitely far. It counts as 1% instead.
    flat = np.maximum(0.01 * np.abs(centre), np.where(batch.is_rate, 0.005, 1e-12))
    down, up = (np.where(unit > 1e-12 * np.abs(centre), unit, flat) for unit in (down, up))
    score = np.minimum(values - low, 0) / down + np.maximum(values - high, 0) / up
    fall, rise = _limits(tuning)

    # A short window that the user asked for is not held up by the default `min_history`.
    needed = tuning.min_history
    if needed <= Tuning.min_history:
        needed = min(needed, window)
    judged = batch.known & ~np.isnan(score) & (count >= min(needed, _FEWEST_IN_SEASON))
    judged &= batch.history >= needed
    lower, upper = low - fall * down, high + rise * up
    holiday = batch.calendar.holiday
    lower, upper = (
        np.where(holiday, np.fmin(lower, values), lower),
        np.where(holiday, np.fmax(upper, values), upper),
    )
    nowhere = np.zeros(values.shape, bool)
    return Estimate(centre, lower, upper, score, judged, nowhere, nowhere.astype(np.int8))


def _slots(batch: Batch) -> Indices:
    calendar = batch.calendar
    weekday = calendar.weekday * (batch.tuning.season in ("weekday", "hour_of_week"))
    return weekday * 24 + calendar.hour * (batch.tuning.season in ("hour", "hour_of_week"))


def _season_length(batch: Batch) -> int:
    """Of how many buckets one falls in each slot."""
    step = batch.calendar.step
    weekdays, hours = 7 if step <= DAY else 1, min(batch.calendar.per_day, 24)
    lengths = {"weekday": weekdays, "hour": hours, "hour_of_week": weekdays * hours}
    return lengths.get(batch.tuning.season or "", 1)


def _tail(tuning: Tuning) -> float:
    """The share of the window beyond each percentile; 2 and 98 mean the same."""
    percent = tuning.threshold or _THRESHOLDS["percentile"]
    return min(percent, 100 - percent) / 100


def _limits(tuning: Tuning) -> tuple[float, float]:
    """The scores beyond which a fall and a rise are flagged."""
    limit = tuning.threshold or _THRESHOLDS[tuning.method] * tuning.leniency
    if tuning.method == "percentile":
        limit = -NormalDist().inv_cdf(_tail(tuning)) * (1 if tuning.threshold else tuning.leniency)
    fall = rise = limit
    if tuning.method == "change":
        general = limit if tuning.min_change is None or tuning.threshold else tuning.min_change
        fall = general if tuning.max_drop is None else tuning.max_drop
        rise = general if tuning.max_rise is None else tuning.max_rise
    return fall * tuning.range_scale, rise * tuning.range_scale


def _baselines(windows: Floats, tuning: Tuning) -> Floats:
    series, points, window = windows.shape
    stride = max(_CELLS_AT_ONCE // (series * window), 1)
    count = np.minimum(np.arange(points), window)
    method = _METHODS[tuning.method]
    parts = [
        method(windows[:, at : at + stride], count[at : at + stride], tuning)
        for at in range(0, points, stride)
    ]
    return np.concatenate(parts, axis=2)


def _quantile(ordered: Floats, count: Indices, share: float) -> Floats:
    place = share * np.maximum(count - 1, 0)
    points, below = np.arange(len(count)), place.astype(np.intp)
    low, high = ordered[:, points, below], ordered[:, points, np.ceil(place).astype(np.intp)]
    return np.asarray(low + (high - low) * (place - below))


def _zscore(windows: Floats, count: Indices, tuning: Tuning) -> _Baseline:
    mean = np.nansum(windows, axis=2) / count
    size = np.where(np.abs(mean) > 1, np.abs(mean), 1)  # huge values would overflow when squared
    squares = np.nansum(((windows - mean[..., None]) / size[..., None]) ** 2, axis=2)
    deviation = size * np.sqrt(squares / (count - 1))
    return _Baseline(mean, mean, mean, deviation, deviation)


def _mad(windows: Floats, count: Indices, tuning: Tuning) -> _Baseline:
    median = _quantile(np.sort(windows, axis=2), count, 0.5)
    distances = np.sort(np.abs(windows - median[..., None]), axis=2)
    deviation = _MAD_TO_DEVIATION * _quantile(distances, count, 0.5)
    return _Baseline(median, median, median, deviation, deviation)


def _iqr(windows: Floats, count: Indices, tuning: Tuning) -> _Baseline:
    ordered = np.sort(windows, axis=2)
    low, median, high = (_quantile(ordered, count, share) for share in (0.25, 0.5, 0.75))
    return _Baseline(median, low, high, high - low, high - low)


def _percentile(windows: Floats, count: Indices, tuning: Tuning) -> _Baseline:
    """The percentiles score what they would in a normal distribution."""
    ordered, tail = np.sort(windows, axis=2), _tail(tuning)
    low, median, high = (_quantile(ordered, count, share) for share in (tail, 0.5, 1 - tail))
    edge = -NormalDist().inv_cdf(tail)
    return _Baseline(median, median, median, (median - low) / edge, (high - median) / edge)


def _change(windows: Floats, count: Indices, tuning: Tuning) -> _Baseline:
    mean = np.nansum(windows, axis=2) / count
    return _Baseline(mean, mean, mean, np.abs(mean), np.abs(mean))


_METHODS: dict[str, Callable[[Floats, Indices, Tuning], _Baseline]] = {
    "zscore": _zscore,
    "mad": _mad,
    "iqr": _iqr,
    "percentile": _percentile,
    "change": _change,
}
