"""Two groups compared within strata: each is reweighted to the same mix of them.

A stratum with m of one group and n of the other has Mantel and Haenszel's weight, m n / (m + n).
Errors come from each subject's influence on the weighted curve, with the strata's sizes held fixed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide
from valuekm.estimators.curve import Moments
from valuekm.estimators.incidence import IncidenceCurve
from valuekm.estimators.records import CENSORED, EVENT, Subjects, without_noise
from valuekm.estimators.risk_sets import RiskSets
from valuekm.estimators.survival import SurvivalCurve

# The cells of a subjects-by-times table that are built at once.
_BLOCK = 1 << 16
#: From some of the subjects to their influence on each of some estimates.
Influence = Callable[[slice], Floats]


class _Steps(NamedTuple):
    """A weighted curve at 0 and at each time at which someone enters or leaves."""

    time: Floats
    #: Each subject's first step at risk, and the one after their last.
    enters: Ints
    leaves: Ints
    #: The share of those at risk who have the event, and who have one of any kind.
    own_hazard: Floats
    hazard: Floats
    incidence: Floats
    #: How far one more event raises the incidence, and lowers log S.
    lift: Floats
    drop: Floats


@dataclass(frozen=True, eq=False)
class Matched:
    """One of the two groups, in the strata that hold both."""

    #: In order of stratum.
    subjects: Subjects
    #: The weight of one subject in each row.
    weight: Floats
    #: For each stratum, whether either group has one subject only, and so shows no spread.
    lone: Bools
    #: The same subjects' curve without the weights, which tells how far they were followed.
    plain: SurvivalCurve

    def moments(self, times: Floats) -> Moments:
        steps = self._steps
        rows = np.searchsorted(steps.time, times + self.plain.tolerance, side="right") - 1
        incidence = steps.incidence[rows]
        gain = self._influence(steps.lift, steps.incidence * steps.drop, rows)
        loss = self._influence(0 * steps.lift, steps.drop, rows)
        known = times <= self.plain.longest_horizon + self.plain.tolerance
        return self._moments(
            np.where(known, incidence, np.nan), 1, lambda who: gain(who) - incidence * loss(who)
        )

    def area_moments(self, horizon: float) -> Moments:
        steps = self._steps
        left = (horizon - steps.time).clip(0)
        after = np.cumsum((-np.diff(left, append=0) * steps.incidence)[::-1])[::-1]
        later = after - left * steps.incidence
        influence = self._influence(left * steps.lift, -later * steps.drop, np.array([len(left)]))
        known = horizon <= self.plain.longest_horizon + self.plain.tolerance
        return self._moments(np.where(known, after[:1], np.nan), horizon, influence)

    @cached_property
    def _steps(self) -> _Steps:
        subjects, mass = self.subjects, self.weight * self.subjects.size
        both = without_noise(np.stack([subjects.entry, subjects.time]))
        time, places = np.unique(np.append(0, both), return_inverse=True)
        entered, last = places[1:].reshape(both.shape)
        enters = entered + (entered > 0)  # who enters at 0 is at risk at 0

        def total(step: Ints, amount: Floats) -> Floats:
            return np.asarray(np.bincount(step, amount, len(time) + 1), float)

        at_risk = np.cumsum((total(last + 1, mass) - total(enters, mass))[::-1])[::-1][1:]
        own_hazard, hazard = (
            divide(total(last, mass * ended)[:-1], at_risk).clip(max=1)
            for ended in (subjects.kind == EVENT, subjects.kind != CENSORED)
        )
        before = np.append(1, np.cumprod(1 - hazard)[:-1])
        # Where all have an event, only rounding error is left of the survivors.
        drop = divide(1.0, at_risk * (1 - hazard) * (hazard < 1 - 1e-12))
        incidence, lift = np.cumsum(before * own_hazard), divide(before, at_risk)
        return _Steps(time, enters, last + 1, own_hazard, hazard, incidence, lift, drop)

    def _influence(self, own: Floats, either: Floats, rows: Ints) -> Influence:
        """Sums up to some steps of observed less expected events, at so much for each kind."""
        steps, kind = self._steps, self.subjects.kind
        expected = np.append(0, np.cumsum(own * steps.own_hazard + either * steps.hazard))
        last, stop = steps.leaves - 1, (rows + 1).clip(max=len(steps.time))
        observed = own[last] * (kind == EVENT) + either[last] * (kind != CENSORED)
        start, whole = expected[steps.enters], observed - expected[steps.leaves]

        def influence(who: slice) -> Floats:
            sums = np.where(steps.leaves[who, None] <= stop, whole[who, None], -expected[stop])
            return np.asarray((sums + start[who, None]) * (steps.enters[who, None] < stop))

        return influence

    def _moments(self, lost: Floats, whole: float, influence: Influence) -> Moments:
        """From what the event takes of a `whole`. Kaplan-Meier's estimate is what it leaves."""
        stratum, count = self.subjects.stratum, self.subjects.size
        sizes = np.bincount(stratum, count, len(self.lone))
        spread = divide(sizes, sizes - 1) * ~self.lone
        squares, totals = np.zeros((len(lost), len(lost))), np.zeros((len(sizes), len(lost)))
        step = _BLOCK // max(len(lost), 1)
        for start in range(0, len(stratum), step):
            who = slice(start, start + step)
            each = influence(who) * self.weight[who, None]
            squares += (each.T * (count[who] * spread[stratum[who]])) @ each
            present, firsts = np.unique(stratum[who], return_index=True)
            totals[present] += np.add.reduceat(each * count[who, None], firsts)
        covariance = squares - (totals.T * divide(spread, sizes)) @ totals
        np.fill_diagonal(
            covariance, np.where(np.isnan(lost), np.nan, covariance.diagonal().clip(0))
        )
        estimate = lost if isinstance(self.plain, IncidenceCurve) else whole - lost
        # A lone stratum's error is judged by the gap between its two groups, as a pair's is.
        return Moments(estimate, covariance, self.plain.size, totals[self.lone].T)


def matched(one: Subjects, other: Subjects, like: SurvivalCurve) -> tuple[Matched, Matched] | None:
    """Two groups, for curves of the same sort as `like`; None if no stratum holds both."""
    strata = int(max(one.stratum.max(), other.stratum.max())) + 1
    m, n = (np.bincount(group.stratum, group.size, strata).astype(float) for group in (one, other))
    shares, lone = divide(m * n, m + n), np.minimum(m, n) == 1

    def reweighted(group: Subjects, sizes: Floats) -> Matched:
        rows = np.flatnonzero(shares[group.stratum])
        kept = group.take(rows[np.argsort(group.stratum[rows], kind="stable")])
        plain = like.of(RiskSets.pooling(kept), 0, like.level, like.interval)
        return Matched(kept, divide(shares, sizes)[kept.stratum], lone, plain)

    return (reweighted(one, m), reweighted(other, n)) if shares.any() else None
