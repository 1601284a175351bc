"""`tidegauge.detect` on many short series and on one long one, beside detectkit.

detectkit runs from its own environment: set DETECTKIT_PYTHON to that one's Python. It is timed
at its defaults, on at most PEER_POINTS points of the same kind. Figures are points per CPU second.
"""

import os
import resource
import subprocess
import sys
import time
from multiprocessing import get_context

import numpy as np

from benchmarks.harness import NO_TELEMETRY, QUICK, header, row

SCALE = 10 if QUICK else 1
CASES = [
    (10_000 // SCALE, 365, "D"),
    (100, 180, "D"),
    (1, 10_000 // SCALE, "h"),
    (1, 100_000 // SCALE, "h"),
    (1, 100_000 // SCALE, "m"),
    (1, 1_000_000 // SCALE, "m"),
]
METHODS = {"auto": "MADDetector", "zscore": "ZScoreDetector", "mad": "MADDetector"}
UNITS = {"D": "days", "h": "hours", "m": "minutes"}
PEER_POINTS = 20_000 // SCALE
PEER = """
import sys, time, numpy as np
from detectkit.detectors.statistical import mad, zscore
name, series, length, unit = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
detector = (vars(mad) | vars(zscore))[name]()
times = np.datetime64("2024-01-01", "ms") + np.arange(length).astype(f"m8[{unit}]")
values = np.random.default_rng(0).poisson(1000, (series, length)).astype(float)
started = time.process_time()
for one in values:
    detector.detect({"timestamp": times, "value": one})
print(values.size / (time.process_time() - started))
"""


def ours(series, length, unit, method):
    """Points per CPU second, and the peak megabytes of the process."""
    import polars as pl

    from tidegauge import detect

    random = np.random.default_rng(0)
    times = np.datetime64("2024-01-01", unit) + np.arange(length).astype(f"m8[{unit}]")
    week = np.where(np.is_busday(times.astype("datetime64[D]")), 1, 0.6)
    values = random.poisson(random.uniform(100, 10_000, (series, 1)) * week)
    values[random.random(values.shape) < 0.005] //= 2
    frame = pl.DataFrame(
        {
            "id": np.repeat(np.arange(series), length),
            "ts": np.tile(times.astype("datetime64[us]"), series),
            "value": values.ravel(),
        }
    )
    options = {"time": "ts", "value": "value", "by": "id", "method": method}
    if method != "auto":
        options["window"] = 100  # as detectkit's
    detect(frame.head(50), **options)
    seconds = []
    for _ in range(3):
        started = time.process_time()
        detect(frame, **options)
        seconds.append(time.process_time() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return len(frame) / min(seconds), peak / (1024**2 if sys.platform == "darwin" else 1024)


def theirs(series, length, unit, method):
    if not (python := os.environ.get("DETECTKIT_PYTHON")):
        return None
    length = min(length, PEER_POINTS)
    size = [min(series, PEER_POINTS // length), length]
    command = [python, "-c", PEER, METHODS[method], *map(str, size), unit]
    return float(subprocess.check_output(command, env=os.environ | NO_TELEMETRY))


def main():
    header("Series × points", "Method", "tidegauge", "Peak memory", "detectkit", "Ratio")
    for case in CASES:
        for method in METHODS if case in (CASES[0], CASES[3]) else ["auto"]:
            with get_context("spawn").Pool(1) as process:
                speed, megabytes = process.apply(ours, (*case, method))
            peer = theirs(*case, method)
            compared = (f"{peer:,.0f}", f"{speed / peer:.0f}×") if peer else ("not run", "")
            size = f"{case[0]:,} × {case[1]:,} {UNITS[case[2]]}"
            row(size, method, f"{speed:,.0f}", f"{megabytes:,.0f} MB", *compared)


if __name__ == "__main__":
    main()
