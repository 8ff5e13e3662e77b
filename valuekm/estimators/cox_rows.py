"""Cox's model on rows: any terms, strata, late entry, and errors that allow for clusters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from valuekm.core.arrays import Bools, Floats, Ints, summed
from valuekm.estimators.cox import RiskSums
from valuekm.estimators.newton import gram
from valuekm.estimators.records import remove_noise

#: A term is collinear if the earlier ones leave less than this share of its spread.
_COLLINEAR = 1e-10


@dataclass(frozen=True, eq=False)
class Spells:
    """When each row is at risk. Event times are numbered by stratum and time, the latest first."""

    times: Floats
    #: Each event time's stratum.
    strata: Ints | None
    #: For each row, the latest event time that is not after its end, and the same for its entry.
    #: Where its stratum has none, this is one past the last.
    last: Ints
    before: Ints | None

    @classmethod
    def of(cls, time: Floats, event: Bools, entry: Floats | None, stratum: Ints | None) -> Self:
        """A row is at risk after `entry`, up to and including `time`."""
        ends = time if entry is None else np.append(time, entry)
        times, place = np.unique(ends.astype(float), return_inverse=True)
        remove_noise(times)
        if not (is_new := np.append(True, times[1:] > times[:-1])).all():
            times, place = times[is_new], (np.cumsum(is_new) - 1)[place]
        strata = None
        if stratum is not None:
            keys = np.resize(stratum.astype(np.int64), len(ends)) * len(times) + place
            keys, place = np.unique(keys, return_inverse=True)
            strata, times = keys // len(times), times[keys % len(times)]
        has_event = np.zeros(len(times), bool)
        has_event[place[: len(time)][event]] = True
        so_far = np.cumsum(has_event)
        number = so_far[-1] - so_far
        if strata is not None:
            own = strata[has_event][::-1].copy()
            number[np.append(own, -1)[number] != strata] = len(own)
            strata = own
        last, before = np.split(number[place], [len(time)])
        return cls(times[has_event][::-1].copy(), strata, last, None if entry is None else before)

    def at_risk(self, values: Floats) -> Floats:
        """At each event time, the sum of the values of the rows at risk."""
        change = summed(self.last, values, len(self.times) + 1)
        if self.before is not None:
            change -= summed(self.before, values, len(self.times) + 1)
        return self._running(change[:-1], slice(None))

    def met(self, values: Floats) -> Floats:
        """For each row, the sum of the values of the event times at which it is at risk."""
        backward = slice(None, None, -1)
        so_far = np.append(self._running(values, backward), 0)
        return so_far[self.last] if self.before is None else so_far[self.last] - so_far[self.before]

    def _running(self, values: Floats, order: slice) -> Floats:
        """Running sums that start afresh in each stratum, so that none loses digits to another."""
        if self.strata is None:
            return np.cumsum(values[order])[order]
        sums = pd.Series(values[order]).groupby(self._groups[order]).cumsum()
        return sums.to_numpy(float)[order]

    @cached_property
    def _groups(self) -> Any:
        return pd.Categorical(np.asarray(self.strata))


@dataclass(frozen=True, eq=False)
class Rows:
    """A `Design` with a row for each subject, or for each spell of one."""

    #: A row per term, centred and divided by `scale`. So is each coefficient multiplied by it.
    terms: Floats
    scale: Floats
    spells: Spells
    event: Bools
    #: How many subjects each row stands for.
    weight: Floats | float
    #: Whether ties follow Efron's rule, and not Breslow's.
    efron: bool

    @classmethod
    def of(
        cls,
        time: Floats,
        event: Bools,
        x: Floats,
        *,
        entry: Floats | None = None,
        stratum: Ints | None = None,
        weight: Floats | None = None,
        efron: bool = True,
    ) -> Self:
        """From a column of `x` for each term."""
        terms, scale = np.array(x.T, float, order="C"), np.ones(x.shape[1])
        sizes = 1 if stratum is None else np.bincount(stratum).clip(1)
        for place, term in enumerate(terms):
            term -= term.mean() if stratum is None else (summed(stratum, term) / sizes)[stratum]
            scale[place] = usual_difference(term)
            term /= scale[place]
        spells = Spells.of(time, event, entry, stratum)
        return cls(terms, scale, spells, event, 1.0 if weight is None else weight, efron)

    @property
    def n_terms(self) -> int:
        return len(self.terms)

    def independent(self) -> Bools:
        """Which terms vary among those at risk together, in a way that earlier terms do not."""
        (sums,) = self.sums(np.zeros(self.n_terms))
        left = sums.information(np.ones(len(sums.events)))
        whole, kept = np.diag(left) + sums.mean**2 @ sums.events, np.zeros(self.n_terms, bool)
        for term in range(self.n_terms):
            if left[term, term] > _COLLINEAR * whole[term]:
                kept[term] = True
                left = left - np.outer(left[term], left[term]) / left[term, term]
        return kept

    def keeping(self, kept: Bools) -> Self:
        """The same rows with only some of the terms."""
        return self if kept.all() else replace(self, terms=self.terms[kept], scale=self.scale[kept])

    def sums(self, coefficients: Floats) -> Iterator[RiskSums]:
        spells, (tied, in_tie, tie) = self.spells, self._ties
        risk = np.exp(coefficients @ self.terms) * self.weight
        total, failing = spells.at_risk(risk), summed(tie, risk[in_tie])
        mean, failing_mean = (
            np.empty((self.n_terms, len(total))),
            np.empty((self.n_terms, len(tied))),
        )
        for term, overall, among_tied in zip(self.terms, mean, failing_mean, strict=True):
            weighted = term * risk
            np.divide(spells.at_risk(weighted), total, out=overall)
            np.divide(summed(tie, weighted[in_tie]), failing, out=among_tied)

        def observed(weight: Floats) -> Floats:
            return self._observed @ weight

        def squares(hazard: Floats, missed: Floats) -> Floats:
            return gram(self.terms, risk * self._met(hazard, missed))

        yield RiskSums(
            slice(None), self._events, total, mean, tied, failing, failing_mean, observed, squares
        )

    def score_residuals(self, coefficients: Floats) -> Iterator[Floats]:
        """For each term, each row's part of the score: ∫ (term − mean) × (events − expected)."""
        (sums,) = self.sums(coefficients)
        (x, x_squared, _), (hazard, missed), tied = sums.ties, sums.hazard, sums.tied
        risk = np.exp(coefficients @ self.terms)
        surprise = self.event - risk * self._met(hazard, missed)
        for term, mean, shift in zip(self.terms, sums.mean, sums.shift, strict=True):
            # Each tied event has a mean of its own, so these are sums over them.
            by_event, by_hazard = np.append(mean, 0), mean * hazard
            by_event[tied] += shift * x / sums.events[tied]
            by_hazard[tied] += shift * (x + x_squared) / sums.total[tied]
            by_missed = mean[tied] * missed + shift * x_squared / sums.failing
            centre = self.event * by_event[self.spells.last] - risk * self._met(
                by_hazard, by_missed
            )
            yield (term * surprise - centre) * self.weight

    def robust(self, coefficients: Floats, covariance: Floats, cluster: Ints) -> Floats:
        """Lin and Wei's sandwich, in which the rows of a cluster count as one."""
        scores = np.array([summed(cluster, u) for u in self.score_residuals(coefficients)])
        return np.asarray(covariance @ (scores @ scores.T) @ covariance)

    def _met(self, hazard: Floats, missed: Floats) -> Floats:
        """Each row's sum of `hazard` while at risk, less what it `missed` by failing in a tie."""
        _, in_tie, tie = self._ties
        met = self.spells.met(hazard)
        met[in_tie] -= missed[tie]
        return met

    @cached_property
    def _failures(self) -> tuple[Ints, Ints, Floats]:
        """The rows that end in an event, their event times and their weights."""
        rows = np.flatnonzero(self.event)
        return rows, self.spells.last[rows], np.broadcast_to(self.weight, len(self.event))[rows]

    @cached_property
    def _events(self) -> Floats:
        _, when, weight = self._failures
        return summed(when, weight)

    @cached_property
    def _observed(self) -> Floats:
        rows, when, weight = self._failures
        return np.array([summed(when, term[rows] * weight) for term in self.terms])

    @cached_property
    def _ties(self) -> tuple[Ints, Ints, Ints]:
        """The times with tied events, the rows that fail then, and which of those is each one's."""
        rows, when, _ = self._failures
        is_tied = (self._events > 1) & self.efron
        among = is_tied[when]
        return np.flatnonzero(is_tied), rows[among], (np.cumsum(is_tied) - 1)[when[among]]


def usual_difference(centred: Floats) -> float:
    """Near the standard deviation of a measurement, and ½ for an indicator however rare it is."""
    return float(centred @ centred / (np.abs(centred).sum() or 1)) or 1.0
