"""An embedded DuckDB and a private temporary folder, in which files become tables."""

import errno
import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import duckdb

from tidegauge.errors import TidegaugeError

MEMORY_VARIABLE = "TIDEGAUGE_MEMORY_LIMIT"
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_BYTES_FOR_A_THREAD = 250 * 10**6
_BYTES_FOR_A_COLUMN = 500_000


class Workspace:
    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tidegauge-", ignore_cleanup_errors=True)
        self._numbers = itertools.count()
        fixed = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
        self.database = duckdb.connect(config=dict(fixed))
        threads, self._share = self.database.execute(
            "SELECT current_setting('threads'), "
            "parse_formatted_bytes(current_setting('memory_limit'))"
        ).fetchall()[0]
        self._memory = min(self._share, max(10**9, threads * _BYTES_FOR_A_THREAD))
        self._is_capped = bool(
            os.environ.get(MEMORY_VARIABLE) or "memory_limit" in (settings or {})
        )
        defaults = {
            "memory_limit": os.environ.get(MEMORY_VARIABLE) or f"{self._memory}B",
            "temp_directory": str(self.new_path()),
            # It joins a query for each COUNT(DISTINCT), which is slower with many aggregates.
            "disabled_optimizers": "distinct_aggregate_rewrite",
        }
        for key, value in (defaults | (settings or {}) | {"TimeZone": "UTC"}).items():
            try:
                if key not in fixed:
                    self.database.execute(f"SET GLOBAL {quoted(key)} = {literal(str(value))}")
            except duckdb.Error:
                self.close()
                name = MEMORY_VARIABLE if value is defaults["memory_limit"] else key
                raise TidegaugeError(f"DuckDB refuses the setting {name}. Check it.") from None
        # The lock also stops the table functions that write logs and profiles to any path.
        self.database.execute(
            "CREATE SCHEMA loaded;"
            "SET allowed_configs = ['enable_optimizer', 'enable_progress_bar', 'memory_limit'];"
            "SET lock_configuration = true"
        )

    def make_room(self, columns: int, connection: duckdb.DuckDBPyConnection) -> None:
        """Each column needs buffers that cannot be spilled, so thousands need more memory."""
        wanted = min(self._share, columns * _BYTES_FOR_A_COLUMN)
        if wanted > self._memory and not self._is_capped:
            self._memory = wanted
            connection.execute(f"SET GLOBAL memory_limit = '{wanted}B'")

    def connect(self) -> duckdb.DuckDBPyConnection:
        """One for each thread. In a notebook, DuckDB would draw its progress unasked."""
        return self.database.cursor().execute("SET SESSION enable_progress_bar = false")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around work that fills the folder, so that a full disk is not blamed on a user's file."""
        try:
            yield
        except (OSError, duckdb.IOException) as error:
            if reason := next((reason for reason in _NO_ROOM if reason in str(error)), None):
                raise TidegaugeError(
                    f"Cannot write to the temporary folder {Path(self._folder.name).parent}: "
                    f"{reason}. Make room, or point TMPDIR at a larger disk."
                ) from None
            raise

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
