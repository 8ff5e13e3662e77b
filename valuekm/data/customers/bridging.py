"""Cells in calendar time, and their comparison with the cells of an earlier period."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from valuekm.core.arrays import Bools, Floats, Ints, expand_ranges
from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.data.customers.cells import Block, net_cells
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.store import Store

YEAR = Period("year")
#: The fraction by which a span may fall short and still count as whole.
_SPAN_TOLERANCE = 0.02
#: The bits of a cell's key that hold its period. They leave room for 3 × `MOST_PERIODS`.
PERIOD_BITS = 16


class Pairs(NamedTuple):
    """Each owner's value in a period and in its comparison period, unless both are 0."""

    #: The index that a `Block` calls `customer`.
    owner: Ints
    period: Ints
    previous: Floats
    current: Floats

    def select(self, mask: Bools) -> "Pairs":
        indices = np.flatnonzero(mask)
        return Pairs._make(column.take(indices) for column in self)


def calendar_cells(rows: Rows, period: Period, stop: int | Ints, periods: int) -> Block:
    """Net `rows` into the `periods` before the day `stop`, which may differ by row.

    A subscription counts on a period's last day.
    """
    first = period.elapsed(stop, rows.day) + periods
    if rows.end is None:
        inside = (first >= 0) & (first < periods)
        kept = slice(None) if inside.all() else np.flatnonzero(inside)
        return net_cells(rows.customers, rows.who[kept], first[kept], rows.value[kept])
    after = (period.elapsed(stop, rows.end) + periods).clip(max=periods)
    row_index, cell_period = expand_ranges(first.clip(0), after)
    owner, value = rows.who.take(row_index), rows.value.take(row_index)
    return net_cells(rows.customers, owner, cell_period, value)


def make_keys(owner: Ints, period: Ints) -> Ints:
    """Pack each owner and period into one integer that sorts as the cells of a `Block` do."""
    return np.asarray((owner.astype(np.int64) << PERIOD_BITS) + period)


def find_cells(block: Block, owner: Ints, period: Ints) -> tuple[Ints, Bools]:
    """Return the index in `block` of each (`owner`, `period`) cell, and whether it exists."""
    keys = np.append(make_keys(block.customer, block.period), np.iinfo(np.int64).max)
    queries = make_keys(owner, period)
    index = keys.searchsorted(queries)
    return index, keys.take(index) == queries


def look_up_values(block: Block, owner: Ints, period: Ints) -> Floats:
    """Return the value of each (`owner`, `period`) cell, or 0 where `block` has none."""
    index, exists = find_cells(block, owner, period)
    return np.where(exists, np.append(block.value, 0).take(index), 0.0)


def pair_periods(block: Block, lag: int, period_count: int) -> Pairs:
    """Pair the value in each of `period_count` periods with that of `lag` periods before."""
    source = np.flatnonzero(block.period < period_count - lag)
    keys = make_keys(block.customer, block.period)
    queries = keys.take(source) + lag
    target = (source + 1 if lag == 1 else keys.searchsorted(queries)).clip(max=len(keys) - 1)
    has_target = keys.take(target) == queries
    previous = np.zeros(len(keys))
    previous[target[has_target]] = block.value.take(source[has_target])
    ended = source[~has_target]
    return Pairs(
        np.concatenate([block.customer, block.customer.take(ended)]),
        np.concatenate([block.period, block.period.take(ended) + lag]),
        np.concatenate([previous, block.value.take(ended)]),
        np.concatenate([block.value, np.zeros(len(ended))]),
    )


class Coverage(NamedTuple):
    """How far back an order log goes."""

    #: The day of the first row.
    first_day: int
    #: See `Clock.covered_from`.
    covered_from: int

    def includes(self, start: ArrayLike, stop: ArrayLike) -> Bools:
        """Test whether the log covers the days from `start` up to `stop`, to within 2%.

        The two allowances do not add up, or a year of 11 monthly invoices would count as whole.
        """
        tolerance = _SPAN_TOLERANCE * np.subtract(stop, start)
        return np.asarray(np.minimum(self.covered_from, self.first_day - tolerance) <= start)


def find_coverage(positions: Store, clock: Clock) -> Coverage:
    """Find the coverage of a store of `Positions`. It begins no earlier than `new_since`."""
    first_day = positions.reduce(lambda p: int(p.rows.day.min(initial=clock.as_of + 1)), min)
    if clock.new_since is None:
        return Coverage(first_day, clock.covered_from)
    return Coverage(first_day, max(clock.covered_from, clock.new_since))


def count_periods_per_year(period: Period) -> int:
    """Count the whole periods in a year; at least 1.

    >>> [count_periods_per_year(Period.parse(text)) for text in ("month", "week", "2 years")]
    [12, 52, 1]
    """
    return max((12 if period.in_months else 365) // period.length, 1)


def is_year(period: Period, period_count: int) -> bool:
    """Test whether `period_count` periods are the nearest to a year, and within 2% of one."""
    error = abs(period_count * period.days / YEAR.days - 1)
    return period_count == count_periods_per_year(period) and error <= _SPAN_TOLERANCE
