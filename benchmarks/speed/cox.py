"""Cox regression with Efron's ties, on simulated times."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.speed.harness import Case, InR

FEATURES = [f"x{number}" for number in range(10)]


def customers(whole, _folder, n=10**6):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(n, 7)), rng.random((n, 3)) < 0.3])
    event = rng.exponential(800 * np.exp(-x @ np.linspace(-0.5, 0.5, 10)))
    seen = rng.uniform(0, 2000, n)
    time = np.minimum(event, seen)
    frame = pd.DataFrame(x, columns=FEATURES)
    return frame.assign(time=np.ceil(time) if whole else time, event=(event <= seen).astype(int))


def ours(frame):
    return vk.cox(frame, time="time", event="event", features=FEATURES).to_frame()["estimate"]


def lifelines(frame):
    from lifelines import CoxPHFitter

    return CoxPHFitter().fit(frame, "time", "event").hazard_ratios_


def scikit_survival(frame):
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    outcome = Surv.from_arrays(frame["event"] == 1, frame["time"])
    return np.exp(
        CoxPHSurvivalAnalysis(ties="efron").fit(frame[FEATURES].to_numpy(), outcome).coef_
    )


def statsmodels(frame):
    from statsmodels.duration.hazard_regression import PHReg

    time, event, x = (frame[name].to_numpy() for name in ("time", "event", FEATURES))
    with warnings.catch_warnings(action="ignore"):
        return np.exp(PHReg(time, x, event, ties="efron").fit().params)


PEERS = {
    "lifelines": lifelines,
    "scikit-survival": scikit_survival,
    "R survival": InR("survival", "exp(coef(coxph(Surv(time, event) ~ ., d)))"),
}
# Without ties statsmodels takes several minutes. lifelines stops at a looser tolerance.
CASES = [
    Case(
        f"Cox, 10 features, 1M {kind} times", partial(customers, whole), ours, peers, 2, None, 1e-4
    )
    for kind, whole, peers in (
        ("whole-day", True, PEERS | {"statsmodels": statsmodels}),
        ("continuous", False, PEERS),
    )
]
