"""Tables that are in memory already, seen as named columns that are fetched on demand."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError
from valuekm.data.reader.columns import Column
from valuekm.data.reader.reading import Reading

#: The key in `DataFrame.attrs` under which `read` leaves its reading and audit.
ATTRS = "valuekm"


@dataclass(frozen=True)
class Source:
    """A table's columns, not yet parsed."""

    names: list[Any]
    #: The column at a position.
    fetch: Callable[[int], Column]
    length: int
    #: The input's own index, if it has one.
    index: "pd.Index[Any] | None" = None
    #: Each row's number in its file, as a spreadsheet would show it.
    rows: "pd.Index[Any] | None" = None
    reading: Reading = Reading()  # noqa: RUF009
    audit: Audit = ()
    #: The columns that `rows` or `query` named, whose values therefore belong together.
    settled: tuple[str, ...] = ()
    #: At least the first cells of a column, where that is quicker than fetching it all.
    peek: Callable[[int, int], Column] | None = None
    #: The currency signs that columns had before `read` made numbers of them.
    signs: Mapping[str, list[str]] = field(default_factory=dict)

    def head(self, position: int, rows: int) -> Column:
        """The first cells of the column at a position."""
        column = self.peek(position, rows) if self.peek else self.fetch(position)
        return column.iloc[:rows] if isinstance(column, pd.Series) else column[:rows]


def on_spark(data: object) -> bool:
    """Whether a table is Spark's, without importing that optional extra to find out."""
    return type(data).__module__.startswith("pyspark.")


def from_memory(data: Any) -> Source:
    """A pandas table, a dict of columns, or anything that gives an Arrow stream."""
    if on_spark(data):  # it has a stream too, which would bring every row here without a word
        call = "to_pandas" if hasattr(type(data), "to_pandas") else "toArrow"
        raise DataError(
            "This table is on Spark, where only a log of orders or subscriptions, with its roster, "
            f"can stay. If it fits in memory, select the columns you need and call .{call}() on it."
        )
    if isinstance(data, pd.DataFrame):
        return _from_pandas(data)
    if isinstance(data, Mapping):
        return _from_dict(data)
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        try:
            # A stream can be read only once. Its batches are kept as they come, unconverted.
            table = pa.RecordBatchReader.from_stream(data).read_all()
        except (pa.ArrowException, OSError) as error:
            raise DataError(
                f"The data gave no table ({error}). Pass a whole table, and cast any column of a "
                "type that Arrow lacks, such as Polars' Int128."
            ) from error
        return Source(table.column_names, table.column, table.num_rows)
    # Lazy tables, such as Polars'. Where there are both, collect() gives rows, so it comes second.
    calls = [f"Call .{name}() on it." for name in ("toArrow", "collect") if hasattr(data, name)]
    fix = calls[0] if calls else "Pass a dataframe or a path."
    raise DataError(f"The data is a {type(data).__name__}, not a table. {fix}")


def _from_pandas(frame: pd.DataFrame) -> Source:
    names = frame.columns.tolist()
    by_name = frame.columns.is_unique
    left = frame.attrs.get(ATTRS, {})
    first_row = left.get("first_row") if left.get("unseen") else None
    return Source(
        names,
        lambda position: frame[names[position]] if by_name else frame.iloc[:, position],
        len(frame),
        index=frame.index,
        rows=frame.index + first_row if first_row and frame.index.dtype.kind == "i" else None,
        reading=Reading(**left.get("reading", {})),
        audit=tuple(AuditLine(**line) for line in left.get("audit", ())),
        settled=tuple(left.get("settled", ())),
        signs=left.get("signs", {}),
    )


def _from_dict(data: Mapping[Hashable, Any]) -> Source:
    names, columns = list(data), list(data.values())
    for name, cells in data.items():
        listed = isinstance(cells, Sized) and getattr(cells, "ndim", 1) == 1
        if not listed or isinstance(cells, str | bytes | Mapping | set | frozenset):
            raise DataError(
                f'"{name}" is of type {type(cells).__name__}, not a column. '
                "Give a list, array or Series with one value for each row."
            )
    if len({len(cells) for cells in columns}) > 1:
        lengths = ", ".join(f'"{name}" has {len(cells):,}' for name, cells in data.items())
        raise DataError(f"The columns differ in length: {lengths}. Give one value for each row.")
    indexes = {name: cells.index for name, cells in data.items() if isinstance(cells, pd.Series)}
    first, index = next(iter(indexes.items()), (None, None))
    for name, other in indexes.items():
        if not other.equals(index):
            raise DataError(
                f'"{first}" and "{name}" have different indexes, so their rows may not match. '
                "Put them in one dataframe, or use .to_numpy() to pair them by position."
            )
    length = len(columns[0]) if columns else 0
    return Source(names, lambda position: _column(columns[position]), length, index=index)


def _column(cells: Iterable[Any]) -> Column:
    if isinstance(cells, np.ma.MaskedArray):
        cells = cells.tolist()
    if isinstance(cells, pd.MultiIndex):
        cells = cells.to_flat_index()
    if isinstance(cells, np.ndarray | pd.Series | pa.ChunkedArray):
        return cells
    if isinstance(cells, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(cells)
    if isinstance(cells, pa.Array):
        return pa.chunked_array([cells])
    if hasattr(cells, "__arrow_c_stream__"):
        with suppress(pa.ArrowInvalid):  # a type that Arrow lacks, such as Polars' Int128
            return pa.chunked_array(cells)
        cells = list(cells)
    # NumPy alone would turn [1, "a"] into text, and round long ids that stand beside a NaN.
    kinds = set(map(type, cells))
    if kinds in ({int}, {float}, {bool}, {int, float}):
        array = np.array(cells)
        if array.dtype.kind in "bi" or kinds == {float} or not (abs(array) >= 2**53).any():
            return array
    return np.fromiter(cells, object)
