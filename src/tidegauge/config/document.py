"""Reads the files that people write, within limits, and remembers the line of each key."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from tidegauge.errors import TidegaugeError

Keys = tuple[str | int, ...]

LARGEST_YAML = 2_000_000
DEEPEST = 40
MOST_VALUES = 500_000

_TEXT_TAG = "tag:yaml.org,2002:str"
_MERGE_TAG = "tag:yaml.org,2002:merge"


@dataclass
class Places:
    file: Path
    lines: dict[Keys, int] = field(default_factory=dict, repr=False)

    def depth(self, keys: Sequence[str | int]) -> int:
        """How many of these keys, from the top, the file spells out."""
        return next((n for n in range(len(keys), 0, -1) if tuple(keys[:n]) in self.lines), 0)

    def of(self, keys: Sequence[str | int]) -> str:
        """Such as `tidegauge.yml:14`, for the last of these keys that is in the file."""
        line = self.lines.get(tuple(keys[: self.depth(keys)]))
        return f"{self.file}:{line}" if line else str(self.file)


def read_text(file: Path, largest: int) -> str:
    """A file of at most `largest` bytes, in any Unicode encoding."""
    try:
        with file.open("rb") as stream:
            data = stream.read(largest + 1)
    except OSError as error:
        raise TidegaugeError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    if len(data) > largest:
        raise TidegaugeError(f"{file} is larger than the limit of {largest / 1e6:g} MB. Split it.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TidegaugeError(f"{file}:{line}: this is not UTF-8. Save the file as UTF-8.") from None


def parse_yaml(
    text: str, file: Path, expand: Callable[[str, Keys], str] = lambda text, _: text
) -> tuple[Any, Places]:
    """`expand` rewrites each key and text value; its `ValueError` is reported at that line."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    yaml, places = YAML(typ="safe", pure=True), Places(file)
    try:
        if (root := yaml.compose(text)) is None:
            return None, places
        _Survey(places, expand).visit(root, ())
        return yaml.constructor.construct_document(root), places
    except RecursionError:
        raise TidegaugeError(f"{file} is nested more than {DEEPEST} levels deep.") from None
    except (YAMLError, ValueError, TypeError, LookupError) as error:
        raise _syntax_error(error, text, file) from None


@dataclass
class _Survey:
    """Walks the document with its aliases spelled out, before anything is built from it."""

    places: Places
    expand: Callable[[str, Keys], str]
    count: int = 0
    expanded: set[int] = field(default_factory=set)

    def visit(self, node: Any, keys: Keys, depth: int = 0) -> None:
        self.count += 1
        if depth > DEEPEST:
            raise self._error(node, f"nested more than {DEEPEST} levels deep. Flatten it")
        if self.count > MOST_VALUES:
            raise self._error(node, f"aliases expand to over {MOST_VALUES:,} values. Use fewer")
        if node.id == "scalar":
            self._scalar(node, keys)
        elif node.id == "sequence":
            for index, item in enumerate(node.value):
                self.places.lines[*keys, index] = item.start_mark.line + 1
                self.visit(item, (*keys, index), depth + 1)
        else:
            self._mapping(node, keys, depth)

    def _mapping(self, node: Any, keys: Keys, depth: int) -> None:
        seen = set()
        for key, value in node.value:
            if key.id != "scalar":
                raise self._error(key, "a key must be plain text. Put it in quotes")
            if key.tag == _MERGE_TAG:
                self.visit(value, keys, depth + 1)
                continue
            key.tag = _TEXT_TAG  # A column may be called 2024, null or true.
            self._scalar(key, keys)
            if key.value in seen:
                raise self._error(key, f'"{key.value}" is set twice. Merge the two')
            seen.add(key.value)
            self.places.lines[*keys, key.value] = key.start_mark.line + 1
            self.visit(value, (*keys, key.value), depth + 1)

    def _scalar(self, node: Any, keys: Keys) -> None:
        if node.tag == _TEXT_TAG and id(node) not in self.expanded:
            self.expanded.add(id(node))
            try:
                node.value = self.expand(node.value, keys)
            except ValueError as error:
                raise self._error(node, str(error)) from None
        elif node.tag.endswith((":int", ":timestamp")) and not _is_plain(node.value):
            node.tag = _TEXT_TAG

    def _error(self, node: Any, problem: str) -> TidegaugeError:
        return TidegaugeError(f"{self.places.file}:{node.start_mark.line + 1}: {problem}.")


def _is_plain(value: str) -> bool:
    """False for a code such as 007 and a day such as 2026-02-30, which stay text."""
    if value[4:5] != "-":
        return not (value.isdigit() and value.startswith("0") and value != "0")
    try:
        return bool(date.fromisoformat(value[:10]))
    except ValueError:
        return False


def _syntax_error(error: Exception, text: str, file: Path) -> TidegaugeError:
    # The parser's own message quotes the line, which may hold a password.
    if not (mark := getattr(error, "problem_mark", None)):
        problem = getattr(error, "reason", "a value cannot be read as its type")
        return TidegaugeError(f"{file} is not valid YAML: {problem}.")
    line = "".join(text.splitlines()[mark.line : mark.line + 1])
    if "\t" in line:
        remedy = "Use spaces, not tabs"
    elif "\xa0" in "".join(text.splitlines()[max(0, mark.line - 1) : mark.line + 1]):
        remedy = "Replace the no-break space, as pasted from a web page, with a plain one"
    elif "escape" in (problem := str(getattr(error, "problem", ""))):
        remedy = "Put text with backslashes in single quotes"
    elif any(sign in line for sign in ("${", "@", "*", "%")) or "not allowed" in problem:
        remedy = "Check the indentation, and put quotes around a value with ${, @, *, % or a colon"
    else:
        remedy = "Check the indentation, quotes and brackets here and on the line before"
    return TidegaugeError(f"{file}:{mark.line + 1}: this is not valid YAML. {remedy}.")
