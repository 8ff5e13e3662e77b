"""The peak of a concave log likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats

#: A log likelihood, its score and its information.
Derivatives = tuple[float, Floats, Floats]

_MOST_STEPS = 80
#: No step moves a coefficient further. Terms are scaled so that 1 is a usual difference in them.
_LONGEST_STEP = 4
#: The fit has settled when the next step is this short, or this small a part of a standard error.
_SETTLED = 1e-9
#: A coefficient that still moves by `_RUNNING` once the likelihood gains under `_FLAT` has no peak.
_RUNNING, _FLAT = 0.05, 1e-7


class Fit(NamedTuple):
    """The peak of a likelihood."""

    coefficients: Floats
    covariance: Floats
    #: The coefficients that have a peak. The others are on their way to ±∞, and the rest are at
    #: their limits as those go there.
    finite: Bools
    #: Twice the log likelihood's rise from coefficients of 0.
    likelihood_ratio: float


def climb(
    derivatives: Callable[[Floats], Derivatives], size: int, penalty: Floats | float = 0.0
) -> Fit:
    """Newton's method, on the log likelihood less Σ penalty × coefficient² / 2.

    A step that lowers the likelihood is halved. The terms must not be collinear.
    """
    peak, step = np.zeros((2, size))
    covariance, running = np.full((len(peak), len(peak)), np.nan), np.ones(len(peak), bool)
    start = best = -np.inf
    for number in range(_MOST_STEPS):
        trial = peak + step
        with np.errstate(all="ignore"):  # a step too far overflows, and is turned back below
            height, score, information = derivatives(trial)
        height -= float(np.sum(penalty * trial**2)) / 2
        score, information = score - penalty * trial, information + penalty * np.eye(len(peak))
        rose = np.isfinite(height) and height >= best - 1e-11 * abs(best)
        if not (rose and np.isfinite(information).all() and np.linalg.slogdet(information)[0] > 0):
            step /= 2
            continue
        peak, best, start = trial, height, start if number else height
        covariance = np.linalg.inv(information)
        step = covariance @ score
        running = np.abs(step) > _RUNNING
        gain, longest = abs(step @ score), np.abs(step).max()
        if longest < _SETTLED or gain < (_FLAT if running.any() else _SETTLED**2):
            return Fit(peak + step, covariance, ~running, 2 * (best - start))
        step *= min(1, _LONGEST_STEP / longest)
    # The others have not reached their limits, so only the direction of the runaways is known.
    lost = np.where(running, peak, np.nan)
    return Fit(lost, covariance, np.zeros(len(peak), bool), np.nan)


def gram(terms: Floats, weight: Floats) -> Floats:
    """Σ weight × column × columnᵀ, in stretches that stay in the cache."""
    total, width = np.zeros((len(terms), len(terms))), max(2**15 // max(len(terms), 1), 1024)
    for start in range(0, len(weight), width):
        part = terms[:, start : start + width]
        total += (part * weight[start : start + width]) @ part.T
    return total
