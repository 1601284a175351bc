"""Deletes old history, but nothing that an open incident or the next run needs."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, bindparam, exists, func, select

from tidegauge.config.values import seconds_in
from tidegauge.results import Run
from tidegauge.store import artifacts
from tidegauge.store.database import Store
from tidegauge.store.feedback import actions
from tidegauge.store.outbox import topics
from tidegauge.store.schema import (
    buckets,
    details,
    incidents,
    results,
    runs,
    schemas,
    tables,
    watches,
)

_DAY = 86400
_BASELINE = 35
"""The buckets, and at least the days, that a run reads from before an open incident."""
_LONGEST_RUN = timedelta(days=7)


def prune_after(store: Store, run: Run, keep: timedelta) -> None:
    """Only the run's own tables, since others in a shared store may keep theirs for longer."""
    own = {table.id for table in run.tables if table.id}
    prune(store, min(run.as_of, datetime.now(UTC)) - keep, run.environment, only=own)


def prune(
    store: Store,
    before: datetime,
    environment: str,
    *,
    only: Collection[int] | None = None,
    dry_run: bool = False,
) -> Counter[str]:
    """Counts what it deletes. `only` holds ids of tables."""
    deleted: Counter[str] = Counter()
    with store.session(writes=not dry_run):
        with store.reading() as connection:
            chosen = connection.execute(select(tables).filter_by(environment=environment)).all()
            spoken_of = _spoken_of(connection)
        for table in chosen:
            if only is None or table.id in only:
                with (
                    store.lock(repr((table.environment, table.source, table.name))),
                    store.transaction(one_table=True) as connection,
                ):
                    deleted.update(_prune_table(connection, table, before, spoken_of))
                    if dry_run:
                        connection.rollback()
        with store.transaction() as connection:
            _prune_runs(connection, before, environment)
            if dry_run:
                connection.rollback()
    return deleted


def _spoken_of(connection: Connection) -> set[int]:
    """Incidents that a channel still takes for open, that caused open ones, or that teach."""
    told = select(topics.c.subject).where(
        topics.c.state != "closed", topics.c.subject.startswith("incident:")
    )
    causes = select(incidents.c.caused_by).where(incidents.c.state == "open")
    taught = select(actions.c.incident_id).filter_by(kind="real", undone_at=None)
    numbers = {int(subject.partition(":")[2]) for subject in connection.scalars(told)}
    return numbers | {*connection.scalars(causes), *connection.scalars(taught)} - {None}


def _prune_table(
    connection: Connection, table: Row[Any], before: datetime, spoken_of: set[int]
) -> dict[str, int]:
    state = connection.scalar(select(details.c.state).filter_by(table_id=table.id)) or {}
    own = incidents.c.table_id == table.id
    lasting = (incidents.c.state == "open") | incidents.c.id.in_(state.get("followed", ()))
    followed = connection.execute(select(incidents).where(own, lasting)).all()
    findings = [finding for incident in followed for finding in incident.findings]
    count = {"buckets": 0}
    for watch in connection.execute(select(watches).filter_by(table_id=table.id)).all():
        starts = [f["start"] for f in findings if f["watch"] == watch.digest and f["start"]]
        # A finding that lasts is the latest of its kind, and its incident knows the first.
        starts += [
            int(i.since.replace(tzinfo=UTC).timestamp()) for i in followed if starts and i.since
        ]
        in_use = watch.active and not table.retired
        count["buckets"] += _prune_watch(connection, watch, before.timestamp(), starts, in_use)

    over = select(incidents.c.id).where(own, ~lasting, incidents.c.resolved_at < before)
    gone = [{"gone": id} for id in set(connection.scalars(over)) - spoken_of]
    if gone:
        connection.execute(incidents.delete().where(incidents.c.id == bindparam("gone")), gone)
    count["incidents"] = len(gone)

    before = min([before, *(incident.opened_at for incident in followed)])
    for name, history, order in (("results", results, "run_id"), ("schemas", schemas, "id")):
        old = (history.c.table_id == table.id) & (history.c.as_of < before)
        # The newest of the old ones says how things stood at the cut.
        newest = connection.scalar(select(func.max(history.c[order])).where(old)) or 0
        older = history.delete().where(old, history.c[order] < newest)
        count[name] = connection.execute(older).rowcount
    return count


def _prune_watch(
    connection: Connection, watch: Row[Any], before: float, starts: list[int], in_use: bool
) -> int:
    state, step = watch.state, seconds_in(watch.every)
    limits = [before - step, *(start - (_BASELINE + 2) * max(step, _DAY) for start in starts)]
    if in_use or (state["measured_at"] or 0) >= before:
        limits.append(state.get("needed_since") or state["measured_since"] or 0)
    first = int(min(limits))
    old = buckets.delete().where(buckets.c.watch_id == watch.id, buckets.c.start < first)
    if (count := connection.execute(old).rowcount) and state["measured_since"] is not None:
        # A run with a longer `history` then knows that it has to measure these again.
        state["measured_since"] = max(state["measured_since"], first)
        connection.execute(watches.update().filter_by(id=watch.id), {"state": state})
    return count


def _prune_runs(connection: Connection, before: datetime, environment: str) -> None:
    ended = runs.c.finished_at.is_not(None) | (runs.c.started_at < datetime.now(UTC) - _LONGEST_RUN)
    unused = ~exists().where(results.c.run_id == runs.c.id)
    old = runs.delete().filter_by(environment=environment).where(runs.c.as_of < before)
    connection.execute(old.where(ended, unused))
    artifacts.prune(connection, before.timestamp(), environment)
