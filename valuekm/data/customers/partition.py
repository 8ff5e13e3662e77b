"""Dealing rows into parts, so that each holds all the rows of some customers.

A part is small enough to stay in the processor's cache, which is what makes netting quick.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Ints
from valuekm.core.sums import MOST_BUCKETS
from valuekm.core.threads import on_threads

_PART_ROWS = 250_000
_SLAB_ROWS = 250_000
_MOST_PARTS = 128  # a part's number, and one more for rows left out, fit in a byte

Columns = dict[str, Any]


class Part(NamedTuple):
    """Some rows: whose they are, and their columns."""

    ids: pa.Array
    columns: Columns


class Dealt(NamedTuple):
    """A table's rows, one part after the other."""

    #: The ids of a part's rows.
    ids: Callable[[int], pa.Array]
    columns: Columns
    #: Where each part begins, and where the last one ends.
    edges: Ints

    def part(self, number: int) -> Part:
        """Its columns are views, so what is done to them is done to the whole."""
        rows = slice(*self.edges[number : number + 2])
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Part(self.ids(number), columns)


def slabs(rows: int) -> list[slice]:
    """Runs of consecutive rows to work through."""
    return [slice(start, start + _SLAB_ROWS) for start in range(0, max(rows, 1), _SLAB_ROWS)]


def part_count(rows: int) -> int:
    """A power of two."""
    return min(1 << (rows // _PART_ROWS).bit_length(), _MOST_PARTS)


def deal(columns: Columns, count: int, wanted: Bools | None) -> Dealt:
    """Deal the wanted rows into `count` parts by their "ids".

    It empties `columns`, so that a log never has more than one column in memory twice.
    """
    ids = columns.pop("ids")
    runs, whole = slabs(len(ids)), pa.types.is_integer(ids.type)
    places = np.empty(len(ids), np.min_scalar_type(len(ids)))

    def sort(rows: slice) -> tuple[Ints, Any]:
        """Where each part begins in a slab; and its text in that order, or its widest number."""
        owners = _numbers(ids[rows]) if whole else ids[rows].combine_chunks()
        part = _part_numbers(owners, count)
        if wanted is not None:
            part[~wanted[rows]] = count
        places[rows] = order = np.argsort(part, kind="stable")
        edges = np.searchsorted(part, np.arange(count + 2, dtype=np.uint8), sorter=order)
        if whole:
            return edges, max(int(owners.max(initial=0)), -int(owners.min(initial=0)))
        return edges, owners.take(order)

    edges, found = zip(*on_threads(sort, runs), strict=True)
    within, sizes = np.array(edges), np.diff(edges)
    starts = sizes.T.cumsum().reshape(count + 1, -1).T - sizes

    def place(run: int) -> None:
        """Turn a slab's order into each row's place among all."""
        own = places[runs[run]]
        shifts = (starts[run] - within[run, :-1]).astype(own.dtype)
        own[own.astype(np.intp)] = np.arange(len(own), dtype=own.dtype) + shifts.repeat(sizes[run])

    def moved(column: Any, kind: Any = None) -> NDArray[Any]:
        dealt = np.empty(len(column), kind or column.dtype)

        def move(rows: slice) -> None:
            dealt[places[rows].astype(np.intp)] = np.asarray(_numbers(column[rows]), dealt.dtype)

        on_threads(move, runs)
        return dealt[: starts[0, -1]]

    on_threads(place, range(len(runs)))
    numbers = moved(ids, np.int32 if max(found) < 2**31 else np.int64) if whole else None
    ids = None

    def ids_of(part: int) -> pa.Array:
        if numbers is not None:
            return pa.array(numbers[slice(*starts[0, part : part + 2])].astype(np.int64))
        pieces = zip(found, within[:, part].tolist(), sizes[:, part].tolist(), strict=True)
        return pa.concat_arrays([text.slice(start, size) for text, start, size in pieces])

    return Dealt(ids_of, {name: moved(columns.pop(name)) for name in list(columns)}, starts[0])


def numbered(ids: pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct ids in order of appearance, and each row's place among them."""
    if pa.types.is_integer(ids.type):  # pandas is quicker here, if told how many to expect
        places, distinct = pd.factorize(ids.to_numpy(), size_hint=len(ids) // 3)
        return pa.array(distinct), places
    coded = pc.dictionary_encode(ids)
    return coded.dictionary, coded.indices.to_numpy().astype(np.intp)


def hashes(ids: pa.Array) -> NDArray[np.uint64]:
    """A well-mixed hash of each id, the same in every process, and for 17 as for "17"."""
    if pa.types.is_integer(ids.type):
        return pd.util.hash_array(ids.to_numpy())
    mixed = pd.util.hash_array(ids.to_numpy(zero_copy_only=False), categorize=False)
    whole = pc.match_substring_regex(ids, r"^(0|-?[1-9][0-9]{0,17})$")
    mixed[whole.to_numpy(zero_copy_only=False)] = hashes(ids.filter(whole).cast(pa.int64()))
    return mixed


def bucket_among(mixed: NDArray[np.unsignedinteger[Any]], count: int) -> NDArray[np.uint16]:
    """Each hash's place among a power of two. With fewer places, neighbours come to share one."""
    return (mixed.astype(np.uint16) & MOST_BUCKETS - 1) // (MOST_BUCKETS // count)


def _numbers(column: Any) -> NDArray[Any]:
    """Arrow's whole numbers in NumPy, with 0 for a missing one."""
    if isinstance(column, np.ndarray):
        return column
    return np.asarray((column.fill_null(0) if column.null_count else column).to_numpy())


def _part_numbers(ids: Any, count: int) -> NDArray[np.uint8]:
    """Equal ids must agree; an uneven spread only costs time."""
    if count == 1:
        return np.zeros(len(ids), np.uint8)
    if isinstance(ids, np.ndarray):
        # As buckets go, so that one part after another adds to the next columns of the sums.
        return bucket_among(hashes(pa.array(ids)), count).astype(np.uint8)
    # For text that one is too slow to take of every row.
    _, offsets, text = (ids.fill_null("?") if ids.null_count else ids).buffers()
    first = 0 if ids.null_count else ids.offset
    edges = np.frombuffer(offsets, np.int64)[first : first + len(ids) + 1]
    letters = np.frombuffer(text, np.uint8)
    start, last = edges[:-1], edges[1:] - 1
    key = np.zeros(len(ids), np.uint32)
    # Serial numbers vary at the end, and e-mail addresses near the beginning.
    for place in (start + ((last - start) >> 2), np.maximum(last - 1, start), last):
        key <<= 8
        key |= letters.take(place)
    key *= np.uint32(2654435761)
    key >>= 33 - count.bit_length()
    return np.asarray(key, np.uint8)
