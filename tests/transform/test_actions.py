import json
import math
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from tidegauge import TidegaugeError, frames, outliers
from tidegauge.transform import Bounds, learn, split, summarize

# The quartiles are 12 and 14, so the bounds of `iqr` are 9 and 17; with 1.3, 9.4 and 16.6.
AMOUNTS = [12, 14, 11, 15, 13, 12, 13, 14, 1, 100]
ORDERS = {"id": [f"{n:03}" for n in range(10)], "amount": AMOUNTS}
EXPECTED = {
    "remove": AMOUNTS[:8],
    "cap": [*AMOUNTS[:8], 9, 17],
    "null": [*AMOUNTS[:8], None, None],
    "replace": [*AMOUNTS[:8], None, None],
    "flag": AMOUNTS,
}


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table])
@pytest.mark.parametrize("action", EXPECTED)
def test_each_action_on_each_kind_of_frame(make, action):
    frame = make(ORDERS)
    result = outliers(frame, ["amount"], "iqr", action=action)
    assert type(result) is type(frame)
    found = frames.to_polars(result)
    assert found["amount"].to_list() == EXPECTED[action]
    assert found["amount"].dtype == pl.Int64
    assert found["id"].to_list() == ORDERS["id"][: len(found)]
    assert found.columns == ["id", "amount", *["amount_anomaly"] * (action == "flag")]
    assert frames.to_polars(frame).to_dict(as_series=False) == ORDERS


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        (pl.UInt8, 10, 16),
        (pl.Int128, 10, 16),
        (pl.Decimal(9, 2), Decimal("9.34"), Decimal("16.66")),
        (pl.Float64, pytest.approx(9.334), pytest.approx(16.666)),
        (pl.Float32, pytest.approx(9.334), pytest.approx(16.666)),
    ],
)
@pytest.mark.parametrize("gap", [[], [None]])
def test_capping_keeps_the_type_and_stays_within_the_bounds(dtype, low, high, gap):
    frame = pl.DataFrame({"x": [*gap, *AMOUNTS]}).cast(dtype)
    result = outliers(frame, "x", "iqr", 1.333, action="cap", scores=True)
    assert result["x"].dtype == dtype
    assert result["x"][-2:].to_list() == [low, high]
    assert result["x"].cast(pl.Float64).is_between(result["x_lower"], result["x_upper"]).all()


def test_capping_leaves_large_integers_exact():
    values = [2**60 + 1001 * n for n in range(20)]
    result = outliers(pl.DataFrame({"x": [*values, 1]}), "x", "mad", action="cap")
    assert result["x"][:20].to_list() == values


def test_nulls_and_nan_are_left_alone_and_infinities_are_outliers():
    frame = pl.DataFrame({"x": [*map(float, AMOUNTS[:8]), None, math.nan, math.inf, -math.inf]})
    assert outliers(frame, "x")["x_anomaly"].to_list() == [False] * 10 + [True] * 2
    assert_frame_equal(outliers(frame, "x", action="remove"), frame[:10])
    capped = outliers(frame, "x", "percentile", (0, 100), action="cap")["x"]
    assert capped[8:].equals(pl.Series([None, math.nan, 15, 11]))


@pytest.mark.parametrize("action", EXPECTED)
def test_pandas_keeps_its_index_and_other_columns(action):
    index = pd.MultiIndex.from_arrays([list("aabbccddee"), [0] * 10], names=["shop", None])
    others = {"mixed": [1, "a"] * 5, "kind": pd.Categorical(["x"] * 10), 7: pd.Period("2026-01")}
    frame = pd.DataFrame({"amount": np.array(AMOUNTS, "float32"), **others}, index=index)
    result = outliers(frame, "amount", "iqr", action=action)
    pd.testing.assert_frame_equal(result[list(others)], frame[list(others)][: len(result)])
    assert result["amount"].dtype == "float32"


def test_columns_have_their_own_settings_and_see_the_same_rows():
    frame = pl.DataFrame({"a": AMOUNTS, "b": AMOUNTS[::-1], "c": AMOUNTS})
    columns = {"a": {"action": "remove"}, "b": {"action": "cap"}, "c": {"method": "zscore"}}
    result = outliers(frame, columns, "iqr", 1.0)
    assert result["b"].to_list() == [16, 10, 14, 13, 12, 13, 15, 11]
    assert not result["c_anomaly"].any()


@pytest.mark.parametrize("action", ["flag", "remove", "cap", "null"])
@pytest.mark.parametrize("options", [{}, {"by": "id"}, {"window": 3, "by": "id"}])
@pytest.mark.parametrize("values", [[], [None, None], [5]])
def test_too_little_data_changes_nothing(action, options, values):
    frame = pl.DataFrame({"x": values, "id": ["a"] * len(values)})
    assert_frame_equal(outliers(frame, "x", "mad", action=action, **options)["x", "id"], frame)


def test_clean_and_review_add_up_to_the_input():
    frame = pd.DataFrame(ORDERS, index=range(100, 110))
    clean, review = split(frame, "amount", method="iqr")
    assert review["amount_anomaly"].tolist() == [True, True]
    pd.testing.assert_frame_equal(pd.concat([clean, review[list(ORDERS)]]), frame)


@pytest.mark.parametrize(
    "keys", [(1, 2, 3), (10**15, None, 5), ("a", None, "c"), (date(2026, 1, 1), date.max, None)]
)
def test_saved_bounds_judge_later_batches_by_group(tmp_path, keys):
    small, large, new = keys
    history = pl.DataFrame(
        {"shop": [small] * 10 + [large] * 10, "x": AMOUNTS + [n * 10 for n in AMOUNTS]}
    )
    learn(history, "x", method="iqr", by="shop").save(tmp_path / "bounds.json")
    batch = pl.DataFrame({"shop": [large, small, new, small], "x": [130, 130, 130, 9]})
    capped = outliers(batch, bounds=tmp_path / "bounds.json", action="cap")
    assert capped["x"].to_list() == [130, 17, 130, 9]
    assert summarize(batch, bounds=Bounds.load(tmp_path / "bounds.json")).columns["x"].unjudged == 1


def test_a_group_is_the_same_whichever_type_holds_its_key():
    bounds = learn(pl.DataFrame({"shop": 70, "x": AMOUNTS}), "x", method="iqr", by="shop")
    for shop in (70.0, "70", Decimal("70.00")):
        assert outliers(pl.DataFrame({"shop": [shop], "x": [99]}), bounds=bounds)["x_anomaly"][0]


def test_the_summary_counts_and_shows_the_bounds():
    summary = summarize(pl.DataFrame({"x": [*AMOUNTS, None]}), "x", method="iqr")
    (column,) = json.loads(json.dumps(summary.to_dict()))["columns"]
    assert [column[k] for k in ("outliers", "missing", "lower", "upper")] == [2, 1, 9, 17]
    assert (sum(column["histogram"]["inliers"]), sum(column["histogram"]["outliers"])) == (8, 2)
    assert "lower bound 9.00" in str(summary)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"columns": "id"}, "holds text"),
        ({"columns": "amuont"}, 'Did you mean "amount"'),
        ({"columns": None}, "Name the columns"),
        ({"columns": "taken"}, 'Cannot add "taken_anomaly"'),
        ({"columns": {"amount": {"treshold": 2}}}, 'Did you mean "threshold"'),
        ({"method": "zcore"}, 'Did you mean "zscore"'),
        ({"action": "drop"}, "not an action"),
        *[
            ({"threshold": bad}, "above 0")
            for bad in (0, -1, math.nan, math.inf, "3", True, (1, 2))
        ],
        *[
            ({"method": "percentile", "threshold": bad}, "from 0 to 100")
            for bad in ((0.01, 0.99), 50, 101, (99, 1), (-1, 50))
        ],
        *[({"window": bad}, "whole number of rows") for bad in (0, 1, 2.5, "7d")],
        ({"order_by": "id"}, "Give `window`"),
        ({"bounds": __file__}, "does not hold saved bounds"),
        ({"bounds": learn(pl.DataFrame(ORDERS), "amount"), "threshold": 9}, "Saved bounds fix"),
    ],
)
def test_mistakes_are_named(arguments, message):
    frame = pl.DataFrame(ORDERS | {"taken": 1, "taken_anomaly": False})
    with pytest.raises(TidegaugeError, match=message):
        outliers(frame, **{"columns": "amount"} | arguments)
