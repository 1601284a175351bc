"""With dbt-core itself, from its own environment in .tools/dbt."""

import json
import os
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import duckdb
import pytest

from tests.dbt.helpers import NOW, orders
from tidegauge.cli import main

pytestmark = pytest.mark.servers

DBT = os.environ.get("TIDEGAUGE_TEST_DBT", str(Path(__file__).parents[2] / ".tools/dbt/bin/dbt"))
FILES = {
    "dbt_project.yml": """
name: shop
profile: shop
flags: {send_anonymous_usage_stats: false, version_check: false}
vars:
  elementary: {anomaly_sensitivity: 3.3}
models:
  shop:
    marts:
      +tags: [finance]
      +meta: {owner: "@finance", channel: money, alert_suppression_interval: 12}
""",
    # Only the name of Elementary's test is needed, for dbt to parse the YAML.
    "dbt_packages/elementary/dbt_project.yml": "name: elementary",
    "dbt_packages/elementary/macros/tests.sql": """
{% test column_anomalies(model, column_name, column_anomalies) %} select 1 where false {% endtest %}
""",
    "packages.yml": "packages: [{local: dbt_packages/elementary}]",
    "seeds/platforms.csv": "platform\nweb\nios\n",
    "models/staged.sql": "select id, created_at, platform, email as contact, amount "
    "from {{ source('raw', 'orders') }}",
    "models/hidden.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('staged') }}",
    "models/mailing.sql": "{{ config(materialized='incremental') }} "
    "select id, created_at, contact from {{ ref('hidden') }}",
    "models/marts/revenue.sql": "select id, created_at, amount from {{ ref('staged') }}",
    "tests/dear_orders.sql": "{{ config(severity='warn') }} "
    "select * from {{ ref('revenue') }} where id < 3 and amount > 0",
    "models/shop.yml": """
sources:
  - name: raw
    config:
      loaded_at_field: loaded_at
      freshness: {error_after: {count: 36500, period: day}}
    tables:
      - name: orders
        config: {meta: {elementary: {timestamp_column: created_at}}}
        columns:
          - name: email
            data_tests:
              - elementary.column_anomalies: {arguments: {column_anomalies: [null_percent]}}
models:
  - name: revenue
    columns: [{name: id, data_tests: [unique]}]
exposures:
  - name: newsletter
    type: application
    owner: {email: crm@example.com}
    depends_on: [ref('mailing')]
""",
}
ROWS = orders(
    days=30, email="CASE WHEN i % 2 = 0 THEN 'user' || (i + 100000) || '@example.com' END"
)


def on_duckdb(folder, request):
    with duckdb.connect(folder / "shop.duckdb") as database:
        database.execute(f"CREATE SCHEMA raw; CREATE TABLE raw.orders AS {ROWS}")
    return {"type": "duckdb", "path": "shop.duckdb", "schema": "dev"}


def on_postgres(folder, request):
    import psycopg

    url = request.getfixturevalue("postgres_url")
    with psycopg.connect(url) as database, database.cursor() as cursor:
        cursor.execute(
            "CREATE SCHEMA raw; CREATE TABLE raw.orders (id bigint, created_at timestamp, "
            "loaded_at timestamp, platform text, email text, amount float8)"
        )
        with cursor.copy("COPY raw.orders FROM STDIN") as copy:
            for row in duckdb.sql(ROWS).fetchall():
                copy.write_row(row)
    parts = urlsplit(url)
    request.getfixturevalue("monkeypatch").setenv("DBT_ENV_SECRET_PG", unquote(parts.password))
    login = {"host": parts.hostname, "port": parts.port, "user": parts.username}
    secret = {"password": "{{ env_var('DBT_ENV_SECRET_PG') }}"}
    return {"type": "postgres", "dbname": parts.path[1:], "schema": "dev"} | login | secret


@pytest.fixture(params=[on_duckdb, on_postgres])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEGAUGE_STORE", "store")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    dev = request.param(tmp_path, request)
    outputs = {"dev": dev, "prod": dev | {"schema": "live"}}
    (tmp_path / "profiles.yml").write_text(
        json.dumps({"shop": {"target": "dev", "outputs": outputs}})
    )
    return tmp_path


def test_a_day_with_dbt(folder, capfd):
    def run(*arguments):
        status = main(
            [arguments[0], "--as-of", NOW.isoformat(), "--format", "json", *arguments[1:]]
        )
        out, err = capfd.readouterr()
        return status, {table["name"]: table for table in json.loads(out)["tables"]} if out else err

    subprocess.run([DBT, "source", "freshness"], check=True, capture_output=True)
    status, tables = run("dbt", "--dbt", DBT, "--", "build")
    assert status == 0
    assert tables.keys() == {"raw.orders", "platforms", "staged", "mailing", "revenue"}
    incidents = [i for table in tables.values() for i in table["incidents"] if i["state"] == "open"]
    roots = {incident["table"]: incident for incident in incidents if not incident["caused_by"]}
    assert roots.keys() == {"raw.orders", "revenue"}
    assert roots["raw.orders"]["downstream"] == ["staged", "hidden", "mailing", "newsletter"]
    assert roots["raw.orders"]["owners"] == ["crm@example.com"]
    revenue = tables["revenue"]
    assert [(f["metric"], f["observed"]) for f in revenue["findings"]] == [("dear_orders", 3)]
    told = [revenue["ownership"][key] for key in ("owners", "tags", "channel", "remind")]
    assert (revenue["status"], told) == ("warn", [["@finance"], ["finance"], "money", "12h"])

    status, message = run("check", ".", "--target", "prod")
    assert status == 2 and "dbt parse --target prod" in message

    (folder / "models/mailing.sql").write_text("select nonsense from {{ ref('staged') }}")
    status, tables = run("dbt", "--dbt", DBT, "--", "run", "--select", "mailing")
    assert (status, list(tables)) == (1, ["mailing"])
    assert any("nonsense" in finding["message"] for finding in tables["mailing"]["findings"])

    (folder / "models/mailing.sql").write_text("select * from {{ ref('nowhere') }}")
    status, tables = run("dbt", "--dbt", DBT, "--", "build")
    assert status == 2
    assert "`dbt build` stopped with status 2" in tables["shop"]["findings"][0]["message"]
