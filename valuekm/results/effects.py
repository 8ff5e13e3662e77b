"""`Effects`: the comparison of randomised arms, and its decision, in figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from valuekm.core.audit import Audit
from valuekm.core.groups import ALL, group_name, largest_groups
from valuekm.estimators.contrasts import (
    Contrast,
    chi_square,
    contrast,
    difference_covariance,
    heterogeneity,
    holm,
    single,
)
from valuekm.estimators.curve import ChiSquare, Moments
from valuekm.estimators.experiments import STRICT
from valuekm.results.differences import tests_frame
from valuekm.results.landmarks import ENOUGH
from valuekm.results.metrics import Arms, Cut, Estimates, Metric
from valuekm.results.result import Result, label_column

NO_TEST = chi_square(np.nan, 0)


class Assignment(NamedTuple):
    """How subjects were dealt into arms. A table has no dates, and so no ramp and no baseline."""

    counts: dict[Any, int]
    planned: dict[Any, float]
    split: ChiSquare
    ramp: ChiSquare = NO_TEST
    #: The day on which the last customer reaches the horizon.
    complete: date | None = None
    #: Whether the arms spent alike before they were assigned.
    baseline: ChiSquare = NO_TEST
    #: Whether they are alike in each column that was known by then, adjusted for their number.
    balance: Mapping[Any, ChiSquare] = {}

    @property
    def failed(self) -> bool:
        tests = (self.split, self.ramp, self.baseline, *self.balance.values())
        return any(test.p_value < STRICT for test in tests)


class Guard(NamedTuple):
    """One guardrail in one treated arm."""

    metric: Metric
    arm: Any
    effect: Contrast[float]
    #: "harmed", "clear" or "too noisy".
    status: str


class Exceptional(NamedTuple):
    """A subgroup in which an arm is clearly "better" or "worse", and is not so overall."""

    cut: Cut
    part: Any
    side: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Result):
    """Each arm against the control: in the main metric net of cost, and in the guardrails."""

    lines: Audit
    #: The column of arms.
    arm: Any
    control: Any
    level: float
    assignment: Assignment
    costs: Mapping[Any, float]
    metric: Metric
    estimates: Estimates
    guarded: Mapping[Metric, Estimates] = field(default_factory=dict)
    #: A guardrail is clear if a harm of this share of the control's figure is ruled out.
    tolerance: float
    #: The segments of `by`, and the cuts of `subgroups`.
    crossed: Cut | None = None
    cuts: tuple[Cut, ...] = ()
    #: The arms that get no verdict, and why.
    withheld: Mapping[Any, str] = field(default_factory=dict)
    #: Whether some have yet to reach the horizon, so that this look is one of several.
    interim: bool = False
    #: Whether enough in every arm have reached the horizon. An earlier effect may not last.
    ripe: bool = True
    adjusted: bool = True
    #: What is counted, in the singular.
    member: str = "subject"

    @cached_property
    def treated(self) -> tuple[Any, ...]:
        return tuple(arm for arm in self.assignment.counts if arm != self.control)

    @cached_property
    def shown(self) -> list[Any]:
        """The treated arms that sentences, tables and charts have room for."""
        return largest_groups({arm: self.assignment.counts[arm] for arm in self.treated})

    def name(self, arm: Any) -> str:
        """An arm as it stands in a sentence, where a bare number would be taken for a figure."""
        return group_name(arm, self.arm)

    @property
    def comparisons(self) -> int:
        """How many arms can get a verdict, and so are adjusted for."""
        return max(len(set(self.treated) - self.withheld.keys()), 1)

    @cached_property
    def effects(self) -> dict[Any, Contrast[float]]:
        """Each treated arm's effect on the main metric."""
        return self._against_control(self.estimates, self.metric, self.comparisons)

    def to_frame(self) -> pd.DataFrame:
        """A row per treated arm. With several, intervals and p-values allow for their number."""
        frame = pd.DataFrame(self.effects.values(), columns=Contrast._fields)
        frame.insert(0, "measure", "mean")
        frame.insert(0, "group", label_column(self.treated))
        return frame

    @property
    def decision(self) -> dict[Any, str]:
        """For each treated arm: "better", "worse", "unclear", "blocked", "wait" or "invalid".

        An arm is "blocked" if it would be "better", but clearly harms a guardrail.
        """
        if self.assignment.failed:
            return dict.fromkeys(self.treated, "invalid")
        harmful = {guard.arm for guard in self.guards if guard.status == "harmed"}
        return {
            arm: "blocked" if side == "better" and arm in harmful else side
            for arm, side in self.sides.items()
        }

    @cached_property
    def sides(self) -> dict[Any, str]:
        """The decisions as the main metric alone would have them."""
        undecided = "wait" if self.interim or not self.ripe else "unclear"
        return {
            arm: (self.ripe and arm not in self.withheld and self._clear(effect)) or undecided
            for arm, effect in self.effects.items()
        }

    @property
    def unadjusted(self) -> Self:
        """The same experiment without covariates."""
        return replace(self, adjusted=False)

    @property
    def variance_removed(self) -> dict[Any, float]:
        """For each treated arm, the share of the effect's variance that the covariates explain."""
        return {
            arm: 1 - (self.effects[arm].std_error / (raw.std_error or np.nan)) ** 2
            for arm, raw in self.unadjusted.effects.items()
        }

    @cached_property
    def winners(self) -> dict[Any, Contrast[float]]:
        """The arms that beat the control, best first, each with the best one's lead over it.

        The best was picked by its result, so each lead is adjusted for all pairs of arms.
        """
        arms, pairs = self._used(self.estimates), math.comb(len(self.assignment.counts), 2)
        ranked = [arm for arm in self.ranked if self.decision[arm] == "better"]
        return {arm: self._pair(arms[ranked[0]], arms[arm], self.metric, pairs) for arm in ranked}

    @property
    def ranked(self) -> list[Any]:
        """The treated arms, best first."""
        return sorted(self.treated, key=lambda a: -self.metric.sign * self.effects[a].difference)

    @property
    def contenders(self) -> list[Any]:
        """The best of the `winners`, and those that it does not clearly lead."""
        return [arm for arm, lead in self.winners.items() if not self._clear(lead)]

    @property
    def tests(self) -> pd.DataFrame:
        """χ² tests: `test`, `group` (a column, or "all"), `statistic`, `df`, `p_value`."""
        checks = ("split", "ramp", "baseline") if self.assignment.complete else ("split",)
        tests = [(name, ALL, getattr(self.assignment, name)) for name in checks]
        tests += [("balance", *each) for each in self.assignment.balance.items()]
        for cut, test in zip(self.every_cut, self.interactions, strict=True):
            tests.append(
                ("segments", ALL, test)
                if cut is self.crossed
                else ("interaction", cut.column, test)
            )
        return tests_frame(tests)

    # Guardrails.

    @cached_property
    def guards(self) -> list[Guard]:
        """Every guardrail in every treated arm, adjusted for the number of such pairs."""
        count, guards = len(self.guarded) * len(self.treated), []
        for metric, estimates in self.guarded.items():
            for arm, effect in self._against_control(estimates, metric, count).items():
                worst = -effect.lower if metric.sign > 0 else effect.upper
                allowed = self.tolerance * abs(effect.control_estimate)
                status = "clear" if worst <= allowed and effect.std_error > 0 else "too noisy"
                harmed = self._clear(effect, metric) == "worse"
                guards.append(Guard(metric, arm, effect, "harmed" if harmed else status))
        return guards

    @property
    def scorecard(self) -> pd.DataFrame:
        """A row per metric and treated arm, the main metric first.

        `status` is the main metric's verdict, or a guardrail's "harmed", "clear" or "too noisy".
        """
        main = [Guard(self.metric, a, e, self.sides[a]) for a, e in self.effects.items()]
        rows = [
            (metric.name, arm, "higher" if metric.sign > 0 else "lower", status, *effect)
            for metric, arm, effect, status in main + self.guards
        ]
        frame = pd.DataFrame(
            rows, columns=["metric", "group", "better", "status", *Contrast._fields]
        )
        return frame.assign(status="invalid") if self.assignment.failed else frame

    # Subgroups.

    @property
    def every_cut(self) -> tuple[Cut, ...]:
        return (self.crossed, *self.cuts) if self.crossed else self.cuts

    @property
    def segments(self) -> pd.DataFrame:
        """The effect in each segment: `segment`, `group`, `n`, `difference` and its uncertainty."""
        return self.parts(self.crossed or Cut("", {}, {})).rename(columns={"level": "segment"})

    @property
    def subgroups(self) -> pd.DataFrame:
        """The same for each `level` of each `column`, with that column's `p_interaction`."""
        frames = [
            self.parts(cut).assign(column=cut.column, p_interaction=test.p_value)
            for cut, test in zip(self.every_cut, self.interactions, strict=True)
            if cut is not self.crossed
        ]
        names = ["column", *self.parts(Cut("", {}, {})), "p_interaction"]
        return (
            pd.concat(frames, ignore_index=True)[names] if frames else pd.DataFrame(columns=names)
        )

    def parts(self, cut: Cut) -> pd.DataFrame:
        rows = []
        for part, size in cut.sizes.items():
            found = {}
            if part in cut.parts:
                found = self._against_control(cut.parts[part], self.metric, self.comparisons)
            for arm in self.treated:
                e = found.get(arm)
                figures = (np.nan,) * 4
                if e and e.std_error:  # where nobody differs, an interval would have no width
                    figures = (e.difference, e.std_error, e.lower, e.upper)
                rows.append((part, arm, size, *figures))
        columns = ["level", "group", "n", "difference", "std_error", "lower", "upper"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def interactions(self) -> list[ChiSquare]:
        """For `every_cut`: whether the effects differ between its parts, adjusted for the cuts."""
        tests = []
        for cut in self.every_cut:
            parts = list(self._testable(cut).values())
            effects = [
                np.concatenate(
                    [arms[a].estimate - arms[self.control].estimate for a in self.treated]
                )
                for arms in parts
            ]
            tests.append(heterogeneity(effects, [self._covariance(arms) for arms in parts]))
        return holm(tests)

    @cached_property
    def differing(self) -> list[Cut]:
        """The cuts between whose parts the effect clearly differs."""
        pairs = zip(self.every_cut, self.interactions, strict=True)
        return [cut for cut, test in pairs if test.p_value < 1 - self.level]

    @cached_property
    def exceptions(self) -> dict[Any, list[Exceptional]]:
        """Each arm's subgroups that go against its verdict, adjusted for their number."""
        found: dict[Any, list[Exceptional]] = {arm: [] for arm in self.treated}
        count = sum(len(self._testable(cut)) for cut in self.every_cut) * len(self.treated)
        for cut, test in zip(self.every_cut, self.interactions, strict=True):
            for part in self._testable(cut) if self.ripe and test.p_value < self._alpha else ():
                for arm, effect in self._against_control(
                    cut.parts[part], self.metric, count
                ).items():
                    if (side := self._clear(effect)) not in ("", self.sides[arm]):
                        found[arm].append(Exceptional(cut, part, side))
        return found

    def _testable(self, cut: Cut) -> dict[Any, Arms]:
        """The parts that are large enough, and vary enough, to have a usable variance."""
        parts = {part: self._used(estimates) for part, estimates in cut.parts.items()}
        return {
            part: arms
            for part, arms in parts.items()
            if min(arm.size for arm in arms.values()) >= ENOUGH
            and (np.diag(self._covariance(arms)) > 0).all()
        }

    def _covariance(self, arms: Arms) -> Any:
        return difference_covariance([arms[arm] for arm in self.treated], arms[self.control])

    # How any two figures are compared.

    @property
    def _alpha(self) -> float:
        return min(STRICT, 1 - self.level) if self.interim else 1 - self.level

    def _used(self, estimates: Estimates) -> Arms:
        return estimates.adjusted if self.adjusted else estimates.raw

    def _pair(self, one: Moments, other: Moments, metric: Metric, count: int) -> Contrast[float]:
        return single(
            contrast(one, other, level=self.level, comparisons=count, skewed=metric.skewed)
        )

    def _against_control(
        self, estimates: Estimates, metric: Metric, count: int
    ) -> dict[Any, Contrast[float]]:
        arms = self._used(estimates)
        return {a: self._pair(arms[a], arms[self.control], metric, count) for a in self.treated}

    def _clear(self, effect: Contrast[float], metric: Metric | None = None) -> str:
        """ "better" or "worse" if an effect is beyond chance, and else nothing."""
        if not effect.p_value < self._alpha:
            return ""
        return "better" if (metric or self.metric).sign * effect.difference > 0 else "worse"
