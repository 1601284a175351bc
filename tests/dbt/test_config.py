"""A dbt project together with its tidegauge.yml."""

import pytest

import tidegauge
from tests.dbt.helpers import NOW, Builder, check, execute, found, orders

MODEL = "model.shop.orders"


@pytest.fixture
def project(tmp_path):
    project = Builder(tmp_path)
    project.model("orders", columns={"email": {"tags": ["pii"]}})
    project.model("refunds")
    halved = orders(days=16, rows=200, last="i % 2 = 0")
    execute(tmp_path, f"CREATE TABLE orders AS {halved}", f"CREATE TABLE refunds AS {orders(3)}")
    project.save()
    return project


def checked(project, config, **options):
    project.write("tidegauge.yml", config)
    return {table.name: table for table in check(None, **options).tables}


@pytest.mark.parametrize("key", ["ordrs", "ordrs*", "main.orders"])
def test_settings_for_no_table_fail_until_they_are_mended(project, key):
    tables = checked(project, {"tables": {key: {"row_count": {"min": 1}}}}, store=True)
    assert f'tidegauge.yml:1: The dbt project has no table "{key}". Did' in tables["shop"].error
    assert tables["orders"].status == "fail"
    mended = {"tables": {"orders": {}, key: {"paused": True}}}
    assert checked(project, mended, store=True)["shop"].status == "pass"
    assert "shop" not in checked(project, mended, store=True)


def test_a_paused_model_is_checked_only_by_name(project):
    config = {"tables": {"orders": {"paused": True}}}
    assert list(checked(project, config)) == ["refunds"]
    assert list(checked(project, config, table="orders")) == ["orders"]


def test_a_deadline_for_all_builds_can_be_lifted_for_one(project):
    tables = checked(project, {"built_by": "7am", "tables": {"refunds": {"built_by": False}}})
    late = [name for name, t in tables.items() if any(f.metric == "built_by" for f in t.findings)]
    assert late == ["orders"]


def test_a_test_of_a_model_may_name_this(project):
    test = {"name": "few", "sql": "select * from {{ this }} limit 2"}
    [finding] = checked(project, {"tables": {"refunds": {"tests": [test]}}})["refunds"].findings
    assert (finding.metric, finding.observed) == ("few", 2)


def test_more_checks_do_not_displace_elementarys(project):
    project.test("elementary.volume_anomalies", MODEL, timestamp_column="created_at")
    project.nodes[MODEL]["meta"] = {"tidegauge": {"checks": [{"columns": {"email": ["not_null"]}}]}}
    project.write("tidegauge.yml", {"tables": {"orders": {"checks": [{"freshness": "1s"}]}}})
    metrics = {metric for *_, metric in found(check(project.save()))}
    assert {"row_count", "not_null"} <= metrics


def test_a_profile_keeps_to_the_projects_tables_and_private_columns(project):
    project.write("tidegauge.yml", {"private": ["amount"], "tables": {"*": {"private": ["id"]}}})
    hidden = {t.name: {c.name for c in t.columns if c.private} for t in tidegauge.profile().tables}
    assert hidden == {"orders": {"id", "email", "amount"}, "refunds": {"id", "amount"}}


def test_a_suite_runs_on_a_model(project):
    kwargs = {"column": "created_at", "max_value": f"{NOW:%F %T}"}
    suite = {"expectations": [{"type": "expect_column_values_to_be_between", "kwargs": kwargs}]}
    assert tidegauge.validate(project.folder, suite, table="refunds").success
    with pytest.raises(tidegauge.TidegaugeError, match='Did you mean "refunds"'):
        tidegauge.validate(project.folder, suite, table="refnds")


def test_a_table_is_picked_among_the_selected_models(project):
    with pytest.raises(tidegauge.TidegaugeError, match='No selected dbt table is called "orders"'):
        check(project.folder, table="orders", select="refunds")
