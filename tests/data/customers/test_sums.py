import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import valuekm as vk
from tests.by_hand import panel_of, random_log, random_matrix
from valuekm.data.customers import sums


def test_hashing_customers_into_buckets_keeps_estimates_and_nearly_keeps_errors(monkeypatch):
    values = random_matrix(0, 30_000)
    # Ids in step with the bucket count, and value in step with ids, would defeat `id % buckets`.
    values = pd.DataFrame(values[np.argsort(values[:, 0])], index=np.arange(30_000) * 4096)
    roster = pd.DataFrame({"size": np.where(np.arange(30_000) % 100, "large", "small")})
    panel = vk.Panel.from_matrix(values, roster)
    exact = vk.customer_value(panel, by="size").to_frame()
    monkeypatch.setattr(sums, "_EXACT_TABLE", 0)
    hashed = vk.customer_value(panel, by="size").to_frame()
    assert_allclose(hashed["estimate"], exact["estimate"])
    change = (hashed["std_error"] / exact["std_error"] - 1).abs().groupby(exact["group"]).max()
    assert 0 < change["large"] < 0.04
    assert change["small"] < 1e-12


def test_a_pool_of_hashed_and_small_groups_has_the_errors_of_its_customers(monkeypatch):
    values = random_matrix(0, 60_000)
    group = np.append(np.arange(59_900) % 40, np.full(100, 40))
    shown = vk.customer_value(vk.Panel.from_matrix(values, pd.DataFrame({"g": group})), by="g")
    rest = ~np.isin(group, shown.largest().groups[:-1])
    exact = vk.customer_value(vk.Panel.from_matrix(values[rest])).to_frame()
    monkeypatch.setattr(sums, "_EXACT_TABLE", 0)
    monkeypatch.setattr(sums, "MOST_BUCKETS", 512)
    curves = vk.customer_value(vk.Panel.from_matrix(values, pd.DataFrame({"g": group})), by="g")
    pool = curves.largest().to_frame().query("group == '(other)'").reset_index()
    assert_allclose(pool[["estimate", "n"]], exact[["estimate", "n"]])
    assert_allclose(pool["std_error"], exact["std_error"], rtol=0.04)
    assert curves.largest().curves["(other)"].sums.tables.shape[2] == 4096 + 100


def test_ids_hash_alike_as_numbers_and_as_text(monkeypatch):
    monkeypatch.setattr(sums, "_EXACT_TABLE", 0)
    monkeypatch.setattr(sums, "MOST_BUCKETS", 4)
    log = random_log(0)
    text = pd.concat([log.astype({"id": str}), log[:1].assign(id="refund only", amount=-1)])
    as_numbers, as_text = (vk.customer_value(panel_of(rows)).to_frame() for rows in (log, text))
    pd.testing.assert_frame_equal(as_numbers, as_text)


def test_memory_follows_rows_and_not_customers_times_periods():
    log = random_log(0, customers=200_000, rows=300_000, days=1000)
    tracemalloc.start()
    panel = panel_of(log, period="day")
    vk.revenue_retention(panel)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < panel.size * panel.periods * 8 / 3
    with pytest.raises(vk.DataError, match="limit is 50,000,000"):
        panel.to_frame()


def test_too_many_groups_are_refused():
    panel = vk.Panel.from_matrix(np.ones((10_001, 2)), pd.DataFrame({"x": range(10_001)}))
    with pytest.raises(vk.DataError, match="10,001 groups"):
        vk.customer_value(panel, by="x")
