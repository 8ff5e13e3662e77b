"""What happens under a policy, from the subjects whose actual arm is the one it gives them.

Each stands for 1 / (chance of their arm × chance of still being followed) subjects. Those weights
are not counts, so errors come from each subject's influence.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Floats, Ints
from valuekm.core.errors import DataError
from valuekm.core.sums import EXCESS, Margins, N, Sums, Y
from valuekm.estimators.curve import Curve, Estimate
from valuekm.estimators.records import CENSORED, EVENT
from valuekm.estimators.survival import Steps, SurvivalCurve, normal_quantile
from valuekm.estimators.value import Fit, ValueCurve
from valuekm.targeting.censoring import LEAST_CHANCE, LEAST_FOLLOWED, losses
from valuekm.targeting.encoding import Encoded
from valuekm.targeting.hazards import Hazard
from valuekm.targeting.trial import Trial

#: Past the horizon, strata are coarser: each one multiplies those before it.
_LATER_STRATA = 8


class _Arm(NamedTuple):
    """An arm's subjects, and their chances of still being followed.

    Who is lost past the horizon is fitted apart, so that it has no say in the figures up to it.
    """

    rows: Ints
    share: float
    early: Hazard
    later: Hazard

    def weight(self, times: Floats, subjects: Ints | slice = slice(None)) -> Floats:
        """A row for each of some of its subjects, if they are followed until those times."""
        chance = self.early.before(times, subjects) * self.later.before(times, subjects)
        return np.asarray(1 / (self.share * chance.clip(LEAST_CHANCE)))

    def strata(self, among: Bools) -> list[Ints]:
        """Those of its subjects who are among some of the trial's, in groups of equal weight."""
        subjects = np.flatnonzero(among[self.rows])
        stratum = (self.early.stratum * len(self.later.spared) + self.later.stratum)[subjects]
        return [subjects[stratum == number] for number in np.unique(stratum)]


class _Stratum(NamedTuple):
    """Subjects who share an arm and a chance of being followed, and so a weight at each time."""

    arm: _Arm
    subjects: Ints
    #: Where each one's time stands among the curve's times.
    place: Ints
    event: Bools
    spared: Bools

    def weight(self, times: Floats) -> Floats:
        return np.asarray(self.arm.weight(times, self.subjects[:1])[0])

    def tally(self, length: int) -> tuple[Ints, Ints]:
        """How many are at risk at each time, and how many have the event."""
        at_risk = np.bincount(self.place, minlength=length)[::-1].cumsum()[::-1]
        return at_risk, np.bincount(self.place[self.event], minlength=length)

    def kept(self, times: Floats) -> Floats:
        """The weight with which each stays at risk for good: only after a competing event."""
        return self.spared * self.weight(times)[self.place]


@dataclass(frozen=True, eq=False)
class Policies:
    """Draws the curve of any policy in one trial."""

    trial: Trial
    horizon: float
    level: float
    #: Whether a plain value is yes or no.
    is_share: bool = False

    def curve(self, chosen: Ints) -> Curve:
        """The course in time, if each subject gets the chosen arm."""
        follows = self._follows(chosen)
        return self._survival(follows) if self.trial.money is None else self._money(follows)

    def outcome(self, chosen: Ints) -> Estimate:
        """The mean of a plain value. For one arm it is that arm's own mean."""
        assert self.trial.value is not None
        follows = self._follows(chosen)
        weight, value = 1 / self.trial.sizes[chosen[follows]], self.trial.value[follows]
        weight /= weight.sum()
        mean = float(weight @ value)
        error = float(np.linalg.norm(weight * (value - mean)))
        z = normal_quantile(self.level)
        if not self.is_share:
            return Estimate(mean, error, mean - z * error, mean + z * error)
        # Wilson's limits, for as many subjects as would give this error.
        pull = z**2 * (error**2 / (mean * (1 - mean)) if error > 1e-12 else float(weight @ weight))
        centre, reach = mean + pull / 2, math.sqrt((z * error) ** 2 + pull**2 / 4)
        return Estimate(mean, error, (centre - reach) / (1 + pull), (centre + reach) / (1 + pull))

    def _follows(self, chosen: Ints) -> Bools:
        follows: Bools = chosen == self.trial.arm
        if not follows.any():
            raise DataError("Nobody got the arm that the model recommends. It needs more subjects.")
        return follows

    @property
    def out_of_reach(self) -> int:
        """How many subjects have features with which hardly anyone is followed to the horizon."""
        at = np.array([self.horizon])
        return sum(int((arm.early.before(at) < LEAST_FOLLOWED).sum()) for arm in self._arms)

    @cached_property
    def _arms(self) -> list[_Arm]:
        columns = Encoded.of(self.trial.x, self.trial.levels).with_hinges()
        arms = []
        for rows in self.trial.arms:
            arm = self.trial.take(rows)
            early = Hazard.fit(losses(arm, stop=self.horizon), columns[rows])
            later = Hazard.fit(losses(arm, start=self.horizon), columns[rows], _LATER_STRATA)
            arms.append(_Arm(np.flatnonzero(rows), rows.mean(), early, later))
        return arms

    def _survival(self, follows: Bools) -> Curve:
        time, event = self.trial.time, self.trial.event
        # Once an arm's follow-up ends, those who remain no longer stand for the policy's subjects.
        ends = [_open_end(self.trial.take(a)) for a in self.trial.arms if (follows & a).any()]
        end = max(min(ends), self.horizon)
        ended, spared = event & (time <= end), self.trial.spared
        time, event, spared = np.minimum(time, end), ended & ~spared, ended & spared
        # Those who are spared stay at risk, and so carry the curve to the horizon.
        times = np.unique([0, self.horizon * spared[follows].any(), *np.unique(time[follows])])
        place = np.searchsorted(times, time)
        counts = np.zeros((2, len(times)), np.int64)
        counts[EVENT] = np.bincount(place[follows & event], minlength=len(times))
        counts[CENSORED] = np.bincount(place[follows & ~event], minlength=len(times))
        strata = tuple(
            _Stratum(arm, some, place[rows], event[rows], spared[rows])
            for arm in self._arms
            for some in arm.strata(follows)
            for rows in [arm.rows[some]]
        )
        return WeightedSurvival(times, counts, self.level, strata=strata)

    def _money(self, follows: Bools) -> Curve:
        assert self.trial.money is not None
        periods = np.arange(self.horizon + 1)
        seen: Floats = (self.trial.time[:, None] >= periods).astype(float)
        weight: Floats = seen.copy()
        for arm in self._arms:
            weight[arm.rows] *= arm.weight(periods)
        reached = seen[follows].any(axis=0)
        seen, weight, money = (a[follows][:, reached].T for a in (seen, weight, self.trial.money))
        tables = np.zeros((EXCESS, *money.shape))
        tables[N], tables[Y] = seen, money
        margins = Margins._make(np.zeros((len(Margins._fields), len(money))))
        active = np.count_nonzero(money, axis=1)
        sums = Sums(tables, active, margins, 0, 0)
        return WeightedValue(sums, "all", "mean", self.level, first=1, weight=weight)


def _open_end(arm: Trial) -> float:
    """When follow-up ends with someone still to have the event; never, if the last one had it."""
    last = arm.time.max()
    return math.inf if arm.event[arm.time == last].all() else float(last)


@dataclass(frozen=True, eq=False)
class WeightedSurvival(SurvivalCurve):
    """Kaplan-Meier with weights that change over time. With equal weights it is Kaplan-Meier.

    One who has a competing event stays at risk with the weight that they had then, which makes the
    curve 1 less the cumulative incidence.
    """

    strata: tuple[_Stratum, ...] = ()

    @cached_property
    def _hazard(self) -> tuple[Floats, Floats]:
        """The weighted hazard at each time, and 1 over the weight of those who survive it."""
        at_risk, events = sum(
            (np.multiply(s.tally(len(self.time)), s.weight(self.time)) for s in self.strata),
            start=np.zeros((2, len(self.time))),
        )
        kept = sum(np.bincount(s.place, s.kept(self.time), len(self.time)) for s in self.strata)
        kept = np.append(0, np.cumsum(kept)[:-1])
        at_risk, survive = at_risk + kept, (self._at_risk > self.counts[EVENT]) | (kept > 0)
        per_survivor = np.divide(1, at_risk - events, out=np.zeros_like(events), where=survive)
        return np.where(survive, events / at_risk, 1), per_survivor

    @property
    def longest_horizon(self) -> float:
        return max(super().longest_horizon if self.counts[:, -1].any() else 0, self.end)

    @property
    def _at_risk(self) -> Ints:
        return np.asarray(self.counts.sum(axis=0)[::-1].cumsum()[::-1])

    @cached_property
    def steps(self) -> Steps:
        length = len(self.time)
        survival, variance = np.cumprod(1 - self._hazard[0]), np.zeros(length)
        shared = np.cumsum(np.multiply(*self._hazard))
        for stratum, own, so_far in self._influences(np.ones(length)):
            later = np.append(stratum.tally(length)[0][1:], 0)
            kept = stratum.kept(self.time)
            own = own - kept * shared[stratum.place]
            # Σ (own + kept × shared)², over those whose time has come.
            sums = [
                np.bincount(stratum.place, t, length).cumsum()
                for t in (own**2, own * kept, kept**2)
            ]
            variance += sums[0] + 2 * sums[1] * shared + sums[2] * shared**2 + later * so_far**2
        variance = np.where(survival == 0, np.nan, variance.clip(0))
        return Steps(self._at_risk, survival, variance)

    def table(self) -> dict[str, NDArray[Any]]:
        return super().table() | self.at(self.time)._asdict()

    def _influences(self, stakes: Floats) -> Iterator[tuple[_Stratum, Floats, Floats]]:
        """Influences on Σ stakes[t] × the step of log S at t.

        For each stratum: that of its subjects up to their own times, and that of anyone still at
        risk after each time.
        """
        hazard, per_survivor = self._hazard
        for stratum in self.strata:
            jump = stakes * stratum.weight(self.time) * per_survivor
            so_far = np.cumsum(jump * hazard)
            yield stratum, so_far[stratum.place] - stratum.event * jump[stratum.place], so_far

    def _influence(self, stakes: Floats) -> Floats:
        shared = np.cumsum(stakes * np.multiply(*self._hazard))
        return np.concatenate(
            [
                own + stratum.kept(self.time) * (shared[-1] - shared[stratum.place])
                for stratum, own, _ in self._influences(stakes)
            ]
        )

    def area(self, horizon: float) -> Estimate:
        if not 0 <= horizon <= self.longest_horizon:
            return Estimate(*[math.nan] * 4)
        widths = np.diff(np.minimum(self.time, horizon), append=min(horizon, self.end))
        after = np.cumsum((widths * self.steps.survival)[::-1])[::-1]
        area, error = float(after[0]), float(np.linalg.norm(self._influence(after)))
        margin = normal_quantile(self.level) * error
        return Estimate(area, error, area - margin, area + margin)

    def covariance(self, times: Floats) -> Floats:
        points = self.at(times)
        known = np.where(np.isnan(points.std_error), np.nan, points.estimate)
        influence = np.array([self._influence(1.0 * (self.time <= time)) for time in times])
        return np.asarray(np.outer(known, known) * (influence @ influence.T))

    def pooled(self, others: Sequence[Self]) -> Self:
        raise DataError("Policies share their subjects, and cannot be pooled.")


@dataclass(frozen=True, eq=False)
class WeightedValue(ValueCurve):
    """The weighted mean value in each period. Each bucket is one customer."""

    weight: Floats = field(kw_only=True)

    @cached_property
    def fit(self) -> Fit:
        share = self.weight / self.weight.sum(axis=1, keepdims=True)
        mean = (share * self.sums.y).sum(axis=1)
        none = np.empty((len(mean), 0))
        return Fit(mean, share * (self.sums.y - mean[:, None]), none, none)

    def pooled(self, others: Sequence[Self]) -> Self:
        raise DataError("Policies share their customers, and cannot be pooled.")
