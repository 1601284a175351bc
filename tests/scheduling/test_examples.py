"""In each example, good data is published and bad data is not."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from ruamel.yaml import YAML

from tests.servers import program
from tests.tables import load
from tidegauge.cli import main
from tidegauge.scheduling import parse_schedule

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PUBLISHED, FINDING = "Publish the tables here.", "order_id"
GOOD, BAD = (pl.DataFrame({"order_id": ids}) for ids in ([1, 2, 3], [1, 1, None]))
BOTH = pytest.mark.parametrize("good", [True, False], ids=["good", "bad"])

PREFECT = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "240",
}
# Starting Prefect's server takes most of the time, so one process runs the flow twice.
GOOD_THEN_BAD = """
import os, runpy, sys
runpy.run_path("prefect_flow.py", run_name="__main__")
print("Now with bad data", file=sys.stderr, flush=True)
os.environ["WAREHOUSE_URL"] = sys.argv[1]
runpy.run_path("prefect_flow.py", run_name="__main__")
"""
# Each other orchestrator's commands, and the environment that keeps it to this machine.
ORCHESTRATORS = {
    "airflow": (
        ["airflow db migrate", "airflow dags test orders --dagfile-path airflow_dag.py"],
        {"AIRFLOW__CORE__LOAD_EXAMPLES": "false", "SCARF_ANALYTICS": "false"},
    ),
    "dagster": (
        ["dagster asset materialize -f dagster_assets.py --select *"],
        {"DAGSTER_DISABLE_TELEMETRY": "true"},
    ),
}


@pytest.fixture
def pipeline(tmp_path, good):
    """A copy of the examples, and the whole environment to run them in."""
    folder = shutil.copytree(EXAMPLES, tmp_path / "pipeline")
    orders = GOOD if good else BAD
    command = Path(program("tidegauge", Path(sys.executable).parent))
    return folder, {
        "HOME": str(tmp_path),
        "PATH": os.pathsep.join([str(command.parent), os.defpath]),
        "PYTHONPATH": str(ROOT / "src"),
        "DO_NOT_TRACK": "1",
        "WAREHOUSE_URL": str(load(tmp_path / "shop.duckdb", orders=orders)),
    }


def run(command, folder, environment):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=folder, env=environment, timeout=400, **output)


def assert_gated(done, good):
    assert (done.returncode == 0, PUBLISHED in done.stdout) == (good, good), done.stdout
    assert good or FINDING in done.stdout, done.stdout


def yaml(file):
    return YAML(typ="safe").load(file)


@pytest.mark.servers
@pytest.mark.parametrize("good", [True], ids=["good then bad"])
def test_prefect(pipeline, tmp_path):
    folder, environment = pipeline
    python = Path(program("prefect", ROOT / ".tools/prefect/bin")).with_name("python")
    bad = load(tmp_path / "bad.duckdb", orders=BAD)
    done = run([python, "-c", GOOD_THEN_BAD, bad], folder, environment | PREFECT)
    first, _, done.stdout = done.stdout.partition("Now with bad data")
    assert PUBLISHED in first, first
    assert_gated(done, good=False)


@pytest.mark.orchestrators
@BOTH
@pytest.mark.parametrize("name", ORCHESTRATORS)
def test_orchestrator(name, pipeline, good):
    (folder, environment), (commands, settings) = pipeline, ORCHESTRATORS[name]
    tools = Path(program(name, ROOT / ".tools" / name / "bin")).parent
    environment |= settings | {"AIRFLOW__CORE__DAGS_FOLDER": str(folder)}
    environment |= {"DAGSTER_HOME": str(folder)}
    (folder / "dagster.yaml").write_text("telemetry: {enabled: false}")
    (folder / ".airflowignore").write_text("prefect_*\ndagster_*\n")
    for command in commands:
        first, *rest = command.split()
        done = run([tools / first, *rest], folder, environment)
    assert_gated(done, good)


@BOTH
@pytest.mark.parametrize("file", ["airflow_dag.py", "dagster_assets.py", "prefect_flow.py"])
def test_each_examples_command_fails_on_bad_data(file, pipeline, good, monkeypatch):
    """Only the command is run here, without its orchestrator."""
    folder, environment = pipeline
    commands = []
    for node in ast.walk(ast.parse((folder / file).read_text())):
        match node:
            case ast.List([ast.Constant("tidegauge"), *words]):
                commands.append([getattr(word, "value", "tidegauge.yml") for word in words])
            case ast.keyword("bash_command", ast.Constant(line)) if line.startswith("tidegauge"):
                commands.append(line.split()[1:])
    monkeypatch.chdir(folder)
    monkeypatch.setenv("WAREHOUSE_URL", environment["WAREHOUSE_URL"])
    assert [main([*command, "--store", "store"]) for command in commands] == [0 if good else 1]


@BOTH
def test_cron(pipeline, good):
    folder, environment = pipeline
    *times, command = (folder / "crontab").read_text().splitlines()[-1].split(maxsplit=5)
    parse_schedule(" ".join(times))
    (folder / "env").write_text("".join(f"export {k}='{v}'\n" for k, v in environment.items()))
    home = environment["HOME"]
    assert_gated(run(["/bin/sh", "-c", command], home, {"HOME": home}), good)


@BOTH
def test_github_actions(pipeline, good):
    """The steps after the install, which run until one fails unless they say otherwise."""
    folder, environment = pipeline
    steps = yaml(folder / "github-actions.yml")["jobs"]["orders"]["steps"][-2:]
    assert not any(step.keys() & {"if", "continue-on-error"} for step in steps)
    assert steps[0]["env"].keys() == {"WAREHOUSE_URL", "STORE"}
    script = ["bash", "-ec", "\n".join(step["run"] for step in steps)]
    environment |= {"CI": "true", "GITHUB_ACTIONS": "true"}
    assert "Set the secret" in run(script, folder, environment | {"STORE": ""}).stdout
    assert_gated(run(script, folder, environment | {"STORE": "kept"}), good)


def test_the_image_gets_what_it_copies_and_is_not_root():
    lines = [line.split() for line in (ROOT / "Dockerfile").read_text().splitlines() if line]
    copied = {n for w in lines if w[0] == "COPY" and "--from" not in w[1] for n in w[1:-1]}
    kept = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    assert copied == kept
    assert all((ROOT / name).exists() for name in copied)
    assert ["USER", "1000"] in lines


def test_compose_publishes_ports_on_loopback_only():
    services = yaml(ROOT / "compose.yaml")["services"].values()
    assert [port for one in services for port in one.get("ports", ())] == ["127.0.0.1:8765:8765"]
