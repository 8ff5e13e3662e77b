"""`Forecast`: what today's customers will bring, and what a new one is worth."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from valuekm.charts.chart import as_chart
from valuekm.charts.review import lines_spec
from valuekm.core.errors import one_of
from valuekm.core.groups import ALL
from valuekm.core.measures import interval_name
from valuekm.results import forecast_text as text
from valuekm.results.display import Block, Figure, Grid, Text
from valuekm.results.outlook import Outlook
from valuekm.results.result import View

if TYPE_CHECKING:
    import altair as alt

CHARTS = ("coming", "lifetime")


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Outlook):
    """A forecast that has tested itself on the log's own past, and takes its limits from that."""

    @property
    def headline(self) -> str:
        """What today's customers are forecast to bring."""
        return text.finding(self).headline

    @property
    def explanation(self) -> str:
        """How the same forecast fared at earlier dates."""
        return text.explanation(self)

    def chart(self, kind: str = "coming") -> "alt.LayerChart":
        """An Altair chart of the "coming" periods after the past ones, or of "lifetime" value."""
        return as_chart(self.figure(kind).make_spec())

    def figure(self, kind: str = "coming") -> Figure:
        """What `chart` draws, as a block for `show`."""
        if one_of("chart", kind, CHARTS) == "lifetime":
            return self.lifetime.figure()
        past = {"date": self.dates(np.arange(-len(self.past), 0)), "estimate": self.past}
        coming = {name: each[:-1] for name, each in self.projection.overall._asdict().items()}
        frame = pd.concat(
            [
                pd.DataFrame(past).assign(forecast=False),
                pd.DataFrame(coming).assign(
                    date=self.dates(np.arange(self.horizon)), forecast=True
                ),
            ]
        )
        quantity = f"{self.measure.quantity} per {self.period.name}"
        subtitle = (
            "Solid: observed, with the new customers of the time. Dashed: forecast, with no new "
            f"ones. Shaded: {interval_name(self.lifetime.level)}."
        )
        return Figure(
            lambda: lines_spec(
                frame.assign(group=ALL),
                title=f"{quantity} from customers so far",
                subtitle=subtitle,
                y_title=self.measure.in_money(quantity),
            )
        )

    def grid(self) -> Grid:
        """The forecast by group, or else the backtests, as a block for `show`."""
        return text.totals_grid(self) if self.shown else text.backtest_grid(self)

    def blocks(self) -> list[Block]:
        grids = [text.totals_grid(self), text.backtest_grid(self), text.payback_grid(self)]
        blocks: list[Block] = [
            Text(self.headline, tone="headline"),
            Text(self.explanation),
            self.figure(),
        ]
        blocks += [grid for grid in grids if len(grid.frame)]
        return [*blocks, Text(self.lifetime.headline), *self.notes()]

    @property
    def views(self) -> dict[str, View]:
        return {kind: View(keywords={"kind": kind}) for kind in CHARTS}

    def withheld(self) -> Self:
        shown = super().withheld()
        curves = {g: c for g, c in self.lifetime.curves.items() if g not in shown.hidden}
        return replace(shown, lifetime=replace(self.lifetime, curves=curves))
