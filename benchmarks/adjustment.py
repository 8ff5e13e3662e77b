"""How often adjusted intervals hold the truth, in simulated studies with confounding.

    python -m benchmarks.adjustment [REPLICATES]      1,000 take about fifteen minutes

docs/survival-methods.md sums its table up. A model is "wrong" where the truth has terms that it
lacks: a product, a threshold and a wave. A wrong outcome has hazards that are not proportional too.
A lognormal or Pareto marker is the strongest confounder, and acts through its logarithm.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

import valuekm as vk

HORIZON = 24
COVARIATES = ["age", "marker", "ill", "site"]
#: Samplers of a skewed marker's standardised logarithm.
LOG_MARKERS = {
    "lognormal": lambda rng, n: rng.normal(size=n),
    "Pareto": lambda rng, n: rng.exponential(size=n) - 1,
}


class World(NamedTuple):
    name: str
    n: int
    outcome_wrong: bool = False
    choice_wrong: bool = False
    confounding: float = 1.0
    groups: int = 2
    competing: bool = False
    monthly: bool = False
    #: A key of LOG_MARKERS, or None for a marker that acts on its own scale.
    marker_distribution: str | None = None


WORLDS = [
    World("Both models right", 500),
    *(World("Outcome model wrong", n, outcome_wrong=True) for n in (500, 3000)),
    *(World("Treatment model wrong", n, choice_wrong=True) for n in (500, 3000)),
    World("Outcome wrong, twice the confounding", 1000, outcome_wrong=True, confounding=2),
    World("Treatment wrong, twice the confounding", 1000, choice_wrong=True, confounding=2),
    World("Outcome wrong, competing events", 1000, outcome_wrong=True, competing=True),
    World("Treatment wrong, competing events", 1000, choice_wrong=True, competing=True),
    World("Outcome wrong, three groups", 1000, outcome_wrong=True, groups=3),
    World("Treatment wrong, whole months", 1000, choice_wrong=True, monthly=True),
    World("Randomised, outcome wrong", 200, outcome_wrong=True, confounding=0),
    World("Both models wrong", 1000, outcome_wrong=True, choice_wrong=True),
    *(World(f"A {name} confounder", 3000, marker_distribution=name) for name in LOG_MARKERS),
]


def draw(world, rng, n):
    """A study, and when each subject would have had the event in each group, if ever."""
    age, marker = rng.uniform(-1.7, 1.7, n), rng.gamma(4, 0.5, n) - 2
    ill, site = rng.random(n) < 0.4 + 0.1 * age, rng.integers(3, size=n)
    straight = 0.5 * age + 0.3 * marker + 0.6 * ill - 0.3 * (site == 2)
    crooked = 0.8 * age * (ill - 0.4) + 0.8 * (marker > 0.3) + 0.4 * np.sin(3 * age) + 0.3 * age
    if world.marker_distribution:
        log_marker = LOG_MARKERS[world.marker_distribution](rng, n)
        straight += 0.8 * log_marker - 0.3 * marker
        marker = 100 * np.exp(1.2 * log_marker)
    groups = np.arange(world.groups)[:, None]

    lean = world.confounding * ((crooked if world.choice_wrong else straight) - 0.4)
    chances = softmax(lean * groups / (world.groups - 1), axis=0)
    group = (rng.random(n) > chances.cumsum(axis=0)[:-1]).sum(axis=0)
    if world.outcome_wrong:
        spread = (0.6 + 0.5 * ill) * rng.normal(size=n)
        times = 30 * np.exp(groups * (0.3 + 0.2 * ill) - crooked + spread)
    else:
        times = 35 * (rng.exponential(size=n) * np.exp(0.4 * groups - straight)) ** (1 / 1.2)
    rival = rng.exponential(70 * np.exp(-0.5 * age)) if world.competing else np.full(n, np.inf)
    lost = np.minimum(rng.exponential(90 * np.exp(-0.3 * age - 0.3 * ill)), 60)
    if world.monthly:
        times, lost = np.ceil(times), np.ceil(lost)
    ends = np.array([times[group, np.arange(n)], rival, lost])
    columns = {"time": ends.min(axis=0), "end": (ends.argmin(axis=0) + 1) % 3, "group": group}
    columns |= {"age": age, "marker": marker, "ill": ill, "site": pd.Categorical(site)}
    return pd.DataFrame(columns), np.where(times < rival, times, np.inf)


def truth(world):
    """The last group's difference from the first in area and at the horizon, and its own curve."""
    _, times = draw(world, np.random.default_rng(0), 4_000_000)
    area, free = np.minimum(times, HORIZON).mean(axis=1), (times > HORIZON).mean(axis=1)
    if world.competing:
        area, free = HORIZON - area, 1 - free
    return np.array([area[-1] - area[0], free[-1] - free[0], free[-1]])


def figures(world, study, adjust):
    """Those three, each with its error, and whether the group is denied a verdict."""
    ends = {"event_value": 1, "competing": [2]} if world.competing else {}
    curves = vk.kaplan_meier(study, time="time", event="end", by="group", adjust=adjust, **ends)
    comparison = curves.compare(0, HORIZON)
    rows = comparison.to_frame().iloc[-2:]
    # Each interval is judged alone, without the allowance for several groups.
    margins = 1.959964 * rows["std_error"].to_numpy()[:, None] * [0, -1, 1]
    point = curves.at(HORIZON).iloc[-1][["estimate", "lower", "upper"]].to_numpy(float)
    limits = np.vstack([rows["difference"].to_numpy()[:, None] + margins, point])
    return limits, world.groups - 1 in comparison.doubts


def row(world, seed, replicates):
    rng, true = np.random.default_rng(seed), truth(world)
    studies = (draw(world, rng, world.n)[0] for _ in range(replicates))
    found = [(*figures(world, s, COVARIATES), figures(world, s, None)[0]) for s in studies]
    adjusted, denied, plain = map(np.array, zip(*found, strict=True))
    covered, plainly = (
        ((x[..., 1] <= true) & (true <= x[..., 2])).mean(0) for x in (adjusted, plain)
    )
    errors = adjusted[:, 0, 0] - true[0]
    shares = (f"{share:.1%}" for share in (*covered, plainly[0], denied.mean()))
    cells = [world.name, f"{world.n:,}", *shares, f"{errors.mean() / errors.std():+z.2f}"]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print(
        "| World | Subjects | Difference in area | Difference at the horizon | One curve "
        "| Area, unadjusted | No verdict | Bias ÷ spread |\n|---|" + "---:|" * 7
    )
    for number, each in enumerate(WORLDS, 1):
        print(row(each, number, int(sys.argv[1]) if sys.argv[1:] else 1000), flush=True)
