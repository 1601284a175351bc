from datetime import timedelta

import numpy as np
import pytest

from tests.detector.helpers import noisy, verdicts


@pytest.fixture
def faulty():
    """Falls of 11%, 18% and 50%, and a rise of 60%."""
    values = noisy(100, noise=0.02)
    values[[50, 60, 70, 80]] = 890, 845, 500, 1600
    return values


@pytest.mark.parametrize(
    ("controls", "flagged"),
    [
        ({}, [60, 70, 80]),
        ({"sensitivity": "high"}, [50, 60, 70, 80]),
        ({"sensitivity": "low"}, [70, 80]),
        ({"threshold": 10}, [70, 80]),
        ({"range_scale": 50}, []),
        ({"direction": "up"}, [80]),
        ({"direction": "down"}, [60, 70]),
        ({"min_change": 0.55}, [80]),
        ({"max_drop": 0.3}, [70, 80]),
        ({"max_rise": 0.7}, [60, 70]),
        ({"consecutive": 2}, []),
    ],
)
def test_controls(faulty, controls, flagged):
    assert verdicts(faulty, **controls).flagged == flagged


@pytest.mark.parametrize("threshold", [1, 2.5, 6])
def test_a_threshold_is_the_score_at_the_edge_of_the_range(faulty, threshold):
    found = verdicts(faulty, threshold=threshold)
    assert found.flagged == np.flatnonzero(np.abs(found.score) > threshold).tolist()


@pytest.mark.parametrize("consecutive", [2, 3, 6, 12])
def test_a_shift_is_flagged_however_many_buckets_it_must_last(consecutive):
    values = noisy(120)
    values[80:] /= 2
    assert verdicts(values, consecutive=consecutive).flagged[0] == 80 + consecutive - 1


@pytest.mark.parametrize("method", ["auto", "zscore"])
def test_training_forgets_older_history(method):
    wild, other = noisy(120), noisy(120)
    wild[20:60] = noisy(40, noise=0.6)
    ranges = [
        verdicts(values, method=method, window=100, training=timedelta(days=14)).lower[-1]
        for values in (wild, other)
    ]
    assert ranges[0] == pytest.approx(ranges[1])


def test_a_trusted_point_quiets_its_like_but_not_a_larger_fault():
    values = noisy(100)
    values[[60, 70, 80, 90]] = 700, 690, 300, 1400
    found = verdicts(values, given={"trusted": np.arange(100) == 60})
    assert found.flagged == [80, 90]


def test_trusted_zeros_become_normal():
    values = np.r_[noisy(60), [0] * 30]
    assert not verdicts(values, given={"trusted": np.isin(np.arange(90), range(60, 66))}).flagged


def test_distrusted_points_never_become_the_level():
    values = noisy(100)
    values[60:] /= 2
    found = verdicts(values, given={"distrusted": np.arange(100) >= 60})
    assert found.flagged == list(range(60, 100))
