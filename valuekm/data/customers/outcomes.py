"""What each customer did in the first periods after their origin."""

from dataclasses import replace
from typing import Any

import numpy as np

from valuekm.core.arrays import Floats
from valuekm.core.errors import DataError
from valuekm.core.threads import on_threads
from valuekm.data.customers.cells import Block, Cells
from valuekm.data.customers.clock import Clock


def value_to(cells: Cells, periods: int, first: int = 1) -> Floats:
    """Each customer's value up to a period, as far as they have finished it."""
    return np.concatenate([block.totals(first, periods) for block in cells.blocks])


def totals(cells: Cells, clock: Clock, name: Any, periods: int) -> tuple[Floats, Floats]:
    """A kept column of amounts, or something that any log shows: before the origin, and after."""
    rows, kept = cells.rows, name in cells.kept
    if kept and len(rows.who) and (rows.end is not None or str(name) not in rows.amounts):
        raise DataError(
            f'"{name}" does not hold amounts of orders, so it cannot be added up. For something '
            "that is known once for each customer, give a column of the roster."
        )
    if not kept and name == "value":
        return cells.baseline, value_to(cells, periods)
    if not kept and name == "subscribers" and rows.end is not None:
        last_day = clock.period.boundary(clock.anchor(cells.start), periods).take(rows.who) - 1
        is_paying = (rows.value > 0) & (rows.day <= last_day) & (last_day < rows.end)
        return 1.0 * (cells.baseline > 0), 1.0 * (rows.added(is_paying) > 0)
    if kept:
        amount = np.nan_to_num(rows.amounts.get(str(name), rows.value))
    else:
        amount = (-rows.value).clip(0) if name == "refunds" else 1.0 * (rows.value > 0)
    start = cells.start.take(rows.who)
    stop = clock.period.boundary(clock.anchor(cells.start), periods).take(rows.who)
    before = rows.added(amount * (rows.day < start))
    after = rows.added(amount * ((start <= rows.day) & (rows.day < stop)))
    if not kept and name == "buyers":
        return 1.0 * (before > 0), 1.0 * (after > 0)
    return before, after


def with_baseline(cells: Cells, baseline: Floats) -> Cells:
    """The customers with another figure as their period 0."""

    def changed(at: slice, block: Block) -> Block:
        later, who = np.flatnonzero(block.period > 0), np.flatnonzero(cells.last[at] >= 0)
        customer = block.customer.take(later)
        places = np.searchsorted(customer, who.astype(customer.dtype))
        return Block(
            block.size,
            np.insert(customer, places, who),
            np.insert(block.period.take(later), places, 0),
            np.insert(block.value.take(later), places, baseline[at].take(who)),
        )

    blocks = tuple(on_threads(lambda placed: changed(*placed), list(cells.placed())))
    return replace(cells, baseline=baseline * (cells.last >= 0), blocks=blocks, log=None)
