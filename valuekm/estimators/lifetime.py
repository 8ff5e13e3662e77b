"""Value per new customer by age: what was observed, and then a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Floats
from valuekm.core.errors import DataError
from valuekm.estimators.curve import Estimate, Moments, Points
from valuekm.estimators.value import ValueCurve


@dataclass(frozen=True, eq=False)
class LifetimeCurve:
    """One group's curve. It implements `Curve`. A forecast has limits, and no standard error."""

    #: Rows of estimates, lower limits and upper limits: for each age, and added up to its end.
    each: Floats
    running: Floats
    #: The standard errors and the customers behind each observed age.
    std_error: Floats
    observed: NDArray[Any]
    size: float

    @classmethod
    def joined(cls, seen: ValueCurve | None, ages: int, forecast: Floats, size: float) -> Self:
        """The first `ages` of an observed curve, and the `forecast` from there on."""
        later = forecast[:, ages:]
        if seen is None or not ages:
            return cls(later, later.cumsum(axis=1), np.empty(0), np.empty(0, int), size)
        points, so_far = seen.at(np.arange(ages, dtype=float)), np.array(seen.running())[:, :ages]
        each = np.hstack([[points.estimate, points.lower, points.upper], later])
        # A group that did well so far is forecast to go on so: the two errors add.
        start = np.where(np.isnan(so_far[:, -1:]), so_far[0, -1], so_far[:, -1:])
        running = np.hstack([so_far, start + later.cumsum(axis=1)])
        return cls(each, running, points.std_error, points.n, size)

    @property
    def end(self) -> float:
        return len(self.each[0]) - 1

    @property
    def longest_horizon(self) -> float:
        return self.end + 1

    def followed(self, times: Floats) -> Floats:
        return np.where(times <= self.end, self.size, 0.0)

    def table(self) -> dict[str, NDArray[Any]]:
        time = np.arange(self.each.shape[1])
        return {"time": time, **self.at(time)._asdict(), "forecast": time >= len(self.observed)}

    def at(self, times: NDArray[Any]) -> Points:
        def found(column: NDArray[Any], otherwise: float) -> NDArray[Any]:
            return np.asarray(np.append(column, otherwise)[times.clip(max=len(column)).astype(int)])

        estimate, lower, upper = (found(row, np.nan) for row in self.each)
        return Points(
            estimate, found(self.std_error, np.nan), lower, upper, found(self.observed, 0)
        )

    def area(self, horizon: float) -> Estimate:
        if horizon > self.longest_horizon:
            return Estimate(np.nan, np.nan, np.nan, np.nan)
        estimate, lower, upper = self.running[:, int(horizon) - 1].tolist()
        return Estimate(estimate, np.nan, lower, upper)

    def repaid(self, amount: float) -> tuple[float, float, float]:
        """After how many periods the value has come to an amount, with limits; NaN if never."""
        reached = self.running >= amount
        estimate, late, early = np.where(reached.any(axis=1), reached.argmax(axis=1) + 1, np.nan)
        return estimate, early, late

    def quantile(self, q: float) -> tuple[float, float, float]:
        below = self.each <= (1 - q) * self.each[0, 0]
        estimate, lower, upper = np.where(below.any(axis=1), below.argmax(axis=1), np.nan)
        return estimate, lower, upper

    def moments(self, times: Any) -> Moments:
        raise DataError("Forecasts are not tested against each other. Compare `customer_value`.")

    def area_moments(self, horizon: float) -> Moments:
        return self.moments(horizon)

    def pooled(self, others: Sequence[Self]) -> Self:
        curves = [self, *others]
        sizes, seen = [curve.size for curve in curves], min(len(curve.observed) for curve in curves)
        return replace(
            self,
            each=np.average([curve.each for curve in curves], axis=0, weights=sizes),
            running=np.average([curve.running for curve in curves], axis=0, weights=sizes),
            std_error=np.full(seen, np.nan),
            observed=np.sum([curve.observed[:seen] for curve in curves], axis=0),
            size=sum(sizes),
        )
