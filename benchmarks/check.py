"""A check of one large table beside one bare scan of it."""

import shutil
import tempfile
from pathlib import Path

from benchmarks.data import END, bare_scan, orders_sql, written
from benchmarks.harness import QUICK, TIDEGAUGE, header, python, row, timed


def main():
    rows = 500_000 if QUICK else 5_000_000
    large = written(f"orders-{rows}.parquet", orders_sql(rows))
    small = written("orders-10000.csv", orders_sql(10_000))
    with tempfile.TemporaryDirectory() as folder:
        store, yesterday = Path(folder, "store"), Path(folder, "yesterday")

        def check(path, as_of=END, store=store):
            return [*TIDEGAUGE, "check", path, "--as-of", as_of, "--store", store]

        def forget():
            shutil.rmtree(store, ignore_errors=True)

        def restore():
            forget()
            shutil.copytree(yesterday, store)

        timed(check(large, "2026-03-31", yesterday), repeat=1)
        scan, imports = timed(bare_scan(large)), timed(python("import duckdb, numpy"))
        header("Work", "tidegauge", "Beside", "Its time", "Ratio")
        for work, ours, beside, theirs in (
            (f"First check, {rows:,} × 12", timed(check(large), before=forget), "bare scan", scan),
            ("Next day's check", timed(check(large), before=restore), "bare scan", scan),
            ("10,000-row CSV", timed(check(small), before=forget), "import duckdb, numpy", imports),
        ):
            row(work, ours, beside, theirs, f"{ours.seconds / theirs.seconds:.2f}")


if __name__ == "__main__":
    main()
