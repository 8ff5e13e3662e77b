import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import valuekm as vk
from tests.by_hand import mean_curve, orders, panel_of, possible, random_log, random_matrix, seeds

methods = st.sampled_from(["ratio", "regression"])
functions = st.sampled_from([vk.value_kaplan_meier, vk.revenue_retention, vk.customer_value])
FIGURES = ["estimate", "std_error", "lower", "upper"]


def fitted(function, values, **options):
    return function(vk.Panel.from_matrix(values), **options).to_frame()


def by_hand(function, values, method, weight=None):
    z = values / values[:, :1] if function is vk.value_kaplan_meier else values
    m = mean_curve(z, method, weight)
    if method == "regression" and weight is None:
        m = possible(m, z, z[:, 0] if function is vk.revenue_retention else np.ones(len(z)))
    return m / m[0] if function is vk.revenue_retention else m


@given(seeds, st.integers(2, 40))
def test_the_published_formula_is_value_kaplan_meier_wherever_it_is_defined(seed, customers):
    v = random_matrix(seed, customers)
    published = [1.0]
    for t in range(1, v.shape[1]):
        now = before = 0.0
        for i in range(customers):
            if not np.isnan(v[i, t]):
                now += v[i, t] / v[i, 0]
                before += v[i, t - 1] / v[i, 0]
        if before == 0:
            break
        published.append(published[-1] * now / before)
    assert_allclose(
        fitted(vk.value_kaplan_meier, v, method="ratio")["estimate"][: len(published)], published
    )


@given(seeds, functions, methods, st.integers(2, 40))
def test_every_curve_takes_the_documented_step_refunds_included(seed, function, method, customers):
    values = random_matrix(seed, customers)
    values[:, 1:] *= np.where(np.random.default_rng(seed).random((customers, 5)) < 0.1, -1, 1)
    found = fitted(function, values, method=method)["estimate"]
    assert_allclose(found, by_hand(function, values, method), rtol=1e-8, atol=1e-11)


@given(seeds, functions, methods)
def test_errors_and_limits_follow_from_an_infinitesimal_jackknife(seed, function, method):
    values, step = random_matrix(seed, 40, 4), 1e-5
    nudged = [
        [by_hand(function, values, method, 1 + sign * step * one) for one in np.eye(len(values))]
        for sign in (1, -1)
    ]
    influence = (np.array(nudged[0]) - nudged[1]) / (2 * step)
    curves = function(vk.Panel.from_matrix(values), method=method)
    frame = curves.to_frame()
    assert_allclose(frame["std_error"], np.sqrt((influence**2).sum(axis=0)), rtol=1e-5, atol=1e-8)

    area, total = curves.area(3).iloc[0], influence[:, :3].sum(axis=1)
    df = 2 * (total**2).sum() ** 2 / (total**4).sum()
    factor = np.exp(stats.t.ppf(0.975, df) * np.sqrt((total**2).sum()) / area["estimate"])
    assert area["lower"] == pytest.approx(area["estimate"] / factor, rel=1e-5)
    assert area["upper"] == pytest.approx(area["estimate"] * factor, rel=1e-5)


@pytest.mark.parametrize("method", ["ratio", "regression"])
def test_errors_are_close_to_the_leave_one_out_jackknife(method):
    values = random_matrix(1, 500, 4)
    left_out = np.array([mean_curve(np.delete(values, i, 0), method) for i in range(len(values))])
    jackknife = np.sqrt((len(values) - 1) * left_out.var(axis=0))
    assert_allclose(
        fitted(vk.customer_value, values, method=method)["std_error"], jackknife, rtol=0.05
    )


@given(seeds, functions, methods)
def test_alive_or_dead_data_give_kaplan_meier(seed, function, method):
    rng = np.random.default_rng(seed)
    death, last = rng.integers(1, 9, 30), rng.integers(0, 7, 30)
    periods = np.arange(7)
    alive = np.where(periods > last[:, None], np.nan, periods < death[:, None])
    classical = vk.kaplan_meier(time=np.minimum(death, last), event=death <= last)
    curves = function(vk.Panel.from_matrix(alive), method=method)

    ours = curves.to_frame()
    theirs = classical.at(ours["time"].to_numpy())
    assert_allclose(ours["estimate"], theirs["estimate"], atol=1e-12)
    assert_allclose(ours["std_error"], theirs["std_error"].fillna(0), atol=1e-12)
    assert ours["time"].max() >= classical.to_frame()["time"].max()
    horizon = int(classical.to_frame()["time"].max())
    columns = ["estimate", "std_error"]
    assert_allclose(curves.area(horizon)[columns], classical.area(horizon)[columns], atol=1e-12)
    assert_allclose(curves.quantile(0.5)["estimate"], classical.quantile(0.5)["estimate"])


@given(seeds, methods)
def test_without_censoring_both_methods_give_the_plain_mean(seed, method):
    v = random_matrix(seed, censored=False)
    money = fitted(vk.customer_value, v, method=method)
    assert_allclose(money["estimate"], v.mean(axis=0))
    assert_allclose(money["std_error"], v.std(axis=0) / np.sqrt(len(v)))
    own = fitted(vk.value_kaplan_meier, v, method=method)
    assert_allclose(own["estimate"], (v / v[:, :1]).mean(axis=0))
    gross = fitted(vk.revenue_retention, v, method=method, gross=True)
    assert_allclose(gross["estimate"], np.minimum(v, v[:, :1]).sum(axis=0) / v[:, 0].sum())


@given(seeds, methods, st.floats(1e-6, 1e6))
def test_rescaling_one_customer_leaves_value_kaplan_meier_unchanged(seed, method, factor):
    values = random_matrix(seed)
    before = fitted(vk.value_kaplan_meier, values, method=method)
    values[seed % len(values)] *= factor
    assert_allclose(fitted(vk.value_kaplan_meier, values, method=method)[FIGURES], before[FIGURES])


@given(
    seeds, functions, st.one_of(methods, st.just("seasonal")), st.sampled_from([1e-9, 0.01, 1e12])
)
def test_row_order_currency_and_split_rows_change_nothing(seed, function, method, unit):
    log = random_log(seed)
    halves = pd.concat([log.assign(amount=log["amount"] * part * unit) for part in (0.3, 0.7)])
    changed = function(panel_of(halves.sample(frac=1, random_state=1)), method=method).to_frame()
    expected = function(panel_of(log), method=method).to_frame()
    scale = unit if function is vk.customer_value else 1
    columns = ["estimate", "std_error"]
    assert_allclose(changed[columns] / scale, expected[columns], rtol=1e-6, atol=1e-8)


def test_an_unfinished_period_is_never_used():
    rows = [("a", "01-10"), ("a", "02-10"), ("a", "03-10"), ("b", "02-20"), ("c", "04-01")]
    log = orders(*((*row, 10) for row in rows))
    curves = vk.revenue_retention(panel_of(log, as_of="2025-04-09"))
    assert curves.to_frame()["estimate"].tolist() == [1, 1, 1]
    assert curves.audit.set_index("item")["count"]["customers left out: no finished period"] == 1
    assert vk.revenue_retention(panel_of(log, as_of="2025-04-08")).to_frame()["time"].max() == 1


def test_refunds_net_against_their_period():
    a = [("a", "01-01", 100), ("a", "01-20", -30), ("a", "02-05", 20), ("a", "02-10", -50)]
    b = [("b", "01-01", 40), ("b", "01-02", -40), ("b", "02-03", 10)]
    panel = panel_of(orders(*a, *b), as_of="2025-02-28")
    assert_allclose(vk.customer_value(panel).to_frame()["estimate"], [35, -10])
    assert vk.customer_value(panel).area(2)["estimate"][0] == pytest.approx(25)
    for function in (vk.value_kaplan_meier, vk.revenue_retention):
        assert_allclose(function(panel).to_frame()["estimate"], [1, -3 / 7])
        counts = function(panel).audit.set_index("item")["count"]
        assert counts["customers left out: baseline not positive"] == 1


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_refund_in_full_leaves_exactly_nothing(dtype):
    a = [("a", "01-01", 0.1), ("a", "01-01", 0.2), ("a", "01-01", -0.3), ("a", "02-01", 5)]
    log = orders(*a, ("b", "01-01", 10), ("b", "02-01", 5)).astype({"amount": dtype})
    curves = vk.value_kaplan_meier(panel_of(log, as_of="2025-02-28"))
    assert curves.to_frame()["estimate"].tolist() == [1, 0.5]


def test_refunds_that_cancel_across_customers_make_a_silent_period():
    values = [[1, 0.1, 1], [1, 0.2, 1], [1, -0.3, 1], [1, 5, np.nan]]
    # Those observed in period 2 had nothing in 1, so the step is g · mean(y) = (1 + 1.25) / 1.
    assert fitted(vk.value_kaplan_meier, values, method="ratio")["estimate"][2] == pytest.approx(
        2.25
    )


def test_value_comes_back_after_a_silent_period():
    frame = fitted(vk.value_kaplan_meier, [[10, 0, 5], [4, 0, 4]])
    assert_allclose(frame["estimate"], [1, 0, 0.75])
    assert frame[["lower", "upper"]].iloc[1].isna().all()


def test_a_curve_ends_when_only_idle_customers_are_still_observed():
    assert fitted(vk.customer_value, [[10, 10, np.nan], [10, 0, 0]])["time"].tolist() == [0, 1]


def test_limits_are_plain_below_zero_and_absent_for_one_customer():
    point = fitted(vk.customer_value, [[5, -1], [5, -3]]).iloc[1]
    assert point["upper"] - point["estimate"] == pytest.approx(point["estimate"] - point["lower"])
    assert fitted(vk.customer_value, [[5, 3]])[["lower", "upper"]].isna().all(axis=None)


def test_observed_is_the_unchained_figure_among_those_observed():
    values = [[10, 5, 5], [30, 30, np.nan]]
    assert_allclose(fitted(vk.revenue_retention, values)["observed"], [1, 35 / 40, 5 / 10])
    assert_allclose(fitted(vk.value_kaplan_meier, values)["observed"], [1, 0.75, 0.5])


def test_gross_retention_stays_within_100_percent_where_the_step_would_pass_it():
    values = [[100, 50, 100], [100, 100, np.nan], [100, 100, np.nan]]
    for method in ("regression", "ratio"):
        point = fitted(vk.revenue_retention, values, gross=True, method=method).iloc[2]
        assert (point["estimate"], point["upper"]) == (1, 1)


def test_a_matrix_has_no_season():
    with pytest.raises(vk.DataError, match="A matrix has no dates"):
        fitted(vk.customer_value, [[5, 3]], method="seasonal")


def test_curves_pickle():
    curves = vk.customer_value(panel_of(random_log(0)), by="cohort")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(curves)).to_frame(), curves.to_frame())
