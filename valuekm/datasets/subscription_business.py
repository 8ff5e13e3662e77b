"""A simulated subscription business, as its billing system would export it."""

import numpy as np
import pandas as pd

from valuekm.datasets.subscription_simulator import (
    PLAN_PRICES,
    Business,
    Scenario,
    simulate_business,
)

SEED = 2025
SCENARIO = Scenario(
    customer_count=5000,
    first_signup="2023-01-01",
    last_signup="2025-12-31",
    term_shares={1: 0.7, 12: 0.3},
    channel_effects=True,
    trial_days=14,
    upgrade_rate=0.015,
    downgrade_rate=0.005,
    pause_rate=0.02,
)


def subscriptions() -> pd.DataFrame:
    """A simulated subscription business, exported on 31 December 2025. No customer is real.

    5,000 customers sign up from January 2023. Each has a row for every plan that they held, with
    `customer`, `channel`, `plan`, `interval` ("month" or "year"), the `price` per interval,
    `start`, `end` (the first day without it, or empty) and `trial_end`. A pause has a price of 0.

    The plans "basic", "pro" and "business" cost 20, 50 and 120 a month. A free trial lasts 14 days,
    and 60% convert. At a renewal, 3% of monthly and 25% of annual customers from "search" cancel.
    That hazard is 1.4 times as high for "ads", and 0.6 times for "referral". Each month, a customer
    moves one plan up with probability 1.5% and down with 0.5%, where there is such a plan, and 2%
    of monthly customers pause for one to three months.

    The true MRR on the export date is 106,140. These customers go on to bring 1,161,000 in 2026,
    counting each month at the MRR of its first day.

    >>> import valuekm as vk
    >>> panel = vk.Panel.from_subscriptions(
    ...     subscriptions(), customer="customer", start="start", end="end", value="price",
    ...     per="interval", trial_end="trial_end", keep=["plan", "channel"], as_of="2025-12-31",
    ... )
    >>> round(float(vk.bridge(panel).to_frame()["end"].iloc[-1]))
    106140
    """
    segments = simulate_business(SCENARIO, SEED).segments
    # A billing system shows a trial as the start of a subscription at its list price.
    is_trial = segments["state"] == "trial"
    trial_ends = segments[is_trial].set_index("customer")["end"]
    segments.loc[is_trial, "mrr"] = segments["plan"][is_trial].map(PLAN_PRICES)
    segments.loc[is_trial, "state"] = "active"
    spells = Business(segments).build_spells(SCENARIO.last_signup)
    return spells[["customer", "channel", "plan"]].assign(
        interval=np.where(spells["term_months"] == 1, "month", "year"),
        price=spells["mrr"] * spells["term_months"],
        start=spells["start"],
        end=spells["end"],
        trial_end=spells["customer"].map(trial_ends),
    )
