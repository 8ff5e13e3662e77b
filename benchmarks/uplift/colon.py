"""The colon trial with its arms shuffled: no policy can then do better than any other.

python -m benchmarks.uplift.colon
"""

import numpy as np
import pandas as pd

import valuekm as vk
from valuekm.reporting.colon import FEATURES

PROTOCOL = {"model": "knn", "k": 1, "censoring": "ignore"}


def fit(trial: pd.DataFrame, **options: object) -> vk.Uplift:
    """Levamisole against observation, at the third quartile unless told otherwise."""
    columns = {"time": "time", "event": "status", "arm": "rx", "features": FEATURES, "id": "id"}
    plan = {"control": "Obs", "treated": "Lev", "horizon": "q3"}
    return vk.uplift(trial, **columns | plan | options)


def shuffled(count: int, **options: object) -> pd.Series:
    """For each shuffle of the arms, the policy curve at the horizon less the pooled curve."""
    trial = vk.datasets.colon().query("rx != 'Lev+5FU'")
    pooled = vk.kaplan_meier(trial, time="time", event="status")
    rises = []
    for seed in range(count):
        arms = np.random.RandomState(seed).permutation(trial["rx"])
        found = fit(trial.assign(rx=arms), seed=seed, **options)
        rises.append(found.summary()["estimate"][0] - pooled.at([found.horizon])["estimate"][0])
    return pd.Series(rises)


if __name__ == "__main__":
    for name, options in (("published protocol", PROTOCOL), ("default", {})):
        rises = shuffled(100, **options)
        print(f"{name}: mean rise {rises.mean():+.4f} ± {rises.sem():.4f}")
