"""The flags that several commands share."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from tidegauge.cli.files import FileFlags

if TYPE_CHECKING:
    from tidegauge.api import Setup

    Target = str
else:
    # It is parsed as text, since a Path would mangle a URL. The Path makes shells offer files.
    Target = str | Path

_THIS_RUN = Group("This run", sort_key=3)
Many = Annotated[list[str] | None, Parameter(negative=(), json_list=False)]
Switch = Annotated[bool, Parameter(negative=())]
StoreFlag = Annotated[Target | None, Parameter(env_var="TIDEGAUGE_STORE", metavar="PLACE")]
FailOn = Annotated[Literal["fail", "warn", "never"], Parameter(group=_THIS_RUN)]
Unused = Annotated[str | None, Parameter(show=False)]
"""A flag of Elementary's that is accepted, so that its command lines run unchanged."""


@Parameter(name="*", group=Group("What to check", sort_key=2))
@dataclass(kw_only=True)
class Settings:
    config: Path | None = None
    """The config file. Without a target, tidegauge.yml."""
    table: Many = None
    """A table's name. Repeatable; takes `*` and unqualified names."""
    time: str | None = None
    """The column that says when a row came to be, or `none` for snapshots. Found if left out."""
    loaded_at: str | None = None
    """The column that freshness reads."""
    every: str | None = None
    """The bucket: hour, day, week, month, or a length such as 15m."""
    timezone: str | None = None
    """The zone of the buckets, such as Europe/Berlin. UTC if left out."""
    holidays: str | None = None
    """A country code, such as US."""
    delay: str | None = None
    """How long after its end a bucket is complete, such as 6h."""
    history: str | None = None
    """How far back to measure. 180d if left out."""
    where: str | None = None
    """A SQL condition on the rows."""
    segments: Many = None
    """A column whose values each get their own row count. Repeatable."""
    private: Many = None
    """A column of which only counts and rates may leave the engine. Repeatable."""
    include_columns: Many = None
    """Watch only these columns. Repeatable; takes `*`."""
    exclude_columns: Many = None
    """Do not watch these columns. Repeatable; takes `*`."""
    settles: str | None = None
    """How long rows keep changing after they arrive, such as 14d."""
    sensitivity: Literal["low", "medium", "high"] | None = None
    """`high` gives more alerts, `low` fewer."""
    threshold: float | None = None
    """A number of deviations, in place of --sensitivity."""
    min_history: int | None = None
    """How many earlier buckets a verdict needs. 7 if left out."""
    freshness: str | None = None
    """The greatest age of the newest row, such as 24h. Learned if left out."""
    environment: str | None = None
    """Environments never share history or alerts."""

    def given(self, file: FileFlags | None, dbt: DbtFlags | None) -> dict[str, Any]:
        """As arguments of the Python API."""
        given: dict[str, Any] = asdict(self) | asdict(dbt or DbtFlags())
        if file and (options := file.options()).model_fields_set:
            given["file"] = options
        return {key: value for key, value in given.items() if value is not None}

    def setup(self, target: str | None, file: FileFlags | None, dbt: DbtFlags | None) -> Setup:
        from tidegauge.api import configure
        from tidegauge.config.load import find_config

        setup = configure(target, **self.given(file, dbt))
        is_data = target and not (setup.project or target.endswith((".yml", ".yaml")))
        if is_data and not self.config and (unread := find_config()):
            note = f"{unread} is not read when a target is given. To use it, add --config {unread}."
            print(f"tidegauge: {note}", file=sys.stderr)
        return setup


@Parameter(name="*", group=Group("dbt projects", sort_key=4))
@dataclass(kw_only=True)
class DbtFlags:
    select: Annotated[Many, Parameter(alias="-s")] = None
    """Nodes by name, `tag:`, `path:` and `+`. Repeatable."""
    exclude: Many = None
    """Nodes to leave out."""
    dbt_target: Annotated[str | None, Parameter(name="--target", alias="-t")] = None
    """The profile's target."""
    profiles_dir: Path | None = None
    """The folder of profiles.yml."""
    target_path: Path | None = None
    """The folder of dbt's artifacts."""


@Parameter(name="*", group=_THIS_RUN)
@dataclass(kw_only=True)
class RunFlags:
    as_of: str | None = None
    """An ISO date or time, or `latest` for the end of the data. Now, if left out."""
    format: Literal["text", "json", "junit", "markdown"] = "text"
    """What to print."""
    report: Path | None = None
    """Also write the HTML report to this file."""
    store: StoreFlag = None
    """A folder, a SQLite file or a URL. .tidegauge/ if left out."""
    no_store: Switch = False
    """Remember nothing."""
    recompute: Switch = False
    """Measure all history again, and take it as the baseline."""
    dry_run: Switch = False
    """Print the SQL and scan nothing."""

    @property
    def store_choice(self) -> str | bool | None:
        return False if self.no_store else self.store
