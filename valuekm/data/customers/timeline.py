"""The subscription timeline: each customer's rate and attributes, piecewise constant in time.

Spells, invoices and prorated invoice lines of one business give the same timeline, and every
analysis reads only that. All functions here see the complete rows of some customers.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from valuekm.core.arrays import Bools, Floats, Ints, run_starts, summed
from valuekm.core.periods import NEVER, Period
from valuekm.core.rows import Rows
from valuekm.data.customers.ordering import sorted_pairs
from valuekm.data.customers.partition import Columns
from valuekm.data.customers.service_periods import compute_monthly_rates
from valuekm.data.customers.versions import truncate_versions

#: Rates that differ by less than this share are equal: 1,200 a year is 100 a month.
_RELATIVE_TOLERANCE = 1e-9
#: The absolute rates of one key add up to under 2**62 in fixed point, so int64 cannot overflow.
_FIXED_POINT_BITS = 62


class TimelineRules(NamedTuple):
    """The options that decide how rows become a timeline."""

    #: The panel's period, if each amount pays for its own start to end and is still to be divided.
    service_period_unit: Period | None = None
    #: A gap of up to this many days between two payments is filled at the earlier rate.
    grace_days: int = 0
    #: The same for a gap that is still open on `as_of`.
    open_gap_days: int = 0


class Segments(NamedTuple):
    """Intervals [start, end) with a constant rate other than 0, sorted by key and start."""

    key: Ints
    start: Ints
    end: Ints
    rate: Floats

    def take(self, index: Ints | Bools) -> "Segments":
        return Segments(self.key[index], self.start[index], self.end[index], self.rate[index])


class Timeline(NamedTuple):
    """The timeline of some customers. No segment ends later than the day after `as_of`."""

    #: Keyed by customer.
    totals: Segments
    #: The same for each customer and label. It is keyed by customer, and sorted by label next.
    holdings: Segments
    #: The label of each segment of `holdings`; None if no attributes are kept.
    labels: Ints | None
    #: Each input row's first paid day and its end, after trials and versions.
    row_start: Ints
    row_end: Ints
    #: The rows that a later version cut short, and the customers whose credits exceeded their rate.
    replaced_count: int
    overcredited_count: int


def build_timeline(
    columns: Columns, customer_index: Ints, as_of: int, rules: TimelineRules
) -> Timeline:
    """Build the timeline of rows that are sorted by customer and day.

    `columns` has `day`, `end` (exclusive) and `value`, and optionally `paid_from` (the end of a
    trial), `subscription` (the id that versions share) and `label` (the kept attributes' code).
    """
    end, rate, labels = columns["end"], np.nan_to_num(columns["value"]), columns.get("label")
    start = np.minimum(columns["paid_from"], end) if "paid_from" in columns else columns["day"]
    if unit := rules.service_period_unit:
        is_charged, rate = rate != 0, compute_monthly_rates(customer_index, start, end, rate)
        rate *= unit.days / Period("month").days
        end = np.where(is_charged & (rate == 0), start, end)
    replaced_count = 0
    if "subscription" in columns:
        truncated = truncate_versions(customer_index, columns, rate, is_invoiced=unit is not None)
        replaced_count = int(((truncated < end) & (rate != 0)).sum())
        end = np.minimum(end, truncated)
        start = np.minimum(start, end)

    rows = Segments(customer_index, start, np.minimum(end, as_of + 1), rate)
    if not (is_paid := (rate != 0) & (start < rows.end)).all():
        rows, labels = rows.take(is_paid), None if labels is None else labels[is_paid]
    if rules.grace_days:
        rows = _fill_gaps_at_each_rate(rows, as_of, rules)
    totals, overcredited_count = sum_segments(rows), 0
    if unit and (is_negative := totals.rate < 0).any():
        overcredited_count = len(np.unique(totals.key[is_negative]))
        rows, labels = _offset_excess_credit(rows, labels, totals.take(is_negative))
        totals = totals.take(~is_negative)
    gaps = _find_short_gaps(totals, as_of, rules) if rules.grace_days else None
    if gaps is not None:
        totals = _join_equal(_fill_gaps(totals, totals.key, gaps))
    holdings, labels = _split_by_label(rows, labels, totals, gaps)
    return Timeline(totals, holdings, labels, start, end, replaced_count, overcredited_count)


def _split_by_label(
    rows: Segments, labels: Ints | None, totals: Segments, gaps: Segments | None
) -> tuple[Segments, Ints | None]:
    """Return `Timeline.holdings` and their labels."""
    if labels is None:
        return totals, None
    if not (run_starts(labels) > run_starts(rows.key)).any():  # one label for each customer
        label_by_customer = np.zeros(rows.key.max(initial=0) + 1, labels.dtype)
        label_by_customer[rows.key] = labels
        return totals, label_by_customer.take(totals.key)
    order, owners, labels = sorted_pairs(rows.key, labels)
    is_first = run_starts(owners) | run_starts(labels)
    owners, labels = owners[is_first], labels[is_first]
    holdings = sum_segments(rows.take(order)._replace(key=is_first.cumsum() - 1))
    if gaps is not None:
        holdings = _join_equal(_fill_gaps(holdings, owners.take(holdings.key), gaps))
    return holdings._replace(key=owners.take(holdings.key)), labels.take(holdings.key)


def _offset_excess_credit(
    rows: Segments, labels: Ints | None, negative: Segments
) -> tuple[Segments, Ints | None]:
    """Add rows that cancel the `negative` totals, each under a label of its customer's credits."""
    order = np.argsort(np.append(rows.key, negative.key), kind="stable")
    if labels is not None:
        credit_label = np.zeros(rows.key.max() + 1, labels.dtype)
        np.maximum.at(credit_label, rows.key, labels * (rows.rate < 0))
        labels = np.append(labels, credit_label.take(negative.key)).take(order)
    offsets = negative._replace(rate=-negative.rate)
    return Segments._make(map(np.append, rows, offsets)).take(order), labels


def sum_segments(rows: Segments) -> Segments:
    """Add up the intervals of each key, and join neighbours with equal rates.

    `rows` must be sorted by key. The result does not depend on their order within a key.
    """
    if not ((rows.start[1:] < rows.end[:-1]) & (rows.key[1:] == rows.key[:-1])).any():
        return _join_equal(rows)
    # A running sum in fixed point is exact, so no rounding error outlives the row that caused it.
    gross = summed(rows.key, np.abs(rows.rate))
    exponent = np.frexp(gross)[1] - _FIXED_POINT_BITS
    change = np.ldexp(rows.rate, -exponent.take(rows.key)).astype(np.int64)
    order, key, day = sorted_pairs(np.tile(rows.key, 2), np.append(rows.start, rows.end))
    level = np.append(change, -change).take(order).cumsum()[:-1]
    # Each key's last level is exactly 0, which also separates it from the next key.
    index = np.flatnonzero((day[:-1] < day[1:]) & (np.abs(level) > 2**_FIXED_POINT_BITS * 1e-14))
    key = key.take(index)
    rate = np.ldexp(level.take(index), exponent.take(key))
    return _join_equal(Segments(key, day.take(index), day.take(index + 1), rate))


def sum_holdings(rows: Rows) -> Rows:
    """Add up the concurrent holdings of each customer."""
    assert rows.end is not None
    totals = sum_segments(Segments(rows.who, rows.day, rows.end, rows.value))
    return Rows(rows.customers, totals.key, totals.start, totals.rate, totals.end)


def find_first_paid(totals: Segments, customer_count: int) -> Ints:
    """Return each customer's first day with a positive rate, or NEVER."""
    paid = totals if (is_paid := totals.rate > 0).all() else totals.take(is_paid)
    first, first_paid = run_starts(paid.key), np.full(customer_count, NEVER, np.int32)
    first_paid[paid.key[first]] = paid.start[first]
    return first_paid


def _join_equal(segments: Segments) -> Segments:
    key, start, end, rate = segments
    is_first = run_starts(key)
    is_first[1:] |= start[1:] != end[:-1]
    is_first[1:] |= np.abs(np.diff(rate)) > _RELATIVE_TOLERANCE * np.abs(rate[1:])
    if is_first.all():
        return segments
    first = np.flatnonzero(is_first)
    last = np.append(first[1:], len(key)) - 1
    return Segments(key.take(first), start.take(first), end.take(last), rate.take(first))


def _find_short_gaps(totals: Segments, as_of: int, rules: TimelineRules) -> Segments:
    """Return the gaps to fill, each with the rate before it."""
    is_last = np.roll(run_starts(totals.key), -1)
    gap_end = np.where(is_last, as_of + 1, np.roll(totals.start, -1)).astype(totals.end.dtype)
    gaps = Segments(totals.key, totals.end, gap_end, totals.rate)
    length, limit = gaps.end - gaps.start, np.where(is_last, rules.open_gap_days, rules.grace_days)
    return gaps.take((length > 0) & (length <= limit) & (totals.rate > 0))


def _fill_gaps(segments: Segments, customer_index: Ints, gaps: Segments) -> Segments:
    """Extend the segments that end where one of their customer's `gaps` starts."""
    if not len(gaps.key):
        return segments
    gap_keys = (gaps.key.astype(np.int64) << 32) + gaps.start
    end_keys = (customer_index.astype(np.int64) << 32) + segments.end
    index = gap_keys.searchsorted(end_keys).clip(max=len(gap_keys) - 1)
    end = np.where(gap_keys.take(index) == end_keys, gaps.end.take(index), segments.end)
    return segments._replace(end=end)


def _fill_gaps_at_each_rate(rows: Segments, as_of: int, rules: TimelineRules) -> Segments:
    """Extend the rows that resume at the same rate, even if their customer pays for another."""
    rate_code = pd.factorize(rows.rate.astype(np.float32))[0]
    order, owners, codes = sorted_pairs(rows.key, rate_code)
    key = np.empty(len(order), np.intp)
    key[order] = (run_starts(owners) | run_starts(codes)).cumsum() - 1
    by_rate = sum_segments(rows._replace(key=key).take(order))
    return _fill_gaps(rows, key, _find_short_gaps(by_rate, as_of, rules._replace(open_gap_days=0)))
