"""Which destinations hear of a problem."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from tidegauge.alerts.channels import open_channel
from tidegauge.alerts.channels.base import Channel
from tidegauge.alerts.problems import Problem
from tidegauge.config.alerts import Route, Selection
from tidegauge.config.project import matches
from tidegauge.errors import TidegaugeError
from tidegauge.results import SEVERITIES


@dataclass
class Destination:
    """One place that messages go to. Routes that share it never tell it twice."""

    channel: Channel
    routes: list[Route]
    name: str

    @property
    def key(self) -> str:
        address = f"{self.routes[0].channel[0]} {self.channel.address}"
        return hashlib.sha256(address.encode()).hexdigest()[:32]

    @property
    def by_table(self) -> bool:
        return any(route.group_by == "table" for route in self.routes)

    @property
    def summary_from(self) -> int:
        given = [n for route in self.routes if (n := route.group_alerts_threshold)]
        wanted = min(given, default=self.channel.summary_from)
        return max(2, min(wanted, self.channel.most_messages or wanted))


@dataclass
class Router:
    only: list[list[Selection]] = field(default_factory=list)
    """For every route: a problem must meet one selection of each list."""
    never: list[Selection] = field(default_factory=list)
    destinations: dict[str, Destination] = field(default_factory=dict)
    _routes: list[tuple[Route, Destination]] = field(default_factory=list)
    _claimed: set[str] = field(default_factory=set)

    def add(self, route: Route) -> None:
        """Refuses faulty settings, and calls no service."""
        kind, settings = route.channel
        channel = open_channel(kind, settings)
        if channel.style == "ticket" and (route.digest or route.notify_success):
            raise TidegaugeError(
                f"alerts: {kind} would open a ticket for each digest or notice of success. "
                "Send those to a chat, email or webhook route."
            )
        self._routes.append((route, self._destination(channel, route)))

    def claim(self, channels: Collection[str]) -> None:
        """Takes the names that tables give as their `channel`, and adds those destinations."""
        self._claimed |= set(map(_bare, channels))
        for name in channels:
            list(self._own(name))

    def knows(self, channel: str) -> bool:
        return any(self._own(channel))

    @property
    def has_digest(self) -> bool:
        return any(route.digest for route, _ in self._routes)

    def route(self, problem: Problem) -> list[tuple[Route, Destination]]:
        """A table's own channel takes the place of the other routes to the same service."""
        if problem.incident and (problem.incident.historical or problem.incident.caused_by):
            return []
        wanted = all(any(_meets(one, problem) for one in either) for either in self.only)
        if not (wanted or problem.whole_run) or any(_meets(one, problem) for one in self.never):
            return []
        own = list(self._own(problem.ownership.channel)) if problem.ownership.channel else []
        replaced = {route.channel[0] for route, _ in own}
        others = [
            (route, destination)
            for route, destination in self._routes
            if route.channel[0] not in replaced
            and (problem.whole_run or (self._general(route) and covers(route, problem)))
        ]
        return [pair for pair in own + others if _wants(pair[0], problem)]

    def _general(self, route: Route) -> bool:
        """A route that tables name is theirs alone, unless it picks tables itself."""
        picks = route.tables or route.tags or route.owners
        return bool(picks) or _bare(route.name or "") not in self._claimed

    def _own(self, name: str) -> Iterator[tuple[Route, Destination]]:
        if named := [pair for pair in self._routes if _bare(pair[0].name or "") == _bare(name)]:
            yield from named
            return
        for route, destination in self._routes:
            if not route.digest and (channel := destination.channel.redirected(name)):
                yield route, self._destination(channel, route, named=False)

    def _destination(self, channel: Channel, route: Route, named: bool = True) -> Destination:
        name = (named and route.name) or f"{route.channel[0]} {channel.place}".strip()
        if any(other.name == name for other in self.destinations.values()):
            name += f" (route {len(self._routes) + 1})"
        new = Destination(channel, [route], name)
        destination = self.destinations.setdefault(new.key, new)
        if route not in destination.routes:
            destination.routes.append(route)
        return destination


def covers(route: Route, problem: Problem) -> bool:
    return all(_about_table(route, problem))


def _meets(selection: Selection, problem: Problem) -> bool:
    return all(_about_table(selection, problem)) and all(_about_fault(selection, problem))


def _wants(route: Route, problem: Problem) -> bool:
    return (
        SEVERITIES.index(problem.severity) >= SEVERITIES.index(route.min_severity)
        and all(_about_fault(route, problem))
        and not any(_about_table(route.exclude, problem))
        and not any(_about_fault(route.exclude, problem))
    )


def _about_table(selection: Selection, problem: Problem) -> Iterator[bool]:
    if selection.tables:
        yield any(matches(problem.table.name, pattern) for pattern in selection.tables)
    ownership = problem.ownership
    for wanted, names in ((selection.tags, ownership.tags), (selection.owners, ownership.owners)):
        if wanted:
            yield not set(map(_bare, wanted)).isdisjoint(map(_bare, names))


def _about_fault(selection: Selection, problem: Problem) -> Iterator[bool]:
    if selection.kinds:
        yield not problem.kinds.isdisjoint(selection.kinds)
    if selection.severities:
        yield problem.severity in selection.severities


def _bare(name: str) -> str:
    return name.strip().lstrip("@#").casefold()
