"""Creates a store in the current format, upgrades an older one and refuses a newer one."""

from importlib import import_module
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, inspect

from tidegauge.store.backend import Backend, StoreError
from tidegauge.store.schema import metadata

VERSION = "0001"
"""The newest revision in migrations/versions."""
MIGRATIONS = Path(__file__).parent / "migrations"
version_table = Table(
    "tidegauge_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="tidegauge_version_pkc"),
)


def all_tables() -> MetaData:
    for module in ("feedback", "outbox", "artifacts"):
        import_module(f"tidegauge.store.{module}")
    return metadata


def stored_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(version_table.name):
        return None
    found: str | None = connection.scalar(version_table.select())
    return found


def is_current(connection: Connection, location: str) -> bool:
    if (found := stored_version(connection)) is None:
        theirs = set(inspect(connection).get_table_names())
        if theirs if connection.dialect.name == "sqlite" else theirs & all_tables().tables.keys():
            raise StoreError(
                f"{location} holds other tables and is no store. Choose another --store."
            )
    elif not (found.isdigit() and found <= VERSION):
        raise StoreError(
            f"The store at {location} has format {found}, from a newer tidegauge; this one reads "
            f"up to {VERSION}. Upgrade tidegauge, or choose another --store."
        )
    return found == VERSION


def upgrade(backend: Backend) -> None:
    """In one transaction, so a store is never left between formats."""
    backend.prepare()
    with backend.transaction() as connection:
        if is_current(connection, backend.location):
            return
        if found := stored_version(connection):
            backend.back_up(f".{found}.backup")
            migrate(connection)
        else:
            _create(connection)


def _create(connection: Connection) -> None:
    """Without Alembic, which takes longer to import than a small check takes to run."""
    from tidegauge.store.views import definitions

    all_tables().create_all(connection, checkfirst=False)
    for name, query in definitions(connection.dialect).items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")
    version_table.create(connection)
    connection.execute(version_table.insert().values(version_num=VERSION))


def migrate(connection: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)
