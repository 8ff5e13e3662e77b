"""What a comparison rests on when its groups are compared within strata."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from valuekm.core.arrays import Floats
from valuekm.core.audit import Audit, AuditLine
from valuekm.estimators.curve import Curve, Moments
from valuekm.estimators.matched import Matched, matched
from valuekm.estimators.risk_sets import RiskSets
from valuekm.estimators.survival import SurvivalCurve
from valuekm.results.curve_set import CurveSet


@dataclass(frozen=True, eq=False)
class WithinStrata:
    curves: CurveSet
    control: Any
    horizon: float
    #: Each group that shares a stratum with the control, and the control as reweighted for it.
    pairs: dict[Any, tuple[Matched, Matched]]

    @classmethod
    def of(
        cls,
        curves: CurveSet,
        control: Any,
        horizon: float,
        risk_sets: RiskSets,
        groups: Sequence[Any],
    ) -> Self:
        """`groups` are the labels of the groups in `risk_sets`."""
        subjects = dict(zip(groups, risk_sets.by_group(), strict=True))
        theirs, like = subjects.pop(control), curves.curves[control]
        assert isinstance(like, SurvivalCurve)
        pairs = {group: matched(own, theirs, like) for group, own in subjects.items()}
        return cls(curves, control, horizon, {g: pair for g, pair in pairs.items() if pair})

    def plain(self, group: Any) -> list[Curve]:
        """The unweighted curves of those who are compared, in a group and in the control."""
        return [each.plain for each in self.pairs.get(group, ())]

    def moments(self, group: Any, times: Floats | None) -> tuple[Moments, Moments]:
        """A group's figures and the control's: at some times, or else in area."""
        if group not in self.pairs:
            nothing = np.full(1 if times is None else len(times), np.nan)
            unknown = Moments(nothing, np.diag(nothing), 0, np.empty((len(nothing), 0)))
            return unknown, unknown
        own, other = (
            each.area_moments(self.horizon) if times is None else each.moments(times)
            for each in self.pairs[group]
        )
        return own, other

    def doubt(self, group: Any) -> str:
        """Why the strata leave too little for a verdict on a group, if they do."""
        if group not in self.pairs:
            return "no stratum in common with the control"
        why = max(self.curves.doubt(curve, self.horizon) for curve in self.plain(group))
        return why and f"{why} in the strata shared with the control"

    @property
    def lines(self) -> Audit:
        """An audit line for those whose stratum gives them nobody to be compared with."""
        sizes, pairs = self.curves.sizes, self.pairs
        count = sum(sizes[group] - own.plain.size for group, (own, _) in pairs.items())
        count += max((sizes[self.control] - p[1].plain.size for p in pairs.values()), default=0)
        detail = "Two groups are compared only in the strata that hold both. The curves have all."
        line = AuditLine("subjects in strata that lack a group", count, detail, notable=True)
        return (line,) if count else ()
