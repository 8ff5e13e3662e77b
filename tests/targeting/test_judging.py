import numpy as np
import pytest

from valuekm.targeting import judging
from valuekm.targeting.judging import Scores
from valuekm.targeting.outcomes import gather
from valuekm.targeting.trial import Goal, Trial


def numbered(n):
    """A trial whose one feature is the subject's number."""
    arm = 1 * (np.arange(n) % 5 == 0)
    return Trial(np.arange(n)[:, None] * 1.0, (0,), arm, np.ones(n), np.ones(n, bool))


def scored(means, arm, residual, skewed=False):
    shares, precision = np.bincount(arm) / len(arm), np.ones(len(arm))
    return Scores(means, shares, arm, residual, skewed, precision, np.zeros((len(arm), len(means))))


def plain(net, arm):
    """The scores of two arms, from each subject's Γ."""
    shares = np.bincount(arm) / len(arm)
    residual = (net - net.mean()) * np.where(arm, 1, -1) * shares[arm]
    return scored(np.array([0, net.mean()]), arm, residual)


def sequential(net, learn, cost=0.0):
    trial, goal, rng = numbered(len(net)), Goal(1, prices=(0, cost)), np.random.default_rng(0)

    def each(trial, pairs):
        return [learn(trial.take(train), trial.x[held])[:, None] for train, held in pairs]

    return judging.sequential_tests(trial, plain(net, trial.arm), goal, each, rng)


def test_each_arm_is_dealt_evenly():
    trial = numbered(200)
    part = trial.deal(10, np.random.default_rng(0))
    assert np.bincount(part[trial.arms[1]]).tolist() == [4] * 10
    assert np.bincount(part).tolist() == [20] * 10


def test_a_block_is_judged_by_a_model_of_the_blocks_before_it():
    seen = []

    def learn(train, x):
        seen.append((set(train.x[:, 0]), set(x[:, 0])))
        return np.zeros(len(x))

    sequential(np.ones(100), learn)
    assert [len(train) for train, _ in seen[:10]] == [*range(10, 100, 10), 10]
    assert all(seen[k][0] | seen[k][1] == seen[k + 1][0] for k in range(8))
    assert not any(train & judged for train, judged in seen)
    assert seen[0] != seen[9]


def test_a_model_that_always_treats_beats_treating_none_and_never_treating_all():
    found = sequential(np.ones(100), lambda train, x: np.ones(len(x)))
    # The terms are √1 to √9, ten times each.
    terms = np.repeat(np.sqrt(np.arange(1, 10)), 10)
    assert found.beats[0].statistic == pytest.approx(terms.mean() / terms.std(ddof=1) * 90**0.5)
    assert found.beats[1].p_value == found.varies.p_value == found.p_value == 1


def test_the_least_gain_is_the_one_sided_limit_against_the_closer_policy():
    # Treating the even subjects gains 1.5 over treating none, and 0.5 over treating all.
    found = sequential(np.tile([3.0, -1], 5000), lambda train, x: 1 - x[:, 0] % 2)
    error = 0.5 / found.beats[1].statistic
    assert found.least_gain(0.95) == pytest.approx(0.5 - 1.645 * error, abs=0.004)


def test_uplift_that_only_equals_the_cost_is_not_treated():
    found = sequential(np.ones(100), lambda train, x: np.full(len(x), 0.5), cost=0.5)
    assert found.beats[0].p_value == 1


def test_a_comparison_of_policies_in_three_arms_by_hand():
    # Outcomes 1 and 3, 2 and 6, 5 and 5; each stands for three subjects.
    arm, residual = np.repeat([0, 1, 2], 2), np.array([-1.0, 1, -2, 2, 0, 0])
    scores = scored(np.array([2.0, 4, 5]), arm, residual)
    weights = scores.weights(np.array([0, 1, 2, 1, 2, 0])) - scores.weights(1)
    terms = [-2 - 3, 0, 1 + 6, 0, 1, -2]
    assert scores.mean(weights) == pytest.approx((np.mean(terms), np.std(terms, ddof=1) / 6**0.5))


def test_a_model_that_is_constant_in_each_fold_gains_in_a_straight_line():
    fold, shares = np.arange(100) % 2, np.linspace(0, 1, 5)
    scores = plain(np.where(fold, 3.0, -1), 1 - fold)
    gain, _ = judging.gain_by_share(Goal(1).net(-1.0 * fold), fold, scores, shares)
    assert gain == pytest.approx(shares)


def test_the_gain_takes_the_highest_scores_first_and_a_budget_stops_at_those_who_gain():
    net, steps = Goal(1).net(np.array([4.0, -2, 8, 0])), np.linspace(0, 1, 5)
    scores, fold = plain(net[:, 1], np.array([1, 0, 1, 0])), np.zeros(4, int)
    assert judging.gain_by_share(net, fold, scores, steps)[0] == pytest.approx([0, 2, 3, 3, 2.5])
    gain, _ = judging.gain_by_budget(net, fold, scores, np.array([0, 2.0]), 2 * steps)
    assert gain == pytest.approx([0, 2, 3, 3, 3])


def test_sparing_a_few_among_whom_nobody_bought_is_no_proof_of_a_gain():
    # An offer adds exactly its cost, 1 point, to a rate of 0.5%. A policy withholds it from 200.
    rng, arm = np.random.RandomState(0), np.arange(4000) % 2
    goal, spare = Goal(0, "yes/no", prices=(0, 0.01)), np.arange(4000) >= 200
    false = np.zeros(2)
    for _ in range(150):
        bought = 1.0 * (rng.uniform(size=4000) < 0.005 + 0.01 * arm)
        trial = Trial(np.zeros((4000, 1)), (0,), arm, 0 * bought, bought < 0, value=bought)
        scores = Scores.of(gather(trial, goal), goal.costs)
        for place, some in enumerate((scores, scores._replace(noise=0 * scores.noise))):
            gain, error = some.mean(some.weights(1 * spare) - some.weights(1))
            false[place] += gain > 1.645 * error
    assert false[0] <= 0.05 * 150
    assert false[1] > 0.1 * 150


def test_sparing_many_who_hardly_ever_buy_is_a_clear_gain():
    # Half never buy, so 2,000 costs of 1 point are saved. At the others' noise, z would be 1.
    rng, arm, keen = np.random.RandomState(0), np.arange(4000) % 2, np.arange(4000) >= 2000
    bought, goal = 1.0 * (rng.uniform(size=4000) < 0.1 * keen), Goal(0, "yes/no", prices=(0, 0.01))
    trial = Trial(1.0 * keen[:, None], (0,), arm, 0 * bought, bought < 0, value=bought)
    scores = Scores.of(gather(trial, goal), goal.costs)
    gain, error = scores.mean(scores.weights(1 * keen) - scores.weights(1))
    assert gain > 2 * error


def test_a_small_arm_with_no_big_spender_does_not_look_harmed():
    rng, arm = np.random.RandomState(0), 1 * (np.arange(1000) < 100)
    harms = {True: 0, False: 0}
    for _ in range(1000):
        spend = rng.lognormal(0, 1.8, 1000)
        means = np.bincount(arm, spend) / [900, 100]
        for skewed in harms:
            scores = scored(means, arm, spend - means[arm], skewed)
            harms[skewed] += scores.effect(1, 0, 0.95)[0].upper < 0
    assert harms[True] <= 25
    assert harms[False] > 80
