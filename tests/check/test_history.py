"""What runs remember, and what they make of a past that changes."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

import tidegauge
from tests.tables import DAY, NOW, YESTERDAY, check, damage, found, load, lose, on, orders
from tidegauge.config.sources import Source
from tidegauge.engines import open_source
from tidegauge.engines.duckdb import DuckDB

ROWS = orders(40, 400)


def run(rows, back=0, **settings):
    return check(load("shop.duckdb", orders=rows), NOW - back * DAY, **settings)


def states(table):
    return [(incident.id, incident.state) for incident in table.incidents]


def volume(table):
    return next(series for series in table.series if series.key.metric == "row_count")


@pytest.fixture
def queries(monkeypatch):
    sent, fetch = [], DuckDB.fetch
    monkeypatch.setattr(DuckDB, "fetch", lambda self, sql: sent.append(sql) or fetch(self, sql))
    return sent


def test_a_later_run_reads_only_recent_rows(queries):
    run(ROWS, 1)
    assert len([sql for sql in queries if "tg_" in sql]) <= 5
    queries.clear()
    assert run(ROWS).status == "pass"
    scans = [sql for sql in queries if "tg_" in sql]
    assert scans and all('"ts" >= CAST(\'2025-06-14 ' in sql for sql in scans)


def test_a_dry_run_scans_and_stores_nothing(queries):
    table = run(ROWS, dry_run=True, include_columns=[])
    assert not any("tg_" in sql for sql in queries) and not Path(".tidegauge").exists()
    assert table.queries and all('"ts" >= ' in sql and "amount" not in sql for sql in table.queries)


@pytest.mark.parametrize("seed", range(2))
def test_daily_runs_agree_with_one_fresh_run(seed):
    rng = np.random.default_rng(seed)
    days = [YESTERDAY - int(back) * DAY for back in rng.permutation(4)]
    rows = damage(
        lose(orders(30, 300, seed=seed), days[0], share=0.6), days[1], email=None, share=0.4
    )
    rows = damage(rows, days[2], region="abroad", share=0.3)
    seen = {}
    for back in range(5, -1, -1):
        later = run(rows, back)
        seen |= {incident.id: incident for incident in later.incidents}
    fresh = check(rows.sample(fraction=1, shuffle=True, seed=1), batch_size=2)

    def story(incidents):
        return sorted((i.since, i.state, i.lead.kind, i.lead.metric) for i in incidents)

    assert story(seen.values()) == story(fresh.incidents)
    assert [f.message for f in later.findings] == [f.message for f in fresh.findings]
    np.testing.assert_allclose(volume(later).expected, volume(fresh).expected)


def test_an_incident_keeps_its_id_and_a_relapse_opens_another():
    rows = damage(
        ROWS, on(YESTERDAY) | on(YESTERDAY - 2 * DAY) | on(YESTERDAY - 3 * DAY), email=None
    )
    seen = [states(run(rows, back)) for back in (4, 3, 3, 2, 1, 0)]
    assert seen == [
        [],
        [(1, "open")],
        [(1, "open")],
        [(1, "open")],
        [(1, "resolved")],
        [(2, "open")],
    ]


def test_a_bad_day_between_two_runs_is_reported():
    rows = lose(ROWS, YESTERDAY - DAY, share=0.75)
    run(rows, 3)
    table = run(rows)
    assert [finding.bucket for finding in table.findings] == [datetime(2025, 6, 16)]
    assert (table.status, table.incidents[0].historical) == ("fail", False)
    assert run(rows).status == "pass"


def test_a_repaired_day_resolves_and_keeps_one_value():
    assert states(run(lose(ROWS, YESTERDAY - DAY, share=0.7), 1)) == [(1, "open")]
    table = run(ROWS)
    assert (table.status, states(table)) == ("pass", [(1, "resolved")])
    assert volume(table).values[-2] == ROWS.filter(on(YESTERDAY - DAY)).height


def test_a_rebuild_is_one_incident_until_it_is_accepted():
    run(ROWS, 3)
    nulled = ROWS.with_columns(email=pl.lit(None, pl.String))
    for back in (2, 1):
        table = run(nulled, back)
        assert (states(table), table.incidents[0].lead.kind) == ([(1, "open")], "history")
    assert (table := run(nulled, recompute=True)).open_incidents == []
    assert table.status == "pass"


def test_a_mended_rebuild_resolves():
    doubled = pl.concat([ROWS, ROWS])
    assert [states(run(rows, back)) for rows, back in ((ROWS, 2), (doubled, 1), (ROWS, 0))] == [
        [],
        [(1, "open")],
        [(1, "resolved")],
    ]


def test_purged_rows_are_no_fault_but_lost_history_is():
    def last(days, back):
        path = "orders.parquet"
        ROWS.filter(pl.col("ts").dt.date() > YESTERDAY - (days + back) * DAY).write_parquet(path)
        return check(path, NOW - back * DAY)

    assert [last(30, back).status for back in (2, 1)] == ["pass", "pass"]
    assert found(last(2, 0)) == [("history", None, "row_count")]


def test_a_database_that_keeps_a_few_days_raises_no_alarm():
    for back in range(8, -1, -1):
        kept = ROWS.filter(pl.col("ts").dt.date() >= YESTERDAY - (4 + back) * DAY)
        assert found(run(kept, back)) == []


@pytest.mark.parametrize(("rare", "news"), [(18, []), (0, ["b"])])
def test_a_rare_value_that_grows_a_little_is_not_new(rare, news):
    for back in range(8, -1, -1):
        rows = pl.DataFrame({"kind": ["a"] * 200 + ["b"] * (rare if back else 22)})
        table = run(rows, back)
    assert [f.segment.value for f in table.findings if f.segment and f.expected == 0] == news, [
        f.message for f in table.findings
    ]


def test_the_weekly_audit_finds_an_old_day_that_was_deleted():
    run(ROWS, 8)
    holed = lose(ROWS, YESTERDAY - 20 * DAY)
    assert run(holed, 7).status == "pass"
    assert [finding.bucket for finding in run(holed).findings] == [datetime(2025, 5, 28)]


def test_an_edited_check_starts_its_own_history():
    run(lose(ROWS, YESTERDAY - DAY, share=0.7), 1)
    filtered = run(ROWS, where="platform = 'android'")
    assert filtered.status == "pass" and volume(filtered).expected[-1] < 100
    assert run(ROWS, every="hour").status == "pass"
    assert (
        volume(run(ROWS, owner="@data")).watch == volume(run(ROWS)).watch != volume(filtered).watch
    )


def test_a_look_at_the_past_changes_nothing():
    rows = lose(ROWS, share=0.6)
    run(rows)
    assert run(rows, 5).status == "pass"
    assert states(run(rows)) == [(1, "open")]


def test_schema_changes():
    run(ROWS, 2)
    changed = damage(ROWS.drop("amount"), YESTERDAY - DAY, email=None, share=0.6).with_columns(
        coupon=1
    )
    table = run(changed, 1, columns={"amount": {"mean": {"min": 1}}})
    assert set(found(table)) == {
        ("schema", "amount", "column_removed"),
        ("schema", "coupon", "column_added"),
        ("column", "email", "null_rate"),
    }
    assert table.status == "fail"
    retyped = changed.with_columns(pl.col("order_id").cast(str))
    assert set(found(run(retyped))) == {
        ("schema", "amount", "column_removed"),
        ("schema", "order_id", "type_changed"),
    }
    assert run(ROWS.with_columns(coupon=1)).status == "pass"


@pytest.mark.parametrize("name", ["email", "ts"])
def test_a_rename_that_is_undone_recovers(name):
    rows = ROWS.with_columns(shipped_at=pl.col("ts"))
    renamed = rows.rename({name: "other"})
    tables = [check(load("shop.duckdb", t=one)) for one in (rows, renamed, renamed, rows, rows)]
    assert [table.status for table in tables] == ["pass", "fail", "fail", "pass", "pass"]
    assert tables[-1].time == tables[0].time == "ts"


@pytest.mark.parametrize("first", [ROWS.drop("ts"), damage(ROWS, pl.lit(True), ts=None)])
def test_a_time_column_that_comes_later_is_taken_up(first):
    assert [check(load("shop.duckdb", t=rows)).time for rows in (first, ROWS)] == [None, "ts"]


def test_a_vanished_table_is_a_finding_and_a_wrong_name_an_error():
    tidegauge.check(load("shop.duckdb", a=ROWS, b=ROWS), as_of=NOW)
    with duckdb.connect("shop.duckdb") as database:
        database.execute("DROP TABLE b")
    kept, gone = tidegauge.check("shop.duckdb", as_of=NOW).tables
    assert (kept.status, gone.status, found(gone)) == (
        "pass",
        "fail",
        [("schema", None, "table_removed")],
    )
    result = tidegauge.check("shop.duckdb", as_of=NOW, table=["a", "nope"])
    assert ([table.status for table in result.tables], result.exit_code()) == (["pass", "error"], 2)
    with pytest.raises(tidegauge.TidegaugeError, match=r'no table "x\*"'):
        tidegauge.check("shop.duckdb", config={"tables": {"x*": {}}})


def test_snapshots_are_compared_from_the_second_run():
    rows = ROWS.drop("ts")
    assert run(rows, 1).status == "learning"
    for _ in range(2):
        assert found(run(rows.head(5000), 1)) == [("volume", None, "row_count")]
    table = run(rows.with_columns(region=pl.lit(None, pl.String)))
    assert found(table) == [("column", "region", "null_rate")]
    assert run(rows).open_incidents == []


def test_a_snapshot_that_stops_growing_is_flagged():
    def until(back, size):
        return run(ROWS.drop("ts").head(size), back, include_columns=[])

    statuses = [until(back, 12_000 - 200 * back).status for back in range(11, 0, -1)]
    assert (statuses[0], statuses[-1]) == ("learning", "pass")
    assert found(until(0, 11_800)) == [("volume", None, "row_growth")]


def shipped(back):
    """Orders ship within five days."""
    wait = pl.Series(np.random.default_rng(4).uniform(0, 5 * 86400e3, ROWS.height)).cast(
        pl.Duration("ms")
    )
    done = pl.col("ts") + wait < NOW - back * DAY
    return ROWS.with_columns(
        status=pl.when(done).then(pl.lit("shipped")).otherwise(pl.lit("pending")),
        shipped_at=pl.when(done).then(pl.col("ts") + wait),
    )


def test_rows_that_mature_are_compared_at_equal_age():
    assert all(not run(shipped(back), back, settles="14d").incidents for back in range(9, 0, -1))
    stuck = damage(shipped(0), status="pending", shipped_at=None, email=None)
    assert {finding.column for finding in run(stuck, settles="14d").findings} == {
        "status",
        "shipped_at",
        "email",
    }


def test_maturing_is_learned_without_a_setting():
    statuses = [run(shipped(back), back).status for back in range(4, -1, -1)]
    assert statuses[-3:] == ["pass"] * 3


def test_two_runs_at_once_open_one_incident():
    lose(ROWS, share=0.6).write_parquet("orders.parquet")
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: check("orders.parquet"), range(4)))
    assert [states(table) for table in tables] == [[(1, "open")]] * 4


def test_a_newer_or_damaged_store_is_refused_and_left_untouched():
    run(ROWS)
    file = Path(".tidegauge/store.sqlite")
    with sqlite3.connect(file) as connection:
        connection.execute("UPDATE tidegauge_version SET version_num = '0999'")
    connection.close()
    for message in ("newer tidegauge", "left untouched"):
        before = file.read_bytes()
        with pytest.raises(tidegauge.TidegaugeError, match=message):
            run(ROWS)
        assert file.read_bytes() == before
        file.write_bytes(b"ruined" + before[6:])


@pytest.mark.parametrize("rows", [ROWS, ROWS.drop("ts")], ids=["timed", "snapshots"])
def test_a_table_that_metadata_shows_unchanged_is_not_scanned(rows, queries, monkeypatch):
    with open_source(Source(url=load("shop.duckdb", orders=rows)), Path()) as engine:
        kind, describe = type(engine), type(engine).describe
    monkeypatch.setattr(kind, "describe", lambda *given: replace(describe(*given), version="1"))
    first = run(rows)
    queries.clear()
    later = run(rows, -2)
    assert [sql for sql in queries if "tg_" in sql] == []
    assert later.rows == first.rows
    assert found(later) == ([("freshness", None, "freshness")] if later.time else [])


@pytest.mark.parametrize(
    ("later", "resolution"), [({"max": 10_000}, "recovered"), (None, "no longer checked")]
)
def test_a_rule_that_is_deleted_while_failing_has_not_recovered(tmp_path, later, resolution):
    rows, store = orders(20, 100), {"store": tmp_path / "store", "table": "orders"}
    check(rows, NOW - DAY / 4, columns={"amount": {"range": {"max": 50}}}, **store)
    table = check(rows, columns={"amount": {"range": later}} if later else {}, **store)
    assert [incident.resolution for incident in table.incidents] == [resolution]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            {"metrics": {"total": {"sql": "sum(amount)", "max": 1}}, "exclude_columns": ["email"]},
            {"exclude_columns": ["email"]},
        ),
        ({}, {"exclude_columns": ["email"]}),
    ],
)
def test_a_metric_or_column_that_is_dropped_while_failing_has_not_recovered(before, after):
    rows = damage(ROWS, email=None)
    assert run(rows, config=before).status == "fail"
    assert [i.resolution for i in run(rows, config=after).incidents] == ["no longer checked"]


@pytest.mark.parametrize("rules", [{}, {"email": {"not_null": True}}])
def test_an_open_incident_takes_a_lower_severity_from_the_settings(rules):
    rows = damage(ROWS, email=None)
    statuses = [run(rows, columns=rules, **more).status for more in ({}, {"severity": "low"})]
    assert statuses == ["fail", "warn"]
