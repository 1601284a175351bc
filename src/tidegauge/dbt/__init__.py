"""A dbt project as a config, its artifacts as history, and its lineage. No dbt-core needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tidegauge.config.project import Config
    from tidegauge.dbt.project import Project

PROJECT_FILE = "dbt_project.yml"


def is_project(path: Path | str) -> bool:
    """Whether this is a dbt project's folder, or its dbt_project.yml."""
    path = Path(path)
    try:
        return (path if path.name == PROJECT_FILE else path.expanduser() / PROJECT_FILE).is_file()
    except OSError, RuntimeError:
        return False


def load_project(
    path: Path | str,
    *,
    select: Sequence[str] | str | None = None,
    exclude: Sequence[str] | str | None = None,
    target: str | None = None,
    profiles_dir: Path | str | None = None,
    target_path: Path | str | None = None,
    base: Config | None = None,
) -> Project:
    """Reads the project and its artifacts. `base` wins over what the project says."""
    from tidegauge.dbt.folder import Folder
    from tidegauge.dbt.project import Project

    return Project(
        Folder.at(path, target_path),
        select=[select] if isinstance(select, str) else select or (),
        exclude=[exclude] if isinstance(exclude, str) else exclude or (),
        target=target,
        profiles_dir=profiles_dir,
        base=base,
    )
