"""tidegauge dbt"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from tidegauge import wording
from tidegauge.cli.monitor import AlertFlags, monitor
from tidegauge.cli.options import DbtFlags, FailOn, RunFlags, Settings, Switch
from tidegauge.errors import TidegaugeError

dbt = App("dbt", help="Run dbt and then monitor, or import Elementary's settings.")


@dbt.default
def run(
    *arguments: str,
    executable: Annotated[str, Parameter(name="--dbt")] = "dbt",
    alerts: AlertFlags | None = None,
    settings: Settings | None = None,
    flags: RunFlags | None = None,
    fail_on: FailOn = "never",
) -> int:
    """Run dbt, record its artifacts and then monitor, even when dbt fails.

    Parameters
    ----------
    arguments
        What to pass to dbt, after `--`, such as `-- build --target prod`.
    executable
        The dbt program.
    fail_on
        The least status that exits with 1. If dbt fails, so does this command.
    """
    from tidegauge.dbt.running import run_dbt

    flags = flags or RunFlags()
    if not arguments:
        raise TidegaugeError("Say what dbt should do, such as `tidegauge dbt -- build`.")
    if flags.dry_run:
        raise TidegaugeError("dbt would really run. For a dry run, use `tidegauge monitor`.")
    ran = run_dbt(arguments, executable, quiet=flags.format != "text")
    status = monitor(
        str(ran.project),
        alerts=alerts,
        settings=settings,
        flags=flags,
        fail_on=fail_on,
        dbt=DbtFlags(select=ran.select, dbt_target=ran.target, profiles_dir=ran.profiles_dir),
    )
    return max(status, ran.status)


@dbt.command(name="import")
def import_(
    project: Path = Path(),
    /,
    *,
    output: Annotated[str | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    force: Switch = False,
    flags: DbtFlags | None = None,
) -> int:
    """Write Elementary's tests as a tidegauge.yml, so that Elementary can be removed.

    Parameters
    ----------
    project
        The dbt project's folder.
    output
        The file to write, or `-` to print it. tidegauge.yml in the project if left out.
    force
        Replace the file if it exists.
    """
    from tidegauge.dbt import load_project
    from tidegauge.dbt.importing import native_config, write_config

    options = {key.removeprefix("dbt_"): v for key, v in asdict(flags or DbtFlags()).items()}
    loaded = load_project(project, **options)
    if output == "-":
        print(native_config(loaded, Path.cwd()).text, end="")
        return 0
    file = Path(output) if output else loaded.folder.path / "tidegauge.yml"
    imported = write_config(loaded, file, force=force)
    tests, tables = wording.count(imported.tests, "test"), wording.count(imported.tables, "table")
    print(wording.printable(f"Wrote {tests} of {tables} to {file}."))
    for gap in imported.gaps:
        print(wording.printable(f"Not carried over: {gap}"))
    print("You can now remove the elementary.* tests and the package. Keep the alert meta.")
    return 0
