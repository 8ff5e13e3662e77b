"""The table of sums that joins a log to the mathematics of value curves."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from valuekm.core.arrays import Floats

#: The value z being tracked: money, money of those with a positive baseline, that money kept
#: between 0 and the baseline, or money over the baseline.
Track = Literal["all", "net", "gross", "own"]
#: Hashing into B buckets moves a standard error by about 1 / √(2B): 1% and 6% for these.
MOST_BUCKETS, FEWEST_BUCKETS = 4096, 128


class Margins(NamedTuple):
    """The edges of one group's cohort triangle.

    A cohort here is the customers who have finished equally many periods, the oldest first. So
    cohort c is at age a in calendar period c + a, and all are last seen in the same one. A
    customer's `start` is z in period 0, and their `repeat` is z added up over the later periods.
    """

    # By cohort.
    customers: Floats
    start: Floats
    repeat: Floats
    start_start: Floats
    start_repeat: Floats
    repeat_repeat: Floats
    # From period 1 on: z by age, and z and z² by calendar period.
    aged: Floats
    dated: Floats
    dated_squares: Floats


#: The places of the tables in `Sums`.
N, X, Y, XX, XY, W, EXCESS = range(7)


class Sums(NamedTuple):
    """One group's totals over the customers observed in each period.

    With z the value being tracked, y is z in that period, x is z in the one before, and w is z
    added up over all earlier ones.
    """

    #: n, x, y, xx, xy, w and, if z was capped, the excess that was cut off y. Each has a row per
    #: period and a column per bucket of customers.
    tables: Floats
    #: How many have a value other than zero in each period.
    active: Floats
    margins: Margins
    #: The least and the most that anyone had in a period, with 0 between them: as a share of
    #: their own baseline, unless all customers' money is tracked.
    lowest: float
    highest: float

    @property
    def y(self) -> Floats:
        return np.asarray(self.tables[Y])

    @property
    def observed(self) -> Floats:
        """How many are observed in each period, up to the last in which any are."""
        count = self.margins.customers.cumsum()[::-1]
        return np.asarray(count[count > 0])

    @property
    def baseline(self) -> Floats:
        """z in period 0, among those observed in each period."""
        return np.asarray(self.margins.start.cumsum()[::-1])


def side_by_side(parts: Sequence[Sums]) -> Sums:
    """Join the sums of different customers, each part keeping its own buckets."""
    return _joined(parts, lambda tables: np.concatenate(tables, axis=2))


def added(parts: Sequence[Sums]) -> Sums:
    """Join the sums of different customers who were hashed into the same buckets."""
    return _joined(parts, lambda tables: reduce(np.add, tables))


def pooled(groups: Sequence[Sums]) -> Sums:
    """Several groups as one. Those that were hashed alike share buckets, beyond the most needed."""
    hashed: dict[int, list[Sums]] = {}
    parts: list[Sums] = []
    for sums in groups:
        buckets = sums.tables.shape[2]
        (parts if buckets >= sums.observed[0] else hashed.setdefault(buckets, [])).append(sums)
    for buckets, alike in hashed.items():
        lots = min(math.ceil(MOST_BUCKETS / buckets), len(alike))
        parts += [added(alike[lot::lots]) for lot in range(lots)]
    return side_by_side(parts)


def together(parts: Sequence[Margins]) -> Margins:
    """The margins of several groups taken as one."""
    return Margins._make(np.sum(parts, axis=0))


def _joined(parts: Sequence[Sums], join: Callable[[Sequence[Floats]], Floats]) -> Sums:
    tables, active, margins, lowest, highest = zip(*parts, strict=True)
    return Sums(join(tables), np.sum(active, axis=0), together(margins), min(lowest), max(highest))
