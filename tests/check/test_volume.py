import calendar
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from tests.tables import DAY, NOW, YESTERDAY, check, filled, found, lose, on, orders, times


def counts(usual=1000, **_):
    rng = np.random.default_rng(3)
    return lambda day: round(usual * rng.uniform(0.97, 1.03))


def test_a_steady_table_passes():
    table = check(orders())
    assert (table.status, table.score, table.time, table.every) == ("pass", 100, "ts", "day")
    assert table.findings == table.incidents == []


def test_a_half_loaded_day_is_one_finding_that_reads_plainly():
    table = check(filled(times(rows=lambda day: 450 if day == YESTERDAY else 990)))
    (finding,), (incident,) = table.findings, table.incidents
    assert finding.message == "450 rows on Tue 17 Jun, 55% below the expected 990"
    assert (finding.kind, finding.column, finding.bucket) == ("volume", None, datetime(2025, 6, 17))
    assert (finding.strength, finding.shape, table.status) == ("high", "drop", "fail")
    assert (incident.state, incident.segments) == ("open", [])


def test_an_earlier_outage_does_not_lower_the_baseline():
    usual = counts()
    low = {YESTERDAY, *(date(2025, 6, day) for day in range(9, 13))}
    (finding,) = check(times(rows=lambda day: 200 if day in low else usual(day))).findings
    assert finding.observed == 200
    assert finding.expected == pytest.approx(1000, rel=0.05)


def month_ends(until, **special):
    usual = counts(200)

    def rows(day):
        is_end = day.day == calendar.monthrange(day.year, day.month)[1]
        return (
            special.get(f"{day:%b%d}")
            if f"{day:%b%d}" in special and day.year == 2025
            else usual(day) * (5 if is_end else 1)
        )

    return times(420, rows, until)


@pytest.mark.parametrize("morning", ["2025-03-01", "2025-05-01", "2025-06-01"])
def test_month_end_is_learned(morning):
    now = datetime.fromisoformat(f"{morning}T09:00")
    assert check(month_ends(now), now).status == "pass"


@pytest.mark.parametrize(
    ("morning", "special"), [("2025-05-15", {"May14": 1000}), ("2025-06-01", {"May31": 200})]
)
def test_a_month_end_out_of_place_is_flagged(morning, special):
    now = datetime.fromisoformat(f"{morning}T09:00")
    assert found(check(month_ends(now, **special), now)) == [("volume", None, "row_count")]


def test_a_slow_decay_is_found_within_three_weeks():
    usual, start = counts(10_000), YESTERDAY - 21 * DAY
    table = check(times(60, lambda day: round(usual(day) * 0.99 ** max(0, (day - start).days))))
    (incident,) = table.open_incidents
    assert (incident.lead.kind, incident.lead.shape) == ("volume", "drift")


def test_a_lasting_loss_stays_open_after_the_detector_adapts():
    table = check(lose(orders(), pl.col("ts") >= datetime(2025, 6, 5), share=0.9))
    (incident,) = table.incidents
    assert (incident.state, incident.since, table.status) == ("open", datetime(2025, 6, 5), "fail")


def test_a_doubled_load_is_one_incident_led_by_its_duplicates():
    rows = orders()
    (incident,) = check(pl.concat([rows, rows.filter(on(YESTERDAY))])).incidents
    assert (incident.lead.metric, incident.lead.observed) == ("duplicate_rate", 1)
    assert "row_count" in {finding.metric for finding in incident.findings}


def test_one_row_more_than_a_constant_is_quiet_and_tenfold_is_not():
    def status(last):
        return check(times(rows=lambda day: last if day == YESTERDAY else 100)).status

    assert (status(101), status(1000)) == ("pass", "fail")


def test_a_sparse_table_may_have_an_empty_day():
    rng = np.random.default_rng(5)
    rows = filled(times(rows=lambda day: 0 if day >= YESTERDAY else int(rng.poisson(1.5))))
    assert check(rows).status == "pass"


def test_short_history_is_learning_but_fixed_rules_run():
    table = check(orders(days=3))
    assert (table.status, table.findings) == ("learning", [])
    reason = next(e.reason for e in table.evaluations if e.metric == "row_count")
    assert reason == "has 2 earlier buckets of the 7 that it needs"
    assert found(check(orders(days=3), row_count={"min": 5000})) == [("rule", None, "row_count")]


def test_gross_faults_show_from_seven_buckets_or_from_min_history():
    assert check(lose(orders(days=8), share=0.8)).status == "fail"
    assert check(lose(orders(days=4), share=0.8)).status == "learning"
    assert check(lose(orders(days=4), share=0.8), min_history=3).status == "fail"


def test_an_event_excuses_a_rush_but_not_an_outage():
    events = [{"name": "sale", "from": YESTERDAY, "to": YESTERDAY}]
    usual = counts()
    rush = times(rows=lambda day: 4000 if day == YESTERDAY else usual(day))
    assert (check(rush).status, check(rush, events=events).status) == ("fail", "pass")
    assert check(rush, events=[events[0] | {"tables": "other"}]).status == "fail"
    assert check(lose(times()), events=events).status == "fail"


def test_controls_narrow_what_counts():
    half = lose(orders(), share=0.5)
    for control in ({"direction": "up"}, {"consecutive": 2}, {"min_change": "60%"}):
        assert check(half, **control).findings == []


@pytest.mark.parametrize(("every", "step"), [("week", "1w"), ("month", "1mo")])
def test_coarser_data_gets_coarser_buckets(every, step):
    days = pl.date_range(
        date(2023, 5, 1), date(2025, 6, 1 if every == "month" else 16), step, eager=True
    )
    table = check(pl.DataFrame({"day": days.to_list() * 50}).with_row_index("id"), NOW)
    assert (table.every, table.status) == (every, "pass")


def test_a_lasting_change_says_its_shape():
    days = (pl.col("ts").dt.date() - pl.lit(YESTERDAY)).dt.total_days()
    rows = times(rows=3000)
    stepped = check(lose(rows, days >= -2, share=0.4))
    fading = check(rows.filter(pl.col("ts").hash(1) % 100 >= (days + 21).clip(0) * 1.5))
    assert stepped.findings[0].message.endswith("(a level shift)")
    assert fading.findings[0].message.endswith("(a gradual drift)")
