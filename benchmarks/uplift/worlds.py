"""The parts that simulated trials are made of: subjects, their true prospects, and their fate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.uplift.trials import HORIZON, Floats

Random = np.random.RandomState
#: The times between which a staged design's hazard is constant. The third is the horizon.
STAGES = HORIZON * np.array([0, 0.25, 1, 2])


@dataclass(frozen=True)
class World:
    """Subjects, with their chance of surviving to the horizon in each arm."""

    features: pd.DataFrame
    control: Floats
    treated: Floats
    #: The cumulative hazard of dropping out by the horizon, under control and under treatment.
    dropout: tuple[Floats | float, Floats | float] = (0.35, 0.35)
    treated_share: float = 0.5
    shape: float = 1.3
    whole_months: bool = False
    #: In place of a Weibull curve: survival at each of STAGES, under control and under treatment.
    stages: tuple[Floats, Floats] | None = None

    def run(self, rng: Random) -> pd.DataFrame:
        """Features, then arm, time, event and true_uplift."""
        n = len(self.features)
        arm = (rng.uniform(size=n) < self.treated_share).astype(np.int64)
        failure = self._failure(arm == 1, rng.exponential(size=n))
        dropout = np.where(arm == 1, self.dropout[1], self.dropout[0])
        censoring = np.minimum(HORIZON * rng.exponential(size=n) / dropout, 2 * HORIZON)
        if self.whole_months:
            failure, censoring = np.ceil(failure), np.ceil(censoring)
        return self.features.assign(
            arm=arm,
            time=np.minimum(failure, censoring),
            event=(failure <= censoring).astype(np.int64),
            true_uplift=self.treated - self.control,
        )

    def _failure(self, treated: Floats, limit: Floats) -> Floats:
        """When each subject's cumulative hazard reaches their limit."""
        if self.stages is None:
            hazard = -np.log(np.where(treated, self.treated, self.control))
            return HORIZON * (limit / hazard) ** (1 / self.shape)
        hazard = -np.log(np.where(treated[:, None], self.stages[1], self.stages[0]))
        passed = ((limit[:, None] - hazard[:, :-1]) / np.diff(hazard)).clip(0, 1)
        return np.where(limit < hazard[:, -1], passed @ np.diff(STAGES), np.inf)


@dataclass(frozen=True)
class Plain:
    """Subjects, with their mean outcome in each arm, the control first."""

    features: pd.DataFrame
    means: list[Floats]
    #: Draws outcomes that have given means.
    outcome: Callable[[Random, Floats], Floats]
    shares: tuple[float, ...] | None = None

    def run(self, rng: Random) -> pd.DataFrame:
        """Features, then arm, value, and true_uplift or one such column for each treated arm."""
        means = np.column_stack(self.means)
        arm = rng.choice(len(self.means), size=len(means), p=self.shares)
        value = self.outcome(rng, means[np.arange(len(arm)), arm])
        names = [f"true_uplift{k}" for k in range(1, len(self.means))]
        uplift = pd.DataFrame(
            means[:, 1:] - means[:, :1], columns=names if names[1:] else ["true_uplift"]
        )
        return self.features.assign(arm=arm, value=value).join(uplift)


def yes_or_no(rng: Random, mean: Floats) -> Floats:
    return rng.binomial(1, mean).astype(float)


def measured(rng: Random, mean: Floats) -> Floats:
    return mean + rng.normal(size=len(mean))


def spent(rng: Random, mean: Floats) -> Floats:
    """Mostly nothing, and otherwise a log-normal sum. A mean of 10 is one buyer in four."""
    buys = mean / (mean + 30)
    return rng.binomial(1, buys) * (mean + 30) * rng.lognormal(-0.32, 0.8, len(mean))


def uniform(rng: Random, n: int, p: int) -> Floats:
    return rng.uniform(-1, 1, (n, p))


def normal(rng: Random, n: int, p: int, correlation: float = 0.0) -> Floats:
    shared = np.sqrt(correlation) * rng.normal(size=(n, 1))
    return shared + np.sqrt(1 - correlation) * rng.normal(size=(n, p))


def frame(x: Floats, **others: object) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x").assign(**others)


def letters(codes: Floats) -> Floats:
    return np.array(list("abcdefghijklmnop"))[codes]


def logistic(z: Floats) -> Floats:
    return 1 / (1 + np.exp(-z))


def staged(features: pd.DataFrame, control: Floats, treated: Floats, **others: object) -> World:
    return World(features, control[:, 2], treated[:, 2], stages=(control, treated), **others)


def survival(*hazards: Floats) -> Floats:
    """Survival at each of STAGES, from the hazard per horizon between them."""
    met = np.column_stack(hazards) * np.diff(STAGES) / HORIZON
    return np.exp(-np.pad(met, ((0, 0), (1, 0))).cumsum(axis=1))
