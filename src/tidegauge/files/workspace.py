"""An embedded DuckDB and a private temporary folder, in which files become tables."""

import itertools
import os
import tempfile
from pathlib import Path
from typing import Any, Self

import duckdb

from tidegauge.errors import TidegaugeError

MEMORY_VARIABLE = "TIDEGAUGE_MEMORY_LIMIT"


class Workspace:
    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tidegauge-", ignore_cleanup_errors=True)
        self._numbers = itertools.count()
        defaults = {
            "memory_limit": os.environ.get(MEMORY_VARIABLE, "1GB"),
            "temp_directory": str(self.new_path()),
        }
        fixed = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
        self.database = duckdb.connect(config=dict(fixed))
        for key, value in (defaults | (settings or {}) | {"TimeZone": "UTC"}).items():
            try:
                if key not in fixed:
                    self.database.execute(f"SET GLOBAL {quoted(key)} = {literal(str(value))}")
            except duckdb.Error:
                self.close()
                name = MEMORY_VARIABLE if value is defaults["memory_limit"] else key
                raise TidegaugeError(f"DuckDB refuses the setting {name}. Check it.") from None
        # The lock also stops the table functions that write logs and profiles to any path.
        self.database.execute("CREATE SCHEMA loaded; SET lock_configuration = true")

    def new_path(self) -> Path:
        return Path(self._folder.name) / str(next(self._numbers))

    def new_table(self) -> str:
        return f"memory.loaded.t{next(self._numbers)}"

    def close(self) -> None:
        self.database.close()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def path_literal(path: Path) -> str:
    """DuckDB takes every path as a glob, so its wildcards are escaped."""
    return literal("".join(f"[{c}]" if c in "*?[" else c for c in str(path)))
