"""Means of randomised arms, adjusted for covariates by one regression pooled within arms (ANCOVA).

All of it is worked out from a `Tally`, whose size does not grow with the subjects. Leading axes
are carried along, so that a plan replays thousands of tests at once with this very code.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Floats, Ints, divide
from valuekm.core.threads import on_threads, one_thread
from valuekm.estimators.curve import Moments

#: Gives some rows of each column: first the covariates, and then the outcomes.
Columns = Callable[[slice], Iterable[NDArray[Any]]]
#: The place of an outcome among the outcomes, or those of a ratio's numerator and denominator.
Places = tuple[int, ...]

_ROWS_AT_ONCE = 1 << 16
#: A sum of squares this small beside what it was worked out from is rounding error.
_ROUNDING = 1e-12


class Tally(NamedTuple):
    """For each cell of subjects: their number, each column's mean, and the centred products."""

    n: Floats
    mean: Floats
    scatter: Floats

    def joined(self, other: "Tally") -> "Tally":
        """With the same cells of other subjects."""
        n, gap = self.n + other.n, other.mean - self.mean
        share = divide(other.n, n)[..., None]
        between = gap[..., None] * (gap * share * self.n[..., None])[..., None, :]
        return Tally(n, self.mean + share * gap, self.scatter + other.scatter + between)

    def cells(self, which: slice) -> "Tally":
        return Tally._make(part[which] for part in self)


class Slopes(NamedTuple):
    """A row for each covariate and a column for each outcome."""

    slopes: Floats
    #: How many of the covariates are not combinations of the others.
    rank: Floats
    subjects: Floats

    @property
    def overfit(self) -> Floats:
        """The factor by which the residuals' variance understates an effect's.

        It is one share for what the fit took from the residuals, and one for the slopes' error.
        """
        return divide(self.subjects, self.subjects - self.rank, np.nan) ** 2

    @property
    def overloaded(self) -> bool:
        """Whether there are terms for more than half of the subjects."""
        return bool(2 * self.rank > self.subjects)

    def unused(self) -> "Slopes":
        return Slopes(0 * self.slopes, 0 * self.rank, self.subjects)


class Means(NamedTuple):
    """Each arm's estimate. `common` is the error of the covariates' mean, which moves all arms."""

    estimate: Floats
    variance: Floats
    common: Floats

    def moments(self, arm: int, size: float) -> Moments:
        estimate, variance, common = (np.atleast_1d(part[..., arm]) for part in self)
        return Moments(estimate, np.diag(variance), size, common[:, None])


def tally(columns: Columns, cell: Ints, cells: int) -> Tally:
    """Add up the subjects of each cell, in runs of rows that stay in the processor's cache."""

    def of_run(start: int) -> Tally:
        rows = slice(start, start + _ROWS_AT_ONCE)
        codes = cell[rows].astype(np.min_scalar_type(cells))
        order = np.argsort(codes, kind="stable")
        edges = np.searchsorted(codes.take(order), np.arange(cells + 1, dtype=codes.dtype))
        z = np.array([column.take(order) for column in columns(rows)], float)
        mean, scatter = np.zeros((cells, len(z))), np.zeros((cells, len(z), len(z)))
        for i in np.flatnonzero(np.diff(edges)):
            own = z[:, edges[i] : edges[i + 1]]
            mean[i] = own.mean(axis=1)
            own -= mean[i, :, None]
            scatter[i] = own @ own.T
        return Tally(np.diff(edges).astype(float), mean, scatter)

    def of_runs(starts: range) -> Tally:
        return reduce(Tally.joined, map(of_run, starts))

    starts = range(0, max(len(cell), 1), _ROWS_AT_ONCE)
    with one_thread():
        parts = on_threads(of_runs, [starts[i : i + 16] for i in range(0, len(starts), 16)])
    return reduce(Tally.joined, parts)


def fit_slopes(arms: Tally, covariates: int) -> Slopes:
    """Least squares of every outcome on the covariates, with an intercept for each arm."""
    k, within = covariates, arms.scatter.sum(axis=-3)
    squares = np.diagonal(within, axis1=-2, axis2=-1)[..., :k]
    level = (arms.n[..., None] * arms.mean[..., :k] ** 2).sum(axis=-2)
    scale = divide(1.0, np.sqrt(np.where(squares > _ROUNDING * level, squares, 0)))[..., None]
    correlation = within[..., :k, :k] * scale * scale.mT
    inverse = np.linalg.pinv(correlation, rtol=1e-9, hermitian=True)
    slopes = scale * (inverse @ (scale * within[..., :k, k:]))
    rank = (inverse * correlation).sum(axis=(-2, -1)).round()
    return Slopes(slopes, rank, (arms.n - 1).clip(0).sum(axis=-1))


def arm_means(arms: Tally, fit: Slopes, places: Places) -> Means:
    """Each arm's mean, or ratio of means, had it the covariates of all the arms together.

    A ratio's error is that of the delta method.
    """
    slopes = fit.slopes[..., list(places)]
    k, n = slopes.shape[-2], arms.n
    used = [*range(k), *(k + place for place in places)]
    mean, scatter = arms.mean[..., used], arms.scatter[..., used, :][..., used]
    total = n.sum(axis=-1, keepdims=True)
    overall = divide((n[..., None] * mean[..., :k]).sum(axis=-2), total)[..., None, :]
    means = mean[..., k:] - (mean[..., :k] - overall) @ slopes
    estimate, gradient = means[..., 0], np.ones_like(means)
    if len(places) == 2:
        inverse = divide(1.0, means[..., 1], np.nan)
        estimate = estimate * inverse
        gradient = np.stack([inverse, -estimate * inverse], axis=-1)

    lean = gradient @ slopes.mT
    weights = np.concatenate([-lean, gradient], axis=-1)
    residual = np.einsum("...i,...ij,...j->...", weights, scatter, weights)
    squares = np.diagonal(scatter, axis1=-2, axis2=-1) + _ROUNDING * n[..., None] * mean**2
    residual = np.where(residual < _ROUNDING * (weights**2 * squares).sum(axis=-1), 0, residual)
    variance = divide(residual, n * (n - 1), np.nan) * fit.overfit[..., None]
    explained = ((lean @ scatter[..., :k, :k].sum(axis=-3)) * lean).sum(axis=-1)
    return Means(estimate, variance, divide(np.sqrt(explained.clip(0)), total))
