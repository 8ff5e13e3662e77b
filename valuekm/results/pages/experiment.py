"""The report of an A/B test or a trial."""

from functools import cached_property, partial

from valuekm.results import privacy
from valuekm.results.curves import Curves
from valuekm.results.experiment import Experiment
from valuekm.results.experiment_tables import capitalised, is_adjusted
from valuekm.results.pages.page import Finding, Page, Parts, Record, Tiles, section
from valuekm.results.pages.quoting import Quoting
from valuekm.results.panel_experiment import PanelExperiment
from valuekm.results.trial_experiment import TrialExperiment

_MOST_NAMED = 3


class ExperimentPage(Page):
    """An invalid test shows no amounts. Nor does one with a tiny arm."""

    result: Experiment

    def finding(self) -> Parts:
        result = self.result
        why = result.findings
        if not (self._valid or result.assignment.failed):
            why = [
                f"An arm has fewer than {privacy.FEWEST} {result.member}s, so no amounts are shown."
            ]
        yield Finding(result.headline, why, result.decision, self._badge())
        yield self._tiles()
        if isinstance(result, PanelExperiment):
            yield Record(planned_horizon=result.planned_horizon, horizon=result.horizon)
        yield Record(interim=result.interim, tests=result.tests)
        yield from result.cautions

    @section("The effect")
    def effect(self) -> Parts:
        result = self.result
        if self._valid:
            yield result.grid()
            yield from result.main_figures()
            effects = result.to_frame().query("measure != 'at_horizon'")
            yield Record(effects=effects.drop(columns="measure"))
            if result.guarded:
                yield Record(scorecard=result.scorecard)

    @section("Was the split as planned?")
    def split(self) -> Parts:
        yield self.result.assignment_grid()

    @section("The arms over time")
    def arms(self) -> Parts:
        result, options = self.result, self.options
        if self._valid and isinstance(result, TrialExperiment):
            yield from (result.curves.grid(), result.unadjusted.comparison.hazard_grid())
            yield Record(hazard_ratios=result.hazard_ratios)
        if not (self._valid and isinstance(result, PanelExperiment)):
            return
        if any(result.costs.values()):
            yield "These curves are before cost."
        yield self._shown(result.curves).figure(control=result.control)
        if not (self.data.customers()["baseline"] > 0).any():
            return
        how = options.given(["method", "level"])
        own: Curves = self.call("own", "vk.value_kaplan_meier", self.data, by=options.arm, **how)
        if not privacy.tiny(*own.sizes.values()) and result.control in own.groups:
            yield (
                f"Value Kaplan-Meier follows the {sum(own.sizes.values()):,.0f} customers who had "
                "value before assignment, each as a share of their own baseline. Small and large "
                "customers count equally in it, so the decision rests on the money above."
            )
            yield self._shown(own).figure(control=result.control)

    @section("The difference over time")
    def difference(self) -> Parts:
        if self._valid and isinstance(self.result, PanelExperiment):
            yield self.result.figure()
        elif self._valid and isinstance(self.result, TrialExperiment):
            yield self.result.comparison.figure()

    @section("Raw against adjusted")
    def adjustment(self) -> Parts:
        if self._valid and is_adjusted(self.result):
            yield self.result.adjustment_grid()

    @section("Subgroups")
    def segments(self) -> Parts:
        result = self.result
        if self._valid and result.every_cut:
            yield from (result.segment_verdict, result.segments_figure())
            yield Record({"segments": result.segments} if result.crossed else {})
            yield Record({"subgroups": result.subgroups} if result.cuts else {})

    @section("Method")
    def method(self) -> Parts:
        yield self.result.wording.method()

    @cached_property
    def _valid(self) -> bool:
        assignment = self.result.assignment
        return not (assignment.failed or privacy.tiny(*assignment.counts.values()))

    def _shown(self, curves: Curves) -> Curves:
        quoting = Quoting(self.options, self.call, self.each, None)
        return quoting.largest(quoting.permitted(curves))

    def _badge(self) -> str:
        winners_first = sorted(self.result.decision.items(), key=lambda pair: pair[1] != "better")
        advice = {arm: self.result.wording.advice[word] for arm, word in winners_first}
        if len(set(advice.values())) > 1 and len(advice) <= _MOST_NAMED:
            return " · ".join(f"{arm}: {words}" for arm, words in advice.items())
        return " / ".join(sorted(set(advice.values())))

    def _tiles(self) -> Tiles:
        result, metric = self.result, self.result.metric
        assigned = sum(result.assignment.counts.values())
        tiles = Tiles(customers=(f"{result.member.capitalize()}s assigned", assigned))
        if self._valid:
            usual = result.effects[result.treated[0]].control_estimate
            label = f"{capitalised(metric.quantity)}, {result.name(result.control)}"
            tiles["control_value"] = (label, usual, metric.level)
        if self._valid and len(result.treated) <= _MOST_NAMED:
            label = "Net effect" if any(result.costs.values()) else "Effect"
            for arm, effect in result.effects.items():
                key, whose = (
                    (f"effect of {arm}", f", {result.name(arm)}")
                    if result.treated[1:]
                    else ("effect", "")
                )
                tiles[key] = (
                    label + whose,
                    effect.difference,
                    partial(metric.change, found=effect),
                )
        if result.assignment.complete:
            tiles["complete"] = ("Horizon reached by all", str(result.assignment.complete))
        return tiles
