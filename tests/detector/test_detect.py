"""`tidegauge.detect` and its command."""

import io
import json
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tidegauge
from tests.detector.helpers import noisy
from tidegauge import TidegaugeError, frames
from tidegauge.cli import main

ADDED = ["expected", "lower", "upper", "score", "is_anomaly", "shape"]


def daily(length=60, first=date(2025, 3, 3), seed=0):
    """It ends in a drop."""
    days = pl.date_range(first, first + timedelta(length - 1), eager=True)
    return pl.DataFrame({"ts": days, "value": [*noisy(length - 1, seed=seed), 450.0]})


def flagged(frame, **options):
    return tidegauge.detect(frame, **options)["is_anomaly"].arg_true().to_list()


def test_rows_come_back_in_their_order_with_their_verdicts():
    frame = daily().with_columns(note=pl.lit("kept")).sample(fraction=1, shuffle=True, seed=0)
    result = tidegauge.detect(frame, time="ts", value="value")
    assert_frame_equal(result.drop(ADDED), frame)
    (odd,) = result.filter("is_anomaly").to_dicts()
    assert (odd["value"], odd["shape"]) == (450, "drop")
    assert result.sort("ts")["score"].is_null().to_list() == [True] * 7 + [False] * 53


@pytest.mark.parametrize("convert", ["to_pandas", "to_arrow", "lazy"])
def test_the_same_kind_of_frame_comes_back(convert):
    frame = getattr(daily(), convert)()
    result = tidegauge.detect(frame)
    assert type(result) is type(frame)
    assert frames.to_polars(result)["is_anomaly"].arg_true().to_list() == [59]


def test_each_of_many_series_is_judged_as_if_alone():
    hours = pl.datetime_range(datetime(2025, 3, 1), datetime(2025, 3, 9), "1h", eager=True)
    parts = {
        None: daily(),
        "late": daily(50, date(2025, 3, 12), 1),
        "gappy": daily(90, seed=2).filter(pl.col("ts").dt.weekday() < 6),
        "old": daily(60, date(1999, 1, 1), 3),
        "single": daily(1),
        "hourly": pl.DataFrame({"ts": hours, "value": noisy(len(hours)) / 7}),
    }
    parts = [
        part.with_columns(pl.col("ts").cast(pl.Datetime), shop=pl.lit(name, pl.String))
        for name, part in parts.items()
    ]
    together = tidegauge.detect(pl.concat(parts).sort("ts"), by="shop")
    alone = pl.concat([tidegauge.detect(part) for part in parts])
    assert_frame_equal(
        together.sort("shop", "ts"), alone.sort("shop", "ts"), rel_tol=1e-4, abs_tol=1e-4
    )


def test_a_missing_day_is_unknown_and_weekdays_keep_their_place():
    frame = daily(90).with_columns(pl.col("value") * (1 + (pl.col("ts").dt.weekday() == 1) * 2))
    frame = frame.filter(~pl.int_range(90).is_in([30, 31, 45, 60]))
    assert [at for at in flagged(frame) if at > 7] == [85]


def test_unknown_values_and_times_are_not_judged():
    frame = daily()
    frame[20, "value"], frame[21, "value"], frame[22, "value"] = None, np.nan, np.inf
    frame[23, "ts"] = None
    result = tidegauge.detect(frame)
    assert result["score"][20:24].is_null().all()
    assert result["is_anomaly"].arg_true().to_list() == [59]


@pytest.mark.parametrize(
    "spelling",
    [
        pl.col("ts").cast(pl.String),
        pl.col("ts").dt.to_string("%Y-%m-%dT06:00:00+02:00"),
        pl.col("ts").dt.to_string("%Y%m%d").cast(int),
        pl.col("ts").dt.epoch("s"),
        pl.col("ts").dt.epoch("ms"),
        pl.col("ts").cast(pl.Datetime("ns")).dt.replace_time_zone("Europe/Berlin"),
        pl.col("ts").cast(pl.Datetime) + pl.duration(seconds=pl.int_range(60).hash(0) % 3000),
        pl.lit(date(2019, 1, 31)).dt.offset_by(pl.format("{}mo", pl.int_range(60))),
        pl.lit(datetime(2025, 3, 3)) + pl.duration(milliseconds=pl.int_range(60) * 10),
        pl.lit(datetime(2025, 3, 3))
        + pl.duration(hours=(pl.int_range(60).hash(0) % 90 + 1).cum_sum()),
        pl.int_range(60),
    ],
    ids=range(11),
)
def test_times_of_any_spelling_and_spacing(spelling):
    assert flagged(daily().with_columns(ts=spelling)) == [59]


def test_zoned_hours_across_a_clock_change():
    first, last = datetime(2025, 9, 22), datetime(2025, 11, 3)
    hours = pl.datetime_range(first, last, "1h", time_zone="Europe/Berlin", eager=True)
    frame = pl.DataFrame({"ts": hours, "value": 100 + (hours.dt.hour() == 6).cast(int) * 4900})
    assert all(at < 24 * 8 for at in flagged(frame))


def test_settings_reach_the_detector():
    frame = daily()
    assert flagged(frame, events=[{"from": "2025-05-01"}]) == []
    assert flagged(frame, exclude=[{"from": "2025-04-20", "to": "2025-05-05"}]) == []
    assert flagged(frame, holidays="DE") == []
    assert flagged(frame, min_change="60%") == []
    assert flagged(frame, method="change", window=7) == [59]


def test_an_empty_frame_and_an_earlier_result():
    assert tidegauge.detect(daily().clear()).columns == ["ts", "value", *ADDED]
    result = tidegauge.detect(daily())
    assert_frame_equal(tidegauge.detect(result), result)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"ts": date(2025, 1, 1)}, {}, "2025-01-01 occurs more than once"),
        ({}, {"value": "vaule"}, 'Did you mean "value"'),
        ({}, {"by": "shop"}, 'no column "shop"'),
        ({}, {"by": "ts", "time": "ts"}, "different columns"),
        ({"value": pl.lit("many")}, {}, 'text such as "many"'),
        ({"ts": pl.lit("01/02/2025")}, {}, "does not hold times"),
        ({"score": 1}, {}, 'overwrite the column "score"'),
        ({"ts": pl.int_range(60)}, {"holidays": "US"}, "need dates"),
        ({}, {"holidays": "XX"}, "no holiday calendar"),
        ({}, {"method": "magic"}, "method"),
        ({}, {"windw": 7}, "window"),
        ({}, {"min_history": 2}, "at least 3"),
        ({}, {"unit": "rate"}, "between 0 and 1"),
        ({}, {"method": "percentile", "threshold": 50}, "percentile"),
        ({}, {"events": [{"from": "2025-02-02", "to": "2025-02-01"}]}, "before it starts"),
    ],
)
def test_mistakes_are_named(change, options, message):
    with pytest.raises(TidegaugeError, match=message):
        tidegauge.detect(daily().with_columns(**change), **options)


@pytest.fixture
def shops(tmp_path):
    north, south = daily(), daily(seed=1).head(59)
    frame = pl.concat(
        [north.with_columns(shop=pl.lit("north")), south.with_columns(shop=pl.lit("south"))]
    )
    frame.write_csv(tmp_path / "shops.csv")
    return ["detect", str(tmp_path / "shops.csv"), "--by", "shop"]


def test_the_command_says_what_and_when(shops, capsys):
    assert main(shops) == 1
    printed = capsys.readouterr().out
    assert "shop = north" in printed
    assert "south" not in printed
    assert "Thu 2025-05-01: 450, 55% below the expected" in printed
    assert "1 anomaly in 105 judged points of 2 series" in printed
    assert main([*shops, "--fail-on", "never"]) == 0
    assert main([*shops, "--event", "2025-04-30..2025-05-02"]) == 0


def test_too_short_a_series_is_no_pass(shops, capsys):
    assert main([*shops, "--min-history", "100"]) == 0
    assert "Learning" in capsys.readouterr().out


def test_json_and_csv(shops, capsys):
    main([*shops, "--format", "json"])
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (result["status"], result["anomalies"], len(result["rows"])) == ("fail", 1, 119)
    main([*shops, "--format", "csv"])
    rows = pl.read_csv(io.StringIO(capsys.readouterr().out))
    assert rows.filter("is_anomaly").select("ts", "shop").rows() == [("2025-05-01", "north")]


def test_the_chart_has_a_panel_for_each_series(shops, tmp_path):
    main([*shops, "--chart", str(tmp_path / "shops.svg")])
    chart = (tmp_path / "shops.svg").read_text()
    assert chart.index("shop = north") < chart.index("shop = south")


def test_names_match_in_any_letter_case():
    assert flagged(daily().with_columns(Shop=1), time="TS", value="Value", by="shop") == [59]
