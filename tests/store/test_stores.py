"""What holds for a store in SQLite and in PostgreSQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.servers import PASSWORD
from tests.store.helpers import at_once, broken, contents, kill_while_locked, sql
from tests.tables import DAY, NOW
from tidegauge.store import Store, StoreError


def test_a_fault_from_check_to_report(cli, location, hook):
    place = "--store", location
    assert cli("check", *broken(), *place, "--dry-run").code == 0
    assert "There is no store" in cli("incidents", *place).err
    assert not Store.exists(location)
    for _ in range(2):
        assert cli("monitor", *broken(), *place, "--webhook", hook.url).code == 0
    assert len(hook.accepted) == 1
    for deed in (["mute", 1, "--until", "2d"], ["undo"], ["resolve", 1], ["undo"], ["show", 1]):
        assert (done := cli("incidents", *deed, *place)).code == 0, done.err
    assert cli("monitor", *broken(NOW + 2 * DAY), *place, "--webhook", hook.url).code == 0
    assert len(hook.accepted) == 2
    assert sql(location, "SELECT incident_id, state FROM tidegauge_incidents") == [(1, "resolved")]
    assert cli("report", *place).code == 0
    assert "orders" in next(Path().glob("**/*.html")).read_text()
    info = cli("store", "info", *place, "--format", "json")
    assert (info.json()["runs"], info.json()["open_incidents"]) == (3, 0)
    assert PASSWORD not in info.out


def test_monitors_that_start_together_make_one_store_and_one_alert(location, hook):
    count = 3 if location == "store" else 8
    arguments = "monitor", *broken(), "--store", location, "--webhook", hook.url
    statuses, output = at_once(count, *arguments)
    assert statuses == str([0] * count), output
    assert len(hook.accepted) == 1
    assert sql(location, "SELECT status FROM tidegauge_results") == [("fail",)] * count
    assert sql(location, "SELECT count(*) FROM tidegauge_incidents") == [(1,)]
    values = "SELECT count(*), count(DISTINCT bucket) FROM tidegauge_metrics"
    assert sql(location, f"{values} WHERE metric = 'row_count' AND segment_column IS NULL") == [
        (28, 28)
    ]


def test_a_killed_run_leaves_no_lock_and_no_half_of_its_work(cli, location, hook):
    cli("check", *broken(), "--store", location)
    kill_while_locked(location)
    assert cli("monitor", *broken(), "--store", location, "--webhook", hook.url).code == 0
    assert sql(location, "SELECT count(*) FROM tidegauge_results") == [(2,)]


def test_a_copy_holds_everything_and_goes_on_counting(cli, location, hook):
    cli("monitor", *broken(), "--store", "old", "--webhook", hook.url)
    cli("incidents", "mute", 1, "--until", "2d", "--store", "old")
    with closing(sqlite3.connect("old/store.sqlite")) as old, old:
        old.execute("UPDATE sqlite_sequence SET seq = 40 WHERE name = 'runs'")
    assert cli("store", "copy", "old", location).code == 0
    assert cli("store", "copy", location, "back").code == 0
    assert contents(location) == contents("old") == contents("back")
    assert "not empty" in cli("store", "copy", "old", location).err
    for place in (location, "back"):
        assert cli("monitor", *broken(), "--store", place, "--webhook", hook.url).code == 0
        assert cli("incidents", "resolve", 1, "--store", place).code == 0
        assert sql(place, "SELECT run_id FROM tidegauge_runs ORDER BY 1") == [(1,), (41,)]
    assert len(hook.accepted) == 1


def test_what_is_no_store_is_left_alone(cli):
    Path("notes.db").write_text("Not a database at all. " * 20)
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.execute("CREATE TABLE orders (id)")
    before = [Path(name).read_bytes() for name in ("notes.db", "shop.db")]
    for place, cause in {
        "notes.db": "left untouched",
        "shop.db": "holds other tables",
        "notes.db/below": "cannot be used",
        f"mysql://me:{PASSWORD}@127.0.0.1/shop": "cannot be kept in mysql",
        f"s3://me:{PASSWORD}@lake/store": "Credentials come from the environment",
        f"az://lake/store?sig={PASSWORD}": "Credentials come from the environment",
    }.items():
        refused = cli("check", *broken(), "--store", place)
        assert (refused.code, cause in refused.err, PASSWORD in refused.err) == (2, True, False)
    assert [Path(name).read_bytes() for name in ("notes.db", "shop.db")] == before


@pytest.mark.servers
def test_it_keeps_to_its_schema_and_needs_no_grant_beyond_it(cli, postgres_url):
    import psycopg

    role = postgres_url.rpartition("/")[2]
    url = postgres_url.replace("tester", role)
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE TABLE runs (mine int); CREATE USER {role} PASSWORD '{PASSWORD}'")
        assert "permission denied" in cli("check", *broken(), "--store", url).err
        admin.execute(f"CREATE SCHEMA team AUTHORIZATION {role}")
        assert cli("check", *broken(), "--store", f"{url}?schema=team").code == 1
        Store(postgres_url).close()
        assert "permission denied" in cli("incidents", "--store", url).err
        homes = admin.execute("SELECT schemaname FROM pg_tables WHERE tablename = 'runs'")
        assert sorted(homes) == [("public",), ("team",), ("tidegauge",)]
        assert admin.execute("SELECT status FROM team.tidegauge_runs").fetchall() == [("fail",)]
    refused = cli("check", *broken(), "--store", f"{postgres_url}?schema=public")
    assert "holds other tables" in refused.err


@pytest.mark.servers
def test_no_message_holds_the_password(cli, postgres_url):
    bare = postgres_url.replace(f":{PASSWORD}", "")
    for url in (
        *(
            postgres_url.replace(PASSWORD, f"wrong{sign}hush")
            for sign in ("-", "%40", "@", "/", "#")
        ),
        f"{bare}?password=wrong-hush",
        f"{bare}?password=wrong-hush&no_such_option=1",
    ):
        refused = cli("store", "info", "--store", url)
        assert (refused.code, "hush" in refused.err) == (2, False), refused.err


@pytest.mark.servers
def test_work_whose_lock_was_lost_cannot_commit(postgres_url):
    import psycopg

    with Store(postgres_url) as store, psycopg.connect(postgres_url) as admin:
        with store.lock("orders"):
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND application_name = 'tidegauge'"
            )
            for _ in range(2):
                with pytest.raises(StoreError, match="connection"), store.transaction():
                    pass
        with store.lock("orders"), store.transaction() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM runs").scalar() == 0
