"""The one reader of users' files, as people save them."""

from tidegauge.files.cells import Dialect
from tidegauge.files.scans import Scan, read_frame, scan

__all__ = ["Dialect", "Scan", "read_frame", "scan"]
