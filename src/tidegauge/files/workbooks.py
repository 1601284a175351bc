"""Excel workbooks, whose sheets then go the way of any other rows."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.files import grids, limits
from tidegauge.files.cells import Cells
from tidegauge.files.layout import Row
from tidegauge.files.parts import EmptyFileError, Part
from tidegauge.files.workspace import Workspace

_CORNER = re.compile(r'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def sheets(part: Part, workspace: Workspace) -> list[str]:
    """The sheets with data. A damaged workbook has none, and says why when it is read."""
    try:
        with _opened(part.open(workspace)[0], part.name) as workbook:
            return _with_data(workbook)
    except TidegaugeError:
        return []


def read(path: Path, part: Part, options: FileOptions, workspace: Workspace) -> Cells:
    with _opened(path, part.name) as workbook:
        wanted = part.sheet or options.sheet or next(iter(_with_data(workbook)), None)
        if wanted is None:
            raise EmptyFileError(part.name)
        names = {name.casefold(): name for name in workbook.sheet_names}
        if (sheet := names.get(wanted.casefold())) is None:
            hint = suggest(wanted, names.values())
            raise TidegaugeError(f'{part.name} has no sheet "{wanted}". {hint}')
        rows = _rows(workbook, sheet)
    cells = grids.rewritten(rows, part.name, options, workspace)
    if len(names) > 1 and not (part.sheet or options.sheet):
        cells.notes.append(f'Read the sheet "{sheet}" of {part.name}; no other shows a table.')
    return cells


@contextmanager
def _opened(path: Path, file: str) -> Iterator[Any]:
    import fastexcel

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(archive, file, path.stat().st_size)
        yield fastexcel.read_excel(path.read_bytes())
    except (zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError):
        raise TidegaugeError(
            f"{file} is not an xlsx workbook, or is damaged or password-protected. "
            "Save it again as xlsx or CSV."
        ) from None


def _check_size(archive: zipfile.ZipFile, file: str, packed_bytes: int) -> None:
    most = min(limits.WORKBOOK_BYTES, limits.most_unpacked(packed_bytes))
    if sum(member.file_size for member in archive.infolist()) > most:
        raise TidegaugeError(
            f"{file} unpacks to more than {most // 2**20:,} MB, the limit for a workbook of "
            "its size. Save the sheet as CSV."
        )
    # A sheet is held as a full grid, however few of its cells are filled.
    for name in filter(lambda name: "worksheets/" in name, archive.namelist()):
        with archive.open(name) as sheet:
            corner = _CORNER.search(sheet.read(4096).decode(errors="replace"))
        if corner:
            width = reduce(lambda n, letter: n * 26 + ord(letter) - ord("@"), corner[1], 0)
            if width * int(corner[2]) > limits.SHEET_CELLS:
                raise TidegaugeError(
                    f"A sheet of {file} reaches cell {corner[1]}{corner[2]}, past the limit of "
                    f"{limits.SHEET_CELLS:,} cells. Delete its unused rows and columns."
                )


def _with_data(workbook: Any) -> list[str]:
    """Leaves out hidden and empty sheets and, if others hold tables, covers and notes."""
    if len(workbook.sheet_names) == 1:
        return list(workbook.sheet_names)
    loaded = (workbook.load_sheet(name, header_row=None, n_rows=1) for name in workbook.sheet_names)
    shapes = {s.name: (s.width, s.total_height) for s in loaded if s.visible == "visible"}
    tables = [name for name, shape in shapes.items() if min(shape) > 1]
    return tables or [name for name, shape in shapes.items() if min(shape)]


def _rows(workbook: Any, sheet: str) -> Iterator[Row]:
    import polars as pl

    def load(dtype: str) -> pl.DataFrame:
        return pl.DataFrame(workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))

    def cell(text: pl.Expr, number: pl.Expr) -> pl.Expr:
        # As text, fractions are rounded to nine places and dates gain a time.
        is_rounded = text.str.contains(r"^-?\d+(\.\d+)?$") & (
            text.cast(float, strict=False) != number
        )
        exact = pl.format("{}", number)
        has_times = text.str.contains(r"^\d{4}-\d\d-\d\d [\d:.]*[1-9]").any()
        dated = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
        return pl.when(is_rounded).then(exact).when(has_times).then(text).otherwise(dated)

    text, numbers = load("string"), load("float")
    both = pl.DataFrame([*text, *(column.alias(f"n{n}") for n, column in enumerate(numbers))])
    cells = (cell(pl.nth(n), pl.nth(n + text.width)).alias(str(n)) for n in range(text.width))
    return map(list, both.select(cells).fill_null("").iter_rows())
