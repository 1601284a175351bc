"""Finds what broke in a table before its users do."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tidegauge.errors import CheckFailedError, TidegaugeError

if TYPE_CHECKING:
    from tidegauge.api import check
    from tidegauge.backtesting import backtest
    from tidegauge.monitoring import monitor
    from tidegauge.profiling import profile
    from tidegauge.publishing import publish
    from tidegauge.results import Finding, Incident, Run, TableResult
    from tidegauge.series import detect
    from tidegauge.transform import outliers
    from tidegauge.validation import validate

# Imported on first use, so that `import tidegauge` and `--help` load no engine.
_HOMES = {
    "check": "api",
    "backtest": "backtesting",
    "detect": "series",
    "monitor": "monitoring",
    "outliers": "transform",
    "profile": "profiling",
    "publish": "publishing",
    "validate": "validation",
    "Finding": "results",
    "Incident": "results",
    "Run": "results",
    "TableResult": "results",
}

__all__ = [
    "CheckFailedError",
    "Finding",
    "Incident",
    "Run",
    "TableResult",
    "TidegaugeError",
    "backtest",
    "check",
    "detect",
    "monitor",
    "outliers",
    "profile",
    "publish",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tidegauge' has no attribute {name!r}")
    return getattr(import_module(f"tidegauge.{_HOMES[name]}"), name)
