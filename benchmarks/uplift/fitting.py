"""The one call that every benchmark makes."""

import pandas as pd

import valuekm as vk
from benchmarks.uplift import designs, trials


def fit(trial: pd.DataFrame, **options: object) -> vk.Uplift:
    """`vk.uplift` on a simulated trial, with its defaults unless told otherwise."""
    survival = {"time": "time", "event": "event", "horizon": trials.HORIZON}
    outcome = {"value": "value"} if "value" in trial else survival
    plan = {"arm": "arm", "control": 0, "features": designs.features(trial)}
    return vk.uplift(trial, **plan | outcome | options)
