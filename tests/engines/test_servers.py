"""Connections to real PostgreSQL and MariaDB servers: limits, refusals and losses."""

from datetime import UTC, datetime

import polars as pl
import pytest

import tidegauge
from tests import servers
from tests.engines.helpers import Warehouse, opened
from tests.tables import NOW, check, damage, orders
from tidegauge import TidegaugeError
from tidegauge.engines import database
from tidegauge.engines.sql import template
from tidegauge.engines.tables import NoSuchTableError
from tidegauge.errors import QueryError
from tidegauge.transform import clean_table

pytestmark = pytest.mark.servers


@pytest.fixture(params=["postgres", "mariadb", "redshift"])
def server(request, warehouses, monkeypatch):
    monkeypatch.setattr(database, "RETRY_WAITS", (0, 0))
    return warehouses(request.param)


@pytest.fixture
def postgres(postgres_url):
    return Warehouse("postgres", postgres_url)


def test_connections_only_read(server):
    server.load(kept=pl.DataFrame({"n": [1]}))
    with server.open() as engine, pytest.raises(QueryError, match=r"(?i)read.only"):
        engine.fetch("DELETE FROM kept")


def test_a_slow_query_is_stopped_and_the_next_one_runs(server):
    slow = "SELECT BENCHMARK(1e10, SHA2(1, 256)) FROM (SELECT SLEEP(30)) AS s, mysql.user"
    with server.open(timeout="1s") as engine:
        with pytest.raises(TidegaugeError, match="timeout of 1 second") as raised:
            engine.fetch(slow if server.name == "mariadb" else "SELECT pg_sleep(30)")
        assert not isinstance(raised.value, QueryError)
        assert engine.fetch("SELECT 1") == [(1,)]


def test_a_lost_connection_is_made_again(server):
    own, kill = "SELECT pg_backend_pid()", "SELECT pg_terminate_backend({}, 5000)"
    if server.name == "mariadb":
        own, kill = "SELECT CONNECTION_ID()", "KILL {}"
    with server.open() as engine:
        first = engine.fetch(own)[0][0]
        server.execute(kill.format(first))
        assert engine.fetch(own)[0][0] != first


def test_a_connection_that_is_lost_every_time_says_so(postgres):
    with postgres.open() as engine, pytest.raises(TidegaugeError, match="Lost the connection"):
        engine.fetch("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)")


def test_a_wrong_password_or_port_is_named_without_the_password(server):
    url = server.url.replace(servers.PASSWORD, "wrong-secret")
    closed = {"port": servers.free_port()}
    for options, cause in (({}, "authentication failed|Access denied"), (closed, "refused")):
        with pytest.raises(TidegaugeError, match=f"^Cannot connect.*({cause})") as raised:
            opened(url, options=options).tables()
        assert "wrong-secret" not in str(raised.value)


def test_the_least_grants_suffice_and_a_refusal_is_one_tables(postgres):
    postgres.execute(
        "CREATE SCHEMA sales; CREATE SCHEMA hidden; CREATE TABLE hidden.pay (n int)",
        "CREATE TABLE sales.open (n int); CREATE TABLE sales.shut (n int)",
        f"CREATE ROLE watcher LOGIN PASSWORD '{servers.PASSWORD}'",
        "GRANT USAGE ON SCHEMA sales TO watcher; GRANT SELECT ON sales.open TO watcher",
    )
    with postgres.open(options={"user": "watcher"}) as engine:
        assert engine.tables() == ["sales.open", "sales.shut"]
        with pytest.raises(TidegaugeError, match="permission denied for table shut"):
            engine.query(template("SELECT COUNT(*) FROM :t", t=engine.describe("shut").sql))
        assert engine.fetch("SELECT COUNT(*) FROM sales.open") == [(0,)]


def test_postgres_queries_are_tagged_and_cannot_lift_their_limits(postgres):
    postgres.execute("CREATE SEQUENCE numbers")
    with postgres.open() as engine:
        seen = "SELECT application_name, query FROM pg_stat_activity WHERE pid = pg_backend_pid()"
        [(application, query)] = engine.fetch(seen)
        assert application == "tidegauge"
        assert "/* tidegauge */" in query
        engine.fetch("SELECT set_config('default_transaction_read_only', 'off', false)")
        with pytest.raises(QueryError, match="read-only"):
            engine.fetch("SELECT nextval('numbers')")


def test_postgres_names_and_types(postgres):
    postgres.execute(
        """CREATE SCHEMA "Sales"; CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN cents AS bigint;
        CREATE TYPE pay AS (amount numeric, "How" text);
        CREATE TABLE "Sales".orders (
          day date, mood mood, cents cents, pay pay, doc json, tags text[], key uuid, cash money
        ) PARTITION BY RANGE (day);
        CREATE TABLE "Sales".orders_all PARTITION OF "Sales".orders DEFAULT;
        INSERT INTO "Sales".orders (pay) VALUES ((2, 'card'));
        CREATE VIEW orders AS SELECT 1 AS n; CREATE MATERIALIZED VIEW "a.b" AS SELECT 1 AS n"""
    )
    with postgres.open() as engine:
        assert engine.tables() == ["Sales.orders", "public.a.b", "public.orders"]
        assert engine.describe("public.a.b").name == "public.a.b"
        with pytest.raises(TidegaugeError, match=r"Sales\.orders, public\.orders"):
            engine.describe("orders")
        with pytest.raises(NoSuchTableError, match=r'Did you mean "Sales\.orders"'):
            engine.describe("sales.ordres")
    with postgres.open(options={"schema": "public"}) as engine:
        assert engine.tables() == ["public.a.b", "public.orders"]
        table = engine.describe(f'"{engine.catalog}"."Sales"."orders"')
        assert {column.name: column.family for column in table.columns} == {
            **{"day": "date", "mood": "text", "cents": "integer", "key": "text"},
            **{"pay": "other", "pay.amount": "decimal", "pay.How": "text"},
            **{"doc": "other", "tags": "other", "cash": "other"},
        }
        assert table.partition.name == "day"
        query = template("SELECT :c FROM :t", c=table.column("how").sql, t=table.sql)
        assert engine.query(query) == [("card",)]
        assert engine.estimate(query).startswith("planner cost")


def test_nan_in_a_postgres_numeric_spoils_no_mean(postgres):
    with postgres.open() as engine:
        values = "(VALUES (CAST('NaN' AS NUMERIC)), (2), (4)) AS t(n)"
        assert engine.query(template(f"SELECT AVG(TG_DOUBLE(n)) FROM {values}")) == [(3,)]


def test_a_schema_is_checked_whole_and_one_broken_view_stops_nothing(postgres):
    postgres.load(orders=damage(orders(days=30, rows=200), email=None, share=0.5))
    postgres.execute(
        "CREATE VIEW amounts AS SELECT ts, amount FROM orders",
        "CREATE VIEW broken AS SELECT ts FROM orders WHERE email::int > 0",
    )
    run = tidegauge.check(postgres.url, as_of=NOW)
    statuses = {table.name: table.status for table in run.tables}
    assert statuses == {"public.amounts": "pass", "public.broken": "error", "public.orders": "fail"}
    assert "@example.com" not in str(run.to_dict())


def test_replacing_a_postgres_table_keeps_the_views_on_it(postgres):
    postgres.load(**{"results.runs": pl.DataFrame({"n": [1]})})
    postgres.execute("CREATE VIEW board AS SELECT * FROM results.runs")
    postgres.load(**{"results.runs": pl.DataFrame({"n": [2]})})
    with postgres.open() as engine:
        assert engine.fetch("SELECT * FROM board") == [(2,)]


def test_mariadb_tells_when_a_table_was_last_written(warehouses):
    before = datetime.now(UTC).replace(microsecond=0)
    warehouses("mariadb").execute("CREATE TABLE touched (n int)", "INSERT INTO touched VALUES (1)")
    with warehouses("mariadb").open() as engine:
        assert before <= engine.describe("touched").modified_at <= datetime.now(UTC)


def test_postgres_rules_read_short_floats_nan_and_word_edges_as_people_do(postgres):
    postgres.execute(
        "CREATE SCHEMA tidegauge; CREATE TABLE tidegauge.runs (n int)",
        "CREATE TABLE keys AS SELECT 1 AS id",
        "CREATE TABLE t AS SELECT 0.3::real r, 'NaN'::numeric n, 'a b' s, 2 id, "
        "DATE '2026-01-01' ts",
    )
    columns = {
        "r": {"range": [0.3, 0.3]},
        "n": {"range": {"min": 0}},
        "s": {"pattern": r"a\b.b"},
        "id": {"references": {"table": "keys", "scope": "bucket"}},
    }
    table = check(postgres.url, "2026-01-02", table="t", store=False, columns=columns)
    assert {f.column for f in table.findings if f.kind == "rule"} == {"n", "id"}
    with postgres.open() as engine:
        assert engine.tables() == ["public.keys", "public.t"]


def test_mariadb_tables_keep_their_types_through_the_outlier_transform(warehouses):
    server = warehouses("mariadb")
    server.execute(
        "CREATE TABLE typed (n SMALLINT, f FLOAT, t TIME, e ENUM('a', 'b'), s TIMESTAMP NULL)",
        "INSERT INTO typed VALUES (1, 16777216, '-100:00:01', 'b', NULL)",
    )
    clean_table(
        server.url, "n", table="typed", output=server.url, output_table="copy", action="cap"
    )
    with server.open() as engine:
        assert engine.describe("copy").columns == engine.describe("typed").columns
        found = engine.fetch("SELECT n, f + 0e0, CONCAT(t), e, s FROM copy")
    assert found == [(1, 16777216, "-100:00:01", "b", None)]
