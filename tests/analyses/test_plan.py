import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import valuekm as vk
from tests.charts.scene import render

LOG = {"customer": "customer", "date": "date", "value": "amount"}
#: (z for 95% + z for 80%)²
Z2 = (1.959964 + 0.841621) ** 2


@pytest.fixture(scope="module")
def normal():
    """A mean of 100 and a deviation of 20, three quarters of whose variance `before` explains."""
    x, noise = stats.zscore(np.random.default_rng(0).normal(size=(2, 3000)), axis=1)
    return pd.DataFrame({"before": x, "y": 100 + 20 * (0.75**0.5 * x + 0.5 * noise)})


@pytest.mark.parametrize(
    ("options", "needed"),
    [
        ({}, 4 * Z2 * 400 / 4),
        ({"adjust": "before"}, 4 * Z2 * 100 / 4),
        ({"split": [9, 1]}, (1 / 0.9 + 1 / 0.1) * Z2 * 400 / 4),
        ({"arms": 3}, 6 * (2.236477 + 0.841621) ** 2 * 400 / 4),
        ({"power": 0.9}, 4 * (1.959964 + 1.281552) ** 2 * 400 / 4),
    ],
)
def test_normal_outcomes_need_what_the_textbook_says(normal, options, needed):
    plan = vk.plan(normal, value="y", effect=0.02, **options)
    assert plan.customers == pytest.approx(needed, rel=0.1)
    assert 0.03 < plan.false_verdicts < 0.065


@pytest.mark.parametrize(("rate", "effect"), [(0.02, 0.3), (0.6, 0.1), (0.3, -0.2)])
def test_a_rate_needs_what_the_textbook_says(rate, effect):
    history = {"bought": np.arange(2000) < 2000 * rate}
    after = rate * (1 + effect)
    needed = 2 * Z2 * (rate * (1 - rate) + after * (1 - after)) / (after - rate) ** 2
    assert vk.plan(history, value="bought", effect=effect).customers == pytest.approx(
        needed, rel=0.1
    )


def test_a_size_gives_the_smallest_effect_and_both_give_the_power(normal):
    plan = vk.plan(normal, value="y", customers=1000, traffic=30)
    assert plan.effect == pytest.approx(math.sqrt(4 * Z2 * 400 / 1000) / 100, rel=0.06)
    assert (plan.sizes, plan.days) == ((500, 500), 34)
    power = vk.plan(normal, value="y", customers=1000, effect=0.025).power
    assert power == pytest.approx(stats.norm.cdf(2.5 / math.sqrt(1.6) - 1.96), abs=0.04)
    assert "Power" in render(plan.figure().make_spec()).texts("axis-title")


def test_one_huge_customer_is_pointed_out():
    """Beside 999 of ±1, a deviation of 100 is about 10,000 / 10,999 of the squares."""
    plan = vk.plan({"y": [200, *([99, 101] * 500)[1:]]}, value="y", effect=0.01)
    assert "One subject makes up 91% of the variance" in repr(plan)


def test_a_log_is_replayed_as_the_experiment_would_read_its_last_periods():
    orders, _ = vk.datasets.ecommerce_experiment()
    plan = vk.plan(vk.Panel.from_transactions(orders, **LOG), effect=0.03, horizon=3)
    first = orders.groupby("customer")["date"].min()
    earlier = first.index[first < "2025-07-01"]
    roster = {"customer": earlier, "arm": np.arange(len(earlier)) % 2}
    panel = vk.Panel.from_transactions(orders, **LOG, roster=roster, origin="2025-07-01")
    found = vk.experiment(panel, arm="arm", control=0, horizon=3).to_frame().iloc[0]
    later = orders[orders["customer"].isin(earlier) & (orders["date"] >= "2025-07-01")]
    assert plan.usual == pytest.approx(later["amount"].sum() / len(earlier))
    needed = len(earlier) * Z2 * (found["std_error"] / (0.03 * plan.usual)) ** 2
    assert plan.customers == pytest.approx(needed, rel=0.12)
    daily = (len(first) - len(earlier)) / 92
    assert plan.days == math.ceil((plan.customers - len(first)) / daily) + 92


def test_a_test_that_the_log_cannot_fill_says_so():
    panel = vk.Panel.from_transactions(vk.datasets.ecommerce(), **LOG)
    plan = vk.plan(panel, effect=0.2, horizon=3)
    assert plan.days == math.inf
    assert "cannot be filled" in repr(plan)
    with pytest.raises(vk.DataError, match="cannot be replayed"):
        vk.plan(panel, horizon=24)


def test_subscriptions_are_replayed_from_those_that_ran():
    """Of 400 that run on 1 October, 100 end in November. Another 200 ended long before."""
    ends = [None] * 300 + ["2024-11-15"] * 100 + ["2024-03-01"] * 200
    table = pd.DataFrame({"id": range(600), "from": "2024-01-01", "to": ends, "mrr": 10})
    columns = {"customer": "id", "start": "from", "end": "to", "value": "mrr"}
    plan = vk.plan(vk.Panel.from_subscriptions(table, **columns, as_of="2024-12-31"), horizon=3)
    assert (plan.usual, plan.customers) == (pytest.approx(25), 300)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effect": 0}, "share of today's figure"),
        ({"effect": 5}, "to over 100%"),
        ({"effect": 1e-9}, "so small an effect"),
        ({"power": 80}, "such as 0.8"),
        ({"customers": 30}, "too few for a test"),
        ({"arms": 1}, "counts the control too"),
        ({"arms": 3, "split": [1, 1]}, "a share above 0 for each arm"),
        ({"value": "rare"}, "Only 3 subjects differ"),
        ({"adjust": "bought"}, "is the outcome"),
        ({"value": None}, "`value` is missing"),
    ],
)
def test_bad_input_is_refused(options, message):
    history = {"bought": np.arange(500) < 150, "rare": np.arange(500) < 3}
    with pytest.raises(vk.DataError, match=message):
        vk.plan(history, **{"value": "bought"} | options)
