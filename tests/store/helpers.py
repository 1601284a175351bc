import subprocess
import sys

import polars as pl

from tests.tables import DAY, NOW, lose, orders
from tidegauge.store import Store
from tidegauge.store.versions import all_tables

ROWS = orders(days=30, rows=200, until=NOW + 3 * DAY).select("ts", "platform", "amount")


def broken(until=NOW):
    """Writes a table that lost most of the day before NOW, and gives its arguments."""
    lose(ROWS, share=0.7).filter(pl.col("ts") < until).write_parquet("orders.parquet")
    return "orders.parquet", "--as-of", until.isoformat()


def sql(location, query):
    with Store(location, create=False) as store, store.reading() as connection:
        return [tuple(row) for row in connection.exec_driver_sql(query)]


def contents(location):
    with Store(location, create=False) as store, store.reading() as connection:
        return {
            table.name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for table in all_tables().sorted_tables
        }


def python(code, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([sys.executable, "-c", code, *arguments], text=True, **pipes)


def at_once(count, *arguments, setup=""):
    """Runs a command in processes that start together. Gives their statuses and output."""
    code = f"""
import os, sys
import tidegauge.cli, tidegauge.monitoring, tidegauge.run, tidegauge.store.records
{setup}
for _ in range({count}):
    if not os.fork():
        sys.exit(tidegauge.cli.main(sys.argv[1:]))
print([os.waitstatus_to_exitcode(os.wait()[1]) for _ in range({count})])
"""
    output = python(code, *arguments).communicate(timeout=300)[0]
    return output.splitlines()[-1], output


def kill_while_locked(location):
    holder = python(
        "import sys; from tidegauge.store import Store; store = Store(sys.argv[1])\n"
        "with store.lock('alerts default'), store.transaction() as connection:\n"
        "    connection.exec_driver_sql('DELETE FROM results'); print('held', flush=True); input()",
        location,
    )
    assert holder.stdout.readline() == "held\n"
    holder.kill()
    holder.communicate()
