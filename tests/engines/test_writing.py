import duckdb
import polars as pl
import pytest

from tidegauge import TidegaugeError
from tidegauge.engines.sql import template
from tidegauge.engines.tables import NoSuchTableError
from tidegauge.engines.writing import TableExistsError, open_writer


def rows_of(warehouse, name):
    with warehouse.open() as engine:
        rows = engine.query(template("SELECT * FROM :t", t=engine.describe(name).sql))
        assert not [name for name in engine.tables() if "tidegauge_" in name.lower()]
    return sorted(map(tuple, rows))


def test_a_table_is_replaced_only_when_asked_and_only_whole(warehouse):
    def broken():
        yield pl.DataFrame({"n": [7]})
        raise OSError("the disk is full")

    with warehouse.writer() as writer:
        writer.write({"written": (pl.DataFrame({"n": [n]}) for n in (1, 2))})
        with pytest.raises(TableExistsError):
            writer.write({"fresh": pl.DataFrame({"n": [3]}), "written": pl.DataFrame({"n": [3]})})
        with pytest.raises(OSError, match="full"):
            writer.write({"written": broken()}, replace=True)
        # The second table fails in the database, after the first was filled.
        unfit = [pl.DataFrame({"n": [1]}), pl.DataFrame({"m": ["x"], "k": ["y"]})]
        with pytest.raises(TidegaugeError, match="Cannot write"):
            writer.write({"written": pl.DataFrame({"n": [8]}), "fresh": unfit}, replace=True)
    assert rows_of(warehouse, "written") == [(1,), (2,)]
    with pytest.raises(NoSuchTableError, match="fresh"):
        rows_of(warehouse, "fresh")
    warehouse.load(written=pl.DataFrame({"word": ["it's 100% \\"], "tags": [[1, 2]]}))
    if warehouse.name != "duckdb":
        assert rows_of(warehouse, "written") == [("it's 100% \\", "[1,2]")]


def test_duckdb_keeps_nanoseconds_and_the_digits_of_short_floats():
    at = pl.Series([1], dtype=pl.Datetime("ns"))
    with open_writer("out.duckdb") as writer:
        writer.write({"t": pl.DataFrame({"at": at, "x": pl.Series([0.1], dtype=pl.Float32)})})
    with duckdb.connect("out.duckdb") as connection:
        assert connection.execute('SELECT epoch_ns("at"), x FROM t').fetchall() == [(1, 0.1)]
