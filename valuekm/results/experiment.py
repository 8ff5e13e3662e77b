"""`Experiment`: the comparison of randomised arms, with a decision."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from valuekm.charts.chart import as_chart
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.results import experiment_tables as tables
from valuekm.results.display import Block, Figure, Grid, Text
from valuekm.results.effects import Effects
from valuekm.results.experiment_text import Wording
from valuekm.results.result import View

if TYPE_CHECKING:
    import altair as alt


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Experiment(Effects):
    """Each arm against the control, with the decision in words, tables and charts."""

    @cached_property
    def wording(self) -> Wording:
        return Wording(self)

    @property
    def headline(self) -> str:
        """Ship, don't or wait, in a sentence or two."""
        return self.wording.finding().headline

    @property
    def findings(self) -> list[str]:
        """The reasons for it: a short line for each arm, guardrail and so on."""
        return self.wording.findings()

    @property
    def explanation(self) -> str:
        """The findings as one text."""
        return "\n".join(self.findings)

    @property
    def verdict(self) -> str:
        """The headline and the findings."""
        return f"{self.headline}\n{self.explanation}"

    @property
    def segment_verdict(self) -> str:
        """Whether the effect differs between segments or subgroups; empty without any."""
        return self.wording.subgroups()

    def chart(self) -> "alt.LayerChart":
        """An Altair chart of the effects."""
        return as_chart(self.figure().make_spec())

    def figure(self) -> Figure:
        """What `chart` draws, as a block for `show`."""
        return self.scorecard_figure()

    def scorecard_chart(self) -> "alt.LayerChart":
        """An Altair chart of the effect on the main metric and on every guardrail."""
        return as_chart(self.scorecard_figure().make_spec())

    def scorecard_figure(self) -> Figure:
        return tables.scorecard_figure(self, self.wording.quantity)

    def subgroups_chart(self) -> "alt.LayerChart":
        """An Altair forest plot of the effect in each segment and subgroup."""
        return as_chart(self.segments_figure().make_spec())

    def segments_figure(self) -> Figure:
        if not self.every_cut:
            raise DataError(f"There are no subgroups to draw. Give {keyword('subgroups')}.")
        return tables.cuts_figure(self, self.wording.quantity)

    def grid(self) -> Grid:
        """The scorecard, rounded, as a block for `show`."""
        return tables.effects_grid(self, self.wording.quantity)

    def assignment_grid(self) -> Grid:
        """Each arm's size against the plan, as a block for `show`."""
        return tables.assignment_grid(self)

    def adjustment_grid(self) -> Grid:
        """The effect before and after adjustment, as a block for `show`."""
        return tables.adjustment_grid(self)

    def main_figures(self) -> list[Figure]:
        """The charts that go with the scorecard."""
        return [self.scorecard_figure()]

    def blocks(self) -> list[Block]:
        opening = [Text(self.headline, tone="headline"), *map(Text, self.findings)]
        if self.assignment.failed:
            return [*opening, self.assignment_grid(), *self.notes()]
        cuts = [self.segments_figure()] if self.every_cut else []
        return [*opening, *self.main_figures(), self.grid(), *cuts, *self.notes()]

    @property
    def views(self) -> dict[str, View]:
        cuts = {"subgroups" if self.cuts else "segments": View("segments_figure")}
        return (cuts if self.every_cut else {}) | {"scorecard": View("scorecard_figure")}
