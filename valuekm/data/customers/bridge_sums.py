"""The sums of a revenue bridge: what moved value between calendar periods.

Movements are classed per customer. A *holding* is one customer's value in one group; a customer
with several holdings has their movement shared among them, with transfers that cancel.
"""

import operator
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide, run_starts
from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.data.customers import retention_sums
from valuekm.data.customers.bridging import (
    Pairs,
    calendar_cells,
    find_cells,
    look_up_values,
    make_keys,
    pair_periods,
)
from valuekm.data.customers.cells import Block
from valuekm.data.customers.retention_sums import RetentionSums

MOVES = ("new", "reactivation", "expansion", "contraction", "churn")
TRANSFERS = ("transfer_in", "transfer_out")
TRANSFER_COUNTS = ("customers_transfer_in", "customers_transfer_out")
#: The part of expansion, and of contraction, that comes from the number of orders.
ORDER_COUNT_PARTS = ("expansion_order_count", "contraction_order_count")
_RETENTION = ("base", "net", "gross")
SUMS = (
    *MOVES,
    *TRANSFERS,
    *ORDER_COUNT_PARTS,
    *_RETENTION,
    "identified_end",
    "no_customer_end",
    # The value of the comparison period's customers, then and now.
    "kept_base",
    "kept",
    "customers_new",
    "customers_reactivated",
    "customers_churned",
    *TRANSFER_COUNTS,
    "customers_end",
)
#: A running total of differences below this fraction of its maximum is rounding error.
_ROUNDING_ERROR = 1e-11


class BridgeSpec(NamedTuple):
    """The periods of a bridge, and how far back its comparisons look."""

    period: Period
    #: The first day after the last period.
    stop: int
    period_count: int
    lag: int
    window: int
    #: Whether the rows are subscriptions, and not orders.
    recurring: bool
    #: The first day after a year whose retention is summed separately; None for no such year.
    year_stop: int | None = None

    def make_cells(self, rows: Rows) -> Block:
        return calendar_cells(rows, self.period, self.stop, self.period_count)

    def pair_cells(self, block: Block, lag: int) -> Pairs:
        return pair_periods(block, lag, self.period_count)


class BridgeSums(NamedTuple):
    """Sums with an entry for each group, and a last one for the whole business."""

    #: Shape (len(SUMS), groups + 1, periods). Without groups there is only the whole.
    table: Floats
    customer_counts: Ints
    #: The fields of `RetentionSums`, for the year before `year_stop`.
    annual: Floats
    #: The count and the value of the rows from `stop` on.
    later_rows: Floats

    def merge(self, other: "BridgeSums") -> "BridgeSums":
        return BridgeSums._make(map(operator.add, self, other))


class _Term(NamedTuple):
    """Amounts to add to the sum `name`, or to the sums that lie `offset` after it in `SUMS`."""

    name: str
    owner: Ints
    period: Ints
    amount: Floats | float
    offset: Ints | int = 0


def sum_bridge(
    rows: Rows,
    customer_index: Ints,
    group: Ints,
    group_count: int,
    spec: BridgeSpec,
    batch_size: int,
) -> BridgeSums:
    """Sum the `rows` of some positions, in batches of about `batch_size` rows.

    `customer_index` and `group` have an entry per position. A `group_count` of 0 sums only the
    whole, which is summed in the same order whatever the groups.
    """
    whole = group_count
    sums = BridgeSums(
        np.zeros((len(SUMS), group_count + 1, spec.period_count)),
        np.zeros(group_count + 1, np.int64),
        np.zeros(len(RetentionSums._fields)),
        np.zeros(2),
    )
    is_later = rows.day >= spec.stop
    sums.later_rows[:] = is_later.sum(), rows.value[is_later].sum()

    anonymous_count = int(customer_index.searchsorted(0))
    anonymous_rows = rows.take(slice(rows.who.searchsorted(rows.who.dtype.type(anonymous_count))))
    for first in range(0, len(anonymous_rows.who), batch_size):
        block = spec.make_cells(anonymous_rows.take(slice(first, first + batch_size)))
        term = _Term("no_customer_end", block.customer, block.period, block.value)
        _add_term(sums.table, term, whole)
        if group_count:
            _add_term(sums.table, term, group)

    # Each batch begins at a customer's first position.
    firsts = customer_index.searchsorted(customer_index.take(rows.who[::batch_size]))
    edges = np.unique([anonymous_count, *firsts.clip(anonymous_count), len(customer_index)])
    for first, stop in pairwise(edges.tolist()):
        batch = slice(first, stop)
        customer = customer_index[batch] - customer_index[first]
        _add_batch(sums, rows.of(batch), customer, group[batch], spec)

    if not spec.recurring:
        for name in _RETENTION:
            _accumulate_differences(sums.table[SUMS.index(name)])
    return sums


def _add_batch(
    sums: BridgeSums, position_rows: Rows, customer: Ints, group: Ints, spec: BridgeSpec
) -> None:
    """Add the rows of some whole customers. `customer` and `group` have an entry per position."""
    whole = len(sums.customer_counts) - 1
    is_first = run_starts(customer)
    rows = position_rows
    if not is_first.all() or customer[-1] >= len(customer):
        rows = rows._replace(customers=int(customer[-1]) + 1, who=customer.take(rows.who))
    block = spec.make_cells(rows)
    if spec.year_stop is not None:
        one_group = np.zeros(block.size, np.intp)
        sums.annual[:] += retention_sums.sum_annual_retention(rows, spec.year_stop, one_group, 1)[0]

    # A customer's group, or −1 if they have several. With one, their terms serve the group too.
    sole_group = np.zeros(block.size, np.intp)
    sole_group[customer] = group
    sole_group[customer[sole_group.take(customer) != group]] = -1
    has_several = sole_group < 0
    for term in _list_customer_terms(rows, block, spec):
        _add_term(sums.table, term, whole)
        if whole and not has_several.all():
            _add_term(sums.table, term, sole_group)
    active = block.customer[run_starts(block.customer)]
    sums.customer_counts[whole] += len(active)
    if not whole:
        return
    np.add.at(sums.customer_counts, sole_group[active[~has_several[active]]], 1)
    if not has_several.any():
        return

    is_split = has_several.take(customer)
    keys, holding = np.unique((customer * whole + group)[is_split], return_inverse=True)
    holding_customer, holding_group = np.divmod(keys, whole)
    split_rows = position_rows.only(is_split)
    holdings = spec.make_cells(
        split_rows._replace(customers=len(keys), who=holding.take(split_rows.who))
    )
    for term in _list_holding_terms(holdings, holding_customer, block, spec):
        _add_term(sums.table, term, holding_group)
    active = holdings.customer[run_starts(holdings.customer)]
    np.add.at(sums.customer_counts, holding_group.take(active), 1)


def _add_term(table: Floats, term: _Term, group: Ints | int) -> None:
    """Add `term` to `table`, in one group or in each owner's. Owners in group −1 are skipped."""
    _, row_count, period_count = table.shape
    amount = term.amount
    if not isinstance(group, int):
        group = group.take(term.owner)
        if group.min(initial=0) < 0:
            group, amount = group.clip(0), amount * (group >= 0)
    row = (SUMS.index(term.name) + term.offset) * row_count + group
    np.add.at(table.reshape(-1), np.add(row * period_count, term.period, dtype=np.intp), amount)


def _accumulate_differences(differences: Floats) -> None:
    """Turn each row of period-to-period `differences` into totals, in place."""
    totals = differences.cumsum(axis=1)
    is_real = np.abs(totals) > _ROUNDING_ERROR * np.abs(totals).max(axis=1, keepdims=True)
    differences[:] = np.where(is_real, totals, 0)


def _classify_customers(pairs: Pairs, block: Block, lag: int) -> tuple[Bools, Bools, Bools]:
    """Return which of the customers' `pairs` are new, which reactivated and which churned."""
    is_paid = block.value > 0
    payer, paid_period = block.customer[is_paid], block.period[is_paid]
    is_first = run_starts(payer)
    first_paid = np.zeros(block.size, paid_period.dtype)
    first_paid[payer[is_first]] = paid_period[is_first]
    was_active, is_active = pairs.previous > 0, pairs.current > 0
    has_started = is_active & ~was_active
    is_new = has_started & (first_paid.take(pairs.owner) > pairs.period - lag)
    return is_new, has_started & ~is_new, was_active & ~is_active


def _list_movement_terms(
    pairs: Pairs, change: Floats, classes: tuple[Bools, Bools, Bools]
) -> Iterator[_Term]:
    """Yield the movements that make up `change`, and the counts of customers behind them."""
    is_new, is_reactivated, is_churned = classes
    move = np.add(change < 0, MOVES.index("expansion"), dtype=np.intp)
    for name, mask in zip(("new", "reactivation", "churn"), classes, strict=True):
        np.putmask(move, mask, MOVES.index(name))
    owner, period, is_active = pairs.owner, pairs.period, pairs.current > 0
    yield _Term(MOVES[0], owner, period, change, move)
    yield _count_pairs("customers_new", pairs, is_new & is_active)
    yield _count_pairs("customers_reactivated", pairs, is_reactivated & is_active)
    yield _count_pairs("customers_churned", pairs, is_churned & (pairs.previous > 0))


def _list_closing_terms(block: Block) -> Iterator[_Term]:
    yield _Term("identified_end", block.customer, block.period, block.value)
    yield _Term("customers_end", block.customer, block.period, (block.value > 0).astype(float))


def _count_pairs(name: str, pairs: Pairs, mask: Bools) -> _Term:
    indices = np.flatnonzero(mask)
    return _Term(name, pairs.owner.take(indices), pairs.period.take(indices), 1.0)


def _list_kept_terms(followed: Pairs) -> Iterator[_Term]:
    yield _Term("kept_base", followed.owner, followed.period, followed.previous)
    yield _Term("kept", followed.owner, followed.period, followed.current)


def _list_retention_terms(followed: Pairs, sign: int = 1) -> Iterator[_Term]:
    amounts = retention_sums.compute_terms(followed.previous, followed.current)
    for name, amount in zip(_RETENTION, amounts, strict=True):
        yield _Term(name, followed.owner, followed.period, amount if sign > 0 else -amount)


def _list_customer_terms(rows: Rows, block: Block, spec: BridgeSpec) -> Iterator[_Term]:
    """Yield every term of the customers in `block`, which holds the cells of `rows`."""
    pairs = spec.pair_cells(block, spec.lag)
    changed = pairs.select(pairs.current != pairs.previous) if spec.recurring else pairs
    classes = _classify_customers(changed, block, spec.lag)
    yield from _list_closing_terms(block)
    yield from _list_movement_terms(changed, changed.current - changed.previous, classes)
    followed = pairs.select(pairs.previous > 0)
    yield from _list_kept_terms(followed)
    if spec.recurring:
        pairs = spec.pair_cells(block, spec.window)
        yield from _list_retention_terms(pairs.select(pairs.previous > 0))
        return
    yield _split_order_count(rows, followed.select(followed.current > 0), spec)
    # These terms are differences: each is added where it begins, and subtracted where it stops.
    trailing, stop = retention_sums.pair_trailing_totals(block, spec.window, spec.period_count)
    yield from _list_retention_terms(trailing)
    stopped = trailing._replace(period=stop).select(stop < spec.period_count)
    yield from _list_retention_terms(stopped, -1)


def _split_order_count(rows: Rows, pairs: Pairs, spec: BridgeSpec) -> _Term:
    """Value each change in the number of orders at the mean of the two periods' basket sizes.

    `pairs` are positive in both periods. An order is a row with a positive value.
    """
    order_counts = spec.make_cells(rows._replace(value=(rows.value > 0).astype(float)))
    previous_count = look_up_values(order_counts, pairs.owner, pairs.period - spec.lag)
    current_count = look_up_values(order_counts, pairs.owner, pairs.period)
    mean_basket = (pairs.previous / previous_count + pairs.current / current_count) / 2
    amount = (current_count - previous_count) * mean_basket * (pairs.current != pairs.previous)
    is_contraction = (pairs.current < pairs.previous).astype(np.intp)
    return _Term(ORDER_COUNT_PARTS[0], pairs.owner, pairs.period, amount, is_contraction)


def _list_holding_terms(
    holdings: Block, customer: Ints, block: Block, spec: BridgeSpec
) -> Iterator[_Term]:
    """Yield every term of some subscribers' `holdings`, given each holding's `customer`."""

    yield from _list_closing_terms(holdings)
    pairs = spec.pair_cells(holdings, spec.lag)
    pairs = pairs.select(pairs.current != pairs.previous)
    owner, period = customer.take(pairs.owner), pairs.period
    values = (look_up_values(block, owner, each) for each in (period - spec.lag, period))
    totals = Pairs(owner, period, *values)
    _, index = np.unique(make_keys(owner, period), return_inverse=True)
    classes = _classify_customers(totals, block, spec.lag)
    is_continuing = ~np.logical_or.reduce(classes)
    change = pairs.current - pairs.previous
    # As much as a continuing customer both gains and loses is a transfer, shared pro rata.
    gain, loss = change.clip(0) * is_continuing, -change.clip(max=0) * is_continuing
    total_gain, total_loss = (np.bincount(index, each).take(index) for each in (gain, loss))
    transferred = np.minimum(total_gain, total_loss)
    transfer_in = gain * divide(transferred, total_gain)
    transfer_out = -loss * divide(transferred, total_loss)
    yield from _list_movement_terms(pairs, change - transfer_in - transfer_out, classes)
    yield _Term("transfer_in", pairs.owner, pairs.period, transfer_in)
    yield _Term("transfer_out", pairs.owner, pairs.period, transfer_out)
    was_held, is_held = pairs.previous > 0, pairs.current > 0
    yield _count_pairs("customers_transfer_in", pairs, is_continuing & is_held & ~was_held)
    yield _count_pairs("customers_transfer_out", pairs, is_continuing & was_held & ~is_held)

    cell, share = _compute_shares(holdings, customer, block)
    for lag, list_terms in ((spec.lag, _list_kept_terms), (spec.window, _list_retention_terms)):
        kept = np.flatnonzero((share > 0) & (holdings.period + lag < spec.period_count))
        kept_cell, kept_share = cell.take(kept), share.take(kept)
        later_values = look_up_values(block, block.customer, block.period + lag)
        base, current = (each.take(kept_cell) * kept_share for each in (block.value, later_values))
        later_period = holdings.period.take(kept) + lag
        yield from list_terms(Pairs(holdings.customer.take(kept), later_period, base, current))


def _compute_shares(holdings: Block, customer: Ints, block: Block) -> tuple[Ints, Floats]:
    """Return, for each cell of `holdings`, its customer's cell in `block` and its share of that.

    Retention follows customers wherever they go, so a holding has that share of their later value.
    """
    cell, has_cell = find_cells(block, customer.take(holdings.customer), holdings.period)
    weight = holdings.value.clip(0) * has_cell
    weight[has_cell] *= block.value.take(cell[has_cell]) > 0
    return cell, divide(weight, np.bincount(cell, weight).take(cell))
