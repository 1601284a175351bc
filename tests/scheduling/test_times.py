from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tidegauge import TidegaugeError
from tidegauge.scheduling import parse_schedule

NEW_YORK = "America/New_York"
# 1 May 2026 is a Friday. New York's clocks change at 02:00 on 8 March and 1 November.
CASES = [
    ("0 7 * * 0", "UTC", "05-01 00:00", ["05-03 07:00+00", "05-10 07:00+00"]),
    ("0 7 * * 7", "UTC", "05-01 00:00", ["05-03 07:00+00"]),
    ("0 7 * * 1-5", "UTC", "05-01 00:00", ["05-01 07:00+00", "05-04 07:00+00"]),
    (" 0  7 * * Mon-Fri", "UTC", "05-01 07:00", ["05-04 07:00+00"]),
    ("0 0 13 * fri", "UTC", "05-02 00:00", ["05-08 00:00+00", "05-13 00:00+00", "05-15 00:00+00"]),
    ("@daily", "Asia/Tokyo", "05-01 01:00", ["05-02 00:00+09"]),
    ("30 2 * * *", NEW_YORK, "03-07 12:00", ["03-08 03:00-04", "03-09 02:30-04"]),
    ("30 1 * * *", NEW_YORK, "10-31 12:00", ["11-01 01:30-04", "11-02 01:30-05"]),
    ("0 * * * *", NEW_YORK, "11-01 00:30", ["11-01 01:00-04", "11-01 01:00-05", "11-01 02:00-05"]),
    ("1h", NEW_YORK, "11-01 00:30", ["11-01 01:00-04", "11-01 01:00-05", "11-01 02:00-05"]),
    ("6h", NEW_YORK, "03-07 23:00", ["03-08 00:00-05", "03-08 06:00-04", "03-08 12:00-04"]),
    ("1d", NEW_YORK, "10-31 12:00", ["11-01 00:00-04", "11-02 00:00-05"]),
    ("1h", "Asia/Kolkata", "05-01 09:10", ["05-01 10:00+05:30"]),
    ("every 15 minutes", "UTC", "05-01 09:10", ["05-01 09:15+00", "05-01 09:30+00"]),
]


@pytest.mark.parametrize(("text", "zone", "start", "expected"), CASES)
def test_next_times(text, zone, start, expected):
    schedule = parse_schedule(text, zone)
    moment = datetime.fromisoformat(f"2026-{start}").replace(tzinfo=ZoneInfo(zone))
    for time in expected:
        moment = schedule.after(moment)
        assert moment == datetime.fromisoformat(f"2026-{time}")


@pytest.mark.parametrize("text", ["30 2 * * *", "15,45 1 * * *", "*/20 * * * *", "1h", "90m", "2h"])
@pytest.mark.parametrize("start", [datetime(2026, 3, 8), datetime(2026, 11, 1)])
def test_latest_and_next_enclose_each_moment_as_clocks_change(text, start):
    schedule = parse_schedule(text, NEW_YORK)
    for minutes in range(0, 720, 5):
        now = start.replace(tzinfo=UTC) + timedelta(minutes=minutes)
        latest = schedule.latest(now)
        assert latest <= now < schedule.after(now) == schedule.after(latest)
        assert schedule.after(latest - timedelta(seconds=1)) == latest


@pytest.mark.parametrize(
    ("text", "zone", "cause"),
    [
        ("0 25 * * *", "UTC", "bad hour"),
        ("0 0 31 2 *", "UTC", "bad day-of-month"),
        ("0 0 */31 2 1#5", "UTC", "never comes"),
        ("0 0 7 * * *", "UTC", "five fields"),
        ("soon", "UTC", "neither"),
        ("", "UTC", "neither"),
        ("0", "UTC", "a minute"),
        ("1h", "Mars/Olympus", "time zone"),
    ],
)
def test_bad_schedules_name_the_cause(text, zone, cause):
    with pytest.raises(TidegaugeError, match=cause):
        parse_schedule(text, zone)
