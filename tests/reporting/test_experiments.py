"""The reports of tests on tables, and of plans."""

import pytest

import valuekm as vk
from tests.by_hand import simulated_users
from tests.reporting.conftest import LOG


def reproduces(made, name, data, **more):
    exec(made.code.partition("# This page")[0], variables := {"data": data, **more})
    return variables[name].headline == made.summary["finding"]


def test_a_table_with_guardrails_and_subgroups(make):
    users = simulated_users().replace({"tablet": "<b>tablet</b>"})
    options = {"guardrails": {"unsubscribed": "lower"}, "adjust": ["history"]}
    made = make("experiment", users, arm="arm", value="spend", subgroups=["device"], **options)
    assert made.summary["decision"] == {"new": "blocked"}
    assert made.soup.select_one(".vk-badge").text == "Do not ship"
    assert [row["status"] for row in made.summary["figures"]["scorecard"]] == ["better", "harmed"]
    assert made.headings[:4] == [
        "The effect",
        "Was the split as planned?",
        "Raw against adjusted",
        "Subgroups",
    ]
    assert not made.soup.select("b")
    assert reproduces(made, "comparison", users)


def test_a_logs_columns_are_kept_for_its_guardrails(make):
    orders, roster = vk.datasets.ecommerce_experiment()
    test = {"roster": roster, "origin": "assigned", "arm": "arm", "horizon": 6}
    guardrails = {"postage/orders": "lower", "buyers": None}
    made = make("experiment", orders.assign(postage=3), **LOG, **test, guardrails=guardrails)
    assert made.summary["figures"]["scorecard"][1]["estimate"] == pytest.approx(3)


def test_a_trial_is_not_told_to_ship(make):
    colon = vk.datasets.colon()
    trial = {"time": "time", "event": "status", "unit": "day", "horizon": 1826}
    made = make("experiment", colon, arm="rx", **trial, subgroups=["sex"])
    assert made.summary["decision"] == {"Lev": "unclear", "Lev+5FU": "better"}
    assert "Hazard ratio" in made.text
    assert "ship" not in made.text.lower()
    assert reproduces(made, "comparison", colon)


def test_a_plan(make):
    orders, _ = vk.datasets.ecommerce_experiment()
    made = make("plan", orders, **LOG, effect=0.2, horizon=3)
    assert made.summary["figures"]["days"] == 92
    assert f"{made.summary['figures']['customers']:,} customers" in made.summary["finding"]
    assert reproduces(made, "plan", orders)
