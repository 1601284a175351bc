"""Makes one table of some files, whatever their formats."""

from pathlib import Path

import duckdb

from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.files import delimited, records, totals, workbooks
from tidegauge.files.cells import Cells
from tidegauge.files.columns import Loaded, Loader
from tidegauge.files.parts import EmptyFileError, Part
from tidegauge.files.workspace import MEMORY_VARIABLE, Workspace, literal, path_literal

_NAMES = {"csv": "CSV", "parquet": "Parquet", "xlsx": "xlsx"}
_CLASHES = (duckdb.ConversionException, duckdb.BinderException)


class Reader:
    def __init__(self, parts: list[Part], options: FileOptions, workspace: Workspace) -> None:
        self.parts, self.options, self.workspace = parts, options, workspace
        self.files: dict[Part, tuple[Path, str]] = {}
        self.cells: dict[Part, Cells] = {}
        self.notes: list[str] = []
        self._rewritten: set[Part] = set()
        for part in parts:
            try:
                self.files[part] = part.open(workspace)
            except EmptyFileError as error:
                self._leave_out(part, error)

    def _leave_out(self, part: Part, error: EmptyFileError) -> None:
        self.files.pop(part, None)
        self.notes.append(f"{part.name} is empty.")
        if len(self.notes) == len(self.parts):
            raise error

    @property
    def format(self) -> str:
        formats = {format for _, format in self.files.values()}
        return formats.pop() if len(formats) == 1 else "csv"

    def load(self, only: list[str] | None = None, *, as_stored: bool = False) -> Loaded:
        """Parquet stays where it is. Other files are parsed once, into the workspace."""
        with self.workspace.connect() as connection:
            # A load has nothing to optimise, and trying takes minutes on thousands of columns.
            connection.execute("SET SESSION enable_optimizer = false")
            while True:
                try:
                    with self.workspace.writing():
                        loaded = self._load(connection, only, as_stored)
                    break
                except duckdb.Error as error:
                    self._retry_or_raise(error)
        notes = [note for cells in self.cells.values() for note in cells.notes]
        loaded.notes = list(dict.fromkeys(self.notes + notes + loaded.notes))
        return loaded

    def _load(
        self, connection: duckdb.DuckDBPyConnection, only: list[str] | None, as_stored: bool
    ) -> Loaded:
        if self.format == "parquet":
            hive = all(part.partitions for part in self.files)
            source = _parquet([path for path, _ in self.files.values()], hive)
            connection.sql(f"FROM {source}")
            return Loaded(f"SELECT * FROM {source}")
        for part in [part for part in self.files if part not in self.cells]:
            try:
                self.cells[part] = self._cells(part, connection)
            except EmptyFileError as error:
                self._leave_out(part, error)
        cells = {part.name: self.cells[part] for part in self.files}
        self.workspace.make_room(max(len(one.text) for one in cells.values()), connection)
        table = self.workspace.new_table()
        return Loader(cells, self.options, connection, table, only, as_stored=as_stored).load()

    def _cells(self, part: Part, connection: duckdb.DuckDBPyConnection) -> Cells:
        path, format = self.files[part]
        if format == "parquet":
            cells = records.of_relation(_parquet([path], False), part.name, connection)
        elif format == "json":
            cells = records.read(path, part.name, self.options, self.workspace, connection)
        elif format == "xlsx":
            cells = workbooks.read(path, part, self.options, self.workspace)
        else:
            rewrite = part in self._rewritten
            cells = delimited.read(path, part.name, self.options, self.workspace, rewrite=rewrite)
        if not (self.options.encoding or (encoding := cells.dialect.encoding).startswith("utf")):
            cells.notes.append(f"Read {part.name} as {encoding}; --encoding sets another.")
        totals.leave_out(cells, part.name, connection)
        for name, value in part.partitions.items():
            if name.casefold() not in map(str.casefold, cells.text):
                cells.text[name] = literal(value) if value else "NULL::VARCHAR"
                cells.sample[name] = [value or ""]
        return cells

    def _suspects(self, error: duckdb.Error) -> list[Part]:
        named = [part for part, (path, _) in self.files.items() if str(path) in str(error)]
        return named or list(self.files)

    def _retry_or_raise(self, error: duckdb.Error) -> None:
        untried = {p for p in self._suspects(error) if self.files[p][1] == "csv"} - self._rewritten
        if not untried or isinstance(error, duckdb.OutOfMemoryException):
            raise self.explained(error) from None
        self._rewritten |= untried
        self.cells = {part: cells for part, cells in self.cells.items() if part not in untried}

    def explained(self, error: duckdb.Error) -> TidegaugeError:
        """DuckDB's own message is not passed on, as it quotes the data."""
        part = self._suspects(error)[0]
        name, format = part.name, self.files[part][1]
        if isinstance(error, duckdb.OutOfMemoryException):
            return TidegaugeError(
                f"Ran out of memory or temporary space while reading {name}. "
                f"Raise {MEMORY_VARIABLE}, or point TMPDIR at a larger disk."
            )
        if format == "json" and (problem := records.problem_in(error)):
            return TidegaugeError(f"{name} {problem}.")
        if len(self.files) > 1 and isinstance(error, _CLASHES):
            return TidegaugeError(
                f"The files of one table, {name} among them, give a column types that cannot be "
                "joined, such as a list and a number. Make them agree, or read each on its own."
            )
        if format == "json":
            return TidegaugeError(
                f"DuckDB cannot load {name} ({type(error).__name__}), though it names no fault in "
                "the JSON. Run again, or export the records as CSV or Parquet."
            )
        return TidegaugeError(
            f"{name} is not valid {_NAMES[format]}. "
            "Check that it was written in full, or export it again."
        )


def _parquet(paths: list[Path], hive: bool) -> str:
    listed = ", ".join(map(path_literal, paths))
    return f"read_parquet([{listed}], union_by_name = {len(paths) > 1}, hive_partitioning = {hive})"
