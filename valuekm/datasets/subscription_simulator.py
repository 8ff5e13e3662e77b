"""A seeded simulator of a subscription business, whose true revenue is known on every day.

This module imports nothing from valuekm, so that benchmarks can load it beside an older release.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Dates = NDArray[np.datetime64]

#: The plans from cheapest to dearest, with their monthly list prices.
PLAN_PRICES = {"basic": 20.0, "pro": 50.0, "business": 120.0}
#: The acquisition channels, with their hazard ratios for churn.
CHANNEL_HAZARD_RATIOS = {"ads": 1.4, "search": 1.0, "referral": 0.6}


@dataclass(frozen=True)
class Scenario:
    """The parameters of a business. The defaults give monthly terms and a constant churn rate."""

    customer_count: int = 4000
    #: Customers sign up uniformly from `first_signup` to `last_signup`, both included.
    first_signup: str = "2022-01-01"
    last_signup: str = "2025-12-31"
    #: How many months after `last_signup` are simulated.
    future_months: int = 24
    #: The share of customers on each of `PLAN_PRICES` at signup.
    plan_shares: tuple[float, float, float] = (0.5, 0.35, 0.15)
    #: The share of customers on each billing term, by its length in months.
    term_shares: Mapping[int, float] = field(default_factory=lambda: {1: 1.0})
    #: The probability of cancelling at a renewal, for a monthly term and for any longer one.
    monthly_churn: float = 0.03
    term_churn: float = 0.25
    #: The variance of a gamma frailty with mean 1, which multiplies a customer's hazard of churn.
    frailty_variance: float = 0.0
    #: Whether `CHANNEL_HAZARD_RATIOS` multiply that hazard too.
    channel_effects: bool = False
    trial_days: int = 0
    #: The monthly rate during a trial. It is 0 for a free trial.
    trial_mrr: float = 0.0
    trial_conversion: float = 0.6
    #: The probabilities, per month, of moving one plan up or down on a random day.
    upgrade_rate: float = 0.0
    downgrade_rate: float = 0.0
    #: The probability that a monthly customer pauses at a renewal, for 1 to 3 months.
    pause_rate: float = 0.0
    #: The relative rise of all list prices on `price_rise_date`.
    price_rise: float = 0.0
    price_rise_date: str = "2025-12-10"
    #: Whether existing customers pay it from that date, or from their next renewal.
    price_rise_timing: Literal["immediate", "renewal"] = "immediate"


@dataclass(frozen=True)
class Business:
    """The complete history of a simulated business, including its future."""

    #: A row for each stretch of a billing period with one plan and rate, by customer and start:
    #: `customer`, `channel`, `term_months`, `state` ("trial", "active" or "paused"), `plan`, `mrr`,
    #: `start`, `end` (exclusive), and the billing period's `period_start` and `period_end`.
    segments: pd.DataFrame

    def compute_mrr(
        self, dates: Any, *, as_of: Any = None, include_trials: bool = True
    ) -> NDArray[np.float64]:
        """Return the true MRR on each of `dates`, of the customers who signed up by `as_of`.

        Without `include_trials`, only the customers who have paid by `as_of` count.
        """
        rows = self.segments
        if as_of is not None:
            known = (rows["start"] <= pd.Timestamp(as_of)) & (include_trials | (rows["mrr"] > 0))
            rows = rows[rows["customer"].isin(rows["customer"][known])]
        start, end, mrr = (rows[name].to_numpy() for name in ("start", "end", "mrr"))
        days = pd.DatetimeIndex(dates).to_numpy()
        return np.array([mrr[(start <= day) & (day < end)].sum() for day in days])

    def build_spells(self, as_of: Any) -> pd.DataFrame:
        """Merge consecutive segments with one state, plan and rate, as known on `as_of`.

        The `end` of a spell that still runs on `as_of` is empty.
        """
        as_of = pd.Timestamp(as_of)
        rows = self.segments[self.segments["start"] <= as_of]
        keys = rows[["customer", "state", "plan", "mrr"]]
        is_first = (keys != keys.shift()).any(axis=1).to_numpy()
        ends = rows["end"].where(rows["end"] <= as_of).to_numpy()[np.roll(is_first, -1)]
        spells: pd.DataFrame = rows[is_first].drop(columns=["period_start", "period_end"])
        return spells.assign(end=ends).reset_index(drop=True)


def add_months(dates: Dates, months: Any) -> Dates:
    """Add calendar months to `dates`. A day that a month lacks becomes its last day."""
    month = dates.astype("M8[M]")
    target = month + np.asarray(months).astype("m8[M]")
    same_day = target.astype("M8[D]") + (dates - month.astype("M8[D]"))
    last_day = (target + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    return np.asarray(np.minimum(same_day, last_day))


def simulate_business(scenario: Scenario, seed: int = 0) -> Business:
    """Simulate every customer month by month, from signup to the end of `future_months`."""
    rng = np.random.RandomState(seed)  # its stream never changes between NumPy versions
    size = scenario.customer_count
    first_day, last_day = np.array([scenario.first_signup, scenario.last_signup], "M8[D]")
    signup_days = np.sort(rng.uniform(size=size)) * ((last_day - first_day).astype(int) + 1)
    signup = first_day + signup_days.astype(int).astype("m8[D]")
    anchor = signup + np.timedelta64(scenario.trial_days, "D")
    plan = rng.choice(len(PLAN_PRICES), size, p=scenario.plan_shares)
    term = rng.choice(list(scenario.term_shares), size, p=list(scenario.term_shares.values()))
    channel = rng.choice(len(CHANNEL_HAZARD_RATIOS), size)
    churn_probability = _draw_churn_probabilities(scenario, rng, term, channel)
    subscribed = (rng.uniform(size=size) < scenario.trial_conversion) | (scenario.trial_days == 0)

    # Each event opens a segment, which lasts until the next event or the end of its period.
    events: list[dict[str, Any]] = []

    def record_events(mask: Any, **columns: Any) -> None:
        columns |= {"customer": np.arange(size)}
        events.append({k: np.broadcast_to(v, size)[mask] for k, v in columns.items()})

    if scenario.trial_days:
        trial = {"start": signup, "period_start": signup, "period_end": anchor}
        record_events(slice(None), **trial, plan=plan, state="trial")
    rise_date = np.datetime64(scenario.price_rise_date, "D")
    rises_immediately = scenario.price_rise != 0 and scenario.price_rise_timing == "immediate"
    resume_month = np.zeros(size, int)
    final_day = add_months(np.array([last_day]), scenario.future_months)[0]
    for month in range(int((final_day - first_day).astype(int) / 30) + 2):
        start, end = add_months(anchor, month), add_months(anchor, month + 1)
        churn_draw, pause_draw, length_draw, plan_draw, day_draw = rng.uniform(size=(5, size))
        renews = month % term == 0
        # A paused customer always resumes, and pays for a month before deciding again.
        decides = renews & (month > resume_month)
        subscribed &= ~(decides & (churn_draw < churn_probability)) & (start <= final_day)
        pauses = decides & (term == 1) & (pause_draw < scenario.pause_rate)
        resume_month = np.where(pauses, month + 1 + (3 * length_draw).astype(int), resume_month)
        paused = month < resume_month
        period = {
            "period_start": add_months(anchor, month - month % term),
            "period_end": add_months(anchor, month - month % term + term),
            "state": np.where(paused, "paused", "active"),
        }
        record_events(subscribed & renews, **period, start=start, plan=plan)

        active = subscribed & ~paused
        step = (plan_draw < scenario.upgrade_rate) * 1 - (1 - plan_draw < scenario.downgrade_rate)
        new_plan = np.clip(plan + step * active, 0, len(PLAN_PRICES) - 1)
        offset = 1 + (day_draw * ((end - start).astype(int) - 1)).astype(int)
        change_date = start + offset.astype("m8[D]")
        record_events(new_plan != plan, **period, start=change_date, plan=new_plan)
        if rises_immediately:
            repriced = active & (start <= rise_date) & (rise_date < end)
            plan_then = np.where(change_date <= rise_date, new_plan, plan)
            record_events(repriced, **period, start=rise_date, plan=plan_then)
        plan = new_plan

    rows = pd.DataFrame({k: np.concatenate([event[k] for event in events]) for k in events[0]})
    rows = rows.drop_duplicates(["customer", "start"])
    rows = rows.sort_values(["customer", "start"], ignore_index=True)
    next_start = rows.groupby(["customer", "period_start"])["start"].shift(-1)
    priced_on = rows["start" if rises_immediately else "period_start"]
    prices = np.array(list(PLAN_PRICES.values()))[rows["plan"]]
    prices = (prices * (1 + scenario.price_rise * (priced_on >= rise_date))).round(2)
    unpriced = np.where(rows["state"] == "trial", scenario.trial_mrr, 0.0)
    segments = {
        "customer": rows["customer"] + 1,
        "channel": np.array(list(CHANNEL_HAZARD_RATIOS))[channel[rows["customer"]]],
        "term_months": term[rows["customer"]],
        "state": rows["state"],
        "plan": np.array(list(PLAN_PRICES))[rows["plan"]],
        "mrr": np.where(rows["state"] == "active", prices, unpriced),
        "start": rows["start"],
        "end": next_start.fillna(rows["period_end"]),
        "period_start": rows["period_start"],
        "period_end": rows["period_end"],
    }
    return Business(pd.DataFrame(segments))


def _draw_churn_probabilities(
    scenario: Scenario, rng: np.random.RandomState, term: NDArray[Any], channel: NDArray[Any]
) -> NDArray[np.float64]:
    """Return each customer's probability of cancelling at a renewal."""
    hazard_ratio = np.ones(len(term))
    if variance := scenario.frailty_variance:
        hazard_ratio *= rng.gamma(1 / variance, variance, len(term))
    if scenario.channel_effects:
        hazard_ratio *= np.array(list(CHANNEL_HAZARD_RATIOS.values()))[channel]
    baseline = np.where(term == 1, scenario.monthly_churn, scenario.term_churn)
    return np.asarray(1 - (1 - baseline) ** hazard_ratio)
