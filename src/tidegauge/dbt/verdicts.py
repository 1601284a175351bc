"""What dbt's own results say: failed builds and tests, stale sources and missed deadlines."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from tidegauge import wording
from tidegauge.checks.outcome import Outcome
from tidegauge.config.rules import Deadline
from tidegauge.dbt.manifest import Manifest, Node
from tidegauge.dbt.ownership import alert_settings
from tidegauge.results import BUILD, Evaluation, Finding, Ownership, Severity
from tidegauge.store.artifacts import FAILED, WATCH, Result


def build(node: Node, result: Result) -> Outcome:
    """Of a model, seed, snapshot or hook."""
    metric = node.name if node.type == "operation" else BUILD
    if result.status not in FAILED:
        return _evaluated(Evaluation("rule", None, metric, "pass", watch=WATCH))
    what = "built only some batches of" if result.status == "partial success" else "failed on"
    message = f"dbt {what} {node.key}: {result.message or 'it gave no reason'}"
    advice = f"Mend {node.raw.get('original_file_path')}, then run `dbt retry`."
    return _failed(Finding("rule", metric, message, advice=advice, watch=WATCH))


def test(node: Node, result: Result | None, manifest: Manifest) -> Outcome:
    if result is None:
        reason = "dbt has not run this test. Run `dbt test` or `dbt build`."
        return _evaluated(
            Evaluation("rule", node.column, node.name, "skipped", reason, watch=WATCH)
        )
    if result.status not in FAILED:
        return _evaluated(Evaluation("rule", node.column, node.name, "pass", watch=WATCH))
    rows = result.failures if node.type == "test" else None
    if result.status in ("warn", "fail") and rows is not None:
        message = f"dbt test {node.name} failed on {wording.count(rows, 'row')}"
    else:
        verb = "failed" if result.status == "fail" else "could not run"
        message = f"dbt test {node.name} {verb}: {result.message or 'it gave no reason'}"
    alerts = alert_settings(node, manifest)
    description = node.meta.get("description") or node.raw.get("description") or None
    ownership = Ownership(owners=alerts.pop("owner", []), description=description, **alerts)
    finding = Finding(
        "rule", node.name, message, node.column, observed=rows, rows=rows, watch=WATCH
    )
    finding.severity = _severity(result)
    finding.sql = result.details.get("sql") or None
    finding.ownership = ownership if ownership != Ownership() else None
    return _failed(finding)


def source_freshness(node: Node, result: Result, limits: dict[str, str]) -> Outcome:
    metric = "source_freshness"
    if result.status not in FAILED:
        return _evaluated(Evaluation("freshness", None, metric, "pass", watch=WATCH))
    if (age := result.details.get("max_loaded_at_time_ago_in_s")) is None:
        message = (
            f"dbt could not check the freshness of {node.key}: {result.message or 'see its log'}"
        )
    else:
        message = f"dbt found the newest row {wording.duration(age)} old"
        message += (
            f", past its `{result.status}_after`" if f"{result.status}_after" in limits else ""
        )
    finding = Finding("freshness", metric, message, observed=age, unit="seconds", watch=WATCH)
    finding.severity = _severity(result)
    return _failed(finding)


def built_by(deadline: Deadline, results: Sequence[Result], as_of: datetime, zone: str) -> Outcome:
    now = as_of.astimezone(ZoneInfo(deadline.timezone or zone))
    assert deadline.by is not None
    midnight, due = (datetime.combine(now, at, now.tzinfo) for at in (time(), deadline.by))
    due += deadline.tolerance or timedelta()
    today = [r for r in results if midnight.timestamp() <= r.finished <= now.timestamp()]
    built = min((r.finished for r in today if r.status == "success"), default=None)
    if built is not None and (built <= due.timestamp() or not deadline.applies(now)):
        return _evaluated(Evaluation("freshness", None, "built_by", "pass", watch=WATCH))
    if now <= due or not deadline.applies(now):
        reason = "its deadline has not come"
        return _evaluated(Evaluation("freshness", None, "built_by", "skipped", reason, watch=WATCH))
    if built is not None:
        what = f"it finished at {datetime.fromtimestamp(built, now.tzinfo):%H:%M}"
    else:
        what = "every run today failed" if today else "no run is recorded today"
    message = f"Not built by {deadline.by:%H:%M} {now.tzinfo}: {what}"
    severity = deadline.severity or "high"
    return _failed(Finding("freshness", "built_by", message, severity=severity, watch=WATCH))


def _severity(result: Result) -> Severity:
    return "medium" if result.status == "warn" else "high"


def _evaluated(evaluation: Evaluation) -> Outcome:
    return Outcome(evaluations=[evaluation])


def _failed(finding: Finding) -> Outcome:
    outcome = Outcome()
    outcome.fail(finding)
    return outcome
