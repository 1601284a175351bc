"""Checks of growing Parquet tables on local Spark: jobs, time and the driver's memory."""

import os
import time
from pathlib import Path

import duckdb
from pyspark.sql import SparkSession

import tidegauge
from benchmarks.harness import DATA, QUICK, header, row

SIZES = (200_000, 1_000_000) if QUICK else (5_000_000, 15_000_000, 50_000_000)
TABLE = """
SELECT TIMESTAMPTZ '2026-01-01 00:00:00Z' + to_seconds(n * 7776000 // {rows}) AS created_at,
  n AS order_id, (hash(n, 1) % 200000)::BIGINT AS customer_id,
  ['web', 'ios', 'android'][1 + (hash(n, 2) % 3)::INT] AS platform,
  ['DE', 'FR', 'US', 'GB', 'NL', 'ES'][1 + (hash(n, 3) % 6)::INT] AS country,
  round(exp(3 + hash(n, 4) % 1000 / 500), 2) AS amount, (1 + hash(n, 5) % 5)::INT AS quantity,
  CASE WHEN hash(n, 6) % 50 > 0 THEN 'user' || hash(n, 7) % 1000000 || '@example.com' END AS email
FROM range({rows}) AS numbers(n)
"""


def table_of(rows):
    path = DATA / f"spark_{rows}.parquet"
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        duckdb.sql(TABLE.format(rows=rows)).write_parquet(str(path))
    return path


def check(path):
    source = {"url": str(path), "engine": "spark"}
    return tidegauge.check(source=source, as_of="2026-04-01", store=False)


def main():
    tables = {rows: table_of(rows) for rows in (100_000, *SIZES)}
    # DuckDB's memory would otherwise count as this process's peak.
    Path("/proc/self/clear_refs").write_text("5")
    # The first check starts Spark as it does for users, and warms it up.
    check(tables.pop(100_000))
    session = SparkSession.active()
    jvm, scheduler = session._jvm, session.sparkContext._jsc.sc().dagScheduler()
    runtime = jvm.Runtime.getRuntime()

    def jvm_cpu():
        fields = Path(f"/proc/{session.sparkContext._gateway.proc.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    header("Rows", "Seconds", "JVM CPU s per million", "Jobs", "Python peak, MB", "Heap kept, MB")
    for rows, path in tables.items():
        jobs, cpu, started = scheduler.numTotalJobs(), jvm_cpu(), time.perf_counter()
        [table] = check(path).tables
        seconds = time.perf_counter() - started
        assert not table.error, table.error
        jvm.System.gc()
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        row(
            f"{rows:,}",
            f"{seconds:.1f}",
            f"{(jvm_cpu() - cpu) / rows * 1e6:.2f}",
            scheduler.numTotalJobs() - jobs,
            f"{peak / 1024:.0f}",
            f"{(runtime.totalMemory() - runtime.freeMemory()) / 2**20:.0f}",
        )


if __name__ == "__main__":
    main()
