"""`tidegauge.detect`: judges ready-made series."""

from tidegauge.series.api import Detected, detect, judge_frame

__all__ = ["Detected", "detect", "judge_frame"]
