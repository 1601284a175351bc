"""URLs, missing drivers and SQLite's loose types. No server is needed."""

import sqlite3
import sys

import pytest

from tests.engines.helpers import opened
from tidegauge import TidegaugeError
from tidegauge.config.sources import Source
from tidegauge.engines.address import Address
from tidegauge.engines.sql import parse_select, template
from tidegauge.engines.tables import Family
from tidegauge.errors import QueryError, redact

DRIVERS = {
    "postgresql+psycopg2://127.0.0.1/shop": ("psycopg", "postgres"),
    "mariadb://127.0.0.1/shop": ("pymysql", "mysql"),
    "redshift://127.0.0.1/shop": ("redshift_connector", "redshift"),
    "snowflake://me@account/shop": ("snowflake.connector", "snowflake"),
    "bigquery://project/shop": ("google.cloud.bigquery", "bigquery"),
    "databricks://127.0.0.1/shop": ("databricks.sql", "databricks"),
    "sc://127.0.0.1:15002": ("pyspark.sql", "spark"),
}


@pytest.mark.parametrize("url", DRIVERS)
def test_a_missing_driver_names_its_extra(url, monkeypatch):
    module, extra = DRIVERS[url]
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(TidegaugeError, match=f"`{extra}` extra"):
        opened(url)


def test_a_misspelled_scheme_gets_a_suggestion():
    with pytest.raises(TidegaugeError, match='Did you mean "snowflake"'):
        opened("snowflak://me@account/shop")


def test_secrets_are_masked_wherever_they_were_given():
    url = "postgresql://ann:in%2Fthe@url@127.0.0.1:6543/shop?sslpassword=in-query"
    source = Source(url=url, options={"keyfile_json": {"private_key": "in-options"}})
    address = Address.of(source)
    assert (address.user, address.password) == ("ann", "in/the@url")
    assert address.identity("postgresql", 5432, "shop") == "postgresql://127.0.0.1:6543/shop"
    assert redact("in/the@url in%2Fthe@url in-query in-options") == "*** *** *** ***"
    assert "in-" not in repr(source)


@pytest.mark.parametrize("password", ["12/zebra", "zebra/x", "12#zebra", "12?zebra", "[zebra"])
def test_a_password_that_breaks_the_url_is_explained_and_not_shown(password):
    with pytest.raises(TidegaugeError, match="%2F") as raised:
        Address.of(Source(url=f"postgresql://ann:{password}@127.0.0.1/shop"))
    assert "zebra" not in str(raised.value)


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "my shop?.db"
    with sqlite3.connect(path) as connection:
        connection.executescript("""
            CREATE TABLE "a.b" (at DATETIME, epoch DATETIME, zoned DATETIME, bare, amount REAL);
            INSERT INTO "a.b" VALUES
              ('2026-03-08T01:00:00', 1772928000, '2026-03-08 01:00:00+02:00', 1.5, 4),
              ('2026-03-08 03:00:00', 1772928000, '2026-03-08 01:00:00+02:00', 2, 'n/a');
            CREATE VIEW recent AS SELECT amount + 1 AS more FROM "a.b";
        """)
    connection.close()
    return str(path)


def test_sqlite_types_come_from_the_values(shop):
    with opened(shop) as engine:
        assert engine.tables() == ["a.b", "recent"]
        families = [column.family for column in engine.describe("a.b").columns]
        assert families == ["timestamp", "integer", "instant", "float", "float"]
        assert engine.describe("main.RECENT").columns[0].family == Family.FLOAT


def test_sqlite_compares_times_as_times_and_leaves_text_out_of_means(shop):
    with opened(shop) as engine:
        sql = """SELECT TG_COUNT_IF(at < TG_TIMESTAMP('2026-03-08 02:00:00')),
            TG_COUNT_IF(zoned < TG_INSTANT('2026-03-08 00:00:00')),
            AVG(TG_FINITE(amount)) FROM :t"""
        assert engine.query(template(sql, t=engine.describe("a.b").sql)) == [(1, 2, 4)]


def test_sqlite_refuses_a_misspelled_column_rather_than_reading_it_as_text(shop):
    with opened(shop) as engine, pytest.raises(QueryError, match="no such column"):
        engine.query(parse_select('SELECT "moer" FROM recent', "sqlite", "The test"))


def test_sqlite_is_read_only_and_times_out(shop):
    with opened(shop, timeout="0.05s") as engine:
        with pytest.raises(QueryError, match="readonly"):
            engine.fetch("DROP VIEW recent")
        endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT MAX(i) FROM n"
        with pytest.raises(TidegaugeError, match="`timeout`"):
            engine.fetch(endless)


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with pytest.raises(TidegaugeError, match="no SQLite file"):
        opened(f"sqlite:///{tmp_path}/gone.db")
    assert not list(tmp_path.iterdir())


def test_a_budget_makes_any_database_metered(shop):
    with opened(shop) as free, opened(shop, budget="0.000001s") as metered:
        assert (free.metered, metered.metered, metered.over_budget()) == (False, True, False)
        free.tables(), metered.tables()
        assert (free.over_budget(), metered.over_budget()) == (False, True)
