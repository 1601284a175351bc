"""What the default method flags, and what it lets be."""

import numpy as np
import pytest

from tests.detector.helpers import DAY, HOUR, is_weekend, metric, noisy, starts, verdicts
from tidegauge.detector import Calendar, Tuning, judge


@pytest.mark.parametrize(
    ("last", "shapes"), [(450, ["drop"]), (0, ["drop"]), (2000, ["spike"]), (1060, [])]
)
def test_one_bad_day(last, shapes):
    found = verdicts([*noisy(70), last])
    assert found.shapes == shapes
    assert found.expected[-1] == pytest.approx(1000, rel=0.03)
    assert 800 < found.lower[-1] < 900 < 1100 < found.upper[-1] < 1200


def test_an_earlier_outage_does_not_hide_the_next():
    values = noisy(70)
    values[[61, 62, 63, 64, 69]] = 200
    found = verdicts(values)
    assert found.flagged == [61, 62, 63, 64, 69]
    assert found.expected[-1] == pytest.approx(1000, rel=0.05)


@pytest.mark.parametrize("length", [14, 21, 60])
def test_a_spike_a_week_ago_neither_hides_an_outage_nor_echoes(length):
    values = noisy(length)
    values[-8] *= 10
    assert not verdicts(values).anomaly[-7:].any()
    values[-1] = 0
    found = verdicts(values)
    assert found.anomaly[-1]
    assert found.expected[-1] == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(("last", "flagged"), [(100, 0), (101, 0), (1000, 1), (70, 1)])
def test_a_constant_count(last, flagged):
    assert len(verdicts([100] * 30 + [last]).flagged) == flagged


@pytest.mark.parametrize(
    ("nulls", "rows", "flagged"),
    [(2, 1000, 0), (250, 1000, 1), (20_000, 10**6, 1), (50, 10**6, 0), (2, 40, 0), (8, 40, 1)],
)
def test_a_column_that_was_never_null(nulls, rows, flagged):
    assert len(metric([0] * 69 + [nulls / rows], "rate", rows).flagged) == flagged


def test_a_rounding_error_is_no_change():
    assert not metric([7.3] * 69 + [7.300000000000001], "amount", 1000).flagged


@pytest.mark.parametrize("level", [5e-9, 5e13, 5e26, 1e290, -5e13])
def test_any_magnitude(level):
    values = noisy(70) / 1000 * level
    values[-1] *= 100
    found = metric(values, "amount", 1000)
    assert found.flagged == [69]
    assert found.expected[-1] == pytest.approx(level, rel=0.05)
    assert np.isfinite([found.lower[-1], found.upper[-1], found.score[-1]]).all()


def test_a_large_steady_table():
    random = np.random.default_rng(0)
    assert metric([*random.normal(50, 0.2, 60), 60], "amount", 10**4).flagged == [60]
    assert metric([*random.binomial(10**4, 0.4, 60) / 10**4, 0.15], "rate", 10**4).flagged == [60]
    assert metric([*random.lognormal(3, 1, (60, 500)).max(1), 5e8], "amount").flagged == [60]


def test_a_thin_bucket_may_stray_further():
    rates = [*np.random.default_rng(0).binomial(2000, 0.2, 60) / 2000, 0.4]
    assert metric(rates, "rate", 2000).flagged == [60]
    assert not metric(rates, "rate", [2000] * 60 + [20]).flagged


def test_a_series_around_zero():
    values = np.random.default_rng(0).normal(0, 5, 120)
    values[[80, 100]] = 50, -50
    found = verdicts(values, unit="amount")
    assert (found.flagged, found.shapes) == ([80, 100], ["spike", "drop"])


def test_a_lag_in_seconds():
    assert verdicts([*noisy(40, 60), 3000], unit="seconds").flagged == [40]


@pytest.mark.parametrize("level", [3, 1000])
def test_zero_rows_never_become_normal(level):
    found = verdicts([*np.random.default_rng(0).poisson(level, 60), *[0] * 120])
    assert found.anomaly[68:].all()
    assert set(found.shapes) == {"drop"}


def test_hours_of_silence_never_become_normal():
    values = noisy(24 * 50, 100, 0.2)
    values[24 * 30 :] = 0
    assert verdicts(values, step=HOUR).anomaly[24 * 30 :].all()


def test_an_all_null_column_never_becomes_normal():
    assert metric([0.01] * 40 + [1] * 100, "rate", 1000).anomaly[40:].all()


def test_a_count_of_nulls_may_settle_at_zero():
    assert not metric([*noisy(40, 300), *[0] * 30], "count", 1000).anomaly[50:].any()


def test_an_outage_shows_in_a_wild_series():
    values = np.round(np.random.default_rng(0).lognormal(6, 0.7, 90))
    assert verdicts([*values, 0]).anomaly[-1]


def test_a_shift_is_flagged_then_followed_and_its_end_is_quiet():
    values = noisy(120)
    values[60:80] *= 0.5
    found = verdicts(values)
    assert found.flagged == [60, 61, 62, 63]
    assert found.shapes == ["drop", "drop", "level shift", "level shift"]
    assert found.displaced.tolist() == [0] * 64 + [-1] * 16 + [0] * 40
    assert found.expected[75] == pytest.approx(500, rel=0.05)


def test_a_shift_in_nulls_is_remembered_for_months():
    rates = np.random.default_rng(0).binomial(1000, [0.01] * 40 + [0.3] * 100 + [0.01] * 20) / 1000
    found = metric(rates, "rate", 1000)
    assert found.flagged == [40, 41, 42, 43]
    assert found.displaced.tolist() == [0] * 44 + [1] * 96 + [0] * 20


def test_a_half_load_shows_once_a_doubled_volume_has_settled():
    values = noisy(120)
    values[50:-1] *= 2
    assert verdicts(values).flagged == [50, 51, 52, 53, 119]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("history", [30, 49, 150])
def test_a_loss_of_one_percent_a_day_is_found_within_three_weeks(history, seed):
    values = noisy(history + 21, 10_000, seed=seed) * np.r_[[1] * history, 0.99 ** np.arange(1, 22)]
    values[is_weekend(starts(len(values)))] *= 0.6
    found = verdicts(values.round())
    assert found.flagged[0] > history
    assert (found.flagged[-1], found.shapes[-1]) == (history + 20, "drift")


def test_a_drift_that_goes_on_stays_displaced():
    found = verdicts((noisy(150, 10_000) * np.r_[[1] * 90, 0.99 ** np.arange(60)]).round())
    assert (found.displaced[112:] == -1).all()


def test_a_creeping_null_rate():
    chance = np.r_[[0.01] * 60, np.linspace(0.01, 0.08, 21)]
    found = metric(np.random.default_rng(0).binomial(10**4, chance) / 10**4, "rate", 10**4)
    assert found.flagged[0] > 60
    assert found.shapes[-1] == "drift"


@pytest.mark.parametrize("growth", [1.02, 1.005, 0.995])
def test_a_steady_trend_is_followed(growth):
    truth = 1000 * growth ** np.arange(180)
    values = (noisy(180) / 1000 * truth).round()
    values[-1] *= 0.7
    found = verdicts(values)
    assert found.flagged == [179]
    assert found.expected[-1] == pytest.approx(truth[-1], rel=0.04)


def test_gross_faults_are_caught_from_seven_buckets():
    found = verdicts([*noisy(7), 450])
    assert found.judged.tolist() == [False] * 7 + [True]
    assert found.flagged == [7]
    assert np.isnan(found.expected[:7]).all()


def test_min_history():
    assert verdicts([*noisy(3), 100], min_history=3).flagged == [3]
    assert not verdicts([*noisy(14), 100], min_history=100).judged.any()


def test_buckets_before_the_first_row_are_no_history():
    assert verdicts([np.nan] * 30 + [*noisy(8)]).judged.tolist() == [False] * 37 + [True]


def test_a_hundred_steady_tables_are_quiet():
    random, tables, days = np.random.default_rng(0), 100, 100
    calendar = Calendar.of(starts(days), DAY)
    sizes = 10 ** random.uniform(2, 5, (tables, 1))
    rows = random.poisson(sizes * np.where(is_weekend(calendar.starts), 0.6, 1))
    behind = np.repeat(rows, 20, axis=0)
    rates = random.binomial(behind, 10 ** random.uniform(-4, 0, (len(behind), 1))) / behind
    means = random.normal(random.uniform(-20, 100, (len(behind), 1)), 30 / np.sqrt(behind))
    alarms = [
        judge(rows, calendar, Tuning(), unit="count").anomaly,
        judge(rates, calendar, Tuning(), unit="rate", rows=behind, crowded=True).anomaly,
        judge(means, calendar, Tuning(), unit="amount", rows=behind, crowded=True).anomaly,
    ]
    assert sum(alarm[:, -30:].sum() for alarm in alarms) <= 1


def test_a_null_rate_that_climbs_from_nothing_never_looks_recovered():
    chance = np.r_[[0] * 9, 0.004 * np.arange(1, 22)]
    found = metric(np.random.default_rng(0).binomial(20_000, chance) / 20_000, "rate", 20_000)
    assert found.flagged[0] < 14
    assert (found.anomaly | (found.displaced > 0))[found.flagged[0] :].all()


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_rate_near_its_end_is_judged_by_its_record(mirrored):
    rates = np.r_[np.random.default_rng(0).binomial(200, 0.01, 30) / 200, 0.13]
    assert metric(abs(mirrored - rates), "rate", 200).flagged == [30]


def test_an_outage_shows_just_after_a_shift():
    values = noisy(70)
    values[60:] *= 0.1
    values[66] = 0
    assert verdicts(values).flagged == [60, 61, 62, 63, 66]


def test_a_day_that_is_always_empty():
    values = np.random.default_rng(0).lognormal(7, 0.4, 200).round() * (np.arange(200) % 7 != 5)
    found = verdicts(values)
    assert not found.anomaly[12::7].any()
    assert (found.expected[12::7] == 0).all()


@pytest.mark.parametrize("sensitivity", ["medium", "high"])
def test_chance_can_empty_a_small_count_or_rate(sensitivity):
    few = np.random.default_rng(0).poisson(2.5, 300)
    assert not verdicts(few, sensitivity=sensitivity).anomaly[few == 0].any()
    assert not metric(few / 1000, "rate", 1000, sensitivity=sensitivity).flagged
