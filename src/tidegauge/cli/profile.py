"""tidegauge profile"""

import json
import sys
from pathlib import Path
from typing import Literal

from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import Many, StoreFlag, Target


def profile(
    target: Target | None = None,
    /,
    *,
    table: Many = None,
    columns: Many = None,
    bucket: str | None = None,
    run: str | None = None,
    against: str | None = None,
    format: Literal["text", "json"] = "text",
    config: Path | None = None,
    time: str | None = None,
    every: str | None = None,
    timezone: str | None = None,
    where: str | None = None,
    private: Many = None,
    store: StoreFlag = None,
    file: FileFlags | None = None,
) -> int:
    """Show column statistics, or compare two buckets or runs.

    Parameters
    ----------
    target
        A file, folder, glob, database URL or dbt project. With none, tidegauge.yml is used.
    table
        A table's name. Repeatable; takes `*`.
    columns
        Only these columns. Repeatable; takes `*`.
    bucket
        A date or time, or `latest`: only the bucket that holds it. The whole table if left out.
    run
        The id of a stored run, or `latest`: the newest bucket that it judged.
    against
        Compare with another bucket or run, with `previous`, or with a profile saved as JSON.
    format
        What to print.
    config
        The config file. Without a target, tidegauge.yml.
    time
        The column that cuts the table into buckets. Found if left out.
    every
        The bucket: hour, day, week, month, or a length such as 15m.
    timezone
        The zone of the buckets. UTC if left out.
    where
        A SQL condition on the rows.
    private
        A column of which only counts and rates may leave the engine. Repeatable.
    store
        A folder, a SQLite file or a URL, for --run. .tidegauge/ if left out.
    """
    from tidegauge import profiling
    from tidegauge.profiling.display import print_profile
    from tidegauge.render.terminal import Screen

    options = (file or FileFlags()).options()
    found = profiling.profile(
        target,
        config=config,
        table=table or (),
        bucket=bucket,
        run=run,
        against=against,
        store=store,
        include_columns=columns,
        time=time,
        every=every,
        timezone=timezone,
        where=where,
        private=private,
        file=options if options.model_fields_set else None,
    )
    if format == "json":
        print(json.dumps(found.to_dict(), indent=2, allow_nan=False))
    else:
        for one in found.tables:
            print_profile(Screen(sys.stdout), one)
    return 0
