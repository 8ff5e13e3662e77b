"""Bias where hazards are not proportional: of a policy's curve, and of the average effect.

    python -m benchmarks.uplift.bias [REPLICATES]

The policy is a fixed one, "treat where x0 > 0", so that its true curve is known.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.uplift import designs
from benchmarks.uplift.fitting import fit
from benchmarks.uplift.trials import HORIZON
from benchmarks.uplift.worlds import STAGES

#: Before the horizon, at it and after it.
TIMES = HORIZON * np.array([0.25, 1, 1.5])


def truths(design: str) -> np.ndarray:
    """The policy's survival at each of TIMES, and then the average effect."""
    world = designs.draw(design, 500_000, 0)[0]
    treat = world.features[["x0"]].to_numpy() > 0
    hazards = np.log(np.where(treat, world.stages[1], world.stages[0]))
    between = np.array([np.interp(TIMES, STAGES, unit) for unit in np.eye(4)])
    return np.append(np.exp(hazards @ between).mean(axis=0), (world.treated - world.control).mean())


def estimates(design: str, seed: int) -> np.ndarray:
    """The same four figures from one trial, a column each, above their lower and upper limits."""
    found = fit(designs.simulate(design, 2000, seed))
    points = found.study.policies.curve(found.study.trial.x[:, 0] > 0).at(TIMES)
    parts = ("estimate", "lower", "upper")
    return np.array([np.append(getattr(points, p), getattr(found.average, p)) for p in parts])


def main(replicates: int = 400) -> None:
    rows = {}
    for design in designs.SETS["not proportional"]:
        errors = [estimates(design, seed) for seed in range(replicates)] - truths(design)
        bias, noise = 100 * errors[:, 0].mean(axis=0), 100 * errors[:, 0].std(axis=0)
        covered = ((errors[:, 1] <= 0) & (errors[:, 2] >= 0)).mean(axis=0)
        cells = zip(bias, noise / replicates**0.5, covered, strict=True)
        rows[design] = [f"{b:+.2f} ± {e:.2f}, {c:.1%}" for b, e, c in cells]
    print("Bias in percentage points, its standard error, and how often the interval covered.")
    print(pd.DataFrame(rows, [*(f"curve at {time:g}" for time in TIMES), "average"]).T.to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
