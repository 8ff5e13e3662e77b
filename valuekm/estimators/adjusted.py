"""Standardised curves: each group's, had it the covariates of all the subjects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from valuekm.core.arrays import Floats, Ints, divide
from valuekm.core.errors import DataError
from valuekm.estimators.curve import Estimate, Moments, Points
from valuekm.estimators.doubly_robust import Arm
from valuekm.estimators.incidence import IncidenceCurve
from valuekm.estimators.knots import Knots
from valuekm.estimators.overlap import Overlap
from valuekm.estimators.row_order import argsort_rows
from valuekm.estimators.survival import Steps, SurvivalCurve, crossing, limits, normal_quantile

#: The subjects' mix is a small part of the error, and about this many of them show it well enough.
_SAMPLED = 10_000


@dataclass(frozen=True, eq=False)
class AdjustedCurve(SurvivalCurve):
    """Survival, or incidence where events compete. Its counts are those of the plain curve."""

    knots: Knots = field(kw_only=True)
    #: At the knots: the incidence, its covariance from the group's own outcomes, and a column for
    #: each error in the subjects' mix, which moves all groups at once.
    incidence: Floats = field(kw_only=True)
    own: Floats = field(kw_only=True)
    shared: Floats = field(kw_only=True)
    overlap: Overlap = field(kw_only=True)

    @property
    def plain(self) -> SurvivalCurve:
        return self.knots.plain

    @cached_property
    def steps(self) -> Steps:
        return self.plain.steps

    @property
    def size(self) -> float:
        return self.plain.size

    @property
    def longest_horizon(self) -> float:
        return self.plain.longest_horizon

    def table(self) -> dict[str, NDArray[Any]]:
        figures = zip(Points._fields, self._figures(slice(None)), strict=False)
        return self.plain.table() | dict(figures)

    def at(self, times: Floats) -> Points:
        plain = self.plain.at(times)
        estimate, error, lower, upper = (
            np.where(np.isnan(plain.estimate), np.nan, column)
            for column in self._figures(self.knots.rows(times))
        )
        return Points(estimate, error, lower, upper, plain.n)

    def area(self, horizon: float) -> Estimate:
        (area,), own, _, shared = self.area_moments(horizon)
        error = math.sqrt(own.item() + (shared**2).sum())
        margin = normal_quantile(self.level) * error
        return Estimate(float(area), error, area - margin, area + margin)

    def quantile(self, q: float) -> tuple[float, float, float]:
        estimate, _, lower, upper = self._figures(slice(None))
        left = (1 - estimate, 1 - upper, 1 - lower) if self._rising else (estimate, lower, upper)
        middle, first, last = (crossing(self.time, heights, 1 - q, self.end) for heights in left)
        return middle, first, last

    def covariance(self, times: Floats) -> Floats:
        _, own, _, shared = self.moments(times)
        return own + shared @ shared.T

    def moments(self, times: Floats) -> Moments:
        point, rows = self.at(times), self.knots.rows(times)
        mixes = self.knots.at(times)
        own, shared = mixes @ self.own @ mixes.T, mixes @ self.shared
        # Between two knots, when the events fall adds a Brownian bridge.
        stretch, part = self.knots.stretch[rows], self.knots.part[rows]
        bridge = np.minimum.outer(part, part) - np.outer(part, part)
        own += bridge * np.equal.outer(stretch, stretch) * self._rise_variance[stretch]
        own[np.diag(np.isnan(point.std_error))] = np.nan
        return Moments(point.estimate, own, self.size, shared)

    def area_moments(self, horizon: float) -> Moments:
        mix = self.knots.area(horizon)[None]
        if not 0 <= horizon <= self.longest_horizon + self.tolerance:
            mix = mix * np.nan
        lost = mix @ self.incidence
        own = np.maximum(mix @ self.own @ mix.T, 0)
        return Moments(lost if self._rising else horizon - lost, own, self.size, mix @ self.shared)

    def pooled(self, others: Sequence[Self]) -> Self:
        raise DataError("Adjusted curves cannot be pooled. Merge the groups, and fit again.")

    @property
    def _rising(self) -> bool:
        return isinstance(self.plain, IncidenceCurve)

    @cached_property
    def _total(self) -> Floats:
        return self.own + self.shared @ self.shared.T

    @cached_property
    def _rise_variance(self) -> Floats:
        rises = np.diff(np.diff(self._total, axis=0, prepend=0), axis=1, prepend=0)
        return np.diag(rises).clip(0)

    def _figures(self, rows: Ints | slice) -> tuple[Floats, Floats, Floats, Floats]:
        incidence = self.knots.between(self.incidence, rows).clip(0, 1)
        error = np.sqrt(self.knots.between(np.diag(self._total).clip(0), rows))
        estimate = incidence if self._rising else 1 - incidence
        if not self._rising:  # as for Kaplan-Meier, nothing measures the error once none is left
            error = np.where(self.steps.survival[rows] > 0, error, np.nan)
        lower, upper = limits(estimate, divide(error, estimate), self.level, self.interval)
        # No transformed limits reach out from 0 or 1.
        edge, margin = estimate % 1 == 0, normal_quantile(self.level) * error
        lower = np.where(edge, (estimate - margin).clip(0), lower)
        return estimate, error, lower, np.where(edge, (estimate + margin).clip(max=1), upper)


def standardised(arms: Sequence[Arm]) -> list[AdjustedCurve]:
    """The doubly robust curves, each moved to the nearest one that a share can follow."""
    everyone = len(arms[0].chance)
    estimates = [arm.estimate() for arm in arms]
    sample = np.random.default_rng(0).choice(everyone, min(everyone, _SAMPLED), replace=False)
    sample = argsort_rows(arms[0].subjects.x)[sample]
    predictions = np.hstack(
        [arm.predictions(sample, line) for arm, (*_, line) in zip(arms, estimates, strict=True)]
    )
    predictions -= predictions.mean(axis=0)
    sizes, directions = np.linalg.eigh(predictions.T @ predictions / len(sample) / everyone)
    kept = sizes > 1e-12 * abs(sizes[-1])
    ends = np.cumsum([len(arm.knots.steps) for arm in arms])[:-1]
    shares = np.split(directions[:, kept] * np.sqrt(sizes[kept]), ends)
    curves = []
    for arm, (incidence, own, _), shared in zip(arms, estimates, shares, strict=True):
        plain = arm.plain
        # An unsure tail must not drag the earlier part with it.
        sureness = 1 / np.maximum.accumulate(np.diag(own).clip(1e-30))
        incidence = isotonic_regression(incidence.clip(0, 1), weights=sureness).x
        if plain.steps.survival[-1] == 0 and not isinstance(plain, IncidenceCurve):
            incidence[-1] = 1
        curves.append(
            AdjustedCurve(
                *(plain.time, plain.counts, plain.level, plain.interval, plain.tolerance),
                knots=arm.knots,
                incidence=incidence,
                own=own,
                shared=shared,
                overlap=arm.overlap[0],
            )
        )
    return curves
