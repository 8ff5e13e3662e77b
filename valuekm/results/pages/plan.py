"""The report of a test's plan."""

from valuekm.core.measures import percent
from valuekm.results.pages.page import Finding, Page, Parts, Record, Tiles, section
from valuekm.results.plan import Plan


class PlanPage(Page):
    result: Plan

    def finding(self) -> Parts:
        plan = self.result
        yield Finding(plan.headline, plan.findings, badge="Plan")
        yield Tiles(
            customers=(f"{plan.member.capitalize()}s in all", plan.customers),
            effect=("Effect", plan.effect, lambda effect: percent(effect, signed=True)),
            power=("Power", plan.power, "{:.0%}".format),
            days=("Days to the readout", plan.days),
        )
        yield Record(sizes=plan.sizes, false_verdicts=plan.false_verdicts, curve=plan.to_frame())
        yield from plan.cautions

    @section("Power")
    def power(self) -> Parts:
        yield self.result.figure()

    @section("Method")
    def method(self) -> Parts:
        yield (
            "Tests of several sizes are drawn at random from the history, given the effect in one "
            "arm, and read by the estimator that will read the real test, with its adjustment. The "
            "effect scales every amount alike, or turns some answers. The plan holds as far as the "
            "test's subjects and season are like the history's."
        )
