"""A table's settings: what dbt knows of it, then Elementary's tests, then `meta.tidegauge`."""

from functools import partial, reduce
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel
from sqlglot import exp

from tidegauge.config.document import read_text
from tidegauge.config.load import validated
from tidegauge.config.project import merged
from tidegauge.config.rules import SqlTest
from tidegauge.config.table import TableSettings
from tidegauge.dbt.arguments import Fill
from tidegauge.dbt.folder import mapping
from tidegauge.dbt.jinja import render
from tidegauge.dbt.manifest import Manifest, Node, meta_of, names, tags_of
from tidegauge.dbt.ownership import alert_settings
from tidegauge.dbt.profiles import Target
from tidegauge.dbt.translation import Translation
from tidegauge.dbt.tuning import Settings, given
from tidegauge.engines.sql import parse_expression
from tidegauge.errors import TidegaugeError


def filler(manifest: Manifest, target: Target, node: Node | None = None) -> Fill:
    """Fills in the Jinja of a setting or a SQL test."""

    def relation(found: Node) -> str:
        if not found.relation:
            raise TidegaugeError(
                f"{found.key} is ephemeral, so SQL cannot name it. Use its parents."
            )
        return found.relation

    shown = {key: target.output.get(key) for key in ("type", "schema", "database")}
    context = {
        "ref": lambda *parts, **version: relation(manifest.ref(*parts, **version)),
        "source": lambda *parts: relation(manifest.source(*parts)),
        "var": manifest.var,
        "config": lambda *_, **__: "",
        "is_incremental": lambda: False,
        "target": shown | {"name": target.name},
        **given(this=node and node.relation),
    }
    return partial(render, context=context, what=f"A setting of {node.key if node else 'a table'}")


def table_settings(
    node: Node, manifest: Manifest, target: Target, translation: Translation
) -> TableSettings:
    fill = filler(manifest, target, node)
    limits = source_freshness(node, target.dialect, translation.notes)
    native = mapping(node.meta.get("tidegauge"))
    columns = {
        name: block
        for name, raw in node.columns.items()
        if (block := meta_of(raw).get("tidegauge"))
    }
    own = _from_dbt(node, manifest)
    layers = [own, translation.settings, limits, fill(native), given(columns=fill(columns) or None)]
    try:
        settings = reduce(layered, (validated(TableSettings, layer) for layer in layers if layer))
    except TidegaugeError as error:
        file = str(node.raw.get("patch_path") or node.raw.get("original_file_path"))
        raise TidegaugeError(
            f"{file.split('://')[-1]}, in the meta of {node.key}: {error}"
        ) from None
    return with_sql_filled(settings, manifest.folder.path, fill) if settings.tests else settings


def layered(under: TableSettings, over: TableSettings) -> TableSettings:
    """Elementary's tests are entries in `checks`, which a further entry must not displace."""
    kept = [entry for entry in under.checks if entry not in over.checks]
    settings = merged(under, over)
    return settings.model_copy(update={"checks": over.checks + kept}) if kept else settings


def _from_dbt(node: Node, manifest: Manifest) -> Settings:
    private = {tag.casefold() for tag in names(manifest.folder.vars.get("pii_tags"), "pii")}

    def is_private(tags: list[str]) -> bool:
        return not private.isdisjoint(map(str.casefold, tags))

    columns = node.columns
    hidden = [name for name, raw in columns.items() if is_private(tags_of(raw))]
    description = node.meta.get("description") or node.raw.get("description")
    settings = {
        "name": node.relation,
        "time": node.config.get("event_time"),
        "description": description and str(description),
        "private": ["*"] if is_private(node.tags) else hidden,
        "upstream": manifest.upstream(node),
        "accept_columns": {name: raw.get("data_type") for name, raw in columns.items()},
    }
    return {key: value for key, value in settings.items() if value} | alert_settings(node, manifest)


def freshness_limits(node: Node) -> dict[str, str]:
    """A source's `warn_after` and `error_after`, as lengths of time."""
    freshness = mapping(node.raw.get("freshness"))
    return {
        key: f"{limit['count']} {limit['period']}"
        for key in ("warn_after", "error_after")
        if (limit := mapping(freshness.get(key))).get("count") is not None and limit.get("period")
    }


def loaded_at(node: Node, dialect: str) -> str | None:
    """A source's `loaded_at_field`, if that is a column or a mere cast of one."""
    try:
        field = parse_expression(node.raw.get("loaded_at_field") or "", dialect, "loaded_at_field")
    except TidegaugeError:
        return None
    while isinstance(field, exp.Cast | exp.Paren):
        field = field.this
    return ".".join(part.name for part in field.parts) if isinstance(field, exp.Column) else None


def source_freshness(node: Node, dialect: str, notes: list[str]) -> Settings:
    if node.type != "source":
        return {}
    column, limits = loaded_at(node, dialect), freshness_limits(node)
    if limits and not column:
        notes.append(
            "Its freshness limits are judged only by `dbt source freshness`, "
            "because `loaded_at_field` is not a plain column."
        )
    if not (column and limits):
        return given(loaded_at=column)
    fails = "error_after" in limits
    freshness = given(
        enabled=True,
        limit=limits.get("error_after", limits.get("warn_after")),
        warn=limits.get("warn_after") if fails else None,
        severity=None if fails else "medium",
        where=mapping(node.raw.get("freshness")).get("filter"),
    )
    return {"loaded_at": column, "freshness": freshness}


def with_sql_filled[S: TableSettings](settings: S, folder: Path, fill: Fill) -> S:
    """The settings with `ref()` and `source()` resolved in their SQL, also in files."""

    def filled(key: str, value: Any) -> Any:
        if key == "tests" and isinstance(value, list):
            return [one for test in value for one in _filled_test(test, folder, fill)]
        if isinstance(value, BaseModel):
            keys = value.model_fields_set - {"alerts", "source", "sources", "tables"}
            return value.model_copy(update={k: filled(k, getattr(value, k)) for k in keys})
        if isinstance(value, dict):
            return {name: filled("", item) for name, item in value.items()}
        if isinstance(value, list):
            return [filled("", item) for item in value]
        return fill(value) if key in ("where", "sql", "table") else value

    return cast(S, filled("", settings))


def _filled_test(test: SqlTest, folder: Path, fill: Fill) -> list[SqlTest]:
    if test.file is None:
        return [test.model_copy(update={"sql": fill(test.sql)})]
    from tidegauge.rules.declared import LARGEST_TEST, files_at

    return [
        test.model_copy(
            update={"file": None, "sql": fill(read_text(file, LARGEST_TEST))}
            | {"name": test.name or file.stem}
            if file.suffix.lower() == ".sql" and file.is_file()
            else {"file": str(file)}
        )
        for file in files_at(folder.absolute(), test.file)
    ]
