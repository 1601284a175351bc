"""CSV and its relatives. DuckDB reads a regular file as it is; any other is rewritten first."""

import csv
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.files import grids, layout, limits
from tidegauge.files.cells import SAMPLE_ROWS, Cells, Dialect
from tidegauge.files.encodings import encoding_of
from tidegauge.files.layout import Row, extent, filled
from tidegauge.files.workspace import Workspace

_SEPARATORS = "\t;|,"
_PROBE_BYTES = 2**15
_BYTES_FOR_A_PROBE = 2**20
_MOST_PROBES = 40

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
            text = _Text(stream, file, options, workspace)
            cells = (None if rewrite else text.as_it_is(path)) or text.rewritten()
    except UnicodeError:
        if not rewrite:
            return read(path, file, options, workspace, rewrite=True)
        raise TidegaugeError(f"{file} is not all {encoding} text. Give its --encoding.") from None
    cells.is_cut &= not text.latest.endswith(("\n", "\r"))
    newline = "\r\n" if text.first.endswith("\r\n") else "\n"
    cells.dialect = Dialect(text.separator, ".", encoding, newline, cells.dialect.titles)
    return cells


class _Text:
    def __init__(self, stream: TextIO, file: str, options: FileOptions, workspace: Workspace):
        self.stream, self.file, self.options, self.workspace = stream, file, options, workspace
        self.head: list[str] = []
        self.latest = ""
        size = 0
        for line in islice(self._lines(), SAMPLE_ROWS + (options.header_row or 0)):
            self.head.append(line)
            if (size := size + len(line)) > limits.LINE_BYTES:
                break
        self.first = "".join(self.head[:1])
        self.separator = options.separator or _separator(self.head)
        spaces = self.first.count(f"{self.separator} ")
        self.spaced = spaces == self.first.count(self.separator) > 0

    def _lines(self) -> Iterator[str]:
        self.stream.seek(0)
        while line := self.stream.readline(limits.LINE_BYTES):
            if len(line) == limits.LINE_BYTES:
                raise TidegaugeError(
                    f"{self.file} has a line of more than {limits.LINE_BYTES // 2**20} MB, which "
                    "is the limit. Check that it is CSV."
                )
            self.latest = line
            yield line

    def as_it_is(self, path: Path) -> Cells | None:
        """Unless its start or end shows that the file needs mending row by row."""
        rows = _sampled(self.head, self.separator)
        top = grids.top_of(rows, self.file, self.options)
        spans_lines = top.size != 1 and any(line.count('"') % 2 for line in self.head[: top.size])
        if self.spaced or spans_lines:
            return None
        if top.size != 1 or not self.stream.encoding.startswith("utf-8"):
            with (path := self.workspace.new_path()).open("w", encoding="utf-8", newline="") as to:
                ending = self.first[len(self.first.rstrip("\r\n")) :] or "\n"
                csv.writer(to, delimiter=self.separator, lineterminator=ending).writerow(top.header)
                self.stream.seek(0)
                for _ in range(top.size):
                    self.stream.readline()
                shutil.copyfileobj(self.stream, to)
        last, *others = (_sampled(lines, self.separator) for lines in _probes(path))
        body = rows[top.size :]
        ends_blank = len(top.header) == 1 and last[-1:] == [[]]
        if ends_blank or layout.footer_size(last, body, len(top.header)):
            return None
        sample = [row for rows in (body, last, *others) for row in rows]
        sample = [row for row in sample if len(row) == len(top.header)]
        # A small file is cheap to read again, should a thin sample mislead.
        step = 1 if others else 1 + len(sample) // 30
        cells = grids.cells_of(path, self.file, top, sample[::step], self.separator)
        cells.last = next(filter(filled, reversed(last or body)), [])
        return cells

    def rewritten(self) -> Cells:
        try:
            return self._rewritten()
        except _QuoteError:
            # Spark and MySQL escape quotes with a backslash, and plain TSV has no quoting.
            with suppress(TidegaugeError):
                return self._rewritten(escapechar="\\")
            if self.separator == "\t" and '"' not in self.first:
                return self._rewritten(quoting=csv.QUOTE_NONE)
            raise

    def _rewritten(self, **style: Any) -> Cells:
        return grids.rewritten(self._rows(style), self.file, self.options, self.workspace)

    def _rows(self, style: dict[str, Any]) -> Iterator[Row]:
        style |= {"delimiter": self.separator, "skipinitialspace": self.spaced}
        reader = csv.reader(self._lines(), strict=True, **style)
        line = 1
        try:
            for row in reader:
                yield row
                line = reader.line_num + 1
        except csv.Error:
            raise _QuoteError(
                f"Line {line:,} of {self.file} has a quote that is not closed where its cell ends, "
                'so the rows cannot be told apart. Write a quote inside a cell as "".'
            ) from None


def _probes(path: Path) -> Iterator[list[str]]:
    """The last lines of a UTF-8 file, then some from all over a large one."""
    size = path.stat().st_size
    count = min(_MOST_PROBES, 1 + size // _BYTES_FOR_A_PROBE)
    with path.open("rb") as stream:
        for n in range(count, 0, -1):
            stream.seek(max(0, size * n // count - _PROBE_BYTES))
            lines = stream.read(_PROBE_BYTES).splitlines(keepends=True)
            whole = lines[1:] if n == count else lines[1:-1]
            yield [line.decode(errors="replace") for line in whole[-grids.LAST_ROWS :]]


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
    present = [separator for separator in _SEPARATORS if separator in text]
    if len(present) == 1 and present[0] in head[0]:
        return present[0]
    fits = {separator: fit(separator) for separator in present}
    best = max(fits, key=fits.__getitem__, default=",")
    if fits.get(best, (0, 0))[0]:
        return best
    titles = next((line for line in head if line.strip()), "")
    absent = (separator for separator in ",;\t|" if separator not in fits)
    return next((s for s in _SEPARATORS if s in titles), None) or next(absent, ",")
