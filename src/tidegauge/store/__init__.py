"""History, incidents, feedback and the outbox, in SQLite, PostgreSQL or a bucket."""

from tidegauge.store.backend import StoreError
from tidegauge.store.database import Store

__all__ = ["Store", "StoreError"]
