"""`python -m tidegauge.store.migrations` writes the revision that `versions.VERSION` names.

It leads from the revision before it to today's tables and views. Raise VERSION first, unless that
revision is unreleased, and read the result: a renamed column looks like one dropped and one added.
"""

import subprocess
import sys
import textwrap
from typing import Any, Literal

from alembic.autogenerate import produce_migrations, render_python_code
from alembic.migration import MigrationContext
from sqlalchemy import TypeDecorator, create_engine, inspect
from sqlalchemy.dialects import registry

from tidegauge.store.versions import MIGRATIONS, VERSION, all_tables, migrate, version_table
from tidegauge.store.views import definitions

_REVISION = '''"""Format {revision} of the store."""

import sqlalchemy as sa
from alembic import op

revision = {revision!r}
down_revision = {previous!r}

VIEWS = {{{views}}}


def upgrade() -> None:
{drops}
{changes}
    connection = op.get_bind()
    for name, query in VIEWS[connection.dialect.name].items():
        connection.exec_driver_sql(f"CREATE VIEW {{name}} AS {{query}}")
'''


def _plain_type(kind: str, item: Any, _: object) -> str | Literal[False]:
    """A revision must not change when the code's own types do."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


def _views(dialect: str) -> str:
    entries = (
        f'{name!r}: r"""\n{textwrap.indent(textwrap.fill(query, 86), " " * 12)}\n        """,'
        for name, query in definitions(registry.load(dialect)()).items()
    )
    return f"{dialect!r}: {{{''.join(entries)}}},"


def main() -> None:
    file = MIGRATIONS / "versions" / f"format_{VERSION}.py"
    file.unlink(missing_ok=True)
    with create_engine("sqlite://").begin() as connection:
        migrate(connection)
        context = MigrationContext.configure(connection, opts={"version_table": version_table.name})
        previous, old_views = context.get_current_revision(), inspect(connection).get_view_names()
        changes = produce_migrations(context, all_tables()).upgrade_ops
    assert changes is not None
    code = render_python_code(changes, render_item=_plain_type, render_as_batch=bool(previous))
    file.write_text(
        _REVISION.format(
            revision=VERSION,
            previous=previous,
            views=_views("sqlite") + _views("postgresql"),
            drops="\n".join(f'    op.execute("DROP VIEW {name}")' for name in old_views),
            changes="\n".join(line for line in code.splitlines() if "# ###" not in line),
        )
    )
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", file], check=True)
    print(f"Wrote {file}")


if __name__ == "__main__":
    main()
