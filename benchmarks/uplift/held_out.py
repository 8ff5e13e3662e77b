"""Simulated trials that `auto` was not tuned to. Never tune to them: write others instead."""

import numpy as np
import pandas as pd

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


def biomarker(rng: Random, n: int) -> World:
    """Survival. The gain saturates in a skewed marker, and fades with age."""
    x, marker, age = normal(rng, n, 6, 0.2), rng.lognormal(0, 1.1, n), rng.normal(62, 11, n).round()
    control = logistic(0.2 - 0.04 * (age - 62) + 0.5 * x[:, 0] - 0.2 * np.log(marker))
    log_ratio = 0.35 - 1.4 * marker / (marker + 1.5) + 0.015 * (age - 62)
    return World(frame(x, marker=marker, age=age), control, control ** np.exp(log_ratio))


def pilot(rng: Random, n: int) -> World:
    """Survival, in a small trial. Only carriers of a mutation gain, and less at a late stage."""
    x, carrier, stage = normal(rng, n, 4), rng.binomial(1, 0.4, n), rng.randint(1, 5, n)
    control = logistic(1.1 - 0.45 * stage + 0.4 * x[:, 0])
    log_ratio = 0.1 - carrier * (1.3 - 0.2 * stage)
    return World(frame(x, carrier=carrier, stage=stage), control, control ** np.exp(log_ratio))


def polygenic(rng: Random, n: int) -> World:
    """Survival. Twelve of sixteen allele counts each move the hazard ratio a little."""
    x = rng.binomial(2, np.linspace(0.15, 0.5, 16), (n, 16)).astype(float)
    centred = x - 2 * np.linspace(0.15, 0.5, 16)
    control = logistic(0.1 + centred[:, 10:] @ np.array([0.3, -0.3, 0.2, 0.4, -0.2, 0.3]))
    log_ratio = centred[:, :12] @ (0.2 * np.cos(2.4 * np.arange(12))) - 0.1
    return World(frame(x), control, control ** np.exp(log_ratio))


def waning(rng: Random, n: int) -> World:
    """Survival, not proportional. Early protection along x0, then a rebound along x1."""
    x = normal(rng, n, 7, 0.15)
    usual = 0.8 * np.exp(0.4 * x[:, 2] + 0.2 * x[:, 0])
    early = 2 * usual * logistic(-0.7 - 1.5 * x[:, 0])
    arms = (
        survival(2 * usual, usual, usual),
        survival(early, usual * np.exp(0.35 * x[:, 1]), 1.5 * usual),
    )
    return staged(frame(x), *arms, dropout=(0.3, 0.3 * np.exp(0.4 * x[:, 3])))


def delayed(rng: Random, n: int) -> World:
    """Survival, not proportional. After a lag, two of five tumour types respond if x0 is high."""
    x, kind = uniform(rng, n, 6), rng.choice(5, size=n, p=[0.3, 0.25, 0.2, 0.15, 0.1])
    usual = 0.9 * np.exp(0.5 * x[:, 1] + 0.1 * kind)
    later = usual * np.exp(-1.5 * np.isin(kind, (0, 3)) * logistic(4 * x[:, 0] + 1))
    arms = survival(usual, usual, usual), survival(1.2 * usual, later, later)
    return staged(frame(x, kind=letters(kind)), *arms, treated_share=0.6)


def inert(rng: Random, n: int) -> World:
    """Survival. No effect, a strong prognosis, and dropout that follows it."""
    x = normal(rng, n, 10, 0.3)
    control = logistic(0.9 * x[:, 0] - 0.6 * np.abs(x[:, 1]) + 0.5 * x[:, 2] * x[:, 3] + 0.4)
    dropout = 0.4 * np.exp(-0.4 * x[:, 0])
    return World(frame(x), control, control, (dropout, dropout))


def odds(rng: Random, n: int) -> Plain:
    """Yes or no, at about 15%. One odds ratio for all, so the uplift follows the baseline."""
    x, visits = normal(rng, n, 7, 0.2), rng.poisson(2, n)
    log_odds = -2.8 + 0.7 * x[:, 0] - 0.5 * x[:, 1] + 0.4 * np.maximum(x[:, 2], 0) + 0.25 * visits
    return Plain(frame(x, visits=visits), [logistic(log_odds), logistic(log_odds + 0.7)], yes_or_no)


def branches(rng: Random, n: int) -> Plain:
    """Yes or no. The effect is a tree with five leaves, on four features."""
    x, member = uniform(rng, n, 8), rng.binomial(1, 0.35, n)
    control = 0.4 + 0.15 * x[:, 0] + 0.1 * (x[:, 5] > 0.3)
    left = np.where(x[:, 1] > 0.25, -0.14, 0.03)
    right = np.where(member, 0.0, np.where(x[:, 2] > -0.45, 0.22, 0.08))
    effect = np.where(x[:, 0] > -0.15, right, left)
    return Plain(frame(x, member=member), [control, control + effect], yes_or_no)


def island(rng: Random, n: int) -> Plain:
    """Yes or no. Only those near one point of two features are persuaded."""
    x = normal(rng, n, 8)
    control = 0.1 + 0.4 * logistic(x[:, 0] + x[:, 3] - 0.5)
    effect = 0.34 * np.exp(-((x[:, 0] - 0.4) ** 2) / 1.2 - (x[:, 1] + 0.5) ** 2 / 1.8) - 0.06
    return Plain(frame(x), [control, control + effect], yes_or_no)


def stores(rng: Random, n: int) -> Plain:
    """Yes or no, with a 20% control. Twelve stores each have their own effect and slope."""
    x, store = uniform(rng, n, 5), rng.choice(12, size=n, p=np.arange(16, 4, -1) / 126)
    log_odds = -0.8 + 0.3 * np.sin(store) + 0.7 * x[:, 1]
    change = 0.2 + 0.55 * np.cos(1.9 * store) + (0.3 + 0.4 * np.sin(2.7 * store)) * x[:, 0]
    means = [logistic(log_odds), logistic(log_odds + change)]
    return Plain(frame(x, store=letters(store)), means, yes_or_no, (0.2, 0.8))


def _shoppers(rng: Random, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A shop's customers, and what each would spend with no offer."""
    loyalty = rng.normal(size=n)
    who = frame(
        normal(rng, n, 3),
        history=np.exp(4 + 0.7 * loyalty + 0.6 * rng.normal(size=n)).round(2),
        recency=rng.geometric(logistic(0.6 * loyalty - 1.6)),
        orders=rng.poisson(np.exp(0.8 + 0.5 * loyalty)),
        channel=letters(rng.choice(3, size=n, p=[0.5, 0.35, 0.15])),
    )
    return who, (1.3 * who["history"] ** 0.55 * who["recency"] ** -0.25).to_numpy()


def coupon(rng: Random, n: int) -> Plain:
    """Skewed money. A percentage gain that depends on the channel."""
    who, usual = _shoppers(rng, n)
    lift = who["channel"].map({"a": 1.7, "b": 1.0, "c": 0.8}).to_numpy(float)
    return Plain(who, [usual, usual * lift], spent)


def win_back(rng: Random, n: int) -> Plain:
    """Skewed money. Lapsed customers come back, and frequent ones take a needless discount."""
    who, usual = _shoppers(rng, n)
    lapsed = ((who["recency"] > 5) & (who["recency"] < 20)).to_numpy()
    return Plain(who, [usual, usual * np.where(who["orders"] > 3, 0.8, 1) + 7 * lapsed], spent)


def flat(rng: Random, n: int) -> Plain:
    """Skewed money. Everyone gains the same."""
    who, usual = _shoppers(rng, n)
    return Plain(who, [usual, usual + 2], spent)


def needle(rng: Random, n: int) -> Plain:
    """A measurement, in a small trial with 40 features. The effect is a hinge in one."""
    x = normal(rng, n, 40, 0.1)
    control = 0.6 * x[:, 0] + 0.4 * x[:, 1] - 0.3 * x[:, 2]
    return Plain(frame(x), [control, control + 0.9 * np.maximum(x[:, 7] - 0.2, 0)], measured)


def additive(rng: Random, n: int) -> Plain:
    """A measurement. Six features each add a different curve, over a strong nonlinear baseline."""
    x = uniform(rng, n, 10)
    control = 2 * np.sin(2 * x[:, 0] * x[:, 6]) + np.exp(x[:, 7]) + x[:, 8] * (x[:, 9] > 0)
    curves = [x[:, 0], 1.5 * x[:, 1] ** 2, np.sin(4 * x[:, 2]), x[:, 3] > 0.4]
    curves += [np.sqrt(x[:, 4] + 1), -np.abs(x[:, 5] - 0.3)]
    return Plain(frame(x), [control, control + 0.35 * np.sum(curves, axis=0) - 0.3], measured)


def tangle(rng: Random, n: int) -> Plain:
    """A measurement, in a large trial. A maximum, a ratio and a three-way product."""
    x = normal(rng, n, 8, 0.2)
    control = np.log1p(np.exp(x[:, 0] + x[:, 5])) + 0.5 * x[:, 6]
    effect = 0.35 * x[:, :3].max(axis=1) + 0.4 * x[:, 3] / (1 + x[:, 4] ** 2)
    effect += 0.5 * np.tanh(x[:, 0]) * np.tanh(x[:, 3]) * np.sign(x[:, 5]) - 0.3
    return Plain(frame(x), [control, control + effect], measured)


def tastes(rng: Random, n: int) -> Plain:
    """Three offers, a measurement. Each offer has its own slope along its own feature."""
    x = normal(rng, n, 10, 0.2)
    control = x[:, 0] + 0.5 * np.abs(x[:, 5])
    effects = [0.1 + 0.3 * x[:, 0], 0.1 - 0.25 * x[:, 1] + 0.1 * x[:, 0], 0.25 * x[:, 2]]
    return Plain(frame(x), [control, *(control + e for e in effects)], measured)


def territories(rng: Random, n: int) -> Plain:
    """Three offers, yes or no. Each wins in a rectangle, and annoys a little elsewhere."""
    x = uniform(rng, n, 8)
    control = 0.35 + 0.15 * x[:, 3] + 0.08 * x[:, 0] * x[:, 4]
    wins = [x[:, 0] < -0.3, (x[:, 0] > -0.3) & (x[:, 1] > 0.1), (x[:, 1] < 0.1) & (x[:, 2] > 0.2)]
    return Plain(frame(x), [control, *(control + 0.25 * w - 0.05 for w in wins)], yes_or_no)


def doses(rng: Random, n: int) -> Plain:
    """Three doses, a measurement. The gain saturates, and the harm grows with dose and frailty."""
    x = normal(rng, n, 8, 0.1)
    control = 0.8 * x[:, 3] - 0.5 * x[:, 1]
    gain, harm = 1.3 * logistic(1.5 * x[:, 0]), 0.15 * np.exp(0.6 * x[:, 1] + 0.3 * x[:, 2])
    means = [control + gain * (1 - 0.5**dose) - harm * dose for dose in range(4)]
    return Plain(frame(x), means, measured)


def regions(rng: Random, n: int) -> Plain:
    """Three offers, yes or no. Which works depends on six regions, and for one on age."""
    x, region = normal(rng, n, 6), rng.choice(6, size=n, p=[0.25, 0.2, 0.2, 0.15, 0.1, 0.1])
    log_odds = -1 + 0.6 * x[:, 1] + 0.1 * region
    changes = [0.55 * np.sin(2.2 * region + 2 * offer) + 0.1 for offer in range(3)]
    changes[2] = changes[2] + 0.4 * np.tanh(x[:, 0])
    means = [logistic(log_odds + change) for change in (0, *changes)]
    return Plain(frame(x, region=letters(region)), means, yes_or_no)


def vouchers(rng: Random, n: int) -> Plain:
    """Three offers, skewed money: a percentage, a gift for the lapsed, and one for a channel."""
    who, usual = _shoppers(rng, n)
    gift = 8 * logistic((who["recency"].to_numpy() - 7) / 2)
    means = [
        usual,
        1.35 * usual,
        0.9 * usual + gift,
        usual * np.where(who["channel"] == "b", 1.8, 0.9),
    ]
    return Plain(who, means, spent)


def spiral(rng: Random, n: int) -> Plain:
    """Three offers, a measurement. The best turns with the angle in a plane of two features."""
    x = normal(rng, n, 8)
    control = 0.7 * x[:, 2] * x[:, 3] + 0.5 * x[:, 0]
    angle = np.arctan2(x[:, 1], x[:, 0]) + 0.7 * np.hypot(x[:, 0], x[:, 1])
    return Plain(
        frame(x), [control, *(control + 0.45 * np.cos(angle + 2.1 * k) for k in range(3))], measured
    )


def champion(rng: Random, n: int) -> Plain:
    """Three offers, yes or no, in unequal arms. One is best for all but a fifth."""
    x = uniform(rng, n, 8)
    control = 0.3 + 0.15 * np.tanh(2 * x[:, 2]) + 0.05 * x[:, 3]
    effects = [0.03, np.where(x[:, 0] > 0.6, -0.08, 0.12), 0.04 + 0.04 * x[:, 1]]
    means = [control, *(control + e for e in effects)]
    return Plain(frame(x), means, yes_or_no, (0.4, 0.2, 0.2, 0.2))


def diffuse(rng: Random, n: int) -> Plain:
    """Three offers, a measurement. Each depends a little on every one of twelve features."""
    x = normal(rng, n, 12, 0.1)
    control = np.tanh(x[:, :4].sum(axis=1))
    slopes = [0.12 * np.sin((1.1 + 0.8 * k) * np.arange(1, 13)) for k in range(3)]
    return Plain(frame(x), [control, *(control + x @ s for s in slopes)], measured)


#: Each design, with the size of its trial.
TWO_ARMS = {
    biomarker: 2000,
    pilot: 500,
    polygenic: 2000,
    waning: 2000,
    delayed: 2000,
    inert: 1000,
    odds: 4000,
    branches: 3000,
    island: 3000,
    stores: 5000,
    coupon: 5000,
    win_back: 5000,
    flat: 2000,
    needle: 600,
    additive: 2000,
    tangle: 10_000,
}
THREE_OFFERS = {
    tastes: 3000,
    territories: 4000,
    doses: 3000,
    regions: 5000,
    vouchers: 6000,
    spiral: 3000,
    champion: 4000,
    diffuse: 3000,
}
