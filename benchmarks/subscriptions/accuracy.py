"""The 12-month forecast against what was then paid. A month is worth the MRR on its first day."""

from dataclasses import replace

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.subscriptions.exports import read_export
from benchmarks.subscriptions.scenarios import AS_OF, SCENARIOS
from benchmarks.subscriptions.simulator import simulate_business

HORIZON = 12


def list_forecast_dates(as_of):
    """Return the first day of each forecast month, for an `as_of` that ends a month."""
    return pd.date_range(pd.Timestamp(as_of) + pd.Timedelta(days=1), periods=HORIZON, freq="MS")


def forecast_total(panel):
    """Return the estimate, lower limit and upper limit of the total over `HORIZON` months."""
    total = vk.forecast(panel, horizon=HORIZON).total
    return total[["estimate", "lower", "upper"]].to_numpy(float)[0]


def measure_scenario(name, export_name, customer_count, run_count):
    """Return a table row that summarises the forecast's errors in one scenario."""
    scenario = replace(SCENARIOS[name], customer_count=customer_count)
    ratios = []
    for seed in range(run_count):
        business = simulate_business(scenario, seed)
        actual = business.compute_mrr(
            list_forecast_dates(AS_OF), as_of=AS_OF, include_trials=export_name == "trial rows"
        )
        try:
            ratios.append(forecast_total(read_export(business, export_name, AS_OF)) / actual.sum())
        except vk.DataError:
            continue
    row = {"Scenario": name}
    if ratios:
        estimate, lower, upper = np.transpose(ratios)
        row |= {
            "Bias": f"{np.mean(estimate - 1):+.1%}",
            "Mean absolute error": f"{np.abs(estimate - 1).mean():.1%}",
            "Largest error": f"{np.abs(estimate - 1).max():.1%}",
            "Half-width": f"{np.mean((upper - lower) / 2 / estimate):.1%}",
            "Limits held": f"{np.mean((lower <= 1) & (upper >= 1)):.0%}",
        }
    return row | {"Refused": f"{1 - len(ratios) / run_count:.0%}"}


def backtest_policies(path):
    """Return a backtest per year end of the life policies at `path`, and a summary row.

    The revenue lost is `HORIZON` times the MRR on the cut date, less the revenue.
    """
    policies = pd.read_csv(path, parse_dates=["start", "end"])
    columns = {"customer": "customer", "start": "start", "end": "end", "value": "mrr"}
    rows, scores = [], []
    for as_of in pd.date_range("1996-12-31", "2008-12-31", freq="YE"):
        known = policies.loc[policies["start"] <= as_of, list(columns.values())]
        dates = [as_of, *list_forecast_dates(as_of)]
        current_mrr, *future_mrr = (known["mrr"][~(known["end"] <= day)].sum() for day in dates)
        revenue = sum(future_mrr)
        revenue_lost = HORIZON * current_mrr - revenue
        exported = known.assign(end=known["end"].where(known["end"] <= as_of))
        row = {"Cut date": f"{as_of:%Y-%m-%d}", "Revenue": f"{revenue:,.0f}"}
        try:
            panel = vk.Panel.from_subscriptions(exported, **columns, as_of=as_of)
            estimate, lower, upper = forecast_total(panel)
        except vk.DataError:
            rows.append(row | {"Error": "refused"})
            continue
        error, half_width = estimate - revenue, (upper - lower) / 2
        held = lower <= revenue <= upper
        ratios = [x / scale for scale in (revenue, revenue_lost) for x in (error, half_width)]
        scores.append([*np.abs(ratios), held])
        row |= {"Revenue lost": f"{revenue_lost:,.0f}", "Limits held": "yes" if held else "no"}
        rows.append(row | _format_ratios(ratios, "+"))
    *means, coverage = np.mean(scores, axis=0)
    summary = {"Cut date": "Mean absolute", "Limits held": f"{coverage:.0%}"}
    table = pd.DataFrame([*rows, summary | _format_ratios(means, "")])
    order = ["Cut date", "Revenue", "Error", "Half-width", "Revenue lost"]
    return table[[*order, "Error of the loss", "Half-width of the loss", "Limits held"]]


def _format_ratios(ratios, sign):
    return {
        "Error": f"{ratios[0]:{sign}.2%}",
        "Half-width": f"{ratios[1]:.2%}",
        "Error of the loss": f"{ratios[2]:{sign}.1%}",
        "Half-width of the loss": f"{ratios[3]:.1%}",
    }
