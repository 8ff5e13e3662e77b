"""A Cox regression as it is reported: in its terms' own units, with what could not be estimated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.estimators import cox
from valuekm.estimators.contrasts import chi_square
from valuekm.estimators.cox_rows import Rows
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.hazard import share_failed
from valuekm.estimators.logrank import score_test
from valuekm.estimators.risk_sets import RiskSets


class Regression(NamedTuple):
    """Every array has a place for each term. Covariances are 0 for one with no finite estimate."""

    #: Log hazard ratios: NaN for a collinear term, and ±∞ where the likelihood has no peak.
    coefficients: Floats
    covariance: Floats
    #: A usual difference in each term.
    scale: Floats
    likelihood_ratio: float
    drift: cox.Drift
    #: For each set of terms that was asked for, the likelihood ratio test of leaving it out.
    without: list[ChiSquare]

    @property
    def finite(self) -> Bools:
        return np.asarray(np.isfinite(self.coefficients))

    def wald(self, terms: Ints) -> ChiSquare:
        """The test that those of some terms that have a hazard ratio all have one of 1."""
        return score_test(
            np.where(self.finite, self.coefficients, 0)[terms], self.covariance[terms][:, terms]
        )


def regress(
    time: Floats,
    event: Bools,
    x: Floats,
    *,
    entry: Floats | None = None,
    stratum: Ints | None = None,
    weight: Floats | None = None,
    cluster: Ints | None = None,
    leave_out: Sequence[Bools] = (),
) -> Regression:
    """Fit a column of `x` for each term. With `cluster`, the covariance is the robust one."""
    rows = Rows.of(time, event, x, entry=entry, stratum=stratum, weight=weight)
    scale, kept, size = rows.scale, rows.independent(), rows.n_terms
    coefficients, score = np.full(size, np.nan), np.zeros(size)
    covariance, of_score = np.zeros((2, size, size))
    likelihood_ratio, without = np.nan, [chi_square(np.nan, 0)] * len(leave_out)
    if kept.any():
        rows = rows.keeping(kept)
        found = cox.fit(rows)
        likelihood_ratio = found.likelihood_ratio
        coefficients[kept] = np.where(found.finite, 1, np.inf) * found.coefficients / rows.scale
        if found.finite.any():
            without = [_without(rows, terms[kept], likelihood_ratio) for terms in leave_out]
            everyone = RiskSets.of(time, event, entry=entry, weight=weight)
            drift = cox.drift(rows, found, share_failed(everyone, rows.spells.times))
            spread = found.covariance
            if cluster is not None:
                spread = rows.robust(found.coefficients, spread, cluster)
            finite = np.isfinite(coefficients)
            among_all, among_kept = np.ix_(finite, finite), np.ix_(found.finite, found.finite)
            covariance[among_all] = (spread / np.outer(rows.scale, rows.scale))[among_kept]
            score[finite] = drift.score[found.finite]
            of_score[among_all] = drift.covariance[among_kept]
    drift = cox.Drift(score, of_score)
    return Regression(coefficients, covariance, scale, likelihood_ratio, drift, without)


def _without(rows: Rows, terms: Bools, likelihood_ratio: float) -> ChiSquare:
    rest = 0 if terms.all() else cox.fit(rows.keeping(~terms)).likelihood_ratio
    return chi_square(max(likelihood_ratio - rest, 0), int(terms.sum()))
