"""A simulated voucher test on long-tailed spending, and how far its rules can be trusted.

    python -m benchmarks.uplift.spending [REPLICATES]

Loyal customers spend most and are by far the noisiest, but the voucher moves only the others.
"""

import sys

import numpy as np
import pandas as pd

import valuekm as vk

#: Each segment's share, its usual orders in a period, and the orders that the voucher adds.
SEGMENTS = pd.DataFrame(
    {"share": [0.25, 0.4, 0.35], "usual": [2, 0.3, 0.5], "added": [0, 0.3, 0.05]},
    index=["loyal", "lapsed", "new"],
)
BASKET = 40


def fit(
    n: int, seed: int, *, varies: bool = True, **options: object
) -> tuple[vk.Uplift, np.ndarray]:
    """The analysis, and the true uplift of its study's rows. Unless it `varies`, all gain alike."""
    rng = np.random.RandomState(seed)
    who = SEGMENTS.sample(n, replace=True, weights="share", random_state=rng)
    treated, usual = rng.randint(2, size=n), who["usual"].to_numpy() * rng.gamma(1, 1, n)
    added = who["added"].to_numpy() if varies else np.full(n, 0.1)
    roster = pd.DataFrame({"customer": range(n), "arm": treated, "segment": who.index})
    roster = roster.assign(age=rng.randint(18, 75, n), platform=rng.choice(list("abc"), n))
    rates = {"2025-01-01": usual, "2025-02-01": usual + treated * added}
    orders = pd.concat(
        pd.DataFrame({"customer": np.repeat(range(n), rng.poisson(rate)), "date": date})
        for date, rate in rates.items()
    )
    orders["value"] = BASKET * rng.lognormal(-0.18, 0.6, len(orders))
    columns = {name: name for name in orders}
    clock = {"origin": "2025-02-01", "as_of": "2025-02-28"}
    panel = vk.Panel.from_transactions(orders, **columns, roster=roster, **clock)
    plan = {"arm": "arm", "control": 0, "horizon": 1, "seed": seed}
    features = ["segment", "age", "platform", "baseline"]
    found = vk.uplift(panel, features=features, **plan | options)
    return found, BASKET * added[found.index[found.places]]


def judged(seed: int) -> dict[str, float]:
    found, truth = fit(4000, seed)
    rules = found.rules
    true = np.array([truth[rule.members].mean() for rule in found.study.rules])
    return {
        "squared error": np.mean(
            (found.study.model.uplift(found.study.trial.x)[:, 0] - truth) ** 2
        ),
        "the first rule gains less than the average": true[0] < truth.mean() - 1e-9,
        "every rule's interval covers": ((rules["lower"] <= true) & (true <= rules["upper"])).all(),
    }


def main(replicates: int = 200) -> None:
    print(pd.DataFrame(map(judged, range(replicates))).mean().to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
