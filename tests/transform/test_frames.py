from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tidegauge import TidegaugeError, frames, outliers

DATA = {"n": [1, 2, 3], "^odd.*$": ["a", None, "c"]}
KINDS = [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.table, pa.record_batch]


@pytest.mark.parametrize("make", KINDS)
def test_a_frame_comes_back_as_its_own_kind(make):
    frame = frames.pinned(make(DATA))
    new = frames.to_polars(frame, ["n"]).select(n=pl.col("n") * 2, big=pl.col("n") > 1)
    result = frames.with_columns(frame, new, keep=new["big"])
    assert type(result) is type(frame)
    assert frames.to_polars(result).rows() == [(4, None, True), (6, "c", True)]
    assert frames.to_polars(frame).to_dict(as_series=False) == DATA


def test_only_frames_are_frames():
    assert not any(map(frames.is_frame, ["a.csv", None, DATA, pl.Series([1]), pd.Series([1])]))


@pytest.mark.parametrize("dtype", ["int16", "Int32", "float32", "Float64", "int64[pyarrow]"])
def test_pandas_keeps_its_index_and_types(dtype):
    frame = pd.DataFrame({0: [1, 2, 3]}, index=pd.Index([9, 9, 4], name="id")).astype(dtype)
    result = frames.with_columns(frame, frames.to_polars(frame, ["0"]))
    pd.testing.assert_frame_equal(result, frame)
    assert frames.to_polars(frame, ["id"])["id"].to_list() == [9, 9, 4]


@pytest.mark.parametrize("index", [None, pd.RangeIndex(5, 8), pd.Index(list("aab"), name="k")])
def test_pandas_rows_are_kept_as_pandas_would_keep_them(index):
    frame = pd.DataFrame({"text": ["a", None, "c"], "n": [1, 2, 3]}, index)
    frame = frame.assign(arrow=frame["n"].astype("int8[pyarrow]"), any=frame["text"].astype(object))
    keep = [False, True, True]
    result = frames.with_columns(frame, pl.DataFrame(), pl.Series(keep))
    pd.testing.assert_frame_equal(result, frame[keep])


@pytest.mark.parametrize(("action", "treated"), [("cap", 7.0), ("null", None)])
def test_pandas_floats_are_treated_in_a_copy(action, treated):
    def frame_of(last):
        return pd.DataFrame({"x": [1.0, 2, 3, 4, None, last]}, list("aabbcc"))

    result = outliers(frame := frame_of(99), "x", "iqr", action=action)
    pd.testing.assert_frame_equal(result, frame_of(treated))
    result.iloc[0, 0] = 0
    pd.testing.assert_frame_equal(frame, frame_of(99))


def test_pandas_integers_stay_exact_beside_nulls():
    result = frames.with_columns(
        pd.DataFrame({"n": [1, 2]}), pl.DataFrame({"n": [2**60 + 1, None]})
    )
    assert result["n"].tolist() == [2**60 + 1, pd.NA]


def test_pandas_decimals_stay_decimals():
    frame = pd.DataFrame({"d": [Decimal("1.50"), None]})
    pd.testing.assert_frame_equal(frames.with_columns(frame, frames.to_polars(frame)), frame)


def test_a_missing_column_names_the_nearest():
    with pytest.raises(TidegaugeError, match='Did you mean "amount"'):
        frames.to_polars(pl.DataFrame({"amount": [1]}), ["amuont"])


@pytest.mark.servers
def test_a_spark_frame_comes_back_with_its_types():
    from pyspark.sql import SparkSession

    is_ours = SparkSession.getActiveSession() is None
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    spark = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
    try:
        rows = [(f"{n:03}", Decimal(n), n) for n in [12, 14, 11, 15, 13, 12, 13, 14, 1, 100]]
        frame = spark.createDataFrame(rows, "id string, `a.b` decimal(9, 2), n int").repartition(3)
        result = outliers(frame, {"a.b": {"action": "cap"}, "n": {}}, "iqr")
        assert result.dtypes == [*frame.dtypes, ("n_anomaly", "boolean")]
        assert sorted(result.where("n_anomaly").collect()) == [
            ("001", 9, 1, True),
            ("100", 17, 100, True),
        ]
    finally:
        if is_ours:
            spark.stop()
