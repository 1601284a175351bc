"""A check of a PostgreSQL table, beside one bare GROUP BY on the same server."""

import shutil
import tempfile
from pathlib import Path

import psycopg

from benchmarks.harness import QUICK, TIDEGAUGE, header, python, row, timed
from tests.servers import postgres

ROWS = 100_000 if QUICK else 1_000_000
TABLE = f"""
CREATE TABLE orders AS SELECT
  TIMESTAMPTZ '2026-01-01 00:00Z' + n * INTERVAL '91 days' / {ROWS * 91 // 90} AS created_at,
  n::bigint AS order_id,
  (random() * 200000)::bigint AS customer_id,
  (ARRAY['web', 'ios', 'android'])[1 + floor(random() * 3)] AS platform,
  (ARRAY['DE', 'FR', 'US', 'GB', 'NL', 'ES'])[1 + floor(random() * 6)] AS country,
  (ARRAY['paid', 'shipped', 'refunded'])[1 + floor(random() * 3)] AS status,
  exp(3 + random() * 2) AS amount,
  CASE WHEN random() < 0.3 THEN random() * 10 ELSE 0 END AS discount,
  (1 + random() * 5)::int AS quantity,
  random() * 30 AS weight,
  CASE WHEN random() > 0.02 THEN 'user' || (random() * 1e6)::int || '@example.com' END AS email,
  random() < 0.1 AS is_gift
FROM generate_series(0, {ROWS * 91 // 90 - 1}) AS n
"""
NUMBERS = ("order_id", "customer_id", "amount", "discount", "quantity", "weight")
TEXTS = ("platform", "country", "status", "email")
AGGREGATES = ", ".join(
    [
        "COUNT(*)",
        *(f"COUNT({c})" for c in (*NUMBERS, *TEXTS, "is_gift")),
        *(f"{f}({c}::float8)" for c in NUMBERS for f in ("MIN", "MAX", "AVG", "VAR_SAMP")),
        *(f"COUNT(*) FILTER (WHERE {c} = 0)" for c in NUMBERS),
        *(f"{f}(LENGTH({c}))" for c in TEXTS for f in ("MIN", "MAX", "AVG")),
        *(f"COUNT(*) FILTER (WHERE TRIM({c}) = '')" for c in TEXTS),
    ]
)
SCAN = f"SELECT date_trunc('day', created_at), {AGGREGATES} FROM orders GROUP BY 1"


def main():
    with (
        postgres(shared_preload_libraries="pg_stat_statements", timezone="UTC", jit="off") as url,
        psycopg.connect(url, autocommit=True) as database,
        tempfile.TemporaryDirectory() as folder,
    ):
        for sql in ("CREATE EXTENSION pg_stat_statements", TABLE, "VACUUM ANALYZE"):
            database.execute(sql)
        store, first = Path(folder, "store"), Path(folder, "first")

        def start_from(kept):
            shutil.rmtree(store, ignore_errors=True)
            if kept:
                shutil.copytree(kept, store)
            database.execute("SELECT pg_stat_statements_reset()")

        def report(name, as_of, kept):
            command = [*TIDEGAUGE, "check", url, "--as-of", as_of, "--store", store]
            timing = timed(command, before=lambda: start_from(kept), cwd=folder)
            counted = (
                "SELECT SUM(calls) FROM pg_stat_statements WHERE query !~ 'pg_stat_statements'"
            )
            [statements] = database.execute(counted).fetchone()
            row(name, timing, f"{timing.seconds / scan.seconds:.2f}", statements)

        scan = timed(python(f"import psycopg; psycopg.connect({url!r}).execute({SCAN!r})"))
        header(f"PostgreSQL, {ROWS:,} rows × 12 columns, no index", "Time", "Scans", "Statements")
        row("One bare scan", scan, "1", 1)
        report("First run", "2026-04-01T00:00", None)
        shutil.copytree(store, first)
        report("Next day", "2026-04-02T00:00", first)


if __name__ == "__main__":
    main()
