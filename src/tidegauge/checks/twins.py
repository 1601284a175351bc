"""Columns that are always null together, where one alone going null is a fault.

Their shared rate may swing widely, as cancelled flights do, which hides such a fault in either.
"""

import numpy as np

from tidegauge.checks.verdicts import Judge, Line
from tidegauge.detector import Tuning

_HISTORY = 21
_MOST_COLUMNS = 200


def compare_twins(judge: Judge, null_rates: list[Line]) -> None:
    lines = [line for line in null_rates if (line.values > 0.01).any() and line.judged.any()]
    if not 2 <= len(lines) <= _MOST_COLUMNS or len(judge.rows) <= _HISTORY:
        return
    rates = np.nan_to_num([line.values for line in lines])
    for line, own in zip(lines, rates, strict=True):
        gaps = own - rates
        # The second largest, so that one earlier fault does not part two columns.
        apart = np.sort(np.abs(gaps[:, :-1]), axis=1)[:, -2]
        apart[lines.index(line)] = np.inf
        swing = np.sort(own[:-1])[-2] - np.median(own)
        if apart.min() > swing / 4 or Tuning.of(line.monitor.judging) != Tuning():
            continue
        gap, usual = gaps[apart.argmin()], rates[apart.argmin()]
        least = np.maximum(max(3 * apart.min(), 0.035), 7 / np.maximum(line.rows, 1))
        parted = (
            line.judged
            & ~line.anomaly
            & ~judge.in_event
            & (gap > least)
            & (own > line.expected + least)
        )
        parted &= ~judge.trusted(line) & (np.arange(len(own)) >= _HISTORY)
        line.anomaly |= parted
        line.upper[parted] = np.maximum(usual, line.expected)[parted] + least[parted]
