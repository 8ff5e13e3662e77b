import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import gammaln

from valuekm.core.periods import Period
from valuekm.core.rows import Rows
from valuekm.estimators.forecast.backtests import longest_horizon
from valuekm.estimators.forecast.pareto import NODES, Pareto
from valuekm.estimators.forecast.projection import project

MONTH, YEAR = Period("month"), Period("year")
START = 18_993  # 1 January 2022


def after(months):
    return int(MONTH.boundary(START, months))


def forecast(rows, months, horizon=6, group=None, period=MONTH, ages=13):
    group = np.zeros(rows.customers, int) if group is None else group
    return project(rows, group, after(months) - 1, period, horizon, ages, 0.95)


def until(rows, months):
    seen = rows.day < after(months)
    ids, who = np.unique(rows.who[seen], return_inverse=True)
    end = None if rows.end is None else rows.end[seen]
    return Rows(len(ids), who, rows.day[seen], rows.value[seen], end)


def shop(customers=4000, seed=0, life=400, basket=30, december=1, joining=540):
    """Three years of a shop whose customers order every 60 days, on average, until they leave."""
    rng = np.random.default_rng(seed)
    born = rng.integers(joining, size=customers)
    stay = np.minimum(rng.pareto(1, customers) * life, 1095 - born)
    who = np.repeat(
        np.arange(customers), rng.poisson(rng.gamma(1, december / 60, customers) * stay)
    )
    day = START + born[who] + np.ceil(rng.random(len(who)) * stay[who]).astype(int)
    kept = (MONTH.elapsed(START, day) % 12 == 11) | (rng.random(len(who)) < 1 / december)
    who, day = np.append(np.arange(customers), who[kept]), np.append(START + born, day[kept])
    size = basket * rng.lognormal(-0.125, 0.5, customers)
    return Rows(customers, who, day, size[who] * rng.gamma(4, 1 / 4, len(who)))


def spent(rows, first, last):
    return rows.value * (rows.day >= after(first)) * (rows.day < after(last))


def invoices(price, churn, customers=3000, returns=0.0):
    """Three years of monthly invoices. `price` and `churn` are functions of tenure."""
    rng = np.random.default_rng(0)
    joined, paying = rng.integers(18, size=customers), np.zeros(customers, bool)
    tenure, parts = np.zeros(customers, int), []
    for month in range(36):
        starts = (joined == month) | ((joined < month) & (rng.random(customers) < returns))
        tenure = np.where(paying, tenure + 1, 0)
        paying = np.where(paying, rng.random(customers) > churn(tenure), starts)
        who = np.flatnonzero(paying)
        parts.append((who, 0 * who + after(month), price(tenure[who]), 0 * who + after(month + 1)))
    return Rows(customers, *map(np.concatenate, zip(*parts, strict=True)))


@pytest.mark.parametrize(
    ("x", "last", "seen"), [(0, 0, 39), (2, 30, 39), (7, 10, 78), (40, 70, 78)]
)
def test_the_likelihood_is_the_pareto_nbds_integral(x, last, seen):
    r, alpha, s, beta = 0.55, 10.0, 0.6, 25.0
    alive = (1 + seen / alpha) ** -(r + x) * (1 + seen / beta) ** -s
    gone = quad(
        lambda t: (1 + t / alpha) ** -(r + x) * s / beta * (1 + t / beta) ** -(s + 1),
        *(last, seen),
        epsabs=0,
    )[0]
    time = last + (seen - last) * NODES
    log, active = Pareto(r, alpha, s, beta).likelihood(x, time, time)
    exact = gammaln(r + x) - gammaln(r) - x * np.log(alpha) + np.log(alive + gone)
    assert log[0] == pytest.approx(exact, abs=2e-3)
    assert active[0] == pytest.approx(alive / (alive + gone), rel=2e-3)


def test_days_active_by_hand():
    # With s = 1 and β = 10, staying from age 10 for 20 days more is worth 20 · log(40 / 20).
    assert Pareto(1, 1, 1, 10).days_active(10, 20) == pytest.approx(20 * np.log(2))


def test_fader_and_hardies_regular_customers_in_year_twelve():
    remaining = [1000, 631, 468, 382, 326, 289, 262, 241]
    end = np.repeat(YEAR.boundary(START, np.arange(1, 9)), [*-np.diff(remaining), 241])
    rows = Rows(1000, np.arange(1000), np.full(1000, START), np.ones(1000), end)
    fit = forecast(rows, 96, horizon=5, period=YEAR)
    assert fit.coming.estimate[0, -1] == pytest.approx(173, abs=3)
    assert 1000 * fit.by_age.estimate[0, 12] == pytest.approx(170, abs=1)
    assert fit.active.sum() == 241


def test_a_shops_total_and_a_new_customers_curve_match_the_truth():
    rows = shop()
    fit = forecast(until(rows, 18), 18)
    assert fit.total.estimate[0] == pytest.approx(spent(rows, 18, 24).sum(), rel=0.08)
    assert fit.total.lower[0] < spent(rows, 18, 24).sum() < fit.total.upper[0]
    assert fit.expected.sum() == pytest.approx(fit.total.estimate[0])
    # A first order, and one in 60 days for 400 · log(1 + 365 / 400) days.
    assert fit.by_age.estimate[0, :12].sum() == pytest.approx(30 * (1 + 259 / 60), rel=0.06)


def test_december_is_forecast_once_it_has_been_seen():
    rows = shop(december=3)
    fit = forecast(until(rows, 20), 20)
    assert fit.coming.estimate[0, 3] == pytest.approx(spent(rows, 23, 24).sum(), rel=0.15)


def test_groups_differ_in_churn_and_spend_and_a_tiny_one_has_wide_limits():
    group = np.arange(4000) % 2
    group[0] = 2
    rows = shop(life=np.where(group, 60, 800), basket=np.where(group, 90, 30))
    fit = forecast(until(rows, 18), 18, group=group)
    actual = np.bincount(group[rows.who], spent(rows, 18, 24))
    assert fit.total.estimate[:2] == pytest.approx(actual[:2], rel=0.12)
    assert fit.total.upper[2] > 2 * fit.total.estimate[2] > 0
    assert np.bincount(group, fit.expected) == pytest.approx(fit.total.estimate)


def test_refunding_a_quarter_of_every_order_takes_a_quarter_off():
    rows = until(shop(1000), 18)
    both = Rows(1000, *np.tile([rows.who, rows.day], 2), np.append(rows.value, -rows.value / 4))
    assert forecast(both, 18).expected == pytest.approx(0.75 * forecast(rows, 18).expected)


def test_a_whale_widens_the_limits():
    rows = until(shop(1000), 18)
    whale = np.bincount(rows.who, rows.day > after(15)).argmax()
    fit = forecast(rows._replace(value=rows.value * np.where(rows.who == whale, 1000, 1)), 18)
    assert fit.total.upper[0] > 1.5 * fit.total.estimate[0]


@pytest.mark.parametrize("kind", ["orders", "subscriptions"])
def test_a_backtest_is_the_forecast_that_would_have_been_made(kind):
    rows = shop(600) if kind == "orders" else invoices(np.sqrt, lambda t: 0.05, 600, 0.02)
    rows = until(rows._replace(value=rows.value + 1), 18)
    test = forecast(rows, 18).backtests[0]
    assert (test.as_of, test.periods) == (after(9) - 1, 6)
    assert test.forecast == pytest.approx(forecast(until(rows, 9), 9).total.estimate[0])
    known = np.isin(rows.who, rows.who[rows.day < after(9)])
    assert test.actual == pytest.approx(spent(rows, 9, 15)[known].sum())


@pytest.mark.parametrize(
    ("price", "churn", "returns"),
    [
        (lambda t: 10 * 1.02**t, lambda t: np.where(t % 12, 0.03, 0.3), 0.03),
        (lambda t: np.where(t < 3, 1.0, 30.0), lambda t: 0.05, 0),
    ],
    ids=["upgrades, returns and renewals", "an introductory price"],
)
def test_subscriptions_match_the_truth(price, churn, returns):
    rows = invoices(price, churn, returns=returns)
    fit = forecast(until(rows, 18), 18, horizon=12)
    actual = [spent(rows, month, month + 1).sum() for month in range(18, 30)]
    assert fit.coming.estimate[0] == pytest.approx(actual, rel=0.07)
    assert fit.expected.sum() == pytest.approx(fit.total.estimate[0])


def test_yearly_and_monthly_plans_keep_their_own_renewals():
    group = np.arange(12_000) % 2
    rows = invoices(
        lambda t: 1.0 + 0 * t, lambda t: np.where(group, 0.3 * (t % 12 == 0), 0.05), 12_000
    )
    monthly, yearly = forecast(until(rows, 18), 18, group=group).by_age.estimate
    assert monthly[11:] == pytest.approx([0.95**11, 0.95**12], abs=0.04)
    assert yearly[11:] == pytest.approx([1, 0.7], abs=0.04)


def test_subscribers_who_never_left_may_yet():
    fit = forecast(until(invoices(lambda t: 1.0 + 0 * t, lambda t: 0, 200), 18), 18)
    assert fit.total.lower[0] < fit.total.estimate[0] == pytest.approx(1200, rel=0.01)


def test_yearly_contracts_that_have_yet_to_renew_have_wide_limits():
    rows = invoices(lambda t: 1.0 + 0 * t, lambda t: 0.3 * (t % 12 == 0))
    fit = forecast(until(rows, 10), 10, horizon=12)
    known = np.isin(rows.who, rows.who[rows.day < after(10)])
    assert fit.total.lower[0] < spent(rows, 10, 22)[known].sum() < 0.9 * fit.total.estimate[0]
    assert fit.by_age.lower[0, 12] < 0.7


def test_the_longest_horizon_is_twice_the_log_or_nothing():
    rows = until(shop(), 6)
    assert longest_horizon(rows, after(6) - 1, MONTH) == 12
    assert longest_horizon(rows, after(6) - 1, YEAR) == 0
    assert longest_horizon(until(shop(8), 18), after(18) - 1, MONTH) == 0
    once = Rows(500, np.arange(500), START + np.arange(500), np.ones(500))
    assert longest_horizon(once, after(18) - 1, MONTH) == 0


@pytest.mark.parametrize("period", ["day", "2 weeks", "quarter", "year"])
@pytest.mark.parametrize("subscribed", [False, True])
def test_any_period_with_a_group_for_each_customer_gives_ordered_limits(period, subscribed):
    rows = until(shop(40), 24)
    rows = rows._replace(end=rows.day + 50 if subscribed else None)
    fit = forecast(rows, 24, horizon=3, group=np.arange(40), period=Period.parse(period))
    for estimate, lower, upper in (fit.coming, fit.total, fit.overall, fit.by_age):
        assert np.all((lower >= 0) & (lower <= estimate) & (estimate <= upper) & (upper < np.inf))
