"""manifest.json: the project's tables, tests and exposures, and how they depend on each other."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

from tidegauge.dbt.folder import Folder, mapping
from tidegauge.dbt.jinja import render
from tidegauge.errors import TidegaugeError, suggest

RELATIONS = ("model", "source", "seed", "snapshot")
TESTS = ("test", "unit_test")


class Node:
    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw
        self.id: str = raw["unique_id"]
        self.type: str = raw["resource_type"]
        self.name: str = raw["name"]
        self.package: str = raw.get("package_name") or ""
        self.config = mapping(raw.get("config"))
        self.parents: list[str] = mapping(raw.get("depends_on")).get("nodes") or []
        self.key = self.name
        """What tidegauge calls it: `orders`, `orders_v2`, or for a source `shop.orders`."""
        if self.type == "source":
            self.key = f"{raw['source_name']}.{self.name}"
        elif raw.get("version") is not None:
            self.key = f"{self.name}_v{raw['version']}"

    @cached_property
    def meta(self) -> dict[str, Any]:
        return mapping(self.raw.get("source_meta")) | meta_of(self.raw)

    @property
    def tags(self) -> list[str]:
        return tags_of(self.raw)

    @property
    def columns(self) -> dict[str, dict[str, Any]]:
        return {name.strip('"`'): raw for name, raw in mapping(self.raw.get("columns")).items()}

    @property
    def materialized(self) -> str:
        return str(self.config.get("materialized") or self.type)

    @property
    def relation(self) -> str | None:
        """Its full name in SQL. An ephemeral model has none."""
        return self.raw.get("relation_name") if self.type in RELATIONS else None

    @property
    def generic(self) -> dict[str, Any]:
        """For a generic test, its `namespace`, `name` and `kwargs`."""
        return mapping(self.raw.get("test_metadata"))

    @property
    def column(self) -> str | None:
        name = self.raw.get("column_name") or mapping(self.generic.get("kwargs")).get("column_name")
        return name.strip('"`') if isinstance(name, str) else None


def meta_of(raw: dict[str, Any]) -> dict[str, Any]:
    return mapping(mapping(raw.get("config")).get("meta")) | mapping(raw.get("meta"))


def tags_of(raw: dict[str, Any]) -> list[str]:
    return names(raw.get("tags"), mapping(raw.get("config")).get("tags"), meta_of(raw).get("tags"))


def names(*values: Any) -> list[str]:
    """The union of lists, comma-separated texts and dbt's `owner` maps, in order."""
    found: list[str] = []
    for value in filter(None, values):
        if isinstance(value, dict):
            found += names(value.get("email") or value.get("name"))
        elif isinstance(value, list):
            found += names(*value)
        else:
            found += filter(None, map(str.strip, str(value).split(",")))
    return list(dict.fromkeys(found))


class Manifest:
    def __init__(self, raw: dict[str, Any], folder: Folder) -> None:
        self.raw, self.folder = raw, folder
        self.metadata: dict[str, Any] = raw["metadata"]
        self.invocation: str | None = self.metadata.get("invocation_id")
        sections = ("nodes", "sources", "exposures", "unit_tests")
        self.nodes = {
            key: Node(node) for name in sections for key, node in mapping(raw.get(name)).items()
        }
        self.groups = {group["name"]: group for group in mapping(raw.get("groups")).values()}
        shown = [node for node in self.nodes.values() if node.type in (*RELATIONS, "exposure")]
        uses = Counter(node.key.casefold() for node in shown)
        for node in shown:
            if uses[node.key.casefold()] > 1 and node.type == "exposure":
                node.key = f"exposure:{node.name}"
            elif uses[node.key.casefold()] > 1 and node.package != folder.name:
                node.key = f"{node.package}.{node.key}"
        # Elementary's own thirty models hold its results, not the project's data.
        self.shown = [node for node in shown if node.package != "elementary"]
        self.tables = [node for node in self.shown if node.relation]

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for node in self.nodes.values():
            for parent in node.parents:
                children[parent].append(node.id)
        return dict(children)

    @cached_property
    def tests(self) -> dict[str | None, list[Node]]:
        """By the id of the node that they are about."""
        tests = defaultdict(list)
        for node in self.nodes.values():
            if node.type in TESTS and node.package != "elementary":
                tests[self._subject(node)].append(node)
        return dict(tests)

    def _subject(self, test: Node) -> str | None:
        chosen = test.meta.get("override_primary_test_model_id") or test.raw.get("attached_node")
        if chosen in self.nodes:
            return str(chosen)
        parents = [self.nodes[key] for key in test.parents if key in self.nodes]
        # A source's test names it only in the call that stands for its `model`.
        call = str(mapping(test.generic.get("kwargs")).get("model"))
        for parent in parents:
            if f"'{parent.raw.get('source_name')}', '{parent.name}'" in call:
                return parent.id
        return parents[0].id if parents else None

    def upstream(self, node: Node) -> list[str]:
        """The keys of the tables that it is built from."""
        parents = (self.nodes[key] for key in node.parents if key in self.nodes)
        return [p.key for p in parents if p.type in RELATIONS and p.package != "elementary"]

    def owners(self, node: Node) -> list[str]:
        alerts = node.meta | mapping(node.meta.get("alerts_config"))
        group = mapping(self.groups.get(node.raw.get("group") or node.config.get("group")))
        own = alerts.get("owner") or node.config.get("owner") or node.raw.get("owner")
        return names(own or group.get("owner"))

    def ref(self, *parts: str, v: Any = None, version: Any = None) -> Node:
        """The node that dbt's `ref` would give."""
        for node in self._by_name.get(parts[-1], []):
            wanted = v or version or node.raw.get("latest_version")
            if parts[:-1] in ((), (node.package,)) and str(node.raw.get("version")) == str(wanted):
                return node
        hint = suggest(parts[-1], self._by_name)
        raise TidegaugeError(f'ref("{parts[-1]}") is not in the manifest. {hint}')

    def source(self, source: str, table: str) -> Node:
        if node := self._sources.get(f"{source}.{table}"):
            return node
        hint = suggest(f"{source}.{table}", self._sources)
        raise TidegaugeError(f'source("{source}", "{table}") is not in the manifest. {hint}')

    @cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in sorted(self.nodes.values(), key=lambda node: node.package != self.folder.name):
            if node.type in RELATIONS and node.type != "source":
                found[node.name].append(node)
        return dict(found)

    @cached_property
    def _sources(self) -> dict[str, Node]:
        sources = (node for node in self.nodes.values() if node.type == "source")
        return {f"{node.raw['source_name']}.{node.name}": node for node in sources}

    def var(self, name: str, *default: Any) -> Any:
        if name not in self.folder.vars and not default:
            raise TidegaugeError(f'the var "{name}" is not set. Add it to dbt_project.yml.')
        return render(self.folder.vars.get(name, *default), {"var": self.var}, f'the var "{name}"')
