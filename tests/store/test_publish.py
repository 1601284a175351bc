from datetime import date, datetime
from pathlib import Path

import duckdb
import polars as pl
import pytest

import tidegauge
from tests.dbt import helpers as dbt
from tests.store.helpers import ROWS, broken, sql
from tests.tables import DAY, NOW
from tidegauge import publishing
from tidegauge.store import Store

VIEWS = [f"tidegauge_{name}" for name in ("runs", "results", "incidents", "metrics")]


@pytest.fixture(params=["duckdb", pytest.param("postgresql", marks=pytest.mark.servers)])
def warehouse(request):
    return "bi.duckdb" if request.param == "duckdb" else request.getfixturevalue("postgres_url")


def ask(warehouse, query):
    if warehouse.endswith(".duckdb"):
        connection = duckdb.connect(warehouse)
    else:
        import psycopg

        connection = psycopg.connect(warehouse)
    with connection:
        cursor = connection.execute(query)
        return cursor.description and cursor.fetchall()


def test_views_hold_what_was_measured_and_publish_writes_the_same(location, monkeypatch):
    labels = {"web": "it's \\u0000", "ios": "nul\0é", "android": None}
    rows = ROWS.with_columns(pl.col("platform").replace(labels)).filter(pl.col("ts") < NOW)
    options = {"as_of": NOW, "store": location, "timezone": "Europe/Berlin", "table": "orders"}
    tidegauge.check(rows, segments="platform", **options)
    tidegauge.check(rows.with_columns(tip=pl.col("amount") / 10), segments="platform", **options)
    day = rows.filter(pl.col("ts").dt.date() == date(2025, 6, 10))
    counts = sql(
        location,
        "SELECT segment_value, value, bucket_utc FROM tidegauge_metrics WHERE metric = 'row_count' "
        "AND segment_column = 'platform' AND bucket >= '2025-06-10' AND bucket < '2025-06-11'",
    )
    assert {label: count for label, count, _ in counts} == {
        label and label.replace("\0", "\\x00"): count
        for label, count in day["platform"].value_counts().rows()
    }
    assert {str(start) for *_, start in counts} == {"2025-06-09 22:00:00"}

    def comparable(value):
        if isinstance(value, str) and value.startswith("20"):
            return datetime.fromisoformat(value)
        return f"{value:.12g}" if isinstance(value, int | float) else value

    monkeypatch.setattr(publishing, "_BATCH", 200)
    published = tidegauge.publish("bi.duckdb", store=location)
    manual = (Path(__file__).parents[2] / "docs" / "store.md").read_text()
    for view in VIEWS:
        with Store(location) as store, store.reading() as connection:
            result = connection.exec_driver_sql(f"SELECT * FROM {view}")
            columns, stored = list(result.keys()), result.all()
        written = ask("bi.duckdb", f"SELECT {', '.join(columns)} FROM {view}")
        assert published.rows[view] == len(stored) > 0
        assert {tuple(map(comparable, row)) for row in stored} == {
            tuple(map(comparable, row)) for row in written
        }
        assert [column for column in columns if f"`{column}`" not in manual] == []


def test_publishing_again_replaces_and_shows_the_expected_range(cli, warehouse):
    for environment in ("dev", "prod"):
        cli("check", *broken(), "--environment", environment)
    for more, environments in (((), 2), (("--environment", "prod"), 1)):
        done = cli("publish", warehouse, "--schema", "quality", *more)
        assert f"quality.tidegauge_runs: {environments} row" in done.out, done.err
        odd = "SELECT bucket, value < lower_bound FROM quality.tidegauge_metrics WHERE anomalous"
        found = ask(warehouse, f"{odd} AND metric = 'row_count'")
        assert found == [(datetime(2025, 6, 17), True)] * environments
    assert 'Did you mean "prod"' in cli("publish", warehouse, "--environment", "prd").err
    assert "no dbt project" in cli("publish", warehouse, "--elementary").err


def test_elementarys_daily_pass_rate(cli, warehouse, tmp_path):
    project = dbt.Builder(tmp_path)
    model = project.model("orders")
    dbt.execute(tmp_path, f"CREATE TABLE orders AS {dbt.orders(days=12, rows=50)}")
    tests = [project.test(name, model, "id") for name in ("unique", "not_null")]
    for at, status in ((NOW - DAY, "pass"), (NOW, "fail")):
        project.ran({model: "success", tests[0]: "pass", tests[1]: status}, at=at)
        dbt.check(tmp_path, store="store", as_of=at)
    ask(warehouse, "CREATE SCHEMA edr; CREATE TABLE edr.dbt_models AS SELECT 'theirs' AS name")
    command = "publish", warehouse, "--store", "store", "--schema", "edr", "--elementary"
    assert "tidegauge did not write it" in cli(*command).err
    assert ask(warehouse, "SELECT name FROM edr.dbt_models") == [("theirs",)]
    assert (cli(*command, "--replace").code, cli(*command).code) == (0, 0)
    assert ask(warehouse, "SELECT name FROM edr.dbt_models") == [("orders",)]
    assert ask(
        warehouse,
        "SELECT CAST(detected_at AS DATE), avg(CASE status WHEN 'pass' THEN 1.0 ELSE 0 END) "
        "FROM edr.elementary_test_results WHERE test_type = 'dbt_test' GROUP BY 1 ORDER BY 1",
    ) == [(date(2025, 6, 17), 1), (date(2025, 6, 18), 0.5)]
