from datetime import datetime

import numpy as np
import pytest

from tests.detector.helpers import (
    DAY,
    HOUR,
    MONTH,
    WEEK,
    is_weekend,
    metric,
    noisy,
    starts,
    verdicts,
)
from tidegauge import TidegaugeError
from tidegauge.config.detection import Event, Period
from tidegauge.detector import holiday_mask, period_mask
from tidegauge.detector.calendar import A_DAY, A_MONTH


def days(first, last):
    return np.arange(first, np.datetime64(last) + A_DAY, dtype="datetime64[D]")


def named(times, found):
    return [str(times[place]) for place in found.flagged]


def test_a_weekday_at_the_weekend_level_and_the_reverse():
    values = noisy(70) * np.where(is_weekend(starts(70)), 0.4, 1)
    values[[58, 68]] = 400, 1000
    assert verdicts(values).flagged == [58, 68]


@pytest.mark.parametrize("step", [HOUR, 900])
def test_the_hour_of_the_week(step):
    times = starts(35 * DAY // step, step)
    hour = times.astype(int) % DAY / HOUR
    usual = (550 - 450 * np.cos(hour / 24 * 2 * np.pi)) * np.where(is_weekend(times), 0.5, 1)
    values = np.random.default_rng(0).poisson(usual)
    noon = (30 * DAY + 12 * HOUR) // step
    values[noon] /= 2
    assert [at for at in verdicts(values, step=step).flagged if at >= 8 * DAY // step] == [noon]


def test_hours_keep_their_place_when_clocks_go_back():
    times = starts(24 * 42, HOUR, "2025-09-22")
    times = np.sort(np.append(times, np.datetime64("2025-10-26T02")))
    values = np.where(times.astype(int) % DAY == 6 * HOUR, 5000, 100)
    assert not verdicts(values, times, step=HOUR).anomaly[24 * 8 :].any()


def test_counts_follow_a_bucket_s_real_length():
    exposure = np.r_[[1] * 30, 23 / 24, 1, 25 / 24]
    found = verdicts(2400 * exposure, calendar={"exposure": exposure}, sensitivity="high")
    assert not found.flagged
    assert found.expected[-3:] == pytest.approx([2300, 2400, 2500])


@pytest.mark.parametrize("first", ["2024-04-01", "2024-12-03"])
@pytest.mark.parametrize("shift", [1, 0], ids=["end", "start"])
def test_the_edge_of_the_month(first, shift):
    times = days(first, "2025-06-01")[: -shift or None]
    edge = (times + shift * A_DAY) == (times + shift * A_DAY).astype("datetime64[M]")
    values = noisy(len(times)) * np.where(edge, 5, 1)
    assert not verdicts(values, times).anomaly[np.flatnonzero(edge)[0] + 1 :].any()

    values[times == np.datetime64("2025-05-14")], values[-1] = 5000, 1000
    found = verdicts(values, times)
    assert named(times, found)[-2:] == ["2025-05-14", str(times[-1])]
    assert found.expected[-1] == pytest.approx(5000, rel=0.1)


def test_the_last_working_day_of_the_month():
    times = days("2024-04-01", "2025-06-10")
    ends = (times.astype("datetime64[M]") + A_MONTH).astype("datetime64[D]") - A_DAY
    closing = times == np.busday_offset(ends, 0, "backward")
    values = noisy(len(times)) * np.where(closing, 5, 1) * ~is_weekend(times)
    assert not verdicts(values, times).anomaly[70:].any()


def test_pay_day():
    times = days("2024-01-01", "2024-12-31")
    pay_day = (times - times.astype("datetime64[M]")).astype(int) == 14
    assert not verdicts(noisy(len(times)) * np.where(pay_day, 3, 1), times).anomaly[90:].any()


def test_month_end_by_the_hour():
    times = starts(24 * 150, HOUR, "2025-01-06")
    dates = times.astype("datetime64[D]") + A_DAY
    values = noisy(len(times)) * np.where(dates == dates.astype("datetime64[M]"), 5, 1)
    assert not verdicts(values, times, step=HOUR).anomaly[24 * 60 :].any()


def test_a_holiday_is_quiet_in_a_table_that_rests_at_weekends():
    times = days("2025-02-24", "2025-05-06")
    values = noisy(len(times)) * ~is_weekend(times)
    values[np.isin(times, np.array(["2025-05-01", "2025-05-06"], times.dtype))] = 0
    assert named(times, verdicts(values, times, calendar={"holidays": "DE"})) == ["2025-05-06"]
    assert named(times, verdicts(values, times)) == ["2025-05-01", "2025-05-06"]


def test_one_load_a_working_day_by_the_hour():
    times = starts(24 * 44, HOUR)
    values = noisy(len(times)) * ~is_weekend(times) * (times.astype(int) % DAY == 6 * HOUR)
    values[24 * 43 + 6] = 0
    assert [at for at in verdicts(values, step=HOUR).flagged if at > 24 * 8] == [24 * 43 + 6]


@pytest.mark.parametrize(("rows", "flagged"), [(450, 0), (1500, 0), (0, 1)])
def test_a_holiday_in_a_table_that_never_rests(rows, flagged):
    times = days("2025-02-24", "2025-05-01")
    values = [*noisy(len(times) - 1), rows]
    assert len(verdicts(values, times, calendar={"holidays": "DE"}).flagged) == flagged


def test_a_holiday_does_not_excuse_nulls():
    times = days("2025-02-24", "2025-05-01")
    rates = [0.01] * (len(times) - 1) + [0.4]
    assert metric(rates, "rate", 1000, times=times, calendar={"holidays": "DE"}).anomaly[-1]


@pytest.mark.parametrize("method", ["auto", "mad"])
def test_an_event_is_neither_flagged_nor_learned_but_an_outage_shows(method):
    values, events = noisy(80), np.isin(np.arange(80), range(60, 72))
    values[events] *= 6
    values[[66, 72]] = 0, 6000
    found = verdicts(values, calendar={"events": events}, method=method)
    assert found.flagged == [66, 72]
    assert found.expected[73] == pytest.approx(1000, rel=0.05)


def test_an_excluded_period_is_not_judged():
    values, excluded = noisy(80), np.isin(np.arange(80), range(60, 72))
    values[excluded] = 0
    found = verdicts(values, calendar={"excluded": excluded})
    assert not found.flagged
    assert not found.judged[excluded].any()


def test_months_learn_the_year():
    times = np.arange("2020-01", "2025-01", dtype="datetime64[M]")
    values = noisy(60) * np.where(np.arange(60) % 12 == 11, 2, 1)
    values[-1] = 1000
    assert verdicts(values, times, step=MONTH).flagged == [11, 59]


@pytest.mark.parametrize("step", [7, 60, 6 * HOUR, 2 * DAY, WEEK, 91 * DAY])
def test_any_step(step):
    assert verdicts([*noisy(40), 400], step=step).flagged == [40]


def test_regional_holidays():
    epiphany = days("2025-01-06", "2025-01-07")
    assert holiday_mask(epiphany, "de-by").tolist() == [True, False]
    assert not holiday_mask(epiphany, "DE").any()
    with pytest.raises(TidegaugeError, match="country code"):
        holiday_mask(epiphany, "Germany-Atlantis")


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        (Period(start="2025-02-27", end="2025-02-28"), ["02-27", "02-28"]),
        (Period(start=datetime(2025, 2, 27, 23, 30)), ["02-27"]),
        (Event(start="2020-12-31", end="2021-01-01", repeat="yearly"), ["01-01"]),
        (Event(start="2026-01-31", repeat="monthly"), ["01-31", "02-28"]),
        (Event(start="2024-02-29", repeat="yearly"), ["02-28"]),
    ],
)
def test_periods(period, expected):
    times = days("2025-01-01", "2025-03-05")
    assert [str(day)[5:] for day in times[period_mask(times, DAY, [period])]] == expected


def test_a_weekly_event_by_the_hour():
    backup = Event(start=datetime(2024, 1, 7, 2), end=datetime(2024, 1, 7, 3, 30), repeat="weekly")
    sundays = period_mask(starts(24 * 14, HOUR), HOUR, [backup])
    assert np.flatnonzero(sundays).tolist() == [146, 147, 314, 315]
