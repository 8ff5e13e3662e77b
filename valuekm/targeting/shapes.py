"""The shapes that an effect may take, and how likely each is before the data are seen.

Lines, steps, curves, ridges and products each have a prior of 1. It is shared out over all the
features, even where only the promising ones are looked at, so that looking at those first costs no
honesty.
"""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from valuekm.core.arrays import Floats, Ints
from valuekm.targeting.screening import Inputs, Promise, chi_square
from valuekm.targeting.terms import LINE, SOFT_STEP, STEP, WAVE, Units

#: How many places a step may fall at, alone and in a product.
_CUTS, _CORNERS = 24, 8
#: The soft steps that make a number's own curve. Among other curves, it has half as many.
_KNOTS = 6
#: How many numbers enter products and ridges. Twice as many indicators and boxes enter products.
_MOST_NUMBERS = 6
#: The slope of a soft step or wave over its width, and the most numbers that a ridge runs along.
_STEEPNESS, _LONGEST = 2.0, 4
#: Only the most promising numbers get shapes of their own: this over the rows, or a ridge's worth.
_CELLS = 800_000
#: The prior of the plane and of the sum of curves, each of which stands for many small effects.
_BROAD = 3.0


class Shape(NamedTuple):
    """Some candidates, each made of equally many of the units, in order; and the prior of each."""

    units: Units
    prior: Floats
    #: Whether it can pass for several other shapes at once, and so must let clear ones go first.
    broad: bool = False


class Factors(NamedTuple):
    """Products of two units, as in `Stage`, whose own products in twos are candidates."""

    units: Units
    places: Ints
    prior: Floats


def additive(inputs: Inputs) -> Units:
    """A line and a curve in each number, and each indicator as 0 or 1."""
    numbers, flags = np.flatnonzero(inputs.distinct > 2), np.flatnonzero(inputs.distinct == 2)
    indicators = _units(STEP, _axes(inputs, flags))
    return joined(_lines(inputs, numbers), _curves(inputs, numbers, _KNOTS // 2), indicators)


class Shapes:
    """The shapes that suit some inputs, given their features and some scores as in `Promise`."""

    def __init__(self, inputs: Inputs, feature: Ints, scores: Floats) -> None:
        self.inputs, self.feature, self.scores = inputs, feature, scores
        features = max(1, len(np.unique(feature[inputs.distinct > 1])))
        #: Each input's share of a prior. The columns of a feature divide one share.
        self.share = 1 / features / np.bincount(feature)[feature]
        self.promise = Promise.of(inputs, scores)
        #: Roughly, the log odds that each input matters.
        self.evidence = self.promise.evidence + np.log(self.share)
        best = np.argsort(-self.evidence, kind="stable")
        #: The inputs with more than two values, and those with two; the most promising first.
        self.numbers, self.flags = best[inputs.distinct[best] > 2], best[inputs.distinct[best] == 2]
        self.promising = self.numbers[: max(_LONGEST, _CELLS // len(scores.T))]

    def singles(self) -> list[Shape]:
        inputs, numbers, flags, share = self.inputs, self.promising, self.flags, self.share
        alone = np.bincount(self.feature)[self.feature[flags]] == 1
        # A number has a line, a step and a curve. A flag's step takes all three shares, and a
        # category has one for its levels one by one, and two for all of them together.
        times = np.append(np.ones(len(numbers)), np.where(alone, 3, 1))
        shapes = [
            Shape(_lines(inputs, numbers), share[numbers]),
            self._steps(np.append(numbers, flags), _CUTS, times),
            Shape(_curves(inputs, numbers, _KNOTS), share[numbers]),
            Shape(_curves(inputs, self.numbers, _KNOTS // 2), np.full(1, _BROAD), broad=True),
            Shape(
                _lines(inputs, np.append(self.numbers, flags[alone])),
                np.full(1, _BROAD),
                broad=True,
            ),
            *self._ridges(),
        ]
        for feature in np.unique(self.feature[flags[~alone]]):
            units, prior, _ = self._steps(flags[self.feature[flags] == feature], 1, 2)
            shapes.append(Shape(units, prior.sum(keepdims=True)))
        return [shape for shape in shapes if len(shape.units.bends)]

    def factors(self) -> Factors:
        """Both sides of steps, lines, and the most promising boxes: products of two sides."""
        numbers, flags = self.promising[:_MOST_NUMBERS], self.flags[: 2 * _MOST_NUMBERS]
        thirds_or_halves = np.repeat([1 / 3, 1 / 2], [len(numbers), len(flags)])
        above, prior, _ = self._steps(np.append(numbers, flags), _CORNERS, thirds_or_halves)
        sides = joined(above, Units(-above.slopes, -above.offsets, above.bends))
        prior, inside = np.tile(prior, 2), sides(self.inputs.z.T)
        sums = np.array([(inside * score) @ inside.T for score in self.scores])
        promise = np.triu(chi_square(sums, inside @ inside.T, len(inside.T)), 1)
        best = np.argsort(-promise, axis=None, kind="stable")[: 2 * _MOST_NUMBERS]
        boxes = np.array(np.divmod(best, len(prior)))

        one = len(prior) + len(numbers)
        constant = _units(LINE, np.zeros((1, len(self.share))), 1.0)
        return Factors(
            joined(sides, _lines(self.inputs, numbers), constant),
            np.hstack([[np.arange(one), np.full(one, one)], boxes]),
            np.concatenate([prior, self.share[numbers] / 3, 2 * prior[boxes].prod(axis=0)]),
        )

    def _steps(self, which: Ints, count: int, times: Floats | float) -> Shape:
        """Steps midway between values that occur, and closer together where one seems to be.

        Each has the prior of the stretch around it, so that crowding them favours no place.
        """
        cuts, stretches, even = [], [], (np.arange(count) + 0.5) / count
        for column in which:
            values, step_by = self.inputs.ordered[column], self.promise.step_by.get(column, [1])
            above = np.searchsorted(values, values[np.searchsorted(step_by, even)], side="right")
            above = np.unique(above.clip(max=np.searchsorted(values, values[-1])))
            cuts.append((values[above - 1] + values[above]) / 2)
            stretches.append(np.diff([0, *(above[1:] + above[:-1]) / 2 / len(values), 1]))
        found = np.array([len(some) for some in cuts], int)
        units = _units(STEP, _axes(self.inputs, which.repeat(found)), -np.hstack([[], *cuts]))
        return Shape(units, (times * self.share[which]).repeat(found) * np.hstack([[], *stretches]))

    def _ridges(self) -> list[Shape]:
        """A soft step, a wave and a hump along sums and differences of promising numbers."""
        numbers = self.promising[:_MOST_NUMBERS]
        z = self.inputs.z[numbers]
        signs = _signs(len(numbers))
        # Each length has an equal share, and so has each sum of a length, and each of three bends.
        length = np.count_nonzero(signs, axis=1)
        prior = 1 / (3 * (_LONGEST - 1) * 2.0 ** (length - 1) * comb(len(self.numbers), length))
        spread = np.sqrt(((signs @ (z @ z.T)) * signs).sum(axis=1).clip(0) / len(z.T))
        slopes = _STEEPNESS * signs / spread.clip(1 / _STEEPNESS)[:, None]
        slopes = slopes @ _axes(self.inputs, numbers)
        wave, hump = _units(WAVE, slopes, math.pi / 2), _units(WAVE, slopes)
        return [Shape(units, prior) for units in (_units(SOFT_STEP, slopes), wave, hump)]


def joined(*some: Units) -> Units:
    return Units._make(np.concatenate(parts) for parts in zip(*some, strict=True))


def _units(bend: int, slopes: Floats, offsets: Floats | float = 0.0) -> Units:
    offsets = np.broadcast_to(offsets, len(slopes))
    return Units(slopes.astype(np.float32), offsets.astype(np.float32), np.full(len(slopes), bend))


def _axes(inputs: Inputs, which: Ints) -> Floats:
    return np.eye(len(inputs.z))[which]


def _lines(inputs: Inputs, which: Ints) -> Units:
    return _units(LINE, _axes(inputs, which))


def _curves(inputs: Inputs, numbers: Ints, count: int) -> Units:
    """Soft steps that share out each number's range. Their weighted sums are smooth curves."""
    places = np.linspace(0, len(inputs.z.T) - 1, count + 1).astype(int)
    edges = inputs.ordered[numbers[:, None], places].astype(float)
    # Quantiles are drawn towards even spacing, so that ties cannot leave a step no width.
    even = np.linspace(edges[:, 0], edges[:, -1], count + 1).T
    edges = (count * edges + even) / (count + 1)
    slope, middle = _STEEPNESS / np.diff(edges).ravel(), (edges[:, 1:] + edges[:, :-1]).ravel() / 2
    return _units(SOFT_STEP, _axes(inputs, numbers.repeat(count)) * slope[:, None], -slope * middle)


@cache
def _signs(count: int) -> Floats:
    """Rows of a few signs, the first a plus."""
    rows = [
        signs
        for signs in product((0, 1, -1), repeat=count)
        if 1 < count - signs.count(0) <= _LONGEST and next(filter(None, signs)) == 1
    ]
    return np.array(rows, float).reshape(len(rows), count)
