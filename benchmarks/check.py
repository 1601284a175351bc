"""A check of one large table beside one bare scan of it, and of a small one beside start-up."""

from benchmarks.data import bare_scan, check, orders_sql, written, yesterdays_store
from benchmarks.harness import QUICK, fastest, header, python, ratios, row, timed

ROWS, REPEAT = (500_000, 1) if QUICK else (5_000_000, 5)


def main():
    large = written(f"orders-{ROWS}.parquet", orders_sql(ROWS))
    small = written("orders-10000.csv", orders_sql(10_000))
    scan = "bare scan", bare_scan(large)
    imports = "`import duckdb, numpy`", python("import duckdb, numpy")
    header("Work", "tidegauge", "Beside", "Its time", "Time ratio", "CPU ratio")
    with yesterdays_store(large) as store:
        for work, path, kept, (beside, command) in (
            (f"First check, {ROWS:,} × 12", large, None, scan),
            ("Next day's check", large, store, scan),
            ("10,000-row CSV", small, None, imports),
        ):
            # In turns, so that a busy spell on the host slows both sides.
            turns = [
                (check(path, kept=kept, repeat=1), timed(command, repeat=1)) for _ in range(REPEAT)
            ]
            ours, theirs = map(fastest, zip(*turns, strict=True))
            row(work, ours, beside, theirs, *ratios(ours, theirs))


if __name__ == "__main__":
    main()
