"""A profile on the terminal."""

from datetime import datetime, timedelta

from tidegauge import wording
from tidegauge.profiling.model import TableProfile
from tidegauge.render.terminal import Screen
from tidegauge.results import ColumnProfile

_VALUES_SHOWN = 4
_DIFFERENCES_SHOWN = 25
_LEAST_SHOWN = 0.05
_WIDEST = 32
_RATES = {"zero": "zero", "negative": "negative", "nonfinite": "NaN", "blank": "blank"}


def print_profile(screen: Screen, table: TableProfile) -> None:
    heading = f"{table.name}: {wording.count(table.rows, 'row')} ({table.period})"
    if table.against:
        heading += f", against {wording.number(table.against.rows)} ({table.against.period})"
    screen.line(heading, style="bold", indent=0)
    _grid(screen, _differences(table) if table.against else _statistics(table))
    for note in table.notes:
        screen.line(note, "note")
    screen.write("")


def _statistics(table: TableProfile) -> list[list[str]]:
    return [["column", "type", "null", "distinct", "values"]] + [
        [
            *(column.name, column.type),
            wording.percent(nulls) if (nulls := column.statistics.get("null_rate")) else "",
            "" if (n := column.statistics.get("distinct_count")) is None else wording.number(n),
            _values(column, table.rows),
        ]
        for column in table.columns
    ]


def _values(column: ColumnProfile, rows: int) -> str:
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


def _differences(table: TableProfile) -> list[list[str]]:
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


def _grid(screen: Screen, rows: list[list[str]]) -> None:
    rows = [[wording.printable(cell) for cell in row] for row in rows]
    for number, text in enumerate(wording.aligned(rows, _WIDEST)):
        screen.write("  " + screen.paint(text, "" if number else "dim"))
