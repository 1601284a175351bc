import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.transform import reference
from tidegauge import outliers
from tidegauge.transform import learn

METHODS = {"zscore": 2.0, "iqr": 1.5, "percentile": 5, "mad": 3.5}
VALUES = st.one_of(
    st.integers(-3, 3).map(float),
    st.just(0.1),
    st.floats(-1e6, 1e6).map(lambda value: round(value, 6)),
    st.sampled_from([None, math.nan, math.inf, -math.inf, 1e12]),
)
every_method = pytest.mark.parametrize("method", METHODS)


def shapes(rows):
    random = np.random.default_rng(rows)
    gaps = random.normal(size=rows)
    gaps[random.random(rows) < 0.3] = np.nan
    gaps[rows // 3 : rows // 3 + 150] = np.nan
    gaps[::97] = np.inf
    return {
        "skewed": random.lognormal(size=rows),
        "gaps": gaps,
        "ties": random.poisson(3, rows).astype(float),
        "mostly zero": np.where(random.random(rows) < 0.85, 0, random.uniform(5, 20, rows)),
        "rising": np.cumsum(random.normal(0.3, 1, rows)),
        "spikes far from zero": 1e9
        + random.normal(size=rows)
        + 1e15 * (np.arange(rows) % 211 == 0),
    }


def compare(values, method, window=None, groups=None, order=None):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=pl.Float64), "g": groups, "t": order})
    options = {"window": window, "by": groups and "g", "order_by": order and "t"}
    result = outliers(frame, "x", method, METHODS[method], scores=True, **options)
    expected = reference.bounds_of_rows(values, method, METHODS[method], window, groups, order)
    rows = result.select("x", "x_anomaly", "x_lower", "x_upper").rows()
    for (value, flag, *found), (lower, upper) in zip(rows, expected, strict=True):
        if lower is None:
            assert found == [None, None]
        else:
            assert found == pytest.approx([lower, upper], rel=1e-14, abs=(upper - lower) * 1e-9)
        assert flag == reference.is_outlier(value, *found)
    quick = outliers(frame, "x", method, METHODS[method], **options)
    assert quick["x_anomaly"].equals(result["x_anomaly"])


@every_method
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(st.tuples(VALUES, st.sampled_from(["a", "b", None]), st.integers(0, 9))),
    window=st.none() | st.integers(2, 6),
    grouped=st.booleans(),
    ordered=st.booleans(),
)
def test_small_inputs_match_the_reference(method, rows, window, grouped, ordered):
    values, groups, order = ([row[i] for row in rows] for i in range(3))
    groups, order = groups if grouped and rows else None, order if ordered and rows else None
    compare(values, method, window, groups, order if window else None)


@every_method
@pytest.mark.parametrize("shape", shapes(1))
@pytest.mark.parametrize("window", [12, 70])
def test_windows_match_the_reference(method, shape, window):
    compare(shapes(500)[shape].tolist(), method, window)


@every_method
@pytest.mark.parametrize("shape", shapes(1))
def test_screening_long_windows_misses_nothing(method, shape):
    frame = pl.DataFrame({"x": shapes(5000)[shape]})
    quick, full = (outliers(frame, "x", method, None, 400, "cap", scores=s) for s in (False, True))
    assert quick["x"].equals(full["x"])


@every_method
def test_windows_run_on_across_pieces(method):
    frame = pl.DataFrame({"x": shapes(70_000)["skewed"]})
    whole, tail = (outliers(part, "x", method, window=60) for part in (frame, frame[60_000:]))
    assert whole[60_060:].equals(tail[60:])


@every_method
@pytest.mark.parametrize("shape", shapes(1))
def test_long_columns_agree_with_one_sorted_group(method, shape):
    frame = pl.DataFrame({"x": shapes(140_000)[shape], "g": 1})
    whole, group = (learn(frame, "x", method=method, by=by).to_frame() for by in (None, "g"))
    assert whole["lower", "upper"].row(0) == pytest.approx(group["lower", "upper"].row(0), rel=1e-9)


def test_the_modified_z_score_of_the_worked_example():
    frame = pl.DataFrame({"x": [12, 14, 11, 15, 13, 12, 13, 14, 11, 1000]})
    result = outliers(frame, ["x"], "mad", scores=True)
    assert result["x_score"][-1] == pytest.approx(665.7, abs=0.05)
    assert result["x_anomaly"].to_list() == [False] * 9 + [True]


@pytest.mark.parametrize("method", ["mad", "iqr"])
@pytest.mark.parametrize("zeros", [100, 300, 2000])
def test_a_discount_that_is_mostly_zero_keeps_its_ordinary_values(method, zeros):
    ordinary = [0] * zeros + [5, 10, 15, 20] * 8
    kept = outliers(pl.DataFrame({"x": [*ordinary, 500]}), "x", method, action="remove")
    assert kept["x"].to_list() == ordinary


@pytest.mark.parametrize("method", ["zscore", "mad", "iqr"])
@pytest.mark.parametrize("odd", [7.0, 1.7e308])
def test_one_odd_value_among_equal_ones_is_found(method, odd):
    result = outliers(pl.DataFrame({"x": [0.1] * 50 + [odd]}), "x", method)
    assert result["x_anomaly"].arg_true().to_list() == [50]
