"""Dealing, sorting and netting lose no row and give none to another customer, whatever the ids."""

import pickle

import numpy as np
import pandas as pd
import pytest

import valuekm as vk
from tests.by_hand import panel_of, random_log
from valuekm.data.customers import partition
from valuekm.data.customers.cells import net_cells
from valuekm.data.customers.ordering import sorted_pairs

IDS = {
    "small": np.arange(1, 201),
    "either side of zero": np.arange(-100, 100) * 7 + 1,
    "just past 32 bits": 2**31 - 100 + np.arange(200),
    "long and close together": 2**62 + np.arange(200),
    "long and negative": -(2**63) + np.arange(200),
    "all 64 bits": np.arange(1, 201) * 6364136223846793005,
    "text": np.array([f"c{n}" for n in range(200)], object),
}
COLUMNS = {"customer": "id", "date": "date", "value": "amount"}


@pytest.fixture
def in_small_parts(monkeypatch):
    monkeypatch.setattr(partition, "_PART_ROWS", 300)
    monkeypatch.setattr(partition, "_SLAB_ROWS", 170)
    monkeypatch.setattr("valuekm.data.customers.past._RUN_ROWS", 170)


def orders(ids):
    rng = np.random.default_rng(0)
    who = rng.integers(len(ids), size=2000)
    date = np.datetime64("2024-01-01") + rng.integers(300, size=2000)
    amount = rng.choice([5.0, 20.0, -5.0, np.nan], 2000, p=[0.5, 0.4, 0.05, 0.05])
    return pd.DataFrame({"id": ids[who], "date": date, "amount": amount, "odd": who % 2})


@pytest.mark.parametrize("ids", IDS)
def test_a_panel_keeps_each_of_its_customers_rows_and_no_others(ids, in_small_parts):
    log = orders(IDS[ids])
    before = log.copy()
    panel = vk.Panel.from_transactions(log, **COLUMNS, keep="odd", as_of="2024-09-30")
    cells = panel.select({"odd": 1}).store.cells("a test")
    paid = log[log["date"] <= "2024-09-30"].dropna()
    paid = paid[(paid["odd"] == 1) & (paid.groupby("id")["amount"].transform("max") > 0)]
    expected = sorted(zip(paid["id"], paid["date"].dt.date, paid["amount"], strict=True))
    for held in (cells, pickle.loads(pickle.dumps(cells))):
        rows = held.rows
        owners, days = held.ids.take(rows.who).to_pylist(), rows.day.astype("M8[D]").tolist()
        assert sorted(zip(owners, days, rows.value, strict=True)) == expected
        assert (np.diff(rows.who) >= 0).all()
    pd.testing.assert_frame_equal(log, before)


def test_the_past_is_each_customers_own_however_the_rows_are_cut(in_small_parts):
    log = orders(IDS["small"])
    roster = pd.DataFrame({"id": np.arange(250)})  # some have no rows
    panel = vk.Panel.from_transactions(log, **COLUMNS, roster=roster, origin="2024-07-01")
    cells = panel.store.cells("a test")
    spent = log[log["date"] < "2024-07-01"].groupby("id")["amount"].sum()
    assert cells.past[1].tolist() == spent.reindex(cells.ids.to_pylist(), fill_value=0).tolist()


def test_a_bridge_made_a_few_rows_at_a_time_ends_on_each_months_total(monkeypatch):
    monkeypatch.setattr("valuekm.analyses.bridge._RUN_ROWS", 7)
    log = orders(IDS["small"]).query("amount > 0")
    panel = vk.Panel.from_transactions(log, **COLUMNS, keep="odd", as_of="2024-09-30")
    months = log[log["date"] <= "2024-09-30"].groupby(["odd", log["date"].dt.month])
    found = vk.bridge(panel, by="odd").to_frame()
    assert found["end"].tolist() == months["amount"].sum().tolist()
    assert found["customers_end"].tolist() == months["id"].nunique().tolist()


@pytest.mark.parametrize("spread", [5, 2**40, 2**62])
def test_pairs_are_sorted_stably_whether_or_not_they_fit_in_one_number(spread):
    rng = np.random.default_rng(0)
    major = rng.choice([-spread, 0, 3, spread], 500)
    minor = rng.choice([-700_000, 1, 2_900_000], 500).astype(np.int32)
    expected = sorted(zip(major.tolist(), minor.tolist(), range(500), strict=True))
    order, major, minor = sorted_pairs(major, minor)
    assert list(zip(major, minor, order, strict=True)) == expected


@pytest.mark.parametrize("copies", [1, 5])
def test_rows_in_any_order_net_to_cells_without_those_that_cancel(copies):
    rows = [1, 0, 1, 0, 1, 2, 1, 0], [2, 3, 2, 1, 2, 0, 0, 3], [0.1, 4, 0.2, 7, -0.3, 0, -2, 1]
    block = net_cells(3, *(np.tile(column, copies) for column in rows))
    expected = [(0, 1, 7 * copies), (0, 3, 5 * copies), (1, 0, -2 * copies)]
    assert list(zip(*block[1:], strict=True)) == expected


def test_cells_cut_into_pieces_give_the_same_curves_and_lapses(monkeypatch):
    panel = panel_of(random_log(0))
    whole = [vk.value_kaplan_meier(panel).to_frame(), panel.lapses(), panel.movements()]
    monkeypatch.setattr("valuekm.data.customers.cells._PIECE", 30)
    assert len(list(panel.store.held.placed())) > 3
    cut = [vk.value_kaplan_meier(panel).to_frame(), panel.lapses(), panel.movements()]
    for ours, theirs in zip(cut, whole, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
