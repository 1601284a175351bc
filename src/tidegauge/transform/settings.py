"""What to do to which column, checked before any data is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from tidegauge.errors import TidegaugeError, suggest

Threshold = float | Sequence[float]
Columns = str | Sequence[str] | Mapping[str, Mapping[str, Any] | None]

THRESHOLDS = {"zscore": 3.0, "iqr": 1.5, "percentile": 1.0, "mad": 3.5}
ACTIONS = ("flag", "remove", "cap", "null", "replace")
LONGEST_WINDOW = 1_000_000


@dataclass(frozen=True)
class Treatment:
    """How one column is judged, and what happens to its outliers."""

    column: str
    method: str
    threshold: tuple[float, float]
    """Below and above: the two percentiles, or the same number of spreads twice."""
    window: int | None
    action: str

    def __str__(self) -> str:
        return f"{self.method} {' and '.join(f'{t:g}' for t in dict.fromkeys(self.threshold))}"


def treatment(column: str, settings: Mapping[str, Any]) -> Treatment:
    for key in settings:
        _one_of(key, ("method", "threshold", "window", "action"), "a setting of a column")
    method = _one_of(settings.get("method") or "zscore", tuple(THRESHOLDS), "a method")
    action = _one_of(settings.get("action") or "flag", ACTIONS, "an action")
    return Treatment(
        column,
        method,
        _threshold(method, settings.get("threshold")),
        _window(settings.get("window")),
        "null" if action == "replace" else action,
    )


def treatments(columns: Columns, shared: Mapping[str, Any]) -> list[Treatment]:
    """A column's own settings win over the shared ones."""
    own = columns if isinstance(columns, Mapping) else dict.fromkeys(names(columns))
    result = []
    for column, settings in own.items():
        if not isinstance(settings, Mapping | None):
            raise TidegaugeError(f'Give the settings of "{column}" like {{"method": "mad"}}.')
        merged = {**shared, **(settings or {})}
        if (shared.get("method") or "zscore") != (merged.get("method") or "zscore"):
            # A threshold means something else under another method.
            merged["threshold"] = (settings or {}).get("threshold")
        result.append(treatment(str(column), merged))
    return result


def names(value: Any) -> list[str]:
    if value is None:
        return []
    many = [value] if isinstance(value, str | int) else value
    return list(dict.fromkeys(map(str, many)))


def _one_of(value: Any, options: Sequence[str], what: str) -> str:
    if (word := str(value).lower()) not in options:
        raise TidegaugeError(f'"{value}" is not {what}. {suggest(word, options)}')
    return word


def _threshold(method: str, given: Any) -> tuple[float, float]:
    given = THRESHOLDS[method] if given is None else given
    parts = list(given) if isinstance(given, list | tuple) else [given]
    are_numbers = all(isinstance(part, Real) and not isinstance(part, bool) for part in parts)
    if method != "percentile":
        if not (are_numbers and len(parts) == 1 and 0 < parts[0] < math.inf):
            raise TidegaugeError(
                f"The threshold of {method} must be a number above 0, "
                f"such as {THRESHOLDS[method]}, not {given!r}."
            )
        return float(parts[0]), float(parts[0])
    if are_numbers and len(parts) == 1 and 0 < parts[0] < 100:
        parts = sorted([parts[0], 100 - parts[0]])
    # Quantiles such as 0.01 and 0.99 would make outliers of nearly all rows.
    if not (are_numbers and len(parts) == 2 and 0 <= parts[0] < parts[1] <= 100 and parts[1] > 1):
        raise TidegaugeError(
            "The threshold of percentile must be a lower and a higher percentile from 0 to 100, "
            f"such as 1 and 99, or one of the two alone, not {given!r}."
        )
    return float(parts[0]), float(parts[1])


def _window(given: Any) -> int | None:
    if given is None:
        return None
    if not isinstance(given, Integral) or not 2 <= int(given) <= LONGEST_WINDOW:
        raise TidegaugeError(
            f"window must be a whole number of rows from 2 to {LONGEST_WINDOW:,}, not {given!r}."
        )
    return int(given)
