"""What jobs do. Their processes import this module, so it stays clear of the web framework."""

from dataclasses import dataclass, field, replace
from typing import Any

from tidegauge import api, backtesting
from tidegauge.config.policies import with_changes
from tidegauge.render.figures import incident_series
from tidegauge.render.terminal import Progress
from tidegauge.results import Series, Status, TableResult

_CHARTS = 50


@dataclass
class Trial:
    """A backtest of proposed settings beside the present ones."""

    incidents: list[backtesting.Replayed]
    """Newest first."""
    errors: dict[str, str]
    statuses: dict[str, Status]
    """What each table's status would be now."""
    series: list[Series | None] = field(metadata={"json": False})
    """Of the first incidents."""


def check(
    table: str, columns: list[str], recompute: bool, progress: Progress, **arguments: Any
) -> TableResult:
    """A check of some columns is not stored: it would resolve the incidents of the others."""
    arguments |= {"table": table, "progress": progress}
    if columns:
        run = backtesting.backtest(include_columns=columns, **arguments).current
    else:
        run = api.check(recompute=recompute, **arguments)
    result = next((one for one in run.tables if one.name == table), run.tables[0])
    return replace(result, series=[])


def backtest(
    entry: str, changes: dict[str, Any], tables: list[str], progress: Progress, **arguments: Any
) -> Trial:
    config = api.configure(config=arguments.pop("config")).config
    proposed = with_changes(config, entry, changes)
    done = backtesting.backtest(
        config=config, proposed=proposed, table=tables, progress=progress, **arguments
    )
    assert done.proposed
    old, new = ({t.name: t for t in run.tables} for run in (done.current, done.proposed))
    incidents = done.incidents[::-1]
    series = [
        incident_series((new if one.proposed else old)[one.table], one.incident)
        for one in incidents[:_CHARTS]
    ]
    return Trial(incidents, done.errors, {name: t.status for name, t in new.items()}, series)
