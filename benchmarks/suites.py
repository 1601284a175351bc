"""25 typical expectations on a Parquet file, beside Great Expectations, Soda Core and pointblank.

    python -m benchmarks.suites [--quick]

Each peer runs from its own environment, named by a variable that holds the path of its Python:
GX_PYTHON (great_expectations, pyarrow), SODA_PYTHON (soda-core-duckdb, setuptools) and
POINTBLANK_PYTHON (pointblank, polars, importlib_resources). Without it a peer is not run.
"""

import json
import os

import duckdb

from benchmarks.harness import DATA, QUICK, TIDEGAUGE, header, row, timed

ROWS = 1_000_000 if QUICK else 10_000_000
STATUSES = ["pending", "paid", "shipped", "delivered", "refunded"]
COUNTRIES = ["US", "DE", "FR", "GB", "JP", "BR", "IN", "CA"]
EMAIL, SKU = r"^[^@\s]+@[^@\s]+\.[a-z]+$", r"^[A-Z]{3}-[0-9]{4}$"
NOT_NULL = ["order_id", "customer_id", "ordered_at", "status", "amount", "country"]
RANGES = {"amount": (0, 1000), "quantity": (1, 10), "discount": (0, 0.5)}
STATISTICS = {"mean": (50, 500), "min": (0, 1), "max": (100, 1000), "stdev": (1, 500)}

TABLE = f"""
SELECT i AS order_id, (hash(i, 1) % 500000)::BIGINT AS customer_id,
  TIMESTAMP '2026-01-01' + to_seconds((i * 7776000 // {ROWS})::BIGINT) AS ordered_at,
  {STATUSES}[1 + (hash(i, 2) % 5)::INT] AS status,
  {COUNTRIES}[1 + (hash(i, 3) % 8)::INT] AS country,
  (hash(i, 4) % 50000) / 100 AS amount, 1 + (hash(i, 5) % 10)::INT AS quantity,
  (hash(i, 6) % 50) / 100 AS discount,
  CASE WHEN hash(i, 7) % 50 > 0 THEN 'user' || hash(i, 1) % 500000 || '@example.com' END AS email,
  'SKU-' || 1000 + hash(i, 8) % 9000 AS sku
FROM range({ROWS}) AS numbers(i)
"""

GX = """
import json, sys, great_expectations as gx, pandas as pd
context = gx.get_context(mode="ephemeral")
asset = context.data_sources.add_pandas("p").add_dataframe_asset("orders")
batch = asset.add_batch_definition_whole_dataframe("all").get_batch(
    {"dataframe": pd.read_parquet(sys.argv[1])})
result = batch.validate(gx.ExpectationSuite(**json.load(open(sys.argv[2]))))
sys.exit(0 if result.success and len(result.results) == 25 else 3)
"""

SODA = """
import sys, duckdb
from soda.common.config_helper import ConfigHelper
ConfigHelper.LOAD_PATHS = [sys.argv[2] + ".config"]
ConfigHelper.DEFAULT_CONFIG["send_anonymous_usage_stats"] = False
assert not ConfigHelper.get_instance().send_anonymous_usage_stats
from soda.scan import Scan
database = duckdb.connect()
database.read_parquet(sys.argv[1]).create_view("orders")
scan = Scan()
scan.add_duckdb_connection(database)
scan.set_data_source_name("duckdb")
scan.add_sodacl_yaml_str(open(sys.argv[2]).read())
sys.exit(scan.execute())
"""

# pointblank has no step for a median, a distinct count or a length, so expressions stand in.
POINTBLANK = f"""
import sys, pointblank as pb, polars as pl
plan = pb.Validate(pl.read_parquet(sys.argv[1]))
plan = plan.row_count_match({ROWS}).col_exists("order_id").col_vals_not_null({NOT_NULL})
plan = plan.col_vals_not_null("email", thresholds=0.05).rows_distinct(["order_id"])
plan = plan.col_vals_in_set("status", {STATUSES}).col_vals_in_set("country", {COUNTRIES})
for column, (low, high) in {RANGES}.items():
    plan = plan.col_vals_between(column, low, high)
plan = plan.col_vals_regex("email", {EMAIL!r}, na_pass=True).col_vals_regex("sku", {SKU!r})
plan = plan.col_vals_expr(pl.col("country").str.len_chars() == 2)
amount, judge = pl.col("amount"), lambda met: lambda data: data.select(met).item()
for value, (low, high) in [
    *zip([amount.mean(), amount.min(), amount.max(), amount.std()], {list(STATISTICS.values())}),
    (amount.median(), (50, 500)),
    (pl.col("quantity").sum(), (1, 10**9)),
    (pl.col("status").n_unique(), (3, 6)),
]:
    plan = plan.specially(judge(value.is_between(low, high)))
failed = plan.interrogate(collect_extracts=False).n_failed()
sys.exit(0 if len(failed) == 25 and sum(map(bool, failed.values())) == 1 else 3)
"""


def expectations():
    def between(kind, column, low, high):
        return f"column_{kind}_to_be_between", {
            "column": column,
            "min_value": low,
            "max_value": high,
        }

    listed = [
        ("table_row_count_to_equal", {"value": ROWS}),
        ("column_to_exist", {"column": "order_id"}),
        *(("column_values_to_not_be_null", {"column": column}) for column in NOT_NULL),
        ("column_values_to_not_be_null", {"column": "email", "mostly": 0.95}),
        ("column_values_to_be_unique", {"column": "order_id"}),
        ("column_values_to_be_in_set", {"column": "status", "value_set": STATUSES}),
        ("column_values_to_be_in_set", {"column": "country", "value_set": COUNTRIES}),
        *(between("values", column, *ends) for column, ends in RANGES.items()),
        ("column_values_to_match_regex", {"column": "email", "regex": EMAIL}),
        ("column_values_to_match_regex", {"column": "sku", "regex": SKU}),
        ("column_value_lengths_to_equal", {"column": "country", "value": 2}),
        *(between(kind, "amount", *ends) for kind, ends in STATISTICS.items()),
        between("median", "amount", 50, 500),
        between("sum", "quantity", 1, 10**9),
        between("unique_value_count", "status", 3, 6),
    ]
    return [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs in listed]


def soda_checks():
    def valid(column, **limits):
        return {f"invalid_count({column}) = 0": {f"valid {k}": v for k, v in limits.items()}}

    names = {"mean": "avg", "stdev": "stddev"}
    checks = [
        f"row_count = {ROWS}",
        {"schema": {"fail": {"when required column missing": ["order_id"]}}},
        *(f"missing_count({column}) = 0" for column in NOT_NULL),
        "missing_percent(email) < 5",
        "duplicate_count(order_id) = 0",
        valid("status", values=STATUSES),
        valid("country", values=COUNTRIES),
        *(valid(column, min=low, max=high) for column, (low, high) in RANGES.items()),
        valid("email", regex=EMAIL),
        valid("sku", regex=SKU),
        {"invalid_percent(country) = 0": {"valid length": 2}},
        *(f"{names.get(k, k)}(amount) between {a} and {b}" for k, (a, b) in STATISTICS.items()),
        "percentile(amount, 0.5) between 50 and 500",
        "sum(quantity) between 1 and 1000000000",
        {"statuses between 3 and 6": {"statuses expression": "COUNT(DISTINCT status)"}},
    ]
    return {"checks for orders": checks}


def main():
    DATA.mkdir(exist_ok=True)
    data, suite, checks = (DATA / f"suite_{ROWS}.{end}" for end in ("parquet", "json", "yml"))
    if not data.exists():
        duckdb.sql(TABLE).write_parquet(str(data))
    suite.write_text(json.dumps({"name": "orders", "expectations": expectations()}))
    checks.write_text(json.dumps(soda_checks(), indent=2))

    ours = timed([*TIDEGAUGE, "validate", data, "--suite", suite], statuses=[0])
    header(f"25 expectations, {ROWS:,} rows", "Time, peak memory", "Time ratio", "Memory ratio")
    row("tidegauge validate", ours, "1", "1")
    for name, variable, code, spec, repeat in (
        ("Great Expectations on pandas", "GX_PYTHON", GX, suite, 1),
        ("Soda Core on DuckDB", "SODA_PYTHON", SODA, checks, 2),
        ("pointblank on polars", "POINTBLANK_PYTHON", POINTBLANK, suite, 2),
    ):
        if python := os.environ.get(variable):
            peer = timed([python, "-c", code, data, spec], repeat=repeat, statuses=[0])
            ratios = peer.seconds / ours.seconds, peer.megabytes / ours.megabytes
            row(name, peer, *(f"{ratio:.1f}×" for ratio in ratios))
        else:
            row(name, f"not run: set {variable}", "", "")


if __name__ == "__main__":
    main()
