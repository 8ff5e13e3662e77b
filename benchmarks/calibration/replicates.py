"""One replicate of each study, through the public functions. Each returns named outcomes."""

from dataclasses import replace

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.calibration.populations import HORIZON, Population
from valuekm.data.customers.cells import Block

OPENING = np.datetime64("2025-01-06", "s")
DAY = np.timedelta64(86_400, "s")
PERIOD_DAYS, ENTRY_DAYS = 7, 56
LAST_DAY = ENTRY_DAYS + HORIZON * PERIOD_DAYS - 1
#: A single look on this day finds half of the customers short of the horizon.
EARLY_DAY = LAST_DAY - ENTRY_DAYS // 2
SPLITS = {"even": [0.5, 0.5], "uneven": [0.9, 0.1], "three": [1 / 3, 1 / 3, 1 / 3]}


class Truth:
    """What samples from a population estimate."""

    def __init__(self, population: Population):
        v, self.around = population
        self.lifecycle = v
        paid = v[v[:, 0] > 0]
        self.area = {
            "customer_value": v.sum(axis=1).mean(),
            "revenue_retention": paid.sum() / paid[:, 0].sum(),
            "value_kaplan_meier": (paid / paid[:, :1]).sum(axis=1).mean(),
        }
        self.means = self.around[:, 1:].mean(axis=0)
        total, baseline = self.around[:, 1:].sum(axis=1), self.around[:, 0]
        residual = total.std() * np.sqrt(1 - np.corrcoef(total, baseline)[0, 1] ** 2)
        self.noise = residual / total.mean()

    def detectable(self, n: int) -> float:
        """The relative gain that an ideal 50/50 test with complete data finds 80% of the time."""
        return 2.8 * self.noise * 2 / np.sqrt(n)


def curves(truth: Truth, n: int, rng: np.random.Generator) -> dict[str, float]:
    """Customers join evenly over twelve periods, so five in twelve have an incomplete area."""
    values = truth.lifecycle[rng.integers(len(truth.lifecycle), size=n)]
    values[np.arange(HORIZON) > rng.integers(2 * HORIZON, size=(n, 1))] = np.nan
    panel = vk.Panel.from_matrix(values, {"group": rng.random(n) < 0.1})
    found = {}
    for name, method in (
        ("customer_value", "regression"),
        ("revenue_retention", "regression"),
        ("value_kaplan_meier", "regression"),
        ("value_kaplan_meier", "ratio"),
    ):
        fit = getattr(vk, name)(panel, method=method)
        if fit.curves["all"].longest_horizon < HORIZON:
            found[f"covers {name} {method}"] = False  # a refusal counts as a miss
            continue
        area = fit.area(HORIZON).iloc[0]
        found[f"covers {name} {method}"] = area["lower"] <= truth.area[name] <= area["upper"]
        found[f"bias {name} {method}"] = area["estimate"] / truth.area[name] - 1
    groups = vk.revenue_retention(panel, by="group")
    usable = all(curve.longest_horizon >= HORIZON for curve in groups.curves.values())
    found["false compare"] = usable and groups.compare(False, HORIZON).decision[True] != "unclear"
    return found


class Trial:
    """Customers drawn from a population, and assigned over eight weeks."""

    def __init__(self, truth: Truth, n: int, rng: np.random.Generator):
        values = truth.around[rng.integers(len(truth.around), size=n)]
        self.entry, self.draw = rng.integers(ENTRY_DAYS, size=n), rng.random(n)
        self.entry[0] = ENTRY_DAYS - 1
        # Segments by baseline differ greatly in spread, which is the hard case for their test.
        rank = np.argsort(np.argsort(values[:, 0] + 1e-9 * rng.random(n))) / n
        self.segment = np.searchsorted([0.5, 0.8], rank)
        self.who, self.period = np.nonzero((values != 0) | (np.arange(HORIZON + 1) == 0))
        self.value = values[self.who, self.period]
        self.date = OPENING + (self.entry[self.who] + (self.period - 1) * PERIOD_DAYS) * DAY

    def panel(self, day, gain=0.0, treated="even") -> vk.Panel:
        """The log as seen on a day. The last arm of one split spends more by the share `gain`."""
        arms = {name: np.searchsorted(np.cumsum(s), self.draw) for name, s in SPLITS.items()}
        # In a ramp, the treated share is 25% for the first half of entry and 75% after it.
        arms["ramp"] = (self.draw < np.where(self.entry < ENTRY_DAYS / 2, 0.25, 0.75)).astype(int)
        lift = (gain * (arms[treated] == len(SPLITS[treated]) - 1))[self.who] * (self.period > 0)
        known = {"entry": OPENING + self.entry * DAY, "segment": self.segment, **arms}
        return vk.Panel.from_transactions(
            {"id": self.who, "date": self.date, "amount": self.value * (1 + lift)},
            customer="id",
            date="date",
            value="amount",
            period="week",
            as_of=OPENING + day * DAY,
            roster={"id": np.arange(len(self.entry)), **known},
            origin="entry",
            baseline=1,
            closed=True,  # histories stop at the horizon, so a small log can end in silence
        )


def rewound(panel: vk.Panel, days: int) -> vk.Panel:
    """A panel as it was some days earlier. This is quicker than reading the log anew."""
    clock, cells = replace(panel.clock, as_of=panel.clock.as_of - days), panel.store.held
    last, blocks = clock.last(cells.start), []
    for at, block in cells.placed():
        seen = np.flatnonzero(block.period <= last[at].take(block.customer))
        blocks.append(Block(block.size, *(column.take(seen) for column in block[1:])))
    cells = replace(cells, last=last, blocks=tuple(blocks))
    return replace(panel, clock=clock, store=replace(panel.store, held=cells))


def judge(panel: vk.Panel, arm: str = "even", *, final: bool = True, by=None) -> vk.Comparison:
    split = SPLITS.get(arm)
    return vk.experiment(
        panel, arm=arm, control=0, horizon=HORIZON, split=split, final=final, by=by
    )


def watch(panel: vk.Panel) -> str:
    """Look at a finished experiment as it was each week, and stop at the first verdict."""
    for days in range(LAST_DAY - 13, -1, -7):
        decision = judge(rewound(panel, days), final=False).decision[1]
        if decision in ("better", "worse"):
            break
    return decision


def levels(truth: Truth, n: int, rng: np.random.Generator) -> dict[str, float]:
    trial, gain = Trial(truth, n, rng), truth.detectable(n)
    complete = trial.panel(LAST_DAY)
    panel = rewound(complete, LAST_DAY - EARLY_DAY)
    even, gained = judge(panel, by="segment"), judge(trial.panel(EARLY_DAY, gain))
    area, band = gained.to_frame().iloc[0], gained.over_time()
    effect = gain * truth.means[: len(band)]
    return {
        "false 50/50": _decided(even),
        "false 90/10": _decided(judge(panel, "uneven")),
        "false three arms": _decided(judge(panel, "three")),
        "false weekly": watch(complete) in ("better", "worse"),
        "false segments": _p(even, "segments") < 0.05,
        "false ramp": _p(even, "ramp") < 0.05,
        "invalid": even.decision[1] == "invalid",
        "power 50/50": gained.decision[1] == "better",
        "covers relative": not (gain < area["relative_lower"] or gain > area["relative_upper"]),
        "covers band": not ((effect < band["lower"]) | (effect > band["upper"])).any(),
        "power band": (band["lower"] > 0).any(),
    }


def power(truth: Truth, n: int, rng: np.random.Generator) -> dict[str, float]:
    trial, gain = Trial(truth, n, rng), truth.detectable(n)
    uneven, three = (judge(trial.panel(EARLY_DAY, gain, arm), arm) for arm in ("uneven", "three"))
    one_segment = trial.panel(EARLY_DAY, 3 * gain * (trial.segment == 2))
    return {
        "power 90/10": uneven.decision[1] == "better",
        "power three arms": three.decision[2] == "better",
        "power weekly": watch(trial.panel(LAST_DAY, gain)) == "better",
        "power segments": _p(judge(one_segment, by="segment"), "segments") < 0.05,
        "power ramp": judge(one_segment, "ramp").decision[1] == "invalid",
    }


def survival(_: None, n: int, rng: np.random.Generator) -> dict[str, float]:
    """Exponential times in two arms, with uniform censoring."""
    arm, ratio, found = np.arange(n) % 2, np.exp(-2.8 * np.sqrt(8 / n)), {}
    for name, rate in (("false", 1.0), ("power", ratio)):
        event, seen = rng.exponential(size=n) / np.where(arm, rate, 1), rng.uniform(0, 3, n)
        trial = pd.DataFrame({"time": np.minimum(event, seen), "event": event <= seen, "arm": arm})
        result = vk.kaplan_meier(trial, time="time", event="event", by="arm").compare(0, 1.5)
        found[f"{name} restricted mean"] = _decided(result)
    band = result.over_time()
    effect = np.exp(-ratio * band["time"]) - np.exp(-band["time"])
    found["covers survival band"] = not ((effect < band["lower"]) | (effect > band["upper"])).any()
    found["power survival band"] = (band["lower"] > 0).any()
    return found


def _decided(result: vk.Comparison) -> bool:
    return any(side in ("better", "worse") for side in result.decision.values())


def _p(result: vk.Comparison, test: str) -> float:
    tests = result.tests
    return tests["p_value"].to_numpy()[tests["test"].to_numpy() == test][0]


def repeat(study, truth: Truth | None, n: int, count: int, name: str = "") -> pd.Series:
    """The mean of each outcome over seeded replicates."""
    rows = [
        study(truth, n, np.random.default_rng([n, seed, *name.encode()])) for seed in range(count)
    ]
    return pd.DataFrame(rows).astype(float).mean()
