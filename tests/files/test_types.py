"""Columns get their types from every row, and never by a silent guess."""

import json
from datetime import UTC, date, datetime

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tidegauge
from tests.files.helpers import opened, read, write
from tidegauge.errors import TidegaugeError
from tidegauge.files import spellings


def column(folder, cells, name="x", separator=",", **options):
    lines = [f'"{cell}"{separator}k' for cell in (name, *cells)]
    table, notes = read(folder, "\n".join(lines).replace("k", "key", 1), **options)
    return table[name], notes


FEB = date(2026, 2, 16)
EVENING = datetime(2026, 2, 16, 20, 5)
SPELLED = [
    (["1", "-2", "NA", " 3 ", "+4"], [1, -2, None, 3, 4]),
    (["1.5", "1e3", "NaN", ".5", "inf"], [1.5, 1000.0, None, 0.5, float("inf")]),
    (["1.234", "2.500"], [1.234, 2.5]),
    (["1,234", "987", "12,34,567"], [1234, 987, 1234567]),
    (["$1,234.50", "(2.00)", "-$3", "4-", "−5"], [1234.5, -2.0, -3.0, -4.0, -5.0]),
    (["1.234,5 €", "1\u202f234,5", "-0,25"], [1234.5, 1234.5, -0.25]),
    (["1'234.5", "12.5%"], [1234.5, 0.125]),
    (["9007199254740993", "1"], [9007199254740993, 1]),
    (["007", "12"], ["007", "12"]),
    (["+4915112345678", "+4915112345679"], ["+4915112345678", "+4915112345679"]),
    (["89490200001234567890"], ["89490200001234567890"]),
    (["TRUE", "false", "null"], [True, False, None]),
    (["N/A", "null", "red"], ["N/A", "null", "red"]),
    (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    (["16/02/2026", "1/2/26"], [FEB, date(2026, 2, 1)]),
    (["02/16/2026", "1/2/2026"], [FEB, date(2026, 1, 2)]),
    (["01.02.2026"], [date(2026, 2, 1)]),
    (["16-Feb-26", "February 16, 2026", "2026/2/16", "16FEB2026", "2026-02-16"], [FEB] * 5),
    (["2026-02", "Feb 2026", "02/2026"], [date(2026, 2, 1)] * 3),
    (["2/16/2026 8:05 PM", "2026-02-16T20:05", "Mon, 16 Feb 2026 20:05:00"], [EVENING] * 3),
    (["2026-02-16", "2026-02-16 20:05:00.000"], [datetime(2026, 2, 16), EVENING]),
    (
        ["2026-02-16T21:05:00+01:00", "2026-02-16 15:05:00 -0500", "2026-02-16T20:05Z"],
        [EVENING.replace(tzinfo=UTC)] * 3,
    ),
]


@pytest.mark.parametrize(("cells", "expected"), SPELLED, ids=[case[0][0] for case in SPELLED])
def test_spelling(tmp_path, cells, expected):
    values, notes = column(tmp_path, cells)
    assert (values, notes) == (expected, "")
    assert list(map(type, values)) == list(map(type, expected))


def test_numbers_are_dates_only_under_the_name_of_a_date(tmp_path):
    assert column(tmp_path, ["20260216"], "order_date")[0] == [FEB]
    assert column(tmp_path, ["46069"], "Date")[0] == [FEB]
    assert column(tmp_path, ["46069.836805556"], "created_at")[0] == [EVENING]
    assert column(tmp_path, ["46069"], "response_time")[0] == [46069]
    assert column(tmp_path, ["20260216"], "order_id")[0] == [20260216]


AMBIGUOUS = [
    (["01/02/2026"], ",", "--day-first", {"day_first": False}, [date(2026, 1, 2)]),
    (["1,234", "5,678"], ",", "--decimal", {"decimal": ","}, [1.234, 5.678]),
    (["1.234", "987"], ";", "--decimal", {"decimal": ","}, [1234, 987]),
]


@pytest.mark.parametrize(("cells", "separator", "flag", "options", "expected"), AMBIGUOUS)
def test_ambiguity_names_its_option(tmp_path, cells, separator, flag, options, expected):
    with pytest.raises(TidegaugeError, match=flag):
        column(tmp_path, cells, separator=separator)
    assert column(tmp_path, cells, separator=separator, **options)[0] == expected


def test_another_column_settles_an_ambiguous_one(tmp_path):
    table, _ = read(tmp_path, "a;b;c;d\n1.234;0,5;01/02/2026;16/02/2026\n")
    assert (table["a"], table["c"]) == ([1234], [date(2026, 2, 1)])


def test_quoted_commas_may_be_decimals_or_lists_so_they_settle_nothing(tmp_path):
    with pytest.raises(TidegaugeError, match="--decimal"):
        read(tmp_path, 'kg,other\n1.234,"1,2"\n')


LATE = {
    "fraction": ("1", "1.5", 1.5),
    "thousands": ("1", "1,234", 1234),
    "leading zero": ("12345", "01234", "01234"),
    "first value": ("", "3", 3),
    "first text": ("", "red", "red"),
    "time of day": ("2026-02-16", "2026-02-16 20:05:00", EVENING),
    "offset": ("2026-02-16 20:05:00", "2026-02-16 21:05:00+01:00", EVENING.replace(tzinfo=UTC)),
    "day order": ("01/02/2026", "02/16/2026", FEB),
}


@pytest.mark.parametrize(("usual", "late", "expected"), LATE.values(), ids=LATE)
def test_one_value_far_from_both_ends_counts(tmp_path, usual, late, expected):
    values, notes = column(tmp_path, [usual] * 200 + [late] + [usual] * 200)
    assert values[200] == expected
    assert "null" not in notes


@pytest.mark.parametrize(
    ("usual", "stray", "native"),
    [("1", "ann@x.org", "BIGINT"), ("1.5", "#REF!", "DOUBLE"), (FEB, "2026-02-30", "DATE")],
)
def test_a_stray_keeps_the_type_and_is_told_by_row_not_value(tmp_path, usual, stray, native):
    write(tmp_path / "t1.csv", "x,y\n" + f"{usual},k\n" * 300)
    write(tmp_path / "t2.csv", "x,y\n" + f"{usual},k\n" * 6 + f"{stray},k\nN/A,k\n")
    with opened(tmp_path) as engine:
        table = engine.describe("t")
        assert engine.fetch("SELECT count(*), count(x) FROM t") == [(308, 306)]
    assert table.column("x").type == native
    assert "the value in row 7 of t2.csv" in table.bad_values["x"]
    assert stray not in table.bad_values["x"]


def test_numbers_among_varied_codes_are_text_and_it_is_said(tmp_path):
    cells = [f"{'C' * (n % 50 == 9)}{536000 + n}" for n in range(500)]
    values, notes = column(tmp_path, cells)
    assert values == cells
    assert 'Read "x" as text: 10 values' in notes


def test_a_column_with_no_values_claims_no_type(tmp_path):
    with opened(write(tmp_path / "t.csv", "a,b,c\n1,,N/A\n")) as engine:
        assert [c.type for c in engine.describe("t").columns] == ["BIGINT", "EMPTY", "EMPTY"]
        assert engine.fetch("FROM t") == [(1, None, "N/A")]


def converted(cells, habits):
    kind = spellings.usual_kind(cells)
    sql = spellings.reading_of("x", kind, cells, habits).sql.replace("$x", "x")
    return [
        row[0] for row in duckdb.execute(f"SELECT {sql} FROM unnest(?) t(x)", [cells]).fetchall()
    ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €"]),
)
def test_any_written_amount_comes_back(cents, marks, style):
    cells = [style.format(f"{n / 100:,.2f}".translate(str.maketrans(",.", marks))) for n in cents]
    cells = [cell.replace("$-", "-$") for cell in cells]
    assert converted(cells, spellings.habits_of(cells)) == [n / 100 for n in cents]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%d.%m.%y", "%Y/%m/%d", "%d %B %Y", "%a %b %d, %Y"]),
    st.sampled_from([" %H:%M:%S.%f", "T%H:%M:%S,%f", ", %I:%M:%S.%f %p"]),
)
def test_any_written_time_comes_back(times, day, clock):
    cells = [time.strftime(day + clock) for time in times]
    assert converted(cells, spellings.Habits(day_first=True)) == times


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.text("0129.,-+e% $(:/", min_size=1, max_size=10).map(str.strip), min_size=1))
def test_no_cell_makes_the_conversion_fail(cells):
    assert len(converted(cells, spellings.habits_of(cells))) == len(cells)


def test_rules_can_see_cells_as_they_are_written(tmp_path):
    with opened(write(tmp_path / "t.csv", "a,b\n1.50,2\n")) as engine:
        written = engine.as_written(engine.describe("t"), ["a"])
        assert engine.fetch(f"FROM {written.sql.sql('duckdb')}") == [("1.50", 2)]
        assert engine.fetch("FROM t") == [(1.5, 2)]


@pytest.mark.parametrize(("mostly", "passes"), [(0.95, False), (0.9, True)])
def test_strays_count_against_a_rules_tolerance(tmp_path, mostly, passes):
    kwargs = {"column": "n", "min_value": 0, "mostly": mostly}
    expectation = {"type": "expect_column_values_to_be_between", "kwargs": kwargs}
    suite = write(tmp_path / "suite.json", json.dumps({"expectations": [expectation]}))
    table = write(tmp_path / "t.csv", "n\n" + "1.5\n" * 18 + "oops\n" * 2)
    assert tidegauge.validate(table, suite=suite).success == passes
