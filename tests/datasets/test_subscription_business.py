"""The bundled subscriptions hold the truth that their docstring states."""

import pandas as pd
import pytest

import valuekm as vk
from valuekm.datasets.subscription_business import SCENARIO, SEED
from valuekm.datasets.subscription_simulator import simulate_business


@pytest.fixture(scope="module")
def business():
    return simulate_business(SCENARIO, SEED)


def test_docstring_states_the_simulated_truth(business):
    (mrr,) = business.compute_mrr(["2025-12-31"])
    revenue = business.compute_mrr(pd.date_range("2026-01-01", periods=12, freq="MS")).sum()
    assert f" {mrr:,.0f}." in vk.datasets.subscriptions.__doc__
    assert f" {revenue:,.0f} " in vk.datasets.subscriptions.__doc__


def test_documented_call_gives_the_true_mrr_in_every_month(business):
    columns = {"customer": "customer", "start": "start", "end": "end", "value": "price"}
    options = {"per": "interval", "trial_end": "trial_end", "as_of": "2025-12-31"}
    panel = vk.Panel.from_subscriptions(vk.datasets.subscriptions(), **columns, **options)
    expected = business.compute_mrr(pd.date_range("2023-01-31", "2025-12-31", freq="ME"))
    assert vk.bridge(panel).to_frame()["end"].to_numpy() == pytest.approx(expected)
