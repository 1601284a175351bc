"""One file an engine: connect, describe a table, and the SQL that differs."""

from importlib import import_module
from inspect import getmembers, isabstract, isclass
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from tidegauge.config.sources import Source
from tidegauge.engines.address import file_of, scheme_of
from tidegauge.engines.base import Engine
from tidegauge.errors import TidegaugeError, suggest

_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "sc": "spark"}


def open_source(source: Source, folder: Path) -> Engine:
    """The engine for a file, folder, glob or URL. Relative paths start from `folder`."""
    if database := database_for(source, folder):
        engine: Engine = database(source, folder)
        return engine
    from tidegauge.engines.duckdb import DuckDB
    from tidegauge.files.cloud import is_cloud

    scheme = scheme_of(source.url)
    if scheme not in (None, "duckdb", "file", "http", "https") and not is_cloud(source.url):
        known = [*filter(_database_in, _modules()), *_ALIASES, "duckdb", "s3", "gs", "az"]
        hint = suggest(str(scheme), known, limit=20)
        raise TidegaugeError(f"tidegauge does not read {scheme}:// addresses. {hint}")
    if scheme == "duckdb":
        source = source.model_copy(update={"url": str(file_of(source.url, folder))})
    return DuckDB.open(source, folder)


def open_frame(frame: Any, name: str) -> Engine:
    """An engine whose one table is a data frame."""
    if type(frame).__module__.startswith("pyspark.sql"):
        from tidegauge.engines.spark import Spark

        return Spark.of_frame(frame, name)
    from tidegauge.engines.duckdb import DuckDB

    return DuckDB.of_frame(frame, name)


def database_for(source: Source, folder: Path) -> Any:
    """The class of the engine that serves a source, unless that is DuckDB."""
    scheme = source.engine or scheme_of(source.url)
    if scheme is None and _is_sqlite(file_of(source.url, folder)):
        scheme = "sqlite"
    module = scheme and _ALIASES.get(scheme, scheme)
    return _database_in(module) if module and module in _modules() else None


def _modules() -> list[str]:
    return [module.name for module in iter_modules(__path__)]


def _database_in(module: str) -> Any:
    """The engine that a module is named after, if it has one."""
    from tidegauge.engines.database import Database

    for name, found in getmembers(import_module(f"{__name__}.{module}"), isclass):
        if name.lower() == module and issubclass(found, Database) and not isabstract(found):
            return found
    return None


def _is_sqlite(path: Path) -> bool:
    try:
        if path.is_file():
            with path.open("rb") as file:
                return file.read(16) == b"SQLite format 3\0"
    except OSError:
        pass  # The reader of files says what is wrong.
    return False
