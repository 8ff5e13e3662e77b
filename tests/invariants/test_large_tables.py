"""Invariants of the code that only large tables reach: samples of subjects, and sums that tie."""

from functools import cache

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import valuekm as vk
from tests.invariants.figures import RELATIVE_TOLERANCE
from valuekm.targeting.auto import AutoRegressor
from valuekm.targeting.trial import Trial


@cache
def build_table(row_count=30_000):
    rng = np.random.default_rng(0)
    spend, arm = np.exp(rng.normal(size=row_count)), rng.integers(3, size=row_count)
    outcomes = {
        "revenue": rng.poisson(spend * (1 + 0.3 * arm)) * 9.99,
        "days": np.ceil(rng.exponential(20 / spend**0.5)),
        "died": rng.random(row_count) < 0.7,
    }
    return pd.DataFrame({"arm": arm, "spend": spend, **outcomes})


def shuffle_and_rescale(table):
    return table.sample(frac=1, random_state=0).assign(spend=lambda rows: rows["spend"] * 1.37)


def test_adjusted_limits_do_not_depend_on_which_subjects_are_sampled():
    options = {"time": "days", "event": "died", "by": "arm", "adjust": "spend"}
    actual, expected = (
        vk.kaplan_meier(table, **options).at([10, 20])["std_error"]
        for table in (shuffle_and_rescale(build_table()), build_table())
    )
    assert_allclose(actual, expected, RELATIVE_TOLERANCE)


def test_balance_and_subgroups_depend_on_neither_row_order_nor_the_unit():
    options = {"arm": "arm", "control": 0, "value": "revenue", "adjust": "spend"}
    actual, expected = (
        vk.experiment(table, subgroups="spend", **options)
        for table in (shuffle_and_rescale(build_table()), build_table())
    )
    assert_allclose(actual.tests["statistic"], expected.tests["statistic"], RELATIVE_TOLERANCE)
    assert_array_equal(actual.subgroups["n"], expected.subgroups["n"])
    lowest = expected.subgroups.iloc[0]
    limit = float(lowest["level"].removeprefix("up to "))
    assert lowest["n"] == (build_table()["spend"] <= limit).sum() == 10_000


def test_the_default_uplift_model_does_not_depend_on_the_order_of_treated_arms():
    table = build_table()
    features, arm = table[["spend"]].to_numpy(), table["arm"].to_numpy()
    expected, swapped = (
        AutoRegressor().fit(features, table["revenue"], arm=codes).effects(features[:200])
        for codes in (arm, np.array([0, 2, 1])[arm])
    )
    # The model is fitted in single precision.
    assert_allclose(swapped[:, ::-1], expected, atol=1e-4 * np.abs(expected).max())


def test_rounding_error_in_a_baseline_does_not_change_the_folds():
    rng, count = np.random.default_rng(0), 200
    money, arm = rng.random((count, 2)), np.arange(count) % 2

    def compute_order(baseline):
        times, events = np.ones(count), np.zeros(count, bool)
        return Trial(baseline[:, None], (0,), arm, times, events, money).shuffled(seed=0)

    assert_array_equal(
        compute_order(rng.choice([0.1 + 0.2, 0.3], count)), compute_order(np.full(count, 0.3))
    )
