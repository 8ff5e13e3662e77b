"""Simulated trials with random effects, outcomes and sizes. `auto` was tuned to these.

    python -m benchmarks.uplift.random_worlds [TRIALS]

It prints each kind's geometric mean of squared error, in units of the error that chance alone gives
a difference of two means. Compare it before and after a change to the model.
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.uplift.fitting import fit
from benchmarks.uplift.peers import squared_error
from benchmarks.uplift.trials import Floats
from benchmarks.uplift.worlds import (
    Plain,
    Random,
    World,
    frame,
    letters,
    logistic,
    measured,
    normal,
    spent,
    staged,
    survival,
    uniform,
    yes_or_no,
)

KINDS = ("proportional", "staged", "yes or no", "measured", "money", "offers")


def _term(rng: Random, x: Floats, level: Floats) -> Floats:
    a, b, c, d = x[:, rng.choice(x.shape[1], 4, replace=False)].T * rng.choice([-1, 1], (4, 1))
    u, v, w = rng.normal(0, 0.6, 3)
    index = np.column_stack([a, b, c, d])[:, : (k := rng.randint(2, 5))] @ rng.uniform(0.4, 1, k)
    index /= index.std()
    by_level = rng.normal(size=level.max() + 1)[level]
    terms = [
        *(a, a, a > u, a > 2 * u, np.tanh(2 * (a - u)), np.maximum(a, u), np.abs(a - u)),
        *(np.sin(rng.uniform(1, 2.5) * a + 3 * u), np.exp(0.6 * a)),
        *(
            (a + u) * (b + v),
            (a > u) * b,
            (a > u) & (b > v),
            (a > u) & (b > v - 0.4) & (c > w - 0.4),
        ),
        *(
            logistic(3 * a - u) * logistic(3 * b - v),
            np.exp(-((a - u) ** 2 + (b - v) ** 2) / 2),
            np.minimum(a, b),
        ),
        *(index, index > u, np.abs(index - u), np.sin(1.5 * index + 3 * u)),
        *(x @ rng.normal(size=x.shape[1]), np.tanh(x @ rng.laplace(size=x.shape[1]) / 3)),
        *(by_level, by_level > by_level.mean(), by_level * (a + u)),
    ]
    term = terms[rng.randint(len(terms))].astype(float)
    return (term - term.mean()) / max(term.std(), 0.2)


def _function(rng: Random, x: Floats, level: Floats, terms: int) -> Floats:
    total = sum(rng.uniform(0.4, 1) * _term(rng, x, level) for _ in range(terms))
    return (total / max(total.std(), 0.2)).clip(-4, 4)


def train_and_test(seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A trial of the kind KINDS[seed % 6], and 2,000 more of its subjects."""
    rng, kind = Random(seed), KINDS[seed % len(KINDS)]
    n, p = rng.choice([600, 1500, 2000, 3000, 5000]), rng.choice([5, 6, 8, 10, 15, 25])
    rows = n + 2000
    x = (
        normal(rng, rows, p, rng.choice([0, 0.3]))
        if rng.rand() < 0.6
        else 1.73 * uniform(rng, rows, p)
    )
    flags = rng.rand(p) < 0.15
    x[:, flags] = np.sign(x[:, flags] - 0.3)
    level = rng.choice(k := rng.randint(3, 11), rows, p=rng.dirichlet(np.full(k, 4)))
    seen = frame(np.where(rng.rand(p) < 0.2, np.exp(0.8 * x), x), level=letters(level))
    # Features that predict the outcome are likelier than others to change the effect.
    x = x[:, : rng.randint(4, p + 1)]
    base = rng.uniform(0.3, 1) * _function(rng, x, level, rng.randint(2, 6))

    # The effect's χ², were its shape known, runs from about 8 to 120. One in ten is constant.
    size = 2 * np.sqrt(np.exp(rng.uniform(2.1, 4.8)) / n) * (rng.rand() < 0.9)

    def effect() -> Floats:
        return size * _function(rng, x, level, rng.choice([1, 1, 2, 2, 3, 5])) + rng.normal(0, 0.15)

    share = rng.choice([0.5, 0.5, 0.67])
    if kind == "offers":
        common, mix = effect() * rng.choice([0, 1]), rng.choice([0.4, 1, 1])
        effects = [
            rng.uniform(0.3, 1.2) * common + mix * rng.choice([0.2, 1.3, 1.3]) * effect()
            for _ in range(3)
        ]
        kind, shares = rng.choice(KINDS[2:5]), None
    else:
        effects, shares = [effect()], (1 - share, share)
    usual = 0.7 * np.exp(0.6 * base)
    if kind == "proportional":
        world = World(
            seen,
            np.exp(-usual),
            np.exp(-usual * np.exp(1.2 * effects[0].clip(-1.5, 1.5))),
            treated_share=share,
        )
    elif kind == "staged":
        early, later = usual * np.exp(1.3 * effect()), usual * np.exp(1.3 * effects[0])
        arms = (
            survival(usual, usual, usual),
            survival(early, later, (usual, later, early)[rng.randint(3)]),
        )
        world = staged(seen, *arms, treated_share=share)
    elif kind == "yes or no":
        odds = base + rng.uniform(-2, 0)
        world = Plain(seen, [logistic(odds + 2.2 * e) for e in (0, *effects)], yes_or_no, shares)
    elif kind == "measured":
        base = base * rng.choice([1, 2])
        world = Plain(seen, [base + e for e in (0, *effects)], measured, shares)
    else:
        usual, times = 10 * np.exp(0.6 * base), rng.rand() < 0.6
        means = [
            usual * np.exp(1.5 * np.tanh(e)) if times else (usual + 20 * e).clip(0.5)
            for e in (0, *effects)
        ]
        world = Plain(seen, means, spent, shares)
    trial = world.run(rng)
    return trial.iloc[:n], trial.iloc[n:]


def log_error(seed: int) -> float:
    train, test = train_and_test(seed)
    error = squared_error(fit(train).predict(test, check=False).to_numpy(), test)
    chance = 4 * train["value" if "value" in train else "event"].var() / len(train)
    # Without a floor, the luck of trials with a constant effect would sway the mean.
    return float(np.log(error / chance + 2))


def main(trials: int = 240) -> None:
    errors = pd.Series(map(log_error, range(trials)), np.resize(KINDS, trials))
    print(np.exp(errors.groupby(level=0).mean()).round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
