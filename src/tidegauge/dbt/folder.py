"""A dbt project's folder: dbt_project.yml, and where its artifacts are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import orjson
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from tidegauge.dbt import PROJECT_FILE
from tidegauge.dbt.jinja import render
from tidegauge.errors import TidegaugeError


@dataclass
class Folder:
    path: Path
    name: str
    profile: str | None
    artifacts: Path
    vars: dict[str, Any]
    """With those nested under `elementary` or the project's name lifted to the top."""

    @classmethod
    def at(cls, path: Path | str, target_path: Path | str | None = None) -> Self:
        path = Path(path).expanduser().resolve()
        path = path.parent if path.name == PROJECT_FILE else path
        if not (path / PROJECT_FILE).is_file():
            raise TidegaugeError(f"{path} has no {PROJECT_FILE}. Name a dbt project's folder.")
        project = read_yaml(path / PROJECT_FILE)
        given = mapping(project.get("vars"))
        context = {"var": given.get}
        name, profile, target = (
            render(project.get(key), context, f"`{key}` in {PROJECT_FILE}")
            for key in ("name", "profile", "target-path")
        )
        target = target_path or dbt_variable("TARGET_PATH") or target or "target"
        lifted = given | mapping(given.get(name)) | mapping(given.get("elementary"))
        return cls(path, str(name), dbt_variable("PROFILE") or profile, path / target, lifted)


def dbt_variable(name: str) -> str | None:
    """An environment variable that stands for one of dbt's flags, under either prefix."""
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class _LastKeyWins(SafeConstructor):
    def check_mapping_key(self, *_: Any) -> bool:
        return True


def read_yaml(file: Path) -> dict[str, Any]:
    """As dbt reads it: YAML 1.1, in which a repeated key replaces the first."""
    yaml = YAML(typ="safe", pure=True)
    yaml.version, yaml.Constructor = (1, 1), _LastKeyWins
    try:
        return mapping(yaml.load(file))
    except (YAMLError, ValueError) as error:
        # The library's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f"{file}:{mark.line + 1}" if mark else file
        raise TidegaugeError(
            f"{place}: this is not valid YAML. Check it with `dbt debug`."
        ) from None


def read_artifact(file: Path, content: str, command: str) -> dict[str, Any] | None:
    """A JSON file that `dbt COMMAND` writes, with `content` among its keys. None if absent."""
    try:
        artifact = mapping(orjson.loads(file.read_bytes()))
    except FileNotFoundError:
        return None
    except orjson.JSONDecodeError:
        artifact = {}
    if content not in artifact or not mapping(artifact.get("metadata")):
        raise TidegaugeError(
            f"{file} is incomplete, or dbt is still writing it. Run `dbt {command}` again."
        )
    return artifact
