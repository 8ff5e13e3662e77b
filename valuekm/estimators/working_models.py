"""The regressions behind adjustment: of who is in which group, and of a hazard.

Each is shrunk toward having no terms, as far as its evidence is no more than chance would give. So
a model that has nothing to find, as of the arms of a trial, adds almost no noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.special import chdtrc, log_softmax, ndtr, ndtri

from valuekm.core.arrays import Bools, Floats, Ints, divide, summed
from valuekm.estimators import cox
from valuekm.estimators.cox_rows import Rows, usual_difference
from valuekm.estimators.newton import Derivatives, Fit, climb, gram

#: Nonlinear terms are added if the smallest group then still has this many subjects per term.
_SUBJECTS_PER_TERM = 20
#: The significance level of the test that the groups differ in a covariate.
_IMBALANCE_ALPHA = 0.01
#: A term is collinear with others if they leave less than this share of its variance.
_COLLINEAR = 1e-10
#: A ridge that keeps collinear terms apart, and a level with no events finite.
_PENALTY = 1.0
_MOST_LOG_RISK = 12


def compute_normal_scores(values: Floats) -> Floats:
    """Replace each value by the standard normal quantile of its mid-rank. NaN stays NaN.

    The scores are the same for any increasing function of `values`, such as their logarithm.

    >>> compute_normal_scores(np.array([1, 1000, np.nan, 10])).round(2).tolist()
    [-0.97, 0.97, nan, 0.0]
    """
    known = ~np.isnan(values)
    _, index, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    scores = np.full(len(values), np.nan)
    scores[known] = ndtri((counts.cumsum() - counts / 2) / counts.sum())[index]
    return scores


def build_basis(x: Floats, group: Ints) -> Floats:
    """Build the centred and scaled terms, shape (terms, subjects), from scores and indicators.

    If the groups are large enough, each normal score adds its square, and then its rank. The three
    span a normal or a uniform covariate exactly, and 99.9% of an exponential one's variance. Terms
    cost precision, so only a score in which the groups differ, and which can confound, gets a rank.
    """
    columns = [column for column in x.T if np.ptp(column) > 0]
    scores = [c for c in columns if ((c > c.min()) & (c < c.max())).any()]
    terms = np.array(columns, float).reshape(len(columns), len(x))
    terms -= terms.mean(axis=1, keepdims=True)
    imbalanced = [score for score in scores if _is_imbalanced(score, group)]
    for transform, selected in ((np.square, scores), (ndtr, imbalanced)):
        if np.bincount(group).min() < _SUBJECTS_PER_TERM * (len(terms) + len(selected)):
            break
        for score in selected:
            terms = _append_residual(terms, transform(score))
    for term in terms:
        term /= usual_difference(term)
    return terms


def _is_imbalanced(score: Floats, group: Ints) -> bool:
    """Return whether van der Waerden's test finds that the groups differ in a normal score."""
    sizes, sums = np.bincount(group), np.bincount(group, score - score.mean())
    statistic = (sums**2 / sizes).sum() / score.var()
    return bool(chdtrc(len(sizes) - 1, statistic) < _IMBALANCE_ALPHA)


def _append_residual(terms: Floats, candidate: Floats) -> Floats:
    """Append the part of `candidate` that the centred `terms` do not explain, if there is any."""
    candidate = candidate - candidate.mean()
    slopes = np.linalg.lstsq(terms @ terms.T, terms @ candidate, rcond=_COLLINEAR)[0]
    residual = candidate - slopes @ terms
    if residual @ residual <= _COLLINEAR * max(candidate @ candidate, 1):
        return terms
    return np.vstack([terms, residual])


def propensities(z: Floats, group: Ints, n_groups: int) -> Floats:
    """Each subject's chance of each group, by multinomial logistic regression. Groups run down."""
    terms, member = np.vstack([np.ones(len(group)), z]), group == np.arange(n_groups)[:, None]
    shares = member.mean(axis=1, keepdims=True)
    # With orthogonal contrasts and no reference group, the ridge treats all groups alike.
    contrasts = helmert(n_groups) / np.sqrt(2)

    def log_chances(coefficients: Floats) -> Floats:
        linear = contrasts.T @ coefficients.reshape(len(contrasts), -1) @ terms
        return np.asarray(log_softmax(linear + np.log(shares), axis=0))

    def derivatives(coefficients: Floats) -> Derivatives:
        logs = log_chances(coefficients)
        p = np.exp(logs)
        centred = [contrast[:, None] - contrast @ p for contrast in contrasts]
        information = [[gram(terms, (p * a * b).sum(axis=0)) for b in centred] for a in centred]
        score = (contrasts @ (member - p) @ terms.T).ravel()
        return float(logs[member].sum()), score, np.block(information)

    found = climb(derivatives, len(contrasts) * len(terms), _PENALTY)
    return np.exp(log_chances(_shrunk(found, len(contrasts) * len(z))))


class Hazard(NamedTuple):
    """A Cox model of one group, for any subject: their cumulative hazard is `risk × baseline`."""

    risk: Floats
    #: Before the first step of time, and after each.
    baseline: Floats

    @classmethod
    def fit(cls, z: Floats, members: Ints, step: Ints, hit: Bools, steps: int) -> "Hazard":
        """From the step at which each member leaves, and whether this is what they leave by."""
        log_risk = np.zeros(z.shape[1])
        if hit.any() and len(z):
            own = z[:, members]
            rows = Rows.of(step.astype(float), hit, own.T)
            found = cox.fit(rows, _PENALTY / rows.scale**2)
            coefficients = _shrunk(found, len(z)) / rows.scale
            log_risk = coefficients @ z - coefficients @ own.mean(axis=1)
        risk = np.exp(log_risk.clip(-_MOST_LOG_RISK, _MOST_LOG_RISK))
        at_risk = summed(step, risk[members], steps)[::-1].cumsum()[::-1]
        failing = summed(step[hit], risk[members[hit]], steps)
        # For one event this is Kalbfleisch and Prentice's step; for equal risks, Kaplan-Meier's.
        fall = -np.log1p(-divide(failing, at_risk).clip(max=1 - 1e-16))
        rises = divide(fall * np.bincount(step[hit], minlength=steps), failing)
        return cls(risk, np.append(0, rises.cumsum()))


def _shrunk(found: Fit, terms: int) -> Floats:
    """Van Houwelingen and le Cessie's shrinkage, to the share of the χ² that is beyond chance."""
    if not found.likelihood_ratio > terms:
        return np.zeros(len(found.coefficients))
    return found.coefficients * (1 - terms / found.likelihood_ratio)
