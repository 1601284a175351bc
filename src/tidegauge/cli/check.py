"""tidegauge check"""

from typing import TYPE_CHECKING

from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import DbtFlags, FailOn, RunFlags, Settings, Target
from tidegauge.errors import TidegaugeError

if TYPE_CHECKING:
    from tidegauge.api import Setup
    from tidegauge.results import Run
    from tidegauge.store import Store


def check(
    target: Target | None = None,
    /,
    *,
    settings: Settings | None = None,
    flags: RunFlags | None = None,
    fail_on: FailOn = "fail",
    dbt: DbtFlags | None = None,
    file: FileFlags | None = None,
) -> int:
    """Measure, judge, record and print. Sends nothing.

    Parameters
    ----------
    target
        A file, folder, glob, database URL or dbt project. With none, tidegauge.yml is used.
    fail_on
        The least status that exits with 1. What could not be checked always exits with 2.
    """
    from tidegauge.render.terminal import progress

    flags, setup = flags or RunFlags(), (settings or Settings()).setup(target, file, dbt)
    with setup.store(flags.store_choice, dry_run=flags.dry_run) as store:
        with progress() as advance:
            run = setup.run(
                store,
                as_of=flags.as_of,
                dry_run=flags.dry_run,
                recompute=flags.recompute,
                progress=advance,
            )
        show(run, flags, setup, store)
    return run.exit_code(fail_on)


def show(run: Run, flags: RunFlags, setup: Setup, store: Store | None) -> None:
    """Prints a run and writes its report. A lone table that could not be read is a plain error."""
    lone_error = (
        run.tables[0].error if len(run.tables) == 1 and not run.tables[0].evaluations else None
    )
    if flags.format != "text":
        from tidegauge.render import formats

        print(getattr(formats, f"as_{flags.format}")(run))
    elif not lone_error:
        from tidegauge.render.terminal import print_run

        print_run(run)
    if lone_error:
        raise TidegaugeError(lone_error)
    if flags.report:
        setup.write_report(run, store, flags.report)
