"""One group's value curve, with its errors and limits, from the table of sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from valuekm.core.arrays import Bools, Floats, divide
from valuekm.core.periods import Rhythm
from valuekm.core.sums import EXCESS, XX, N, Sums, Track, W, Y, pooled, together
from valuekm.core.threads import one_thread
from valuekm.estimators.chain import Chain, plain_chain, seasonal_chain, unchained
from valuekm.estimators.curve import Estimate, Moments, Points
from valuekm.estimators.filling import Cohorts, Drift, Met, drift, effects_met, fit_cohorts
from valuekm.estimators.season import Calendar, fit_calendar

Method = Literal["seasonal", "regression", "ratio", "mean"]
METHODS = get_args(Method)
#: Fewer customers than this cannot show a season of their own.
_FEWEST_FOR_SEASON = 100
#: This share of what smoothing moved a point counts as an error, in case its bump was true.
_SMOOTHING_DOUBT = 0.5


class Fit(NamedTuple):
    """A curve, and a column for each independent thing that may make it wrong."""

    estimate: Floats
    #: Each bucket of customers. These give the sampling error.
    influence: Floats
    #: What is not yet observed, in columns that mean the same for all of a log's groups.
    shared: Floats
    #: The errors of a calendar that is the group's own.
    own: Floats

    def rows(self, periods: Any) -> "Fit":
        return Fit._make(part[periods] for part in self)

    def summed(self, weights: Floats) -> "Fit":
        """Sums over its first periods, with a row of `weights` for each."""
        return Fit._make(weights @ part[: weights.shape[1]] for part in self)

    def moments(self, size: float) -> Moments:
        covariance = self.influence @ self.influence.T + self.own @ self.own.T
        return Moments(self.estimate, covariance, size, self.shared)


class Dating(NamedTuple):
    """What a log with dates tells each of its groups."""

    rhythm: Rhythm
    season: Calendar | None
    #: Whether it has several groups, each of which may have a season of its own.
    grouped: bool

    @classmethod
    def of(cls, groups: Sequence[Sums], rhythm: Rhythm) -> Self:
        margins = together([sums.margins for sums in groups])
        with one_thread():
            return cls(rhythm, fit_calendar(margins, rhythm), len(groups) > 1)


@dataclass(frozen=True, eq=False)
class ValueCurve:
    """One group's value curve. It implements `Curve`."""

    sums: Sums
    track: Track
    method: str
    level: float
    #: The first period that an area includes.
    first: int
    #: None for a matrix.
    dating: Dating | None = None
    #: The curve ends before fewer customers than this are observed, if it has so many.
    least: int = 0

    @property
    def relative(self) -> bool:
        """Whether the curve is reported as a share of its period 0."""
        return self.track in ("net", "gross")

    @cached_property
    def own_season(self) -> Calendar | None:
        """The group's calendar, if that clearly differs from the whole log's."""
        if not (self.dating and self.dating.grouped and self.size >= _FEWEST_FOR_SEASON):
            return None
        return fit_calendar(self.sums.margins, self.dating.rhythm, self.dating.season, group=True)

    @cached_property
    def met(self) -> Met | None:
        """The calendar effects that its customers meet, if there are any."""
        season = self._season
        return None if season is None else effects_met(self.sums.margins, self._cohorts, season)

    @cached_property
    def fit(self) -> Fit:
        sums = self.sums
        with one_thread():
            if self.method == "seasonal":
                chain = self._seasonal_chain()
            elif self.method == "mean":
                chain = unchained(sums)
            else:
                chain = plain_chain(sums, ratio=self.method == "ratio")
            m = self._possible(chain)
            fit = Fit(m, chain.influence, *self._unobserved(chain))
        if self.relative:
            fit = Fit._make(part / m[0] for part in fit)
            fit.influence[:] -= fit.estimate[:, None] * fit.influence[0]
        if self.track == "gross":  # against rounding error
            fit.estimate.clip(0, 1, out=fit.estimate)
        enough = np.count_nonzero(self.observed >= min(self.least, self.size))
        known = len(m) if self.method == "mean" else _known_periods(sums, m)
        return fit.rows(slice(min(known, int(enough))))

    @cached_property
    def observed(self) -> Floats:
        """How many customers are observed in each period."""
        return np.asarray(self.sums.tables[N].sum(axis=1))

    @property
    def size(self) -> float:
        return float(self.observed[0])

    @property
    def end(self) -> float:
        return len(self.fit.estimate) - 1

    @property
    def longest_horizon(self) -> float:
        return self.end + 1 - self.first

    def followed(self, times: Floats) -> Floats:
        return np.asarray(self.at(times).n, float)

    def table(self) -> dict[str, NDArray[Any]]:
        columns = {name: column.copy() for name, column in self._points._asdict().items()}
        time = np.arange(len(columns["n"]))
        whole = self.sums.baseline if self.relative else self.observed
        return {"time": time, **columns, "observed": self._totals[time] / whole[time]}

    def at(self, times: Floats) -> Points:
        known = times <= self.end
        period = np.where(known, times, 0).astype(np.int64)
        *figures, n = (column[period] for column in self._points)
        estimate, std_error, lower, upper = (np.where(known, f, np.nan) for f in figures)
        return Points(estimate, std_error, lower, upper, np.where(known, n, 0))

    def area(self, horizon: float) -> Estimate:
        if horizon > self.longest_horizon:
            return Estimate(np.nan, np.nan, np.nan, np.nan)
        weights = self._area_weights(horizon)
        total = self.fit.summed(weights)
        has_value = weights @ self.sums.active[: weights.shape[1]] > 0
        spread = self._spread(total, has_value, horizon)
        return Estimate(*(float(figure[0]) for figure in (total.estimate, *spread)))

    def running(self) -> tuple[Floats, Floats, Floats]:
        """The area and its limits, for each horizon from 1 on."""
        total = Fit._make(part[self.first :].cumsum(axis=0) for part in self.fit)
        horizons = np.arange(1.0, len(total.estimate) + 1)
        has_value = self.sums.active[self.first :].cumsum()[: len(horizons)] > 0
        return total.estimate, *self._spread(total, has_value, horizons)[1:]

    def observed_area(self, horizon: float) -> float:
        """The plain mean total up to a horizon, of the customers who have got that far."""
        last, sums = self.first + int(horizon) - 1, self.sums
        total = sums.tables[[W, Y], last].sum() - self.first * sums.baseline[last]
        return float(total / self.observed[last])

    def exposure(self) -> Floats:
        """In each period: the calendar effect on all its customers, over that on those seen."""
        seen = self.observed / self.size
        if self.method != "seasonal" or self.met is None:
            return np.ones(len(seen))
        _, now, _, ahead = self.met.effects
        return np.asarray(seen + (1 - seen) * ahead / now)

    def quantile(self, q: float) -> tuple[float, float, float]:
        estimate, _, lower, upper, _ = self._points
        target = (1 - q) * estimate[0]
        if target <= 0 < 1 - q:
            return np.nan, np.nan, np.nan
        # A period in which nobody has value has no limits, and still counts.
        lower, upper = np.fmin(lower, estimate), np.fmax(upper, estimate)
        return _reaches(estimate, target), _reaches(lower, target), _reaches(upper, target)

    def moments(self, times: Floats) -> Moments:
        known = times <= self.end
        found = self.fit.rows(np.where(known, times, 0).astype(np.int64))
        found.estimate[~known] = found.influence[~known] = np.nan
        return found.moments(self.size)

    def area_moments(self, horizon: float) -> Moments:
        if horizon > self.longest_horizon:
            return self.moments(np.array([np.inf]))
        return self.fit.summed(self._area_weights(horizon)).moments(self.size)

    def pooled(self, others: Sequence[Self]) -> Self:
        if (key := tuple(others)) not in self._pools:
            sums = pooled([self.sums, *(other.sums for other in others)])
            self._pools[key] = replace(self, sums=sums)
        pool: Self = self._pools[key]
        return pool

    @cached_property
    def _pools(self) -> dict[tuple[Any, ...], Any]:
        """A result's restyled copies each ask for the same pool, which is slow to make and fit."""
        return {}

    @property
    def _season(self) -> Calendar | None:
        return self.own_season or (self.dating.season if self.dating else None)

    @cached_property
    def _cohorts(self) -> Cohorts:
        return fit_cohorts(self.sums.margins, self._season)

    @cached_property
    def _drift(self) -> Drift:
        return drift(self.sums.margins, self._cohorts)

    def _seasonal_chain(self) -> Chain:
        return seasonal_chain(self.sums, self.met, self._drift.missed)

    @cached_property
    def _totals(self) -> Floats:
        """z in each period, over the customers observed in it."""
        return np.asarray(self.sums.y.sum(axis=1) + self.sums.tables[EXCESS:].sum(axis=(0, 2)))

    def _possible(self, chain: Chain) -> Floats:
        """The mean, with nobody filled in beyond what anyone had. A published ratio may be."""
        if self.method == "ratio" and self.track != "gross":
            return chain.mean
        whole = (self.sums.baseline if self.relative else self.observed)[: len(chain.filled)]
        unseen = (whole[0] - whole) / self.size
        known = self._totals[: len(whole)] / self.size
        low, high = (known + unseen * bound for bound in (self.sums.lowest, self.sums.highest))
        # A mean of exactly 0 is one whose refunds cancel, or whose customers have all left.
        return np.where(chain.mean == 0, 0, chain.mean.clip(low, high))

    def _unobserved(self, chain: Chain) -> tuple[Floats, Floats]:
        """The shared and the own errors of the part that is filled in."""
        none = np.empty((len(chain.filled), 0))
        if self.dating is None or self.method == "ratio":
            return none, none
        seasonal, moved = chain, _SMOOTHING_DOUBT * chain.smoothing
        if self.method != "seasonal" and self.met is not None:
            seasonal = self._seasonal_chain()
            moved = seasonal.mean - chain.mean
        calendar, own = seasonal.errors, none
        if self.own_season is not None:
            columns = self.dating.season.errors.shape[1] if self.dating.season else 0
            calendar, own = np.zeros((len(none), columns)), calendar
        cohorts = chain.filled * self._drift.gap[: len(none)]
        return np.column_stack([cohorts, moved, calendar]), own

    def _area_weights(self, horizon: float) -> Floats:
        return (np.arange(self.first + int(horizon))[None] >= self.first).astype(float)

    @cached_property
    def _points(self) -> Points:
        known = slice(len(self.fit.estimate))
        spread = self._spread(self.fit, self.sums.active[known] > 0, 1)
        return Points(self.fit.estimate, *spread, self.observed[known].astype(np.int64))

    def _spread(
        self, fit: Fit, has_value: Bools, periods: float | Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Standard errors, and limits on the log scale, for sums of some `periods` each.

        The degrees of freedom fall towards 2 as one customer comes to dominate the variance.
        """
        estimate, squares, tail = fit.estimate, fit.influence**2, (1 + self.level) / 2
        variance = squares.sum(axis=1)
        squares *= divide(1.0, variance)[:, None]
        df = divide(2.0, np.einsum("tb,tb->t", squares, squares), otherwise=2.0)
        std_error = np.sqrt(variance)
        unobserved = np.linalg.norm(np.hstack([fit.shared, fit.own]), axis=1)
        reach = np.hypot(stdtrit(df, tail) * std_error, ndtri(tail) * unobserved)
        # One customer shows no spread, which is not certainty.
        reach[~has_value | (self.size < 2)] = np.nan
        with np.errstate(over="ignore"):
            factor = np.exp(divide(reach, estimate))
        positive = estimate > 0
        lower = np.where(positive, estimate / factor, estimate - reach)
        upper = np.where(positive, estimate * factor, estimate + reach)
        if self.track == "gross":
            return std_error, lower.clip(0), upper.clip(max=periods)
        return std_error, lower, upper


def _known_periods(sums: Sums, m: Floats) -> int:
    """The curve stops where value remains but only customers without any are still observed."""
    periods = len(m)
    none_later = sums.active[:periods][::-1].cumsum()[::-1] == 0
    blind = none_later[1:] & ~sums.tables[XX, 1:periods].any(axis=1) & (m[:-1] != 0)
    return int(blind.argmax()) + 1 if blind.any() else periods


def _reaches(curve: Floats, target: float) -> float:
    """When a curve first falls to a level; the middle of the stretch if it rests exactly there."""
    on = np.isclose(curve, target, rtol=1e-9, atol=0)
    reached = np.flatnonzero(on | (curve < target))
    if not reached.size:
        return np.nan
    first = int(reached[0])
    off = first + np.flatnonzero(~on[first:])
    return (first + int(off[0] if off.size else len(curve) - 1)) / 2
