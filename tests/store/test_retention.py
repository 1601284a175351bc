from pathlib import Path

import polars as pl

import tidegauge
from tests.store.helpers import broken, contents, sql
from tests.tables import DAY, NOW, found, lose, orders
from tidegauge.store import Store
from tidegauge.store.retention import prune

START = NOW - 100 * DAY
ROWS = lose(orders(days=150, rows=100).select("ts", "amount"), (START - DAY).date(), share=0.8)


def check(store, as_of, rows=ROWS, history="21d", **settings):
    rows = rows.filter(pl.col("ts") < as_of)
    options = {"table": "orders", "store": store, "as_of": as_of, "history": history}
    return tidegauge.check(rows, **options, **settings).tables[0]


def oldest(store):
    return str(sql(store, "SELECT min(bucket) FROM tidegauge_metrics")[0][0])[:10]


def test_the_next_run_is_the_same_after_pruning(cli, location):
    for days in (0, 10, 30, 50, 70):
        check(location, START + days * DAY)
    cli("store", "copy", location, "whole")
    command = "store", "prune", "--store", location
    assert "Say how much to keep" in cli(*command).err
    assert "not a length of time" in cli(*command, "--keep", "long").err
    counted = cli(*command, "--keep", "1d", "--dry-run", "--format", "json").json()
    assert contents(location) == contents("whole")
    assert cli(*command, "--keep", "1d", "--format", "json").json() == counted
    assert (counted["results"], counted["incidents"], oldest(location)) == (4, 1, "2025-04-28")
    assert sql(location, "SELECT run_id FROM tidegauge_runs") == [(5,)]
    assert "Deleted nothing" in cli(*command, "--keep", "1d").out

    later = START + 72 * DAY
    damaged = lose(ROWS, (later - DAY).date(), share=0.8)
    for history in ("21d", "60d"):
        pruned, whole = (check(store, later, damaged, history) for store in (location, "whole"))
        assert found(pruned) == found(whole) == [("volume", None, "row_count")]
        assert pruned.series[0].values.tolist() == whole.series[0].values.tolist()
        assert [incident.id for incident in pruned.open_incidents] == [2]


def test_an_open_incident_keeps_its_runs_and_its_baseline():
    halved = lose(ROWS, pl.col("ts") >= NOW - 12 * DAY, share=0.8)
    for days in (60, 40, 20, 10, 5, 0):
        table = check("store", NOW - days * DAY, halved)
    (incident,) = table.open_incidents
    with Store("store") as store:
        prune(store, table.as_of, "default")
    assert sql("store", "SELECT incident_id FROM tidegauge_incidents") == [(incident.id,)]
    assert sql("store", "SELECT run_id FROM tidegauge_results") == [(3,), (4,), (5,), (6,)]
    assert "2025-04-25" < oldest("store") <= f"{incident.since - 35 * DAY:%Y-%m-%d}"


def test_what_people_did_stays_and_so_does_an_incident_whose_end_is_untold(cli, hook):
    monitor = "monitor", "--store", "store", "--webhook", hook.url
    cli(*monitor, *broken())
    cli("incidents", "mute", 1, "--until", "2025-06-19", "--store", "store")
    cli("check", *broken(NOW + 2 * DAY), "--store", "store")
    for incidents in (1, 0):
        cli("store", "prune", "--keep", "1d", "--store", "store")
        assert sql("store", "SELECT count(*) FROM incidents") == [(incidents,)]
        cli(*monitor, *broken(NOW + 2 * DAY))
    assert len(hook.accepted) == 2
    assert "mute" in cli("incidents", "history", "--store", "store").out.lower()


def test_the_configs_retention_reaches_only_its_own_tables():
    for days in (0, 30, 60):
        check("store", START + days * DAY)
        check("store", START + days * DAY, environment="prod", config={"retention": "10d"})
    kept = "SELECT environment, count(*) FROM tidegauge_results GROUP BY 1 ORDER BY 1"
    assert sql("store", kept) == [("default", 3), ("prod", 2)]


def test_prune_takes_the_configs_retention_and_environment(cli):
    for environment in ("default", "prod") * 2:
        check(".tidegauge", NOW, environment=environment)
    Path("tidegauge.yml").write_text("environment: prod\nretention: 30d")
    assert "Deleted 1 result" in cli("store", "prune").out
