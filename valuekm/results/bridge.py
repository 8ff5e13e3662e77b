"""`Bridge`: what moved revenue in each calendar period."""

from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import pandas as pd

from valuekm.charts.chart import as_chart
from valuekm.charts.review import history_spec, lines_spec, make_empty_spec, waterfall_spec
from valuekm.core.errors import DataError, one_of
from valuekm.core.measures import upper_first
from valuekm.data.reader.dates import parse_day
from valuekm.results import bridge_text as text
from valuekm.results.accounts import MOVEMENTS, Accounts
from valuekm.results.display import Block, Figure, Grid, Text
from valuekm.results.result import View
from valuekm.results.sentences import sentence

if TYPE_CHECKING:
    import altair as alt

_MAX_BARS = 60
_CHARTS = ("waterfall", "history", "retention")


@dataclass(frozen=True, eq=False, repr=False)
class Bridge(Accounts):
    """Revenue in each period against an earlier one. It is accounting, and so has no intervals."""

    @property
    def headline(self) -> str:
        """The last period's total and growth, and the groups that account for the change."""
        return text.format_headline(self)

    @property
    def explanation(self) -> str:
        """Its movements and retention, and how much of a change in that is one of mix."""
        return text.format_explanation(self)

    def chart(self, kind: str = "waterfall", date: Any = None) -> "alt.LayerChart":
        """An Altair chart: the "waterfall" of the last period, or of the one that holds `date`; the
        "history" of every period's movements; or trailing "retention".
        """
        return as_chart(self.figure(kind, date).make_spec())

    def figure(self, kind: str = "waterfall", date: Any = None) -> Figure:
        """What `chart` draws, as a block for `show`."""
        if one_of("chart", kind, _CHARTS) == "retention":
            return self._make_retention_figure()
        axis = self.measure.in_money(self.quantity.capitalize())
        if kind == "waterfall":
            return self._make_waterfall_figure(self._find_period(date), axis)
        lag = self.spec.lag
        frame = self.whole[self.has_comparison(lag)].iloc[-_MAX_BARS:]
        frame = frame[["date", *(name for name in text.select_labels(frame) if name in MOVEMENTS)]]
        title = f"What moved {self.quantity} in each {self.period.name}"
        if lag > 1:
            title += f", against {text.name_comparison(self, lag)}"
        if frame.empty:
            return Figure(lambda: make_empty_spec(title, "The log has no two periods to compare."))
        return Figure(lambda: history_spec(frame, days=self.period.days, title=title, y_title=axis))

    def grid(self) -> Grid:
        """The last period by group, or else the last few periods, as a block for `show`."""
        return text.make_groups_grid(self) if self.shown else text.make_periods_grid(self)

    def blocks(self) -> list[Block]:
        words = [Text(self.headline, tone="headline"), Text(self.explanation)]
        return [*words, self.figure(), self.grid(), *self.notes()]

    @property
    def views(self) -> dict[str, View]:
        has_data = (True, self.has_comparison(self.spec.lag).any(), self.whole["nrr"].notna().any())
        return {kind: View(keywords={"kind": kind}) for kind in compress(_CHARTS, has_data)}

    def _find_period(self, date: Any) -> int:
        if date is None:
            return len(self.starts) - 1
        index = int(self.period.elapsed(self.spec.stop, parse_day("date", date))) + len(self.starts)
        if not 0 <= index < len(self.starts):
            raise DataError(
                f"The bridge runs from {self.format_period(0)} to {self.format_period(-1)}. "
                "Choose a day there."
            )
        return index

    def _make_waterfall_figure(self, index: int, axis: str) -> Figure:
        """Draw the period at `index`. Without a comparison period there is only its total."""
        row = self.whole.iloc[[index]]
        title = f"What moved {self.quantity} in {self.format_period(index)}"
        if row["start"].isna().all():
            title = f"{upper_first(self.quantity)} in {self.format_period(index)}"
        elif self.spec.lag > 1:
            title += f", against {self.format_period(index - self.spec.lag)}"
        steps = pd.DataFrame(
            [
                (name, label, x, text.format_amount(self, x, signed=name in MOVEMENTS))
                for name, label in text.select_labels(row).items()
                for x in row[name].dropna()
            ],
            columns=["name", "label", "amount", "text"],
        )
        subtitle = sentence(text.describe_missing_comparison(self, index))
        return Figure(lambda: waterfall_spec(steps, title=title, subtitle=subtitle, y_title=axis))

    def _make_retention_figure(self) -> Figure:
        lines = self.whole.rename(columns={"nrr": "Net", "grr": "Gross"})
        lines = lines.melt("date", ["Net", "Gross"], "group", "estimate")
        span = self.measure.span(self.spec.window)
        title = f"{upper_first(self.quantity)} kept over {span}, net and gross"
        if self.spec.window == self.year_lag:
            title = f"Net and gross {self.measure.name}"
        if "retention" not in self.views:
            required = self.measure.span(self.spec.window * (1 if self.spec.recurring else 2))
            minimum = "over" if self.spec.recurring else "at least"
            message = f"This needs {minimum} {required} of history, in whole periods."
            return Figure(lambda: make_empty_spec(title, message))
        subtitle = f"Each point follows the customers of {span} earlier."
        if not self.spec.recurring:
            span = span.removeprefix("1 ")
            subtitle = f"Each point is the last {span}, for the customers of the {span} before."
        subtitle += " Gross leaves out anyone's growth."
        y_title = f"Share of their {self.quantity} then"
        return Figure(
            lambda: lines_spec(lines, title=title, subtitle=subtitle, y_title=y_title, share=True)
        )
