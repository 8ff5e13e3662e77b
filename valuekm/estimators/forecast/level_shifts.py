"""Detect lasting shifts in the level of log values, by change-point regression.

The model is: log value = cluster's fixed effect + covariates + month of the year + steps + noise.
Steps are selected by penalized likelihood. Those that are later reversed, or that recur a year
apart, are transient; the others are lasting.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints, divide, summed

#: The squared z-score that a step needs to be selected, to reverse the last step, and to be tried.
_STEP_PENALTY, _REVERSAL_PENALTY, _LOOKAHEAD_PENALTY = 16.0, 9.0, 3.0
_MAX_STEP_COUNT = 12
#: A lasting shift has this many observations and days on each side, and this size in log units.
_MIN_OBSERVATIONS, _MIN_DAYS, _MIN_SIZE = 20, 7, 0.04
#: Candidate prior standard deviations of the month effects. The first stands for no season.
_MONTH_PRIOR_SDS = (1e-4, 0.04, 0.15)
#: A month of the year has an effect if the log has this many of its days, so from two years.
_MIN_MONTH_DAYS = 45
#: Opposite steps up to this many days apart are the two ends of a peak.
_MAX_PEAK_DAYS = 45
#: More shifts than this within a year are taken as drift.
_MAX_ANNUAL_SHIFTS = 3
#: The lags at which a peak may recur: holidays move by up to a week.
_ANNUAL_LAGS = (358, 365, 372)
#: The z-score at which the same dates of an adjacent year count as a peak.
_PEAK_Z = 2.0
#: The floor on the noise variance, for logs in which every customer pays a fixed price.
_MIN_VARIANCE = 1e-4
#: The lengths of the blocks that measure overdispersion, and the fewest differences that do so.
_BLOCK_DAYS, _MIN_BLOCK_DIFFERENCES = (7, 14, 28, 56), 4
#: Blocks are overdispersed if they show this multiple of the variance of single observations.
_OVERDISPERSION = 1.5
_MEDIAN_CHI_SQUARE = 0.455


class LevelShift(NamedTuple):
    #: The first day with an observation at the new level.
    day: int
    #: The change in log value.
    size: float


class LevelShifts(NamedTuple):
    #: Oldest first.
    lasting: list[LevelShift]
    #: The sum of all steps up to each day, the transient ones included, shape (days,).
    log_level: Floats


class _StepFit(NamedTuple):
    days: list[int]
    sizes: Floats
    covariance: Floats
    #: The covariates' coefficients.
    slopes: Floats
    #: Twice the penalized log marginal likelihood, up to a constant.
    objective: float
    #: The z-score of one further step on each day, shape (days,).
    candidate_z: Floats


class _StepRegression:
    """Within-cluster cross-products of the response, the covariates and a step on each day."""

    def __init__(
        self, cluster: Ints, day: Ints, response: Floats, covariates: list[Floats], day_count: int
    ) -> None:
        cluster_size = np.bincount(cluster)

        def demean(values: Floats) -> Floats:
            return np.asarray(values - divide(summed(cluster, values), cluster_size)[cluster])

        def sum_from_day(values: Floats) -> Floats:
            return np.cumsum(summed(day, values, day_count)[::-1])[::-1]

        columns = np.array([demean(each) for each in (response, *covariates)])
        self.gram = columns @ columns.T
        self.step_products = np.array([sum_from_day(each) for each in columns])
        self.get_step_products = cache(lambda start: sum_from_day(demean(1.0 * (day >= start))))
        # A step's sum of squares in a cluster is (count before) · (count after) / (cluster size).
        rank = np.arange(len(day)) - (np.cumsum(cluster_size) - cluster_size)[cluster]
        self.step_squares = sum_from_day((2 * rank + 1) / cluster_size[cluster] - 1)
        count_after = np.cumsum(np.bincount(day, minlength=day_count)[::-1])[::-1]
        self.is_supported = np.minimum(count_after, len(day) - count_after) >= _MIN_OBSERVATIONS

        # The noise is measured about the best step and the best opposite one, so that neither a
        # shift nor a peak masks itself.
        self.variance, weak_prior_sd = 1.0, np.ones(len(covariates))
        z = self.fit_steps([], weak_prior_sd).candidate_z * self.is_supported
        start = int(np.abs(z).argmax())
        opposite_z = -np.sign(z[start]) * self.fit_steps([start], weak_prior_sd).candidate_z
        fit = self.fit_steps([start, int((opposite_z * self.is_supported).argmax())], weak_prior_sd)
        steps = np.array([demean(1.0 * (day >= each)) for each in fit.days])
        residual = columns[0] - fit.slopes @ columns[1:] - fit.sizes @ steps
        self.variance = _estimate_variance(day, residual, int((cluster_size > 0).sum()))

    def fit_steps(self, days: list[int], prior_sd: Floats) -> _StepFit:
        """Fit steps on `days`, with normal priors of `prior_sd` on the covariates' coefficients."""
        count = len(prior_sd)
        products = np.vstack([self.step_products[1:], *map(self.get_step_products, days)])
        products /= self.variance
        left = np.vstack([self.gram[1:, 1:] / self.variance, products[:count, days].T])
        # The weak prior on steps keeps the matrix invertible if two of them coincide.
        precision = np.append(prior_sd**-2.0, np.full(len(days), 1e-2))
        information = np.hstack([left, products[:, days]]) + np.diag(precision)
        covariance = np.linalg.inv(information)
        score = np.append(self.gram[0, 1:], self.step_products[0, days]) / self.variance
        coefficients = covariance @ score
        complexity = np.linalg.slogdet(information[:count, :count] * prior_sd**2)[1]
        explained_squares = ((covariance @ products) * products).sum(axis=0)
        residual_squares = self.step_squares / self.variance - explained_squares
        residual_score = self.step_products[0] / self.variance - coefficients @ products
        return _StepFit(
            days,
            coefficients[count:],
            covariance[count:, count:],
            coefficients[:count],
            float(score @ coefficients - complexity - _STEP_PENALTY * len(days)),
            # Rounding makes the days between two observations tie exactly, at any currency scale.
            np.round(residual_score / np.sqrt(residual_squares.clip(0) + 1e-2), 6),
        )

    def fit_window(
        self, days: list[int], start: int, stop: int, prior_sd: Floats
    ) -> tuple[float, float]:
        """Estimate the excess level from day `start` to `stop`, and its variance, given `days`."""
        fit = self.fit_steps([*days, start, stop], prior_sd)
        # Condition on the two steps summing to zero.
        covariance, sizes = fit.covariance[-2:, -2:], fit.sizes[-2:]
        slope = covariance[0].sum() / covariance.sum()
        variance = covariance[0, 0] - slope * covariance[0].sum()
        return float(sizes[0] - slope * sizes.sum()), float(variance)

    def select_steps(self, prior_sd: Floats) -> _StepFit:
        """Select steps by forward selection, relocating the earlier steps after each new one.

        A short peak may pay for two steps and not for one, so selection looks one step ahead.
        """

        def add_best_step(days: list[int]) -> list[int]:
            gain = self.fit_steps(days, prior_sd).candidate_z ** 2 * self.is_supported
            return [*days, int(gain.argmax())] if gain.max() > _LOOKAHEAD_PENALTY else days

        days: list[int] = []
        best = self.fit_steps(days, prior_sd)
        for _ in range(_MAX_STEP_COUNT):
            if len(days) > len(best.days) + 1 or (extended := add_best_step(days)) == days:
                break
            days = extended
            for _ in extended:
                days = add_best_step(days[1:])
            if (fit := self.fit_steps(sorted(days), prior_sd)).objective > best.objective:
                best = fit
        return best


def detect_level_shifts(
    cluster: Ints,
    day: Ints,
    log_value: Floats,
    month_by_day: Ints,
    covariates: tuple[tuple[Floats, float], ...] = (),
) -> LevelShifts:
    """Detect shifts in `log_value`, from observations sorted by `cluster` and `day`.

    `day` indexes `month_by_day`, which holds the month of the year (0 to 11) of each day of the
    log. `covariates` pairs each column with the prior standard deviation of its coefficient.
    """
    day_count, month = len(month_by_day), month_by_day[day]
    if len(day) < 2 * _MIN_OBSERVATIONS:
        return LevelShifts([], np.zeros(day_count))
    # The effect of a month that occurs only once could not be told from a pair of steps.
    months = np.flatnonzero(np.bincount(month_by_day) >= _MIN_MONTH_DAYS)
    columns = [column for column, _ in covariates] + [1.0 * (month == each) for each in months]
    regression = _StepRegression(cluster, day, log_value, columns, day_count)
    priors = [
        np.array([sd for _, sd in covariates] + [month_sd] * len(months))
        for month_sd in (_MONTH_PRIOR_SDS if len(months) else _MONTH_PRIOR_SDS[:1])
    ]
    fit, prior_sd = max(
        ((regression.select_steps(each), each) for each in priors),
        key=lambda candidate: candidate[0].objective,
    )
    if not fit.days:
        return LevelShifts([], np.zeros(day_count))
    shifts = _drop_reversed_steps(fit)
    # A promotion that has only just ended leaves little evidence of its end.
    reversal_z = -np.sign(fit.sizes[-1]) * fit.candidate_z[fit.days[-1] :]
    if reversal_z.max() > np.sqrt(_REVERSAL_PENALTY):
        refit = regression.fit_steps([*fit.days, fit.days[-1] + int(reversal_z.argmax())], prior_sd)
        if len(fewer_shifts := _drop_reversed_steps(refit)) < len(shifts):
            fit, shifts = refit, fewer_shifts
    shifts = _drop_drift_steps(_subtract_annual_peaks(regression, shifts, prior_sd, day_count))
    lasting = [
        LevelShift(int(day[day >= start].min()), size)
        for start, size in shifts
        if abs(size) >= _MIN_SIZE and _MIN_DAYS <= start <= min(day_count - _MIN_DAYS, day.max())
    ]
    return LevelShifts(lasting, np.cumsum(summed(np.array(fit.days), fit.sizes, day_count)))


def _estimate_variance(day: Ints, residual: Floats, cluster_count: int) -> float:
    """Estimate the noise variance, raised if consecutive blocks differ by more than it explains.

    Real order values wander from month to month, and a shift must stand out against that. The
    median ignores the few differences that span a shift.
    """
    variance = max(float(residual @ residual) / max(len(day) - cluster_count, 1), _MIN_VARIANCE)
    estimates = [variance]
    for block_days in _BLOCK_DAYS:
        block = (day.max() - day) // block_days
        count = np.bincount(block)
        mean, count = divide(summed(block, residual), count)[count > 0], count[count > 0]
        squares = np.diff(mean) ** 2 / (1 / count[1:] + 1 / count[:-1]) / _MEDIAN_CHI_SQUARE
        if len(squares) < _MIN_BLOCK_DIFFERENCES:
            continue
        # The median counts only if its lower limit, one standard error down, shows overdispersion.
        if np.quantile(squares, 0.5 - 0.5 / np.sqrt(len(squares))) > _OVERDISPERSION * variance:
            estimates.append(float(np.median(squares)))
    return max(estimates)


def _drop_reversed_steps(fit: _StepFit) -> list[LevelShift]:
    """Drop each run of steps that returns to its starting level within a year, shortest first.

    A short peak that ends at a new level becomes one shift, by the net size, on the day it ends.
    """
    is_lasting = np.ones(len(fit.days), bool)
    spans = combinations(range(len(fit.days)), 2)
    for first, last in sorted(spans, key=lambda span: fit.days[span[1]] - fit.days[span[0]]):
        if not is_lasting[[first, last]].all() or fit.days[last] - fit.days[first] >= 365:
            continue
        contrast = np.zeros(len(fit.days))
        contrast[first : last + 1] = is_lasting[first : last + 1]
        standard_error = np.sqrt(contrast @ fit.covariance @ contrast)
        if abs(contrast @ fit.sizes) < max(np.sqrt(_STEP_PENALTY) * standard_error, _MIN_SIZE):
            is_lasting[first : last + 1] = False
    shifts: list[LevelShift] = []
    for index in np.flatnonzero(is_lasting):
        day, size = fit.days[index], float(fit.sizes[index])
        if shifts and shifts[-1].size * size < 0 and day - shifts[-1].day <= _MAX_PEAK_DAYS:
            size += shifts.pop().size
        shifts.append(LevelShift(day, size))
    return shifts


def _drop_drift_steps(shifts: list[LevelShift]) -> list[LevelShift]:
    """Drop frequent steps, which approximate a drifting level, unless they are unusually large."""
    days, sizes = np.array([each.day for each in shifts]), np.abs([each.size for each in shifts])
    if not np.any(days[_MAX_ANNUAL_SHIFTS:] - days[:-_MAX_ANNUAL_SHIFTS] < 365):
        return shifts
    return [each for each in shifts if abs(each.size) > 1.5 * np.median(sizes)]


def _subtract_annual_peaks(
    regression: _StepRegression, shifts: list[LevelShift], prior_sd: Floats, day_count: int
) -> list[LevelShift]:
    """Remove from each shift the part that the same dates show in an adjacent year.

    A seasonal peak that either end of the log cuts off has one step only, so it is not reversed.
    """
    days, adjusted = [shift.day for shift in shifts], []
    for day, size in shifts:
        # The shorter side of the step is compared with its dates a year nearer to the log's middle.
        direction, side = (-1, [day, day_count]) if 2 * day > day_count else (1, [0, day])
        side_days = side[1] - side[0]
        best_z, peak_share = _PEAK_Z, 0.0
        for lag in _ANNUAL_LAGS:
            start, stop = np.clip(np.add(side, direction * lag), 0, day_count - 1).tolist()
            if side_days >= lag or stop - start < min(side_days / 2, 2 * _MIN_DAYS):
                continue
            peak, variance = regression.fit_window(days, start, stop, prior_sd)
            share, z = -direction * peak / size, abs(peak) / np.sqrt(variance)
            if share > 1 / 3 and z > best_z:
                best_z, peak_share = z, share
        # What remains must itself be a third of the step, and three standard errors.
        if not peak_share or (peak_share < 2 / 3 and best_z * (1 / peak_share - 1) > 3):
            adjusted.append(LevelShift(day, size * (1 - peak_share)))
    return adjusted
