"""The TG_ functions on every engine, against values worked out by hand."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

from tidegauge.engines.sql import template
from tidegauge.engines.tables import Family

MIDNIGHT = 1772928000  # 8 March 2026, UTC. That day has no 02:30 in Los Angeles.
CLOCKS = [datetime(2026, 3, 8, 2, 30), datetime(2026, 3, 8, 23, 59, 59, 999900), None, None]
SECONDS = [MIDNIGHT + 9000, MIDNIGHT + 86399.9999, None, None]
VALUES = pl.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "day": [date(2026, 3, 8), date(1969, 12, 31), date(2100, 1, 1), None],
        "clock": CLOCKS,
        "instant": [clock and clock.replace(tzinfo=UTC) for clock in CLOCKS],
        "iso": ["2026-03-08", "2026-03-08 02:30:00", "2026-03-08T00:00:01.5Z", None],
        "zoned": ["2026-03-08T05:30:00+05:30", "2026-03-07 20:30:00-03:30", "2024-02-29", ""],
        "junk": ["2026-02-30", "soon", "1772928000", "2026-03-08 25:00:00"],
        "big": [2**63 - 1, 2**63 - 1, -(2**63), None],
        "price": pl.Series(["0.10", "12345678.90", "-1.00", None]).cast(pl.Decimal(12, 2)),
        "amount": [1.5, 1e200, float("nan"), float("-inf")],
        "close": [10**9 + 1, 10**9 + 2, 10**9 + 3, None],
        "word": ["a", "A", "a ", "é'\\%"],
        "flag": [True, False, None, True],
        "one": [1, None, 1, None],
        "other": [None, 1, None, None],
    }
)
BY_ROW = {
    "TG_EPOCH_OF_DATE(:day)": [MIDNIGHT, -86400, 4102444800, None],
    "TG_EPOCH_OF_TIMESTAMP(:clock)": SECONDS,
    "TG_EPOCH_OF_INSTANT(:instant)": SECONDS,
    "TG_EPOCH_OF_TEXT(:iso)": [MIDNIGHT, MIDNIGHT + 9000, MIDNIGHT + 1.5, None],
    "TG_EPOCH_OF_TEXT(:zoned)": [MIDNIGHT, MIDNIGHT, 1709164800, None],
    "TG_EPOCH_OF_TEXT(:junk)": [None] * 4,
    "FLOOR(TG_EPOCH_OF_TIMESTAMP(:clock) / 86400)": [20520, 20520, None, None],
    "TG_DOUBLE(:big)": [2.0**63, 2.0**63, -(2.0**63), None],
    "TG_DOUBLE(:price)": [0.1, 12345678.9, -1, None],
    "TG_DOUBLE(:id) / 8": [0.125, 0.25, 0.375, 0.5],
    "TG_FINITE(:amount)": [1.5, None, None, None],
    "TG_TEXT(:id)": ["1", "2", "3", "4"],
    "TG_TEXT(:word)": ["a", "A", "a ", "é'\\%"],
    "TG_LENGTH(:word)": [1, 1, 2, 4],
    "CASE WHEN :flag THEN 1 WHEN NOT :flag THEN 0 END": [1, 0, None, 1],
    "CASE WHEN TG_SEARCH(:word, 'a') THEN 1 ELSE 0 END": [1, 0, 1, 0],
    "CASE WHEN TG_SEARCH(:iso, :digits) THEN 1 ELSE 0 END": [0, 0, 1, 0],
    "CASE WHEN :word = :awkward THEN 1 ELSE 0 END": [0, 0, 0, 1],
}
OVER_ALL = {
    "TG_COUNT_IF(:id > 9)": 0,
    "TG_COUNT_IF(:day >= TG_DATE('2026-03-08'))": 2,
    "TG_COUNT_IF(:clock >= TG_TIMESTAMP('2026-03-08 02:30:00'))": 2,
    "TG_COUNT_IF(:clock < TG_TIMESTAMP('2026-03-08 02:30:01'))": 1,
    "TG_COUNT_IF(:instant >= TG_INSTANT('2026-03-08 02:30:01'))": 1,
    "SUM(TG_DOUBLE(:big))": 2.0**63,
    "AVG(TG_DOUBLE(:id))": 2.5,
    "TG_STDDEV(TG_DOUBLE(:close))": 1,
    "TG_STDDEV(TG_DOUBLE(:other))": None,
    "TG_QUANTILE(TG_DOUBLE(:id), 0.25)": 1.75,
    "TG_QUANTILE(TG_DOUBLE(:close), 1)": 10**9 + 3,
    "TG_QUANTILE_DISC(TG_DOUBLE(:id), 0.5)": 2,
    "TG_QUANTILE_DISC(TG_DOUBLE(:id), 0)": 1,
    "COUNT(DISTINCT TG_TEXT(:word))": 4,
    "COUNT(DISTINCT TG_HASH(:word))": 4,
    "COUNT(DISTINCT TG_HASH(:one, :other))": 3,
    "TG_COUNT_IF(TG_HASH(:id, :day, :instant, :price, :flag, :word) >= 0)": 4,
}
FAMILIES = {
    "id": Family.INTEGER,
    "day": Family.DATE,
    "clock": Family.TIMESTAMP,
    "instant": Family.INSTANT,
    "price": Family.DECIMAL,
    "amount": Family.FLOAT,
    "word": Family.TEXT,
    "flag": Family.BOOLEAN,
}


@pytest.fixture(scope="session")
def loaded(warehouse):
    frame = VALUES
    if warehouse.name == "mariadb":  # It cannot hold NaN or infinity.
        frame = frame.with_columns(amount=pl.Series([1.5, 1e200, None, None]))
    warehouse.load(by_hand=frame)
    return warehouse


@pytest.fixture
def values(loaded):
    with loaded.open() as engine:
        yield engine, engine.describe("by_hand")


def select(values, expressions, rest=""):
    engine, table = values
    names = {column.name: column.sql for column in table.columns}
    names |= {"t": table.sql, "digits": r"\d\.\d", "awkward": "é'\\%"}
    listed = ", ".join(f"{sql} AS v{number}" for number, sql in enumerate(expressions))
    return engine.query(template(f"SELECT {listed} FROM :t {rest}", **names))


def near(value):
    return pytest.approx(value, abs=1e-5)


def test_types_fall_in_their_families(values):
    assert {name: values[1].column(name).family for name in FAMILIES} == FAMILIES


def test_functions_of_a_row(values):
    columns = zip(*select(values, BY_ROW, "ORDER BY :id"), strict=True)
    found = dict(zip(BY_ROW, map(list, columns), strict=True))
    assert {sql: got for sql, got in found.items() if got != near(BY_ROW[sql])} == {}


def test_aggregates(values):
    found = dict(zip(OVER_ALL, select(values, OVER_ALL)[0], strict=True))
    assert {sql: got for sql, got in found.items() if got != near(OVER_ALL[sql])} == {}


def test_quantiles_by_group_and_of_no_rows(values):
    median = "TG_QUANTILE(TG_DOUBLE(:id), 0.5)"
    rows = select(values, [":one", median], "WHERE :id < 4 GROUP BY 1")
    assert dict(rows) == {1: 2, None: 2}
    rows = select(values, [median, "TG_COUNT_IF(:id > 0)"], "WHERE :id > 9")
    assert [tuple(row) for row in rows] == [(None, 0)]


def test_rows_come_back_in_batches_as_they_were_written(values):
    engine, table = values
    columns = {name: table.column(name).sql for name in ("id", "big", "word", "instant")}
    query = template("SELECT :big, :word, :instant FROM :t ORDER BY :id", t=table.sql, **columns)
    batches = list(engine.batches(query, 3))
    assert [len(batch) for batch in batches] == [3, 1]
    big, word, instant = zip(*batches[0], *batches[1], strict=True)
    assert (list(big), list(word)) == (VALUES["big"].to_list(), VALUES["word"].to_list())
    assert str(instant[0]).startswith("2026-03-08 02:30:00")
