"""Generated tables that the benchmarks share, a timed check, and the bare scan set against it."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb

from benchmarks.harness import DATA, TIDEGAUGE, python, timed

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
    """The file of a query's rows."""
    path = DATA / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        with duckdb.connect() as database:
            database.execute("SET enable_progress_bar = false")
            if path.suffix == ".xlsx":
                database.sql(query).pl().write_excel(partial)
            else:
                database.execute(f"COPY ({query}) TO '{partial}'")
        partial.rename(path)
    return path


def wide_sql(rows, columns):
    """A time and then numbers, categories and text, in turn."""
    kinds = (
        "(hash(order_id, {0}) % 100000) / 100 AS n{0}",
        "(hash(order_id, {0}) % 5000)::INT AS n{0}",
        "'kind ' || hash(order_id, {0}) % 6 AS t{0}",
        "'text ' || hash(order_id, {0}) % 100000 AS t{0}",
    )
    items = ", ".join(kinds[n % 4].format(n) for n in range(columns - 1))
    return f"SELECT created_at, {items} FROM ({orders_sql(rows)})"


def small_tables(count):
    """A folder of Parquet files of 10,000 rows, a table each."""
    folder = DATA / f"tables-{count}"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        # Files whose names differ only in digits would be read as parts of one table.
        name = "".join(chr(ord("a") + int(digit)) for digit in f"{number:03}")
        shutil.copy(written("orders-10000.parquet", orders_sql(10_000)), folder / f"{name}.parquet")
    return folder


def bare_scan(path, every="day", numbers=NUMBERS, texts=TEXTS, others=("is_gift",)):
    """One process that runs a single GROUP BY for the usual metrics."""
    parts = [f"count({column})" for column in (*numbers, *texts, *others)]
    for column in numbers:
        parts += [f"{name}({column})" for name in ("min", "max", "avg", "var_samp")]
        parts.append(f"count_if({column} = 0)")
    for column in texts:
        parts += [f"{name}(length({column}))" for name in ("min", "max", "avg")]
        parts.append(f"count_if(trim({column}) = '')")
    parts.insert(0, f"date_trunc('{every}', created_at), count(*)")
    load, source = "", f"'{path}'"
    if path.suffix == ".xlsx":
        load, source = f"import polars; sheet = polars.read_excel({source}); ", "sheet"
    sql = f"SELECT {', '.join(parts)} FROM {source} GROUP BY 1"
    return python(f"{load}import duckdb; duckdb.sql({sql!r}).fetchall()")


def check(path, *flags, as_of=END, kept=None, **options):
    """Times `tidegauge check` on a new store, or on a copy of the store `kept`."""
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")

        def reset():
            shutil.rmtree(store, ignore_errors=True)
            if kept:
                shutil.copytree(kept, store)

        command = [*TIDEGAUGE, "check", path, "--as-of", as_of, "--store", store, *flags]
        return timed(command, before=reset, **options)


@contextmanager
def yesterdays_store(path, *flags):
    with tempfile.TemporaryDirectory() as store:
        command = [*TIDEGAUGE, "check", path, "--as-of", "2026-03-31", "--store", store, *flags]
        timed(command, repeat=1)
        yield store
