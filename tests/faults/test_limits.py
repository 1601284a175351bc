"""Past each limit in docs/limits.md comes a clear refusal, within a cap on memory and CPU time."""

import gzip
import re
import zipfile
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

CAPS = {"more_memory": 2**30, "die_after": 20}
CSV = "ts,n\n2026-02-16 10:00,1\n"


def config(text):
    Path("t.csv").write_text(CSV)
    Path("tidegauge.yml").write_text(f"source: t.csv\n{text}\n")
    return ["check"]


def file(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return ["check", name]


def suite(text):
    Path("suite.json").write_text(text)
    return ["validate", file("t.csv", CSV)[1], "--suite", "suite.json"]


def parquet(columns):
    pl.DataFrame({f"c{n}": [1] for n in range(columns)}).write_parquet("t.parquet")
    return ["check", "t.parquet"]


def workbook():
    with (
        zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as book,
        book.open("xl/worksheets/sheet1.xml", "w") as sheet,
    ):
        for _ in range(257):
            sheet.write(bytes(2**20))
    return ["check", "t.xlsx"]


def far_cell():
    """In a sheet that does not state its range."""
    with xlsxwriter.Workbook("stated.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", "b")
    with zipfile.ZipFile("stated.xlsx") as stated, zipfile.ZipFile("t.xlsx", "w") as book:
        for name in stated.namelist():
            book.writestr(name, re.sub(b"<dimension.*?>", b"", stated.read(name)))
    return ["check", "t.xlsx"]


def columns(count):
    return ",".join(f"c{n}" for n in range(count)) + "\n" + ",".join("1" * count) + "\n"


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(35))
PAST = {
    "columns of a table": (lambda: parquet(10_001), "10,000"),
    "columns of a file": (lambda: file("t.csv", columns(300_000)), "limit is 10,000"),
    "keys of a record": (
        lambda: file("t.jsonl", "{" + ",".join(f'"k{n}":1' for n in range(100_000)) + "}"),
        "10,000",
    ),
    "buckets": (lambda: config("every: 1m\nhistory: 99y"), "50,000 buckets"),
    "segments": (lambda: config("max_segments: 1000000"), "max_segments"),
    "config size": (lambda: config("#" * 2_000_000), "2 MB"),
    "config nesting": (lambda: config("tags: " + "[" * 500_000), "40 levels"),
    "config aliases": (lambda: config(ALIASES), "500,000 values"),
    "SQL nesting": (lambda: config(f"where: {'(' * 50_000}n > 0{')' * 50_000}"), "not valid SQL"),
    "suite size": (lambda: suite(" " * 20_000_001), "20 MB"),
    "suite nesting": (lambda: suite("[" * 1_000_000), "too deeply"),
    "JSON nesting": (lambda: file("t.json", '[{"a":' * 1_000_000), "64 deep"),
    "late JSON nesting": (
        lambda: file("t.jsonl", '{"a":1}\n' * 9999 + '{"a":' * 99_999 + "1" + "}" * 99_999),
        "64 deep",
    ),
    "gzip": (lambda: file("t.csv.gz", gzip.compress(b"1\n" * 2**23) * 17), "unpacks to more"),
    "cells of a sheet": (far_cell, "reaches cell XFD1048576"),
    "xlsx": (workbook, "unpacks to more"),
}


@pytest.mark.parametrize(("make", "message"), PAST.values(), ids=PAST)
def test_past_a_limit(forks, make, message):
    ended = forks.run(*make(), **CAPS)
    assert (ended.code, message in ended.output) == (2, True), ended.output[:2000]
    assert len(ended.output) < 2000


def test_a_segment_for_every_row_is_cut_to_the_limit(forks):
    rows = "".join(f"2026-02-{n % 9 + 1:02},{n % 3000}\n" for n in range(100_000))
    ended = forks.run(*file("t.csv", f"day,shop\n{rows}"), "--segments", "shop", **CAPS)
    assert "The 100 largest" in ended.output, ended.output[:2000]
