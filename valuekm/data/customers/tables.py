"""The running totals that blocks of cells are added to, on the way to the table of sums."""

from typing import NamedTuple, Self

import numpy as np

from valuekm.core.arrays import Floats, Ints, summed
from valuekm.core.sums import Track
from valuekm.data.customers.cells import Block


class Customers(NamedTuple):
    """A block's customers."""

    #: Each one's column among the buckets, and among the groups.
    bucket: Ints
    group: Ints
    last: Ints
    baseline: Floats


class Tables(NamedTuple):
    """Each table has a row per period. Its last column is a spare, which nobody reads."""

    #: n, x, y, xx, xy, w and any excess. So far, n, y and w hold only each customer's last period:
    #: their count, their value in it and their total.
    by_bucket: Floats
    #: The margins by cohort and by calendar period, and how many are active.
    by_group: Floats
    #: Minus the least that anyone in each group had, and the most.
    extremes: Floats

    @classmethod
    def empty(cls, periods: int, buckets: int, groups: int, *, capped: bool) -> Self:
        shapes = (6 + capped, periods, buckets), (9, periods, groups), (2, groups)
        return cls._make(map(np.zeros, shapes))

    def add(self, block: Block, customers: Customers, track: Track, cap: float | None) -> None:
        (_, periods, width), groups = self.by_bucket.shape, self.extremes.shape[1]
        n, x, y, xx, xy, w, *excess = self.by_bucket.reshape(-1, periods * width)
        *by_cohort, dated, dated_squares, active = self.by_group.reshape(9, -1)
        who, period = block.customer.astype(np.intp), block.period.astype(np.intp)
        place, group = period * width, customers.group.take(who)
        place += customers.bucket.take(who)

        z = share = block.value
        if track != "all":
            baseline = customers.baseline.take(who)
            z = z.clip(0, baseline) if track == "gross" else z
            share = z / baseline
            z = share if track == "own" else z
        least, most = float(share.min(initial=0)), float(share.max(initial=0))
        for table, side, furthest in zip(self.extremes, (-1, 1), (-least, most), strict=True):
            if furthest > (bar := table[:-1].min()):  # few cells can be a new extreme
                beyond = np.flatnonzero(side * share > bar)
                np.maximum.at(table, group.take(beyond), side * share.take(beyond))
        if cap is not None and max(-least, most) > cap:
            beyond = np.flatnonzero(np.abs(z) > cap)
            _add(excess[0], place[beyond], z[beyond] - z[beyond].clip(-cap, cap))
            z = z.clip(-cap, cap)

        cohort = (periods - 1 - customers.last) * groups + customers.group
        period *= groups
        date, later = cohort.take(who), z * (block.period > 0)
        date += period
        group += period
        _add(active, group, 1.0)
        _add(dated, date, later)
        _add(dated_squares, date, later * z)

        # A cell is the next period's x, unless that is not observed: then it goes to the spare.
        final, pairs = np.flatnonzero(date >= (periods - 1) * groups), np.flatnonzero(block.follows)
        _add(y, place.take(final), z.take(final))
        place += width
        place[final] = width - 1
        _add(x, place, z)
        _add(xx, place, z * z)
        _add(xy, place.take(pairs), z.take(pairs) * z[1:].take(pairs))

        repeat = summed(who, later, block.size)
        start = np.ones(block.size) if track == "own" else customers.baseline
        moments = (1.0, start, repeat, start * start, start * repeat, repeat * repeat)
        for table, amounts in zip(by_cohort, moments, strict=True):
            _add(table, cohort, amounts)
        leaves = customers.last * width + customers.bucket
        _add(n, leaves, 1.0)
        _add(w, leaves, start + repeat)


def _add(table: Floats, places: Ints, amounts: Floats | float) -> None:
    # NumPy is twenty times slower with floats that were pickled, until they are viewed anew.
    np.add.at(table, places, np.asarray(amounts).view(table.dtype))
