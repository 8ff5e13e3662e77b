"""Arithmetic that carries derivatives along, so that a formula gives its own errors."""

from dataclasses import dataclass

import numpy as np

from valuekm.core.arrays import Bools, Floats, divide


@dataclass(frozen=True, eq=False)
class Varying:
    """A figure for each period, and a row of its derivatives, with a column for each cause."""

    value: Floats
    influence: Floats

    def __add__(self, other: "Varying") -> "Varying":
        return Varying(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: "Varying") -> "Varying":
        return Varying(self.value - other.value, self.influence - other.influence)

    def __mul__(self, other: "Varying") -> "Varying":
        influence = self.influence * other.value[:, None]
        influence += self.value[:, None] * other.influence
        return Varying(self.value * other.value, influence)

    def over(self, other: "Varying", usable: Bools | bool = True) -> "Varying":
        """The quotient where the divisor is positive and `usable`, and elsewhere 0."""
        inverse = divide(1.0, other.value * usable)
        quotient = self.value * inverse
        influence = self.influence - quotient[:, None] * other.influence
        influence *= inverse[:, None]
        return Varying(quotient, influence)

    def scaled(self, factor: Floats | Bools) -> "Varying":
        """The product with a factor that is taken as known."""
        return Varying(self.value * factor, self.influence * factor[:, None])

    def unless(self, condition: Bools, other: "Varying") -> "Varying":
        """The other figure in the periods where the condition holds."""
        return Varying(
            np.where(condition, other.value, self.value),
            np.where(condition[:, None], other.influence, self.influence),
        )

    def clip(self, low: float, high: float) -> "Varying":
        inside = (low <= self.value) & (self.value <= high)
        return Varying(self.value.clip(low, high), self.influence * inside[:, None])
