"""Writes the store's views to warehouse tables, for BI tools."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike, fspath
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from tidegauge.api import ConfigChoice, open_store
from tidegauge.engines.writing import Writer, open_writer
from tidegauge.errors import TidegaugeError, suggest
from tidegauge.store import Store, artifacts, views
from tidegauge.store.schema import Instant, Json, buckets, runs, tables, watches

Frames = Iterator[pl.DataFrame]

_BATCH = 50_000
_MARK = "tidegauge_elementary"
"""Stands beside Elementary's tables where tidegauge wrote them."""
_WALL = pl.Datetime("us")
_TYPES: dict[type, Any] = {int: pl.Int64, float: pl.Float64, bool: pl.Boolean, datetime: _WALL}
_WATCH = sa.select(
    *views.TABLE,
    watches.c.id.label("watch_id"),
    watches.c.active,
    watches.c.time.label("time_column"),
    watches.c.every.label("bucket_size"),
    watches.c.timezone,
    watches.c.filter.label("row_filter"),
).join_from(watches, tables)
_SERIES: dict[str, Any] = dict.fromkeys(
    ("column_name", "metric", "segment_column", "segment_value"), pl.String
)
_BANDS = ("expected", "lower_bound", "upper_bound", "anomalous")
_POINT: dict[str, Any] = {
    "bucket": _WALL,
    "bucket_utc": _WALL,
    **dict.fromkeys(("value", *_BANDS), pl.Float64),
    "anomalous": pl.Boolean,
}


@dataclass
class Published:
    target: str
    """The database, with no login."""
    rows: dict[str, int]
    """By table."""


def publish(
    target: str | PathLike[str],
    *,
    schema: str | None = None,
    store: str | PathLike[str] | None = None,
    config: ConfigChoice = None,
    environment: str | None = None,
    elementary: bool = False,
    replace: bool = False,
) -> Published:
    """Writes runs, results, metrics and incidents afresh to a database URL or file.

    `elementary` adds Elementary's tables, and `replace` lets them replace Elementary's own.
    """
    prefix = f"{schema}." if schema else ""
    with open_store(store, config) as opened, open_writer(fspath(target)) as writer:
        extra = _elementary(opened, environment) if elementary else {}
        if extra and not replace:
            _spare_elementary(writer, prefix, list(extra))
        with opened.reading() as connection:
            known = set(connection.scalars(sa.select(runs.c.environment).distinct()))
            if environment is not None and environment not in known:
                hint = suggest(environment, known)
                raise TidegaugeError(f'The store has no environment "{environment}". {hint}')
            frames = {
                name: _rows(connection, _narrowed(query, environment))
                for name, query in views.QUERIES.items()
            }
            frames |= {views.METRICS: _metrics(connection, environment), **extra}
            rows = {prefix + name: 0 for name in frames}

            def counted(name: str) -> Frames:
                for frame in frames[name]:
                    rows[prefix + name] += frame.height
                    yield frame

            writer.write({prefix + name: counted(name) for name in frames}, replace=True)
    return Published(writer.identity, rows)


def _narrowed(query: sa.Select[Any], environment: str | None) -> sa.Select[Any]:
    if environment is None:
        return query
    return query.where(query.selected_columns.environment == environment)


def _schema(query: sa.Select[Any]) -> dict[str, Any]:
    """As in the views, times carry no zone, and JSON is text."""

    def dtype(kind: Any) -> Any:
        stored: Any = kind.impl if isinstance(kind, sa.TypeDecorator) else kind
        return _TYPES.get(stored.python_type, pl.String)

    return {name: dtype(column.type) for name, column in query.selected_columns.items()}


def _rows(connection: sa.Connection, query: sa.Select[Any]) -> Frames:
    yield pl.DataFrame(schema=(schema := _schema(query)))
    as_stored = (
        sa.type_coerce(c, c.type.impl) if isinstance(c.type, Instant | Json) else c
        for c in query.selected_columns
    )
    query = query.with_only_columns(*as_stored).execution_options(yield_per=_BATCH)
    for batch in connection.execute(query).partitions():
        yield pl.DataFrame(list(map(tuple, batch)), schema, orient="row")


def _metrics(connection: sa.Connection, environment: str | None) -> Frames:
    """The view's rows and, since SQL cannot unpack them, the expected ranges."""
    about = _schema(_WATCH)
    yield pl.DataFrame(schema=about | _SERIES | _POINT)
    for *watch, entries in connection.execute(
        _narrowed(_WATCH, environment).add_columns(watches.c.series)
    ).all():
        keys = [[part and part.replace("\0", "\\x00") for part in entry[:4]] for entry in entries]
        series = pl.DataFrame([[*watch, *key] for key in keys], about | _SERIES, orient="row")
        query = buckets.select().filter_by(watch_id=watch[list(about).index("watch_id")])
        query = query.execution_options(yield_per=1 + _BATCH // (1 + len(keys)))
        for batch in connection.execute(query.order_by(buckets.c.start)).partitions():
            yield _points(series, list(batch))


def _points(series: pl.DataFrame, rows: list[sa.Row[Any]]) -> pl.DataFrame:
    numbers = np.full((5, len(rows), series.height), np.nan)
    for at, row in enumerate(rows):
        numbers[0, at, : len(row.metrics)] = np.array(row.metrics, float)
        if row.bands:
            bands = np.frombuffer(zlib.decompress(row.bands), "<f4").reshape(4, -1)
            numbers[1:, at, : bands.shape[1]] = bands
    when, which = np.nonzero(np.isfinite(numbers[0]))
    measured = numbers[:, when, which]
    measured[~np.isfinite(measured)] = np.nan
    points = {
        "bucket": pl.Series([row.bucket for row in rows]).gather(when),
        "bucket_utc": pl.Series([row.start * 10**6 for row in rows]).gather(when),
        **dict(zip(("value", *_BANDS), measured, strict=True)),
    }
    typed = (pl.col(name).cast(dtype) for name, dtype in _POINT.items())
    repeated: pl.DataFrame = series[which]
    return repeated.hstack(pl.DataFrame(points, nan_to_null=True).select(typed))


def _elementary(store: Store, environment: str | None) -> dict[str, Frames]:
    from tidegauge.dbt.elementary_tables import elementary_tables

    if not (known := artifacts.environments(store)):
        raise TidegaugeError("The store holds no dbt project. Run `tidegauge check` on one first.")
    if environment is None and len(known) == 1:
        (environment,) = known
    if environment not in known:
        raise TidegaugeError(
            f"Elementary's tables show one dbt target. Set --environment to {' or '.join(known)}."
        )
    frames = {
        name: pl.DataFrame(rows, {key: _TYPES.get(kind, pl.String) for key, kind in types.items()})
        for name, (types, rows) in elementary_tables(store, environment).items()
    }
    now = datetime.now(UTC).replace(tzinfo=None)
    frames[_MARK] = pl.DataFrame({"environment": [environment], "published_at": [now]})
    return {name: iter([frame]) for name, frame in frames.items()}


def _spare_elementary(writer: Writer, prefix: str, names: list[str]) -> None:
    try:
        there = [name for name in names if writer.exists(writer.path_of(prefix + name))]
    except Exception as error:  # The drivers share no base class.
        raise TidegaugeError(f"Cannot publish: {writer.explained(error)}") from None
    if there and _MARK not in there:
        raise TidegaugeError(
            f"{prefix}{there[0]} already exists, and tidegauge did not write it. "
            "Choose another --schema, or give --replace to drop the history that it holds."
        )
