"""`CurveSet`: the figures of some curves, and the rules for which of them can be relied on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from valuekm.core.arrays import Bools, Floats
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, find_label, quoted
from valuekm.core.groups import ALL, OTHER, group_name, unlabelled
from valuekm.core.measures import Measure
from valuekm.estimators.adjusted import AdjustedCurve
from valuekm.estimators.curve import Curve
from valuekm.estimators.risk_sets import RiskSets
from valuekm.estimators.survival import SurvivalCurve
from valuekm.estimators.value import ValueCurve
from valuekm.results import landmarks, privacy
from valuekm.results.adjustment import Adjustment, lacks_overlap
from valuekm.results.kinds import Kind
from valuekm.results.result import Result, label_column
from valuekm.results.season import Season

_COUNTS = ("events", "competing", "censored")


@dataclass(frozen=True, eq=False, repr=False)
class CurveSet(Result):
    """A curve for each group. `Curves` adds their words and charts."""

    kind: Kind
    measure: Measure
    curves: Mapping[Any, Curve]
    lines: Audit
    level: float
    by: tuple[str, ...] = ()
    risk_sets: RiskSets | None = None
    adjustment: Adjustment | None = field(default=None, kw_only=True)
    #: Later points rest on a single cohort, and so on its calendar: no headline quotes them.
    #: At 0 all points do, and the headline says so.
    shared_until: float = math.inf
    #: What a reader must know before the curve itself.
    caution: str = ""
    #: A clause about the data that the headline must carry, or "".
    caveat: str = field(default="", kw_only=True)
    #: The time that the headline and summary quote, if it is not left to the data.
    quote_at: float | None = None
    #: The groups as they were before any were pooled. The finding is about these.
    unpooled: Mapping[Any, Curve] | None = None
    #: No group of fewer members than this is named or quoted.
    least: int = 0
    #: What its chart has unless it is told otherwise: other curves, and options.
    others: tuple["CurveSet", ...] = ()
    style: Mapping[str, Any] = field(default_factory=dict)

    @property
    def groups(self) -> tuple[Any, ...]:
        """The group labels, in order."""
        return tuple(self.curves)

    @cached_property
    def sizes(self) -> dict[Any, float]:
        return {group: curve.size for group, curve in self.curves.items()}

    @property
    def longest_horizon(self) -> float:
        return max(curve.longest_horizon for curve in self.curves.values())

    @cached_property
    def pools(self) -> dict[Any, Any]:
        """What pooling has made of it, as the headline, chart and table each ask for that."""
        return {}

    def to_frame(self) -> pd.DataFrame:
        """Every point: `group`, `time`, `estimate`, `std_error`, `lower`, `upper` and `n`.

        Kaplan-Meier adds `events` and `censored`, and cumulative incidence `competing` too.
        Value curves add `observed` and `thin`.
        """
        tables = [curve.table() for curve in self.curves.values()]
        for curve, table in zip(self.curves.values(), tables, strict=True):
            if not self.kind.of_events:
                table["thin"] = self.thin(curve, table["time"])
        return self._stacked(tables)

    def at(self, times: ArrayLike) -> pd.DataFrame:
        """The curves at chosen times. Past a curve's end the estimate is NaN."""
        asked = as_numbers(times)
        if not (asked >= 0).all():
            raise DataError(f"Times must be numbers from 0 up, such as [3, 6], not {times!r}.")
        points = (curve.at(asked.astype(float)) for curve in self.curves.values())
        return self._stacked([{"time": asked.copy(), **found._asdict()} for found in points])

    def area(self, horizon: float) -> pd.DataFrame:
        """The area under each curve: mean time without the event, or value over `horizon` periods.

        Under cumulative incidence it is the mean time lost to the event. A group that is not
        followed so long gives NaN.
        """
        self.check_horizon(horizon, self.longest_horizon)
        rows = [{"horizon": horizon, **c.area(horizon)._asdict()} for c in self.curves.values()]
        return self._rows(rows)

    def quantile(self, q: float | Sequence[float] = 0.5) -> pd.DataFrame:
        """When a share `q` has been lost, or has had the event; NaN where that has not happened."""
        shares = as_numbers(q)
        if not shares.size or not ((shares > 0) & (shares < 1)).all():
            raise DataError(f"q must lie between 0 and 1, such as 0.5 for the median, not {q!r}.")
        tables = []
        for curve in self.curves.values():
            estimate, lower, upper = np.array([curve.quantile(float(s)) for s in shares]).T
            tables.append(
                {"q": shares.copy(), "estimate": estimate, "lower": lower, "upper": upper}
            )
        return self._stacked(tables)

    def summary(self) -> pd.DataFrame:
        """A row per group: its size and end, and its median or its value at the landmark.

        Where the finding quotes a figure for the year from an origin, `annual_retention` has it.
        """
        rows = []
        for curve in self.curves.values():
            table = curve.table()
            row = {"n": int(curve.size) if curve.size % 1 == 0 else curve.size}
            if self.kind.of_events:
                row |= {name: table[name].sum() for name in _COUNTS if name in table}
                row |= zip(("median", "lower", "upper"), curve.quantile(0.5), strict=True)
            else:
                time = np.array([self.landmark or self.fallback_time])
                point = curve.at(time)
                row |= {"time": int(time[0]), "estimate": point.estimate[0]}
                row |= {"lower": point.lower[0], "upper": point.upper[0]}
                row["thin"] = self.thin(curve, time)[0]
                if not self.measure.share and time[0]:
                    row["thin"] = bool(self.doubt(curve, time[0]))
                if time[0] == self.kind.annual_time:
                    annual = self.kind.select_for_time(time[0]).quoted(curve, time[0])
                    row["annual_retention"] = annual.estimate
            rows.append(row | {"end": curve.end})
        return self._rows(rows)

    @property
    def median_follow_up(self) -> float:
        """How long all subjects together were followed, by the reverse Kaplan-Meier; else NaN."""
        each = (c.plain if isinstance(c, AdjustedCurve) else c for c in self.curves.values())
        curves = [curve for curve in each if isinstance(curve, SurvivalCurve)]
        return curves[0].pooled(curves[1:]).median_follow_up() if self.risk_sets else math.nan

    @property
    def every_group(self) -> Mapping[Any, Curve]:
        """Each group's curve, whether or not it has been pooled."""
        return self.curves if self.unpooled is None else self.unpooled

    @cached_property
    def unnamed(self) -> tuple[Any, ...]:
        """The groups of fewer than `least` that have been pooled or left out."""
        gone = (group for group in self.every_group if group not in self.curves)
        return tuple(group for group in gone if self.every_group[group].size < self.least)

    @cached_property
    def testable(self) -> frozenset[Any]:
        """The groups that can be compared: not the unlabelled, nor a pool of only tiny groups."""
        pooled = self.every_group.keys() - self.curves.keys()
        scraps = OTHER if pooled and pooled == set(self.unnamed) else None
        return frozenset(g for g in self.curves if g != scraps and not unlabelled(g))

    @cached_property
    def need(self) -> int:
        """How many members must have been followed to a time, for its figure not to be thin."""
        need = landmarks.needed(max(curve.size for curve in self.every_group.values()))
        return need if len(self.every_group) == 1 else max(need, self.least)

    def thin(self, curve: Curve, times: Floats) -> Bools:
        """Whether a group's points have too few members behind them, or too wide an interval."""
        unsure = landmarks.too_few(curve, times, self.need) | self.kind.wide(curve, times)
        return unsure & ~self.accounted(curve, times)

    def doubt(self, curve: Curve, horizon: float) -> str:
        """Why a group, as a sample, is thin at a horizon or at its last period before it, if so."""
        time = np.array([self.kind.judged_at(curve, horizon)], float)
        if horizon > curve.longest_horizon or landmarks.too_few(curve, time, self.need)[0]:
            return self.shortfall(curve, horizon)
        if lacks_overlap(curve):
            return "too little overlap"
        return "too wide an interval" if self.kind.too_wide(curve, horizon) else ""

    def shortfall(self, curve: Curve, time: float) -> str:
        """Why a group has too little behind it at some time."""
        later = (
            curve.observed[int(curve.end) + 1 :] if isinstance(curve, ValueCurve) else np.empty(0)
        )
        if time > curve.end and (later >= self.need).any():
            return "all who were followed longer had stopped paying"
        who = "nobody" if self.need == 1 else f"fewer than {self.need} {self.measure.members}"
        return f"{who} followed that long"

    def accounted(self, curve: Curve, times: Floats) -> Bools:
        """Whether a share counts every customer from an origin: it is accounting, not a sample."""
        applies = isinstance(curve, ValueCurve) and curve.first == 1 and self.measure.share
        nameable = not privacy.tiny(curve.size) or len(self.every_group) == 1
        return np.asarray((curve.at(times).n == curve.size) & (applies and nameable))

    @cached_property
    def season(self) -> Season | None:
        """The calendar effects that were found in the log, if any. Type it into a cell."""
        curves = {g: c for g, c in self.every_group.items() if isinstance(c, ValueCurve)}
        if not (dating := next((curve.dating for curve in curves.values()), None)):
            return None
        found = {ALL: dating.season} | {g: c.own_season for g, c in curves.items() if g != ALL}
        calendars = {group: calendar for group, calendar in found.items() if calendar}
        if not calendars:
            return None
        return Season(calendars, dating.rhythm, self.measure.unit, self.level)

    @cached_property
    def landmark(self) -> float | None:
        """The latest round time with enough behind it to quote, if there is one."""
        if self.quote_at is not None:
            return self.quote_at
        if self.kind.annual_time is not None:
            return float(self.kind.annual_time)
        curves = self.every_group.values()
        end = min(max(curve.end for curve in curves), self.shared_until or math.inf)
        # The unit in which times are worded must not move the horizon of a test.
        return landmarks.landmark(curves, replace(self.measure, shown_unit=""), end, self.need)

    def name(self, group: Any) -> str:
        """A group as it stands in a sentence, where a bare number would be taken for a figure."""
        return group_name(group, *self.by)

    def check_horizon(self, horizon: float, longest: float) -> None:
        """Refuse a horizon that is no length of time, or is past the `longest` usable one."""
        if not isinstance(horizon, Real) or not 0 < horizon < math.inf:
            raise DataError(f"The horizon must be a number above 0, not {horizon!r}.")
        if not self.measure.steps and horizon % 1:
            raise DataError(f"The horizon counts whole periods, so it cannot be {horizon}.")
        if horizon > longest:
            fix = f"The largest usable horizon is {longest:.15g}."
            if self.measure.unit.endswith(" period"):
                fix = f"The horizon counts {self.measure.unit}s. {fix}"
            if self.landmark and self.landmark < longest:
                fix += f" Enough have been followed to {self.landmark:.15g}."
            raise DataError(
                f"The data do not reach {self.measure.span(horizon)}, and nothing is extrapolated. "
                + (fix if longest > 0 else "Wait until a period has finished, or use shorter ones.")
            )

    def too_short(self, horizon: float, *, notable: bool = True) -> Audit:
        """An audit line for the groups whose follow-up ends before a horizon, if any do."""
        short = {
            g: c.longest_horizon for g, c in self.curves.items() if c.longest_horizon < horizon
        }
        if not short or len(self.curves) == 1:
            return ()
        detail = (
            f"Nothing is extrapolated for {quoted(short)}. "
            f"All groups can be compared only up to {self.measure.span(min(short.values()))}."
        )
        return (AuditLine("groups that end early", len(short), detail, notable=notable),)

    def label(self, typed: Any) -> Any:
        """The group that was meant, if one was."""
        groups = tuple({**self.every_group, **self.curves})
        return None if typed is None else groups[find_label("group", typed, groups)]

    @property
    def fallback_time(self) -> float:
        """With no landmark: the latest time that at least half of the groups reach."""
        return sorted(curve.end for curve in self.curves.values())[(len(self.curves) - 1) // 2]

    def _rows(self, rows: list[dict[str, Any]]) -> pd.DataFrame:
        return self._stacked([{name: [value] for name, value in row.items()} for row in rows])

    def _stacked(self, tables: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
        """One table per group, one under the other."""
        columns = tables[0]
        if len(tables) > 1:
            columns = {name: np.concatenate([table[name] for table in tables]) for name in columns}
        group = label_column(self.curves, [len(next(iter(table.values()))) for table in tables])
        return pd.DataFrame({"group": group, **columns}, copy=False)


def as_numbers(given: Any) -> NDArray[Any]:
    """One number or a list of them as an array; NaN for anything else."""
    array = pd.Series(list(given) if np.iterable(given) else [given]).infer_objects().to_numpy()
    return array if array.dtype.kind in "iuf" or not array.size else np.array([np.nan])
