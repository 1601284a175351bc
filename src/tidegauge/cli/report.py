"""tidegauge report"""

import webbrowser
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from cyclopts.validators import Number

from tidegauge import wording
from tidegauge.cli.options import Many

Truth = Literal["true", "false"]


def report(
    output: Annotated[Path, Parameter(alias=["-o", "--file-path"])] = Path("tidegauge-report.html"),
    *,
    store: Annotated[str | None, Parameter(env_var="TIDEGAUGE_STORE")] = None,
    config: Path | None = None,
    project_dir: Path | None = None,
    environment: Annotated[str | None, Parameter(alias="--env")] = None,
    table: Many = None,
    days_back: Annotated[
        int | None, Parameter(alias="-d", validator=Number(gte=1, lte=36500))
    ] = None,
    title: Annotated[str | None, Parameter(alias="--project-name")] = None,
    select: str | None = None,
    executions_limit: Annotated[int, Parameter(alias="-el", validator=Number(gte=1))] = 720,
    open_browser: Truth = "false",
) -> int:
    """Write one self-contained HTML report from the store.

    Parameters
    ----------
    output
        The file to write.
    store
        A folder, a SQLite file or a URL. The config's, or .tidegauge/, if left out.
    config
        The config file that names the store.
    project_dir
        The folder in which the checks ran, such as a dbt project.
    environment
        Which environment to show, where the store holds several.
    table
        A table's name. Repeatable; takes `*` and unqualified names.
    days_back
        Leave out resolved incidents and dbt results older than this many days.
    title
        The report's heading.
    select
        One dbt invocation's tests: last_invocation, invocation_id:ID or invocation_time:TIME.
    executions_limit
        The most results of each dbt node.
    open_browser
        Open the report once it is written.
    """
    from tidegauge.api import DEFAULT_STORE, open_store
    from tidegauge.config.load import find_config
    from tidegauge.render.html import write_page
    from tidegauge.render.stored import stored_report

    if project_dir and not (config or store):
        config = find_config(project_dir)
        store = None if config else str(project_dir / DEFAULT_STORE)
    with open_store(store, config) as opened:
        page = stored_report(
            opened,
            environment=environment,
            tables=table or (),
            days_back=days_back,
            title=title,
            executions_limit=executions_limit,
            select=select,
        )
    write_page(page, output)
    print(f"Report: {wording.printable(str(output))}")
    if open_browser == "true":
        webbrowser.open(output.absolute().as_uri())
    return 0
