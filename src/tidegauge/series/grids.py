"""Lays series out side by side, so that those with the same rhythm are judged in one call."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from tidegauge.detector.calendar import DAY, HOUR, MONTH, WEEK, Times
from tidegauge.detector.verdicts import Indices

_SECOND = 10**6
_ROUND_STEPS = np.array([60, 300, 600, 900, 1800, HOUR, 6 * HOUR, 12 * HOUR, DAY, WEEK, MONTH])
_CELLS_AT_ONCE = 1 << 19
_SPARSEST = 20
"""A series that fills less than one bucket in so many is not worth a grid with gaps."""
_NO_RHYTHM = 45 * DAY
"""A step that no season or holiday applies to."""


@dataclass(frozen=True)
class Grid:
    """Some series, a row each, and where in it their points go."""

    starts: Times
    step: int
    series: Indices
    points: Indices
    row: Indices
    column: Indices


def grids(series: Indices, times: pl.Series, *, real: bool) -> Iterator[Grid]:
    """`series` numbers each point's series; the points are sorted by it, then by time."""
    firsts = np.flatnonzero(np.append(True, series[1:] != series[:-1]))
    lengths = np.diff(firsts, append=len(series))
    instants = times.to_physical().to_numpy()
    wall = times.dt.replace_time_zone(None).to_physical().to_numpy()
    if real:
        steps = _steps(instants, firsts, lengths)
        stride = steps * _SECOND
        # Hours are equal in elapsed time, days and months on the wall clock.
        ticks = np.where(np.repeat(steps >= DAY, lengths), wall, instants)
        if (monthly := steps == MONTH).any():
            months = wall.view("datetime64[us]").astype("datetime64[M]").astype(np.int64)
            ticks = np.where(np.repeat(monthly, lengths), months, ticks)
            stride = np.where(monthly, 1, stride)
    else:
        steps, stride, ticks = np.full(len(firsts), _NO_RHYTHM), np.ones_like(firsts), instants

    slot, phase = np.divmod(ticks, np.repeat(stride, lengths))
    off_grid = np.append(False, (phase[1:] != phase[:-1]) | (slot[1:] == slot[:-1]))
    off_grid[firsts] = False
    span = slot[firsts + lengths - 1] - slot[firsts] + 1
    regular = ~np.logical_or.reduceat(off_grid, firsts) & (span <= _SPARSEST * lengths)

    # Series share a grid if they are about as long and begin about together.
    size = 2 ** np.ceil(np.log2(np.maximum(span, 1))).astype(np.int64)
    alone = np.where(regular, -1, np.arange(len(firsts)))
    keys = np.column_stack([alone, steps, phase[firsts], size, slot[firsts] // size])
    phases = phase[firsts]
    del phase, ticks, off_grid  # each is as long as the frame
    for members in _groups(keys, size):
        one, counts = members[0], lengths[members]
        step, row = int(steps[one]), np.repeat(np.arange(len(members)), counts)
        points = np.arange(len(row)) + (firsts[members] - np.cumsum(counts) + counts)[row]
        if not regular[one] or not real:
            column = np.arange(len(row)) if not regular[one] else slot[points] - slot[points].min()
            fake = np.arange(column.max() + 1) * step
            starts = (wall[points] // _SECOND if real else fake).astype("datetime64[s]")
        else:
            slots = np.arange(slot[points].min(), slot[points].max() + 1)
            column = slot[points] - slots[0]
            starts = _starts(slots * stride[one] + phases[one], step, times.dtype)
        yield Grid(starts, step, series[firsts[members]], points, row, column)


def _groups(keys: Indices, size: Indices) -> Iterator[Indices]:
    """The series with equal keys, a bounded number of points at a time."""
    groups = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(groups, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        most = max(_CELLS_AT_ONCE // int(size[members[0]]), 1)
        yield from np.split(members, range(most, len(members), most))


def _steps(instants: Indices, firsts: Indices, lengths: Indices) -> Indices:
    """Each series' usual gap in seconds, or the round length that it is close to."""
    gaps = np.diff(instants)
    usual = np.full(len(firsts), float(DAY))
    for number, (first, length) in enumerate(zip(firsts.tolist(), lengths.tolist(), strict=True)):
        if length > 1:
            # Below the median, since gaps in a series only ever make the distances longer.
            rank = (length - 2) // 3
            usual[number] = np.partition(gaps[first : first + length - 1], rank)[rank] / _SECOND
    near = np.abs(usual[:, None] / _ROUND_STEPS - 1) < 0.1
    rounded = np.where(near.any(axis=1), _ROUND_STEPS[near.argmax(axis=1)], np.rint(usual))
    return np.asarray(np.maximum(rounded, 1), np.intp)


def _starts(ticks: Indices, step: int, dtype: pl.DataType) -> Times:
    if step == MONTH:
        return ticks.astype("datetime64[M]").astype("datetime64[s]")
    if step < DAY:
        ticks = pl.Series(ticks).cast(dtype).dt.replace_time_zone(None).to_physical().to_numpy()
    return (ticks // _SECOND).astype("datetime64[s]")
