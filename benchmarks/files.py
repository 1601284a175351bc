"""Reading files, beside DuckDB's own readers, which neither check types nor mend layouts."""

import gzip
import shutil

import duckdb

from benchmarks.harness import DATA, QUICK, header, python, row, timed

FOLDER = DATA / ("files-quick" if QUICK else "files")
ROWS = 100_000 if QUICK else 2_000_000
SMALL_FILES = 100 if QUICK else 500

OURS = """
from pathlib import Path
from tidegauge.config.sources import Source
from tidegauge.engines import open_source
with open_source(Source(url={path!r}), Path()) as engine:
    for name in engine.tables():
        assert not engine.describe(name).bad_values
"""
THEIRS = """
import duckdb, glob
for n, path in enumerate(glob.glob({path!r})):
    duckdb.execute(f"CREATE TABLE t{{n}} AS FROM {reader}('{{path}}'{options})")
"""


def orders(rows):
    return f"""
        SELECT i AS id, TIMESTAMP '2026-01-01' + to_seconds(i * 7776000 // {rows}) AS ordered_at,
            hash(i) % 50000 AS customer_id, (hash(i, 1) % 50000) / 100 AS amount,
            hash(i, 2) % 9 AS quantity, IF(i % 9 > 0, (hash(i, 3) % 300) / 10, NULL) AS discount,
            ['web', 'ios', 'android'][1 + i % 3] AS platform, 'Zone ' || i % 40 AS region,
            'user' || hash(i) % 50000 || '@example.com' AS email, i % 7 = 0 AS is_gift
        FROM range({rows}) AS t(i)"""


def make():
    (FOLDER / "small").mkdir(parents=True)
    wide = ", ".join(f"(hash(i, {n}) % 9999) / 10 AS c{n}" for n in range(1000))
    duckdb.execute(f"""
        COPY ({orders(ROWS)}) TO '{FOLDER}/large.csv';
        COPY ({orders(ROWS // 4)}) TO '{FOLDER}/lines.jsonl';
        COPY ({orders(10_000)}) TO '{FOLDER}/small.csv';
        COPY (SELECT {wide} FROM range({ROWS // 200}) AS t(i)) TO '{FOLDER}/wide.csv';
        COPY ({orders(ROWS // 4)}) TO '{FOLDER}/saved.csv' (DELIMITER ';')""")
    text = (FOLDER / "saved.csv").read_text().replace(".", ",")
    (FOLDER / "saved.csv").write_text("Aufträge\n" + text, encoding="cp1252")
    (FOLDER / "packed.csv.gz").write_bytes(gzip.compress((FOLDER / "large.csv").read_bytes(), 1))
    for n in range(SMALL_FILES):
        name = "".join(chr(ord("a") + int(digit)) for digit in f"{n:03}")
        duckdb.execute(f"COPY ({orders(300 + n)}) TO '{FOLDER}/small/{name}.csv'")
    duckdb.sql(orders(ROWS // 40)).pl().write_excel(FOLDER / "book.xlsx")


def main():
    if not (FOLDER / "book.xlsx").exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        make()
    header("File", "tidegauge", "Peer", "Time ratio", "CPU ratio")
    german = ", skip = 1, delim = ';', decimal_separator = ',', encoding = 'latin-1'"
    for label, name, reader, options in (
        ("CSV, 10,000 × 10", "small.csv", "read_csv", ""),
        (f"CSV, {ROWS:,} × 10", "large.csv", "read_csv", ""),
        ("The same, gzipped", "packed.csv.gz", "read_csv", ""),
        (f"CSV, {ROWS // 200:,} × 1,000", "wide.csv", "read_csv", ""),
        (f"German CSV with a title, {ROWS // 4:,} × 10", "saved.csv", "read_csv", german),
        (f"JSON Lines, {ROWS // 4:,} × 10", "lines.jsonl", "read_json", ""),
        (f"{SMALL_FILES} small CSV files", "small", "read_csv", ""),
        (f"xlsx, {ROWS // 40:,} × 10, beside fastexcel", "book.xlsx", None, ""),
    ):
        path = str(FOLDER / name)
        files = f"{path}/*" if name == "small" else path
        peer = THEIRS.format(path=files, reader=reader, options=options)
        if not reader:
            peer = f"import polars; polars.read_excel({path!r})"
        ours, theirs = (
            timed(python(code), repeat=1 if QUICK else 2) for code in (OURS.format(path=path), peer)
        )
        ratios = (f"{ours.seconds / theirs.seconds:.1f}×", f"{ours.cpu / theirs.cpu:.1f}×")
        row(label, ours, theirs, *ratios)


if __name__ == "__main__":
    main()
