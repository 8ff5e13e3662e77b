"""A column from NumPy, pandas or Arrow, brought to one of a few plain Arrow types."""

import datetime as dt
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Ints
from valuekm.data.reader.text import cast, is_text, plain_dictionary

Column: TypeAlias = "NDArray[Any] | pd.Series[Any] | pa.ChunkedArray"

_PLAIN = (
    pa.types.is_boolean,
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_date,
    pa.types.is_timestamp,
    pa.types.is_duration,
)
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def as_numpy(column: Column) -> NDArray[Any] | None:
    """The column's own memory, read-only, if NumPy holds it."""
    if isinstance(column, pd.Series) and isinstance(column.dtype, np.dtype):
        column = column.values
    if not isinstance(column, np.ndarray):
        return None
    # Arrow takes neither the other byte order nor floats wider than 64 bits.
    wide = column.dtype.kind == "f" and column.itemsize > 8
    view = column.view()
    if wide or not column.dtype.isnative:
        view = column.astype(float if wide else column.dtype.newbyteorder("="))
    view.flags.writeable = False
    return view


def as_arrow(column: Column) -> pa.ChunkedArray:
    """The column as booleans, numbers, dates, timestamps or durations, and else as text."""
    array = as_numpy(column)
    if array is not None:
        if array.dtype.kind not in "biufmMU":
            return _from_objects(array.astype(object, copy=False))
        column = pd.Series(array, copy=False) if array.dtype.kind in "mM" else array
    elif isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes = column.cat.codes.to_numpy()
            categories = as_arrow(pd.Series(column.cat.categories))
            return categories.take(pa.array(codes, mask=codes < 0))
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.start_time
        elif not hasattr(column.array, "__arrow_array__") and column.dtype.kind != "M":
            return as_arrow(np.asarray(column))
    if not isinstance(column, pa.ChunkedArray):
        column = pa.array(column, from_pandas=True)
    return _plain(column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column]))


def take(column: Column, rows: Ints) -> Column:
    """Some of the column's cells, by position."""
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:
        return as_arrow(column).take(rows)


def cell_text(cell: object) -> str | None:
    """A Python object as it would stand in a file; None if it is missing."""
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="backslashreplace").decode()
    if _is_missing(cell):
        return None
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return format(cell, "f") if isinstance(cell, Decimal) else str(cell)


def number_cells(cells: NDArray[Any]) -> Bools:
    """Which of some Python objects are numbers."""
    numeric = set(filter(_is_number, set(map(type, cells))))
    return np.fromiter((type(cell) in numeric for cell in cells), bool, len(cells))


def _is_number(kind: type) -> bool:
    # Both of these are subclasses of an integer type.
    if issubclass(kind, bool | np.timedelta64):
        return False
    return issubclass(kind, int | float | Decimal | np.integer | np.floating)


def _is_missing(cell: Any) -> bool:
    return cell is None or (pd.api.types.is_scalar(cell) and bool(pd.isna(cell)))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if is_text(column):
        return column
    if pa.types.is_string_view(kind):  # as Polars hands text over; few of Arrow's kernels take it
        return cast(column, pa.large_string())
    if pa.types.is_dictionary(kind):
        column = plain_dictionary(column)
        return _plain(column.cast(column.type.value_type))
    if pa.types.is_decimal(kind):
        # Arrow's own cast turns 19.99 into 19.990000000000002.
        return _from_decimal_text(cast(column, pa.string()))
    if pa.types.is_float16(kind):
        return pa.chunked_array([column.to_numpy().astype(str)]).cast(pa.float64())
    if pa.types.is_interval(kind) and (lengths := _without_months(column)) is not None:
        return lengths
    if any(is_kind(kind) for is_kind in _PLAIN):
        return column
    if isinstance(kind, pa.ExtensionType) and kind.extension_name.startswith("pandas."):
        return as_arrow(column.to_pandas().astype(object))
    return _from_objects(np.fromiter(column.to_pylist(), object, len(column)))


def _without_months(intervals: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """SQL's intervals as durations, unless they count months. Arrow has no cast for them."""
    cells = intervals.combine_chunks()
    parts = np.frombuffer(cells.buffers()[1] or b"", _INTERVAL)[cells.offset :][: len(cells)]
    missing = np.asarray(cells.is_null())
    if parts["months"][~missing].any():
        return None
    micro = parts["days"].astype(np.int64) * 86_400_000_000 + parts["nanoseconds"] // 1000
    return pa.chunked_array([pa.array(micro, pa.duration("us"), mask=missing)])


def _from_decimal_text(text: pa.ChunkedArray) -> pa.ChunkedArray:
    with suppress(pa.ArrowInvalid):
        return cast(text, pa.int64())
    numbers = cast(text, pa.float64())
    # Too long for either type: most likely ids, which must keep every digit.
    return text if (np.abs(numbers.to_numpy()) >= 2**53).any() else numbers


def _from_objects(cells: NDArray[Any]) -> pa.ChunkedArray:
    # Arrow takes its type from the first cells and bends the rest to it, so look at them all.
    if pd.api.types.infer_dtype(cells, skipna=True) == "string":
        with suppress(pa.ArrowException, UnicodeError):
            return pa.chunked_array([pa.array(cells, pa.large_string(), from_pandas=True)])
    missing = pd.isna(cells)
    kinds = set(map(type, cells[~missing]))

    def only(*allowed: type) -> bool:
        return bool(kinds) and all(issubclass(kind, allowed) for kind in kinds)

    numbers = bool(kinds) and all(map(_is_number, kinds))
    if kinds in ({dt.date}, {bool}, {np.bool_}) or (
        numbers and only(int, float, np.integer, np.float64)
    ):
        with suppress(pa.ArrowException, OverflowError):
            return pa.chunked_array([pa.array(cells, mask=missing)])
    if only(dt.timedelta, np.timedelta64):
        with suppress(ValueError, OverflowError):
            return as_arrow(pd.Series(pd.to_timedelta(cells)))
    if only(dt.date):
        clocks = [None if gap else _wall_clock(c) for c, gap in zip(cells, missing, strict=True)]
        return pa.chunked_array([clocks], pa.timestamp("us"))
    text = pa.chunked_array([[cell_text(cell) for cell in cells]], pa.large_string())
    return _from_decimal_text(text) if numbers else text


def _wall_clock(moment: dt.date) -> dt.datetime:
    time = moment.time() if isinstance(moment, dt.datetime) else dt.time()
    return dt.datetime.combine(moment, time)
