"""`RetentionCurve`: a curve from an origin, with the sums of its first year's retention."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

from valuekm.data.customers.retention_sums import RetentionSums
from valuekm.estimators.value import ValueCurve


@dataclass(frozen=True, eq=False)
class RetentionCurve(ValueCurve):
    """It carries `annual` through pooling, which the curve's own points cannot give."""

    annual: RetentionSums = field(kw_only=True)

    @classmethod
    def from_curve(cls, curve: ValueCurve, annual: RetentionSums) -> Self:
        return cls(*(getattr(curve, each.name) for each in fields(curve)), annual=annual)

    def pooled(self, others: Sequence[Self]) -> Self:
        columns = zip(self.annual, *(other.annual for other in others), strict=True)
        return replace(super().pooled(others), annual=RetentionSums._make(map(sum, columns)))
