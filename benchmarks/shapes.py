"""Checks of tables of many shapes, each beside one bare scan of the same file."""

from benchmarks.data import (
    END,
    TEXTS,
    bare_scan,
    check,
    orders_sql,
    wide_sql,
    written,
    yesterdays_store,
)
from benchmarks.harness import QUICK, header, python, ratios, row, timed

ROWS, COLUMNS, REPEAT = (100_000, 100, 1) if QUICK else (2_000_000, 1000, 2)
ORDERS = orders_sql(ROWS)


def compare(shape, path, *flags, kept=None, command=None, **scan):
    ours = timed(command, repeat=REPEAT) if command else None
    ours = ours or check(path, *flags, kept=kept, repeat=REPEAT)
    theirs = timed(bare_scan(path, **scan), repeat=REPEAT)
    row(shape, ours, theirs, *ratios(ours, theirs))


def main():
    def table(name, query):
        return written(f"{ROWS}-{name}", query)

    header("Shape", "tidegauge", "Bare scan", "Time ratio", "CPU ratio")
    usual = table("orders.parquet", ORDERS)
    compare(f"{ROWS:,} × 12, Parquet, sorted, daily", usual)
    call = f"import tidegauge; tidegauge.check({str(usual)!r}, as_of={END!r}, store=False)"
    compare("From Python, without a store", usual, command=python(call))
    shuffled = table("shuffled.parquet", f"{ORDERS} ORDER BY hash(i)")
    compare("Shuffled in time", shuffled)
    with yesterdays_store(shuffled) as store:
        compare("Shuffled, the next day", shuffled, kept=store)
    compare("Hourly", usual, "--every", "hour", every="hour")
    year = table("year.parquet", orders_sql(ROWS, days=366))
    with yesterdays_store(year, "--history", "365d") as store:
        compare("The next day, with a year stored", year, "--history", "365d", kept=store)
    shops = f"SELECT *, 'shop ' || hash(order_id) % 1000 AS shop FROM ({ORDERS})"
    shops = table("shops.parquet", shops)
    compare("Segments by 1,000 shops", shops, "--segments", "shop", texts=(*TEXTS, "shop"))
    narrow = table("narrow.parquet", f"SELECT created_at, amount FROM ({ORDERS})")
    compare("2 columns", narrow, numbers=["amount"], texts=(), others=())
    compare(
        f"{ROWS // 100:,} × {COLUMNS:,}",
        table("wide.parquet", wide_sql(ROWS // 100, COLUMNS)),
        numbers=[f"n{n}" for n in range(COLUMNS - 1) if n % 4 < 2],
        texts=[f"t{n}" for n in range(COLUMNS - 1) if n % 4 >= 2],
        others=(),
    )
    body = "repeat(md5(order_id::TEXT), (1 + hash(order_id) % 120)::INT) AS body"
    long = table("long.parquet", f"SELECT *, {body} FROM ({orders_sql(ROWS // 10)})")
    compare(f"{ROWS // 10:,} rows with 2 kB of text", long, texts=(*TEXTS, "body"))
    compare("CSV", table("orders.csv", ORDERS))
    compare(f"xlsx, {ROWS // 40:,} rows", table("orders.xlsx", orders_sql(ROWS // 40)))


if __name__ == "__main__":
    main()
