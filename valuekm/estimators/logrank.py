"""Tests of whether survival curves differ: over all follow-up, and at one time."""

import math
from collections.abc import Sequence

import numpy as np

from valuekm.core.arrays import Floats
from valuekm.estimators.contrasts import chi_square
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.risk_sets import RiskSets

#: The most groups in one log-rank test or Cox model.
MOST_TESTED = 1_000
# The most event times × groups², which is what the test's work grows with: a few seconds' worth.
_MOST_WORK = 1e11


def logrank(risk_sets: RiskSets, groups: Sequence[int]) -> ChiSquare:
    """The log-rank test among some groups, within strata; NaN if the data cannot tell."""
    k = len(groups)
    if not 2 <= k <= MOST_TESTED:
        return chi_square(math.nan, k - 1)
    table = risk_sets.among(groups)
    if table.n_times * k**2 > _MOST_WORK:
        return chi_square(math.nan, k - 1)

    excess, shared = np.zeros(k), np.zeros((k, k))
    for at_risk, events in table.blocks():
        n, d = at_risk.sum(axis=0), events.sum(axis=0)
        hazard = d / n
        excess += events.sum(axis=1) - at_risk.dot(hazard)
        at_risk *= np.sqrt(hazard * (1 - hazard) / np.maximum(n - 1, 1))
        shared += at_risk.dot(at_risk.T)
    # The hypergeometric covariance. Each row sums to 0, which gives the diagonal.
    np.fill_diagonal(shared, 0)
    return score_test(excess, np.diag(shared.sum(axis=1)) - shared)


def score_test(excess: Floats, covariance: Floats) -> ChiSquare:
    """Whether groups' observed less expected events are more than their covariance allows."""
    variance = np.diag(covariance)
    # Groups that are never at risk together cannot be compared, and cost degrees of freedom.
    scale = np.sqrt(np.where(variance > 0, variance, 1))
    sizes, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
    free = sizes > 1e-11
    statistic = ((excess / scale @ directions[:, free]) ** 2 / sizes[free]).sum()
    return chi_square(float(statistic), int(free.sum()))


def fixed_time_tests(
    s1: float, v1: float, s0: float, v0: float, covariance: float = 0.0
) -> dict[str, ChiSquare]:
    """Compare two probabilities with their variances, plainly and on the log scale."""

    def test(gap: float, variance: float) -> ChiSquare:
        return chi_square(gap**2 / variance if variance > 0 else math.nan, 1)

    log = chi_square(math.nan, 1)
    if s1 > 0 and s0 > 0:
        log = test(math.log(s1 / s0), v1 / s1**2 + v0 / s0**2 - 2 * covariance / (s1 * s0))
    return {"naive": test(s1 - s0, v1 + v0 - 2 * covariance), "log": log}
