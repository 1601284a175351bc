"""The HTML report of what a store holds."""

from collections.abc import Sequence

from tidegauge.errors import TidegaugeError, suggest
from tidegauge.render import dbt, html
from tidegauge.store import Store, browse


def stored_report(
    store: Store,
    *,
    environment: str | None = None,
    tables: Sequence[str] = (),
    days_back: int | None = None,
    title: str | None = None,
    executions_limit: int = 720,
    select: str | None = None,
) -> str:
    """Each table's latest result. `executions_limit` and `select` narrow the history of dbt."""
    with store.reading() as connection:
        known = browse.environments(connection)
        if not known:
            raise TidegaugeError(f"The store at {store.location} is empty. Run `tidegauge check`.")
        environment = environment or known[0]
        if environment not in known:
            hint = suggest(environment, known)
            raise TidegaugeError(f'The store has no environment "{environment}". {hint}')
        if (run := browse.latest_run(connection, environment, tables, days_back)) is None:
            names = [table.name for table in browse.list_tables(connection, environment)]
            wanted = ", ".join(tables) or "*"
            raise TidegaugeError(f'No stored table matches "{wanted}". {suggest(wanted, names)}')
    sections = dbt.sections(
        store, run, days_back=days_back, executions_limit=executions_limit, select=select
    )
    return html.report(run, sections, title=title)
