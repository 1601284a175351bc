"""JSON and JSON Lines: records whose plain values then go the way of any other cells."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import duckdb

from tidegauge.config.files import FileOptions
from tidegauge.errors import TidegaugeError
from tidegauge.files import limits
from tidegauge.files.cells import SAMPLE_ROWS, Cells, Dialect, distinct_names
from tidegauge.files.encodings import encoding_of
from tidegauge.files.parts import EmptyFileError
from tidegauge.files.workspace import Workspace, literal, path_literal, quoted

Connection = duckdb.DuckDBPyConnection

_NESTED = ("struct", "list", "array", "map")
_NOT_TEXT = ("bigint", "ubigint", "double", "boolean")
_TOO_DEEP = f"is nested more than {limits.JSON_DEPTH} deep, the limit. Flatten its records"
_LONG_INTEGER = r"(^|[\s\[:,])-?\d{16,}($|[\s\]},])"
_WHOLE_RECORDS = "records = false, columns = {json: 'JSON'}"
_MALFORMED = re.compile(r'Malformed JSON.*", at byte \d+ in (?:line|record/value) (\d+): ([^.]*)')
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.S)
_BRACKETS = re.compile(rb"[\[\]{}]")


def read(
    path: Path, file: str, options: FileOptions, workspace: Workspace, connection: Connection
) -> Cells:
    encoding = options.encoding or encoding_of(path, file, whole=True)
    if encoding != "utf-8":
        path = _as_utf8(path, file, encoding, workspace.new_path())
    if (document := _document(path, file)) is not None:
        path = _as_lines(records_in(document) or [document], file, workspace.new_path())
    found = _record_type(reader := _reader(path), connection)
    if found.id == "map" and (named := _with_a_name_for_empty_keys(reader, connection)):
        reader = _reader(_as_lines(named, file, workspace.new_path()))
        found = _record_type(reader, connection)
    if found.id != "struct":
        raise TidegaugeError(
            f"{file} does not hold records. It needs a list of objects, or an object on each "
            f"line, with at most {limits.COLUMNS:,} keys."
        )
    types: dict[str, Any] = dict(found.children)
    rounded = _rounded(reader, types, connection)
    # Given as text, times keep their offsets and days are not taken for months.
    wanted = ", ".join(
        f"{literal(name)}: "
        + literal(
            _unguessed(native, _step("$", name), rounded) if native.id in _NESTED else "VARCHAR"
        )
        for name, native in types.items()
    )
    cells = of_relation(f"{reader}, records = true, columns = {{{wanted}}})", file, connection)
    typed = zip(cells.text, types.values(), strict=True)
    cells.stored = {name: str(native) for name, native in typed if native.id in _NOT_TEXT}
    cells.dialect = Dialect(encoding=encoding)
    if document and len(keys := _tables_in(document)) > 1:
        cells.notes.append(f'Read "{keys[0]}", the longest list of records in {file}.')
    return cells


def _as_lines(rows: Iterable[Any], file: str, path: Path) -> Path:
    with path.open("w") as lines:
        lines.writelines(json.dumps(row) + "\n" for row in rows)
    if not path.stat().st_size:
        raise EmptyFileError(file)
    return path


def _reader(path: Path) -> str:
    return (
        f"read_json({path_literal(path)}, compression = 'uncompressed', hive_partitioning = false, "
        f"maximum_object_size = {min(limits.LINE_BYTES, max(2**16, path.stat().st_size + 1))}"
    )


def _with_a_name_for_empty_keys(reader: str, connection: Connection) -> Iterable[Any] | None:
    """DuckDB has no column called "", and takes such records for maps. A space is as blank."""
    source = f"FROM {reader}, {_WHOLE_RECORDS})"
    if not connection.execute(f"{source} WHERE '' IN JSON_KEYS(json) LIMIT 1").fetchall():
        return None
    rows = (
        json.loads(text or "null") for (text,) in iter(connection.execute(source).fetchone, None)
    )
    return ({key or " ": value for key, value in (row or {}).items()} for row in rows)


def _record_type(reader: str, connection: Connection) -> Any:
    return connection.sql(
        f"FROM {reader}, sample_size = -1, maximum_depth = {limits.JSON_DEPTH}, records = false, "
        f"field_appearance_threshold = 0, map_inference_threshold = {limits.COLUMNS})"
    ).types[0]


def problem_in(error: duckdb.Error) -> str | None:
    """What DuckDB found wrong with a JSON file, without the data that it quotes."""
    line = str(error).partition("\n")[0]
    if fault := _MALFORMED.search(line):
        return (
            f"is not valid JSON ({fault[2]}, near record {fault[1]}). "
            "Check that it was written in full, or export it again"
        )
    if re.search("duplicate (name|key)", line, re.I):
        return "has keys that repeat or differ only in letter case. Spell each one way"
    if "maximum_object_size" in line:
        return f"has a record of more than {limits.LINE_BYTES // 2**20} MB, the limit"
    return _TOO_DEEP if "recursion depth" in line else None


def _unguessed(native: Any, path: str, rounded: set[str]) -> str:
    """A nested type, with text where DuckDB would round, has guessed at a time, or has no type."""
    inner = [_unguessed(child, below, rounded) for below, child in _children(native, path)]
    if native.id == "struct":
        fields = zip(dict(native.children), inner, strict=True)
        return f"STRUCT({', '.join(f'{quoted(name)} {type}' for name, type in fields)})"
    if inner:
        return f"MAP(VARCHAR, {inner[0]})" if native.id == "map" else f"{inner[0]}[]"
    return str(native) if native.id in _NOT_TEXT and path not in rounded else "VARCHAR"


def _rounded(reader: str, types: dict[str, Any], connection: Connection) -> set[str]:
    """The paths of nested floats that hold whole numbers too long for a float."""

    def floats(native: Any, path: str) -> Iterator[str]:
        if native.id == "double":
            yield path
        for below, child in _children(native, path):
            yield from floats(child, below)

    nested = {name: native for name, native in types.items() if native.id in _NESTED}
    paths = [path for name in nested for path in floats(nested[name], _step("$", name))]
    if not paths:
        return set()
    long = literal(_LONG_INTEGER)
    tests = (
        f"BOOL_OR(REGEXP_MATCHES((json -> {literal(path)})::VARCHAR, {long}))" for path in paths
    )
    [found] = connection.execute(
        f"SELECT {', '.join(tests)} FROM {reader}, {_WHOLE_RECORDS}) "
        f"WHERE REGEXP_MATCHES(json, {long})"
    ).fetchall()
    return set(compress(paths, found))


def _children(native: Any, path: str) -> list[tuple[str, Any]]:
    """The types in a nested type, each with its JSONPath."""
    if native.id == "struct":
        return [(_step(path, name), child) for name, child in native.children]
    if native.id == "map":
        return [(f"{path}.*", dict(native.children)["value"])]
    return [(f"{path}[*]", native.child)] if native.id == "list" else []


def _step(path: str, key: str) -> str:
    return f"{path}.{json.dumps(key, ensure_ascii=False)}"


def records_in(document: dict[str, Any]) -> Iterable[Any] | None:
    """The rows of a table that is kept in one object, as APIs and pandas write them."""
    values = list(document.values())
    if tables := _tables_in(document):
        return list(document[tables[0]])
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and _alike([names, *rows], list):
        return (dict(zip(map(str, names), row, strict=True)) for row in rows)
    if _alike(values, list):
        return (dict(zip(document, row, strict=True)) for row in zip(*values, strict=True))
    if not _alike(values, dict):
        return None
    if all(key.isdigit() for key in values[0]):
        return ({name: document[name].get(key) for name in document} for key in values[0])
    return ({"key": key} | row for key, row in document.items()) if len(values) > 1 else None


def _tables_in(document: dict[str, Any]) -> list[str]:
    """The keys that hold lists of records, longest first."""
    lists = {key: rows for key, rows in document.items() if isinstance(rows, list) and rows}
    keys = (key for key, rows in lists.items() if isinstance(rows[0], dict))
    return sorted(keys, key=lambda key: -len(lists[key]))


def _alike(values: list[Any], kind: type) -> bool:
    return all(type(value) is kind for value in values) and len(set(map(len, values))) == 1


def of_relation(source: str, file: str, connection: Connection) -> Cells:
    relation = connection.sql(f"FROM {source}")
    names = distinct_names(relation.columns, file)
    cells = Cells(f"{source} AS t({', '.join(f'c{n}' for n in range(len(names)))})", {}, {})
    for n, (name, native) in enumerate(zip(names, relation.types, strict=True)):
        if native.id in _NESTED:
            cells.nested.add(name)
        cells.text[name] = f"c{n}" if name in cells.nested else f"c{n}::VARCHAR"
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


def _document(path: Path, file: str) -> dict[str, Any] | None:
    """The file's content, if that is one object. Lists and lines are left to DuckDB to stream."""
    with path.open("rb") as stream:
        start = stream.read(2**20)
    if b"".join(start[:999].split()) in (b"", b"[]"):
        raise EmptyFileError(file)
    _check_depth(start[: 2**14], file)
    is_lines = re.search(r"\.(jsonl|ndjson)\b", file, re.I) or re.search(rb"}[ \r]*\n\s*{", start)
    if is_lines or not start.lstrip().startswith(b"{"):
        return None
    if path.stat().st_size > limits.JSON_OBJECT_BYTES:
        raise TidegaugeError(
            f"{file} is one JSON object of more than {limits.JSON_OBJECT_BYTES // 2**20} MB, "
            "which is the limit. Save it as JSON Lines or as a list of records."
        )
    try:
        document: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError, RecursionError:
        return None
    return document


def _check_depth(start: bytes, file: str) -> None:
    depth = 0
    for bracket in _BRACKETS.findall(_STRINGS.sub(b"", start)):
        if (depth := depth + (1 if bracket in b"[{" else -1)) > limits.JSON_DEPTH:
            raise TidegaugeError(f"{file} {_TOO_DEEP}.")
