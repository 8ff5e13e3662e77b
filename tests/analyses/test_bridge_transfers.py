"""The bridge of subscriptions by the plan held in each period."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import valuekm as vk

COLUMNS = {"customer": "customer", "start": "start", "end": "end", "value": "mrr"}
MONEY = ["start", "new", "expansion", "contraction", "churn", "transfer_in", "transfer_out", "end"]


def make_panel(rows, as_of):
    table = pd.DataFrame(rows, columns=[*COLUMNS.values(), "plan"])
    return vk.Panel.from_subscriptions(
        table, **COLUMNS, keep="plan", as_of=as_of, ends="exclusive", closed=True
    )


def get_nonzero(bridge, plan, month):
    row = bridge.to_frame().set_index(["group", "date"]).loc[(plan, pd.Timestamp(month)), MONEY]
    return row[row != 0].to_dict()


UPGRADE = [
    ("a", "2025-01-01", "2025-02-01", 30, "basic"),
    ("a", "2025-02-01", "2025-03-01", 100, "pro"),
    ("b", "2025-01-01", None, 30, "basic"),
]


def test_an_upgrade_is_a_transfer_and_expansion_and_then_churn_in_the_new_plan():
    bridge = vk.bridge(make_panel(UPGRADE, "2025-03-31"), by="plan")
    assert get_nonzero(bridge, "basic", "2025-02") == {"start": 60, "transfer_out": -30, "end": 30}
    assert get_nonzero(bridge, "pro", "2025-02") == {"transfer_in": 30, "expansion": 70, "end": 100}
    assert get_nonzero(bridge, "pro", "2025-03") == {"start": 100, "churn": -100}
    assert bridge.headline.endswith("Most of the fall is from pro (down 100.0).")
    assert bridge.sizes == {"basic": 2, "pro": 1}
    assert bridge.audit.set_index("item")["count"]["customers in the bridge"] == 2


def test_a_transfer_is_shown_and_is_not_named_as_the_cause_of_a_change():
    rows = [
        ("a", "2025-01-01", "2025-02-01", 500, "legacy"),
        ("a", "2025-02-01", None, 500, "basic"),
        ("b", "2025-01-01", "2025-02-01", 40, "pro"),
    ]
    bridge = vk.bridge(make_panel(rows, "2025-02-28"), by="plan")
    assert "Most of the fall is from pro" in bridge.headline
    assert "Transfers between groups came to 500.0" in bridge.explanation
    assert bridge.drivers()["transfers"].tolist() == [500, -500, 0]
    assert {"Transfer in", "Transfer out"} <= set(bridge.grid().frame)


def test_a_downgrade_contracts_the_old_plan_whose_retention_follows_the_customer():
    rows = [
        ("a", "2024-01-01", "2025-01-01", 100, "pro"),
        ("a", "2025-01-01", None, 30, "basic"),
        ("b", "2024-01-01", "2024-06-01", 30, "basic"),
        ("b", "2024-06-01", None, 90, "pro"),
    ]
    bridge = vk.bridge(make_panel(rows, "2025-01-31"), by="plan")
    expected = {"start": 190, "contraction": -70, "transfer_out": -30, "end": 90}
    assert get_nonzero(bridge, "pro", "2025-01") == expected
    last = bridge.to_frame().groupby("group").last()
    assert_allclose(last[["nrr", "grr"]], [[3, 1], [0.3, 0.3]])


def test_one_customer_in_three_tiny_plans_cannot_be_found_by_subtraction():
    days = ["2025-01-01", "2025-02-01", "2025-03-01", None]
    rows = [("a", *days[i : i + 2], 10, plan) for i, plan in enumerate("xyz")]
    rows += [(f"c{i}", days[0], None, 30, "pro" if i < 4 else "basic") for i in range(10)]
    assert vk.bridge(make_panel(rows, "2025-03-31"), by="plan").withheld().named == ["basic"]


@pytest.mark.parametrize("lag", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_plans_held_at_once_add_up_to_a_whole_that_does_not_depend_on_by(seed, lag, monkeypatch):
    monkeypatch.setattr("valuekm.analyses.bridge._RUN_ROWS", 11)
    rng, size = np.random.default_rng(seed), 150
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(500, size=size), "D")
    table = pd.DataFrame({"customer": rng.integers(40, size=size).astype(str), "start": start})
    table["end"] = start + pd.to_timedelta(rng.integers(20, 300, size), "D")
    table = table.assign(mrr=rng.uniform(5, 50, size), plan=rng.choice(list("xyz"), size))
    table.loc[:4, "customer"] = None
    panel = make_panel(table, "2025-06-30")
    bridge = vk.bridge(panel, by="plan", lag=lag)
    whole = vk.bridge(panel, lag=lag).to_frame()
    pd.testing.assert_frame_equal(bridge.whole, whole, check_exact=True)

    frame = bridge.to_frame()
    last_days = frame["date"] + pd.offsets.MonthEnd()
    expected = [
        table["mrr"][(table["plan"] == plan) & (table["start"] <= day) & (day < table["end"])].sum()
        for plan, day in zip(frame["group"], last_days, strict=True)
    ]
    assert_allclose(frame["end"], expected, atol=1e-9)
    frame = frame.dropna(subset="start")
    assert_allclose(frame.loc[:, "start":"no_customer"].sum(axis=1), frame["end"], atol=1e-9)
    counts = frame.loc[:, "customers_start":"customers_transfer_out"] @ [1, 1, 1, -1, 1, -1]
    assert_allclose(counts, frame["customers_end"])
    totals = frame.groupby("date").sum(numeric_only=True)
    assert totals["transfer_in"].sum() > 0
    assert_allclose(totals["transfer_in"], -totals["transfer_out"])
    moves = ["new", "reactivation", "expansion", "contraction", "churn", "no_customer"]
    assert_allclose(totals[moves], whole.dropna(subset="start")[moves], atol=1e-9)
    assert bridge.drivers()[["mix", "rate"]].to_numpy().sum() == pytest.approx(
        np.diff(bridge.kept_shares)[0]
    )
