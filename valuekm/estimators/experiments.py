"""The mathematics of randomised arms: baseline adjustment, and checks on the assignment."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from valuekm.core.arrays import Floats, Ints, divide
from valuekm.estimators.contrasts import chi_square
from valuekm.estimators.curve import ChiSquare, Moments
from valuekm.estimators.value import ValueCurve

#: A check on the assignment fails, and an interim look decides, only below this p-value.
STRICT = 0.001
#: Sparse rows of a table are merged until the smallest arm expects this many in each.
_LEAST_EXPECTED = 10


def running_weights(ends: ArrayLike) -> Floats:
    """For `arm_moments`: the sums from period 1 to each of some ends."""
    ends = np.reshape(ends, (-1, 1))
    periods = np.arange(ends.max() + 1)
    return ((periods > 0) & (periods <= ends)).astype(float)


def arm_moments(
    arms: Sequence[ValueCurve], weights: Floats, overfit: float | None
) -> list[Moments]:
    """Weighted sums of each arm's periods, `weights` having a row per sum and a column per period.

    Unless `overfit` is None, each is moved to the overall mean baseline (CUPED) along one slope,
    pooled within arms, and its variance is multiplied by that. An influence times the arm's size
    is a customer's residual, so the slope is least squares.
    """
    sizes = np.array([arm.size for arm in arms])
    totals = [arm.fit.summed(weights) for arm in arms]
    baselines = np.array([arm.fit.estimate[0] for arm in arms])
    leans = [arm.fit.influence[0] for arm in arms]
    spread = sum(n**2 * lean @ lean for n, lean in zip(sizes, leans, strict=True))
    slope = np.zeros(len(weights))
    # With one price for all, what is left of the baseline's variance is rounding error.
    if overfit and spread > 1e-12 * sizes @ baselines**2:
        for n, lean, total in zip(sizes, leans, totals, strict=True):
            slope += n**2 * total.influence @ lean / spread
    overall = sizes @ baselines / sizes.sum()
    # The overall mean has an error too, which moves every arm alike.
    common = slope * np.sqrt(spread) / sizes.sum()
    return [
        total._replace(
            estimate=total.estimate - slope * (baseline - overall),
            influence=(total.influence - np.outer(slope, lean)) * np.sqrt(overfit or 1),
            shared=np.column_stack([total.shared, common]),
        ).moments(n)
        for n, baseline, lean, total in zip(sizes, baselines, leans, totals, strict=True)
    ]


def split_test(counts: Ints, shares: Floats) -> ChiSquare:
    """Pearson's test of the arms' sizes against their planned shares."""
    expected = counts.sum() * shares / shares.sum()
    return chi_square(float(((counts - expected) ** 2 / expected).sum()), len(counts) - 1)


def balance_test(counts: Ints) -> ChiSquare:
    """Whether the arms (columns) spent alike, from counts in ascending bands of spending (rows).

    This is Savage's rank test. It suits skewed amounts, and no one customer can sway it.
    """
    total, sizes, bands = counts.sum(), counts.sum(axis=0), counts.sum(axis=1)
    # The mean of −log(1 − u) over each band's stretch of ranks u.
    above = 1 - np.append(0, bands.cumsum()) / total
    scores = divide(np.diff(xlogy(above, above)), bands / total)
    variance = bands @ scores**2 / max(total - 1, 1)
    if variance < 1e-12:
        return chi_square(np.nan, 0)
    statistic = divide((scores @ counts) ** 2, sizes).sum() / variance
    return chi_square(float(statistic), int(np.count_nonzero(sizes)) - 1)


def ramp_test(counts: Ints) -> ChiSquare:
    """Pearson's test that the arms' shares (columns) are the same in all rows."""
    table, shares = well_filled(counts), counts.sum(axis=0) / counts.sum()
    expected = np.outer(table.sum(axis=1), shares)
    df = (len(table) - 1) * (len(shares) - 1)
    return chi_square(float(((table - expected) ** 2 / expected).sum()), df)


def well_filled(counts: Ints) -> Ints:
    """Neighbouring rows merged, until even the smallest arm (column) expects enough in each."""
    enough = _LEAST_EXPECTED * counts.sum() / counts.sum(axis=0).min()
    sizes, starts, filled = counts.sum(axis=1), [0], 0
    for row, (size, to_come) in enumerate(zip(sizes, sizes[::-1].cumsum()[::-1], strict=True)):
        if min(filled, to_come) >= enough:
            starts, filled = [*starts, row], 0
        filled += size
    return np.add.reduceat(counts, starts)
