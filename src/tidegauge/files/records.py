"""JSON and JSON Lines: records whose plain values then go the way of any other cells."""

import re
import shutil
from pathlib import Path

import duckdb

from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.files import limits
from tidegauge.files.cells import SAMPLE_ROWS, Cells, Dialect, distinct_names, encoding_of
from tidegauge.files.parts import EmptyFileError
from tidegauge.files.workspace import Workspace, literal, path_literal, quoted

Connection = duckdb.DuckDBPyConnection

_NESTED = ("struct", "list", "array", "map")
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"')
_BRACKETS = re.compile(rb"[\[\]{}]")
_LARGEST_OBJECT = 2**30


def read(
    path: Path, file: str, options: FileOptions, workspace: Workspace, connection: Connection
) -> Cells:
    encoding = options.encoding or encoding_of(path, file, whole=True)
    if encoding != "utf-8":
        path = _as_utf8(path, file, encoding, workspace.new_path())
    _check_start(path, file)
    # One object may hold all the records.
    size = min(_LARGEST_OBJECT, max(2**16, path.stat().st_size + 1))
    for most in dict.fromkeys((min(size, limits.LINE_BYTES), size)):
        reader = (
            f"read_json({path_literal(path)}, compression = 'uncompressed', "
            f"hive_partitioning = false, maximum_object_size = {most}"
        )
        source = (
            f"{reader}, sample_size = -1, maximum_depth = {limits.JSON_DEPTH}, "
            f"field_appearance_threshold = 0, map_inference_threshold = {limits.COLUMNS})"
        )
        try:
            found = connection.sql(f"FROM {source}")
            break
        except duckdb.InvalidInputException as error:
            if "maximum_object_size" not in str(error) or most == size:
                raise
    types = dict(zip(found.columns, found.types, strict=True))
    if list(types) == ["json"] and types["json"].id != "struct":
        raise TidegaugeError(f"{file} holds no records. It needs a list of objects, or one a line.")
    lists = [name for name, t in types.items() if t.id == "list" and t.child.id == "struct"]
    if len(lists) == 1 and len(found.limit(2).select("1").fetchall()) == 1:
        rows = f"(SELECT UNNEST(r) FROM (SELECT UNNEST({quoted(lists[0])}) AS r FROM {source}))"
        cells = of_relation(rows, file, connection)
        cells.notes.append(f'Read the records under "{lists[0]}" in {file}.')
    else:
        # Given as text, times keep their offsets and days are not taken for months.
        wanted = ", ".join(
            f"{literal(name)}: {literal(str(t) if t.id in _NESTED else 'VARCHAR')}"
            for name, t in types.items()
        )
        cells = of_relation(f"{reader}, records = true, columns = {{{wanted}}})", file, connection)
    cells.dialect = Dialect(encoding=encoding)
    return cells


def of_relation(source: str, file: str, connection: Connection) -> Cells:
    relation = connection.sql(f"FROM {source}")
    names = distinct_names(relation.columns, file)
    cells = Cells(f"{source} AS t({', '.join(f'c{n}' for n in range(len(names)))})", {}, {})
    for n, (name, native) in enumerate(zip(names, relation.types, strict=True)):
        if native.id in _NESTED:
            cells.text[name], cells.nested[name] = f"c{n}", str(native)
        else:
            cells.text[name] = f"c{n} ->> '$'" if str(native) == "JSON" else f"c{n}::VARCHAR"
    plain = [name for name in names if name not in cells.nested]
    wanted = ", ".join(cells.text[name] for name in plain) or "1"
    rows = connection.execute(f"SELECT {wanted} FROM {cells.source} LIMIT {SAMPLE_ROWS}").fetchall()
    cells.sample = {name: [row[n] or "" for row in rows] for n, name in enumerate(plain)}
    return cells


def _as_utf8(path: Path, file: str, encoding: str, copy: Path) -> Path:
    try:
        with path.open(encoding=encoding) as source, copy.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(source, target)
    except UnicodeError:
        raise TidegaugeError(f"{file} is not all {encoding} text. Give its --encoding.") from None
    return copy


def _check_start(path: Path, file: str) -> None:
    """Deeper values further on are not refused; they stay JSON text below the limit."""
    with path.open("rb") as stream:
        start = stream.read(2**16)
    if b"".join(start.split()) in (b"", b"[]"):
        raise EmptyFileError(file)
    depth = 0
    for bracket in _BRACKETS.findall(_STRINGS.sub(b"", start).partition(b'"')[0]):
        if (depth := depth + (1 if bracket in b"[{" else -1)) > limits.JSON_DEPTH:
            raise TidegaugeError(
                f"{file} is nested more than {limits.JSON_DEPTH} deep, which is the limit. "
                "Flatten its records."
            )
