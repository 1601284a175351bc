import json
import subprocess
import sys

import duckdb
import polars as pl
import pytest

import tidegauge
from tests.rules.cases import ORDERED, PORTABLE, ends, on, statements
from tidegauge import TidegaugeError
from tidegauge.cli import main
from tidegauge.engines.duckdb import DuckDB
from tidegauge.errors import CheckFailedError
from tidegauge.rules.gx.catalogue import TYPES


def suite(*expectations):
    return {"name": "s", "expectations": [{"type": t, "kwargs": k} for t, k in expectations]}


def values(kind, *arguments, **kwargs):
    return f"expect_column_values_to_{kind}", on(*arguments, **kwargs)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("suites") / "shop.duckdb"
    with duckdb.connect(path) as database:
        database.execute(";".join(statements()))
    return path


def run(target, *expectations, **options):
    return tidegauge.validate(target, suite(*expectations), table="items", **options)


def test_the_cases_cover_all_59_types():
    assert {*PORTABLE, *ORDERED} == set(TYPES)
    assert len(TYPES) == 59


def test_a_row_condition_is_like_a_table_of_those_rows(shop, tmp_path):
    with duckdb.connect(smaller := tmp_path / "smaller.duckdb") as database:
        database.execute(";".join([*statements(), "DELETE FROM items WHERE id = 4"]))
    cases = {kind: pair for kind, pair in (PORTABLE | ORDERED).items() if "query" not in str(pair)}
    del cases["expect_table_row_count_to_equal_other_table"]
    listed = [(kind, kwargs) for kind, pair in cases.items() for kwargs in pair]
    filtered = [(kind, kwargs | {"row_condition": "id != 4"}) for kind, kwargs in listed]
    ours, theirs = (
        [(r["success"], r["result"]) for r in result.to_dict()["results"]]
        for result in (run(shop, *filtered), run(smaller, *listed))
    )
    assert ours == theirs


def test_aggregates_share_one_query(shop, monkeypatch):
    queries, fetch = [], DuckDB.fetch
    monkeypatch.setattr(DuckDB, "fetch", lambda self, sql: queries.append(sql) or fetch(self, sql))
    result = run(
        shop,
        values("not_be_null", "id"),
        values("be_between", "price", **ends(0, 2), row_condition='kind == "b"'),
        values("be_in_set", "kind", value_set=["a", "b", "it's"]),
        ("expect_column_mean_to_be_between", on("id", **ends(3, 3))),
    )
    assert [r.success for r in result.results] == [True, False, True, True]
    assert len(queries) == 1


MISTAKES = {
    "column": (values("not_be_null", "prise"), 'Did you mean "price"?'),
    "type": (("expect_column_values_to_be_uniq", on("id")), "expect_column_values_to_be_unique"),
    "kwarg": (values("be_between", "id", min_value=0, max_valu=1), 'Did you mean "max_value"?'),
    "missing kwarg": (values("be_in_set", "id"), '"value_set" is missing'),
    "mostly": (values("be_null", "id", mostly=95), "mostly: Input should be less"),
    "no bounds": (values("be_between", "id"), "no limit"),
    "text and number": (values("be_between", "kind", **ends(0, 1)), "needs numbers"),
    "regex": (values("match_regex", "kind", regex="("), "missing )"),
    "type name": (values("be_of_type", "id", type_="integr"), 'Did you mean "integer"?'),
    "condition": (values("be_null", "id", row_condition="a.b(", condition_parser="pandas"), "read"),
    "parameter": (values("be_between", "id", min_value={"$PARAMETER": "low"}), '"low" has no'),
    "code": (values("be_between", "id", min_value={"$PARAMETER": "open('x')"}), "neither"),
    "power": (values("be_between", "id", min_value={"$PARAMETER": "9^9^9^9"}), "neither"),
    "write": (("unexpected_rows_expectation", {"unexpected_rows_query": "DROP TABLE a"}), "reads"),
    "outside ref": (
        values("match_json_schema", "doc", json_schema={"$ref": "other.json"}),
        "not in the schema",
    ),
}


def test_a_mistake_is_an_error_of_its_own(shop):
    good = values("not_be_null", "id")
    result = run(shop, good, *(mistake for mistake, _ in MISTAKES.values()), good)
    first, *wrong, last = result.results
    assert first.success and last.success
    for checked, (name, (_, message)) in zip(wrong, MISTAKES.items(), strict=True):
        assert message in (checked.error or ""), name
    assert (result.success, result.exit_code()) == (False, 2)


def comparison(column, operator, parameter):
    named = {"type": "comparison", "column": {"name": column}}
    return named | {"operator": operator, "parameter": parameter}


NULL_KIND = {"type": "nullity", "column": {"name": "kind"}, "is_null": True}
CONDITIONS = [
    ('col("id") > 3', "great_expectations", 2),
    ('col("id") > 1 & col("id") < 5', "great_expectations", 3),
    ('col("kind").notNull()', "great_expectations__experimental__", 4),
    ('col("day") >= date("2026-01-04")', "great_expectations", 2),
    ("kind != 'a'", "pandas", 2),
    ("`kind` in ['a', 'b|c'] | 4 < id <= 5", "pandas", 3),
    ("~(id == 1) and paid", "pandas", 2),
    ("id < rest", "pandas", 4),
    ("kind IS NULL OR id = 1", "spark", 2),
    ("id BETWEEN 2 AND 3", None, 2),
    (comparison("kind", "NOT_IN", ["a"]), None, 2),
    ({"type": "or", "conditions": [NULL_KIND, comparison("paid", "==", False)]}, None, 2),
    ({"type": "pass_through", "pass_through_filter": "id > 4"}, None, 1),
]


def test_row_conditions(shop):
    counts = [
        ("expect_table_row_count_to_equal", {"value": n, "row_condition": c, "condition_parser": p})
        for c, p, n in CONDITIONS
    ]
    assert [r.problem for r in run(shop, *counts).results] == [None] * len(CONDITIONS)


def test_parameters(shop):
    def count(value):
        return "expect_table_row_count_to_equal", {"value": value}

    result = run(
        shop,
        count({"$PARAMETER": "rows of today"}),
        count({"$PARAMETER": "abs(-half) * 2 + 2^0"}),
        count({"$PARAMETER": "half", "$PARAMETER.half": 5}),
        values("be_between", "seen", min_value={"$PARAMETER": "now() - timedelta(days=99999)"}),
        parameters={"rows of today": 5, "half": 2},
    )
    assert [r.problem for r in result.results] == [None] * 4


def test_result_has_the_shape_of_great_expectations(shop):
    expectations = (
        values("be_in_set", "kind", value_set=["b"]),
        ("expect_column_max_to_be_between", on("day")),
        ("expect_column_distinct_values_to_be_in_set", on("kind", value_set=["a", "b"])),
    )
    whole = run(shop, *expectations, samples=20).to_dict()
    assert whole["statistics"] == {
        "evaluated_expectations": 3,
        "successful_expectations": 1,
        "unsuccessful_expectations": 2,
        "success_percent": pytest.approx(100 / 3),
    }
    assert whole["results"][0]["result"] == {
        "element_count": 5,
        "missing_count": 1,
        "missing_percent": 20,
        "unexpected_count": 3,
        "unexpected_percent": 75,
        "unexpected_percent_nonmissing": 75,
        "unexpected_percent_total": 60,
        "partial_unexpected_list": ["a", "a", "it's"],
        "partial_unexpected_counts": [{"value": "a", "count": 2}, {"value": "it's", "count": 1}],
    }
    assert whole["results"][1]["result"] == {"observed_value": "2026-01-05"}
    assert whole["results"][2]["result"]["partial_unexpected_list"] == ["it's"]
    assert "it's" not in json.dumps(run(shop, *expectations).to_dict())


def test_a_frame_without_rows_passes_on_values_and_fails_on_aggregates():
    frame = pl.DataFrame(schema={"id": pl.Int64})
    listed = values("be_unique", "id"), ("expect_column_mean_to_be_between", on("id"))
    result = tidegauge.validate(frame, suite(*listed))
    assert [r.success for r in result.results] == [True, False]
    with pytest.raises(CheckFailedError, match="The mean of id is NULL"):
        result.raise_for_status()


@pytest.mark.parametrize(
    ("ids", "repeated"), [([-1, 63, -65, 2**62], 0), ([-1, 63, -1, None, None], 2), ([0, 64], 0)]
)
def test_whole_numbers_are_unique(ids, repeated):
    result = tidegauge.validate(pl.DataFrame({"id": ids}), suite(values("be_unique", "id")))
    assert result.to_dict()["results"][0]["result"]["unexpected_count"] == repeated


@pytest.mark.parametrize("distinct", [50, 150_000])
def test_a_pattern_counts_alike_however_often_values_repeat(distinct):
    number = pl.int_range(150_000)
    frame = pl.select(n=number, code=pl.when(number % 10 > 0).then((number % distinct).cast(str)))
    odd = values("not_match_regex", "code", regex="[13579]$", row_condition="n >= 1000")
    figures = tidegauge.validate(frame, suite(odd)).to_dict()["results"][0]["result"]
    assert (figures["unexpected_count"], figures["missing_count"]) == (74_500, 14_900)


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_an_infinite_time_is_beyond_every_limit(tmp_path, kind):
    with duckdb.connect(path := tmp_path / "times.duckdb") as database:
        database.execute(f"CREATE TABLE items (t {kind})")
        database.execute("INSERT INTO items VALUES ('2026-01-05'), ('infinity'), (NULL)")
    limits = {"column": "t", "min_value": "2026-01-01", "max_value": "2026-02-01"}
    kinds = [f"expect_column_{what}_to_be_between" for what in ("min", "max", "values")]
    results = run(path, *((kind, limits) for kind in kinds)).to_dict()["results"]
    assert [result["success"] for result in results] == [True, False, False]
    assert results[2]["result"]["unexpected_count"] == 1


def test_an_accent_matches_however_it_is_saved():
    frame = pl.DataFrame({"city": ["K\xf6ln", "Ko\u0308ln"]})
    assert tidegauge.validate(frame, suite(values("be_in_set", "city", value_set=["Köln"]))).success


def test_cells_of_a_text_file_are_judged_as_written(tmp_path):
    rows = "".join(f"31/01/2026,1.50,{n}\n" for n in range(20))
    (tmp_path / "items.csv").write_text(f"day,price,size\n{rows}01/02/2026,2.00,large\n")
    result = run(
        tmp_path / "items.csv",
        values("match_strftime_format", "day", strftime_format="%d/%m/%Y"),
        values("be_between", "day", **ends("2026-01-31", "2026-02-01")),
        values("be_of_type", "day", type_="str"),
        values("match_regex", "price", regex=r"^\d\.\d\d$"),
        values("be_between", "size", **ends(0, 20)),
    )
    assert [r.success for r in result.results] == [True, True, True, True, False]
    assert "is not a number" in result.results[-1].problem


OLD_FORMAT = """# orders.json
{"expectation_suite_name": "old", "evaluation_parameters": {"most": 4}, "expectations": [
  {"expectation_type": "expect_column_values_to_be_between",
   "kwargs": {"column": "id", "max_value": {"$PARAMETER": "most"}, "stranger": 1}}]}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_command_runs_the_old_format(shop, tmp_path, capsys, encoding):
    (tmp_path / "old.json").write_text(OLD_FORMAT, encoding)
    command = ["validate", str(shop), "--suite", str(tmp_path / "old.json"), "--table", "items"]
    assert main(command) == 1
    assert "id is above 4 in 1 of 5 rows (20%)" in capsys.readouterr().out
    assert main([*command, "--parameter", "most=5", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["suite_name"] == "old"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"expectations": [,]}', "s.json:2: this is not valid JSON"),
        ("[]", "is not a suite"),
        ('{"expectations": [1]}', "expectation 1 needs"),
        ("[" * 100_000, "nested too deeply"),
        ('{"expectations": []}', "Name it with --table"),
    ],
    ids=["syntax", "list", "entry", "deep", "two tables"],
)
def test_what_cannot_run_is_refused(shop, tmp_path, text, message):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(TidegaugeError, match=message):
        tidegauge.validate(shop, tmp_path / "s.json")


def test_validate_imports_nothing_heavy(shop):
    code = (
        f"import sys, tidegauge; tidegauge.validate({str(shop)!r}, {{'expectations': []}}, "
        "table='items'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"polars", "sqlalchemy", "ruamel.yaml", "tidegauge.detector"} & set(loaded)
