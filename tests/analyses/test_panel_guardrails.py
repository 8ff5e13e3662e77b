"""A panel's guardrails, and its adjustment for each customer's past."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import valuekm as vk

LOG = {"customer": "customer", "date": "date", "value": "amount"}
TEST = {"arm": "arm", "horizon": 3}


@pytest.fixture(scope="module")
def shop():
    orders, roster = vk.datasets.ecommerce_experiment()
    rng = np.random.default_rng(0)
    orders["postage"] = rng.gamma(2, 2, len(orders))
    orders.loc[rng.random(len(orders)) < 0.05, "amount"] *= -1
    return orders, roster.assign(complained=rng.choice(["yes", "no"], len(roster)))


def panel_of(orders, roster, **options):
    return vk.Panel.from_transactions(orders, **LOG, roster=roster, origin="assigned", **options)


@pytest.mark.parametrize("as_of", ["2025-09-30", "2025-05-15"])
def test_guardrails_are_the_means_of_those_who_have_finished(shop, as_of):
    orders, roster = shop
    roster = roster.assign(end=roster["assigned"] + pd.Timedelta(weeks=10))
    rows = orders.merge(roster).query("assigned <= date < end")
    sums = rows.assign(
        orders=rows["amount"] > 0, refunds=-rows["amount"].clip(upper=0), value=rows["amount"]
    ).groupby("customer")[["orders", "refunds", "postage", "value"]].sum()  # fmt: skip
    done = roster[roster["end"] <= pd.Timestamp(as_of) + pd.Timedelta(days=1)]
    each = done.join(sums, on="customer").fillna(0).assign(buyers=lambda t: t["orders"] > 0)
    each["complained"] = each["complained"] == "yes"
    names = ["buyers", "orders", "refunds", "postage", "complained"]
    means = each.groupby("arm")[[*names, "value"]].mean()
    means["value / orders"] = means["value"] / means["orders"]

    guardrails = dict.fromkeys([*names, "value / orders"], "lower")
    panel = panel_of(*shop, keep="postage", period="week", as_of=as_of)
    result = vk.experiment(panel, arm="arm", horizon=10, guardrails=guardrails)
    found = result.unadjusted.scorecard.set_index("metric").iloc[1:]
    assert_allclose(found["control_estimate"], means.loc["control", found.index])
    assert_allclose(found["estimate"], means.loc["free delivery", found.index])
    assert [m.name for m in result.guarded if m.rate] == ["buyers", "complained"]
    assert ("only those who have finished" in result.verdict) == (len(done) < len(roster))


def test_more_refunds_stop_an_arm_that_brings_in_more(shop):
    orders, roster = shop
    rows = orders.merge(roster).query("arm != 'control' and date >= assigned and amount > 0")
    back = rows.sample(frac=0.1, random_state=0)[list(orders)]
    log = pd.concat([orders, back.assign(amount=-back["amount"]), back, back])
    result = vk.experiment(panel_of(log, roster), **TEST, guardrails=["refunds", "buyers"])
    assert result.decision == {"free delivery": "blocked"}
    assert "clearly raises refunds per customer" in result.headline


def test_lower_can_be_better(shop):
    panel = panel_of(*shop)
    result = vk.experiment(panel, arm="arm", horizon=6, better="lower", cost=1)
    assert result.headline.startswith("Do not ship free delivery: it raises value per customer")
    running = result.running_effect()["difference"]
    assert running.iloc[0] == 1
    assert running.iloc[-1] == pytest.approx(result.to_frame()["difference"].iloc[0])


def test_recent_spending_foretells_what_a_mean_cannot():
    """Half spent 100 a year ago and have gone; the others spent it last week, and go on."""
    rng, who = np.random.default_rng(0), np.arange(1000)
    stays = rng.random(1000) < 0.5
    before = {"customer": who, "date": np.where(stays, "2024-12-25", "2024-01-01"), "amount": 100}
    after = {"customer": who[stays], "date": "2025-01-15", "amount": rng.normal(50, 5, stays.sum())}
    roster = pd.DataFrame({"customer": who, "arm": who % 2, "assigned": "2025-01-01"})
    log = pd.concat(map(pd.DataFrame, (before, after)))
    panel = panel_of(log, roster, as_of="2025-01-31", closed=True)
    # The variance is 25² between the two kinds, and half of 5² within them.
    removed = vk.experiment(panel, arm="arm", control=0, horizon=1).variance_removed[1]
    assert removed == pytest.approx(625 / 637.5, abs=0.005)


def test_a_roster_column_narrows_the_interval_and_divides_the_customers(shop):
    orders, roster = shop
    plain = vk.experiment(panel_of(*shop), **TEST)
    totals = panel_of(*shop).customers(3).set_index("customer")["value"]
    treated = roster["arm"] != "control"
    hint = totals[roster["customer"]].to_numpy() / np.where(treated, 1.08, 1)
    roster = roster.assign(score=hint + np.random.default_rng(0).normal(0, 40, len(roster)))
    result = vk.experiment(panel_of(orders, roster), **TEST, adjust="score", subgroups="device")
    assert result.variance_removed["free delivery"] > 0.85 > plain.variance_removed["free delivery"]
    assert result.subgroups["n"].tolist() == roster["device"].value_counts().sort_index().tolist()


def test_a_cancellation_after_the_origin_is_no_part_of_a_past():
    """Half of the control cancel on the day of assignment, and none of the treated."""
    who = np.arange(400)
    leaves = who % 4 == 0
    table = {"id": who, "from": "2024-03-01", "to": np.where(leaves, "2025-01-01", None), "mrr": 10}
    clock = {"roster": {"id": who, "arm": who % 2}, "origin": "2025-01-01", "as_of": "2025-03-31"}
    panel = vk.Panel.from_subscriptions(
        pd.DataFrame(table), customer="id", start="from", end="to", value="mrr", **clock
    )
    result = vk.experiment(panel, **TEST, control=0, guardrails="subscribers")
    assert_allclose(result.scorecard["difference"], [15, 0.5])


def test_what_a_log_lacks_is_named(shop):
    orders, roster = shop
    panel = panel_of(orders.assign(amount=orders["amount"].abs(), note="x"), roster, keep="note")
    for guardrails, message in (
        ("refunds", "it has none"),
        ({"postage": "lower"}, r'keep=\["postage"\]'),
        ({"note": "lower"}, "does not hold amounts"),
    ):
        with pytest.raises(vk.DataError, match=message):
            vk.experiment(panel, **TEST, guardrails=guardrails)
