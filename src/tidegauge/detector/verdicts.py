"""What the detector returns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Signs = NDArray[np.int8]
Indices = NDArray[np.intp]

SHAPES = ("spike", "drop", "level shift", "drift")
SPIKE, DROP, SHIFT, DRIFT = range(len(SHAPES))


class Verdicts(NamedTuple):
    """Each field has a row for each series and a column for each bucket. NaN is unknown."""

    expected: Floats
    lower: Floats
    upper: Floats
    score: Floats
    """The signed distance from `expected`, in deviations."""
    judged: Mask
    """False where the value is unknown or excluded, or has too little history."""
    anomaly: Mask
    shape: NDArray[np.int8]
    """An index into SHAPES; it has a meaning only at an anomaly."""
    displaced: Signs
    """+1 or -1 while the series sits at a level that it was adapted to after a shift."""


class Estimate(NamedTuple):
    """What a method makes of the series, before the controls that all methods share."""

    expected: Floats
    lower: Floats
    upper: Floats
    score: Floats
    judged: Mask
    drifting: Mask
    displaced: Signs


def paired(one: Sequence[Any], other: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """Field by field. Their arrays have no common type for `zip` to give."""
    return zip(one, other, strict=True)
