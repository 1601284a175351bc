"""Knows a row of totals with no known label by its sums."""

import math

import duckdb

from tidegauge.files import spellings
from tidegauge.files.cells import Cells
from tidegauge.files.spellings import Habits, Kind, kind_of
from tidegauge.files.workspace import literal

_FEWEST_TERMS = 3
_ROUNDING = 1e-4
_MOST_COLUMNS = 10


def leave_out(cells: Cells, file: str, connection: duckdb.DuckDBPyConnection) -> None:
    """Drops the last row if it is unlike the others and holds the sum of a column."""
    last = dict(zip(cells.text, cells.last, strict=False))
    kinds = {name: kind_of(cell.strip()) for name, cell in last.items()}
    if Kind.TIME in kinds.values() or list(kinds.values()).count(Kind.TEXT) > 1:
        return
    numbers = [name for name, kind in kinds.items() if kind is Kind.NUMBER][-_MOST_COLUMNS:]
    if not numbers or not any(_is_odd(kind, cells.sample[name]) for name, kind in kinds.items()):
        return
    is_last = " AND ".join(
        f"COALESCE({cells.text[name]}, '') = {literal(cell)}"
        for name, cell in last.items()
        if "\0" not in cell
    )
    sums = ", ".join(
        f"(sum(IF({is_last}, {value}, 0)), sum(IF({is_last}, 0, {value})), count_if({value} <> 0))"
        for name in numbers
        for value in _values(cells.text[name], [*cells.sample[name], last[name]])
    )
    query = f"SELECT count_if({is_last}), {sums} FROM {cells.source}"
    copies, *columns = connection.execute(query).fetchall()[0]
    if copies == 1 and any(
        total and (terms or 0) > _FEWEST_TERMS and math.isclose(total, rest, rel_tol=_ROUNDING)
        for total, rest, terms in columns
    ):
        cells.source = f"(FROM {cells.source} WHERE NOT ({is_last}))"
        cells.notes.append(f"Skipped the last row of {file}, which holds totals.")


def _is_odd(kind: Kind, sample: list[str]) -> bool:
    """Whether a cell of this kind stands alone in its column. A sample may hold it twice."""
    kinds = [kind_of(cell.strip()) for cell in sample]
    return kind is not Kind.NUMBER and kinds.count(kind) <= min(2, len(kinds) / 2)


def _values(text: str, sample: list[str]) -> list[str]:
    """SQL for a column's numbers, under each decimal mark."""
    readings = (spellings.reading_of("", Kind.NUMBER, sample, Habits(mark)) for mark in ".,")
    return [f"TRY_CAST({reading.sql.replace('$x', text)} AS DOUBLE)" for reading in readings]
