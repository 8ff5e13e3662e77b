"""`Cox`: each feature's hazard ratio."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from valuekm.charts.chart import as_chart
from valuekm.charts.forest import effects_spec
from valuekm.core.audit import Audit
from valuekm.core.measures import interval_name
from valuekm.core.options import Options
from valuekm.results import cox_text, privacy
from valuekm.results.display import Block, Figure, Grid, Text
from valuekm.results.ratios import HazardRatios
from valuekm.results.result import View

if TYPE_CHECKING:
    import altair as alt

_MOST_DRAWN = 30


@dataclass(frozen=True, eq=False, repr=False)
class Cox(HazardRatios):
    """Hazard ratios from Cox's model. Type it into a cell to see them."""

    @cached_property
    def all_lines(self) -> Audit:
        return self.lines + cox_text.fit_lines(self)

    @property
    def headline(self) -> str:
        """The feature most clearly linked to the hazard, with its ratio, and any others."""
        return cox_text.headline(self)

    def chart(self, title: str | None = None) -> "alt.LayerChart":
        """An Altair forest plot of the hazard ratios; `.save()` gives SVG, PNG or PDF."""
        return as_chart(self.figure(title).make_spec())

    def figure(self, title: str | None = None) -> Figure:
        """What `chart` draws, as a block for `show`."""
        hazard = "Cause-specific hazard" if self.cause_specific else "Hazard"
        return Figure(lambda: self._spec(title or f"{hazard} ratios for {self.event}"))

    def grid(self) -> Grid:
        """The hazard ratios, rounded, as a block for `show`."""
        return cox_text.grid(self)

    def withheld(self, least: int = privacy.FEWEST) -> Self:
        """The same fit, showing no term that singles out fewer than `least` subjects."""
        return replace(self, least=least)

    def blocks(self) -> list[Block]:
        return [Text(self.headline, tone="headline"), self.figure(), self.grid(), *self.notes()]

    @property
    def views(self) -> dict[str, View]:
        return {"hazard ratios": View()}

    def check_shareable(self, options: Options) -> None:
        fewest = min([self.subjects, *(self.terms[place].size for place in self.shown)])
        fix = "Merge it with another, or choose the full report."
        privacy.check_size(fewest, "A level on screen is tiny", fix)

    def _spec(self, title: str) -> dict[str, Any]:
        table = self.table(self.steps)
        subtitle = f"With {interval_name(self.level)}s. Right of 1, {self.event} comes sooner."
        if len(table) > _MOST_DRAWN:
            subtitle += f" These are the {_MOST_DRAWN} clearest of {len(table)}."
            table = table.nsmallest(_MOST_DRAWN, "p_value").sort_index()
        headings, labels = [], []
        for place in table.index:
            term = self.terms[place]
            grouped = term.level is not None and len(self.features[term.feature]) > 1
            headings.append(f"{term.feature}, against {term.reference}" if grouped else "")
            alone = f"{term.feature}, {cox_text.comparison(self, place)}"
            labels.append(term.level if grouped else alone)
        texts = np.where(table["estimate"].isna(), "not estimable", "")
        rows = table.assign(heading=headings, label=pd.array(labels, object), text=texts)
        return effects_spec(rows, title=title, subtitle=subtitle, ratio=True)
