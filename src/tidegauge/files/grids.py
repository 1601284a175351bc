"""Rows of text, from a CSV file or a sheet, as cells that DuckDB can read."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from tidegauge import wording
from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.files import layout
from tidegauge.files.cells import SAMPLE_ROWS, Cells, Dialect, distinct_names
from tidegauge.files.layout import Row, extent, filled
from tidegauge.files.parts import EmptyFileError
from tidegauge.files.workspace import Workspace, literal, path_literal

LAST_ROWS = 30
_USUAL_LINE_BYTES = 2**18


@dataclass
class Top:
    """All that stands above the data."""

    size: int
    header: Row
    titles: int = 0


def top_of(rows: list[Row], file: str, options: FileOptions) -> Top:
    if not any(map(filled, rows)):
        raise EmptyFileError(file)
    if options.header_row == 0:
        return Top(0, [f"column{n + 1}" for n in range(max(map(len, rows)))])
    size = options.header_row or layout.header_index(rows) + 1
    if size > len(rows) or not filled(header := rows[size - 1]):
        raise TidegaugeError(f"Row {size} of {file} is empty. Check --header-row.")
    distinct_names(header, file)
    if not options.header_row:
        if layout.is_data(header, rows[size:]):
            raise TidegaugeError(
                f"Row {size} of {file} looks like data, not column names. Give --header-row 0 if "
                f"the file has no header, or --header-row {size} if this is it."
            )
        size += size < len(rows) and layout.is_units(rows[size], rows[size + 1 :])
    return Top(size, header, sum(bool(filled(row)) for row in rows[:size]) - 1)


def rewritten(rows: Iterator[Row], file: str, options: FileOptions, workspace: Workspace) -> Cells:
    """The table among `rows`, by way of a regular CSV file."""
    head = list(islice(rows, SAMPLE_ROWS + (options.header_row or 0)))
    top = top_of(head, file, options)
    body, width, short, longest = head[top.size :], len(top.header), 0, 0
    last: deque[tuple[int, Row]] = deque(maxlen=LAST_ROWS)
    with (path := workspace.new_path()).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_ALL, lineterminator="\n")

        def write(number: int, row: Row) -> None:
            nonlocal short, longest
            if len(row) != width:
                if extent(row) > width:
                    raise TidegaugeError(
                        f"Row {number:,} of {file} has {extent(row)} cells under a header of "
                        f"{width}. Put quotes around cells that hold the separator, or give "
                        "--separator or --header-row."
                    )
                if width > 1 and not filled(row):
                    return
                short += 0 < len(row) < width
                row = row[:width] + [""] * (width - len(row))
            longest = max(longest, writer.writerow(row))

        write(top.size, top.header)
        for numbered in enumerate(chain(body, rows), top.size + 1):
            # A run of empty rows would push the totals out of sight.
            if width > 1 and last and not any(numbered[1]) and not any(last[-1][1]):
                continue
            if len(last) == LAST_ROWS:
                write(*last[0])
            last.append(numbered)
        footer = left = layout.footer_size([row for _, row in last], body, width)
        while last and (left or not filled(last[-1][1])):
            left -= bool(filled(last.pop()[1]))
        for numbered in last:
            write(*numbered)
    sample = head[top.size : last[0][0] - 1 if last else -LAST_ROWS] + [row for _, row in last]
    cells = cells_of(path, file, top, sample, ",", max(_USUAL_LINE_BYTES, 4 * longest))
    if footer:
        count = wording.count(footer, "row")
        cells.notes.append(f"Skipped {count} of totals or notes at the end of {file}.")
    cells.last = last[-1][1] if last else []
    cells.is_cut = short == 1 and not footer and 0 < len(cells.last) < width
    if short:
        count = wording.count(short, "row")
        cells.notes.append(f"{file} has {count} with too few cells; the rest count as null.")
    return cells


def cells_of(
    path: Path,
    file: str,
    top: Top,
    sample: list[Row],
    separator: str,
    line_bytes: int = _USUAL_LINE_BYTES,
) -> Cells:
    """Of a regular CSV file in UTF-8, with the header on its first line."""
    names = distinct_names(top.header, file)
    columns = [f"c{n}" for n in range(len(names))]
    types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
    source = (
        f"read_csv({path_literal(path)}, auto_detect = false, header = true, "
        f"delim = {literal(separator)}, quote = '\"', escape = '\"', compression = 'none', "
        f"hive_partitioning = false, max_line_size = {line_bytes}, columns = {{{types}}})"
    )
    # Joined files repeat their header. With one column, an empty row is a missing value.
    titles = [f"{c} = {literal(cell)}" for c, cell in zip(columns, top.header, strict=True) if cell]
    empty = f"COALESCE({', '.join(columns)}) IS NULL"
    repeated = " AND ".join(titles[:4]).replace("\0", "") or "false"
    cells = Cells(
        source,
        dict(zip(names, columns, strict=True)),
        {name: [row[n] for row in sample if n < len(row)] for n, name in enumerate(names)},
        unnamed={name for name, cell in zip(names, top.header, strict=True) if not cell.strip()},
        skip=f"{empty} OR ({repeated})" if len(names) > 1 else "false",
        dialect=Dialect(titles={a: b for a, b in zip(names, top.header, strict=True) if a != b}),
    )
    if top.titles:
        count = wording.count(top.titles, "row")
        cells.notes.append(f"Skipped {count} of titles or units at the top of {file}.")
    return cells
