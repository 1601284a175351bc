"""The time that a run looks back from."""

import contextlib
from datetime import date, datetime, time
from typing import Literal
from zoneinfo import ZoneInfo

from tidegauge.errors import TidegaugeError
from tidegauge.measure.scopes import Scopes

AsOf = datetime | Literal["latest"] | None


def parse_as_of(given: datetime | date | str | None) -> AsOf:
    if isinstance(given, str):
        text = given.strip()
        if text.lower() in ("latest", "now"):
            return "latest" if text.lower() == "latest" else None
        with contextlib.suppress(ValueError):
            given = datetime.fromisoformat(text)
    if given is None:
        return None
    if not isinstance(given, date) or not 1901 <= given.year <= 9000:
        raise TidegaugeError(
            f'as_of: "{given}" is not a date or time. '
            "Write it like 2026-02-17 or 2026-02-17T06:00+01:00, or use latest."
        )
    return given if isinstance(given, datetime) else datetime.combine(given, time())


def instant_in(moment: datetime, zone: str) -> float:
    """A time without a zone is the table's wall-clock time."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))).timestamp()


def end_of_data(scopes: Scopes) -> float:
    """What `latest` means for a table: after its last rows, and before it is stale."""
    watch = scopes.watch()
    if not watch.arrivals or (end := watch.arrivals.end_of_data(watch.grid)) is None:
        return scopes.as_of
    if watch.loaded_at and (
        loaded := scopes.arrivals(watch.loaded_at.column, watch.where)[1].newest
    ):
        end = max(end, min(loaded + 1, end + watch.grid.step - 1))
    elif scopes.settings.delay:
        end += scopes.settings.delay.total_seconds()
    return end


def rows_confirm(scopes: Scopes, other: float) -> bool:
    """Of two clocks that disagree, whether the newest row is nearer to that of `scopes`."""
    arrivals = scopes.watch().arrivals
    return bool(arrivals and arrivals.newest and arrivals.newest > (scopes.as_of + other) / 2)
