"""The definition of net and gross revenue retention, for every analysis that reports them.

A customer's *base* is their recurring revenue one window earlier, or for orders their total over
the previous window. Their *current* value is the same quantity now. Over the customers with a
positive base, net retention is Σ current / Σ base. Gross retention first clips each current value
to between 0 and the base.
"""

import math
import operator
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints
from valuekm.core.rows import Rows
from valuekm.data.customers.bridging import (
    PERIOD_BITS,
    YEAR,
    Pairs,
    calendar_cells,
    find_coverage,
    make_keys,
    pair_periods,
)
from valuekm.data.customers.cells import Block, Cells
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.positions import to_positions
from valuekm.data.customers.store import Grouping, Store, entries

#: A difference of running totals below this fraction of the totals is rounding error.
_ROUNDING_ERROR = 1e-14
#: Rows are processed in batches of about this size, which bounds the memory used.
_BATCH_ROWS = 1 << 17


class RetentionSums(NamedTuple):
    """Totals over the customers with a positive base. Those of different customers add."""

    base: float = 0.0
    net: float = 0.0
    gross: float = 0.0
    customer_count: float = 0.0

    def compute_rate(self, *, gross: bool = False) -> float:
        """Return net or gross retention; NaN without a base."""
        return (self.gross if gross else self.net) / self.base if self.base > 0 else math.nan


def compute_terms(base: Floats, current: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each customer's term in the `base`, `net` and `gross` sums, for a positive `base`."""
    return base, current, current.clip(0, base)


def pair_trailing_totals(block: Block, window: int, period_count: int) -> tuple[Pairs, Ints]:
    """Pair each customer's total over the last `window` periods with that over the window before.

    The totals change only where a cell enters or leaves a window, so each pair holds from its
    `period` up to a stop period, which is also returned. Only positive bases are kept.
    """
    # A cell enters the current window, then moves to the base window, and then leaves that.
    keys = make_keys(block.customer, block.period) << 2
    events = np.concatenate([keys + (stage * window << 2) + stage for stage in range(3)])
    events.sort(kind="stable")  # merges three sorted runs
    stage, events = events & 3, events >> 2
    period = events & (1 << PERIOD_BITS) - 1
    entered, moved = ((stage == each).cumsum(dtype=np.int32) for each in (0, 1))
    left = np.arange(1, len(events) + 1, dtype=np.int32) - entered - moved
    # While a base window has cells, the next event is the same customer's.
    index = np.flatnonzero(((moved > left) & (period < period_count))[:-1] & (np.diff(events) > 0))
    running_total = np.append(0, block.value.cumsum())
    newest, middle, oldest = (running_total.take(n.take(index)) for n in (entered, moved, left))
    pairs = Pairs(
        events.take(index) >> PERIOD_BITS, period.take(index), middle - oldest, newest - middle
    )
    has_base = pairs.previous > _ROUNDING_ERROR * np.abs(middle)
    return pairs.select(has_base), period.take(index[has_base] + 1).clip(max=period_count)


def sum_annual_retention(rows: Rows, stop: int | Ints, group: Ints, group_count: int) -> Floats:
    """Sum retention over the year before the day `stop`, which may differ by row.

    `group` has each customer's group. The result has a row of `RetentionSums` for each group.
    """
    pairs = pair_periods(calendar_cells(rows, YEAR, stop, 2), 1, 2)
    pairs = pairs.select(pairs.previous > 0)
    terms, codes = compute_terms(pairs.previous, pairs.current), group.take(pairs.owner)
    return np.column_stack([np.bincount(codes, each, group_count) for each in (*terms, None)])


def has_annual_retention(store: Store, clock: Clock, *, recurring: bool) -> bool:
    """Test whether the log has the year after every origin, and for orders the year before too."""
    origins = clock.anchor(entries(store)[0])
    if (YEAR.boundary(origins, 1) > clock.as_of + 1).any():
        return False
    if recurring:
        return True
    coverage = find_coverage(store.changed(to_positions), clock)
    return bool(coverage.includes(YEAR.boundary(origins, -1), origins).all())


def sum_retention_from_origin(
    store: Store, clock: Clock, grouping: Grouping
) -> list[RetentionSums]:
    """Sum each group's retention over the year that follows its customers' origins."""
    group_count = len(grouping.labels)

    def sum_partition(cells: Cells) -> Floats:
        group, stop = grouping.codes(cells), YEAR.boundary(clock.anchor(cells.start), 1)
        table = np.zeros((group_count, len(RetentionSums._fields)))
        for batch in cells.rows.runs(_BATCH_ROWS):
            rows = cells.rows.of(batch)
            row_stop = stop[batch].take(rows.who)
            table += sum_annual_retention(rows, row_stop, group[batch], group_count)
        return table

    return list(map(RetentionSums._make, store.reduce(sum_partition, operator.add).tolist()))
