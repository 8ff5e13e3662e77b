"""Repeat a forecast from earlier dates, and decide what its errors mean for today's."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from valuekm.core.arrays import Bools, Floats, Ints, divide, summed
from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.estimators.forecast.fitting import Outlook, Path, with_total

#: A forecast needs this many customers; in an order log, who have ordered on two days.
_MIN_CUSTOMERS = 10
#: How many backtests are run; half as many on a log with more rows than `_LARGE_ROW_COUNT`.
_BACKTEST_COUNT, _LARGE_ROW_COUNT = 6, 2_000_000
#: An error is beyond chance at this many standard deviations.
_MIN_SCORE = 3
#: A bias is corrected from this share of the stake, and of the outcome, upwards.
_MIN_BIAS = 0.15
#: It must have the same sign in this share of the disjoint stretches between the backtests' dates.
_MIN_AGREEMENT = 0.8
#: A forecast fails if its median error passes this share of the larger of forecast and outcome.
_MAX_ERROR = 1 / 3
#: A backtest knew today's renewals unless its downside is larger by this share of its forecast.
_MAX_EXTRA_DOWNSIDE = 0.01

Model = Callable[[Rows, Ints, int, int, Period, int, int], Outlook]


class Backtest(NamedTuple):
    """The same method, fitted only to rows up to an earlier day, for the customers known then."""

    as_of: int
    #: The periods forecast, and how many of them come before the next backtest's date.
    periods: int
    stretch_periods: int
    #: The periods of the log that it had to learn from.
    history: float
    fit: Outlook
    #: Shape (groups, periods + 1), with the total last.
    actual: Floats
    #: The sums whose ratio is the best weight on `Outlook.tilt`.
    tilt_sums: Floats
    #: For orders, the customers expected to buy, and those who did.
    buyers: tuple[float, float]


class Verdict(NamedTuple):
    #: "far off" means that the only backtests which were so are not comparable with today's fit.
    status: Literal["passed", "corrected", "failed", "far off"]
    #: The share of the stake to add to the forecast.
    correction: float = 0.0
    #: The most by which that may move a period, as a share of it: the backtests' largest error.
    limit: float = np.inf


def longest_horizon(rows: Rows, as_of: int, period: Period) -> int:
    """Twice the log's length; 0 if it has under two periods, or too few customers to learn from."""
    is_paid, first = rows.value > 0, find_first_days(rows)
    customer, day = rows.who[is_paid], rows.day[is_paid]
    informative = customer if rows.end is not None else customer[day > first[customer]]
    if np.count_nonzero(np.bincount(informative)) < _MIN_CUSTOMERS:
        return 0
    length = (as_of + 1 - int(first.min())) / period.days
    return int(np.ceil(2 * length - 0.1)) if length > 1.5 else 0


def find_first_days(rows: Rows) -> Ints:
    first = np.full(rows.customers, np.iinfo(rows.day.dtype).max, rows.day.dtype)
    np.minimum.at(first, rows.who[rows.value > 0], rows.day[rows.value > 0])
    return first


def run_backtests(
    model: Model,
    rows: Rows,
    group: Ints,
    group_count: int,
    as_of: int,
    period: Period,
    horizon: int,
) -> Iterator[Backtest]:
    """Forecast from dates in the second half of the log, the oldest first."""
    first = find_first_days(rows)
    history = (as_of + 1 - int(first.min())) / period.days
    count = _BACKTEST_COUNT if len(rows.who) <= _LARGE_ROW_COUNT else _BACKTEST_COUNT // 2
    max_lag = min(max(int(history / 2 + 0.1), 1), count * horizon)
    lags = np.unique(np.ceil(np.arange(count + 1) * max_lag / count).astype(int))[::-1].tolist()
    for lag, next_lag in pairwise(lags):
        cut, periods = int(period.boundary(as_of + 1, -lag)) - 1, min(lag, horizon)
        is_known = first <= cut
        past = rows.take(rows.day <= cut).only(is_known)
        if not longest_horizon(past, cut, period):
            continue
        fit = model(past, group[is_known], group_count, cut, period, periods, 1)
        del past
        bounds = period.boundary(cut + 1, np.arange(periods + 1)).clip(max=as_of + 1)
        actual, by_customer, buyer_count = _sum_actual(rows, is_known, group, group_count, bounds)
        weight = divide(
            fit.tilt, np.abs(fit.expected) + np.abs(fit.tilt) + np.abs(fit.expected).mean()
        )
        tilt_sums = np.array([weight @ (by_customer[is_known] - fit.expected), weight @ fit.tilt])
        buyers = np.nan if fit.purchase_probability is None else fit.purchase_probability.sum()
        empty = np.empty(0)  # the arrays by customer are not needed again
        fit = fit._replace(expected=empty, active=empty, tilt=empty, purchase_probability=None)
        stretch_periods = min(lag - next_lag, periods)
        yield Backtest(
            cut,
            periods,
            stretch_periods,
            history - lag,
            fit,
            actual,
            tilt_sums,
            (buyers, buyer_count),
        )


def _sum_actual(
    rows: Rows, is_known: Bools, group: Ints, group_count: int, bounds: Ints
) -> tuple[Floats, Floats, int]:
    """Return known customers' value between `bounds` by group and by customer, and their buyers."""
    last = rows.day if rows.end is None else rows.end - 1
    rows = rows.take(is_known[rows.who] & (last >= bounds[0]) & (rows.day < bounds[-1]))
    if rows.end is None:
        enter = bounds.searchsorted(rows.day, "right") - 1
        leave = enter + 1
    else:
        enter, leave = (bounds[:-1].searchsorted(each) for each in (rows.day, rows.end))
    offset, size = group[rows.who] * len(bounds), group_count * len(bounds)
    steps = summed(offset + enter, rows.value, size) - summed(offset + leave, rows.value, size)
    by_period = steps.reshape(group_count, -1).cumsum(axis=1)[:, :-1]
    buyer_count = np.count_nonzero(rows.added(rows.value > 0))
    return with_total(by_period), rows.added(rows.value * (leave - enter)), int(buyer_count)


def select_backtests(
    backtests: Sequence[Backtest], today: Outlook, period: Period
) -> list[Backtest]:
    """Keep of the backtests only what they could have foreseen, as `today`'s fit can.

    One that missed a renewal that has since been seen is dropped. One that meets a price change
    is cut off there.
    """
    truncated, day = [], today.price_change_day
    for test in backtests:
        actual, forecast, _, variance = _sum_errors([test])[0][:, 0]
        is_untested = _measure_downside(test.fit) > _measure_downside(today) + _MAX_EXTRA_DOWNSIDE
        if is_untested and forecast - actual > _MIN_SCORE * np.sqrt(variance):
            continue
        if day is None or day <= test.as_of:
            truncated.append(test)
        elif count := min(int(period.elapsed(test.as_of + 1, day)), test.periods):
            tables = (*np.broadcast_arrays(*test.fit.coming), test.actual)
            mean, stake, downside, actual = (with_total(each[:, :count]) for each in tables)
            spread = np.sqrt(test.fit.noise[:, :-1])
            share = divide(spread[:, :count].sum(axis=1), spread.sum(axis=1))
            noise = np.column_stack([test.fit.noise[:, :count], test.fit.noise[:, -1] * share**2])
            fit = test.fit._replace(coming=Path(mean, stake, downside), noise=noise)
            stretch_periods = min(test.stretch_periods, count)
            truncated.append(
                test._replace(
                    periods=count, stretch_periods=stretch_periods, fit=fit, actual=actual
                )
            )
    return truncated


def judge_backtests(
    backtests: Sequence[Backtest], today: Outlook, period: Period, history: float, *, orders: bool
) -> Verdict:
    """Decide whether to correct or refuse `today`'s forecast, made from `history` periods.

    One shock throws off every backtest that spans it. So each rule also looks at the disjoint
    stretches from each backtest's date to the next.
    """
    year = 365.25 / period.days - 0.1
    # Backtests from before the log had a whole year could not know a season that is known now.
    comparable = [test for test in backtests if test.history >= year * today.has_season]
    if len(comparable) >= 2:
        totals, stretches = _sum_errors(comparable)
        # In a shop's first year, errors show the months that have been, not those to come.
        correction = 0.0 if orders and history < year else _estimate_bias(totals, stretches)
        if _is_far_off(totals, correction) and _is_far_off(stretches, correction):
            return Verdict("failed")
        if correction:
            return Verdict(
                "corrected",
                correction,
                divide(np.abs(totals[0] - totals[1]), np.abs(totals[1]), np.inf).max(),
            )
    is_far_off = bool(backtests) and _is_far_off(_sum_errors(backtests)[0], 0)
    return Verdict("far off" if is_far_off else "passed")


def _measure_downside(fit: Outlook) -> float:
    mean, _, downside = np.broadcast_arrays(*fit.coming)
    return float(downside[:, -1].sum() / (np.abs(mean[:, -1]).sum() or 1))


def _sum_errors(backtests: Sequence[Backtest]) -> tuple[Floats, Floats]:
    """Return the actual value, forecast, stake and chance variance, shape (4, backtests).

    The first array is of the whole horizons, and the second of the disjoint stretches.
    """
    totals, stretches = [], []
    for test in backtests:
        mean, stake, _ = test.fit.coming
        noise = test.fit.noise + test.fit.unsure[:, None] * stake**2
        table = np.array([test.actual, mean, stake, noise]).sum(axis=1)
        totals.append(table[:, -1])
        stretches.append(table[:, : test.stretch_periods].sum(axis=1))
    return np.transpose(totals), np.transpose(stretches)


def _estimate_bias(totals: Floats, stretches: Floats) -> float:
    """Return the error that the backtests share, as a share of the stake; 0 if there is none."""
    actual, forecast, stake, variance = totals
    errors = divide(actual - forecast, stake)
    sign = np.sign(np.median(errors))
    excess = sign * (actual - forecast) - np.maximum(
        _MIN_SCORE * np.sqrt(variance), _MIN_BIAS * np.abs(actual)
    )
    stretch_errors = sign * (stretches[0] - stretches[1])
    others = np.argsort(stretch_errors)[:-1]  # without the worst, which may be a shock
    is_persistent = stretch_errors[others].sum() > max(
        _MIN_SCORE * np.sqrt(stretches[3, others].sum()), _MIN_BIAS / 2 * stretches[2, others].sum()
    )
    is_shared = np.median(excess) > 0 and np.mean(stretch_errors > 0) >= _MIN_AGREEMENT
    # The latest backtest must show it too, or its cause has passed.
    bias = min(np.median(sign * errors), sign * errors[-1])
    return float(sign * bias) if is_shared and is_persistent and bias >= _MIN_BIAS else 0.0


def _is_far_off(summary: Floats, correction: float) -> bool:
    actual, forecast, stake, variance = summary
    forecast = forecast + correction * stake
    allowed = _MAX_ERROR * np.maximum(np.abs(actual), np.abs(forecast))
    is_far = np.abs(actual - forecast) > np.maximum(allowed, _MIN_SCORE * np.sqrt(variance))
    return bool(is_far.mean() > 0.5)
