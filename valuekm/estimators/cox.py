"""Cox's model: the partial likelihood, its peak, and the test of proportional hazards.

All of it is worked out from sums over the risk sets. `cox_rows.py` takes those from rows with any
features, and `hazard.py` from counts by group.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import digamma, gammaln, zeta

from valuekm.core.arrays import Floats, Ints
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.logrank import score_test
from valuekm.estimators.newton import Derivatives, Fit, climb, gram


@dataclass(frozen=True, eq=False)
class RiskSums:
    """Sums of relative risks at some event times. Terms run down, and times across.

    By Efron's rule, number j (from 0) of d tied events meets a risk set from which j/d of each of
    them has gone. Its mean terms are then `mean + x[j] · shift`, with x as in `_tie_sums`.
    """

    #: Where these times stand among all the event times.
    times: slice
    events: Floats
    #: The risk of all who are at risk, and their terms' mean, weighted by it.
    total: Floats
    mean: Floats
    #: The times whose ties follow Efron's rule; the risk of those who fail then, and their mean.
    tied: Ints
    failing: Floats
    failing_mean: Floats
    #: Given a weight for each time: the sum of the terms of those who fail.
    observed: Callable[[Floats], Floats]
    #: Given weights for each time and each tied one: Σ risk × terms × termsᵀ over those at risk,
    #: less the same over those who fail.
    squares: Callable[[Floats, Floats], Floats]

    @cached_property
    def ties(self) -> tuple[Floats, Floats, Floats]:
        d = self.events[self.tied]
        return _tie_sums(d, d * np.maximum(self.total[self.tied] / self.failing, 1))

    @cached_property
    def shift(self) -> Floats:
        return self.mean[:, self.tied] - self.failing_mean

    @cached_property
    def hazard(self) -> tuple[Floats, Floats]:
        """The baseline hazard at each time, and how much of it those who fail in a tie miss."""
        x, met = self.ties[0], self.events.copy()
        met[self.tied] += x
        return met / self.total, x / self.failing

    def log_denominator(self) -> float:
        return float(self.events @ np.log(self.total) + self.ties[2].sum())

    def expected(self, weight: Floats) -> Floats:
        """What `observed` would be on average."""
        return self.mean @ (weight * self.events) + self.shift @ (weight[self.tied] * self.ties[0])

    def information(self, weight: Floats) -> Floats:
        """The terms' covariance in the risk set, summed over the events."""
        (x, x_squared, _), (hazard, missed), at_ties = self.ties, self.hazard, weight[self.tied]
        mixed = (self.mean[:, self.tied] * (at_ties * x)) @ self.shift.T
        means = gram(self.mean, weight * self.events) + gram(self.shift, at_ties * x_squared)
        return self.squares(weight * hazard, at_ties * missed) - means - mixed - mixed.T


class Design(Protocol):
    """Subjects, their terms and when they are at risk."""

    @property
    def n_terms(self) -> int: ...

    def sums(self, coefficients: Floats) -> Iterable[RiskSums]:
        """The sums at every event time, in as many pieces as memory calls for."""


class Drift(NamedTuple):
    """How far the coefficients seem to change with time: a score, and its covariance."""

    score: Floats
    covariance: Floats

    def test(self, terms: list[int] | Ints) -> ChiSquare:
        """Grambsch and Therneau's score test that these terms' hazard ratios are constant."""
        return score_test(self.score[terms], self.covariance[terms][:, terms])

    def slopes(self) -> "Drift":
        """Each coefficient's change along the clock. Its test lets the others change too."""
        inverse = np.linalg.pinv(self.covariance, hermitian=True)
        return Drift(inverse @ self.score, inverse)


def fit(design: Design, penalty: Floats | float = 0.0) -> Fit:
    """The peak of the log partial likelihood, less Σ penalty × coefficient² / 2."""
    return climb(partial(_derivatives, design), design.n_terms, penalty)


def drift(design: Design, found: Fit, clock: Floats) -> Drift:
    """The score for adding terms × `clock`, which has a reading for each event time, to a fit."""
    score, mixed, own = np.zeros(design.n_terms), *np.zeros((2, design.n_terms, design.n_terms))
    clock = clock - clock.mean()
    for sums in design.sums(found.coefficients):
        weight = clock[sums.times]
        score += sums.observed(weight) - sums.expected(weight)
        mixed += sums.information(weight)
        own += sums.information(weight**2)
    covariance = own - mixed @ found.covariance @ mixed
    # A term that is compared at a single time leaves only rounding error.
    told = np.diag(covariance) > 1e-9 * np.diag(own)
    return Drift(score * told, covariance * np.outer(told, told))


def _derivatives(design: Design, coefficients: Floats) -> Derivatives:
    height, score, information = 0.0, np.zeros(design.n_terms), np.zeros((design.n_terms,) * 2)
    for sums in design.sums(coefficients):
        alike = np.ones(len(sums.events))
        observed = sums.observed(alike)
        height += float(coefficients @ observed) - sums.log_denominator()
        score += observed - sums.expected(alike)
        information += sums.information(alike)
    return height, score, information


def _tie_sums(d: Floats, a: Floats) -> tuple[Floats, Floats, Floats]:
    """Σx, Σx² and Σ log(1 − j/a), for x[j] = j / (a − j), j = 0 … d − 1, at a cost free of d."""
    first = a * (digamma(a + 1) - digamma(a - d + 1))
    second = a**2 * (zeta(2, a - d + 1) - zeta(2, a + 1))
    logs = gammaln(a + 1) - gammaln(a - d + 1) - d * np.log(a)
    # Those differences lose their digits where d is tiny beside a; a series in j / a does not.
    j1 = d * (d - 1) / 2 / a
    j2, j3 = j1 * (2 * d - 1) / 3 / a, j1**2 / a
    tiny = d < 1e-3 * a
    return (
        np.where(tiny, j1 + j2 + j3, first - d),
        np.where(tiny, j2 + 2 * j3, second - 2 * first + d),
        np.where(tiny, -j1 - j2 / 2 - j3 / 3, logs),
    )
