"""Seeded input data for each shape that an analysis can take."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

AS_OF, ORIGIN = pd.Timestamp("2024-12-31"), "2024-01-01"
#: Neither alphabetical order nor its reverse puts the control first.
ARMS = ("control", "call", "voucher")
ID_COLUMN = "customer_id"
#: The columns and options that are amounts of money.
MONEY_COLUMNS, MONEY_OPTIONS = ("amount", "mrr", "revenue", "spend"), ("cost", "cac")
_FIRST_DAY, _SUBJECT_COUNT = pd.Timestamp("2022-01-01"), 450
#: Few distinct prices, none of them exact in binary, give sums that tie but for rounding error.
_PRICES = {"basic": 9.99, "plus": 19.9, "pro": 49.7}


@dataclass(frozen=True, eq=False)
class Input:
    """A table, and all the options of an analysis of it. A roster is among the options."""

    table: pd.DataFrame
    options: dict

    def with_options(self, **options):
        return replace(self, options=self.options | options)

    def map_tables(self, transform):
        """Apply `transform` to the table, and to the roster if there is one."""
        roster = self.options.get("roster")
        options = self.options | ({} if roster is None else {"roster": transform(roster)})
        return Input(transform(self.table), options)


@cache
def build_subjects():
    """Return a row per subject: their arm, and features known before assignment."""
    rng, count = np.random.default_rng(1), _SUBJECT_COUNT
    spend = np.exp(rng.normal(4, 1.2, count)).round(2)
    columns = {
        ID_COLUMN: np.arange(count) + 1000,
        "variant": rng.choice(ARMS, count),
        "spend": np.where(rng.random(count) < 0.05, np.nan, spend),
        "age": rng.integers(20, 70, count),
        "region": rng.choice(["north", "south", "west"], count),
    }
    return pd.DataFrame(columns)


def compute_benefit(subjects):
    """Return 1 where a subject's arm helps them: a voucher the young, and a call the old."""
    helpful_arm = np.where(subjects["age"] < 45, "voucher", "call")
    return (subjects["variant"] == helpful_arm).to_numpy(float)


def add_months(dates, months):
    """Add whole months to dates that fall on days 1 to 28."""
    days = np.asarray(dates, "M8[D]")
    month = days.astype("M8[M]")
    return (month + np.asarray(months).astype("m8[M]")).astype("M8[D]") + (days - month)


def build_times():
    rng, subjects = np.random.default_rng(2), build_subjects()
    log_spend = np.log(subjects["spend"].fillna(50).to_numpy()) - 4
    lifetime = rng.exponential(300 * np.exp(0.4 * log_spend + compute_benefit(subjects)))
    follow_up = rng.uniform(200, 700, len(subjects))
    outcome = {"days": np.ceil(np.minimum(lifetime, follow_up)), "died": 1 * (lifetime < follow_up)}
    return Input(subjects.assign(**outcome), {"time": "days", "event": "died"})


def build_dates():
    table = build_times().table
    start = _FIRST_DAY + pd.to_timedelta(table.index % 300, "D")
    table = table.assign(joined=start, exited=start + pd.to_timedelta(table["days"], "D"))
    return Input(table.drop(columns="days"), {"start": "joined", "end": "exited", "event": "died"})


def build_values():
    rng, subjects = np.random.default_rng(3), build_subjects()
    rate = subjects["spend"].fillna(50) ** 0.3 / 3 + 1.5 * compute_benefit(subjects)
    order_count = rng.poisson(rate)
    outcomes = {
        "order_count": order_count,
        "revenue": (order_count * rng.choice(list(_PRICES.values()), len(subjects))).round(2),
        "churned": 1 * (rng.random(len(subjects)) < 0.5 - 0.4 * compute_benefit(subjects)),
    }
    return Input(subjects.assign(**outcomes), {"value": "revenue"})


def draw_signup_dates(rng):
    """Draw dates in the two years before `ORIGIN`, so that all customers finish a year."""
    month, day = rng.integers([[24], [28]], size=(2, _SUBJECT_COUNT))
    return add_months(_FIRST_DAY + pd.to_timedelta(day, "D"), month)


def build_orders():
    rng, subjects = np.random.default_rng(4), build_subjects()
    signup, order_count = draw_signup_dates(rng), 60
    mean_gap = 20 + rng.gamma(2, 40, (len(subjects), 1))
    age = np.cumsum(rng.exponential(mean_gap, (len(subjects), order_count)), axis=1)
    age -= age[:, :1]
    dates = signup[:, None] + age.astype(int).astype("m8[D]")
    is_placed = (age < rng.exponential(900, (len(subjects), 1))) & (dates <= AS_OF)
    customer, dates = np.nonzero(is_placed)[0], dates[is_placed]
    is_boosted = compute_benefit(subjects)[customer] * (dates >= np.datetime64(ORIGIN))
    amount = rng.choice(list(_PRICES.values()), len(dates)) * (1 + is_boosted)
    orders = {
        ID_COLUMN: subjects[ID_COLUMN].to_numpy()[customer],
        "order_date": dates,
        "amount": amount,
        "tier": np.array(list(_PRICES))[customer % len(_PRICES)],
    }
    options = {"customer": ID_COLUMN, "date": "order_date", "value": "amount", "as_of": AS_OF}
    return Input(pd.DataFrame(orders), options)


def build_subscriptions():
    """Return spells of whole months. Some customers then change tier, at once or after a pause."""
    rng, subjects = np.random.default_rng(5), build_subjects()
    start, is_subscribed, spells = draw_signup_dates(rng), np.ones(len(subjects), bool), []
    for _ in range(3):
        is_treated = compute_benefit(subjects) * (start >= np.datetime64(ORIGIN))
        tier = np.where(is_treated, "pro", rng.choice(list(_PRICES), len(subjects)))
        end = add_months(start, rng.geometric(0.07, len(subjects)))
        spell = {ID_COLUMN: subjects[ID_COLUMN], "start_date": start, "end_date": end, "tier": tier}
        spells.append(pd.DataFrame(spell)[is_subscribed & (start <= AS_OF)])
        is_subscribed &= rng.random(len(subjects)) < 0.5
        start = add_months(end, rng.choice([0, 0, 0, 3], len(subjects)))
    table = pd.concat(spells, ignore_index=True)
    table["mrr"] = table["tier"].map(_PRICES)
    table["end_date"] = table["end_date"].where(table["end_date"] <= AS_OF)
    options = {"customer": ID_COLUMN, "start": "start_date", "end": "end_date", "value": "mrr"}
    return Input(table, options | {"as_of": AS_OF})


@cache
def build_input(shape):
    """Return the input of one of the shapes in `Analysis.takes`."""
    builders = {
        "times": build_times,
        "dates": build_dates,
        "values": build_values,
        "orders": build_orders,
        "subscriptions": build_subscriptions,
    }
    return builders[shape]()
