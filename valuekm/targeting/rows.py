"""The training rows of the default model: their arms, their weights, and a sample of them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from valuekm.core.arrays import Floats, Ints

#: A sample has all of an arm of this size, and about twice as many of a larger one.
_SAMPLED = 4000


def slices(counts: Ints) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *counts.cumsum()])]


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows that come arm by arm. Values have a column for each of them."""

    arms: list[slice]
    #: 1 / how noisy each subject is; and that times how many subjects the row stands for.
    precision: Floats
    weight: Floats

    def by_arm(self, sums: Callable[[slice, Floats], Floats], values: Floats) -> Floats:
        """Some sums of weighted values, for one arm below another."""
        return np.vstack([sums(arm, values[:, arm] * self.weight[arm]) for arm in self.arms])

    def totals(self, values: Floats) -> Floats:
        return self.by_arm(lambda _, some: some.sum(axis=1, keepdims=True), values)

    def centred(self, values: Floats) -> Floats:
        parts = ((values[:, arm], self.weight[arm]) for arm in self.arms)
        return np.hstack([some - (some @ weight / weight.sum())[:, None] for some, weight in parts])

    def covariance(self, centred: Floats) -> Floats:
        return np.asarray((centred * self.weight) @ centred.T / self.weight.sum())

    def scores(self, targets: Floats) -> Floats:
        """Rows with variance 1 that go with whatever moves one arm apart, or with one arm, all."""
        weighted = self.centred(targets) * self.weight
        scores = [weighted] if len(self.arms) == 1 else []
        for arm in self.arms[len(self.arms) <= 2 :]:
            member = np.zeros(len(self.weight))
            member[arm] = 1
            scores.append(weighted * (member - member.mean()))
        return np.array([row / (row.std() or 1) for row in np.vstack(scores)], np.float32)

    def sample(self, target: Floats) -> tuple[Ints, Self]:
        """Where some rows are that stand for all. Outliers are among them, so their noise shows."""
        counts = np.array([len(target[arm]) for arm in self.arms])
        surprise = target**2 / (np.mean(target**2) or 1)
        chance = ((_SAMPLED / counts).repeat(counts) * (1 + surprise)).clip(max=1)
        # Each arm has the same stream of draws, so that the order of the arms does not matter.
        draws = np.random.default_rng(0).random(counts.max())
        taken = np.concatenate([draws[:count] for count in counts]) < chance
        arms = slices(np.array([taken[arm].sum() for arm in self.arms]))
        weight = (self.weight / chance)[taken].astype(np.float32)
        return np.flatnonzero(taken), type(self)(arms, self.precision[taken], weight)
