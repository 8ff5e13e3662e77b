"""A prior for the calendar's log effects: a sum of bumps, most of them flat.

Bumps come in families, by width and by whether they come back each year; lasting steps are one
more. Each bump has a Student t prior, so that one peak stays one peak. Each family's scale is
estimated by MacKay's iteration for the marginal likelihood, which flattens those that explain
little. Time is counted in blocks of periods: as many to come as have been observed.
"""

import math
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, divide

_YEAR = 365.25
#: The degrees of freedom of each bump's prior.
_TAILS = 3
#: The variance that each family starts from.
_OPENING = 0.01
_ROUNDS = 5


class Evidence(NamedTuple):
    """`scores` is `design` times the observed blocks' log effects, plus standard normal noise."""

    design: Floats
    scores: Floats


class Bumps:
    """The prior, and its variances as they are being estimated."""

    def __init__(self, count: int, days: float, straddle: float) -> None:
        """For `count` observed blocks of some `days`, each with a share of the one before in it."""
        time, year = np.arange(1.0 - count, count + 1), _YEAR / days
        shapes = [(width, 0.0) for width in (1, year / 12, year / 4) if width == 1 or width >= 2]
        if straddle > 0.1:
            shapes.append((1, straddle))
        families = [(time[:, None] >= time[1:]) / np.sqrt(count)]
        passing, opening = [False], [_OPENING]
        for width, share in shapes:
            for cycle in (None, year) if year >= 2 else (None,):
                now, before = (_hats(time - lag, time, width, cycle) for lag in (0, 1))
                families.append((1 - share) * now + share * before)
                passing.append(cycle is None)
                # Where periods straddle, the data must show that a peak keeps to one of them.
                unlikely = straddle > 0.1 and (width, share) == (1, 0)
                opening.append(_OPENING / 10 if unlikely else _OPENING)
        self._count, self._basis = count, np.hstack(families)
        self._family = np.repeat(np.arange(len(families)), [f.shape[1] for f in families])
        self._passing = np.array(passing)[self._family]
        self._seen = self._basis[:count].any(axis=0)
        self._scale: Floats = np.array(opening)
        self._variance = self._scale[self._family]

    def fit(self, evidence: Evidence) -> Floats:
        """Move the variances towards what the evidence says, and give every block's log effect."""
        design, family = evidence.design @ self._basis[: self._count], self._family
        for _ in range(_ROUNDS):
            gain = self._gain(design)
            # `known` is the share of each bump's prior variance that the evidence removes.
            height, known = evidence.scores @ gain, np.einsum("ij,ij->j", gain, design)
            squares = np.bincount(family, height**2 * self._scale[family] / self._variance)
            self._scale = squares / (np.bincount(family, known) + 1) + 1e-10
            self._variance = (height**2 + _TAILS * self._scale[family]) / (known + _TAILS)

        # A bump to come may be as large as those seen, peaks included.
        squares = np.bincount(family, height**2 + self._seen * self._variance * (1 - known))
        typical = divide(squares, np.bincount(family, self._seen).astype(float))
        self._variance = np.where(self._seen, self._variance, typical[family])
        effects = self._basis @ height
        effects[self._count :] += _recurring(self._basis[: self._count] @ (height * self._passing))
        return np.asarray(effects)

    def errors(self, evidence: Evidence) -> Floats:
        """A square root of the posterior covariance of the log effects."""
        design = evidence.design @ self._basis[: self._count]
        spread = self._variance * self._basis
        explained = self._basis @ self._gain(design).T @ (design @ spread.T)
        values, vectors = np.linalg.eigh(spread @ self._basis.T - explained)
        kept = values > max(1e-4 * values[-1], 0)
        return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))

    def _gain(self, design: Floats) -> Floats:
        """What each score adds to each bump's posterior mean."""
        spread = self._variance * design
        return np.linalg.inv(spread @ design.T + np.eye(len(design))) @ spread


def _hats(at: Floats, time: Floats, width: float, cycle: float | None) -> Floats:
    """Triangular bumps over a span of time, a column each, that add up to 1 and may repeat."""
    if cycle is None:
        knots = np.arange(math.floor((time[0] - 1) / width), math.ceil(time[-1] / width) + 1)
        apart = at[:, None] / width - knots
    else:
        count = round(cycle / width)
        apart = (at[:, None] * count / cycle - np.arange(count) + count / 2) % count - count / 2
    hats = 1 - np.abs(apart)
    return np.where(hats > 1e-6, hats, 0)


def _recurring(passing: Floats) -> float:
    """The mean effect of peaks that keep coming, at dates unknown. A single one does not count."""
    excess = np.expm1(passing.clip(-5, 5))
    beyond_one = max(excess.sum() ** 2 - excess @ excess, 0) / (excess.sum() ** 2 or 1)
    return float(np.log1p(excess.mean() * beyond_one))
