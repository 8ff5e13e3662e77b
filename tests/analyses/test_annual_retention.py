"""One definition of net and gross revenue retention, from every call."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from tests.reporting.conftest import LOG

PERIODS = ["day", "week", "28 days", "month", "quarter", "year"]
SUBSCRIPTIONS = {"customer": "customer", "start": "start", "end": "end", "value": "mrr"}


def make_seasonal_orders():
    """Make three years of orders, with refunds, in which Novembers are three times as large."""
    rng, size = np.random.default_rng(0), 4000
    date = pd.Timestamp("2021-12-01") + pd.to_timedelta(rng.integers(1096, size=size), "D")
    log = pd.DataFrame({"customer": rng.integers(600, size=size), "date": date})
    amount = rng.uniform(-10, 60, size).round(2) * np.where(date.month == 11, 3, 1)
    return log.assign(amount=amount, tier=np.where(log["customer"] % 3, "small", "large"))


def compute_expected(log, as_of):
    """Compute net and gross retention with pandas."""
    stop = pd.Timestamp(as_of) + pd.Timedelta(days=1)
    first, middle = (stop - pd.DateOffset(years=years) for years in (2, 1))
    base, current = (
        (log["amount"] * log["date"].between(*span, "left")).groupby(log["customer"]).sum()
        for span in ((first, middle), (middle, stop))
    )
    base, current = base[base > 1e-9], current[base > 1e-9]
    return current.sum() / base.sum(), current.clip(0, base).sum() / base.sum()


def assert_every_finding_gives(panel, net, gross):
    assert f"net revenue retention is {net:.1%}" in vk.revenue_retention(panel).headline
    headline = vk.revenue_retention(panel, gross=True).headline
    assert f"gross revenue retention is {gross:.1%}" in headline
    assert f"is {net:.1%}, and gross {gross:.1%}" in vk.bridge(panel).explanation


@pytest.mark.parametrize("as_of", ["2024-11-30", "2024-05-17"])
@pytest.mark.parametrize("period", PERIODS)
def test_orders_compare_twelve_months_with_the_twelve_before_at_any_period(period, as_of):
    log = make_seasonal_orders()
    panel = vk.Panel.from_transactions(log, **LOG, origin="-12 months", as_of=as_of, period=period)
    assert_every_finding_gives(panel, *compute_expected(log, as_of))


@pytest.mark.parametrize("period", PERIODS)
def test_subscriptions_compare_mrr_with_that_of_a_year_earlier_at_any_period(period):
    rows = [
        ("a", "2023-03-01", "2025-04-01", 100),
        ("a", "2025-04-01", None, 150),
        ("b", "2024-06-01", "2025-11-29", 100),
        ("c", "2024-12-02", None, 999),
    ]
    table = pd.DataFrame(rows, columns=list(SUBSCRIPTIONS.values()))
    clock = {"origin": "-12 months", "as_of": "2025-11-30", "period": period}
    assert_every_finding_gives(
        vk.Panel.from_subscriptions(table, **SUBSCRIPTIONS, **clock), 0.75, 0.5
    )


def test_the_year_from_an_older_origin_is_dated():
    table = {"customer": ["a", "b"], "start": ["2023-01-01"] * 2, "end": [None, "2024-06-01"]}
    panel = vk.Panel.from_subscriptions(
        table | {"mrr": [30, 10]}, **SUBSCRIPTIONS, origin="2024-01-01", as_of="2025-08-31"
    )
    headline = vk.revenue_retention(panel).headline
    assert "net revenue retention is 75.0%" in headline
    assert "12 months to 2024-12-31" in headline


def test_the_columns_follow_the_definition_and_need_two_whole_years():
    log = make_seasonal_orders()
    frame = vk.bridge(vk.Panel.from_transactions(log, **LOG, as_of="2024-11-30")).to_frame()
    assert frame["nrr"].isna().tolist() == [True] * 23 + [False] * 13
    for row in frame.dropna().itertuples():
        expected = compute_expected(log, row.date + pd.offsets.MonthEnd())
        assert (row.nrr, row.grr) == pytest.approx(expected)


def test_groups_keep_their_annual_figures_through_pooling_and_pickling():
    log = make_seasonal_orders()
    clock = {"origin": "-12 months", "as_of": "2024-11-30"}
    panel = vk.Panel.from_transactions(log, **LOG, **clock, keep="tier")
    curves = pickle.loads(pickle.dumps(vk.revenue_retention(panel, by="tier")))
    expected = [compute_expected(rows, "2024-11-30")[0] for _, rows in log.groupby("tier")]
    assert curves.summary()["annual_retention"].tolist() == pytest.approx(expected)
    assert all(f"{share:.1%}" in curves.headline for share in expected)
    pooled = curves.withheld(1000).summary()["annual_retention"].item()
    assert pooled == pytest.approx(compute_expected(log, "2024-11-30")[0])


@pytest.mark.parametrize("as_of", pd.date_range("2024-01-01", periods=12, freq="ME").date)
def test_headline_retention_and_growth_are_steady_through_a_seasonal_year(as_of):
    index = pd.MultiIndex.from_product(
        [range(30), pd.date_range("2022-01-01", as_of, freq="MS")], names=["customer", "date"]
    )
    log = index.to_frame(index=False)
    log["amount"] = log["date"].dt.month ** 2 * 1.1 ** (log["date"].dt.year - 2022)
    panel = vk.Panel.from_transactions(log, **LOG, origin="-12 months", as_of=as_of)
    assert_every_finding_gives(panel, 1.1, 1)
    assert re.search(r"(up|down) \S+%", vk.bridge(panel).headline)[0] == "up 10.0%"


def test_any_other_figure_names_its_periods_and_is_not_called_net_revenue_retention():
    log = make_seasonal_orders()

    def make_panel(origin, as_of="2024-11-30"):
        return vk.Panel.from_transactions(log, **LOG, origin=origin, as_of=as_of)

    texts = {
        "month 6 with the mean of the 12 months": vk.revenue_retention(make_panel("-6 months")),
        "month 3 with the mean": vk.revenue_retention(make_panel("-12 months")).quoted_at(3),
        "month 12 with the mean of the 6": vk.revenue_retention(
            make_panel("-12 months", "2023-05-31")
        ),
        "3 months to 2024-11-30, the customers of the 3": vk.bridge(make_panel(None), window=3),
    }
    for periods, result in texts.items():
        assert periods in str(result)
        assert "net revenue retention" not in str(result).lower()


def test_every_headline_says_that_no_subscription_has_ended():
    start = pd.Timestamp("2022-01-01") + pd.to_timedelta(3 * np.arange(360), "D")
    table = pd.DataFrame({"customer": range(360), "start": start, "end": None, "mrr": 29.9})
    table["plan"] = ["basic", "pro"] * 180
    for origin in (None, "-12 months"):
        panel = vk.Panel.from_subscriptions(
            table, **SUBSCRIPTIONS, as_of="2024-12-31", origin=origin, keep="plan"
        )
        curves = (vk.revenue_retention, vk.value_kaplan_meier, vk.customer_retention)
        for analysis in (*curves, vk.customer_value, vk.bridge):
            for by in (None, "plan"):
                result = analysis(panel, by=by)
                assert "cancelled rows seem to be missing" in result.headline
                assert "100.0% to 100.0%" not in str(result)
                assert len(result.headline.split()) <= 40
