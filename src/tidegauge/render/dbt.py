"""The report's dbt sections: tests, run times, lineage and the catalogue."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegauge.errors import TidegaugeError
from tidegauge.render import figures, pages
from tidegauge.render.html import Section
from tidegauge.results import Run, TableResult
from tidegauge.store import artifacts
from tidegauge.store.artifacts import BUILDS, CHECK, FAILED, NOT_RUN, Asset, Result

if TYPE_CHECKING:
    from tidegauge.store import Store

_MOST_ROWS = 500
_MOST_RESULTS = 300_000
"""Shared among the nodes, so that a large project's report is still quick."""
_STRIP = 30
_TONES = {
    "success": "pass",
    "runtime error": "error",
    "partial success": "fail",
    "no-op": "skipped",
}
_WORST_FIRST = ("error", "fail", "warn", "learning", "pass", "skipped", "unchecked")

History = dict[str, list[Result]]


class TestRow(NamedTuple):
    name: str
    table: str
    statuses: list[str]
    pass_rate: float | None
    last: Result


class BuildRow(NamedTuple):
    name: str
    statuses: list[str]
    seconds: NDArray[np.float64]
    median: float
    rows: int | None

    @property
    def change(self) -> float:
        return float(self.seconds[-1]) / self.median - 1 if self.median else 0


@dataclass
class Entry:
    """A line of the catalogue."""

    asset: Asset
    status: str
    checked: bool
    tests: int
    columns: dict[str, str]
    """With their descriptions."""
    tested: int
    """How many of the columns a dbt test or a check of ours covers."""


def sections(
    store: Store,
    run: Run,
    *,
    days_back: int | None = None,
    executions_limit: int = 720,
    select: str | None = None,
) -> list[Section]:
    """Nothing if no dbt project is stored. `select` narrows the tests to one invocation."""
    if not (assets := artifacts.catalogue(store, run.environment)):
        return []
    limit = min(executions_limit, max(_MOST_RESULTS // len(assets), _STRIP))
    since = None if days_back is None else run.as_of.timestamp() - days_back * 86400
    history = artifacts.history(store, run.environment, last=limit, since=since, brief=True)
    tested = history
    if select:
        invocation = _invocation(store, run.environment, select)
        tested = artifacts.history(store, run.environment, invocation=invocation, brief=True)
    tests, builds = _tests(tested, assets), _builds(history, assets)
    entries = _entries(assets, history, run)
    parts = {
        ("dbt-tests", "Tests"): tests and {"tests": tests, "days": _days(tested, assets)},
        ("dbt-runs", "Model runs"): builds and {"builds": builds},
        ("dbt-lineage", "Lineage"): {"graph": _graph(entries)},
        ("dbt-catalogue", "Catalogue"): {"entries": entries},
    }
    return [
        Section(
            key, title, pages.fragment(f"{key.replace('-', '/')}.html", most=_MOST_ROWS, **context)
        )
        for (key, title), context in parts.items()
        if context
    ]


def _invocation(store: Store, environment: str, select: str) -> str:
    kind, _, value = select.partition(":")
    try:
        until = datetime.fromisoformat(value).timestamp() if kind == "invocation_time" else None
    except ValueError:
        kind = ""
    if kind not in ("last_invocation", "invocation_id", "invocation_time"):
        raise TidegaugeError(
            "--select takes last_invocation, invocation_id:ID or invocation_time:ISO_TIME, "
            f'not "{select}".'
        )
    key = value if kind == "invocation_id" else None
    if not (found := artifacts.last_invocation(store, environment, until=until, key=key)):
        raise TidegaugeError(f'No recorded dbt invocation matches "{select}".')
    return found


def _tone(result: Result) -> str:
    return _TONES.get(result.status, result.status)


def _rank(status: str) -> int:
    return _WORST_FIRST.index(status) if status in _WORST_FIRST else len(_WORST_FIRST)


def _named(node: str, assets: dict[str, Asset]) -> tuple[str, str] | None:
    """The name and table of a result that counts as a test."""
    prefix, kind, rest = node.split(".", 2)
    if prefix == CHECK and rest in assets:
        return f"{kind} checks", assets[rest].key
    if not (asset := assets.get(node)) or asset.type in BUILDS or asset.details.get("honoured"):
        return None
    if asset.type == "source":
        return "source freshness", asset.key
    return asset.key, assets[asset.subject].key if asset.subject in assets else ""


def _tests(history: History, assets: dict[str, Asset]) -> list[TestRow]:
    rows = []
    for node, results in history.items():
        if named := _named(node, assets):
            ran = [result for result in results if result.status not in NOT_RUN]
            rate = sum(result.status not in FAILED for result in ran) / len(ran) if ran else None
            rows.append(TestRow(*named, list(map(_tone, results[-_STRIP:])), rate, results[-1]))
    return sorted(rows, key=lambda r: (_rank(r.statuses[-1]), r.pass_rate or 0, r.table, r.name))


def _days(history: History, assets: dict[str, Asset]) -> dict[date, Counter[str]]:
    """How many test results had each status, for the last thirty UTC days that have any."""
    days: dict[int, Counter[str]] = defaultdict(Counter)
    for node, results in history.items():
        for result in results if _named(node, assets) else ():
            if result.status not in NOT_RUN:
                days[int(result.at // 86400)][_tone(result)] += 1
    recent = sorted(days)[-_STRIP:]
    return {datetime.fromtimestamp(day * 86400, UTC).date(): days[day] for day in recent}


def _builds(history: History, assets: dict[str, Asset]) -> list[BuildRow]:
    rows = []
    for node, results in history.items():
        if node in assets and assets[node].type in BUILDS:
            built = [result for result in results if result.status == "success"]
            seconds = [result.seconds or 0 for result in built] or [0]
            statuses = list(map(_tone, results[-_STRIP:]))
            written = built[-1].rows if built else None
            rows.append(
                BuildRow(
                    assets[node].key, statuses, np.array(seconds[-60:]), median(seconds), written
                )
            )
    return sorted(rows, key=lambda row: (_rank(row.statuses[-1]), -row.seconds[-1]))


def _entries(assets: dict[str, Asset], history: History, run: Run) -> list[Entry]:
    tables = {table.name: table for table in run.tables}
    tests: dict[str | None, list[Asset]] = defaultdict(list)
    for asset in assets.values():
        if asset.type in ("test", "unit_test"):
            tests[asset.subject].append(asset)
    shown = (asset for asset in assets.values() if asset.type not in ("test", "unit_test"))
    entries = [_entry(asset, tables.get(asset.key), tests[asset.id], history) for asset in shown]
    affected = {name for t in run.tables for i in t.open_incidents for name in i.downstream}
    for entry in entries:
        if entry.asset.type == "exposure" and entry.asset.key in affected:
            entry.status = "warn"
    return sorted(entries, key=lambda entry: (_rank(entry.status), entry.asset.key))


def _entry(asset: Asset, table: TableResult | None, tests: list[Asset], history: History) -> Entry:
    described: dict[str, str] = asset.details.get("columns", {})
    known = {name.casefold() for name in described}
    found = [c.name for c in (table.columns if table else ()) if c.name.casefold() not in known]
    covered = [test.details.get("column") for test in tests]
    covered += [
        e.column for e in (table.evaluations if table else ()) if e.status in ("pass", "fail")
    ]
    columns = described | dict.fromkeys(found, "")
    tested = {name.casefold() for name in covered if name} & set(map(str.casefold, columns))
    latest = (_tone(history[one.id][-1]) for one in (asset, *tests) if one.id in history)
    status = table.status if table else min(latest, key=_rank, default="unchecked")
    return Entry(asset, status, table is not None, len(tests), columns, len(tested))


def _graph(entries: list[Entry]) -> str:
    """For each node its name, kind, status, parents and the anchor of its part of the report."""
    places = {entry.asset.id: place for place, entry in enumerate(entries)}
    nodes = [
        [
            entry.asset.key,
            entry.asset.details.get("materialized", entry.asset.type),
            entry.status,
            [places[parent] for parent in entry.asset.parents if parent in places],
            pages.anchor(entry.asset.key) if entry.checked else "",
        ]
        for entry in entries
    ]
    return figures.script_json(nodes)
