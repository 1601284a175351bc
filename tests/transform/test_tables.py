import gzip
import io
import json
import re
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tidegauge import TidegaugeError, outliers
from tidegauge.cli import main
from tidegauge.files import read_frame
from tidegauge.transform import clean_table, summarize

AMOUNTS = [12, 14, 11, 15, 13, 12, 13, 14, 1, 100]
CSV = "id,amount,note\n" + "".join(f'{i:03},{n},"1.50, =A1"\n' for i, n in enumerate(AMOUNTS))


@pytest.fixture(autouse=True)
def orders(_own_folder):
    Path("orders.csv").write_text(CSV)


def run(arguments):
    return main(["outliers", "--columns", "amount", "--method", "iqr", *arguments.split()])


def test_clean_and_review_files_hold_every_line_as_it_was(capsys):
    assert run("orders.csv --output clean.csv --review review.csv") == 0
    lines = CSV.splitlines()
    assert Path("clean.csv").read_text().splitlines() == lines[:9]
    assert Path("review.csv").read_text().splitlines()[1:] == [f"{x},true" for x in lines[9:]]
    assert "amount: 2 outliers (20%) removed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("spelling", "threshold", "capped"),
    [
        ("{}", 1.333, ["10", "16"]),
        ("{},00", 1.333, ["9,34", "16,66"]),
        ("{},00 €", 1.333, ["9,34 €", "16,66 €"]),
        ("{},0", 1.125, ["9,75", "16,25"]),
        ("{},00%", 1.333, ["9,34%", "16,66%"]),
    ],
)
def test_capped_cells_are_written_like_the_others(spelling, threshold, capped):
    def content(cells):
        lines = ["größe;amount", *(f"007;{cell}" for cell in cells), "007;n/a", ""]
        return "\r\n".join(lines).encode("utf-8-sig")

    cells = [spelling.format(n) for n in AMOUNTS]
    Path("in.csv").write_bytes(content(cells))
    assert run(f"in.csv --action cap --threshold {threshold} --output out.csv") == 0
    assert Path("out.csv").read_bytes() == content(cells[:8] + capped)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "json", "xlsx", "tsv", "csv.gz"])
def test_each_format_is_written_and_read(suffix):
    assert run(f"orders.csv --action null --output first.{suffix}") == 0
    assert run(f"first.{suffix} --threshold 9 --output second.{suffix}") == 0
    expected = outliers(read_frame("orders.csv"), "amount", "iqr", action="null")
    assert_frame_equal(read_frame(f"second.{suffix}"), expected.with_columns(amount_anomaly=False))


def test_a_header_with_blanks_and_repeats_is_kept():
    Path("in.csv").write_text(text := ",amount,n,n, s \n0,1,a,b,c\n1,2,a,b,c\n")
    assert run("in.csv --action remove --output out.csv") == 0
    assert Path("out.csv").read_text() == text


def test_wide_and_nested_values_are_kept_or_refused(capsys):
    Path("in.jsonl").write_text(json.dumps({"amount": 1, "id": 2**70 + 1}))
    assert run("in.jsonl --action remove --output out.csv") == 0
    assert Path("out.csv").read_text() == f"amount,id\n1,{2**70 + 1}\n"
    with duckdb.connect("in.duckdb") as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 amount, map {1: 2} m, [7::HUGEINT] h")
    assert run("in.duckdb --action remove --output out.csv") == 0
    assert Path("out.csv").read_text() == 'amount,m,h\n1,"{""1"":2}",[7]\n'
    pl.DataFrame({"amount": [1], "b": [[b"x"]]}).write_parquet("in.parquet")
    assert run("in.parquet --output out.jsonl") == 2
    assert '"b" nests bytes' in capsys.readouterr().err


def test_parquet_times_past_the_calendar_are_kept_or_refused(capsys):
    duckdb.sql("SELECT 1 amount, '10000-01-01'::DATE d, '23:00'::TIME t").to_parquet("in.parquet")
    assert run("in.parquet --output out.xlsx") == 0
    assert b"+10000-01-01" in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    duckdb.sql("SELECT 1 amount, '24:00'::TIME closes").to_parquet("in.parquet")
    assert run("in.parquet --output out.parquet") == 2
    assert '"closes" holds the time 24:00' in capsys.readouterr().err


def test_a_nested_whole_number_is_not_rounded():
    wide = 2**70 + 1
    record = {"amount": 1, 'a"b': {"id": wide, "x": 0.5, "all": [{"n": wide}]}, "c": [0.25]}
    Path("in.jsonl").write_text(json.dumps(record))
    assert run("in.jsonl --action remove --output out.jsonl") == 0
    written = json.loads(Path("out.jsonl").read_text())
    assert written['a"b'] == {"id": str(wide), "x": 0.5, "all": [{"n": str(wide)}]}


def test_json_keeps_its_own_types():
    records = [
        {"zip": "123", "at": "2026-01-01T00:00:00+02:00", "amount": n, "tags": {"a": [1]}}
        | {"none": [], "bare": {}, "by": {"id": "00000000-0000-0000-0000-00000000000A"}}
        for n in AMOUNTS
    ]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert run("in.jsonl --action remove --output out.jsonl.gz") == 0
    lines = gzip.decompress(Path("out.jsonl.gz").read_bytes()).splitlines()
    assert list(map(json.loads, lines)) == records[:8]


def test_parquet_keeps_its_types_and_the_pandas_index():
    frame = pd.DataFrame(
        {
            "amount": pd.array(AMOUNTS, "Int16"),
            "price": Decimal("1.50"),
            "at": pd.Timestamp("2026-01-01", tz="Europe/Berlin"),
            "^kind$": pd.Categorical(["a"] * 10),
        },
        index=pd.Index(list("abcdefghij"), name="key"),
    )
    frame.to_parquet("in.parquet")
    assert run("in.parquet --action remove --output out.parquet") == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame[:8])


def test_stray_words_survive_in_a_typed_format(capsys):
    Path("in.csv").write_text(CSV + "010,pending,x\n")
    assert run("in.csv --action cap --output out.parquet") == 0
    assert pl.read_parquet("out.parquet")["amount"][-3:].to_list() == ["9", "17", "pending"]
    assert "is not a number" in capsys.readouterr().out


def test_words_among_numeric_keys_are_groups_of_their_own():
    shops = [1] * 100 + ["HQ"] * 10 + ["WEB"] * 3
    amounts = [5] * 110 + [900] * 3
    pl.DataFrame({"shop": map(str, shops), "amount": amounts}).write_csv("in.csv")
    assert clean_table("in.csv", "amount", method="mad", by="shop").outlying_rows == 0


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_batch_with_no_rows_gives_its_header(suffix):
    Path("in.csv").write_text("id,amount\n")
    assert run(f"in.csv --by id --output out.{suffix}") == 0
    assert read_frame(f"out.{suffix}").columns == ["id", "amount", "amount_anomaly"]


def test_text_stays_text_in_a_workbook():
    notes = ["=1+1", "{=A1}", "http://example.com", "<r><t>x</t></r>", "+1", *"abcde"]
    frame = pl.DataFrame({"=head": notes, "amount": AMOUNTS, "id": 2**60 + 1})
    frame.with_columns(day=date(2026, 1, 2)).write_parquet("in.parquet")
    assert run("in.parquet --output out.xlsx") == 0
    sheet = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert not re.search(rb"<f\b|hyperlink", sheet)
    assert read_frame("out.xlsx")["=head", "id"].equals(frame["=head", "id"])


def test_a_pipe_carries_rows_alone(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert run("- --action remove --output -") == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines() == CSV.splitlines()[:9]
    assert "8 kept" in printed.err


def test_bounds_are_saved_and_applied_with_settings_for_a_column(capsys):
    own = "amount:method=percentile,threshold=10,90"
    assert main(["outliers", "orders.csv", "--columns", own, "--save-bounds", "b.json"]) == 0
    Path("batch.csv").write_text("Amount\n24\n23\n")
    capsys.readouterr()
    assert main(["outliers", "batch.csv", "--bounds", "b.json", "--format", "json"]) == 0
    (column,) = json.loads(capsys.readouterr().out)["columns"]
    assert (column["outliers"], column["upper"]) == (1, pytest.approx(23.5))


def test_the_outlier_rate_is_watched_across_runs(capsys):
    random = np.random.default_rng(0)

    def batch(outlying):
        return pl.DataFrame({"amount": [*AMOUNTS[:8] * 125, *[900] * outlying]})

    for day in range(1, 21):
        summary = summarize(batch(random.integers(8, 13)), "amount", method="iqr")
        assert summary.record("nightly", as_of=date(2026, 3, day)).status in ("learning", "pass")
    batch(150).write_csv("in.csv")
    assert run("in.csv --record nightly --as-of 2026-03-21 --format json") == 1
    (finding,) = json.loads(capsys.readouterr().out)["run"]["tables"][0]["findings"]
    assert finding["metric"] == "amount_outlier_rate"
    assert finding["observed"] == pytest.approx(150 / 1150, rel=1e-3)


def test_the_chart_shows_the_bounds():
    assert run("orders.csv --chart chart.svg") == 0
    assert "upper bound 17.00" in Path("chart.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("orders.csv --output ./orders.csv", "is the input"),
        ("orders.csv --output link.csv", "is the input"),
        ("*.csv --output orders.csv --overwrite", "read as part of"),
        ("*.csv --output new.csv", "read as part of"),
        (". --output new.parquet", "read as part of"),
        ("orders.csv --review orders.csv --overwrite", "would lose its rows"),
        ("orders.csv --save-bounds orders.csv --overwrite", "would lose its rows"),
        ("a.db --table t --output a.db --review-table T --overwrite", "would lose its rows"),
        ("typo.sqlite --table t", "There is no file"),
        ("orders.csv --output old.tsv --columns amount:method=mad", "named twice"),
        ("orders.csv --output old.tsv --text-columns notes", 'Did you mean "note"'),
        ("orders.csv --output old.tsv --review old.tsv", "same name"),
        ("orders.csv --output old.tsv --review orders.csv/x.csv", "Cannot write"),
        ("orders.csv --output old.tsv --columns note", "holds text"),
        ("orders.csv --output old.tsv --threshold high", "above 0"),
        ("orders.csv --output old.tsv --window 3 --save-bounds b.json", "cannot be saved"),
        ("orders.csv --output out.doc", "which format"),
    ],
)
def test_a_refused_run_writes_nothing(arguments, message, capsys):
    Path("link.csv").symlink_to("orders.csv")
    Path("old.tsv").write_text("old")
    before = {path: path.read_text() for path in Path().iterdir()}
    assert run(f"{arguments} --action remove") == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_text() for path in Path().iterdir()} == before


def test_rows_are_not_written_over_the_bounds_that_judge_them():
    assert run("orders.csv --save-bounds b.json") == 0
    assert run("orders.csv --bounds b.json --output b.json") == 2
    assert json.loads(Path("b.json").read_text())["columns"].keys() == {"amount"}


def test_the_input_is_replaced_when_asked():
    assert run("orders.csv --output orders.csv --overwrite --action remove") == 0
    assert Path("orders.csv").read_text().splitlines() == CSV.splitlines()[:9]


@pytest.mark.parametrize("method", ["zscore", "mad"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": ["shop", "half"]},
        {"window": 60},
        {"window": 9, "by": "shop", "order_by": "at", "scores": True},
    ],
)
def test_a_file_longer_than_memory_gives_the_same_rows(method, options):
    random, rows = np.random.default_rng(1), 1500
    frame = pl.DataFrame(
        {
            "x": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(size=rows)),
            "shop": pl.Series(np.minimum(random.zipf(2, rows), 30)).replace(3, None).cast(str),
            "half": np.arange(rows) % 7 == 0,
            "at": random.integers(0, 500, rows),
        }
    )
    frame.write_parquet("in.parquet")
    options = options | {"method": method, "action": "cap"}
    small = clean_table("in.parquet", "x", output="out.parquet", rows_in_memory=400, **options)
    assert_frame_equal(pl.read_parquet("out.parquet"), outliers(frame, "x", **options))
    large = clean_table("in.parquet", "x", **options).columns["x"]
    assert small.columns["x"].outliers == large.outliers > 0
    assert small.columns["x"].unjudged == large.unjudged


TABLE = 'CREATE TABLE orders (id TEXT, amount {}, "Sent at" {}, unset INTEGER)'
VALUES = ", ".join(
    f"('{i:03}', {n}, '2026-01-01 10:00:00+00', NULL)" for i, n in enumerate(AMOUNTS)
)
SPLIT = "--table orders --output-table clean --review-table review"


def check_tables(database, connect, amount, time, sent):
    def query(sql):
        with closing(connect()) as connection:
            cursor = connection.execute(sql)
            rows = cursor.fetchall() if sql.startswith("SELECT") else None
            connection.commit()
            return rows

    query(TABLE.format(amount, time))
    query(f"INSERT INTO orders VALUES {VALUES}")
    assert run(f"{database} --output {database} {SPLIT}") == 0
    assert query("SELECT * FROM clean") == [(f"{i:03}", AMOUNTS[i], sent, None) for i in range(8)]
    assert query("SELECT id, amount, amount_anomaly FROM review") == [
        ("008", 1, 1),
        ("009", 100, 1),
    ]

    query("DROP TABLE clean")
    with pytest.raises(TidegaugeError, match=r"review already exists.*--overwrite"):
        tables = {"table": "orders", "output_table": "clean", "review_table": "review"}
        clean_table(database, "amount", output=database, **tables)
    capping = {"method": "iqr", "threshold": 1.333, "action": "cap", "rows_in_memory": 8}
    clean_table(database, "amount", output=database, overwrite=True, **tables, **capping)
    assert query("SELECT max(amount) FROM orders") == [(100,)]
    return query("SELECT max(amount) FROM clean")[0][0]


def test_duckdb_tables():
    def connect():
        return duckdb.connect("shop.duckdb")

    sent = datetime(2026, 1, 1, 10)
    assert check_tables("shop.duckdb", connect, "DECIMAL(9, 2)", "TIMESTAMP", sent) == Decimal(
        "16.66"
    )


def test_a_blob_among_sqlite_text_is_written_in_hexadecimal():
    with closing(sqlite3.connect("mixed.db")) as database, database:
        database.execute("CREATE TABLE t (amount INTEGER, note)")
        database.execute("INSERT INTO t VALUES (1, 'a'), (1, x'00ff')")
    assert run("mixed.db --action remove --output out.csv") == 0
    assert Path("out.csv").read_text() == "amount,note\n1,a\n1,00ff\n"


def test_sqlite_tables():
    def connect():
        return sqlite3.connect("shop.db")

    assert check_tables("shop.db", connect, "SMALLINT", "DATETIME", "2026-01-01 10:00:00+00") == 16
    with closing(connect()) as connection:
        types = connection.execute("SELECT type FROM pragma_table_info('clean')").fetchall()
    assert types == [("TEXT",), ("SMALLINT",), ("DATETIME",), ("INTEGER",)]


def test_a_duckdb_table_keeps_its_types_and_its_endless_dates():
    def contents(table):
        with duckdb.connect("shop.duckdb") as connection:
            rows = connection.sql(f"SELECT t::TEXT FROM {table} t").fetchall()
            return connection.sql(f"FROM {table}").types, rows

    with duckdb.connect("shop.duckdb") as connection:
        connection.execute(
            "CREATE TABLE odd AS SELECT 1::UTINYINT amount, uuid() u, '[1.10]'::JSON j, "
            "'b'::ENUM('a', 'b') e, {'n': 'nan'::FLOAT, 't': ['a, b', 'NULL', NULL]} s, "
            "INTERVAL 1 MONTH i, 'infinity'::DATE until, '24:00'::TIME closes, "
            f"'10000-01-01'::DATE far, {2**127 - 1}::HUGEINT h"
        )
    assert run("shop.duckdb --table odd --action cap --output odd.csv") == 0
    ending = f",1 month,infinity,24:00:00,10000-01-01,{2**127 - 1}\n"
    assert Path("odd.csv").read_text().endswith(ending)
    assert run("shop.duckdb --table odd --action cap --output shop.duckdb --output-table kept") == 0
    assert contents("kept") == contents("odd")


@pytest.mark.servers
def test_postgres_tables():
    import psycopg

    from tests.servers import new_postgres_database, postgres

    with postgres() as url:
        sent = datetime(2026, 1, 1, 10, tzinfo=UTC)
        capped = check_tables(
            url, lambda: psycopg.connect(url), "NUMERIC(9, 2)", "TIMESTAMPTZ", sent
        )
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(
                "CREATE TYPE mood AS ENUM ('fine');"
                "CREATE TABLE odd AS SELECT 1 a, n, '[1.10]'::jsonb j, 'null'::jsonb k, "
                "'fine'::mood m, gen_random_uuid() u, ARRAY['a,b'] l, 'infinity'::date d, "
                "'24:00'::time(3) closes, '0044-03-15 BC'::timestamp ides, "
                "'1 mon'::interval i, '10:00+02'::timetz z FROM unnest(ARRAY[1e25, 1 / 3.0]) n"
            )
            clean_table(url, "a", table="odd", output=url, output_table="kept", action="cap")
            before, after = (
                [c.type_code for c in connection.execute(f"SELECT * FROM {name}").description]
                + connection.execute(f"SELECT t::text FROM {name} t").fetchall()
                for name in ("odd", "kept")
            )
            assert after == before
        other = new_postgres_database(url)
        clean_table(url, "a", table="odd", output=other, output_table="kept")
        with psycopg.connect(other) as connection:
            found = connection.execute("SELECT pg_typeof(m)::text, l FROM kept").fetchone()
            assert found == ("text", ["a,b"])
    assert capped == Decimal("16.66")
