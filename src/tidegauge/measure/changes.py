"""Compares buckets that were measured again with what was stored for them."""

from dataclasses import dataclass

import numpy as np

from tidegauge.measure.buckets import Floats, Mask
from tidegauge.measure.memory import ROWS, Values
from tidegauge.measure.metrics import METRICS, rank
from tidegauge.results import SeriesKey, Unit

_TELLING = {
    *("null_rate", "zero_rate", "negative_rate", "blank_rate", "placeholder_rate"),
    *("nonfinite_rate", "duplicate_rate", "value_share", "mean", "mean_length"),
}
_FEWEST_BUCKETS = 5


@dataclass
class Rewrite:
    """A series that changed in most of its old buckets at once."""

    key: SeriesKey
    buckets: int
    before: float
    after: float


def unit_of(key: SeriesKey) -> Unit:
    return METRICS[key.metric].unit if key.metric in METRICS else "count"


def is_telling(key: SeriesKey) -> bool:
    return key == ROWS or key.metric in _TELLING


def moved(key: SeriesKey, old: Floats, new: Floats, rows: Floats) -> Mask:
    """Where the two differ by more than late rows or sampling would explain."""
    difference = np.abs(new - old)
    with np.errstate(all="ignore"):
        if unit_of(key) == "rate":
            middle = (old + new) / 2
            noise = 3 * np.sqrt(middle * (1 - middle) / rows)
            return np.asarray(difference > np.maximum(0.05, noise))
        if key == ROWS:
            return difference > np.maximum(0.15 * old, 2)
        spread = np.nanstd(old) if np.isfinite(old).any() else 0
        return np.greater(difference, np.maximum(0.15 * np.abs(old), 2 * spread))


def rewrites(
    old: Values, new: Values, compared: Mask, fewest: int = _FEWEST_BUCKETS
) -> list[Rewrite]:
    """The leading one for each column; if the row counts changed, those alone."""
    found: dict[str | None, Rewrite] = {}
    compared = compared & (old[ROWS] > 0)
    for key in sorted(
        filter(is_telling, old.keys() & new.keys()), key=lambda k: (rank(k.metric), str(k))
    ):
        if key.column not in found and not np.array_equal(old[key][compared], new[key][compared]):
            changed = compared & moved(key, old[key], new[key], old[ROWS])
            if changed.sum() >= max(fewest, compared.sum() / 2):
                before, after = (float(np.median(values[key][changed])) for values in (old, new))
                found[key.column] = Rewrite(key, int(changed.sum()), before, after)
    return [found[None]] if None in found and found[None].key == ROWS else list(found.values())
