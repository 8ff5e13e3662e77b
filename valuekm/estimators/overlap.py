"""Overlap: whether a group has members like every kind of subject, so that it can stand for all."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from valuekm.core.arrays import Bools, Floats, Ints

#: Chance explains a gap in a mean of up to this many standard errors, and a gap in the members'
#: range that randomisation would leave more often than this.
_ERRORS, _RARE = 3.5, 1e-4


class Overlap(NamedTuple):
    """The arrays have a figure for each covariate, which is 0 where chance would explain it."""

    #: Kish's effective number of members, given their weights.
    effective: float
    #: The share of all subjects who are unlikely members, or lie outside the members' range.
    unmatched: float
    outside: Floats
    #: How many standard deviations the weighted members' mean lies from everyone's.
    imbalance: Floats


def overlap(x: Floats, members: Ints, weight: Floats, unlikely: Bools) -> tuple[Overlap, Bools]:
    """A group's overlap, and the subjects who are unmatched in it.

    A smooth model of who is a member misses a sharp rule, such as "only if nodes are involved".
    The members' range shows it.
    """
    n, size, weight = len(x), len(members), weight / weight.sum()
    effective = 1 / float(weight @ weight)
    noise = math.sqrt(max(1 / effective - 1 / n, 0))
    unmatched, (outside, imbalance) = unlikely.copy(), np.zeros((2, x.shape[1]))
    for place, column in enumerate(x.T):
        own = column[members]
        for beyond in (column < own.min(), column > own.max()):
            if _log_choose(n - int(beyond.sum()), size) - _log_choose(n, size) < math.log(_RARE):
                unmatched |= beyond
                outside[place] += beyond.mean()
        if (
            np.ptp(column)
            and (gap := abs(weight @ own - column.mean()) / column.std()) > _ERRORS * noise
        ):
            imbalance[place] = gap
    return Overlap(effective, float(unmatched.mean()), outside, imbalance), unmatched


def _log_choose(n: int, k: int) -> float:
    return float(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
