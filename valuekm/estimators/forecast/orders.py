"""Forecast an order log: Pareto/NBD for the number of orders, credibility for their value."""

import numpy as np

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.estimators.forecast.fitting import Outlook, Path, with_total
from valuekm.estimators.forecast.order_counts import CustomerPosterior, OrderCountModel
from valuekm.estimators.forecast.order_history import OrderHistory, extract_orders
from valuekm.estimators.forecast.order_prices import detect_cohort_change, restate_at_current_prices
from valuekm.estimators.forecast.seasons import daily_effects, has_annual_season
from valuekm.estimators.forecast.spend import Spend, Strata, fit_spend


def forecast_orders(
    rows: Rows, group: Ints, groups: int, as_of: int, period: Period, horizon: int, ages: int
) -> Outlook:
    """Forecast `horizon` periods after `as_of`, from `rows` sorted by customer and day."""

    def sum_by_group(values: Floats) -> Floats:
        return summed(group, values, groups)

    orders = extract_orders(rows)
    start = int(orders.day.min())
    orders, today = orders._replace(day=orders.day - start), as_of - start
    month_by_day = np.arange(start, as_of + 1).astype("M8[D]").astype("M8[M]").astype(int) % 12
    restatement = restate_at_current_prices(orders, group, month_by_day)
    orders, price_day = restatement.orders, restatement.price_change_day
    boundaries = period.boundary(as_of + 1, np.arange(horizon + 1)) - as_of - 1
    rate_effect, size_effect = daily_effects(
        orders.customer,
        orders.day,
        orders.amount,
        start,
        as_of,
        as_of + int(boundaries[-1]),
        period,
    )
    calendar_effect = rate_effect * size_effect

    model = OrderCountModel(orders, group, groups, today, rate_effect)
    posterior, repeat_count = model.compute_posterior(), orders.count_orders() - 1
    cohort_day = detect_cohort_change(restatement, group, month_by_day)
    strata = Strata(group, groups, model.first_day >= (cohort_day or 0))
    spend = fit_spend(orders._replace(amount=orders.amount / size_effect[orders.day]), strata)

    order_rate = posterior.active_probability * posterior.active_rate
    daily_values = order_rate * np.array([spend.gain, spend.loss])
    (gains, losses), weighted_days, active_share = model.predict_totals(
        daily_values, calendar_effect[today + 1 :], boundaries
    )
    expected_gain, expected_loss = daily_values * weighted_days
    gross, expected_gross = with_total(gains + losses), expected_gain + expected_loss

    # Sampling variance has a compound Poisson term, for the number and size of orders, and a
    # quadratic term, for each customer's unknown order rate, mean order value and lifetime.
    second_moment = (1 + 1 / posterior.rate_shape) * (1 + spend.mean_variance)
    relative_variance = second_moment / (posterior.active_probability * active_share).clip(1e-9) - 1
    order_size = divide(sum_by_group(expected_gross * (spend.gain + spend.loss)), gross[:, -1])
    quadratic = divide(sum_by_group(expected_gross**2 * relative_variance), gross[:, -1] ** 2)
    noise = (1 + spend.order_variance) * order_size[:, None] * gross + quadratic[:, None] * gross**2

    age_boundaries = (np.arange(ages + 1) * period.days - 1).clip(0)
    by_age, age_noise = _forecast_new_customer(
        model, posterior, spend, strata, repeat_count, age_boundaries
    )
    change_days = [start + day for day in (price_day, cohort_day) if day is not None]
    suffix = ", and calendar effects from the cohort triangle" if np.ptp(calendar_effect) else ""
    return Outlook(
        coming=Path(with_total(gains - losses), gross),
        noise=noise,
        unsure=2 / (sum_by_group(1.0 * (repeat_count > 0)) + 4),
        expected=expected_gain - expected_loss,
        active=posterior.active_probability,
        tilt=_compute_recency_tilt(orders, expected_gain, group, today),
        by_age=by_age,
        age_noise=age_noise,
        method="Pareto/NBD model of orders and churn, with credibility-weighted order values"
        f"{suffix}.",
        converged=model.converged,
        has_season=has_annual_season(calendar_effect[: today + 1], month_by_day),
        price_change_day=max(change_days, default=None),
        purchase_probability=posterior.purchase_probability,
    )


def _compute_recency_tilt(
    orders: OrderHistory, expected_gain: Floats, group: Ints, today: int
) -> Floats:
    """Reallocate each group's `expected_gain` by recent repeat spending, and return the change."""
    time_constant = min(today / 3, 180) + 1
    weighted = orders.amount * np.exp((np.arange(today + 1) - today) / time_constant)[orders.day]
    weighted[orders.first_index] = weighted[orders.is_loss] = 0
    recent = orders.retained_share.clip(0) * np.add.reduceat(weighted, orders.first_index)
    group_recent, age = summed(group, recent), today - orders.day[orders.first_index]
    reallocated = expected_gain * -np.expm1(-age / time_constant) * (group_recent > 0)[group]
    return np.asarray(
        recent * divide(summed(group, reallocated), group_recent)[group] - reallocated
    )


def _forecast_new_customer(
    model: OrderCountModel,
    posterior: CustomerPosterior,
    spend: Spend,
    strata: Strata,
    repeat_count: Ints,
    age_boundaries: Floats,
) -> tuple[Path, Floats]:
    """Return the value by age of a customer who joins today, and its sampling variance."""

    def sum_current(values: Floats) -> Floats:
        return summed(strata.group, values * strata.is_current, strata.group_count)[:, None]

    # Frequent buyers place more of the orders, so theirs count for more in the mean order.
    gain, loss = (
        strata.estimate_means(posterior.past_rate * each, posterior.past_rate)[:, 1:]
        for each in (spend.gain, spend.loss)
    )
    order_count = model.predict_by_age(model.first_day, age_boundaries)
    later_days = model.first_day[model.first_day >= np.median(model.first_day)]
    cohort_drift = model.predict_by_age(later_days, age_boundaries) - order_count
    first_value = spend.first_mean[:, None] * (np.arange(order_count.shape[1]) == 0)
    past_gross = repeat_count * (spend.gain + spend.loss)
    concentration = divide(sum_current(past_gross**2), sum_current(past_gross) ** 2, 1)
    variance = (gain + loss) ** 2 * (concentration * order_count**2 + cohort_drift**2 / 2)
    customer_count = sum_current(np.ones(len(repeat_count))).clip(1)
    variance += first_value**2 * spend.first_variance / customer_count
    return Path(order_count * (gain - loss) + first_value, order_count * (gain + loss)), variance
