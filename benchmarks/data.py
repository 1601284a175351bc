"""Generated tables that the benchmarks share, and the bare scan that they are set against."""

import subprocess

from benchmarks.harness import DATA, python

END = "2026-04-01"

_ORDERS = """
SELECT i AS order_id,
  TIMESTAMP '{end}' - to_seconds((({rows} - i) * {days} * 86400.0 / {rows})::BIGINT) AS created_at,
  (hash(i, 1) % 200000)::BIGINT AS customer_id,
  round(exp(2.5 + (hash(i, 2) % 1000 + hash(i, 3) % 1000) / 800), 2) AS amount,
  (1 + hash(i, 4) % 5)::INT AS quantity,
  CASE WHEN hash(i, 5) % 4 = 0 THEN (hash(i, 6) % 300) / 10 ELSE 0 END AS discount,
  (hash(i, 7) % 5000) / 100 AS weight,
  ['paid', 'paid', 'paid', 'shipped', 'refunded'][1 + (hash(i, 8) % 5)::INT] AS status,
  'C' || (hash(i, 9) % 25) AS country,
  ['web', 'ios', 'android'][1 + (hash(i, 10) % 3)::INT] AS platform,
  CASE WHEN hash(i, 11) % 100 > 0
    THEN 'user' || (hash(i, 1) % 200000) || '@example.com' END AS email,
  hash(i, 12) % 10 = 0 AS is_gift
FROM range({rows}) AS numbers(i)
"""
NUMBERS = ("order_id", "customer_id", "amount", "quantity", "discount", "weight")
TEXTS = ("status", "country", "platform", "email")


def orders_sql(rows, days=90):
    """12 columns, in time order, ending at END."""
    return _ORDERS.format(rows=rows, days=days, end=END)


def written(name, query):
    """The file of a query's rows. Another process writes it, to keep this one's memory small."""
    path = DATA / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        sql = f"SET enable_progress_bar = false; COPY ({query}) TO '{partial}'"
        subprocess.run(python(f"import duckdb; duckdb.execute({sql!r})"), check=True)
        partial.rename(path)
    return path


def bare_scan(path, every="day"):
    """One process that runs a single GROUP BY for the usual metrics."""
    parts = [f"count({column})" for column in (*NUMBERS, *TEXTS, "is_gift")]
    for column in NUMBERS:
        parts += [f"{name}({column})" for name in ("min", "max", "avg", "var_samp")]
        parts.append(f"count_if({column} = 0)")
    for column in TEXTS:
        parts += [f"{name}(length({column}))" for name in ("min", "max", "avg")]
        parts.append(f"count_if(trim({column}) = '')")
    parts.insert(0, f"date_trunc('{every}', created_at), count(*)")
    sql = f"SELECT {', '.join(parts)} FROM '{path}' GROUP BY 1"
    return python(f"import duckdb; duckdb.sql({sql!r}).fetchall()")
