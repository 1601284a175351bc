"""tidegauge incidents"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from tidegauge import lifecycle
from tidegauge.cli.options import Many, Switch
from tidegauge.cli.place import Place
from tidegauge.errors import TidegaugeError
from tidegauge.lifecycle.acting import can_accept
from tidegauge.lifecycle.describing import account, confirmation, diary, listing, report
from tidegauge.results import Incident, Kind, Severity, plain
from tidegauge.store import Store

incidents = App("incidents", help="List, show, acknowledge, mute, resolve and review incidents.")

Deed = Callable[..., list[lifecycle.Action]]
Numbers = Annotated[
    int, Parameter(help="Incidents' numbers, in place of --all, --table or --kind.")
]


@Parameter(name="*")
@dataclass(kw_only=True)
class Filter(Place):
    table: Many = None
    """A table's name. Repeatable; takes `*` and unqualified names."""
    kind: Kind | None = None
    """Only incidents of this kind."""
    min_severity: Severity = "low"
    """Only incidents of at least this severity."""

    def find(self, store: Store, **options: Any) -> list[Incident]:
        options |= {"kind": self.kind, "min_severity": self.min_severity}
        return lifecycle.list_incidents(
            store, table=self.table or (), environment=self.environment_in(store), **options
        )


@Parameter(name="*")
@dataclass(kw_only=True)
class Bulk(Filter):
    all: Switch = False
    """Every open incident that --table, --kind and --min-severity leave."""
    note: str | None = None
    """Why, for whoever looks later."""

    def act(self, deed: Deed, ids: tuple[int, ...], *arguments: Any, **options: Any) -> None:
        if bool(ids) == bool(self.all or self.table or self.kind):
            raise TidegaugeError("Give either incidents' numbers, or --all, --table or --kind.")
        with self.open() as store:
            found = () if ids else self.find(store)
            chosen = ids or [i.id for i in found if deed is not lifecycle.accept or can_accept(i)]
            done = deed(store, chosen, *arguments, note=self.note, **options)
        self.print(done, confirmation(done))


@Parameter(name="*")
@dataclass(kw_only=True)
class Teaching(Place):
    column: str | None = None
    """Only this column."""
    note: str | None = None
    """Why, for whoever looks later."""

    def act(self, deed: Deed, *arguments: str, **options: str | None) -> None:
        options |= {"column": self.column, "note": self.note}
        with self.open() as store:
            done = deed(store, *arguments, environment=self.environment_in(store), **options)
        self.print(done, confirmation(done))


@incidents.default
@incidents.command(name="list", sort_key=0)
def list_(
    *, state: Literal["open", "resolved", "all"] = "open", flags: Filter | None = None
) -> None:
    """List incidents, worst first.

    Parameters
    ----------
    state
        Which to list.
    """
    with (flags := flags or Filter()).open() as store:
        found = flags.find(store, state=state)
    flags.print(found, listing(found) or [f"No {'' if state == 'all' else state + ' '}incidents."])


@incidents.command(sort_key=1)
def show(id: int, /, *, flags: Place | None = None) -> None:
    """Show one incident, with its findings and what was done about it.

    Parameters
    ----------
    id
        Its number.
    """
    with (flags := flags or Place()).open() as store:
        incident, done = lifecycle.show(store, id), lifecycle.history(store, id)
        told = lifecycle.deliveries(store, incident=id)
    flags.print(plain(incident) | {"actions": done, "alerts": told}, account(incident, done, told))


@incidents.command(alias="ack", sort_key=2)
def acknowledge(*ids: Numbers, flags: Bulk | None = None) -> None:
    """End the reminders. Getting worse and recovering are still told."""
    (flags or Bulk()).act(lifecycle.acknowledge, ids)


@incidents.command(sort_key=3)
def mute(*ids: Numbers, until: str, flags: Bulk | None = None) -> None:
    """Hold back alerts, of a relapse too.

    Parameters
    ----------
    until
        A date or time in the table's zone, or a length such as 3d.
    """
    (flags or Bulk()).act(lifecycle.mute, ids, until)


@incidents.command(sort_key=4)
def resolve(*ids: Numbers, flags: Bulk | None = None) -> None:
    """Close incidents. A fault that goes on opens another."""
    (flags or Bulk()).act(lifecycle.resolve, ids)


@incidents.command(sort_key=5)
def accept(*ids: Numbers, flags: Bulk | None = None) -> None:
    """Take a changed schema, a changed past or a new level as right."""
    (flags or Bulk()).act(lifecycle.accept, ids)


@incidents.command(sort_key=6)
def feedback(
    verdict: Literal["false-alarm", "real", "new-normal"],
    /,
    *ids: Numbers,
    since: str | None = None,
    flags: Bulk | None = None,
) -> None:
    """Say what incidents were, so that the detector learns.

    Parameters
    ----------
    verdict
        What they were.
    since
        The date from which a new normal holds. The incident's start if left out.
    """
    (flags or Bulk()).act(lifecycle.feedback, ids, verdict.replace("-", "_"), since=since)


@incidents.command(sort_key=7)
def missed(
    table: str, /, *, on: str, until: str | None = None, flags: Teaching | None = None
) -> None:
    """Record a fault that raised no incident, and keep its period out of the baseline.

    Parameters
    ----------
    table
        The table's name.
    on
        The day on which it began.
    until
        Its last day, if it lasted longer.
    """
    (flags or Teaching()).act(lifecycle.missed, table, on, until=until)


@incidents.command(sort_key=8)
def reset(table: str, /, *, since: str, flags: Teaching | None = None) -> None:
    """Start the baseline of a table, or of one column, from a date.

    Parameters
    ----------
    table
        The table's name.
    since
        The first day to learn from.
    """
    (flags or Teaching()).act(lifecycle.reset, table, since)


@incidents.command(sort_key=9)
def history(*, flags: Place | None = None) -> None:
    """List what people have done, with the numbers that `undo` takes."""
    with (flags := flags or Place()).open() as store:
        done = lifecycle.history(store)
    flags.print(done, diary(done) or ["Nobody has done anything yet."])


@incidents.command(sort_key=10)
def undo(number: int | None = None, /, *, flags: Place | None = None) -> None:
    """Take back an action.

    Parameters
    ----------
    number
        As `history` lists it. The latest if left out.
    """
    with (flags := flags or Place()).open() as store:
        undone = lifecycle.undo(store, number)
    flags.print(undone, diary(undone))


@incidents.command(sort_key=11)
def review(*, days: int = 7, flags: Place | None = None) -> None:
    """The week's incidents, with precision, recall and the noisiest monitors.

    Parameters
    ----------
    days
        How many days before the latest run to cover.
    """
    with (flags := flags or Place()).open() as store:
        result = lifecycle.review(store, days, environment=flags.environment_in(store))
    flags.print(result, report(result))
