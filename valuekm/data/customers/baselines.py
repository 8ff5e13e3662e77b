"""Baselines that leave out the time before a customer's first order."""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from valuekm.core.arrays import Floats
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.periods import NEVER, Period
from valuekm.data.customers.cells import Block, Cells
from valuekm.data.customers.clock import Clock
from valuekm.data.customers.cohorts import outsized_first_cohort
from valuekm.data.customers.store import EVERYONE, Store, counted

#: Customers are regular if they pay in this share of the periods between their payments.
_REGULAR = 0.75


def from_first_orders(store: Store, clock: Clock, *, orders: bool) -> tuple[Store, Audit]:
    """The customers with each baseline a mean over the time since they first paid.

    Where a log begins in mid-business and customers buy only now and then, a first row is seldom a
    first order. Counting from it would inflate every baseline, so they are left as they are.
    """
    if not clock.baseline:
        return store, ()
    # A subscription's baseline period is its rate on one day, so no part of one is missing.
    unit = Period("month") if orders and clock.period.in_months else clock.period
    share_since = partial(_share_since, clock=clock, unit=unit)
    late, repeats, spans = store.reduce(
        lambda cells: np.array([(share_since(cells) < 1).sum(), *cells.habit.sum(axis=0)]),
        operator.add,
    )
    if not late:
        return store, ()
    item, detail = "customers first seen during the baseline", "Theirs counts from then."
    if orders and repeats < _REGULAR * spans:
        days, counts = counted(store, EVERYONE, lambda cells: cells.first_paid)
        if outsized_first_cohort(days[days < NEVER], counts[days < NEVER, 0], clock.period):
            detail = (
                "Their baseline is the mean over the whole baseline window, like everyone's. "
                "Customers buy only now and then, so many of these were customers before the log "
                "begins."
            )
            return store, (AuditLine(item, late, detail, of_own_periods=True),)
    return store.changed(partial(_rebased, clock=clock, unit=unit)), (
        AuditLine(item, late, detail, of_own_periods=True),
    )


def _share_since(cells: Cells, clock: Clock, unit: Period) -> Floats:
    """The share of the baseline since each customer first paid, in whole steps of `unit`."""
    period, anchor = clock.period, clock.anchor(cells.start)
    whole = (clock.baseline or 0) * period.length // unit.length
    since = -unit.elapsed(anchor, np.minimum(cells.first_paid, anchor))
    return np.where((since > 0) & (since < whole), since / max(whole, 1), 1.0)


def _rebased(cells: Cells, clock: Clock, unit: Period) -> Cells:
    share = _share_since(cells, clock, unit)

    def rebased(block: Block, at: slice) -> Block:
        value, opening = block.value.copy(), np.flatnonzero(block.period == 0)
        value[opening] /= share[at].take(block.customer.take(opening))
        return block._replace(value=value)

    blocks = tuple(rebased(block, at) for at, block in cells.placed())
    return replace(cells, baseline=cells.baseline / share, blocks=blocks)
