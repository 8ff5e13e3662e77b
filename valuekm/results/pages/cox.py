"""The report of a Cox regression."""

from functools import cached_property

from valuekm.results import cox_text, privacy
from valuekm.results.cox import Cox
from valuekm.results.pages.page import Finding, Page, Parts, Record, Tiles, section


class CoxPage(Page):
    """The hazard ratios, and then what they assume."""

    @cached_property
    def result(self) -> Cox:
        fit: Cox = self.call("fit", self.fit().withheld)
        privacy.check_size(fit.subjects, "There are too few subjects", "Choose more rows.")
        return fit

    def finding(self) -> Parts:
        fit = self.result
        yield Finding(fit.headline)
        yield Tiles(subjects=("Subjects", int(fit.subjects)), events=("Events", fit.events))
        yield Record(hazard_ratios=fit.to_frame(), tests=fit.tests)
        yield from fit.cautions

    @section("Hazard ratios")
    def hazard_ratios(self) -> Parts:
        if self.result.shown:
            yield from (self.result.figure(), self.result.grid())

    @section("Tests of each feature")
    def tests(self) -> Parts:
        if self.result.shown:
            yield cox_text.tests_grid(self.result)

    @section("Method")
    def method(self) -> Parts:
        fit = self.result
        yield (
            "A hazard is the rate of the event among those who have not yet had it. Cox's model "
            "takes each feature to multiply it by a ratio that is the same at all times, and for a "
            "number the same at every step. Ties follow Efron's rule. The test of proportional "
            "hazards is Grambsch and Therneau's. The finding allows for the number of features, by "
            "Holm's method; the tables do not."
        )
        if fit.robust:
            yield "The intervals and Wald tests use the robust (sandwich) variance, by cluster."
        if fit.cause_specific:
            yield (
                "A competing event ends a subject's time at risk: the ratios are cause-specific. "
                "They compare rates, and not the shares who ever have the event."
            )
