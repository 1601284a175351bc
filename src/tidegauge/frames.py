"""Takes polars, pandas, Arrow and Spark frames in, and gives the same kind back.

    frame = pinned(frame)
    data = to_polars(frame, ["amount"])
    return with_columns(frame, data.select(doubled=pl.col("amount") * 2))

Columns that are not asked for are never converted, so they come back exactly as they were.
"""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

from tidegauge.errors import TidegaugeError, suggest

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["polars", "lazy", "pandas", "arrow", "spark", "stream"]

_KINDS: dict[tuple[str, str], Kind] = {
    ("polars", "DataFrame"): "polars",
    ("polars", "LazyFrame"): "lazy",
    ("pandas", "DataFrame"): "pandas",
    ("pyarrow", "Table"): "arrow",
    ("pyarrow", "RecordBatch"): "arrow",
    ("pyspark", "DataFrame"): "spark",
}


def kind_of(obj: object) -> Kind | None:
    """`stream` is anything else with the Arrow stream interface, and comes back as polars."""
    for cls in type(obj).__mro__:
        if kind := _KINDS.get((cls.__module__.partition(".")[0], cls.__name__)):
            return kind
    is_column = type(obj).__name__ in ("Series", "ChunkedArray")
    return "stream" if hasattr(type(obj), "__arrow_c_stream__") and not is_column else None


def is_frame(obj: object) -> bool:
    return kind_of(obj) is not None


def pinned(frame: Any) -> Any:
    """The frame, evaluated once, so that every read gives the same rows in the same order."""
    match kind_of(frame):
        case "lazy":
            return frame.collect().lazy()
        case "spark":
            return frame.localCheckpoint()
        case "stream":
            return frame.read_all() if hasattr(frame, "read_all") else to_polars(frame)
    return frame


def column_names(frame: Any) -> list[str]:
    """Of pandas, the named index levels too, last."""
    match kind_of(frame):
        case "polars" | "spark":
            return list(frame.columns)
        case "lazy":
            return list(frame.collect_schema())
        case "pandas":
            levels = [n for n in frame.index.names if n is not None and n not in frame.columns]
            return [str(name) for name in (*frame.columns, *levels)]
        case "arrow":
            return list(frame.schema.names)
        case "stream":
            return to_polars(frame).columns
    raise TidegaugeError(
        f"Expected a polars, pandas, Arrow or Spark data frame, not {type(frame).__name__}."
    )


def to_polars(
    frame: Any, columns: Sequence[str] | None = None, *, nan_to_null: bool = True
) -> pl.DataFrame:
    """The columns, or all of them, in memory. `nan_to_null` applies to pandas alone."""
    import polars as pl

    kind = kind_of(frame)
    if kind == "stream":
        frame, kind = pl.DataFrame(frame), "polars"
    names = column_names(frame)
    wanted = list(dict.fromkeys(names if columns is None else columns))
    for name in wanted:
        if name not in names:
            raise TidegaugeError(f'There is no column "{name}". {suggest(name, names)}')
        if names.count(name) > 1:
            raise TidegaugeError(f'Several columns are called "{name}". Rename all but one.')
    if kind == "pandas":
        return pl.DataFrame({name: _from_pandas(frame, name, nan_to_null) for name in wanted})
    if kind == "spark":
        quoted = ["`" + name.replace("`", "``") + "`" for name in wanted]
        return pl.DataFrame(frame.select(quoted).toArrow())
    if kind == "arrow":
        return pl.DataFrame(frame.select(wanted))
    selected: pl.DataFrame = frame.lazy().select(pl.nth([names.index(n) for n in wanted])).collect()
    return selected


def with_columns(original: Any, new_columns: pl.DataFrame, keep: pl.Series | None = None) -> Any:
    """A copy with columns added or replaced, row for row; with `keep`, only the rows it marks.

    A replaced column keeps its native type if it has the type that `to_polars` gave it.
    """
    match kind_of(original):
        case "pandas":
            result = _pandas_with(original, new_columns)
            return result if keep is None else _pandas_rows(result, keep)
        case "arrow":
            result = _arrow_with(original, new_columns)
            return result if keep is None else result.filter(keep.rechunk().to_arrow())
        case "spark":
            table = with_columns(original.toArrow(), new_columns, keep)
            return original.sparkSession.createDataFrame(table)
        case "lazy":
            return with_columns(original.collect(), new_columns, keep).lazy()
        case "stream":
            original = to_polars(original)
    result = original.with_columns(new_columns.get_columns())
    return result if keep is None else result.filter(keep)


def is_numpy_double(frame: Any, name: str) -> bool:
    return kind_of(frame) == "pandas" and str(frame.dtypes.get(name)) == "float64"


def with_cells(frame: Any, name: str, rows: Any, values: Any) -> Any:
    """Sets cells of a numpy column in one copy of it. By way of polars that takes two."""
    column = frame[name].to_numpy(copy=True)
    column[rows] = values
    result = frame.copy(deep=False)
    result[name] = sys.modules["pandas"].Series(column, index=frame.index, copy=False)
    return result


def like(original: Any, frame: pl.DataFrame) -> Any:
    """A new frame, with rows of its own, as the same kind as `original`."""
    match kind_of(original):
        case "pandas":
            return sys.modules["pandas"].DataFrame({c.name: _to_pandas(c) for c in frame})
        case "arrow":
            return frame.to_arrow()
        case "spark":
            return original.sparkSession.createDataFrame(frame.to_arrow())
        case "lazy":
            return frame.lazy()
    return frame


def _from_pandas(frame: Any, name: str, nan_to_null: bool = True) -> pl.Series:
    import polars as pl

    labels = {str(label): label for label in frame.columns}
    if name in labels:
        column = frame[labels[name]]
    else:
        level = [str(level) for level in frame.index.names].index(name)
        column = frame.index.get_level_values(level).to_series()
    if type(column.dtype).__module__.startswith("numpy") and column.dtype.kind in "iuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=nan_to_null)  # Without a copy.
    try:
        return pl.Series(name, column, nan_to_null=nan_to_null)
    except ImportError, TypeError, ValueError:
        # Without pyarrow, or with mixed objects, the values go one by one.
        values = column.astype(object).where(column.notna(), None).tolist()
        return pl.Series(name, values, strict=False)


def _to_pandas(column: pl.Series, dtype: Any = None) -> Any:
    import numpy as np

    pandas = sys.modules["pandas"]
    is_whole = column.dtype.is_integer()
    if is_whole and (column.has_nulls() or not isinstance(dtype, np.dtype | None)):
        # numpy's integers hold no nulls, and floats would round the large ones.
        values = pandas.arrays.IntegerArray(
            column.fill_null(0).to_numpy(writable=True), column.is_null().to_numpy(writable=True)
        )
        return values if isinstance(dtype, np.dtype | None) else values.astype(dtype)
    is_boolean = column.dtype.base_type().__name__ == "Boolean"
    if is_boolean and column.has_nulls():
        return pandas.array(column.to_list(), dtype="boolean")
    if is_boolean:
        values = _mask(column)
    elif column.dtype.is_float() and column.has_nulls():
        values = column.to_physical().fill_null(np.nan).to_numpy(writable=True)
    else:
        values = column.to_numpy(writable=True)
    if zone := getattr(column.dtype, "time_zone", None):
        values = pandas.DatetimeIndex(values).tz_localize("UTC").tz_convert(zone).array
    return values if dtype is None else pandas.Series(values, copy=False).astype(dtype).array


def _mask(flags: pl.Series) -> Any:
    """Marks the few that differ, since polars unpacks booleans one by one."""
    import numpy as np

    usual = flags.sum() > len(flags) / 2
    mask = np.full(len(flags), usual)
    mask[(~flags if usual else flags).arg_true().to_numpy()] = not usual
    return mask


def _pandas_with(original: Any, new_columns: pl.DataFrame) -> Any:
    pandas = sys.modules["pandas"]
    # Before pandas 3 a shallow copy shares later edits with the original.
    result = original.copy(deep=int(pandas.__version__.partition(".")[0]) < 3)
    labels = {str(label): label for label in original.columns}
    for column in new_columns:
        label, dtype = labels.get(column.name, column.name), None
        if column.name in labels:
            first = original[[label]].iloc[:1] if original[label].dtype != object else None
            if first is None or _from_pandas(first, column.name).dtype == column.dtype:
                dtype = original[label].dtype
            if isinstance(dtype, pandas.CategoricalDtype):
                dtype = "category"  # The old categories may lack the new values.
        result[label] = pandas.Series(_to_pandas(column, dtype), index=result.index, copy=False)
    return result


def _pandas_rows(frame: Any, keep: pl.Series) -> Any:
    """As `frame[keep]`, which gathers row by row and on one core."""
    from concurrent.futures import ThreadPoolExecutor

    pandas, mask = sys.modules["pandas"], _mask(keep)
    if type(frame) is not pandas.DataFrame:
        return frame[mask]

    def kept_of(values: Any) -> Any:
        if isinstance(values, pandas.RangeIndex) and (values.start, values.step) == (0, 1):
            return pandas.Index(mask.nonzero()[0], name=values.name, copy=False)
        if isinstance(values, pandas.arrays.ArrowExtensionArray):
            return values.dtype.__from_arrow__(values.__arrow_array__().filter(keep.to_arrow()))
        return values[mask]

    arrays = [column.array for _, column in frame.items()]
    with ThreadPoolExecutor(4) as pool:
        index, *kept = pool.map(kept_of, [frame.index, *arrays])
    columns = {
        place: pandas.Series(values, index, dtype, copy=False)
        for place, (values, dtype) in enumerate(zip(kept, frame.dtypes, strict=True))
    }
    result = pandas.DataFrame(columns, index, copy=False)
    result.columns, result.attrs = frame.columns, frame.attrs
    return result


def _arrow_with(table: Any, new_columns: pl.DataFrame) -> Any:
    for column in new_columns:
        values = column.rechunk().to_arrow()
        if column.name not in table.schema.names:
            table = table.append_column(column.name, values)
            continue
        place = table.schema.get_field_index(column.name)
        field = table.field(place)
        if to_polars(table.slice(0, 0), [column.name]).dtypes == [column.dtype]:
            values = values.cast(field.type)
        field = field.with_type(values.type).with_nullable(field.nullable or column.has_nulls())
        table = table.set_column(place, field, values)
    return table
