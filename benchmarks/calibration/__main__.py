"""Do intervals cover, and do tests hold their level? Prints a row for each case.

    python -m benchmarks.calibration [--replicates 2000] [--results calibration.csv]

It takes about an hour of one core. Finished cells are kept in the results file, so a run resumes.
docs/value-methods.md and docs/experiment-methods.md sum it up.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.calibration import replicates
from benchmarks.calibration.populations import POPULATIONS, grocery_variance_removed

SIZES = (200, 2000, 20_000)
#: Power needs less precision than a level, and gets this fraction of the replicates.
POWER_SHARE = 1 / 8

COVERAGE = {
    "`customer_value`": "customer_value regression",
    "`revenue_retention`": "revenue_retention regression",
    "`value_kaplan_meier`, regression": "value_kaplan_meier regression",
    "`value_kaplan_meier`, ratio": "value_kaplan_meier ratio",
}
TABLES = {
    "Coverage of the area": {label: (f"covers {key}",) for label, key in COVERAGE.items()},
    "Bias of the area": {label: (f"bias {key}",) for label, key in COVERAGE.items()},
    "False verdicts (power)": {
        "50/50 split": ("false 50/50", "power 50/50"),
        "90/10 split": ("false 90/10", "power 90/10"),
        "Looking every week": ("false weekly", "power weekly"),
        "Three arms": ("false three arms", "power three arms"),
        "Segments differ": ("false segments", "power segments"),
        "Ramp test at 5%": ("false ramp",),
        "Called invalid": ("invalid", "power ramp"),
        "`compare` of revenue, 90/10": ("false compare",),
        "`compare` of Kaplan-Meier": ("false restricted mean", "power restricted mean"),
    },
    "Coverage of differences (power)": {
        "Relative effect": ("covers relative",),
        "Band, experiment": ("covers band", "power band"),
        "Band, Kaplan-Meier": ("covers survival band", "power survival band"),
    },
}


def measure(path: Path, count: int) -> pd.DataFrame:
    """A row per population, size and outcome, with its mean over the replicates."""
    done = pd.read_csv(path) if path.exists() else pd.DataFrame(columns=["population", "n"])
    for n in SIZES:
        for name in (*POPULATIONS, "exponential"):
            if ((done["population"] == name) & (done["n"] == n)).any():
                continue
            if name in POPULATIONS:
                truth = replicates.Truth(POPULATIONS[name]())
                studies = {
                    replicates.curves: 1,
                    replicates.levels: 1,
                    replicates.power: POWER_SHARE,
                }
                if name == "CDNOW sample":  # it is here for its one huge customer
                    studies = {replicates.curves: 1}
            else:
                truth, studies = None, {replicates.survival: 1}
            means = pd.concat(
                [
                    replicates.repeat(study, truth, n, int(count * share), name)
                    for study, share in studies.items()
                ]
            )
            cell = pd.DataFrame({"population": name, "n": n, "outcome": means.index, "mean": means})
            done = pd.concat([done, cell]) if len(done) else cell
            done.to_csv(path, index=False)
    return done


def table(results: pd.DataFrame, title: str) -> str:
    means = results.set_index(["outcome", "population", "n"])["mean"].sort_index() * 100
    lines = [f"| {title}, % | Population | " + " | ".join(f"n = {n:,}" for n in SIZES) + " |"]
    lines.append("|---|---|" + "---:|" * len(SIZES))
    for label, (first, *power) in TABLES[title].items():
        for name in dict.fromkeys(results["population"][results["outcome"] == first]):
            cells = [
                f"{means[first, name, n]:z.1f}"
                + "".join(f" ({means[p, name, n]:.0f})" for p in power)
                for n in SIZES
            ]
            lines.append(f"| {label} | {name} | {' | '.join(cells)} |")
            label = ""
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--results", type=Path, default=Path("calibration.csv"))
    arguments = parser.parse_args()
    results = measure(arguments.results, arguments.replicates)
    print(*(table(results, title) for title in TABLES), sep="\n\n")
    print(f"\nVariance removed by the baseline, grocery log: {grocery_variance_removed():.1%}")
