"""The one way that tidegauge writes to a database: whole tables, on a connection of their own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tidegauge.config.sources import Source
from tidegauge.engines import database_for
from tidegauge.engines.address import file_of, scheme_of
from tidegauge.engines.writing import staged, transactional
from tidegauge.engines.writing.base import TableExistsError, Writer
from tidegauge.errors import TidegaugeError

__all__ = ["TableExistsError", "Writer", "open_writer"]

_WRITERS: dict[str, type[Writer]] = {
    "postgres": transactional.PostgresWriter,
    "redshift": transactional.RedshiftWriter,
    "sqlite": transactional.SQLiteWriter,
    "mysql": staged.MySQLWriter,
    "snowflake": staged.SnowflakeWriter,
    "bigquery": staged.BigQueryWriter,
    "spark": staged.SparkWriter,
    "databricks": staged.DatabricksWriter,
}


@contextmanager
def open_writer(target: Source | str, folder: Path = Path()) -> Iterator[Writer]:
    """A writable connection to a database URL, or to a DuckDB or SQLite file."""
    source = Source(url=target) if isinstance(target, str) else target
    source = source.model_copy(update={"engine": None})
    scheme = scheme_of(source.url)
    if not scheme and source.url.endswith((".sqlite", ".sqlite3")):
        source = source.model_copy(update={"url": f"sqlite:///{file_of(source.url, folder)}"})
    writer: Writer
    if database := database_for(source, folder):
        writer = _WRITERS[database.dialect](database(source, folder, writable=True))
    elif scheme == "duckdb" or (not scheme and source.url.endswith((".duckdb", ".db"))):
        writer = transactional.DuckDBWriter(file_of(source.url, folder))
    else:
        raise TidegaugeError("Tables are written to a database URL, or a .duckdb or .sqlite file.")
    with closing(writer):
        yield writer
