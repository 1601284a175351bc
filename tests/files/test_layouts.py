"""The same table, saved in the ways that people and programs save it."""

import csv
import gzip
import io
import json
from contextlib import suppress
from datetime import date, datetime, time

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import tidegauge
from tests.files.helpers import opened, read, write
from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.files import Dialect, limits, read_frame, scan

HEADER = "day,city,amount\n"
BODY = "2026-02-14,Zürich,1234.5\n2026-02-15,N/A,7.25\n2026-02-16,Besançon,\n"
CLEAN = HEADER + BODY
GERMAN = "day;city;amount\r\n"
GERMAN += "14.02.2026;Zürich;1.234,5\r\n15.02.2026;N/A;7,25\r\n16.02.2026;Besançon;\r\n"
TABLE = {
    "day": [date(2026, 2, 14), date(2026, 2, 15), date(2026, 2, 16)],
    "city": ["Zürich", "N/A", "Besançon"],
    "amount": [1234.5, 7.25, None],
}
AS_JSON = TABLE | {"day": [str(day) for day in TABLE["day"]]}
RECORDS = [dict(zip(AS_JSON, row, strict=True)) for row in zip(*AS_JSON.values(), strict=True)]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)

SAVED = {
    "clean": (CLEAN, ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "pipes": (CLEAN.replace(",", "|"), ""),
    "spaces after separators": (CLEAN.replace(",", ", "), ""),
    "spaces in the header": (" day ,city , amount\n" + BODY, ""),
    "old Mac line ends": (CLEAN.replace("\n", "\r"), ""),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2), ""),
    "byte order mark": (CLEAN.encode("utf-8-sig"), ""),
    "UTF-16": (CLEAN.replace(",", "\t").encode("utf-16"), ""),
    "UTF-16 with no mark": (CLEAN.encode("utf-16-le"), ""),
    "German Excel": (GERMAN.encode("cp1252"), "cp1252"),
    "gzip": (gzip.compress(GERMAN.encode()), ""),
    "separator line": ("sep=;\r\n" + GERMAN, "1 row of titles"),
    "title with commas": ("Sales, by day\nMade on Monday, by hand\n" + GERMAN, "2 rows of titles"),
    "padded title": ("Sales,,\nExported:,2026-02-17,\n,,\n" + CLEAN, "2 rows of titles"),
    "units": (HEADER + ",,EUR\n" + BODY, "1 row of titles or units"),
    "empty rows": ("\n" + CLEAN.replace("7.25\n", "7.25\n\n  \n,,\n") + ",,\n\n", "1 row with no"),
    "header again": (CLEAN.replace("7.25\n", "7.25\n" + HEADER), "1 row with no"),
    "totals": (CLEAN + "Total,,1241.75\n", "1 row of totals"),
    "totals and a note": (CLEAN + ",Grand Total:,1241.75\n\nSource: tills\n", "2 rows of totals"),
    "row count": (CLEAN + "(3 rows)\n", "1 row of totals"),
    "separator at the ends": (CLEAN.replace("\n", ",\n"), ""),
    "short row": (CLEAN.replace("Besançon,", "Besançon"), "1 row with too few cells"),
}


@pytest.mark.parametrize(("content", "note"), SAVED.values(), ids=SAVED)
def test_csv_gives_the_clean_table_and_says_what_it_skipped(tmp_path, content, note):
    table, notes = read(tmp_path, content)
    assert table == TABLE
    assert note in notes if note else notes == ""


SHAPES = {
    "list": json.dumps(RECORDS, indent=1),
    "lines": LINES,
    "lines with a mark": LINES.encode("utf-8-sig"),
    "UTF-16": json.dumps(RECORDS).encode("utf-16"),
    "envelope": json.dumps({"count": 3, "results": RECORDS}, indent=1),
    "columns": json.dumps(AS_JSON),
    "pandas": json.dumps({name: dict(enumerate(column)) for name, column in AS_JSON.items()}),
    "split": json.dumps({"columns": [*AS_JSON], "data": [[*r.values()] for r in RECORDS]}),
}


@pytest.mark.parametrize("content", SHAPES.values(), ids=SHAPES)
def test_json_gives_the_clean_table(tmp_path, content):
    assert read(tmp_path, content, "t.json") == (TABLE, "")


def test_json_keeps_late_keys_and_struct_fields(tmp_path):
    lines = '{"a": 1, "p": {"n": 1}}\n' * 30_000 + '{"a": "x", "b": 2, "p": {"m": "k"}}\n'
    with opened(write(tmp_path / "t.jsonl", lines)) as engine:
        table = engine.describe("t")
        assert engine.fetch("SELECT sum(a), sum(b), sum(p.n), max(p.m) FROM t") == [
            (30_000, 2, 30_000, "k")
        ]
    assert "row 30001 " in table.bad_values["a"]


def test_json_numbers_and_nested_times_raise_no_doubt(tmp_path):
    numbers = [1, 2, 3, 1.234, 2.345, 3.456, 4.567, 5.678]
    records = [{"n": n, "p": {"on": "01-02-2026"}} for n in numbers]
    table, _ = read(tmp_path, json.dumps(records), "t.json")
    assert (table["n"], table["p"][0]) == (numbers, {"on": "01-02-2026"})


def test_json_keys_that_differ_only_in_case_lose_no_values(tmp_path):
    with pytest.raises(TidegaugeError, match="letter case"):
        read(tmp_path, '{"id": 1}\n{"ID": 2}\n', "t.jsonl")


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


ROWS = [list(TABLE), *zip(*TABLE.values(), strict=True)]


def test_sheet_with_a_title_totals_and_a_cover(tmp_path):
    rows = [["Sales"], [], *ROWS, ["Total", None, 1241.75]]
    path = workbook(tmp_path / "b.xlsx", Cover=[["Confidential"]], Sales=rows)
    assert read_frame(path).to_dict(as_series=False) == TABLE


def test_sheet_keeps_small_numbers_times_and_codes(tmp_path):
    rows = [(1.5e-12, datetime(2026, 1, 1), "007"), (0.1 + 0.2, datetime(2026, 1, 1, 8, 30), "012")]
    assert read_frame(workbook(tmp_path / "b.xlsx", S=["abc", *rows])).rows() == [
        (1.5e-12, datetime(2026, 1, 1), "007"),
        (0.3, datetime(2026, 1, 1, 8, 30), "012"),
    ]


def test_a_time_of_day_gets_no_date(tmp_path):
    path = workbook(tmp_path / "b.xlsx", S=["ab", (1, time(10, 5)), (2, time(0, 0))])
    assert read_frame(path)["b"].to_list() == ["10:05:00", "00:00:00"]


def test_each_sheet_is_a_table(tmp_path):
    path = workbook(tmp_path / "b.xlsx", Sales=ROWS, Stock=[["item", "n"], ["nut", 4]])
    with opened(path) as engine:
        assert engine.tables() == ["b.Sales", "b.Stock"]
        assert engine.fetch("SELECT sum(n) FROM b.stock, sales") == [(12,)]
    assert read_frame(path, FileOptions(sheet="stock")).rows() == [("nut", 4)]
    with pytest.raises(TidegaugeError, match=r"--sheet.*Sales, Stock"):
        read_frame(path)


def test_a_sheets_errors_are_strays_however_many(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        book.add_worksheet("Cover").write_formula("A1", "=1/0", None, "#REF!")
        sheet = book.add_worksheet("Rates & more")
        sheet.write_row("C3", ["n", "rate", "broken"])
        for n in range(1, 5):
            sheet.write(n + 2, 2, n)
            sheet.write_formula(n + 2, 3, "=1/0", None, "#DIV/0!" if n > 1 else 0.5)
            sheet.write_formula(n + 2, 4, "=A0", None, "#REF!")
    frame = read_frame(tmp_path / "b.xlsx", notes=(notes := []))
    assert frame["rate"].to_list() == [0.5, None, None, None]
    assert "In rate, 3 values are not a number, the first in row 2 " in " ".join(notes)
    assert "In broken, 4 values " in " ".join(notes)


def test_formulas_that_were_never_calculated_are_told(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["n", 1, 2])
        sheet.write_column("B1", ["double", 2])
        sheet.write_formula("B3", "=A3*2", None, "")
    read_frame(tmp_path / "b.xlsx", notes=(notes := []))
    assert "1 formula with no saved result, the first in B3" in notes[0]


def test_a_sheets_numbers_are_never_taken_for_thousands(tmp_path):
    numbers = [1, 2, 3, 1.234, 2.345, 3.456, 4.567, 5.678]
    path = workbook(tmp_path / "b.xlsx", S=["ab", *((n, "1.234") for n in numbers)])
    frame = read_frame(path, FileOptions(decimal=","))
    assert (frame["a"].to_list(), frame["b"][0]) == (numbers, 1234)


DAYS = "day;shop;amount\n" + "".join(f"2026-02-0{n};a;1.00{n},5\n" for n in range(1, 5))


@pytest.mark.parametrize("row", [";;4.012,0", "Yht.;;4.012", ";all shops;4012\n;;\n\nSource: us"])
def test_totals_with_no_known_label_are_known_by_their_sum(tmp_path, row):
    table, notes = read(tmp_path, f"{DAYS}{row}\n")
    assert table == read(tmp_path, DAYS)[0]
    assert "holds totals" in notes


def test_a_file_that_stops_in_a_row_is_a_finding(tmp_path):
    with opened(write(tmp_path / "t.csv", CLEAN + "2026-02-17,Pa")) as engine:
        assert "may be cut short" in engine.describe("t").bad_values["amount"]


def test_json_with_several_lists_gives_the_longest(tmp_path):
    table, notes = read(tmp_path, json.dumps({"links": [{"a": 1}], "rows": RECORDS}), "t.json")
    assert (table, 'Read "rows"' in notes) == (TABLE, True)


NAMES = {
    "cp1250": "Łódź, Gdańsk, Świętokrzyska, Wrocław",
    "cp1251": "Москва, Санкт-Петербург",
    "cp1252": "São Paulo, Tromsø, Genève, España",
    "cp1253": "Αθήνα, Θεσσαλονίκη",
    "cp1254": "Sipariş edilmiş, Kargoya verilmiş, Ödeme değişti",
    "cp1257": "Šiauliai, Panevėžys, Klaipėda, Marijampolė",
    "gb18030": "北京市, 上海市, 广州的订单",
}


@pytest.mark.parametrize("encoding", NAMES)
def test_a_code_page_is_found_by_its_words(tmp_path, encoding):
    names = NAMES[encoding].split(", ")
    content = "n,city\n" + "".join(f"1,{name}\n" for name in names)
    assert read(tmp_path, content.encode(encoding))[0]["city"] == names


KEPT = {
    "a last row with no date": (DAYS + ";;4.000\n", {"shop": [*"aaaa", None]}),
    "an outlier that equals the sum": ("a,b\n" + "x,1\n" * 5 + "x,5\n", {"b": [1] * 5 + [5]}),
    "an id that equals the sum": ("a,b\n1,x\n2,y\n3,\n", {"a": [1, 2, 3]}),
    "no-break spaces in cp1252": ("a;b\n1\xa0234;£5\n".encode("cp1252"), {"a": [1234], "b": [5]}),
    "a category called Total": ("a,b\nTotal,1\nx,2\nTotal,3\n", {"b": [1, 2, 3]}),
    "a firm called Total": ("a,b,c\nShell,NL,1\nTotal,FR,3\n", {"c": [1, 3]}),
    "a last row with one cell": ("a,b\nann,1\nbob,\n", {"a": ["ann", "bob"]}),
    "one column of decimal commas": ("a\n1,5\n2,25\n", {"a": [1.5, 2.25]}),
    "one column with a gap": ("a\n1\n\n3\n", {"a": [1, None, 3]}),
    "pipes inside cells": ("a,b\n1,x|y|z\n2,y|z|x\n", {"b": ["x|y|z", "y|z|x"]}),
    "years as names": ("land,2025,2026\nDE,1,2\nFR,3,4\n", {"2026": [2, 4]}),
    "unnamed index": (",a\n0,x\n1,y\n", {"column1": [0, 1]}),
    "repeated names": ("a,A,a_2\n1,2,3\n", {"a": [1], "A_2_2": [2], "a_2": [3]}),
    "inches": ('a,b\n5" disk,1\n7" disk,2\n', {"a": ['5" disk', '7" disk']}),
    "backslash escapes": ('a,b\n"say \\"hi\\", ok",1\n', {"a": ['say "hi", ok']}),
    "TSV with bare quotes": ('a\tb\n"Odd" Al\t1\n"Open\t2\n', {"a": ['"Odd" Al', '"Open']}),
    "signs in cp1252": ("a;b\n5 €;1\nn°4;2\n".encode("cp1252"), {"a": ["5 €", "n°4"]}),
    "Japanese": ("a,b\n東京都の注文です,1\n".encode("cp932"), {"a": ["東京都の注文です"]}),
    "a sparse table with a gap": ("a,b\nAnn Lee,\n\nBob Kay,\n", {"a": ["Ann Lee", "Bob Kay"]}),
    "a bad first row": ("a,b\nwrong,\n1,2\n3,4\n", {"a": [None, 1, 3]}),
    "a long cell": ("a,b\n" + "x" * 3_000_000 + ",1\n", {"b": [1]}),
    "a late accent": (("a,b\n" + "x,1\n" * 30_000 + "Málaga café,2\n").encode("cp1252"), {}),
}


@pytest.mark.parametrize(("content", "expected"), KEPT.values(), ids=KEPT)
def test_data_is_not_taken_for_layout(tmp_path, content, expected):
    table, _ = read(tmp_path, content)
    expected = expected or {"a": ["x"] * 30_000 + ["Málaga café"]}
    assert {name: table[name] for name in expected} == expected


REFUSED = {
    "empty": ("t.csv", "\n\n", "is empty"),
    "no header": ("t.csv", BODY, "--header-row 0"),
    "extra cell": ("t.csv", CLEAN + "2026-02-17,Paris,TX,5\n", "Row 5 .* 4 cells"),
    "open quote": ("t.csv", HEADER + '2026-02-13,"Rome,1\n' + BODY, "Line 2 .* quote"),
    "cut gzip": ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut short"),
    "cut JSON": ("t.jsonl", LINES[:-9], "not valid JSON"),
    "no records": ("t.json", "[1, 2]", "list of objects"),
    "repeated key": ("t.json", '[{"a": 1, "a": 2}]', "keys that repeat"),
    "deep JSON": ("t.json", '{"a":' * 100_000, "nested more than 64"),
    "not Parquet": ("t.parquet", CLEAN, "not valid Parquet"),
    "not xlsx": ("t.xlsx", CLEAN, "not an xlsx workbook"),
    "binary": ("t.csv", bytes(range(256)) * 9, "not CSV"),
    "two encodings": ("t.csv", (CLEAN + BODY).encode() + b",\xff,1\n", "in one encoding"),
    "too few accents to tell": ("t.csv", "a\nDěčín\n".encode("cp1250"), "--encoding"),
    "Turkish or Icelandic": ("t.csv", "a\nİstanbul\nMuğla\nÇağlayan\n".encode("cp1254"), "cp1254"),
    "too wide": ("t.csv", "a," * limits.COLUMNS + "a\n", "limit is 10,000"),
    "long line": ("t.csv", "a" * (limits.LINE_BYTES + 1), "more than 16 MB"),
}


@pytest.mark.parametrize(("name", "content", "message"), REFUSED.values(), ids=REFUSED)
def test_refusal_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(TidegaugeError, match=message):
        read(tmp_path, content, name)


def test_utf8_may_hold_the_replacement_character(tmp_path):
    cities = ["M\ufffdlaga", "Köln", "Zürich", "Besançon"]
    assert read(tmp_path, "\n".join(["city", *cities])) == ({"city": cities}, "")


def test_a_note_names_the_code_page_of_json_too(tmp_path):
    table, notes = read(tmp_path, '[{"a": "Crème brûlée"}]'.encode("cp1252"), "t.json")
    assert table == {"a": ["Crème brûlée"]}
    assert "as cp1252" in notes


def test_an_empty_json_key_is_a_blank_name(tmp_path):
    table, _ = read(tmp_path, '[{"": 0, "a": {"b": 1}}, {"a": null, "": 1}]', "t.json")
    assert table == {"column1": [0, 1], "a": [{"b": 1}, None]}


@pytest.mark.parametrize("format", ["json", "parquet"])
def test_parts_that_cannot_be_joined_are_not_called_damaged(tmp_path, format):
    for n, value in enumerate([{"x": 1}, [1]]):
        getattr(pl.DataFrame({"a": [value]}), f"write_{format}")(tmp_path / f"t_{n}.{format}")
    with pytest.raises(TidegaugeError, match="types that cannot be joined"):
        read_frame(tmp_path)


def test_parquet_with_a_damaged_page_is_refused(tmp_path):
    pl.DataFrame({"a": range(999)}).write_parquet(path := tmp_path / "t.parquet")
    path.write_bytes(b"PAR1" + b"\xff" * 99 + path.read_bytes()[103:])
    with pytest.raises(TidegaugeError, match=r"Cannot read .*t\.parquet"):
        read_frame(path)
    (table,) = tidegauge.check(path, store=False).tables
    assert "A file seems damaged" in table.error


def test_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_BYTES", 1000)
    with pytest.raises(TidegaugeError, match="unpacks to more"):
        read(tmp_path, gzip.compress(b"a\n" + b"1\n" * 2_000_000), "t.csv.gz")
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1000)
    with pytest.raises(TidegaugeError, match="unpacks to more"):
        read_frame(workbook(tmp_path / "b.xlsx", S=ROWS))


def test_options_overrule_what_is_found(tmp_path):
    assert read(tmp_path, "1 2\n3 4\n", header_row=0, separator="space")[0]["column2"] == [2, 4]
    assert read(tmp_path, "x,y\na,b\n1,2\n", header_row=2)[0] == {"a": [1], "b": [2]}
    assert read(tmp_path, "a\nЖ\n".encode("cp1251"), encoding="cp1251")[0] == {"a": ["Ж"]}
    assert read(tmp_path, "id,n\n1,2\n", text_columns=["I*"])[0] == {"id": ["1"], "n": [2]}


def test_scan_keeps_each_cell_and_lines_up_its_values(tmp_path):
    content = "Title\r\nid;größe\r\n007;1.234,50\r\n;\r\n8;n/a\r\n9;2,0\r\nSumme;1.236,5\r\n"
    with scan(write(tmp_path / "t.csv", content.encode("utf-8-sig"))) as table:
        assert table.cells.collect().rows() == [("007", "1.234,50"), ("8", "n/a"), ("9", "2,0")]
        assert table.dialect == Dialect(";", ",", "utf-8-sig", "\r\n")
        assert table.values(["größe"]).collect().rows() == [(1234.5,), (None,), (2.0,)]


def test_scan_keeps_the_types_of_json(tmp_path):
    with scan(write(tmp_path / "t.json", '[{"id": "12", "n": 1.5, "on": "2026-02-16"}]')) as table:
        assert table.cells.collect().rows() == [("12", 1.5, "2026-02-16")]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode())))
    assert read_frame("-").to_dict(as_series=False) == TABLE


CELLS = st.text(st.sampled_from("ab ,;|\t\n\"'\\é1"), min_size=1, max_size=8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_any_written_cells_come_back(tmp_path_factory, cells, separator):
    rows = [(str(number), *pair) for number, pair in enumerate(cells)]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("n", "a", "b"), *rows])
    with scan(write(tmp_path_factory.mktemp("f") / "t.csv", text.getvalue())) as table:
        assert table.cells.collect().rows() == rows


PIECES = [*',;\t\n\r" \0{}[]:', "a", "1", "1,5", "Total", "2026-02-16", "\xff", '{"a":1}', "\ufeff"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from(["t.csv", "t.json"]))
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, pieces, name):
    with suppress(TidegaugeError):
        assert read(tmp_path_factory.mktemp("f"), "".join(pieces), name)[0]
