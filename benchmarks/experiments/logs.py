"""Logs from which tests are drawn. A test's customers are drawn with replacement, and renamed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.calibration.populations import cdnow_log, grocery_log

HORIZON = 3


@dataclass(frozen=True, eq=False)
class Log:
    """Orders have a `date`; subscriptions have an `end` too."""

    rows: pd.DataFrame
    #: Tests begin here, and the log covers `HORIZON` months from then.
    origin: pd.Timestamp

    @property
    def recurring(self) -> bool:
        return "end" in self.rows

    @property
    def as_of(self) -> pd.Timestamp:
        return self.origin + pd.DateOffset(months=HORIZON) - pd.Timedelta(days=1)

    def moved(self, months: int) -> "Log":
        return Log(self.rows, self.origin + pd.DateOffset(months=months))

    def panel(self, rows: pd.DataFrame | None = None, **options: object) -> vk.Panel:
        rows = self.rows if rows is None else rows
        options |= {"customer": "customer", "value": "amount", "as_of": self.as_of, "closed": True}
        if self.recurring:
            return vk.Panel.from_subscriptions(rows, start="date", end="end", **options)
        return vk.Panel.from_transactions(rows, date="date", **options)

    @cached_property
    def histories(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows of those who are there at the origin, and where each one's begin."""
        rows = self.rows[self.rows["date"] <= self.as_of]
        there = (rows["date"] < self.origin) & (rows["amount"] > 0)
        if self.recurring:  # a change of plan at the origin lets an effect scale what comes after
            there &= ~(rows["end"] < self.origin)
            spans = (rows["date"] < self.origin) & ~(rows["end"] <= self.origin)
            later = rows[spans].assign(date=self.origin)
            chosen = rows["customer"][there]
            rows = pd.concat([rows.assign(end=rows["end"].mask(spans, self.origin)), later])
        else:
            chosen = rows["customer"][there]
        rows = rows[rows["customer"].isin(chosen)].sort_values("customer", ignore_index=True)
        return rows, np.append(np.unique(rows["customer"], return_index=True)[1], len(rows))

    def test(
        self, n: int | None, share: float, effect: float, rng: np.random.Generator
    ) -> vk.Panel:
        """Of `n` drawn customers, or of each one once. The treated's later amounts are scaled."""
        rows, edges = self.histories
        drawn = np.arange(len(edges) - 1) if n is None else rng.integers(len(edges) - 1, size=n)
        n, counts = len(drawn), np.diff(edges)[drawn]
        who = np.repeat(np.arange(n), counts)
        rows = rows.take(np.arange(len(who)) + (edges[drawn] - counts.cumsum() + counts)[who])
        treated = rng.permutation(n) < round(n * share)
        scale = 1 + effect * (treated[who] & (rows["date"] >= self.origin))
        roster = {
            "customer": np.arange(n) + 1,
            "arm": treated.astype(int),
            "device": rng.choice(["phone", "desktop", "tablet"], n, p=[0.5, 0.35, 0.15]),
            "age": rng.uniform(18, 80, n),
        }
        rows = rows.assign(customer=who + 1, amount=rows["amount"] * scale)
        return self.panel(rows, roster=roster, origin=self.origin)


def subscriptions() -> pd.DataFrame:
    """Simulated: three plans, with churn that falls with the plan and with time, and upgrades."""
    rng, n = np.random.default_rng(3), 30_000
    plan, start = rng.choice(3, n, p=[0.7, 0.25, 0.05]), rng.integers(730, size=n)
    end = start + np.ceil(rng.weibull(0.75, n) * np.array([300, 550, 900])[plan]).astype(int)
    change = start + 1 + rng.exponential(1500, n).astype(int)
    grows = (change < end) & (plan < 2)
    price, opened = np.array([10.0, 30.0, 150.0]), pd.Timestamp("2023-01-01")
    spells = pd.DataFrame(
        {
            "customer": np.r_[np.arange(n), np.flatnonzero(grows)] + 1,
            "date": opened + pd.to_timedelta(np.r_[start, change[grows]], "D"),
            "end": opened + pd.to_timedelta(np.r_[np.where(grows, change, end), end[grows]], "D"),
            "amount": np.r_[price[plan], price[plan[grows] + 1]],
        }
    )
    return spells[spells["date"] < "2025-01-01"]


def logs(online_retail_ii: str) -> dict[str, Log]:
    grocery = grocery_log().groupby(["customer", "date"], as_index=False)["amount"].sum()
    grocery = grocery.assign(date=grocery["date"].dt.normalize().dt.tz_localize(None))
    retail = pd.read_csv(online_retail_ii, parse_dates=["date"])
    return {
        "CDNOW": Log(cdnow_log().drop(columns="cds"), pd.Timestamp("1998-04-01")),
        "grocery": Log(grocery, pd.Timestamp("2017-10-01")),
        "Online Retail II": Log(retail, pd.Timestamp("2011-09-01")),
        "subscriptions (simulated)": Log(subscriptions(), pd.Timestamp("2024-10-01")),
    }
