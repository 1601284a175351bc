"""Checks from Python. The command line and the web app come through here too."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidegauge import dbt
from tidegauge.config.load import find_config, load_config, validated, with_options
from tidegauge.config.project import Config, matches
from tidegauge.config.values import listed
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.frames import is_frame
from tidegauge.results import Run

if TYPE_CHECKING:
    from tidegauge.dbt.project import Project
    from tidegauge.selection import Job
    from tidegauge.store import Store

StoreChoice = str | PathLike[str] | bool | None
ConfigChoice = str | PathLike[str] | dict[str, Any] | Config | None
DEFAULT_STORE = ".tidegauge"
_FOR_DBT = ("select", "exclude", "dbt_target", "profiles_dir", "target_path")


def check(
    target: Any = None,
    *,
    config: ConfigChoice = None,
    table: str | Sequence[str] = (),
    as_of: datetime | date | str | None = None,
    store: StoreChoice = None,
    dry_run: bool = False,
    recompute: bool = False,
    report: str | PathLike[str] | None = None,
    progress: Callable[[int, int, str], None] | None = None,
    **settings: Any,
) -> Run:
    """Measures, judges and records tables. It prints and sends nothing.

    `target` is a file, folder, glob, database URL, dbt project or data frame; with none,
    tidegauge.yml is used. `settings` are the config's keys, such as `time` and `holidays`.
    `store` is a place, True for the default one, or False. A frame is stored only on request,
    under the name in `table`. `report` names a file for the HTML report. If the only table
    cannot be read at all, this raises.
    """
    setup = configure(target, config=config, table=table, **settings)
    with setup.store(store, dry_run=dry_run) as opened:
        run = setup.run(
            opened, as_of=as_of, dry_run=dry_run, recompute=recompute, progress=progress
        )
        if report:
            setup.write_report(run, opened, Path(report))
    if len(run.tables) == 1 and (only := run.tables[0]).error and not only.evaluations:
        raise TidegaugeError(only.error)
    return run


@dataclass
class Setup:
    """What to check, ready to run."""

    config: Config
    tables: Sequence[str] = ()
    frame: Any = None
    project: Project | None = None
    """The dbt project, if the target is one."""
    config_file: Path | None = None
    """The file that names the sources, if one does."""

    def store_location(self, choice: StoreChoice = None) -> str | None:
        if choice is False or (choice is None and self.frame is not None and not self.config.store):
            return None
        return store_location(self.config, None if choice is True else choice)

    @contextmanager
    def store(self, choice: StoreChoice = None, *, dry_run: bool = False) -> Iterator[Store | None]:
        if (location := self.store_location(choice)) is None:
            yield None
            return
        from tidegauge.store import Store

        if dry_run and not Store.exists(location):
            yield None
            return
        with Store(location) as store, store.session(writes=not dry_run):
            yield store

    def run(
        self,
        store: Store | None,
        *,
        as_of: datetime | date | str | None = None,
        dry_run: bool = False,
        recompute: bool = False,
        progress: Callable[[int, int, str], None] | None = None,
        narrow: Callable[[list[Job]], list[Job]] | None = None,
    ) -> Run:
        """A table that cannot be checked is an error in the result."""
        # Commands that only read the store do without the pipeline's imports.
        from tidegauge.measure.buckets import as_instant
        from tidegauge.measure.moment import instant_in, parse_as_of
        from tidegauge.run import Request, run_checks

        request = Request(self.tables, self.frame, parse_as_of(as_of), dry_run, recompute)
        request.config_file = self.config_file
        request.progress = progress or request.progress
        request.narrow = narrow or request.narrow
        if project := self.project:
            request.tables, request.lineage = self.tables or project.selected, project.lineage
            if not dry_run:
                moment = request.as_of if isinstance(request.as_of, datetime) else None
                moment = moment and as_instant(instant_in(moment, self.config.timezone))
                request.outside = project.outside(store, moment)
        run = run_checks(self.config, store, request)
        if project and store and run.tables and not dry_run:
            project.record(store, run)
        if store and not dry_run and self.config.retention:
            from tidegauge.store.retention import prune_after

            prune_after(store, run, self.config.retention)
        return run

    def write_report(self, run: Run, store: Store | None, file: Path) -> None:
        """That of a dbt project also has its history from the store."""
        from tidegauge.render.dbt import sections
        from tidegauge.render.html import write_report

        write_report(run, file, sections(store, run) if store and self.project else ())


def configure(
    target: Any = None,
    *,
    config: ConfigChoice = None,
    table: str | Sequence[str] = (),
    **settings: Any,
) -> Setup:
    """Puts a target, a config and settings together. Settings win over the config."""
    frame = target if is_frame(target) else None
    if frame is None and not isinstance(target, str | PathLike | None):
        raise TidegaugeError(
            f"A {type(target).__name__} cannot be checked. Pass a path, a URL, "
            "or a polars, pandas, Arrow or Spark data frame."
        )
    path = fspath(target) if isinstance(target, str | PathLike) else ""
    if config is None and path.endswith((".yml", ".yaml")) and not dbt.is_project(path):
        config, target = path, None
    for_dbt = {key.removeprefix("dbt_"): settings.pop(key) for key in _FOR_DBT if key in settings}
    if isinstance(config, dict):
        config = validated(Config, config)
    elif not isinstance(config, Config):
        if target is config is None and not find_config() and dbt.is_project("."):
            target = "."
        wanted = config is not None or (target is None and not settings.get("source"))
        config = (
            load_config(Path(config) if config else None) if wanted else Config.model_construct()
        )
    if frame is None and target is not None:
        url = fspath(target)
        # A target is relative to the current folder, and a config's paths to its own.
        local = "://" not in url and config.folder != Path()
        settings["source"] = str(Path(url).expanduser().absolute()) if local else url
    config = with_options(config, settings)
    tables = [str(name) for name in listed(table or ())]
    if (
        frame is None
        and config.source
        and dbt.is_project(place := config.folder / config.source.url)
    ):
        project = dbt.load_project(place, base=config, **for_dbt)
        # Under its name in the warehouse, a model would be read without its private columns.
        known = [node.key for node in project.nodes]
        for name in tables:
            if not any(matches(key, name) for key in known):
                hint = suggest(name, known)
                raise TidegaugeError(f'No selected dbt table is called "{name}". {hint}')
        tables = [key for key in known if any(matches(key, name) for name in tables)]
        return Setup(project.config, tables, project=project)
    if any(for_dbt.values()):
        raise TidegaugeError(
            "select, exclude and target are for dbt projects. Choose tables with --table."
        )
    file = config._places.file if config._places and not settings.get("source") else None
    return Setup(config, tables, frame, config_file=file)


def store_location(config: Config | None = None, given: str | PathLike[str] | None = None) -> str:
    """The one given, or else the config's, or else .tidegauge beside the config."""
    if given is not None:
        return fspath(given)
    if config is None:
        file = find_config()
        config = load_config(file) if file else Config.model_construct()
    named = config.store or DEFAULT_STORE
    return named if "://" in named else str(config.folder / Path(named).expanduser())


def open_store(given: str | PathLike[str] | None = None, config: ConfigChoice = None) -> Store:
    """An existing store, for commands that only look at it or change incidents."""
    from tidegauge.store import Store

    loaded = None if config is None else configure(config=config).config
    return Store(store_location(loaded, given), create=False)


def configured_environment(store: Store, file: Path | None) -> str | None:
    """The one that this config sets, for commands that only work on the store."""
    from tidegauge.store.browse import environments

    try:
        config = load_config(file)
    except TidegaugeError:  # With --store, they need neither a config nor its secrets.
        return None
    if "environment" not in config.model_fields_set:
        return None
    with store.reading() as connection:
        known = environments(connection)
    # A dbt project adds its target to the name, and none of several targets is the one.
    name = config.environment
    own = [one for one in known if one.startswith(f"{name}/") and name not in known] or [name]
    return None if own[1:] else own[0]
