"""The order model against simulated shops, whose future orders are known."""

from typing import NamedTuple

import numpy as np
import pytest

from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.estimators.forecast import order_counts, order_prices
from valuekm.estimators.forecast.order_history import extract_orders
from valuekm.estimators.forecast.orders import forecast_orders

MONTH, HORIZON = Period("month"), 6
START = 18_993  # 1 January 2022
CUTOFF = START + 730  # 1 January 2024, the first day to forecast
END = int(MONTH.boundary(CUTOFF, HORIZON))
#: The first order, and one per 45 days for a year's 500 · log(1 + 364 / 500) active days.
FIRST_YEAR_ORDERS = 1 + 500 * np.log(1 + 364 / 500) / 45


class Shop(NamedTuple):
    """One row per order, with the attributes that scenarios depend on."""

    customer: np.ndarray
    day: np.ndarray
    amount: np.ndarray
    is_first: np.ndarray
    join_day: np.ndarray
    month: np.ndarray

    def to_rows(self, amount=None):
        amount = self.amount if amount is None else amount
        return Rows(int(self.customer.max()) + 1, self.customer, self.day, amount)


def simulate_shop(customer_count=3000, seed=0, december_rate=1, start=START):
    """Simulate Pareto/NBD customers who join until `CUTOFF`, with a mean order of 50."""
    rng = np.random.default_rng(seed)
    join_day = rng.integers(start, CUTOFF, customer_count)
    lifetime = np.minimum(500 * rng.pareto(1, customer_count), END - join_day)
    rate = rng.gamma(1.5, december_rate / 1.5 / 45, customer_count)
    customer = np.repeat(np.arange(customer_count), rng.poisson(rate * lifetime))
    day = join_day[customer] + np.ceil(rng.random(len(customer)) * lifetime[customer]).astype(int)
    is_kept = (MONTH.elapsed(START, day) % 12 == 11) | (rng.random(len(day)) < 1 / december_rate)
    customer = np.append(np.arange(customer_count), customer[is_kept])
    day = np.append(join_day, day[is_kept])
    amount = 50 * rng.lognormal(-0.125, 0.5, customer_count)[customer]
    amount *= rng.gamma(4, 1 / 4, len(day))
    is_first, month = np.arange(len(day)) < customer_count, MONTH.elapsed(START, day) % 12 + 1
    return Shop(customer, day, amount, is_first, join_day[customer], month)


def fit_forecast(rows, group=None):
    group = np.zeros(rows.customers, int) if group is None else group
    rows = rows.take(rows.day < CUTOFF)
    rows = rows.take(np.lexsort((rows.day, rows.who)))
    return forecast_orders(rows, group, group.max() + 1, CUTOFF - 1, MONTH, HORIZON, 12)


def sum_future(rows):
    """Return each customer's actual value within the horizon."""
    return rows.added(rows.value * (rows.day >= CUTOFF) * (rows.day < END))


def add_refunds(rows, is_refunded, share, lags):
    """Refund `share` of the flagged rows, in equal parts after each of `lags` days."""
    refunded = rows.take(is_refunded)
    customer = np.concatenate([rows.who, *[refunded.who] * len(lags)])
    day = np.concatenate([rows.day, *(refunded.day + lag for lag in lags)])
    value = np.concatenate([rows.value, *[-refunded.value * share / len(lags)] * len(lags)])
    return Rows(rows.customers, customer, day, value)


def assert_matches_future(rows, tolerance=0.07):
    forecast = fit_forecast(rows)
    assert forecast.coming.mean[0, -1] == pytest.approx(sum_future(rows).sum(), rel=tolerance)
    assert forecast.expected.sum() == pytest.approx(forecast.coming.mean[0, -1])
    assert forecast.converged
    return forecast


@pytest.fixture(scope="module")
def shop():
    return simulate_shop()


@pytest.mark.parametrize(
    ("days", "values", "expected_losses", "expected_retained"),
    [
        ([0, 5], [50, -50], [], 0),
        ([0, 200], [50, -20], [], 0.6),
        ([0, 5, 9, 20], [50, -10, -10, -10], [], 0.4),
        ([0, 5], [50, -55], [], -0.1),
        ([0, 3, 3], [-70, 50, -10], [], 0.8),
        ([0, 30, 60], [10, -10, -10], [10, 10], 1),
        ([0, 60, 120], [500, -10, -10], [10, 10], 1),
        ([0, 30, 30], [10, 5, -45], [40], 1),
    ],
    ids=[
        "full refund",
        "late partial refund",
        "refund in parts",
        "refund with a fee",
        "refund before the first order",
        "losses beyond the payments",
        "losses beyond the refund window",
        "a day's rows are netted",
    ],
)
def test_negative_days_are_classified_as_by_hand(days, values, expected_losses, expected_retained):
    orders = extract_orders(Rows(1, np.zeros(len(days), int), np.array(days), np.array(values)))
    assert orders.amount[orders.is_loss].tolist() == expected_losses
    assert orders.retained_share[0] == pytest.approx(expected_retained)


def test_monthly_losses_offset_monthly_gains():
    # (200 − 100) customers · 10 an order · 6 months.
    customer, month = np.divmod(np.arange(300 * 24), 24)
    value = np.where((customer >= 200) & (month > 0), -10.0, 10.0)
    forecast = fit_forecast(
        Rows(300, customer, MONTH.boundary(START, month) + customer % 28, value)
    )
    assert forecast.coming.mean[0, -1] == pytest.approx(6000, rel=0.04)
    assert forecast.coming.stake[0, -1] == pytest.approx(18_000, rel=0.04)
    assert forecast.expected[[0, -1]] == pytest.approx([60, -60], rel=0.06)


@pytest.mark.parametrize(
    ("first_amount", "loss_period"),
    [(10, 3), (500, 3), (100, 1)],
    ids=["a third lose", "after a large first order", "all lose"],
)
def test_persistent_losses_are_forecast(shop, first_amount, loss_period):
    losing_amount = np.where(shop.is_first, first_amount, -0.5 * shop.amount)
    rows = shop.to_rows(np.where(shop.customer % loss_period == 0, losing_amount, shop.amount))
    forecast = assert_matches_future(rows)
    assert forecast.expected[::loss_period].sum() < 0
    assert np.all(forecast.coming.stake >= np.abs(forecast.coming.mean))
    assert min(forecast.noise.min(), forecast.age_noise.min(), forecast.by_age.stake.min()) >= 0


@pytest.mark.parametrize("mean_margin", [-4, 5, 9])
def test_margins_of_mixed_sign_are_forecast(shop, mean_margin):
    margin = np.random.default_rng(1).normal(mean_margin, 10, len(shop.day))
    forecast = assert_matches_future(shop.to_rows(np.where(shop.is_first, 10, margin)), 0.12)
    expected_value = 10 + mean_margin * (FIRST_YEAR_ORDERS - 1)
    assert forecast.by_age.mean.sum() == pytest.approx(expected_value, rel=0.12)


@pytest.mark.parametrize(("share", "lags"), [(1, [0]), (1, [9]), (0.5, [30]), (0.9, [3, 8, 20])])
def test_refunds_reduce_value_and_are_no_losses(shop, share, lags):
    is_refunded = np.random.default_rng(1).random(len(shop.day)) < 0.2
    forecast = assert_matches_future(add_refunds(shop.to_rows(), is_refunded, share, lags))
    assert forecast.coming.stake == pytest.approx(forecast.coming.mean, rel=0.01)


def test_refunds_of_one_time_buyers_do_not_recur(shop):
    is_only_order = np.bincount(shop.customer)[shop.customer] == 1
    forecast = assert_matches_future(add_refunds(shop.to_rows(), is_only_order, 1, [10]))
    assert forecast.expected.min() >= 0


def test_refunds_are_told_from_losses_in_one_log(shop):
    is_losing = shop.customer % 3 == 0
    rows = shop.to_rows(shop.amount * np.where(is_losing & ~shop.is_first, -0.5, 1))
    is_refunded = ~is_losing & (np.random.default_rng(1).random(len(shop.day)) < 0.2)
    assert_matches_future(add_refunds(rows, is_refunded, 1, [7]), 0.1)


@pytest.mark.parametrize("start", [START, START + 365], ids=["two years", "one year"])
@pytest.mark.parametrize(("factor", "days_ago"), [(1.3, 31), (0.7, 31), (1.3, 17), (1.3, 200)])
def test_a_price_change_holds_once(start, factor, days_ago):
    shop = simulate_shop(start=start)
    rows = shop.to_rows(shop.amount * np.where(shop.day >= CUTOFF - days_ago, factor, 1))
    forecast = assert_matches_future(rows, 0.08)
    assert forecast.price_change_day == pytest.approx(CUTOFF - days_ago, abs=4)
    assert forecast.by_age.mean.sum() == pytest.approx(50 * factor * FIRST_YEAR_ORDERS, rel=0.1)


def test_a_price_rise_is_separated_from_a_december_peak(shop):
    factor = np.where(shop.month == 12, 1.4, 1) * np.where(shop.day >= CUTOFF - 31, 1.3, 1)
    assert assert_matches_future(shop.to_rows(shop.amount * factor), 0.1).price_change_day


def test_a_price_rise_in_one_group_leaves_the_other_unchanged(shop):
    is_raised = (shop.day >= CUTOFF - 60) & (shop.customer % 2 == 0)
    rows, group = shop.to_rows(shop.amount * np.where(is_raised, 1.5, 1)), np.arange(3000) % 2
    expected_totals = np.bincount(group, sum_future(rows))
    assert fit_forecast(rows, group).coming.mean[:, -1] == pytest.approx(expected_totals, rel=0.1)


@pytest.mark.parametrize(
    "compute_factor",
    [
        lambda shop: np.where(shop.month == 12, 1.4, 1),
        lambda shop: np.exp(0.25 * np.cos(2 * np.pi * (shop.day - START) / 365)),
        lambda shop: np.where((shop.day >= CUTOFF - 40) & (shop.day < CUTOFF - 10), 0.7, 1),
        lambda shop: np.where(shop.is_first, 0.1, 1),
    ],
    ids=["December", "smooth season", "finished promotion", "cheap first orders"],
)
def test_transient_effects_are_no_price_change(shop, compute_factor):
    forecast = assert_matches_future(shop.to_rows(shop.amount * compute_factor(shop)), 0.1)
    assert forecast.price_change_day is None


@pytest.mark.parametrize(("december_rate", "factor"), [(2, 1.4), (1, 2)])
def test_a_first_december_with_more_or_far_larger_orders_is_no_price_change(december_rate, factor):
    shop = simulate_shop(december_rate=december_rate, start=START + 365)
    rows = shop.to_rows(shop.amount * np.where(shop.month == 12, factor, 1))
    assert fit_forecast(rows).price_change_day is None


def test_noise_in_small_shops_is_no_price_change():
    forecasts = [fit_forecast(simulate_shop(100, seed).to_rows()) for seed in range(20)]
    assert all(each.price_change_day is None and each.converged for each in forecasts)


@pytest.mark.parametrize("factor", [1.5, 0.6])
@pytest.mark.parametrize("has_trial", [False, True])
def test_a_new_customer_pays_what_recent_cohorts_pay(shop, factor, has_trial):
    amount = shop.amount * np.where(shop.join_day >= CUTOFF - 365, factor, 1)
    forecast = assert_matches_future(shop.to_rows(np.where(shop.is_first & has_trial, 1, amount)))
    expected_value = 50 * factor * (FIRST_YEAR_ORDERS - has_trial) + has_trial
    assert forecast.by_age.mean.sum() == pytest.approx(expected_value, rel=0.08)
    assert forecast.price_change_day == pytest.approx(CUTOFF - 365, abs=20)


@pytest.mark.parametrize("december_rate", [1, 3])
def test_purchase_probabilities_are_calibrated(december_rate):
    rows = simulate_shop(6000, december_rate=december_rate).to_rows()
    forecast, has_bought = fit_forecast(rows), sum_future(rows) > 0
    probability = forecast.purchase_probability
    assert forecast.has_season == (december_rate > 1)
    assert np.all((probability >= 0) & (probability <= forecast.active))
    for quartile in np.array_split(np.argsort(probability), 4):
        assert probability[quartile].mean() == pytest.approx(has_bought[quartile].mean(), abs=0.04)


@pytest.mark.parametrize("scale", [1e-7, 1e9])
def test_row_order_numbering_and_currency_change_nothing(shop, scale, monkeypatch):
    monkeypatch.setattr(order_counts, "_MAX_SAMPLE_SIZE", 1000)
    monkeypatch.setattr(order_prices, "_MAX_SAMPLE_SIZE", 10_000)
    rng, group = np.random.default_rng(1), np.arange(3000) % 3
    factor = np.where(shop.day >= CUTOFF - 60, 1.4, 1) * np.where(shop.join_day > START + 365, 2, 1)
    factor[(shop.customer % 5 == 0) & ~shop.is_first] = -0.5
    rows = shop.to_rows(shop.amount * factor)
    rows = add_refunds(rows, (rng.random(len(factor)) < 0.1) & (factor > 0), 1, [0, 5])
    numbering, shuffled = rng.permutation(3000), rows.take(rng.permutation(len(rows.who)))
    shuffled = Rows(3000, numbering[shuffled.who], shuffled.day, shuffled.value * scale)
    expected, actual = fit_forecast(rows, group), fit_forecast(shuffled, group[numbering.argsort()])
    assert actual.price_change_day == expected.price_change_day is not None
    assert actual.expected[numbering] / scale == pytest.approx(expected.expected, rel=1e-6)
    assert actual.by_age.mean / scale == pytest.approx(expected.by_age.mean, rel=1e-6)
    assert actual.noise / scale**2 == pytest.approx(expected.noise, rel=1e-6)


@pytest.mark.parametrize("group_count", [2, 12, 200])
def test_the_optimizer_converges_with_groups(shop, group_count):
    assert fit_forecast(shop.to_rows(), np.arange(3000) % group_count).converged
