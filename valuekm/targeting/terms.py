"""What the default model is once it is fitted: arrays of numbers, and the formula that reads them.

A model file holds these arrays, so a change to the formula needs a new version of its format.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils import gen_batches

from valuekm.core.arrays import Floats, Ints

#: How a unit bends the weighted sum of its inputs: not at all, to 0 or 1, by tanh, or by cos.
LINE, STEP, SOFT_STEP, WAVE = _BENDS = range(4)
#: Rows are expanded into their units this many at a time.
_BATCH = 1000


class Units(NamedTuple):
    """Functions of the inputs, each of them bend(slopes · inputs + offset)."""

    slopes: Floats
    offsets: Floats
    bends: Ints

    def __call__(self, inputs: Floats) -> Floats:
        """A row for each unit, and a column for each row of the inputs."""
        # A unit reads few inputs, of what with categories can be hundreds.
        unit, read = np.nonzero(self.slopes != 0)
        starts = np.searchsorted(unit, np.arange(len(self.slopes) + 1))
        slopes = csr_array((self.slopes[unit, read], read, starts), self.slopes.shape)
        values, stop = np.asarray(slopes @ inputs.T), 0
        values += self.offsets[:, None]
        for bend, run in groupby(self.bends.tolist()):
            start, stop = stop, stop + len(list(run))
            some = values[start:stop]
            if bend == STEP:
                np.greater(some, 0, out=some)
            elif bend != LINE:
                (np.tanh if bend == SOFT_STEP else np.cos)(some, out=some)
        return values


class Stage(NamedTuple):
    """What is added to the totals: constant + Σ weight × unit + Σ weight × factor × factor.

    The totals are the control's outcome, and then each treated arm's effect. The inputs are the
    features, and then the totals of the stages before.
    """

    #: Four rows: the limits beyond which an input counts as no more extreme, its centre and scale.
    scaling: Floats
    slopes: Floats
    offsets: Floats
    bends: Ints
    #: A factor is the product of two units: a row for the first of each, and one for the second.
    factors: Ints
    #: For each total, or only the first: a weight for each unit, and for each pair of factors.
    singles: Floats
    pairs: Floats
    constant: Floats

    def __call__(self, features: Floats, totals: Floats) -> Floats:
        """A row for each row of the inputs, and a column for each total."""
        units, parts = Units(self.slopes, self.offsets, self.bends), []
        for rows in batches(len(features)):
            values = units(standardised(np.hstack([features[rows], totals[rows]]), self.scaling))
            factors = values[self.factors[0]] * values[self.factors[1]]
            parts.append(combine(self.singles, values, self.pairs, factors))
        total = np.tile(self.constant, (len(features), 1))
        total[:, : len(self.singles)] += np.hstack(parts).T
        return total


def batches(rows: int) -> Iterator[slice]:
    yield from gen_batches(rows, _BATCH)


def standardised(inputs: Floats, scaling: Floats) -> Floats:
    low, high, centre, scale = scaling
    return np.asarray((inputs.clip(low, high) - centre) / scale, np.float32)


def combine(singles: Floats, columns: Floats, pairs: Floats, factors: Floats) -> Floats:
    """Σ weight × column + Σ weight × factor × factor, a row for each set of weights."""
    return np.asarray(singles @ columns + np.einsum("kfn,fn->kn", pairs @ factors, factors))


def totals(stages: Sequence[Stage], features: Floats) -> Floats:
    """Each row's outcome under the control, and then the effect of each treated arm."""
    total = np.zeros((len(features), len(stages[0].constant)))
    for stage in stages:
        total += stage(features, total)
    return total


def width(stages: Sequence[Stage]) -> int:
    """How many features they read."""
    return int(stages[0].scaling.shape[1] - len(stages[0].constant))


def flattened(stages: Sequence[Stage]) -> dict[str, NDArray[Any]]:
    arrays = {"stages": np.array(len(stages))}
    for number, stage in enumerate(stages):
        arrays |= {f"{name}_{number}": array for name, array in stage._asdict().items()}
    return arrays


def restored(arrays: Mapping[str, NDArray[Any]]) -> list[Stage]:
    """What `flattened` was given. Arrays that are missing or do not fit raise a ValueError."""
    try:
        numbers = range(int(arrays["stages"]))
        stages = [Stage._make(arrays[f"{name}_{n}"] for name in Stage._fields) for n in numbers]
        sound = all(
            np.isin(stage.bends, _BENDS).all()
            and (stage.scaling[-1] > 0).all()
            and all(np.isfinite(array).all() for array in stage)
            for stage in stages
        )
        if sound:
            totals(stages, np.zeros((1, width(stages))))
            return stages
    except (LookupError, TypeError) as error:
        raise ValueError("The model's arrays are incomplete.") from error
    raise ValueError("The model's arrays hold values that no fit gives.")
