"""Writes small dbt projects with the artifacts that dbt would make for them."""

import json
import uuid
from datetime import UTC, datetime

import duckdb

import tidegauge

NOW = datetime(2026, 2, 17, 9, tzinfo=UTC)
DEV = {"type": "duckdb", "path": "shop.duckdb"}


def relation(name, schema="main"):
    return f'"shop"."{schema}"."{name}"'


class Builder:
    def __init__(self, folder, *, variables=None, outputs=None):
        self.folder, self.nodes, self.macros = folder, {}, {}
        self.adapter = "duckdb"
        (folder / "target").mkdir(parents=True, exist_ok=True)
        self.write("dbt_project.yml", {"name": "shop", "profile": "shop", "vars": variables or {}})
        self.write("profiles.yml", {"shop": {"target": "dev", "outputs": outputs or {"dev": DEV}}})

    def write(self, name, content):
        (self.folder / name).write_text(json.dumps(content))

    def add(self, kind, name, parents=(), key=None, **fields):
        key = key or f"{kind}.shop.{name}"
        self.nodes[key] = {
            "unique_id": key,
            "resource_type": kind,
            "name": name,
            "package_name": "shop",
            "fqn": ["shop", name],
            "original_file_path": f"models/{name}.sql",
            "depends_on": {"nodes": list(parents)},
            "config": {},
        } | fields
        return key

    def model(self, name, parents=(), *, kind="model", sql=None, materialized="table", **fields):
        fields["config"] = {"materialized": materialized} | fields.get("config", {})
        place = {"database": "shop", "schema": "main", "alias": name, "compiled_code": sql}
        place["relation_name"] = None if materialized == "ephemeral" else relation(name)
        return self.add(kind, name, parents, **place | fields)

    def source(self, name, **fields):
        place = {"source_name": "raw", "relation_name": relation(name, "raw"), "schema": "raw"}
        return self.add("source", name, key=f"source.shop.raw.{name}", **place | fields)

    def test(self, name, table, column=None, *, config=None, **arguments):
        """A generic test; `name` is as the YAML has it."""
        namespace, _, short = name.rpartition(".")
        title = "_".join(filter(None, [short, self.nodes[table]["name"], column]))
        return self.add(
            "test",
            title,
            [table],
            key=f"test.shop.{title}.{len(self.nodes):010x}",
            attached_node=None if table.startswith("source") else table,
            column_name=column,
            config={"severity": "ERROR"} | (config or {}),
            test_metadata={"namespace": namespace or None, "name": short, "kwargs": arguments},
        )

    def save(self):
        sections = {"nodes": {}, "sources": {}, "exposures": {}, "macros": self.macros}
        for key, node in self.nodes.items():
            sections.get(f"{node['resource_type']}s", sections["nodes"])[key] = node
        self.metadata = {
            "adapter_type": self.adapter,
            "invocation_id": str(uuid.uuid4()),
            "generated_at": NOW.isoformat(),
        }
        self.write("target/manifest.json", {"metadata": self.metadata, **sections})
        return self.folder

    def ran(self, results, *, at=NOW, file="run_results.json", **arguments):
        """One invocation. A result is a status, or a map of fields."""
        self.save()
        rows = [
            {"unique_id": key, "status": "success", "execution_time": 1.0}
            | ({"status": result} if isinstance(result, str) else result)
            for key, result in results.items()
        ]
        metadata = self.metadata | {"generated_at": at.isoformat()}
        arguments = {"which": "build"} | arguments
        self.write(f"target/{file}", {"metadata": metadata, "args": arguments, "results": rows})
        return self.folder


def layered_project(folder, models, width=250):
    """Layers of models that each read two of the layer before, with three tests on each."""
    project = Builder(folder)
    layer = [project.source(f"events_{number}") for number in range(width // 5)]
    columns = {f"column_{n}": {"description": f"What column {n} holds."} for n in range(12)}
    for start in range(0, models, width):
        parents, layer = layer, []
        for number in range(start, min(start + width, models)):
            chosen = {parents[number % len(parents)], parents[number * 7 % len(parents)]}
            model = project.model(
                f"model_{number}",
                sorted(chosen),
                sql="select 1 -- " + "padding " * 200,
                columns=columns,
                description=f"Model number {number}.",
                meta={"owner": f"@team-{number % 20}"},
            )
            project.test("not_null", model, "column_0")
            project.test("unique", model, "column_0")
            project.test("elementary.volume_anomalies", model, timestamp_column="column_1")
            layer.append(model)
    project.save()
    return project


def orders(days=30, last="TRUE", rows=400, **changed):
    """A query for steady orders up to NOW. On the last full day, `last` keeps rows and `changed`
    replaces columns."""
    columns = {
        "id": "i",
        "created_at": "t",
        "loaded_at": "t + INTERVAL (60 + hash(i, 1) % 60) SECOND",
        "platform": "['web', 'ios', 'android'][1 + (hash(i, 2) % 3)::INT]",
        "email": "CASE WHEN hash(i, 3) % 50 > 0 THEN 'user' || (i + 100000) || '@example.com' END",
        "amount": "10 + hash(i, 4) % 900 / 10",
    }
    picked = (
        f"CASE WHEN is_last THEN {changed[name]} ELSE {sql} END AS {name}"
        if name in changed
        else f"{sql} AS {name}"
        for name, sql in columns.items()
    )
    return f"""
        SELECT {", ".join(picked)} FROM (
            SELECT i, TIMESTAMP '{NOW:%F %T}' - INTERVAL (i * {86400 // rows} + 1) SECOND AS t,
                   t::DATE = DATE '{NOW:%F}' - 1 AS is_last
            FROM range({days * rows}) AS numbers(i)
        ) WHERE hash(i, 9) % 20 > 0 AND (NOT is_last OR {last})"""


def execute(folder, *statements):
    with duckdb.connect(folder / "shop.duckdb") as database:
        for statement in ("CREATE SCHEMA IF NOT EXISTS raw", *statements):
            database.execute(statement)


def check(folder, **options):
    return tidegauge.check(folder, **{"as_of": NOW, "store": False} | options)


def found(run):
    """The findings as (table, kind, column, metric)."""
    return {(t.name, f.kind, f.column, f.metric) for t in run.tables for f in t.findings}
