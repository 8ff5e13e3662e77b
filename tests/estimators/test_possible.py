"""Whatever the data, no figure is impossible."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import valuekm as vk
from tests.by_hand import panel_of, random_log, random_matrix, seeds

SLACK = 1 + 1e-9


@st.composite
def panels(draw):
    """Small, skewed and censored, with refunds; and for a log, with months that differ wildly."""
    seed, customers = draw(seeds), draw(st.integers(2, 200))
    rng = np.random.default_rng(seed)
    if draw(st.booleans()):
        values = random_matrix(seed, customers)
        values[:, 1:] *= np.where(rng.random((customers, 5)) < 0.05, -1, 1)
        return vk.Panel.from_matrix(values)
    log = random_log(seed, customers, rows=draw(st.integers(3, 15)) * customers)
    log["amount"] *= rng.lognormal(0, 1.5, 13)[log["date"].dt.month]
    log.loc[0] = [0, pd.Timestamp("2023-12-01"), 1e4]
    period = draw(st.sampled_from(["day", "week", "month", "quarter"]))
    return panel_of(log, period=period, as_of="2025-01-04", closed=True)


def wide(panel):
    return panel.to_frame().pivot(index="customer", columns="period", values="value").to_numpy()


@given(panels(), st.sampled_from([None, "regression", "ratio"]))
def test_a_gross_share_and_its_limits_lie_within_0_and_100_percent(panel, method):
    curves = vk.revenue_retention(panel, gross=True, method=method)
    figures = curves.to_frame()[["estimate", "lower", "upper"]]
    assert not ((figures < 0) | (figures > 1)).any(axis=None)
    periods = len(figures)
    assert not (curves.area(periods)[["estimate", "upper"]] > periods * SLACK).any(axis=None)


@given(panels(), st.sampled_from([None, "regression"]))
def test_no_mean_lies_beyond_what_anyone_had(panel, method):
    values = wide(panel)
    shares = values[values[:, 0] > 0] / values[values[:, 0] > 0, :1]
    for function, z in (
        (vk.customer_value, values),
        (vk.value_kaplan_meier, shares),
        (vk.revenue_retention, shares),
    ):
        estimate = function(panel, method=method).to_frame()["estimate"]
        assert estimate.between(min(np.nanmin(z), 0) * SLACK - 1e-9, np.nanmax(z) * SLACK).all()


def assert_inside(table):
    assert not (table["lower"] > table["estimate"]).any()
    assert not (table["upper"] < table["estimate"]).any()


@given(panels(), st.sampled_from([vk.value_kaplan_meier, vk.revenue_retention, vk.customer_value]))
def test_a_value_curve_and_its_quantiles_lie_inside_their_intervals(panel, function):
    curves = function(panel)
    assert_inside(curves.to_frame())
    assert_inside(curves.quantile([0.25, 0.5, 0.9]))
    assert "nan" not in str(curves)


@given(seeds, st.integers(2, 30), st.sampled_from(["log-log", "log", "plain"]))
def test_a_kaplan_meier_quantile_lies_inside_its_interval_with_late_entry(seed, n, interval):
    rng = np.random.default_rng(seed)
    entry = rng.choice([0, 5, 10], n)
    time, event = entry + rng.integers(1, 8, n), rng.random(n) < 0.6
    curves = vk.kaplan_meier(entry=entry, time=time, event=event, interval=interval)
    assert_inside(curves.quantile([0.25, 0.5, 0.75]))
