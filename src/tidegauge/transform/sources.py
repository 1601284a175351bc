"""The rows of a file or a database table, as they are stored and as values."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from tidegauge import files
from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.transform.spool import Spool, batches_of

_FILES = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".xlsx", ".gz")


@dataclass
class Rows:
    names: list[str]
    cells: Callable[[], Iterable[pl.DataFrame]]
    """Every column, as it is to be written."""
    values: Callable[[list[str], list[str]], Iterable[pl.DataFrame]]
    """Some columns, parsed, row for row with `cells`; and which of them are keys."""
    scan: files.Scan | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    """Of a Parquet file."""
    types: dict[str, str] = field(default_factory=dict)
    """Of a table whose rows go back to the same kind of database."""

    @property
    def dialect(self) -> files.Dialect:
        return self.scan.dialect if self.scan and self.scan.format == "csv" else files.Dialect()

    @property
    def decimal(self) -> str:
        return self.dialect.decimal

    def text(self, name: str) -> Iterator[pl.Series]:
        """A column's cells, if they are text."""
        if self.scan and self.scan.cells.collect_schema()[name] == pl.String:
            column = self.scan.cells.select(pl.nth(self.names.index(name)))
            yield from (batch.to_series() for batch in column.collect_batches())

    @property
    def notes(self) -> list[str]:
        strays = (f"{message}." for message in (self.scan.bad_values if self.scan else {}).values())
        return [*(self.scan.notes if self.scan else []), *strays]


@contextmanager
def open_rows(
    target: str,
    table: str | None,
    options: FileOptions | None,
    spool: Spool,
    as_text: bool,
    bound_for: str | None,
) -> Iterator[Rows]:
    """`as_text` leaves the cells of a CSV file as they were typed, for CSV output."""
    # A plain file does not wait for the engines to be imported.
    if "://" in target or not (target == "-" or target.endswith(_FILES)):
        from tidegauge.transform import databases

        if databases.is_database(target):
            types = databases.read_table(target, table, spool, bound_for)
            yield Rows(
                list(spool.schema), spool.batches, lambda c, _: spool.batches(c), types=types
            )
            return
    if table:
        raise TidegaugeError(f"{target} is not a database, so it has no table to choose.")
    with files.scan(target, options) as scan:
        names, size = scan.cells.collect_schema().names(), spool.rows_in_memory
        if lost := scan.with_end_of_day():
            raise TidegaugeError(
                f'Column "{lost[0]}" holds the time 24:00, which would be lost. Export it as text.'
            )

        def values(columns: list[str], keys: list[str]) -> Iterator[pl.DataFrame]:
            if scan.format != "parquet":
                return batches_of(_typed(scan, columns, keys), size)
            return batches_of(scan.cells.select(pl.nth([names.index(c) for c in columns])), size)

        def cells() -> Iterator[pl.DataFrame]:
            is_text = scan.format in ("csv", "xlsx")
            return batches_of(
                _typed(scan, None, names) if is_text and not as_text else scan.cells, size
            )

        metadata = {}
        if scan.format == "parquet" and Path(target).is_file():
            with Path(target).open("rb") as file, suppress(pl.exceptions.PolarsError):
                metadata = pl.read_parquet_metadata(file)
        yield Rows(names, cells, values, scan, metadata)


def _typed(scan: files.Scan, columns: list[str] | None, lossless: list[str]) -> pl.LazyFrame:
    """Those of `lossless` that have stray words stay text, since parsing makes them null."""
    values = scan.values(columns)
    if not (strays := scan.bad_values.keys() & lossless):
        return values
    stray = pl.selectors.by_name(*strays)
    both = pl.concat([values.drop(stray), scan.cells.select(stray)], how="horizontal")
    return both.select(pl.selectors.by_name(*values.collect_schema()))
