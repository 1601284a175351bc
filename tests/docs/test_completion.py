import subprocess
from pathlib import Path

from tidegauge.cli import app

OFFERS = """
source completion.bash
offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tidegauge; echo "${COMPREPLY[*]}"; }
offer tidegauge inc
offer tidegauge check --sens
offer tidegauge check --sensitivity h
offer tidegauge check ord
"""


def test_bash_completes_commands_flags_choices_and_files():
    Path("completion.bash").write_text(app.generate_completion(shell="bash"))
    Path("orders.csv").touch()
    offered = subprocess.run(["bash", "-c", OFFERS], capture_output=True, text=True).stdout
    assert offered.splitlines() == ["incidents", "--sensitivity", "high", "orders.csv"]
