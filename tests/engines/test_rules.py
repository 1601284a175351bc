"""Every type of expectation, and the config's own rules, give the same verdicts on every engine."""

import polars as pl
import pytest

import tidegauge
from tests.rules.cases import COLUMNS, ORDERED, PORTABLE
from tests.tables import check

UNORDERED = "This engine keeps rows in no order. Use a SQL test with LAG and ORDER BY."


@pytest.fixture(scope="session")
def source(warehouse):
    items = pl.DataFrame({name: values for name, (_, values) in COLUMNS.items()})
    kinds = pl.DataFrame({"kind": ["a", "b", None]})
    warehouse.load(items=items.cast({"blank": pl.Int64}), kinds=kinds)
    return warehouse.url


def test_every_type_of_expectation_passes_and_fails(warehouse, source):
    cases = PORTABLE | ORDERED

    def native(kwargs):
        return {
            k: warehouse.sql(v, COLUMNS) if k.endswith("_query") else v for k, v in kwargs.items()
        }

    expectations = [
        {"type": kind, "kwargs": native(kwargs)} for kind, pair in cases.items() for kwargs in pair
    ]
    suite = {"expectations": expectations}
    results = tidegauge.validate(source, suite, table="items", sources={"same": source}).results
    keeps_order = warehouse.name in ("duckdb", "sqlite")
    expected = [
        passes if keeps_order or kind in PORTABLE else UNORDERED
        for kind in cases
        for passes in (True, False)
    ]
    wrong = [
        (checked.expectation.type, wanted, checked.problem)
        for checked, wanted in zip(results, expected, strict=True)
        if (checked.error or checked.success) != wanted
    ]
    assert not wrong, "\n".join(map(str, wrong))


def test_only_snowflake_finds_a_column_in_another_case(warehouse, source):
    suite = {"expectations": [{"type": "expect_column_to_exist", "kwargs": {"column": "Twin"}}]}
    result = tidegauge.validate(source, suite, table="items")
    assert result.success == (warehouse.name == "snowflake")


def test_rules_count_and_sample_their_rows(source):
    table = check(
        None,
        "2026-01-06",
        source=source,
        table="items",
        time="seen",
        store=False,
        include_columns=[],
        samples=1,
        columns={
            "kind": {"unique": True, "references": "kinds.kind", "pattern": "a|t"},
            "price": {"range": [2, 3], "not_null": {"scope": "bucket"}},
        },
        unique={"columns": ["kind", "id"], "scope": "bucket"},
        lag={"max": "1h", "event": "seen", "loaded_at": "day", "scope": "table"},
        deadline="13:00",
        tests={
            "name": "pasted",
            "sql": "WITH a AS (SELECT 1 AS n, '5%;' AS b FROM items) SELECT * FROM a;",
        },
    )
    found = {f.metric: (f.observed, len(f.samples)) for f in table.findings if f.kind == "rule"}
    assert table.error is None
    assert found == {
        "unique": (2, 1),
        "references": (1, 1),
        "pattern": (2, 1),
        "range": (2, 1),
        "not_null": (1, 1),
        "pasted": (5, 1),
    }
