"""tidegauge backtest"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from tidegauge import wording
from tidegauge.cli.files import FileFlags
from tidegauge.cli.options import DbtFlags, Many, Settings, StoreFlag, Switch, Target
from tidegauge.errors import TidegaugeError

if TYPE_CHECKING:
    from tidegauge.backtesting import Backtest


def backtest(
    target: Target | None = None,
    /,
    *,
    trial: Annotated[Many, Parameter(name="--try")] = None,
    proposed: Path | None = None,
    as_of: str | None = None,
    format: Literal["text", "json"] = "text",
    report: Path | None = None,
    store: StoreFlag = None,
    no_store: Switch = False,
    settings: Settings | None = None,
    dbt: DbtFlags | None = None,
    file: FileFlags | None = None,
) -> int:
    """Replay history and show what would have alerted. Changes nothing in the store.

    Parameters
    ----------
    target
        A file, folder, glob, database URL or dbt project. With none, tidegauge.yml is used.
    trial
        KEY=VALUE: a setting to replay beside the current ones. Repeatable.
    proposed
        Another config file to replay beside the current one.
    as_of
        Where history ends: an ISO date or time, or `latest`.
    format
        What to print.
    report
        Also write the HTML report, of the proposed settings if there are any.
    store
        Where to read feedback and the history of snapshots.
    no_store
        Read no store.
    """
    from tidegauge import backtesting
    from tidegauge.render.terminal import progress

    if trial and proposed:
        raise TidegaugeError("Give either --try or --proposed, not both.")
    with progress() as advance:
        result = backtesting.backtest(
            target,
            proposed=dict(map(_setting, trial)) if trial else proposed,
            as_of=as_of,
            store=False if no_store else store,
            progress=advance,
            **(settings or Settings()).given(file, dbt),
        )
    print(json.dumps(result.to_dict(), indent=2) if format == "json" else _text(result))
    if report:
        from tidegauge.render.html import write_report

        write_report(result.proposed or result.current, report)
    return 2 if result.errors else 0


def _setting(text: str) -> tuple[str, Any]:
    from tidegauge.config.document import parse_yaml

    key, equals, value = text.partition("=")
    if not equals:
        raise TidegaugeError(f'--try takes KEY=VALUE, such as sensitivity=high, not "{text}".')
    return key.strip().replace("-", "_"), parse_yaml(value, Path("--try"))[0]


def _text(result: Backtest) -> str:
    from tidegauge.render import story

    replayed, paired = result.incidents, result.proposed is not None
    rows = [(*("current", "proposed")[: 1 + paired], "when", "table", "what")] if replayed else []
    for one in replayed:
        sides = (one.current, one.proposed)[: 1 + paired]
        severities = tuple(side.severity if side else "-" for side in sides)
        rows.append(
            (
                *severities,
                story.span(one.incident, one.every),
                one.table,
                story.retold(one.incident),
            )
        )
    lines = wording.aligned(rows) + [""] * bool(rows)
    total = (
        f"{wording.count(sum(bool(one.current) for one in replayed), 'incident')} would have opened"
    )
    lines.append(
        total
        + (f", and {sum(bool(one.proposed) for one in replayed)} as proposed." if paired else ".")
    )
    lines += [
        f"{table.name} has too little history to judge."
        for table in result.current.tables
        if table.status == "learning"
    ]
    lines += [f"{name} could not be checked: {error}" for name, error in result.errors.items()]
    return "\n".join(map(wording.printable, lines))
