"""Finds outlying values in numeric columns, and flags, removes, caps or blanks them."""

from typing import TYPE_CHECKING, Any

from tidegauge.transform.api import Split, learn, outliers, split, summarize
from tidegauge.transform.bounds import Bounds
from tidegauge.transform.summary import Summary

if TYPE_CHECKING:
    from tidegauge.transform.tables import clean_table

__all__ = ["Bounds", "Split", "Summary", "clean_table", "learn", "outliers", "split", "summarize"]


def __getattr__(name: str) -> Any:
    """Work on frames needs no file reader or engine, so those are imported on first use."""
    if name != "clean_table":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tidegauge.transform.tables import clean_table

    return clean_table
