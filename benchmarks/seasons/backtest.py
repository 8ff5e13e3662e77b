"""Cut a real log at each month's end, and hold its curves to what those customers went on to do."""

import pandas as pd

import valuekm as vk
from benchmarks.seasons.studies import COLUMNS, both_steps


def backtest(log: pd.DataFrame) -> pd.DataFrame:
    """A row per cut, curve, step and month that is partly filled in and whose truth is known."""
    whole = vk.Panel.from_transactions(log, **COLUMNS).to_frame()
    whole = whole.pivot(index="customer", columns="period", values="value")
    frames = []
    for cut in pd.date_range(log["date"].min().normalize(), log["date"].max(), freq="ME")[2:]:
        panel = vk.Panel.from_transactions(log, **COLUMNS, as_of=cut)
        values = whole.loc[panel.to_frame()["customer"].unique()].dropna(axis="columns")
        paid = values[values[0] > 0]
        truths = {
            "value_kaplan_meier": paid.div(paid[0], axis="index").mean(),
            "revenue_retention": paid.sum() / paid[0].sum(),
            "customer_value": values.mean(),
        }
        for curve, step, fitted in both_steps(panel):
            points = pd.DataFrame(fitted.table()).assign(
                truth=truths[curve], curve=curve, step=step
            )
            frames.append(points[points["n"].between(20, fitted.size - 1)].dropna(subset="truth"))
    points = pd.concat(frames)
    return points.assign(
        error=(points["estimate"] / points["truth"] - 1).abs(),
        covers=points["truth"].between(points["lower"], points["upper"]),
        width=(points["upper"] - points["lower"]) / points["truth"],
    )
