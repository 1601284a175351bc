"""The command line. Each command parses, calls the Python API and prints."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, UnknownOptionError, UnusedCliTokensError

from tidegauge import wording
from tidegauge.errors import TidegaugeError, keep_secret, redact

# Each lives in the module of its name, which is imported only when the command runs.
COMMANDS = {
    "demo": "Check a made-up shop with faults in it, and write the report.",
    "check": "Measure, judge, record and print. Sends nothing.",
    "monitor": "Check, then deliver the alerts that are due.",
    "init": "Write a short tidegauge.yml from what is found.",
    "detect": "Judge a ready-made series, or many.",
    "validate": "Run a Great Expectations suite.",
    "outliers": "Flag, remove, cap or blank outlying rows.",
    "profile": "Show column statistics, or compare two buckets.",
    "backtest": "Replay history and show what would have alerted.",
    "incidents": "List, show, acknowledge, mute, resolve and review incidents.",
    "report": "Write one self-contained HTML report from the store.",
    "send-report": "Upload or mail the report.",
    "serve": "Run the web app, its API and the scheduler.",
    "dbt": "Run dbt and then monitor, or import Elementary's settings.",
    "publish": "Write results to warehouse tables for BI tools.",
    "store": "Inspect, copy or prune the store, and retire or move what it watches.",
}


def _version() -> str:
    from importlib.metadata import version

    return version("tidegauge")


app = App("tidegauge", help="Find what broke in a table before its users do.", version=_version)
for _order, (_name, _summary) in enumerate(COMMANDS.items()):
    _module = _name.replace("-", "_")
    app.command(f"tidegauge.cli.{_module}:{_module}", name=_name, help=_summary, sort_key=_order)
app.register_install_completion_command(add_to_startup=False)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    try:
        status = app(
            arguments, exit_on_error=False, print_error=False, result_action="return_value"
        )
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Exiting must not flush to it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (TidegaugeError, CycloptsError, OSError) as error:
        if isinstance(error, CycloptsError):
            # A webhook URL or a token whose flag was forgotten or misspelt would be quoted back.
            for argument in arguments or sys.argv:
                value = argument.partition("=")[2] if argument.startswith("-") else argument
                keep_secret(value if value.startswith(("http", "xox", "whsec_")) else None)
        lines = redact(_explained(error)).splitlines()
        print("tidegauge: " + "\n".join(map(wording.printable, lines)), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return int(status or 0)


def _explained(error: Exception) -> str:
    if isinstance(error, UnusedCliTokensError) and error.unused_tokens:
        command = " ".join(["tidegauge", *(error.command_chain or ())])
        return (
            f'Did not expect "{error.unused_tokens[0]}". Put a glob in quotes, and repeat a flag '
            f"for each of its values. `{command} --help` shows what it takes."
        )
    if isinstance(error, UnknownOptionError) and tuple(error.command_chain or ()) == ("dbt",):
        return f"{error} dbt's own arguments go after `--`."
    return str(error)
