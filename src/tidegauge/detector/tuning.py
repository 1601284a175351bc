"""The detector's controls."""

from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Self


@dataclass(frozen=True)
class Tuning:
    """The fields are described in `config.detection.Detection`. Equal tunings can share a call."""

    method: str = "auto"
    sensitivity: str = "medium"
    threshold: float | None = None
    range_scale: float = 1
    window: int | None = None
    season: str | None = None
    direction: str = "both"
    min_change: float | None = None
    max_drop: float | None = None
    max_rise: float | None = None
    consecutive: int = 1
    min_history: int = 7
    training: timedelta | None = None

    @classmethod
    def of(cls, settings: object) -> Self:
        names = [field.name for field in fields(cls) if hasattr(settings, field.name)]
        return cls(**{name: getattr(settings, name) for name in names})

    @property
    def leniency(self) -> float:
        """What the sensitivity multiplies the width of the range by."""
        return {"low": 1.5, "medium": 1.0, "high": 0.7}[self.sensitivity]

    @property
    def allowance(self) -> tuple[float, float]:
        """The fall and the rise, as shares of the expected value, that are never flagged."""
        if self.method == "change":  # there they are the limits themselves
            return 0, 0
        least = self.min_change or 0
        return max(least, self.max_drop or 0), max(least, self.max_rise or 0)
