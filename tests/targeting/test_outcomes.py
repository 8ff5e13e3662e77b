from dataclasses import replace

import numpy as np
import pytest

from tests.targeting.trials import simulated
from valuekm.targeting import outcomes
from valuekm.targeting.censoring import longest_horizon, losses, same_in_all_arms
from valuekm.targeting.encoding import Encoded
from valuekm.targeting.hazards import Exposure, Hazard, log_risk
from valuekm.targeting.outcomes import gather, reached
from valuekm.targeting.trial import Goal, Trial


def plain_trial(time, event):
    """The same subjects in both arms, with a feature that says nothing."""
    time, event = np.tile(time, 2).astype(float), np.tile(event, 2).astype(bool)
    treated = np.arange(len(time)) >= len(time) / 2
    return Trial(np.zeros((len(time), 1)), (0,), 1 * treated, time, event)


def test_an_event_at_the_horizon_has_not_reached_it_and_a_censoring_has():
    trial = plain_trial([9, 10, 10, 11], [0, 1, 0, 1])
    assert reached(trial, 10)[:4].tolist() == [False, False, True, True]


def test_at_a_tie_the_event_comes_before_the_censoring():
    arm = plain_trial([2, 5, 5, 7, 10, 12], [1, 1, 0, 1, 0, 1]).take(np.arange(6))
    followed = Hazard.fit(losses(arm), np.zeros((6, 1)))
    assert followed.before(np.array([5.0, 6, 10, 11]))[0] == pytest.approx([1, 3 / 4, 3 / 4, 3 / 8])


def test_a_column_that_matters_gets_coxs_coefficient():
    # In R: coxph(Surv(time, event) ~ ridge(x, theta = 1, scale = FALSE), ties = "breslow")
    i = np.arange(200)
    x, event = i % 5 - 2.0, i % 3 > 0
    time = np.ceil((1 + i * 7 % 23) * 1.5**-x)
    score = log_risk(Exposure.of(time, event), np.column_stack([i // 100 - 0.5, x]))
    assert score == pytest.approx(0.69896 * x, abs=1e-3)


@pytest.mark.parametrize(("outcome", "expected"), [("survival", 4 / 9), ("time", 137 / 18)])
def test_completed_outcomes_average_to_kaplan_meier(outcome, expected):
    # The curve is 1, 5/6, 2/3 and 4/9 from times 0, 2, 5 and 7.
    trial = plain_trial([2, 5, 5, 7, 10, 12], [1, 1, 0, 1, 0, 1])
    assert gather(trial, Goal(11, outcome)).outcome.mean() == pytest.approx(expected)


def test_without_censoring_the_outcome_is_what_was_seen():
    trial = plain_trial([1, 3, 5, 8], [1, 1, 1, 1])
    assert gather(trial, Goal(4)).outcome[:4].tolist() == [0, 0, 1, 1]
    assert gather(trial, Goal(4, "time", falling=True)).outcome[:4].tolist() == [-1, -3, -4, -4]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    "dropout",
    [
        lambda x, treated: 0.06 * np.exp(1.2 * x[:, 0] * treated),
        lambda x, treated: np.where((x[:, 0] > 0.4) & treated, 0.15, 0.02),
    ],
)
def test_censoring_by_arm_and_features_leaves_no_bias(dropout, whole):
    trial, rate = simulated(60_000, 0, dropout, whole=whole)
    error = gather(trial, Goal(8)).outcome - np.exp(-8 * rate)
    for rows in (*trial.arms, trial.arms[1] & (trial.x[:, 0] > 0.4)):
        assert abs(error[rows].mean()) < 3 * error[rows].std() / np.sqrt(rows.sum())


def test_the_guide_is_less_noisy_than_the_score_and_agrees_with_it():
    trial, _ = simulated(20_000, 1, lambda x, treated: 0.03, effect=lambda x: 0.7)
    found = gather(trial, Goal(6))
    score, guide = found.scores, replace(found, outcome=found.guide).scores
    assert guide.var() < 0.85 * score.var()
    assert guide.mean() == pytest.approx(score.mean(), abs=0.015)


def test_the_censoring_tests_allow_for_features_and_for_an_effect_on_survival():
    # Treatment changes who is still at risk, which misleads a plain log-rank test of censoring.
    def p_values(seed):
        trial, _ = simulated(
            1500, seed, lambda x, _: 0.06 * np.exp(1.5 * x[:, 0]), lambda x: np.exp(-2 * x[:, 0])
        )
        return [test.p_value for test in same_in_all_arms(trial, 10)]

    assert (np.mean(np.less([p_values(seed) for seed in range(200)], 0.05), axis=0) < 0.085).all()


def test_censoring_that_differs_only_through_a_feature_is_found():
    trial, _ = simulated(3000, 0, lambda x, t: 0.05 * np.exp(np.where(t, 0.5, -0.5) * x[:, 1]))
    by_arm, by_features = same_in_all_arms(trial, 10)
    assert by_arm.p_value > 0.05
    assert by_features.p_value < 1e-6


def test_the_longest_horizon_keeps_ten_subjects_of_each_censored_arm():
    assert longest_horizon(plain_trial(np.arange(1, 101), np.zeros(100))) == 91


def test_scaling_and_filling_come_from_the_training_rows_alone():
    encoding = Encoded.of(np.array([[1, 0], [3, 1], [np.nan, 1]]), (0, 3)).encoding
    new = np.array([[7, 1], [np.nan, 2]])
    assert encoding.apply(new).tolist() == [[5, 0, 1, 0], [0, 0, 0, 1]]


def test_a_large_trial_s_ridge_is_fitted_in_parts_and_still_leaves_only_the_noise(monkeypatch):
    monkeypatch.setattr(outcomes, "_RIDGE_ROWS", 1000)
    rng = np.random.default_rng(0)
    columns, noise = rng.normal(size=(3001, 2)), rng.normal(size=3001)
    left = outcomes._residuals(3 * columns[:, 0] + noise, columns)
    assert np.mean((left - noise) ** 2) < 0.01
