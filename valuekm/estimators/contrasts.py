"""Differences between independent groups: intervals, tests and simultaneous bands."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import chdtrc, ndtr, stdtr, stdtrit

from valuekm.core.arrays import Floats
from valuekm.estimators.curve import ChiSquare, Moments

_BAND_DRAWS = 10_000
T = TypeVar("T", float, Floats)


class Contrast(NamedTuple, Generic[T]):
    """A group against the control, in one estimate or in an array of them."""

    control_estimate: T
    estimate: T
    difference: T
    std_error: T
    lower: T
    upper: T
    relative: T
    relative_lower: T
    relative_upper: T
    p_value: T


def single(found: Contrast[Floats]) -> Contrast[float]:
    """The contrast in one estimate, as plain numbers."""
    return Contrast(*(float(column.item()) for column in found))


def contrast(
    group: Moments, control: Moments, *, level: float, comparisons: int, skewed: bool
) -> Contrast[Floats]:
    """Compare a group with the control, as one of several `comparisons` (Šidák's adjustment).

    Money is `skewed`: a small group that drew no big spender has a low mean and a low variance at
    once, and looks harmed. Its variance is then the larger of the pooled and the unpooled one,
    and Student's t stands in for the normal.
    """
    variance, control_variance = _variances(group, control, skewed)
    df = group.size + control.size - 2 if skewed else np.inf
    critical = stdtrit(df, (1 + level ** (1 / comparisons)) / 2)
    base = control.estimate
    difference = group.estimate - base
    # Equal curves differ by rounding error, and have a variance of the same stuff.
    difference[np.abs(difference) <= 1e-12 * np.abs(base)] = 0
    apart = group.shared - control.shared
    std_error = np.sqrt(variance + control_variance + (apart**2).sum(axis=1))
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(difference == 0, 0, np.abs(difference) / std_error)
        p_value = -np.expm1(comparisons * np.log1p(-2 * stdtr(df, -z)))
        relative = np.where(base > 0, difference / base, np.nan)
        # Fieller: the ratios r for which difference − r · base is not clearly other than zero.
        a = base**2 - critical**2 * (control_variance + (control.shared**2).sum(axis=1))
        b = difference * base + critical**2 * (
            control_variance - (apart * control.shared).sum(axis=1)
        )
        c = difference**2 - (critical * std_error) ** 2
        a = np.where((a > 0) & (base > 0), a, np.nan)
        root = np.sqrt(np.maximum(b**2 - a * c, 0))
    reach = critical * std_error
    return Contrast(
        *(base, group.estimate, difference, std_error, difference - reach, difference + reach),
        *(relative, (b - root) / a, (b + root) / a),
        np.where(np.isnan(std_error), np.nan, p_value),
    )


def band_level(group: Moments, control: Moments, level: float) -> float:
    """The level at which intervals for each estimate hold all at once with probability `level`.

    It comes from seeded draws of the largest standardised error.
    """
    apart = group.shared - control.shared
    covariance = group.covariance + control.covariance + apart @ apart.T
    usable = np.diag(covariance) > 0
    if usable.sum() < 2:
        return level
    covariance = covariance[np.ix_(usable, usable)]
    scale = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    draws = np.random.default_rng(0).standard_normal((_BAND_DRAWS, len(scale))) @ root
    return max(level, float(2 * ndtr(np.quantile(np.abs(draws).max(axis=1), level)) - 1))


def difference_covariance(groups: Sequence[Moments], control: Moments) -> Floats:
    """The covariance of several groups' differences in money from one control."""
    own, shared = np.array([_variances(group, control, skewed=True) for group in groups])[..., 0].T
    apart = np.vstack([group.shared - control.shared for group in groups])
    return np.asarray(np.diag(own) + np.sqrt(np.outer(shared, shared)) + apart @ apart.T)


def heterogeneity(effects: Sequence[Floats], covariances: Sequence[Floats]) -> ChiSquare:
    """Cochran's Q: do independent segments share one vector of effects?"""
    if len(effects) < 2:
        return chi_square(np.nan, 0)
    precisions = [np.linalg.pinv(covariance) for covariance in covariances]
    weighted = sum(p @ effect for p, effect in zip(precisions, effects, strict=True))
    common = np.linalg.pinv(np.sum(precisions, axis=0)) @ weighted
    q = sum((e - common) @ p @ (e - common) for p, e in zip(precisions, effects, strict=True))
    return chi_square(float(q), (len(effects) - 1) * len(common))


def holm(tests: Sequence[ChiSquare]) -> list[ChiSquare]:
    """The tests, with p-values that allow for how many of them could be made (Holm)."""
    made = sorted((i for i, test in enumerate(tests) if test.df), key=lambda i: tests[i].p_value)
    raised = [min(1, (len(made) - rank) * tests[i].p_value) for rank, i in enumerate(made)]
    adjusted = dict(zip(made, accumulate(raised, max), strict=True))
    return [test._replace(p_value=adjusted.get(i, np.nan)) for i, test in enumerate(tests)]


def chi_square(statistic: float, df: int) -> ChiSquare:
    """A χ² statistic with its p-value; there is none without a degree of freedom."""
    if df < 1:
        return ChiSquare(np.nan, 0, np.nan)
    return ChiSquare(statistic, df, float(chdtrc(df, statistic)))


def _variances(group: Moments, control: Moments, skewed: bool) -> tuple[Floats, Floats]:
    own, other = np.diag(group.covariance), np.diag(control.covariance)
    if not skewed:
        return own, other
    if min(group.size, control.size) < 2:  # one customer shows no spread
        return own * np.nan, other * np.nan
    each = (group.size**2 * own + control.size**2 * other) / (group.size + control.size)
    # Customers who are all alike within each group can still be told apart only by their number.
    share = group.size / (group.size + control.size)
    between = share * (1 - share) * (group.estimate - control.estimate) ** 2
    each = np.where(each < 1e-20 * between, between, each)
    # In groups of equal size the two are equal, and rounding error must not choose between them.
    pool = each / group.size + each / control.size > (own + other) * (1 + 1e-9)
    return np.where(pool, each / group.size, own), np.where(pool, each / control.size, other)
