"""What every fitted curve offers, whichever estimator made it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

from numpy.typing import NDArray

from valuekm.core.arrays import Bools, Floats


class Points(NamedTuple):
    """A curve at some times. `n` is how many were at risk or observed there."""

    estimate: Floats
    std_error: Floats
    lower: Floats
    upper: Floats
    n: NDArray[Any]


class Estimate(NamedTuple):
    """One number with its uncertainty."""

    estimate: float
    std_error: float
    lower: float
    upper: float


class Moments(NamedTuple):
    """Some estimates for one group, with what is needed to compare them with another group's."""

    estimate: Floats
    #: From all that is the group's own.
    covariance: Floats
    size: float
    #: A column for each error that moves all groups at once: how far it moves each estimate.
    shared: Floats

    def among(self, chosen: Bools) -> "Moments":
        """Some of the estimates."""
        covariance = self.covariance[chosen][:, chosen]
        return Moments(self.estimate[chosen], covariance, self.size, self.shared[chosen])


class ChiSquare(NamedTuple):
    """The outcome of a χ² test."""

    statistic: float
    df: float
    p_value: float


class Curve(Protocol):
    """One group's curve. It knows its own confidence level, and it pickles."""

    @property
    def size(self) -> float:
        """How many subjects or customers it rests on."""

    @property
    def end(self) -> float:
        """Its last time."""

    @property
    def longest_horizon(self) -> float:
        """The largest horizon that `area` can give; infinite if nothing is left to follow."""

    def followed(self, times: Floats) -> Floats:
        """How many members were followed that long, counting those who had left by then."""

    def table(self) -> dict[str, NDArray[Any]]:
        """Columns `time`, the five of `Points`, and then the estimator's own: all copies."""

    def at(self, times: Floats) -> Points:
        """The curve at the given times; NaN where it is not known."""

    def area(self, horizon: float) -> Estimate:
        """The area up to a horizon; NaN past `longest_horizon`."""

    def quantile(self, q: float) -> tuple[float, float, float]:
        """When a share q has been lost, with lower and upper limits; NaN if not reached."""

    def moments(self, times: Floats) -> Moments:
        """The estimates at the given times, for a comparison; NaN where they are not known."""

    def area_moments(self, horizon: float) -> Moments:
        """The same for the area up to a horizon."""

    def pooled(self, others: Sequence[Self]) -> Self:
        """The curve of this group and the others taken as one."""
