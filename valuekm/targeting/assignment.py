"""Whether the arms look randomised as planned, and the features known beforehand."""

from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from valuekm.core.arrays import Floats
from valuekm.data.subjects.features import is_timed
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.experiments import STRICT
from valuekm.targeting.encoding import Encoded
from valuekm.targeting.judging import ZTest
from valuekm.targeting.trial import Trial


class Plan(NamedTuple):
    """What is known of how the trial was meant to run."""

    #: The share of the subjects that each arm was to have.
    shares: Floats | None = None
    #: How many have yet to reach the horizon, unless this look is declared the only one.
    pending: int = 0
    #: The test that the arms spent alike before the origin, where that is known.
    baseline: ChiSquare | None = None


class Balance(NamedTuple):
    """The features on which the arms clearly differ, and the test of the first, the clearest."""

    features: list[int]
    test: ZTest


def balance(trial: Trial) -> Balance:
    """Fisher's exact test of each arm against each column, with Bonferroni's correction.

    Numbers are cut at their median, so the test stays exact for long tails and a very small arm.
    """
    encoding, z = Encoded.of(trial.x, trial.levels)
    high = (z > np.median(z, axis=0)) | (z == z.max(axis=0))
    # Of two arms, the one tells all about the other.
    arms = trial.arms[1:] if len(trial.sizes) == 2 else trial.arms
    sizes = np.array([[rows.sum()] for rows in arms])
    seen = np.array([high[rows].sum(axis=0) for rows in arms])
    by_chance = hypergeom(len(trial), high.sum(axis=0), sizes)
    p_values = 2 * np.minimum(by_chance.cdf(seen), by_chance.sf(seen - 1)) * seen.size
    arm, worst = np.unravel_index(p_values.argmin(), seen.shape)

    share, part = sizes[arm, 0] / len(trial), high[:, worst].mean()
    spread = np.sqrt(len(trial) * share * (1 - share) * part * (1 - part))
    statistic = (seen[arm, worst] - len(trial) * share * part) / spread if spread else 0.0
    least = p_values.min(axis=0)
    clear = [int(encoding.feature[c]) for c in least.argsort(kind="stable") if least[c] < STRICT]
    test = ZTest(float(statistic), np.nan, min(1.0, float(least.min())))
    return Balance(list(dict.fromkeys(clear)), test)


def timed_feature(trial: Trial) -> int | None:
    """The first number that reads as the time of something during follow-up."""
    numbers = (place for place, levels in enumerate(trial.levels) if not levels)
    return next((place for place in numbers if is_timed(trial.x[:, place], trial.time)), None)
