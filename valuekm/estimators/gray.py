"""Gray's test of whether cumulative incidence differs among groups."""

import math

import numpy as np

from valuekm.core.arrays import Bools, Floats, divide
from valuekm.estimators.contrasts import chi_square
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.logrank import score_test
from valuekm.estimators.records import COMPETING, EVENT, Records
from valuekm.estimators.risk_sets import RiskSets, net_exits

# The most event times × groups², which is what the test's work grows with: a few seconds' worth.
_MOST_WORK = 2e8


def gray(risk_sets: RiskSets) -> ChiSquare:
    """The test among all the groups, within strata; NaN if the data cannot tell."""
    k, records = risk_sets.n_groups, risk_sets.records
    if k < 2 or np.count_nonzero(_ends(records)) * k**2 > _MOST_WORK:
        return chi_square(math.nan, k - 1)
    excess, covariance = np.zeros(k), np.zeros((k, k))
    for stratum in risk_sets.strata():
        if (stratum.kind == EVENT).any():
            score, spread = _score(*_tabulated(stratum, k))
            excess += score
            covariance += spread
    return score_test(excess, covariance)


def _ends(records: Records) -> Bools:
    return np.asarray((records.kind == EVENT) | (records.kind == COMPETING))


def _tabulated(records: Records, k: int) -> tuple[Floats, Floats, Floats]:
    """Those at risk, events and competing events: groups by the times that have either."""
    time, kind, group, _, weight = records
    assert group is not None
    tie = np.cumsum(np.append(False, time[1:] != time[:-1]))
    # Each record counts at the latest such time that is not after it; column 0 is before them all.
    column = np.cumsum(np.bincount(tie, _ends(records)) > 0)[tie]
    shape = (COMPETING + 1, k, column[-1] + 1)
    cell = np.ravel_multi_index((kind, group, column), shape)
    counts = np.bincount(cell, weight, math.prod(shape)).reshape(shape)[..., 1:]
    at_risk = np.cumsum(net_exits(counts)[:, ::-1], axis=1)[:, ::-1]
    return at_risk.astype(float), counts[EVENT].astype(float), counts[COMPETING].astype(float)


def _score(n: Floats, events: Floats, competing: Floats) -> tuple[Floats, Floats]:
    """Observed less expected events under one subdistribution hazard, and their covariance."""
    free = np.cumprod(1 - divide(events + competing, n), axis=1)
    before = _lagged(free, 1)
    # How many are followed, counting those who have had an event; and how many have not had this.
    followed = divide(n, before)
    exposed = followed * (1 - _lagged(np.cumsum(divide(events, followed), axis=1), 0))
    events = np.where(followed > 0, events, 0)
    d, everyone = events.sum(axis=0), followed.sum(axis=0)
    score = events.sum(axis=1) - exposed @ divide(d, exposed.sum(axis=0))

    rise = divide(d, everyone)
    spared = 1 - np.cumsum(rise)
    spared_before = _lagged(spared, 1)
    hazard = np.divide(rise, spared_before, out=np.zeros_like(rise), where=spared_before != 0)
    shares = divide(followed, everyone)

    covariance = np.zeros((len(n), len(n)))
    for group in np.flatnonzero(n.any(axis=1)):
        # How a rise in this group's incidence moves every group's score: at once, and afterwards.
        now = -shares * followed[group]
        now[group] += followed[group]
        so_far = np.cumsum(now * hazard, axis=1)
        later = so_far[:, -1:] - so_far
        odds = divide(spared, free[group])
        by_event, by_competing = now + (1 - odds) * later, odds * later

        # The variance of each kind of rise, less what ties take from it.
        untied = 1 - divide(d - 1, everyone * before[group] - 1)
        covariance += (by_event * (untied * divide(rise, followed[group]))) @ by_event.T
        untied = 1 - divide(competing[group] - 1, n[group] - 1)
        variance = untied * divide(competing[group], followed[group] ** 2)
        covariance += (by_competing * variance) @ by_competing.T
    return score, covariance


def _lagged(values: Floats, first: float) -> Floats:
    """Each value just before its time."""
    return np.insert(values[..., :-1], 0, first, axis=-1)
