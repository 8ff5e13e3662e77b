"""Do the defaults stay true through seasons and drift? docs/value-methods.md sums it up.

    python -m benchmarks.seasons [--runs 100] [--retail online_retail_ii.csv] [PART ...]

The parts are worlds, channels, experiments and backtest. Together they take about ten minutes.
The Online Retail II file has a row per invoice: `customer`, `date` and `amount`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.calibration.populations import cdnow_log, grocery_log
from benchmarks.seasons import daily_shops, shops, studies, unseen_shops
from benchmarks.seasons.backtest import backtest

PARTS = ("worlds", "channels", "experiments", "backtest")
STEPS = ("plain", "default")


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---", *["---:"] * (len(heading) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + "\n"


def worlds(source, runs: int) -> str:
    rows = []
    for name in source.WORLDS:
        found = [row for seed in range(runs) for row in studies.world_run(source, name, seed)]
        means = pd.DataFrame(found).groupby(["curve", "step"]).mean(numeric_only=True)
        cells = [
            f"{100 * np.sqrt(each['square']):.1f} ({100 * each['covers']:.0f})"
            for curve in studies.PLAIN
            for each in (means.loc[curve, step] for step in STEPS)
        ]
        default, plain = (means.xs(step, level="step") for step in ("default", "plain"))
        widest = (default["width"] / plain["width"]).max()
        rows.append([name, *cells, f"{widest:.2f}", f"{100 * default['area covers'].min():.0f}"])
    steps = [f"`{curve}`, {step}" for curve in studies.PLAIN for step in STEPS]
    return table(["World", *steps, "Width", "Area"], rows)


def channels(runs: int) -> str:
    rates = pd.DataFrame([studies.channels_run(seed) for seed in range(runs)]).mean()
    rows = [[f"`{c}`", *(f"{100 * rates[c, step]:.1f}" for step in STEPS)] for c in studies.PLAIN]
    return table(["False differences, %", *STEPS], rows)


def experiments(runs: int) -> str:
    rates = pd.DataFrame([studies.experiment_run(seed) for seed in range(runs)]).mean()
    labels = {"none": "No effect: any verdict", "fading": 'A gain that turns to a loss: "better"'}
    return table(["", "%"], [[text, f"{100 * rates[key]:.1f}"] for key, text in labels.items()])


def backtests(retail: Path | None) -> str:
    logs = {"CDNOW": cdnow_log(), "grocery": grocery_log()}
    if retail:
        logs = {"Online Retail II": pd.read_csv(retail, parse_dates=["date"]), **logs}
    rows = []
    for name, log in logs.items():
        points = backtest(log).groupby(["curve", "step"])
        found = points.agg({"error": "mean", "covers": "mean", "width": "median", "n": "size"})
        for curve in studies.PLAIN:
            figures = [found.loc[curve, step] for step in STEPS]
            cells = [f"{100 * f[k]:.0f}" for k in ("error", "covers", "width") for f in figures]
            rows.append([f"{name}, `{curve}`", f"{figures[1]['n']:.0f}", *cells])
    measures = [f"{each}, {step}" for each in ("Error", "Coverage", "Width") for step in STEPS]
    return table(["Log and curve", "Points", *measures], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--retail", type=Path)
    arguments = parser.parse_args()
    if "worlds" in arguments.parts:
        for source in (shops, daily_shops, unseen_shops):
            print(worlds(source, arguments.runs), flush=True)
    if "channels" in arguments.parts:
        print(channels(5 * arguments.runs), flush=True)
    if "experiments" in arguments.parts:
        print(experiments(5 * arguments.runs), flush=True)
    if "backtest" in arguments.parts:
        print(backtests(arguments.retail))
