"""Writes rows as Parquet, CSV, JSON or xlsx."""

import base64
import codecs
import gzip
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, Self

import polars as pl

from tidegauge.errors import TidegaugeError
from tidegauge.files import Dialect
from tidegauge.staging import staged
from tidegauge.transform.spool import Spool

_FORMATS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".jsonl": "lines",
    ".ndjson": "lines",
    ".json": "json",
}
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH, _CELL_DIGITS = 1_048_575, 16_384, 32_767, 15


@dataclass(frozen=True)
class File:
    path: Path | None
    """None is standard output."""
    suffix: str
    is_gzipped: bool = False

    @classmethod
    def at(cls, target: str) -> Self:
        if target in ("-", "/dev/stdout"):
            return cls(None, ".txt")
        name = target.lower()
        suffix, is_gzipped = Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")
        if "://" in target:
            raise TidegaugeError(
                "Output goes to a local file, or to a database with --output-table."
            )
        if suffix not in _FORMATS or (is_gzipped and _FORMATS[suffix] in ("parquet", "xlsx")):
            raise TidegaugeError(
                f"Cannot tell which format to write {target} in. End it in .parquet, .csv, .tsv, "
                ".jsonl, .json or .xlsx; or, if it is a database, give --output-table."
            )
        return cls(Path(target).expanduser(), suffix, is_gzipped)

    @property
    def format(self) -> str:
        return _FORMATS[self.suffix]

    def write(
        self, rows: Spool, dialect: Dialect, metadata: dict[str, str], commit: ExitStack
    ) -> None:
        """The file takes its place, or is printed, when `commit` closes without an error."""
        if self.path is None:
            commit.push(lambda error, *_: None if error else _print(rows, dialect))
            return
        draft = commit.enter_context(staged(self.path))
        if self.format == "parquet":
            _write_parquet(rows, draft, metadata)
        elif self.format == "xlsx":
            _write_workbook(rows, draft)
        else:
            if self.suffix == ".tsv":
                dialect = replace(dialect, separator="\t")
            with gzip.open(draft, "wb", 6) if self.is_gzipped else draft.open("wb") as file:
                if self.format == "csv":
                    _write_csv(rows, file, dialect)
                else:
                    _write_json(rows, file, as_list=self.format == "json")


def _print(rows: Spool, dialect: Dialect) -> None:
    sys.stdout.flush()
    _write_csv(rows, sys.stdout.buffer, dialect)
    sys.stdout.buffer.flush()


def _write_parquet(rows: Spool, path: Path, metadata: dict[str, str]) -> None:
    kept = {key: text for key, text in metadata.items() if key != "ARROW:schema"}
    if "pandas" in kept and find_spec("pyarrow"):
        # pandas finds its index and types only inside the Arrow schema, which takes pyarrow.
        schema = rows.schema.to_frame().to_arrow().schema.with_metadata(kept)
        kept["ARROW:schema"] = base64.b64encode(schema.serialize()).decode()
    rows.lazy().sink_parquet(path, metadata=kept)


def _write_csv(rows: Spool, file: IO[bytes] | gzip.GzipFile, dialect: Dialect) -> None:
    encoder = codecs.getincrementalencoder(dialect.encoding)()
    for number, batch in enumerate(rows.batches()):
        # As a row, since a header's cells may be blank or repeat.
        header = pl.DataFrame({n: [dialect.titles.get(n, n) or None] for n in batch.columns})
        cells = pl.DataFrame({column.name: _flat(column) for column in batch})
        for frame in [cells] if number else [header, cells]:
            text = frame.write_csv(
                include_header=False,
                separator=dialect.separator,
                line_terminator=dialect.newline,
                decimal_comma=dialect.decimal == ",",
            )
            file.write(encoder.encode(text))


def _write_json(rows: Spool, file: IO[bytes] | gzip.GzipFile, *, as_list: bool) -> None:
    file.write(b"[" * as_list)
    for number, batch in enumerate(rows.batches()):
        plain = {c.name: _flat(c) if c.dtype == pl.Binary else c for c in batch}
        lines = pl.DataFrame(plain).write_ndjson().encode()
        if as_list:
            lines = (b",\n" if number else b"\n") + lines.rstrip(b"\n").replace(b"\n", b",\n")
        file.write(lines)
    file.write(b"\n]\n" * as_list)


def _flat(column: pl.Series) -> pl.Series:
    """What a cell cannot hold becomes text."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype.is_nested():
        wrapped = column.to_frame("v").to_struct().struct.json_encode()
        return wrapped.str.slice(len('{"v":')).str.strip_suffix("}").replace("null", None)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.dt.to_string() if column.dtype == pl.Duration else column


def _write_workbook(rows: Spool, path: Path) -> None:
    import xlsxwriter

    if rows.rows > _SHEET_ROWS or len(rows.schema) > _SHEET_COLUMNS:
        raise TidegaugeError(
            f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns, and there are "
            f"{rows.rows:,} of {len(rows.schema):,}. Write CSV or Parquet."
        )
    options = {"constant_memory": True, "tmpdir": str(rows.folder)}
    with path.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        styles: dict[type, Any] = {
            date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }
        sheet.freeze_panes(1, 0)
        for place, (name, dtype) in enumerate(rows.schema.items()):
            sheet.set_column(place, place, max(len(name) + 2, 19 if dtype.is_temporal() else 11))
        for row, values in enumerate(_sheet_rows(rows)):
            for place, value in enumerate(values):
                if value is not None:
                    _write_cell(sheet, row, place, value, styles)


def _sheet_rows(rows: Spool) -> Iterator[tuple[Any, ...]]:
    yield tuple(rows.schema)
    for batch in rows.batches():
        yield from pl.DataFrame({c.name: _within_calendar(_flat(c)) for c in batch}).iter_rows()


def _within_calendar(column: pl.Series) -> pl.Series:
    """Years that Python does not have become text."""
    if column.dtype in (pl.Date, pl.Datetime) and not column.dt.year().is_between(1, 9999).all():
        return column.dt.to_string()
    return column


def _write_cell(sheet: Any, row: int, place: int, value: Any, styles: dict[type, Any]) -> None:
    """Text is never a formula or a link, and what Excel would round or shift is written as text."""
    if isinstance(value, bool):
        sheet.write_boolean(row, place, value)
    elif _fits_a_number(value):
        sheet.write_number(row, place, value)
    elif isinstance(value, date) and value.year > 1900 and not getattr(value, "tzinfo", None):
        sheet.write_datetime(row, place, value, styles[type(value)])
    elif len(text := str(value)) > _CELL_LENGTH:
        raise TidegaugeError(
            f"A cell holds {_CELL_LENGTH:,} characters, and row {row:,} has more in one. "
            "Write CSV or Parquet."
        )
    elif text.startswith("<r>"):
        # The library would take this for markup of its own.
        sheet.write_rich_string(row, place, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, place, text)


def _fits_a_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return bool(abs(value) < 10**_CELL_DIGITS)
    return isinstance(value, Decimal) and len(value.normalize().as_tuple().digits) <= _CELL_DIGITS
