"""Every candidate effect as columns over some training rows, and the sums that a fit needs.

Products of two factors run to thousands of columns. They are never formed, as PolynomialFeatures
would form them: one matrix product gives all their sums with a target.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import block_diag, bsr_array

from valuekm.core.arrays import Floats, Ints
from valuekm.targeting.shapes import Shapes, joined
from valuekm.targeting.terms import STEP, Stage, batches, combine


class Candidates:
    """An array with an entry per column has the single columns first, and then the products."""

    def __init__(self, shapes: Shapes, sample: Ints, weight: Floats) -> None:
        """The columns are kept for a sample of the rows, which have these weights."""
        some, factor = shapes.singles(), shapes.factors()
        self.inputs = shapes.inputs
        self.units = joined(*(shape.units for shape in some), factor.units)
        stops = np.cumsum([0, *(len(shape.units.bends) for shape in some)])
        self.places = stops[-1] + factor.places

        values, self.factors = self._expanded(sample)
        self.centres = values @ weight / weight.sum()
        values -= self.centres[:, None]
        turns = [
            _turn(values[start:stop].reshape(len(shape.prior), -1, len(weight)), weight)
            for shape, start, stop in zip(some, stops, stops[1:], strict=False)
        ]
        #: Makes the single columns out of all the units, of which the factors' count for nothing.
        self.turn = block_diag([*turns, np.zeros((0, len(factor.units.bends)))], "csr", np.float32)
        self.singles = self.turn @ values

        #: The products, as places in the flattened matrix of all products, and the scale of each.
        self.pairs = np.flatnonzero(np.tri(len(self.factors)))
        # So scaled, the product of two steps is as high as a step alone.
        scale = np.where(self.units.bends[self.places[0]] == STEP, math.sqrt(2), 1)
        self.pair_scales = np.outer(scale, scale).take(self.pairs).astype(np.float32)

        #: How many columns each candidate has, its prior, and which are broad, as in `Shape`.
        widths = [len(shape.units.bends) // len(shape.prior) for shape in some for _ in shape.prior]
        self.widths = np.array(widths + [1] * len(self.pairs), int)
        products = 2 * np.outer(factor.prior, factor.prior).take(self.pairs)
        self.prior = np.concatenate([*(shape.prior for shape in some), products])
        self.broad = np.flatnonzero([shape.broad for shape in some for _ in shape.prior])

    def sums(self, rows: slice, targets: Floats) -> Floats:
        """Σ target × column over some rows of the sample: a row for each target."""
        singles = [self.singles[:, rows] @ target for target in targets]
        return np.hstack([singles, self._products(self.factors[:, rows], targets)])

    def whole_sums(self, rows: slice, centred: Floats) -> Floats:
        """The same over some of all the rows, whose columns would be too large to keep."""
        sums = np.zeros((len(centred), self.widths.sum()))
        for batch in batches(centred.shape[1]):
            values, factors = self._expanded(np.arange(batch.start, batch.stop) + rows.start)
            singles = self.turn @ (values @ centred[:, batch].T)
            sums += np.hstack([singles.T, self._products(factors, centred[:, batch])])
        return sums.astype(np.float32)

    def squares(self, rows: slice, weights: Floats) -> Floats:
        """Σ weight × column², as for `sums`."""
        columns, squares = self.singles[:, rows], self.factors[:, rows] ** 2
        singles = [np.einsum("cn,cn,n->c", columns, columns, weight) for weight in weights]
        return np.hstack([singles, self._products(squares, weights) * self.pair_scales])

    def values(self, rows: slice, weights: Floats) -> Floats:
        """Σ weight × column for some rows of the sample: a row for each set of weights."""
        singles, pairs = self._arranged(weights)
        return combine(singles, self.singles[:, rows], pairs, self.factors[:, rows])

    def stage(self, weights: Floats) -> Stage:
        """What gives those values for any rows."""
        singles, pairs = self._arranged(weights)
        singles = singles @ self.turn
        constant = -singles.astype(float) @ self.centres
        return Stage(self.inputs.scaling.T, *self.units, self.places, singles, pairs, constant)

    def _expanded(self, rows: Ints) -> tuple[Floats, Floats]:
        values = self.units(self.inputs.z.take(rows, axis=1).T)
        return values, values[self.places[0]] * values[self.places[1]]

    def _products(self, factors: Floats, targets: Floats) -> Floats:
        sums = [((factors * target) @ factors.T).take(self.pairs) for target in targets]
        return np.asarray(sums * self.pair_scales)

    def _arranged(self, weights: Floats) -> tuple[Floats, Floats]:
        count, width = len(self.singles), len(self.factors)
        pairs = np.zeros((len(weights), width * width), np.float32)
        pairs[:, self.pairs] = weights[:, count:] * self.pair_scales
        return weights[:, :count].astype(np.float32), pairs.reshape(len(weights), width, width)


def _turn(units: Floats, weight: Floats) -> Any:
    """The sparse matrix that makes orthogonal columns out of each candidate's centred units.

    The candidate that varies most is scaled to variance 1, and none by more than an even split is.
    """
    spread, axes = np.linalg.eigh((units * weight) @ units.transpose(0, 2, 1) / weight.sum())
    blocks = axes.transpose(0, 2, 1) / math.sqrt(max(spread.sum(axis=1).max(), 1 / 4))
    return bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))
