"""The detector's one entry point."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tidegauge.detector.calendar import DAY, WEEK, Calendar
from tidegauge.detector.tuning import Tuning
from tidegauge.detector.verdicts import DROP, SPIKE, Floats, Mask, Verdicts


def judge(
    values: Floats,
    calendar: Calendar,
    tuning: Tuning,
    *,
    unit: str | Sequence[str],
    rows: Floats | None = None,
    crowded: bool | Sequence[bool] | Mask = False,
    trusted: Mask | None = None,
    distrusted: Mask | None = None,
) -> Verdicts:
    """Judges each value, of shape [series, buckets], by the earlier ones of its series."""
    x = np.where(np.isfinite(values) & ~calendar.excluded, values, np.nan)
    units = np.broadcast_to(np.asarray(unit), len(x))[:, None]
    count, rate = units == "count", units == "rate"
    past = np.where(calendar.events | (count & (x == 0)), np.nan, x)
    if distrusted is not None:
        past[distrusted] = np.nan
    period = WEEK // calendar.step if calendar.step <= DAY else 1
    size = max(28, 4 * period)
    padded = np.pad(past, ((0, 0), (size, 0)), constant_values=np.nan)
    window = sliding_window_view(padded, size, axis=1)[:, :-1]
    with warnings.catch_warnings(action="ignore"):
        expected = np.nanmedian(window[..., ::period], axis=2)
        expected = np.where(np.isnan(expected), np.nanmedian(window, axis=2), expected)
        padded = np.pad(np.abs(past - expected), ((0, 0), (28, 0)), constant_values=np.nan)
        spread = 1.5 * np.nanmedian(sliding_window_view(padded, 28, axis=1)[:, :-1], axis=2)
        spread = np.fmax(spread, np.where(count, np.sqrt(np.abs(expected)), 0))
        floor = np.where(rate, 0.03, 0.11 * np.abs(expected))
        limit = np.where(np.broadcast_to(crowded, len(x)), 7, 4)[:, None]
        spread = np.fmax(spread, floor / limit) + 1e-12
    known = ~np.isnan(x)
    judged = known & (np.cumsum(known, axis=1) > tuning.min_history) & ~np.isnan(expected)
    score = (x - expected) / spread
    anomaly = judged & (np.abs(score) > limit) & ~(calendar.events | calendar.holiday)
    shape = np.where(score > 0, SPIKE, DROP).astype(np.int8)
    lower, upper = expected - limit * spread, expected + limit * spread
    return Verdicts(expected, lower, upper, score, judged, anomaly, shape, np.zeros_like(shape))
