"""The hazard with which subscriptions end, or lapsed customers return, step by step.

The hazard is a sum of shifted beta-geometric components (Fader and Hardie 2007), one for each
billing term that the log shows: at the k-th renewal of a term, a share a / (a + b + k − 1) leaves.
Gamma-Poisson factors then let steps, groups and calendar months differ as far as the data show.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.estimators.forecast.exposure import STRATUM_COUNT, Exposure
from valuekm.estimators.forecast.fitting import posterior_mode

#: The terms, in months, that are tried besides renewal at every step.
TERM_MONTHS = (3, 6, 12, 24, 36, 48, 60)
#: A term is added if the events at its renewals exceed their expectation by this z-score and ratio.
_MIN_TERM_SCORE, _MIN_TERM_RATIO = 3.5, 1.2
#: The prior mean of log b, and the prior standard deviations of log(a / b) and log b. A large b
#: is a constant hazard, which stands until the data show that it falls.
_PRIOR_LOG_B, _PRIOR_SD = 5.0, (3.0, 3.0)
#: A ratio of observed to expected events is not shrunk once its z-score is well beyond this.
_OUTLIER_SCORE = 3.0
#: A shock exceeds the median of this many calendar steps around it by this share.
_SHOCK_WINDOW, _MIN_SHOCK = 5, 0.5
_MAX_PROBABILITY = 0.999


class Hazards(NamedTuple):
    #: Shape (strata, groups, width): the cumulative hazard within each step, from 1.
    by_step: Floats
    #: Shape (width,): the factor on the hazard of each coming step, from 1.
    calendar: Floats
    #: Shape (groups,): the effective number of events.
    event_counts: Floats
    #: The terms, in steps, that have a component.
    terms: tuple[int, ...]
    converged: bool


class _PooledFit(NamedTuple):
    #: Shape (width,): the share that is lost in each step, from 1.
    probability: Floats
    terms: tuple[int, ...]
    converged: bool


def _tabulate(exposure: Exposure, label: Ints, count: int, width: int) -> tuple[Floats, Floats]:
    """Return the effective numbers at risk and lost, shape (count, width)."""
    scale, (risk, lost) = exposure.compute_step_scale(width), exposure.tabulate(label, count, width)
    return risk * scale, lost * scale


def fit_hazards(
    exposure: Exposure, group_count: int, width: int, year: int, terms: Sequence[int] = TERM_MONTHS
) -> Hazards:
    """Fit the hazards of spells in each stratum and group.

    `width` exceeds the oldest step that is needed, and `year` is the number of steps in a year.
    `terms` are the candidates, if steps are months.
    """
    candidates, oldest = terms if year == 12 else (), int(exposure.finished.max(initial=0))
    pooled = _fit_pooled(exposure, width, candidates)
    kept_share = _find_shocks(*_tabulate_by_lag(exposure, pooled.probability), year)
    if (kept_share < 1).any():
        lag = (exposure.finished - exposure.final_step).clip(0)
        exposure = exposure._replace(counted_loss=kept_share.take(lag))
        pooled = _fit_pooled(exposure, width, candidates)
    calendar = _fit_calendar(*_tabulate_by_lag(exposure, pooled.probability), width, year)

    tables = _tabulate(exposure, exposure.label, STRATUM_COUNT * group_count, width)
    risk, lost = (table.reshape(-1, group_count, width) for table in tables)
    band = _assign_bands(width, oldest, pooled.terms)
    probability = np.broadcast_to(pooled.probability, risk.shape)
    if group_count > 1:
        probability = _adjust(probability, risk, lost, (0, 2))
        probability = _adjust(probability, risk, lost, (0,), band)
    probability = _adjust(probability, risk, lost, (1,), band)
    event_counts = lost.sum(axis=(0, 2))
    return Hazards(-np.log1p(-probability), calendar, event_counts, pooled.terms, pooled.converged)


def _fit_pooled(exposure: Exposure, width: int, candidates: Sequence[int]) -> _PooledFit:
    """Fit the components to all spells together, with factors for bands and for single steps."""
    (risk,), (lost,) = _tabulate(exposure, 0 * exposure.label, 1, width)
    fit = _fit_components(risk, lost, candidates)
    band = _assign_bands(width, int(exposure.finished.max(initial=0)), fit.terms)
    probability = _adjust(fit.probability, risk, lost, (), band)
    return fit._replace(probability=_adjust(probability, risk, lost, ()))


def _adjust(
    probability: Floats, risk: Floats, lost: Floats, axes: tuple[int, ...], band: Ints | None = None
) -> Floats:
    """Multiply by shrunken ratios of observed to expected loss, pooled over `axes` and `band`."""
    observed, expected = (each.sum(axis=axes, keepdims=True) for each in (lost, risk * probability))
    if band is None:
        factors = _shrink_ratios(observed, expected)
    else:
        in_band = np.eye(band.max() + 1)[band]
        factors = _shrink_ratios(observed @ in_band, expected @ in_band)[..., band]
    return np.asarray((probability * factors).clip(max=_MAX_PROBABILITY))


def _fit_components(risk: Floats, lost: Floats, candidates: Sequence[int]) -> _PooledFit:
    """Fit a component for every step, and add terms among `candidates` by forward selection."""
    steps, observed = np.arange(len(risk)), np.flatnonzero(risk > 1e-9)
    if len(observed) > 2:  # trials end in step 1, which has its own factor and must bend no other
        observed = observed[1:]
    outcomes = np.append(lost[observed], (risk - lost)[observed])
    terms, centre = [1], [np.log((lost.sum() + 0.5) / (risk.sum() + 1)), _PRIOR_LOG_B]

    def compute_hazard(parameters: Floats, step: Ints) -> Floats:
        hazard = np.zeros(len(step))
        for term, (log_ratio, log_b) in zip(terms, parameters.reshape(-1, 2), strict=True):
            odds = np.exp(log_ratio + log_b) / (np.exp(log_b) + (step // term - 1).clip(0))
            hazard += np.log1p(odds) * (step % term == 0)
        return hazard

    def compute_log_likelihood(parameters: Floats) -> Floats:
        hazard = compute_hazard(parameters, observed)
        return np.append(np.log(-np.expm1(-hazard)), -hazard)

    while True:
        prior_sd = np.tile(_PRIOR_SD, len(terms))
        mode = posterior_mode(compute_log_likelihood, outcomes, np.array(centre), prior_sd)
        probability = -np.expm1(-compute_hazard(mode.parameters, steps))
        scores = {}
        for term in set(candidates) - set(terms):
            events, expected = lost[::term].sum(), (risk * probability)[::term].sum()
            if events > _MIN_TERM_RATIO * expected:
                scores[term] = (events - expected) / np.sqrt(expected + 1)
        term = max(sorted(scores), key=scores.__getitem__, default=0)
        if scores.get(term, 0) < _MIN_TERM_SCORE:
            return _PooledFit(probability, tuple(terms), mode.converged)
        terms.append(term)
        centre += [np.log(lost[::term].sum() / risk[::term].sum()), _PRIOR_LOG_B]


def _assign_bands(width: int, oldest: int, terms: Sequence[int]) -> Ints:
    """Put steps 1, 2, 3-4, 5-8 and so on in bands, the last running for ever.

    The renewals of each longer term are a band of their own.
    """
    steps = np.arange(width)
    band = np.ceil(np.log2(steps.clip(1, max(oldest * 2 // 3, 2)))).astype(int)
    for term in sorted(terms)[1:]:
        band[term::term] = band.max() + 1
    return np.asarray(band)


def _shrink_ratios(observed: Floats, expected: Floats) -> Floats:
    """Return observed / expected as gamma-Poisson posterior means, with a moment prior variance.

    A single ratio that is far beyond chance is kept, however alike the others are.
    """
    excess = ((observed - expected) ** 2 - 2 * expected).sum()  # twice, so chance seldom passes
    variance = max(float(excess), 0) / ((expected**2).sum() or 1)
    chance = divide(_OUTLIER_SCORE**2 * (expected + 1), (observed - expected) ** 2, 1.0)
    trust = np.maximum(variance * expected / (1 + variance * expected), 1 - chance**2)
    return np.asarray(1 + trust * (divide(observed, expected, 1.0) - 1))


def _tabulate_by_lag(exposure: Exposure, probability: Floats) -> tuple[Floats, Floats]:
    """Return the observed and expected loss by calendar step, counted back from the latest."""
    size = int(exposure.finished.max(initial=0)) + 1
    risk, lost = _tabulate(exposure, exposure.finished, size, size)
    lag = np.subtract.outer(np.arange(size), np.arange(size)).clip(0).ravel()
    return summed(lag, lost.ravel()), summed(lag, (risk * probability[:size]).ravel())


def _find_shocks(observed: Floats, expected: Floats, year: int) -> Floats:
    """Return the share of each calendar step's loss that is not due to a one-off peak."""
    ratio = (observed + 1) / (expected + 1)  # a step with next to no renewals says nothing
    window = min(_SHOCK_WINDOW, len(ratio))
    medians = np.median(sliding_window_view(ratio, window), axis=1)
    usual = expected * medians.take(np.arange(len(ratio)) - window // 2, mode="clip")
    excess = observed - usual
    is_peak = excess > np.maximum(_OUTLIER_SCORE * np.sqrt(usual + 1), _MIN_SHOCK * usual)
    # A peak is seasonal if other years have at least a third of its relative excess at that time.
    season = np.arange(len(observed)) % year
    other_excess, other_usual = (summed(season, each)[season] - each for each in (excess, usual))
    is_seasonal = 3 * divide(other_excess, other_usual) > divide(excess, usual)
    return np.where(is_peak & ~is_seasonal, divide(usual, observed), 1)


def _fit_calendar(observed: Floats, expected: Floats, width: int, year: int) -> Floats:
    """Return a factor for each coming step: its time of year, and the last half year's level."""
    lags = np.arange(len(observed))
    calendar: Floats = np.ones(width)
    if len(lags) > year + 1:
        season = _shrink_ratios(*(summed(-lags % year, each) for each in (observed, expected)))
        expected, calendar = expected * season[-lags % year], season[np.arange(width) % year]
    levels = _shrink_ratios(*(summed(2 * lags // year, each) for each in (observed, expected)))
    return np.asarray(calendar * levels[0])
