"""Alembic runs this inside the transaction of `versions.upgrade`."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table="tidegauge_version"
)
context.run_migrations()
