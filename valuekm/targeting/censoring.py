"""Who is lost before the horizon: their chances, how far one can look, and the test by arm."""

import math

import numpy as np
from scipy.linalg import pinvh

from valuekm.core.arrays import Floats
from valuekm.estimators.contrasts import chi_square
from valuekm.estimators.curve import ChiSquare
from valuekm.targeting.encoding import Encoded
from valuekm.targeting.hazards import Exposure, log_risk
from valuekm.targeting.trial import Trial

#: No subject stands for more than the inverse of this many others.
LEAST_CHANCE = 0.02
#: A horizon needs this many subjects followed to it, and this chance of being followed so far.
_FEWEST_FOLLOWED, LEAST_FOLLOWED = 10, 0.05


def losses(trial: Trial, start: float = 0, stop: float = math.inf) -> Exposure:
    """Censorings from `start` until just before `stop`. An event at the same time comes first."""
    lost = ~trial.event & (trial.time >= start) & (trial.time < stop)
    return Exposure.of(trial.time, lost, gone_first=trial.event)


def longest_horizon(trial: Trial) -> float:
    """The last time to which enough subjects are followed; 0 if there is none."""
    times = np.unique(trial.time)

    def followed(time: Floats) -> Floats:
        return np.asarray(len(time) - np.searchsorted(np.sort(time), times), float)

    usable = followed(trial.time) >= _FEWEST_FOLLOWED
    for arm in map(trial.take, trial.arms):
        lost = losses(arm)
        chance = np.append(1, np.cumprod(1 - lost.steps()))[np.searchsorted(lost.times, times)]
        enough = (followed(arm.time) >= _FEWEST_FOLLOWED) & (chance >= LEAST_FOLLOWED)
        # An arm that events have thinned, and not losses, is known however few are left in it.
        usable &= enough | (chance >= 0.5)
    return float(times[np.logical_and.accumulate(usable)].max(initial=0))


def same_in_all_arms(trial: Trial, horizon: float) -> tuple[ChiSquare, ChiSquare]:
    """Score tests that censoring before the horizon does not depend on arm, or on arm × features.

    Both allow for censoring that depends on the features alike in all arms.
    """
    lost = losses(trial, stop=horizon)
    if not lost.hit.any():
        return ChiSquare(0.0, 0, 1.0), ChiSquare(0.0, 0, 1.0)
    encoded = Encoded.of(trial.x, trial.levels)
    score = log_risk(lost, encoded.with_hinges())
    expected = lost.expected(np.exp(score))
    arms = np.column_stack([rows - rows.mean() for rows in trial.arms[1:]])
    common = np.column_stack([np.ones(len(trial)), score, encoded.z.clip(-4, 4)])
    crossed = np.hstack([arm[:, None] * common[:, 2:] for arm in arms.T])
    surprise = lost.hit - expected
    by_arm = _score_test(arms, common, expected, surprise)
    return by_arm, _score_test(crossed, np.hstack([common, arms]), expected, surprise)


def _score_test(tested: Floats, allowed: Floats, expected: Floats, surprise: Floats) -> ChiSquare:
    """χ² = (Σ u)ᵀ (Σ u uᵀ)⁻¹ (Σ u), with u = surprise × what `allowed` leaves of `tested`.

    That is the robust variance, which holds under ties and with rare levels.
    """
    weighted = allowed.T * expected
    explained = np.linalg.lstsq(weighted @ allowed, weighted @ tested, rcond=1e-10)[0]
    terms = (tested - allowed @ explained) * surprise[:, None]
    inverse, df = pinvh(terms.T @ terms, atol=1e-9, rtol=1e-9, return_rank=True)
    total = terms.sum(axis=0)
    return chi_square(float(total @ inverse @ total), df) if df else ChiSquare(0.0, 0, 1.0)
