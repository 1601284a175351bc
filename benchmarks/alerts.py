"""What delivering 1,000 incidents adds to a run, and how many messages it takes."""

import json
import shutil
from contextlib import ExitStack, closing

import duckdb

from benchmarks.harness import DATA, QUICK, TIDEGAUGE, header, row, timed
from tests.alerts import fakes

TABLES, COLUMNS = (10 if QUICK else 200), 5
CHANNELS = [
    *(fakes.Webhook, fakes.SlackBot, fakes.Teams, fakes.GoogleChat, fakes.Smtp),
    *(fakes.PagerDuty, fakes.ServiceNow, fakes.JiraCloud),
]
FOLDER = DATA / "alerts"


def prepare():
    """Each column of each table breaks a rule, which is an incident of its own."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    columns = ", ".join(f"nullif(range, {n}) AS c{n}" for n in range(COLUMNS))
    with duckdb.connect(FOLDER / "shop.duckdb") as database:
        for n in range(TABLES):
            database.execute(f"CREATE TABLE t{n} AS SELECT {columns} FROM range(100)")
    rules = {f"c{n}": {"not_null": True} for n in range(COLUMNS)}
    return {"source": "shop.duckdb", "store": "store", "tables": {"*": {"columns": rules}}}


def main():
    config = prepare()

    def measure(command, routes, fresh=True):
        (FOLDER / "tidegauge.yml").write_text(json.dumps(config | {"alerts": routes}))
        if fresh:
            shutil.rmtree(FOLDER / "store", ignore_errors=True)
        return timed([*TIDEGAUGE, command], cwd=FOLDER, repeat=1)

    check = measure("check", [])
    header(f"{TABLES * COLUMNS:,} incidents", "Time, memory", "Against `check`", "Messages")
    row("`check`", check, "1.00×", 0)

    def report(name, services, fresh=True, **settings):
        before = sum(len(service.accepted) for service in services)
        timing = measure("monitor", [service.route | settings for service in services], fresh)
        messages = sum(len(service.accepted) for service in services) - before
        row(name, timing, f"{timing.seconds / check.seconds:.2f}×", f"{messages:,}")

    with ExitStack() as stack:
        services = [stack.enter_context(closing(kind())) for kind in CHANNELS]
        report("`monitor`, eight channels", services)
        report("The next run, with nothing new", services, fresh=False)
        report("A webhook that takes each incident", services[:1], group_alerts_threshold=10_000)


if __name__ == "__main__":
    main()
