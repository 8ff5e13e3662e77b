"""`Gains`: whom to treat, and whether choosing is worth it, in figures."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from valuekm.core.arrays import Floats, Ints
from valuekm.core.audit import Audit
from valuekm.core.errors import DataError, one_of
from valuekm.core.groups import ALL
from valuekm.core.keywords import keyword
from valuekm.core.measures import Measure
from valuekm.data.subjects.features import Feature
from valuekm.data.subjects.ranges import Range
from valuekm.estimators.curve import Curve, Estimate
from valuekm.estimators.survival import normal_quantile
from valuekm.results.differences import tests_frame
from valuekm.results.recommender import Recommender
from valuekm.results.result import Result
from valuekm.results.uplift_rules import rule_text
from valuekm.targeting.judging import Advantage, gain_by_budget, gain_by_share
from valuekm.targeting.models import Model
from valuekm.targeting.study import FOLLOW, TREAT_ALL, TREAT_NONE, Split, Study
from valuekm.targeting.trial import Goal

_POINTS = 21


@dataclass(frozen=True, eq=False, repr=False)
class Gains(Result, Recommender):
    """The figures of an `Uplift`, which adds their words and charts."""

    study: Study
    features: tuple[Feature, ...]
    arms: tuple[Any, ...]
    measure: Measure
    lines: Audit
    #: The input's index, and the place in it of each of the study's subjects.
    index: "pd.Index[Any]"
    places: Ints

    @property
    def horizon(self) -> float | None:
        """The horizon as a number, also where it was "median" or "q3". A plain value has none."""
        return None if self._goal.is_plain else self._goal.horizon

    @property
    def model_name(self) -> str:
        """The name of the model, or of the regressor's class."""
        return self.study.learner.name

    @property
    def scores(self) -> Any:
        """Each input row's uplift, from a model that never saw it. NaN for rows left out.

        Several treated arms have a column each.
        """
        scores = np.full((len(self.index), len(self.arms) - 1), np.nan)
        scores[self.places] = self.study.split.uplift
        return self._by_treated_arm(scores, self.index.copy())

    @property
    def p_value(self) -> float:
        """Does following the model beat the best single arm?"""
        return self.study.p_value

    @property
    def decision(self) -> str:
        """One of "target", "treat all", "treat none", "unclear" and "invalid"."""
        return self.study.decision

    @property
    def best(self) -> Any:
        """The arm that does best if everyone gets it, net of cost. It may be the control."""
        return self.arms[self.study.best]

    @property
    def sound(self) -> bool:
        """Whether the arms' sizes and the features pass their checks. If not, no figure holds."""
        return self.study.sound

    @property
    def varies(self) -> bool:
        """Whether the data show that the effect varies with the features."""
        return self.study.varies

    @property
    def singles_out(self) -> bool:
        """Whether the rules are shown: several, and the effect varies or they are the model."""
        shown = self.varies or self.decision == "target" or self.model_name == "tree"
        return shown and self.decision != "invalid" and len(self.study.rules) > 1

    @property
    def average(self) -> Estimate:
        """The effect of treating everyone, net of cost: with the best, of several treated arms."""
        return self.study.average[0]

    @property
    def averages(self) -> pd.DataFrame:
        """The same for each treated `arm`. The limits and p-values allow for their number."""
        rows = [
            {"arm": self.arms[arm], **effect._asdict(), "p_value": test.p_value}
            for arm, (effect, test) in self.study.averages.items()
        ]
        return pd.DataFrame(rows)

    @property
    def advantage(self) -> Advantage:
        """What following the model gains over the best single arm, net of cost."""
        return self.study.advantage

    @property
    def allocation(self) -> "pd.Series[float]":
        """The share of the trial's subjects to whom the model gives each arm."""
        arms = pd.Index(self._labels(np.arange(len(self.arms))), name="arm")
        return pd.Series(self._shares(self.study.split.chosen), arms, name="share")

    @property
    def tests(self) -> pd.DataFrame:
        """`test`, `group`, `statistic`, `df` and `p_value`. With no `df`, the statistic is a z."""
        study, names = self.study, self.blanket_names
        tests: list[tuple[str, Any, Any]] = [
            *(("beats", name, study.sequential.beats[arm]) for arm, name in names.items()),
            ("varies", ALL, study.sequential.varies),
            *(
                ("average", self.arms[arm] if self.several else ALL, test)
                for arm, (_, test) in study.averages.items()
            ),
        ]
        if not self._goal.is_plain:
            kinds = ("censoring", "censoring by arm", "censoring by arm and features")
            tests += [(k, ALL, test) for k, test in zip(kinds, study.censoring_tests, strict=True)]
        tests.append(("balance", ALL, study.balance.test))
        if study.sizes is not None:
            tests.append(("split", ALL, study.sizes))
        if study.plan.baseline is not None:
            tests.append(("baseline", ALL, study.plan.baseline))
        if self._is_published:
            tests += [(k, names[arm], test) for k, arm, test in study.published_tests(study.curve)]
        return tests_frame(tests)

    @property
    def rules(self) -> pd.DataFrame:
        """Who benefits: `rule`, `subjects`, `share`, `uplift`, `recommend`, `lower` and `upper`.

        With several treated arms, a rule has a row for each `arm`.
        """
        rows = [
            {
                "rule": rule_text(rule, self.features),
                **({"arm": arm} if self.several else {}),
                "subjects": rule.members.sum(),
                "share": rule.members.mean(),
                "uplift": effect.estimate,
                "recommend": self.arms[rule.arm],
                "lower": effect.lower,
                "upper": effect.upper,
            }
            for rule in self.study.rules
            for arm, effect in zip(self.arms[1:], rule.effects, strict=True)
        ]
        return pd.DataFrame(rows)

    @property
    def nouns(self) -> list[str]:
        """The arms as they stand in a sentence: a bare 1 or A does not read as a noun."""
        bare = any(not isinstance(label, str) or len(label) < 3 for label in self.arms)
        return [f"arm {label}" if bare else label for label in self.arms]

    @property
    def blanket_names(self) -> dict[int, str]:
        """The name of the policy of giving everyone each arm, the control last."""
        if not self.several:
            return {1: TREAT_ALL, 0: TREAT_NONE}
        return {arm: f"everyone gets {self.nouns[arm]}" for arm in (*self.study.treated, 0)}

    @property
    def policies(self) -> dict[str, Curve]:
        if self._goal.is_plain:
            raise DataError("A plain value has no course in time, and so no curves. Use `summary`.")
        blanket = {name: self.study.blanket[arm] for arm, name in self.blanket_names.items()}
        return {FOLLOW: self.study.curve, **blanket}

    def summary(self) -> pd.DataFrame:
        """A row per policy: the share it treats, and its outcome with limits and `net` of cost."""
        study = self.study
        chosen = [study.split.chosen, *map(study.everyone, self.blanket_names)]
        names = [FOLLOW, *self.blanket_names.values()]
        curves = {} if self._goal.is_plain else self.policies
        pairs = zip(names, chosen, strict=True)
        return pd.DataFrame([{"policy": n, **self._outcome(c, curves.get(n))} for n, c in pairs])

    def gain(self, by: Literal["share", "budget"] = "share") -> pd.DataFrame:
        """The `gain` per subject over treating none, net of cost, with its limits.

        Args:
            by: "share" if the top `share` is treated, each with their best treated arm. "budget"
                if a `budget` per subject is spent where it gains most.
        """
        split, scores = self.study.split, self.study.scores
        net, prices = self._goal.net(split.uplift), np.array(self._goal.prices)
        if one_of("kind of gain", by, ("share", "budget")) == "share":
            steps = np.linspace(0, 1, _POINTS)
            gain, error = gain_by_share(net, split.fold, scores, steps)
        elif self._goal.costly:
            # On to a little past what the model would spend, or to the cheapest arm for all.
            low, wanted = prices.min(), prices[split.chosen].mean()
            high = max(low + 1.25 * (wanted - low), prices[prices > low].min())
            steps = np.linspace(low, min(high, prices.max()), _POINTS)
            gain, error = gain_by_budget(net, split.fold, scores, prices, steps)
        else:
            raise DataError(
                f"Gain by budget needs arms that cost something. Give {keyword('cost')}."
            )
        reach = normal_quantile(self.study.level) * error
        limits = {"lower": gain - reach, "upper": gain + reach}
        return pd.DataFrame({by: steps, "gain": gain, "std_error": error, **limits})

    def splits(self, count: int = 5) -> pd.DataFrame:
        """How much is luck: the model's row of `summary` and the published χ², for many splits.

        The first is the split that the rest of this result uses.
        """
        if not isinstance(count, Integral) or count < 1:
            raise DataError(f"The count of splits must be a whole number from 1 up, not {count!r}.")
        rows = map(self._of_split, self.study.splits(count))
        return pd.DataFrame(list(rows)).rename_axis("split").reset_index()

    def _of_split(self, split: Split) -> dict[str, float]:
        curve = None if self._goal.is_plain else self.study.policies.curve(split.chosen)
        tests = self.study.published_tests(curve) if curve and self._is_published else []
        published = {f"{name}_{'all' if arm else 'none'}": t.statistic for name, arm, t in tests}
        return self._outcome(split.chosen, curve) | published

    @property
    def _is_published(self) -> bool:
        """Whether this is the case that the published χ² tests are for: survival in two arms."""
        return self._goal.outcome in ("survival", "time") and not self.several

    def _shares(self, chosen: Ints) -> Floats:
        return np.bincount(chosen, minlength=len(self.arms)) / len(chosen)

    def _outcome(self, chosen: Ints, curve: Curve | None) -> dict[str, float]:
        """A policy's outcome, in the unit of the uplift."""
        goal, shares = self._goal, self._shares(chosen)
        cost = float(shares @ goal.costs)
        if curve is None:
            found, cost = self.study.policies.outcome(chosen), goal.sign * cost
        else:
            if goal.is_share:
                found = Estimate(*(column[0] for column in curve.at(np.array([goal.horizon]))[:4]))
            else:
                found = curve.area(goal.horizon)
            estimate, *limits = goal.stated(goal.sign * np.array([found.estimate, *found[2:]]))
            found = Estimate(estimate, found.std_error, *limits[:: goal.sign])
        return {"share_treated": shares[1:].sum(), **found._asdict(), "net": found.estimate - cost}

    # What `Recommender` works with.

    @property
    def _goal(self) -> Goal:
        return self.study.goal

    @cached_property
    def _ranges(self) -> tuple[Range, ...]:
        return tuple(map(Range.of, self.features, self.study.trial.x.T))

    @property
    def _limits(self) -> tuple[float, float] | None:
        goal, trial = self._goal, self.study.trial
        if not self.study.learner.weighted:
            return None
        if goal.unbounded:
            amounts = trial.money if trial.value is None else trial.value
            assert amounts is not None
            low, high = 0.0 if amounts.min() >= 0 else -math.inf, math.inf
        else:
            low, high = 0.0, 1.0 if goal.is_share else goal.horizon
        return (-high, -low) if goal.falling else (low, high)

    def _model(self, *, outcomes: bool = False) -> Model:
        return self.study.model_of_outcomes if outcomes else self.study.model

    def _require_valid(self, action: str) -> None:
        if self.study.fault:
            raise DataError(f"This fit cannot {action}. {self.headline}")
