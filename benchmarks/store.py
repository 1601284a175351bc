"""The store's size for a year of 1,000 tables, each checked once a day.

Three tables go through the real code: a first run over 180 days, and then daily runs. From SQLite's
own page counts, what grows with buckets or runs is scaled to a year, and all of it to 1,000 tables.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

import tidegauge
from benchmarks.harness import QUICK, header, row
from tests.tables import DAY, NOW, orders

TABLES, RUNS = 3, 2 if QUICK else 4
SHAPES = {"6 columns, daily": (0, "day"), "30 columns, daily": (24, "day")}
if not QUICK:
    SHAPES["6 columns, hourly"] = 0, "hour"


def table(extra, every, seed):
    rows = orders(
        days=185 if every == "day" else 30, rows=300 if every == "day" else 3000, seed=seed
    )
    rng = np.random.default_rng(seed)
    makers = (
        lambda: rng.lognormal(3, 0.5, rows.height).round(2),
        lambda: rng.integers(0, 10_000, rows.height),
        lambda: rng.choice(list("abcde"), rows.height),
    )
    return rows.with_columns(pl.Series(f"c{n}", makers[n % 3]()) for n in range(extra))


def measure(extra, every):
    """Bytes for one table: fixed, for each bucket, and for each run."""
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(TABLES):
            rows = table(extra, every, seed)
            for back in range(RUNS, 0, -1):
                as_of = NOW - back * DAY
                seen = rows.filter(pl.col("ts") < as_of)
                tidegauge.check(seen, table=f"t{seed}", every=every, as_of=as_of, store=folder)
        with closing(sqlite3.connect(Path(folder, "store.sqlite"))) as store:

            def size(measure, *names):
                query = (
                    f"SELECT sum({measure}) FROM dbstat JOIN sqlite_master USING (name) "
                    f"WHERE tbl_name IN ({', '.join('?' * len(names))})"
                )
                return store.execute(query, names).fetchone()[0]

            (buckets,) = store.execute("SELECT count(*) FROM buckets").fetchone()
            # These few rows leave their pages nearly empty, as a thousand tables would not.
            used = "pgsize - unused"
            return (
                size(used, "tables", "details", "watches", "schemas") / TABLES,
                size("pgsize", "buckets") / buckets,
                size(used, "results") / (TABLES * RUNS),
            )


def main():
    header("Tables", "Fixed, a table", "A bucket", "A result", "A year of 1,000 tables")
    for name, (extra, every) in SHAPES.items():
        fixed, bucket, result = measure(extra, every)
        year = 1000 * (fixed + 365 * (bucket * (24 if every == "hour" else 1) + result))
        sizes = f"{fixed / 1000:,.0f} kB", f"{bucket:,.0f} B", f"{result:,.0f} B"
        row(name, *sizes, f"{year / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
