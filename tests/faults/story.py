"""Four mornings of one table, and what must be known and told after each."""

import polars as pl

from tests.store.helpers import sql
from tests.tables import DAY, NOW, YESTERDAY, lose, on, orders

DAYS = [NOW + n * DAY for n in range(4)]
_BAD_DAYS = on(YESTERDAY) | on(YESTERDAY + 2 * DAY)
ROWS = lose(orders(24, 200, until=DAYS[-1]).select("ts", "amount"), _BAD_DAYS, share=0.7)
TOLD = [(f"incident.{event}", id) for id in (1, 2) for event in ("opened", "resolved")]


def monitor(day, store, hook):
    """Writes the table as it is on that morning, and gives the command."""
    ROWS.filter(pl.col("ts") < day).write_parquet(name := "orders.parquet")
    return "monitor", name, "--as-of", day.isoformat(), "--store", store, "--webhook", hook.url


def told(hook):
    """As a receiver sees it, which drops a repeat by its id."""
    bodies = {
        request.headers["webhook-id"]: request.json for request in hook.requests if request.body
    }
    return [(body["type"], body["data"].get("id")) for body in bodies.values()]


def assert_all_is_right(day, store, hook):
    expected = TOLD[: DAYS.index(day) + 1]
    assert [alert for alert in told(hook) if alert[1]] == expected
    states = {id: "open" if type.endswith("opened") else "resolved" for type, id in expected}
    assert dict(sql(store, "SELECT incident_id, state FROM tidegauge_incidents")) == states
    counts = ROWS.filter(pl.col("ts") < day).group_by(pl.col("ts").dt.date()).len().sort("ts")
    stored = "SELECT value FROM tidegauge_metrics WHERE metric = 'row_count' ORDER BY bucket"
    assert [value for (value,) in sql(store, stored)] == counts["len"].to_list()
    assert sql(store, "SELECT count(*) FROM alert_outbox") == [(0,)]
    if "://" not in store:
        assert sql(store, "PRAGMA integrity_check") == [("ok",)]
