"""Forecasts of subscriptions against a simulation's truth, and what they do with their evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from benchmarks.subscriptions.accuracy import list_forecast_dates
from benchmarks.subscriptions.exports import EXPORTS, export_spells, read_export
from benchmarks.subscriptions.scenarios import AS_OF, SCENARIOS
from benchmarks.subscriptions.simulator import Scenario, add_months, simulate_business
from tests.reporting.conftest import LOG

COLUMNS = {"customer": "customer", "start": "start", "end": "end", "value": "mrr"}
END_OF_2025 = np.datetime64("2026-01-01")


def simulate_spells(count=4000, months=12, churn=0.04, term=1, seed=0):
    """Customers who join evenly over `months`, pay 50 a month, and may leave at each renewal."""
    rng = np.random.default_rng(seed)
    start = END_OF_2025 - 1 - rng.integers(round(months * 30.44), size=count)
    end = add_months(start, term * rng.geometric(churn, count))
    return pd.DataFrame({"customer": range(count), "start": start, "end": end, "mrr": 50.0})


def build_panel(table, **options):
    known = table.assign(end=table["end"].where(table["end"] <= AS_OF))
    return vk.Panel.from_subscriptions(known, **COLUMNS, as_of=AS_OF, **options)


def compute_actual(table, months=12):
    days = pd.date_range("2026-01-01", periods=months, freq="MS")
    return sum(table["mrr"][(table["start"] <= day) & (day < table["end"])].sum() for day in days)


def get_total(fit):
    return fit.total[["estimate", "lower", "upper"]].to_numpy(float)[0]


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != "renewal never seen"])
def test_the_total_is_within_five_percent_and_its_limits_hold(name):
    business = simulate_business(SCENARIOS[name], seed=1000)
    actual = business.compute_mrr(list_forecast_dates(AS_OF), as_of=AS_OF).sum()
    fit = vk.forecast(read_export(business, "trial rows", AS_OF))
    estimate, lower, upper = get_total(fit)
    assert estimate == pytest.approx(actual, rel=0.05)
    assert 0.85 * actual < lower < actual < upper < 1.15 * actual
    assert fit.customers["expected"].sum() == pytest.approx(estimate)
    assert fit.converged


def test_four_exports_of_one_business_give_one_answer():
    business = simulate_business(replace(SCENARIOS["all together"], customer_count=1500))
    payers = export_spells(business, AS_OF)["customer"]
    mrr = business.compute_mrr(pd.date_range("2022-01-31", AS_OF, freq="ME"))
    figures = {}
    for name in EXPORTS:
        panel = read_export(business, name, AS_OF, keep="plan")
        bridge, customers = vk.bridge(panel, by="plan"), vk.forecast(panel).customers
        assert bridge.whole["end"].to_numpy() == pytest.approx(mrr, rel=1e-3)
        moves = bridge.to_frame().groupby("group")[["new", "expansion", "churn", "transfer_in"]]
        figures[name] = [
            *moves.sum().to_numpy().ravel(),
            *vk.revenue_retention(panel).to_frame()["estimate"],
            customers["expected"][customers["customer"].isin(payers)].sum(),
        ]
        assert figures[name] == pytest.approx(figures["spells"], rel=2e-3)


@pytest.mark.parametrize("trial_rate", [0, 1])
def test_those_on_trial_count_by_the_log_s_conversion_rate(trial_rate):
    paid = simulate_spells()
    trials = paid.assign(end=paid["start"] + pd.Timedelta(days=14), mrr=trial_rate)
    paid[["start", "end"]] += pd.Timedelta(days=14)
    table = pd.concat([trials, paid[paid["customer"] % 2 == 0]])
    fit = vk.forecast(build_panel(table))
    assert get_total(fit)[0] == pytest.approx(compute_actual(table), rel=0.05)
    on_trial = fit.customers.merge(trials[trials["end"] > AS_OF], on="customer")
    # Half convert, and then pay 50 for 1 + 0.96 + 0.96² + … months: 9.0 of 11 and 9.7 of 12.
    assert len(on_trial) == (trials["end"] > AS_OF).sum()
    assert on_trial["expected"].mean() == pytest.approx(0.5 * 50 * 9.1, rel=0.1)


def test_lifetime_value_counts_from_the_first_payment():
    paid = simulate_spells()
    trials = paid.assign(start=paid["start"] - pd.Timedelta(days=14), end=paid["start"], mrr=0)
    fit = vk.forecast(build_panel(pd.concat([trials, paid])), cac=600)
    # 50 × (1 − 0.96²⁴) / 0.04 = 781, which passes 600 in month 17.
    assert fit.lifetime.area(24)["estimate"][0] == pytest.approx(781, rel=0.04)
    assert fit.payback["estimate"][0] == pytest.approx(16.5, abs=1)


@pytest.mark.parametrize("ratio", [1.2, 0.7])
def test_a_price_change_in_the_last_month_holds_once(ratio):
    old, day = simulate_spells(months=24), pd.Timestamp("2025-12-01")
    new = old[old["end"] > day].assign(start=old["start"].clip(lower=day), mrr=50 * ratio)
    table = pd.concat([old[old["start"] < day].assign(end=old["end"].clip(upper=day)), new])
    fit = vk.forecast(build_panel(table))
    assert get_total(fit) == pytest.approx(ratio * get_total(vk.forecast(build_panel(old))), 0.03)
    assert fit.lifetime.area(24)["estimate"][0] == pytest.approx(ratio * 781, rel=0.04)


def test_a_new_customer_pays_what_those_who_join_today_pay():
    table = simulate_spells(months=24)
    table.loc[table["start"] >= "2025-01-01", "mrr"] = 75
    lifetime = vk.forecast(build_panel(table)).lifetime
    assert lifetime.area(36)["estimate"][0] == pytest.approx(75 * (1 - 0.96**36) / 0.04, rel=0.04)
    assert lifetime.at(0)["estimate"][0] == pytest.approx(75)


def test_a_renewal_never_seen_is_refused_until_a_rate_or_a_shorter_horizon_is_given():
    table = simulate_spells(months=20, churn=0.4, term=24)
    contracts = table.assign(end=add_months(table["start"].to_numpy().astype("M8[D]"), 24))
    panel = vk.Panel.from_subscriptions(contracts, **COLUMNS, as_of=AS_OF)
    with pytest.raises(vk.DataError, match="renew") as caught:
        vk.forecast(panel, horizon=24)
    (horizon,) = caught.value.options["horizon"]
    estimate = get_total(vk.forecast(panel, horizon))[0]
    assert estimate == pytest.approx(compute_actual(table, horizon), rel=0.03)
    fit = vk.forecast(panel, 24, renewal_rate=0.6)
    assert get_total(fit)[0] == pytest.approx(compute_actual(table, 24), rel=0.02)
    assert "60% renew" in fit.headline
    assert fit.lifetime.area(36)["estimate"][0] == pytest.approx(50 * (24 + 0.6 * 12), rel=0.01)


def test_an_export_with_no_cancellations_is_refused_and_then_has_limits_for_unseen_terms():
    table = simulate_spells(months=20, churn=0.4, term=24)
    panel = build_panel(table)
    with pytest.raises(vk.DataError, match="cancelled rows seem to be missing") as caught:
        vk.forecast(panel, horizon=24)
    assert caught.value.options == {"includes_cancelled": [True]}
    fit = vk.forecast(panel, horizon=24, includes_cancelled=True)
    assert fit.lifetime.area(40)["upper"][0] <= 40 * 50 + 1e-6
    _, lower, upper = get_total(fit)
    assert lower < compute_actual(table, 24) < upper <= 24 * 4000 * 50


def test_one_month_of_heavy_churn_is_neither_projected_nor_taken_for_a_bias():
    table, day = simulate_spells(months=36), pd.Timestamp("2025-10-15")
    is_hit = (table["customer"] % 3 == 0) & (table["start"] < day) & (day < table["end"])
    table.loc[is_hit, "end"] = day
    fit = vk.forecast(build_panel(table))
    assert get_total(fit)[0] == pytest.approx(compute_actual(table), rel=0.06)


def test_a_change_of_period_leaves_the_total_as_it_is():
    business = simulate_business(Scenario(customer_count=800, pause_rate=0.02))
    totals = [
        get_total(vk.forecast(read_export(business, "spells", AS_OF, period=period), horizon))
        for period, horizon in (("month", 12), ("quarter", 4), ("year", 1))
    ]
    assert np.ravel(totals) == pytest.approx(np.tile(totals[0], 3))


def simulate_invoices(compute_rate, months=36):
    """Invoices at `compute_rate(customer, month joined, month)`; month 0 is January 2026."""
    spells = simulate_spells(months=months)
    rows = spells.loc[spells.index.repeat(months + 13)]
    tenure, first = rows.groupby(level=0).cumcount().to_numpy(), rows["start"].to_numpy("M8[D]")
    joined = (first.astype("M8[M]") - END_OF_2025.astype("M8[M]")).astype(int)
    start, rate = add_months(first, tenure), compute_rate(rows["customer"], joined, joined + tenure)
    invoices = rows.assign(start=start, end=add_months(first, tenure + 1), mrr=rate)
    return invoices[start < rows["end"]].reset_index(drop=True)


@pytest.mark.parametrize(
    ("compute_rate", "lifetime_value"),
    [
        (lambda _, joined, month: np.where(month % 12 == 11, 100, 50), 781 * 13 / 12),
        (lambda _, joined, month: np.where(month - joined < 12, 25, 50), 781 - 25 * 9.68),
        (lambda _, joined, month: np.where((joined >= -9) & (month - joined < 3), 25, 50), 709),
        (lambda _, joined, month: 50 * 1.2 ** np.digitize(month, [-18, -6]), 781 * 1.44),
    ],
    ids=["a December peak", "a first-year discount", "a new offer", "two rises a year apart"],
)
def test_a_pattern_of_prices_is_projected_only_as_far_as_it_recurs(compute_rate, lifetime_value):
    table = simulate_invoices(compute_rate)
    fit = vk.forecast(build_panel(table))
    assert get_total(fit)[0] == pytest.approx(compute_actual(table), rel=0.05)
    assert fit.lifetime.area(24)["estimate"][0] == pytest.approx(lifetime_value, rel=0.06)


def test_a_price_rise_stays_in_its_own_group():
    table = simulate_invoices(
        lambda customer, _, month: np.where((customer % 2 == 1) & (month > -5), 65, 50)
    )
    table["plan"] = table["customer"] % 2
    lifetime = vk.forecast(build_panel(table, keep="plan"), by="plan").lifetime.area(24)
    assert lifetime["estimate"].tolist() == pytest.approx([781, 1.3 * 781], rel=0.05)


def test_trials_convert_at_their_own_group_s_rate():
    paid = simulate_spells().assign(plan=lambda rows: rows["customer"] % 2)
    trials = paid.assign(end=paid["start"] + pd.Timedelta(days=14), mrr=0)
    paid[["start", "end"]] += pd.Timedelta(days=14)
    converted = paid[paid["customer"] // 2 % 10 < np.where(paid["plan"], 1, 8)]
    fit = vk.forecast(build_panel(pd.concat([trials, converted]), keep="plan"), by="plan")
    on_trial = fit.customers.merge(trials[trials["end"] > AS_OF], on="customer")
    assert on_trial.groupby("plan")["active"].mean().tolist() == pytest.approx([0.8, 0.1], abs=0.03)


def test_a_recent_rise_in_churn_is_not_counted_twice():
    table, day = simulate_spells(months=36), np.datetime64("2025-07-01")
    start = table["start"].to_numpy("M8[D]")
    renewals = np.maximum((day.astype("M8[M]") - start.astype("M8[M]")).astype(int) - 1, 0)
    extra_end = add_months(start, renewals + np.random.default_rng(1).geometric(0.04, len(table)))
    table["end"] = np.minimum(table["end"], extra_end)
    fit = vk.forecast(build_panel(table), horizon=24)
    assert get_total(fit)[0] == pytest.approx(compute_actual(table, 24), rel=0.15)


def simulate_orders(monthly_amounts):
    """200 customers who each order once a month, for these amounts."""
    rng, months = np.random.default_rng(0), np.arange(len(monthly_amounts)).repeat(200)
    day = (np.datetime64("2022-01") + months).astype("M8[D]") + rng.integers(28, size=len(months))
    amount = np.take(monthly_amounts, months) * rng.gamma(50, 1 / 50, len(months))
    orders = {"customer": np.arange(len(months)) % 200, "date": day, "amount": amount}
    return vk.Panel.from_transactions(orders, **LOG, as_of="2024-12-31")


def distort_model(monkeypatch, change):
    """Replace the order model by one whose forecast `change` alters, given its `as_of`."""
    from valuekm.estimators.forecast import projection

    def forecast_orders(rows, group, group_count, as_of, *rest, fit=projection.forecast_orders):
        return change(fit(rows, group, group_count, as_of, *rest), as_of)

    monkeypatch.setattr(projection, "forecast_orders", forecast_orders)


def scale_forecast(fit, factor):
    mean, stake = factor * fit.coming.mean, factor * fit.coming.stake
    coming = fit.coming._replace(mean=mean, stake=stake)
    return fit._replace(coming=coming, expected=factor * fit.expected)


@pytest.mark.parametrize("factor", [0.6, 1.85])
def test_a_bias_that_the_backtests_share_is_corrected(factor, monkeypatch):
    distort_model(monkeypatch, lambda fit, _: scale_forecast(fit, factor))
    fit = vk.forecast(simulate_orders([10] * 36), horizon=6)
    assert get_total(fit)[0] == pytest.approx(200 * 10 * 6, rel=0.05)
    assert fit.customers["expected"].sum() == pytest.approx(get_total(fit)[0])
    assert "corrected" in fit.headline
    assert fit.backtest["error"].median() == pytest.approx(factor - 1, abs=0.05)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda fit, day: scale_forecast(fit, 3 if day // 91 % 2 else 0.3), "far off"),
        (lambda fit, _: fit._replace(converged=False), "did not converge"),
    ],
)
def test_a_forecast_that_fails_its_evidence_is_refused_unless_asked_for(
    change, problem, monkeypatch
):
    distort_model(monkeypatch, change)
    panel = simulate_orders([10] * 36)
    with pytest.raises(vk.DataError) as caught:
        vk.forecast(panel, horizon=3)
    assert caught.value.options == {"validate": [False]}
    fit = vk.forecast(panel, horizon=3, validate=False)
    assert problem in fit.headline
    assert any(problem in str(line) for line in fit.cautions)


def test_the_expected_buyers_are_checked_against_those_who_bought():
    orders = vk.datasets.ecommerce()
    fit = vk.forecast(vk.Panel.from_transactions(orders, **LOG), horizon=3)
    as_of, periods, _, actual, _ = fit.buyers_backtest.iloc[0]
    is_later = orders["date"].between(as_of, as_of + pd.offsets.MonthEnd(periods), "right")
    assert actual == orders["customer"][is_later & (orders["amount"] > 0)].nunique()
    assert fit.buyers_backtest["error"].abs().max() < 0.2
