"""A readout of five metrics on a row per user, beside tea-tasting."""

from functools import partial

import numpy as np
import pandas as pd

import valuekm as vk
from benchmarks.speed.harness import Case

GUARDRAILS = dict.fromkeys(["sessions", "orders", "bought", "revenue / orders"], "higher")


def users(n: int, _folder: object) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    before = rng.lognormal(2, 1, n)
    orders = rng.poisson(np.sqrt(before) / 10)
    return pd.DataFrame(
        {
            "user": rng.permutation(n),
            "variant": np.array(["control", "new"], object)[rng.integers(2, size=n)],
            "before": before,
            "sessions": 1 + rng.poisson(2, n),
            "orders": orders,
            "bought": (orders > 0).astype(np.int64),
            "revenue": rng.gamma(2 * orders, 20),
        }
    )


def in_polars(n: int, folder: object) -> object:
    import polars as pl

    return pl.from_pandas(users(n, folder))


def ours(table: object, adjust: str | None = None) -> list[float]:
    result = vk.experiment(
        table, arm="variant", value="revenue", guardrails=GUARDRAILS, adjust=adjust
    )
    return result.scorecard["difference"].tolist()[: 4 if adjust else 5]


def tea(table: object, adjust: str | None = None) -> list[float]:
    import tea_tasting as tt

    metrics = {name: tt.Mean(name, adjust) for name in ("revenue", "sessions", "orders", "bought")}
    metrics["basket"] = tt.RatioOfMeans("revenue", "orders", adjust)
    result = tt.Experiment(metrics).analyze(table, control="control")
    return [found.effect_size for found in result.values()][: 4 if adjust else 5]


CASES = [
    Case("Five metrics, 10M users, pandas", partial(users, 10**7), ours, {"tea-tasting": tea}, 2),
    Case(
        "Five metrics, 10M users, Polars", partial(in_polars, 10**7), ours, {"tea-tasting": tea}, 2
    ),
    Case(
        "Five metrics with CUPED, 10M users, pandas",
        partial(users, 10**7),
        partial(ours, adjust="before"),
        {"tea-tasting": partial(tea, adjust="before")},
        2,
        tolerance=1e-3,
    ),
    Case(
        "Five metrics, 10,000 users, pandas", partial(users, 10**4), ours, {"tea-tasting": tea}, 2
    ),
]
