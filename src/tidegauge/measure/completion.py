"""Which buckets are complete, and so may be judged."""

import numpy as np

from tidegauge.measure.buckets import DAY, HOUR, Buckets, Floats
from tidegauge.measure.collect import FIRST_ARRIVAL, LAST_ARRIVAL
from tidegauge.measure.memory import ROWS, Values, WatchState, repeated_lateness
from tidegauge.measure.watch import Watch

_RECENT = 28


def note_late_rows(
    state: WatchState, buckets: Buckets, old: Floats, new: Floats, now: float
) -> None:
    """Remembers the oldest recent bucket that gained rows after it had ended."""
    if state.measured_at is None:
        return
    ages = state.measured_at - buckets.ends
    recent = (ages >= 0) & (ages < max(7 * buckets.grid.step, 2 * DAY))
    late = np.flatnonzero(recent & (new - old > np.maximum(0.05 * new, 5)))
    if late.size and now > state.measured_at:
        # The rows landed some time between the two runs.
        lag = ages[late[0]] + min(now - state.measured_at, buckets.grid.step) / 2
        start = str(buckets.starts[late[0]])
        state.lateness[start] = max(float(lag), state.lateness.get(start, 0))


def complete_buckets(
    watch: Watch, state: WatchState, buckets: Buckets, values: Values, as_of: float
) -> tuple[int, float]:
    """How many buckets are complete, and the delay that was allowed for."""
    if watch.source.time is None:
        return len(buckets), 0
    step = buckets.grid.step
    delay = repeated_lateness(state.lateness, as_of - max(14 * DAY, 14 * step))
    landed = np.zeros(len(buckets), bool)
    if FIRST_ARRIVAL in values:
        rows, clock = values[ROWS], watch.loaded_at or watch.source.time
        past = np.flatnonzero((buckets.ends <= as_of) & np.isfinite(values[FIRST_ARRIVAL]))[
            -_RECENT:
        ]
        first, last = values[FIRST_ARRIVAL], values[LAST_ARRIVAL]
        span = np.quantile((last - first)[past], 0.9) if len(past) >= 5 else np.inf
        if span <= min(step / 10, 3 * HOUR) and np.median(rows[past]) >= 10:
            starts, now = clock.own(buckets.starts), clock.own(as_of)[0]
            offsets = (last - starts)[past]
            landed = now >= np.maximum(first + span, starts + np.median(offsets))
            # A load time long after a bucket's end is a rebuild's, and says nothing of delay.
            if 0 < (lag := np.quantile(offsets, 0.9) - step) < 3 * step:
                delay = max(delay, lag + min(2 * HOUR, step / 4))
    if watch.settings.delay is not None:
        delay = watch.settings.delay.total_seconds()
        landed &= watch.loaded_at is not None or not delay
    waits = np.full(len(buckets), float(delay))
    if watch.settings.delay is None and watch.arrivals and watch.arrivals.newest is not None:
        # A bucket with no rows yet is not empty while its load is usually still to come.
        waits[buckets.starts > watch.arrivals.newest] = max(delay, watch.arrivals.lag)
    count = int((buckets.ends + waits <= as_of).sum())
    while count < len(buckets) and landed[count]:
        count += 1
    return count, float(delay)
