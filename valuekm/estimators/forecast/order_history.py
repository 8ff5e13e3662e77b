"""Convert a log's rows to one order per customer and day, separating refunds from losses."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide, run_starts, summed
from valuekm.core.rows import Rows

#: An order has at most `_MAX_REFUND_COUNT` refunds if they end within `_REFUND_WINDOW_DAYS` of it,
#: and otherwise one.
_MAX_REFUND_COUNT, _REFUND_WINDOW_DAYS = 4, 90
#: A customer's refunds are at most this multiple of their payments. The excess allows for fees.
_MAX_REFUND_RATIO = 1.23
#: If refunds cannot explain this share of a class of runs, all its runs are losses: for runs that a
#: payment follows, and for runs that end a customer's history.
_INTERIOR_LOSS_SHARE, _TRAILING_LOSS_SHARE = 0.08, 0.3
#: Bin edges for the log of a negative day's size over the last order's. None is a round fraction.
_LOG_RATIO_EDGES = np.arange(-2.95, 1, 0.4)
#: A day's credits and debits cancel if they differ by less than this relative rounding error.
_RELATIVE_TOLERANCE = 1e-9


class OrderHistory(NamedTuple):
    """Orders sorted by customer and day. Each customer's first order is not a loss."""

    customer: Ints
    day: Ints
    #: The positive size of each order: its amount before refunds, or the amount lost.
    amount: Floats
    is_loss: Bools
    #: The index of each customer's first order, shape (customers,).
    first_index: Ints
    #: The share of each customer's payments left after refunds, shape (customers,).
    retained_share: Floats

    def count_orders(self) -> Ints:
        """Count each customer's orders, the first included."""
        return np.diff(self.first_index, append=len(self.day))


def extract_orders(rows: Rows) -> OrderHistory:
    """Build the history from `rows` sorted by customer and day.

    Every customer needs a positive row. Days before the first one are dropped: they refund orders
    that the log lacks, or were selected by being followed by a payment.
    """
    row_index = np.flatnonzero(run_starts(rows.who) | run_starts(rows.day))
    customer, day = rows.who[row_index], rows.day[row_index]
    credit = np.add.reduceat(rows.value.clip(0), row_index, dtype=float)
    if rows.value.min() > 0:
        is_loss, retained_share = np.zeros(len(day), bool), np.ones(rows.customers)
        return OrderHistory(
            customer, day, credit, is_loss, find_run_starts(customer), retained_share
        )

    debit = -np.add.reduceat(rows.value.clip(max=0), row_index, dtype=float)
    paid_index = np.flatnonzero(credit)
    first_day = day[paid_index[find_run_starts(customer[paid_index])]]
    is_used = (day >= first_day[customer]) & ((credit > 0) | (debit > 0))
    customer, day, credit, debit = customer[is_used], day[is_used], credit[is_used], debit[is_used]
    is_loss = _detect_losses(customer, day, credit, debit)
    payments, refunds = (summed(customer, each * ~is_loss) for each in (credit, debit))
    credit[is_loss] = debit[is_loss] - credit[is_loss]
    index = np.flatnonzero(credit)
    customer, day, amount, is_loss = customer[index], day[index], credit[index], is_loss[index]
    retained_share = (1 - refunds / payments).clip(1 - _MAX_REFUND_RATIO)
    return OrderHistory(customer, day, amount, is_loss, find_run_starts(customer), retained_share)


def find_run_starts(labels: Ints) -> Ints:
    """Return the index at which each run of equal `labels` starts."""
    return np.flatnonzero(run_starts(labels))


def _detect_losses(customer: Ints, day: Ints, credit: Floats, debit: Floats) -> Bools:
    """Flag the days with a negative net amount that are orders at a loss, and not refunds.

    A run of a customer's consecutive negative days is certainly losses if it is too long or too
    large to refund the orders before it. Any other run is classified with the runs that resemble
    it, by how many of those are certain.
    """
    first_index = find_run_starts(customer)
    is_negative = debit > credit * (1 + _RELATIVE_TOLERANCE)
    is_negative[first_index] = False
    edges = np.flatnonzero(np.diff(is_negative, append=False))
    order_index, last_index = edges[::2], edges[1::2]
    run_length = last_index - order_index

    key = (customer.astype(np.int64) << 32) + day
    window_start = key.searchsorted(key[order_index] - _REFUND_WINDOW_DAYS)
    payment_count = np.append(0, np.cumsum(~is_negative))
    recent_orders = payment_count[order_index + 1] - payment_count[window_start]
    is_prompt = day[last_index] - day[order_index] <= _REFUND_WINDOW_DAYS
    is_too_long = run_length > recent_orders * np.where(is_prompt, _MAX_REFUND_COUNT, 1)
    balance = np.append(0, np.cumsum(_MAX_REFUND_RATIO * credit - debit))
    is_certain = is_too_long | (
        balance[last_index + 1] < balance[first_index[customer[last_index]]]
    )

    # Runs resemble each other in their position in the history, and in the ratio of their first
    # day to the order before it.
    is_trailing = np.append(np.diff(customer) > 0, True)[last_index]
    log_ratio = np.log((debit - credit)[order_index + 1] / credit[order_index])
    is_full = np.abs(log_ratio) < _RELATIVE_TOLERANCE
    ratio_bin = np.where(is_full, 0, 1 + _LOG_RATIO_EDGES.searchsorted(log_ratio))

    run_class = 2 * ratio_bin + (order_index == first_index[customer[order_index]])

    def estimate_certain_share(label: Ints, is_member: Bools) -> Floats:
        certain_count, count = (summed(label, is_member & each) for each in (is_certain, True))
        return divide((certain_count - 1).clip(0), count)[label]

    is_loss_run = estimate_certain_share(1 * is_full, ~is_trailing) >= _INTERIOR_LOSS_SHARE
    is_loss_run |= is_trailing & (
        estimate_certain_share(run_class, is_trailing) >= _TRAILING_LOSS_SHARE
    )
    is_negative[is_negative] = np.repeat(is_loss_run | is_certain, run_length)
    return is_negative
