"""An experiment on the time to an event, which is judged by the restricted mean."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from valuekm.results import comparison_text
from valuekm.results.comparison import Comparison
from valuekm.results.curves import Curves
from valuekm.results.display import Block, Figure
from valuekm.results.experiment import Experiment
from valuekm.results.experiment_text import ADVICE, Wording
from valuekm.results.result import View
from valuekm.results.sentences import Wordings


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialExperiment(Experiment):
    """Each arm's restricted mean against the control's."""

    #: With and without adjustment.
    comparisons_of_curves: tuple[Comparison[Curves], Comparison[Curves]]

    @cached_property
    def wording(self) -> Wording:
        return _TrialWording(self)

    @property
    def comparison(self) -> Comparison[Curves]:
        """The arms' curves compared: hazard ratios, log-rank test and the difference over time."""
        return self.comparisons_of_curves[not self.adjusted]

    @property
    def curves(self) -> Curves:
        return self.comparison.curves

    @property
    def horizon(self) -> float:
        return self.comparison.horizon

    @property
    def hazard_ratios(self) -> pd.DataFrame:
        """Each arm's hazard over the control's, unadjusted."""
        return self.comparisons_of_curves[1].hazard_ratios

    @property
    def tests(self) -> pd.DataFrame:
        return pd.concat([super().tests, self.comparison.tests], ignore_index=True)

    def to_frame(self) -> pd.DataFrame:
        """Two rows per treated arm: `measure` is "area", net of cost, or "at_horizon"."""
        frame = self.comparison.to_frame()
        figures = super().to_frame().drop(columns=["group", "measure"])
        frame.loc[frame["measure"] == "area", figures.columns] = figures.to_numpy()
        return frame

    def figure(self) -> Figure:
        """The arms' curves, as a block for `show`."""
        return self.curves.figure(control=self.control, horizon=self.horizon)

    def main_figures(self) -> list[Figure]:
        return [*(super().main_figures() if self.guarded else []), self.figure()]

    def blocks(self) -> list[Block]:
        hazards = [] if self.assignment.failed else [self.comparisons_of_curves[1].hazard_grid()]
        return [*super().blocks(), *hazards]

    @property
    def views(self) -> dict[str, View]:
        views = super().views
        scorecard = {"scorecard": views.pop("scorecard")}
        return views | {"curves": View(), "difference": View("comparison.chart")} | scorecard


class _TrialWording(Wording):
    result: TrialExperiment
    advice = ADVICE | {"better": "Better", "worse": "Worse", "blocked": "Harmful"}
    ship, reject = "prefer {arms}", "do not prefer {arms}"

    def outcome(self) -> str:
        return (
            "The effect is the difference between the arms' restricted means: the areas under "
            "their curves up to the horizon. It needs no proportional hazards. Those who are "
            "censored are taken to be like those who are followed further. Any adjustment is by "
            "doubly robust standardisation; the hazard ratio is not adjusted."
        )

    def notes(self) -> list[str]:
        result = self.result
        adjusted = result.comparison is not result.comparisons_of_curves[1]
        return ["The effects in subgroups are not adjusted."] * bool(result.every_cut and adjusted)

    def cautions(self) -> list[Wordings]:
        return [*super().cautions(), comparison_text.crossings(self.result.comparison)]
