"""An arm for each subject, to gain most within a budget: the multiple-choice knapsack problem."""

from itertools import permutations
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from valuekm.core.arrays import Floats, Ints

#: How many subjects, those nearest the margin, are allocated by an exact search; and its length.
_SEARCHED, _MOST_NODES = 300, 200
#: Thirty prices of 0.1 must fit a budget of 3, though their sum in floats does not.
_ROUNDING = 1e-12


class Upgrades(NamedTuple):
    """Every step from an arm to a dearer one that is worth taking, the most gain for money first.

    Taking them in order solves the linear relaxation, and so misses the best allocation by less
    than one subject's gain.
    """

    #: Each subject's best among the cheapest arms, and what all those cost.
    start: Ints
    least: float
    subject: Ints
    arm: Ints
    #: The gain per unit spent, and all that is spent once the step is taken.
    rate: Floats
    spent: Floats

    @classmethod
    def of(cls, net: Floats, prices: Floats) -> Self:
        """`net` has each subject's gain under each arm."""
        start = np.where(prices == prices.min(), net, -np.inf).argmax(axis=1)
        subject, arm, rate, steps = np.arange(len(net)), start, np.full(len(net), np.inf), []
        for _ in prices:
            dearer = prices - prices[arm, None]
            more = net[subject] - net[subject, arm, None]
            rates = np.divide(more, dearer, out=np.zeros_like(more), where=dearer > 0)
            worth = np.flatnonzero(rates.max(axis=1) > 0)
            subject, arm = subject[worth], rates[worth].argmax(axis=1)
            # A subject's rates fall, and rounding must not put their steps out of order.
            rate = np.minimum(rates[worth, arm], rate[worth])
            steps.append((subject, arm, rate, dearer[worth, arm]))
        subject, arm, rate, price = map(np.concatenate, zip(*steps, strict=True))
        order, least = np.argsort(-rate, kind="stable"), float(len(net) * prices.min())
        spent = least + price[order].cumsum(dtype=np.longdouble).astype(float)
        return cls(start, least, subject[order], arm[order], rate[order], spent)

    def count(self, budget: float) -> int:
        """How many of the steps a budget pays for."""
        return int(np.searchsorted(self.spent, _generous(budget), side="right"))

    def within(self, budget: float) -> Ints:
        """Each subject's arm after those steps."""
        last, count = np.full(len(self.start), -1), self.count(budget)
        np.maximum.at(last, self.subject[:count], np.arange(count))
        chosen = self.start.copy()
        chosen[last >= 0] = self.arm[last[last >= 0]]
        return chosen


def affordable(budget: float, count: int, prices: Floats) -> bool:
    """Whether a budget pays for the cheapest arm for everyone."""
    return bool(count * prices.min() <= _generous(budget))


def allocate(net: Floats, prices: Floats, budget: float) -> Ints:
    """The arms with the largest sum of `net` whose `prices` fit an `affordable` budget."""
    upgrades = Upgrades.of(net, prices)
    chosen, count = upgrades.within(budget), upgrades.count(budget)
    if count == len(upgrades.rate):
        return chosen
    near = _nearest_margin(net - upgrades.rate[count] * prices, chosen)
    better = chosen.copy()
    left = budget - prices[np.delete(chosen, near)].sum()
    better[near] = _searched(net[near], prices, left, chosen[near])
    gains = net[near, better[near]].sum() > net[near, chosen[near]].sum()
    return better if gains and prices[better].sum() <= _generous(budget) else chosen


def _nearest_margin(worth: Floats, chosen: Ints) -> Ints:
    """Those who lose least by a change of arm, with money valued at the first step not afforded.

    Each change brings its own, or a crowd that ties on one would hide those near another.
    """
    if len(worth) <= _SEARCHED:
        return np.arange(len(worth))
    changes, near = list(permutations(range(worth.shape[1]), 2)), []
    for arm, other in changes:
        rows = np.flatnonzero(chosen == arm)
        order = np.argsort(worth[rows, arm] - worth[rows, other], kind="stable")
        near.append(rows[order[: max(_SEARCHED // len(changes), 1)]])
    return np.unique(np.concatenate(near))


def _searched(net: Floats, prices: Floats, budget: float, otherwise: Ints) -> Ints:
    """Only the arms' head counts need be whole: given those, the best assignment is whole too."""
    rows, arms = net.shape
    one_each = sparse.kron(sparse.eye(rows), np.ones((1, arms)))
    heads = sparse.kron(np.ones((1, rows)), sparse.eye(arms))
    unit = np.abs(prices).max()
    table = [[one_each, None], [heads, -sparse.eye(arms)], [None, prices[None] / unit]]
    fixed = np.repeat([1.0, 0.0], [rows, arms])
    limits = np.append(fixed, -np.inf), np.append(fixed, budget / unit)
    found = milp(
        np.append(-net.ravel() / np.abs(net).max(), np.zeros(arms)),
        constraints=LinearConstraint(sparse.bmat(table), *limits),
        integrality=np.repeat([0, 1], [net.size, arms]),
        bounds=Bounds(0, rows),
        options={"node_limit": _MOST_NODES, "mip_rel_gap": 0},
    )
    return otherwise if found.x is None else found.x[: net.size].reshape(net.shape).argmax(axis=1)


def _generous(budget: float) -> float:
    return budget + _ROUNDING * abs(budget)
