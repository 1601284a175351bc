"""False alarms: the incidents that a hundred tables with nothing wrong open in 30 days."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

import tidegauge
from benchmarks.harness import QUICK, header, row

END = datetime(2026, 4, 1)
DAYS = 90


def steady_table(seed):
    """12 columns, from 30 to 3,000 rows a day, half of them with a weekly season."""
    random = np.random.default_rng(seed)
    week = np.where(np.arange(DAYS) % 7 < 5, 1, random.choice([1, 0.5]))
    counts = random.poisson(30 * 100 ** random.random() * week * random.normal(1, 0.03, DAYS))
    size = counts.sum()
    seconds = np.repeat(np.arange(-DAYS, 0), counts) * 86400 + random.integers(0, 86400, size)

    def category(values):
        shares = random.dirichlet(np.ones(values))
        return pl.format("v{}", pl.Series(random.choice(values, size, p=shares)))

    def sometimes(share):
        return pl.Series(random.random(size) < share)

    return pl.select(
        created_at=pl.Series(np.datetime64(END, "ms") + np.sort(seconds).astype("timedelta64[s]")),
        id=pl.int_range(size),
        customer_id=pl.Series(random.zipf(1.3, size) % 50_000),
        amount=pl.Series(random.lognormal(3, random.uniform(0.3, 1.5), size).round(2)),
        balance=pl.Series(random.normal(random.uniform(0, 100), 50, size)),
        quantity=pl.Series(1 + random.poisson(1.5, size)),
        discount=pl.Series(random.uniform(1, 30, size)) * sometimes(0.1),
        status=category(4),
        country=category(25),
        is_gift=sometimes(0.05),
        email=pl.when(~sometimes(0.02)).then(pl.format("u{}@example.com", pl.int_range(size))),
        note=pl.when(sometimes(0.3)).then(
            pl.lit("x" * 80).str.head(pl.Series(random.integers(1, 80, size)))
        ),
    )


def recent_incidents(seed):
    (table,) = tidegauge.check(steady_table(seed), as_of=END).tables
    return [i for i in table.incidents if not i.since or i.since >= END - timedelta(30)]


def main():
    tables = 20 if QUICK else 100
    incidents = [incident for seed in range(tables) for incident in recent_incidents(seed)]
    header("Steady tables", "Incidents in 30 days")
    row(tables, len(incidents))
    for incident in incidents:
        print(f"- {incident.lead.message}")


if __name__ == "__main__":
    main()
