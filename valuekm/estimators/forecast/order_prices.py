"""Price changes in an order log: for all customers from a date, or for cohorts from a date."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.estimators.forecast.level_shifts import LevelShift, detect_level_shifts
from valuekm.estimators.forecast.order_history import OrderHistory

#: Changes are detected on a sample of about this many observations at most.
_MAX_SAMPLE_SIZE = 200_000
#: Prior standard deviations of effects on log order value: of being a first order, of the log of
#: the order's sequence number, and of a year of gradual drift.
_FIRST_ORDER_SD, _SEQUENCE_SD, _DRIFT_SD = 10.0, 0.05, 0.03
#: A shift is a demand peak if orders per day rise with it by this factor, over up to these days.
_PEAK_RATIO, _PEAK_WINDOW_DAYS = 1.15, 91
#: A rise by more than this factor is a peak until it has lasted that many days.
_MAX_PRICE_RATIO = 1.7
#: The smallest difference in log order value that separates cohorts.
_MIN_COHORT_SHIFT = 0.08


class Restatement(NamedTuple):
    #: The orders at the latest prices. Losses keep their amounts.
    orders: OrderHistory
    #: The first day of the latest prices, or None if prices never changed.
    price_change_day: int | None
    #: The log of the factor by which promotions and peaks still affect each day's order values.
    transient_log_level: Floats


def restate_at_current_prices(orders: OrderHistory, group: Ints, month_by_day: Ints) -> Restatement:
    """Detect lasting price changes, and convert earlier orders to the latest prices.

    Prices are compared within customers, so a change in the mix of customers is no price change.
    `orders.day` indexes `month_by_day`.
    """
    order_count = orders.count_orders()
    # A hash of the order dates samples the same customers however they are numbered.
    day_hash = np.random.default_rng(0).integers(2**32, size=len(month_by_day), dtype=np.uint32)
    customer_hash = np.add.reduceat(day_hash[orders.day], orders.first_index, dtype=np.uint32)
    is_sampled = order_count > 1
    if (pool_size := order_count @ is_sampled) > _MAX_SAMPLE_SIZE:
        threshold = np.quantile(customer_hash[is_sampled], _MAX_SAMPLE_SIZE / pool_size)
        is_sampled &= customer_hash <= threshold
    index = np.flatnonzero(np.repeat(is_sampled, order_count) & ~orders.is_loss)
    customer, day = orders.customer[index], orders.day[index]
    sequence, log_amount = index - orders.first_index[customer], np.log(orders.amount[index])
    cluster = (np.cumsum(is_sampled) - 1)[customer]
    covariates = (
        (1.0 * (sequence == 0), _FIRST_ORDER_SD),
        (np.log1p(sequence), _SEQUENCE_SD),
        (day / 365, _DRIFT_SD),
    )
    shifts, log_level = detect_level_shifts(cluster, day, log_amount, month_by_day, covariates)
    is_repeat, days = sequence > 0, np.arange(len(month_by_day))
    shifts = _drop_demand_peaks(shifts, np.bincount(day[is_repeat], minlength=len(days)))
    if not shifts:
        return Restatement(orders, None, log_level)

    log_index = np.sum([size * (days < shift_day) for shift_day, size in shifts], axis=0)
    pass_through = _estimate_pass_through(
        cluster[is_repeat],
        group[customer[is_repeat]],
        -log_index[day[is_repeat]],
        log_amount[is_repeat],
        int(group.max()) + 1,
    )
    factor = np.exp(np.outer(pass_through, log_index))[group[orders.customer], orders.day]
    factor[orders.is_loss] = 1
    restated = orders._replace(amount=orders.amount * factor)
    return Restatement(restated, shifts[-1].day, log_level + log_index)


def detect_cohort_change(restatement: Restatement, group: Ints, month_by_day: Ints) -> int | None:
    """Return the day from which new customers' orders have had their current size, if it changed.

    Cohorts are compared on their first orders, so that growth with tenure is no change. If those
    vary much less than second orders, as trials at a fixed price do, second orders are used.
    """
    orders = restatement.orders
    second_index = orders.first_index[orders.count_orders() > 1] + 1
    second_index = second_index[~orders.is_loss[second_index]]
    first_log, second_log = (
        np.log(orders.amount[index]) - restatement.transient_log_level[orders.day[index]]
        for index in (orders.first_index, second_index)
    )
    first_index, log_amount = orders.first_index, first_log
    if len(second_index) and np.log(orders.amount[first_index]).var() < second_log.var() / 4:
        first_index, log_amount = second_index - 1, second_log
    cluster, day = group[orders.customer[first_index]], orders.day[first_index]
    index = np.argsort(cluster * len(month_by_day) + day)
    shifts = detect_level_shifts(cluster[index], day[index], log_amount[index], month_by_day)
    return max((day for day, size in shifts.lasting if abs(size) > _MIN_COHORT_SHIFT), default=None)


def _drop_demand_peaks(shifts: list[LevelShift], daily_count: Ints) -> list[LevelShift]:
    """Drop the shifts that came with a surge in repeat orders, and later ones that undo them.

    Higher prices do not raise demand, and a sale or a season does. A recent rise that is too large
    for a price change is a peak too. Both rules apply only where no other year covers the date.
    """
    price_changes, peak_size = [], 0.0
    for day, size in shifts:
        width = min(_PEAK_WINDOW_DAYS, len(daily_count) - day, day // 2) // 7 * 7
        windows = daily_count[day - 2 * width : day + width].reshape(3, width)
        # Per day with orders, since a window may miss a monthly billing day.
        earlier, before, after = windows.sum(axis=1) / np.count_nonzero(windows, axis=1).clip(1)
        expected = before * max(before / (earlier or 1), 1)
        margin = _PEAK_RATIO + 3 / np.sqrt(windows[1].sum() + 1)  # two Poisson standard errors
        is_spike = size > np.log(_MAX_PRICE_RATIO) and len(daily_count) - day < _PEAK_WINDOW_DAYS
        if len(daily_count) - 365 <= day < 365 and (is_spike or after > expected * margin > 0):
            peak_size += size
        elif peak_size * size < 0:
            peak_size = 0.0
        else:
            price_changes.append(LevelShift(day, size))
    return price_changes


def _estimate_pass_through(
    cluster: Ints, group: Ints, log_price: Floats, log_amount: Floats, group_count: int
) -> Floats:
    """Estimate each group's within-customer slope of `log_amount` on `log_price`, relative to all.

    Slopes are shrunk towards 1 by their estimated variance among groups (DerSimonian-Laird).
    """
    cluster_size = np.bincount(cluster)
    price, amount = (
        each - divide(summed(cluster, each), cluster_size)[cluster]
        for each in (log_price, log_amount)
    )
    squares = summed(group, price**2, group_count)
    if np.count_nonzero(squares > 1e-9) < 2:
        return np.ones(group_count)
    residual = amount - price * (price @ amount) / squares.sum()
    noise = residual @ residual / max(len(price) - np.count_nonzero(cluster_size), 1) + 1e-12
    score = summed(group, price * residual, group_count)
    excess = divide(score**2, squares).sum() - noise * (np.count_nonzero(squares > 1e-9) - 1)
    variance = max(excess, 0) / (squares.sum() - squares @ squares / squares.sum())
    return np.asarray(1 + variance * score / (variance * squares + noise))
