"""The bridge against a plain pandas calculation, and its words against logs made by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import valuekm as vk
from tests.reporting.conftest import LOG, shop

MOVES = ["new", "reactivation", "expansion", "contraction", "churn"]


def in_pandas(wide, window, lag=1, *, recurring=False):
    """From a row per customer and a column per period."""
    before = wide.shift(lag, axis="columns", fill_value=0)
    change, was, now = wide - before, before > 0, wide > 0
    new = now & (now.cumsum(axis="columns").shift(lag, axis="columns", fill_value=0) == 0)
    same = change[was == now]
    current = wide if recurring else wide.T.rolling(window).sum().T
    then = current.shift(window, axis="columns").where(lambda x: x > 0)
    base = then.sum().where(lambda x: x > 0)
    movements = {
        "start": before.sum(),
        "new": change[new].sum(),
        "reactivation": change[now & ~was & ~new].sum(),
        "expansion": same.clip(lower=0).sum(),
        "contraction": same.clip(upper=0).sum(),
        "churn": change[was & ~now].sum(),
        "customers_churned": (was & ~now).sum(),
    }
    return (
        pd.DataFrame(movements)
        .iloc[lag if lag > 1 else 0 :]
        .reindex(wide.columns)
        .assign(
            end=wide.sum(),
            nrr=current[then > 0].sum() / base,
            grr=np.minimum(current.clip(lower=0), then).sum() / base,
            customers_end=now.sum(),
        )
    )


def random_log(seed):
    rng = np.random.default_rng(seed)
    who = np.append(np.arange(12), rng.integers(12, size=60))
    log = pd.DataFrame({"customer": who, "kind": who % 2})
    log["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(280, size=72), "D")
    log["amount"] = np.append(rng.integers(1, 9, 12), rng.integers(-4, 9, 60))
    log.loc[:1, "date"] = pd.Timestamp("2024-01-01")
    return log


@given(
    st.integers(0, 10**6), st.sampled_from([{}, {"align": "calendar"}, {"origin": "2024-05-10"}])
)
def test_orders_with_refunds_and_returns_equal_pandas_on_any_clock(seed, clock):
    log = random_log(seed)
    roster = log[["customer", "kind"]].drop_duplicates()
    panel = vk.Panel.from_transactions(
        log, **LOG, roster=roster, as_of="2024-10-15", closed=True, **clock
    )
    frame = vk.bridge(panel, by="kind", window=3).to_frame()
    for kind, rows in log.groupby("kind"):
        wide = rows.pivot_table("amount", "customer", rows["date"].dt.month, "sum", fill_value=0)
        expected = in_pandas(wide.reindex(columns=range(1, 10), fill_value=0), 3)
        found = frame[frame["group"] == kind]
        assert_allclose(found[expected.columns], expected)
        assert_allclose(found[["start", *MOVES]].sum(axis="columns"), found["end"])
        assert_allclose(found["start"][1:], found["end"][:-1])
        assert found["date"].tolist() == list(pd.date_range("2024-01-01", "2024-09-01", freq="MS"))


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_subscriptions_count_on_each_month_s_last_day(seed, lag):
    log = random_log(seed).query("amount > 0")
    lengths = np.random.default_rng(seed).integers(1, 200, len(log))
    log = log.assign(end=log["date"] + pd.to_timedelta(lengths, "D"))
    columns = {"customer": "customer", "start": "date", "end": "end", "value": "amount"}
    panel = vk.Panel.from_subscriptions(
        log, **columns, as_of="2024-09-30", ends="exclusive", closed=True
    )
    days = pd.date_range("2024-01-01", "2024-09-30", freq="ME")
    worth = {day: log["amount"] * ((log["date"] <= day) & (day < log["end"])) for day in days}
    expected = in_pandas(pd.DataFrame(worth).groupby(log["customer"]).sum(), 2, lag, recurring=True)
    assert_allclose(vk.bridge(panel, window=2, lag=lag).to_frame()[expected.columns], expected)


def plans(cohorts):
    """From (plan, customers, first month, last month), each paying 10 a month."""
    rows = [
        (f"{place}-{i}", f"2025-0{month}-01", 10, plan)
        for place, (plan, count, first, last) in enumerate(cohorts)
        for i in range(count)
        for month in range(first, last + 1)
    ]
    log = pd.DataFrame(rows, columns=["customer", "date", "amount", "plan"])
    return vk.Panel.from_transactions(log, **LOG, keep="plan", as_of="2025-03-31", currency="$")


def test_a_change_of_mix_is_told_from_a_change_of_rate():
    # Pro keeps everyone and basic keeps half, in both months. Basic grows from 1/2 to 3/4.
    panel = plans(
        [
            ("pro", 20, 1, 3),
            ("basic", 10, 1, 1),
            ("basic", 10, 1, 2),
            ("basic", 20, 2, 2),
            ("basic", 30, 2, 3),
        ]
    )
    bridge = vk.bridge(panel, by="plan")
    assert bridge.headline == (
        "In March 2025, revenue came to $500.00, down 37.5% on February 2025. "
        "Most of the fall is from basic (down $300.00)."
    )
    assert "from 75.0% to 62.5%: -12.5 points from the mix of groups, and 0.0" in bridge.explanation


def test_a_rate_that_falls_within_a_group_is_not_put_down_to_mix():
    panel = plans([("pro", 20, 1, 3), ("basic", 10, 1, 3), ("basic", 10, 1, 2)])
    assert_allclose(
        vk.bridge(panel, by="plan").drivers()[["mix", "rate"]], [[0, -0.25], [0, 0]], atol=1e-12
    )


def test_a_selection_has_its_own_bridge_and_pickles_nobody_else_s_rows():
    orders = shop()
    france = vk.Panel.from_transactions(orders, **LOG, keep="country").select({"country": "France"})
    stored = pickle.dumps(france)
    assert b"CUST-00001" not in stored
    expected = orders.query("country == 'France'").groupby(orders["date"].dt.month)["amount"].sum()
    for panel in (france, pickle.loads(stored), pickle.loads(stored).select({"country": "France"})):
        assert_allclose(vk.bridge(panel).to_frame()["end"], expected)


def test_later_changes_to_the_user_s_table_do_not_reach_the_bridge():
    orders = shop()
    total, panel = orders["amount"].sum(), vk.Panel.from_transactions(orders, **LOG)
    orders.loc[:, "amount"] = 0.0
    assert vk.bridge(panel).to_frame()["end"].sum() == pytest.approx(total)


def test_periods_that_the_calendar_lacks_are_counted_back_from_as_of():
    frame = vk.bridge(vk.Panel.from_transactions(shop(), **LOG, period="28 days")).to_frame()
    assert frame["date"].iloc[-1] == pd.Timestamp("2024-12-04")


def test_a_matrix_has_no_calendar():
    with pytest.raises(vk.DataError, match="no dates"):
        vk.bridge(vk.Panel.from_matrix([[1, 2]]))


def test_under_an_origin_new_business_is_not_called_returned():
    log = {
        "customer": [1, 1, 2],
        "date": ["2024-01-10", "2024-03-10", "2024-03-12"],
        "amount": [5, 7, 30],
    }
    panel = vk.Panel.from_transactions(
        log, **LOG, origin="2024-03-01", baseline=1, as_of="2024-03-31"
    )
    assert panel.movements().loc[0, ["returned", "new"]].tolist() == [7, 30]


def test_customer_retention_counts_heads_with_returns_and_compares():
    rng = np.random.default_rng(0)
    values = rng.exponential(9, (400, 4)) * (
        rng.random((400, 4)) < np.where(np.arange(400) < 200, 0.3, 0.6)[:, None]
    )
    values[:, 0], values[0, 2] = 5, -3
    curves = vk.customer_retention(
        vk.Panel.from_matrix(values, {"g": np.arange(400) // 200}), by="g"
    )
    frame = curves.to_frame().query("group == 0")
    share = (values[:200] > 0).mean(axis=0)
    assert_allclose(frame["estimate"], share)
    assert_allclose(frame["std_error"], np.sqrt(share * (1 - share) / 200), atol=1e-12)
    assert curves.compare(0).decision == {1: "better"}


@pytest.mark.parametrize("per", [None, "month"])
def test_monthly_recurring_revenue_is_converted_to_the_period(per):
    table = pd.DataFrame({"id": range(4), "from": "2024-01-01", "to": None, "mrr": 30})
    columns = {"customer": "id", "start": "from", "end": "to", "value": "mrr"}
    panel = vk.Panel.from_subscriptions(
        table, **columns, period="quarter", per=per, as_of="2024-12-31"
    )
    assert "recurring revenue stood at 360.0 per quarter" in vk.bridge(panel).headline


@given(st.integers(0, 10**6), st.integers(2, 10), st.integers(1, 5))
def test_orders_equal_pandas_at_any_lag_and_window(seed, lag, window):
    log = random_log(seed)
    panel = vk.Panel.from_transactions(log, **LOG, as_of="2024-10-15", closed=True)
    wide = log.pivot_table("amount", "customer", log["date"].dt.month, "sum", fill_value=0)
    expected = in_pandas(wide.reindex(columns=range(1, 10), fill_value=0), window, lag)
    frame = vk.bridge(panel, window=window, lag=lag).to_frame()
    assert_allclose(frame[expected.columns], expected)
    for move in ("expansion", "contraction"):
        assert_allclose(frame[f"{move}_order_count"] + frame[f"{move}_basket_size"], frame[move])


def make_daily_orders(first_day, last_day):
    """Make a log in which each of 4 customers orders for 10 every day."""
    index = pd.MultiIndex.from_product(
        [range(4), pd.date_range(first_day, last_day)], names=["customer", "date"]
    )
    return index.to_frame(index=False).assign(amount=10.0)


def test_order_count_is_separated_from_basket_size():
    # a: 1 order of 10, then 3 of 20. b: 4 of 10, then 2 of 10. c: 1 of 30, then 1 of 25.
    orders = {"a": ([10], [20] * 3), "b": ([10] * 4, [10] * 2), "c": ([30], [25])}
    rows = [
        (customer, day, amount)
        for customer, years in orders.items()
        for day, amounts in zip(("2024-01-01", "2025-01-01"), years, strict=True)
        for amount in amounts
    ]
    log = pd.DataFrame(rows, columns=list(LOG.values()))
    bridge = vk.bridge(
        vk.Panel.from_transactions(log, **LOG, as_of="2025-01-31", closed=True), lag=12
    )
    parts = bridge.to_frame().filter(regex="order_count|basket_size").iloc[-1].to_dict()
    assert parts == {
        "expansion_order_count": 30,
        "expansion_basket_size": 20,
        "contraction_order_count": -20,
        "contraction_basket_size": -5,
    }
    assert "orders accounts for +10.0, and basket size for +15.0" in bridge.explanation


def test_a_period_without_its_comparison_period_is_not_growth_from_zero():
    panel = vk.Panel.from_transactions(make_daily_orders("2024-01-01", "2024-06-30"), **LOG)
    bridge = vk.bridge(panel, lag=12)
    assert bridge.to_frame()[["start", *MOVES, "customers_new"]].isna().all(axis=None)
    assert "does not go back to June 2023" in bridge.headline
    assert (bridge.explanation, list(bridge.views)) == ("", ["waterfall"])
    assert "New" not in str(bridge.figure().make_spec())


def test_orders_with_no_customer_are_a_line_of_their_own_and_not_retained(monkeypatch):
    monkeypatch.setattr("valuekm.analyses.bridge._RUN_ROWS", 7)
    identified = shop()
    anonymous = identified.sample(90, random_state=0).assign(customer=None)
    refund = identified.tail(1).assign(customer="only a refund", amount=-7.0)
    log = pd.concat([identified, anonymous, refund])
    bridge = vk.bridge(vk.Panel.from_transactions(log, **LOG, keep="country"), "country", 3)
    whole = bridge.whole
    assert_allclose(whole["end"], log.groupby(log["date"].dt.month)["amount"].sum())
    monthly = anonymous.groupby(anonymous["date"].dt.month)["amount"].sum()
    assert_allclose(whole["no_customer"].cumsum(), monthly.reindex(range(1, 13), fill_value=0))
    frame = bridge.to_frame()
    assert_allclose(frame.loc[:, "start":"no_customer"].sum(axis="columns"), frame["end"])
    assert_allclose(frame.groupby("group")["end"].sum(), log.groupby("country")["amount"].sum())
    expected = vk.bridge(vk.Panel.from_transactions(identified, **LOG), window=3).whole
    assert_allclose(whole[["new", "churn", "nrr", "grr"]], expected[["new", "churn", "nrr", "grr"]])
    assert "Orders with no customer id came to" in bridge.explanation
    assert "No customer id" in bridge.grid().frame
    assert "No customer id" in str(bridge.figure().make_spec())
    assert not [item for item in bridge.audit["item"] if "left out" in item]


@pytest.mark.parametrize(
    ("period", "first_day", "last_day"),
    [
        ("year", "2023-12-01", "2024-12-31"),
        ("quarter", "2024-02-01", "2024-06-30"),
        ("month", "2024-01-10", "2024-02-29"),
        ("week", "2024-01-04", "2024-01-14"),
        ("28 days", "2024-01-01", "2024-02-09"),
    ],
)
def test_a_partial_period_is_not_compared(period, first_day, last_day):
    log = make_daily_orders(first_day, last_day).eval("odd = customer % 2")
    panel = vk.Panel.from_transactions(log, **LOG, period=period, keep="odd")
    bridge = vk.bridge(panel, by="odd", window=1)
    assert bridge.whole["complete"].tolist() == [False, True]
    assert bridge.whole[["start", *MOVES, "nrr", "grr"]].iloc[-1].isna().all()
    assert bridge.whole["end"].sum() == log["amount"].sum()
    assert bridge.drivers().drop(columns="group").isna().all(axis=None)
    assert "covers only part of" in bridge.headline
    assert "%" not in bridge.headline + bridge.explanation
    assert list(bridge.views) == ["waterfall"]


def test_a_log_that_begins_on_the_third_of_january_has_a_whole_year():
    log = make_daily_orders("2023-01-03", "2024-12-31")
    bridge = vk.bridge(vk.Panel.from_transactions(log, **LOG, period="year"))
    assert bridge.headline.endswith("up 0.8% on 2023.")
    assert bridge.whole["nrr"].iloc[-1] == pytest.approx(366 / 363)


def test_eleven_monthly_invoices_are_not_a_year():
    log = make_daily_orders("2023-02-01", "2024-12-31").query("date.dt.day == 1")
    panel = vk.Panel.from_transactions(log, **LOG, as_of="2024-12-31", origin="-12 months")
    assert vk.bridge(panel).whole["nrr"].isna().all()
    assert "net revenue retention" not in vk.revenue_retention(panel).headline


def test_a_partial_month_a_year_before_gives_no_annual_growth():
    panel = vk.Panel.from_transactions(make_daily_orders("2023-01-20", "2024-01-31"), **LOG)
    assert vk.bridge(panel).headline.endswith("as in December 2023.")


def test_mix_and_rate_stay_small_where_a_group_had_almost_no_revenue():
    amounts = {"large": [1000, 1000, 900], "small": [0.01, 200, 100]}
    log = pd.DataFrame(
        [(k, f"2025-0{i + 1}-01", x, k) for k in amounts for i, x in enumerate(amounts[k])],
        columns=[*LOG.values(), "size"],
    )
    panel = vk.Panel.from_transactions(log, **LOG, keep="size", as_of="2025-03-31")
    parts = vk.bridge(panel, by="size").drivers()[["mix", "rate"]]
    assert parts.to_numpy().sum() == pytest.approx(1000 / 1200 - 1200 / 1000.01)
    assert parts.abs().to_numpy().max() < 0.5
