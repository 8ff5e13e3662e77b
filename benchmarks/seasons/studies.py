"""Value curves, comparisons and experiments in simulated worlds with a known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.seasons import shops

CUSTOMERS = 8000
COLUMNS = {"customer": "customer", "date": "date", "value": "amount"}
#: Each curve's plain step: the published ratio, or the regression step.
PLAIN = {
    "value_kaplan_meier": "ratio",
    "revenue_retention": "regression",
    "customer_value": "regression",
}


def both_steps(panel: vk.Panel):
    """Each curve by its plain step with limits for sampling alone, and by default."""
    for name, method in PLAIN.items():
        fit = getattr(vk, name)
        yield name, "plain", replace(fit(panel, method=method).curves["all"], dating=None)
        yield name, "default", fit(panel).curves["all"]


def world_run(source, name: str, seed: int) -> list[dict]:
    """Each figure at three quarters of the log's length, and its area, as a share of the truth."""
    world = source.WORLDS[name]
    truth, (log, as_of) = source.truth(world), source.simulate(world, CUSTOMERS, seed)
    period, time = getattr(world, "period", "month"), 3 * len(truth) // 4
    panel = vk.Panel.from_transactions(log, **COLUMNS, as_of=as_of, period=period, closed=True)
    rows = []
    for curve, step, fitted in both_steps(panel):
        estimate, _, lower, upper = np.ravel(fitted.at(np.array([time]))[:4]) / truth[curve][time]
        area, total = fitted.area(time), truth[curve][:time].sum()
        rows.append(
            {
                "world": name,
                "curve": curve,
                "step": step,
                "square": (estimate - 1) ** 2,
                "covers": lower <= 1 <= upper,
                "width": upper - lower,
                "area covers": area.lower <= total <= area.upper,
            }
        )
    return rows


def channels_run(seed: int) -> dict[str, bool]:
    """Whether `compare` tells two identical channels apart, one launched a year after the other."""
    december = shops.WORLDS["december"]
    old, as_of = shops.simulate(december, CUSTOMERS, 2 * seed)
    new, _ = shops.simulate(replace(december, months=12), CUSTOMERS // 2, 2 * seed + 1)
    new = new.assign(customer=new["customer"] + CUSTOMERS, channel="new")
    log = pd.concat([old.assign(channel="old"), new])
    panel = vk.Panel.from_transactions(log, **COLUMNS, as_of=as_of, keep="channel")
    found = {}
    for name, method in PLAIN.items():
        curves = getattr(vk, name)(panel, by="channel", method=method)
        plain = {group: replace(curve, dating=None) for group, curve in curves.curves.items()}
        steps = {
            "plain": replace(curves, curves=plain),
            "default": getattr(vk, name)(panel, by="channel"),
        }
        for step, each in steps.items():
            found[name, step] = each.compare("old").decision["new"] != "unclear"
    return found


def experiment_run(seed: int) -> dict[str, bool]:
    """Tests that enrol for eight weeks up to a doubling of sales, and are looked at every week."""
    rng, n, weeks = np.random.default_rng(seed), 4000, np.arange(-4, 14)
    opening, entry, arm = np.datetime64("2025-10-06"), rng.integers(8, size=n), np.arange(n) % 2
    age = weeks - entry[:, None]
    rate = rng.gamma(0.9, 0.4, (n, 1)) * np.where(weeks >= 8, 2, 1)
    basket = rng.lognormal(3.5, 0.6, (n, 1))
    roster = {
        "customer": np.arange(n),
        "arm": arm,
        "assigned": (opening + 7 * entry).astype("M8[s]"),
    }
    effects = {"none": 0, "fading": np.select([age == 0, (age > 0) & (age < 4)], [0.4, -0.2])}
    found = {}
    for name, effect in effects.items():
        amounts = basket * rng.gamma(3 * rng.poisson(rate * (1 + effect * arm[:, None])), 1 / 3)
        who, week = np.nonzero(amounts)
        dates = (opening + 7 * weeks[week]).astype("M8[s]")
        log = {"customer": who, "date": dates, "amount": amounts[who, week]}
        decisions = []
        for week in range(1, 14):
            clock = {"origin": "assigned", "period": "week", "as_of": opening + 7 * week - 1}
            panel = vk.Panel.from_transactions(log, **COLUMNS, roster=roster, **clock)
            decisions.append(vk.experiment(panel, arm="arm", control=0, horizon=6).decision[1])
        first = next((word for word in decisions if word in ("better", "worse")), None)
        found[name] = first == "better" if name == "fading" else first is not None
    return found
