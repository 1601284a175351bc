"""`tidegauge profile`."""

import json
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from tidegauge import wording
from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import Many

if TYPE_CHECKING:
    from tidegauge.profiling import TableProfile
    from tidegauge.render.terminal import Screen
    from tidegauge.results import ColumnProfile

_VALUES_SHOWN = 4
_DIFFERENCES_SHOWN = 25
_LEAST_SHOWN = 0.05
_WIDEST = 32
_RATES = {"zero": "zero", "negative": "negative", "nonfinite": "NaN", "blank": "blank"}


def profile(
    target: str | None = None,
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
    store: Annotated[str | None, Parameter(env_var="TIDEGAUGE_STORE")] = None,
    file: FileFlags | None = None,
) -> int:
    """Show column statistics, or compare two buckets or runs.

    Parameters
    ----------
    target
        A file, folder, glob or database URL. With none, tidegauge.yml is used.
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
            _print(Screen(sys.stdout), one)
    return 0


def _print(screen: "Screen", table: "TableProfile") -> None:
    heading = f"{table.name}: {wording.count(table.rows, 'row')} ({table.period})"
    if table.against:
        heading += f", against {wording.number(table.against.rows)} ({table.against.period})"
    screen.line(heading, style="bold", indent=0)
    _grid(screen, _differences(table) if table.against else _statistics(table))
    for note in table.notes:
        screen.line(note, "note")
    screen.write("")


def _statistics(table: "TableProfile") -> list[list[str]]:
    return [["column", "type", "null", "distinct", "values"]] + [
        [
            *(column.name, column.type),
            wording.percent(nulls) if (nulls := column.statistics.get("null_rate")) else "",
            "" if (n := column.statistics.get("distinct_count")) is None else wording.number(n),
            _values(column, table.rows),
        ]
        for column in table.columns
    ]


def _values(column: "ColumnProfile", rows: int) -> str:
    known = {name: value for name, value in column.statistics.items() if value is not None}
    parts = ["private"] * column.private
    if "earliest" in known:
        parts.append(" to ".join(_time(known[end]) for end in ("earliest", "latest")))
    elif {"min", "max", "mean"} <= known.keys():
        low, high, mean = (wording.number(known[name]) for name in ("min", "max", "mean"))
        parts.append(f"{low} to {high}, mean {mean}")
    elif column.top_values:
        for value, count in column.top_values[:_VALUES_SHOWN]:
            parts.append(f"{wording.label(value)[:_WIDEST]} {wording.percent(count / rows)}")
    elif "min_length" in known:
        lengths = dict.fromkeys(wording.number(known[end]) for end in ("min_length", "max_length"))
        parts.append(f"{' to '.join(lengths)} characters")
    rates = ((word, known.get(f"{name}_rate")) for name, word in _RATES.items())
    return ", ".join(parts + [f"{wording.percent(rate)} {word}" for word, rate in rates if rate])


def _time(seconds: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(seconds=max(-6.2e10, min(seconds, 2.53e11)))
    return moment.isoformat(" ", "minutes").removesuffix(" 00:00")


def _differences(table: "TableProfile") -> list[list[str]]:
    def shown(value: float | str | None, unit: str) -> str:
        return (
            value
            if isinstance(value, str)
            else "none"
            if value is None
            else wording.amount(value, unit)
        )

    large = [one for one in table.differences if one.size >= _LEAST_SHOWN][:_DIFFERENCES_SHOWN]
    rest = len(table.differences) - len(large)
    table.notes += [f"{wording.count(rest, 'smaller difference')} in --format json"] * bool(rest)
    rows = [[d.column, d.statistic, shown(d.before, d.unit), shown(d.after, d.unit)] for d in large]
    return (
        [["column", "statistic", "before", "after"], *rows] if rows else [["No large difference"]]
    )


def _grid(screen: "Screen", rows: list[list[str]]) -> None:
    rows = [[wording.printable(cell) for cell in row] for row in rows]
    widths = [min(_WIDEST, max(map(len, cells))) for cells in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        text = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        screen.write("  " + screen.paint(text.rstrip(), "" if number else "dim"))
