"""One file an engine: connect, describe a table, and the SQL that differs."""

from pathlib import Path
from typing import Any

from tidegauge.config.sources import Source
from tidegauge.engines.base import Engine


def open_source(source: Source, folder: Path) -> Engine:
    """The engine for a file, folder, glob or URL. Relative paths start from `folder`."""
    from tidegauge.engines.duckdb import DuckDB

    return DuckDB.open(source, folder)


def open_frame(frame: Any, name: str) -> Engine:
    """An engine whose one table is a data frame."""
    from tidegauge.engines.duckdb import DuckDB

    return DuckDB.of_frame(frame, name)
