"""Forecast a log, act on its backtests, and take limits from how those fared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.estimators.forecast.backtests import (
    Backtest,
    Model,
    Verdict,
    find_first_days,
    judge_backtests,
    run_backtests,
    select_backtests,
)
from valuekm.estimators.forecast.fitting import Outlook, Path, with_total
from valuekm.estimators.forecast.orders import forecast_orders
from valuekm.estimators.forecast.subscriptions import AssumedRenewals, forecast_subscriptions
from valuekm.estimators.forecast.trials import Trials, add_trials

#: Standard deviations, as shares of the stake: of the model's error before any backtest, and of
#: the effect of a month of the year that the log has not seen.
_MODEL_ERROR, _UNSEEN_MONTH = 0.08, 0.2
#: The model's error before any backtest counts as this many backtests.
_PRIOR_TESTS = 2


class Band(NamedTuple):
    estimate: Floats
    lower: Floats
    upper: Floats


class BacktestTotals(NamedTuple):
    as_of: int
    #: A fraction, where a backtest in months is not a whole number of longer periods.
    periods: float
    forecast: float
    actual: float
    #: For orders: how many customers were expected to buy, and how many did.
    expected_buyers: float
    actual_buyers: float


class Projection(NamedTuple):
    #: (groups, horizon): the value of today's customers in each period after `as_of`.
    coming: Band
    #: (groups,): the same added up.
    total: Band
    #: (horizon + 1,): all groups together, in each period and then in total.
    overall: Band
    #: Each customer's value over the horizon, those on trial last. It adds up to the totals.
    expected: Floats
    #: Each customer's chance of still being one; for one on trial, of converting.
    active: Floats
    #: (groups, ages): one new customer's value in each period of their own clock, with no season.
    #: Limits may be added up over ages.
    by_age: Band
    #: The oldest first. They are of the model before any correction.
    backtests: tuple[BacktestTotals, ...]
    method: str
    converged: bool
    verdict: Verdict
    #: The corrected total over the model's own.
    correction_factor: float
    #: Shape (groups,): the share of each total that may be lost at renewals not yet seen.
    downside_share: Floats
    #: See `Outlook`.
    price_change_day: int | None
    #: For orders, how many customers are expected to buy within the horizon; otherwise NaN.
    expected_buyers: float


def project(
    rows: Rows,
    group: Ints,
    as_of: int,
    period: Period,
    horizon: int,
    ages: int,
    level: float,
    *,
    trials: Trials | None = None,
    assumed: AssumedRenewals | None = None,
) -> Projection:
    """Forecast orders, or the paid segments of a timeline, for 1 to `longest_horizon` periods.

    `group` has each customer's group, followed by that of each running trial.
    """
    key = rows.who.astype(np.int64) << 32 | rows.day - rows.day.min()
    if (key[1:] < key[:-1]).any():
        rows = rows.take(np.argsort(key, kind="stable"))
    del key
    group_count = int(group.max()) + 1
    group, trial_group = np.split(group.astype(np.intp), [rows.customers])
    # Quarters and years are sums of months, so that a total does not depend on the period.
    unit, parts = (Period("month"), period.length) if period.in_months else (period, 1)
    count, age_count = horizon * parts, max(ages, horizon) * parts
    model: Model = forecast_orders
    if rows.end is None:
        today = forecast_orders(rows, group, group_count, as_of, unit, count, age_count)
    else:
        rows = rows._replace(value=rows.value / parts) if parts > 1 else rows
        model = forecast_subscriptions
        today = forecast_subscriptions(
            rows, group, group_count, as_of, unit, count, age_count, assumed
        )
    history = (as_of + 1 - int(find_first_days(rows).min())) / unit.days
    backtests = list(run_backtests(model, rows, group, group_count, as_of, unit, count))
    totals = tuple(_total_backtest(test, parts) for test in backtests)
    backtests = select_backtests(backtests, today, unit)
    verdict = judge_backtests(backtests, today, unit, history, orders=rows.end is None)
    model_total = today.coming.mean[:, -1].sum()
    today = _correct(today, verdict, group, is_signed=rows.end is None)
    correction_factor = today.coming.mean[:, -1].sum() / model_total if model_total else 1.0
    if trials is not None and trial_group.size:
        today = add_trials(today, trials, trial_group, as_of, unit)

    tail = (1 + level) / 2
    error = _estimate_model_error(backtests, group_count, history, unit, tail)
    lead = np.append(np.arange(1, count + 1), count)
    longest = max((test.periods for test in backtests), default=1)
    allowance = _MODEL_ERROR**2 * (lead / longest - 1).clip(0) / 2 + _unseen(history, count, unit)
    mean, stake, downside, noise = _with_overall(today)
    variance = noise + stake**2 * (error[:, [0] * count + [1]] + allowance)
    lower, upper = _limits(Path(mean, stake, downside), variance, tail, is_signed=rows.end is None)
    ceiling = np.broadcast_to(today.ceiling, group_count)
    upper = np.minimum(upper, np.outer(np.append(ceiling, ceiling.sum()), [*[1] * count, count]))
    mean, lower, upper = _merge_periods(Band(mean, lower, np.maximum(upper, mean)), parts)

    beyond = _MODEL_ERROR**2 * (np.arange(age_count) / history - 1).clip(0)
    relative = error[:-1, 1:] + today.unsure[:, None] + beyond + _unseen(history, 0, unit)
    variance = today.age_noise + today.by_age.stake**2 * relative
    age_lower, age_upper = _limits(today.by_age, variance, tail, is_signed=rows.end is None)
    age_upper = np.minimum(age_upper, np.maximum(today.age_ceiling, today.by_age.mean))
    by_age = today.by_age.mean, age_lower, age_upper
    numerator, denominator = sum((test.tilt_sums for test in backtests), np.zeros(2))
    tilt = np.clip(numerator / denominator, 0, 0.5) if denominator > 0 else 0
    return Projection(
        Band(mean[:-1, :-1], lower[:-1, :-1], upper[:-1, :-1]),
        Band(mean[:-1, -1], lower[:-1, -1], upper[:-1, -1]),
        Band(mean[-1], lower[-1], upper[-1]),
        today.expected + tilt * today.tilt,
        today.active,
        Band(*(each.reshape(group_count, -1, parts).sum(axis=2)[:, :ages] for each in by_age)),
        totals,
        today.method,
        today.converged,
        verdict,
        float(correction_factor),
        divide(downside[:-1, -1], mean[:-1, -1]),
        today.price_change_day,
        np.nan if today.purchase_probability is None else float(today.purchase_probability.sum()),
    )


def _total_backtest(test: Backtest, parts: int) -> BacktestTotals:
    forecast, actual = (float(table[:, -1].sum()) for table in (test.fit.coming.mean, test.actual))
    periods = test.periods / parts if test.periods % parts else test.periods // parts
    return BacktestTotals(test.as_of, periods, forecast, actual, *test.buyers)


def _correct(fit: Outlook, verdict: Verdict, group: Ints, *, is_signed: bool) -> Outlook:
    """Apply the `verdict` to each period and age, within what the data allow."""

    def shift(path: Path) -> Floats:
        mean = path.mean + verdict.correction * path.stake
        if not is_signed:  # a subscription's stake grows with the lead, beyond what was tested
            limit = min(verdict.limit, 1) * path.mean
            mean = mean.clip(path.mean - limit, path.mean + limit)
        return mean

    mean = with_total(np.minimum(shift(fit.coming)[:, :-1], np.reshape(fit.ceiling, (-1, 1))))
    size = np.abs(fit.expected)
    change = divide(mean[:, -1] - fit.coming.mean[:, -1], summed(group, size, len(mean)))
    return fit._replace(
        coming=fit.coming._replace(mean=mean),
        expected=fit.expected + size * change[group],
        tilt=fit.tilt * (1 + change[group]).clip(0),
        by_age=fit.by_age._replace(mean=shift(fit.by_age)),
    )


def _estimate_model_error(
    backtests: Sequence[Backtest], group_count: int, history: float, unit: Period, tail: float
) -> Floats:
    """Return the squared relative error in a period and in the total, shape (groups + 1, 2)."""
    misses, weights = [], []
    for test in backtests:
        unseen = _unseen(test.history, test.periods, unit)
        misses.append(_miss(test.fit, test.actual, unseen))
        # A backtest with less of the log to learn from says less about the forecast with all of it.
        doubts = _MODEL_ERROR**2 + np.array([_unseen(history, test.periods, unit)[-1], unseen[-1]])
        weights.append(test.history / history * min(doubts[0] / doubts[1], 1))
    shown = np.tensordot(weights, np.reshape(misses, (-1, group_count + 1, 2)), 1)
    total_weight = sum(weights) + _PRIOR_TESTS
    overall = (shown[-1] + _PRIOR_TESTS * _MODEL_ERROR**2) / total_weight
    # The t quantile allows for how few the backtests are.
    inflation = float(stdtrit(_PRIOR_TESTS + len(backtests), tail) / ndtri(tail)) ** 2
    return np.asarray(
        np.maximum(overall, (shown + _PRIOR_TESTS * overall) / total_weight) * inflation
    )


def _with_overall(fit: Outlook) -> list[Floats]:
    """The mean, stake, downside and sampling variance, with a last row for all groups together."""
    mean, stake, downside = np.broadcast_arrays(*fit.coming)
    noise = fit.noise + fit.unsure[:, None] * stake**2
    return [np.vstack([each, each.sum(axis=0)]) for each in (mean, stake, downside, noise)]


def _miss(fit: Outlook, actual: Floats, unseen: Floats) -> Floats:
    """By group, the squared relative error beyond what was allowed, in periods and in total."""
    mean, stake, downside, noise = _with_overall(fit)
    actual = np.vstack([actual, actual.sum(axis=0)])
    actual += (mean - actual).clip(0, downside)
    # Measured against the mean of the two, twice too high and twice too low are equally wrong.
    miss = (actual - mean) * divide(2 * np.abs(mean), np.abs(mean) + np.abs(actual))
    squares = divide(miss**2 - noise - unseen * stake**2, stake**2 + noise)
    return np.column_stack([squares[:, :-1].mean(axis=1), squares[:, -1]]).clip(0, 4)


def _unseen(history: float, horizon: int, period: Period) -> Floats:
    """The variance from times of year that the log lacks: for each period, and then the total.

    If months' effects are independent, the mean of u unseen ones differs from that of s seen ones
    with variance σ² (1/u + 1/s). With no horizon, it is for a whole year.
    """
    months = period.days * 12 / 365.25
    seen = history * months
    start = np.append(np.arange(horizon) * months, 0)
    length = np.append(np.full(horizon, months), horizon * months or 12)
    unseen = (12 - seen - start).clip(0, length)
    variance = _UNSEEN_MONTH**2 * (1 / unseen.clip(1) + 1 / max(seen, 1))
    return np.asarray(variance * (unseen / length) ** 2)


def _limits(path: Path, variance: Floats, tail: float, *, is_signed: bool) -> tuple[Floats, Floats]:
    """Return quantiles of a gamma distribution, with the downside added to the lower margin.

    They are never negative, unless the forecast `is_signed` and includes losses.
    """
    mean = path.mean
    gross = np.maximum(np.abs(mean), path.stake) if is_signed else mean
    shape = divide(gross**2, variance, 1e12).clip(0.05, 1e12)
    lower, upper = (gross * gammaincinv(shape, p) / shape for p in (1 - tail, tail))
    lower_margin = np.minimum(np.hypot((gross - lower).clip(0), path.downside), gross)
    upper_margin = np.maximum(upper - gross, ndtri(tail) * np.sqrt(variance.clip(0)))
    return mean - lower_margin, mean + upper_margin


def _merge_periods(band: Band, parts: int) -> Band:
    """Add up each run of `parts` periods, keeping the total as the last column.

    Margins add up less than fully, by a factor between none for one period and the total's own.
    """
    if parts == 1:
        return band
    exponent = np.log(parts) / np.log(band.estimate.shape[1] - 1)

    def merge(table: Floats, *, is_margin: bool) -> Floats:
        merged = table[:, :-1].reshape(len(table), -1, parts).sum(axis=2)
        if is_margin:
            merged *= (
                divide(table[:, -1:], merged.sum(axis=1, keepdims=True)).clip(0, 1) ** exponent
            )
        return np.column_stack([merged, table[:, -1]])

    mean = merge(band.estimate, is_margin=False)
    below, above = band.estimate - band.lower, band.upper - band.estimate
    return Band(mean, mean - merge(below, is_margin=True), mean + merge(above, is_margin=True))
