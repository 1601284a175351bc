"""tidegauge report"""

import webbrowser
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter
from cyclopts.validators import Number

from tidegauge import wording
from tidegauge.cli.options import Many, StoreFlag, Switch, Unused

if TYPE_CHECKING:
    from tidegauge.store import Store

_DAYS = Number(gte=1, lte=36500)


@Parameter(name="*", group=Group("What the report holds", sort_key=1))
@dataclass(kw_only=True)
class ReportFlags:
    store: StoreFlag = None
    """A folder, a SQLite file or a URL. The config's, or .tidegauge/, if left out."""
    config: Path | None = None
    """The config file. tidegauge.yml, if there is one."""
    project_dir: Path | None = None
    """The folder in which the checks ran, such as a dbt project."""
    environment: Annotated[str | None, Parameter(alias="--env")] = None
    """Which environment to show. The config's, if left out."""
    target: Annotated[str | None, Parameter(alias=["-t", "--profile-target"])] = None
    """The dbt target to show."""
    project_profile_target: Annotated[str | None, Parameter(show=False)] = None
    table: Many = None
    """A table's name. Repeatable; takes `*` and unqualified names."""
    days_back: Annotated[int | None, Parameter(alias="-d", validator=_DAYS)] = None
    """Leave out resolved incidents and dbt results older than this many days."""
    title: Annotated[str | None, Parameter(alias="--project-name")] = None
    """The report's heading."""
    select: str | None = None
    """One dbt invocation's tests: last_invocation, invocation_id:ID or invocation_time:TIME."""
    executions_limit: Annotated[int, Parameter(alias="-el", validator=Number(gte=1))] = 720
    """The most results of each dbt node."""

    def config_file(self) -> Path | None:
        from tidegauge.config.load import find_config

        return self.config or find_config(self.project_dir or Path())

    def open(self) -> Store:
        from tidegauge.api import DEFAULT_STORE, open_store

        if self.store:
            return open_store(self.store)
        if file := self.config_file():
            return open_store(config=file)
        return open_store((self.project_dir or Path()) / DEFAULT_STORE)

    def contents(self, store: Store) -> dict[str, Any]:
        """As arguments of `stored_report`."""
        from tidegauge.api import configured_environment

        same = ("days_back", "title", "select", "executions_limit")
        # As a check of a dbt project names it.
        parts = dict.fromkeys([self.environment, self.project_profile_target or self.target])
        named = "/".join(filter(None, parts)) or configured_environment(store, self.config_file())
        chosen = {"environment": named, "tables": self.table or ()}
        return {name: getattr(self, name) for name in same} | chosen


@Parameter(name="*", show=False)
@dataclass(kw_only=True)
class ElementaryFlags:
    """The report comes from the store, so what Elementary needs to reach its tables is unused."""

    profiles_dir: Annotated[Unused, Parameter(alias="-p")] = None
    config_dir: Annotated[Unused, Parameter(alias="-c")] = None
    target_path: Unused = None
    include: Unused = None
    disable_samples: Unused = None
    disable_passed_test_metrics: Unused = None
    exclude_elementary_models: Unused = None
    dbt_quoting: Unused = None
    quiet_logs: Switch = False


def report(
    output: Annotated[Path, Parameter(alias=["-o", "--file-path"])] = Path("tidegauge-report.html"),
    *,
    open_browser: Literal["true", "false"] = "false",
    flags: ReportFlags | None = None,
    edr: ElementaryFlags | None = None,
) -> int:
    """Write one self-contained HTML report from the store.

    Parameters
    ----------
    output
        The file to write.
    open_browser
        Open the report once it is written.
    """
    from tidegauge.render.html import write_page
    from tidegauge.render.stored import stored_report

    with (flags := flags or ReportFlags()).open() as store:
        page = stored_report(store, **flags.contents(store))
    write_page(page, output)
    print(f"Report: {wording.printable(str(output))}")
    if open_browser == "true":
        webbrowser.open(output.absolute().as_uri())
    return 0
