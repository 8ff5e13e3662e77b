"""Seeded slices of the benchmarks behind docs/uplift-validation.md."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.uplift import accuracy, peers, rejections, theorem


def test_under_both_assumptions_the_threshold_method_finds_uplift_times_the_chance_of_follow_up():
    table, p_value = theorem.both_assumptions(60_000, 1)
    assert table["threshold"].tolist() == pytest.approx(table["theorem"], abs=0.02)
    assert table["default"].tolist() == pytest.approx(table["uplift"], abs=0.03)
    assert p_value > 0.05


def test_under_unequal_dropout_the_threshold_method_is_invalid_and_the_default_is_right():
    found = theorem.unequal_dropout(20_000, 1)
    assert found["threshold"] < 0 < found["truth"]
    assert found["decision"] == "invalid"
    assert found["default"] == pytest.approx(found["truth"], abs=0.02)


@pytest.mark.parametrize(("design", "most"), [("linear", 0.5), ("categories", 0.5), ("corner", 1)])
def test_the_default_model_is_more_accurate_than_grf(design, most):
    ours = np.mean([accuracy.squared_error(design, seed) for seed in peers.SEEDS])
    assert ours < most * json.loads(peers.KEPT.read_text())[design]["grf"]["squared_error"]


def test_the_sequential_tests_do_not_reward_a_model_that_only_fits_noise():
    found = [rejections.rejections("unequal", seed, n=300, model="knn", k=1) for seed in range(6)]
    assert (np.sum(found, axis=0) <= 1).all()


def test_regret_is_what_the_best_arm_would_have_added():
    truth = pd.DataFrame({"true_uplift1": [2, -1, 1], "true_uplift2": [3, -2, 0]})
    assert peers.regret(np.array([1, 2, 1]), truth) == pytest.approx((1 + 2 + 0) / 3)
