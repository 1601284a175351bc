"""Whatever befalls a run, the store opens whole and the next run loses no incident or alert."""

import gzip
import os
import random
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC
from itertools import count
from pathlib import Path

import polars as pl
import pytest

from tests.alerts.fakes import Webhook
from tests.engines.helpers import Warehouse
from tests.faults.story import DAYS, ROWS, assert_all_is_right, monitor, told
from tests.store.helpers import sql
from tests.tables import DAY
from tidegauge.engines import database

KILLS = int(os.environ.get("TIDEGAUGE_KILLS", 20))


def test_kills_at_random_moments(forks, location):
    chance, kills, wanted = random.Random(0), 0, KILLS if location == "store" else KILLS // 2
    for story in count():
        store = f"{location}{'?schema=s' * (location != 'store')}{story}"
        with closing(Webhook()) as hook:
            lasts = forks.run(*monitor(DAYS[0], f"timing{story}", hook)).cpu
            hook.requests.clear()
            for day in DAYS:
                command = monitor(day, store, hook)
                # Each kill is later than the last, so it meets what that one left behind.
                for share in sorted(chance.random() for _ in range(3)):
                    ended = forks.run(*command, die_after=lasts * share)
                    assert ended.code in (0, -signal.SIGPROF), ended.output
                    kills += ended.code != 0
                ended = forks.run(*command)
                assert ended.code == 0, ended.output
                assert_all_is_right(day, store, hook)
                if kills >= wanted:
                    return


def test_a_disk_that_fills(forks, hook):
    """No file may grow past a size, which rises until the run gets through."""
    for day in DAYS[:2]:
        command, size = monitor(day, "store", hook), 0
        while (ended := forks.run(*command, largest_file=size)).code:
            assert (ended.code, "cannot be used" in ended.output) == (2, True), ended.output
            size += 30_000
        assert size
        assert_all_is_right(day, "store", hook)
    assert Path("store/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check orders.csv.gz --no-store", "TMPDIR"),
        ("check titled.csv --no-store", "TMPDIR"),
        ("detect orders.csv --value amount", "TMPDIR"),
        ("check orders.csv --no-store --report kept.html", "Cannot write kept.html"),
    ],
)
def test_a_full_disk_is_named_and_spoils_no_earlier_output(forks, command, message):
    Path("orders.csv").write_text(text := ROWS.write_csv())
    Path("orders.csv.gz").write_bytes(gzip.compress(text.encode()))
    Path("titled.csv").write_text(f"Orders\n\n{text}")
    Path("kept.html").write_text("kept")
    ended = forks.run(*command.split(), largest_file=1000)
    assert (ended.code, message in ended.output) == (2, True), ended.output
    assert Path("kept.html").read_text() == "kept"


def test_eight_at_once(forks, location, hook):
    for day in DAYS[:2]:
        ended = forks.run(*monitor(day, location, hook), copies=8)
        assert ended.codes == [0] * 8, ended.output
        assert_all_is_right(day, location, hook)
    assert len(hook.requests) == 2


# Queries that read `amount` wait for whoever holds the lock.
GATE = """
CREATE FUNCTION gate() RETURNS int STABLE LANGUAGE sql
    AS 'SELECT 0 FROM pg_advisory_xact_lock_shared(1)';
CREATE OR REPLACE VIEW orders AS SELECT ts, amount + gate() AS amount FROM raw
"""


@pytest.mark.servers
def test_a_database_dropped_in_the_middle_of_a_scan(
    cli, hook, postgres_server, postgres_url, monkeypatch
):
    import psycopg

    monkeypatch.setattr(database, "RETRY_WAITS", (0, 0))
    name = postgres_url.rpartition("/")[2]

    def load(day):
        Warehouse("postgres", postgres_url).load(raw=ROWS.filter(pl.col("ts") < day))
        with psycopg.connect(postgres_url) as connection:
            connection.execute(GATE)

    def run(day):
        return cli("monitor", postgres_url, "--table", "orders", *monitor(day, "store", hook)[2:])

    load(DAYS[0])
    assert run(DAYS[0]).code == 0
    with (
        psycopg.connect(postgres_server, autocommit=True) as admin,
        ThreadPoolExecutor() as pool,
        closing(psycopg.connect(postgres_url)) as keeper,
    ):
        keeper.execute("SELECT pg_advisory_lock(1)")
        running = pool.submit(run, DAYS[1])
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = %s"
        while not admin.execute(waiting, [name]).fetchall():
            assert not running.done(), running.result()
            time.sleep(0.02)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        assert running.result().code == 2
        admin.execute(f"CREATE DATABASE {name}")
    assert_all_is_right(DAYS[0], "store", hook)
    load(DAYS[1])
    assert run(DAYS[1]).code == 0
    assert_all_is_right(DAYS[1], "store", hook)
    assert [type for type, id in told(hook) if not id] == ["incident.opened", "incident.resolved"]


@pytest.fixture
def by_the_clock(cli, hook, monkeypatch):
    """Monitors a morning's table with no --as-of, on a clock that is off by some days."""

    def run(day, off=0):
        command = [part for part in monitor(day, "store", hook) if part != day.isoformat()]
        command.remove("--as-of")
        monkeypatch.setattr(time, "time", (day + off * DAY).replace(tzinfo=UTC).timestamp)
        done = cli(*command)
        assert done.code == 0, done.err
        return done.out

    return run


@pytest.mark.parametrize("off", [-0.1, -3, -20_000])
def test_a_clock_set_back_changes_nothing(by_the_clock, hook, off):
    by_the_clock(DAYS[0])
    assert "The clock is behind" in by_the_clock(DAYS[0], off)
    assert_all_is_right(DAYS[0], "store", hook)
    by_the_clock(DAYS[1])
    assert_all_is_right(DAYS[1], "store", hook)


@pytest.mark.parametrize("off", [2, 900])
def test_a_clock_that_was_ahead_does_not_silence_later_runs(by_the_clock, hook, off):
    by_the_clock(DAYS[0])
    by_the_clock(DAYS[0], off)
    by_the_clock(DAYS[1])
    opened = "SELECT incident_id, kind FROM tidegauge_incidents WHERE state = 'open'"
    assert sql("store", opened) == []
    by_the_clock(DAYS[2])
    ((id, kind),) = sql("store", opened)
    assert (kind, told(hook)[-1]) == ("volume", ("incident.opened", id))


def test_a_store_damaged_anywhere_is_reported_and_left_untouched(cli, hook):
    cli(*monitor(DAYS[0], "store", hook))
    whole = (file := Path("store/store.sqlite")).read_bytes()
    with closing(sqlite3.connect(file)) as store:
        roots = dict(store.execute("SELECT name, rootpage FROM sqlite_master WHERE rootpage"))
    damaged = [whole[: len(whole) // 2]] + [
        whole[: (roots[name] - 1) * 4096] + b"\xff" * 4096 + whole[roots[name] * 4096 :]
        for name in ("buckets", "incidents", "alert_outbox", "results")
    ]
    for content in damaged:
        file.write_bytes(content)
        done = cli(*monitor(DAYS[1], "store", hook))
        assert (done.code, "left untouched" in done.err) == (2, True), done
        assert file.read_bytes() == content
