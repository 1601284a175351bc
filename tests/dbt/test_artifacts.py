"""dbt's own results as findings and history."""

from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import tidegauge
from tests.alerts import fakes
from tests.alerts.fakes import SlackBot
from tests.dbt.helpers import DEV, NOW, Builder, check, execute, found, orders, relation
from tidegauge import TidegaugeError, lifecycle
from tidegauge.cli import main
from tidegauge.dbt import load_project
from tidegauge.dbt.elementary_tables import elementary_tables
from tidegauge.render.dbt import sections
from tidegauge.store import Store

MODEL = "model.shop.orders"
DAY = timedelta(days=1)


@pytest.fixture
def project(tmp_path):
    project = Builder(tmp_path, outputs={"dev": DEV, "prod": DEV})
    project.model("orders", materialized="incremental", description="One row <b>an order</b>.")
    execute(tmp_path, f"CREATE TABLE orders AS {orders(days=30)}")
    return project


@pytest.fixture
def store(project):
    with Store(project.folder / "store") as store:
        yield store


def stored_check(project, **options):
    return check(project.folder, store=project.folder / "store", **options)


def test_a_failed_test_stays_open_until_it_passes(project):
    config = {"meta": {"owner": "@ana, @bo", "alert_suppression_interval": 6}}
    test = project.test("not_null", MODEL, "email", config=config)
    project.ran({test: {"status": "fail", "failures": 25, "compiled_code": " select 1 "}})
    (table,) = stored_check(project).tables
    (finding,) = table.findings
    assert (table.status, finding.kind, finding.column) == ("fail", "rule", "email")
    assert (finding.observed, finding.sql) == (25, "select 1")
    assert (finding.ownership.owners, finding.ownership.remind) == (["@ana", "@bo"], "6h")

    for later, (results, arguments, status) in enumerate(
        [
            ({MODEL: "success", test: "skipped"}, {}, "fail"),
            ({test: "success"}, {"which": "compile"}, "fail"),
            ({test: "pass"}, {}, "pass"),
            ({test: {"status": "warn", "failures": 2}}, {}, "warn"),
        ]
    ):
        project.ran(results, at=NOW + timedelta(seconds=later + 1), **arguments)
        assert stored_check(project).status == status


def test_a_failed_model_is_a_finding_without_its_data(project):
    message = (
        "Runtime Error in model x\n  Conversion Error: Could not convert string 'marker' to INT"
    )
    broken = project.model("broken", [MODEL])
    orphan = project.add("test", "adds_up")
    project.ran({broken: {"status": "error", "message": message}, orphan: "error"})
    run = stored_check(project)
    assert found(run) == {("broken", "rule", None, "dbt_run"), ("shop", "rule", None, "adds_up")}
    assert "Could not convert" in str(run.to_dict()) and "marker" not in str(run.to_dict())


def test_environments_share_nothing(project, cli):
    project.ran({MODEL: "error"}, target="prod")
    assert stored_check(project, dbt_target="prod").status == "fail"
    project.ran({}, target="dev")
    run = stored_check(project)
    assert (run.environment, run.status) == ("dev", "pass")
    cli("report", "prod.html", "--store", project.folder / "store", "--profile-target", "prod")
    assert "dbt failed on orders" in Path("prod.html").read_text()
    project.ran({MODEL: "error"}, target="dev")
    stored_check(project)
    listed = cli("incidents", "--store", project.folder / "store").out
    assert "orders (dev)" in listed and "orders (prod)" in listed


def test_a_policy_hides_no_failed_build(project):
    project.ran({MODEL: "error"})
    assert stored_check(project, policy={"success": 20, "warning": 10}).status == "fail"


def built(rows, seconds=20):
    return {MODEL: {"execution_time": seconds, "adapter_response": {"rows_affected": rows}}}


@pytest.mark.parametrize("gap", [DAY, timedelta(seconds=5)])
@pytest.mark.parametrize(
    ("last", "arguments", "metrics"),
    [
        (built(1010), {}, []),
        (built(0), {}, ["rows_affected"]),
        (built(1000, seconds=200), {}, ["run_time"]),
        (built(90_000, seconds=200), {"full_refresh": True}, []),
    ],
)
def test_run_time_and_rows_are_watched(project, store, gap, last, arguments, metrics):
    for back in range(10, 0, -1):
        project.ran(built(1000 + back * 7 % 30, 20 + back % 3), at=NOW - back * gap)
        load_project(project.folder).outside(store, NOW)
    outcome = load_project(project.ran(last, **arguments)).outside(store, NOW)["orders"]
    assert [finding.metric for finding in outcome.findings] == metrics


def test_a_rerun_that_adds_nothing_is_fine(project, store):
    for at, rows in [*((NOW - n * DAY, 1000 + n) for n in range(10, -1, -1)), (NOW + DAY / 48, 0)]:
        outcome = load_project(project.ran(built(rows), at=at)).outside(store, NOW)["orders"]
    assert {(e.metric, e.status) for e in outcome.evaluations} >= {("rows_affected", "pass")}


@pytest.mark.parametrize(
    ("hour", "status", "said"),
    [(6, "success", None), (8, "success", "finished at 08:00"), (6, "error", "every run today")],
)
def test_a_deadline_for_the_build(project, hour, status, said):
    project.nodes[MODEL]["meta"] = {"tidegauge": {"built_by": "7am"}}
    project.ran({MODEL: status}, at=NOW.replace(hour=hour))
    findings = load_project(project.folder).outside(None, NOW)["orders"].findings
    late = [finding.message for finding in findings if finding.metric == "built_by"]
    assert said in late[0] if said else not late


@pytest.mark.parametrize(("hours", "status"), [(1, "pass"), (3, "warn"), (7, "fail")])
def test_source_freshness_limits(project, hours, status):
    limits = {"warn_after": {"count": 2, "period": "hour"}}
    limits["error_after"] = {"count": 360, "period": "minute"}
    project.source("orders", loaded_at_field="loaded_at::timestamp", freshness=limits)
    execute(project.folder, "CREATE TABLE raw.orders AS FROM main.orders")
    run = check(project.save(), select="source:raw", as_of=NOW + timedelta(hours=hours))
    assert run.status == status


def test_what_seeds_alone_feed_is_never_late(project):
    project.nodes[MODEL]["depends_on"]["nodes"] = [project.model("list", kind="seed")]
    execute(project.folder, f"DELETE FROM orders WHERE created_at >= '{NOW:%F}'")
    later = {"select": "orders", "as_of": NOW + 90 * DAY}
    assert check(project.save(), **later).status == "pass"
    assert check(project.folder, freshness="2d", **later).status == "fail"


def test_dbts_verdict_stands_in_for_an_expression(project):
    limits = {"error_after": {"count": 1, "period": "day"}}
    source = project.source("orders", loaded_at_field="greatest(a, b)", freshness=limits)
    stale = {"status": "error", "max_loaded_at_time_ago_in_s": 3 * 86400}
    project.ran({source: stale}, file="sources.json", at=NOW - DAY)
    (finding,) = load_project(project.folder).outside(None, NOW)["raw.orders"].findings
    assert (finding.kind, finding.severity) == ("freshness", "high")
    assert "3 days old" in finding.message


def test_meta_holds_native_settings(project):
    (project.folder / "dear.sql").write_text("select * from {{ ref('orders') }} where amount > 99;")
    project.nodes[MODEL] |= {
        "meta": {"tidegauge": {"tests": ["dear.sql"]}, "subscribers": "@cy"},
        "group": None,
        "tags": ["core"],
        "columns": {"email": {"tags": ["PII"], "meta": {"tidegauge": {"not_null": True}}}},
    }
    project.source("orders")
    execute(project.folder, "CREATE TABLE raw.orders AS FROM main.orders")
    run = check(project.save())
    assert found(run) == {("orders", "rule", None, "dear"), ("orders", "rule", "email", "not_null")}
    table = next(table for table in run.tables if table.name == "orders")
    assert (table.ownership.subscribers, table.ownership.tags) == (["@cy"], ["core"])
    assert [column.name for column in table.columns if column.private] == ["email"]

    project.nodes[MODEL]["meta"] = {"tidegauge": {"segmnts": ["platform"]}}
    with pytest.raises(TidegaugeError, match=r'meta of orders.*Did you mean "segments"'):
        check(project.save())


def test_only_a_declared_schema_change_is_accepted(project):
    project.nodes[MODEL]["columns"] = {"id": {}, "email": {}}
    project.save()
    stored_check(project)
    changes = "DROP email", "DROP amount", "ADD region TEXT"
    execute(project.folder, *(f"ALTER TABLE orders {change}" for change in changes))
    project.nodes[MODEL]["columns"] = {"id": {}, "region": {}}
    project.save()
    schema = {finding[2:] for finding in found(stored_check(project)) if finding[1] == "schema"}
    assert schema == {("amount", "column_removed")}


def test_one_fault_in_six_tables_is_one_incident(tmp_path):
    project = Builder(tmp_path)
    parent, statements = project.source("orders"), []
    for number in range(5):
        sql = f"select * from {project.nodes[parent]['relation_name']}"
        parent = project.model(f"step_{number}", [parent], sql=sql, meta={"owner": "@etl"})
        statements.append(f"CREATE VIEW {relation(f'step_{number}')} AS {sql}")
    project.add("exposure", "board", [parent])
    execute(
        tmp_path, f"CREATE TABLE raw.orders AS {orders(last='hash(i, 2) % 3 <> 1')}", *statements
    )
    run = check(project.save())
    (root,) = [i for table in run.tables for i in table.open_incidents if not i.caused_by]
    assert (root.table, root.owners) == ("raw.orders", ["@etl"])
    assert root.downstream == [*(f"step_{number}" for number in range(5)), "board"]


def test_history_is_kept_once_and_shown(project, store):
    test = project.test("unique", MODEL, "id")
    for days, status in ((1, "pass"), (0, "fail")):
        project.ran(built(5) | {test: {"status": status, "failures": 3}}, at=NOW - days * DAY)
        stored_check(project)
        stored_check(project)
    tables = elementary_tables(store, "dev")
    assert all(list(row) == list(one.columns) for one in tables.values() for row in one.rows)
    results = tables["elementary_test_results"].rows
    assert [
        (row["detected_at"], row["status"], row["table_name"], row["test_short_name"])
        for row in results
        if row["test_type"] == "dbt_test"
    ] == [
        (datetime(2026, 2, 16, 9), "pass", "orders", "unique"),
        (datetime(2026, 2, 17, 9), "fail", "orders", "unique"),
    ]
    assert "volume_anomalies" in {row["test_short_name"] for row in results}
    assert [row["rows_affected"] for row in tables["dbt_run_results"].rows] == [5, None] * 2
    assert [row["materialization"] for row in tables["dbt_models"].rows] == ["incremental"]

    assert main(["report", "--store", "store", "--file-path", "report.html"]) == 0
    page = (project.folder / "report.html").read_text()
    for part in ("unique_orders_id", "50%", 'id="lineage-data"', "&lt;b&gt;an order"):
        assert part in page


def test_dbt_stopping_early_is_an_incident_until_it_runs(project, cli):
    project.ran({MODEL: "success"})
    program = project.folder / "dbt"
    program.write_text("#!/bin/sh\nexit 2\n")
    program.chmod(0o755)
    flags = "--as-of", NOW.isoformat(), "--store", "store", "--format", "json"
    stopped = cli("dbt", "--dbt", program, *flags, "--", "build", "--threads", "2")
    statuses = {table["name"]: table["status"] for table in stopped.json()["tables"]}
    assert (stopped.code, statuses) == (2, {"orders": "pass", "shop": "fail"})

    project.ran({MODEL: "success"})
    states = [i.state for table in stored_check(project).tables for i in table.incidents]
    assert states == ["resolved"]
    assert [table.name for table in stored_check(project).tables] == ["orders"]


def test_a_source_may_be_a_file(project):
    execute(project.folder, f"COPY orders TO '{project.folder}/orders.parquet'")
    project.source("orders", relation_name="'orders.parquet'")
    assert check(project.save(), select="source:raw").status == "pass"


def test_alerts_follow_the_meta_of_the_table_and_the_test(project, cli):
    project.nodes[MODEL]["meta"] = {"owner": "@etl", "channel": "orders"}
    own = {"meta": {"owner": "@crm", "channel": "finance"}}
    test = project.test("not_null", MODEL, "email", config=own)
    project.ran({test: {"status": "fail", "failures": 2}})
    slack = SlackBot()
    project.write("tidegauge.yml", {"source": ".", "alerts": [slack.route]})
    try:
        assert cli("monitor", "--as-of", NOW.isoformat(), "--store", "store").code == 0
    finally:
        slack.close()
    (post,) = [r.json for r in slack.requests if r.path.endswith("chat.postMessage")]
    assert post["channel"].lstrip("#") == "finance"
    assert all(word in str(post) for word in ("etl", "crm", "failed on 2 rows"))


@pytest.mark.servers
def test_history_in_postgresql(project, postgres_url):
    test = project.test("unique", MODEL, "id")
    project.ran(built(5) | {test: {"status": "fail", "failures": 3}})
    for _ in range(2):
        run = check(project.folder, store=postgres_url)
    with Store(postgres_url) as store:
        assert len(elementary_tables(store, "dev")["dbt_run_results"].rows) == 2
        assert "unique_orders_id" in sections(store, run, select="last_invocation")[0].html


def test_a_deleted_model_closes_its_tickets(project):
    broken, unbuilt = project.model("broken"), project.model("unbuilt")
    project.ran({broken: "error"})
    with closing(fakes.PagerDuty()) as pager:
        options = {"as_of": NOW, "store": "store", "config": {"alerts": [pager.route]}}
        tidegauge.monitor(project.folder, **options)
        tidegauge.monitor(project.folder, select="orders", **options)
        assert len(pager.open) == 2
        del project.nodes[broken], project.nodes[unbuilt]
        told = tidegauge.monitor(project.ran({}), **options).deliveries
    assert [one.message.facts["Outcome"] for one in told] == ["no longer checked"] * 2
    assert not pager.open


def test_a_false_alarm_about_a_run_is_not_raised_anew(project, store):
    for back in range(8, -1, -1):
        project.ran(built(1000 + back if back else 0), at=NOW - back * DAY)
        load_project(project.folder).outside(store, NOW)
    (incident,) = stored_check(project).tables[0].incidents
    lifecycle.feedback(store, incident.id, "false_alarm")
    assert [one.id for one in stored_check(project).tables[0].incidents] == [incident.id]


@pytest.mark.parametrize(
    ("verdict", "later", "metrics"),
    [
        (None, [200], ["run_time"]),
        ("false_alarm", [200], []),
        ("false_alarm", [200, 4000], ["run_time"]),
        (None, [200] * 40, []),
        ("real", [200] * 40, ["run_time"]),
    ],
)
def test_feedback_teaches_what_a_run_takes(project, store, verdict, later, metrics):
    for day, seconds in enumerate([20, 21, 22] * 4 + [200, *later], -12):
        loaded = load_project(project.ran(built(1000, seconds), at=NOW + day * DAY))
        outcome = loaded.outside(store, NOW + day * DAY)["orders"]
        if day == 0 and verdict:
            lifecycle.feedback(store, stored_check(project).tables[0].incidents[0].id, verdict)
    assert [finding.metric for finding in outcome.findings] == metrics
