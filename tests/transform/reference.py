"""The methods, written plainly and slowly, in exact arithmetic where that matters."""

import math
import statistics

import numpy as np


def is_finite(value):
    return value is not None and math.isfinite(value)


def stand_in(values, median):
    distances = [abs(value - median) for value in values]
    others = sum(distance > 0 for distance in distances)
    count = others if others >= max(10, len(values) / 100) else len(values)
    return math.fsum(distances) / count * math.sqrt(math.pi / 2)


def bounds(sample, method, threshold):
    values = [value for value in sample if is_finite(value)]
    if len(values) < 2:
        return None, None
    if method == "percentile":
        return tuple(np.percentile(values, [threshold, 100 - threshold]))
    low = high = statistics.median(values)
    if method == "zscore":
        low = high = statistics.mean(values)
        spread = statistics.stdev(values)
    elif method == "mad":
        spread = statistics.median(abs(value - low) for value in values) / 0.6745
        spread = spread or stand_in(values, low)
    else:
        low, high = np.percentile(values, [25, 75])
        if low == high:
            half = 0.6745 * stand_in(values, low)
            low, high = low - half, high + half
        spread = high - low
    return low - threshold * spread, high + threshold * spread


def bounds_of_rows(values, method, threshold, window=None, groups=None, order=None):
    members = {}
    for row in sorted(range(len(values)), key=lambda row: order[row] if order else row):
        members.setdefault(groups[row] if groups else None, []).append(row)
    result = [(None, None)] * len(values)
    for rows in members.values():
        sample = [values[row] for row in rows]
        shared = None if window else bounds(sample, method, threshold)
        for place, row in enumerate(rows):
            if shared or place >= window:
                result[row] = shared or bounds(sample[place - window : place], method, threshold)
    return result


def is_outlier(value, lower, upper):
    if not is_finite(value):
        return value is not None and math.isinf(value)
    return lower is not None and not lower <= value <= upper
