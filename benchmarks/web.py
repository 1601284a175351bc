"""The web app's pages with 1,000 tables and a year of daily runs, and the report of 20 tables.

One table is really checked. Its year is then copied in the store, as a year of runs over a
thousand tables would take hours to make.
"""

import os
import shutil
import subprocess
import time
from datetime import timedelta
from pathlib import Path
from statistics import median

import httpx
import sqlalchemy as sa

import tidegauge
from benchmarks.harness import DATA, QUICK, TIDEGAUGE, header, python, row, timed
from tests import tables as made
from tidegauge.store import Store, schema

TABLES = 100 if QUICK else 1000
DAYS = 365
REPEAT = 5 if QUICK else 15
FOLDER = DATA / "web"
CHECKING = """
import tidegauge
while True:
    tidegauge.check("twenty", recompute=True, history="365d")
    print(flush=True)
"""
PAGES = (
    "/",
    "/?search=table_07&status=pass",
    "/incidents",
    "/incidents?state=resolved&p=20",
    "/incidents/{incident}",
    "/tables/{table}",
    "/tables/{table}/compare",
    "/api/tables/{table}/series?metric=mean&column=amount",
    "/policies",
    "/policies/edit?table=table_0050",
    "/review",
    "/api/tables",
    "/api/incidents",
    "/metrics",
)


def year_of_orders():
    """With a fault every 17 days, the last one yesterday."""
    rows = made.orders(days=DAYS, rows=300)
    for back in range(0, DAYS - 30, 17):
        day = made.YESTERDAY - timedelta(days=back)
        rows = (
            made.damage(rows, day, email=None, share=0.5)
            if back % 2
            else made.lose(rows, day, share=0.7)
        )
    return rows


def copy(connection, table, where, **changed):
    """Inserts the matching rows again, with some columns changed and a new `id` by default."""
    columns = [c for c in table.c if c.name != "id" or "id" in changed]
    values = (sa.literal(changed[c.name], c.type) if c.name in changed else c for c in columns)
    connection.execute(table.insert().from_select(columns, sa.select(*values).where(where)))


def fill_store(folder):
    as_of = tidegauge.check(
        FOLDER / "orders.parquet", as_of=made.NOW, history="365d", store=folder
    ).as_of
    tables, incidents, results = schema.tables, schema.incidents, schema.results
    with Store(folder) as store, store.transaction() as connection:
        for back in range(1, DAYS):
            then = as_of - timedelta(days=DAYS - back - 1)
            copy(connection, schema.runs, schema.runs.c.id == 1, as_of=then)
            moment = {
                "as_of": then,
                "bucket": made.NOW.replace(hour=0) - timedelta(days=DAYS - back),
            }
            copy(
                connection, results, results.c.run_id == 1, run_id=back + 1, status="pass", **moment
            )
        for found in connection.execute(sa.select(incidents)).all():
            opened = {"opened_at": found.since + timedelta(days=1), "historical": False}
            connection.execute(incidents.update().where(incidents.c.id == found.id), opened)
        result = connection.scalar(sa.select(schema.details.c.result))
        for number in range(2, TABLES + 1):
            name, failing = f"table_{number:04}", number % 10 == 0
            identity = {"id": number, "name": name, "status": "fail" if failing else "pass"}
            copy(connection, tables, tables.c.id == 1, **identity, upstream=["orders"])
            own = {"result": result | identity | {"upstream": ["orders"]}}
            for table, changed in ((schema.details, own), (results, {}), (schema.schemas, {})):
                copy(connection, table, table.c.table_id == 1, table_id=number, **changed)
            kept = (incidents.c.table_id == 1) & ((incidents.c.state != "open") | failing)
            copy(connection, incidents, kept, table_id=number)
            watch = {"id": number, "table_id": number, "digest": name}
            copy(connection, schema.watches, schema.watches.c.id == 1, **watch)
            copy(connection, schema.buckets, schema.buckets.c.watch_id == 1, watch_id=number)


def page_times(client, paths):
    """The median and the slowest, in milliseconds."""
    times = {path: [] for path in paths}
    for _ in range(REPEAT):
        for path in paths:
            started = time.perf_counter()
            client.get(path).raise_for_status()
            times[path].append((time.perf_counter() - started) * 1000)
    return [(f"{median(taken):.0f} ms", f"{max(taken):.0f} ms") for taken in times.values()]


def pages():
    fill_store(FOLDER / ".tidegauge")
    entries = "".join(f"  table_{n:04}: {{sensitivity: low}}\n" for n in range(2, TABLES + 1))
    (FOLDER / "tidegauge.yml").write_text(f"source: orders.parquet\ntables:\n{entries}")
    run = {"cwd": FOLDER, "env": os.environ | {"TIDEGAUGE_TOKEN": "benchmark"}}
    server = subprocess.Popen([*TIDEGAUGE, "serve", "--port", "0"], stdout=subprocess.PIPE, **run)
    started = [server]
    try:
        address = server.stdout.readline().decode().split()[-1]
        client = httpx.Client(
            base_url=address, headers={"Authorization": "Bearer benchmark"}, timeout=60
        )
        incident = client.get("/api/incidents?table=1").json()[0]["id"]
        paths = [path.format(incident=incident, table=TABLES // 2) for path in PAGES]
        idle = page_times(client, paths)
        started.append(subprocess.Popen(python(CHECKING), stdout=subprocess.PIPE, **run))
        started[-1].stdout.readline()
        busy = page_times(client, paths)
        status = Path(f"/proc/{server.pid}/status").read_text()
    finally:
        for process in started:
            process.terminate()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    print(f"{TABLES:,} tables, {DAYS} runs each; the server's peak memory was {peak:,.0f} MB.\n")
    header("Page", "Median", "Slowest", "Median during a check", "Slowest during a check")
    for path, quiet, loaded in zip(PAGES, idle, busy, strict=True):
        row(f"`{path}`", *quiet, *loaded)


def report():
    store, file = FOLDER / "twenty-store", FOLDER / "report.html"
    tidegauge.check(FOLDER / "twenty", as_of=made.NOW, store=store)
    command = [*TIDEGAUGE, "report", file, "--store", store]
    header("Report from the store", "Whole process", "Size")
    row("20 tables", timed(command, statuses=(0,)), f"{file.stat().st_size / 1e6:.1f} MB")
    print()


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "twenty").mkdir(parents=True)
    year_of_orders().write_parquet(FOLDER / "orders.parquet")
    for letter in "abcdefghijklmnopqrst":
        shutil.copy(FOLDER / "orders.parquet", FOLDER / "twenty" / f"orders_{letter}.parquet")
    report()
    pages()
