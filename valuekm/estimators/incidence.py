"""Aalen and Johansen's cumulative incidence of one event, where others can rule it out."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Floats, Ints, divide
from valuekm.core.threads import on_threads
from valuekm.estimators.curve import Estimate, Points
from valuekm.estimators.records import CENSORED, COMPETING, ENTRY, EVENT
from valuekm.estimators.risk_sets import RiskSets
from valuekm.estimators.survival import Steps, SurvivalCurve, crossing, limits, normal_quantile

_STRETCH = 1 << 16


class Rises(NamedTuple):
    """The incidence F at time 0 and at each time that has an event of either kind."""

    #: Those times' places among all the curve's times.
    rows: Ints
    incidence: Floats
    #: The variance of each time's own rise, that of its step in −log S, and their covariance.
    own: Floats
    greenwood: Floats
    joint: Floats
    variance: Floats
    #: The covariance with any later F(u) is `variance + (F(u) − F) × slope`.
    slope: Floats


@dataclass(frozen=True, eq=False)
class IncidenceCurve(SurvivalCurve):
    """The share who have had the event. Its `steps` are those of being free of every kind."""

    @classmethod
    def of(
        cls, risk_sets: RiskSets, group: int = 0, level: float = 0.95, interval: str = "log-log"
    ) -> Self:
        time, counts = risk_sets.tally(group)
        counts = np.pad(counts, [(0, COMPETING + 1 - len(counts)), (0, 0)])
        return cls(time, counts, level, interval, risk_sets.tolerance)

    @cached_property
    def _free(self) -> SurvivalCurve:
        counts = self.counts[: ENTRY + self.counts[ENTRY].any()].copy()
        counts[EVENT] += self.counts[COMPETING]
        return SurvivalCurve(self.time, counts, self.level, self.interval, self.tolerance)

    @cached_property
    def steps(self) -> Steps:
        return self._free.steps

    @cached_property
    def rises(self) -> Rises:
        return aalen_johansen(self.counts, self.steps)

    @property
    def size(self) -> float:
        return self._free.size

    def median_follow_up(self) -> float:
        return self._free.median_follow_up()

    def table(self) -> dict[str, NDArray[Any]]:
        def counted() -> dict[str, NDArray[Any]]:
            kinds = {"events": EVENT, "censored": CENSORED, "competing": COMPETING}
            return {name: self.counts[kind].astype(np.int64) for name, kind in kinds.items()}

        size = len(self.time)
        jobs: list[Callable[[], Any]] = [lambda: self.rises.rows, counted, self.time.copy]
        rows, counts, time = on_threads(operator.call, jobs, size)
        figures = np.empty((4, size))

        def fill(start: int) -> None:
            """A stretch of times, each with the figures of the latest rise."""
            stop = min(start + _STRETCH, size)
            first, end = np.searchsorted(rows, [start + 1, stop])
            rising = np.zeros(stop - start, np.intp)
            rising[rows[first:end] - start] = 1
            latest = rising.cumsum()
            for out, column in zip(figures, self._figures(slice(first - 1, end)), strict=True):
                column.take(latest, out=out[start:stop], mode="clip")

        on_threads(fill, range(0, size, _STRETCH))
        return self._exits_only(
            {
                "time": time,
                **dict(zip(Points._fields, (*figures, self.steps.at_risk.copy()), strict=True)),
                **counts,
            }
        )

    def at(self, times: Floats) -> Points:
        at_risk, free, _ = self._lookup(times)
        estimate, error, lower, upper = (
            np.where(np.isnan(free), np.nan, column) for column in self._figures(self._last(times))
        )
        return Points(estimate, error, lower, upper, at_risk)

    def area(self, horizon: float) -> Estimate:
        """The restricted mean time lost to the event."""
        if not 0 <= horizon <= self.longest_horizon + self.tolerance:
            return Estimate(*[math.nan] * 4)
        time = self.time[self.rises.rows]
        rows = slice(np.searchsorted(time, horizon, side="right"))
        _, incidence, own, greenwood, joint, *_ = (column[rows] for column in self.rises)
        left = horizon - time[rows]
        after = np.cumsum((np.diff(time[rows], append=horizon) * incidence)[::-1])[::-1]
        # A time's own rise lasts for all that is left, and its exits take from all later rises.
        later = after - left * incidence
        variance = (left**2 * own + later**2 * greenwood - 2 * left * later * joint).sum()
        area, error = float(after[0]), math.sqrt(max(variance, 0))
        margin = normal_quantile(self.level) * error
        return Estimate(area, error, area - margin, area + margin)

    def quantile(self, q: float) -> tuple[float, float, float]:
        """Where the curve and each of its limits come up to q."""
        incidence, _, low, high = self._figures(slice(None))
        time = self.time[self.rises.rows]
        estimate, lower, upper = (crossing(time, -x, -q, self.end) for x in (incidence, high, low))
        return estimate, lower, upper

    def covariance(self, times: Floats) -> Floats:
        rises, rows = self.rises, self._last(times)
        earlier, incidence = np.minimum.outer(rows, rows), rises.incidence[rows]
        apart = np.abs(np.subtract.outer(incidence, incidence))
        return np.asarray(rises.variance[earlier] + apart * rises.slope[earlier])

    def _last(self, times: Floats) -> Ints:
        """The latest of the rises at each time."""
        return np.searchsorted(self.time[self.rises.rows], times + self.tolerance, "right") - 1

    def _figures(self, rows: Ints | slice) -> tuple[Floats, Floats, Floats, Floats]:
        incidence, error = self.rises.incidence[rows], np.sqrt(self.rises.variance[rows])
        lower, upper = limits(incidence, divide(error, incidence), self.level, self.interval)
        return incidence, error, lower, upper


def aalen_johansen(counts: Ints, free: Steps) -> Rises:
    """F = Σ S(t−) × events / at risk, with the delta method's variance for multinomial exits."""
    ending = (counts[EVENT] | counts[COMPETING]).astype(bool)
    ending[0] = True
    rows = np.flatnonzero(ending)
    n, events = np.maximum(free.at_risk.take(rows), 1.0), counts[EVENT].take(rows).astype(float)
    exits, before = (
        events + counts[COMPETING].take(rows),
        np.append(1, free.survival.take(rows[:-1])),
    )

    rise = before * events / n
    joint = rise / n
    own = joint * (before - rise)
    greenwood = exits / (n * np.maximum(n - exits, 1))

    # An error in S before a time scales that time's rise.
    carried = _sum_before(greenwood)
    carried *= rise
    slope = np.cumsum(carried - joint)
    carried[1:] += 2 * slope[:-1]
    variance = np.cumsum(own + rise * carried)
    incidence = np.cumsum(rise, out=rise)
    if free.survival[-1] == 0 and not counts[COMPETING].any():  # sums leave rounding error
        everyone = free.survival[rows] == 0
        incidence[everyone], variance[everyone] = 1, 0
    incidence.clip(max=1, out=incidence)
    return Rises(rows, incidence, own, greenwood, joint, variance.clip(0, out=variance), slope)


def _sum_before(terms: Floats) -> Floats:
    sums = np.zeros_like(terms)
    np.cumsum(terms[:-1], out=sums[1:])
    return sums
