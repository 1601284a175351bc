import json
import multiprocessing
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from sqlalchemy import select

import tidegauge
from tests.alerts import fakes
from tests.tables import load
from tidegauge import TidegaugeError
from tidegauge.scheduling import Scheduler
from tidegauge.scheduling.rounds import Report, run_round
from tidegauge.store import Store, records
from tidegauge.store.schema import results, tables

CONFIG, STORE = Path("tidegauge.yml"), "store"
ROWS = pl.DataFrame({"id": [1, 2, 3]})


def configure(**settings):
    CONFIG.write_text(json.dumps({"source": "shop.duckdb"} | settings, indent=1))


def recorded(location=STORE):
    """The tables of each run."""
    query = select(results.c.run_id, tables.c.name).join(tables).order_by(results.c.run_id)
    runs = {}
    with Store(location) as store, store.reading() as connection:
        for run, name in connection.execute(query):
            runs.setdefault(run, set()).add(name)
    return list(runs.values())


class World:
    """A clock that tests set, and rounds that run in this process when they are asked about."""

    def __init__(self):
        self.now, self.launched, self.stalled = datetime(2026, 5, 1, 6, 10, tzinfo=UTC), 0, set()
        self.restart()

    def restart(self):
        self.scheduler = Scheduler(CONFIG, STORE, clock=lambda: self.now, launch=self.launch)

    def launch(self, plan, due, now):
        self.launched += 1
        return Inline(self, plan, due, now)

    def later(self, **length):
        """The runs that were recorded meanwhile."""
        before = len(recorded())
        self.now += timedelta(**length)
        for _ in range(3):
            self.scheduler.tick()
        return recorded()[before:]


class Inline:
    def __init__(self, world, plan, due, now):
        self.world, self.work, self.report = world, (plan, due, now), Report()

    def has_ended(self):
        if self.world.stalled & {schedule.text for schedule in self.work[1]}:
            return False
        self.report = run_round(*self.work, lambda report: None)
        return True


@pytest.fixture(autouse=True)
def _shop(_own_folder):
    load("shop.duckdb", orders=ROWS, raw_a=ROWS, raw_b=ROWS)


@pytest.fixture
def world(monkeypatch):
    world = World()

    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return world.now

    monkeypatch.setattr(records, "datetime", Clock)
    return world


def test_tables_run_when_due_and_together(world):
    orders = {"schedule": "0 17 * * *", "timezone": "Asia/Tokyo"}
    configure(tables={"orders": orders, "raw_*": {"schedule": "1h"}, "raw_b": {"paused": True}})
    assert world.later() == [{"orders", "raw_a"}]
    assert world.later(minutes=49) == []
    assert world.later(minutes=1) == [{"raw_a"}]
    assert world.later(hours=1) == [{"orders", "raw_a"}]
    assert world.launched == 3
    status = world.scheduler.status()
    assert [(t.name, t.next_run - world.now, t.running) for t in status.tables] == [
        ("orders", timedelta(days=1), False),
        ("raw_a", timedelta(hours=1), False),
    ]
    assert all(table.last_run for table in status.tables)


def test_the_status_does_not_lag_behind_a_round(world):
    configure(tables={"orders": {"schedule": "1h"}})
    world.scheduler.tick()
    assert [(t.name, t.running) for t in world.scheduler.status().tables] == [("orders", False)]


def test_a_pattern_finds_new_tables_and_the_unscheduled_stay_out(world):
    configure(tables={"orders": {}, "raw_*": {"schedule": "1h"}})
    assert world.later() == [{"raw_a", "raw_b"}]
    load("shop.duckdb", raw_c=ROWS)
    assert world.later(hours=1) == [{"raw_a", "raw_b", "raw_c"}]


def test_tables_of_one_name_in_two_sources_keep_their_own_schedules(world):
    load("other.duckdb", orders=ROWS)
    configure(
        source=None,
        sources={"a": "shop.duckdb", "b": "other.duckdb"},
        tables={
            "orders": {"source": "a", "schedule": "1h"},
            "ord*": {"source": "b", "schedule": "1d"},
        },
    )
    assert world.later() == [{"a.orders", "b.orders"}]
    assert world.later(hours=1) == [{"a.orders"}]


def test_no_schedule_starts_nothing(world):
    configure()
    assert world.later(days=1) == []
    assert world.launched == 0


def test_downtime_is_made_up_once_and_a_restart_repeats_nothing(world):
    configure(tables={"orders": {"schedule": "1h"}})
    world.later()
    world.restart()
    assert world.later(minutes=5) == []
    world.restart()
    assert world.later(days=3) == [{"orders"}]
    assert world.later(minutes=5) == []


def test_a_slow_round_is_not_overlapped_and_holds_up_no_other(world):
    configure(tables={"orders": {"schedule": "30 * * * *"}, "raw_a": {"schedule": "1h"}})
    world.later()
    world.stalled = {"30 * * * *"}
    assert world.later(minutes=20) == []
    assert world.later(hours=2) == [{"raw_a"}]
    assert world.launched == 3
    assert [table.running for table in world.scheduler.status().tables] == [True, False]


def test_a_table_that_errors_waits_for_its_next_time(world):
    configure(tables={"orders": {"schedule": "1h", "time": "no_such_column"}})
    world.later()
    world.later(minutes=30)
    assert world.launched == 1
    world.later(minutes=30)
    assert world.launched == 2


def test_a_source_that_is_down_is_tried_again_after_a_pause(world):
    configure(source="late.duckdb", schedule="1d")
    world.later()
    assert "late.duckdb" in world.scheduler.status().run_error
    load("late.duckdb", orders=ROWS)
    assert world.later(minutes=4) == []
    assert world.later(minutes=1) == [{"orders"}]
    assert world.scheduler.status().run_error is None


@pytest.mark.parametrize(
    "bad", ["tables: [", "", "source: shop.duckdb\nschedule: 0 25 * * *", "shedule: 1h", None]
)
def test_a_bad_config_leaves_the_old_one_running(world, bad):
    configure(tables={"orders": {"schedule": "1h"}})
    world.later()
    CONFIG.unlink() if bad is None else CONFIG.write_text(bad)
    assert world.later(hours=1) == [{"orders"}]
    assert "tidegauge.yml" in world.scheduler.status().config_error
    configure(tables={"raw_a": {"schedule": "1h"}})
    assert world.later() == [{"raw_a"}]
    status = world.scheduler.status()
    assert (status.config_error, [table.name for table in status.tables]) == (None, ["raw_a"])


def test_a_bad_schedule_at_the_start_is_refused_at_its_line():
    CONFIG.write_text("source: shop.duckdb\ntables:\n  orders:\n    schedule: often\n")
    with pytest.raises(TidegaugeError, match=r'tidegauge.yml:4: .*"often" is not a schedule'):
        Scheduler(CONFIG, STORE).start()


def test_a_thousand_tables_share_one_process(world):
    configure(tables={f"t{n}": {"schedule": f"0 {n % 5} * * *"} for n in range(1000)})
    world.stalled = {"0 0 * * *"}
    for _ in range(100):
        world.now += timedelta(minutes=1)
        world.scheduler.tick()
    assert world.launched == 1


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_idle(scheduler):
    status = scheduler.status()
    assert status.run_error is None
    return status.tables and not any(table.running for table in status.tables)


def test_stopping_ends_a_round_and_the_next_start_makes_it_up():
    configure(schedule="yearly")
    before = set(multiprocessing.active_children())
    first, second = Scheduler(CONFIG, STORE), Scheduler(CONFIG, STORE)
    first.start()
    wait_for(lambda: set(multiprocessing.active_children()) - before)
    first.stop(grace=0)
    assert set(multiprocessing.active_children()) <= before
    second.start()
    try:
        wait_for(lambda: is_idle(second))
    finally:
        second.stop()
    assert recorded()[-1] == {"orders", "raw_a", "raw_b"}


@pytest.mark.servers
def test_two_servers_on_postgres_run_each_table_once(postgres_url):
    configure(schedule="yearly")
    Store(postgres_url).close()
    schedulers = [Scheduler(CONFIG, postgres_url) for _ in range(2)]
    try:
        for scheduler in schedulers:
            scheduler.start()
        wait_for(lambda: all(map(is_idle, schedulers)))
    finally:
        for scheduler in schedulers:
            scheduler.stop()
    assert recorded(postgres_url) == [{"orders", "raw_a", "raw_b"}]
    assert all(table.last_run for one in schedulers for table in one.status().tables)


def test_alerts_go_out_once_also_for_what_a_check_by_hand_found(world):
    hook = fakes.Webhook()
    try:
        orders = {"schedule": "1h", "columns": {"id": {"values": [1, 2]}}}
        configure(tables={"orders": orders}, alerts=[hook.route])
        tidegauge.check(store=STORE)
        assert world.later() == [{"orders"}]
        assert len(hook.requests) == 1
        assert world.later(hours=1) == [{"orders"}]
        assert len(hook.requests) == 1
    finally:
        hook.close()
