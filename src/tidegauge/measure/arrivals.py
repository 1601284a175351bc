"""When a table's rows came: its newest row, the hours that had rows, and its natural bucket."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sqlglot import exp

from tidegauge.engines.sql import template
from tidegauge.measure.buckets import (
    DAY,
    HOUR,
    LONG_AGO,
    Floats,
    Grid,
    Ints,
    instants_of,
    wall_times,
)
from tidegauge.measure.memory import repeated_lateness
from tidegauge.measure.rows import Inputs, Rows

_COARSE_REACH = 31 * 31 * DAY
_OVERLAP = 3 * DAY
_LEEWAY = 1.1
_LATER, _FUTURE = 10**9, 10**9 + 1
_HOUR = (
    f"CASE WHEN :s > :horizon THEN {_FUTURE} WHEN :s > :as_of THEN {_LATER} "
    f"ELSE FLOOR((:s + :shift) / {HOUR}) END"
)


@dataclass
class Arrivals:
    zone: str
    hours: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Wall-clock hours since 1970 that have rows."""
    counts: Floats = field(default_factory=lambda: np.empty(0))
    """Their rows; 0 where an hour is only remembered."""
    newest: float | None = None
    dates: bool = False
    """Every time is a midnight, and so covers its day."""
    untimed: int = 0
    unreadable: int = 0
    future: int = 0
    later: int = 0
    """Rows after `as_of` that are not in the future."""
    lag: float = 0
    """How far behind their times rows have repeatedly been seen to land."""
    bucket: str | None = None
    """The first `every` that was found, which is kept so that history goes on."""

    @property
    def is_whole(self) -> bool:
        """Whether time alone can bring no more rows into view."""
        return self.newest is not None and not self.later and not self.future

    @property
    def every(self) -> str | None:
        """None while there are too few days to tell."""
        days = np.unique(self.hours // 24)
        if len(days) < 4:
            return None
        gap = np.median(np.diff(days))
        return "month" if gap >= 27 else "week" if gap >= 6 else "day"

    def end_of_data(self, grid: Grid) -> float | None:
        """The newest row's time, or its bucket's end where hardly any rows usually follow."""
        if self.newest is None:
            return None
        start, end = grid.cover(self.newest, self.newest).edges
        if self.dates and (grid.step <= DAY or grid.every == self.every):
            return float(end)
        reached = self.newest + DAY * self.dates
        low, now, high = wall_times([start, reached, end], self.zone) / HOUR
        # Each hour weighs as its like does on all days, or in all weeks for longer buckets.
        cycle = 24 if grid.step <= DAY else 168
        usual = np.bincount(self.hours % cycle, self.counts, cycle)
        hours = np.arange(int(low), int(np.ceil(high)))
        weights = usual[hours % cycle]
        ahead = weights @ np.clip(np.minimum(hours + 1, high) - np.maximum(hours, now), 0, 1)
        whole = weights @ (np.minimum(hours + 1, high) - np.maximum(hours, low))
        rows = self.counts[self.hours >= int(low)].sum() * min(1, grid.step / HOUR)
        batch = self.newest % HOUR == 0 and usual[(int(now) + 1) % cycle] == 0
        ahead -= batch * usual[int(now) % cycle]
        return float(end) if ahead <= whole * max(0.05, min(0.25, 5 / max(rows, 1))) else reached


def find_arrivals(source: Rows, as_of: float, reach: float, kept: dict[str, Any]) -> Arrivals:
    """Reads `reach` back from the newest row once, and then only a few days. Updates `kept`."""
    known = kept.get("newest")
    source.partition_lag = kept.get("partition_lag", 366 * DAY)
    since = min(known, as_of) - _OVERLAP if known else as_of - reach - 2 * DAY
    version = source.table.version
    if version and kept.get("version") == version and source.preview is None:
        hours, counts = np.array(kept["recent"])
        found = Arrivals(kept["zone"], hours.astype(np.int64), counts, known, kept["dates"])
        found.untimed, found.unreadable = kept["untimed"]
    else:
        found = _query(source, since, as_of)
    if source.preview is not None:
        found.newest = as_of
        return found
    if found.newest is None or (not known and found.newest < as_of - 2 * DAY):
        newest = found.newest or _newest_ever(source, as_of)
        found = _query(source, newest - reach, as_of) if newest is not None else found
    if not known and found.newest is not None and found.every != "day":
        found = _query(source, found.newest - max(reach, _COARSE_REACH), as_of)
    if known and found.newest is not None:
        _recall(found, kept)
    found.bucket = kept["every"] = kept.get("every") or found.every
    if source.partition:
        source.partition_lag = max(source.partition_lag, kept.get("partition_lag", 0))
        kept["partition_lag"] = source.partition_lag
    if found.newest is not None:
        first = int(max(found.hours[0], found.hours[-1] - _COARSE_REACH // HOUR))
        active = np.bincount(found.hours[found.hours >= first] - first) > 0
        kept |= {"first": first, "hours": np.packbits(active).tobytes().hex(), "dates": found.dates}
        kept["recent"] = [found.hours[-96:].tolist(), found.counts[-96:].tolist()]
    kept |= {"newest": found.newest, "as_of": as_of, "zone": found.zone}
    kept |= {
        "untimed": [found.untimed, found.unreadable],
        "version": version if found.is_whole else None,
    }
    return found


def _recall(found: Arrivals, kept: dict[str, Any]) -> None:
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(kept["hours"]), np.uint8))
    remembered = np.flatnonzero(bits) + kept["first"]
    found.lag = _learn_lag(found, int(remembered[-1]), kept)
    found.dates &= kept["dates"]
    hours = np.union1d(remembered[remembered <= found.hours[-1]], found.hours)
    counts = np.zeros(len(hours))
    counts[np.searchsorted(hours, found.hours)] = found.counts
    found.hours, found.counts = hours, counts


def _learn_lag(found: Arrivals, last_hour: int, kept: dict[str, Any]) -> float:
    """How late the rows that are due next may be. One outage with a backfill teaches nothing."""
    # By the wall-clock time from which rows were missing at one run, and there at the next.
    lateness: dict[str, float] = kept.setdefault("lateness", {})
    if (gained := found.hours[found.hours > last_hour]).size:
        first = float(instants_of(gained[0] * HOUR, found.zone)[0])
        if is_late := (lag := kept["as_of"] - first) > (DAY if found.dates else HOUR):
            # A backfill in stages counts once a day.
            since = (last_hour + 1) * HOUR
            since -= since % DAY if first <= kept.get("late_at", 0) else 0
            lateness[str(since)] = max(lag, lateness.get(str(since), 0))
            kept["late_at"] = kept["as_of"]
        kept["whole_days"] = is_late and last_hour % 24 == 23 == int(gained[-1]) % 24
    today = (int(found.hours[-1]) + 1) // 24
    for old in sorted(lateness, key=int)[:-1]:
        if int(old) // DAY < today - 14:
            del lateness[old]

    def on(day: int) -> float:
        return max((lag for since, lag in lateness.items() if int(since) // DAY == day), default=0)

    return _LEEWAY * max(
        repeated_lateness(dict(lateness), (today - 7) * DAY),
        # Such as Friday's rows, where nothing is loaded at weekends.
        min(on(today - 7), on(today - 14)),
        # Rows that twice stop at midnight were loaded in batches; an outage starts at any hour.
        min(lateness.values(), default=0) if kept.get("whole_days") else 0,
    )


def _query(source: Rows, since: float, as_of: float) -> Arrivals:
    assert source.time
    column, inputs = source.time, Inputs(source.engine)
    now, horizon = column.own([as_of, max(as_of, time.time()) + DAY]).tolist()
    shift = 0 if column.wall_clock else int(wall_times(as_of, column.zone)[0] - now) % HOUR
    hour = template(_HOUR, s=column.seconds, as_of=now + 0.999999, horizon=horizon, shift=shift)
    inputs.add(hour, "tg_hour")
    inputs.add(column.seconds, "tg_time")
    inputs.add(column.column.sql, "tg_given")
    inputs.add(source.partition.seconds if source.partition else exp.convert(0), "tg_part")
    unknown = column.seconds if "text" in column.form else column.column.sql
    recent = template(":recent OR :t IS NULL", recent=column.since(since), t=unknown)
    inner = source.select(inputs.items, recent, source.pruned(since))
    lag = "MAX(tg_time - tg_part)" if source.partition else "0"
    items = f"tg_hour, COUNT(*) AS n, COUNT(tg_given) AS given, MAX(tg_time) AS t, {lag} AS lag_s"
    query = source.nested(inner, [exp.Var(this=items)]).group_by("tg_hour", copy=False)
    table = np.array(source.query(query), float).reshape(-1, 5)

    found = Arrivals(column.zone)
    slots, rows, given, lasts, lags = table.T
    found.unreadable = int(given[np.isnan(slots)].sum())
    found.untimed = int(rows[np.isnan(slots)].sum()) - found.unreadable
    found.later, found.future = int(rows[slots == _LATER].sum()), int(rows[slots == _FUTURE].sum())
    if (real := slots < _LATER).any():
        walls = wall_times(lasts[real], "UTC" if column.wall_clock else column.zone)
        found.hours, places = np.unique(walls // HOUR, return_inverse=True)
        found.counts = np.bincount(places, rows[real]).astype(float)
        found.newest = min(as_of, float(column.instants(lasts[real].max())[0]))
        found.dates = not (walls % DAY).any() and (column.form == "date" or rows[real].sum() > 1)
        source.partition_lag = max(0, float(np.nan_to_num(lags[real]).max())) + 2 * DAY
    return found


def _newest_ever(source: Rows, as_of: float) -> float | None:
    assert source.time
    query = source.select(
        [template("MAX(:s)", s=source.time.seconds)],
        source.time.since(LONG_AGO),
        source.time.before(int(as_of) + 1),
        source.pruned(LONG_AGO),
    )
    ((newest,),) = source.query(query)
    return None if newest is None else float(source.time.instants(float(newest))[0])
