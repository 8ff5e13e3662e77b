"""The Kaplan-Meier curve of one group, with Greenwood's variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from valuekm.core.arrays import Floats, Ints
from valuekm.estimators.curve import Estimate, Moments, Points
from valuekm.estimators.records import CENSORED, ENTRY, EVENT
from valuekm.estimators.risk_sets import RiskSets, net_exits

Interval = Literal["log-log", "log", "plain"]
INTERVALS = get_args(Interval)
# A curve this close to a quantile's height is taken to be at it.
_LEVEL_TOLERANCE = 2.0**-26
_BLOCK = 1 << 15


class Steps(NamedTuple):
    """A curve at some times. The variance of log S is NaN where S is 0."""

    at_risk: Ints
    survival: Floats
    log_variance: Floats


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """A step function, worked out from its counts when first asked."""

    #: Zero, and each later time at which something happened.
    time: Floats
    #: At those times, a row for each kind of record, up to the last kind that there is.
    counts: Ints
    level: float = 0.95
    interval: str = "log-log"
    #: Times no further apart than this are the same time.
    tolerance: float = 0.0

    @classmethod
    def of(
        cls, risk_sets: RiskSets, group: int = 0, level: float = 0.95, interval: str = "log-log"
    ) -> Self:
        return cls(*risk_sets.tally(group), level, interval, risk_sets.tolerance)

    @cached_property
    def steps(self) -> Steps:
        return product_limit(self.counts)

    @cached_property
    def _size(self) -> int:
        return int(self.counts[:ENTRY].sum())

    @property
    def size(self) -> float:
        return self._size

    @property
    def end(self) -> float:
        return float(self.time[-1])

    @property
    def longest_horizon(self) -> float:
        # The end as it is printed, 0.3 for 0.29999999999999993, must be usable too.
        printed = float(f"{self.end:.15g}")
        late_entry = len(self.counts) > ENTRY
        some_left = self.steps.survival[-1] if late_entry else self.counts[CENSORED, -1]
        return max(self.end, printed) if some_left else math.inf

    def followed(self, times: Floats) -> Floats:
        """Those at risk over the share that has got so far; it stays put once that share is 0."""
        at_risk, survival, _ = self.steps
        row = np.searchsorted(self.time, times - self.tolerance)
        ended = survival[-1] == 0
        last = int((survival == 0).argmax()) if ended else len(survival) - 1
        step = row.clip(max=last)
        before = np.where(step > 0, survival[step - 1], 1)
        return np.where(ended | (row <= last), at_risk[step] / before, 0)

    def table(self) -> dict[str, NDArray[Any]]:
        """Fresh columns, which the caller may keep and change."""
        # A long curve is worked out afresh sooner than it is kept and copied.
        short = len(self.time) <= _BLOCK
        steps = Steps._make(map(np.copy, self.steps)) if short else product_limit(self.counts)
        return self._exits_only(
            {
                "time": self.time.copy(),
                **self._points(steps)._asdict(),
                "events": self.counts[EVENT].astype(np.int64),
                "censored": self.counts[CENSORED].astype(np.int64),
            }
        )

    def _exits_only(self, columns: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """A table without the times at which subjects only enter."""
        if not self.counts[ENTRY : ENTRY + 1].any():
            return columns
        shown = np.delete(self.counts, ENTRY, axis=0).any(axis=0) | (self.time == 0)
        return {name: column[shown] for name, column in columns.items()}

    def events_by(self, times: Floats) -> Ints:
        """How many events there have been up to each time."""
        rows = np.searchsorted(self.time, times + self.tolerance, side="right") - 1
        return self._events_so_far[rows]

    @cached_property
    def _events_so_far(self) -> Ints:
        return np.cumsum(self.counts[EVENT], dtype=np.int64)

    def event_times(self, count: int) -> Floats:
        """Times that part the events into at most `count` equal lots, with the last of each."""
        lots = np.linspace(0, self._events_so_far[-1], count + 1)[1:]
        return np.unique(self.time[np.searchsorted(self._events_so_far, lots)])

    def at(self, times: Floats) -> Points:
        return self._points(self._lookup(times))

    def area(self, horizon: float) -> Estimate:
        """The restricted mean. Its variance is Σ (area after t)² × t's Greenwood term."""
        if not 0 <= horizon <= self.longest_horizon + self.tolerance:
            return Estimate(*[math.nan] * 4)
        rows = slice(np.searchsorted(self.time, horizon, side="right"))
        widths = np.diff(self.time[rows], append=min(horizon, self.end))
        after = np.cumsum((widths * self.steps.survival[rows])[::-1])[::-1]
        _, greenwood = _terms(self.counts[EVENT, rows], self.steps.at_risk[rows])
        area, error = float(after[0]), math.sqrt((after**2 * greenwood).sum())
        margin = normal_quantile(self.level) * error
        return Estimate(area, error, area - margin, area + margin)

    def quantile(self, q: float) -> tuple[float, float, float]:
        """Where the curve and each of its limits come down to 1 − q."""
        rows = np.flatnonzero(self.counts[EVENT])
        points = self._points(Steps._make(column[rows] for column in self.steps))
        estimate, lower, upper = (
            crossing(self.time[rows], heights, 1 - q, self.end)
            for heights in (points.estimate, points.lower, points.upper)
        )
        return estimate, lower, upper

    def covariance(self, times: Floats) -> Floats:
        """S(s) × S(t) × the variance of log S at the earlier of the two."""
        _, survival, log_variance = self._lookup(times)
        return np.outer(survival, survival) * np.minimum.outer(log_variance, log_variance)

    def moments(self, times: Floats) -> Moments:
        point = self.at(times)
        # The error of a curve at 0 is undefined, and so is any difference from it.
        known = np.isfinite(point.std_error)
        covariance = np.diag(point.std_error**2)
        if known.sum() > 1:
            covariance[np.ix_(known, known)] = self.covariance(times[known])
        return Moments(point.estimate, covariance, self.size, np.empty((len(times), 0)))

    def area_moments(self, horizon: float) -> Moments:
        estimate, std_error, *_ = self.area(horizon)
        variance = np.array([[std_error**2]])
        return Moments(np.array([estimate]), variance, self.size, np.empty((1, 0)))

    def pooled(self, others: Sequence[Self]) -> Self:
        curves = [self, *others]
        time = np.unique(np.concatenate([curve.time for curve in curves]))
        counts = np.zeros((max(len(curve.counts) for curve in curves), len(time)), np.int64)
        for curve in curves:
            counts[: len(curve.counts), np.searchsorted(time, curve.time)] += curve.counts
        return replace(self, time=time, counts=counts)

    def median_follow_up(self) -> float:
        """The median of the reverse curve, on which censorings and events change places."""
        counts = self.counts.copy()
        counts[[CENSORED, EVENT]] = self.counts[[EVENT, CENSORED]]
        return replace(self, counts=counts).quantile(0.5)[0]

    def _lookup(self, times: Floats) -> Steps:
        """The curve at any times. Those at risk are the ones still there at the next step."""
        row = np.searchsorted(self.time, times + self.tolerance, side="right") - 1
        following = np.searchsorted(self.time, times - self.tolerance)
        known = (row >= 0) & (times <= self.longest_horizon + self.tolerance)
        at_risk, survival, log_variance = self.steps
        return Steps(
            np.where(following < len(self.time), at_risk.take(following, mode="clip"), 0),
            np.where(known, survival[row], np.nan),
            np.where(known, log_variance[row], np.nan),
        )

    def _points(self, steps: Steps) -> Points:
        """Add errors and limits to steps, whose arrays are used up."""
        error = np.sqrt(steps.log_variance, out=steps.log_variance)
        lower, upper = np.empty_like(error), np.empty_like(error)
        for rows in _blocks(len(error)):
            survival = steps.survival[rows]
            lower[rows], upper[rows] = limits(survival, error[rows], self.level, self.interval)
            error[rows] *= survival
        return Points(steps.survival, error, lower, upper, steps.at_risk)


def product_limit(counts: Ints) -> Steps:
    """S = Π survivors / at risk, and the variance of log S as a sum of Greenwood's terms."""
    # One large allocation is paged in far faster than three smaller ones.
    survival, log_variance, spare = np.empty((3, counts.shape[1]))
    at_risk, left = spare.view(np.int64), net_exits(counts.sum(axis=1, keepdims=True))[0]
    for rows in _blocks(len(at_risk)):
        exits = net_exits(counts[:, rows])
        after = left - exits.cumsum()
        at_risk[rows], left = after + exits, after[-1]
        factors, greenwood = _terms(counts[EVENT, rows], at_risk[rows])
        if rows.start:
            factors[0] *= survival[rows.start - 1]
            greenwood[0] += log_variance[rows.start - 1]
        factors.cumprod(out=survival[rows])
        greenwood.cumsum(out=log_variance[rows])
    if survival[-1] == 0:
        log_variance[survival == 0] = np.nan
    return Steps(at_risk, survival, log_variance)


def _terms(events: Ints, at_risk: Ints) -> tuple[Floats, Floats]:
    """Each time's factor of S, and its Greenwood term. A step to 0 leaves the term unused."""
    d, n = events.astype(float), np.maximum(at_risk, 1).astype(float)
    survivors = n - d
    return survivors / n, d / (n * np.maximum(survivors, 1))


def _blocks(size: int) -> list[slice]:
    """Stretches of a long curve, short enough for their working to stay in the cache."""
    return [slice(start, start + _BLOCK) for start in range(0, size, _BLOCK)]


def normal_quantile(level: float) -> float:
    """The z of a two-sided interval: 1.96 at 0.95."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def limits(
    survival: Floats, log_error: Floats, level: float, interval: str
) -> tuple[Floats, Floats]:
    """Confidence limits for a survival probability, given the standard error of its log."""
    margin = normal_quantile(level) * log_error
    if interval == "plain":
        return np.maximum(survival * (1 - margin), 0), np.minimum(survival * (1 + margin), 1)
    if interval == "log":
        factor = np.exp(margin)
        return survival / factor, np.minimum(survival * factor, 1)
    with np.errstate(divide="ignore", over="ignore"):
        log_survival = np.log(survival)
        # Where S is 1 the margin is 0, and so is this quotient.
        power = np.exp(margin / np.minimum(log_survival, -1e-300))
        return np.exp(log_survival / power), np.exp(log_survival * power)


def crossing(time: Floats, heights: Floats, target: float, end: float) -> float:
    """When a step function first comes down to a target; the middle of any stretch on it."""

    def first_below(ceiling: float) -> float:
        below = np.flatnonzero(heights <= ceiling)
        return float(time[below[0]]) if len(below) else math.nan

    reached = first_below(target + _LEVEL_TOLERANCE)
    passed = first_below(target - _LEVEL_TOLERANCE)
    return (reached + (end if math.isnan(passed) else passed)) / 2
