from types import SimpleNamespace

import numpy as np

from tidegauge.detector import SHAPES, Calendar, Tuning, judge

HOUR, DAY, WEEK, MONTH = 3600, 86400, 604800, 2592000
MONDAY = "2025-01-06"


def starts(length, step=DAY, first=MONDAY):
    return np.datetime64(first, "s") + np.arange(length) * np.timedelta64(step, "s")


def noisy(length, level=1000, noise=0.03, seed=0):
    return np.round(level * (1 + np.random.default_rng(seed).uniform(-noise, noise, length)))


def is_weekend(times):
    return ~np.is_busday(times.astype("datetime64[D]"))


def verdicts(values, times=None, *, step=DAY, unit="count", calendar=None, given=None, **tuning):
    """The verdicts on one series, with `flagged`, the places of its anomalies, and their shapes."""
    values = np.asarray(values, float)
    times = starts(len(values), step) if times is None else times
    calendar = Calendar.of(times, step, **calendar or {})
    found = judge(values[None], calendar, Tuning(**tuning), unit=unit, **given or {})
    one = SimpleNamespace(**{name: field[0] for name, field in found._asdict().items()})
    one.flagged = np.flatnonzero(one.anomaly).tolist()
    one.shapes = [SHAPES[shape] for shape in one.shape[one.anomaly]]
    return one


def metric(values, unit, rows=np.nan, **options):
    """The verdicts on one of a table's many column metrics."""
    given = {"rows": np.broadcast_to(rows, len(values)), "crowded": True}
    return verdicts(values, unit=unit, given=given, **options)
