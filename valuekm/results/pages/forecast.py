"""The report of a forecast."""

import math
from functools import cached_property

from valuekm.core.periods import day_text
from valuekm.results import forecast_text
from valuekm.results.forecast import Forecast
from valuekm.results.pages.page import Finding, Page, Parts, Record, Tiles, section


class ForecastPage(Page):
    """It holds no customer's own forecast."""

    @cached_property
    def result(self) -> Forecast:
        fit: Forecast = self.call("fit", self.fit().withheld)
        return fit

    def finding(self) -> Parts:
        fit, show = self.result, self.result.measure.show
        estimate, lower, upper = (each[-1] for each in fit.projection.overall)
        yield Finding(fit.headline, [fit.explanation], badge="Forecast")
        yield Tiles(
            total=(f"Forecast over {fit.measure.span(fit.horizon)}", estimate, show),
            customers=("Customers so far", len(fit.ids)),
            active=self._count_active(),
        )
        yield Record(lower=lower, upper=upper, horizon=fit.horizon, converged=fit.converged)
        yield from fit.cautions

    def _count_active(self) -> tuple[str, int]:
        """Return a tile's label and a count that the log can check."""
        fit = self.result
        if math.isnan(fit.expected_buyers):
            paying = fit.projection.active[: len(fit.ids) - fit.trial_count].sum()
            return f"Paying on {day_text(fit.as_of)}", round(paying)
        return f"Expected to buy in {fit.measure.span(fit.horizon)}", round(fit.expected_buyers)

    @section("The coming periods")
    def coming(self) -> Parts:
        fit = self.result
        yield from (fit.figure(), forecast_text.totals_grid(fit))
        yield Record(groups=fit.total[~fit.total["group"].isin(fit.hidden)])

    @section("How it would have fared")
    def backtest(self) -> Parts:
        yield from (forecast_text.backtest_grid(self.result), Record(backtest=self.result.backtest))

    @section("Lifetime value")
    def lifetime(self) -> Parts:
        if (lifetime := self.result.lifetime).curves:
            yield from (lifetime.headline, lifetime.figure())
            if lifetime.by:
                yield lifetime.grid()

    @section("Payback")
    def payback(self) -> Parts:
        if self.result.costs:
            yield from (
                forecast_text.payback_grid(self.result),
                Record(payback=self.result.payback),
            )

    @section("Method")
    def method(self) -> Parts:
        yield (
            f"{self.result.projection.method} The limits come from how the same forecast fared at "
            "earlier dates, with an allowance for what those tests could not see. They do not "
            "allow for a change of prices, products or the economy that the log has yet to show."
        )
