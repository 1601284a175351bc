"""dbt's `--select` and `--exclude`."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from tidegauge.dbt.folder import mapping
from tidegauge.dbt.manifest import Manifest, Node, names
from tidegauge.errors import TidegaugeError, suggest

_TERM = re.compile(r"(@)?(?:(\d*)(\+))?(?:([\w.]+):)?(.*?)(?:(\+)(\d*))?")


def choose(manifest: Manifest, select: Sequence[str], exclude: Sequence[str]) -> list[Node]:
    """The tables that the selectors name. A space is `or`, a comma `and`."""
    wanted = set(manifest.nodes) if not select else set()
    for word in " ".join(select).split():
        # Ids come from dbt's results, which also list what has no table, such as saved queries.
        if not (found := _word(manifest, word)) and not word.startswith("id:"):
            tags = (f"tag:{tag}" for node in manifest.shown for tag in node.tags)
            hint = suggest(word, [*(node.key for node in manifest.shown), *tags])
            raise TidegaugeError(f'--select "{word}" matches nothing in the dbt project. {hint}')
        wanted |= found
    # Selecting a test selects the table that it is about.
    wanted |= {key for key, tests in manifest.tests.items() if key and _any_in(tests, wanted)}
    for word in " ".join(exclude).split():
        wanted -= _word(manifest, word)
    if not (tables := [node for node in manifest.tables if node.id in wanted]):
        raise TidegaugeError(
            "No model, source, seed or snapshot is left to check. Change --select or --exclude."
        )
    return tables


def _any_in(tests: list[Node], wanted: set[str]) -> bool:
    # A test that `+` reached has a selected parent, and must not bring in its other ones.
    return any(test.id in wanted and wanted.isdisjoint(test.parents) for test in tests)


def _word(manifest: Manifest, word: str) -> set[str]:
    return set.intersection(*(_term(manifest, term) for term in word.split(",")))


def _term(manifest: Manifest, term: str) -> set[str]:
    match = _TERM.fullmatch(term)
    assert match
    at, up_depth, up, method, value, down, down_depth = match.groups()
    test = _method(method, value)
    nodes = [manifest.nodes.get(value)] if method == "id" else manifest.nodes.values()
    found = {node.id for node in nodes if node and test(node, value)}

    def parents(key: str) -> list[str]:
        return manifest.nodes[key].parents if key in manifest.nodes else []

    def children(key: str) -> list[str]:
        return manifest.children.get(key, [])

    if at:
        return _reach(_reach(found, children, ""), parents, "")
    above = _reach(found, parents, up_depth) if up else found
    return above | (_reach(found, children, down_depth) if down else found)


def _reach(start: set[str], step: Callable[[str], Iterable[str]], depth: str) -> set[str]:
    reached, edge, left = set(start), start, int(depth or -1)
    while edge and left:
        edge = {other for key in edge for other in step(key)} - reached
        reached |= edge
        left -= 1
    return reached


def _method(method: str | None, value: str) -> Callable[[Node, str], bool]:
    if method is None:
        is_file = value.endswith((".sql", ".py", ".csv"))
        method = "path" if "/" in value or "\\" in value else "file" if is_file else "fqn"
    if method.startswith("config."):
        return lambda node, value: value in names(_dig(node.config, method.split(".")[1:]))
    if method not in _METHODS:
        raise TidegaugeError(
            f'The selector method "{method}:" is not supported. '
            f"Use {', '.join(_METHODS)} or config.KEY, or pass the names that `dbt ls` prints."
        )
    return _METHODS[method]


def _dig(value: Any, keys: list[str]) -> Any:
    for key in keys:
        value = mapping(value).get(key)
    return str(value).lower() if isinstance(value, bool) else value


def _by_name(node: Node, value: str) -> bool:
    if fnmatchcase(node.key, value) or (node.type != "source" and fnmatchcase(node.name, value)):
        return True
    fqn = [] if node.type == "source" else node.raw.get("fqn", [])
    paths = filter(None, (".".join(fqn), ".".join(fqn[1:])))
    return any(fnmatchcase(path, value) or fnmatchcase(path, f"{value}.*") for path in paths)


def _files(node: Node) -> list[PurePosixPath]:
    paths = node.raw.get("original_file_path"), node.raw.get("patch_path")
    return [PurePosixPath(path.split("://")[-1].replace("\\", "/")) for path in paths if path]


def _by_path(node: Node, value: str) -> bool:
    wanted, files = str(PurePosixPath(value.replace("\\", "/"))), _files(node)
    folders = files[0].parents if files else ()
    return any(fnmatchcase(str(path), wanted) for path in (*files, *folders))


def _by_source(node: Node, value: str) -> bool:
    if node.type != "source":
        return False
    full = f"{node.package}.{node.raw['source_name']}.{node.name}"
    return fnmatchcase(full, {0: f"*.{value}.*", 1: f"*.{value}"}.get(value.count("."), value))


_METHODS: dict[str, Callable[[Node, str], bool]] = {
    "fqn": _by_name,
    "tag": lambda node, value: any(fnmatchcase(tag, value) for tag in node.tags),
    "path": _by_path,
    "file": lambda node, value: any(
        fnmatchcase(name, value) for file in _files(node)[:1] for name in (file.name, file.stem)
    ),
    "source": _by_source,
    "exposure": lambda node, value: node.type == "exposure" and fnmatchcase(node.name, value),
    "package": lambda node, value: fnmatchcase(node.package, value),
    "group": lambda node, value: fnmatchcase(node.config.get("group") or "", value),
    "id": lambda node, value: node.id == value,
    "resource_type": lambda node, value: node.type == value,
}
