"""The three recipes of docs/architecture.md, carried out on a copy of the source."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl

from tests import tables
from tests.docs.pages import ROOT, blocks

ENGINE = """
from tidegauge.engines.sqlite import SQLite

class Acme(SQLite):
    pass
"""


def insert(file, after, text):
    before, found, rest = file.read_text().partition(after)
    assert found
    file.write_text(before + found + text + rest)


def test_a_new_metric_on_a_new_engine_alerts_a_new_channel(tmp_path):
    package = shutil.copytree(ROOT / "src" / "tidegauge", tmp_path / "src" / "tidegauge")
    page = ROOT / "docs" / "architecture.md"
    metric, channel = (text for language, text in blocks(page) if language == "python")
    insert(package / "measure" / "metrics.py", "_CATALOGUE = (\n", metric)
    (package / "engines" / "acme.py").write_text(ENGINE)
    (package / "alerts" / "channels" / "logbook.py").write_text(channel)

    rows = tables.damage(tables.orders(days=16, rows=200), share=0.5, email=pl.col("email") + " ")
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE orders (ts TIMESTAMP, email TEXT)")
        given = rows.select(pl.col("ts").cast(str), "email").rows()
        database.executemany("INSERT INTO orders VALUES (?, ?)", given)
    config = {"source": "acme:///shop.db", "store": "store", "alerts": [{"logbook": "alerts.txt"}]}
    Path("tidegauge.yml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "tidegauge", "monitor", "--as-of", str(tables.NOW)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(package.parent)}, check=True)
    assert "email is padded" in Path("alerts.txt").read_text()
