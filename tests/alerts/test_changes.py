"""`monitor` while its config, sources and folders change from run to run."""

import shutil
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from tests.tables import NOW, lose, orders
from tidegauge.api import open_store
from tidegauge.store import browse

GOOD = orders(days=20, rows=200, until=NOW).select("ts", "amount")
BAD = lose(GOOD, share=0.7)


def write(**files):
    for name, rows in files.items():
        (file := Path(f"{name.replace('_', '/')}.parquet")).parent.mkdir(exist_ok=True)
        rows.write_parquet(file)


@pytest.fixture
def monitor(cli, hook, monkeypatch):
    """Runs it a minute later each time. Gives what was sent, such as `opened orders`."""
    monkeypatch.setattr("tidegauge.monitoring._TEMPORARY_DISKS", ())
    minutes = count()

    def run(text=None, *flags, config="tidegauge.yml", code=0):
        if text:
            Path(config).write_text(text)
        before, at = len(hook.accepted), NOW + timedelta(minutes=next(minutes))
        done = cli("monitor", "--config", config, "--as-of", at, "--webhook", hook.url, *flags)
        assert done.code == code, done.out + done.err
        sent = hook.accepted[before:]
        return sorted(f"{b['type'].removeprefix('incident.')} {b['data']['table']}" for b in sent)

    return run


def reported():
    """The tables that the report and the overview show."""

    with open_store() as store, store.reading() as connection:
        return sorted(table.name for table in browse.list_tables(connection, "default"))


@pytest.mark.parametrize("tables", ["[b]", "{b: {}, a: {paused: true}}"])
def test_a_table_that_leaves_the_config_is_closed_and_can_come_back(cli, monitor, hook, tables):
    write(a=BAD, b=GOOD)
    assert monitor("source: .") == ["opened a"]
    assert monitor(None, "--table", "b") == []
    assert monitor(f"source: .\ntables: {tables}") == ["resolved a"]
    assert hook.accepted[-1]["data"]["resolution"] == "no longer checked"
    assert (reported(), cli("incidents", "--format", "json").json()) == (["b"], [])
    assert (monitor("source: ."), reported()) == (["opened a"], ["a", "b"])


def test_a_pause_accepts_no_schema_change(monitor):
    write(a=GOOD, b=GOOD)
    monitor("source: .")
    write(a=GOOD.drop("amount"))
    told = [monitor(f"source: .\ntables: {names}") for names in ("[a, b]", "[b]", "[a, b]")]
    assert told == [["opened a"], ["resolved a"], ["opened a"]]


def test_a_paused_table_may_have_runs_of_its_own(monitor):
    write(a=BAD, b=GOOD)
    monitor("source: .\ntables: {b: {}, a: {paused: true}}")
    assert [monitor(None, "--table", "a"), monitor(), monitor()] == [["opened a"], [], []]


def test_configs_that_share_a_store_keep_each_others_tables(monitor):
    write(a=BAD, b=GOOD, c=GOOD)
    assert monitor("source: .\ntables: [a, b]") == ["opened a"]
    assert monitor("source: .\ntables: [c]") == []  # Another container's, at the same path.
    assert monitor("source: .", config="all.yml") == []
    assert monitor("source: .\ntables: [b]") == []
    assert monitor("source: .\ntables: [b]", config="all.yml") == ["resolved a"]


def test_a_source_that_is_down_keeps_its_tables_and_one_that_is_removed_does_not(monitor):
    write(a=BAD, b=GOOD)
    assert monitor("sources: {x: a.parquet, y: b.parquet}\ntables: [a, b]") == ["opened a"]
    Path("a.parquet").unlink()
    assert monitor(code=2) == ["opened x"]
    assert monitor("sources: {y: b.parquet}") == ["resolved a", "resolved x"]


def test_the_alert_about_a_mistyped_source_ends_when_it_is_mended(monitor):
    write(a=GOOD)
    assert monitor("source: e.parquet", code=2) == ["opened e.parquet"]
    assert [monitor("source: a.parquet"), monitor()] == [["resolved a.parquet"], []]


def test_tables_of_one_name_in_two_sources_stay_apart(cli, monitor):
    write(eu_orders=BAD, us_orders=GOOD)
    sources = "sources: {eu: eu, us: us}"
    assert [monitor(sources), monitor()] == [["opened eu.orders"], []]
    assert monitor(None, "--table", "eu.orders") == []
    Path("us").rename("away")
    assert monitor(code=2) == ["opened us"]
    Path("away").rename("us")
    rule = "\ntables: {'*': {}, us.orders: {columns: {amount: {range: {max: -1}}}}}"
    assert monitor(sources + rule) == ["opened us.orders", "resolved us"]
    assert reported() == ["eu.orders", "us.orders"]


def test_a_table_keeps_its_name_when_a_second_source_has_it_too(cli, monitor):
    write(eu_orders=BAD, us_orders=GOOD)
    told = [monitor("sources: {eu: eu}"), monitor("sources: {eu: eu, us: us}"), monitor()]
    assert (told, reported()) == ([["opened orders"], [], []], ["orders", "us.orders"])
    write(eu_other=GOOD)
    Path("eu/orders.parquet").unlink()
    assert "opened orders" in monitor()


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_folder_moves_with_its_store(cli, monitor, monkeypatch, tmp_path, carry):
    write(old_a=BAD, old_b=GOOD)
    monkeypatch.chdir("old")
    assert monitor("source: .") == ["opened a"]
    monkeypatch.chdir(carry(tmp_path / "old", tmp_path / "new"))
    assert (monitor(), reported()) == ([], ["a", "b"])
    assert monitor("source: .\ntables: [b]") == ["resolved a"]


@pytest.mark.parametrize("ran_first", [False, True])
def test_a_source_moves_alone(cli, monitor, ran_first):
    write(old_a=BAD)
    monitor("source: old")
    (source,) = cli("store", "--format", "json").json()["sources"]
    Path("old").rename("new")
    if ran_first:
        assert monitor("source: new") == ["opened a"]
    assert source in cli("store", "move", "old", "new").err
    assert cli("store", "move", source, "new").code == 0
    assert monitor("source: new") == ["resolved a"] * ran_first
    assert [one["id"] for one in cli("incidents", "--format", "json").json()] == [1]


def test_retiring_by_hand(cli, monitor):
    write(old_a=BAD, new_a=GOOD)
    assert [monitor("source: old"), monitor("source: new")] == [["opened a"], []]
    refused = cli("store", "retire", "a")
    assert (refused.code, f"--source {Path('old').resolve()}" in refused.err) == (2, True)
    assert cli("store", "retire", "a", "--source", Path("old").resolve()).code == 0
    assert (monitor(), reported()) == (["resolved a"], ["a"])


def test_a_repeat_is_told_once_its_cause_is_no_longer_watched(monitor):
    write(a=BAD, b=BAD)
    assert monitor("source: .\ntables: {a: {}, b: {upstream: a}}") == ["opened a"]
    assert monitor("source: .\ntables: {b: {upstream: a}}") == ["opened b", "resolved a"]


def test_commands_keep_to_the_environment_of_their_config(cli, monitor):
    write(live=BAD, trial=BAD)
    monitor("source: live.parquet", config="live.yml")
    monitor("source: trial.parquet\nenvironment: staging")
    cli("report", "r.html")
    assert [f">{name}<" in Path("r.html").read_text() for name in ("trial", "live")] == [
        True,
        False,
    ]
    cli("incidents", "resolve", "--all")
    left = cli("incidents", "--config", "live.yml", "--format", "json").json()
    assert [incident["table"] for incident in left] == ["live"]


def test_a_report_replaces_a_report_and_never_data(cli, monitor):
    write(a=GOOD)
    monitor("source: .")
    assert [cli("report", name).code for name in ("page", "page", "a.parquet")] == [0, 0, 2]
    assert cli("check", "--as-of", NOW, "--report", "a.parquet").code == 2
    assert Path("a.parquet").read_bytes().startswith(b"PAR1")
