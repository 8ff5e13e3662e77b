"""Shops: a real order log, and two simulated experiments."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd


def ecommerce() -> pd.DataFrame:
    """Real orders of 2,357 CDNOW customers in 1997-98: `customer`, `date`, `cds`, `amount` ($).

    From Fader and Hardie, "Forecasting Repeat Sales at CDNOW: A Case Study", Interfaces 31 (2001).

    >>> ecommerce()["customer"].nunique()
    2357
    """
    with files("valuekm.datasets").joinpath("cdnow.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip", parse_dates=["date"])


class ShopExperiment(NamedTuple):
    orders: pd.DataFrame
    roster: pd.DataFrame


def ecommerce_experiment() -> ShopExperiment:
    """A simulated shop's test of free delivery, as `(orders, roster)`. No customer is real.

    `orders` has `customer`, `date` and `amount`, from July 2024 to September 2025. `roster` has
    `customer`, `assigned` (January to March 2025), `arm` ("control" or "free delivery"), `device`
    and `distance_km`. Free delivery cuts the rate of leaving from 6% a month to 4%, and raises the
    rate of ordering by 1% for every 4 km from the warehouse. The device makes no difference.

    >>> orders, roster = ecommerce_experiment()
    >>> sorted(set(roster["arm"]))
    ['control', 'free delivery']
    """
    rng = np.random.RandomState(2025)  # its stream never changes between NumPy versions
    n, month = 6000, 365.25 / 12
    opened, days = np.datetime64("2024-07-01", "D"), 457
    assigned = 184 + rng.randint(90, size=n)
    treated = rng.uniform(size=n) < 0.5
    distance = rng.uniform(0, 40, n).round(1)
    leaves = assigned + month * rng.exponential(size=n) / np.where(treated, 0.04, 0.06)
    boost = 1 + treated * distance / 400

    # Orders are drawn at the highest possible rate, and then thinned to the true one.
    who = np.repeat(np.arange(n), rng.poisson(1.1 * rng.gamma(2.5, 0.4, n) * days / month))
    day = rng.randint(days, size=len(who))
    rate = np.where(day < assigned[who], 1, boost[who] * (day < leaves[who]))
    amount = rng.lognormal(3.5, 0.4, n)[who] * rng.lognormal(0, 0.4, len(who))
    date = opened + day.astype("m8[D]")
    orders = pd.DataFrame({"customer": who + 1, "date": date, "amount": amount.round(2)})
    orders = orders[1.1 * rng.uniform(size=len(who)) < rate]
    roster = {
        "customer": np.arange(n) + 1,
        "assigned": opened + assigned.astype("m8[D]"),
        "arm": np.where(treated, "free delivery", "control"),
        "device": rng.choice(["desktop", "phone", "tablet"], n, p=[0.35, 0.5, 0.15]),
        "distance_km": distance,
    }
    return ShopExperiment(
        orders.sort_values(["date", "customer"], ignore_index=True), pd.DataFrame(roster)
    )


def email_test() -> pd.DataFrame:
    """A simulated test of two newsletters, with a row per user. No user is real.

    It has `user`, `arm` ("no e-mail", "weekly" or "daily"), `device`, last year's spending in
    `history`, and then `orders`, `spend` and `unsubscribed`. The weekly letter raises the rate of
    ordering by 15%. The daily one raises it by 25%, and unsubscribing from 10% to 13%.

    >>> email_test().shape
    (60000, 7)
    """
    rng = np.random.RandomState(2026)
    n = 60_000
    arm, keenness = rng.randint(3, size=n), rng.gamma(1.5, 1, n)
    orders = rng.poisson(0.3 * keenness * np.array([1, 1.15, 1.25])[arm])
    users = {
        "user": np.arange(n) + 1,
        "arm": np.array(["no e-mail", "weekly", "daily"])[arm],
        "device": rng.choice(["desktop", "phone", "tablet"], n, p=[0.35, 0.5, 0.15]),
        "history": (40 * rng.gamma(0.01 + 3 * keenness)).round(2),
        "orders": orders,
        "spend": (orders * rng.lognormal(3.5, 0.5, n)).round(2),
        "unsubscribed": rng.uniform(size=n) < np.array([0.1, 0.1, 0.13])[arm],
    }
    return pd.DataFrame(users)
