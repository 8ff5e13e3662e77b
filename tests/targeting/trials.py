"""Simulated trials with known truths, for the tests of uplift."""

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.uplift.fitting import fit
from valuekm.targeting.trial import Trial


def simulated(n, seed, dropout, effect=lambda x: 1.0, whole=False):
    """Exponential times whose rate rises with x; the control's is 0.1 where x is 0."""
    rng = np.random.RandomState(seed)
    x, treated = rng.uniform(-1, 1, (n, 2)), rng.uniform(size=n) < 0.5
    rate = 0.1 * np.exp(x[:, 0]) * np.where(treated, effect(x), 1)
    failure, lost = rng.exponential(size=n) / rate, rng.exponential(size=n) / dropout(x, treated)
    if whole:
        failure, lost = np.ceil(failure / 2) * 2, np.ceil(lost / 2) * 2
    return Trial(x, (0, 0), 1 * treated, np.minimum(failure, lost), failure <= lost), rate


def two_kinds(n=1200, seed=0, rates=((0.1, 0.02), (0.1, 0.3))):
    """Rates of the event in arms A and B, for the kinds "gains" and "loses"."""
    rng = np.random.RandomState(seed)
    kind, arm = rng.randint(2, size=(2, n))
    failure, lost = rng.exponential(size=(2, n)) / [np.array(rates)[kind, arm], np.full(n, 0.02)]
    return pd.DataFrame(
        {
            "kind": np.array(["gains", "loses"])[kind],
            "age": rng.uniform(20, 80, n),
            "arm": np.array(["A", "B"])[arm],
            "time": np.minimum(failure, lost),
            "event": failure <= lost,
        }
    )


def uplift(data, **options):
    return fit(data, **{"control": "A", "horizon": 10, **options})


def shop(n=1500, ramp=False, thinned=False, third=False, leaving=False, **options):
    """Everyone spends about 10 a month. From their origin, arm B adds 4 on phones and −2 else.

    A third arm, C, does the opposite.
    """
    rng = np.random.RandomState(0)
    roster = pd.DataFrame(
        {
            "customer": np.arange(n),
            "assigned": pd.to_datetime(rng.choice(["2025-03-01", "2025-05-01"], n)),
            "arm": rng.choice(["A", "B", "C"][: 2 + third], n),
            "device": rng.choice(["phone", "desk"], n),
        }
    )
    if ramp:
        roster.loc[(roster["assigned"] < "2025-04-01") & (roster["customer"] % 4 > 0), "arm"] = "A"
    if thinned:
        roster = roster[(roster["arm"] == "A") | (roster["customer"] % 2 == 0)]
    orders = roster.merge(
        pd.DataFrame({"date": pd.date_range("2025", periods=7, freq="MS")}), "cross"
    )
    effect = (orders["arm"] != "A") * (orders["date"] >= orders["assigned"])
    suits = (orders["device"] == "phone") == (orders["arm"] == "B")
    amount = rng.gamma(10, 1, len(orders)) + effect * np.where(suits, 4, -2)
    orders = orders.assign(amount=amount, channel=orders["device"])
    orders = orders[(orders["customer"] >= 100) | (orders["date"] >= orders["assigned"])]
    if leaving:  # a third are followed only to the end of June
        roster["left"] = pd.Series(pd.Timestamp("2025-06-30"), roster.index[::3])
        options["until"] = "left"
    how = {"roster": roster, "origin": "assigned", "as_of": "2025-07-31"} | options
    log = orders[["customer", "date", "amount", "channel"]]
    return vk.Panel.from_transactions(log, customer="customer", date="date", value="amount", **how)


def money(panel, **options):
    plan = {"arm": "arm", "control": "A", "features": ["device", "baseline"], "horizon": 4}
    return vk.uplift(panel, **plan | options)


#: What mail and a call add to the mean spend of each kind of user. With no offer it is 10 + age/10.
OFFERS = {"reads": (3.0, 1.0), "talks": (0.0, 5.0), "neither": (-1.0, 0.0)}
COST = {"mail": 0.5, "call": 2}


def offers(n=1500, seed=0, effects=OFFERS):
    """Three arms. The chance of buying is a twenty-fifth of the mean spend."""
    rng = np.random.RandomState(seed)
    kind, arm, age = (
        rng.randint(len(effects), size=n),
        rng.randint(3, size=n),
        rng.uniform(20, 80, n),
    )
    mean = 10 + age / 10 + np.array([(0, *pair) for pair in effects.values()])[kind, arm]
    return pd.DataFrame(
        {
            "kind": np.array(list(effects))[kind],
            "age": age,
            "arm": np.array(["none", "mail", "call"])[arm],
            "spend": rng.normal(mean, 2),
            "bought": np.where(rng.uniform(size=n) < mean / 25, "yes", "no"),
        }
    )


def offered(data, **options):
    plan = {"value": "spend", "arm": "arm", "control": "none", "treated": ["mail", "call"]}
    return vk.uplift(data, **plan | {"features": ["kind", "age"]} | options)
