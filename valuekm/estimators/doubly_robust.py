"""The share who would have had the event by each time, had everyone been in one group.

A Cox model of the group predicts every subject's incidence F(t | x). The mean prediction is then
corrected by the members' residuals, weighted by the inverse of their chances of being members and
of staying in follow-up (augmented inverse probability weighting). The result is consistent if the
Cox model is right, or if the models of those two chances are.

The residuals are also regressed on the terms. That balances the terms exactly, which takes the
first-order effect of having fitted the models out of the error, whichever of them is wrong.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide, summed
from valuekm.estimators.incidence import IncidenceCurve
from valuekm.estimators.knots import Knots
from valuekm.estimators.newton import gram
from valuekm.estimators.overlap import Overlap, overlap
from valuekm.estimators.records import CENSORED, without_noise
from valuekm.estimators.risk_sets import RiskSets
from valuekm.estimators.survival import SurvivalCurve
from valuekm.estimators.working_models import Hazard, build_basis, propensities

#: Nobody's weight for staying in follow-up is more than this many times their group's.
_MOST_CENSORING_WEIGHT = 20
#: Past this cumulative hazard nobody is left, and 1 / S would swamp the digits of its sums.
_MOST_HAZARD = 20
#: The subjects whose figures at every knot are held at once: few enough to stay in the cache.
_BLOCK = 512


class Followed(NamedTuple):
    """Subjects, with a group from 0 and a column of `x` for each normal score or indicator."""

    time: Floats
    event: Bools
    group: Ints
    x: Floats
    competing: Bools | None = None


def arms(subjects: Followed, level: float = 0.95, interval: str = "log-log") -> list["Arm"]:
    """Each group's models."""
    subjects = subjects._replace(time=without_noise(np.asarray(subjects.time, float)))
    time, event, group, x, competing = subjects
    sizes, n = np.bincount(group), len(group)
    z = build_basis(x, group)
    chances = propensities(z, group, len(sizes))
    # The bound shrinks as 1 / (√n log n): slowly enough to tame weights, yet leaving no bias.
    least = 2 * sizes / n * min(5 / np.sqrt(n) / np.log(n), 0.05)
    risk_sets = RiskSets.of(time, event, group=group, competing=competing)
    kind = SurvivalCurve if competing is None else IncidenceCurve
    return [
        Arm(subjects, z, np.flatnonzero(group == g), kind.of(risk_sets, g, level, interval), *own)
        for g, own in enumerate(zip(chances, least, strict=True))
    ]


@dataclass(frozen=True, eq=False)
class Arm:
    """One group, made to stand for all the subjects. Its figures are incidences at its `knots`."""

    subjects: Followed
    #: The models' terms, a row for each.
    z: Floats
    members: Ints
    plain: SurvivalCurve
    #: Each subject's chance of being a member, and the least that a weight is taken from.
    chance: Floats
    least_chance: float

    @cached_property
    def knots(self) -> Knots:
        return Knots.of(self.plain)

    @cached_property
    def weight(self) -> Floats:
        """Each member's inverse chance of being one, with a mean of 1."""
        inverse = 1 / np.maximum(self.chance[self.members], self.least_chance)
        return np.asarray(inverse / inverse.mean())

    @cached_property
    def overlap(self) -> tuple[Overlap, Bools]:
        return overlap(self.subjects.x, self.members, self.weight, self.chance < self.least_chance)

    def estimate(self) -> tuple[Floats, Floats, Floats]:
        """The incidences, their covariance from the members, and the residuals' regression."""
        size, terms = len(self.knots.steps), self._terms
        weighted, crossed = np.zeros((2, len(terms), size))
        squares = np.zeros((size, size))
        for block in _blocks(len(self.members)):
            residuals, own, pull = self._residuals(block), terms[:, block], self._pull[block]
            weighted += (own * self.weight[block]) @ residuals
            residuals *= pull[:, None]
            crossed += (own * pull) @ residuals
            squares += residuals.T @ residuals
        line = self._inverse @ weighted
        explained = line.T @ crossed
        covariance = squares - explained - explained.T + line.T @ gram(terms, self._pull**2) @ line
        everyone = len(self.chance)
        predicted = sum(self._incidence(block).sum(axis=0) for block in _blocks(everyone))
        # The terms have a mean of 0 over everyone, which leaves of the line only its height.
        return predicted / everyone + line[0], covariance, line

    def predictions(self, rows: Ints, line: Floats) -> Floats:
        """Some subjects' incidences, by the Cox model and the regression of its residuals."""
        return np.asarray(self._incidence(rows) + line[0] + self.z[:, rows].T @ line[1:])

    # The regression of residuals.

    @cached_property
    def _terms(self) -> Floats:
        return np.vstack([np.ones(len(self.members)), self.z[:, self.members]])

    @cached_property
    def _inverse(self) -> Floats:
        """A ridge worth one subject leaves a level that no member has to the Cox model."""
        ridge = np.diag(np.arange(len(self._terms)) > 0)
        return np.linalg.inv(gram(self._terms, self.weight) + ridge)

    @cached_property
    def _pull(self) -> Floats:
        """How far each member's residual moves the estimate, as leaving them out would show.

        A fit follows a member in proportion to their leverage, and so hides that much of it. Where
        all have the same leverage, the last factor makes the variance unbiased.
        """
        solved = self._inverse @ self._terms
        leverage = self.weight * ((self._terms * solved).sum(axis=0) - 1 / len(self.members))
        return np.asarray(self.weight * solved[0] / (1 - leverage) * np.sqrt(1 - leverage.mean()))

    # The models of the events and of censoring.

    @cached_property
    def _steps(self) -> Ints:
        """Each member's place among the group's times."""
        return np.searchsorted(self.plain.time, self.subjects.time[self.members], "right") - 1

    @cached_property
    def _causes(self) -> list[Hazard]:
        """The hazards of the event and of any competing one, before the knots and at each."""
        hazards = []
        for ends in (self.subjects.event, self.subjects.competing):
            if ends is not None:
                risk, baseline = Hazard.fit(
                    self.z, self.members, self._steps, ends[self.members], len(self.plain.time)
                )
                hazards.append(Hazard(risk, np.append(0, baseline[self.knots.steps + 1])))
        return hazards

    @cached_property
    def _censored(self) -> Bools:
        _, event, _, _, competing = self.subjects
        return ~(event if competing is None else event | competing)[self.members]

    @cached_property
    def _censoring(self) -> Hazard:
        """The members' hazard of censoring, before each time. At a tie, events come first."""
        halves, count = 2 * self._steps + self._censored, 2 * len(self.plain.time)
        risk, baseline = Hazard.fit(self.z, self.members, halves, self._censored, count)
        return Hazard(risk[self.members], baseline[:-1:2])

    @cached_property
    def _most_log_weight(self) -> Floats:
        followed = self.plain.followed(self.plain.time)
        return np.asarray(np.log(_MOST_CENSORING_WEIGHT * self.plain.size / followed))

    @cached_property
    def _when_censored(self) -> Floats:
        """How far through each stretch's events its censorings come, on average."""
        free, steps = self.plain.steps.survival, self.knots.steps
        stretch = np.searchsorted(steps, np.arange(len(free)), "right")
        edges = np.append(1, free[steps])
        lost = self.plain.counts[CENSORED].astype(float)
        fallen = summed(stretch, lost * (edges[stretch] - free), len(edges))[:-1]
        return divide(fallen, summed(stretch, lost, len(edges))[:-1] * -np.diff(edges))

    def _course(self, rows: Ints | slice) -> tuple[Floats, Floats]:
        """Some subjects' chances of being free of every event, and their incidences, from 0 on."""
        own, *others = (np.outer(risk[rows], baseline) for risk, baseline in self._causes)
        total = sum(others, own)
        free = np.exp(-np.minimum(total, _MOST_HAZARD))
        if not others:
            return free, 1 - free
        incidence = np.zeros_like(free)
        rises = -np.diff(free) * divide(np.diff(own), np.diff(total))
        np.cumsum(rises, axis=1, out=incidence[:, 1:])
        return free, incidence

    def _incidence(self, rows: Ints | slice) -> Floats:
        return self._course(rows)[1][:, 1:]

    def _residuals(self, block: slice) -> Floats:
        """Whether some members have had the event by each knot, less their predictions.

        K is a member's weight for having stayed in follow-up, and 0 once they are censored. Their
        event counts K times. What K loses in a stretch, or gains, is made up with the model's
        chance of the event from there on, (F(t) − F) / S.
        """
        rows, step, knots = self.members[block], self._steps[block, None], self.knots.steps
        (risk, baseline), most = self._censoring, self._most_log_weight
        reached = np.minimum(step, knots)
        weight = np.exp(np.minimum(risk[block, None] * baseline[reached], most[reached]))
        weight[self._censored[block, None] & (step < knots)] = 0
        free, incidence = self._course(rows)
        free_then, incidence_then = (
            chances[:, :-1] + self._when_censored * np.diff(chances)
            for chances in (free, incidence)
        )
        passed_on = -np.diff(weight, prepend=1) / free_then
        outcome = weight * (self.subjects.event[rows, None] & (step <= knots))
        outcome += incidence[:, 1:] * (passed_on.cumsum(axis=1) - 1)
        return np.asarray(outcome - (passed_on * incidence_then).cumsum(axis=1))


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK))
