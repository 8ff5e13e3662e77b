"""The report of uplift."""

from dataclasses import replace
from functools import cached_property

from valuekm.charts.time_axis import shown_in
from valuekm.core.measures import p_text, upper_first
from valuekm.results import uplift_text
from valuekm.results.pages.page import Finding, Page, Parts, Record, Tiles, section
from valuekm.results.uplift import Uplift

_WEIGHTED = (
    "For those censored before the horizon, similar ones who were followed longer are weighted up."
)
_IGNORED = (
    "The model takes those lost before the horizon to have had the event, as in "
    "Rzepakowski and Jaroszewicz's threshold method, which keeps only the sign of uplift."
)


class UpliftPage(Page):
    """An invalid fit shows its fault, and nothing of the model."""

    @cached_property
    def result(self) -> Uplift:
        fit: Uplift = self.fit()
        return replace(fit, measure=shown_in(fit.measure, self.options.time_unit))

    def finding(self) -> Parts:
        fit, grounds = self.result, uplift_text.grounds(self.result)
        badge = "Cannot tell" if fit.decision == "unclear" else fit.decision.capitalize()
        yield Finding(upper_first(grounds), [fit.explanation], fit.decision, badge)
        net, summary = ", net of cost" if fit.study.goal.costly else "", fit.summary()
        tiles = Tiles(subjects=(fit.measure.members.capitalize(), len(fit.study.trial)))
        if fit.decision == "target":
            tiles["advantage"] = (
                f"Gain from targeting{net}",
                fit.advantage.estimate,
                fit.gain_text,
            )
            tiles["share_treated"] = (
                "Share to treat",
                summary["share_treated"][0],
                "{:.0%}".format,
            )
        if fit.sound:
            tiles["average_effect"] = (
                f"Everyone gets {fit.nouns[fit.study.leader]}{net}"
                if fit.several
                else f"Treating everyone{net}",
                fit.average.estimate,
                fit.gain_text,
            )
        if self._valid:
            tiles["p_value"] = ("Does targeting do better?", fit.p_value, p_text)
        yield tiles
        yield Record(horizon=fit.horizon, varies=fit.varies, tests=fit.tests, policies=summary)
        if fit.several and self._valid:
            shares = fit.allocation.reset_index()
            yield Record(best=str(fit.best), averages=fit.averages, allocation=shares)
        yield from fit.cautions

    @section("Who benefits")
    def who(self) -> Parts:
        fit = self.result
        if self._valid and (fit.varies or fit.decision == "target" or fit.model_name == "tree"):
            yield Record(rules=fit.rules)
        if fit.singles_out:
            yield from (fit.figure("who"), replace(fit.rules_grid(), caption=""))
        elif self._valid and (fit.varies or fit.decision == "target"):
            yield fit.rules_grid().caption
        elif self._valid:
            yield "The data do not show that the effect varies, so no group is singled out."

    @section("Gain by share treated")
    def gain(self) -> Parts:
        if self._valid:
            yield self.result.figure("gain")

    @section("Gain by budget")
    def budget(self) -> Parts:
        if self._valid and self.result.study.goal.costly:
            yield self.result.figure("budget")
            yield Record(gain_by_budget=self.result.gain("budget"))

    @section("The policies")
    def policies(self) -> Parts:
        if self._valid:
            yield (
                "The model is judged on those who happened to get the arm that it recommends, "
                "each recommendation coming from a model that never saw them."
            )
            yield from (self.result.grid(), self.result.figure())

    @section("Helped, or fine anyway?")
    def groups(self) -> Parts:
        if self._valid and self.result.study.goal.is_share:
            yield self.result.groups_grid()

    @section("Is censoring alike in every arm?")
    def censoring(self) -> Parts:
        if self.result.sound and self.result.study.censoring_tests[0].df:  # none if nobody is lost
            yield self.result.censoring_grid()

    @section("How much is luck?")
    def luck(self, splits: int = 5) -> Parts:
        if self._valid:
            yield self.result.splits_grid(splits)

    def method(self) -> Parts:
        fit = self.result
        censoring = _WEIGHTED if fit.study.learner.weighted else _IGNORED
        yield (
            "Uplift is the outcome with treatment less the outcome without it, for given features. "
            f'It was estimated with the "{fit.model_name}" model, in {fit.study.folds} folds. '
            + ("" if fit.study.goal.is_plain else censoring)
        ).strip()

    @property
    def _valid(self) -> bool:
        return self.result.decision != "invalid"
