"""The seasonal step, on shops whose curves are known. benchmarks/seasons has the long runs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import valuekm as vk
from benchmarks.seasons import daily_shops, shops

COLUMNS = {"customer": "customer", "date": "date", "value": "amount"}
CURVES = (vk.value_kaplan_meier, vk.revenue_retention, vk.customer_value)


def panel_of(log, as_of, **options):
    return vk.Panel.from_transactions(log, **COLUMNS, as_of=as_of, **options)


def steady_log(dates, price, joining=20):
    """Customers join on every date and never leave. All pay the date's price."""
    rows = [
        (joining * first + who, day, price(day))
        for first in range(len(dates))
        for who in range(joining)
        for day in dates[first:]
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS.values())).astype({"amount": float})


def doubling_in(month):
    months = pd.date_range("2023-01-01", "2024-12-01", freq="MS")
    return steady_log(months, lambda day: 200 if day.month == month else 100)


@pytest.fixture(scope="module")
def december():
    return panel_of(doubling_in(12), "2024-12-31")


def test_a_december_peak_leaves_the_curves_true(december):
    # At 18 months one cohort in 12 pays double, and one pays half of its start.
    assert vk.value_kaplan_meier(december).at(18)["estimate"][0] == pytest.approx(12.5 / 12, 0.01)
    assert vk.revenue_retention(december).at(18)["estimate"][0] == pytest.approx(1, 0.01)
    assert vk.customer_value(december).area(18)["estimate"][0] == pytest.approx(1950, 0.01)


def test_the_published_formula_compounds_the_peak_and_says_so(december):
    curves = vk.value_kaplan_meier(december, method="ratio")
    assert curves.at(18)["estimate"][0] == pytest.approx(3.56, abs=0.005)
    assert "The ratio method compounds that" in str(curves)


def test_the_regression_steps_interval_allows_for_the_season_that_it_ignores(december):
    point = vk.revenue_retention(december, method="regression").at(18).iloc[0]
    assert point["lower"] < 1 < 1.5 < point["estimate"]


@pytest.mark.parametrize(
    ("period", "dates", "busy"),
    [
        ("day", pd.date_range("2024-01-07", periods=70), lambda day: day.day_of_week == 5),
        ("day", pd.date_range("2024-01-07", periods=140), lambda day: day.day_of_week == 5),
        ("quarter", pd.date_range("2021-01-01", periods=16, freq="QS"), lambda d: d.month == 10),
    ],
)
def test_the_step_serves_other_periods(period, dates, busy):
    log = steady_log(dates, lambda day: 200 if busy(day) else 100, joining=5)
    as_of = dates[-1] + (pd.offsets.QuarterEnd() if period == "quarter" else pd.Timedelta(0))
    curve = vk.revenue_retention(panel_of(log, as_of, period=period)).to_frame()
    assert_allclose(curve["estimate"][: 3 * len(dates) // 4], 1, rtol=0.03)


def test_a_result_says_what_season_it_found_and_shows_it(december):
    curves = pickle.loads(pickle.dumps(vk.revenue_retention(december)))
    assert "value was 2.00 times the usual in the month around 202" in str(curves)
    frame = curves.season.to_frame()
    assert_allclose(frame["effect"], np.where(frame["date"].dt.month == 12, 2, 1), rtol=0.01)
    assert frame["date"][frame["observed"]].max() == pd.Timestamp("2024-12-16")
    assert "how busy each month was" in curves.season.chart().to_json()


def test_a_calm_log_and_one_huge_order_are_no_season():
    log, as_of = shops.simulate(shops.WORLDS["plain"], 4000, 0)
    log.loc[log.index[-1], "amount"] = 1e6
    for function in CURVES:
        curves = function(panel_of(log, as_of))
        assert curves.season is None
        assert "season" not in " ".join(curves.audit["item"])


def test_where_nobody_is_censored_the_step_gives_the_plain_mean_and_its_error():
    log, as_of = shops.simulate(shops.WORLDS["december"], 3000, 0)
    first = log.groupby("customer")["date"].transform("min")
    panel = panel_of(log[first < "2024-05-01"], as_of)
    values = panel.to_frame().pivot(index="customer", columns="period", values="value")
    values = values.dropna(axis=1).to_numpy()
    for function, z in (
        (vk.customer_value, values),
        (vk.value_kaplan_meier, values / values[:, :1]),
    ):
        curves = function(panel)
        assert curves.season is not None
        found = curves.to_frame()[: z.shape[1]]
        assert_allclose(found["estimate"], z.mean(axis=0))
        assert_allclose(found["std_error"], z.std(axis=0) / np.sqrt(len(z)), atol=1e-12)


@pytest.mark.parametrize(
    ("source", "name"),
    [(shops, "december"), (shops, "one year"), (daily_shops, "weekly"), (daily_shops, "ski shop")],
)
def test_noisy_shops_with_seasons_are_estimated_without_much_bias(source, name):
    world = source.WORLDS[name]
    truth = source.truth(world, 100_000)["revenue_retention"]
    time, period = 3 * len(truth) // 4, getattr(world, "period", "month")
    logs = (source.simulate(world, 8000, seed) for seed in range(8))
    points = pd.concat(
        vk.revenue_retention(panel_of(*log, period=period, closed=True)).at(time) for log in logs
    )
    assert points["estimate"].mean() == pytest.approx(truth[time], rel=0.1)
    assert ((points["lower"] < truth[time]) & (truth[time] < points["upper"])).sum() >= 7


def test_groups_with_opposite_seasons_each_get_their_own():
    north, south = doubling_in(12).assign(half="north"), doubling_in(6).assign(half="south")
    log = pd.concat([north, south.assign(customer=south["customer"] + 10_000)])
    curves = vk.revenue_retention(panel_of(log, "2024-12-31", keep="half"), by="half")
    assert_allclose(curves.at(18)["estimate"], 1, rtol=0.02)
    assert "2 groups have a different season" in str(curves.season)


def test_a_channel_launched_later_borrows_the_season_and_does_not_differ():
    old = doubling_in(12).assign(channel="old")
    new = old[old["customer"] >= 240].assign(channel="new", customer=lambda f: -f["customer"])
    panel = panel_of(pd.concat([old, new]), "2024-12-31", keep="channel")
    curves = vk.revenue_retention(panel, by="channel")
    assert_allclose(curves.at(9)["estimate"], 1, rtol=0.01)
    assert curves.compare().decision == {"new": "unclear"}


def test_one_customer_with_a_tiny_start_is_not_carried_into_later_months():
    log = doubling_in(None)
    whale = log["customer"] == 400  # followed to month 3
    log.loc[log.index[whale][0], "amount"] = 0.01
    curve = vk.value_kaplan_meier(panel_of(log, "2024-12-31")).to_frame()
    assert curve["observed"][6] == 1
    assert curve["estimate"][6] < 1.25  # the regression step gives 1 + 9,999 / 480
    assert curve["estimate"][3] > 20  # what was observed counts as it is


def test_where_cohorts_churn_differently_the_limits_widen_and_the_error_stays_greenwoods():
    rng = np.random.default_rng(0)
    joined = rng.integers(24, size=20_000)
    rate = 0.03 * np.exp(0.06 * (joined - 12))
    life = np.floor(rng.exponential(1 / rate)).clip(max=99).astype(int) + 1
    start = np.datetime64("2023-01") + joined
    plans = {"id": np.arange(len(life)), "from": start.astype("M8[s]")}
    plans["to"] = (start + life).astype("M8[s]")
    panel = vk.Panel.from_subscriptions(
        plans, customer="id", start="from", end="to", as_of="2024-12-31"
    )
    point = vk.value_kaplan_meier(panel).at(18).iloc[0]
    last = 23 - joined
    classical = vk.kaplan_meier(time=np.minimum(life, last), event=life <= last).at(18).iloc[0]
    columns = ["estimate", "std_error"]
    assert_allclose(point[columns].astype(float), classical[columns].astype(float))
    assert point["lower"] < (life > 18).mean() < classical["lower"]


def seasonal_test(customers=6000):
    """Assigned from July to December, when all pay double. The treated pay a tenth more."""
    rng, months = np.random.default_rng(0), pd.date_range("2024-06-01", "2024-12-01", freq="MS")
    roster = pd.DataFrame({"customer": range(customers), "arm": np.arange(customers) % 2})
    roster["assigned"] = months[1 + np.arange(customers) // 2 % 6]
    log = roster.assign(size=rng.lognormal(0, 0.2, customers)).merge(
        pd.Series(months, name="date"), how="cross"
    )
    treated = (log["arm"] == 1) & (log["date"] >= log["assigned"])
    log["amount"] = 100 * log["size"] * (1 + (log["date"].dt.month == 12)) * (1 + treated / 10)
    panel = panel_of(log, "2024-12-31", roster=roster, origin="assigned", baseline=1)
    # Over 3 months, half of the entry months meet December once.
    return panel, 10 * 3.5 * np.exp(0.02)


def test_an_experiment_that_ends_on_a_peak_gets_the_size_of_its_effect_right():
    panel, effect = seasonal_test()
    result = vk.experiment(panel, arm="arm", control=0, horizon=3, final=True)
    assert result.areas[1].difference == pytest.approx(effect, rel=0.04)
    assert result.areas[1].control_estimate == pytest.approx(10 * effect, rel=0.04)
    assert result.decision == {1: "better"}


def test_so_does_uplift():
    panel, effect = seasonal_test()
    fit = vk.uplift(panel, arm="arm", control=0, features="baseline", horizon=3)
    worth = fit.summary().set_index("policy")["estimate"]
    assert worth["treat none"] == pytest.approx(10 * effect, rel=0.03)
