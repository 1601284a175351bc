"""Runs `monitor` on each table when its `schedule` says so."""

from tidegauge.scheduling.scheduler import Scheduler, Status, TableStatus
from tidegauge.scheduling.times import Schedule, parse_schedule

__all__ = ["Schedule", "Scheduler", "Status", "TableStatus", "parse_schedule"]
