from dataclasses import replace

import numpy as np
import pytest

import valuekm as vk
from tests.targeting.trials import simulated
from valuekm.targeting.policy import Policies
from valuekm.targeting.trial import Trial

TIMES = np.array([0, 2.0, 5, 8])


def unequal(x, treated):
    return 0.05 * np.exp(0.6 * treated + 1.2 * x[:, 0] * treated)


def test_with_censoring_at_random_a_blanket_policy_is_its_arms_kaplan_meier():
    trial, _ = simulated(400, 0, lambda x, treated: 0.05, whole=True)
    ours = Policies(trial, 8, 0.95).curve(np.ones(400, int))
    time, event = trial.time[trial.arms[1]], trial.event[trial.arms[1]]
    plain = vk.kaplan_meier(time=time, event=event).curves["all"]
    for name, column in plain.table().items():
        np.testing.assert_allclose(ours.table()[name], column, atol=1e-12)
    np.testing.assert_allclose(ours.area(7), plain.area(7))
    np.testing.assert_allclose(ours.quantile(0.3), plain.quantile(0.3))
    np.testing.assert_allclose(ours.covariance(TIMES), plain.covariance(TIMES), atol=1e-15)


def test_a_follower_stands_for_one_over_the_share_of_their_arm():
    # Of six, two are treated and weigh 3, and four are controls and weigh 1.5.
    treated = np.array([1, 1, 0, 0, 0, 0])
    trial = Trial(np.zeros((6, 1)), (0,), treated, np.array([1.0, 9, 2, 9, 9, 9]), np.ones(6, bool))
    curve = Policies(trial, 5, 0.95).curve(np.array([1, 0, 0, 0, 1, 1], bool))
    points = curve.at(np.array([1.0, 2]))
    assert points.estimate == pytest.approx([1 / 2, 1 / 4])
    # Influences at time 1 are weight × (alive − 1/2) / 6.
    assert points.std_error[0] == pytest.approx(np.sqrt(1 / 16 + 2 / 64))


def test_under_unequal_dropout_the_curve_finds_the_truth_and_plain_kaplan_meier_does_not():
    trial, rate = simulated(60_000, 0, unequal)
    truth = np.exp(-8 * rate).mean()
    treat = trial.x[:, 1] > -0.5
    point = Policies(trial, 8, 0.95).curve(treat).at(np.array([8.0]))
    follows = treat == trial.arm
    plain = vk.kaplan_meier(time=trial.time[follows], event=trial.event[follows]).at([8])
    assert abs(point.estimate[0] - truth) < 2.5 * point.std_error[0]
    assert plain["estimate"][0] - truth > 4 * point.std_error[0]


def test_past_the_horizon_the_curve_still_allows_for_dropout_by_features():
    # Nobody is lost by the horizon. After it, those likeliest to have the event leave soonest.
    trial, rate = simulated(40_000, 0, lambda x, treated: 1e-9)
    lost = 4 + np.random.RandomState(1).exponential(size=len(trial)) / np.exp(trial.x[:, 0]) * 10
    trial = replace(trial, time=np.minimum(trial.time, lost), event=trial.time <= lost)
    point = Policies(trial, 4, 0.95).curve(trial.x[:, 1] > 0).at(np.array([14.0]))
    plain = vk.kaplan_meier(time=trial.time, event=trial.event).at([14])
    truth = np.exp(-14 * rate).mean()
    assert abs(point.estimate[0] - truth) < 2.5 * point.std_error[0]
    assert plain["estimate"][0] - truth > 5 * point.std_error[0]


def test_dropout_that_a_feature_drives_only_early_leaves_no_bias():
    trial, rate = simulated(150_000, 0, lambda x, treated: 0.04)
    rng = np.random.RandomState(1)
    leaves = rng.uniform(size=len(trial)) < 0.4 * (trial.x[:, 0] + 1)
    lost = np.where(leaves, rng.uniform(0, 1, len(trial)), np.inf)
    time, event = np.minimum(trial.time, lost), trial.event & (trial.time <= lost)
    curve = Policies(replace(trial, time=time, event=event), 12, 0.95).curve(trial.x[:, 1] > 0)
    points = curve.at(TIMES[1:])
    truth = np.exp(-np.outer(TIMES[1:], rate)).mean(axis=1)
    assert (abs(points.estimate - truth) < 2.5 * points.std_error).all()


def test_errors_match_the_spread_over_repeated_trials():
    points, areas = [], []
    for seed in range(200):
        trial, _ = simulated(800, seed, unequal)
        curve = Policies(trial, 8, 0.95).curve(trial.x[:, 1] > 0)
        points.append(np.ravel(curve.at(np.array([8.0]))[:2]))
        areas.append(curve.area(8)[:2])
    for found in (points, areas):
        estimates, errors = np.transpose(found)
        assert errors.mean() == pytest.approx(estimates.std(), rel=0.12)
    assert np.diag(curve.covariance(TIMES)) == pytest.approx(curve.at(TIMES).std_error ** 2)


def test_a_mixed_policys_curve_ends_with_the_arm_that_is_followed_least():
    trial, _ = simulated(2000, 0, lambda x, treated: 0.01)
    cut = np.where(trial.arm, 10, 20)
    time, event = np.minimum(trial.time, cut), trial.event & (trial.time < cut)
    policies = Policies(Trial(trial.x, trial.levels, trial.arm, time, event), 8, 0.95)
    assert policies.curve(trial.x[:, 1] > 0).end == 10
    assert policies.curve(np.zeros(2000, bool)).end == 20
