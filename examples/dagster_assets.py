"""Dagster assets with a blocking check. Workers need `tidegauge` on their PATH."""

import subprocess
from pathlib import Path

import dagster as dg

CONFIG = Path(__file__).with_name("tidegauge.yml")


@dg.asset
def orders():
    print("Load the tables here.")


@dg.asset_check(asset=orders, blocking=True)
def tidegauge():
    command = ["tidegauge", "monitor", "--config", CONFIG, "--table", "orders", "--fail-on", "fail"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    return dg.AssetCheckResult(passed=done.returncode == 0, metadata={"output": done.stdout})


@dg.asset(deps=[orders])
def published():
    print("Publish the tables here.")


defs = dg.Definitions(assets=[orders, published], asset_checks=[tidegauge])
