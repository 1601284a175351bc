"""Rows that are read more than once, kept in memory while they are few and on disk after that."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import polars as pl

from tidegauge.errors import TidegaugeError

_BYTES_A_ROW = 32


class Spool:
    def __init__(self, folder: Path, rows_in_memory: int) -> None:
        self.folder, self.rows_in_memory = folder, rows_in_memory
        self.rows = 0
        self._room = rows_in_memory * _BYTES_A_ROW
        self._parts: list[tuple[range, pl.DataFrame | Path]] = []
        self._shape: pl.DataFrame | None = None

    @property
    def schema(self) -> pl.Schema:
        """Types that hold the values of every batch."""
        return pl.Schema() if self._shape is None else self._shape.schema

    def sibling(self) -> Self:
        return type(self)(self.folder, self.rows_in_memory)

    def append(self, batch: pl.DataFrame) -> None:
        shapes = [batch.clear()] if self._shape is None else [self._shape, batch.clear()]
        self._shape = pl.concat(shapes, how="vertical_relaxed")
        if not len(batch):
            return
        part: pl.DataFrame | Path = batch
        self._room -= int(batch.estimated_size()) + 16 * len(batch) * batch.dtypes.count(
            pl.String()
        )
        if self._room < 0:
            batch.write_ipc(part := self._new_path())
        self._parts.append((range(self.rows, self.rows + len(batch)), part))
        self.rows += len(batch)

    def _new_path(self) -> Path:
        return self.folder / uuid.uuid4().hex

    def _read(self, part: pl.DataFrame | Path, columns: Sequence[str] | None) -> pl.DataFrame:
        wanted = list(columns or self.schema)
        if isinstance(part, Path):
            with part.open("rb") as file:
                part = pl.read_ipc(file, columns=list(columns) if columns else None)
        return pl.DataFrame({name: part[name].cast(self.schema[name]) for name in wanted})

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """At least one, which may be empty."""
        for _, part in self._parts or [(range(0), self.schema.to_frame())]:
            yield self._read(part, columns)

    def slice(self, start: int, stop: int, columns: Sequence[str] | None = None) -> pl.DataFrame:
        pieces = [
            self._read(part, columns)[max(start - rows.start, 0) : stop - rows.start]
            for rows, part in self._parts
            if rows.start < stop and start < rows.stop
        ]
        return pl.concat(pieces) if pieces else self._read(self.schema.to_frame(), columns)

    def starts(self, start: int, stop: int) -> dict[int, int]:
        """The rows from `start` to `stop`, cut where the batches are: each start and its stop."""
        spans = ((max(rows.start, start), min(rows.stop, stop)) for rows, _ in self._parts)
        return {first: end for first, end in spans if first < end}

    def lazy(self) -> pl.LazyFrame:
        from polars.io.plugins import register_io_source

        return register_io_source(lambda *_: self.batches(), schema=self.schema)

    def sorted(self, keys: list[str]) -> Self:
        """By these columns, with nulls last. Only for plain names and types."""
        result = self.sibling()
        if self.rows <= self.rows_in_memory:
            result.append(self.slice(0, self.rows).sort(keys, nulls_last=True))
            return result
        import duckdb

        from tidegauge.files.workspace import Workspace

        unsorted, ordered = self._new_path(), self._new_path()
        self.lazy().sink_parquet(unsorted, compression="lz4")
        with Workspace({"memory_limit": "256MB", "threads": 2}) as workspace:
            rows = workspace.database.read_parquet(str(unsorted)).order(", ".join(keys))
            try:
                rows.write_parquet(str(ordered), compression="lz4")
            except duckdb.Error as error:
                cause = str(error).splitlines()[0]
                raise TidegaugeError(f"Cannot sort the rows: {cause} Check TMPDIR.") from None
        for batch in batches_of(pl.scan_parquet(ordered, glob=False), self.rows_in_memory):
            result.append(batch)
        unsorted.unlink()
        ordered.unlink()
        return result


def batch_rows(rows_in_memory: int, width: int) -> int:
    return max(rows_in_memory // max(width, 4), 1)


def batches_of(parquet: pl.LazyFrame, rows_in_memory: int) -> Iterator[pl.DataFrame]:
    """At least one, which may be empty."""
    size = batch_rows(rows_in_memory, len(parquet.collect_schema()))
    yield parquet.clear().collect()
    yield from parquet.collect_batches(chunk_size=size)
