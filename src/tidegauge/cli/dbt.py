"""tidegauge dbt"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from tidegauge import wording
from tidegauge.cli.options import DbtFlags, Switch

dbt = App("dbt", help="Run dbt and then monitor, or import Elementary's settings.")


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
