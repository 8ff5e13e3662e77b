"""Whether the four exports of one business give the same figures."""

from dataclasses import replace

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.subscriptions.exports import EXPORTS, read_export
from benchmarks.subscriptions.scenarios import AS_OF, SCENARIOS
from benchmarks.subscriptions.simulator import simulate_business

MOVEMENTS = ["new", "reactivation", "expansion", "contraction", "churn"]


def compute_figures(panel, paying_customers):
    """Return the figures to compare, each as a Series or DataFrame with a meaningful index."""
    bridge = vk.bridge(panel).to_frame().set_index("date")
    # Only the export with trial rows knows the customers who are on trial.
    customers = vk.forecast(panel, horizon=12).customers
    expected = customers["expected"][customers["customer"].isin(paying_customers)]
    return {
        "MRR": bridge["end"],
        "Bridge": bridge[MOVEMENTS],
        "Revenue retention": vk.revenue_retention(panel).to_frame().set_index("time")["estimate"],
        "Customer retention": vk.customer_retention(panel).to_frame().set_index("time")["estimate"],
        "Forecast": pd.Series([expected.sum()]),
    }


def compute_relative_difference(actual, expected):
    """Return the largest difference, relative to the largest `expected` figure in its row."""
    actual, expected = pd.DataFrame(actual).align(pd.DataFrame(expected), axis=0, fill_value=0)
    difference = np.abs(actual.to_numpy() - expected.to_numpy()).max(axis=1)
    scale = np.abs(expected.to_numpy()).max(axis=1)
    return (difference / np.maximum(scale, 1e-9)).max()


def compare_exports(customer_count, run_count):
    """Return each export's largest difference from the spells, and from the true MRR."""
    scenario = replace(SCENARIOS["all together"], customer_count=customer_count)
    records = []
    for seed in range(run_count):
        business = simulate_business(scenario, seed)
        paying_customers = business.build_spells(AS_OF).query("mrr > 0")["customer"]
        reference = compute_figures(read_export(business, "spells", AS_OF), paying_customers)
        for name in EXPORTS:
            try:
                figures = compute_figures(read_export(business, name, AS_OF), paying_customers)
            except vk.DataError as error:
                print(f"Refused {name!r} with seed {seed}: {error}")
                continue
            month_ends = pd.DatetimeIndex(figures["MRR"].index) + pd.offsets.MonthEnd(0)
            true_mrr = pd.Series(business.compute_mrr(month_ends), figures["MRR"].index)
            pairs = {"MRR against the truth": (figures["MRR"], true_mrr)}
            pairs |= {key: (figures[key], reference[key]) for key in figures}
            differences = {key: compute_relative_difference(*pair) for key, pair in pairs.items()}
            records.append({"Export": name} | differences)
    largest = pd.DataFrame(records).groupby("Export", sort=False).max()
    return largest.map("{:.4%}".format).reset_index()
