"""A Prefect 3 flow that publishes only what passed. Workers need `tidegauge` on their PATH."""

import subprocess
from pathlib import Path

from prefect import flow, task

CONFIG = Path(__file__).with_name("tidegauge.yml")


@task
def load():
    print("Load the tables here.")


@task
def check():
    command = ["tidegauge", "monitor", "--config", CONFIG, "--fail-on", "fail"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    done.check_returncode()


@task
def publish():
    print("Publish the tables here.")


@flow(log_prints=True)
def orders():
    load()
    check()
    publish()


if __name__ == "__main__":
    orders()
