"""Which target the artifacts were made for. dbt does not say, so it is worked out."""

from typing import Any

from tidegauge.dbt.folder import mapping
from tidegauge.dbt.jinja import render
from tidegauge.dbt.manifest import Manifest
from tidegauge.dbt.profiles import Target
from tidegauge.errors import TidegaugeError

_PLACE_KEYS = ("type", "database", "dbname", "project", "catalog", "path", "schema", "dataset")


def check_manifest(manifest: Manifest, results: dict[str, Any] | None, target: Target) -> None:
    """Refuses a manifest whose tables are another target's."""
    misfit = _misfit(manifest, target.output)
    others = [name for name, output in target.others.items() if _fits(manifest, output)]
    if misfit and not others and manifest.metadata.get("adapter_type") == target.type:
        # With its own naming macros, a project may put its models anywhere.
        own = f"macro.{manifest.folder.name}.generate_{misfit[0]}_name"
        misfit = None if own in mapping(manifest.raw.get("macros")) else misfit
    if results and results["metadata"].get("invocation_id") == manifest.invocation:
        named = mapping(results.get("args")).get("target")
        if named == target.name:
            return
        if named:
            others, misfit = [named], misfit or ("target", named)
    if misfit:
        built = f'the target "{others[0]}"' if others else f'the {misfit[0]} "{misfit[1]}"'
        raise TidegaugeError(
            f'The manifest was built for {built}, not for the target "{target.name}". '
            f"Run `dbt parse --target {target.name}`"
            + (f", or check with --target {others[0]}." if others else ".")
        )


def is_for(results: dict[str, Any], manifest: Manifest, target: Target) -> bool:
    """Whether run_results.json, which may be older than the manifest, is this target's."""
    if named := mapping(results.get("args")).get("target"):
        return bool(named == target.name)
    return target.is_default and all(
        result["relation_name"] == node.relation
        for result in results["results"]
        if result.get("relation_name")
        and (node := manifest.nodes.get(result.get("unique_id")))
        and node.relation
    )


def _fits(manifest: Manifest, output: dict[str, Any]) -> bool:
    try:
        place = render({key: output.get(key) for key in _PLACE_KEYS}, {}, "")
    except TidegaugeError:
        return False
    return not _misfit(manifest, place)


def _misfit(manifest: Manifest, output: dict[str, Any]) -> tuple[str, str] | None:
    """The first thing about the manifest that dbt would not have made from this output."""
    if (adapter := manifest.metadata.get("adapter_type")) and adapter != output.get("type"):
        return "adapter", adapter
    database = next(filter(None, map(output.get, _PLACE_KEYS[1:5])), None)
    if adapter == "duckdb" and not database:
        database = str(output.get("path")).replace("\\", "/").rpartition("/")[2].rsplit(".", 1)[0]
    schema = str(output.get("schema") or output.get("dataset") or "main").casefold()
    for node in manifest.tables:
        if node.type not in ("model", "seed"):
            continue
        found = node.raw.get("database")
        comparable = database and found and not node.config.get("database")
        if comparable and str(found).casefold() != str(database).casefold():
            return "database", str(found)
        custom = str(node.config.get("schema") or "").strip().casefold()
        found = str(node.raw.get("schema"))
        if found.casefold() not in (
            (f"{schema}_{custom}", custom, schema) if custom else (schema,)
        ):
            return "schema", found
    return None
