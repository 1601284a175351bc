"""Elementary's YAML, judged on real tables."""

import pytest

from tests.dbt.helpers import NOW, Builder, check, execute, found, orders, relation
from tidegauge.cli import main
from tidegauge.dbt import load_project

BLOCK = {"elementary": {"timestamp_column": "created_at"}}
HALF = {"last": "i % 2 = 0"}
DIP = {"last": "i % 14 > 0"}
NULLS = {"email": "CASE WHEN i % 2 = 0 THEN 'user' || (i + 100000) || '@example.com' END"}
DEAR = {"amount": "300 + hash(i, 4) % 900 / 10"}
NO_IOS = {"last": "hash(i, 2) % 3 <> 1"}
LATE = {"loaded_at": "t + INTERVAL 3 HOUR"}
ID = {"id": {"data_type": "bigint"}}


def shop(folder, name, data=None, *, variables=None, meta=BLOCK, columns=None, **arguments):
    project = Builder(folder, variables=variables)
    model = project.model("orders", meta=meta, columns=columns or {})
    project.test(f"elementary.{name}", model, **arguments)
    execute(folder, f"CREATE OR REPLACE TABLE orders AS {orders(**data or {})}")
    project.save()
    return project


def case(name, data, status, metric=None, **arguments):
    title = "-".join([name, *arguments, status])
    return pytest.param(name, data, status, metric, arguments, id=title)


WARN = {"severity": "warn"}
SLA = {"timestamp_column": "created_at", "timezone": "UTC"}
CASES = [
    case("volume_anomalies", {}, "pass"),
    case("volume_anomalies", HALF, "fail", "row_count"),
    case("volume_anomalies", HALF, "warn", "row_count", config=WARN),
    case("volume_anomalies", HALF, "pass", anomaly_direction="spike"),
    case("volume_anomalies", HALF, "pass", anomaly_sensitivity=30),
    case("volume_anomalies", HALF, "pass", where_expression="id % 2 = 0"),
    case("volume_anomalies", HALF, "pass", detection_delay={"period": "day", "count": 1}),
    case("volume_anomalies", HALF, "pass", anomaly_exclude_metrics="metric_date = '2026-02-16'"),
    case("volume_anomalies", HALF, "pass",
         ignore_small_changes={"drop_failure_percent_threshold": 60}),
    case("volume_anomalies", HALF, "fail", "row_count",
         ignore_small_changes={"spike_failure_percent_threshold": 60}),
    case("volume_anomalies", HALF, "fail", "row_count", days_back=14, seasonality="day_of_week"),
    case("volume_anomalies", HALF, "warn", "row_count", config={"error_if": ">1"}),
    case("volume_anomalies", HALF, "pass", config={"error_if": ">2", "warn_if": ">= 2"}),
    case("not_null_with_context", {}, "warn", column="email", config={"error_if": ">1000"}),
    case("not_null_with_context", {}, "fail", column="email", config={"warn_if": ">1000"}),
    case("not_null_with_context", {}, "pass", column="email", config=WARN | {"warn_if": ">1000"}),
    case("accepted_range_with_context", {}, "warn", column="amount", min_value="5 + 6",
         config={"error_if": ">1000"}),
    case("table_anomalies", HALF, "fail", "row_count", time_bucket={"period": "hour", "count": 6}),
    case("volume_threshold", DIP, "warn", "row_count", error_threshold_percent=20),
    case("volume_threshold", HALF, "fail", "row_count"),
    case("volume_threshold", HALF, "pass", min_row_count=1000),
    case("dimension_anomalies", NO_IOS, "fail", "row_count", dimensions=["upper(platform)"]),
    case("column_anomalies", NULLS, "fail", "null_rate", column="email"),
    case("column_anomalies", NULLS, "fail", "null_rate", column="email", dimensions=["platform"]),
    case("column_anomalies", NULLS, "pass", column="email", column_anomalies=["max_length"]),
    case("column_anomalies", NULLS, "fail", "null_rate", column="email",
         column_anomalies=["not_null_percent"], anomaly_direction="drop"),
    case("column_anomalies", DEAR, "fail", "mean", column_name="amount",
         column_anomalies=["average"]),
    case("column_anomalies", {}, "error", column="email", column_anomalies=["average"]),
    case("column_anomalies", {}, "error", column="email", column_anomalies=["nul_count"]),
    case("column_anomalies", {}, "error", column="mail"),
    case("all_columns_anomalies", NULLS, "warn", "null_rate", config=WARN),
    case("all_columns_anomalies", NULLS, "pass", exclude_prefix="EM"),
    case("anomaly_detection", NULLS, "fail", "null_rate", column="email",
         config={"type": "null_rate", "anomaly_threshold": 2.5}),
    case("freshness_anomalies", {}, "pass"),
    case("freshness_anomalies", {}, "warn", "freshness", where_expression="id > 2000", config=WARN),
    case("freshness_anomalies", {}, "fail", "freshness", where_expression="id > 40",
         config={"freshness_threshold": 2}),
    case("event_freshness_anomalies", LATE, "fail", "event_freshness",
         event_timestamp_column="created_at", update_timestamp_column="loaded_at"),
    case("data_freshness_sla", {}, "pass", sla_time="7am", **SLA),
    case("data_freshness_sla", {}, "fail", "deadline", sla_time="7am", where_expression="id > 300",
         **SLA),
    case("execution_sla", {}, "fail", "built_by", sla_time="07:00", timezone="UTC"),
    case("execution_sla", {}, "pass", sla_time=870, timezone="UTC"),
    case("schema_changes_from_baseline", {}, "pass", columns=ID),
    case("schema_changes_from_baseline", {}, "fail", columns=ID, fail_on_added=True),
    case("schema_changes_from_baseline", {}, "error", columns={"id": {}}, enforce_types=True),
    case("not_null_with_context", {}, "fail", "not_null", column="email"),
    case("accepted_range_with_context", {}, "fail", column="amount", min_value=10, inclusive=False),
    case("relationships_with_context", {}, "pass", column="id", to="ref('orders')", field="id"),
    case("expect_column_values_to_match_regex_with_context", {}, "pass", column="email",
         regex="@EX", flags="i"),
    case("collect_metrics", {}, "pass",
         metrics=[{"name": "a", "type": "sum", "columns": "amount"}]),
]  # fmt: skip


@pytest.mark.parametrize(("name", "data", "status", "metric", "arguments"), CASES)
def test_a_test_is_honoured(tmp_path, name, data, status, metric, arguments):
    shop(tmp_path, name, data, **arguments)
    run = check(tmp_path)
    assert run.status == status, (run.tables[0].error, found(run))
    assert metric is None or metric in {finding[3] for finding in found(run)}


def test_every_monitor_name_is_measured(tmp_path):
    monitors = """null_count null_percent not_null_percent min_length max_length average_length
        missing_count missing_percent not_missing_percent min max average sum standard_deviation
        variance zero_count zero_percent not_zero_percent count_true count_false"""
    shop(tmp_path, "all_columns_anomalies", column_anomalies=monitors.split())
    gifts = "SELECT * EXCLUDE (id), id % 3 = 0 AS gift FROM orders"
    execute(tmp_path, f"CREATE OR REPLACE TABLE orders AS {gifts}")
    (table,) = check(tmp_path).tables
    assert table.status == "pass"
    assert len({e.metric for e in table.evaluations if e.kind == "column"}) == 17


def test_precedence(tmp_path):
    variables = {"elementary": {"anomaly_sensitivity": 6, "anomaly_direction": "drop"}, "x": "1"}
    variables["training_period"] = {"period": "week", "count": 3}
    meta = {"elementary": {"anomaly_direction": "spike", "where_expression": "a = {{ var('x') }}"}}
    arguments = {"days_back": 9, "anomaly_direction": None, "timestamp_column": "t"}
    shop(tmp_path, "volume_anomalies", variables=variables, meta=meta, **arguments)
    settings = load_project(tmp_path).config.tables["orders"]
    (entry,) = settings.checks
    assert (entry.range_scale, entry.direction, entry.training.days) == (2, "up", 21)
    assert (settings.time, settings.where) == ("t", "a = 1")


def test_a_setting_picks_the_z_score(tmp_path):
    meta = BLOCK | {"tidegauge": {"method": "zscore"}}
    shop(tmp_path, "volume_anomalies", HALF, meta=meta, anomaly_sensitivity=2)
    finding = next(f for f in check(tmp_path).tables[0].findings if f.kind == "volume")
    deviation = (finding.observed - finding.expected) / finding.score
    assert finding.upper == pytest.approx(finding.expected + 2 * deviation, abs=1)


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("python", {"code_macro": "check"}, "elementary.python is not run"),
        ("volume_anomalies", {"config": {"error_if": "=2"}}, "without `error_if: =2`"),
        ("all_columns_anomalies", {"config": {"error_if": ">2"}}, "without `warn_if` and"),
        ("volume_anomalies", {"anomaly_exclude_metrics": "metric_value < 9"}, "metric_value < 9"),
        ("volume_anomalies", {"where_expression": "created_at >= current_date"}, "no history"),
    ],
)
def test_what_is_not_honoured_is_listed(tmp_path, capsys, name, arguments, said):
    shop(tmp_path, name, **arguments)
    main(["check", str(tmp_path), "--as-of", NOW.isoformat(), "--no-store"])
    assert said in " ".join(capsys.readouterr().out.split())


def test_a_schema_change_keeps_its_tests_severity_and_owner(tmp_path):
    config = WARN | {"meta": {"owner": "@schema", "alerts_config": {"channel": "changes"}}}
    shop(tmp_path, "schema_changes", config=config)
    check(tmp_path, store=tmp_path / "store")
    execute(tmp_path, "ALTER TABLE orders DROP email")
    (table,) = check(tmp_path, store=tmp_path / "store").tables
    (finding,) = table.findings
    assert (table.status, finding.metric) == ("warn", "column_removed")
    assert (finding.ownership.owners, finding.ownership.channel) == (["@schema"], "changes")


def test_exposures_need_their_columns(tmp_path):
    project = shop(tmp_path, "exposure_schema_validity")
    used = [
        {"column_name": "amount", "data_type": "numeric", "node": "ref('orders')"},
        {"column_name": "email", "data_type": "string"},
        {"column_name": "region"},
    ]
    project.add("exposure", "board", ["model.shop.orders"], meta={"referenced_columns": used})
    (finding,) = check(project.save()).tables[0].findings
    assert finding.message.endswith("schema: region is missing")


def test_import_gives_the_same_findings_without_elementary(tmp_path, capsys):
    project = shop(tmp_path, "volume_anomalies", HALF | NULLS, config=WARN | {"tags": ["core"]})
    model = "model.shop.orders"
    project.test(
        "elementary.column_anomalies", model, "email", column_anomalies=["missing_percent"]
    )
    project.test(
        "elementary.relationships_with_context", model, "id", to="ref('orders')", field="id"
    )
    project.test("elementary.python", model)
    before = check(project.save())
    assert main(["dbt", "import", str(tmp_path)]) == 0
    assert "elementary.python is not run" in capsys.readouterr().out
    assert found(check(tmp_path)) == found(before)
    assert main(["dbt", "import", str(tmp_path)]) == 2, "the file exists"

    project.nodes = {model: project.nodes[model] | {"meta": {}}}
    after = check(project.save())
    assert found(after) == found(before) != set()
    assert [f.severity for f in after.tables[0].findings] == [
        f.severity for f in before.tables[0].findings
    ]

    written = (tmp_path / "tidegauge.yml").read_text()
    assert relation("orders") not in written, "a target's schema must not be written down"
    assert main(["dbt", "import", str(tmp_path), "--force"]) == 2, "no test is left to import"
    assert (tmp_path / "tidegauge.yml").read_text() == written


def test_import_switches_off_nothing_that_dbt_declares(tmp_path):
    project = Builder(tmp_path)
    source = project.source(
        "orders",
        loaded_at_field="created_at",
        freshness={"error_after": {"count": 0, "period": "minute"}},
        meta=BLOCK | {"tidegauge": {"row_count": {"min": 1000}}},
    )
    project.test("elementary.table_anomalies", source)
    project.test("elementary.relationships_with_context", source, "id", to="raw.orders", field="id")
    execute(tmp_path, f"CREATE TABLE raw.orders AS {orders(days=3)}")
    before = check(project.save())
    assert main(["dbt", "import", str(tmp_path)]) == 0
    after = check(tmp_path)
    assert {metric for *_, metric in found(after)} == {"freshness", "row_count"}
    assert after.tables[0].evaluations == before.tables[0].evaluations


def test_the_owners_of_a_rule_join_its_tables(tmp_path):
    config = {"meta": {"owner": "@sla", "channel": "late"}}
    shop(
        tmp_path,
        "execution_sla",
        meta={"owner": "@etl"},
        config=config,
        sla_time="7am",
        timezone="UTC",
    )
    project = load_project(tmp_path)
    assert project.config.tables["orders"].owner == ["@etl", "@sla"]
    assert "without its own channel" in project.outside(None, NOW)["orders"].notes[0]


def test_two_rules_of_one_kind_on_a_column_both_count(tmp_path):
    name = "expect_column_values_to_match_regex_with_context"
    config = {"error_if": ">5", "meta": {"channel": "crm"}}
    project = shop(tmp_path, name, column="email", regex="^nobody", config=config)
    project.test(f"elementary.{name}", "model.shop.orders", "email", regex="@")
    (table,) = check(project.save()).tables
    (incident,) = table.incidents
    assert (table.status, incident.lead.ownership.channel) == ("fail", "crm")
    assert any(e.metric == "null_rate" for e in table.evaluations), "the usual checks still run"
