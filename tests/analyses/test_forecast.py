"""`vk.forecast` as users call it. The models have tests of their own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import valuekm as vk
from tests.reporting.conftest import LOG, shop
from valuekm.results.forecast_text import payback_grid

#: Fader and Hardie (2007), the "Regular" segment: of 1,000, those left after each year.
LEFT = [1000, 631, 468, 382, 326, 289, 262, 241]


@pytest.fixture(scope="module")
def regular():
    years = np.repeat(np.arange(2011, 2018), -np.diff(LEFT))
    plans = {"id": range(1000), "from": ["2010-01-01"] * 1000, "fee": [100] * 1000}
    plans["to"] = [f"{year}-01-01" for year in years] + [None] * 241
    columns = {"customer": "id", "start": "from", "end": "to", "value": "fee"}
    return vk.Panel.from_subscriptions(plans, **columns, period="year", as_of="2017-12-31")


def test_the_twelfth_year_of_a_published_cohort(regular):
    fit = vk.forecast(regular, horizon=5)
    ages = fit.lifetime.to_frame()
    assert ages["forecast"].tolist() == [False] * 8 + [True] * 5
    assert_allclose(ages["estimate"][:8], np.array(LEFT) / 10)
    for year_12 in (10 * ages["estimate"][12], fit.to_frame()["estimate"][4] / 100):
        assert year_12 == pytest.approx(173, abs=6)
    assert fit.to_frame()["date"][0] == pd.Timestamp("2018-01-01")


@pytest.mark.parametrize(
    ("cac", "years", "forecast"), [(50, 1, False), (100, 3, False), (185, 9, True)]
)
def test_payback_is_when_the_margin_has_come_to_the_cost(regular, cac, years, forecast):
    # Half of 100 a year, from those who are left: 50, 81.55, 104.95, ... 179.95 after eight.
    row = vk.forecast(regular, horizon=5, cac=cac, margin=0.5).payback.iloc[0]
    assert (row["estimate"], row["forecast"]) == (years, forecast)
    assert row["lower"] <= years <= row["upper"]


def test_limits_of_payback_that_are_the_same_are_given_once(regular):
    fit = vk.forecast(regular, horizon=5, cac=10)  # the first payment, of 100, repays it
    assert payback_grid(fit).frame["95% interval"].item() == "1 year"


def test_a_cost_that_is_never_repaid_has_no_date(regular):
    fit = vk.forecast(regular, horizon=5, cac=5000)
    assert np.isnan(fit.payback["estimate"][0])
    assert fit.payback["ratio"][0] < 0.1
    assert "over 13 years (forecast)" in repr(fit)


def test_the_tables_add_up_and_have_everyone_seen_by_as_of():
    orders = shop()
    orders.loc[len(orders)] = ["late", pd.Timestamp("2024-12-30"), 20.0, "Spain"]
    panel = vk.Panel.from_transactions(orders, **LOG, keep="country")
    fit = pickle.loads(pickle.dumps(vk.forecast(panel, 3, "country", cac={"Spain": 40})))
    by_country = fit.customers.merge(orders[["customer", "country"]].drop_duplicates())
    assert len(by_country) == 241
    assert_allclose(by_country.groupby("country")["expected"].sum(), fit.total["estimate"])
    assert_allclose(fit.to_frame().groupby("group")["estimate"].sum(), fit.total["estimate"])
    assert fit.payback["group"].tolist() == ["Spain"]


def test_what_a_backtest_says_happened_is_what_pandas_says():
    orders = shop()
    first = orders.groupby("customer")["date"].transform("min")
    tests = vk.forecast(vk.Panel.from_transactions(orders, **LOG), horizon=2).backtest
    assert len(tests) > 1
    for as_of, periods, _, actual, _ in tests.itertuples(index=False):
        later = orders["date"].between(as_of, as_of + pd.offsets.MonthEnd(periods), "right")
        assert actual == pytest.approx(orders["amount"][later & (first <= as_of)].sum())


def test_a_horizon_that_the_history_cannot_support_is_refused_with_the_longest_that_it_can():
    panel = vk.Panel.from_transactions(shop(), **LOG, as_of="2024-04-30")
    with pytest.raises(vk.DataError, match="too little history") as caught:
        vk.forecast(panel, horizon=60)
    (longest,) = caught.value.options["horizon"]
    assert len(vk.forecast(panel, horizon=longest).to_frame()) == longest
    with pytest.raises(vk.DataError, match="too little history"):
        vk.forecast(panel, horizon=longest + 1)


@pytest.mark.parametrize("options", [{"margin": 30}, {"cac": -1}, {"cac": "40"}, {"horizon": 0}])
def test_options_out_of_range_are_refused(regular, options):
    with pytest.raises(vk.DataError, match=next(iter(options))):
        vk.forecast(regular, **{"horizon": 2} | options)


def test_a_forecast_names_the_time_of_year_that_its_log_has_not_seen():
    orders = vk.datasets.ecommerce()  # from 1997-01-01

    def said(as_of, horizon):
        panel = vk.Panel.from_transactions(
            orders, customer="customer", date="date", value="amount", as_of=as_of
        )
        return vk.forecast(panel, horizon=horizon).headline

    assert "no peak or lull from 1997-10-01 to 1997-12-31" in said("1997-09-30", 6)
    assert "no peak or lull from 1997-10-01 to 1997-10-31" in said("1997-09-30", 1)
    assert "peak" not in said("1997-12-31", 6)
