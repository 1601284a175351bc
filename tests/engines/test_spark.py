"""The ways into Spark, beside its catalog."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

from tests import servers
from tests.engines.helpers import opened
from tidegauge import TidegaugeError
from tidegauge.engines import open_frame
from tidegauge.engines.sql import parse_select, template
from tidegauge.errors import QueryError

pytestmark = pytest.mark.servers


def ask(engine, sql):
    return engine.query(parse_select(sql, "spark", "The test"))


def test_a_frame_is_queried_by_name_and_its_session_is_left_as_it_was(spark_server):
    session, _ = spark_server
    session.range(1).createOrReplaceTempView("orders")
    frame = session.sql("SELECT id, named_struct('net amount', 1.5D) AS pay FROM range(3)")
    with open_frame(frame, "orders") as engine:
        assert engine.describe("orders").column("net amount").family == "float"
        assert ask(engine, "SELECT SUM(orders.id) FROM orders") == [(3,)]
    assert [t.name for t in session.catalog.listTables() if t.isTemporary] == ["orders"]
    assert session.table("orders").count() == 1
    assert session.conf.get("spark.sql.session.timeZone") == "America/Los_Angeles"
    session.catalog.dropTempView("orders")


@pytest.mark.parametrize("remote", [False, True], ids=["local", "connect"])
def test_a_folder_of_parquet_has_the_tables_that_it_has_on_duckdb(spark_server, tmp_path, remote):
    days = pl.DataFrame({"day": [date(2026, 3, 7), date(2026, 3, 8)], "n": [1, 2]})
    days.write_parquet(tmp_path / "events", partition_by="day")
    days.write_parquet(tmp_path / "users [old].parquet")
    options = {"spark.remote": spark_server[1]} if remote else {}
    with opened(str(tmp_path), engine="spark", options=options) as engine:
        assert engine.tables() == ["events", "users [old]"]
        assert engine.describe("events").column("day").family == "date"
        assert ask(engine, "SELECT SUM(n) FROM events WHERE day > '2026-03-07'") == [(2,)]
        assert ask(engine, "SELECT SUM(n) FROM `users [old]`") == [(3,)]


def test_connect_reads_the_catalog_and_hides_its_token(spark_server, capfd):
    session, url = spark_server
    session.sql("CREATE SCHEMA remote")
    session.sql("CREATE TABLE remote.t (s STRING, d DATE) USING PARQUET PARTITIONED BY (d)")
    session.sql("INSERT INTO remote.t VALUES ('private', DATE '2026-03-08')")
    with opened(url) as engine:
        assert engine.describe("remote.t").partition.name == "d"
        with pytest.raises(QueryError) as raised:
            ask(engine, "SELECT CAST(s AS INT) FROM remote.t")
    assert "private" not in str(raised.value) + "".join(capfd.readouterr())
    assert opened(f"{url}/;token={servers.PASSWORD}").identity == url


@pytest.mark.parametrize("remote", [False, True], ids=["local", "connect"])
def test_a_slow_job_is_interrupted(spark_server, remote):
    engine = opened(spark_server[1] if remote else "spark://", timeout="1s")
    with engine, pytest.raises(TidegaugeError, match="timeout of 1 second"):
        engine.fetch("SELECT MAX(XXHASH64(id)) FROM range(10000000000)")


def test_a_connect_server_that_is_down_is_an_error():
    with pytest.raises(TidegaugeError, match="Cannot connect to sc://"):
        opened(f"sc://127.0.0.1:{servers.free_port()}").tables()


def test_a_database_table_can_be_read_by_spark(spark_server, warehouses):
    at = datetime(2026, 3, 8, 2, 30)
    warehouses("postgres").load(Pulled=pl.DataFrame({"at": [at], "utc": [at.replace(tzinfo=UTC)]}))
    with warehouses("postgres").open(engine="spark") as engine:
        table = engine.describe("public.Pulled")
        assert (engine.dialect, [c.family for c in table.columns]) == (
            "spark",
            ["timestamp", "instant"],
        )
        sql = "SELECT TG_EPOCH_OF_TIMESTAMP(at), TG_EPOCH_OF_INSTANT(utc) FROM :t"
        assert engine.query(template(sql, t=table.sql)) == [(1772937000, 1772937000)]
