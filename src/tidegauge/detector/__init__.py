"""Judges series: values in; expected value, range and verdict out. No SQL, files or clock."""

from tidegauge.detector.calendar import Calendar, holiday_mask, period_mask
from tidegauge.detector.judging import judge
from tidegauge.detector.tuning import Tuning
from tidegauge.detector.verdicts import SHAPES, Verdicts

__all__ = ["SHAPES", "Calendar", "Tuning", "Verdicts", "holiday_mask", "judge", "period_mask"]
