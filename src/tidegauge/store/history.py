"""Stores and loads the series of a watch, one row for each bucket."""

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import Connection, bindparam, select

from tidegauge.measure.buckets import Buckets, Floats
from tidegauge.measure.memory import ROWS, Values
from tidegauge.results import Segment, Series, SeriesKey
from tidegauge.store.schema import buckets, watches

if TYPE_CHECKING:
    from tidegauge.measure.measured import Measured

_WATCH = select(watches.c.id, watches.c.series).filter_by(
    table_id=bindparam("table"), digest=bindparam("digest")
)
_RANGE = (buckets.c.watch_id == bindparam("watch")) & buckets.c.start.between(
    bindparam("first"), bindparam("last")
)
_VALUES = select(buckets.c.start, buckets.c.metrics).where(_RANGE)


def _key(entry: list[Any]) -> SeriesKey:
    column, metric, by, value = entry[:4]
    return SeriesKey(column, metric, None if by is None else Segment(by, value))


def _matrix(rows: Sequence[list[float | None]], series: int) -> Floats:
    """A row for each series. Older buckets know fewer of them."""
    padded = [row + [None] * (series - len(row)) for row in rows]
    return np.array(padded, float).reshape(len(rows), series).T


def load_values(connection: Connection, table_id: int, digest: str, wanted: Buckets) -> Values:
    if (watch := connection.execute(_WATCH, {"table": table_id, "digest": digest}).first()) is None:
        return {}
    places = {start: index for index, start in enumerate(wanted.starts.tolist())}
    span = {"watch": watch.id, "first": int(wanted.starts[0]), "last": int(wanted.starts[-1])}
    rows = [row for row in connection.execute(_VALUES, span) if row.start in places]
    values = np.full((len(watch.series), len(wanted)), np.nan)
    values[:, [places[row.start] for row in rows]] = _matrix(
        [row.metrics for row in rows], len(values)
    )
    return {
        _key(watch.series[n]): values[n] for n in np.flatnonzero(np.isfinite(values).any(axis=1))
    }


def save_watch(
    connection: Connection, table_id: int, measured: Measured, series: list[Series]
) -> None:
    watch = measured.watch
    known = connection.execute(_WATCH, {"table": table_id, "digest": watch.id}).first()
    entries = {_key(entry): entry for entry in (known.series if known else ())}
    judged = {one.key: one for one in series if one.watch == watch.id}
    for key in measured.values:
        shown = [judged[key].title, judged[key].unit] if key in judged else [None, None]
        entries[key] = [key.column, key.metric, *(key.segment or (None, None)), *shown]
    changing = {"active": True, "series": list(entries.values()), "state": measured.state}
    changing["judged_until"] = measured.state.judged_until
    if known:
        watch_id = known.id
        connection.execute(watches.update().where(watches.c.id == watch_id), changing)
    else:
        fixed = {
            "digest": watch.id,
            "table_id": table_id,
            "time": watch.time,
            "filter": watch.where,
        }
        fixed |= {"every": watch.grid.every, "timezone": watch.grid.zone}
        watch_id = connection.execute(
            watches.insert().returning(watches.c.id), fixed | changing
        ).scalar_one()

    size, unknown = len(measured.buckets), np.full(len(measured.buckets), np.nan)
    values = np.array([measured.values.get(key, unknown) for key in entries]).T.copy()
    bands = np.full((size, 4, len(entries)), np.nan, "<f4")
    with np.errstate(over="ignore"):
        for n, key in enumerate(entries):
            if one := judged.get(key):
                bands[measured.span, :, n] = np.array(
                    [one.expected, one.lower, one.upper, one.anomalous]
                ).T
    starts, walls = measured.buckets.starts.tolist(), measured.buckets.walls.tolist()
    rows = [
        {"watch_id": watch_id, "start": starts[at], "bucket": walls[at], "metrics": values[at]}
        | {"bands": zlib.compress(bands[at].tobytes(), 1) if at < measured.span.stop else None}
        for at in range(measured.begin, size)
        if np.isfinite(measured.values[ROWS][at])
    ]
    if rows:
        span = {"watch": watch_id, "first": rows[0]["start"], "last": rows[-1]["start"]}
        connection.execute(buckets.delete().where(_RANGE), span)
        connection.execute(buckets.insert(), rows)


def load_series(
    connection: Connection,
    table_id: int,
    *,
    watch: str | None = None,
    keys: Sequence[SeriesKey] | None = None,
    most: int = 400,
    until: int | None = None,
) -> list[Series]:
    """The newest `most` judged buckets, of one watch or of those that the last run used."""
    chosen = watches.c.digest == watch if watch else watches.c.active
    found = []
    for kept in connection.execute(
        select(watches).where(watches.c.table_id == table_id, chosen).order_by(watches.c.id)
    ).all():
        end = min(kept.judged_until or 0, until or 2**62)
        query = select(buckets).where(buckets.c.watch_id == kept.id, buckets.c.start < end)
        rows = connection.execute(query.order_by(buckets.c.start.desc()).limit(most)).all()[::-1]
        values = _matrix([row.metrics for row in rows], len(kept.series))
        bands = np.full((4, *values.shape), np.nan)
        for at, row in enumerate(rows):
            stored = np.frombuffer(zlib.decompress(row.bands) if row.bands else b"", "<f4").reshape(
                4, -1
            )
            bands[:, : stored.shape[1], at] = stored
        walls = np.array([row.bucket for row in rows], "datetime64[s]")
        for n, entry in enumerate(kept.series):
            key, (title, unit) = _key(entry), entry[4:]
            if rows and (key in keys if keys is not None else title):
                expected, lower, upper, anomalous = bands[:, n]
                found.append(
                    Series(
                        kept.digest,
                        key,
                        title or key.metric,
                        unit or "count",
                        kept.every,
                        walls,
                        values[n],
                        expected,
                        lower,
                        upper,
                        anomalous == 1,
                    )
                )
    return found
