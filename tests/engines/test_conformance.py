"""The same awkward data gives DuckDB's metrics and findings on every engine."""

from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import tidegauge
from tests.tables import damage, found, times

# Berlin's clocks went forward on 30 March 2025, so that day has 23 hours.
ZONE, NOW, YESTERDAY = "Europe/Berlin", datetime(2025, 4, 8, 9), date(2025, 4, 7)
TIME_COLUMNS = ("end", "wall", "day", "iso", "zoned", "millis", "digits")


@cache
def awkward(non_finite=True):
    frame = times(days=24, rows=60, until=NOW)
    rng, size, ts = np.random.default_rng(1), frame.height, pl.col("ts")
    instant = ts.dt.replace_time_zone("UTC")
    frame = frame.with_columns(
        end=instant,
        wall=ts,
        day=ts.dt.date(),
        iso=ts.dt.to_string("%Y-%m-%dT%H:%M:%S"),
        zoned=instant.dt.convert_time_zone("Asia/Kolkata").dt.to_string("%Y-%m-%dT%H:%M:%S%:z"),
        millis=ts.dt.epoch("ms"),
        digits=ts.dt.to_string("%Y%m%d").cast(int),
        customerId=pl.int_range(size) + 2**62,
        order=pl.Series(rng.integers(10**17, 9 * 10**18, size)),
        price=pl.Series(rng.uniform(5, 50, size)).cast(pl.Decimal(12, 2)),
        paid=pl.Series(rng.random(size) < 0.7),
        note=pl.format("it's № {}", pl.Series(rng.integers(10**4, 10**6, size))),
        **{
            "from": pl.Series(rng.choice(["web", "Web", "ios", "100% \\"], size)),
            "Net Amount": pl.Series(rng.uniform(10, 20, size)),
        },
    )
    frame = damage(frame, YESTERDAY, share=0.6, order=None)
    for back, value in enumerate(["nan", "inf", "-inf"] * non_finite, start=3):
        day = YESTERDAY - timedelta(days=back)
        frame = damage(frame, day, share=0.05, **{"Net Amount": float(value)})
    return frame.drop("ts")


@pytest.fixture(scope="session")
def both(warehouse, tmp_path_factory):
    """Checks a table on the engine and on DuckDB, and gives the result once they agree."""
    # MariaDB cannot hold NaN, and SQLite stores it as NULL.
    group = awkward(warehouse.name not in ("mariadb", "sqlite"))
    tables = {"group": group, "hollow": group.clear()}
    warehouse.load(**tables)

    def check(name, **settings):
        settings = {"table": name, "as_of": NOW, "timezone": ZONE, "store": False} | settings
        [ours] = tidegauge.check(warehouse.url, **settings).tables
        [theirs] = tidegauge.check(tables[name], **settings).tables
        assert [e.reason for e in ours.evaluations if e.status == "error"] == []
        assert (ours.error, ours.time, ours.status) == (None, theirs.time, theirs.status)
        metrics, expected = ({s.key: s.values for s in t.series} for t in (ours, theirs))
        assert metrics.keys() == expected.keys()
        for key, values in metrics.items():
            np.testing.assert_allclose(values, expected[key], rtol=1e-7, err_msg=str(key))
        assert [f.message for f in ours.findings] == [f.message for f in theirs.findings]
        assert [i.title for i in ours.incidents] == [i.title for i in theirs.incidents]
        return ours

    return check


def test_metrics_and_findings(both, warehouse):
    table = both(
        "group",
        time="end",
        exclude_columns=TIME_COLUMNS,
        segments=["from", "paid"],
        where=warehouse.sql("price > 6", ["price"]),
        metrics={"takings": warehouse.sql("SUM(price * 2)", ["price"])},
    )
    assert ("column", "order", "null_rate") in found(table)
    assert len(table.series) > 60


def test_every_spelling_of_time(both):
    scopes = [{"time": name} for name in TIME_COLUMNS[1:]] + [{"time": "end", "every": "6h"}]
    checks = [scope | {"row_count": True} for scope in scopes]
    table = both("group", time="end", include_columns=[], checks=checks)
    instants = awkward()["end"].dt.convert_time_zone(ZONE).dt.date()
    short_day = [
        series.values[series.buckets == np.datetime64("2025-03-30")][0]
        for series in table.series
        if series.key.metric == "row_count" and series.every == "day"
    ]
    by_zone, by_clock = ((days == date(2025, 3, 30)).sum() for days in (instants, awkward()["day"]))
    assert by_zone < by_clock
    assert sorted(short_day) == [by_zone] * 3 + [by_clock] * 4


def test_rules_on_a_snapshot(both):
    columns = {
        "order": {"not_null": True},
        "customerId": {"unique": True},
        "from": {"values": ["web", "ios", "100% \\"]},
        "price": {"range": [5, 49]},
        "note": {"pattern": r"№ \d{6}$"},
    }
    table = both(
        "group", time="none", include_columns=["price", "from"], columns=columns, samples=2
    )
    failed = {finding.column for finding in table.findings if finding.kind == "rule"}
    assert failed == {"order", "from", "price", "note"}


def test_an_empty_table(both):
    assert both("hollow", time="end").status != "pass"


def test_a_sample_of_rows_gives_nearly_the_same_mean(both, warehouse):
    settings = {"table": "group", "as_of": NOW, "store": False, "time": "end", "every": "week"}
    [table] = tidegauge.check(warehouse.url, sample=0.5, include_columns="price", **settings).tables
    [mean] = [series.values for series in table.series if series.key.metric == "mean"]
    assert np.nanmean(mean) == pytest.approx(27.5, rel=0.1)


@pytest.mark.servers
@pytest.mark.parametrize("name", ["sqlite", "postgres", "mariadb"])
def test_a_thousand_columns_fit_the_engines_that_limit_a_select_list(warehouses, name):
    warehouse = warehouses(name)
    wide = pl.DataFrame({f"c{n}": [n, n + 1, None] for n in range(1000)})
    if warehouse.name == "mariadb":  # A row of 1,000 BIGINTs is too long for it.
        warehouse.execute(f"CREATE TABLE wide ({', '.join(f'{c} int' for c in wide.columns)})")
        warehouse.execute(
            *(f"INSERT INTO wide VALUES {r}".replace("None", "NULL") for r in wide.rows())
        )
    else:
        warehouse.load(wide=wide)
    [table] = tidegauge.check(warehouse.url, table="wide", store=False, batch_size=1000).tables
    rates = [series.values[-1] for series in table.series if series.key.metric == "null_rate"]
    assert rates == pytest.approx([1 / 3] * 1000)
