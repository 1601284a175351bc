"""tidegauge publish"""

from tidegauge import wording
from tidegauge.cli.options import Switch, Target
from tidegauge.cli.place import Place


def publish(
    target: Target,
    /,
    *,
    schema: str | None = None,
    elementary: Switch = False,
    replace: Switch = False,
    flags: Place | None = None,
) -> None:
    """Write results to warehouse tables for BI tools.

    Parameters
    ----------
    target
        A database URL with the right to write, or a .duckdb or .sqlite file.
    schema
        Where the tables go. The connection's own schema if left out.
    elementary
        Also write elementary_test_results, dbt_run_results and dbt_models.
    replace
        Let those replace the tables that Elementary itself wrote.
    """
    from tidegauge import publishing

    flags = flags or Place()
    done = publishing.publish(
        target,
        schema=schema,
        store=flags.store,
        config=flags.config,
        environment=flags.environment,
        elementary=elementary,
        replace=replace,
    )
    lines = [f"  {name}: {wording.count(rows, 'row')}" for name, rows in done.rows.items()]
    flags.print(done, [f"Published to {done.target}", *lines])
