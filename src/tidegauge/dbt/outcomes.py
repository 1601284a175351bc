"""Records a project's artifacts, and gathers what they say about each table."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from tidegauge.checks.outcome import Outcome
from tidegauge.dbt import verdicts
from tidegauge.dbt.artifacts import assets_of, invocation_of
from tidegauge.dbt.folder import read_artifact
from tidegauge.dbt.manifest import Node
from tidegauge.dbt.pace import feedback_in, judge_pace
from tidegauge.dbt.running import failure
from tidegauge.dbt.settings import freshness_limits, loaded_at
from tidegauge.dbt.translation import Translation
from tidegauge.results import BUILD, Evaluation, Finding
from tidegauge.store import artifacts
from tidegauge.store.artifacts import BUILDS, WATCH, Result

if TYPE_CHECKING:
    from tidegauge.dbt.project import Project
    from tidegauge.store import Store

_REMEMBERED_RUNS = 200
_FRESHNESS_HOLDS = 3600
"""Seconds for which dbt's verdict on a source counts, where tidegauge can look for itself."""

History = dict[str, list[Result]]


def outcomes(project: Project, store: Store | None, as_of: datetime) -> dict[str, Outcome]:
    builds, latest = _history(project, store, as_of)
    feedback = feedback_in(store, project.config.environment) if store else {}
    found: dict[str, Outcome] = defaultdict(Outcome, judge_pace(project.nodes, builds, feedback))
    for node in project.nodes:
        outcome, translation = found[node.key], project.translations[node.id]
        outcome += _tests(project, node.id, latest, translation)
        if node.type == "source":
            outcome += _source(project, node, latest.get(node.id), as_of)
        elif result := latest.get(node.id):
            outcome += verdicts.build(node, result)
        settings = project.settings[node.key]
        if (due := settings.built_by) and due.enabled and node.type != "source":
            outcome += verdicts.built_by(due, builds.get(node.id, []), as_of, settings.timezone)
    name, rest = project.folder.name, _without_table(project, latest)
    if reason := failure(project.folder):
        rest.fail(Finding("rule", BUILD, reason, advice="Read logs/dbt.log.", watch=WATCH))
    # The project itself is listed only while there is something to say, or to resolve.
    recovers = store and artifacts.is_troubled(store, project.config.environment, name)
    if reason or (project.is_whole and rest.evaluations) or (recovers and not rest.findings):
        rest.evaluations += [] if reason else [Evaluation("rule", None, BUILD, "pass", watch=WATCH)]
        found[name] += rest
    return dict(found)


def _history(
    project: Project, store: Store | None, as_of: datetime
) -> tuple[History, dict[str, Result]]:
    """The recent builds of each node, and the newest result of each that says anything."""
    sources = read_artifact(
        project.folder.artifacts / "sources.json", "results", "source freshness"
    )
    read = (
        invocation_of(project.run_results, "run_results.json"),
        invocation_of(sources, "sources.json"),
    )
    if store is None:
        ran = [r for one in read if one for r in one.results if r.status not in artifacts.NOT_RUN]
        return {r.node: [r] for r in ran}, {r.node: r for r in ran}
    environment, manifest = project.config.environment, project.manifest
    for invocation in filter(None, read):
        artifacts.record(store, environment, invocation)
    version = f"{manifest.invocation} {manifest.metadata.get('generated_at')}"
    artifacts.save_catalogue(
        store, environment, project.folder.name, version, lambda: assets_of(manifest), as_of
    )
    builds = artifacts.history(
        store, environment, kinds=BUILDS, last=_REMEMBERED_RUNS, ran=True, brief=True
    )
    others = ("test", "unit_test", "source", "operation")
    latest = builds | artifacts.history(store, environment, kinds=others, last=1, ran=True)
    return builds, {key: results[-1] for key, results in latest.items()}


def _tests(
    project: Project, subject: str | None, latest: dict[str, Result], translation: Translation
) -> Outcome:
    outcome, gaps = Outcome(notes=list(translation.notes)), set()
    for gap in translation.gaps:
        if gap.test.id in translation.honoured:
            outcome.notes.append(str(gap))
            continue
        if gap.test.id in latest and not gap.invalid:
            continue  # Elementary is still installed, and dbt has run it.
        name = f"elementary.{gap.test.generic['name']}"
        evaluation = Evaluation("rule", gap.test.column, name, "skipped", str(gap), watch=WATCH)
        outcome.evaluations.append(
            replace(evaluation, status="error") if gap.invalid else evaluation
        )
        gaps.add(gap.test.id)
    for test in project.manifest.tests.get(subject, []):
        if test.id not in translation.honoured and test.id not in gaps:
            outcome += verdicts.test(test, latest.get(test.id), project.manifest)
    return outcome


def _source(project: Project, node: Node, result: Result | None, as_of: datetime) -> Outcome:
    limits = freshness_limits(node)
    measured = loaded_at(node, project.target.dialect) is not None
    if result and limits and not (measured and as_of.timestamp() - result.at > _FRESHNESS_HOLDS):
        return verdicts.source_freshness(node, result, limits)
    if measured or not limits:
        return Outcome()
    reason = "dbt has not checked it. Run `dbt source freshness`."
    skipped = Evaluation("freshness", None, "source_freshness", "skipped", reason, watch=WATCH)
    return Outcome(evaluations=[skipped])


def _without_table(project: Project, latest: dict[str, Result]) -> Outcome:
    """Hooks, tests of ephemeral models or of nothing in particular, and settings for no table."""
    manifest, outcome = project.manifest, Outcome()
    for key, reason in project.idle_entries():
        outcome.evaluations.append(Evaluation("rule", None, key, "error", reason, watch=WATCH))
    for subject in manifest.tests:
        node = manifest.nodes.get(subject or "")
        if not node or not node.relation:
            outcome += _tests(project, subject, latest, Translation())
    for node in manifest.nodes.values():
        result = latest.get(node.id)
        if node.type == "operation" and result and result.status in artifacts.FAILED:
            outcome += verdicts.build(node, result)
    return outcome
