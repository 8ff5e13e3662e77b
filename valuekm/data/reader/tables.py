"""Any table in, and its columns out as checked arrays."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from valuekm.core.arrays import Floats, Ints, Times
from valuekm.core.audit import Audit
from valuekm.core.errors import DataError, quoted, unknown
from valuekm.core.groups import ALL
from valuekm.data.reader import databases
from valuekm.data.reader.columns import Column, as_numpy, cell_text, take
from valuekm.data.reader.dates import read_dates, unix_audit
from valuekm.data.reader.files import load
from valuekm.data.reader.groups import Groups, crossed, folded, read_groups, settled
from valuekm.data.reader.ids import read_ids
from valuekm.data.reader.numbers import SIGNED_CELLS, currency_signs, read_numbers
from valuekm.data.reader.reading import Misread, Reading, with_advice
from valuekm.data.reader.sources import Source
from valuekm.data.reader.twins import Twins, find_twins
from valuekm.data.reader.values import read_values

T = TypeVar("T")
S = TypeVar("S", bound=np.generic)
_CELL_WIDTH = 40


@dataclass(frozen=True, eq=False)
class Table:
    """The user's table, parsed one column at a time and never changed."""

    _source: Source
    #: The table that this one was taken from, and the rows taken.
    _whole: "tuple[Table, Ints] | None" = None
    #: Whether its rows are the user's own, so that a message can give their numbers.
    numbered: bool = True
    #: What parsing has assumed so far, by column.
    _assumed: dict[Any, Audit] = field(default_factory=dict)

    @property
    def names(self) -> list[Any]:
        return list(self._source.names)

    @property
    def index(self) -> "pd.Index[Any]":
        """The input's own index, or else positions."""
        return pd.RangeIndex(len(self)) if self._source.index is None else self._source.index

    @property
    def audit(self) -> Audit:
        """What was skipped on the way from the file to the table, and what was assumed."""
        return sum(self._assumed.values(), self._source.audit)

    @property
    def unsettled(self) -> list[Any]:
        """The names of the columns that neither `rows` nor `query` has had a word on."""
        return [name for name in self.names if str(name) not in self._source.settled]

    def columns(self) -> list[Column]:
        """Every column as it is, in order."""
        return [self._source.fetch(position) for position in range(len(self._source.names))]

    def __len__(self) -> int:
        return self._source.length

    def __contains__(self, name: object) -> bool:
        return bool(self._positions(name))

    def find(self, name: Hashable) -> Any:
        """A column's own name, from one that may differ from it in case and spaces."""
        return self._source.names[self._position(name)]

    def numbers(self, name: Hashable) -> Floats:
        """Float64, with NaN for missing. It may be the user's own memory, and then is read-only."""
        return self._array(name, lambda column: read_numbers(column, self._source.reading.decimal))

    def as_held(self, name: Hashable) -> NDArray[Any] | None:
        """Numbers or booleans in their own type and memory; None if the column needs reading."""
        column = self._source.fetch(self._position(name))
        if isinstance(column, pa.ChunkedArray):
            plain = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            return column.to_numpy() if plain and not column.null_count else None
        array = as_numpy(column)
        return array if array is not None and array.dtype.kind in "biuf" else None

    def dates(self, name: Hashable) -> Times:
        """Datetime64 in any unit, on the wall clock of its own zone, with NaT for missing."""
        date_format, own = self._source.reading.date_format, self.find(name)

        def parse(column: Column) -> Times:
            times = read_dates(column, date_format)
            self._assumed[own] = () if date_format else unix_audit(own, column)
            return times

        return self._array(name, parse)

    def signs(self, name: Hashable) -> list[str]:
        """The currency signs in the first cells of a column of amounts."""
        head = self._source.head(self._position(name), SIGNED_CELLS)
        return currency_signs(head) or self._source.signs.get(str(self.find(name)), [])

    def zone(self, name: Hashable) -> Any:
        """A column's time zone, or None."""
        column = self._source.head(self._position(name), 1)
        kind = column.type if isinstance(column, pa.ChunkedArray) else column.dtype
        return getattr(getattr(kind, "pyarrow_dtype", kind), "tz", None)

    def ids(self, name: Hashable) -> pa.ChunkedArray:
        """Int64 if every id is a plain whole number, and else text, with null for missing."""
        return self._parse(name, read_ids)

    def twins(self, name: Hashable, distinct: pa.ChunkedArray) -> Twins | None:
        """The spellings to merge among a column's distinct ids, which may include a roster's.

        It is apart from `ids` because finding the distinct ones is slow, and callers do it anyway.
        """
        return find_twins(self.find(name), distinct, self._source.reading.id_case)

    def id_codes(self, name: Hashable) -> Ints:
        """A code from 0 for each row's id, with twin spellings merged; −1 where it has none."""
        written = self.ids(name)
        twins = self.twins(name, pa.chunked_array([written.unique().drop_null()]))
        ids = pd.arrays.ArrowExtensionArray(twins.merged(written) if twins else written)
        return np.asarray(pd.Series(ids).factorize()[0])

    def values(self, name: Hashable) -> "pd.Series[Any]":
        """The column in the best type that loses nothing. No content is refused."""
        reading = self._source.reading
        values = self._parse(name, lambda column: read_values(column, reading.decimal))
        if reading.labels and pd.api.types.is_string_dtype(values.dtype):
            values = settled(values, reading)
        values.name = self.find(name)
        return values

    def groups(self, names: Sequence[Hashable]) -> Groups:
        """Each row's position among the labels of some columns, and those labels."""
        if not names:
            return np.zeros(len(self), np.intp), (ALL,)
        reading = self._source.reading
        return crossed([self._parse(name, lambda c: read_groups(c, reading)) for name in names])

    def take(self, rows: ArrayLike) -> "Table":
        """Some rows, by position or mask. They keep their numbers in messages."""
        source, chosen = self._source, _positions(rows)
        part = replace(
            source,
            fetch=lambda position: take(source.fetch(position), chosen),
            peek=None,
            length=chosen.size,
            index=self.index[chosen],
            rows=None if source.rows is None else source.rows[chosen],
        )
        return Table(part, (self, chosen), _assumed=self._assumed)

    def row_numbers(self, rows: Ints) -> list[Any]:
        """The numbers by which the user knows some rows."""
        numbers = self.index if self._source.rows is None else self._source.rows
        return numbers[rows].tolist() if self.numbered else []

    def refuse(
        self, name: Hashable, rows: ArrayLike, problem: str, fix: str, /, **options: Sequence[Any]
    ) -> DataError:
        """The error for some cells, by position or mask, and the options that would settle it."""
        chosen = _positions(rows)
        cells = take(self._source.fetch(self._position(name)), chosen[:3])
        cells = cells.to_pylist() if isinstance(cells, pa.ChunkedArray) else list(cells)
        shown, numbers = list(map(_shown, cells)), self.row_numbers(chosen)
        if numbers:
            shown = [f"row {n} ({cell})" for n, cell in zip(numbers, shown, strict=False)]
        more = f" and {chosen.size - 3:,} more" if chosen.size > 3 else ""
        where = f": {', '.join(shown)}{more}" if shown else ""
        return DataError(f'Column "{self.find(name)}" {problem}{where}. {fix}', options, numbers)

    def _positions(self, name: object) -> list[int]:
        names = self._source.names
        # Comparing by hash first spares `pd.NA == name`, which is neither true nor false.
        same = {name} if isinstance(name, Hashable) else set()
        exact = [i for i, own in enumerate(names) if own in same]
        return exact or [i for i, own in enumerate(names) if folded(own) == folded(name)]

    def _position(self, name: object) -> int:
        found = self._positions(name)
        if not found:
            in_index = name is not None and name in self.index.names
            if in_index:
                raise DataError(f'"{name}" is the index, not a column. Call .reset_index() first.')
            raise unknown("column", name, self._source.names)
        if len(found) > 1:
            raise DataError(
                f'{len(found)} columns answer to "{name}": '
                f"{quoted(self._source.names[i] for i in found)}. Rename all but one."
            )
        return found[0]

    def _parse(self, name: Hashable, parse: Callable[[Column], T]) -> T:
        try:
            return parse(self._source.fetch(self._position(name)))
        except Misread as misread:
            fix = with_advice(misread.fix, misread.options)
            raise self.refuse(name, misread.rows, misread.problem, fix, **misread.options) from None

    def _array(self, name: Hashable, parse: Callable[[Column], NDArray[S]]) -> NDArray[S]:
        try:
            return self._parse(name, parse)
        except DataError:
            # The rows that were left behind may settle how these are written.
            if self._whole is not None:
                whole, rows = self._whole
                with suppress(DataError):
                    return whole._array(name, parse)[rows]
            raise


def open_table(data: object, columns: Iterable[Hashable] = ()) -> Table:
    """Open a dataframe, an Arrow stream, a dict of columns or a path, which must have `columns`."""
    wanted = [name for name in columns if name is not None]
    check_single(wanted)
    if databases.is_database(data):
        data = databases.fetch(data, None)
    table = data if isinstance(data, Table) else Table(load(data, wanted, Reading()))
    if not len(table):
        cause = "A stream can be read only once. " if isinstance(data, pa.RecordBatchReader) else ""
        raise DataError(f"The table has no rows. {cause}Check the export or filter that made it.")
    for name in wanted:
        table.find(name)
    return table


def check_single(names: Iterable[object]) -> None:
    """Refuse a list or an array in the place of one column's name."""
    if several := [type(name).__name__ for name in names if not isinstance(name, Hashable)]:
        raise DataError(f"One column is needed where a {several[0]} is given. Name one.")


def _positions(rows: ArrayLike) -> Ints:
    array = np.atleast_1d(rows)
    return np.flatnonzero(array) if array.dtype == bool else array.astype(np.intp, copy=False)


def _shown(cell: object) -> str:
    text = cell_text(cell)
    if text is None:
        return "empty"
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:200])
    return f'"{text[:_CELL_WIDTH]}{("…" if len(text) > _CELL_WIDTH else "")}"'
