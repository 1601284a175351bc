import json
from datetime import date, datetime
from pathlib import Path

import jsonschema
import polars as pl
import pytest
from ruamel.yaml import YAML

import tidegauge
from tests.tables import DAY, NOW, YESTERDAY, check, damage, load, orders
from tidegauge import TidegaugeError
from tidegauge.config.load import load_config


def test_statistics_of_a_whole_table():
    frame = pl.DataFrame(
        {
            "n": [0, -2, 5, None] * 10,
            "word": ["common"] * 20 + ["rare"] * 19 + [""],
            "pay": [1.5] * 40,
            "day": [date(1970, 1, 2)] * 40,
        }
    )
    [table] = tidegauge.profile(frame, private="pay").tables
    n, word, pay, day = table.columns
    assert table.rows == 40
    assert {key: n.statistics[key] for key in ("null_rate", "distinct_count", "min", "mean")} == {
        "null_rate": 0.25,
        "distinct_count": 3,
        "min": -2,
        "mean": 1,
    }
    assert (word.top_values, word.statistics["blank_rate"]) == ([("common", 20)], 0.025)
    assert pay.private and not {"min", "max", "mean"} & set(pay.statistics)
    assert day.statistics["latest"] == 86400


def test_two_buckets_are_compared(cli):
    damage(orders(days=3), email=None, share=0.9).write_parquet("orders.parquet")
    [table] = tidegauge.profile("orders.parquet", bucket=YESTERDAY, against="previous").tables
    assert (table.period, table.against.period) == ("Tue 17 Jun 2025", "Mon 16 Jun 2025")
    nulls = next(one for one in table.differences if one.statistic == "null_rate")
    assert (nulls.column, nulls.after) == ("email", pytest.approx(0.9, abs=0.03))
    printed = cli("profile", "orders.parquet", "--bucket", YESTERDAY, "--against", "2025-06-15")
    assert "email null_rate" in " ".join(printed.out.split())


def test_two_runs_are_compared():
    for as_of, tiers in ((NOW - DAY, ["a", "b"]), (NOW, ["a", None])):
        load("shop.duckdb", people=pl.DataFrame({"tier": tiers * 50}))
        check("shop.duckdb", as_of)
    [table] = tidegauge.profile("shop.duckdb", run="latest", against="previous").tables
    changes = {one.statistic: (one.before, one.after) for one in table.differences}
    assert changes["null_rate"] == (0, 0.5)
    [by_day] = tidegauge.profile("shop.duckdb", bucket=NOW, against=NOW - DAY).tables
    assert by_day.differences == table.differences
    with pytest.raises(TidegaugeError, match="no run 9"):
        tidegauge.profile("shop.duckdb", run=9)


def test_a_saved_profile_is_compared(cli):
    Path("a.csv").write_text("n,gone\n1,x\n3,y\n")
    Path("before.json").write_text(cli("profile", "a.csv", "--format", "json").out)
    Path("a.csv").write_text("n\n1\n5\n")
    [table] = cli("profile", "a.csv", "--against", "before.json", "--format", "json").json()[
        "tables"
    ]
    changes = {
        (d["column"], d["statistic"]): (d["before"], d["after"]) for d in table["differences"]
    }
    assert (changes["gone", "type"], changes["n", "mean"]) == (("VARCHAR", None), (2, 3))


@pytest.mark.parametrize(
    "words",
    [
        ["profile", "--private", "regoin"],
        ["profile", "--columns", "regoin"],
        ["profile", "--where", "regoin = 'north'"],
        ["init", "--private", "regoin"],
    ],
)
def test_a_mistyped_column_shows_no_values(cli, words):
    result = cli(words[0], load("shop.duckdb", orders=orders(days=3, rows=100)), *words[1:])
    assert (result.code, result.out) == (2, "")
    assert 'no column "regoin". Did you mean "region"?' in result.err


@pytest.fixture
def shop():
    rows = orders(days=20, rows=100).with_columns(customer_id=pl.col("order_id") % 60)
    odd = ["a: b", "no", "${HOME}", "007", 'é\n"']
    customers = pl.DataFrame({"id": range(100), "odd # name": odd * 20, "total": range(-1, 99)})
    return load("my shop.duckdb", orders=rows, customers=customers)


def test_init_suggests_rules_that_hold(shop, cli):
    assert cli("init", shop, "--schema").code == 0
    tables = load_config().tables
    ordered, customers = tables["orders"], tables["customers"]
    assert (ordered.time, ordered.private, customers.time) == ("ts", ["email"], "none")
    assert ordered.columns["order_id"].unique.enabled
    assert ordered.columns["customer_id"].references.table == "customers"
    assert len(customers.columns["odd # name"].values.allowed) == 5
    assert "total" not in customers.columns
    result = cli("check", "--as-of", NOW.isoformat(), "--format", "json")
    passed = [
        e["status"]
        for t in result.json()["tables"]
        for e in t["evaluations"]
        if e["kind"] == "rule"
    ]
    assert (result.code, set(passed)) == (0, {"pass"})
    written = Path("tidegauge.yml").read_text()
    assert len(written.splitlines()) < 30 and "example.com" not in written
    schema = json.loads(Path("tidegauge.schema.json").read_text())
    jsonschema.validate(YAML(typ="safe").load(written), schema)


def test_init_overwrites_only_when_asked(shop, cli):
    Path("tidegauge.yml").write_text("mine")
    assert (cli("init", shop).code, Path("tidegauge.yml").read_text()) == (2, "mine")
    assert cli("init", shop, "--force", "--no-rules", "--table", "orders").code == 0
    assert list(load_config().tables) == ["orders"]


def test_init_elsewhere_keeps_the_source_and_how_to_read_it(cli):
    Path("orders.csv").write_text("ts,n\n01/02/2025,1\n02/02/2025,2\n")
    Path("conf").mkdir()
    assert cli("init", "orders.csv", "-o", "conf/t.yml", "--day-first").code == 0
    table = check(None, "latest", config="conf/t.yml")
    assert table.newest_row == datetime(2025, 2, 2)


@pytest.mark.servers
def test_init_writes_no_password(postgres_url, cli, monkeypatch):
    import psycopg

    with psycopg.connect(postgres_url) as database:
        database.execute("CREATE TABLE a AS SELECT generate_series(1, 30) AS id")
    url = f"{postgres_url}{'&' if '?' in postgres_url else '?'}sslpassword=hunter22"
    result = cli("init", url)
    assert "hunter22" not in result.out + Path("tidegauge.yml").read_text()
    monkeypatch.setenv("WAREHOUSE_URL", url)
    assert cli("check").code == 0
