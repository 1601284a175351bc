import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import tidegauge
from benchmarks.steady import recent_incidents
from tests.tables import DAY, NOW, YESTERDAY, check, damage, filled, found, lose, on, orders, times
from tidegauge.results import Segment

ROWS = orders(40, 600)
IOS = pl.col("platform") == "ios"
AMOUNT, EMAIL = pl.col("amount"), pl.col("email")
FAULTS = {
    "nulls": ({"email": None, "share": 0.15}, "email", "null_rate"),
    "all null": ({"amount": None}, "amount", "null_rate"),
    "zeros": ({"amount": 0, "share": 0.2}, "amount", "zero_rate"),
    "signs": ({"amount": -AMOUNT, "share": 0.1}, "amount", "negative_rate"),
    "NaN": ({"amount": float("nan"), "share": 0.3}, "amount", "nonfinite_rate"),
    "cents": ({"amount": AMOUNT * 100}, "amount", "mean"),
    "blanks": ({"email": " ", "share": 0.2}, "email", "blank_rate"),
    "placeholders": ({"email": "N/A", "share": 0.2}, "email", "placeholder_rate"),
    "capitals": ({"email": EMAIL.str.to_uppercase()}, "email", "lower_case_rate"),
    "cut": ({"email": EMAIL.str.head(8)}, "email", "mean_length"),
    "one value": ({"email": "user123456@example.com"}, "email", "distinct_count"),
    "one id": ({"order_id": 7, "share": 0.3}, "order_id", "duplicate_rate"),
    "renamed": ({"platform": "iphone", "where": IOS}, "platform", "value_share"),
}


@pytest.mark.parametrize(("fault", "column", "metric"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_one_incident_on_its_column(fault, column, metric):
    (incident,) = (table := check(damage(ROWS, **fault))).incidents
    assert (incident.lead.column, incident.lead.metric, incident.segments) == (column, metric, [])
    assert {finding.column for finding in table.findings} == {column}
    assert table.status == "fail"


def test_a_null_spike_reads_plainly_and_gives_its_rows():
    rows = filled(times(rows=lambda day: 950))
    first = pl.col("ts").rank("ordinal").over(pl.col("ts").dt.date())
    rows = rows.with_columns(
        email=pl.when(first > pl.when(on(YESTERDAY)).then(150).otherwise(5)).then(pl.lit("a"))
    )
    (finding,) = check(rows).findings
    assert finding.message == "email is null in 150 of 950 rows (16%) on Tue 17 Jun; 0.5% is usual"
    import duckdb

    assert (
        len(duckdb.connect().register("frame", rows.to_arrow()).sql(finding.sql).fetchall()) == 150
    )


def test_a_speck_on_a_constant_metric_is_quiet():
    rows = ROWS.with_columns(rate=pl.when(on(YESTERDAY)).then(7.300000000000001).otherwise(7.3))
    specks = pl.col("order_id").is_in(rows.filter(on(YESTERDAY))["order_id"].head(2).to_list())
    assert check(damage(rows, region=None, where=specks)).status == "pass"
    assert found(check(damage(rows, region=None, share=0.25))) == [
        ("column", "region", "null_rate")
    ]


LARGE = orders(30, 20_000)
CREEP = pl.Series(np.random.default_rng(1).random(LARGE.height))
AGE = (pl.col("ts").dt.date() - pl.lit(YESTERDAY - 21 * DAY)).dt.total_days()
SUBTLE = {
    "mean up 20%": (lambda: damage(LARGE, amount=AMOUNT * 1.2), "amount"),
    "share halved": (lambda: damage(LARGE, platform="web", where=IOS, share=0.6), "platform"),
    "one huge value": (
        lambda: damage(LARGE, amount=1e9, where=pl.col("order_id") == LARGE.height - 9000),
        "amount",
    ),
    "2% null keys": (lambda: damage(LARGE, order_id=None, share=0.02), "order_id"),
    "creeping nulls": (
        lambda: LARGE.with_columns(region=pl.when(CREEP > 0.004 * AGE).then("region")),
        "region",
    ),
    "same mean, other shape": (
        lambda: damage(LARGE, amount=50.65 + (AMOUNT - 50.65) / 3),
        "amount",
    ),
}


@pytest.mark.parametrize(("build", "column"), SUBTLE.values(), ids=SUBTLE)
def test_a_large_steady_table_shows_subtle_faults(build, column):
    assert [incident.lead.column for incident in check(build()).open_incidents] == [column]


def test_huge_numbers_are_measured_and_printed():
    rows = ROWS.with_columns(
        amount=pl.Series(np.random.default_rng(0).uniform(1e13, 9e13, ROWS.height)).cast(int)
    )
    assert check(rows).status == "pass"
    assert (
        "quadrillion on Tue 17 Jun, 100 times the expected"
        in check(damage(rows, amount=AMOUNT * 100)).incidents[0].lead.message
    )


def test_old_infinities_spoil_nothing_and_json_stays_strict():
    odd = (
        ROWS.filter(on(YESTERDAY - 9 * DAY))
        .head(3)
        .with_columns(amount=pl.Series([np.nan, np.inf, -np.inf]))
    )
    run = tidegauge.check(damage(pl.concat([ROWS, odd]), amount=np.nan, share=0.3), as_of=NOW)
    assert found(run.tables[0]) == [("column", "amount", "nonfinite_rate")]
    assert json.loads(json.dumps(run.to_dict(), allow_nan=False))["status"] == "fail"


def test_reserved_words_and_letter_case():
    names = {
        "ts": "end",
        "email": "order",
        "region": "from",
        "amount": "Net Amount",
        "order_id": "customerId",
    }
    table = check(damage(ROWS, email=None, share=0.5).rename(names), time="END", table="group")
    assert (table.name, table.time, found(table)) == (
        "group",
        "end",
        [("column", "order", "null_rate")],
    )


def test_a_struct_field_is_watched_under_its_path():
    rows = damage(ROWS, amount=None, share=0.7).select(
        "ts", payment=pl.struct("amount", method="platform")
    )
    assert found(check(rows)) == [("column", "payment.amount", "null_rate")]
    bounded = check(rows, columns={"amount": {"null_rate": {"max": "10%"}}})
    assert ("rule", "payment.amount", "null_rate") in found(bounded)


def test_a_counter_that_always_grows_is_no_drift():
    assert check(ROWS.with_columns(sequence=pl.col("order_id") * 3.0)).incidents == []


@pytest.mark.parametrize(
    "damaged",
    [
        lose(ROWS, where=IOS),
        lose(ROWS, where=IOS, share=0.85),
        damage(ROWS, email=None, where=IOS),
        damage(ROWS, amount=AMOUNT * 100, where=IOS),
        damage(ROWS, amount=AMOUNT * 100, email=None, where=IOS),
    ],
)
def test_the_causing_segment_is_named(damaged):
    (incident,) = check(damaged).incidents
    assert incident.segments[0] == Segment("platform", "ios")


def test_unrelated_faults_stay_apart():
    rows = damage(
        damage(lose(ROWS, share=0.5), email=None, where=pl.col("order_id") % 3 == 0),
        amount=AMOUNT * 100,
    )
    assert sorted(incident.lead.column or "" for incident in check(rows).incidents) == [
        "",
        "amount",
        "email",
    ]


def test_columns_that_go_null_together_are_one_incident_across_days():
    recent = pl.col("ts") >= datetime(2025, 6, 15)
    (incident,) = check(
        damage(ROWS, recent, email=None, amount=None, region=None, share=0.4)
    ).incidents
    assert {finding.column for finding in incident.findings} == {"email", "amount", "region"}
    assert (incident.since, incident.bucket) == (datetime(2025, 6, 15), datetime(2025, 6, 17))


def test_a_past_fault_is_shown_as_resolved():
    table = check(damage(ROWS, YESTERDAY - 9 * DAY, email=None, share=0.5))
    (incident,) = table.incidents
    assert (table.status, table.findings, incident.state, incident.historical) == (
        "pass",
        [],
        "resolved",
        True,
    )


def test_private_columns_give_only_counts_and_rates():
    table = check(damage(ROWS, platform="secret", amount=987654.0), private=["platform", "amount"])
    assert "secret" not in str(table) and "987654" not in str(table).replace(",", "")
    assert check(damage(ROWS, amount=None), private="amount").status == "fail"


def test_a_label_needs_twenty_rows_to_leave_the_engine():
    few = pl.col("order_id").is_in(ROWS.filter(on(YESTERDAY))["order_id"].head(19).to_list())
    assert "secret" not in str(check(damage(ROWS, platform="secret", where=few)))


def channels(**yesterday):
    usual = {"web": 600, "app": 340, "phone": 60, None: 100, "": 50, "NULL": 50}

    def part(name):
        rows = usual.get(name, 0)
        last = yesterday.get(str(name), rows)
        frame = times(rows=lambda day: last if day == YESTERDAY else rows)
        return frame.with_columns(channel=pl.lit(name, pl.String))

    return pl.concat(map(part, [*usual, "kiosk"])).with_row_index("id")


def test_a_new_segment_is_noted_once():
    table = check(channels(kiosk=20), segments="channel")
    (finding,) = table.findings
    assert (finding.kind, finding.severity, finding.segment) == (
        "segment",
        "low",
        ("channel", "kiosk"),
    )
    assert finding.message == "channel = kiosk is a new segment, with 20 rows on Tue 17 Jun"


@pytest.mark.parametrize("value", ["phone", None])
def test_a_vanished_segment_counts_as_zero(value):
    table = check(channels(**{str(value): 0}), segments="channel")
    assert (table.incidents[0].lead.segment, table.incidents[0].lead.observed) == (
        ("channel", value),
        0,
    )
    counts = {s.key.segment.value: s.values[-1] for s in table.series if s.key.segment}
    assert sum(counts.values()) == table.rows
    assert counts[""] == counts["NULL"] == 50


def test_too_many_segments_are_pooled():
    accounts = pl.Series(np.random.default_rng(0).integers(0, 1500, ROWS.height))
    table = check(ROWS.with_columns(account=accounts), segments="account", max_segments=50)
    assert sum(series.key[:2] == ("account", "row_count") for series in table.series) == 50
    assert "50 largest" in table.notes[0]
    assert table.status == "pass"


def test_one_bad_metric_stops_nothing_else():
    table = check(damage(ROWS, email=None), metrics={"broken": "sum(cast(email as int))"})
    assert (table.status, found(table)) == ("error", [("column", "email", "null_rate")])
    assert (
        table.error.startswith("broken could not be checked") and "example.com" not in table.error
    )


def test_steady_tables_open_no_incident():
    assert [incident.title for seed in range(4) for incident in recent_incidents(seed)] == []


def test_a_value_that_came_once_leaves_no_open_incident():
    table = check(damage(orders(), YESTERDAY - 20 * DAY, share=0.4, platform="tv"))
    assert table.status == "pass"
    assert [incident.state for incident in table.incidents] == ["resolved"]


@pytest.mark.parametrize("seed", range(4))
def test_a_few_random_rows_blame_no_segment(seed):
    table = check(damage(orders(rows=120, seed=seed), share=0.08, amount=None))
    assert [incident.segments for incident in table.open_incidents] == [[]]


TS = pl.col("ts").dt


def test_parts_of_the_date_are_no_news_until_they_are_wrong():
    now = datetime(2026, 1, 2, 9)
    rows = orders(75, 100, now).with_columns(
        **{"year": TS.year(), "month": TS.month(), "day": TS.day(), "week": TS.week()},
        **{"quarter": TS.quarter(), "period": TS.strftime("%Y-%m"), "name": TS.strftime("%B")},
    )
    assert check(rows, now).incidents == []
    stuck = damage(rows, now.date() - DAY, period="2024-01")
    assert {finding.column for finding in check(stuck, now).findings} == {"period"}


@pytest.mark.parametrize(("share", "expected"), [(0, set()), (0.35, {"revenue", "orders"})])
def test_a_roll_up_with_one_row_a_day_is_judged_by_its_totals(share, expected):
    daily = (
        lose(orders(), share=share)
        .group_by(day=TS.date())
        .agg(revenue=AMOUNT.sum(), orders=pl.len())
    )
    table = check(daily.filter(pl.col("day") <= YESTERDAY))
    assert {finding.column for finding in table.findings} == expected


def test_an_earlier_fault_does_not_hide_the_next_in_a_share_that_lives_at_100_percent():
    rows = ROWS.with_columns(code=pl.format("A{}", pl.col("order_id") % 90 + 10))
    for day in (YESTERDAY - 14 * DAY, YESTERDAY):
        rows = damage(rows, day, share=0.1, code="A")
    assert {finding.column for finding in check(rows).findings} == {"code"}


def test_a_change_of_unit_shows_in_a_handful_of_rows():
    rows = orders(rows=lambda day: 6 + day.toordinal() % 5)
    assert check(rows).incidents == []
    assert found(check(damage(rows, amount=AMOUNT * 100))) == [("column", "amount", "mean")]


def test_a_respelled_value_is_news_among_values_that_come_and_go():
    visitor = pl.format("Country {}", TS.ordinal_day() // 3)
    home = pl.when(pl.col("order_id") % 600 < 25 + TS.day() % 7 * 25).then(visitor)
    rows = ROWS.with_columns(country=home.otherwise(pl.lit("United Kingdom")))
    assert not check(rows).findings
    cut = damage(rows, share=0.08, where=pl.col("country") == "United Kingdom", country="United K")
    assert Segment("country", "United K") in [finding.segment for finding in check(cut).findings]


def test_readings_that_move_as_one_and_local_dates_are_quiet_until_the_unit_changes():
    rows, rng = times(120, 72), np.random.default_rng(3)
    weather = pl.Series(np.repeat(1010 + rng.normal(0, 9, 122), 72)[: rows.height])
    local = pl.col("ts").dt.offset_by("-5h").dt
    rows = rows.with_columns(
        pressure=(weather + rng.normal(0, 1, rows.height)).round(1),
        day=local.day(),
        month=local.month(),
    )
    assert [i.title for i in check(rows).incidents if i.since > NOW - 90 * DAY] == []
    in_pascal = damage(rows, share=0.2, pressure=pl.col("pressure") * 100)
    assert {finding.column for finding in check(in_pascal).findings} == {"pressure"}


def test_a_running_total_that_falls_back_is_a_fault():
    daily = ROWS.group_by(day=TS.date()).len().sort("day").filter(pl.col("day") <= YESTERDAY)
    totals = daily.select("day", users=pl.col("len").cum_sum() + 50_000)
    assert check(totals).incidents == []
    reset = damage(totals, pl.col("day") == YESTERDAY, users=600)
    assert found(check(reset)) == [("column", "users", "mean")]


def test_a_respelled_value_that_comes_back_is_news_again():
    days = on(YESTERDAY) | on(YESTERDAY - 14 * DAY)
    rows = damage(orders(), days, share=0.08, where=IOS, platform="IOS")
    assert [str(f.segment) for f in check(rows).findings] == ["platform = IOS"]


def test_a_broken_column_is_not_blamed_for_another():
    recased = pl.col("platform").str.to_uppercase()
    rows = damage(ROWS, YESTERDAY - 14 * DAY, platform=recased)
    table = check(damage(damage(rows, where=IOS, email=None), platform=recased))
    assert ("column", "email", "null_rate") in found(table)
    assert [incident.segments for incident in table.open_incidents if incident.segments] == []


@pytest.mark.parametrize(("size", "is_told"), [(200, False), (2000, True)])
def test_a_creeping_mix_is_news_only_in_large_buckets(size, is_told):
    rows = orders(100, size)
    age = (pl.lit(NOW) - pl.col("ts")).dt.total_days()
    lot = pl.Series(np.random.default_rng(5).random(rows.height))
    chance = 0.1 + (0.018 * (24 - age)).clip(0)
    rows = rows.with_columns(kind=pl.when(lot < chance).then(pl.lit("a")).otherwise(pl.lit("b")))
    drifts = [f for i in check(rows).incidents for f in i.findings if f.shape == "drift"]
    assert bool(drifts) == is_told


def test_a_whole_load_that_ran_twice_blames_no_segment():
    day = ROWS.filter(on(YESTERDAY))
    busy = pl.concat([day, day.filter(IOS).with_columns(pl.col("order_id") + 10**6)])
    table = check(pl.concat([lose(ROWS), busy, busy]))
    copies = next(i for i in table.open_incidents if i.lead.metric == "duplicate_rate")
    assert copies.segments == []
