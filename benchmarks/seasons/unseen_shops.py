"""Five shops that a model wrote as a blind test, without reading the estimator.

Used like shops.py. Orders are a thinned Poisson process in days, so no effect fits the periods.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class World:
    period: str  # "month", "week" or "day"
    first: str  # the log's first day
    as_of: str  # and its last
    gap: float  # mean days between a live customer's orders
    life: float  # median days until a customer leaves
    summer: float = 0.0  # amplitude of a yearly wave in log demand, highest in late May
    weekend: float = 1.0  # factor on Friday to Sunday
    payday: float = 1.0  # factor from the 25th to the month's end
    events: tuple[tuple[str, int, float], ...] = ()  # (first day, days, factor on demand)
    bargain: float = 1.0  # factor on the life of those who join in a rush
    price: tuple[str, float] = ("2000-01-01", 1.0)  # (day, factor on amounts from then on)
    growth: float = 1.0  # intake at the log's end over that at its start
    drift: float = 1.0  # order rate of the last joiners over that of the first
    spread: float = 0.6  # deviation of customers' log basket size
    trade: float = 0.0  # share of accounts with Pareto baskets and thrice the life


FRIDAYS = tuple((day, 5, 5.0) for day in ("2022-11-24", "2023-11-23", "2024-11-28", "2025-11-27"))
DROPS = (("2024-04-11", 3, 2.5), ("2024-05-31", 3, 2.5), ("2024-07-04", 3, 2.5))
WORLDS = {  # period, first, as_of, gap, life
    "garden centre": World("month", "2022-02-07", "2024-06-17", 70, 500, summer=0.8, growth=1.5),
    "black friday": World(
        "month", "2022-09-01", "2024-12-10", 80, 300, events=FRIDAYS, bargain=0.4, growth=3
    ),
    "office supplies": World(
        "month", "2023-01-01", "2024-09-20", 45, 400, price=("2024-04-01", 1.15), trade=0.04
    ),
    "meal kits": World(
        "week", "2024-01-08", "2024-10-16", 12, 70, summer=-0.2, payday=1.3, growth=4, drift=0.7
    ),
    "mobile game": World(
        "day", "2024-03-15", "2024-07-06", 5, 20, weekend=1.6, events=DROPS, growth=0.4, spread=1.1
    ),
}


def _age(world: World, joined: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """Whole periods from `joined` to `dates`. A short month's anniversary is its last day."""
    if world.period != "month":
        return (dates - joined).astype(int) // (7 if world.period == "week" else 1)
    start, month = joined.astype("M8[M]"), dates.astype("M8[M]")
    anniversary = np.minimum(month + (joined - start), (month + 1).astype("M8[D]") - 1)
    return (month - start).astype(int) - (dates < anniversary)


def _orders(world: World, customers: int, seed: int) -> pd.DataFrame:
    """Each customer's orders, seen or not, for longer than the log lasts. First orders lead."""
    rng, first = np.random.default_rng(seed), np.datetime64(world.first)
    length = int((np.datetime64(world.as_of) - first).astype(int)) + 1
    follow = length + 5
    days = pd.date_range(world.first, periods=length + follow)
    rush = np.ones(len(days))
    for day, count, factor in world.events:
        rush[(days >= day) & (days < pd.Timestamp(day) + pd.Timedelta(days=count))] = factor
    demand = rush * np.exp(world.summer * np.cos((days.dayofyear.values - 145) * 2 * np.pi / 365))
    demand *= np.where(days.dayofweek >= 4, world.weekend, 1)
    demand *= np.where(days.day >= 25, world.payday, 1)

    intake = demand[:length] * world.growth ** np.linspace(0, 1, length)
    joined = rng.choice(length, customers, p=intake / intake.sum())
    trade = rng.random(customers) < world.trade
    life = world.life * np.exp(0.8 * rng.logistic(size=customers)) * np.where(trade, 3, 1)
    life = np.minimum(life * np.where(rush[joined] > 1, world.bargain, 1), follow)
    rate = rng.gamma(1.2, 1 / 1.2, customers) / world.gap * world.drift ** (joined / length)
    basket = rng.lognormal(3.4, world.spread, customers)
    basket *= np.where(trade, 4 * (1 + rng.pareto(2.2, customers)), 1)

    who = np.repeat(np.arange(customers), rng.poisson(rate * life * demand.max()))
    day = joined[who] + (0.5 + rng.random(len(who)) * life[who]).astype(int)
    kept = rng.random(len(who)) * demand.max() < demand[day]
    who, day = np.r_[np.arange(customers), who[kept]], np.r_[joined, day[kept]]
    prices = np.where(days >= world.price[0], world.price[1], 1)
    amount = basket[who] * rng.lognormal(0, 0.45, len(who)) * prices[day]
    return pd.DataFrame({"customer": who, "date": first + day, "amount": amount.round(2)})


def simulate(world: World, customers: int, seed: int) -> tuple[pd.DataFrame, str]:
    """An order log (customer, date, amount), and the last day that it covers."""
    orders = _orders(world, customers, seed)
    return orders[orders.date <= world.as_of], world.as_of


@cache
def truth(world: World, customers: int = 600_000) -> pd.DataFrame:
    """The three curves of those who have finished a period by `as_of`, with nobody censored."""
    orders = _orders(world, customers, seed=10**6)
    who, dates = orders.customer.to_numpy(), orders.date.to_numpy().astype("M8[D]")
    joined = dates[:customers]
    finished = _age(world, joined, np.full(customers, np.datetime64(world.as_of) + 1))
    period, amount = _age(world, joined[who], dates), orders.amount.to_numpy()
    baseline = np.bincount(who, amount * (period == 0))
    kept, count = (finished[who] > 0) & (period < finished.max()), (finished > 0).sum()
    value = np.bincount(period[kept], amount[kept]) / count
    ratio = np.bincount(period[kept], (amount / baseline[who])[kept]) / count
    return pd.DataFrame(
        {
            "customer_value": value,
            "revenue_retention": value / value[0],
            "value_kaplan_meier": ratio,
        }
    ).rename_axis("period")
