"""Writes a project's Elementary tests as a tidegauge.yml, so that Elementary can be removed."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from tidegauge import wording
from tidegauge.dbt.folder import mapping
from tidegauge.dbt.manifest import Node
from tidegauge.dbt.project import Project
from tidegauge.dbt.settings import source_freshness
from tidegauge.dbt.tuning import Settings
from tidegauge.errors import TidegaugeError

_LONGEST_LINE = 70


@dataclass
class Imported:
    text: str
    tests: int
    tables: int
    gaps: list[str]
    """What is not carried over."""


def native_config(project: Project, folder: Path) -> Imported:
    """The config, for a file in `folder`. Owners, tags and dbt's own settings stay in dbt."""
    translated = {node.key: project.translations[node.id] for node in project.nodes}
    tables = {node.key: kept for node in project.nodes if (kept := _in_force(project, node))}
    gaps = [f"{key}: {gap}" for key, one in translated.items() for gap in one.gaps]
    if not (tables or gaps):
        raise TidegaugeError(
            "The manifest has no Elementary tests, so there is nothing to import. "
            "`tidegauge check .` needs no config."
        )
    source = Path(os.path.relpath(project.folder.path, folder)).as_posix()
    calls = {str(node.relation): _call(node) for node in project.manifest.tables}
    relations = re.compile("|".join(map(re.escape, sorted(calls, key=len, reverse=True))))

    def portable(text: str) -> str:
        """With no target's names in it, and no `${`, which would start a variable."""
        return relations.sub(lambda match: calls[match[0]], text).replace("${", "$${")

    text = StringIO()
    text.write(
        "# Imported from Elementary's tests. Owners, tags and freshness limits stay in dbt.\n"
    )
    text.writelines(f"# Not carried over: {wording.printable(gap)}\n" for gap in gaps)
    yaml = YAML()
    yaml.width = 4096
    yaml.indent(sequence=4, offset=2)
    entries = {key: _styled(settings, portable, flow=False) for key, settings in tables.items()}
    yaml.dump({"source": source} | ({"tables": entries} if entries else {}), text)
    tests = sum(len(one.honoured) for one in translated.values())
    return Imported(text.getvalue(), tests, len(tables), gaps)


def write_config(project: Project, file: Path, *, force: bool = False) -> Imported:
    imported = native_config(project, file.absolute().parent)
    try:
        with file.open("w" if force else "x", encoding="utf-8") as output:
            output.write(imported.text)
    except FileExistsError:
        raise TidegaugeError(
            f"{file} already exists. Replace it with --force, or write to another --output."
        ) from None
    return imported


def _in_force(project: Project, node: Node) -> Settings:
    """Without the settings that dbt's YAML overrules, since in the config they would win."""
    limits = source_freshness(node, project.target.dialect, [])
    later = {*limits, *mapping(node.meta.get("tidegauge"))} - {"checks"}
    settings = project.translations[node.id].settings
    return {key: v for key, v in settings.items() if key not in later or isinstance(v, dict)}


def _call(node: Node) -> str:
    if node.type == "source":
        return f"{{{{ source('{node.raw['source_name']}', '{node.name}') }}}}"
    version = node.raw.get("version")
    return f"{{{{ ref('{node.name}'{'' if version is None else f', v={version!r}'}) }}}}"


def _styled(value: Any, rewrite: Callable[[str], str], flow: bool = True) -> Any:
    """Short lists and maps go on one line."""
    styled: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        styled = CommentedMap({key: _styled(item, rewrite) for key, item in value.items()})
    elif isinstance(value, list):
        styled = CommentedSeq(_styled(item, rewrite) for item in value)
    else:
        return rewrite(value) if isinstance(value, str) else value
    if flow and len(str(value)) <= _LONGEST_LINE:
        styled.fa.set_flow_style()
    return styled
