"""Regression as a sum of a few effects, each averaged over every shape it could have.

An effect is one of the candidates, spread over the arms in one of a few patterns, or nothing. Given
those, the weight on each of its columns c is normal about 0 with standard deviation τ. With a
target y that has variance 1,

    s = Σ c·y        signal = τ² Σ c² / noise        shrink = signal / (1 + signal) / Σ c²
    the weight's posterior mean = shrink × s
    the log Bayes factor        = (shrink × s² / noise − log(1 + signal)) / 2

A candidate's chance follows from its prior and the sum of its columns' log Bayes factors. The
effect is the mean over candidates, so with no signal it fades to zero, and nothing needs
cross-validating. Effects are fitted in turn, each to what the others leave: this is iterative
Bayesian stepwise selection, as in the Sum of Single Effects model (SuSiE).
"""

import math
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from valuekm.core.arrays import Floats
from valuekm.targeting.candidates import Candidates
from valuekm.targeting.rows import Rows
from valuekm.targeting.shapes import Shapes

_MOST_EFFECTS = 6
#: The odds against nothing for a prior of 1, and the chance from which more is looked for.
_ODDS, _LIKELY = 0.7, 0.9
#: An effect is usually modest beside the noise and sometimes large: each τ, and its chance.
_TAU, _TAU_CHANCES = (0.17, 0.5), (0.7, 0.3)
#: The chance that the guide shows an effect truly. If not, it is off by about the effect's size.
_TRUE_GUIDE = 0.9
#: A χ² that is beyond chance. The effects are fitted again for as long as that gains as much.
_CLEAR = 30
#: No variance or chance is taken to be less: it would be rounding error, or slow as subnormals are.
_TINY = 1e-6


class _Patterns(NamedTuple):
    """The ways in which an effect may be spread over the arms, and over the outcome and guide."""

    #: A row for each independent part of a pattern, with its loading on each arm and target.
    loadings: Floats
    #: A row for each pattern, which marks its parts; and its prior.
    parts: Floats
    prior: Floats

    @classmethod
    def of(cls, shares: Floats, whiten: Floats) -> Self:
        """One arm stands apart from the rest, or each goes its own way."""
        apart = np.eye(len(shares)) - shares
        over_arms = [*apart.T[:, :, None], apart / np.sqrt(2)]
        if len(shares) <= 2:
            over_arms = [apart[:, 1:] if len(shares) == 2 else np.ones((1, 1))]
        over_targets = {1.0: whiten}
        if len(whiten) == 2:
            true, off = whiten @ np.ones((2, 1)), whiten @ np.tri(2)
            over_targets = {_TRUE_GUIDE: true, 1 - _TRUE_GUIDE: off}

        root, loadings, prior = np.sqrt(shares).repeat(len(whiten)), [], []
        for arms, (chance, targets) in product(over_arms, over_targets.items()):
            axes, lengths, _ = np.linalg.svd(root[:, None] * np.kron(arms, targets), False)
            loadings.append(((axes * lengths).T / root)[lengths > _TINY])
            prior.append(chance / len(over_arms))
        parts = np.eye(len(prior), dtype=np.float32).repeat([len(some) for some in loadings], 1)
        return cls(np.vstack(loadings, dtype=np.float32), parts, np.array(prior))


class _Effect(NamedTuple):
    """The chance that there is one, its mean weights, and its values in each subject's own arm."""

    chance: float
    weights: Floats
    fitted: Floats


def fit_effects(shapes: Shapes, everyone: Rows, targets: Floats) -> tuple[Candidates, Floats, int]:
    """The candidates; a weight for each arm, target and column; and how many effects are likely.

    The effects are differences between the arms, or with one arm, the outcome itself.
    """
    targets = everyone.centred(targets)
    covariance = everyone.covariance(targets)
    unit = np.sqrt(covariance[0, 0]) or 1.0
    colour = np.linalg.cholesky(covariance / unit**2 + np.sqrt(_TINY) * np.eye(len(targets)))
    whiten = np.linalg.inv(colour)
    posterior = _Posterior(shapes, everyone, (whiten @ targets / unit).astype(np.float32), whiten)

    effects: list[_Effect] = []
    left, before, usual = posterior.start.copy(), np.inf, 1.0
    while _TINY < usual < np.exp(-_CLEAR / left.shape[1]) * before:
        posterior.set_noise(left, usual)
        for place in range(_MOST_EFFECTS):
            if place < len(effects):
                left += effects[place].fitted
            effects[place : place + 1] = [posterior.effect(left)]
            left -= effects[place].fitted
            if place == len(effects) - 1 and effects[place].chance < _LIKELY:
                break
        before, usual = usual, float(posterior.rows.covariance(left)[0, 0])
    weights = unit * colour @ np.sum([effect.weights for effect in effects], axis=0)
    return posterior.candidates, weights, sum(effect.chance >= _LIKELY for effect in effects)


class _Posterior:
    """The formulas above, on arrays with an axis for τ, for a pattern's part and for the column.

    In a large trial, s is summed over everyone once. How it changes as effects are taken out is
    then read from a sample, whose error counts as noise, and is left for the next stage to mend.
    """

    def __init__(self, shapes: Shapes, everyone: Rows, targets: Floats, whiten: Floats) -> None:
        sample, rows = everyone.sample(targets[0])
        candidates = Candidates(shapes, sample, rows.weight)
        self.candidates, self.rows, self.start = candidates, rows, rows.centred(targets[:, sample])
        #: How many other subjects a row stands for, and what the sample's sums miss.
        self.others = len(targets.T) / len(sample) - 1
        self.missed: Floats | float = 0.0
        if self.others:
            whole = everyone.by_arm(candidates.whole_sums, targets)
            self.missed = whole - rows.by_arm(candidates.sums, self.start)

        ones = np.ones((1, len(sample)), np.float32)
        counts = rows.totals(ones)
        shares = counts[:, 0].astype(float) / counts.sum(dtype=float)
        self.loadings, self.parts, prior = _Patterns.of(shares, whiten)
        self.means = rows.by_arm(candidates.sums, ones) / counts
        # A rare column may pick out subjects whom the sample lacks, at a step's height of 2.
        size = self._spread(ones) + 2**2 * self.others
        self.size = self.loadings**2 @ size.repeat(len(whiten), axis=0)
        prior = np.multiply.outer(np.outer(_TAU_CHANCES, prior), _ODDS * candidates.prior)
        self.log_prior = np.log(prior).astype(np.float32)

    def set_noise(self, left: Floats, usual: float) -> None:
        """A column that picks out noisier subjects than usual is held to their noise."""
        own = self.loadings**2 @ self._spread(left**2 * self.rows.precision) / self.size
        self.usual, self.own = usual, own.clip(usual)

    def effect(self, target: Floats) -> _Effect:
        candidates, rows, widths = self.candidates, self.rows, self.candidates.widths
        s = self.loadings @ (rows.by_arm(candidates.sums, target) + self.missed)
        sampling = self.others * float(rows.covariance(self.start - target).max())
        noise, usual = self.own + sampling, self.usual + sampling
        signal = np.array(_TAU, np.float32)[:, None, None] ** 2 * (self.size / noise)
        shrink = signal / (1 + signal) / self.size
        # Columns that stand clear even of their own noise go over to the usual one. Else the best
        # would lose to one that fits worse, but picks out quieter subjects.
        clear = (s**2 / (self.size * noise * _CLEAR) - 1).clip(0, 1)
        evidence = s**2 * ((1 - clear) / noise + clear / usual)
        log_factors = self.parts @ (shrink * evidence - np.log1p(signal)) / 2

        log_odds = np.add.reduceat(log_factors, widths.cumsum() - widths, axis=2) + self.log_prior
        broad = log_odds[..., candidates.broad]
        log_odds[..., candidates.broad] -= broad.max(initial=_CLEAR / 2) - _CLEAR / 2
        top = log_odds.max(initial=0)
        chances = np.exp((log_odds - top).clip(2 * math.log(_TINY)))
        chances /= chances.sum() + np.exp(-top)

        shrunk = ((self.parts.T @ chances).repeat(widths, axis=2) * shrink).sum(axis=0)
        weights = (self.loadings.T @ (shrunk * s)).reshape(len(rows.arms), len(target), len(s.T))
        values = np.hstack(list(map(candidates.values, rows.arms, weights)))
        return _Effect(float(chances.sum()), weights, rows.centred(values))

    def _spread(self, weights: Floats) -> Floats:
        """Σ weight × (column − its mean)² in each arm, and a little for rounding error."""
        squares = self.rows.by_arm(self.candidates.squares, weights)
        sums = self.rows.by_arm(self.candidates.sums, weights)
        means = self.means.repeat(len(weights), axis=0)
        spread = squares - 2 * means * sums + means**2 * self.rows.totals(weights)
        return np.asarray(spread.clip(0) + _TINY * (squares + 1))
