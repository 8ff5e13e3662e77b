"""Hazard ratios between groups: Cox's model with the group as its only term, from counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, Ints
from valuekm.estimators import cox
from valuekm.estimators.contrasts import chi_square
from valuekm.estimators.curve import ChiSquare
from valuekm.estimators.logrank import MOST_TESTED
from valuekm.estimators.newton import Fit
from valuekm.estimators.records import EVENT
from valuekm.estimators.risk_sets import EventTable, RiskSets
from valuekm.estimators.survival import SurvivalCurve, normal_quantile

# The most event times × groups², which is what each Newton step's work grows with.
_MOST_WORK = 1e10
# A table of no more event times × groups than this is built once, and kept for all the steps.
_MOST_KEPT = 1 << 22


class Proportionality(NamedTuple):
    """Tests that the hazard ratios are constant: of all at once, and of each other group's."""

    overall: ChiSquare
    each: list[ChiSquare]

    @classmethod
    def of(cls, drift: cox.Drift) -> "Proportionality":
        terms, slopes = list(range(len(drift.score))), drift.slopes()
        return cls(drift.test(terms), [slopes.test([term]) for term in terms])


@dataclass(frozen=True, eq=False)
class GroupHazards:
    """Each other group's hazard over the control's, within strata."""

    risk_sets: RiskSets
    control: int

    def of_competing(self) -> "GroupHazards":
        return GroupHazards(self.risk_sets.of_competing(), self.control)

    def ratios(self, level: float) -> tuple[Floats, Floats, Floats]:
        """The ratios with their Wald limits; NaN where there is none."""
        log_ratio, error = np.full((2, self.risk_sets.n_groups), np.nan)
        if self._fit is not None:
            others = self._groups[1:]
            log_ratio[others] = self._fit.coefficients
            error[others] = np.sqrt(np.diag(self._fit.covariance))
        log_ratio, error = np.delete([log_ratio, error], self.control, axis=1)
        margin = normal_quantile(level) * error
        return np.exp(log_ratio), np.exp(log_ratio - margin), np.exp(log_ratio + margin)

    @cached_property
    def proportionality(self) -> Proportionality:
        """Overall, the test of R's cox.zph. A group with no ratio has no test."""
        overall = chi_square(np.nan, 0)
        each = [overall] * self.risk_sets.n_groups
        if self._fit is not None:
            overall, tests = Proportionality.of(cox.drift(self._counts, self._fit, self._clock()))
            for group, test in zip(self._groups[1:], tests, strict=True):
                each[group] = test
        del each[self.control]
        return Proportionality(overall, each)

    @cached_property
    def _groups(self) -> Ints:
        """The control, and then the groups whose ratio to it is neither 0 nor infinite.

        An event in one group while another is at risk bounds their ratio on one side. A finite
        ratio needs a chain of such bounds each way. The rest drop out of the likelihood's limit.
        """
        from scipy.sparse.csgraph import connected_components

        k = self.risk_sets.n_groups
        if not 2 <= k <= MOST_TESTED or self._everyone.table.n_times * k**2 > _MOST_WORK:
            return np.array([self.control])
        bounds = np.zeros((k, k))
        for at_risk, events in self._everyone.blocks():
            bounds += events @ at_risk.T
        _, component = connected_components(bounds > 0, connection="strong")
        linked = np.flatnonzero(component == component[self.control])
        return np.append(self.control, linked[linked != self.control])

    @cached_property
    def _everyone(self) -> "_Counts":
        return _Counts(self.risk_sets.among(range(self.risk_sets.n_groups)), self.control)

    @cached_property
    def _counts(self) -> "_Counts":
        if len(self._groups) == self.risk_sets.n_groups:
            return self._everyone
        return _Counts(self.risk_sets.among(self._groups.tolist()), 0)

    @cached_property
    def _fit(self) -> Fit | None:
        found = cox.fit(self._counts) if len(self._groups) > 1 else None
        return found if found is not None and found.finite.all() else None

    def _clock(self) -> Floats:
        """The place of each event time of the table, which runs backward by stratum and time."""
        used = np.isin(np.arange(self.risk_sets.n_groups), self._groups)
        pooled = self.risk_sets.regrouped((used - 1).tolist())
        time, kind, _, stratum, _ = pooled.records
        failed = np.flatnonzero(kind == EVENT)
        time = time[failed]
        is_new = np.append(True, time[1:] != time[:-1])
        if stratum is not None:
            order = np.argsort(stratum[failed], kind="stable")
            time, stratum = time[order], stratum[failed][order]
            is_new = np.append(True, (time[1:] != time[:-1]) | (stratum[1:] != stratum[:-1]))
        return share_failed(pooled, time[is_new])[::-1]


def share_failed(everyone: RiskSets, times: Floats) -> Floats:
    """One less Kaplan-Meier just before some event times: a clock that no late event can sway."""
    curve = SurvivalCurve.of(everyone)
    before = np.append(1, curve.steps.survival)
    return np.asarray(1 - before[np.searchsorted(curve.time, times - curve.tolerance)])


@dataclass(frozen=True, eq=False)
class _Counts:
    """A `Design` with an indicator for each group of a table but the control."""

    table: EventTable
    control: int

    @property
    def n_terms(self) -> int:
        return self.table.n_groups - 1

    def blocks(self) -> Iterator[tuple[Floats, Floats]]:
        return self.table.blocks() if self._kept is None else iter(self._kept)

    @cached_property
    def _kept(self) -> list[tuple[Floats, Floats]] | None:
        fits = self.table.n_times * self.table.n_groups <= _MOST_KEPT
        return list(self.table.blocks()) if fits else None

    def sums(self, coefficients: Floats) -> Iterator[cox.RiskSums]:
        others = np.delete(np.arange(self.table.n_groups), self.control)
        ratio, done = np.exp(np.insert(coefficients, self.control, 0)), 0
        for at_risk, events in self.blocks():
            d, total = events.sum(axis=0), ratio @ at_risk
            tied, failed = np.flatnonzero(d > 1), events[others]
            risks, failing = at_risk[others] * ratio[others, None], ratio @ events[:, tied]
            tied_risks = failed[:, tied] * ratio[others, None]
            yield cox.RiskSums(
                *(slice(done, done + len(d)), d, total, risks / total),
                *(tied, failing, tied_risks / failing),
                observed=partial(np.matmul, failed),
                squares=partial(_squares, risks, tied_risks),
            )
            done += len(d)


def _squares(risks: Floats, tied_risks: Floats, hazard: Floats, missed: Floats) -> Floats:
    """An indicator is its own square, and nobody is in two groups."""
    return np.diag(risks @ hazard - tied_risks @ missed)
