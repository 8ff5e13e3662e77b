"""`Comparison`: how each group differs from a control."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from valuekm.charts.chart import as_chart
from valuekm.charts.differences import difference_spec
from valuekm.core.audit import Audit
from valuekm.core.measures import Measure
from valuekm.core.options import Options
from valuekm.results import comparison_text, curve_figure, curve_notes, curve_text, pooling
from valuekm.results.curve_set import CurveSet
from valuekm.results.differences import Differences
from valuekm.results.display import Block, Figure, Grid, Text
from valuekm.results.pooling import C
from valuekm.results.result import View

if TYPE_CHECKING:
    import altair as alt


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Differences[C]):
    """Differences from the control. The decision rests on the area up to the horizon.

    >>> import valuekm as vk
    >>> curves = vk.kaplan_meier(vk.datasets.colon("death"), time="time", event="status", by="rx")
    >>> curves.compare(control="Obs", horizon=2500).decision
    {'Lev': 'unclear', 'Lev+5FU': 'better'}
    """

    #: Whether it shows the curves themselves too.
    with_curves: bool = field(default=False, kw_only=True)

    @cached_property
    def all_lines(self) -> Audit:
        own = self.within_strata.lines if self.within_strata else ()
        own += comparison_text.competing_lines(self)
        return self.lines + own + curve_notes.fit_lines(self.curves)

    @property
    def verdict(self) -> str:
        """The decision in plain sentences."""
        return " ".join(comparison_text.verdict(self))

    @property
    def headline(self) -> str:
        """The finding, in a sentence or two."""
        return comparison_text.finding(self).headline

    @property
    def findings(self) -> list[str]:
        """What the headline has no room for: with several groups, a line for each."""
        if comparison_text.is_pair(self):
            return comparison_text.finding(self).rest
        return comparison_text.verdict(self)

    def chart(self, time_unit: str | None = None) -> "alt.LayerChart":
        """An Altair chart of the difference over time, with its simultaneous band."""
        return as_chart(self.figure(time_unit).make_spec())

    def figure(self, time_unit: str | None = None) -> Figure:
        """What `chart` draws, as a block for `show`."""
        return Figure(lambda: self._spec(self._band(self.shown), self.curves.measure, time_unit))

    def _spec(
        self, frame: pd.DataFrame, measure: Measure, time_unit: str | None, total: str = ""
    ) -> dict[str, Any]:
        if self.stratified:
            measure = replace(measure, quantity=f"{measure.quantity}, within strata")
        return difference_spec(
            frame,
            measure,
            control=self.control,
            order=pooling.pooled(self.curves, self.control).groups,
            level=self.curves.level,
            time_unit=time_unit or measure.shown_unit or None,
            total=total,
        )

    def grid(self) -> Grid:
        """The differences in area, rounded, as a block for `show`."""
        return comparison_text.area_grid(
            self, comparison_text.quantity(self), comparison_text.directions(self)
        )

    def hazard_grid(self) -> Grid:
        """Kaplan-Meier's hazard ratios and log-rank test, as a block for `show`."""
        return comparison_text.hazard_grid(self)

    def styled(self, *others: CurveSet, **options: Any) -> Self:
        """The same comparison, shown with its curves, whose chart has these arguments."""
        curves = curve_figure.styled(self.curves, others, options)
        return replace(self, curves=curves, with_curves=True)

    def blocks(self) -> list[Block]:
        curves = self.curves
        blocks: list[Block] = [Text(self.headline, tone="headline"), *map(Text, self.findings)]
        if self.with_curves:
            style = {**curves.style, "control": self.control, "compared": lambda: self}
            blocks.append(curve_figure.figure(curves, *curves.others, **style))
        blocks += [self.figure(), self.grid(), *([self.hazard_grid()] if curves.risk_sets else [])]
        if self.with_curves:
            blocks.append(curve_text.summary_grid(pooling.pooled(curves, self.control)))
        return curve_text.cautioned(curves, [*blocks, *self.notes()])

    @property
    def views(self) -> dict[str, View]:
        return {"difference": View(options=("time_unit",))}

    @property
    def settled(self) -> dict[str, Any]:
        horizon = int(self.horizon) if self.horizon % 1 == 0 else self.horizon
        return {"control": self.control, "horizon": horizon}

    def check_shareable(self, options: Options) -> None:
        pooling.check_shareable(self.curves, options, self.shown)
