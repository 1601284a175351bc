"""Changes one table's entry in tidegauge.yml, and leaves the rest as it was written."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from tidegauge.config.document import LARGEST_YAML, parse_yaml, read_text
from tidegauge.config.load import parse_config
from tidegauge.config.project import Config
from tidegauge.errors import TidegaugeError
from tidegauge.staging import staged


class ConflictError(TidegaugeError):
    """The file changed after it was read."""


@dataclass(frozen=True)
class ConfigText:
    """The text of a config file, as read or as it would be after an edit."""

    file: Path
    text: str

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls(file, read_text(file, LARGEST_YAML))

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()[:20]

    @cached_property
    def config(self) -> Config:
        return parse_config(self.text, self.file)

    @cached_property
    def entries(self) -> dict[str, dict[str, Any]]:
        """What stands under `tables`, with `${VARIABLES}` left as written."""
        values = parse_yaml(self.text, self.file)[0]
        tables = (values.get("tables") if isinstance(values, dict) else None) or {}
        if isinstance(tables, list):
            return {str(name): {} for name in tables}
        return {name: entry or {} for name, entry in tables.items()}

    def with_entry(self, table: str, changes: Mapping[str, Any]) -> ConfigText:
        """Sets these keys of a table, adding it if need be. None removes a key."""
        if "${" in repr((table, changes)):
            raise TidegaugeError(f"Variables can only be added by editing {self.file.name} itself.")
        return self._edited(table, changes)

    def without_entry(self, table: str) -> ConfigText:
        if table not in self.entries:
            raise TidegaugeError(f'{self.file.name} has no entry "{table}" under `tables`.')
        if len(self.entries) == 1 and table != "*":
            raise TidegaugeError(
                f'"{table}" is the only entry under `tables`, and with none, every table of the '
                "source is checked. Pause it, or add another first."
            )
        return self._edited(table, None)

    def require(self, version: str) -> None:
        if version != self.version:
            raise ConflictError(
                f"{self.file.name} was changed meanwhile, so nothing was saved. "
                "Open it again, and make the change on the new version."
            )

    def save(self, over: str) -> None:
        """Replaces the file in one step, if it still has the version `over`."""
        with staged(self.file) as draft:
            draft.write_bytes(self.text.encode())
            self.read(self.file).require(over)

    def _edited(self, table: str, changes: Mapping[str, Any] | None) -> ConfigText:
        self.config  # noqa: B018 - a file that is already wrong is reported as it stands
        original = self.text.replace("\r\n", "\n").removesuffix("\n") + "\n"
        try:
            yaml = _writer(original)
            document = yaml.load(original)
            before = _dump(yaml, document) if document else original
            document = document or CommentedMap()
            _change(document, table, changes)
            after = _dump(yaml, document)
        except YAMLError:
            raise self._by_hand() from None
        text = _patched(original, before, after)
        edited = ConfigText(self.file, text.replace("\n", "\r\n") if "\r\n" in self.text else text)
        edited.config  # noqa: B018 - refuses bad settings
        # Anchors and merge keys can carry a change further than it was meant, or undo it.
        wanted = dict(self.entries or {"*": {}})
        if changes is None:
            del wanted[table]
        else:
            merged = wanted.get(table, {}) | dict(changes)
            wanted[table] = {k: v for k, v in merged.items() if v is not None or k not in changes}
        if edited.entries != wanted:
            raise self._by_hand()
        return edited

    def _by_hand(self) -> TidegaugeError:
        return TidegaugeError(
            f"This entry shares settings through YAML anchors. Change it in {self.file.name}."
        )


def _writer(text: str) -> YAML:
    """A YAML reader and writer with the text's own indentation."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, LARGEST_YAML
    rows = [row for row in text.splitlines() if not _is_remark(row)]
    depths = (len(row) - len(row.lstrip()) for row in rows if not row.lstrip().startswith("-"))
    _, sequence, offset = load_yaml_guess_indent(text)
    yaml.indent(
        mapping=min(filter(None, depths), default=2),
        sequence=4 if offset is None else sequence,
        offset=2 if offset is None else offset,
    )
    yaml.explicit_start = rows[:1] == ["---"]
    return yaml


def _dump(yaml: YAML, document: Any) -> str:
    stream = io.StringIO()
    yaml.dump(document, stream)
    return stream.getvalue()


def _change(document: CommentedMap, table: str, changes: Mapping[str, Any] | None) -> None:
    tables = document.get("tables")
    if not tables or isinstance(tables, list):
        # No entries means every table, which must stay so once there is one.
        names = tables or ["*"]
        tables = document["tables"] = CommentedMap((name, CommentedMap()) for name in names)
    key = next((key for key in tables if str(key) == table), table)
    if changes is None:
        del tables[key]
        return
    entry = tables.get(key)
    if not entry or entry.anchor.value:
        entry = tables[key] = CommentedMap(entry or {})
    for name, value in changes.items():
        if value is None:
            entry.pop(name, None)
        elif entry.get(name) != value:
            entry[name] = _inline(value)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    yaml = YAML()
    yaml.default_flow_style = True
    return yaml.load(_dump(yaml, value))


def _patched(original: str, before: str, after: str) -> str:
    """Applies the step from `before` to `after`, both as ruamel writes them, to the original.

    ruamel ties a comment to the value above it, so alone it would delete the comments under a
    removed entry, and add a key below the comment that introduces the next.
    """
    written, old, new = (text.splitlines(keepends=True) for text in (original, before, after))
    if list(map(_outline, written)) != list(map(_outline, old)):
        written = old
    rows: list[str] = []
    for step, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if step == "equal":
            rows += written[start:end]
            continue
        added, place = new[first:last], len(rows)
        while step == "insert" and place and _is_remark(rows[place - 1]):
            place -= 1
        rows[place:place] = added
        rows += [row for row in old[start:end] if _is_remark(row) and row not in added]
        replaced = [row for row in old[start:end] if not _is_remark(row)]
        for offset, row in enumerate(replaced[: len(added)], place):
            if remark := _lost_remark(row, added):
                rows[offset] = f"{rows[offset].rstrip()}  {remark}"
    return "".join(rows)


def _lost_remark(row: str, added: list[str]) -> str | None:
    """The comment at the end of a replaced line, where its replacement lacks it."""
    remark = row[row.find(" # ") + 1 :] if " # " in row else None
    return remark if remark and not any(remark.strip() in new for new in added) else None


def _outline(row: str) -> tuple[int, str]:
    return (0, "") if _is_remark(row) else (len(row) - len(row.lstrip()), row.lstrip()[0])


def _is_remark(row: str) -> bool:
    return row.strip()[:1] in ("", "#")
