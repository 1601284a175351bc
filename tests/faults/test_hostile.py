"""Names and values that look like code stay text, from a file through SQL to every output."""

import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from tests.tables import NOW, YESTERDAY, damage, lose, orders

TEXT = "=1+1 \"');DROP TABLE t;--\\ $x :v %s {0} <script>a</script> ]]> |[l](u) [red]\x1b[2J"
NAME = f"{TEXT}n"


def rows():
    table = orders(days=14, rows=200).select("ts", "platform", "amount")
    table = table.with_columns(pl.col("platform").replace("ios", TEXT))
    table = damage(lose(table, where=pl.col("platform") == TEXT), YESTERDAY, amount=None)
    return table.rename({"platform": f"{TEXT}p", "amount": NAME})


def in_sqlite():
    with closing(sqlite3.connect("t.sqlite")) as database, database:
        table, *names = ('"' + n.replace('"', '""') + '"' for n in (TEXT, *rows().columns))
        database.execute(
            f"CREATE TABLE {table} ({'{} TIMESTAMP, {} TEXT, {} REAL'.format(*names)})"
        )
        values = rows().cast({"ts": str}).rows()
        database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", values)
    return "t.sqlite"


def in_csv():
    rows().write_csv("t.csv")
    return "t.csv"


@pytest.mark.servers
def test_postgresql_as_source_and_store(cli, postgres_url):
    import psycopg
    from psycopg import sql

    # PostgreSQL cuts names at 63 bytes.
    names = [f"{letter}{TEXT}"[:60] for letter in "tpn"]
    table, *columns = map(sql.Identifier, names)
    with psycopg.connect(postgres_url) as database:
        create = sql.SQL("CREATE TABLE {} (ts timestamp, {} text, {} float)")
        database.execute(create.format(table, *columns))
        with database.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(table)) as copy:
            for row in rows().rows():
                copy.write_row(row)
    options = "--as-of", NOW.isoformat(), "--segments", names[1], "--format", "json"
    (table,) = cli("check", f"{postgres_url}/public", "--store", postgres_url, *options).json()[
        "tables"
    ]
    assert {"column": names[1], "value": TEXT} in table["incidents"][0]["segments"]
    assert (names[2], "null_rate") in [(f["column"], f["metric"]) for f in table["findings"]]


@pytest.mark.parametrize("make", [in_csv, in_sqlite])
def test_a_check_finds_them_and_shows_them_as_text(cli, make):
    command = "check", make(), "--as-of", NOW.isoformat(), "--segments", f"{TEXT}p"
    (table,) = cli(*command, "--format", "json", "--report", "r.html").json()["tables"]
    assert {"column": f"{TEXT}p", "value": TEXT} in table["incidents"][0]["segments"]
    assert (NAME, "null_rate") in [(f["column"], f["metric"]) for f in table["findings"]]
    assert "<script>a" not in Path("r.html").read_text()
    for shown in cli(*command), cli("incidents"), cli("incidents", "show", 1):
        assert ("[red]\\x1b[2J" in shown.out, "\x1b" in shown.out) == (True, False), shown
    markdown = cli(*command, "--format", "markdown").out
    assert not [code for code in ("<script>", "[l](u)", "\x1b") if code in markdown]
    junit = ElementTree.fromstring(cli(*command, "--format", "junit").out)
    assert (junit.find(".//script"), junit.find(".//failure") is None) == (None, False)


def test_a_workbook_gets_no_formula_or_link(cli):
    pl.DataFrame(
        {"n": range(4), TEXT: [TEXT, "{=1+1}", "https://example.com", "<r>a</r>"]}
    ).write_csv("t.csv")
    assert cli("outliers", "t.csv", "--columns", "n", "--output", "o.xlsx").code == 0
    with zipfile.ZipFile("o.xlsx") as book:
        sheet = ElementTree.fromstring(book.read("xl/worksheets/sheet1.xml"))
    assert sheet.findall(".//{*}f") + sheet.findall(".//{*}hyperlink") == []
    assert {"{=1+1}", "<r>a</r>"} <= {*pl.read_excel("o.xlsx").to_series(1)}
