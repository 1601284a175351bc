"""The periods that a table is cut into. Every time here is seconds since 1970."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tidegauge.config.values import seconds_in

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

HOUR, DAY, WEEK = 3600, 86400, 604800
FIRST_MONDAY = 4 * DAY
LONG_AGO = -2208988800  # 1900
_EPOCH = datetime(1970, 1, 1)


def as_datetime(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=float(seconds))


def as_instant(seconds: float) -> datetime:
    return as_datetime(seconds).replace(tzinfo=UTC)


def wall_times(instants: ArrayLike, zone: str) -> Ints:
    """What the zone's clocks show at these instants."""
    seconds = np.array(instants, np.int64, ndmin=1)
    if zone == "UTC":
        return seconds
    info = ZoneInfo(zone)
    offsets = (as_instant(s).astimezone(info).utcoffset() or timedelta() for s in seconds.tolist())
    return seconds + np.array([offset.total_seconds() for offset in offsets], np.int64)


def instants_of(walls: ArrayLike, zone: str, fold: int = 0) -> Ints:
    """When the zone's clocks show these times. `fold` picks the second of a repeated hour."""
    seconds = np.array(walls, np.int64, ndmin=1)
    if zone == "UTC":
        return seconds
    info = ZoneInfo(zone)
    moments = (as_datetime(s).replace(tzinfo=info, fold=fold) for s in seconds.tolist())
    return np.array([moment.timestamp() for moment in moments], np.int64)


def local(instant: float, zone: str) -> datetime:
    return as_datetime(wall_times(instant, zone)[0])


@dataclass(frozen=True)
class Grid:
    every: str
    zone: str
    wall_clock: bool = False
    """Rows carry no offset, so an hour that the clocks repeat is one bucket."""

    @cached_property
    def step(self) -> int:
        return seconds_in(self.every)

    def cover(self, first: float, last: float) -> Buckets:
        """The buckets from the one that holds `first` to the one that holds `last`."""
        low, high = wall_times([first, last], self.zone)
        if self.every == "month":
            ends = np.array([low, high], "datetime64[s]").astype("datetime64[M]").astype(np.int64)
            months = np.arange(ends[0] - 1, ends[1] + 3).astype("datetime64[M]")
            walls = months.astype("datetime64[s]").astype(np.int64)
        else:
            origin = FIRST_MONDAY if self.step % WEEK == 0 else 0
            margin = max(2 * self.step, 2 * HOUR)
            start = (low - margin - origin) // self.step * self.step + origin
            walls = np.arange(start, high + margin + 1, self.step)
        edges = instants_of(walls, self.zone)
        if self.step <= HOUR and not self.wall_clock:
            edges = np.append(edges, instants_of(walls, self.zone, fold=1))
        edges = np.unique(edges)
        begin, end = np.searchsorted(edges, [first, last], side="right")
        return Buckets(self, edges[begin - 1 : end + 1])

    def floor(self, instant: float) -> int:
        return int(self.cover(instant, instant).edges[0])


@dataclass(frozen=True)
class Buckets:
    grid: Grid
    edges: Ints

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, part: slice) -> Buckets:
        begin, end, _ = part.indices(len(self))
        return Buckets(self.grid, self.edges[begin : max(begin, end) + 1])

    @property
    def starts(self) -> Ints:
        return self.edges[:-1]

    @property
    def ends(self) -> Ints:
        return self.edges[1:]

    @cached_property
    def walls(self) -> NDArray[np.datetime64]:
        return wall_times(self.starts, self.grid.zone).astype("datetime64[s]")

    @property
    def exposure(self) -> Floats:
        """Each bucket's length over the usual one: days of 23 hours, short months."""
        return np.diff(self.edges) / self.grid.step

    def index(self, instant: float) -> int:
        """Of the bucket that holds the instant; the first, for an earlier one."""
        return max(0, int(np.searchsorted(self.edges, instant, side="right")) - 1)
