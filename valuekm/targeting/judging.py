"""Judging a learner on subjects it never saw: folds, sequential tests and the gain curves."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.estimators.curve import Estimate
from valuekm.estimators.row_order import merge_near_ties
from valuekm.estimators.survival import normal_quantile
from valuekm.targeting.budget import Upgrades
from valuekm.targeting.outcomes import Training
from valuekm.targeting.trial import Goal, Trial

#: For each pair of sets of a trial's subjects, fits on the first, and gives the second's uplift: a
#: column per treated arm.
FitAndPredict = Callable[[Trial, Sequence[tuple[Bools, Bools]]], Sequence[Floats]]

BLOCKS = 10


class ZTest(NamedTuple):
    """A z-test, laid out like a χ² test."""

    statistic: float
    df: float
    p_value: float


class Sequential(NamedTuple):
    """One-sided tests of the model's recommendations and of its ranking."""

    #: Against giving everyone each arm, the control first.
    beats: tuple[ZTest, ...]
    varies: ZTest
    #: The standard errors behind `beats`, in the outcome's unit.
    errors: Floats

    @property
    def p_value(self) -> float:
        """The model must beat every arm, so the largest p-value needs no correction."""
        return max(test.p_value for test in self.beats)

    def least_gain(self, level: float) -> float:
        """The largest gain over every single arm that the tests would still find beaten."""
        z = np.array([test.statistic for test in self.beats])
        return float(((z - ndtri(level)) * self.errors).min())


class Advantage(NamedTuple):
    """What following the model gains over the best single arm, and a one-sided limit."""

    estimate: float
    lower: float


class Scores(NamedTuple):
    """Doubly robust scores. Arm k's, for a subject, is means[k] + [in k] × residual / shares[k].

    A comparison of two policies is a matrix of weights: a row per subject, which sums to 0, of
    the chance of each arm under the one less that under the other.
    """

    #: Each arm's mean outcome, net of cost.
    means: Floats
    shares: Floats
    arm: Ints
    residual: Floats
    #: Whether the outcome has a long tail, as money does.
    skewed: bool
    #: As in `Training`.
    precision: Floats
    #: The usual squared residual of someone with each subject's features, in each arm.
    noise: Floats

    @classmethod
    def of(cls, found: Training, costs: Floats) -> Self:
        arm, residual, spread = found.arm, found.residual, found.spread
        noise = np.outer(spread, np.bincount(arm, residual**2) / np.bincount(arm, spread))
        net = found.means - found.means[0] - costs
        return cls(net, found.shares, arm, residual, found.unbounded, found.precision, noise)

    def take(self, rows: Ints | Bools) -> Self:
        own = ("arm", "residual", "precision", "noise")
        return self._replace(**{name: getattr(self, name)[rows] for name in own})

    def weights(self, arm: Ints | int) -> Floats:
        """The policy that gives each subject an arm, or all of them one."""
        return np.broadcast_to(np.eye(len(self.means))[arm], (len(self.arm), len(self.means)))

    def mean(self, weights: Floats) -> tuple[float, float]:
        """What the one policy gains over the other, per subject, and its standard error.

        A few subjects among whom nobody happened to buy have a low mean and a low variance at once.
        So the variance is at least what is usual for such subjects; and for a skewed outcome,
        where a small arm may have drawn no big spender, at least what all arms together suggest.
        """
        own = weights[np.arange(len(weights)), self.arm] / self.shares[self.arm]
        terms = weights @ self.means + own * self.residual
        usual = (weights**2 * self.noise @ (1 / self.shares)).mean()
        variance = max(terms.var(), usual)
        if self.skewed:
            variance = max(variance, (weights**2 @ (1 / self.shares) * self.residual**2).mean())
        return float(terms.mean()), math.sqrt(variance / (len(terms) - 1))

    def effect(
        self, arm: int, against: int, level: float, among: int = 1
    ) -> tuple[Estimate, ZTest]:
        """Giving everyone one arm in place of another, and the two-sided test that it does nothing.

        Both allow for its being one `among` several comparisons, by Bonferroni's correction.
        """
        effect, error = self.mean(self.weights(arm) - self.weights(against))
        reach = normal_quantile(1 - (1 - level) / among) * error
        z = 0.0 if abs(effect) < 1e-12 else effect / error if error else effect * math.inf
        test = ZTest(z, math.nan, min(1.0, float(2 * among * ndtr(-abs(z)))))
        return Estimate(effect, error, effect - reach, effect + reach), test


def out_of_fold(trial: Trial, fold: Ints, learn: FitAndPredict) -> Floats:
    """Each subject's uplift, from a model fitted without their fold."""
    uplift = np.empty((len(trial), len(trial.sizes) - 1))
    pairs = [(~held, held) for held in _folds(fold)]
    for (_, held), found in zip(pairs, learn(trial, pairs), strict=True):
        # In single precision, equal features can get unequal predictions, which would break ties.
        # A tolerance far below the mean gap keeps a large fold's distinct predictions apart.
        for arm, column in enumerate(found.T):
            tolerance = min(1e-6 * np.abs(column).max(), 1e-3 * np.ptp(column) / len(column))
            uplift[held, arm] = merge_near_ties(column, tolerance)
    return uplift


def shuffles(trial: Trial) -> int:
    """One shuffle leaves the verdict to luck. Where each takes many seconds, fewer must do."""
    return 5 if len(trial) <= 20_000 else 3


def sequential_tests(
    trial: Trial, scores: Scores, goal: Goal, learn: FitAndPredict, rng: np.random.Generator
) -> Sequential:
    """Each block is judged by a model of the blocks before it, so no two judge each other.

    A shuffle in which a test has nothing to go on counts as z = 0; if all do, its p-value is 1.
    """
    found = [_one_shuffle(trial, scores, goal, learn, rng) for _ in range(shuffles(trial))]
    gains, errors = np.transpose(found)
    informative = errors > 1e-12
    z = np.divide(gains, errors, out=np.zeros_like(gains), where=informative).mean(axis=1)
    p_values = np.where(informative.any(axis=1), ndtr(-z), 1)
    *beats, varies = (ZTest(float(a), math.nan, float(p)) for a, p in zip(z, p_values, strict=True))
    return Sequential(tuple(beats), varies, errors[:-1].mean(axis=1))


def _one_shuffle(
    trial: Trial, scores: Scores, goal: Goal, learn: FitAndPredict, rng: np.random.Generator
) -> list[tuple[float, float]]:
    """The mean and its error: against each single arm, and then for the ranking."""
    block = trial.deal(BLOCKS, rng)
    chosen, ranking = np.zeros(len(trial), np.intp), np.zeros((len(trial), len(scores.means)))
    pairs = [(block < k, block == k) for k in range(1, BLOCKS)]
    for (_, held), uplift in zip(pairs, learn(trial, pairs), strict=True):
        chosen[held] = goal.choose(uplift)
        ranking[held] = _ranking(uplift, scores.shares, scores.precision[held])

    # Later blocks are judged by better models, and count for more.
    rows = np.flatnonzero(block)
    counts_for = (np.sqrt(block[rows]) / np.sqrt(block[rows]).mean())[:, None]
    judged = scores.take(rows)
    follow = judged.weights(chosen[rows])
    beats = [judged.mean(counts_for * (follow - judged.weights(k))) for k in range(follow.shape[1])]
    centred = judged._replace(means=np.zeros_like(judged.means))
    return [*beats, centred.mean(counts_for * ranking[rows])]


def _ranking(uplift: Floats, shares: Floats, precision: Floats) -> Floats:
    """Weights that gain only if each arm does better than usual where the model says it does.

    Whether the effect varies is best seen in those whose scores are least noisy.
    """
    mean = partial(np.average, weights=precision, axis=0)
    ahead = np.column_stack([np.zeros(len(uplift)), uplift - mean(uplift)])
    ahead -= (ahead @ shares)[:, None]
    spread = math.sqrt(mean(ahead**2) @ shares)
    if spread <= 1e-6 * np.abs(uplift).max():
        return np.zeros_like(ahead)
    return np.asarray(precision[:, None] * shares * ahead / spread)


def gain_by_share(net: Floats, fold: Ints, scores: Scores, shares: Floats) -> Floats:
    """Rows of the gain over treating none and of its error, when the top shares are treated.

    Each gets their best treated arm. Subjects are ranked within their own fold: across folds, even
    a constant model would rank them, and against the truth. Those who tie share the last places.
    """
    best = net[:, 1:].max(axis=1)
    ahead, through = np.empty((2, len(net)))
    for rows in _folds(fold):
        ahead[rows] = (rankdata(-best[rows], "min") - 1) / rows.sum()
        through[rows] = rankdata(-best[rows], "max") / rows.sum()
    change = scores.weights(1 + net[:, 1:].argmax(axis=1)) - scores.weights(0)
    treated = (((share - ahead) / (through - ahead)).clip(0, 1) for share in shares)
    return np.transpose([scores.mean(part[:, None] * change) for part in treated])


def gain_by_budget(
    net: Floats, fold: Ints, scores: Scores, prices: Floats, budgets: Floats
) -> Floats:
    """The same, when each fold has some budget per subject to spend where it gains most."""
    folds = [(rows, Upgrades.of(net[rows], prices)) for rows in _folds(fold)]
    found, chosen = [], np.empty(len(net), np.intp)
    for budget in budgets:
        for rows, upgrades in folds:
            chosen[rows] = upgrades.within(budget * rows.sum())
        found.append(scores.mean(scores.weights(chosen) - scores.weights(0)))
    return np.transpose(found)


def _folds(fold: Ints) -> Iterator[Bools]:
    return (fold == number for number in np.unique(fold))
