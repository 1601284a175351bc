"""A watch with its series, as checks receive it."""

from dataclasses import dataclass, field

from tidegauge.measure.buckets import Buckets
from tidegauge.measure.changes import Rewrite
from tidegauge.measure.collect import Collected, Collector
from tidegauge.measure.memory import Values, WatchState
from tidegauge.measure.watch import Watch


@dataclass
class Measured:
    watch: Watch
    state: WatchState
    collector: Collector
    collected: Collected
    buckets: Buckets
    values: Values
    stored: Values
    begin: int
    """The first bucket that this run measured."""
    seen: int
    """How many buckets earlier runs judged."""
    complete: int = 0
    span: slice = field(default_factory=lambda: slice(0, 0))
    """The buckets that are judged."""
    delay: float = 0
    first_run: bool = False
    rewrites: list[Rewrite] = field(default_factory=list)
