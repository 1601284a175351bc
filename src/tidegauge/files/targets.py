"""Finds the tables of a file, glob, folder or cloud address."""

import glob
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from stat import S_ISDIR, S_ISREG
from typing import Any

from tidegauge.errors import TidegaugeError, suggest
from tidegauge.files import cloud, records, workbooks
from tidegauge.files.parts import Part
from tidegauge.files.workspace import Workspace

_WILDCARD = re.compile(r"[*?]|\[[^/]+\]")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}"
_NUMBERING = re.compile(rf"(?:{_UUID}|\d+)(?:[-_.:T ](?:{_UUID}|\d+))*")
_DATED = re.compile(r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d")
_NAMELESS = re.compile(r"|part(?:[-_.].*)?|data")
_NOT_DATA = re.compile(r"[.]|~\$|_[^=]*$|(?:node_modules|venv|site-packages)$")
_DELTA = (
    "These files are a Delta table, so they also hold deleted rows. "
    "Check it through Spark or Databricks."
)
_LARGEST_DOCUMENT = 2**24


@dataclass
class Target:
    identity: str
    tables: dict[str, list[Part]]


def find(url: str, folder: Path, options: dict[str, Any], workspace: Workspace) -> Target:
    filesystem = None
    if cloud.is_cloud(url):
        identity = url = cloud.without_credentials(url)
        filesystem, path, files = cloud.listing(url, options)
        is_glob, root = "*" in path, PurePosixPath(path)
        while "*" in str(root):
            root = root.parent
    elif scheme := re.match(r"(?!file:)[a-zA-Z][\w+.-]+://", url):
        raise TidegaugeError(
            f"This command does not read {scheme[0]} addresses. Check the spelling, or download "
            "the file; files can be local or on s3://, gs:// or az://."
        )
    else:
        local = local_path(url, folder)
        identity = path = local.as_posix()
        is_glob = bool(_WILDCARD.search(url)) and not local.exists()
        top = next(p for p in local.parents if p.is_dir()) if is_glob else local
        found = glob.glob(str(local.relative_to(top)), root_dir=top, recursive=True)  # noqa: PTH207
        files = _fingerprints([top / name for name in found] if is_glob else [top])
        root = PurePosixPath(top.as_posix())
    root = root.parent if path in files else root
    deltas = tuple({f.partition("_delta_log/")[0] for f in files if "/_delta_log/" in f})
    parts = [
        Part(
            str(PurePosixPath(file).relative_to(root)),
            file,
            fingerprint,
            filesystem,
            refusal=_DELTA if file.startswith(deltas) else None,
        )
        for file, fingerprint in sorted(files.items())
    ]
    if path in files:
        tables = {parts[0].stem: parts}
    elif is_glob:
        tables = _glob_table(path, root.name, parts)
    else:
        tables = _folder_tables(root.name, parts)
    if not tables:
        raise TidegaugeError(_nothing_at(url, None if filesystem or is_glob else Path(path)))
    return Target(identity, dict(_by_sheet(tables, workspace)))


def local_path(url: str, folder: Path) -> Path:
    """Absolute. A link keeps its own name, so that `latest.csv` keeps its history."""
    path = folder / os.path.expanduser(url.removeprefix("file://"))  # noqa: PTH111
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _fingerprints(tops: list[Path]) -> dict[str, str]:
    """Of the files at or below these paths. What cannot be read is listed, to fail its table."""
    files: dict[str, str] = {}
    entered: set[Path] = set()
    waiting = list(tops)
    while waiting:
        path = waiting.pop()
        try:
            if S_ISREG((status := path.stat()).st_mode):
                files[path.as_posix()] = f"{status.st_size}-{status.st_mtime_ns}"
            elif S_ISDIR(status.st_mode) and (real := path.resolve()) not in entered:
                entered.add(real)
                below = sorted(path.iterdir(), key=Path.is_symlink, reverse=True)
                waiting += (
                    p for p in below if p.name == "_delta_log" or not _NOT_DATA.match(p.name)
                )
        except OSError as error:
            if path not in tops or not isinstance(error, FileNotFoundError | NotADirectoryError):
                files[(path / "*.csv" if os.path.isdir(path) else path).as_posix()] = ""  # noqa: PTH112
    return files


def _is_hidden(part: Part) -> bool:
    return any(_NOT_DATA.match(step) for step in part.name.split("/"))


def _glob_table(pattern: str, root: str, parts: list[Part]) -> dict[str, list[Part]]:
    last = Part(pattern.rpartition("/")[2], "", "")
    any_suffix = "." not in last.name or last.name.endswith("*")
    parts = [p for p in parts if not _is_hidden(p) and (p.format or not any_suffix)]
    return {_tidy_name(_WILDCARD.sub("0", last.stem), root): parts} if parts else {}


def _folder_tables(root: str, parts: list[Part]) -> dict[str, list[Part]]:
    groups: dict[tuple[str, str | None], list[Part]] = defaultdict(list)
    for part in parts:
        if part.format and not _is_hidden(part):
            first, below, _ = part.name.partition("/")
            label = ("" if "=" in first else first) if below else part.stem
            pattern = _NUMBERING.sub("0", label)
            # Numbered files are one series even if only the older ones are gzipped.
            series = part.format if "0" in pattern else part.name
            groups[pattern, None if below else series].append(part)
    named = []
    for (pattern, _), group in groups.items():
        if all(map(_is_document, group)):
            continue
        labels = {part.name.split("/")[0] if "/" in part.name else part.stem for part in group}
        # A lone dated file is named as it will be once tomorrow's file has joined it.
        alone = len(labels) == 1 and pattern and not _DATED.search(label := labels.pop())
        named.append((label if alone else _tidy_name(pattern, root), group))
    uses = Counter(name.casefold() for name, _ in named)
    return {
        name if uses[name.casefold()] == 1 else group[0].name.split("/")[0]: group
        for name, group in named
    }


def _tidy_name(label: str, fallback: str) -> str:
    name = re.sub(r"[-_. ]*\(?0\)?", "", _NUMBERING.sub("0", label)).strip("-_. ")
    return fallback or "data" if _NAMELESS.fullmatch(name) else name


def _is_document(part: Part) -> bool:
    """Whether this is JSON that is not a table: settings, a suite, or one of our own results."""
    path = Path(part.location)
    if part.filesystem or path.suffix != ".json":
        return False
    try:
        with path.open("rb") as file:
            if not file.read(64).lstrip().startswith(b"{"):
                return False
        if path.stat().st_size > _LARGEST_DOCUMENT:
            return False
        document = json.loads(path.read_bytes())
    except OSError, ValueError, RecursionError:
        return False
    if document.keys() & {"expectations", "suite_name", "tables", "statistics", "$schema"}:
        return True
    return records.records_in(document) is None and not _NUMBERING.search(part.stem)


def _by_sheet(
    tables: dict[str, list[Part]], workspace: Workspace
) -> Iterator[tuple[str, list[Part]]]:
    """A workbook with several sheets of data gives a table for each."""
    for name, parts in tables.items():
        sheets = [workbooks.sheets(p, workspace) if p.format == "xlsx" else [] for p in parts]
        if all(len(names) <= 1 for names in sheets):
            yield name, parts
            continue
        for sheet in dict.fromkeys(sheet for names in sheets for sheet in names):
            having = (part for part, names in zip(parts, sheets, strict=True) if sheet in names)
            yield f"{name}.{sheet}", [replace(part, sheet=sheet) for part in having]


def _nothing_at(url: str, path: Path | None) -> str:
    if path is None or path.is_dir():
        return f"Found no CSV, TSV, Parquet, JSON or xlsx file at {url}. Check the path."
    if path.exists():
        return f"{url} is a pipe or a device, not a file. Save the data to a file first."
    hint = suggest(path.name, (other.name for other in path.parent.glob("*")), limit=0)
    return f"There is no file or folder {url}. {hint if hint.endswith('?') else 'Check the path.'}"
