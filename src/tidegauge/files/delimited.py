"""CSV and its relatives. DuckDB reads a regular file as it is; any other is rewritten first."""

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from tidegauge import wording
from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.files import layout, limits
from tidegauge.files.cells import SAMPLE_ROWS, Cells, Dialect, distinct_names, encoding_of
from tidegauge.files.layout import Row, extent, filled
from tidegauge.files.parts import EmptyFileError
from tidegauge.files.workspace import Workspace, literal, path_literal

_SEPARATORS = "\t;|,"
_TEXT = "'VARCHAR'"
_LAST_ROWS = 30
_TAIL_BYTES = 2**15
_USUAL_LINE_BYTES = 2**18

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))


class _QuoteError(TidegaugeError):
    pass


def read(
    path: Path, file: str, options: FileOptions, workspace: Workspace, *, rewrite: bool = False
) -> Cells:
    """`rewrite` is for a file that looked regular, but that DuckDB has refused."""
    encoding = options.encoding or encoding_of(path, file, whole=rewrite)
    try:
        with path.open(encoding=encoding, newline="") as stream:
            head = _start(_lines(stream, file), SAMPLE_ROWS + (options.header_row or 0))
            separator = options.separator or _separator(head)
            first = "".join(head[:1])
            newline = "\r\n" if first.endswith("\r\n") else "\n"
            dialect = Dialect(separator, encoding=encoding, newline=newline)
            spaced = first.count(f"{separator} ") == first.count(separator) > 0
            regular = encoding.startswith("utf-8") and not (rewrite or spaced)
            if regular and (cells := _as_it_is(path, file, head, dialect, options)):
                return cells
            # Spark and MySQL escape quotes with a backslash, and plain TSV has no quoting.
            styles: list[dict[str, Any]] = [{}, {"escapechar": "\\"}]
            styles += [{"quoting": csv.QUOTE_NONE}] * (separator == "\t" and '"' not in first)
            errors = []
            for style in styles:
                stream.seek(0)
                rows = _rows(stream, file, delimiter=separator, skipinitialspace=spaced, **style)
                try:
                    return rewritten(rows, file, dialect, options, workspace)
                except TidegaugeError as error:
                    errors.append(error)
                    if not isinstance(errors[0], _QuoteError):
                        break
            raise errors[0]
    except UnicodeError:
        if not rewrite:
            return read(path, file, options, workspace, rewrite=True)
        raise TidegaugeError(f"{file} is not all {encoding} text. Give its --encoding.") from None


def _lines(stream: TextIO, file: str) -> Iterator[str]:
    while line := stream.readline(limits.LINE_BYTES):
        if len(line) == limits.LINE_BYTES:
            raise TidegaugeError(
                f"{file} has a line of more than {limits.LINE_BYTES // 2**20} MB, which is the "
                "limit. Check that it is CSV."
            )
        yield line


def _start(lines: Iterator[str], count: int) -> list[str]:
    """Fewer lines where they are long, to bound the memory."""
    head, size = [], 0
    for line in islice(lines, count):
        head.append(line)
        if (size := size + len(line)) > limits.LINE_BYTES:
            break
    return head


def _rows(stream: TextIO, file: str, **style: Any) -> Iterator[Row]:
    reader = csv.reader(_lines(stream, file), strict=True, **style)
    line = 1
    try:
        for row in reader:
            yield row
            line = reader.line_num + 1
    except csv.Error:
        raise _QuoteError(
            f"Line {line:,} of {file} has a quote that is not closed where its cell ends, so the "
            'rows cannot be told apart. Write a quote inside a cell as "".'
        ) from None


def _sampled(lines: list[str], separator: str) -> list[Row]:
    """Lenient, since a sample may start or end inside a cell."""
    rows: list[Row] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(lines, delimiter=separator))
    return rows


def _separator(head: list[str]) -> str:
    """The one under which most rows fit their header."""

    def fit(separator: str) -> tuple[int, int]:
        if not (rows := [row for row in _sampled(head, separator) if filled(row)]):
            return 0, 0
        header, *body = rows[(start := layout.header_index(rows)) :]
        fitting = sum(len(row) > 1 and extent(row) <= len(header) for row in (header, *body))
        # One column of decimal commas is not two columns under a title.
        one_column = (
            start == 1 and len(header) == 2 and all(c.strip("-. ").isdigit() for c in header)
        )
        return (0, 0) if one_column or fitting <= len(body) / 2 else (fitting, len(header))

    text = "".join(head)
    fits = {separator: fit(separator) for separator in _SEPARATORS if separator in text}
    best = max(fits, key=fits.__getitem__, default=",")
    if fits.get(best, (0, 0))[0]:
        return best
    titles = next((line for line in head if line.strip()), "")
    absent = (separator for separator in ",;\t|" if separator not in fits)
    return next((s for s in _SEPARATORS if s in titles), None) or next(absent, ",")


def _header(rows: list[Row], file: str, options: FileOptions) -> tuple[int, Row]:
    """The number of rows before the data, and the header's cells."""
    if not any(map(filled, rows)):
        raise EmptyFileError(file)
    if options.header_row == 0:
        return 0, [f"column{n + 1}" for n in range(max(map(len, rows)))]
    end = options.header_row or layout.header_index(rows) + 1
    if end > len(rows) or not filled(rows[end - 1]):
        raise TidegaugeError(f"Row {end} of {file} is empty. Check --header-row.")
    if not options.header_row and layout.is_data(rows[end - 1], rows[end:]):
        raise TidegaugeError(
            f"Row {end} of {file} looks like data, not column names. Give --header-row 0 if the "
            f"file has no header, or --header-row {end} if this is it."
        )
    has_units = end < len(rows) and layout.is_units(rows[end], rows[end + 1 :])
    return end + (has_units and not options.header_row), rows[end - 1]


def _as_it_is(
    path: Path, file: str, head: list[str], dialect: Dialect, options: FileOptions
) -> Cells | None:
    rows = _sampled(head, dialect.separator)
    end, header = _header(rows, file, options)
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        tail = stream.read().splitlines(keepends=True)[1:][-_LAST_ROWS:]
    last = _sampled([line.decode(errors="replace") for line in tail], dialect.separator)
    if end != 1 or layout.footer_size(last, rows[1:], len(header)):
        return None
    sample = [row for row in rows[1:] + last if len(row) == len(header)]
    cells = _cells(path, file, header, sample, dialect.separator, _USUAL_LINE_BYTES)
    cells.dialect = dialect
    return cells


def rewritten(
    rows: Iterator[Row], file: str, dialect: Dialect, options: FileOptions, workspace: Workspace
) -> Cells:
    """The table among `rows`, by way of a regular CSV file."""
    head = list(islice(rows, SAMPLE_ROWS + (options.header_row or 0)))
    end, header = _header(head, file, options)
    width, short, longest = len(header), 0, 0
    distinct_names(header, file)
    last: deque[tuple[int, Row]] = deque(maxlen=_LAST_ROWS)
    with (path := workspace.new_path()).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_ALL, lineterminator="\n")

        def write(number: int, row: Row) -> None:
            nonlocal short, longest
            if len(row) > width and extent(row) > width:
                raise TidegaugeError(
                    f"Row {number:,} of {file} has {extent(row)} cells under a header of {width}. "
                    "Put quotes around cells that hold the separator, or give --separator "
                    "or --header-row."
                )
            if len(row) >= width or filled(row):
                short += len(row) < width
                longest = max(longest, writer.writerow(row[:width] + [""] * (width - len(row))))

        write(end, header)
        for source, start in ((head[end:], end), (rows, len(head))):
            for numbered in enumerate(source, start + 1):
                if len(last) == _LAST_ROWS:
                    write(*last[0])
                last.append(numbered)
        footer = left = layout.footer_size([row for _, row in last], head[end:], width)
        while last and (left or not filled(last[-1][1])):
            left -= bool(filled(last.pop()[1]))
        for numbered in last:
            write(*numbered)
    kept = head[end : last[-1][0] if last else -_LAST_ROWS] + [row for _, row in last]
    cells = _cells(path, file, header, kept, ",", max(_USUAL_LINE_BYTES, 4 * longest))
    cells.dialect = dialect
    if (titles := sum(bool(filled(row)) for row in head[:end]) - 1) > 0:
        rows_of = wording.count(titles, "row")
        cells.notes.append(f"Skipped {rows_of} of titles or units at the top of {file}.")
    if footer:
        rows_of = wording.count(footer, "row")
        cells.notes.append(f"Skipped {rows_of} of totals or notes at the end of {file}.")
    if short:
        rows_of = wording.count(short, "row")
        cells.notes.append(f"{file} has {rows_of} with too few cells; the rest count as null.")
    if not options.encoding and not dialect.encoding.startswith("utf"):
        cells.notes.append(f"Read {file} as {dialect.encoding}; --encoding sets another.")
    return cells


def _cells(
    path: Path, file: str, header: Row, sample: list[Row], separator: str, line_bytes: int
) -> Cells:
    names = distinct_names(header, file)
    columns = [f"c{n}" for n in range(len(names))]
    source = (
        f"read_csv({path_literal(path)}, auto_detect = false, header = true, "
        f"delim = {literal(separator)}, quote = '\"', escape = '\"', compression = 'none', "
        f"hive_partitioning = false, max_line_size = {line_bytes}, "
        f"columns = {{{', '.join(f'{column}: {_TEXT}' for column in columns)}}})"
    )
    # Joined files repeat their header. With one column, an empty row is a missing value.
    titles = [f"{c} = {literal(cell)}" for c, cell in zip(columns, header, strict=True) if cell]
    empty = f"COALESCE({', '.join(columns)}) IS NULL"
    repeated = " AND ".join(titles[:8]).replace("\0", "") or "false"
    return Cells(
        source,
        dict(zip(names, columns, strict=True)),
        {name: [row[n] for row in sample if n < len(row)] for n, name in enumerate(names)},
        unnamed={name for name, cell in zip(names, header, strict=True) if not cell.strip()},
        skip=f"{empty} OR ({repeated})" if len(names) > 1 else "false",
    )
