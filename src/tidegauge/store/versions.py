"""Creates a store in the current format, upgrades an older one and refuses a newer one."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from tidegauge.errors import TidegaugeError
from tidegauge.store.schema import metadata

if TYPE_CHECKING:
    from tidegauge.store.database import Store

VERSION = "0001"
"""The newest revision in migrations/versions."""
MIGRATIONS = Path(__file__).parent / "migrations"
_version = Table(
    "tidegauge_version", MetaData(), Column("version_num", String(32), primary_key=True)
)


def all_tables() -> MetaData:
    for module in ("feedback", "outbox", "artifacts"):
        if Path(__file__).with_name(f"{module}.py").exists():
            import_module(f"tidegauge.store.{module}")
    return metadata


def _stored_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_version.name):
        return None
    found: str | None = connection.scalar(select(_version.c.version_num))
    return found


def is_current(connection: Connection, location: str) -> bool:
    if (found := _stored_version(connection)) is None:
        theirs = set(inspect(connection).get_table_names())
        if theirs if connection.dialect.name == "sqlite" else theirs & all_tables().tables.keys():
            raise TidegaugeError(
                f"{location} holds other tables and is no store. Choose another --store."
            )
    elif not (found.isdigit() and found <= VERSION):
        raise TidegaugeError(
            f"The store at {location} has format {found}, from a newer tidegauge; this one reads "
            f"up to {VERSION}. Upgrade tidegauge, or choose another --store."
        )
    return found == VERSION


def upgrade(store: "Store") -> None:
    """In one transaction, so a store is never left between formats."""
    if store.path:
        with store.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with store.transaction() as connection:
        if (found := _stored_version(connection)) is None:
            # Alembic takes longer to import than a small check takes to run.
            all_tables().create_all(connection, checkfirst=False)
            _version.create(connection)
            connection.execute(_version.insert().values(version_num=VERSION))
        elif found != VERSION:
            migrate(connection)


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
