"""Ten times the rows, columns, history and tables, and a large table under a memory cap."""

from benchmarks.data import bare_scan, check, orders_sql, small_tables, wide_sql, written
from benchmarks.harness import QUICK, header, ratios, row, timed

ROWS, COLUMNS, TABLES = (50_000, 10, 3) if QUICK else (10_000_000, 100, 50)
CAP = 2 * 10**9


def orders(rows, days=90):
    name = f"orders-{rows}" if days == 90 else f"orders-{rows}-over-{days}"
    return written(f"{name}.parquet", orders_sql(rows, days))


def wide(columns):
    return check(written(f"wide-{columns}.parquet", wide_sql(20_000, columns)), repeat=1)


def history(days):
    return check(orders(days * ROWS // 2000, days), "--history", f"{days}d", repeat=2)


def compare(name, usual, larger):
    row(name, usual, larger, *ratios(larger, usual))


def main():
    header("From, to", "Smaller", "Larger", "Time ratio", "CPU ratio")
    capped = check(large := orders(10 * ROWS), repeat=1, cap=CAP, statuses=[0])
    compare(f"{ROWS:,} rows, {10 * ROWS:,} under a cap of 2 GB", check(orders(ROWS)), capped)
    compare("A bare scan of the latter, its check", timed(bare_scan(large), repeat=1), capped)
    compare(f"{COLUMNS} columns, {10 * COLUMNS:,}", wide(COLUMNS), wide(10 * COLUMNS))
    compare("180 days, 1,800", history(180), history(1800))
    many = check(small_tables(10 * TABLES), repeat=1)
    compare(f"{TABLES} tables, {10 * TABLES}", check(small_tables(TABLES), repeat=1), many)
    compare(f"1 table, {10 * TABLES}", check(small_tables(1)), many)


if __name__ == "__main__":
    main()
