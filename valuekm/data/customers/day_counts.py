"""Timestamps as whole days, and the number of rows on each day."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Ints, Times
from valuekm.core.periods import NEVER
from valuekm.core.threads import on_threads
from valuekm.data.customers.partition import slabs

_NOT_A_TIME = np.iinfo(np.int64).min


class Days(NamedTuple):
    #: Days since 1970, with NEVER for a missing one.
    values: Ints
    has_time_of_day: bool


def convert_to_days(times: Times) -> Days:
    ticks = times.view(np.int64)
    ticks_per_day = int(np.datetime64(1, "D").astype(times.dtype).astype(np.int64))
    days = np.empty(len(ticks), np.int32)

    def convert(rows: slice) -> bool:
        whole, is_missing = ticks[rows] // ticks_per_day, ticks[rows] == _NOT_A_TIME
        days[rows] = whole
        days[rows][is_missing] = NEVER
        return ticks_per_day > 1 and bool(
            ((whole * ticks_per_day != ticks[rows]) > is_missing).any()
        )

    return Days(days, any(on_threads(convert, slabs(len(ticks)))))


def count_days(days: Ints) -> Counter[int]:
    """Count the rows on each day other than NEVER."""

    def count(rows: slice) -> tuple[Ints, Ints]:
        known = days[rows] if days[rows].max(initial=0) < NEVER else days[rows][days[rows] < NEVER]
        first = int(known.min(initial=NEVER))
        counts = np.bincount(np.subtract(known, first, dtype=np.intp))
        present = np.flatnonzero(counts)
        return first + present, counts.take(present)

    present, counts = map(np.concatenate, zip(*on_threads(count, slabs(len(days))), strict=True))
    present, index = np.unique(present, return_inverse=True)
    totals = np.bincount(index, counts).astype(np.int64)
    return Counter(dict(zip(present.tolist(), totals.tolist(), strict=True)))
