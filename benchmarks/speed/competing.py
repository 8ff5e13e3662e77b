"""Cumulative incidence, on simulated times. Each peer is called its quickest way."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.speed.harness import Case, InR
from benchmarks.speed.survival import AT, read_off


def times(whole, _folder, n=10**6):
    rng = np.random.default_rng(0)
    ends = np.array([rng.uniform(0, 2000, n), rng.exponential(1200, n), rng.exponential(800, n)])
    time = ends.min(axis=0)
    return pd.DataFrame({"time": np.ceil(time) if whole else time, "status": ends.argmin(axis=0)})


def ours(frame):
    how = {"time": "time", "event": "status", "event_value": 1, "competing": [2]}
    curve = vk.kaplan_meier(frame, **how).to_frame()
    return read_off(curve["time"].to_numpy(), curve["estimate"])


def lifelines(frame):
    from lifelines import AalenJohansenFitter

    # Its variance takes a time that grows with the square of the rows.
    fitter = AalenJohansenFitter(calculate_variance=False, seed=0)
    with warnings.catch_warnings(action="ignore"):  # it warns that it parts tied times at random
        curve = fitter.fit(frame["time"], frame["status"], 1).cumulative_density_
    return read_off(curve.index, curve.iloc[:, 0])


def scikit_survival(frame):
    from sksurv.nonparametric import cumulative_incidence_competing_risks

    status, time = frame["status"].to_numpy(), frame["time"].to_numpy()
    time, curves = cumulative_incidence_competing_risks(status, time)
    return read_off(time, curves[1])


def statsmodels(frame):
    from statsmodels.duration.survfunc import CumIncidenceRight

    with np.errstate(all="ignore"):
        curve = CumIncidenceRight(frame["time"].to_numpy(), frame["status"].to_numpy())
    return read_off(curve.times, curve.cinc[0])


PEERS = {
    "lifelines": lifelines,
    "scikit-survival": scikit_survival,
    "statsmodels": statsmodels,
    "R cmprsk": InR("cmprsk", f"timepoints(cuminc(d$time, d$status), {AT})$est[1]"),
    "R survival": InR(
        "survival",
        "fit <- survfit(Surv(time, factor(status)) ~ 1, d, se.fit = FALSE)\n"
        f"fit$pstate[findInterval({AT}, fit$time), 2]",
    ),
}
# lifelines moves tied times apart, and we tie those that differ by float noise.
CASES = [
    Case(
        f"Cumulative incidence, 1M {kind} times", partial(times, whole), ours, PEERS, 2, None, 1e-3
    )
    for kind, whole in (("whole-day", True), ("continuous", False))
]
