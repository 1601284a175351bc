import statistics

import numpy as np
import pytest

from tests.detector.helpers import HOUR, noisy, verdicts

STEADY = [100, 101, 99, 100, 100, 102, 99, 100, 101, 100, 100, 98, 100]


def around(centre, reach):
    return centre - reach, centre + reach


def quartile_fences(window):
    low, high = np.percentile(window, [25, 75])
    return low - 1.5 * (high - low), high + 1.5 * (high - low)


BOUNDS = {
    "zscore": lambda w: around(statistics.mean(w), 3 * statistics.stdev(w)),
    "mad": lambda w: around(np.median(w), 6 * 1.4826 * np.median(np.abs(w - np.median(w)))),
    "iqr": quartile_fences,
    "percentile": lambda w: tuple(np.percentile(w, [2, 98])),
    "change": lambda w: around(w.mean(), 0.3 * w.mean()),
}


def test_the_judged_point_is_outside_its_own_baseline():
    found = verdicts([*STEADY, 130], method="zscore", window=7)
    assert found.flagged == [13]
    assert found.score[-1] == pytest.approx(31.8, abs=0.05)


@pytest.mark.parametrize("method", BOUNDS)
@pytest.mark.parametrize(("season", "slots"), [(None, 1), ("hour", 24), ("hour_of_week", 168)])
def test_each_method_is_its_textbook_form(method, season, slots):
    random = np.random.default_rng(0)
    values = random.lognormal(4, 0.3, 1100)
    values[random.integers(1100, size=50)] = np.nan
    found = verdicts(values, step=HOUR, unit="amount", method=method, window=5, season=season)
    assert found.judged[-100:].sum() > 80
    for at in np.flatnonzero(found.judged)[::9]:
        earlier = values[at % slots : at : slots]
        lower, upper = BOUNDS[method](earlier[~np.isnan(earlier)][-5:])
        assert (found.lower[at], found.upper[at]) == pytest.approx((lower, upper))
        assert found.anomaly[at] == (not lower <= values[at] <= upper)


def test_the_same_weekday():
    values = noisy(70) * np.tile([1, 1, 1, 1, 1, 0.3, 0.3], 10)
    values[66] = 300
    assert 66 in verdicts(values, method="zscore", season="weekday").flagged
    assert 66 not in verdicts(values, method="zscore").flagged


@pytest.mark.parametrize("method", BOUNDS)
@pytest.mark.parametrize(("last", "flagged"), [(101, []), (1000, [20])])
def test_no_spread_neither_blinds_nor_startles(method, last, flagged):
    assert verdicts([100] * 20 + [last], method=method).flagged == flagged


def test_a_limit_on_falls_leaves_rises_watched():
    values = [100, 85, 90, 200]
    found = verdicts(values, method="change", window=1, min_history=1, max_drop=0.1)
    assert found.flagged == [1, 3]
    assert found.score[1] == pytest.approx(-0.15)


def test_min_history_is_honoured():
    assert not verdicts([*STEADY, 130], method="zscore", window=7, min_history=100).judged.any()


def test_huge_values_do_not_overflow():
    found = verdicts(np.array([*STEADY, 130]) * 1e250, unit="amount", method="zscore", window=7)
    assert found.score[-1] == pytest.approx(31.8, abs=0.05)
