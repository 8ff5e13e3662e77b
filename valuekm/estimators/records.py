"""Subjects' comings and goings as records: sorting them, and finding which times tie."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Floats, Ints

#: The kinds of record. The first two are also what False and True cast to.
CENSORED, EVENT, ENTRY, COMPETING = 0, 1, 2, 3
# Of a float's 12 bits of sign and exponent, times that are more than noise need only 6.
_SPARE_BITS = 6
# This many records are counted at once: few enough for their keys to stay in the cache.
_BLOCK = 1 << 16


class Records(NamedTuple):
    """Things that happened, each to `weight` subjects. Columns that say nothing are None."""

    time: NDArray[Any]
    kind: NDArray[Any]
    group: NDArray[Any] | None = None
    stratum: NDArray[Any] | None = None
    weight: Floats | None = None

    def take(self, rows: Ints) -> "Records":
        return Records._make(None if column is None else column.take(rows) for column in self)

    @property
    def codes(self) -> dict[str, NDArray[Any]]:
        """The columns that classify a record."""
        columns = {"kind": self.kind, "group": self.group, "stratum": self.stratum}
        return {name: column for name, column in columns.items() if column is not None}


class Subjects(NamedTuple):
    """Rows that keep each entry with its exit, as records do not. Each is `size` subjects."""

    time: Floats
    kind: NDArray[Any]
    group: NDArray[Any]
    stratum: NDArray[Any]
    entry: Floats
    size: Floats

    def take(self, rows: Ints) -> "Subjects":
        return Subjects._make(column.take(rows) for column in self)


class Ties(NamedTuple):
    """The records that tie with the one before, and for each the first record of its tie."""

    later: Ints
    first: Ints

    @classmethod
    def of(cls, tied: Bools) -> "Ties":
        """From whether each record but the first ties with the one before."""
        later = np.flatnonzero(tied) + 1
        begins = np.ones(len(later), bool)
        begins[1:] = later[1:] - later[:-1] > 1
        return cls(later, np.maximum.accumulate(np.where(begins, later - 1, 0)))


def in_order(records: Records) -> Records:
    """A copy sorted by time, by the quickest means that the records allow."""
    widths = [int(column.max()).bit_length() for column in records.codes.values()]
    latest = float(records.time.max())
    few_times = latest * 2 ** sum(widths) <= 4 * len(records.time)
    if few_times and (counted := _counted(records, widths, latest)):
        return counted
    if records.weight is None and sum(widths) <= _SPARE_BITS and latest < 2**52:
        return _sorted_as_numbers(records, widths, latest)
    return records.take(np.argsort(records.time))


def remove_noise(ordered: Floats) -> float:
    """Make times that differ only by float noise equal, in place; return the widest such gap.

    That is √ε of the mean time or of 1, as in R's survival. It is held down where R's rule would
    tie times that plainly differ: in a tiny unit, beside one huge time, or a whole number apart.
    """
    gaps = ordered[1:] - ordered[:-1]
    unique = ordered if gaps.all() else ordered[np.append(True, gaps > 0)]
    usual = 2.0**-26 * max(unique.mean(), 1)
    cautious = max(1e-6 * unique[len(unique) // 2], 1e-15 * unique[-1])
    tolerance = float(min(usual, cautious, 0.5))
    if ordered[0] <= tolerance:
        ordered[0] = 0
    ties = Ties.of(gaps <= tolerance)
    ordered[ties.later] = ordered[ties.first]
    return tolerance


def without_noise(times: Floats) -> Floats:
    """The times in their own order, with those that differ only by float noise made equal."""
    unique, index = np.unique(times, return_inverse=True)
    remove_noise(unique)
    return unique.take(index).reshape(times.shape)


def _counted(records: Records, widths: list[int], latest: float) -> Records | None:
    """If the times are whole numbers, count the equal records and sort nothing."""
    if (records.time[:64] % 1).any():
        return None
    counts = np.zeros(int(latest + 1) << sum(widths))
    narrow = np.promote_types(np.min_scalar_type(len(counts)), np.uint16)
    for start in range(0, len(records.time), _BLOCK):
        part = Records._make(c if c is None else c[start : start + _BLOCK] for c in records)
        key = part.time.astype(narrow)
        if (key != part.time).any():
            return None
        weight = 1.0 if part.weight is None else part.weight
        np.add.at(counts, _pack(key, part, widths).astype(np.intp), weight)
    key = np.flatnonzero(counts)
    totals = counts[key]
    return _unpack(key, records, widths)._replace(time=key.astype(float), weight=totals)


def _sorted_as_numbers(records: Records, widths: list[int], latest: float) -> Records:
    """NumPy sorts numbers three times faster than it finds their order, so make each record one.

    Positive floats sort as their bits do. Scaling by a power of two, which loses nothing, clears
    the top bits and leaves room for the codes.
    """
    scale = 2.0 ** (2 ** (12 - _SPARE_BITS) - 1024 - math.frexp(latest)[1])
    time = records.time * scale
    key = _pack(np.abs(time, out=time).view(np.uint64), records, widths)  # -0.0 has a top bit
    key.sort()
    records = _unpack(key, records, widths)
    time /= scale
    return records._replace(time=time)


def _pack(key: NDArray[Any], records: Records, widths: list[int]) -> NDArray[Any]:
    """Shift the records' codes into the low bits of `key`, in place."""
    for column, width in zip(records.codes.values(), widths, strict=True):
        key <<= width
        key |= column
    return key


def _unpack(key: NDArray[Any], records: Records, widths: list[int]) -> Records:
    """Shift the codes back out of `key`, in place, and put them in the records."""
    codes = {}
    for (name, column), width in reversed(list(zip(records.codes.items(), widths, strict=True))):
        codes[name] = key.astype(column.dtype) & (2**width - 1)
        key >>= width
    return records._replace(**codes)
