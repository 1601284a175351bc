"""The arguments of one Elementary test, resolved as Elementary resolves them."""

import math
from collections.abc import Callable
from typing import Any

from tidegauge.dbt.folder import mapping
from tidegauge.dbt.manifest import Node
from tidegauge.errors import TidegaugeError, suggest

_UNITS = {"minute": "m", "hour": "h", "day": "d", "week": "w", "month": "mo"}
_DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30}

Fill = Callable[[Any], Any]


def table_block(table: Node) -> dict[str, Any]:
    places = (
        table.raw.get("source_meta"),
        table.config,
        table.config.get("meta"),
        table.raw.get("meta"),
    )
    return {k: v for place in places for k, v in mapping(mapping(place).get("elementary")).items()}


class Arguments:
    """Looks in the test, then the table's `elementary` block, then the project's vars."""

    def __init__(self, test: Node, table: Node, variables: dict[str, Any], fill: Fill) -> None:
        self.written = {
            k: v for k, v in mapping(test.generic.get("kwargs")).items() if k != "model"
        }
        # Tutorials put arguments under `config`, where dbt keeps them without a word.
        self._test = [self.written, mapping(test.config.get("elementary")), test.config]
        self._levels = [*self._test, table_block(table), variables]
        self._fill = fill

    def get(self, name: str, default: Any = None) -> Any:
        return self._first(self._levels, name, default)

    def own(self, name: str, default: Any = None) -> Any:
        """An argument that only the test itself can give."""
        return self._first(self._test, name, default)

    def required(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise TidegaugeError(f"it needs `{name}`.")
        return value

    def number(self, name: str, default: float | None = None) -> float | None:
        return None if (value := self.get(name, default)) is None else as_number(value, name)

    def length(self, name: str) -> str | None:
        """A `{period, count}` as a native length of time."""
        parts = self._period(name)
        return f"{parts[1]:g}{_UNITS[parts[0]]}" if parts else None

    def days(self, name: str, old_name: str) -> int | None:
        """Rounded up to whole days. The new name wins over the old from any level."""
        parts = self._period(name)
        days = parts[1] * _DAYS[parts[0]] if parts else self.number(old_name)
        return None if days is None else math.ceil(days)

    def _period(self, name: str) -> tuple[str, float] | None:
        if not (value := self.get(name)):
            return None
        if not isinstance(value, dict):
            raise TidegaugeError(f"write `{name}` like {{period: day, count: 1}}.")
        if (period := str(value.get("period", "day")).lower().removesuffix("s")) not in _UNITS:
            raise TidegaugeError(f'`{name}` has no period "{period}". {suggest(period, _UNITS)}')
        return period, as_number(value.get("count", 1), f"{name}.count")

    def _first(self, levels: list[dict[str, Any]], name: str, default: Any) -> Any:
        value = self._fill(next((v for at in levels if (v := at.get(name)) is not None), default))
        switch = value.lower() if isinstance(value, str) else None
        return {"true": True, "false": False}.get(switch or "", value)


def as_number(value: Any, name: str) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except TypeError, ValueError:
        pass
    raise TidegaugeError(f'`{name}` must be a number, not "{value}".')
