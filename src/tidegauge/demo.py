"""A made-up shop: months of seasonal history in six tables, with a few faults."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from tidegauge.errors import TidegaugeError

_DAYS = 120
_WEEK = np.array([1.0, 0.97, 0.98, 1.02, 1.12, 1.35, 1.25])
_HOURS = np.array(
    [3, 2, 2, 2, 2, 3, 4, 6, 8, 9, 10, 10, 11, 10, 10, 10, 10, 11, 13, 14, 14, 12, 8, 5]
)
_CONFIG = """\
# The shop that `tidegauge demo` makes. Try `tidegauge check` and `tidegauge serve` in this folder.
source: shop
tables:
  "*": {owner: "@data-eng"}
  order_items: {upstream: orders}
  customers: {private: email}
  payments:
    owner: "@finance"
    metrics:
      refund_rate: {sql: "avg(case when status = 'refunded' then 1 else 0 end)", max: 10%}
"""


def build_shop(folder: Path, now: datetime | None = None) -> Path:
    """Writes the tables and a config, in place of an earlier demo's. Gives the config's path."""
    config = folder / "tidegauge.yml"
    ours = config.is_file() and config.read_text().startswith(_CONFIG.splitlines()[0])
    if folder.exists() and any(folder.iterdir()) and not ours:
        raise TidegaugeError(f"{folder} holds other files. Move it, or run the demo elsewhere.")
    shutil.rmtree(folder / ".tidegauge", ignore_errors=True)
    (folder / "shop").mkdir(parents=True, exist_ok=True)
    config.write_text(_CONFIG)
    for name, table in _Shop(now or datetime.now(UTC)).tables().items():
        table.write_parquet(folder / "shop" / f"{name}.parquet")
    return config


class _Shop:
    def __init__(self, now: datetime) -> None:
        self.now = now.replace(tzinfo=None)
        self.today = self.now.replace(hour=0, minute=0, second=0, microsecond=0)
        self.random = np.random.default_rng(7)

    def tables(self) -> dict[str, pl.DataFrame]:
        # The iOS app's orders stopped reaching the warehouse, and their items with them.
        orders = self._orders()
        orders = orders.filter(~(self._since("ordered_at", 1) & (pl.col("platform") == "ios")))
        return {
            "orders": orders,
            "order_items": self._items(orders),
            "payments": self._payments(),
            "customers": self._customers(),
            "shipments": self._shipments(),
            "page_views": self._page_views(),
        }

    def _orders(self) -> pl.DataFrame:
        rows = self._rows("order_id", "ordered_at", 900)
        return rows.with_columns(
            platform=self._pick(rows, web=50, ios=30, android=20),
            country=self._pick(rows, US=45, DE=20, GB=20, FR=15),
            total=self._amounts(rows, 55),
        )

    def _items(self, orders: pl.DataFrame) -> pl.DataFrame:
        lines = self.random.integers(1, 4, orders.height)
        rows = orders.select("order_id", "ordered_at")[np.repeat(np.arange(orders.height), lines)]
        return rows.with_row_index("item_id", 1).with_columns(
            category=self._pick(rows, books=30, garden=15, kitchen=25, toys=30),
            price=self._amounts(rows, 25),
        )

    def _payments(self) -> pl.DataFrame:
        rows = self._rows("payment_id", "created_at", 850)
        rows = rows.with_columns(
            method=self._pick(rows, card=60, wallet=25, transfer=15),
            status=self._pick(rows, captured=92, refunded=4, declined=4),
            amount=self._amounts(rows, 55),
        )
        # One provider began to send cents.
        cents = self._since("created_at", 2) & (pl.col("method") == "wallet")
        return rows.with_columns(pl.col("amount") * pl.when(cents).then(100).otherwise(1))

    def _customers(self) -> pl.DataFrame:
        rows = self._rows("customer_id", "created_at", 300)
        rows = rows.with_columns(
            channel=self._pick(rows, search=45, social=30, referral=25),
            email=pl.format("c{}@example.com", pl.col("customer_id") + 100_000),
        )
        # The referral form lost its email field.
        lost = self._since("created_at", 3) & (pl.col("channel") == "referral")
        rare = pl.Series(self.random.random(rows.height) < 0.005)
        return rows.with_columns(email=pl.when(~(lost | rare)).then("email"))

    def _shipments(self) -> pl.DataFrame:
        rows = self._rows("shipment_id", "created_at", 700)
        rows = rows.with_columns(
            carrier=self._pick(rows, post=55, courier=35, locker=10), weight=self._amounts(rows, 2)
        )
        return rows.filter(~self._since("created_at", 2))

    def _page_views(self) -> pl.DataFrame:
        rows = self._rows("view_id", "viewed_at", 2500)
        rows = rows.with_columns(
            page=self._pick(rows, home=30, product=45, cart=15, checkout=10),
            load_seconds=self._amounts(rows, 1.2),
        )
        # A load ran twice three weeks ago.
        twice = self._since("viewed_at", 20) & ~self._since("viewed_at", 19)
        return pl.concat([rows, rows.filter(twice)]).sort("viewed_at")

    def _rows(self, key: str, time: str, daily: int) -> pl.DataFrame:
        days = np.arange(-_DAYS, 1)
        usual = daily * _WEEK[(self.today.weekday() + days) % 7] * 1.0008**days
        counts = self.random.poisson(np.outer(usual, _HOURS / _HOURS.sum())).ravel()
        hours = np.repeat(np.arange(len(counts)) - 24 * _DAYS, counts)
        seconds = np.sort(hours * 3600 + self.random.integers(0, 3600, len(hours)))
        times = np.datetime64(self.today, "us") + seconds.astype("timedelta64[s]")
        return pl.DataFrame({time: times}).filter(pl.col(time) < self.now).with_row_index(key, 1)

    def _pick(self, rows: pl.DataFrame, **weights: int) -> pl.Series:
        shares = np.array(list(weights.values())) / sum(weights.values())
        return pl.Series(list(weights)).gather(
            self.random.choice(len(weights), rows.height, p=shares)
        )

    def _amounts(self, rows: pl.DataFrame, typical: float) -> pl.Series:
        return pl.Series((typical * self.random.lognormal(0, 0.5, rows.height)).round(2))

    def _since(self, time: str, days: int) -> pl.Expr:
        return pl.col(time) >= self.today - timedelta(days)
