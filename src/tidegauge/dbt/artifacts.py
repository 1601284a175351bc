"""run_results.json, sources.json and the manifest, as the records that the store keeps."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from tidegauge.dbt.elementary import is_honoured
from tidegauge.dbt.folder import mapping
from tidegauge.dbt.manifest import TESTS, Manifest, Node
from tidegauge.engines.base import query_error
from tidegauge.errors import TidegaugeError
from tidegauge.results import Run
from tidegauge.store.artifacts import CHECK, FAILED, WATCH, Asset, Invocation, Result

# `compile`, `show` and `docs generate` write results too, with a success for all they touch.
_EXECUTING = ("build", "run", "test", "seed", "snapshot", "retry")
_JUDGED = ("pass", "fail", "error")
_LONGEST_MESSAGE = 500


def invocation_of(artifact: dict[str, Any] | None, file: str) -> Invocation | None:
    """From run_results.json or sources.json. None if the command ran nothing."""
    if artifact is None:
        return None
    metadata, arguments = artifact["metadata"], mapping(artifact.get("args"))
    command = arguments.get("which", "build") if file == "run_results.json" else "source freshness"
    if command not in (*_EXECUTING, "source freshness") or arguments.get("empty"):
        return None
    try:
        key, at = str(metadata["invocation_id"]), _seconds(metadata["generated_at"])
        full = bool(arguments.get("full_refresh"))
        results = [_result(raw, key, at, full) for raw in artifact["results"]]
    except KeyError, TypeError, ValueError:
        raise TidegaugeError(
            f"{file} is not as dbt writes it. Delete it, or run dbt again."
        ) from None
    return Invocation(key, command, at, results)


def _result(raw: dict[str, Any], invocation: str, at: float, full_refresh: bool) -> Result:
    response = mapping(raw.get("adapter_response"))
    timing = {
        f"{step['name']}_{edge}": step.get(edge)
        for step in raw.get("timing") or []
        for edge in ("started_at", "completed_at")
    }
    rows, finished = response.get("rows_affected"), timing.get("execute_completed_at")
    kept = ("thread_id", "max_loaded_at", "max_loaded_at_time_ago_in_s")
    details = timing | {key: raw[key] for key in kept if raw.get(key) is not None}
    if raw["status"] in FAILED and raw["unique_id"].startswith("test."):
        details["sql"] = (raw.get("compiled_code") or "").strip()
    return Result(
        node=raw["unique_id"],
        invocation=invocation,
        at=at,
        status=raw["status"],
        seconds=raw.get("execution_time"),
        rows=int(rows) if rows is not None and int(rows) >= 0 else None,
        failures=raw.get("failures"),
        full_refresh=full_refresh,
        finished=_seconds(finished) if finished else at,
        message=_message(raw),
        details=details | {"adapter_response": response},
    )


def _message(raw: dict[str, Any]) -> str | None:
    """The reason alone. The lines after it quote SQL, and may quote rows."""
    lines = [
        line.strip() for line in str(raw.get("message") or raw.get("error") or "").splitlines()
    ]
    if not (lines := list(filter(None, lines))):
        return None
    if raw["unique_id"].startswith("unit_test.") and raw["status"] == "fail":
        return "The actual rows differ from the expected ones"
    is_heading = " Error in " in lines[0] or lines[0].endswith(" Error")
    return str(query_error(lines[1] if is_heading and lines[1:] else lines[0]))[:_LONGEST_MESSAGE]


def _seconds(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def assets_of(manifest: Manifest) -> list[Asset]:
    assets = [_asset(node, manifest, None) for node in manifest.shown]
    for subject, tests in manifest.tests.items():
        assets += [_asset(test, manifest, subject) for test in tests]
    return assets


def _asset(node: Node, manifest: Manifest, subject: str | None) -> Asset:
    raw, config = node.raw, node.config
    if node.type in TESTS:
        details = {
            "column": node.column,
            "severity": config.get("severity"),
            "generic": node.generic,
            "alias": raw.get("alias"),
            "honoured": is_honoured(node),
        }
    else:
        plain = ("name", "alias", "database", "schema", "path", "original_file_path", "patch_path")
        details = {key: raw.get(key) for key in (*plain, "access", "group", "identifier")} | {
            "materialized": node.materialized,
            "unique_key": config.get("unique_key"),
            "incremental_strategy": config.get("incremental_strategy"),
            "checksum": mapping(raw.get("checksum")).get("checksum"),
            "macros": mapping(raw.get("depends_on")).get("macros"),
            "meta": node.meta,
            "columns": {name: one.get("description") for name, one in node.columns.items()},
            "generated_at": manifest.metadata.get("generated_at"),
        }
    return Asset(
        id=node.id,
        key=node.key,
        type=node.type,
        subject=subject,
        parents=node.parents,
        description=raw.get("description") or "",
        owners=manifest.owners(node),
        tags=node.tags,
        details={key: value for key, value in details.items() if value},
    )


def invocation_of_run(run: Run, nodes: Sequence[Node]) -> Invocation:
    """A run of ours, with one result for each kind of check of each table."""
    key, at, results = str(uuid4()), run.as_of.timestamp(), []
    ids = {node.key: node.id for node in nodes}
    for table in (table for table in run.tables if table.name in ids):
        evaluated = [e for e in table.evaluations if e.watch != WATCH and e.status in _JUDGED]
        current = [finding for incident in table.open_incidents for finding in incident.findings]
        found = [finding for finding in table.findings or current if finding.watch != WATCH]
        for kind in dict.fromkeys([e.kind for e in evaluated] + [f.kind for f in found]):
            findings = [finding for finding in found if finding.kind == kind]
            errors = [e.reason for e in evaluated if e.kind == kind and e.status == "error"]
            status, message, details = "error" if errors else "pass", next(iter(errors), None), {}
            if worst := max(findings, key=lambda finding: finding.weight, default=None):
                status = "fail" if worst.severity in ("high", "critical") else "warn"
                message, details = worst.message, {"column": worst.column, "metric": worst.metric}
            node = f"{CHECK}.{kind}.{ids[table.name]}"
            results.append(
                Result(
                    node, key, at, status, None, None, len(findings), False, at, message, details
                )
            )
    return Invocation(key, CHECK, at, results)
