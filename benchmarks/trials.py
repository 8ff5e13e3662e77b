"""How often comparisons of curves are right, on simulated trials. See docs/survival-methods.md.

python -m benchmarks.trials [REPLICATES]      1,000 by default, which takes about four minutes
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

import valuekm as vk

HORIZON, SIZE = 10, 600


def fit(ends, arm, rng, entry=None, **options):
    """`ends` has each subject's time of the event, and perhaps that of a competing one."""
    times = np.vstack([rng.uniform(2, 40, len(arm)), *ends])
    data = pd.DataFrame({"time": times.min(axis=0), "end": times.argmin(axis=0), "arm": arm})
    columns = {"strata": options.pop("strata", None), "entry": entry}
    named = {name: name for name, column in columns.items() if column is not None}
    data = data.assign(**{name: columns[name] for name in named})
    if entry is not None:
        data = data[data["time"] > data["entry"]]
    curves = vk.kaplan_meier(data, time="time", event="end", by="arm", **named, **options)
    return curves.compare(control=0, horizon=HORIZON)


def mean_time(rate):
    return -np.expm1(-rate * HORIZON) / rate


def stratified(strata, ratio, rng):
    """Sicker strata are more often treated. With as many strata as pairs, they are pairs."""
    stratum = np.arange(SIZE) % strata
    risk = rng.normal(size=strata)
    arm = (rng.random(SIZE) < 1 / (1 + np.exp(-risk[stratum]))).astype(int)
    arm = np.arange(SIZE) // strata if 2 * strata == SIZE else arm
    rate = 0.08 * np.exp(0.7 * risk)
    treated, size = np.bincount(stratum, arm), np.bincount(stratum)
    gaps = mean_time(ratio * rate) - mean_time(rate)
    truth = np.average(gaps, weights=treated * (size - treated) / size)
    event = rng.exponential(1 / (rate[stratum] * ratio**arm))
    return fit([event], arm, rng, strata=stratum), truth


def competing(rates, late, rng):
    """`rates` are the treated arm's, of the event and of death. The control's are 0.04 and 0.08."""
    arm, rates = np.arange(SIZE) % 2, np.array([(0.04, 0.08), rates])
    lost = rates[:, 0] / rates.sum(axis=1) * (HORIZON - mean_time(rates.sum(axis=1)))
    entry = rng.uniform(-3, 5, SIZE).clip(0) if late else None
    ends = rng.exponential(1 / rates[arm]).T
    return fit(ends, arm, rng, entry, competing=2), lost[1] - lost[0]


def changing(before, after, rng):
    """The hazard ratio changes at time 4."""
    arm, need = np.arange(SIZE) % 2, rng.exponential(1 / 0.08, SIZE)
    early, late = before**arm, after**arm
    return fit([np.where(need < 4 * early, need / early, 4 + (need - 4 * early) / late)], arm, rng)


COVERAGE = {
    "5 strata, no effect": partial(stratified, 5, 1.0),
    "5 strata, hazard ratio 0.7": partial(stratified, 5, 0.7),
    "100 strata of 6, hazard ratio 0.7": partial(stratified, 100, 0.7),
    "300 pairs, hazard ratio 0.7": partial(stratified, 300, 0.7),
    "Competing risks, no effect": partial(competing, (0.04, 0.08), False),
    "The same with late entry": partial(competing, (0.04, 0.08), True),
    "Competing risks, only death is likelier": partial(competing, (0.04, 0.16), False),
}
CROSSING = {"1": (1, 1), "0.7": (0.7, 0.7), "1, then 0.5": (1, 0.5), "0.5, then 1": (0.5, 1)}
CROSSING |= {"1.5, then 0.5": (1.5, 0.5), "2, then 0.3": (2, 0.3)}


def covers(world, rng):
    comparison, truth = world(rng)
    area = comparison.areas[1]
    return area.lower < truth < area.upper, comparison.tests["p_value"][0] < 0.05


def notices(ratios, rng):
    comparison = changing(*ratios, rng)
    return bool(comparison.drifting), bool(comparison.crossings)


def table(heading, trial, worlds, replicates):
    print(f"\n| {heading} |\n|---|---:|---:|")
    for name, world in worlds.items():
        rng = np.random.default_rng(0)
        shares = np.mean([trial(world, rng) for _ in range(replicates)], axis=0)
        print(f"| {name} | {shares[0]:.1%} | {shares[1]:.1%} |", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    table("Trial | The interval covers | Log-rank or Gray's test rejects", covers, COVERAGE, count)
    table('Hazard ratio | "Not proportional" | "The curves cross"', notices, CROSSING, count)
