"""The bridge and the forecast, through the explorer."""

import json

import pandas as pd
import pytest

import valuekm as vk
from tests.charts.scene import render
from tests.notebook.test_explorer import COLUMNS, assert_code_reproduces, pick


def assert_each_chart_is_its_own(explorer):
    drawn = set()
    for text, _ in (offered := explorer.controls["chart"].options):
        pick(explorer, chart=text)
        assert not explorer.problem
        spec = explorer._screen.shown["spec"]
        assert render(json.loads(spec)).texts("axis-label")
        drawn.add(spec)
    assert len(drawn) == len(offered) > 1


def test_the_bridge_ends_on_each_groups_revenue(orders):
    explorer = vk.explore(orders, as_of="2024-11-30")
    pick(explorer, question="Revenue bridge")
    pick(explorer, by="country")
    november = orders[orders["order_date"].dt.month == 11].groupby("country")["amount"].sum()
    last = explorer.result.to_frame().groupby("group")["end"].last()
    assert last.to_dict() == pytest.approx(november.to_dict())
    assert_each_chart_is_its_own(explorer)
    assert_code_reproduces(explorer, "bridge", orders=orders)


def test_the_forecast_takes_its_horizon_and_costs_as_typed(orders):
    explorer = vk.explore(orders)
    pick(explorer, question="Forecast")
    pick(explorer, horizon="3", cac="20", margin="40%")
    panel = vk.Panel.from_transactions(orders, **COLUMNS)
    called = vk.forecast(panel, horizon=3, cac=20, margin=0.4)
    pd.testing.assert_frame_equal(explorer.result.payback, called.payback)
    assert len(explorer.result.to_frame()) == 3
    assert_each_chart_is_its_own(explorer)
    assert_code_reproduces(explorer, "fit", orders=orders)


def test_a_billing_export_needs_only_its_date():
    explorer = vk.explore(vk.datasets.subscriptions(), as_of="2025-12-31")
    pick(explorer, question="Revenue bridge")
    assert explorer.result.whole["end"].iloc[-1] == pytest.approx(106_140)  # the simulation's truth
    pick(explorer, question="Forecast")
    explorer.controls["more"].value = True
    assert explorer.controls["validate"].value is True


def test_a_refusal_of_invoices_is_settled_by_the_controls():
    rows = [(name, "2025-01-01", "2026-01-01", 1200, "s") for name in "abca"]
    invoices = pd.DataFrame(rows, columns=["customer", "start", "end", "amount", "subscription_id"])
    columns = {name: name for name in ("customer", "start", "end")}
    explorer = vk.explore(invoices, **columns, value="amount", as_of="2025-06-30")
    pick(explorer, per="service_period")
    explorer.controls["subscription_id"].index = (0,)  # all rows add up
    pick(explorer, question="Revenue bridge")
    assert explorer.result.whole["end"].iloc[-1] == 400
