"""Runs dbt, and works out from its arguments what to monitor afterwards."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tidegauge import wording
from tidegauge.dbt import PROJECT_FILE
from tidegauge.dbt.folder import Folder, dbt_variable, read_artifact
from tidegauge.errors import TidegaugeError

_OUR_BIN = str(Path(sys.executable).parent)
_RESULTS = ("run_results.json", "sources.json")
_FAILURE = "tidegauge_failure.txt"
_NARROWING = ("-s", "--select", "-m", "--model", "--models", "--exclude", "--selector")


@dataclass
class Ran:
    status: int
    project: Path
    target: str | None
    profiles_dir: Path | None
    select: list[str]
    """What dbt ran, if it was told to run only a part."""


def run_dbt(arguments: Sequence[str], executable: str = "dbt", *, quiet: bool = False) -> Ran:
    """`quiet` sends what dbt prints to standard error."""
    if not (program := shutil.which(executable) or shutil.which(executable, path=_OUR_BIN)):
        raise TidegaugeError(f'"{executable}" is not on the PATH. Give its path with --dbt.')
    flags = _flags(arguments)
    # dbt reads these in place of its flags, and so does the check that follows.
    for name, value in (("TARGET_PATH", flags.target_path), ("PROFILE", flags.profile)):
        if value:
            os.environ[f"DBT_{name}"] = value
    folder = Folder.at(flags.project_dir or dbt_variable("PROJECT_DIR") or _nearest_project())
    before = _written(folder)
    status = subprocess.call([program, *arguments], stdout=sys.__stderr__ if quiet else None)
    new = [name for name, stamp in _written(folder).items() if stamp != before[name]]

    note = folder.artifacts / _FAILURE
    if status and not new and folder.artifacts.is_dir():
        command = wording.printable(next((word for word in arguments if word[:1] != "-"), ""))
        note.write_text(f"`dbt {command}` stopped with status {status} before it ran anything")
    select = []
    if any(word.partition("=")[0] in _NARROWING for word in arguments):
        for name in new:
            artifact = read_artifact(folder.artifacts / name, "results", "build") or {}
            select += [f"id:{result['unique_id']}" for result in artifact.get("results", [])]
    return Ran(status if status >= 0 else 2, folder.path, flags.target, flags.profiles_dir, select)


def failure(folder: Folder) -> str | None:
    """Why dbt's last run left no results, if it has left none since."""
    note = folder.artifacts / _FAILURE
    if note.is_file() and note.stat().st_mtime_ns >= max(_written(folder).values()):
        return note.read_text()
    return None


def _flags(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-t", "--target", nargs="?")
    for flag in ("--project-dir", "--target-path", "--profile"):
        parser.add_argument(flag, nargs="?")
    parser.add_argument("--profiles-dir", nargs="?", type=Path)
    return parser.parse_known_args(arguments)[0]


def _nearest_project() -> Path:
    here = Path.cwd()
    return next((up for up in (here, *here.parents) if (up / PROJECT_FILE).is_file()), here)


def _written(folder: Folder) -> dict[str, int]:
    files = {name: folder.artifacts / name for name in _RESULTS}
    return {name: file.stat().st_mtime_ns if file.is_file() else 0 for name, file in files.items()}
