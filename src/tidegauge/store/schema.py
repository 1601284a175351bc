"""The store's tables. A change needs a revision: see migrations/__main__.py."""

from datetime import UTC, datetime
from typing import Any

import orjson
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)


class Instant(TypeDecorator[datetime]):
    """A time with a zone, kept in UTC."""

    impl, cache_ok = DateTime, True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Json(TypeDecorator[Any]):
    """JSON as text. It takes dataclasses and arrays, and writes NaN as null."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return orjson.loads(value or "null")


class Words(TypeDecorator[str]):
    """Text that may come from data. PostgreSQL holds no NUL."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\\x00")


metadata = MetaData()

tables = Table(
    "tables",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("environment", Text, nullable=False),
    Column("source", Text, nullable=False),
    # The way from a local store to a local source.
    Column("place", Text),
    Column("name", Words, nullable=False),
    Column("status", Text, nullable=False),
    Column("score", Double),
    Column("error", Words),
    Column("as_of", Instant, nullable=False),
    Column("checked_at", Instant, nullable=False),
    Column("time", Words),
    Column("every", Text),
    Column("timezone", Text, nullable=False),
    # Wall-clock time in the table's zone, as is every DateTime.
    Column("newest_row", DateTime),
    Column("retired", Boolean, nullable=False),
    Column("put_off", Boolean, nullable=False),
    Column("ownership", Json, nullable=False),
    Column("upstream", Json, nullable=False),
    UniqueConstraint("environment", "source", "name"),
    sqlite_autoincrement=True,
)

# The tables that each config file selected at its last run of all of them.
rosters = Table(
    "rosters",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("environment", Text, nullable=False),
    Column("config", Text, nullable=False),
    Column("run_at", Instant, nullable=False),
    Column("table_ids", Json, nullable=False),
)

# Apart from `tables`, so that listing a thousand tables reads little.
details = Table(
    "details",
    metadata,
    Column("table_id", ForeignKey("tables.id"), primary_key=True),
    Column("state", Json, nullable=False),
    Column("result", Json, nullable=False),
)

watches = Table(
    "watches",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("table_id", ForeignKey("tables.id"), nullable=False),
    Column("active", Boolean, nullable=False),
    Column("time", Words),
    Column("every", Text, nullable=False),
    Column("timezone", Text, nullable=False),
    Column("filter", Words),
    Column("judged_until", BigInteger),
    # [column, metric, segment's column, segment's value, title, unit]; it only ever grows.
    Column("series", Json, nullable=False),
    Column("state", Json, nullable=False),
    UniqueConstraint("table_id", "digest"),
)

buckets = Table(
    "buckets",
    metadata,
    Column("watch_id", ForeignKey("watches.id"), primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("bucket", DateTime, nullable=False),
    # A number for each of the watch's series, so a new metric needs no migration.
    Column("metrics", Json, nullable=False),
    # Deflated little-endian float32 rows: expected, lower, upper, anomalous.
    Column("bands", LargeBinary),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("environment", Text, nullable=False),
    Column("as_of", Instant, nullable=False),
    Column("started_at", Instant, nullable=False),
    Column("finished_at", Instant),
    # When `monitor` had queued the run's alerts. A plain check leaves it NULL.
    Column("monitored_at", Instant),
    Column("status", Text),
    sqlite_autoincrement=True,
)

results = Table(
    "results",
    metadata,
    Column("table_id", ForeignKey("tables.id"), primary_key=True),
    Column("run_id", ForeignKey("runs.id"), primary_key=True, index=True),
    Column("as_of", Instant, nullable=False),
    Column("status", Text, nullable=False),
    Column("score", Double),
    Column("bucket", DateTime),
    Column("rows", BigInteger),
    Column("findings", Integer, nullable=False),
    Column("error", Words),
)

schemas = Table(
    "schemas",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("table_id", ForeignKey("tables.id"), nullable=False, index=True),
    Column("as_of", Instant, nullable=False),
    # Names and types. A row is added whenever they change.
    Column("columns", Json, nullable=False),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("table_id", ForeignKey("tables.id"), nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("title", Words, nullable=False),
    Column("severity", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("since", DateTime),
    Column("bucket", DateTime),
    Column("opened_at", Instant, nullable=False),
    Column("resolved_at", Instant),
    Column("resolution", Text),
    Column("historical", Boolean, nullable=False),
    Column("caused_by", Integer),
    # The runs that have found it open.
    Column("runs", Integer, nullable=False),
    # Only people set these two.
    Column("acknowledged_at", Instant),
    Column("muted_until", Instant),
    Column("segments", Json, nullable=False),
    Column("downstream", Json, nullable=False),
    Column("owners", Json, nullable=False),
    Column("findings", Json, nullable=False),
    Index("ix_incidents_table_state", "table_id", "state"),
    sqlite_autoincrement=True,
)
