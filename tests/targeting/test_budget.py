from itertools import product

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from valuekm.targeting.budget import Upgrades, allocate


def total(net, chosen):
    return net[np.arange(len(net)), chosen].sum()


def test_the_best_value_for_money_gives_way_where_it_would_waste_the_budget():
    net, prices = np.array([[0, 2.0, 0], [0, 0, 9]]), np.array([0, 1.0, 10])
    assert Upgrades.of(net, prices).within(10).tolist() == [1, 0]
    assert allocate(net, prices, 10).tolist() == [0, 2]
    assert allocate(net, prices, 11).tolist() == [1, 2]
    assert allocate(net, prices, 0.5).tolist() == [0, 0]


@pytest.mark.parametrize("prices", [(0, 0.1, 2), (0, 1, 1), (0, 0, 3), (1, 0.5, 2), (0, 2, 3, 7)])
def test_no_allocation_within_the_budget_gains_more(prices):
    rng, prices = np.random.RandomState(0), np.array(prices, float)
    every = np.array(list(product(range(len(prices)), repeat=6)))
    for _ in range(12):
        net = rng.normal(prices, 1.5, (6, len(prices))).round(rng.choice([0, 6]))
        budget = rng.uniform(6 * prices.min(), 4 * prices.max())
        chosen = allocate(net, prices, budget)
        best = net[np.arange(6), every].sum(axis=1)[prices[every].sum(axis=1) <= budget].max()
        assert prices[chosen].sum() <= budget
        assert total(net, chosen) == pytest.approx(best)


def test_a_long_list_of_a_few_kinds_gets_the_best_head_counts():
    kinds, prices = np.array([[0, 1.0, 5], [0, 0.7, 9], [0, -1, 2]]), np.array([0, 0.3, 7])
    net, budget = np.repeat(kinds, 3000, axis=0), 3000.5
    limits = [
        LinearConstraint(np.kron(np.eye(3), np.ones(3)), 3000, 3000),
        LinearConstraint(np.tile(prices, 3), ub=budget),
    ]
    how = {"integrality": 1, "bounds": Bounds(0, 3000), "options": {"mip_rel_gap": 0}}
    best = -milp(-kinds.ravel(), constraints=limits, **how).fun
    assert total(net, allocate(net, prices, budget)) == pytest.approx(best)


def test_a_budget_that_is_a_whole_number_of_prices_is_spent_in_full():
    net, prices = np.tile([0, 1.0], (100_000, 1)), np.array([0, 0.1])
    assert [allocate(net, prices, budget).sum() for budget in (0.3, 3, 5000)] == [3, 30, 50_000]
