"""The outlier transform beside the usual pandas recipe, and on a file larger than its memory."""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import polars as pl

from benchmarks.harness import DATA, QUICK, TIDEGAUGE, header, python, row, timed
from tidegauge import outliers

ROWS = 1_000_000 if QUICK else 10_000_000
FILE_ROWS = 3 * ROWS
CAP_MEGABYTES = 800
METHODS = ("zscore", "iqr", "percentile", "mad")
ACTIONS = ("flag", "remove", "cap", "null")
APPLIED_ROWS = 20_000
"""pandas takes minutes over a rolling MAD, so it is timed on this many windows and scaled."""


def orders(rows, seed=0):
    random = np.random.default_rng(seed)
    amount = random.normal(100, 15, rows)
    amount[random.integers(rows, size=rows // 500)] *= 10
    shop = random.integers(1000, size=rows)
    frame = pl.DataFrame({"id": np.arange(rows) + seed * rows, "shop": shop, "amount": amount})
    return frame.with_columns(note=pl.format("order {}", "id"), tax=pl.col("amount") * 0.2)


def pandas_bounds(frame, method, by=None, window=None):
    values = frame["amount"]

    def statistic(name, *arguments, of=values):
        if by:
            return of.groupby(frame[by]).transform(name, *arguments)
        return getattr(of.shift().rolling(window) if window else of, name)(*arguments)

    if method == "percentile":
        return statistic("quantile", 0.01), statistic("quantile", 0.99)
    if method == "iqr":
        low, high = statistic("quantile", 0.25), statistic("quantile", 0.75)
        reach = 1.5 * (high - low)
    elif method == "zscore":
        low = high = statistic("mean")
        reach = 3 * statistic("std")
    else:
        low = high = statistic("median")
        if window:
            mad = statistic("apply", lambda w: np.median(np.abs(w - np.median(w))), True)
        else:
            mad = statistic("median", of=(values - low).abs())
        reach = 3.5 / 0.6745 * mad
    return low - reach, high + reach


def pandas_recipe(frame, method, action, **options):
    values, (lower, upper) = frame["amount"], pandas_bounds(frame, method, **options)
    if action == "cap":
        return frame.assign(amount=values.clip(lower, upper))
    is_outlier = (values < lower) | (values > upper)
    if action == "flag":
        return frame.assign(amount_anomaly=is_outlier)
    return (
        frame[~is_outlier] if action == "remove" else frame.assign(amount=values.mask(is_outlier))
    )


def fastest(call):
    """Seconds, the best of up to five runs, and the result."""
    times = []
    while len(times) < 5 and sum(times) < 3:
        result = None  # Its memory serves the next run: fresh pages are slow on a virtual machine.
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def working_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def compare(polars_frame, pandas_frame, method, action, **options):
    is_scaled = method == "mad" and "window" in options
    sample = pandas_frame[: APPLIED_ROWS + options["window"]] if is_scaled else pandas_frame
    theirs, expected = fastest(partial(pandas_recipe, sample, method, action, **options))
    theirs *= ROWS / APPLIED_ROWS if is_scaled else 1
    cells = []
    for frame in [pandas_frame] if "window" in options else [pandas_frame, polars_frame]:
        call = partial(outliers, frame, "amount", method, action=action, **options)
        ours, result = fastest(call)
        column = "amount_anomaly" if action == "flag" else "amount"
        found = result[column].to_numpy()[: len(expected) if is_scaled else None]
        np.testing.assert_allclose(found, expected[column])
        cells.append(f"{ours:.3f} s, {theirs / ours:.1f}×")
    case = " ".join(f"{name}={value}" for name, value in options.items()) or "all rows"
    memory = f"{working_megabytes(call):,.0f} MB"
    row(
        case, method, action, f"{theirs:.2f} s" + " (scaled)" * is_scaled, *[*cells, ""][:2], memory
    )


def in_memory():
    frame = orders(ROWS)
    both = frame, frame.to_pandas()
    print(f"{ROWS:,} rows × {frame.width} columns. Every result is checked against pandas'.\n")
    header("Judged by", "Method", "Action", "pandas", "On pandas", "On polars", "Peak in arrays")
    for method in METHODS:
        for action in ACTIONS:
            compare(*both, method, action)
    for options in ({"by": "shop"}, {"window": 20}, {"window": 1000}):
        for method in METHODS:
            compare(*both, method, "flag", **options)
    for action in ACTIONS[1:]:
        compare(*both, "zscore", action, window=1000)


def on_disk():
    DATA.mkdir(exist_ok=True)
    source, output = DATA / f"outliers-{FILE_ROWS}.parquet", DATA / "outliers-clean.parquet"
    if not source.exists():
        pl.concat(orders(FILE_ROWS // 20, seed) for seed in range(20)).write_parquet(source)
    recipe = (
        "import pandas; from benchmarks.outliers import pandas_recipe; "
        f"frame = pandas.read_parquet({str(source)!r}); "
        f"pandas_recipe(frame, 'mad', 'remove').to_parquet({str(output)!r}, compression='zstd')"
    )
    theirs = timed(python(recipe), repeat=1)
    size = orders(1000).estimated_size("mb") * FILE_ROWS / 1000
    print(f"Parquet to Parquet, removing by MAD: {FILE_ROWS:,} rows, {size:,.0f} MB unpacked.\n")
    header("Run", "Time and peak memory", f"Peak over a cap of {CAP_MEGABYTES} MB")
    row("pandas", theirs, f"{theirs.megabytes / CAP_MEGABYTES:.2f}×")
    command = [*TIDEGAUGE, "outliers", source, "--columns", "amount", "--output", output]
    for flags in ([], ["--by", "shop"], ["--window", "1000"]):
        ours = timed(
            [*command, "--method", "mad", "--action", "remove", *flags], repeat=1, statuses=[0]
        )
        row(" ".join(["tidegauge", *flags]), ours, f"{ours.megabytes / CAP_MEGABYTES:.2f}×")
    output.unlink()
    print()


if __name__ == "__main__":
    if "--frames" not in sys.argv:
        on_disk()
    if "--files" not in sys.argv:
        in_memory()
