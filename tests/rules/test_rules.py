import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import polars as pl
import pytest

from tests.engines.helpers import Warehouse
from tests.tables import DAY, NOW, YESTERDAY, check, damage, load, on, orders
from tidegauge import TidegaugeError, validate
from tidegauge.engines.duckdb import DuckDB

# Only the rules are at work, so that each test sees their findings alone.
QUIET = {"include_columns": [], "freshness": False, "row_count": False}
MARKER = "zqx-marker"


def rules(table):
    return {(f.column, f.metric): f.observed for f in table.findings if f.kind == "rule"}


def statuses(table):
    return {e.metric: e.reason or e.status for e in table.evaluations if e.kind == "rule"}


@pytest.fixture
def small():
    items = pl.DataFrame(
        {
            "id": [1, 2, 2, 4, None],
            "line": [1, 1, 1, 1, 1],
            "kind": ["a", "b", "A", "ab", None],
            "price": [0.0, 10.0, 10.5, float("nan"), None],
            "due": [datetime(2025, 1, 31, 23, 59), datetime(2025, 2, 1), None, None, None],
            "doc": ['{"n": 1}', "{}", "nonsense", None, None],
        }
    )
    return load("shop.duckdb", items=items, kinds=pl.DataFrame({"code": ["a", "a", "b", None]}))


def run(target, **settings):
    return check(target, table="items", time="none", store=False, **QUIET | settings)


FAILING_ROWS = {
    "not null": ("id", {"not_null": True}, 1),
    "unique counts every copy": ("id", {"unique": True}, 2),
    "values are exact": ("kind", {"values": ["a", "b"]}, 2),
    "range is inclusive, and NaN is outside": ("price", {"range": [0, 10]}, 2),
    "NaN meets no minimum": ("price", {"range": {"min": 0}}, 1),
    "a date covers its day": ("due", {"range": {"max": date(2025, 1, 31)}}, 1),
    "a pattern covers the whole value": ("kind", {"pattern": "a|b"}, 2),
    "a pattern with flags": ("kind", {"pattern": "(?i)a|b"}, 1),
    "a pattern with a lookahead": ("kind", {"pattern": "(?!ab).+"}, 1),
    "references": ("kind", {"references": "kinds.code"}, 2),
    "JSON Schema": ("doc", {"json_schema": {"schema": {"required": ["n"]}}}, 2),
    "filter": ("kind", {"values": {"in": ["a"], "where": "id = 2"}}, 2),
    "over a tolerance of rows": ("id", {"unique": {"tolerance": 1}}, 2),
    "at a tolerance of rows": ("id", {"unique": {"tolerance": 2}}, None),
    "over a share": ("id", {"not_null": {"tolerance": "19%"}}, 1),
    "at a share": ("id", {"not_null": {"tolerance": "20%"}}, None),
}


@pytest.mark.parametrize(("column", "rule", "failing"), FAILING_ROWS.values(), ids=FAILING_ROWS)
def test_column_rule(small, column, rule, failing):
    table, [name] = run(small, columns={column.upper(): rule}), rule
    assert rules(table) == ({(column, name): failing} if failing else {})
    assert table.status == ("fail" if failing else "pass")


def test_table_rules(small):
    table = run(
        small,
        unique=["id", "line"],
        conditions={"cheap": "price < 10.2", "numbered": "id > 0"},
        schema={"columns": {"id": "bigint", "kind": "number", "gone": None}, "allow_extra": False},
    )
    assert rules(table) == {(None, "unique"): 2, (None, "cheap"): 2, (None, "schema"): 6}
    schema = next(finding for finding in table.findings if finding.metric == "schema")
    assert "kind is of type VARCHAR, not number, gone is missing, line is not" in schema.message


def test_a_rule_has_the_tables_filter_unless_it_lifts_it(small):
    columns = {"id": {"not_null": True}, "kind": {"not_null": {"where": "true"}}}
    assert rules(run(small, where="price >= 0", columns=columns)) == {("kind", "not_null"): 1}


def test_a_low_severity_only_warns(small):
    assert run(small, columns={"id": {"not_null": {"severity": "low"}}}).status == "warn"


def test_the_query_of_a_finding_selects_the_failing_rows(small):
    columns = {"id": {"unique": True}, "kind": {"references": "kinds.code", "values": ["a"]}}
    findings = run(small, columns=columns, tests="select * from items").findings
    with duckdb.connect(small) as database:
        assert [len(database.sql(f.sql).fetchall()) for f in findings] == [f.rows for f in findings]
    assert sorted(finding.rows for finding in findings) == [2, 2, 3, 5]


def test_rules_share_a_query_and_a_bad_one_stops_no_other(small, monkeypatch):
    queries, fetch = [], DuckDB.fetch
    monkeypatch.setattr(DuckDB, "fetch", lambda self, sql: queries.append(sql) or fetch(self, sql))
    columns = {"id": {"not_null": True}, "kind": {"values": ["a"]}, "price": {"range": [0, 1]}}
    run(small, columns=columns)
    assert sum("'a'" in sql and '"id" IS NULL' in sql and "price" in sql for sql in queries) == 1
    table = run(small, columns=columns, conditions={"bad": "CAST(doc AS INT) > 0"})
    assert (table.status, len(rules(table))) == ("error", 3)
    assert "Conversion" in statuses(table)["bad"]
    assert '{"n"' not in json.dumps(statuses(table))


@pytest.mark.servers
def test_a_test_that_times_out_stops_no_other(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as database:
        database.execute("CREATE TABLE items AS SELECT 1 AS id")
    slow = {"name": "slow", "sql": "SELECT 1 FROM pg_sleep(60)"}
    tests = [slow, {"name": "quick", "sql": "SELECT '100%' FROM items"}]
    table = run(None, source={"url": postgres_url, "timeout": "2s"}, tests=tests)
    assert (table.status, rules(table)) == ("error", {(None, "quick"): 1})


def test_a_dry_run_shows_the_rules_and_runs_none(small):
    table = run(small, columns={"kind": {"values": ["zebra"]}}, dry_run=True)
    assert any("zebra" in query for query in table.queries)
    assert not table.findings


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("unique: [id, lime]", 'tidegauge.yml:4: items has no column "lime". Did you mean "line"?'),
        ("columns: {knd: {unique: true}}", 'tidegauge.yml:4: items has no column "knd"'),
        ("columns: {id: {not_nul: true}}", 'Did you mean "not_null"?'),
        ("columns: {id: {references: kind.code}}", 'tidegauge.yml:4: There is no table "kind"'),
        ("tests: missing.sql", "tidegauge.yml:4: Cannot read missing.sql"),
        ("tests: ['DELETE FROM items']", "must be a single statement that only reads"),
        ("tests: ['SELECT 1; SELECT 2']", "must be a single statement that only reads"),
        ("built_by: 7am", "set `deadline` instead"),
        ("columns: {id: {null_rate: 1%}}", "{min: 1%} or {max: 1%}"),
        ("deadline: 7am", "`deadline` needs `time`"),
    ],
)
def test_a_mistake_names_its_line(small, cli, line, message):
    Path("tidegauge.yml").write_text(f"source: {small}\ntables:\n  items:\n    {line}\n")
    result = cli("check", "--no-store", "--time", "none")
    assert result.code == 2
    assert message in result.out + result.err


@pytest.mark.parametrize(
    "line",
    [
        "where: knd = 'a'",
        "metrics: {kinds: count(distinct items.knd)}",
        "conditions: {short: length(knd) < 3}",
        "columns: {id: {not_null: {where: knd = 'a'}}}",
        "columns: {id: {references: items.knd}}",
        "checks: [{columns: {knd: [not_null]}}]",
        "checks: [{row_count: {by: lower(knd)}}]",
        "freshness: {limit: 1h, time: knd}",
    ],
)
def test_a_wrong_column_is_refused_before_any_scan(small, cli, monkeypatch, line):
    queries, fetch = [], DuckDB.fetch
    monkeypatch.setattr(DuckDB, "fetch", lambda self, sql: queries.append(sql) or fetch(self, sql))
    Path("tidegauge.yml").write_text(f"source: {small}\ntables:\n  items:\n    {line}\n")
    error = cli("check", "--no-store", "--time", "due").err
    assert 'tidegauge.yml:4: items has no column "knd". Did you mean "kind"?' in error
    assert not [sql for sql in queries if '"items"' in sql and "1 = 0" not in sql]


@pytest.mark.parametrize(
    "sql", ["rowid >= 0", "kind IN (SELECT code FROM kinds) OR true", "items IS NOT NULL"]
)
def test_a_name_that_the_engine_knows_is_not_refused(small, sql):
    assert statuses(run(small, conditions={"fine": sql})) == {"fine": "pass"}


def test_a_bare_true_lifts_the_filter_and_a_score_may_be_a_percentage(small):
    columns = {"id": {"not_null": {"where": True}}, "line": ["not_null"]}
    table = run(small, where="id > 0", columns=columns, policy={"success": "95%", "warning": "40%"})
    assert (table.status, rules(table)) == ("warn", {("id", "not_null"): 1})


def test_a_rule_on_a_removed_column_is_skipped():
    rows, columns = orders(days=3, rows=30), {"region": {"not_null": True}}
    check(load("shop.duckdb", orders=rows), columns=columns)
    table = check(load("shop.duckdb", orders=rows.drop("region")), columns=columns)
    assert (table.status, table.error) == ("fail", None)
    assert "no column" in statuses(table)["not_null"]


def test_scope_is_the_whole_table_or_each_bucket():
    rows = damage(orders(days=9, rows=lambda day: 50), YESTERDAY - 5 * DAY, region="mars")
    columns = {"region": {"values": ["north", "south", "east", "west"]}}
    [whole] = check(rows, columns=columns, **QUIET).findings
    assert (whole.observed, whole.bucket) == (50, None)
    assert whole.message.endswith("in the whole table")
    by_bucket = check(rows, columns=columns, rule_scope="bucket", **QUIET)
    assert not by_bucket.findings
    assert [incident.state for incident in by_bucket.incidents] == ["resolved"]
    assert not check(rows, NOW - 7 * DAY, columns=columns, **QUIET).findings


def test_rules_in_each_bucket():
    rows = orders(days=9, rows=lambda day: 50).with_columns(line=pl.col("order_id") % 50)
    rows = damage(rows, where=pl.col("line") < 5, amount=-1.0, line=0)
    table = check(
        rows.with_columns(shop=pl.lit("a")),
        rule_scope="bucket",
        samples=2,
        unique=["shop", "line"],
        columns={"amount": {"range": {"min": 0, "tolerance": "5%"}}, "order_id": {"unique": True}},
        **QUIET,
    )
    assert rules(table) == {("amount", "range"): 0.1, (None, "unique"): 4}
    finding = next(finding for finding in table.findings if finding.column)
    assert finding.message == "amount is below 0 in 10% of rows on Tue 17 Jun"
    assert [row["amount"] for row in finding.samples] == [-1, -1]


@pytest.mark.parametrize("target", ["shop.duckdb", "shop.sqlite"])
def test_references_in_each_bucket(target):
    rows = damage(orders(days=9, rows=lambda day: 50), YESTERDAY - 5 * DAY, region="mars")
    rows = damage(rows, where=pl.col("order_id") % 10 == 0, region="venus")
    regions = pl.DataFrame({"region": ["north", "north", "south", "east", "west", None]})
    Warehouse(target.partition(".")[2], target).load(orders=rows, regions=regions)
    columns = {"region": {"references": {"table": "regions", "scope": "bucket"}}}
    [finding] = check(target, table="orders", columns=columns, **QUIET).findings
    assert finding.message == "region is not found in regions.region in 5 rows on Tue 17 Jun"


def test_text_among_sqlite_numbers_is_found_and_meets_no_limit():
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript(
            f"CREATE TABLE items (n REAL); INSERT INTO items VALUES (1), (NULL), (''), ('{MARKER}')"
        )
    table = run("shop.db", columns={"n": {"range": {"min": 0}}})
    assert rules(table) == {("n", "range"): 2}
    assert "n has text in place of a number in 2 rows" in [f.message for f in table.findings]
    greatest = {
        "type": "expect_column_max_to_be_between",
        "kwargs": {"column": "n", "max_value": 1},
    }
    result = validate("shop.db", {"expectations": [greatest]}).to_dict()
    assert result["results"][0]["result"] == {"observed_value": 1}


def test_hours_are_refused_in_buckets_of_a_day():
    row_count = {"when": [{"hours": [3], "min": 500}]}
    table = check(orders(days=2, rows=5), **QUIET | {"row_count": row_count})
    assert "`hours` needs buckets shorter than a day" in table.error


def test_a_short_float_meets_the_limit_that_it_was_written_as():
    frame = pl.DataFrame({"n": pl.Series([0.1, 0.3], dtype=pl.Float32)})
    kwargs = {"column": "n", "min_value": 0.3, "max_value": 0.3}
    suite = {"expectations": [{"type": "expect_column_max_to_be_between", "kwargs": kwargs}]}
    [result] = validate(frame, suite).to_dict()["results"]
    assert (result["success"], result["result"]) == (True, {"observed_value": 0.3})


@pytest.mark.parametrize("name", ["row_count", "total"])
def test_two_metrics_cannot_share_a_name(small, name):
    table = run(small, metrics={"total": "sum(id)"}, checks=[{"metrics": {name: "sum(line)"}}])
    assert f'are called "{name}"' in table.error


def test_an_error_of_sqlite_quotes_no_value():
    Warehouse("sqlite", "shop.sqlite").load(items=pl.DataFrame({"path": [MARKER]}))
    table = run("shop.sqlite", conditions={"c": "json_extract('{}', path) IS NULL"})
    assert "a value" in table.error
    assert MARKER not in table.error


def test_a_final_line_break_breaks_a_pattern():
    Warehouse("sqlite", "shop.sqlite").load(items=pl.DataFrame({"zip": ["12", "12\n"]}))
    for pattern in (r"\d+", r"(?!0)\d+"):
        table = run("shop.sqlite", columns={"zip": {"pattern": pattern}})
        assert rules(table) == {("zip", "pattern"): 1}


def test_a_filter_compares_numbers_although_a_pattern_reads_them_as_text():
    Path("items.csv").write_text("qty,price\n9,1.5\n10,1.50\n11,2.5\n")
    columns = {"qty": {"pattern": r"\d"}, "price": {"pattern": r"\d\.\d\d"}}
    table = run("items.csv", where="qty > 9", columns=columns)
    assert rules(table) == {("qty", "pattern"): 2, ("price", "pattern"): 1}


def test_a_table_switches_on_what_a_default_switched_off(small):
    config = {
        "row_count": False,
        "columns": {"id": {"unique": False}},
        "tables": {
            "items": {
                "row_count": {"min": 6},
                "columns": {"id": {"unique": {"tolerance": 1}}, "kind": ["not_null"]},
                "checks": [{"columns": {"price": {"not_null": None}}}],
            }
        },
    }
    table = check(small, table="items", time="none", store=False, config=config)
    assert {f.column or f.metric for f in table.findings} >= {"row_count", "id", "kind", "price"}


def loads(*times):
    return pl.DataFrame({"ts": [datetime(2025, 6, 2, 6), *times]})


DEADLINES = {
    "on time": (datetime(2025, 6, 18, 6, 59), "2025-06-18T09:00", {}, None),
    "not due yet": (datetime(2025, 6, 17, 6), "2025-06-18T06:59", {}, None),
    "missed": (datetime(2025, 6, 17, 6), "2025-06-18T07:01", {}, "high"),
    "late": (datetime(2025, 6, 18, 8), "2025-06-18T09:00", {}, "medium"),
    "within tolerance": (datetime(2025, 6, 18, 8), "2025-06-18T09:00", {"tolerance": "1h"}, None),
    "weekend": (datetime(2025, 6, 13, 6), "2025-06-15T12:00", {}, None),
    "Friday's is still missed": (datetime(2025, 6, 12, 6), "2025-06-15T12:00", {}, "high"),
    "holiday": (datetime(2025, 6, 6, 6), "2025-06-09T12:00", {}, None),
    "its own zone": (datetime(2025, 6, 18, 7, 30), "2025-06-18T12:00", {"timezone": "UTC"}, None),
}


@pytest.mark.parametrize(("loaded", "now", "more", "severity"), DEADLINES.values(), ids=DEADLINES)
def test_deadline(loaded, now, more, severity):
    deadline = {"by": "07:00", "days": "weekdays"} | more
    settings = {"timezone": "Europe/Berlin", "holidays": "DE", "every": "day"} | QUIET
    table = check(loads(loaded), now, deadline=deadline, **settings)
    assert [f.severity for f in table.findings] == ([severity] if severity else [])


def test_lag_finds_late_rows_of_old_days_across_zones():
    loaded = pl.col("ts").dt.replace_time_zone("Europe/Berlin") + timedelta(minutes=50)
    rows = orders(days=20, rows=lambda day: 30).with_columns(loaded_at=loaded)
    late = on(YESTERDAY - 15 * DAY) & (pl.col("order_id") % 10 == 0)
    arrival = pl.lit(datetime(2025, 6, 17, 12, tzinfo=UTC)).dt.convert_time_zone("Europe/Berlin")
    settings = {"timezone": "Europe/Berlin", "loaded_at": "loaded_at", "time": "ts"} | QUIET
    assert rules(check(damage(rows, late, loaded_at=arrival), lag="1h", **settings)) == {
        (None, "lag"): 3
    }
    assert rules(check(rows, lag="40m", **settings)) == {(None, "lag"): 30}


PASTED = [
    "SELECT * FROM orders WHERE order_id <= 730;\n\n\n",
    "WITH bad AS (SELECT * FROM orders WHERE order_id <= 730)\nSELECT * FROM bad",
    "SELECT * FROM orders WHERE order_id <= 730 ORDER BY ts -- the first days",
    "/* why */ SELECT '100%', ':name', '{x}', ';' FROM orders WHERE order_id <= 730; -- done",
]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_sql_pasted_from_an_editor(encoding):
    orders(days=2).write_parquet("orders.parquet")
    Path("checks").mkdir()
    for number, sql in enumerate(PASTED):
        Path(f"checks/t{number}.sql").write_text(sql, encoding)
    tests = ["checks", {"sql": PASTED[0], "name": "inline", "column": "order_id"}]
    table = check("orders.parquet", tests=tests, samples=10, **QUIET)
    assert rules(table) == {(None, f"t{n}"): 730 for n in range(4)} | {("order_id", "inline"): 730}
    assert {len(f.samples) for f in table.findings if f.metric != "t3"} == {10}


def test_a_custom_metric_of_zero_is_a_value_and_null_is_no_pass():
    metrics = {"zero": {"sql": "sum(0)", "max": 0}, "nothing": {"sql": "max(NULL + 1)", "max": 0}}
    table = check(orders(days=3, rows=30), metrics=metrics, **QUIET)
    passed = [e.metric for e in table.evaluations if e.kind == "metric" and e.status == "pass"]
    assert (passed, table.status) == (["zero"], "fail")


def test_a_suite_runs_under_tests(small):
    def expect(kind, severity="critical", **kwargs):
        return {"type": f"expect_column_{kind}", "kwargs": kwargs, "severity": severity}

    expectations = [
        expect("values_to_not_be_null", "warning", column="id"),
        expect("values_to_not_be_null", column="id", mostly=0.5),
        expect("max_to_be_between", "info", column="id", max_value={"$PARAMETER": "most"}),
    ]
    Path("suite.json").write_text(json.dumps({"expectations": expectations}))
    table = run(small, tests={"file": "suite.json", "parameters": {"most": 3}})
    assert rules(table) == {
        ("id", "expect_column_values_to_not_be_null"): 1,
        ("id", "expect_column_max_to_be_between"): 4,
    }
    assert (table.status, len(statuses(table))) == ("warn", 3)


@pytest.fixture
def personal():
    rows = orders(days=9, rows=100)
    chosen = pl.col("order_id").is_between(826, 850)
    rows = damage(rows, chosen, email=pl.format(MARKER + "{}", "order_id"))
    people = pl.DataFrame({"id": [830], "ssn": [MARKER], "tier": ["gold"]})
    return load("shop.duckdb", orders=rows, people=people)


def everything_written(result):
    files = (file for file in Path().rglob("*") if file.is_file() and file.suffix != ".duckdb")
    return result.out + result.err + "".join(file.read_text("latin-1") for file in files)


def test_personal_data_stays_in_the_engine(personal, cli):
    expectations = [
        {"type": "expect_column_max_to_be_between", "kwargs": {"max_value": "v"}},
        {"type": "expect_column_most_common_value_to_be_in_set", "kwargs": {"value_set": ["a"]}},
        {"type": "expect_column_distinct_values_to_be_in_set", "kwargs": {"value_set": ["a"]}},
        {"type": "expect_column_values_to_be_json_parseable", "kwargs": {}},
    ]
    for expectation in expectations:
        expectation["kwargs"] |= {"column": "email", "result_format": "COMPLETE"}
    Path("suite.json").write_text(json.dumps({"expectations": expectations}))
    Path("tidegauge.yml").write_text(
        f"source: {personal}\ntables:\n  orders:\n    columns: {{email: {{pattern: '.+@.+'}}}}\n"
        "    tests: [suite.json, 'select 1 from orders where email > ''z'' and email::int > 0']\n"
    )
    result = cli("check", "--as-of", NOW.isoformat(), "--format", "json", "--report", "r.html")
    findings = result.json()["tables"][0]["findings"]
    assert [f["observed"] for f in findings if f["metric"] == "pattern"] == [25]
    assert sum(f["kind"] == "rule" for f in findings) == 5
    assert MARKER not in everything_written(result)


SAMPLED = {
    "SELECT * FROM orders o JOIN people p ON p.id = o.order_id": {"order_id", "tier", "amount"},
    "SELECT email AS order_id, amount FROM orders WHERE order_id = 830": {"amount"},
    "WITH a(x, amount) AS (SELECT upper(ssn), id FROM people) SELECT * FROM a": {"amount"},
    "SELECT tier, id AS amount FROM people UNION ALL SELECT ssn, 1 FROM people": {"amount"},
    "SELECT (SELECT max(ssn) FROM people) AS tier, count(*) AS amount FROM orders": {"amount"},
    "SELECT people AS tier FROM people": set(),
    "SELECT to_json(p) AS tier FROM (SELECT * FROM people) AS p": set(),
    "SELECT COLUMNS('ss.') AS tier FROM people": set(),
    "SELECT u AS tier FROM people, UNNEST([ssn]) AS t(u)": set(),
    "SELECT * REPLACE (ssn AS tier) FROM people": set(),
    "SELECT * FROM query_table('people')": set(),
}


def test_samples_leave_out_private_columns(personal):
    tests = [{"sql": sql, "name": f"t{number}"} for number, sql in enumerate(SAMPLED)]
    tables = {
        "orders": {"columns": {"email": {"private": True, "pattern": ".+@.+"}}, "tests": tests},
        "people": {"private": "ssn"},
    }
    table = check(personal, config={"tables": tables}, table="orders", samples=3, **QUIET)
    samples = {finding.metric: finding.samples for finding in table.findings}
    assert MARKER not in str(samples).lower()
    assert [set(row) for row in samples["pattern"]] == [
        {"ts", "order_id", "platform", "region", "amount"}
    ] * 3
    for number, shown in enumerate(SAMPLED.values()):
        names = {name for row in samples[f"t{number}"] for name in row}
        assert names & {"order_id", "tier", "amount"} == shown, number


def test_a_rule_that_must_read_values_refuses_a_private_column(small):
    columns = {"doc": {"private": True, "json_schema": {"schema": {}}}}
    assert "doc is private" in run(small, columns=columns).error


def test_python_settings_are_explained_too():
    with pytest.raises(TidegaugeError, match=r'columns\.a\.valus: unknown key. Did you mean "val'):
        check(orders(days=1), columns={"a": {"valus": [1]}})
