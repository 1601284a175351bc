"""History, incidents, feedback and the outbox, in SQLite or PostgreSQL."""

from tidegauge.store.database import Store, StoreError

__all__ = ["Store", "StoreError"]
