"""Files as polars frames."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.files import targets
from tidegauge.files.cells import Dialect
from tidegauge.files.columns import Loaded, matches
from tidegauge.files.parts import Part
from tidegauge.files.reader import Reader
from tidegauge.files.workspace import Workspace, literal, quoted

if TYPE_CHECKING:
    import polars as pl


class Scan:
    """A table's rows in lazy frames, which are valid until the `scan` ends."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.format = reader.format
        self.notes: list[str] = []
        self.bad_values: dict[str, str] = {}
        self._decimal = "."

    @cached_property
    def cells(self) -> pl.LazyFrame:
        """Each cell of a CSV file or sheet as its own text; other formats have their own types."""
        import polars as pl

        if self.format == "parquet" and len(self._reader.parts) == 1:
            self._reader.load()
            path, _ = next(iter(self._reader.files.values()))
            return pl.scan_parquet(path, glob=False, hive_partitioning=False)
        return self._frame(self._reader.load(as_stored=True))

    def values(self, columns: list[str] | None = None) -> pl.LazyFrame:
        """These columns, or all, with their types, row for row with `cells`. Strays are null."""
        if self.format == "parquet":
            return self.cells if columns is None else self.cells.select(columns)
        loaded = self._reader.load(columns)
        self.bad_values |= loaded.bad_values
        return self._frame(loaded)

    def with_end_of_day(self) -> list[str]:
        """The Parquet columns that hold the time 24:00, which polars reads as null."""
        import polars as pl

        times = [name for name, kind in self.cells.collect_schema().items() if kind == pl.Time]
        if not times or self.format != "parquet":
            return []
        with self._reader.workspace.connect() as connection:
            rows = connection.sql(self._reader.load().select)
            return [n for n in times if rows.filter(f"{quoted(n)} = '24:00'").limit(1).fetchall()]

    @property
    def dialect(self) -> Dialect:
        self.cells  # noqa: B018 - the dialect is found on reading
        first = next((cells.dialect for cells in self._reader.cells.values()), Dialect())
        return replace(first, decimal=self._decimal)

    def _frame(self, loaded: Loaded) -> pl.LazyFrame:
        import polars as pl

        names = [name for cells in self._reader.cells.values() for name in cells.text]
        for wanted in self._reader.options.text_columns if names else ():
            if "*" not in wanted and not any(matches(name, wanted) for name in names):
                hint = suggest(wanted, names)
                raise TidegaugeError(f'There is no column "{wanted}" to keep as text. {hint}')
        self.notes += [note for note in loaded.notes if note not in self.notes]
        self._decimal = loaded.decimal
        workspace = self._reader.workspace
        path = workspace.new_path()
        copy = f"COPY ({loaded.select}) TO {literal(str(path))} (FORMAT parquet, COMPRESSION lz4)"
        try:
            with workspace.writing(), workspace.connect() as connection:
                connection.execute(copy)
                if loaded.table:
                    connection.execute(f"DROP TABLE {loaded.table}")
        except duckdb.Error as error:
            raise self._reader.explained(error) from None
        return pl.scan_parquet(path, glob=False)


@contextmanager
def scan(path: str | Path, options: FileOptions | None = None) -> Iterator[Scan]:
    """The one table at a file, glob, folder or cloud address. `-` is CSV on standard input."""
    options = options or FileOptions()
    with Workspace() as workspace:
        if str(path) == "-":
            with workspace.writing(), (spooled := workspace.new_path()).open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
            parts = [Part("standard input", str(spooled), "")]
        else:
            tables = targets.find(str(path), Path(), {}, workspace).tables
            parts = _one_table(tables, str(path), options.sheet)
        yield Scan(Reader(parts, options, workspace))


def read_frame(
    path: str | Path, options: FileOptions | None = None, notes: list[str] | None = None
) -> pl.DataFrame:
    """A table with its types. `notes` receives what was skipped and which values did not fit."""
    import polars as pl

    with scan(path, options) as table:
        try:
            frame = table.values().collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise TidegaugeError(f"Cannot read {path} ({cause}). Export it again.") from None
        if notes is not None:
            notes += [*table.notes, *(f"{message}." for message in table.bad_values.values())]
        return frame


def _one_table(tables: dict[str, list[Part]], path: str, wanted: str | None) -> list[Part]:
    if len(tables) == 1:
        return next(iter(tables.values()))
    sheets = {parts[0].sheet: parts for parts in tables.values() if parts[0].sheet}
    if len(sheets) < len(tables):
        raise TidegaugeError(f"{path} holds {len(tables)} tables. Give one file, or a glob.")
    for sheet, parts in sheets.items():
        if wanted and sheet.casefold() == wanted.casefold():
            return parts
    problem = (
        f'has no table on a sheet "{wanted}"' if wanted else "has several sheets: give --sheet"
    )
    raise TidegaugeError(f"{path} {problem}. {suggest(wanted or '', sheets)}")
