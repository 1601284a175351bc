from datetime import datetime, timedelta

import pytest

from tests.dbt.helpers import NOW, Builder, relation
from tidegauge import TidegaugeError
from tidegauge.dbt import load_project
from tidegauge.explain.lineage import ROWS, link
from tidegauge.results import ColumnProfile, Finding, Incident, Ownership, Run, TableResult

DAY = datetime(2026, 2, 16)
RAW = relation("orders", "raw")
COLUMNS = {"raw.orders": ["id", "email", "amount", "status"]}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (f'select "EMAIL" as contact, id from {RAW}', {"contact": "email", "id": "id", ROWS: ""}),
        (
            f"with a as (select * from {RAW} where status = 'paid') select amount * 2 as v from a",
            {"v": "amount", ROWS: "status"},
        ),
        (
            f"select status, sum(amount) as total from {RAW} group by 1",
            {"status": "status", "total": "amount", ROWS: "status"},
        ),
        (
            f"select a.amount from {RAW} a join {RAW} b using (id)",
            {"amount": "amount", ROWS: "id"},
        ),
        (
            f"select email as v from {RAW} union all select status from {RAW} where amount > 0",
            {"v": "email status", ROWS: "amount"},
        ),
        (f"select distinct email from {RAW}", {"email": "email", ROWS: "email"}),
        (
            f"select id from {RAW} where id in (select id from {RAW} where email is null)",
            {"id": "id", ROWS: "email id"},
        ),
        ("select * from somewhere_else", None),
        ("this is no SQL (", None),
    ],
)
def test_column_lineage(tmp_path, sql, expected):
    project = Builder(tmp_path)
    project.model("child", [project.source("orders")], sql=sql)
    reads = load_project(project.save()).lineage.reads("child", COLUMNS)
    names = reads and {k: " ".join(sorted(name for _, name in v)) for k, v in reads.items()}
    assert names == expected


@pytest.fixture(scope="module")
def lineage(tmp_path_factory):
    project = Builder(tmp_path_factory.mktemp("shop"))
    raw = project.source("orders")
    code = "select id, lower(email) as contact, amount from {{ source('raw', 'orders') }}"
    staged = project.model("staged", [raw], raw_code=code)
    inner = f"select * from {relation('staged')}"
    hidden = project.model("hidden", [staged], materialized="ephemeral", sql=inner)
    outer = f"with __dbt__cte__hidden as ({inner}) select contact from __dbt__cte__hidden"
    mailing = project.model("mailing", [hidden], sql=outer, meta={"owner": "@crm"})
    total = f"select sum(amount) as total from {relation('staged')}"
    revenue = project.model("revenue", [staged], sql=total, meta={"owner": "@finance"})
    project.add("exposure", "newsletter", [mailing], owner={"email": "news@example.com"})
    project.add("exposure", "board", [revenue])
    return load_project(project.save()).lineage


def nulls(column):
    return Finding("column", "null_rate", "", column, bucket=DAY)


def volume():
    return Finding("volume", "row_count", "", bucket=DAY)


def run_with(**faults):
    tables = []
    for number, (name, findings) in enumerate(faults.items(), 1):
        name = name.replace("__", ".")
        incidents = (
            [Incident(number, name, "", "high", findings, NOW, since=DAY)] if findings else []
        )
        columns = [ColumnProfile(column, "", "") for column in COLUMNS.get(name, [])]
        tables.append(TableResult(name, "fail", incidents=incidents, columns=columns))
    return Run(NOW, tables), [incident for table in tables for incident in table.incidents]


def test_a_bad_column_reaches_only_what_reads_it(lineage):
    run, (mailing, revenue, root, staged) = run_with(
        mailing=[nulls("contact")],
        revenue=[nulls("total")],
        raw__orders=[nulls("email")],
        staged=[nulls("contact")],
    )
    assert len(link(run, lineage)) == 4
    assert (staged.caused_by, mailing.caused_by, revenue.caused_by) == (root.id, root.id, None)
    assert root.downstream == ["staged", "hidden", "mailing", "newsletter"]
    assert root.owners == ["@crm", "news@example.com"]
    assert link(run, lineage) == []


def test_lost_rows_reach_everything_but_hide_no_other_fault(lineage):
    run, (root, staged, mailing) = run_with(
        raw__orders=[volume()], staged=[volume()], mailing=[volume(), nulls("contact")]
    )
    staged.severity = "critical"
    link(run, lineage)
    assert (staged.caused_by, mailing.caused_by, root.severity) == (root.id, None, "critical")
    assert set(root.downstream[-2:]) == {"newsletter", "board"}


def test_an_older_fault_is_not_an_echo(lineage):
    run, (_, staged) = run_with(raw__orders=[volume()], staged=[volume()])
    staged.since -= timedelta(days=5)
    link(run, lineage)
    assert staged.caused_by is None


def test_an_echo_that_outlives_its_root_stands_alone(lineage):
    run, (root, staged) = run_with(raw__orders=[volume()], staged=[volume()])
    link(run, lineage)
    root.state = "resolved"
    assert link(run, lineage) == [staged]
    assert staged.caused_by is None


def test_an_echo_checked_without_its_root_stays_an_echo(lineage):
    run, (staged,) = run_with(staged=[volume()])
    staged.caused_by = 99
    assert link(run, lineage) == []


def test_the_upstream_setting_links_like_symptoms():
    run, (root, same, other) = run_with(
        raw__orders=[nulls("email")], copy=[nulls("Email")], other=[nulls("city")]
    )
    run.tables[1].upstream = run.tables[2].upstream = ["orders"]
    link(run)
    assert (same.caused_by, other.caused_by) == (root.id, None)
    run.tables[0].upstream = ["copy"]
    with pytest.raises(TidegaugeError, match="circle"):
        link(run)


def test_a_failed_test_upstream_hides_no_other_and_no_owner(lineage):
    owned = nulls("contact")
    owned.ownership = Ownership(owners=["@tester"])
    run, (root, echo, other) = run_with(
        raw__orders=[nulls("email"), Finding("rule", "adds_up", "")],
        staged=[owned],
        revenue=[Finding("rule", "no_refunds", "")],
    )
    link(run, lineage)
    assert (echo.caused_by, other.caused_by, root.owners[-1]) == (root.id, None, "@tester")
