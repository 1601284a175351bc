"""What must not change a result."""

import json
from datetime import timedelta
from tempfile import mkdtemp

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.faults.test_fuzz import fuzz
from tests.tables import DAY, NOW, YESTERDAY, check, damage, lose, orders

ROWS = orders(days=24, rows=150).select("ts", "platform", "amount", "email")
HARMS = {
    "lost": lambda rows, day: lose(rows, day, share=0.7),
    "missing": lose,
    "nulls": lambda rows, day: damage(rows, day, email=None, share=0.5),
    "cents": lambda rows, day: damage(rows, day, amount=pl.col("amount") * 100),
    "new value": lambda rows, day: damage(rows, day, platform="tv", share=0.4),
}
ZONES = st.sampled_from(["UTC", "Asia/Kolkata", "America/New_York"])


@st.composite
def harmed(draw):
    rows = ROWS
    for back, harm in draw(st.dictionaries(st.integers(0, 4), st.sampled_from([*HARMS]))).items():
        rows = HARMS[harm](rows, YESTERDAY - back * DAY)
    return rows


def assert_alike(first, second):
    assert [f.message for f in first.findings if f.bucket == first.bucket] == [
        f.message for f in second.findings if f.bucket == second.bucket
    ]
    # The cuts of a distribution are chosen in a table's first run.
    ours, theirs = (
        {s.key: s for s in table.series if "share_above" not in s.key.metric}
        for table in (first, second)
    )
    assert ours.keys() == theirs.keys()
    for key, series in ours.items():
        np.testing.assert_allclose(series.values, theirs[key].values, 1e-9, err_msg=str(key))
        assert series.anomalous.tolist() == theirs[key].anomalous.tolist(), key


@fuzz(5)
@given(harmed(), st.sets(st.integers(1, 6 * 24), min_size=1, max_size=3), ZONES)
def test_runs_at_any_times_end_as_one_fresh_run(rows, hours, zone):
    options = {"store": mkdtemp(dir="."), "table": "orders", "timezone": zone}
    for back in [*sorted(hours, reverse=True), 0]:
        moment = NOW - timedelta(hours=back)
        later = check(rows.filter(pl.col("ts") < moment), moment, **options)
    assert_alike(later, check(rows, timezone=zone))


@fuzz(5)
@given(harmed(), st.integers(0, 99), st.integers(1, 4))
def test_row_order_and_batch_size_change_nothing(rows, seed, batch_size):
    shuffled = rows.sample(fraction=1, shuffle=True, seed=seed)
    first, second = check(rows), check(shuffled, batch_size=batch_size)
    assert_alike(first, second)
    assert [i.title for i in first.incidents] == [i.title for i in second.incidents]


@pytest.mark.parametrize("spelling", ["%FT%TZ", "%d/%m/%Y %H:%M", "%s"])
def test_the_time_zone_of_the_process_changes_nothing(forks, spelling):
    lose(ROWS, share=0.7).with_columns(pl.col("ts").dt.strftime(spelling)).write_csv("orders.csv")
    results = []
    for zone in ("UTC", "Pacific/Kiritimati", "America/St_Johns"):
        options = "--as-of", NOW.isoformat(), "--store", zone, "--format", "json"
        ended = forks.run("check", "orders.csv", *options, zone=zone)
        results.append(json.loads(ended.output, parse_float=lambda text: f"{float(text):.9g}"))
    assert results[0] == results[1] == results[2]
    assert results[0]["tables"][0]["findings"][0]["bucket"] == "2025-06-17T00:00:00"
