import subprocess
import sys
from pathlib import Path

import pytest

import tidegauge
from tests.tables import DAY, NOW, YESTERDAY, check, damage, lose, orders

AS_OF = ("--as-of", NOW.isoformat())


@pytest.fixture
def file():
    lose(orders(30, 300), share=0.55).write_parquet("orders.parquet")
    return "orders.parquet"


def test_check_prints_json_alone_and_exits_with_one(cli, file):
    done = cli("check", file, *AS_OF, "--format", "json", "--report", "out.html")
    result = done.json()
    (table,) = result["tables"]
    assert (done.code, done.err, result["format"], result["as_of"]) == (
        1,
        "",
        1,
        "2025-06-18T09:00:00+00:00",
    )
    assert (table["name"], table["time"], table["every"], table["error"]) == (
        "orders",
        "ts",
        "day",
        None,
    )
    assert table["findings"][0]["bucket"] == table["incidents"][0]["since"] == "2025-06-17T00:00:00"
    assert "below the expected" in Path("out.html").read_text()
    assert cli("check", file, *AS_OF, "--fail-on", "never").code == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.csv"], "missing.csv"),
        (["orders.parquet", "--time", "tss"], 'Did you mean "ts"'),
        (["orders.parquet", "--time", "amount"], "holds no dates"),
        (["orders.parquet", "--text-columns", "zip"], 'no column "zip"'),
        (["orders.parquet", "--as-of", "yesterday"], "not a date"),
        (["orders.parquet", "--every", "7m"], "not a bucket size"),
        (["orders.parquet", "--timezone", "Berlin"], "time zone"),
        (["orders.parquet", "--holidays", "XX"], "XX"),
        (["orders.parquet", "--where", "1; drop table orders"], "single statement"),
        (["orders.parquet", "--where", "nope = 1"], "nope"),
        (["orders.parquet", "--every", "1m", "--history", "5y"], "50,000 buckets"),
        (["orders.parquet", "--table", "ordres"], 'Did you mean "orders"'),
        (["orders.parquet", "--store", "mysql://host/db"], "cannot be kept"),
        ([], "tidegauge.yml"),
    ],
)
def test_bad_input_is_one_message_and_exit_two(cli, file, arguments, words):
    done = cli("check", *arguments)
    assert (done.code, done.out) == (2, "")
    assert words in done.err and done.err.count("\n") == 1


def test_a_text_column_may_be_of_some_tables_only_but_not_misspelt(cli):
    Path("shop").mkdir()
    Path("shop/people.csv").write_text("id,postcode\n1,10115\n")
    Path("shop/goods.csv").write_text("id,price\n1,2\n")
    assert cli("check", "shop", "--text-columns", "Postcode").code == 0
    done = cli("check", "shop", "--text-columns", "postcod", "--store", "another")
    assert done.code == 2 and 'Did you mean "postcode"' in done.out


def test_the_python_api_prints_and_stores_nothing_for_a_frame(capsys):
    rows = lose(orders(30, 300), share=0.55)
    for frame in (rows, rows.lazy(), rows.to_pandas(), rows.to_arrow()):
        with pytest.raises(tidegauge.CheckFailedError, match="below the expected"):
            tidegauge.check(frame, as_of=NOW).raise_for_status()
    assert capsys.readouterr() == ("", "") and not list(Path().iterdir())
    with pytest.raises(tidegauge.TidegaugeError, match="no column"):
        tidegauge.check(rows, time="nope")


def test_help_imports_no_engine():
    code = "import sys, tidegauge.cli as c; c.main(['check', '--help']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--as-of" in modules
    assert not {"duckdb", "numpy", "polars", "sqlalchemy", "sqlglot"} & set(modules.split())


def test_the_demo_finds_its_faults_and_can_run_twice(cli):
    for _ in range(2):
        done = cli("demo")
        assert done.code == 0
    for story in (
        "platform = ios stopped",
        "channel = referral",
        "method = wallet",
        "No new rows",
        "duplicates",
    ):
        assert story in done.out
    assert "4 open incidents" in done.out and Path("tidegauge-demo/report.html").is_file()


def test_the_demo_overwrites_nothing_of_the_users(cli):
    Path("tidegauge-demo").mkdir()
    Path("tidegauge-demo/tidegauge.yml").write_text("source: mine")
    assert cli("demo").code == 2


def test_a_backtest_compares_settings_and_leaves_the_store_alone(cli):
    rows = damage(lose(orders(40, 300), YESTERDAY - 9 * DAY, share=0.5), email=None)
    rows.write_parquet("orders.parquet")
    check("orders.parquet")
    before = Path(".tidegauge/store.sqlite").read_bytes()
    done = cli("backtest", "orders.parquet", *AS_OF, "--try", "direction=up")
    assert done.out.splitlines()[-1] == "2 incidents would have opened, and 1 as proposed."
    pairs = cli(
        "backtest", "orders.parquet", *AS_OF, "--try", "direction=up", "--format", "json"
    ).json()
    assert [bool(one["proposed"]) for one in pairs["incidents"]] == [False, True]
    assert Path(".tidegauge/store.sqlite").read_bytes() == before


def test_a_reader_that_leaves_early_gets_no_error(tmp_path):
    orders(10, 50).write_csv(tmp_path / "orders.csv")
    command = [sys.executable, "-m", "tidegauge", "check", tmp_path / "orders.csv", "--no-store"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
