"""Times tidegauge beside Elementary on one dbt project, and on a manifest of 5,000 models.

ELEMENTARY_PROJECT names a dbt project with Elementary's package in its dbt_packages; it is copied,
never changed. `dbt` and `edr` come from the folder ELEMENTARY_BIN. Without a project only the
manifest is timed.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

from benchmarks.harness import QUICK, TIDEGAUGE, header, python, row, timed

ROWS = ("small", "first", "next", "report", "manifest")
TESTS = ("volume_anomalies", "freshness_anomalies", "all_columns_anomalies", "schema_changes")
DAYS = 90
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
YESTERDAY = TODAY - timedelta(days=1)
ORDERS = """
    SELECT i AS order_id,
           $start + to_microseconds((i * $step)::BIGINT) AS created_at,
           (hash(i, $name, 1) % 50000)::INTEGER AS customer_id,
           ['web', 'ios', 'android'][1 + (hash(i, $name, 2) % 3)::INTEGER] AS platform,
           'country ' || hash(i, $name, 3) % 20 AS country,
           ['paid', 'shipped', 'refunded'][1 + (hash(i, $name, 4) % 3)::INTEGER] AS status,
           CASE WHEN hash(i, $name, 5) % 50 > 0
                THEN hash(i, $name, 6) % 99999 || '@example.com' END AS email,
           (hash(i, $name, 7) % 20000) / 100 AS amount,
           (hash(i, $name, 8) % 5) / 10 AS discount,
           (1 + hash(i, $name, 9) % 6)::INTEGER AS quantity,
           (hash(i, $name, 10) % 900) / 100 AS shipping,
           hash(i, $name, 11) % 10 = 0 AS is_gift
    FROM range($first, $last) AS numbers(i)
"""


class Shop:
    """A copy of the prepared project, with sources that carry Elementary's four usual tests."""

    def __init__(self, options, folder, tables, rows):
        self.folder, self.bin, self.rows = folder, options.bin, rows
        self.tables = [f"orders_{number}" for number in range(tables)]
        shutil.copytree(options.project, folder, ignore=shutil.ignore_patterns("target", ".git"))
        output = {"type": "duckdb", "path": str(folder / "shop.duckdb"), "threads": 4}
        results = output | {"schema": "main_elementary"}
        self.write(
            "profiles.yml",
            bench={"target": "dev", "outputs": {"dev": output}},
            elementary={"target": "dev", "outputs": {"dev": results}},
        )
        table = {
            "config": {"meta": {"elementary": {"timestamp_column": "created_at"}}},
            "data_tests": [f"elementary.{test}" for test in TESTS],
        }
        listed = [table | {"name": name} for name in self.tables]
        self.write(
            "models/shop.yml", sources=[{"name": "shop", "schema": "main", "tables": listed}]
        )
        self.set_vars()
        self.load("CREATE TABLE {} AS", 0, rows)
        self.dbt("run", "--select", "elementary")

    def write(self, name, /, **content):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(json.dumps(content))

    def set_vars(self, **values):
        models = {"elementary": {"+schema": "elementary"}}
        self.write("dbt_project.yml", name="bench", profile="bench", models=models, vars=values)

    def load(self, statement, first, last):
        values = {"start": YESTERDAY - timedelta(days=DAYS), "step": DAYS * 86400e6 / self.rows}
        with duckdb.connect(self.folder / "shop.duckdb") as database:
            for name in self.tables:
                sql = statement.format(name) + ORDERS
                database.execute(sql, values | {"name": name, "first": first, "last": last})

    def add_day(self):
        self.load("INSERT INTO {}", self.rows, self.rows + self.rows // DAYS)

    def dbt(self, *arguments, statuses=(0,)):
        command = [self.bin / "dbt", *arguments, "--no-version-check"]
        return timed(command, repeat=1, cwd=self.folder, statuses=statuses)

    def check(self, now):
        """Elementary's tests, then tidegauge on the same YAML, each from its own last state."""
        clock = json.dumps({"custom_run_started_at": now.isoformat()})
        theirs = self.dbt("test", "--select", "source:shop", "--vars", clock, statuses=(0, 1))
        results = json.loads((self.folder / "target/run_results.json").read_text())["results"]
        if broken := [result["message"] for result in results if result["status"] == "error"]:
            raise SystemExit(f"Elementary did not run: {broken[0]}")
        store, saved = self.folder / ".tidegauge", self.folder / "saved"
        store.mkdir(exist_ok=True)
        shutil.copytree(store, saved, dirs_exist_ok=True)

        def restore():
            shutil.rmtree(store)
            shutil.copytree(saved, store)

        command = [*TIDEGAUGE, "check", ".", "--as-of", now.isoformat(), "--store", store]
        return theirs, timed(command, before=restore, cwd=self.folder)

    def report(self):
        files = self.folder / "theirs.html", self.folder / "ours.html"
        edr = [self.bin / "edr", "report", "--profiles-dir", ".", "--open-browser", "false"]
        theirs = timed([*edr, "--file-path", files[0]], repeat=1, cwd=self.folder, statuses=(0,))
        ours = timed([*TIDEGAUGE, "report", "--file-path", files[1]], cwd=self.folder)
        sizes = " and ".join(f"{file.stat().st_size / 1e6:.1f} MB" for file in files)
        return f"Report ({sizes})", theirs, ours


def compare(work, theirs, ours):
    ratios = theirs.seconds / ours.seconds, theirs.cpu / ours.cpu
    cells = [f"{timing}, {timing.cpu:.1f} CPU s" for timing in (theirs, ours)]
    row(work, *cells, *(f"{ratio:.1f}×" for ratio in ratios))


def beside_elementary(options, folder):
    # edr reads these two switches from the home folder alone.
    os.environ["HOME"] = str(folder)
    (folder / ".edr").mkdir()
    quiet = {"anonymous_usage_tracking": False, "disable_elementary_version_check": True}
    (folder / ".edr/config.yml").write_text(json.dumps(quiet))
    os.environ["PATH"] = f"{options.bin}{os.pathsep}{os.environ['PATH']}"

    if "small" in options.only:
        shop = Shop(options, folder / "small", tables=2 if QUICK else 20, rows=10_000)
        compare(f"{len(shop.tables)} tables of 10,000 rows", *shop.check(YESTERDAY))
    if {"first", "next", "report"} & set(options.only):
        shop = Shop(options, folder / "large", tables=1, rows=200_000 if QUICK else 5_000_000)
        shop.set_vars(days_back=DAYS)
        compare(f"{shop.rows:,} rows, {DAYS} days, first run", *shop.check(YESTERDAY))
        if {"next", "report"} & set(options.only):
            shop.set_vars()
            shop.add_day()
            compare("The same, next run", *shop.check(TODAY))
        if "report" in options.only:
            compare(*shop.report())


def large_manifest(folder):
    from tests.dbt.helpers import layered_project

    models = 500 if QUICK else 5000
    layered_project(folder, models)
    ours = timed(
        python(f"from tidegauge.dbt import load_project; load_project({str(folder)!r}).config")
    )
    row(f"Load {models:,} models and their tests", "", f"{ours}, {ours.cpu:.1f} CPU s", "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    project, programs = map(os.environ.get, ("ELEMENTARY_PROJECT", "ELEMENTARY_BIN"))
    parser.add_argument("project", nargs="?", type=Path, default=project)
    parser.add_argument("--bin", type=Path, default=programs or Path(sys.executable).parent)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, help="the rows to time")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    options.bin = options.bin.absolute()
    header("Work", "Elementary", "tidegauge", "Faster", "Less CPU")
    with tempfile.TemporaryDirectory() as folder:
        if options.project:
            beside_elementary(options, Path(folder))
        else:
            row("Beside Elementary", "not run: set ELEMENTARY_PROJECT", "", "", "")
        if "manifest" in options.only:
            large_manifest(Path(folder) / "manifest")


if __name__ == "__main__":
    main()
