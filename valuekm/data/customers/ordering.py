"""Putting a part's rows in order of customer and time."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from valuekm.core.arrays import Ints, run_starts
from valuekm.data.customers.partition import Part, numbered


class Owners(NamedTuple):
    """Whose some rows are, each customer's being consecutive."""

    ids: pa.Array
    #: Each row's place among the ids.
    who: Ints
    #: Where each customer's rows begin, and where the last one's end.
    edges: Ints


def sort_rows(log: Part, listed: pa.Array | None) -> Owners:
    """Sort a part's columns in place, by customer and day. `listed` ids come first, as they are."""
    day, ids = log.columns["day"], None
    if listed is None and pa.types.is_integer(log.ids.type):
        code = log.ids.to_numpy()
    else:
        ids, code = numbered(log.ids if listed is None else pa.concat_arrays([listed, log.ids]))
        code = code[len(code) - len(day) :]
    found = _packed_sort(code, day)
    if found is None and ids is None:  # long numbers, which must first give way to short ones
        ids, code = numbered(log.ids)
    order, code, day[:] = found or sorted_pairs(code, day)
    for name, column in log.columns.items():
        if name != "day":
            column.copy().take(order, out=column, mode="wrap")  # no other mode writes in place
    if ids is not None:
        return Owners(ids, code, np.append(0, np.bincount(code, minlength=len(ids)).cumsum()))
    opens = run_starts(code)
    firsts = np.flatnonzero(opens)
    opens[:1] = False
    who = opens.astype(np.intp).cumsum()
    return Owners(pa.array(code.take(firsts)), who, np.append(firsts, len(code)))


def sorted_pairs(major: Ints, minor: Ints) -> tuple[Ints, Ints, Ints]:
    """The stable order of some pairs of whole numbers, and both sides in that order."""
    if found := _packed_sort(major, minor):
        return found
    order = np.lexsort((minor, major))
    return order, major.take(order), minor.take(order)


def _packed_sort(major: Ints, minor: Ints) -> tuple[Ints, Ints, Ints] | None:
    """The same, many times faster, if a pair and its row fit in one number."""
    if not len(major):
        return None
    first, row_bits = int(minor.min()), len(major).bit_length()
    minor_bits = (int(minor.max()) - first).bit_length()
    low, high = int(major.min()), int(major.max())
    room = 63 - row_bits - minor_bits
    if (high - low).bit_length() > room:
        return None
    # The top bits are put back afterwards, unless there are none to lose.
    base = 0 if max(high, -low).bit_length() <= room else low
    key = np.left_shift(major - base if base else major, minor_bits, dtype=np.int64)
    key += minor
    key -= first
    key <<= row_bits
    order = np.arange(len(key))
    key |= order
    key.sort()
    np.bitwise_and(key, (1 << row_bits) - 1, out=order)
    key >>= row_bits
    minor = key.astype(minor.dtype)
    minor &= (1 << minor_bits) - 1
    minor += first
    key >>= minor_bits
    return order, key + base if base else key, minor
