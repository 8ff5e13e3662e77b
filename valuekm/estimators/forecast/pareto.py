"""The Pareto/NBD model (Schmittlein, Morrison and Colombo 1987), on a clock that can run unevenly.

A customer orders at a rate that is gamma(r, α) among customers, until they leave at a rate that is
gamma(s, β). Orders follow the exposure E(t), which is t where there is no season. With x repeat
orders, the last at tₓ, and followed until T:

    S(t) = (1 + t/β)^−s        A(t) = (1 + E(t)/α)^−(r+x)
    likelihood = Γ(r+x) / (Γ(r) α^x) · [A(T) S(T) − ∫ A dS, from tₓ to T]
"""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel, gammaln

from valuekm.core.arrays import Floats, Ints

#: Where the integral is split, as shares of the time since the last order.
NODES = np.linspace(0, 1, 9)[:, None] ** 2


class Pareto(NamedTuple):
    """The parameters, each for all customers or for each one. Time is in days."""

    r: Floats
    alpha: Floats
    s: Floats
    beta: Floats

    def likelihood(self, x: Floats, time: Floats | Ints, exposure: Floats) -> tuple[Floats, Floats]:
        """The log likelihood and the chance of being active, from t and E(t) at each of `NODES`.

        Between nodes log A is taken as linear in log S, which is exact if α = β and E(t) = t.
        Richardson's extrapolation removes the rest: the likelihood is so flat in s that an error
        of 1 in 1,000 would move the forecast by a tenth.
        """
        staying = self.s * np.log1p(time / self.beta)
        both = staying + (self.r + x) * np.log1p(exposure / self.alpha)
        silent = np.exp(both[0] - both)

        def left(every: int) -> Floats:
            # The mean of exp(−u) over each stretch. SciPy's `exprel` takes several times as long.
            falls = np.diff(both[::every], axis=0)
            np.negative(falls.clip(1e-300, out=falls), out=falls)
            mean = np.expm1(falls)
            mean /= falls
            leaving = np.diff(staying[::every], axis=0)
            return np.asarray(np.einsum("i...,i...,i...->...", silent[:-1:every], leaving, mean))

        fine = left(1) + 1e-300
        either = silent[-1] + fine * np.cbrt(fine / (left(2) + 1e-300))
        orders = gammaln(self.r + x) - gammaln(self.r) - x * np.log(self.alpha)
        return orders - both[0] + np.log(either), silent[-1] / either

    def days_active(self, age: Floats | Ints, ahead: Floats | Ints | float) -> Floats:
        """Of the days ahead, how many a customer who is active at `age` is expected to stay."""
        span = np.log1p(ahead / (self.beta + age))
        return np.asarray((self.beta + age) * span * exprel((1 - self.s) * span))
