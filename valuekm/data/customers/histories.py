"""Reading customers' histories: lapses, and movements of value."""

from dataclasses import replace

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.data.customers.cells import Block, Cells

MOVEMENTS = ("customers", "before", "grown", "shrunk", "lost", "returned", "new", "after")


def lapses(block: Block, last: Ints, after: int) -> tuple[Ints, Bools]:
    """When each customer's first run of `after` idle periods begins, and whether one was seen."""
    busy = (block.value > 0) & (block.period > 0)
    who, period = block.customer[busy], block.period[busy]
    latest = np.zeros(block.size, period.dtype)
    np.maximum.at(latest, who, period)
    # A run follows everyone's latest purchase; an earlier one may lie between two purchases.
    time = latest + 1
    previous = np.zeros_like(period)
    previous[1:] = period[:-1] * (who[1:] == who[:-1])
    gap = period - previous > after
    np.minimum.at(time, who[gap], previous[gap] + 1)
    seen_until = last - after + 1
    event = time <= seen_until
    return np.where(event, time, seen_until.clip(0)).astype(np.int64), event


def steps(block: Block, last: Ints) -> tuple[Ints, Ints, Floats, Floats]:
    """Each step from a value x to the next period's y, unless both are 0: who, when, x and y."""
    x = np.zeros(len(block.value))
    x[1:] = block.value[:-1] * block.follows
    stops = block.period < last.take(block.customer)
    stops[:-1] &= ~block.follows
    return (
        np.concatenate([block.customer, block.customer[stops]]),
        np.concatenate([block.period, block.period[stops] + 1]),
        np.concatenate([x, block.value[stops]]),
        np.concatenate([block.value, np.zeros(stops.sum())]),
    )


def first_with_value(block: Block, who: Ints, period: Ints) -> Bools:
    """Whether each of some periods is its customer's first with a positive value."""
    first, paid = np.full(block.size, np.iinfo(np.int32).max), block.value > 0
    np.minimum.at(first, block.customer[paid], block.period[paid])
    return np.asarray(first.take(who) == period)


def activity(cells: Cells) -> Cells:
    """The customers with a value of 1 in each period in which they had any."""

    def marked(block: Block) -> Block:
        paid = block.value > 0
        return Block(block.size, block.customer[paid], block.period[paid], np.ones(paid.sum()))

    baseline = (cells.baseline > 0).astype(float)
    return replace(cells, baseline=baseline, blocks=tuple(map(marked, cells.blocks)), log=None)


def movements(cells: Cells, periods: int) -> Floats:
    """A row per period and a column for each of MOVEMENTS, among the customers observed in it."""
    table = np.zeros((len(MOVEMENTS), periods))
    table[0] = np.bincount(cells.last[cells.last >= 0], minlength=periods)[::-1].cumsum()[::-1]
    for at, block in cells.placed():
        who, period, x, y = steps(block, cells.last[at])
        lost, returned = (x > 0) & (y <= 0), (x <= 0) & (y > 0)
        stays = (y - x) * ~(lost | returned)
        # Under an origin, someone with no value in the baseline may yet have paid before it.
        new = first_with_value(block, who, period) & (cells.first_paid >= cells.start)[at].take(who)
        gains = ((y - x) * (returned & ~new), (y - x) * new)
        parts = (x, stays.clip(0), stays.clip(None, 0), (y - x) * lost, *gains, y)
        table[1:] += [np.bincount(period, part, periods) for part in parts]
    return table.T
