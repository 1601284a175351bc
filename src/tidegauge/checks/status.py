"""A table's score and status, by its policy or by severity."""

from tidegauge.config.table import Policy
from tidegauge.results import BUILD, SEVERITIES, Finding, Status, TableResult


def grade(table: TableResult, policy: Policy | None, learned: bool) -> None:
    least = SEVERITIES.index(policy.min_strength) if policy else 0
    problems = table.findings + [f for incident in table.open_incidents for f in incident.findings]
    counted = {f.key for f in problems if SEVERITIES.index(f.strength) >= least}
    # A shift that the detector has adapted to still counts while its incident is open.
    lasting = {
        incident.lead.key
        for incident in table.open_incidents
        if not {f.key for f in incident.findings} & {f.key for f in table.findings}
    }
    evaluated = [e for e in table.evaluations if e.status in ("pass", "fail")]
    failed = sum(e.key in counted and (e.status == "fail" or e.key in lasting) for e in evaluated)
    table.score = round(100 * (1 - failed / len(evaluated)), 1) if evaluated else None

    if errors := [e for e in table.evaluations if e.status == "error"]:
        first = errors[0]
        what = f"{first.metric} of {first.column}" if first.column else first.metric
        more = f" ({len(errors) - 1} more could not run.)" if len(errors) > 1 else ""
        table.error = table.error or f"{what} could not be checked: {first.reason}{more}"
    status: Status = "pass"
    if policy and table.score is not None:
        exact = 100 * (len(evaluated) - failed) / len(evaluated)
        status = (
            "pass" if exact >= policy.success else "warn" if exact >= policy.warning else "fail"
        )
        problems = [finding for finding in problems if _is_never_hidden(finding)]
    worst = [f.severity for f in problems] + (
        [] if policy else [i.severity for i in table.open_incidents]
    )
    if worst and status != "fail":
        status = "fail" if max(map(SEVERITIES.index, worst)) >= SEVERITIES.index("high") else "warn"
    waiting = not learned and any(e.status == "learning" for e in table.evaluations)
    if status == "pass" and (waiting or not evaluated):
        status = "learning"
    table.status = "error" if table.error else status


def _is_never_hidden(finding: Finding) -> bool:
    empty = finding.kind == "volume" and finding.observed == 0
    return empty or finding.kind == "freshness" or finding.metric in ("table_removed", BUILD)
