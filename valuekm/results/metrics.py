"""What an experiment measures in each arm, and how its figures are written."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from valuekm.core.measures import Measure, number, percent
from valuekm.estimators.contrasts import Contrast
from valuekm.estimators.curve import Moments

Arms = Mapping[Any, Moments]


@dataclass(frozen=True)
class Metric:
    """An outcome, without its figures."""

    #: As the user gave it.
    name: Any
    #: In a sentence, such as "mean spend" or "the visit rate".
    quantity: str
    #: 1 if higher is better, and −1 if lower is.
    sign: int = 1
    #: Whether it is the share who answer yes, whose changes are in percentage points.
    rate: bool = False
    currency: str = ""
    #: What follows a figure, such as "days".
    unit: str = ""
    #: Whether a few large values can sway a mean, which a comparison must allow for.
    skewed: bool = True

    def level(self, figure: float) -> str:
        """An arm's estimate."""
        text = self._digits(figure, 0, signed=False)
        return text if np.isnan(figure) else f"{text}%" if self.rate else self._with_unit(text)

    def change(self, figure: float, found: Contrast[float] | None = None) -> str:
        """A difference, with the decimals of an effect's limits."""
        return self._with_unit(self.bare_change(figure, found)) if np.isfinite(figure) else "n/a"

    def limits(self, found: Contrast[float]) -> str:
        if np.isnan(found.std_error):
            return "n/a"
        return f"{self.bare_change(found.lower, found)} to {self.change(found.upper, found)}"

    def effect(self, found: Contrast[float]) -> str:
        """A difference, and its relative size if it has one."""
        relative = f" ({percent(found.relative, signed=True)})" * bool(np.isfinite(found.relative))
        return self.change(found.difference, found) + relative

    def bare_change(self, figure: float, found: Contrast[float] | None) -> str:
        """A difference without its unit."""
        like = np.nan_to_num(max(-found.lower, found.upper)) if found else 0
        return self._digits(figure, like, signed=True)

    def _digits(self, figure: float, like: float, *, signed: bool) -> str:
        if self.rate:
            return number(100 * figure, signed=signed, like=max(100 * like, signed))
        return Measure("", "", "", currency=self.currency).money(figure, signed=signed, like=like)

    def _with_unit(self, text: str) -> str:
        return f"{text} {'points' if self.rate else self.unit}".strip()


class Estimates(NamedTuple):
    """A metric in each arm, with and without adjustment."""

    adjusted: Arms
    raw: Arms

    def net(self, costs: Mapping[Any, float], metric: Metric) -> "Estimates":
        """With each arm's cost counted against it."""
        return Estimates._make(
            {
                arm: m._replace(estimate=m.estimate - metric.sign * costs[arm])
                for arm, m in a.items()
            }
            for a in self
        )


@dataclass(frozen=True)
class Cut:
    """The subjects divided by a column, with the main metric in each part."""

    column: Any
    sizes: Mapping[Any, int]
    #: Only the parts with enough in every arm to show.
    parts: Mapping[Any, Estimates]

    def net(self, costs: Mapping[Any, float], metric: Metric) -> Self:
        return replace(self, parts={k: part.net(costs, metric) for k, part in self.parts.items()})
