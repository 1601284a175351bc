"""Excel workbooks, whose sheets then go the way of any other rows."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from tidegauge import wording
from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.files import formulas, grids, limits
from tidegauge.files.cells import Cells
from tidegauge.files.layout import Row
from tidegauge.files.parts import EmptyFileError, Part
from tidegauge.files.workspace import Workspace

_LIKE_THOUSANDS = r"^-?[1-9]\d?\d?\.\d{3}$"
_FAR_COLUMN = re.compile(rb' r="([A-Z]{2,3})\d')
_ROW = re.compile(rb'row r="(\d{1,9})"')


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
        with zipfile.ZipFile(path) as archive:
            failed = formulas.failed(archive, sheet)
        rows = _rows(workbook, sheet, failed.errors)
    cells = grids.rewritten(rows, part.name, options, workspace)
    if failed.unsaved:
        cells.notes.append(
            f"{part.name} has {wording.count(len(failed.unsaved), 'formula')} with no saved "
            f"result, the first in {failed.unsaved[0]}; they count as null. Open the workbook in "
            "a spreadsheet and save it."
        )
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
    except zipfile.BadZipFile, zlib.error, fastexcel.FastExcelError, ParseError, KeyError:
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
        column, row = _corner(archive, name)
        if formulas.column_number(column) * row > limits.SHEET_CELLS:
            raise TidegaugeError(
                f"A sheet of {file} reaches cell {column}{row}, past the limit of "
                f"{limits.SHEET_CELLS:,} cells. Delete its unused rows and columns."
            )


def _corner(archive: zipfile.ZipFile, member: str) -> tuple[str, int]:
    """By the cells' addresses, since some programs leave a sheet's stated range out."""
    columns, row, text = {b"Z"}, 0, b""
    with archive.open(member) as sheet:
        while chunk := sheet.read(2**20):
            text = text[-30:] + chunk
            columns.update(_FAR_COLUMN.findall(text))
            row = max([row, *map(int, _ROW.findall(text))])
    return max(map(bytes.decode, columns), key=formulas.column_number), row


def _with_data(workbook: Any) -> list[str]:
    """Leaves out hidden and empty sheets and, if others hold tables, covers and notes."""
    if len(workbook.sheet_names) == 1:
        return list(workbook.sheet_names)
    loaded = (workbook.load_sheet(name, header_row=None, n_rows=1) for name in workbook.sheet_names)
    shapes = {s.name: (s.width, s.total_height) for s in loaded if s.visible == "visible"}
    tables = [name for name, shape in shapes.items() if min(shape) > 1]
    return tables or [name for name, shape in shapes.items() if min(shape)]


def _rows(workbook: Any, sheet: str, errors: dict[int, dict[int, str]]) -> Iterator[Row]:
    import polars as pl

    def load(dtype: str) -> Any:
        return workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)

    @cache
    def natives() -> pl.DataFrame:
        """Null where a cell is text, since only numbers can be read as booleans."""
        return pl.DataFrame(load("boolean"))

    def cell(n: int) -> pl.Expr:
        # A time of day comes with Excel's day zero.
        text = pl.nth(n).str.replace(r"^1899-12-31 (\d\d:[\d:.]+)$", "$1")
        number = pl.nth(n + texts.width)
        # As text, fractions are rounded to nine places and dates gain a time.
        is_rounded = text.str.contains(r"^-?\d+(\.\d+)?$") & (
            text.cast(float, strict=False) != number
        )
        exact = pl.format("{}", number)
        has_times = text.str.contains(r"^\d{4}-\d\d-\d\d [\d:.]*[1-9]").any()
        dated = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
        value = pl.when(is_rounded).then(exact).when(has_times).then(text).otherwise(dated)
        # A fourth decimal keeps the number 1.234 from being taken for thousands.
        fractions = (column := texts.to_series(n)).str.contains(r"^-?\d+\.\d+$")
        if fractions.any() and column.filter(fractions).str.contains(_LIKE_THOUSANDS).all():
            is_number = fractions & natives().to_series(n).is_not_null()
            value = pl.when(is_number).then(value + "0").otherwise(value)
        return value.alias(str(n))

    texts, numbers = pl.DataFrame(loaded := load("string")), pl.DataFrame(load("float"))
    both = pl.DataFrame([*texts, *(column.alias(f"n{n}") for n, column in enumerate(numbers))])
    columns = [column.absolute_index + 1 for column in loaded.selected_columns]
    rows = both.select(map(cell, range(texts.width))).fill_null("").iter_rows()
    return (
        list(map(errors[number].get, columns, row, strict=False)) if number in errors else list(row)
        for number, row in enumerate(rows, 1)
    )
