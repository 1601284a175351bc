"""The transform from a file or database table to others, in bounded memory."""

import glob
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import polars as pl

from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.staging import staged
from tidegauge.transform.actions import Changes
from tidegauge.transform.plan import Plan, Settings
from tidegauge.transform.settings import Columns
from tidegauge.transform.sinks import File
from tidegauge.transform.sources import Rows, open_rows
from tidegauge.transform.spelling import NumberStyle
from tidegauge.transform.spool import Spool
from tidegauge.transform.streaming import Judge, whole
from tidegauge.transform.summary import Summary

if TYPE_CHECKING:
    from tidegauge.engines.writing import Writer

Target = str | PathLike[str]


def clean_table(
    source: Target,
    columns: Columns | None = None,
    *,
    output: Target | None = None,
    review: Target | None = None,
    table: str | None = None,
    output_table: str | None = None,
    review_table: str | None = None,
    save_bounds: Target | None = None,
    overwrite: bool = False,
    options: FileOptions | None = None,
    rows_in_memory: int = 2_000_000,
    **settings: Unpack[Settings],
) -> Summary:
    """Treats the outliers of a file or table, and writes every output whole or not at all.

    Args:
        source: A file, glob or folder, `-` for CSV on standard input, or a database with `table`.
        output: A file, `-` for standard output, or the database that takes `output_table` and
            `review_table`. No other connection is opened for writing.
        review: A file for the rows with an outlier. The action then defaults to `remove`.
        save_bounds: A JSON file, for `bounds` in later calls.
        overwrite: Allow replacing the input, or a table that exists.
        options: How to read a file, where it is ambiguous.
        rows_in_memory: Longer inputs are worked through in temporary files.
        settings: Those of `outliers`.
    """
    if review or review_table:
        settings["action"] = settings.get("action") or "remove"
    plan = Plan.of(columns, **settings)
    if save_bounds:
        plan.require_fixed_bounds()
    tables = {k: name for k, name in (("output", output_table), ("review", review_table)) if name}
    if tables and not output:
        raise TidegaugeError("Give the database to write the tables to as --output.")
    if len({name.casefold() for name in tables.values()}) < len(tables):
        raise TidegaugeError("The output and review tables need different names.")
    if table and source == output and table.casefold() == (review_table or "").casefold():
        raise TidegaugeError(f"{table} is the input, and would lose its rows. Name another.")
    named = {"output": None if tables else output, "review": review}
    files = {kind: File.at(fspath(target)) for kind, target in named.items() if target}
    saved = {"save_bounds": save_bounds, "bounds": settings.get("bounds")}
    paths = {kind: Path(path) for kind, path in saved.items() if isinstance(path, str | PathLike)}
    _protect(fspath(source), {kind: file.path for kind, file in files.items()} | paths, overwrite)
    formats = {file.format for file in files.values()} | ({"table"} if tables else set())
    with _scratch() as folder, ExitStack() as commit:
        spool = Spool(folder, rows_in_memory)
        results = {kind: spool.sibling() for kind in files.keys() | tables.keys()}
        writer = commit.enter_context(_writer(fspath(output))) if tables and output else None
        as_text, bound_for = "csv" in formats, writer.keeps_types_of if writer else None
        with open_rows(fspath(source), table, options, spool, as_text, bound_for) as rows:
            plan = plan.fitted(rows.names)
            if results:
                plan.require_free_names(rows.names, review="review" in results)
            summary = _treat(rows, plan, spool.sibling(), results)
            dialect = rows.dialect
        if formats - {"parquet"}:
            _refuse_nested_bytes(next(iter(results.values())).schema)
        for kind, file in files.items():
            is_converted = file.suffix == ".csv" and ".tsv" in Path(source).suffixes
            own = replace(dialect, separator=",") if is_converted else dialect
            file.write(results[kind], own, rows.metadata, commit)
        if save_bounds and summary.bounds:
            draft = commit.enter_context(staged(Path(save_bounds)))
            draft.write_text(summary.bounds.to_json(), encoding="utf-8")
        if writer:
            batches = {name: results[kind].batches() for kind, name in tables.items()}
            writer.write(batches, replace=overwrite, declared=rows.types)
    return summary


@contextmanager
def _scratch() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="tidegauge-") as folder:
            yield Path(folder)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise TidegaugeError(
            f"Cannot read or write the rows: {str(error).partition(chr(10))[0]}. "
            "Check that the input is whole, and that there is room in TMPDIR."
        ) from None


def _treat(rows: Rows, plan: Plan, inputs: Spool, results: dict[str, Spool]) -> Summary:
    for batch in rows.values(plan.needed, plan.by):
        try:
            inputs.append(plan.inputs(batch))
        except TidegaugeError as error:
            raise TidegaugeError(" ".join([str(error), *rows.notes])) from None
    judge = Judge(inputs, plan)
    samples = {name: whole(inputs, name, 0, inputs.rows) for name in inputs.schema}
    summary = Summary.empty(plan, judge.bounds, samples)
    summary.notes = rows.notes
    styles = _styles(rows, plan, inputs) if results else {}
    for cells in rows.cells() if results else inputs.batches():
        batch = inputs.slice(summary.rows, summary.rows + len(cells))
        verdicts = judge.verdicts(batch, summary.rows)
        summary.add(batch, verdicts)
        changes = Changes(plan, batch, verdicts)
        for kind, spool in results.items():
            is_output = kind == "output"
            spool.append(
                changes.output(cells, cells, styles) if is_output else changes.review(cells)
            )
    return summary


def _styles(rows: Rows, plan: Plan, inputs: Spool) -> dict[str, NumberStyle]:
    return {
        own.column: NumberStyle.of(rows.text(own.column), inputs.schema[f"v{i}"], rows.decimal)
        for i, own in enumerate(plan.treatments)
        if own.action == "cap" and rows.scan and rows.scan.format != "parquet"
    }


def _refuse_nested_bytes(schema: pl.Schema) -> None:
    for name, dtype in schema.items():
        if re.search(r"Binary[,)}]", repr(dtype)):
            raise TidegaugeError(f'"{name}" nests bytes, which JSON cannot hold. Write Parquet.')


@contextmanager
def _writer(database: str) -> Iterator[Writer]:
    from tidegauge.engines.writing import TableExistsError, open_writer

    try:
        with open_writer(database) as writer:
            yield writer
    except TableExistsError as error:
        raise TidegaugeError(f"{error} Choose another name, or give --overwrite.") from None


def _protect(source: str, paths: dict[str, Path | None], overwrite: bool) -> None:
    """Only the main output can stand in for the input, and only for a single file."""
    if len({path and path.resolve() for path in paths.values()}) < len(paths):
        raise TidegaugeError("Two of the outputs and bounds have the same name. Give each its own.")
    if "://" in (source := source.removeprefix("file://")):
        return
    top = Path(source).expanduser().resolve()
    for kind, path in paths.items():
        if not path or kind == "bounds":
            continue
        is_read = path.exists() and any(path.samefile(file) for file in _files_of(top))
        if not top.is_file():
            is_inside = path.resolve().is_relative_to(top) or path.resolve().match(str(top))
            if is_read or (is_inside and kind != "save_bounds"):
                raise TidegaugeError(f"{path} would be read as part of {source}. Name another.")
        elif is_read and (kind != "output" or path.suffix.lower() == ".xlsx"):
            lost = "other sheets and formats" if kind == "output" else "rows"
            raise TidegaugeError(f"{path} is the input, and would lose its {lost}. Name another.")
        elif is_read and not overwrite:
            raise TidegaugeError(f"{path} is the input. Name another output, or give --overwrite.")


def _files_of(top: Path) -> Iterable[Path]:
    for found in [top] if top.exists() else map(Path, glob.glob(str(top), recursive=True)):  # noqa: PTH207
        yield from filter(Path.exists, found.rglob("*") if found.is_dir() else [found])
