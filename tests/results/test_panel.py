import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import valuekm as vk
from tests.by_hand import histories, orders, panel_of, random_log, random_matrix, seeds
from valuekm.data.customers.customer_tables import readings

NAN = np.nan


def test_a_lapse_counts_whatever_comes_later():
    lapses = vk.Panel.from_matrix([[9, 9, 9, 9, 0, 0, 0, 9]]).lapses(after=2)
    assert lapses[["time", "event"]].to_numpy().tolist() == [[4, 1]]


@given(seeds, st.integers(1, 4))
def test_lapses_follow_the_inactivity_rule(seed, after):
    values = random_matrix(seed, 30, 9) * np.random.default_rng(seed).choice([1, 1, 0, -1], (30, 9))
    expected = []
    for row in values:
        last = (~np.isnan(row)).sum() - 1
        runs = [t for t in range(1, last - after + 2) if (row[t : t + after] <= 0).all()]
        expected.append([runs[0], 1] if runs else [max(0, last - after + 1), 0])
    assert (
        vk.Panel.from_matrix(values).lapses(after)[["time", "event"]].to_numpy().tolist()
        == expected
    )


def test_movements_by_hand():
    values = [[10, 15, 15], [10, 4, NAN], [10, 0, 7], [10, -2, 0]]
    assert vk.Panel.from_matrix(values).movements().to_dict("list") == {
        "period": [1, 2],
        "customers": [4, 3],
        "before": [40, 13],
        "grown": [5, 2],
        "shrunk": [-6, 0],
        "lost": [-22, 0],
        "returned": [0, 7],
        "new": [0, 0],
        "after": [17, 22],
    }


def test_the_cohort_triangle_by_hand():
    log = orders(("a", "01-01", 10), ("a", "02-01", 4), ("b", "01-20", 30), ("c", "02-01", 5))
    assert panel_of(log, as_of="2025-02-28").cohorts().to_dict("list") == {
        "cohort": ["2025-01", "2025-01", "2025-02"],
        "period": [0, 1, 0],
        "customers": [2, 1, 1],
        "active": [2, 1, 1],
        "value": [40, 4, 5],
        "retention": [1, 0.4, 1],
        "complete": [True, False, True],
    }


def test_customers_and_contributions_by_hand():
    values = pd.DataFrame([[10, 5, 1], [20, 15, NAN], [1, 0, 0]], index=["z", "y", "x"])
    panel = vk.Panel.from_matrix(values, pd.DataFrame({"value": [1, 2, 3]}))
    assert_allclose(panel.customers(3)["value"], [16, NAN, 1])
    assert panel.customers()["value_attribute"].tolist() == [1, 2, 3]
    found = panel.contributions(1)[["customer", "share", "of_baseline"]]
    assert found.to_numpy().tolist() == [["y", 0.75, 0.75], ["z", 0.25, 0.5]]


def test_selecting_keeps_the_clocks_of_the_whole_log():
    log = orders(("a", "01-01", 10), ("a", "02-01", 4), ("b", "01-01", 3), ("b", "03-31", 3))
    panel = panel_of(log.assign(shop=["x", "y", "y", "y"]), keep="shop")
    assert histories(panel.select({"shop": "x"})) == {"a": [10, 4, 0]}
    with pytest.raises(vk.DataError, match='No shop "q"'):
        panel.select({"shop": ["x", "q"]})


def test_an_attribute_that_was_not_kept_is_explained():
    with pytest.raises(vk.DataError, match=r'keep=\["country"\]'):
        vk.customer_value(panel_of(random_log(0)), by="country")


def test_the_customer_chart_marks_where_the_rule_gives_up():
    panel = vk.Panel.from_matrix(pd.DataFrame([[5, 0, 0, 5], [5, 0, 5, 5]], index=["a", "b"]))
    frame = readings(panel.store.cells("test"), ["b", "a"], 2)
    assert frame["alive"].tolist() == [True, False, False, False, True, True, True, True]
    assert panel.chart(customers=["a"]).to_dict()["layer"]
    with pytest.raises(vk.DataError, match='no customer "c"'):
        panel.chart(customers=["c"])


def test_a_matrix_roster_is_matched_by_id_where_both_have_one():
    values = pd.DataFrame([[1, 1], [2, 2]], index=pd.Index(["a", "b"], name="id"))
    roster = pd.DataFrame({"id": ["b", "a"], "arm": ["B", "A"]})
    for given_roster in (roster, roster.set_index("id")):
        assert vk.Panel.from_matrix(values, given_roster).customers()["arm"].tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("values", "roster", "message"),
    [
        ([[1, NAN, 1]], None, "Write 0"),
        ([1, 2, 3], None, "a row for each customer"),
        ([[1, 2], 3], None, "a row for each customer"),
        (np.ones((2, 2, 2)), None, "a row for each customer"),
        ([[NAN, NAN]], None, "no values"),
        ([[1, np.inf]], None, "inf"),
        ([[1, 1]], pd.DataFrame({"arm": ["A", "B"]}), "roster has 2 rows"),
    ],
)
def test_a_bad_matrix_is_refused(values, roster, message):
    with pytest.raises(vk.DataError, match=message):
        vk.Panel.from_matrix(values, roster)


def test_a_panel_pickles_and_does_not_follow_later_changes_to_its_input():
    log = random_log(0).assign(shop="x")
    panel = panel_of(log, keep="shop").select({"shop": "x"})
    before = panel.to_frame()
    log.loc[:, "amount"] = 0.0
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(panel)).to_frame(), before)


def test_attributes_that_differ_only_in_case_are_refused_until_settled():
    log = orders(("a", "01-01", 1), ("b", "01-01", 1), ("c", "03-01", 1))
    log["shop"] = ["Leeds", "leeds", "Leeds"]
    with pytest.raises(vk.DataError, match=r'case or spaces: "[Ll]eeds", "[Ll]eeds"\. .*labels='):
        vk.customer_value(panel_of(log, keep="shop"), by="shop")
    merged = panel_of(vk.read(log, labels="merge"), keep="shop")
    assert vk.customer_value(merged, by="shop").groups == ("Leeds",)


def test_a_matrix_roster_is_never_paired_by_position_when_ids_can_do_it():
    values = pd.DataFrame([[10, 10], [10, 0]])
    by_column = pd.DataFrame({"who": ["u2", "u1"], "fate": ["lost", "kept"]})
    by_index = pd.DataFrame({"fate": ["lost", "kept"]}, index=[1, 0])
    for matrix, roster in ((values.set_axis(["u1", "u2"]), by_column), (values, by_index)):
        assert vk.Panel.from_matrix(matrix, roster).customers()["fate"].tolist() == ["kept", "lost"]


def test_a_matrix_column_of_ids_is_not_a_period():
    wide = {"customer": [1001, 1002], "0": [10, 20], "1": [5, 5]}
    assert histories(vk.Panel.from_matrix(wide)) == {1001: [10, 5], 1002: [20, 5]}


@pytest.mark.parametrize("columns", [[0, 1, 3], ["0", "10", "2"], ["id", "month 1", "month 2"]])
def test_matrix_columns_must_be_consecutive_periods(columns):
    with pytest.raises(vk.DataError, match="in order and with none missing"):
        vk.Panel.from_matrix(pd.DataFrame([[1, 1, 1]], columns=columns))


def test_selecting_from_a_matrix_counts_short_histories():
    panel = vk.Panel.from_matrix([[10, 5, 5], [10, 5], [10], [4]], {"g": list("abbc")})
    assert [panel.select({"g": g}).size for g in "abc"] == [1, 2, 1]
