"""An experiment on a panel's money, which unfolds in time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from valuekm.charts.chart import as_chart
from valuekm.core.arrays import Floats
from valuekm.core.measures import number
from valuekm.estimators.curve import Moments
from valuekm.estimators.experiments import STRICT, arm_moments, running_weights
from valuekm.estimators.value import ValueCurve
from valuekm.results import privacy
from valuekm.results.comparison import Comparison
from valuekm.results.curves import Curves
from valuekm.results.display import Figure
from valuekm.results.experiment import Experiment
from valuekm.results.experiment_text import Wording
from valuekm.results.landmarks import needed
from valuekm.results.result import View, label_column
from valuekm.results.sentences import joined

if TYPE_CHECKING:
    import altair as alt

#: The running effect is worked out after no more than this many periods.
_RUNNING_TIMES = 120


def arms_of(curves: Curves) -> list[ValueCurve]:
    return [curve for curve in curves.curves.values() if isinstance(curve, ValueCurve)]


def well_observed(curves: Curves) -> int:
    """How many periods after the origin have been finished by enough customers in every arm.

    The first few to finish a period show too little spread, and would pass for strong evidence.
    """
    return min(int((arm.observed[1:] >= needed(arm.size)).sum()) for arm in arms_of(curves))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanelExperiment(Experiment, Comparison[Curves]):
    """Money per assigned customer in each arm against the control, net of cost.

    `horizon` is the number of periods compared, which is below `planned_horizon` while too few in
    an arm have got that far.
    """

    planned_horizon: int
    #: Each arm's curve, with what was foretold of each customer in the place of their baseline.
    foretold: Sequence[ValueCurve]
    #: What fitting that forecast adds to a variance, as a factor.
    overfit: float
    #: Whether the log has amounts, and is not one of counted rows.
    money: bool

    @cached_property
    def wording(self) -> Wording:
        return _PanelWording(self)

    def to_frame(self) -> pd.DataFrame:
        """Two rows per treated arm: `measure` is "area" or "at_horizon"."""
        return Comparison.to_frame(self)

    def running_effect(self) -> pd.DataFrame:
        """The effect per customer so far, net of cost, with its interval after each period.

        The columns are those of `over_time`, and the last period's row is the verdict's.
        """
        ends = np.unique(np.linspace(1, self.horizon, _RUNNING_TIMES).round())
        totals, frames = self._moments(running_weights(ends)), []
        for group in self.treated:
            found = self._contrast(totals[group], totals[self.control])
            outlay = self.metric.sign * (self.costs[self.control] - self.costs[group])
            columns = {"group": label_column([group], len(ends) + 1), "time": np.append(0, ends)}
            for name in ("difference", "lower", "upper"):
                columns[name] = np.append(0, getattr(found, name)) + outlay
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    def chart(self, time_unit: str | None = None, *, cumulative: bool = False) -> "alt.LayerChart":
        """An Altair chart of the difference in each period, or of the `running_effect`."""
        return as_chart(self.figure(time_unit, cumulative=cumulative).make_spec())

    def figure(self, time_unit: str | None = None, *, cumulative: bool = False) -> Figure:
        """What `chart` draws, as a block for `show`."""
        measure = self.curves.measure
        if any(self.costs.values()) and not cumulative:
            measure = replace(measure, quantity=f"{measure.quantity} before cost")

        def make_spec() -> dict[str, Any]:
            frame = self.running_effect() if cumulative else self._band(self.shown)
            total = f"{measure.quantity} so far{self.wording.net}" if cumulative else ""
            return self._spec(frame[frame["group"].isin(self.shown)], measure, time_unit, total)

        return Figure(make_spec)

    def main_figures(self) -> list[Figure]:
        return [*(super().main_figures() if self.guarded else []), self.figure(cumulative=True)]

    @property
    def views(self) -> dict[str, View]:
        return {k: v for k, v in super().views.items() if k != "scorecard" or self.guarded} | {
            "running total": View(keywords={"cumulative": True}),
            "difference": View(),
            "curves": View("curves.chart", options=("control", "horizon")),
        }

    @property
    def settled(self) -> dict[str, Any]:
        return {}

    # What a comparison of curves needs, in adjusted form.

    @cached_property
    def doubts(self) -> dict[Any, str]:
        """None: an experiment waits until it is `ripe`, and then goes by its interval."""
        return {}

    def _area_moments(self, group: Any) -> Moments:
        return self._used(self.estimates)[group]

    def _point_moments(self, group: Any, times: Floats) -> Moments:
        return self._moments(np.eye(int(self.horizon) + 1)[times.astype(int)])[group]

    def _band_times(self, group: Any) -> tuple[Floats, Any]:
        times, banded = super()._band_times(group)
        return times[times > 0], banded[times > 0]  # adjustment makes the baselines equal

    def _moments(self, weights: ArrayLike) -> dict[Any, Moments]:
        arms = self.foretold if self.adjusted else arms_of(self.curves)
        found = arm_moments(arms, np.asarray(weights), self.overfit if self.adjusted else None)
        return dict(zip(self.curves.groups, found, strict=True))


class _PanelWording(Wording):
    result: PanelExperiment

    def beats(self, side: str) -> str:
        if self.result.metric.sign < 0 or not self.result.money:
            return super().beats(side)
        return f"brings in {'more' if side == 'better' else 'less'} than"

    def notes(self) -> list[str]:
        result, span, sentences = self.result, self.result.curves.measure.span, []
        if not result.ripe:
            if self.net:
                sentences.append(
                    "The whole cost is counted already, so a loss so far may yet be repaid."
                )
            sentences.append(
                f"That is only the effect so far, and it may fade or turn: too few have reached "
                f"the planned {span(result.planned_horizon)} for a verdict."
            )
        elif result.interim:
            sentences.append(f"This is an interim look, which decides only at p < {STRICT}.")
        if result.interim:
            sentences.append(
                "If nobody else joins, it will be final when the data reach "
                f"{result.assignment.complete}."
            )
        assigned = sum(result.assignment.counts.values())
        if (finished := result.curves.at(result.horizon)["n"].sum()) < assigned:
            sentences.append(
                f"So far {finished:,.0f} of {assigned:,} customers have finished "
                f"{span(result.horizon)}, and the others' remaining periods are estimated from "
                "them."
            )
            if result.guarded:
                sentences.append("The guardrails count only those who have finished.")
        return sentences

    def outcome(self) -> str:
        return (
            "Every assigned customer counts from the day of assignment, whether or not they "
            "bought. The effect is the difference between arms in value per customer up to the "
            "horizon, less the cost of treating one. It is adjusted by regression for each "
            "customer's past (CUPED), which narrows the interval without biasing the effect. Those "
            "who have not reached the horizon count for the periods that they have finished. Only "
            "the effect at the horizon decides, so there is no verdict until enough in each arm "
            f"have reached it. Until all have, a look decides only at p < {STRICT}, so that "
            "looking often does not produce false wins."
        )

    def baselines(self) -> str:
        result, before = self.result, self.result.curves.at(0)
        if privacy.tiny(*result.assignment.counts.values()):
            return ""
        pairs = zip(before["group"], before["estimate"], strict=True)
        amounts = [f"{number(amount)} in {result.name(arm)}" for arm, amount in pairs]
        return f": the mean baseline is {joined(amounts)}"
