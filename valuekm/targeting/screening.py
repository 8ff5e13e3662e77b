"""A first look at the inputs: their scale and order, and which seem to matter, and where."""

import math
from typing import NamedTuple, Self

import numpy as np

from valuekm.core.arrays import Floats, Ints
from valuekm.targeting.terms import standardised

#: Beyond the mean of this share of the most extreme rows, an input counts as no more extreme.
_TAIL = 0.004


class Inputs(NamedTuple):
    """Each array has a row for each input."""

    #: As in `Stage`, but turned.
    scaling: Floats
    #: The standardised values: as they came, the order that sorts them, and sorted.
    z: Floats
    order: Ints
    ordered: Floats
    #: How many different values it has.
    distinct: Ints

    @classmethod
    def of(cls, columns: Floats) -> Self:
        x = np.ascontiguousarray(columns.T)
        order, tail = np.argsort(x), 2 + int(_TAIL * len(columns))
        low, high = (
            np.take_along_axis(x, end, 1).mean(1) for end in (order[:, :tail], order[:, -tail:])
        )
        x = x.clip(low[:, None], high[:, None])
        scaling = np.array([low, high, x.mean(axis=1), np.where(low < high, x.std(axis=1), 1)])
        z = standardised(x.T, scaling).T
        ordered = np.take_along_axis(z, order, 1)
        return cls(scaling.T, z, order, ordered, 1 + np.count_nonzero(np.diff(ordered), axis=1))

    def beside(self, others: "Inputs") -> "Inputs":
        return Inputs._make(np.concatenate(both) for both in zip(self, others, strict=True))


class Promise(NamedTuple):
    """What some scores suggest. It only chooses which candidates get a proper look."""

    #: For each input, roughly the log Bayes factor of its line, its products and its steps.
    evidence: Floats
    #: For each number: the chance that a step in it has come by each of its values in order,
    #: averaged with the chance before the scores were seen.
    step_by: dict[int, Floats]

    @classmethod
    def of(cls, inputs: Inputs, scores: Floats) -> Self:
        """Each row of the scores has mean 0 and variance 1."""
        z, n = inputs.z, len(scores.T)
        squares = z**2
        products = np.max([((z * score) @ z.T) ** 2 for score in scores], axis=0).astype(float)
        products /= 2 * (squares @ squares.T + 1)
        evidence = np.logaddexp.reduce(products, axis=1) - math.log(len(z))
        evidence += ((scores @ z.T) ** 2).max(axis=0) / (2 * n)

        step_by, below = {}, np.arange(1, n + 1, dtype=np.float32)
        for number in np.flatnonzero(inputs.distinct > 2).tolist():
            sums = scores.take(inputs.order[number], axis=1).cumsum(axis=1)
            # No step can part tied values, so they share the sums at the last of them.
            last = np.flatnonzero(np.diff(inputs.ordered[number], append=np.inf))
            halves = chi_square(sums.take(last, axis=1), below[last], n) / 2
            halves = halves.repeat(np.diff(last, prepend=-1))
            chance = np.exp(halves - halves.max()).cumsum(dtype=float)
            stepped = halves.max() + math.log(chance[-1] / n)
            evidence[number] = np.logaddexp(evidence[number], stepped)
            step_by[number] = (chance / chance[-1] + below / n) / 2
        return cls(evidence, step_by)


def chi_square(sums: Floats, count: Floats, n: int) -> Floats:
    """The largest over the scores, from their sums in groups. Tiny groups are marked down."""
    return np.asarray((sums**2).max(axis=0) / (count * (1 - count / n) + _TAIL * n))
