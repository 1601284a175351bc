"""The store's dbt history in the shape of Elementary's tables, for dashboards built on them."""

import hashlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from tidegauge.store import artifacts
from tidegauge.store.artifacts import CHECK, Asset, Result

if TYPE_CHECKING:
    from tidegauge.store import Store

Row = dict[str, Any]

_NAMES = {
    "elementary_test_results": """id data_issue_id test_execution_id test_unique_id model_unique_id
        invocation_id detected_at created_at database_name schema_name table_name column_name
        test_type test_sub_type test_results_description owners tags test_results_query other
        test_name test_params severity status failures test_short_name test_alias result_rows
        failed_row_count""",
    "dbt_run_results": """model_execution_id unique_id invocation_id generated_at created_at name
        message status resource_type execution_time execute_started_at execute_completed_at
        compile_started_at compile_completed_at rows_affected full_refresh compiled_code failures
        query_id thread_id materialization adapter_response group_name""",
    "dbt_models": """unique_id alias checksum materialization tags meta owner database_name
        schema_name depends_on_macros depends_on_nodes description name package_name original_path
        path patch_path generated_at metadata_hash unique_key incremental_strategy group_name
        access""",
}
_TYPES: dict[str, type] = {
    "detected_at": datetime,
    "created_at": datetime,
    "failures": int,
    "failed_row_count": int,
    "rows_affected": int,
    "execution_time": float,
    "full_refresh": bool,
}
_OUR_TESTS = {
    "volume": ("anomaly_detection", "volume_anomalies", "row_count"),
    "freshness": ("anomaly_detection", "freshness_anomalies", "freshness"),
    "column": ("anomaly_detection", "all_columns_anomalies", None),
    "segment": ("anomaly_detection", "dimension_anomalies", "dimension"),
    "metric": ("anomaly_detection", "metric_anomalies", None),
    "history": ("anomaly_detection", "history_changes", None),
    "schema": ("schema_change", "schema_changes", None),
    "rule": ("dbt_test", "rules", "generic"),
}
_UNKNOWN = Asset("", "", "", None, [], "", [], [], {})


class Rows(NamedTuple):
    columns: dict[str, type]
    """In Elementary's order. Each is str, int, float, bool or datetime (UTC, with no zone)."""
    rows: list[Row]


def elementary_tables(store: Store, environment: str) -> dict[str, Rows]:
    """`elementary_test_results`, `dbt_run_results` and `dbt_models`, by name."""
    assets = artifacts.catalogue(store, environment)
    results = [one for some in artifacts.history(store, environment).values() for one in some]
    results.sort(key=lambda result: (result.at, result.node))
    filled = {
        "elementary_test_results": _test_results(results, assets),
        "dbt_run_results": _run_results(results, assets),
        "dbt_models": (_model(asset) for asset in assets.values() if asset.type == "model"),
    }
    tables = {}
    for name, rows in filled.items():
        columns = {column: _TYPES.get(column, str) for column in _NAMES[name].split()}
        tables[name] = Rows(columns, [dict.fromkeys(columns) | row for row in rows])
    return tables


def _test_results(results: list[Result], assets: dict[str, Asset]) -> Iterator[Row]:
    for result in results:
        prefix, kind, rest = result.node.split(".", 2)
        test = assets.get(result.node, _UNKNOWN)
        generic = test.details.get("generic", {})
        if prefix == CHECK:
            subject: str | None = rest
            test_type, short_name, sub_type = _OUR_TESTS[kind]
            sub_type = result.details.get("metric", sub_type)
        elif prefix == "test" and not test.details.get("honoured"):
            subject, test_type = test.subject, "dbt_test"
            short_name = generic.get("name") or rest.split(".")[0]
            sub_type = "generic" if generic or "." in rest else "singular"
        else:
            continue
        table = assets.get(subject or "", _UNKNOWN)
        execution = f"{result.invocation}.{result.node}"
        yield {
            "id": execution,
            "test_execution_id": execution,
            "test_unique_id": result.node,
            "model_unique_id": subject,
            "invocation_id": result.invocation,
            "detected_at": _time(result.at),
            "created_at": _time(result.at),
            "database_name": table.details.get("database"),
            "schema_name": table.details.get("schema"),
            "table_name": table.details.get("alias") or table.details.get("identifier"),
            "column_name": test.details.get("column") or result.details.get("column"),
            "test_type": test_type,
            "test_sub_type": sub_type,
            "test_results_description": result.message,
            "owners": json.dumps(table.owners),
            "tags": json.dumps(list(dict.fromkeys(table.tags + test.tags))),
            "test_results_query": result.details.get("sql"),
            "test_name": test.key or short_name,
            "test_params": json.dumps(generic.get("kwargs", {})),
            "severity": test.details.get(
                "severity", "WARN" if result.status == "warn" else "ERROR"
            ),
            "status": result.status,
            "failures": result.failures,
            "test_short_name": short_name,
            "test_alias": test.details.get("alias", short_name),
            "failed_row_count": result.failures if prefix == "test" else None,
        }


def _run_results(results: list[Result], assets: dict[str, Asset]) -> Iterator[Row]:
    for result in results:
        kind, _, name = result.node.split(".")[:3]
        if kind in (CHECK, "source"):
            continue
        details, response = (
            assets.get(result.node, _UNKNOWN).details,
            result.details["adapter_response"],
        )
        yield {key: value for key, value in result.details.items() if key.endswith("ed_at")} | {
            "model_execution_id": f"{result.invocation}.{result.node}",
            "unique_id": result.node,
            "invocation_id": result.invocation,
            "generated_at": f"{_time(result.at):%Y-%m-%d %H:%M:%S}",
            "created_at": _time(result.at),
            "name": name,
            "message": result.message,
            "status": result.status,
            "resource_type": kind,
            "execution_time": result.seconds,
            "rows_affected": result.rows,
            "full_refresh": result.full_refresh,
            "compiled_code": result.details.get("sql"),
            "failures": result.failures,
            "query_id": response.get("query_id"),
            "thread_id": result.details.get("thread_id"),
            "materialization": details.get("materialized", kind),
            "adapter_response": json.dumps(response),
            "group_name": details.get("group"),
        }


def _model(asset: Asset) -> Row:
    details, key = asset.details, asset.details.get("unique_key")
    same = ("alias", "checksum", "name", "path", "patch_path", "incremental_strategy", "access")
    row = {name: details.get(name) for name in same} | {
        "unique_id": asset.id,
        "materialization": details.get("materialized"),
        "tags": json.dumps(asset.tags),
        "meta": json.dumps(details.get("meta", {})),
        "owner": json.dumps(asset.owners),
        "database_name": details.get("database"),
        "schema_name": details.get("schema"),
        "depends_on_macros": json.dumps(details.get("macros", [])),
        "depends_on_nodes": json.dumps(asset.parents),
        "description": asset.description,
        "package_name": asset.id.split(".")[1],
        "original_path": details.get("original_file_path"),
        "unique_key": json.dumps(key) if isinstance(key, list) else key,
        "group_name": details.get("group"),
    }
    digest = hashlib.md5(json.dumps(row).encode(), usedforsecurity=False).hexdigest()
    generated = details.get("generated_at", "")[:19].replace("T", " ")
    return row | {"metadata_hash": digest, "generated_at": generated}


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
