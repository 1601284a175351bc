"""What is sent to the cloud warehouses, and what is made of their answers."""

import base64
import json
import re
from datetime import UTC, datetime
from unittest import mock

import polars as pl
import pytest

import tidegauge
from tests import servers
from tests.engines.helpers import opened
from tests.tables import NOW, orders
from tidegauge import TidegaugeError
from tidegauge.engines import database
from tidegauge.engines.sql import template
from tidegauge.errors import QueryError

pytestmark = pytest.mark.servers


@pytest.fixture
def bigquery(warehouses):
    return warehouses("bigquery")


@pytest.fixture
def jobs(monkeypatch):
    """The query jobs that the BigQuery client sends."""
    from google.cloud.bigquery._http import Connection

    sent, send = [], Connection.api_request

    def spy(self, *arguments, **request):
        if "query" in (request.get("data") or {}).get("configuration", {}):
            sent.append(json.loads(json.dumps(request["data"])))
        return send(self, *arguments, **request)

    monkeypatch.setattr(Connection, "api_request", spy)
    return sent


def test_every_bigquery_job_is_capped_placed_timed_and_labelled(bigquery, jobs):
    with bigquery.open() as engine:
        assert (engine.fetch("SELECT 1"), engine.metered) == ([(1,)], True)
    [job] = jobs
    assert job["jobReference"]["location"] == "EU"
    assert job["configuration"]["query"]["maximumBytesBilled"] == "100000000000"
    assert job["configuration"]["jobTimeoutMs"] == "600000"
    assert job["configuration"]["labels"] == {"application": "tidegauge"}


@pytest.mark.parametrize("partition", ["ts", "day"])
def test_every_query_bounds_the_bare_partition_column(bigquery, jobs, partition):
    name, rows = (
        f"by_{partition}",
        orders(days=30, rows=20).with_columns(day=pl.col("ts").dt.date()),
    )
    bigquery.load(unparted=rows)
    with bigquery.open() as engine:
        client, driver = engine.connection, engine.driver
        table = driver.Table(f"test-project.shop.{name}", client.get_table("shop.unparted").schema)
        table.time_partitioning = driver.TimePartitioning(field=partition)
        client.create_table(table)
        engine.run(f"INSERT INTO shop.{name} SELECT * FROM shop.unparted")
        assert engine.describe(name).partition.name == partition
    jobs.clear()
    settings = {"table": name, "as_of": NOW, "time": "ts", "store": False}
    [dry] = tidegauge.check(bigquery.url, dry_run=True, **settings).tables
    assert all(job["configuration"]["dryRun"] for job in jobs)
    assert dry.queries
    assert all("reads up to" in query for query in dry.queries)
    assert tidegauge.check(bigquery.url, **settings).tables[0].rows
    bounded = re.compile(rf"`{partition}` >= CAST\('\d{{4}}-")
    queries = [job["configuration"]["query"]["query"] for job in jobs]
    assert [query for query in queries if not bounded.search(query)] == []


def test_bigquery_counts_billed_bytes_against_the_budget(bigquery):
    from google.cloud.bigquery import QueryJob

    with bigquery.open(budget_bytes="1GB") as engine:
        with mock.patch.object(QueryJob, "total_bytes_billed", 6 * 10**8):
            spent = [engine.fetch("SELECT 1") and engine.over_budget() for _ in range(2)]
        assert spent == [False, True]


def test_a_query_over_the_cap_is_not_tried_again_in_parts(bigquery):
    from google.api_core.exceptions import InternalServerError

    # BigQuery reports this with status 500, like a fault that may pass.
    error = InternalServerError("Query exceeded limit for bytes billed: 1000. 10485760 required.")
    with (
        bigquery.open(max_bytes="1kB") as engine,
        mock.patch.object(engine.connection, "query", side_effect=error) as query,
        pytest.raises(TidegaugeError, match=r"more than 1.0 KB.*`max_bytes`") as raised,
    ):
        engine.fetch("SELECT 1")
    assert (query.call_count, isinstance(raised.value, QueryError)) == (1, False)


def test_a_misspelled_bigquery_option_is_refused():
    with pytest.raises(TidegaugeError, match='Did you mean "location"'):
        opened("bigquery://project/shop?locaton=EU")


@pytest.mark.parametrize("name", ["bigquery", "spark"])
def test_fields_of_a_struct_are_measured(warehouses, name):
    using = "USING PARQUET" * (name == "spark")
    home = "shop." * (name == "bigquery")
    warehouses(name).load(kinds=pl.DataFrame({"kind": ["a", "b", None]}))
    columns = "pay STRUCT<amount INT, how STRING>, tags ARRAY<STRING>"
    warehouses(name).execute(
        f"CREATE TABLE {home}nested ({columns}) {using}",
        f"INSERT INTO {home}nested (pay) SELECT STRUCT(2 AS amount, kind AS how) FROM {home}kinds",
    )
    [table] = tidegauge.check(warehouses(name).url, table="nested", store=False).tables
    values = {series.key[:2]: series.values[-1] for series in table.series}
    assert (values["pay.amount", "mean"], values["pay.how", "null_rate"]) == (2, 1 / 3)


@pytest.mark.parametrize("encoding", ["PEM", "DER"])
def test_snowflake_signs_in_with_a_key_and_sets_its_limits(warehouses, encoding):
    import snowflake.connector
    from cryptography.hazmat.primitives import serialization as keys
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        getattr(keys.Encoding, encoding),
        keys.PrivateFormat.PKCS8,
        keys.BestAvailableEncryption(b"dummy-phrase"),
    )
    text = (key if encoding == "PEM" else base64.b64encode(key)).decode()
    url = warehouses("snowflake").url.replace(f":{servers.PASSWORD}", "")
    options = {"private_key": text, "private_key_passphrase": "dummy-phrase"}
    with (
        mock.patch("snowflake.connector.connect", wraps=snowflake.connector.connect) as connect,
        opened(url, options=options, timeout="5m") as engine,
    ):
        assert (engine.fetch("SELECT 1"), engine.metered) == ([(1,)], True)
        assert engine.identity == "snowflake://account/SHOP"
    session = connect.call_args.kwargs["session_parameters"]
    assert (session["QUERY_TAG"], session["STATEMENT_TIMEOUT_IN_SECONDS"]) == ("tidegauge", 300)


def test_snowflake_metadata_versions_tables_but_not_views(warehouses):
    at = datetime(2026, 3, 8, tzinfo=UTC)
    listing = [("SHOP", "PUBLIC", "T", "BASE TABLE", at, 5, 99)]
    listing += [("SHOP", "PUBLIC", "V", "VIEW", at, None, None)]
    with warehouses("snowflake").open() as engine, mock.patch.object(engine, "run") as run:
        run.side_effect = [listing, *[[("N", "NUMBER(38,0)")]] * 2]
        table, view = engine.describe("shop.public.t"), engine.describe("v")
    assert (table.name, table.modified_at, table.rows) == ("PUBLIC.T", at, 5)
    assert (bool(table.version), view.version, view.modified_at) == (True, None, None)


def test_redshift_gets_none_of_the_sql_that_it_refuses(warehouses):
    query = template(
        "SELECT TG_QUANTILE(a, 0.5), TG_QUANTILE_DISC(b, 0.5), COUNT(DISTINCT a), AVG(b), "
        "TG_COUNT_IF(a > 0), MAX(TG_TEXT(c)), MAX(TG_EPOCH_OF_INSTANT(d)) FROM t"
    )
    sql = warehouses("redshift").open().render(query)
    assert not re.search(r"PERCENTILE|FILTER|EXTRACT|VARCHAR\)|AVG\(b\)", sql)


DATABRICKS = "databricks://127.0.0.1/main/shop?http_path=/sql/1"


def test_databricks_never_opens_a_browser():
    with pytest.raises(TidegaugeError, match="`token`"):
        opened(DATABRICKS)


def test_the_databricks_driver_takes_our_arguments_and_a_failure_hides_the_token(monkeypatch):
    monkeypatch.setattr(database, "RETRY_WAITS", ())
    options = {"token": servers.PASSWORD, "_port": servers.free_port()}
    options |= {"_retry_stop_after_attempts_count": 1}
    with pytest.raises(TidegaugeError, match=r"Cannot connect.*refused") as raised:
        opened(DATABRICKS, options=options).tables()
    assert servers.PASSWORD not in str(raised.value)


def test_databricks_takes_its_version_from_the_last_write():
    at = datetime(2026, 3, 8, tzinfo=UTC)
    answers = [
        [("shop",)],
        [("shop", "orders", False)],
        [("day", "date"), ("# Partition Information", ""), ("# col_name", "x"), ("day", "date")],
        [(8, datetime.now(UTC), "1", "me", "OPTIMIZE"), (7, at, "1", "me", "MERGE")],
    ]
    cursor = mock.Mock(**{"fetchall.side_effect": answers})
    token = mock.Mock(**{"raise_for_status.return_value.json.return_value": {"access_token": "t"}})
    with (
        mock.patch("databricks.sql.connect") as connect,
        mock.patch("httpx.post", return_value=token),
        opened(f"{DATABRICKS}&client_id=me&client_secret={servers.PASSWORD}") as engine,
    ):
        connect.return_value.cursor.return_value = cursor
        table = engine.describe("orders")
    assert (table.modified_at, table.version[:2], table.partition.name) == (at, "7 ", "day")
    sent = connect.call_args.kwargs
    assert (sent["access_token"], sent["enable_telemetry"]) == ("t", False)
    assert sent["session_configuration"] == {"TIMEZONE": "UTC", "STATEMENT_TIMEOUT": "600"}
