"""How Spark reads what is not in its catalog: Parquet and Delta paths, and database tables."""

import re
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote, urlencode

from tidegauge.config.sources import Source
from tidegauge.engines import database_for
from tidegauge.engines.address import scheme_of
from tidegauge.engines.database import TAG, Names, given, table_at
from tidegauge.errors import TidegaugeError
from tidegauge.files import cloud, targets
from tidegauge.files.parts import Part
from tidegauge.files.workspace import Workspace

Readers = dict[Names, Callable[[Any], Any]]

# For each dialect: the JDBC scheme, the driver's class, and where Debian installs it.
_JDBC = {
    "postgres": ("postgresql", "org.postgresql.Driver", "/usr/share/java/postgresql.jar"),
    "mysql": ("mysql", "com.mysql.cj.jdbc.Driver", None),
}
_HADOOP_SCHEMES = {"s3": "s3a", "gcs": "gs"}


def readers_for(source: Source, folder: Path) -> tuple[str, Readers]:
    """The source's identity, and for each of its tables what makes a data frame from a session."""
    if database := database_for(source, folder):
        if database.dialect not in _JDBC:
            raise TidegaugeError(
                "`engine: spark` reads PostgreSQL, MySQL, Parquet and Delta. Remove it."
            )
        with database(source, folder) as engine:
            paths = [engine.find(name).path[-2:] for name in engine.tables()]
            return engine.identity, {path: partial(_read_table, engine, path) for path in paths}
    if (scheme := scheme_of(source.url)) not in (None, "file"):
        # The cluster lists these, with credentials that this process may lack.
        url = _HADOOP_SCHEMES.get(scheme, scheme) + source.url[len(scheme) :]
        name = PurePosixPath(re.split(r"/[^/]*[*{]", url)[0]).stem
        return cloud.without_credentials(source.url), {(name,): partial(_read_folder, url)}
    root = targets.local_path(source.url, folder)
    if (root / "_delta_log").is_dir():
        return str(root), {(root.name,): partial(_read_folder, str(root))}
    with closing(Workspace()) as workspace:
        target = targets.find(source.url, folder, {}, workspace)
    return target.identity, {
        (name,): partial(_read_parts, parts) for name, parts in target.tables.items()
    }


def _read_parts(parts: list[Part], session: Any) -> Any:
    for part in parts:
        if part.format != "parquet":
            raise TidegaugeError(f"`engine: spark` reads Parquet, not {part.name}. Remove it.")
    files = [part.location for part in parts]
    reader = session.read.option("mergeSchema", "true")
    if "=" in parts[0].name.rpartition("/")[0]:
        reader = reader.option("basePath", re.sub(r"(/[^/]+=[^/]*)+/[^/]+$", "", files[0]))
    return reader.parquet(*(re.sub(r"[][{}*?]", r"\\\g<0>", file) for file in files))


def _read_folder(location: str, session: Any) -> Any:
    # A Delta table read as Parquet would count the rows that were deleted.
    try:
        log = session.read.format("binaryFile").load(f"{location.rstrip('/')}/_delta_log/*.json")
        delta = bool(log.inputFiles())
    except Exception as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
        delta = False
    reader = session.read.format("delta" if delta else "parquet")
    return reader.option("mergeSchema", "true").load(location)


def _read_table(engine: Any, path: Names, session: Any) -> Any:
    scheme, driver, jar = _JDBC[engine.dialect]
    address = engine.address
    if jar and Path(jar).exists() and hasattr(session, "_jvm"):
        session.sql(f"ADD JAR '{jar}'")
    database = quote(engine.catalog or engine.schema or "")
    extras = urlencode({k: v for k, v in address.options.items() if k.startswith("ssl")})
    place = f"{address.host or 'localhost'}{f':{address.port}' if address.port else ''}"
    options = given(user=address.user, password=address.password) | {
        "url": f"jdbc:{scheme}://{place}/{database}?{extras}",
        "driver": driver,
        "dbtable": engine.render(table_at(path)),
        "sessionInitStatement": "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"
        if engine.dialect == "postgres"
        else "SET SESSION TRANSACTION READ ONLY",
        "ApplicationName": TAG,
        "fetchsize": "10000",
        "useCursorFetch": "true",
        "preferTimestampNTZ": "true",
    }
    try:
        frame = session.read.format("jdbc").options(**options).load()
        _ = frame.schema
    except Exception as error:
        if "ClassNotFoundException" not in str(error):
            raise
        raise TidegaugeError(
            f"Spark has no {driver}. Name its JAR in the source's options, as `spark.jars`."
        ) from None
    return frame
