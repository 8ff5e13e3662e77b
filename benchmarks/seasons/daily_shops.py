"""More simulated shops, built day by day, so that periods can be weeks or days too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

#: A factor for each of some dates, or for each of some ages in days.
Factor = Callable[[pd.DatetimeIndex], np.ndarray]


def steady(when):
    return np.ones(len(when))


@dataclass(frozen=True)
class World:
    period: str = "month"
    periods: int = 24  # length of the log
    last: str = "2024-12-31"  # its last day
    orders: Factor = steady  # on the rate of ordering, by date
    prices: Factor = steady  # on amounts, by date
    intake: Factor = steady  # on the number of new customers, by date
    habit: Factor = steady  # on the rate of ordering, by age in days
    campaigns: float = 0.0  # spread of the log churn rate between monthly cohorts
    keenness: float = 0.0  # monthly drift in new customers' rate of ordering
    pace: float = 1.0  # factor on rates of ordering and of leaving
    regular: bool = False  # whether customers pay once a period, as for a box by subscription


def _summer(dates):
    return 1 + 0.35 * np.cos(2 * np.pi * (dates.day_of_year - 200) / 365)


def _black_friday(dates):
    return _summer(dates) * np.where((dates.month == 11) & (dates.day >= 24), 3, 1)


WORLDS = {
    "weekly": World("week", 78, "2024-11-30", orders=_black_friday, intake=_summer),
    "daily": World(
        "day",
        120,
        "2024-06-30",
        orders=lambda d: (
            np.where(d.day_of_week >= 5, 1.8, 1)
            * np.where((d >= "2024-06-28") & (d <= "2024-06-30"), 2, 1)
        ),
        pace=8,
    ),
    "daily payers": World(
        "day", 56, "2024-06-29", prices=lambda d: 1 + (d.day_of_week == 5), pace=8, regular=True
    ),
    "boxes": World(prices=lambda d: 1 + (d.month == 12), regular=True),
    "price rise": World(prices=lambda d: np.where(d >= "2024-07-01", 1.3, 1)),
    "summer": World(periods=20, last="2024-08-15", orders=_summer),
    "renewals": World(periods=16, habit=lambda age: np.where(abs(age - 380) < 16, 1.5, 1)),
    "campaigns": World(campaigns=0.5),
    "keener cohorts": World(keenness=0.04),
    "ski shop": World(
        last="2025-02-28", orders=lambda d: np.where(d.month.isin([6, 7, 8]), 0.02, 1)
    ),
}


def _shifted(dates: np.ndarray, period: str, count: np.ndarray) -> np.ndarray:
    """Dates some periods later. For months, they must be no later than the 28th."""
    if period != "month":
        return dates + count * {"week": 7, "day": 1}[period]
    month = dates.astype("M8[M]")
    return (month + count).astype("M8[D]") + (dates - month)


def _orders(world: World, customers: int, seed: int) -> pd.DataFrame:
    """Every order in each customer's first `world.periods` periods, past the log's end too."""
    rng, end = np.random.default_rng(seed), np.datetime64(world.last) + 1
    days = pd.date_range(str(_shifted(end, world.period, -world.periods)), periods=1600)
    open_days = days[(days < end) & ((days.day <= 28) | (world.period != "month"))]
    intake = np.asarray(world.intake(open_days))
    joined = rng.choice(open_days.to_numpy("M8[D]"), customers, p=intake / intake.sum())
    month = joined.astype("M8[M]").astype(int)
    campaign = np.random.default_rng(0).lognormal(0, world.campaigns, 1200)[month]
    life = rng.exponential(30.4 / (rng.gamma(0.7, 0.12, customers) * campaign * world.pace + 1e-4))
    basket = rng.lognormal(3.5, 0.7, customers)

    if world.regular:
        who, period = np.divmod(np.arange(customers * world.periods), world.periods)
        date = _shifted(joined[who], world.period, period)
        amount, kept = basket[who], (date - joined[who]).astype(int) < life[who]
    else:
        # Orders are drawn at the highest possible rate, and then thinned to the true one.
        busy, habit = np.asarray(world.orders(days)), np.asarray(world.habit(np.arange(len(days))))
        span = (_shifted(joined, world.period, world.periods) - joined).astype(int)
        span = np.minimum(span, np.ceil(life)).astype(int)
        rate = rng.gamma(0.9, 0.5, customers) * world.pace / 30.4 * busy.max() * habit.max()
        rate *= np.exp(world.keenness * (month - np.median(month)))
        who = np.repeat(np.arange(customers), rng.poisson(rate * span))
        age = rng.integers(span[who])
        chance = busy[(joined[who] + age - days.to_numpy("M8[D]")[0]).astype(int)] * habit[age]
        kept = np.r_[[True] * customers, rng.random(len(who)) * busy.max() * habit.max() < chance]
        who, age = np.r_[np.arange(customers), who], np.r_[0 * span, age]
        date, amount = joined[who] + age, basket[who] * rng.gamma(3, 1 / 3, len(who))
        period = age // {"week": 7, "day": 1}.get(world.period, 1)
        if world.period == "month":
            period = date.astype("M8[M]").astype(int) - month[who]
            period -= _shifted(joined[who], "month", period) > date
    amount = amount * np.asarray(world.prices(days))[(date - days.to_numpy("M8[D]")[0]).astype(int)]
    orders = {"customer": who, "date": date, "amount": amount.round(2).clip(0.01), "period": period}
    # A curve is about the customers who have finished a period.
    return pd.DataFrame(orders)[kept & (_shifted(joined, world.period, 1) <= end)[who]]


def simulate(world: World, customers: int, seed: int) -> tuple[pd.DataFrame, str]:
    """An order log (customer, date, amount), and the last day that it covers."""
    orders = _orders(world, customers, seed)
    return orders.loc[orders.date <= world.last, ["customer", "date", "amount"]], world.last


@cache
def truth(world: World, customers: int = 600_000) -> pd.DataFrame:
    """The three curves by period since the first order, with nobody censored."""
    orders = _orders(world, customers, seed=10**6)
    value = np.zeros((customers, world.periods))
    np.add.at(value, (orders.customer, orders.period), orders.amount)
    value = value[value[:, 0] > 0]
    return pd.DataFrame(
        {
            "customer_value": value.mean(axis=0),
            "revenue_retention": value.sum(axis=0) / value[:, 0].sum(),
            "value_kaplan_meier": (value / value[:, :1]).mean(axis=0),
        }
    )
