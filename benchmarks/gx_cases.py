"""Scores `validate` on Great Expectations' own test cases.

    python -m benchmarks.gx_cases FOLDER

FOLDER is `tests/test_definitions` of that project at tag 1.2.0. Each case runs on DuckDB, with
the column types that its file gives for PostgreSQL.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import duckdb
from dateutil.parser import parse

import tidegauge
from benchmarks.harness import header, row
from tidegauge.rules.gx.catalogue import TYPES

SQL = {"sqlite", "postgresql", "mysql", "mssql", "trino", "bigquery", "redshift", "snowflake"}
INFERRED = ((bool, "BOOLEAN"), (int, "BIGINT"), (int | float, "DOUBLE"))


def is_for_sql(case):
    only = {name.split("_")[0] for name in case.get("only_for", SQL)}
    suppressed = set(case.get("suppress_test_for", ()))
    backends = SQL if "sqlalchemy" in only else only & SQL
    return "sqlalchemy" not in suppressed and bool(backends - suppressed)


def create(database, name, dataset):
    declared = dataset.get("schemas", {}).get("postgresql", {})
    columns, lists = [], []
    for column, values in dataset["data"].items():
        given = [value for value in values if value is not None]
        fitting = (sql for kind, sql in INFERRED if all(isinstance(v, kind) for v in given))
        kind = declared.get(column) or (next(fitting, "TEXT") if given else "DOUBLE")
        kind = "DOUBLE" if kind in ("DOUBLE_PRECISION", "NUMERIC") else kind
        read = (lambda v: parse(v).isoformat()) if kind in ("TIMESTAMP", "DATE") else str
        lists.append([None if value is None else read(value) for value in values])
        columns.append(f'CAST(UNNEST(?::TEXT[]) AS {kind}) AS "{column}"')
    database.execute(f'CREATE TABLE "{name}" AS SELECT {", ".join(columns)}', lists)


def cases(folder):
    """Each case with a verdict, and the DuckDB file that holds its data as table `t`."""
    for file in sorted(folder.glob("*/*.json")):
        document = json.loads(file.read_text())
        for dataset in document["datasets"] if document["expectation_type"] in TYPES else ():
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch) / "cases.duckdb"
                with duckdb.connect(path) as database:
                    several = dataset["data"] if isinstance(dataset["data"], list) else []
                    create(database, "t", several[0] if several else dataset)
                    for other in several:
                        create(database, other["dataset_name"], other)
                for case in dataset["tests"]:
                    if "success" in case.get("out", {}):
                        yield document["expectation_type"], dataset | case, path


def main(folder):
    agreed, seen = Counter(), Counter()
    for kind, case, path in cases(folder):
        kwargs = case["in"]
        if isinstance(kwargs, list):
            kwargs = dict(zip(("column",), kwargs, strict=False))
        suite = {"expectations": [{"type": kind, "kwargs": kwargs}]}
        [checked] = tidegauge.validate(path, suite, table="t").results
        group = "for SQL" if is_for_sql(case) else "for pandas or Spark only"
        agrees = checked.success == case["out"]["success"]
        seen[group] += 1
        agreed[group] += agrees
        if not agrees or checked.error:
            detail = checked.problem or "passed"
            outcome = "refused" if agrees else "differs"
            print(f"{outcome}, {group}: {kind} {case['title']}: {detail}")
    header("Cases", "Number", "Same verdict", "Share")
    for group, number in seen.items():
        row(group, number, agreed[group], f"{agreed[group] / number:.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
