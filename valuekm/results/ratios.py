"""`HazardRatios`: the figures of a Cox regression."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from valuekm.core.arrays import Floats, Ints
from valuekm.core.audit import Audit
from valuekm.core.groups import ALL
from valuekm.estimators.contrasts import chi_square
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.regression import Regression
from valuekm.estimators.survival import normal_quantile
from valuekm.results.result import Result


class Term(NamedTuple):
    """A number, or one level of a category against its reference."""

    feature: Any
    level: Any = None
    reference: Any = None
    #: The subjects on the smaller side of its comparison, and a level's events.
    size: float = math.inf
    events: float = math.nan
    #: What a number counts, if its type says.
    unit: str = ""
    #: A number's two values, if it has no others.
    pair: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        return str(self.feature) if self.level is None else f"{self.feature} = {self.level}"


@dataclass(frozen=True, eq=False, repr=False)
class HazardRatios(Result):
    """The figures of a `Cox`, which adds their words and chart."""

    terms: tuple[Term, ...]
    regression: Regression
    lines: Audit
    level: float
    subjects: float = field(kw_only=True)
    events: int = field(kw_only=True)
    #: What sentences call the event, and the subjects.
    event: str = field(kw_only=True)
    members: str = field(kw_only=True)
    strata: tuple[str, ...] = field(kw_only=True)
    #: The categories with a level of few events, in the order of the regression's own tests.
    sparse: tuple[Any, ...] = field(kw_only=True)
    #: Whether the errors allow for clusters, and whether competing events were named.
    robust: bool = field(kw_only=True)
    cause_specific: bool = field(kw_only=True)
    #: No term that singles out fewer subjects than this is named or shown.
    least: int = 0

    def to_frame(self) -> pd.DataFrame:
        """`term`, `estimate` (the hazard ratio), `lower`, `upper` and `p_value`.

        A number's ratio is for a rise of 1. A term that cannot be estimated has NaN.
        """
        return self.table(np.ones(len(self.terms))).reset_index(drop=True)

    @property
    def references(self) -> dict[Any, Any]:
        """The level that each category's others are compared with."""
        terms = (self.terms[place] for place in self.shown)
        return {term.feature: term.reference for term in terms if term.level is not None}

    @property
    def tests(self) -> pd.DataFrame:
        """χ² tests: `test`, `feature` ("all" is every one), `statistic`, `df`, `p_value`.

        "wald" and "likelihood_ratio" test for no effect, and "proportional_hazards" for a constant
        one. The likelihood ratio is left out where rows are not independent.
        """
        regression, every = self.regression, np.arange(len(self.terms))
        fitted = int((~np.isnan(regression.coefficients)).sum())
        tests = {
            "likelihood_ratio": [
                (ALL, chi_square(regression.likelihood_ratio, fitted)),
                *self._without.items(),
            ],
            "wald": [(ALL, regression.wald(every)), *self._wald.items()],
            "proportional_hazards": [(ALL, regression.drift.test(every)), *self.drifts.items()],
        }
        if self.robust:
            del tests["likelihood_ratio"]
        rows = [(name, of, *test) for name, each in tests.items() for of, test in each]
        return pd.DataFrame(rows, columns=["test", "feature", *ChiSquare._fields])

    @cached_property
    def shown(self) -> list[int]:
        return [place for place, term in enumerate(self.terms) if term.size >= self.least]

    @cached_property
    def features(self) -> dict[Any, Ints]:
        """The places of the terms of each feature that has any on show."""
        names = dict.fromkeys(self.terms[place].feature for place in self.shown)
        return {n: np.flatnonzero([term.feature == n for term in self.terms]) for n in names}

    @cached_property
    def effects(self) -> dict[Any, ChiSquare]:
        """Each feature's test of no effect: Wald's, or the likelihood ratio if it is `sparse`.

        That has Williams' correction for levels in which few events are expected.
        """
        tests = dict(self._wald)
        for name, (statistic, df, _) in self._without.items():
            sizes = np.array([self.terms[place].size for place in self.features[name]])
            excess = np.mean(self.subjects / (self.events * sizes)) / 6
            tests[name] = chi_square(statistic / (1 + excess), int(df))
        return tests

    @cached_property
    def joint(self) -> ChiSquare:
        """The test that no feature has an effect. Correlated features may fail only this."""
        first = self.tests.iloc[0]
        return ChiSquare._make(first[name] for name in ChiSquare._fields)

    @property
    def linked_together(self) -> bool:
        """Whether the `joint` test of several features passes as one more among their tests."""
        count = len(self.features)
        return count > 1 and self.joint.p_value * (count + 1) < 1 - self.level

    @cached_property
    def _without(self) -> dict[Any, ChiSquare]:
        each = zip(self.sparse, self.regression.without, strict=True)
        return {name: test for name, test in each if name in self.features}

    @cached_property
    def _wald(self) -> dict[Any, ChiSquare]:
        return {name: self.regression.wald(terms) for name, terms in self.features.items()}

    @cached_property
    def drifts(self) -> dict[Any, ChiSquare]:
        return {name: self.regression.drift.test(terms) for name, terms in self.features.items()}

    @cached_property
    def steps(self) -> Floats:
        """The rise that each ratio is quoted for: 1, or a power of ten if 1 is far from usual.

        A number with two values is quoted for the one against the other.
        """
        usual = self.regression.scale
        steps = np.where((usual > 0.3) & (usual < 30), 1, 10 ** np.round(np.log10(usual / 1.5)))
        each = zip(self.terms, steps, strict=True)
        return np.array([np.ptp(term.pair) if term.pair else step for term, step in each])

    def table(self, steps: Floats) -> pd.DataFrame:
        """The terms on show, indexed by their places, with ratios for these rises."""
        finite = self.regression.finite
        log_ratio = np.where(finite, self.regression.coefficients, np.nan) * steps
        error = np.sqrt(np.diag(self.regression.covariance)) * steps
        margin = normal_quantile(self.level) * error
        with np.errstate(over="ignore", divide="ignore"):
            columns = {
                "term": [term.name for term in self.terms],
                "estimate": np.exp(log_ratio),
                "lower": np.exp(log_ratio - margin),
                "upper": np.exp(log_ratio + margin),
                "p_value": 2 * ndtr(-np.abs(log_ratio) / error),
            }
        return pd.DataFrame(columns).iloc[self.shown]

    def clear(self, tests: dict[Any, ChiSquare]) -> list[Any]:
        """The features that pass Holm's correction for their number, the clearest first."""
        told = [name for name, test in tests.items() if test.df]
        # Among many rows, p-values are all 0.
        ranked = sorted(told, key=lambda n: (tests[n].p_value, tests[n].df - tests[n].statistic))
        passed = [tests[n].p_value * (len(told) - i) < 1 - self.level for i, n in enumerate(ranked)]
        return ranked[: [*passed, False].index(False)]
