"""From cells to the table of sums, whose size does not grow with the log."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Ints
from valuekm.core.errors import DataError
from valuekm.core.groups import MOST_GROUPS
from valuekm.core.sums import (
    FEWEST_BUCKETS,
    MOST_BUCKETS,
    Margins,
    Sums,
    Track,
    added,
    side_by_side,
)
from valuekm.data.customers.cells import Cells
from valuekm.data.customers.partition import bucket_among
from valuekm.data.customers.store import Grouping, Store
from valuekm.data.customers.tables import Customers, Tables

# Sizes of the table, in buckets × periods.
_EXACT_TABLE = 1 << 19  # up to here, every customer is a bucket
_USUAL_TABLE = 1 << 21  # groups share this many
_LARGEST_TABLE = 1 << 25


class Census(NamedTuple):
    """Per group, customers with a finished period and those tracked; then the most periods."""

    customers: Ints
    tracked: Ints
    periods: int

    def merged(self, other: "Census") -> "Census":
        return Census(
            self.customers + other.customers,
            self.tracked + other.tracked,
            max(self.periods, other.periods),
        )


def group_sums(
    store: Store, grouping: Grouping, track: Track, *, errors: bool = True, cap: float | None = None
) -> tuple[list[Sums], Census]:
    """Each group's sums. Without `errors` a group has one bucket. z is cut off at ± `cap`."""
    groups = len(grouping.labels)
    check_group_count(groups)

    def count(cells: Cells) -> Census:
        codes, tracked = grouping.codes(cells), _tracked(cells, track)
        counts = (np.bincount(codes[who], minlength=groups) for who in (cells.last >= 0, tracked))
        return Census(next(counts), next(counts), 1 + int(cells.last.max(initial=0)))

    census = store.reduce(count, Census.merged)
    periods = census.periods
    buckets = _bucket_count(census.tracked, periods) if errors else 1
    hashed = census.tracked > buckets

    def merge(ours: list[Sums], theirs: list[Sums]) -> list[Sums]:
        pairs = zip(hashed, zip(ours, theirs, strict=True), strict=True)
        return [(added if shared else side_by_side)(pair) for shared, pair in pairs]

    sums = store.reduce(
        lambda cells: _sums(cells, grouping.codes(cells), track, cap, periods, buckets, hashed),
        merge,
    )
    return sums, census


def check_group_count(groups: int) -> None:
    if groups > MOST_GROUPS:
        raise DataError(
            f"That makes at least {groups:,} groups, and the limit is {MOST_GROUPS:,}. "
            "Group by a column with fewer values, or cut numbers into bands first."
        )


def _tracked(cells: Cells, track: Track) -> Bools:
    return cells.last >= 0 if track == "all" else cells.baseline > 0


def _bucket_count(sizes: Ints, periods: int) -> int:
    """The most buckets that any group gets. A group no larger than that is not hashed."""
    if sizes.sum() * periods <= _EXACT_TABLE:
        return int(sizes.max())
    buckets = MOST_BUCKETS
    while (table := int(np.minimum(sizes, buckets).sum()) * periods) > _USUAL_TABLE:
        if buckets == FEWEST_BUCKETS:
            break
        buckets //= 2
    if table > _LARGEST_TABLE:
        raise DataError(
            f"{len(sizes):,} groups over {periods:,} periods is too many: the limit is about "
            f"{_LARGEST_TABLE // FEWEST_BUCKETS:,} points. Use fewer groups or a longer period."
        )
    return buckets


def _slots(
    cells: Cells, codes: Ints, tracked: Bools, buckets: int, hashed: Bools
) -> tuple[Ints, Ints]:
    """Each customer's column in the table, and where each group's columns begin.

    Customers who are not tracked share one more, at the end.
    """
    alone = np.flatnonzero(tracked & ~hashed.take(codes))
    counts = np.bincount(codes.take(alone), minlength=len(hashed))
    edges = np.concatenate([[0], np.where(hashed, buckets, counts).cumsum()])
    slot = edges.take(codes)
    if hashed.any():
        slot += bucket_among(cells.hashes, buckets)
    alone = alone.take(np.argsort(codes.take(alone).astype(np.uint16), kind="stable"))
    slot[alone] = np.arange(len(alone)) + np.repeat(edges[:-1] - counts.cumsum() + counts, counts)
    slot[~tracked] = edges[-1]
    return slot, edges


def _sums(
    cells: Cells,
    codes: Ints,
    track: Track,
    cap: float | None,
    periods: int,
    buckets: int,
    hashed: Bools,
) -> list[Sums]:
    tracked = _tracked(cells, track)
    slot, edges = _slots(cells, codes, tracked, buckets, hashed)
    # Customers who are not tracked go to a spare group and a spare column.
    width, groups = int(edges[-1]) + 1, len(hashed) + 1

    tables = Tables.empty(periods, width, groups, capped=cap is not None)
    for at, block in cells.placed():
        customers = Customers(
            slot[at],
            np.where(tracked[at], codes[at], groups - 1),
            cells.last[at].clip(0).astype(np.intp),
            np.where(tracked[at], cells.baseline[at], 1.0),
        )
        tables.add(block, customers, track, cap)

    n, x, y, _, _, w, *_ = tables.by_bucket
    y[:-1] += x[1:]
    # Those observed in t have had all that they will ever have, less what is still to come.
    w -= y
    for t in range(periods - 2, -1, -1):
        n[t] += n[t + 1]
        w[t] += w[t + 1]
    w[0] = 0

    def of_group(group: int, columns: slice) -> Sums:
        *by_cohort, dated, dated_squares, active = tables.by_group[:, :, group]
        aged = np.append(0, y[1:, columns].sum(axis=1))
        margins = Margins._make([*by_cohort, aged, dated, dated_squares])
        lowest, highest = tables.extremes[:, group]
        return Sums(tables.by_bucket[:, :, columns], active, margins, -lowest, highest)

    return [of_group(group, slice(*span)) for group, span in enumerate(pairwise(edges))]
