"""Steady tables for tests, and ways to damage them.

rows = damage(orders(), YESTERDAY, email=None, share=0.3)
table = check(rows)
"""

from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl

import tidegauge

NOW = datetime(2025, 6, 18, 9)
YESTERDAY = date(2025, 6, 17)
DAY = timedelta(days=1)


def times(days=70, rows=1000, until=NOW, seed=0):
    """Spread through each day. `rows` is a number, with 3% noise, or a function of the date."""
    rng, spread = np.random.default_rng(seed), []
    for back in range(days, -1, -1):
        day = until.date() - back * DAY
        count = rows(day) if callable(rows) else round(rows * rng.uniform(0.97, 1.03))
        seconds = (np.arange(count) + rng.random(count)) * 86400 / max(count, 1)
        spread.append(np.datetime64(day, "us") + seconds.astype("timedelta64[s]"))
    return pl.DataFrame({"ts": np.concatenate(spread)}).filter(pl.col("ts") < until)


def orders(days=70, rows=1000, until=NOW, seed=0):
    """Columns: ts, order_id, platform, region, amount, email."""
    return filled(times(days, rows, until, seed), seed)


def filled(frame, seed=0):
    rng, size = np.random.default_rng(seed + 1), frame.height
    email = pl.format("user{}@example.com", pl.Series(rng.integers(100_000, 999_999, size)))
    return frame.with_columns(
        order_id=pl.int_range(1, size + 1),
        platform=pl.Series(rng.choice(["web", "ios", "android"], size, p=[0.5, 0.3, 0.2])),
        region=pl.Series(rng.choice(["north", "south", "east", "west"], size)),
        amount=pl.Series(rng.lognormal(3.8, 0.5, size).round(2)),
        email=pl.when(pl.Series(rng.random(size) > 0.005)).then(email),
    )


def on(day):
    return pl.col("ts").dt.date() == day


def _chosen(frame, day, share, where):
    lot = pl.Series(np.random.default_rng(99).random(frame.height) < share)
    return (day if isinstance(day, pl.Expr) else on(day)) & lot & where


def damage(frame, day=YESTERDAY, *, share=1.0, where=True, **columns):
    """Sets columns to values or expressions in a share of a day's rows."""
    chosen = _chosen(frame, day, share, where)
    return frame.with_columns(
        pl.when(chosen)
        .then(new if isinstance(new, pl.Expr) else pl.lit(new))
        .otherwise(name)
        .alias(name)
        for name, new in columns.items()
    )


def lose(frame, day=YESTERDAY, *, share=1.0, where=True):
    return frame.filter(~_chosen(frame, day, share, where))


def check(target, as_of=NOW, **settings):
    """The result of the only table."""
    (table,) = tidegauge.check(target, as_of=as_of, **settings).tables
    return table


def load(path, **tables):
    """Creates or replaces tables of a DuckDB database."""
    with duckdb.connect(path) as database:
        for name, frame in tables.items():
            database.register("given", frame.to_arrow())
            database.execute(f'CREATE OR REPLACE TABLE "{name}" AS FROM given')
    return path


def found(table):
    """Each finding as (kind, column, metric)."""
    return [(finding.kind, finding.column, finding.metric) for finding in table.findings]
