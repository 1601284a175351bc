"""Runs built from the result types alone."""

from datetime import UTC, datetime, timedelta

import numpy as np

from tidegauge.results import (
    ColumnProfile,
    Evaluation,
    Finding,
    Incident,
    Ownership,
    Run,
    Segment,
    Series,
    SeriesKey,
    TableResult,
)

AS_OF = datetime(2026, 2, 17, tzinfo=UTC)
LAST = datetime(2026, 2, 16)
HOSTILE = "</script><img src=x onerror=alert(1)>\x1b[2J]]>|[a](http://x) @all {{7*7}}\n# x\ud800"


def series(column=None, metric="row_count", usual=990.0, last=None, unit="count", days=120):
    noise = np.random.default_rng(1).normal(1, 0.02, days)
    expected = usual * np.where(np.arange(days) % 7 // 2 == 2, 0.8, 1)
    values, anomalous = expected * noise, np.zeros(days, bool)
    if last is not None:
        values[-1], anomalous[-1] = last, True
    expected[:7] = np.nan
    buckets = np.datetime64(LAST, "s") - np.arange(days)[::-1] * np.timedelta64(1, "D")
    title = f"{metric} of {column}" if column else "Row count"
    key, band = SeriesKey(column, metric), (expected * 0.91, expected * 1.09)
    return Series("", key, title, unit, "day", buckets, values, expected, *band, anomalous)


def healthy(name="customers"):
    statistics = {"null_rate": 0.005, "distinct_count": 3, "min": 1.0, "mean": 42.5, "max": 310.0}
    return TableResult(
        name,
        "pass",
        100.0,
        "ordered_at",
        "day",
        bucket=LAST,
        rows=990,
        newest_row=AS_OF - timedelta(minutes=20),
        evaluations=[Evaluation("column", "amount", "mean", "pass")],
        columns=[
            ColumnProfile("amount", "DOUBLE", "number", statistics=statistics),
            ColumnProfile("platform", "VARCHAR", "category", top_values=[("web", 300), ("x", 90)]),
        ],
        series=[series(), series("amount", "mean", 42.5, unit="amount")],
    )


def broken(name="orders", text="ios"):
    drop = Finding(
        "volume",
        "row_count",
        "450 rows on Mon 16 Feb, 55% below the expected 990",
        bucket=LAST,
        observed=450,
        expected=990,
        score=-19.4,
        advice=f"Check the loader of {text}.",
        sql=f"SELECT * FROM orders WHERE platform = '{text}'",
    )
    nulls = Finding("column", "null_rate", f"16% of {text} is null", text, bucket=LAST, unit="rate")
    before = datetime(2026, 1, 8)
    earlier = Finding("volume", "row_count", "No rows on Thu 8 Jan", bucket=before, score=-30)
    table = healthy(name)
    table.status, table.score, table.rows, table.findings = "fail", 97.5, 450, [drop, nulls]
    table.incidents = [
        Incident(
            7,
            name,
            f"Rows with platform = {text} stopped arriving",
            "high",
            [drop, nulls],
            AS_OF,
            since=LAST,
            bucket=LAST,
            segments=[Segment("platform", text)],
            downstream=["daily_revenue", text],
        ),
        Incident(
            3, name, "No rows", "high", [earlier], AS_OF, "resolved", before, datetime(2026, 1, 9)
        ),
    ]
    table.evaluations += [
        Evaluation("volume", None, "row_count", "fail"),
        Evaluation("column", text, "mean", "learning", "3 of 7 buckets seen"),
    ]
    table.notes, table.ownership = [f"2 values of {text} are odd."], Ownership(["@data-eng"])
    table.series[0] = series(last=450)
    table.series.append(series(text, "null_rate", 0.005, 0.158, "rate"))
    table.columns.append(ColumnProfile(text, "VARCHAR", "category", top_values=[(text, 40)]))
    return table


def shop():
    missing = TableResult("refunds", "error", error="refunds.csv does not exist.")
    return Run(AS_OF, [healthy(), broken(), missing])


def hostile():
    table = broken(HOSTILE, HOSTILE)
    table.time, table.ownership = HOSTILE, Ownership([HOSTILE], runbook="javascript:alert(1)")
    return Run(AS_OF, [table, TableResult(HOSTILE, "error", error=HOSTILE)], HOSTILE)
