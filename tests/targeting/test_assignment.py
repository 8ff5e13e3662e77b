import numpy as np
import pytest

from valuekm.targeting.assignment import balance
from valuekm.targeting.trial import Trial


def trial(x, levels, treated):
    return Trial(x, levels, 1 * treated, np.ones(len(x)), np.ones(len(x), bool))


def test_balance_is_fishers_test_times_the_number_of_columns():
    # All four treated are among the upper four of eight: one way in 70, doubled, for two columns.
    i = np.arange(8.0)
    found = balance(trial(np.column_stack([i % 2, i]), (0, 0), i >= 4))
    assert found.features == []
    assert found.test.p_value == pytest.approx(4 / 70)
    assert found.test.statistic == pytest.approx(8**0.5)


def test_rare_levels_and_long_tails_in_a_small_arm_raise_no_false_alarm():
    rng = np.random.RandomState(0)
    x = np.column_stack([rng.geometric(0.05, 1000).clip(max=60), rng.lognormal(0, 3, 1000)])
    found = [balance(trial(x, (61, 0), rng.uniform(size=1000) < 0.02)) for _ in range(100)]
    assert sum(each.test.p_value < 0.05 for each in found) <= 5
