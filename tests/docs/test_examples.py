"""Each page's examples run in order, in a folder that has the files that they name."""

import io
import json
import re
import shlex
import sqlite3
from contextlib import closing, redirect_stdout
from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest

import tidegauge
from tests import tables
from tests.docs.pages import PAGES, blocks
from tidegauge.cli import app, main
from tidegauge.config.load import parse_config

NOW = datetime(2026, 2, 17, 9)
SUITE = {
    "name": "orders",
    "expectations": [
        {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "order_id"}}
    ],
}
# Commands that would reach a server, a service or dbt, or never end, are only parsed.
ELSEWHERE = re.compile(r"://|\$|^(serve|send-report|dbt)\b|path/to|--select")


def furnish(*, checked):
    """If `checked`, the store has two runs, and open incidents of two kinds."""
    steady = tables.orders(days=16, rows=100, until=NOW).select(
        "ts",
        "order_id",
        "amount",
        shop="region",
        tax=pl.col("amount") / 5,
        day=pl.col("ts").dt.date(),
    )
    orders = tables.lose(steady, date(2026, 2, 16), share=0.7)
    Path("tidegauge.yml").write_text("source: shop.duckdb\nretention: 400d\n")
    for as_of, rows in ((NOW - tables.DAY, steady.with_columns(coupon=1)), (NOW, orders)):
        tables.load("shop.duckdb", orders=rows)
        if checked:
            tidegauge.check(as_of=as_of)
    Path("exports").mkdir()
    orders.write_csv("exports/orders_1.csv.gz", compression="gzip")
    orders.write_csv("orders.csv")
    orders.write_csv("history.csv")
    orders.write_parquet("orders.parquet")
    orders.group_by(pl.col("ts").dt.date(), country="shop").len().write_csv("signups.csv")
    Path("orders_suite.json").write_text(json.dumps(SUITE))


def run_shell(text, monkeypatch):
    for line in text.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if "tidegauge" not in words:
            continue
        if words[0] == "cat":
            piped = io.BytesIO(Path(words[1]).read_bytes())
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(piped))
        words = [*words[words.index("tidegauge") + 1 :], "|"]
        end = next(at for at, word in enumerate(words) if word in ("|", ">", ">>", "&&"))
        arguments = words[:end]
        if words[end] == "&&" or ELSEWHERE.search(" ".join(arguments)):
            app.parse_args(arguments, exit_on_error=False)
            continue
        if arguments[0] == "init":
            Path("tidegauge.yml").unlink()
        with Path("printed").open("w", encoding="utf-8") as printed, redirect_stdout(printed):
            assert main(arguments) in (0, 1), line


def run_sql(text):
    if text.startswith("SELECT"):
        with closing(sqlite3.connect(".tidegauge/store.sqlite")) as store:
            assert store.execute(text).fetchall(), text


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p)], ids=lambda page: page.stem)
def test_examples_run(page, monkeypatch):
    furnish(checked=page.stem in ("config", "incidents", "store"))
    for name in re.findall(r"\$\{(\w+)\}", page.read_text("utf-8")):
        monkeypatch.setenv(name, "https://example.com/set-by-the-reader")
    names = {}
    for language, text in blocks(page):
        if language == "sh":
            run_shell(text, monkeypatch)
        elif language == "python" and page.stem != "architecture":  # See test_recipes.py.
            exec(text, names)
        elif language == "yaml" and not text.startswith("models:"):
            parse_config(text, Path("example.yml"))
        elif language == "sql":
            run_sql(text)
