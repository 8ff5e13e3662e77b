"""A few of a curve's times, at which costly figures are worked out, and the way between them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from valuekm.core.arrays import Floats, Ints, divide, summed
from valuekm.estimators.incidence import IncidenceCurve
from valuekm.estimators.survival import SurvivalCurve

_MOST_KNOTS = 100


@dataclass(frozen=True, eq=False)
class Knots:
    """Between two knots, an incidence rises at the plain curve's events, in proportion to it."""

    plain: SurvivalCurve
    #: The knots' places among the curve's times.
    steps: Ints
    #: For each of those times, the knot that ends its stretch, and how much of the rise has come.
    stretch: Ints
    part: Floats

    @classmethod
    def of(cls, plain: SurvivalCurve) -> Self:
        """Every time with an event of any kind; of many, some that lie closer at both ends."""
        free = plain.steps.survival
        steps = np.flatnonzero(np.diff(free, prepend=1) < 0)
        if len(steps) > _MOST_KNOTS:
            spread = np.sin(np.linspace(0, np.pi / 2, _MOST_KNOTS)) ** 2
            steps = np.unique(steps[np.rint(spread * (len(steps) - 1)).astype(int)])
        elif not len(steps):
            steps = np.zeros(1, np.intp)
        every = np.arange(len(free))
        stretch = np.searchsorted(steps, every).clip(max=len(steps) - 1)
        incidence = plain.at(plain.time).estimate if isinstance(plain, IncidenceCurve) else 1 - free
        edges = np.append(0, incidence[steps])
        part = divide(incidence - edges[stretch], np.diff(edges)[stretch])
        return cls(plain, steps, stretch, np.where(every >= steps[stretch], 1, part))

    def rows(self, times: Floats) -> Ints:
        """The latest of the curve's times at each of these."""
        return np.searchsorted(self.plain.time, times + self.plain.tolerance, "right") - 1

    def between(self, values: Floats, rows: Ints | slice) -> Floats:
        """Values at the knots, and 0 before them, carried to some of the curve's times."""
        edges, stretch, part = np.append(0, values), self.stretch[rows], self.part[rows]
        return np.asarray(edges[stretch] * (1 - part) + edges[stretch + 1] * part)

    def at(self, times: Floats) -> Floats:
        """A row for each time, with each knot's weight in the incidence then."""
        rows, single = self.rows(times), np.eye(len(self.steps) + 1)[:, 1:]
        stretch, part = self.stretch[rows], self.part[rows, None]
        return np.asarray(single[stretch] * (1 - part) + single[stretch + 1] * part)

    def area(self, horizon: float) -> Floats:
        """Each knot's weight in the area under the incidence."""
        widths = np.diff(self.plain.time.clip(max=horizon), append=horizon)
        size, later = len(self.steps) + 1, widths * self.part
        return (summed(self.stretch, widths - later, size) + summed(self.stretch + 1, later))[1:]
