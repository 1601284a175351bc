"""What holds of every verdict, on seeded random series with every kind of oddity."""

import numpy as np
import pytest

from tests.detector.helpers import DAY, HOUR, MONTH, WEEK, is_weekend, starts
from tidegauge.detector import Calendar, Tuning, judge

UNITS = ["count", "count", "amount", "amount", "amount", "rate", "length", "seconds"]
SPACINGS = {
    "days": (DAY, 260),
    "hours": (HOUR, 900),
    "six hours": (6 * HOUR, 500),
    "weeks": (WEEK, 170),
    "months": (MONTH, 60),
}


def case(spacing, seed):
    random = np.random.default_rng(seed)
    step, length = SPACINGS[spacing]
    times = starts(length, step, "2024-10-10")
    if seed % 3 == 1:
        times = times[random.random(length) < 0.6]
    elif seed % 3 == 2:
        times = times[0] + np.cumsum(random.uniform(0.2, 1.6, length) * step).astype(
            "timedelta64[s]"
        )
    shape = len(UNITS), len(times)
    values = random.lognormal(0, 0.04, shape) * np.where(is_weekend(times), 0.5, 1)
    values *= np.exp(np.cumsum(random.normal(0, 0.6, shape) * (random.random(shape) < 0.01), 1))
    values *= random.choice([1, 0, 0.4, 3, np.nan], shape, p=[0.88, 0.02, 0.03, 0.02, 0.05])
    values[:, len(times) // 2 :] *= 0.99 ** np.arange(len(times) - len(times) // 2).clip(0, 40)
    values[:2] = np.round(values[:2] * [[1000], [4]])
    values[3] -= 0.8
    values[4, :12], values[6, :9] = 0, np.nan
    values[5] = (values[5] / 3).clip(0, 1)
    return values, times, step, random.poisson(500, shape), random.random(len(UNITS)) < 0.5


def judged(values, times, step, rows, crowded, tuning, units=UNITS):
    calendar = Calendar.of(times, step, holidays="US")
    return judge(values, calendar, tuning, unit=units, rows=rows, crowded=crowded)


def assert_same(found, expected):
    for name, field, other in zip(found._fields, found, expected, strict=True):
        np.testing.assert_allclose(field * 1.0, other * 1.0, rtol=1e-6, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_verdict_depends_on_earlier_points_only(spacing, seed):
    values, times, step, rows, crowded = case(spacing, seed)
    tuning = Tuning(min_history=3 if seed % 2 else 7)
    whole = judged(values, times, step, rows, crowded, tuning)
    for cut in 1, 5, 9, 14, 26, 33, len(times) // 3, len(times) * 3 // 4:
        part = judged(values[:, :cut], times[:cut], step, rows[:, :cut], crowded, tuning)
        assert_same(part, [field[:, :cut] for field in whole])


@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_series_is_judged_alike_alone_and_among_others(spacing):
    values, times, step, rows, crowded = case(spacing, 0)
    whole = judged(values, times, step, rows, crowded, Tuning())
    for n, unit in enumerate(UNITS):
        alone = judged(values[[n]], times, step, rows[[n]], crowded[n], Tuning(), unit)
        assert_same(alone, [field[[n]] for field in whole])


@pytest.mark.parametrize("method", ["auto", "zscore", "mad", "iqr", "percentile", "change"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spacing", SPACINGS)
def test_an_anomaly_is_a_point_outside_its_range(spacing, seed, method):
    values, *rest = case(spacing, seed)
    found = judged(values, *rest, Tuning(method=method))
    values, (expected, lower, upper, score) = (
        values[found.judged],
        np.array(found[:4])[:, found.judged],
    )
    assert found.judged.mean() > 0.5
    assert np.isfinite([expected, lower, upper, score]).all()
    assert ((lower <= expected) & (expected <= upper)).all()
    outside = (values < lower - 1e-12 * abs(expected)) | (values > upper + 1e-12 * abs(expected))
    assert (found.anomaly[found.judged] == outside).all()
    assert (np.sign(score) == np.sign(values - expected))[outside].all()


@pytest.mark.parametrize("shape", [(0, 10), (2, 0), (2, 1), (2, 20)])
def test_nothing_to_judge(shape):
    calendar = Calendar.of(starts(shape[1]), DAY)
    found = judge(np.full(shape, np.inf), calendar, Tuning(), unit="count")
    assert found.judged.shape == shape
    assert not found.judged.any()
