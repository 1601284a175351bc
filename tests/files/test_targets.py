"""Folders, globs, databases and frames as tables on DuckDB."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cyclopts import App
from sqlglot import exp

from tests.files.helpers import opened, write
from tidegauge.cli.files import FileFlags
from tidegauge.config.files import FileOptions
from tidegauge.engines.duckdb import DuckDB
from tidegauge.engines.tables import NoSuchTableError
from tidegauge.errors import QueryError, TidegaugeError

ROW = "a,b\n1,x\n"


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


def test_a_folder_has_a_table_for_each_file_series_and_subfolder(tmp_path):
    data = ["users.csv", "users.tsv", "top10.csv", "sales_1.csv", "sales_12.csv", "logs/x/a.csv"]
    others = [".tidegauge/a.csv", "~$users.xlsx", "report.html", "README.md", "logs/_SUCCESS"]
    for name in (*data, *others, "stock_2026-02-16.csv"):
        write(tmp_path / name, ROW)
    write(tmp_path / "suite.json", '{"name": "s", "expectations": [{"type": "t"}]}')
    write(tmp_path / "package.json", '{"name": "app"}')
    with opened(tmp_path) as engine:
        assert engine.tables() == ["logs", "sales", "stock", "top10", "users.csv", "users.tsv"]
        assert list(engine.describe("sales").parts) == ["sales_1.csv", "sales_12.csv"]
        with pytest.raises(NoSuchTableError, match='mean "sales"'):
            engine.describe("sale")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_hive_partitions_with_differing_columns(tmp_path, suffix):
    for day, columns in (("2026-02-15", {"a": [1]}), ("2026-02-16", {"b": ["x"], "A": [2.5]})):
        path = write(tmp_path / f"events/day={day}/part-0.{suffix}", "")
        getattr(pl.DataFrame(columns), f"write_{suffix}")(path)
    for target in (tmp_path, tmp_path / "events", tmp_path / f"events/**/*.{suffix}"):
        with opened(target) as engine:
            assert engine.fetch("SELECT day, a, b FROM events ORDER BY day") == [
                (date(2026, 2, 15), 1, None),
                (date(2026, 2, 16), 2.5, "x"),
            ]


def test_a_glob_is_one_table_whatever_its_parts_look_like(tmp_path):
    folder = tmp_path / "in [box]"
    write(folder / "orders_a.csv", "n,s\n1,x\n")
    write(folder / "orders_b.csv", "Title\nS;N\ny;2\n")
    write(folder / "orders_c.csv", "")
    write(folder / "orders_d.jsonl", '{"n": 3, "p": {"u": 1}}\n')
    write(folder / "orders_e.jsonl", '{"n": 4, "p": {"v": 2}}\n')
    parquet(folder / "orders_f.parquet", n=[5])
    with opened("orders_*", folder) as engine:
        assert engine.fetch("SELECT sum(n), count(s), sum(p.u), sum(p.v) FROM orders") == [
            (15, 2, 1, 2)
        ]
        assert "orders_c.csv is empty." in engine.describe("orders").notes


def test_a_bad_file_fails_only_its_table(tmp_path):
    write(tmp_path / "good.csv", ROW)
    write(tmp_path / "cut.parquet", "PAR1")
    write(tmp_path / "book.xlsx", "no")
    parquet(tmp_path / "lake/part-0.parquet", a=[1])
    write(tmp_path / "lake/_delta_log/0.json", "{}")
    (tmp_path / "gone.csv").symlink_to(tmp_path / "nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)
    causes = {"book": "xlsx", "cut": "Parquet", "gone": "No such file", "lake": "Delta"}
    with opened(tmp_path) as engine:
        assert engine.tables() == sorted([*causes, "good"])
        for name, cause in causes.items():
            with pytest.raises(TidegaugeError, match=cause):
                engine.describe(name)
        assert engine.fetch("FROM good") == [(1, "x")]


def test_identity_is_stable_and_fingerprints_follow_the_file(tmp_path):
    path = write(tmp_path / "in/t.csv", ROW)
    with opened("in/t.csv", tmp_path) as first, opened("../in/./t.csv", path.parent) as second:
        assert first.identity == second.identity
        assert (before := first.describe("t").parts) == second.describe("t").parts
    write(path, ROW + "2,y\n")
    with opened(path) as engine:
        assert before != (after := engine.describe("t").parts)
        assert engine.describe("t", FileOptions(day_first=True)).parts != after


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    write(tmp_path / "orders.csv", ROW)
    with pytest.raises(TidegaugeError, match=r'no file or folder order.csv. Did you mean "orders'):
        opened("order.csv", tmp_path)
    with pytest.raises(TidegaugeError, match="Found no"):
        opened("*.parquet", tmp_path)
    with pytest.raises(TidegaugeError, match="does not read ftp://"):
        opened("ftp://127.0.0.1/t.csv", tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
@pytest.mark.parametrize("stem", ['it\'s "x"; --', "a[1]*?", "a\\b", "select", "a.b {0} $x"])
def test_odd_names_stay_text(tmp_path, stem, suffix):
    path = write(tmp_path / "k=v" / f"{stem}.{suffix}", "")
    getattr(pl.DataFrame({stem: [1], "rowid": [7]}), f"write_{suffix}")(path.open("wb"))
    with opened(path) as engine:
        table = engine.describe(stem)
        assert [column.name for column in table.columns] == [stem, "rowid"]
        assert engine.query(exp.select(table.columns[0].sql).from_(table.sql)) == [(1,)]


def test_queries_write_nothing_and_fetch_no_extension(tmp_path):
    out = tmp_path / "out"
    with opened(write(tmp_path / "t.csv", ROW)) as engine:
        for sql in (
            f"COPY t TO '{out}'",
            f"SELECT 1; ATTACH '{out}'",
            f"FROM query('COPY t TO ''{out}''')",
            f"FROM enable_logging(storage = 'file', storage_path = '{out}')",
            f"FROM enable_profiling(save_location = '{out}')",
        ):
            with pytest.raises(QueryError):
                engine.fetch(sql)
        assert engine.fetch("SELECT current_setting('autoinstall_known_extensions')") == [(False,)]
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_long_query_is_stopped(tmp_path):
    path = write(tmp_path / "t.csv", ROW)
    with opened(path, timeout="0.1s") as engine, pytest.raises(QueryError, match="`timeout`"):
        engine.fetch("SELECT sum(hash(range)) FROM range(1e13::BIGINT)")


@pytest.fixture
def database(tmp_path):
    with duckdb.connect(path := tmp_path / "shop.db") as connection:
        connection.execute(
            "CREATE SCHEMA raw; CREATE TABLE raw.orders AS SELECT 1 AS a, {'b': 2} AS s;"
            "CREATE VIEW latest AS FROM raw.orders"
        )
    return path


def test_a_database_has_schemas_and_views_and_is_left_as_it_was(database):
    before = database.read_bytes()
    with opened(database) as engine:
        assert engine.tables() == ["latest", "raw.orders"]
        for name in ("raw.orders", "ORDERS", '"shop"."raw"."orders"', "main.latest"):
            table = engine.describe(name)
            assert ([c.name for c in table.columns], table.parts) == (["a", "s", "s.b"], None)
        assert engine.fetch("SELECT a FROM latest") == [(1,)]
    assert database.read_bytes() == before


def test_a_database_reads_files_beside_its_project(database):
    write(database.parent / "data/t.csv", ROW)
    with opened(database.name, database.parent) as engine:
        for name in ("'data/t.csv'", "read_csv('data/*.csv', header = true)"):
            assert engine.query(exp.select("a").from_(engine.describe(name).sql)) == [(1,)]
        with pytest.raises(TidegaugeError, match=r"gone\.csv"):
            engine.describe("'gone.csv'")


def test_a_locked_database_says_so(database):
    hold = f"import duckdb; held = duckdb.connect({str(database)!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(TidegaugeError, match="is locked"):
            opened(database)
        writer.communicate(b"\n")


DATA = {"n": [1.5, None], "s": ["x", "y"], "nothing": [None, None]}
FRAMES = {
    "polars": lambda: pl.DataFrame(DATA),
    "lazy": lambda: pl.LazyFrame(DATA),
    "pandas": lambda: pd.DataFrame(DATA).set_index("s"),
    "arrow": lambda: pa.table(DATA),
    "stream": lambda: pa.table(DATA).to_reader(),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_can_be_read_again_from_several_threads(frame):
    with DuckDB.of_frame(frame(), "f") as engine, ThreadPoolExecutor(3) as pool:
        assert {column.name for column in engine.describe("f").columns} == set(DATA)
        answers = pool.map(engine.fetch, ["SELECT count(n), max(s), count(nothing) FROM f"] * 6)
        assert list(answers) == [[(1, "y", 0)]] * 6


def test_heavy_libraries_are_left_alone(tmp_path):
    script = f"""
import sys
from tests.files.helpers import DuckDB, opened
with opened({str(write(tmp_path / "t.csv", ROW))!r}) as engine:
    engine.describe("t")
    print(sorted(sys.modules.keys() & {{"polars", "pandas", "pyarrow", "chardet"}}))
    print(engine.fetch("SELECT current_setting('enable_progress_bar')"))
    sys.modules["pytz"] = None
    print(engine.fetch("SELECT TIMESTAMPTZ '2026-02-16 01:00:00+01'")[0][0].isoformat())
sys.modules["pyarrow"] = None
import polars
with DuckDB.of_frame(polars.DataFrame({{"a": [1, 2]}}), "f") as engine:
    print(engine.fetch("SELECT sum(a) FROM f WHERE a > 1"))
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script], text=True, cwd=Path(__file__).parents[2]
    )
    assert printed.split() == ["[]", "[(False,)]", "2026-02-16T00:00:00+00:00", "[(2,)]"]


def test_flags_set_only_what_is_given():
    app = App(result_action="return_value")

    @app.default
    def command(*, file: FileFlags | None = None):
        return (file or FileFlags()).options().model_dump(exclude_unset=True)

    assert app([]) == {}
    assert app(["--month-first", "--separator", "tab", "--decimal", ","]) == {
        "day_first": False,
        "separator": "\t",
        "decimal": ",",
    }
    with pytest.raises(TidegaugeError, match="--encoding"):
        app(["--encoding", "klingon"])


def test_a_table_that_a_query_names_is_read_with_its_own_options(tmp_path):
    write(tmp_path / "t.csv", "day\n01/02/2026\n")
    with opened(tmp_path) as engine:
        engine.file_options = lambda name: FileOptions(day_first=name == "t")
        assert engine.fetch("FROM main.t") == [(date(2026, 2, 1),)]
