"""A dbt project, ready to be checked."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

from tidegauge.checks.outcome import Outcome
from tidegauge.config.load import find_config, load_config, locate
from tidegauge.config.project import Config, merged
from tidegauge.config.table import TableSettings
from tidegauge.config.values import listed
from tidegauge.dbt import provenance
from tidegauge.dbt.elementary import REFERENCED
from tidegauge.dbt.folder import Folder, mapping, read_artifact
from tidegauge.dbt.manifest import Manifest, Node
from tidegauge.dbt.profiles import load_target
from tidegauge.dbt.selection import choose
from tidegauge.dbt.settings import filler, layered, table_settings, with_sql_filled
from tidegauge.dbt.translation import translate
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.explain.lineage import Lineage
from tidegauge.results import Run

if TYPE_CHECKING:
    from tidegauge.store import Store

_EXPECTS_ROWS = {"static", "freshness", "deadline", "checks", "row_count"}


class Project:
    def __init__(
        self,
        folder: Folder,
        *,
        select: Sequence[str] = (),
        exclude: Sequence[str] = (),
        target: str | None = None,
        profiles_dir: Path | str | None = None,
        base: Config | None = None,
    ) -> None:
        self.folder, self._base = folder, base or Config()
        self.target = load_target(folder, target, profiles_dir)
        self.manifest = self._read_manifest()
        self.nodes = choose(self.manifest, select, exclude)
        self.is_whole = not select
        self.translations = {
            node.id: translate(node, self.manifest, filler(self.manifest, self.target, node))
            for node in self.nodes
        }

    def _read_manifest(self) -> Manifest:
        folder, parse = self.folder, f"parse --target {self.target.name}"
        if not (raw := read_artifact(folder.artifacts / "manifest.json", "nodes", parse)):
            raise TidegaugeError(
                f"{folder.artifacts} has no manifest.json. Run `dbt {parse}` or `dbt build` in "
                f"{folder.path} first."
            )
        manifest = Manifest(raw, folder)
        results = read_artifact(folder.artifacts / "run_results.json", "results", "build")
        provenance.check_manifest(manifest, results, self.target)
        ours = results and provenance.is_for(results, manifest, self.target)
        self.run_results = results if ours else None
        if results and results["metadata"].get("invocation_id") == manifest.invocation:
            folder.vars |= mapping(mapping(results.get("args")).get("vars"))
        return manifest

    @cached_property
    def settings(self) -> dict[str, TableSettings]:
        return {node.key: self.config.settings_for(node.key) for node in self.nodes}

    @cached_property
    def selected(self) -> list[str]:
        keys = [key for key, settings in self.settings.items() if not settings.paused]
        if not keys:
            raise TidegaugeError("All the selected tables are paused. Name one with --table.")
        return keys

    def idle_entries(self) -> Iterator[tuple[str, str]]:
        """The config's entries that apply to nothing, as after a model is renamed, and why."""
        given, known = self._given, [node.key for node in self.manifest.tables]
        disabled = mapping(self.manifest.raw.get("disabled")).values()
        others = [Node(raw).key for versions in disabled for raw in versions]
        used = {key for name in known + others for key in given.keys_for(name)}
        for key, entry in given.tables.items():
            if key not in used and not entry.paused:
                place = locate(given, "tables", key)
                reason = f'The dbt project has no table "{key}". {suggest(key, known)}'
                yield key, f"{place}: " * bool(place) + reason

    @cached_property
    def config(self) -> Config:
        given = self._given
        tables = dict(given.tables)
        for node in self.nodes:
            translation = self.translations[node.id]
            settings = table_settings(node, self.manifest, self.target, translation)
            own = tables.get(node.key)
            tables[node.key] = layered(settings, own) if own else settings
        environment = self.target.name
        if "environment" in given.model_fields_set and given.environment != environment:
            environment = f"{given.environment}/{environment}"
        if other := next((name for name in given.sources if name != "dbt"), None):
            raise TidegaugeError(
                f'The source "{other}" cannot be checked together with a dbt project. '
                "Give it a config of its own, or declare its tables as dbt sources."
            )
        source = given.sources.get("dbt") or self.target.source(self.folder.path)
        changes = {"source": source, "sources": {}, "tables": tables}
        config = given.model_copy(update=changes | {"environment": environment})
        config._folder, config._overrides = self._base.folder, self._base.overrides
        config._of_dbt, seeded = True, self._seeded()
        for key in (node.key for node in self.nodes if node.id in seeded):
            if _EXPECTS_ROWS.isdisjoint(config.settings_for(key).model_fields_set):
                tables[key] = tables[key].model_copy(update={"static": True})
        return config

    @cached_property
    def _given(self) -> Config:
        """The caller's config. Unless that came from a file, the project's own lies under it."""
        configs = [self._base]
        file = find_config(self.folder.path)
        if file and not self._base._places:
            own = load_config(file)
            if not own.source or (own.folder / own.source.url).resolve() == self.folder.path:
                if own.store and "://" not in own.store:
                    own.store = str(own.folder / own.store)
                configs.insert(0, own)
        return reduce(merged, map(self._filled, configs))

    def _filled(self, config: Config) -> Config:
        nodes = {node.key: node for node in self.manifest.tables}
        fill = partial(filler, self.manifest, self.target)
        tables = {
            key: with_sql_filled(entry, config.folder, fill(nodes.get(key)))
            for key, entry in config.tables.items()
        }
        return with_sql_filled(config, config.folder, fill()).model_copy(update={"tables": tables})

    def _seeded(self) -> set[str]:
        """Seeds, and what is built from seeds alone: no load is due, so none can be late."""
        nodes = self.manifest.nodes
        static = {key for key, node in nodes.items() if node.type == "seed"}
        edge = set(static)
        while edge:
            below = {child for key in edge for child in self.manifest.children.get(key, ())}
            edge = {key for key in below - static if static.issuperset(nodes[key].parents)}
            static |= edge
        return static

    @cached_property
    def lineage(self) -> Lineage:
        from tidegauge.dbt.columns import ColumnLineage

        shown = self.manifest.shown
        return Lineage(
            parents={node.key: self.manifest.upstream(node) for node in shown},
            owners={node.key: self.manifest.owners(node) for node in shown},
            exposures={
                node.key: {
                    str(mapping(column).get("column_name")).casefold()
                    for column in listed(node.meta.get(REFERENCED) or [])
                }
                for node in shown
                if node.type == "exposure"
            },
            reads=ColumnLineage(self.manifest, self.target),
        )

    def outside(self, store: Store | None, as_of: datetime | None = None) -> dict[str, Outcome]:
        """Records the artifacts, and says by table what they show."""
        from tidegauge.dbt.outcomes import outcomes

        return outcomes(self, store, as_of or datetime.now(UTC))

    def record(self, store: Store, run: Run) -> None:
        """Keeps a run's own verdicts beside dbt's test results."""
        from tidegauge.dbt.artifacts import invocation_of_run
        from tidegauge.store.artifacts import record

        record(store, self.config.environment, invocation_of_run(run, self.nodes))
