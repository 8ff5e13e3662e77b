"""Hazard ratios between groups, with covariates held fixed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from valuekm.core.arrays import Floats, Ints
from valuekm.core.threads import one_thread
from valuekm.estimators.cox import Drift
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.doubly_robust import Followed
from valuekm.estimators.hazard import Proportionality
from valuekm.estimators.regression import Regression, regress
from valuekm.estimators.survival import normal_quantile
from valuekm.estimators.working_models import build_basis


@dataclass(frozen=True, eq=False)
class AdjustedHazards:
    """As `GroupHazards`, from one Cox model of the group and the terms of the adjusted curves."""

    subjects: Followed
    stratum: Ints | None
    control: int

    def of_competing(self) -> Self:
        _, event, _, _, competing = self.subjects
        assert competing is not None
        return replace(self, subjects=self.subjects._replace(event=competing, competing=event))

    def ratios(self, level: float) -> tuple[Floats, Floats, Floats]:
        fit, own = self._fit, self._terms
        log_ratio = np.where(fit.finite, fit.coefficients, np.nan)[own]
        margin = normal_quantile(level) * np.sqrt(np.diag(fit.covariance)[own])
        return np.exp(log_ratio), np.exp(log_ratio - margin), np.exp(log_ratio + margin)

    @property
    def test(self) -> ChiSquare:
        """Wald's test that all the ratios are 1."""
        return self._fit.wald(self._terms)

    @cached_property
    def proportionality(self) -> Proportionality:
        (score, covariance), own = self._fit.drift, self._terms
        return Proportionality.of(Drift(score[own], covariance[own][:, own]))

    @property
    def _terms(self) -> Ints:
        """The groups come last, so that one that the covariates decide is the one left out."""
        return np.arange(-int(self.subjects.group.max()), 0)

    @cached_property
    def _fit(self) -> Regression:
        time, event, group, x, _ = self.subjects
        others = np.delete(np.arange(group.max() + 1), self.control)
        with one_thread():
            terms = np.vstack([build_basis(x, group), group == others[:, None]])
            return regress(time, event, terms.T, stratum=self.stratum)
