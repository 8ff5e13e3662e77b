"""`Differences`: how each group differs from a control, in figures."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

import numpy as np
import pandas as pd
from scipy.special import ndtr

from valuekm.core.arrays import Floats
from valuekm.core.audit import Audit
from valuekm.core.groups import ALL, OTHER, largest_groups
from valuekm.core.threads import on_threads
from valuekm.estimators.adjusted_hazard import AdjustedHazards
from valuekm.estimators.contrasts import Contrast, band_level, contrast, single
from valuekm.estimators.crossing import LOOKS, Crossing, find_crossing
from valuekm.estimators.curve import ChiSquare, Curve, Moments
from valuekm.estimators.gray import gray
from valuekm.estimators.hazard import GroupHazards
from valuekm.estimators.logrank import fixed_time_tests, logrank
from valuekm.estimators.risk_sets import RiskSets
from valuekm.estimators.survival import SurvivalCurve, normal_quantile
from valuekm.estimators.value import ValueCurve
from valuekm.results.landmarks import ENOUGH
from valuekm.results.pooling import C
from valuekm.results.result import Result, label_column
from valuekm.results.within_strata import WithinStrata

#: The band is worked out at no more than this many times.
_BAND_TIMES = 120
#: With fewer events than this, or fewer at risk, Greenwood's error cannot be taken at its word.
_SUPPORT = 10
_Pair = tuple[Moments, Moments]
_Hazards = GroupHazards | AdjustedHazards


@dataclass(frozen=True, eq=False, repr=False)
class Differences(Result, Generic[C]):
    """The figures of a `Comparison`, which adds their words and charts."""

    curves: C
    control: Any
    horizon: float
    lines: Audit
    #: Whether the event is a wanted one, so that a smaller area is better.
    desirable: bool = field(default=False, kw_only=True)

    @cached_property
    def treated(self) -> tuple[Any, ...]:
        """The groups that are tested against the control."""
        curves = self.curves
        return tuple(g for g in curves.groups if g != self.control and g in curves.testable)

    def to_frame(self) -> pd.DataFrame:
        """Two rows per group: `measure` is "area" or "at_horizon".

        With several groups, intervals and p-values are adjusted for their number.
        """
        rows = [
            (measure, *contrasts[group])
            for group in self.treated
            for measure, contrasts in (("area", self.areas), ("at_horizon", self._at_horizon))
        ]
        frame = pd.DataFrame(rows, columns=["measure", *Contrast._fields])
        frame.insert(0, "group", label_column(self.treated, 2))
        return frame

    @property
    def tests(self) -> pd.DataFrame:
        """χ² tests: `test`, `group` ("all" is every group), `statistic`, `df`, `p_value`."""
        return tests_frame(self._tests)

    @property
    def hazard_ratios(self) -> pd.DataFrame:
        """Each group's hazard over the control's, cause-specific if other events compete.

        For a value curve the table is empty.
        """
        return self._ratios(self._hazards)

    @property
    def competing_hazard_ratios(self) -> pd.DataFrame:
        """The same for the competing events, taken together; empty if none were named."""
        return self._ratios(self._competing_hazards)

    @property
    def decision(self) -> dict[Any, str]:
        """For each group: "better", "worse" or "unclear". An event is bad, unless `desirable`."""
        return {group: self._side(group, 1 - self.curves.level) for group in self.treated}

    def over_time(self) -> pd.DataFrame:
        """The difference at each time, with a band that holds at all of those times at once."""
        return self._band(self.treated)

    # What is compared. An experiment replaces these three with their adjusted forms.

    def _area_moments(self, group: Any) -> Moments:
        return self.curves.curves[group].area_moments(self.horizon)

    def _point_moments(self, group: Any, times: Floats) -> Moments:
        return self.curves.curves[group].moments(times)

    @cached_property
    def _tests(self) -> list[tuple[str, Any, ChiSquare]]:
        risk_sets = self._risk_sets
        if risk_sets is None:
            return []
        jobs: list[Callable[[], Any]] = [
            lambda: self._overall_tests(risk_sets),
            lambda: self._horizon_moments,
        ]
        overall, pairs = on_threads(operator.call, jobs, len(risk_sets.records.time))
        tests = [(name, ALL, test) for name, test in overall.items()]
        for group, (own, other) in pairs.items():
            v1, v0 = (m.covariance.item() + (m.shared**2).sum() for m in (own, other))
            shared = (own.shared * other.shared).sum()
            found = fixed_time_tests(own.estimate[0], v1, other.estimate[0], v0, shared)
            tests += [(name, group, test) for name, test in found.items()]
        return tests

    def _overall_tests(self, risk_sets: RiskSets) -> dict[str, ChiSquare]:
        if isinstance(self._hazards, AdjustedHazards):
            return {"wald": self._hazards.test}
        tests = {"gray": gray(risk_sets)} if self.curves.kind.rising else {}
        return tests | {"logrank": logrank(risk_sets, range(risk_sets.n_groups))}

    # The rest is common to both.

    @cached_property
    def doubts(self) -> dict[Any, str]:
        """The groups that get no verdict, since they or the control are thin, and why."""
        curves = self.curves
        theirs = curves.doubt(curves.curves[self.control], self.horizon)
        theirs = theirs and f"{theirs} in the control, {curves.name(self.control)}"
        each, groups = {**curves.every_group, **curves.curves}, self.treated + curves.unnamed
        found = {group: curves.doubt(each[group], self.horizon) or theirs for group in groups}
        if strata := self.within_strata:
            found |= {group: found[group] or strata.doubt(group) for group in self.treated}
        return {group: why for group, why in found.items() if why}

    @property
    def stratified(self) -> bool:
        """Whether the groups are compared within strata."""
        return self._risk_sets is not None and self._risk_sets.subjects is not None

    @cached_property
    def within_strata(self) -> WithinStrata | None:
        if self._risk_sets is None or not self.stratified:
            return None
        groups = list(self._places)
        return WithinStrata.of(self.curves, self.control, self.horizon, self._risk_sets, groups)

    def _curves_of(self, group: Any) -> list[Curve]:
        """The curves of those who are compared, in a group and in the control."""
        shared = self.within_strata.plain(group) if self.within_strata else None
        return shared or [self.curves.curves[g] for g in (group, self.control)]

    def _pairs(self, groups: Iterable[Any], times: Floats | None = None) -> dict[Any, _Pair]:
        """Each group's figures beside the control's: at some times, or else in area."""
        if strata := self.within_strata:
            return {group: strata.moments(group, times) for group in groups}
        moments = self._area_moments if times is None else lambda g: self._point_moments(g, times)
        control = moments(self.control)
        return {group: (moments(group), control) for group in groups}

    @cached_property
    def crossings(self) -> dict[Any, Crossing]:
        """Of the `shown` groups, those whose curve of events crosses the control's, and when."""
        found = {g: self._crossing(g) for g in self.shown if g not in self.doubts}
        return {group: crossing for group, crossing in found.items() if crossing}

    def _crossing(self, group: Any) -> Crossing | None:
        own, other = self._curves_of(group)
        if not (isinstance(own, SurvivalCurve) and isinstance(other, SurvivalCurve)):
            return None
        times = np.union1d(own.event_times(LOOKS // 2), other.event_times(LOOKS // 2))
        events = own.events_by(times) + other.events_by(times)
        times = times[np.min([events, own.at(times).n, other.at(times).n], axis=0) >= _SUPPORT]
        if len(times) < 2:
            return None

        def gap(times: Floats) -> Contrast[Floats]:
            return self._contrast(*self._pairs([group], times)[group])

        alpha = 1 - self.curves.level
        return find_crossing(
            gap, times, alpha, lambda: self.areas[group].p_value < alpha or group in self.drifting
        )

    @property
    def comparisons(self) -> int:
        """How many groups can get a verdict, and so are adjusted for."""
        return max(len(set(self.treated) - self.doubts.keys()), 1)

    def _contrast(
        self, group: Moments, control: Moments, level: float | None = None
    ) -> Contrast[Floats]:
        return contrast(
            group,
            control,
            level=level or self.curves.level,
            comparisons=1 if level else self.comparisons,
            skewed=self.curves.kind.skewed,
        )

    @cached_property
    def areas(self) -> dict[Any, Contrast[float]]:
        """Each treated group's difference in area."""
        return {g: single(self._contrast(*pair)) for g, pair in self._pairs(self.treated).items()}

    @cached_property
    def _horizon_moments(self) -> dict[Any, _Pair]:
        return self._pairs(self.treated, np.array([self.horizon], dtype=float))

    @cached_property
    def _at_horizon(self) -> dict[Any, Contrast[float]]:
        return {g: single(self._contrast(*pair)) for g, pair in self._horizon_moments.items()}

    @cached_property
    def _hazards(self) -> _Hazards | None:
        if self.curves.adjustment:
            return self.curves.adjustment.hazards(self._places[self.control])
        risk_sets = self._risk_sets
        return None if risk_sets is None else GroupHazards(risk_sets, self._places[self.control])

    @cached_property
    def _competing_hazards(self) -> _Hazards | None:
        own = self._hazards if self.curves.kind.rising else None
        return own and own.of_competing()

    def _ratios(self, hazards: _Hazards | None) -> pd.DataFrame:
        ratios = hazards.ratios(self.curves.level) if hazards else np.empty((3, 0))
        columns = dict(zip(("estimate", "lower", "upper"), ratios, strict=True))
        return pd.DataFrame({"group": label_column(self.treated if hazards else ()), **columns})

    @cached_property
    def ratio_p_values(self) -> dict[Any, float]:
        """Wald's test that each hazard ratio is 1."""
        ratios, z = self.hazard_ratios, normal_quantile(self.curves.level)
        scores = z * np.log(ratios["estimate"]) / np.log(ratios["upper"] / ratios["estimate"])
        return dict(zip(self.treated, 2 * ndtr(-np.abs(scores)), strict=False))

    @cached_property
    def drifting(self) -> dict[Any, float]:
        """The `shown` groups whose hazard ratio clearly changes over time, with the p-value."""
        tests = self._hazards.proportionality.each if self._hazards else []
        alpha = 1 - self.curves.level ** (1 / max(len(tests), 1))
        found = {group: test.p_value for group, test in zip(self.treated, tests, strict=False)}
        return {group: p for group, p in found.items() if p < alpha and group in self.shown}

    @cached_property
    def _places(self) -> dict[Any, int]:
        """Each tested group's place among them."""
        tested = {self.control, *self.treated}
        return {g: place for place, g in enumerate(g for g in self.curves.groups if g in tested)}

    @cached_property
    def _risk_sets(self) -> RiskSets | None:
        risk_sets, groups = self.curves.risk_sets, self.curves.groups
        if risk_sets is None or len(self._places) == len(groups):
            return risk_sets
        return risk_sets.regrouped([self._places.get(group, -1) for group in groups])

    def _band(self, groups: Iterable[Any]) -> pd.DataFrame:
        level = self.curves.level ** (1 / self.comparisons)
        frames = []
        for group in groups:
            times, banded = self._band_times(group)
            pair = self._pairs([group], times)[group]
            own, other = (moments.among(banded) for moments in pair)
            found = self._contrast(*pair, band_level(own, other, level))
            limits = {k: np.where(banded, getattr(found, k), np.nan) for k in ("lower", "upper")}
            columns = {"time": times, "difference": found.difference, **limits}
            frames.append(pd.DataFrame({"group": label_column([group], len(times)), **columns}))
        return pd.concat(frames, ignore_index=True)

    def _band_times(self, group: Any) -> tuple[Floats, Any]:
        """The times at which the difference is shown, and which of them the band covers."""
        pair = self._curves_of(group)
        end = min(self.horizon, *(curve.end for curve in pair))
        tables = [curve.table() for curve in pair]
        times = np.unique(np.concatenate([[end], *(t["time"][t["time"] <= end] for t in tables)]))
        if len(times) > _BAND_TIMES:
            times = np.unique(times[np.searchsorted(times, np.linspace(0, end, _BAND_TIMES))])
        banded = np.ones(len(times), dtype=bool)
        for curve in pair:
            if isinstance(curve, ValueCurve):
                banded &= curve.sums.active[times.astype(int)] >= ENOUGH
            elif isinstance(curve, SurvivalCurve):
                banded &= np.minimum(curve.events_by(times), curve.at(times).n) >= _SUPPORT
        return times, banded

    @cached_property
    def shown(self) -> list[Any]:
        """The treated groups that sentences, tables and charts have room for."""
        sizes = {group: self.curves.curves[group].size for group in self.treated}
        return largest_groups(sizes, least=0) + ([OTHER] if OTHER in sizes else [])

    def _side(self, group: Any, alpha: float) -> str:
        area = self.areas[group]
        if not area.p_value < alpha or group in self.doubts or self.too_few_events(group):
            return "unclear"
        sooner = (area.difference > 0) == self.curves.kind.rising
        return "better" if sooner == self.desirable else "worse"

    def too_few_events(self, group: Any) -> bool:
        """Whether a Kaplan-Meier difference looks sure only because few events make a small error.

        A group with few events, or few subjects, must also pass with the variance pooled.
        """
        if self.curves.risk_sets is None:
            return False
        pair = [curve for curve in self._curves_of(group) if isinstance(curve, SurvivalCurve)]
        events = [int(curve.events_by(np.array([self.horizon]))[0]) for curve in pair]
        if min(*events, *(curve.size / 3 for curve in pair)) >= _SUPPORT:
            return False
        if sum(events) < _SUPPORT / 2:
            return True
        level, areas = self.curves.level, self._pairs([group])[group]
        pooled = contrast(*areas, level=level, comparisons=self.comparisons, skewed=True)
        return bool(
            self.areas[group].p_value < 1 - level <= np.nan_to_num(pooled.p_value[0], nan=1)
        )


def tests_frame(tests: Iterable[tuple[str, Any, ChiSquare]]) -> pd.DataFrame:
    """Named tests as the table that users get as `.tests`."""
    rows = [(name, group, *test) for name, group, test in tests]
    return pd.DataFrame(rows, columns=["test", "group", *ChiSquare._fields])
