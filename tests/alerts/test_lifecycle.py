"""What people say about incidents, and what it does to the next run."""

from datetime import datetime

import polars as pl
import pytest

from tests.tables import DAY, NOW, YESTERDAY, check, damage, filled, found, lose, times
from tidegauge import TidegaugeError, lifecycle
from tidegauge.store import Store

TODAY, DAYS = NOW.date(), 30


@pytest.fixture
def store():
    with Store("store") as store:
        yield store


def volumes(count):
    """Orders until 12 days from now. `count` gives a day's rows where they are not the usual."""
    usual = lambda day: 500 + day.toordinal() * 7 % 13  # noqa: E731
    return filled(times(DAYS + 12, lambda day: count(day) or usual(day), NOW + 12 * DAY)).drop(
        "platform"
    )


def run(rows, days=0, **settings):
    at = NOW + days * DAY
    return check(rows.filter(pl.col("ts") < at), at, table="orders", store="store", **settings)


def only(table):
    (incident,) = table.open_incidents
    return incident.id


@pytest.mark.parametrize(("undone", "flagged"), [(False, False), (True, True)])
def test_a_false_alarm_quiets_its_like_and_hides_no_larger_fault(store, undone, flagged):
    rows = volumes({YESTERDAY: 350, TODAY + 3 * DAY: 355, TODAY + 6 * DAY: 80}.get)
    id = only(run(rows))
    lifecycle.feedback(store, id, "false_alarm")
    if undone:
        lifecycle.undo(store)
    assert run(rows).status == ("fail" if flagged else "pass")
    assert bool(run(rows, 4).open_incidents) == flagged
    assert ("volume", None, "row_count") in found(run(rows, 7))


@pytest.mark.parametrize("said", ["real", "undone"])
def test_a_real_fault_stays_out_of_the_baseline_while_it_lasts(store, said):
    rows = volumes(lambda day: 900 if day >= YESTERDAY else None)
    lifecycle.feedback(store, only(run(rows)), "real")
    if said == "undone":
        lifecycle.undo(store)
    *_, table = (run(rows, day) for day in (6, 12))
    counts = next(series for series in table.series if series.key == (None, "row_count", None))
    assert counts.expected[-1] == pytest.approx(505 if said == "real" else 900, rel=0.1)
    assert lifecycle.show(store, 1).state == ("open" if said == "real" else "resolved")


def test_a_real_fault_still_recovers(store):
    rows = volumes({YESTERDAY: 100, TODAY: 100}.get)
    lifecycle.feedback(store, only(run(rows)), "real")
    assert [incident.resolution for incident in run(rows, 4).incidents] == ["recovered"]


@pytest.mark.parametrize("how", ["accept", "reset"])
def test_a_new_level_becomes_the_baseline(store, how):
    count = lambda day: 60 if day == TODAY + 10 * DAY else 250 if day >= YESTERDAY else None  # noqa: E731
    rows = volumes(count)
    id = only(run(rows))
    if how == "reset":
        lifecycle.reset(store, "orders", YESTERDAY)
    else:
        lifecycle.accept(store, id)
    assert run(rows, 1).incidents == []
    assert run(rows, 11).findings[0].expected == pytest.approx(250, rel=0.1)


def test_accepting_a_level_leaves_other_columns_watched_and_can_be_undone(store):
    rows = damage(volumes(lambda day: 250 if day >= YESTERDAY else None), TODAY, email=None)
    lifecycle.accept(store, id := only(run(rows)))
    assert found(run(rows, 1)) == [("column", "email", "null_rate")]
    lifecycle.undo(store)
    assert only(run(rows, 2)) == id


@pytest.mark.parametrize(("verdict", "status"), [("new_normal", "pass"), ("false_alarm", "fail")])
def test_a_vanished_value_follows_feedback(store, verdict, status):
    gone = pl.col("ts").dt.date().is_in([YESTERDAY, TODAY + DAY])
    rows = lose(volumes(lambda day: None), gone, where=pl.col("region") == "north")
    lifecycle.feedback(store, only(run(rows)), verdict)
    assert [run(rows, day).status for day in (0, 2)] == ["pass", status]


def test_a_schema_change_is_accepted_and_the_acceptance_undone_after_a_run(store):
    rows = volumes(lambda day: None)
    run(rows)
    id = only(run(narrow := rows.drop("region")))
    lifecycle.accept(store, id, note="dropped on purpose")
    assert run(narrow).status == "pass"
    lifecycle.undo(store)
    assert only(run(narrow)) == id


def test_accepting_a_snapshot_can_be_undone_after_a_run(store):
    rows = volumes(lambda day: None).drop("ts")
    snapshot = lambda size, day: check(rows[:size], NOW + day * DAY, table="dim", store="store")  # noqa: E731
    snapshot(4000, 0)
    lifecycle.accept(store, id := only(snapshot(1000, 1)))
    assert not snapshot(1000, 2).open_incidents
    lifecycle.undo(store)
    assert only(snapshot(1000, 3)) == id


def test_a_missed_fault_leaves_the_baseline(store):
    rows = volumes(lambda day: 465 if YESTERDAY - 3 * DAY <= day <= YESTERDAY else None)

    def expected():
        table = run(rows, 1, method="zscore", window=8, threshold=9)
        return next(s for s in table.series if s.key == (None, "row_count", None)).expected[-1]

    tainted = expected()
    lifecycle.missed(store, "orders", YESTERDAY - 3 * DAY, until=YESTERDAY)
    assert tainted < 490 < 500 <= expected()
    lifecycle.undo(store)
    assert expected() == tainted


def test_a_stale_table_cannot_be_accepted_and_a_false_alarm_does_not_flap(store):
    rows = volumes(lambda day: None).filter(pl.col("ts") < NOW - 3 * DAY)
    id = only(run(rows))
    with pytest.raises(TidegaugeError, match="change that check"):
        lifecycle.accept(store, id)
    lifecycle.feedback(store, id, "false_alarm")
    assert only(run(rows, 1)) == id
    assert lifecycle.show(store, id).acknowledged_at


def test_a_later_verdict_replaces_an_earlier_one(scene):
    incident = scene.open()
    scene.check()
    lifecycle.feedback(scene.store, incident.id, "false_alarm")
    lifecycle.feedback(scene.store, incident.id, "real")
    assert lifecycle.show(scene.store, incident.id).state == "open"
    assert lifecycle.review(scene.store).verdicts == {incident.id: "real"}


def test_resolving_a_root_resolves_its_repeats(scene):
    root = scene.open("raw")
    scene.check()
    repeat = scene.open("daily", caused_by=root.id)
    scene.check()
    lifecycle.resolve(scene.store, root.id)
    assert lifecycle.show(scene.store, repeat.id).state == "resolved"


def test_a_review_gives_precision_recall_and_the_noisiest(scene, cli):
    scene.open("long_ago")
    scene.check()
    scene.now += 8 * DAY
    for table in ("noisy", "noisy", "noisy", "orders", "unjudged"):
        scene.open(table)
    scene.check()
    place = "--store", "store"
    cli("incidents", "feedback", "false-alarm", "--table", "noisy", *place)
    cli("incidents", "feedback", "real", "--table", "orders", *place)
    cli("incidents", "missed", "orders", "--on", "2025-06-20", "--note", "wrong prices", *place)
    review = cli("incidents", "review", "--format", "json", *place).json()
    assert (len(review["incidents"]), review["precision"], review["recall"]) == (5, 0.25, 0.5)
    text = cli("incidents", "review", *place).out
    assert "noisy, row_count: 3 incidents, 3 false alarms" in text
    assert "Precision: 25%, from feedback on 4 of 5." in text


def test_accepting_in_bulk_is_one_action(scene, cli):
    for table, kind in (("a", "schema"), ("b", "schema"), ("c", "freshness")):
        scene.open(table, kind=kind)
    scene.check()

    def still_open():
        listed = cli("incidents", "--store", "store", "--format", "json").json()
        return sorted(incident["table"] for incident in listed)

    assert "undo 1" in cli("incidents", "accept", "--all", "--store", "store").out
    assert still_open() == ["c"]
    cli("incidents", "undo", 1, "--store", "store")
    assert still_open() == ["a", "b", "c"]


def test_show_tells_who_was_told_and_what_was_done(scene, cli):
    scene.open()
    scene.monitor()
    cli(
        "incidents",
        "mute",
        1,
        "--until",
        "2025-07-01",
        "--note",
        "\x1b[2Jon it",
        "--store",
        "store",
    )
    shown = cli("incidents", "show", 1, "--store", "store").out
    for part in ("muted until 1 Jul 2025", "webhook: opened, sent", r'"\x1b[2Jon it"'):
        assert part in shown


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("show 9", "no incident 9"),
        ("show 99999999999999999999", "no incident 9"),
        ("resolve 1 9", "no incident 9"),
        ("resolve", "--all"),
        ("resolve 1 --all", "either"),
        ("resolve --table ordrs", 'Did you mean "orders"'),
        ("mute 1 --until soon", "not a date"),
        ("mute 1 --until 2020-01-01", "before the last run"),
        ("feedback real 1 --since 2025-06-01", "Only a new normal"),
        ("reset orders --since 2999-01-01", "after the last run"),
        ("missed orders --on 2025-06-10 --until 2025-06-01", "Swap them"),
        ("missed orders --on 2025-06-10 --column x", 'No column "x"'),
        ("list --environment prod", 'no environment "prod"'),
        ("undo", "nothing to undo"),
        ("review --days 0", "1 to 36,500"),
    ],
)
def test_a_mistake_names_its_cause_and_changes_nothing(scene, cli, arguments, problem):
    scene.open(since=datetime(2025, 6, 17))
    scene.check()
    result = cli("incidents", *arguments.split(), "--store", "store")
    assert (result.code, lifecycle.history(scene.store)) == (2, [])
    assert problem in result.err
    assert lifecycle.show(scene.store, 1).state == "open"
