"""Censored follow-up turned into one number per subject that a regression can learn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid
from sklearn.linear_model import RidgeCV

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.targeting.censoring import LEAST_CHANCE, losses
from valuekm.targeting.encoding import Encoded
from valuekm.targeting.hazards import Exposure, Hazard
from valuekm.targeting.trial import Goal, Trial

#: How many times on the way to the horizon a censored subject's prospects are updated.
_CHECKPOINTS = 8
#: The guide reads events up to this many horizons.
_GUIDE_REACH = 2
_PENALTIES = np.logspace(0.5, 4.5, 5)
#: RidgeCV copies its columns several times, and gains nothing from more rows than this.
_RIDGE_ROWS = 50_000
#: Nobody's noise is taken to be less than this share of the usual.
_LEAST_NOISE = 0.4


@dataclass(frozen=True, eq=False)
class Training:
    """What a learner is given, with a row per subject."""

    encoded: Encoded
    #: As in `Trial`.
    arm: Ints
    #: Its mean, given the features and the arm, is the mean outcome. Larger is better.
    outcome: Floats
    #: For survival that is corrected for censoring: a less noisy outcome, which has the same mean
    #: if hazards are proportional.
    guide: Floats | None
    #: Whether the outcome can grow with a feature without bound, as money can.
    unbounded: bool

    @cached_property
    def shares(self) -> Floats:
        return np.bincount(self.arm) / len(self.arm)

    @cached_property
    def means(self) -> Floats:
        """Each arm's mean outcome."""
        return np.bincount(self.arm, self.outcome) / np.bincount(self.arm)

    @cached_property
    def residual(self) -> Floats:
        """The outcome less the arm's mean, so that a large effect is no noise, and the prognosis.

        The prognosis takes out noise and cannot bias a score, since the arm is random.
        """
        columns = self.encoded.straight() if self.unbounded else self.encoded.with_hinges()
        return _residuals(self.outcome - self.means[self.arm], columns)

    @property
    def scores(self) -> Floats:
        """The doubly robust score Γ of each treated arm, whose mean given features is the uplift.

        Γ = the arm's mean − the control's + ([in it] / its share − [in control] / share) × residual
        """
        inverse = np.eye(len(self.shares))[self.arm] / self.shares
        each = self.means + inverse * self.residual[:, None]
        return np.asarray(each[:, 1:] - each[:, :1])

    @cached_property
    def precision(self) -> Floats:
        """1 / the variance of each subject's score, as far as their features tell, with mean 1.

        A few big spenders would else drown what the rest show, and their luck pass for an effect.
        """
        if not self.unbounded:
            return np.ones(len(self.arm))
        noise = np.abs(self.residual)
        expected = noise - _residuals(noise - noise.mean(), self.encoded.straight())
        precision = (expected / (noise.mean() or 1)).clip(_LEAST_NOISE) ** -2
        return np.asarray(precision / precision.mean())

    @property
    def spread(self) -> Floats:
        """Each subject's squared residual as far as their features tell, on any scale."""
        if self.unbounded:
            return 1 / self.precision
        squares = self.residual**2 / (np.mean(self.residual**2) or 1)
        expected = squares - _residuals(squares - 1, self.encoded.with_hinges())
        return np.asarray(expected.clip(_LEAST_NOISE**2))


def gather(trial: Trial, goal: Goal, *, weighted: bool = True) -> Training:
    """Each subject's outcome, with censoring corrected for or ignored."""
    encoded, guided = Encoded.of(trial.x, trial.levels), False
    if trial.value is not None:
        outcomes = trial.value[:, None]
    elif not weighted:
        outcomes = reached(trial, goal.horizon).astype(float)[:, None]
    else:
        columns, survival = encoded.with_hinges(), trial.money is None
        # With competing events the model of the event is only rough, and would misguide.
        guided = survival and trial.competing is None
        outcomes, complete = np.empty((len(trial), 1 + survival)), _survival if survival else _money
        for rows in trial.arms:
            outcomes[rows] = complete(trial.take(rows), goal, columns[rows])
    outcome, guide = goal.sign * outcomes[:, 0], goal.sign * outcomes[:, 1] if guided else None
    return Training(encoded, trial.arm.astype(np.intp), outcome, guide, goal.unbounded)


def labelled(trial: Trial, goal: Goal, encoded: Encoded, *, weighted: bool) -> tuple[Bools, Floats]:
    """For a classifier: each one's yes or no, and how many they stand for (0 if they were lost)."""
    weight = np.ones(len(trial))
    if trial.value is not None:
        return trial.value > 0, weight
    if weighted:
        columns, at = encoded.with_hinges(), np.array([goal.horizon])
        for rows in trial.arms:
            weight[rows] = _weights(trial.take(rows), columns[rows], goal.horizon, at)[:, 0]
    return reached(trial, goal.horizon), weight


def reached(trial: Trial, horizon: float) -> Bools:
    """Who was seen to get to the horizon without the event. One exactly at it counts against."""
    return np.where(trial.event, trial.time > horizon, trial.time >= horizon) | trial.spared


def _residuals(outcome: Floats, columns: Floats) -> Floats:
    """Leave-one-out residuals from the ridge that makes them smallest. All comes centred."""
    if len(columns) > _RIDGE_ROWS:  # rows are in random order, so each half is a fair sample
        halves = zip(np.array_split(outcome, 2), np.array_split(columns, 2), strict=True)
        return np.concatenate([_residuals(*half) for half in halves])
    # With a scorer, `cv_results_` holds the predictions and not their squared errors.
    ridge = RidgeCV(
        _PENALTIES, fit_intercept=False, scoring="neg_mean_squared_error", store_cv_results=True
    ).fit(columns, outcome)
    predicted = ridge.cv_results_[..., np.searchsorted(_PENALTIES, ridge.alpha_)]
    return np.asarray(outcome - predicted.ravel())


def _weights(arm: Trial, columns: Floats, horizon: float, times: Floats) -> Floats:
    """For each subject and time up to the horizon: 1 / the chance of being followed, or 0 if lost.

    One who has had the event can no longer be lost.
    """
    censoring = Hazard.fit(losses(arm, stop=horizon), columns)
    chance = censoring.before(np.minimum(arm.time[:, None], times)).clip(LEAST_CHANCE)
    return np.asarray((arm.event[:, None] | (arm.time[:, None] >= times)) / chance)


def _survival(arm: Trial, goal: Goal, columns: Floats) -> Floats:
    """One arm's outcomes, completed, and beside them the guide's.

    With R[k] the weight at checkpoint k and Q[k] the expected outcome of one who is alive there,
    the outcome is R[K]·Y + Σ (R[k] − R[k+1])·Q[k]. Its mean is right if the model of censoring is,
    and nearly so if only that of the event is.
    """
    horizon = goal.horizon
    grid = np.linspace(0, horizon, _CHECKPOINTS + 1)
    free = np.where(arm.spared, _GUIDE_REACH * horizon, arm.time)  # they never have the event
    events = Exposure.of(free, arm.event & (free < _GUIDE_REACH * horizon))
    dying = Hazard.fit(events, columns)
    alive = dying.after(grid).clip(1e-6)
    alive[:, 0] = 1

    def ahead(curve: Floats) -> Floats:
        """From each checkpoint but the last: the curve at the horizon, or its area up to it."""
        if goal.outcome == "survival":
            return np.broadcast_to(curve[:, -1:], (len(curve), _CHECKPOINTS))
        area = cumulative_trapezoid(curve, grid, initial=0)
        return np.asarray(area[:, -1:] - area[:, :-1])

    prospects = ahead(alive) / alive[:, :-1]
    if goal.outcome == "survival":
        seen = reached(arm, horizon).astype(float)
    else:
        seen, prospects = np.minimum(free, horizon), prospects + grid[:-1]
    weight = _weights(arm, columns, horizon, grid)
    outcome = weight[:, -1] * seen - (np.diff(weight) * prospects).sum(axis=1)

    # The guide is Q[0] + its slope in log risk × the subject's own correction to that log risk.
    slope = ahead(alive * np.log(alive))[:, 0]
    return np.column_stack([outcome, prospects[:, 0] + slope * _correction(events, dying.risk)])


def _correction(events: Exposure, risk: Floats) -> Floats:
    """A Newton step in each subject's log risk: (event − expected) / their chance of an event."""
    rate = np.clip(events.hit.mean(), 1e-6, 1 - 1e-6)
    chance = 1 - (1 - rate) ** (risk / risk.mean())
    return np.asarray((events.hit - events.expected(risk)) / chance.clip(rate / 4))


def _money(arm: Trial, goal: Goal, columns: Floats) -> Floats:
    """One arm's money to the horizon. Those seen in a period stand in for those not yet seen."""
    assert arm.money is not None
    weight = _weights(arm, columns, goal.horizon, np.arange(1.0, goal.horizon + 1))
    money = arm.money[:, 1:]
    usual = (weight * money).sum(axis=0) / weight.sum(axis=0).clip(1)
    return np.asarray((weight * money + (1 - weight) * usual).sum(axis=1, keepdims=True))
