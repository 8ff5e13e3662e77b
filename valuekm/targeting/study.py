"""One uplift analysis. Each part is worked out when it is first asked for, and then kept."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints
from valuekm.estimators.curve import ChiSquare, Curve, Estimate
from valuekm.estimators.experiments import STRICT, split_test
from valuekm.estimators.logrank import fixed_time_tests
from valuekm.targeting import judging
from valuekm.targeting.assignment import Balance, Plan, balance, timed_feature
from valuekm.targeting.censoring import same_in_all_arms
from valuekm.targeting.judging import Advantage, FitAndPredict, Scores, Sequential, ZTest
from valuekm.targeting.learners import Learner
from valuekm.targeting.models import Model
from valuekm.targeting.outcomes import gather
from valuekm.targeting.policy import Policies
from valuekm.targeting.rules import Rule, rules
from valuekm.targeting.trial import Goal, Trial

FOLLOW, TREAT_ALL, TREAT_NONE = "follow the model", "treat all", "treat none"
#: Censoring that differs by arm this clearly makes the threshold method invalid.
CENSORING_ALPHA = 0.01

#: Given what the work is and how many fits it takes, gives a function to call after each.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]


class Split(NamedTuple):
    """One way of dealing the subjects into folds, and what came of it."""

    fold: Ints
    #: A column per treated arm, and the arm that it favours.
    uplift: Floats
    chosen: Ints


@dataclass(frozen=True, eq=False)
class Study:
    """A trial whose rows are in random order, a question, and a learner."""

    trial: Trial
    plan: Plan
    goal: Goal
    learner: Learner
    folds: int
    level: float
    progress: Progress

    @property
    def treated(self) -> range:
        """The numbers of the treated arms."""
        return range(1, len(self.trial.sizes))

    @cached_property
    def model(self) -> Model:
        """The model of all the subjects."""
        return self.learner.fit(self.trial, self.goal)

    @cached_property
    def model_of_outcomes(self) -> Model:
        return self.learner.with_outcomes(self.model, self.trial, self.goal)

    @cached_property
    def rules(self) -> list[Rule]:
        return rules(self.learner, self.model, self.trial.x, self.scores, self.goal, self.level)

    @cached_property
    def split(self) -> Split:
        """The split behind the scores and the policy curve."""
        with self._learning("Scoring out of fold", self.folds) as learn:
            return self._split(0, learn)

    def splits(self, count: int) -> Iterator[Split]:
        """That split, and then others."""
        yield self.split
        with self._learning("Other splits", self.folds * (count - 1)) as learn:
            for number in range(1, count):
                yield self._split(number, learn)

    @cached_property
    def curve(self) -> Curve:
        """The curve of following the model."""
        return self.policies.curve(self.split.chosen)

    @cached_property
    def blanket(self) -> list[Curve]:
        """The curve of giving everyone each arm."""
        return [self.policies.curve(self.everyone(arm)) for arm in (0, *self.treated)]

    def everyone(self, arm: int) -> Ints:
        return np.full(len(self.trial), arm)

    def published_tests(self, curve: Curve) -> list[tuple[str, int, ChiSquare]]:
        """The fixed-time χ² tests of a survival curve against that of each single arm."""

        def point(curve: Curve) -> tuple[float, float]:
            found = curve.at(np.array([self.goal.horizon]))
            return found.estimate[0], found.std_error[0] ** 2

        return [
            (name, arm, test)
            for arm in (*self.treated, 0)
            for name, test in fixed_time_tests(*point(curve), *point(self.blanket[arm])).items()
        ]

    @cached_property
    def scores(self) -> Scores:
        """What every model is judged by. It is always corrected for censoring."""
        return Scores.of(gather(self.trial, self.goal), self.goal.costs)

    @cached_property
    def averages(self) -> dict[int, tuple[Estimate, ZTest]]:
        """The effect of giving everyone each treated arm, net of cost. The limits hold together."""
        among = len(self.treated)
        return {arm: self.scores.effect(arm, 0, self.level, among) for arm in self.treated}

    @cached_property
    def leader(self) -> int:
        """The treated arm that does best on average; one that clearly helps, if any does."""
        return max(self.treated, key=lambda a: (self.side(a) > 0, self.averages[a][0].estimate))

    @property
    def best(self) -> int:
        """The best single arm, which may be the control."""
        return self.leader if self.average[0].estimate > 0 else 0

    @property
    def average(self) -> tuple[Estimate, ZTest]:
        """The effect of giving everyone the leader, net of cost."""
        return self.averages[self.leader]

    def side(self, arm: int) -> int:
        """1 if a treated arm clearly does better than the control, −1 if worse, and else 0."""
        effect, test = self.averages[arm]
        return int(np.sign(effect.estimate)) if test.p_value < self.alpha else 0

    @property
    def rivals(self) -> list[int]:
        """The other treated arms that the leader does not clearly beat, allowing for all pairs."""
        pairs = math.comb(len(self.trial.sizes), 2)
        return [
            arm
            for arm in self.treated
            if arm != self.leader
            and self.scores.effect(self.leader, arm, 1 - self.alpha, pairs)[0].lower <= 0
        ]

    @property
    def advantage(self) -> Advantage:
        """The folds give the estimate. Their errors are too small, so the tests give the limit."""
        scores = self.scores
        gain = scores.mean(scores.weights(self.split.chosen) - scores.weights(self.best))[0]
        return Advantage(gain, min(gain, self.sequential.least_gain(self.level)))

    @cached_property
    def sequential(self) -> Sequential:
        rng = np.random.default_rng([self.learner.seed, 1])
        fits = judging.shuffles(self.trial) * (judging.BLOCKS - 1)
        with self._learning("Testing the model", fits) as learn:
            return judging.sequential_tests(self.trial, self.scores, self.goal, learn, rng)

    @property
    def p_value(self) -> float:
        return self.sequential.p_value

    @cached_property
    def censoring_tests(self) -> tuple[ChiSquare, ChiSquare, ChiSquare]:
        """Both together (the clearer one, with its p-value doubled); by arm; by arm × features."""
        parts = same_in_all_arms(self.trial, self.goal.horizon)
        clearer = min(parts, key=lambda test: test.p_value)
        return clearer._replace(p_value=min(1.0, 2 * clearer.p_value)), *parts

    @property
    def censoring_differs(self) -> bool:
        return self.censoring_tests[0].p_value < CENSORING_ALPHA

    @property
    def sizes(self) -> ChiSquare | None:
        """The test of the arms' sizes, where the planned shares are known."""
        return None if self.plan.shares is None else split_test(self.trial.sizes, self.plan.shares)

    @cached_property
    def balance(self) -> Balance:
        return balance(self.trial)

    @cached_property
    def timed_feature(self) -> int | None:
        return None if self.goal.is_plain else timed_feature(self.trial)

    @property
    def fault(self) -> Literal["baseline", "split", "timed", "balance", "censoring"] | None:
        """The failed check that makes the analysis invalid, if any."""
        if self.plan.baseline is not None and self.plan.baseline.p_value < STRICT:
            return "baseline"
        if self.sizes is not None and self.sizes.p_value < STRICT:
            return "split"
        if self.timed_feature is not None:
            return "timed"
        if self.balance.features:
            return "balance"
        return "censoring" if not self.learner.weighted and self.censoring_differs else None

    @property
    def sound(self) -> bool:
        """Whether the arms and the features allow any figure at all."""
        return self.fault in (None, "censoring")

    @property
    def alpha(self) -> float:
        """The p-value that decides. People look every week, so an interim look is stricter."""
        return min(1 - self.level, STRICT) if self.plan.pending else 1 - self.level

    @property
    def varies(self) -> bool:
        return self.sound and self.sequential.varies.p_value < self.alpha

    @property
    def decision(self) -> str:
        if self.fault:
            return "invalid"
        _ = self.model  # one fit among dozens, after which acting on the decision needs none
        if self.p_value < self.alpha:
            return "target"
        if self.side(self.leader) > 0:
            return TREAT_ALL
        return TREAT_NONE if all(self.side(arm) < 0 for arm in self.treated) else "unclear"

    @cached_property
    def policies(self) -> Policies:
        return Policies(self.trial, self.goal.horizon, self.level, self.goal.is_share)

    def _split(self, number: int, learn: FitAndPredict) -> Split:
        fold = self.trial.deal(self.folds, np.random.default_rng([self.learner.seed, 2, number]))
        uplift = judging.out_of_fold(self.trial, fold, learn)
        return Split(fold, uplift, self.goal.choose(uplift))

    @contextmanager
    def _learning(self, work: str, fits: int) -> Iterator[FitAndPredict]:
        with self.progress(work, fits) as tick:
            yield partial(self.learner.held_out, goal=self.goal, tick=tick)
