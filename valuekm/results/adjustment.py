"""`Adjustment`: what some curves are standardised for, and how far that can be trusted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from valuekm.core.arrays import Floats, Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import quoted
from valuekm.core.keywords import keyword
from valuekm.estimators.adjusted import AdjustedCurve
from valuekm.estimators.adjusted_hazard import AdjustedHazards
from valuekm.estimators.curve import Curve
from valuekm.estimators.doubly_robust import Followed
from valuekm.estimators.overlap import Overlap

#: Past the first of each pair, overlap gets a caution. Past the second, there is no verdict.
_UNMATCHED, _IMBALANCE = (0.02, 0.25), (0.1, 0.5)

METHOD = (
    "Each curve is standardised: it estimates what would have happened had all the subjects been "
    "in that group. A Cox model of the group predicts each subject's curve, and its errors are "
    "corrected with weights for the chance of being in the group and of staying in follow-up. That "
    "is doubly robust: it holds if either the Cox model or the weights are right. Numbers at risk "
    "and events are plain counts. The hazard ratio is that of one Cox model with the same "
    "terms, in which numeric covariates enter by their ranks. It compares like with like, so it "
    "can be further from 1 than the curves suggest."
)


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The subjects behind standardised curves."""

    subjects: Followed
    stratum: Ints | None
    #: The column that each of the subjects' terms comes from.
    columns: tuple[Any, ...]

    def hazards(self, control: int) -> AdjustedHazards:
        return AdjustedHazards(self.subjects, self.stratum, control)

    def lines(self, curves: Mapping[Any, Curve], name: Callable[[Any], str]) -> Audit:
        """What is assumed, and how well each group can stand for everyone."""
        names = list(dict.fromkeys(self.columns))
        assumed = (
            f"Adjusted for {quoted(names, 12)}, taken to be known before treatment. If the groups "
            "were randomised, that only adds precision. If not, it assumes no unmeasured "
            "confounding: that nothing else affects both the group and the outcome."
        )
        item = "columns adjusted for"
        lines = [AuditLine(item, len(names), assumed, notable=True, kind="assumption")]
        for group, curve in curves.items():
            assert isinstance(curve, AdjustedCurve)
            detail = (
                f"That is the effective sample size of its {curve.size:,.0f} members, once "
                "weighted."
            )
            lines.append(
                AuditLine(f"effective size of {name(group)}", curve.overlap.effective, detail)
            )
            if faults := self._faults(curve.overlap):
                detail = (
                    f"Overlap is poor for {name(group)}: {faults}. Its curve is in part the "
                    "model's extrapolation. Keep only those who could be in any group, with "
                    f"{keyword('rows')} or {keyword('query')}."
                )
                count = curve.overlap.unmatched * len(self.subjects.time)
                item = f"subjects with no like in {name(group)}"
                lines.append(AuditLine(item, count, detail, notable=True, kind="model"))
        return tuple(lines)

    def _faults(self, overlap: Overlap) -> str:
        faults = []
        if overlap.unmatched > _UNMATCHED[0]:
            beyond = self._worst(overlap.outside, _UNMATCHED[0])
            by = f", by their {beyond}" if beyond else ""
            faults.append(
                f"{overlap.unmatched:.0%} of all subjects have hardly anyone like them in it{by}"
            )
        if apart := self._worst(overlap.imbalance, _IMBALANCE[0]):
            faults.append(f"even after weighting, it differs from all subjects in {apart}")
        return ", and ".join(faults)

    def _worst(self, figures: Floats, limit: float) -> str:
        """The columns whose terms' figures pass a limit, the worst first."""
        order = np.argsort(-figures)
        return quoted(dict.fromkeys(self.columns[term] for term in order if figures[term] > limit))


def lacks_overlap(curve: Curve) -> bool:
    """Whether a standardised curve rests too much on extrapolation to be quoted or judged."""
    if not isinstance(curve, AdjustedCurve):
        return False
    overlap = curve.overlap
    return overlap.unmatched > _UNMATCHED[1] or bool((overlap.imbalance > _IMBALANCE[1]).any())
