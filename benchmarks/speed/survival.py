"""Kaplan-Meier and the log-rank test, on simulated times. Each peer is called its quickest way."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.speed.harness import Case

AT = 300.5


def times(n, whole, groups, _folder):
    rng = np.random.default_rng(0)
    arm = rng.integers(groups, size=n)
    event, seen = rng.exponential(500 + 10 * (arm % 2)), rng.uniform(0, 2000, n)
    time = np.minimum(event, seen)
    time = np.ceil(time) if whole else time
    return pd.DataFrame({"time": time, "event": (event <= seen).astype(int), "arm": arm})


def read_off(time, estimate):
    return np.asarray(estimate)[np.searchsorted(time, AT, "right") - 1]


def ours(frame):
    curve = vk.kaplan_meier(frame, time="time", event="event").to_frame()
    return read_off(curve["time"].to_numpy(), curve["estimate"])


def lifelines(frame):
    from lifelines import KaplanMeierFitter

    curve = KaplanMeierFitter().fit(frame["time"], frame["event"]).survival_function_
    return read_off(curve.index, curve.iloc[:, 0])


def statsmodels(frame):
    from statsmodels.duration.survfunc import SurvfuncRight

    curve = SurvfuncRight(frame["time"].to_numpy(), frame["event"].to_numpy())
    return read_off(curve.surv_times, curve.surv_prob)


def scipy(frame):
    from scipy import stats

    sample = stats.CensoredData.right_censored(frame["time"].to_numpy(), frame["event"] == 0)
    curve = stats.ecdf(sample).sf
    with warnings.catch_warnings(action="ignore"):  # it warns that a limit at S = 0 is undefined
        curve.confidence_interval()
    return read_off(curve.quantiles, curve.probabilities)


def scikit_survival(frame):
    from sksurv.nonparametric import kaplan_meier_estimator

    event, time = frame["event"].to_numpy(bool), frame["time"].to_numpy()
    return read_off(*kaplan_meier_estimator(event, time, conf_type="log-log")[:2])


def greenwood(frame):
    import greenwood

    outcome = greenwood.Surv(time=frame["time"].to_numpy(), event=frame["event"].to_numpy())
    curve = greenwood.KaplanMeier(conf_type="log-log").fit(outcome)
    return read_off(curve.time_, curve.survival_)


def survival(frame):
    from survival._survival import survfitkm

    curve = survfitkm(frame["time"].to_numpy(), frame["event"].to_numpy("i4"), conf_type="log-log")
    return read_off(curve.time, curve.surv)


def ours_by_group(frame):
    curves = vk.kaplan_meier(frame, time="time", event="event", by="arm")
    curves.to_frame()
    return curves.at(AT)["estimate"]


def each_group(peer, frame):
    return [peer(rows) for _, rows in frame.groupby("arm")]


def by_group(*names):
    return {name: partial(each_group, PEERS[name]) for name in names}


def our_logrank(frame):
    curves = vk.kaplan_meier(frame, time="time", event="event", by="arm")
    return curves.compare(control=0, horizon=AT).tests["statistic"][0]


def _columns(frame):
    return frame["time"].to_numpy(), frame["event"].to_numpy("i4"), frame["arm"].to_numpy("i4")


def statsmodels_logrank(frame):
    from statsmodels.duration.survfunc import survdiff

    return survdiff(*_columns(frame))[0]


def lifelines_logrank(frame):
    from lifelines.statistics import multivariate_logrank_test

    return multivariate_logrank_test(frame["time"], frame["arm"], frame["event"]).test_statistic


def scikit_survival_logrank(frame):
    from sksurv.compare import compare_survival
    from sksurv.util import Surv

    time, event, arm = _columns(frame)
    return compare_survival(Surv.from_arrays(event == 1, time), arm)[0]


def survival_logrank(frame):
    from survival._survival import survdiff

    return survdiff(*_columns(frame)).chisq


def greenwood_logrank(frame):
    import greenwood

    time, event, arm = _columns(frame)
    return greenwood.logrank_test(greenwood.Surv(time=time, event=event), arm).statistic


WITH_INTERVALS = {
    "lifelines": lifelines,
    "SciPy": scipy,
    "scikit-survival": scikit_survival,
    "greenwood": greenwood,
    "survival": survival,
}
PEERS = WITH_INTERVALS | {"statsmodels": statsmodels}
# SciPy's log-rank is left out: at this size it disagrees with every other peer.
LOGRANK = {
    "statsmodels": statsmodels_logrank,
    "lifelines": lifelines_logrank,
    "survival": survival_logrank,
}
# These two loop over the distinct times in Python, so they run only where those are few.
LOOPING = {"scikit-survival": scikit_survival_logrank, "greenwood": greenwood_logrank}
DAYS, CONTINUOUS = partial(times, 10**6, True, 2), partial(times, 10**6, False, 2)
SMALL, GROUPS = partial(times, 1000, False, 2), partial(times, 10**6, True, 200)
# Like R, we tie times that differ by float noise; most peers do not.
NOISE = 1e-4

CASES = [
    Case("Kaplan-Meier, 1M whole-day times", DAYS, ours, PEERS, 5),
    Case("Kaplan-Meier, 1M continuous times", CONTINUOUS, ours, WITH_INTERVALS, 2, tolerance=NOISE),
    Case("Kaplan-Meier, 1,000 rows", SMALL, ours, {"lifelines": lifelines}, 5),
    Case("Kaplan-Meier, 1,000 rows, any peer", SMALL, ours, PEERS, 1),
    Case(
        "Kaplan-Meier, 1M rows in 200 groups",
        GROUPS,
        ours_by_group,
        by_group("survival", "SciPy"),
        2,
    ),
    Case("The same, against no intervals", GROUPS, ours_by_group, by_group("statsmodels"), 1),
    Case("Log-rank, 1M whole-day times", DAYS, our_logrank, LOGRANK | LOOPING, 2),
    Case("Log-rank, 1M continuous times", CONTINUOUS, our_logrank, LOGRANK, 2, tolerance=NOISE),
]
