import json
from types import SimpleNamespace

import pytest

from tidegauge.cli import main

pytest_plugins = ["tests.servers"]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """No test leaves a store in the checkout, and no bug hides as a table's error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TIDEGAUGE_DEBUG", "1")
    monkeypatch.delenv("TIDEGAUGE_STORE", raising=False)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Gives its `code`, `out`, `err` and `json()`."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=lambda: json.loads(out))

    return run
