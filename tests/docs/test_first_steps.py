"""The mistakes of a first day are answered with what to do."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("check a_1.csv a_2.csv", 'Did not expect "a_2.csv". Put a glob in quotes'),
        ("outliers a.csv --columns x y", "repeat a flag"),
        ("incidents 2", "`tidegauge incidents --help`"),
        ("dbt build --select orders", "go after `--`"),
    ],
)
def test_a_mistake_in_the_command(cli, line, remedy):
    done = cli(*line.split())
    assert done.code == 2
    assert remedy in done.err


def test_a_config_that_a_target_passes_over_is_pointed_out(cli):
    Path("a.csv").write_text("id\n1\n1\n")
    Path("tidegauge.yml").write_text("source: a.csv\ncolumns: {id: [unique]}\n")
    assert "add --config tidegauge.yml" in cli("check", "a.csv", "--no-store").err
    done = cli("check", "a.csv", "--no-store", "--config", "tidegauge.yml")
    assert (done.code, done.err) == (1, "")
