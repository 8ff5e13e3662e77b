"""Every simulated trial by name, and those that `auto` was tuned to beside the six of trials.py."""

import numpy as np
import pandas as pd

from benchmarks.uplift import held_out, trials
from benchmarks.uplift.worlds import (
    Plain,
    Random,
    World,
    frame,
    letters,
    logistic,
    normal,
    staged,
    survival,
    uniform,
)


def ridge(rng: Random, n: int) -> World:
    """An S-shaped function of a sum of five of ten features."""
    x = normal(rng, n, 10)
    index = x[:, :5] @ np.array([0.6, -0.5, 0.4, 0.4, -0.3])
    control = 0.5 + 0.2 * np.tanh(x[:, 5] + 0.5 * x[:, 0])
    return World(frame(x), control, control + 0.2 * np.tanh(1.5 * index))


def categories(rng: Random, n: int) -> World:
    """The effect depends on one category of eight levels, among fifteen idle numbers."""
    x, site = uniform(rng, n, 15), rng.randint(8, size=n)
    control = 0.5 + 0.15 * x[:, 0] + 0.05 * (site % 2)
    effect = np.array([0.2, -0.15, 0.0, 0.1, -0.1, 0.22, 0.0, -0.05])[site]
    return World(frame(x, site=letters(site)), control, control + effect)


def monthly(rng: Random, n: int) -> World:
    """Times tie in whole months. The effect is a flag times a skewed amount."""
    x, flag, spend = normal(rng, n, 5, 0.3), rng.randint(2, size=n), rng.lognormal(size=n)
    control = logistic(0.4 + 0.6 * x[:, 0] - 0.4 * flag)
    log_ratio = 0.2 - 0.5 * flag - 0.45 * flag * np.log(spend)
    features = frame(x, flag=flag, spend=spend)
    return World(features, control, control ** np.exp(log_ratio), whole_months=True)


def harmed(rng: Random, n: int) -> World:
    """One subject in eight is badly harmed, and the rest gain a little."""
    x = uniform(rng, n, 8)
    control = 0.55 + 0.2 * np.sin(2 * x[:, 1]) * x[:, 2]
    return World(frame(x), control, control + np.where(x[:, 0] > 0.75, -0.3, 0.08))


def wave(rng: Random, n: int) -> World:
    """The effect rises and falls along a sum of three features."""
    x = uniform(rng, n, 8)
    control = 0.5 + 0.2 * x[:, 3] * np.abs(x[:, 4]) + 0.05 * x[:, 0]
    return World(frame(x), control, control + 0.2 * np.sin(2 * x[:, :3].sum(axis=1)))


def valley(rng: Random, n: int) -> World:
    """A U-shaped function of a contrast of four of twelve correlated features."""
    x = normal(rng, n, 12, 0.25)
    index = (x[:, 0] + x[:, 1] - x[:, 2] + 0.5 * x[:, 3]) / 1.9
    control = logistic(0.7 * x[:, 4] - 0.4 * x[:, 1])
    return World(frame(x), control, control ** np.exp(0.55 - 0.7 * np.abs(index + 0.3)))


def segments(rng: Random, n: int) -> World:
    """Two uneven categories act together, among twenty idle numbers."""
    x = normal(rng, n, 20)
    plan = rng.choice(4, size=n, p=[0.4, 0.3, 0.2, 0.1])
    region = rng.choice(10, size=n, p=np.arange(10, 0, -1) / 55)
    control = 0.45 + 0.05 * plan + 0.12 * np.tanh(x[:, 0])
    effect = np.array([-0.08, 0.12, 0.02, 0.16])[plan] - 0.16 * ((region % 3 == 1) & (plan < 2))
    features = frame(x, plan=letters(plan), region=letters(region))
    return World(features, control, control + effect)


def churn(rng: Random, n: int) -> World:
    """Whole months, counts as features, heavy unequal dropout and 35% treated."""
    x, tenure, tickets = uniform(rng, n, 4), rng.geometric(0.06, size=n), rng.poisson(1.5, size=n)
    control = logistic(-0.6 + 0.45 * np.log(tenure) - 0.2 * tickets + 0.4 * x[:, 0])
    log_ratio = 0.3 - 0.9 * np.exp(-tenure / 10) - 0.15 * np.minimum(tickets, 3)
    dropout = 0.5 * np.exp(0.3 * x[:, 1])
    return World(
        frame(x, tenure=tenure, tickets=tickets),
        control,
        control ** np.exp(log_ratio),
        dropout=(dropout, 1.4 * dropout),
        treated_share=0.35,
        shape=0.9,
        whole_months=True,
    )


def corner(rng: Random, n: int) -> World:
    """One subject in ten, in a corner of two features, is harmed."""
    x = normal(rng, n, 10)
    control = 0.6 + 0.18 * np.tanh(x[:, 2] - 0.5 * x[:, 0])
    hurt = (x[:, 0] > 0.5) & (x[:, 1] < -0.45)
    return World(frame(x), control, control + np.where(hurt, -0.33, 0.06))


def diagonal(rng: Random, n: int) -> World:
    """A step across a slanted plane, with a strong nonlinear prognosis."""
    x = uniform(rng, n, 10)
    control = 0.5 + 0.3 * np.tanh(2 * x[:, 4] * x[:, 5] + 1.5 * x[:, 6])
    above = x[:, 0] - x[:, 1] + 0.7 * x[:, 2] + 0.4 * x[:, 3] > 0.2
    return World(frame(x), control, control + np.where(above, 0.16, -0.1))


def half(rng: Random, n: int) -> World:
    """Half the subjects gain and the rest are untouched: no policy beats treating all."""
    x = uniform(rng, n, 6)
    control = 0.45 + 0.2 * np.tanh(x[:, 1] + x[:, 2])
    return World(frame(x), control, control + 0.25 * (x[:, 0] > 0))


def unequal(rng: Random, n: int) -> World:
    """No effect, and dropout that depends on the arm and on what predicts survival."""
    x = uniform(rng, n, 6)
    control = 0.5 + 0.25 * np.tanh(0.5 * x[:, 1] + x[:, 2] - 0.7 * x[:, 3] ** 2)
    dropout = 0.35 * np.exp(0.5 * x[:, 2])
    treated_dropout = dropout * np.exp(0.6 + 0.6 * x[:, 4])
    return World(frame(x), control, control, (dropout, treated_dropout), treated_share=0.3)


def crossing(rng: Random, n: int) -> World:
    """As with surgery: an early risk that grows with x0, then a lasting gain that grows with x1."""
    x = uniform(rng, n, 8)
    usual = 0.7 * np.exp(0.5 * x[:, 2] - 0.3 * x[:, 1])
    early, later = usual + 1.4 * logistic(3 * x[:, 0] - 1), usual * np.exp(-0.9 - 0.7 * x[:, 1])
    dropout = 0.35 * np.exp(0.5 * x[:, 2])
    arms = survival(usual, usual, usual), survival(early, later, later)
    return staged(frame(x), *arms, dropout=(dropout, 1.5 * dropout))


def cure(rng: Random, n: int) -> World:
    """Some never have the event. Treatment cures more where x0 > 0, and only delays it along x1."""
    x = normal(rng, n, 8, 0.2)
    cured, rate = 0.3 + 0.15 * np.tanh(x[:, [2]]), 2 * np.exp(0.4 * x[:, 3])
    more, slower = cured + 0.2 * (x[:, [0]] > 0), rate * np.exp(-0.6 * np.tanh(x[:, 1]))
    control = cured + (1 - cured) * survival(rate, rate, rate)
    return staged(frame(x), control, more + (1 - more) * survival(slower, slower, rate))


def late(rng: Random, n: int) -> World:
    """No effect up to the horizon. After it, treatment helps or harms strongly along x0."""
    x = uniform(rng, n, 6)
    usual = 0.7 * np.exp(0.6 * x[:, 2])
    dropout = 0.35 * np.exp(0.5 * x[:, 2])
    arms = survival(usual, usual, usual), survival(usual, usual, usual * np.exp(-1.2 * x[:, 0]))
    return staged(frame(x), *arms, dropout=(dropout, dropout * np.exp(0.6 + 0.6 * x[:, 0])))


_TUNING = (ridge, categories, monthly, harmed, wave, valley, segments, churn, corner, diagonal)
#: A design's place here seeds its draws.
_WORLDS = (
    *_TUNING,
    *(half, unequal),
    *(crossing, cure, late),
    *held_out.TWO_ARMS,
    *held_out.THREE_OFFERS,
)
SIZES = {make.__name__: n for make, n in (held_out.TWO_ARMS | held_out.THREE_OFFERS).items()}
#: The designs whose errors are set against grf's.
SETS = {
    "held out": tuple(make.__name__ for make in held_out.TWO_ARMS),
    "tuning": (*trials.DESIGNS, *(make.__name__ for make in _TUNING)),
    "not proportional": ("crossing", "cure", "late"),
}
OFFERS = tuple(make.__name__ for make in held_out.THREE_OFFERS)


def draw(design: str, n: int, seed: int) -> tuple[World | Plain, Random]:
    """A design's subjects, and the generator that goes on to their fate."""
    position = [make.__name__ for make in _WORLDS].index(design)
    rng = Random([seed, 100 + position])
    return _WORLDS[position](rng, n), rng


def simulate(design: str, n: int, seed: int) -> pd.DataFrame:
    """Draw n subjects from any design: features, then the arm, the outcome and the true uplift."""
    if design in trials.DESIGNS:
        return trials.simulate(design, n, seed)
    world, rng = draw(design, n, seed)
    return world.run(rng)


def train_and_test(design: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A trial to learn from, and fresh subjects to be scored on."""
    return simulate(design, SIZES.get(design, 2000), seed), simulate(design, 2000, seed + 1000)


def features(trial: pd.DataFrame) -> list[str]:
    """The names of a simulated trial's features."""
    return list(trial.filter(regex="^(?!(arm|time|event|value|true_uplift.?)$)"))
