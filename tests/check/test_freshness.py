from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.tables import DAY, NOW, YESTERDAY, check, filled, found, load, lose, on, orders, times

HOUR = timedelta(hours=1)
STALE = ("freshness", None, "freshness")


def loads(moments, rows=40):
    return pl.DataFrame(
        {"ts": np.repeat(np.array(moments, "datetime64[us]"), rows)}
    ).with_row_index("id")


def test_an_earlier_outage_does_not_excuse_the_next():
    hourly = [NOW - hours * HOUR for hours in range(9, 70 * 24)]
    outage = [t for t in hourly if not datetime(2025, 6, 10, 2) <= t < datetime(2025, 6, 10, 22)]
    limits = [
        next(f.upper for f in check(loads(m)).findings if f.kind == "freshness")
        for m in (hourly, outage)
    ]
    assert limits[0] == limits[1] < 9 * 3600


def weekday_loads(until):
    days = (datetime(2025, 2, 3, 6) + n * DAY for n in range(120))
    return loads(
        [t for t in days if t.weekday() < 5 and t.date() != date(2025, 5, 1) and t <= until], 500
    )


@pytest.mark.parametrize(
    "now", ["04-27T20:00", "04-28T05:00", "05-01T20:00", "05-02T05:00", "05-02T20:00"]
)
def test_weekends_and_holidays_are_quiet(now):
    now = datetime.fromisoformat(f"2025-{now}")
    assert check(weekday_loads(now), now, holidays="DE").status == "pass"


def test_a_missed_weekday_load_shows_the_same_evening():
    table = check(
        weekday_loads(datetime(2025, 5, 12, 23)), datetime(2025, 5, 13, 18), holidays="DE"
    )
    assert found(table) == [STALE]


def test_a_half_sized_batch_fails_as_soon_as_it_has_landed():
    rows = weekday_loads(datetime(2025, 5, 13, 7))
    table = check(
        lose(rows, date(2025, 5, 13), share=0.5), datetime(2025, 5, 13, 6, 15), holidays="DE"
    )
    assert [finding.bucket for finding in table.findings] == [datetime(2025, 5, 13)]


def test_nights_are_quiet_for_a_shop_with_opening_hours():
    rows = times().filter(pl.col("ts").dt.hour().is_between(9, 17))
    assert check(rows, NOW - HOUR).status == "pass"
    assert found(check(rows, NOW + 5 * HOUR)) == [STALE]


def test_a_fixed_limit():
    rows = times(until=NOW - 5 * HOUR)
    assert check(rows, freshness="24h").status == "pass"
    assert check(rows, freshness={"warn": "4h", "limit": "24h"}).status == "warn"
    assert "the limit is 4 hours" in check(rows, freshness="4h").findings[0].message


def test_an_old_export_is_one_finding_on_every_run():
    database = load("shop.duckdb", orders=orders(until=datetime(2025, 5, 4)))
    for later in (0, 1, 400):
        table = check(database, NOW + later * DAY)
        assert (found(table), table.status) == ([STALE], "fail")
        assert [incident.id for incident in table.incidents] == [1]
    assert table.bucket == datetime(2025, 5, 3)


def test_latest_judges_the_last_whole_day_of_an_export():
    assert check(orders(), "latest").bucket == datetime(2025, 6, 17)
    assert check(orders(), "latest").status == "pass"
    ended = lose(orders(until=datetime(2025, 6, 18)), share=0.5)
    assert found(check(ended, "latest")) == [("volume", None, "row_count")]
    assert found(check(ended.with_columns(pl.col("ts").dt.date()), "latest")) == [
        ("volume", None, "row_count")
    ]


def test_a_static_table_is_never_stale():
    assert check(orders(), NOW + 100 * DAY, static=True).status == "pass"


def test_an_empty_table_fails_on_any_run():
    assert check(orders().head(0)).status == "fail"
    assert check(orders().head(0).drop("ts")).status == "fail"
    assert check(load("shop.duckdb", orders=orders())).status == "pass"
    table = check(load("shop.duckdb", orders=orders().head(0)))
    assert ([f.message for f in table.findings], table.status) == (
        ["The table has no rows"],
        "fail",
    )
    table = check(load("shop.duckdb", orders=orders()))
    assert (table.status, [i.state for i in table.incidents]) == ("pass", ["resolved"])


def test_a_configured_delay_waits_for_the_load():
    rows = times(until=datetime(2025, 6, 17))
    assert check(rows, NOW, delay="12h").status == "pass"
    assert check(rows, NOW + 4 * HOUR, delay="12h").status == "fail"


def test_a_nightly_load_is_learned_from_its_load_time():
    rows = times(until=datetime(2025, 6, 18)).with_columns(
        loaded=pl.col("ts").dt.truncate("1d") + 30 * HOUR
    )
    early = NOW - 4 * HOUR
    assert check(rows.filter(~on(YESTERDAY)), early, time="ts", loaded_at="loaded").status == "pass"
    assert (
        check(rows.filter(~on(YESTERDAY)), NOW + 3 * HOUR, time="ts", loaded_at="loaded").status
        == "fail"
    )
    assert (
        check(lose(rows, share=0.5), NOW - 2.75 * HOUR, time="ts", loaded_at="loaded").status
        == "fail"
    )


def test_repeated_lateness_is_learned_across_runs():
    rows, statuses = times(rows=300), []
    for back in range(7, -1, -1):
        now = NOW - back * DAY
        landed = rows.filter(pl.col("ts") < now.replace(hour=0) - DAY)
        statuses.append(check(load("late.duckdb", events=landed), now).status)
    assert (statuses[0], statuses[-3:]) == ("fail", ["pass"] * 3)


def loaded_until(edges):
    """The statuses of daily runs up to NOW, each on the rows before its edge."""
    rows = times(rows=300)
    return [
        check(load("late.duckdb", events=rows.filter(pl.col("ts") < edge)), now).status
        for now, edge in edges.items()
    ]


def test_a_nightly_load_is_learned_from_its_first_and_a_missed_one_shows():
    edges = {NOW - back * DAY: NOW.replace(hour=0) - max(back, 1) * DAY for back in (3, 2, 1, 0)}
    assert loaded_until(edges) == ["fail", "pass", "pass", "fail"]


def test_a_weekly_load_is_learned_and_a_missed_one_shows():
    monday = datetime(2025, 6, 2)
    loaded = {-1: -7, 0: 0, 3: 0, 6: 0, 7: 7, 13: 7, 14: 7}
    edges = {monday + run * DAY + 9 * HOUR: monday + day * DAY for run, day in loaded.items()}
    assert loaded_until(edges) == ["fail", *["pass"] * 5, "fail"]


def test_loads_every_six_hours_are_learned_in_a_day():
    edges = [datetime(2025, 6, 10) + 6 * n * HOUR for n in range(5)]
    assert loaded_until({edge + 5 * HOUR: edge for edge in edges})[2:] == ["fail", "pass", "pass"]


def test_a_backfill_in_stages_excuses_no_later_outage():
    loaded = {10: 2, 11: 4, 12: 6, 13: 8, 14: 14, 20: 14}
    day = datetime(2025, 6, 10)
    edges = {day + run * HOUR: day + edge * HOUR for run, edge in loaded.items()}
    assert loaded_until(edges)[-2:] == ["pass", "fail"]


def test_a_pause_at_weekends_is_learned_and_excuses_no_other_day():
    friday = datetime(2025, 5, 30)
    loaded = {2: 0, 3: 3, 7: 7, 9: 7, 10: 10, 14: 14, 16: 14, 17: 17, 18: 17}
    edges = {friday + run * DAY + 9 * HOUR: friday + day * DAY for run, day in loaded.items()}
    assert loaded_until(edges)[-4:] == ["pass", "pass", "pass", "fail"]


def test_the_business_day_is_the_zones():
    now = datetime(2025, 6, 17, 14, tzinfo=UTC)
    instants = pl.datetime_range(now - 70 * DAY, now, "36s", closed="left", eager=True).to_frame(
        "ts"
    )
    table = check(instants, now, timezone="Pacific/Auckland")
    assert (table.status, table.bucket, table.rows) == ("pass", datetime(2025, 6, 17), 2400)
    walls = instants.select(
        pl.col("ts").dt.convert_time_zone("Pacific/Auckland").dt.replace_time_zone(None)
    )
    (finding,) = check(walls.head(-500), now, timezone="Pacific/Auckland", freshness="2h").findings
    assert finding.observed == pytest.approx(5 * 3600, abs=60)


@pytest.mark.parametrize(
    ("day", "hours"), [(datetime(2025, 3, 30), 23), (datetime(2025, 10, 26), 25)]
)
def test_clock_changes(day, hours):
    end = (day + 2 * DAY).replace(tzinfo=UTC)
    rows = pl.datetime_range(end - 30 * DAY, end, "36s", eager=True).to_frame("ts")
    daily = check(rows, day + DAY, timezone="Europe/Berlin")
    assert (daily.rows, daily.incidents) == (100 * hours, [])
    series, *_ = check(rows, day + DAY, timezone="Europe/Berlin", every="hour").series
    assert series.values[series.buckets >= np.datetime64(day)].tolist() == [100] * hours
    walls = rows.select(
        pl.col("ts").dt.convert_time_zone("Europe/Berlin").dt.replace_time_zone(None)
    )
    assert (
        check(
            walls.with_row_index("id"), day + DAY, timezone="Europe/Berlin", every="hour"
        ).incidents
        == []
    )


SPELLINGS = {
    "text": pl.col("ts").dt.strftime("%F %T"),
    "offsets": pl.when(pl.col("order_id") % 2 == 0)
    .then((pl.col("ts") + 9 * HOUR).dt.strftime("%FT%T+09:00"))
    .otherwise(pl.col("ts").dt.strftime("%FT%TZ")),
    "seconds": pl.col("ts").dt.epoch("s"),
    "milliseconds": pl.col("ts").dt.epoch("ms"),
    "yyyymmdd": pl.col("ts").dt.strftime("%Y%m%d").cast(int),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_in_other_types_give_the_same_finding(spelling):
    rows = lose(orders(30, 300), share=0.5)
    table = check(rows.with_columns(SPELLINGS[spelling]))
    assert [f.message for f in table.findings] == [f.message for f in check(rows).findings] != []


def test_unreadable_null_and_future_times_are_counted():
    text = orders(30, 300).with_columns(SPELLINGS["text"])
    odd = text.head(6).with_columns(ts=pl.Series(["soon"] * 3 + [None, None, "2999-01-01"]))
    table = check(pl.concat([text, odd]), time="ts")
    assert table.status == "pass"
    assert [note.partition(",")[0] for note in table.notes] == [
        "ts is null in 2 rows",
        "ts is unreadable in 3 rows",
        "ts is in the future in 1 row",
    ]


def test_a_rise_in_rows_without_a_time_is_a_finding():
    rows = orders(30, 300)
    assert check(load("shop.duckdb", orders=rows), NOW - DAY).status == "pass"
    untimed = rows.head(80).with_columns(ts=pl.lit(None, pl.Datetime))
    assert found(check(load("shop.duckdb", orders=pl.concat([rows, untimed])))) == [
        ("column", "ts", "null_times")
    ]


def test_the_time_column_is_the_one_that_says_when_a_row_came_to_be():
    rows = filled(times(20, 50)).select(
        "amount", birth_date="ts", updated_at="ts", shipped_at="ts", created_at="ts"
    )
    assert check(rows).time == "created_at"
    dimension = check(rows.drop("created_at", "shipped_at"), NOW + 5 * DAY)
    assert (dimension.time, found(dimension)) == (None, [STALE])


def test_a_stoppage_that_ended_gives_the_lead_to_the_rows_it_lost(tmp_path):
    rows, store = orders(), {"store": tmp_path / "store", "name": "orders"}
    gap = pl.col("ts").is_between(datetime(2025, 6, 17, 3), datetime(2025, 6, 17, 20))
    stopped = rows.filter(pl.col("ts") < datetime(2025, 6, 17, 3))
    (stale,) = check(stopped, datetime(2025, 6, 17, 15), **store).open_incidents
    (resumed,) = check(rows.filter(~gap), **store).open_incidents
    assert (stale.lead.kind, resumed.lead.kind, resumed.id) == ("freshness", "volume", stale.id)
    assert "below the expected" in resumed.title
