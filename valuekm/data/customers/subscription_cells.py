"""From a subscription timeline to cells on customers' clocks."""

from dataclasses import replace

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, expand_ranges
from valuekm.core.periods import NEVER, Period
from valuekm.data.customers.cells import Cells, net_cells
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.timeline import Segments


def count_months(clock: Clock) -> int:
    """Return how many monthly values add up to the value of one period."""
    return clock.period.length if clock.period.in_months else 1


def find_active_periods(
    segments: Segments, clock_start: Ints, last: Ints, clock: Clock, parts: int = 1
) -> tuple[Ints, Ints]:
    """Return the range [first, stop) of periods on whose measuring day each segment is active.

    With `parts` above 1 the range counts months, of which a period has that many.
    """
    anchor = clock.anchor(clock_start)
    unit = Period("month") if parts > 1 else clock.period
    # The first period whose first day is d or later is one past that of d − 1.
    # The first period whose last day is d or later is that of d.
    shift = int(not clock.calendar and clock.baseline is None)
    zero = unit.position(anchor, clamp=False) - (clock.first * parts + shift) * unit.width
    zero = zero.astype(np.int32).take(segments.key)
    first, stop = (
        (unit.position(day - shift, clamp=True).astype(np.int32) - zero) // unit.width
        for day in (segments.start, segments.end)
    )
    first = first.clip((clock.first - (clock.baseline or 0)) * parts)
    limit = np.where(last < 0, -NEVER, (last + 1) * parts).take(segments.key)
    return first, np.maximum(np.minimum(stop, limit), first)


def find_measured(segments: Segments, clock_start: Ints, last: Ints, clock: Clock) -> Bools:
    """Return which segments are active on a day on which a cell is measured."""
    first, stop = find_active_periods(segments, clock_start, last, clock, count_months(clock))
    return np.asarray(first < stop)


def expand_segments(
    segments: Segments, clock_start: Ints, last: Ints, clock: Clock, parts: int
) -> tuple[Ints, Ints, Floats]:
    """Return (customer, period, value) for each period in which a segment is active.

    A period after the baseline is the mean of its `parts` months, so that money over a span does
    not depend on the period. A baseline period is the rate on its last day.
    """
    first, stop = find_active_periods(segments, clock_start, last, clock)
    if parts == 1:
        index, period = expand_ranges(first, stop)
        return segments.key.take(index), period, segments.rate.take(index)
    index, baseline_period = expand_ranges(first, np.minimum(stop, clock.first).clip(first))
    first, stop = find_active_periods(segments, clock_start, last, clock, parts)
    first = first.clip(clock.first * parts)
    later, period = expand_ranges(first // parts, np.where(first < stop, -(-stop // parts), -NEVER))
    months = np.minimum(stop.take(later), (period + 1) * parts)
    months -= np.maximum(first.take(later), period * parts)
    rate = np.append(segments.rate.take(index), segments.rate.take(later) * months / parts)
    return segments.key.take(np.append(index, later)), np.append(baseline_period, period), rate


def sample_cells(cells: Cells, clock: Clock) -> Cells:
    """Return the customers with each period's value read on one day, and not added up by month."""
    if cells.log is None:
        return cells
    rows = cells.rows
    assert rows.end is not None
    segments = Segments(rows.who, rows.day, rows.end, rows.value)
    customer, period, value = expand_segments(segments, cells.start, cells.last, clock, 1)
    if clock.first:  # the baseline is such a value already
        is_later, owners = period > 0, np.flatnonzero(cells.baseline)
        customer = np.append(owners, customer[is_later])
        period = np.append(0 * owners, period[is_later])
        value = np.append(cells.baseline[owners], value[is_later])
    block = net_cells(rows.customers, customer, period, value)
    return replace(cells, baseline=block.totals(0, 0), blocks=(block,))
