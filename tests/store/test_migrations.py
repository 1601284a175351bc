"""After a change to the tables or views, run `python -m tidegauge.store.migrations`."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import inspect

from tests.store.helpers import broken, python, sql
from tidegauge.store import Store, StoreError, versions


def shape(connection):
    look = inspect(connection)
    found = {
        name: (
            [column | {"type": str(column["type"])} for column in look.get_columns(name)],
            look.get_pk_constraint(name),
            sorted(map(str, look.get_foreign_keys(name))),
            sorted(map(str, look.get_unique_constraints(name))),
            sorted(map(str, look.get_indexes(name))),
        )
        for name in look.get_table_names()
    }
    if connection.dialect.name == "sqlite":
        counted = "SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%' ORDER BY 1"
        found["counted"] = connection.exec_driver_sql(counted).all()
    return found | {name: look.get_view_definition(name).split() for name in look.get_view_names()}


def test_the_revisions_lead_to_what_a_new_store_has(location):
    with Store(location) as store, store.transaction() as connection:
        created = shape(connection)
        for view in inspect(connection).get_view_names():
            connection.exec_driver_sql(f"DROP VIEW {view}")
        versions.all_tables().drop_all(connection)
        versions.version_table.drop(connection)
        versions.migrate(connection)
        assert shape(connection) == created
        assert versions.stored_version(connection) == versions.VERSION
    assert {"tidegauge_metrics", "actions", "alert_outbox", "dbt_results"} <= created.keys()


def test_a_new_store_imports_neither_alembic_nor_an_engine():
    code = "import sys, tidegauge.store; tidegauge.store.Store('store'); print(*sys.modules)"
    modules = set(python(code).communicate()[0].split())
    assert "sqlalchemy" in modules
    assert not modules & {"alembic", "sqlglot", "fsspec", "psycopg"}


@pytest.fixture
def release(monkeypatch):
    """Makes this a later tidegauge, whose revision adds a column and then runs some code."""

    def release(then):
        folder = shutil.copytree(versions.MIGRATIONS, Path("100% new").absolute())
        (folder / "versions" / "later.py").write_text(
            f"from alembic import op\nrevision, down_revision = '9000', {versions.VERSION!r}\n"
            f"def upgrade():\n op.execute('ALTER TABLE runs ADD COLUMN host TEXT')\n {then}"
        )
        monkeypatch.setattr(versions, "MIGRATIONS", folder)
        monkeypatch.setattr(versions, "VERSION", "9000")

    return release


def test_an_upgrade_keeps_history_and_an_older_tidegauge_refuses_it(cli, location, release):
    cli("check", *broken(), "--store", location)
    old = versions.VERSION
    release("op.execute(\"UPDATE runs SET host = 'unknown'\")")
    assert sql(location, "SELECT status, host FROM runs") == [("fail", "unknown")]
    if location == "store":
        with closing(sqlite3.connect(f"store/store.sqlite.{old}.backup")) as backup:
            kept = backup.execute("SELECT version_num, status FROM tidegauge_version, runs")
            assert kept.fetchall() == [(old, "fail")]
    versions.VERSION = old
    with pytest.raises(StoreError, match="format 9000, from a newer tidegauge"):
        Store(location)


def test_an_upgrade_that_fails_changes_nothing(location, release):
    with Store(location) as store, store.reading() as connection:
        before, old = shape(connection), versions.VERSION
    release("op.execute('DROP TABLE absent')")
    with pytest.raises(StoreError, match="absent"):
        Store(location)
    versions.VERSION = old
    with Store(location) as store, store.reading() as connection:
        assert shape(connection) == before
