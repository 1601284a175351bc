"""Column lineage, from the models' compiled SQL."""

from collections.abc import Mapping

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from tidegauge.dbt.manifest import Manifest, Node
from tidegauge.dbt.profiles import Target
from tidegauge.dbt.settings import filler
from tidegauge.errors import TidegaugeError
from tidegauge.explain.lineage import ROWS, Reads

Inputs = set[tuple[str, str]]
_EPHEMERAL = "__dbt__cte__"


class ColumnLineage:
    """Parses a model only when a fault has reached it."""

    def __init__(self, manifest: Manifest, target: Target) -> None:
        self.manifest, self.target = manifest, target
        self.nodes = {node.key: node for node in manifest.shown}
        self._known: dict[str, Reads | None] = {}

    def __call__(self, key: str, columns: Mapping[str, list[str]]) -> Reads | None:
        if key not in self._known:
            try:
                self._known[key] = (
                    self._reads(self.nodes[key], columns) if key in self.nodes else None
                )
            except SqlglotError, TidegaugeError, LookupError, RecursionError:
                self._known[key] = None
        return self._known[key]

    def _reads(self, node: Node, columns: Mapping[str, list[str]]) -> Reads | None:
        if node.type == "exposure" or node.raw.get("language", "sql") != "sql":
            return None
        query = sqlglot.parse_one(self._sql(node), read=self.target.dialect)
        for identifier in query.find_all(exp.Identifier):
            identifier.set("this", identifier.name.casefold())
            identifier.set("quoted", False)
        # An ephemeral parent is pasted in, but it is a node of its own.
        for pasted in list(query.find_all(exp.CTE)):
            if pasted.alias.startswith(_EPHEMERAL):
                pasted.pop()
        parents = [self.manifest.nodes[key] for key in node.parents if key in self.manifest.nodes]
        places = {self._place(parent): index for index, parent in enumerate(parents)}
        for table in list(query.find_all(exp.Table)):
            if (index := places.get(tuple(part.name for part in table.parts))) is not None:
                stand_in = exp.table_(f"_parent_{index}", alias=table.alias_or_name)
                stand_in.set("joins", table.args.get("joins"))
                table.replace(stand_in)
        for column in query.find_all(exp.Column):
            column.set("db", None)
            column.set("catalog", None)
        schema: dict[str, object] = {
            f"_parent_{index}": dict.fromkeys(known, "unknown")
            for index, parent in enumerate(parents)
            if (known := self._columns(parent, columns))
        }
        query = qualify(query, schema=schema, quote_identifiers=False, identify=False)
        keys = {f"_parent_{index}": parent.key for index, parent in enumerate(parents)}
        return _trace(query, keys) if isinstance(query, exp.Query) else None

    def _sql(self, node: Node) -> str:
        """Artifacts hold compiled SQL only for what the last command ran."""
        if compiled := node.raw.get("compiled_code"):
            return str(compiled)
        try:
            return str(filler(self.manifest, self.target, node)(node.raw["raw_code"]))
        except TidegaugeError:
            compiled = self.manifest.folder.artifacts / "compiled" / node.package
            if not (file := compiled / node.raw["original_file_path"]).is_file():
                raise
            return str(file.read_text(encoding="utf-8", errors="replace"))

    def _place(self, parent: Node) -> tuple[str, ...]:
        if not parent.relation:
            return (f"{_EPHEMERAL}{parent.name}".casefold(),)
        table = exp.to_table(parent.relation, dialect=self.target.dialect)
        return tuple(part.name.casefold() for part in table.parts)

    def _columns(self, parent: Node, columns: Mapping[str, list[str]]) -> list[str]:
        if parent.key in columns:
            return [name.casefold() for name in columns[parent.key]]
        return [name for name in self(parent.key, columns) or () if name != ROWS]


def _trace(query: exp.Query, parents: dict[str, str]) -> Reads | None:
    """Goes through the subqueries from the innermost, so each finds its sources worked out."""
    traced: dict[int, dict[str, Inputs]] = {}

    def inputs(scope: Scope, tree: exp.Expr) -> Inputs:
        found: Inputs = set()
        for column in tree.find_all(exp.Column):
            outer: Scope | None = scope
            while outer and column.table not in outer.sources:
                outer = outer.parent
            source = outer.sources[column.table] if outer else None
            if isinstance(source, exp.Table) and source.name in parents:
                found.add((parents[source.name], column.name))
            elif isinstance(source, Scope):
                found |= traced[id(source.expression)][column.name]
        for inner in tree.find_all(exp.Select):
            found = found.union(*traced.get(id(inner), {}).values())
        return found

    for scope in traverse_scope(query):
        select = scope.expression
        if isinstance(select, exp.SetOperation):
            left, right = (traced[id(side.unnest())] for side in (select.left, select.right))
            by_name = select.args.get("by_name")
            pairs = zip(left, left if by_name else right, strict=False)
            outputs = {name: left[name] | right.get(other, set()) for name, other in pairs}
            if by_name:
                outputs = right | outputs
        elif isinstance(select, exp.Select) and not select.is_star:
            sources = [source for _, source in scope.selected_sources.values()]
            rows = [traced[id(s.expression)][ROWS] for s in sources if isinstance(s, Scope)]
            for clause in ("joins", "where", "group", "having", "qualify"):
                value = select.args.get(clause) or []
                for part in value if isinstance(value, list) else [value]:
                    condition = part.args.get("on") if isinstance(part, exp.Join) else part
                    rows += [inputs(scope, condition)] if condition else []
            outputs = {ROWS: set().union(*rows)}
            outputs |= {one.alias_or_name: inputs(scope, one) for one in select.selects}
        else:
            return None
        if select.args.get("distinct"):
            outputs[ROWS] = set().union(*outputs.values())
        traced[id(select)] = outputs
    return traced[id(query.unnest())]
