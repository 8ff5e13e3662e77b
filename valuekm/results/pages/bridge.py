"""The report of a revenue bridge."""

from functools import cached_property, partial

from valuekm.core.measures import percent
from valuekm.results import bridge_text
from valuekm.results.bridge import Bridge
from valuekm.results.pages.page import Finding, Page, Parts, Record, Tiles, section


def make_total_tile(bridge: Bridge) -> Tiles:
    """Show the last period's total, with its growth in the label."""
    totals = bridge.whole["end"].to_numpy()
    label = f"{bridge.quantity.capitalize()}, {bridge.format_period(-1)}"
    growths = [
        f"{percent(totals[-1] / previous - 1, signed=True)} on "
        f"{bridge_text.name_comparison(bridge, lag)}"
        for lag in bridge.growth_lags
        if (previous := totals[-1 - lag]) > 0
    ]
    if growths:
        label += f" ({', '.join(growths)})"
    elif not bridge.whole["complete"].iloc[-1]:
        label += " (partial)"
    return Tiles(last_period=(label, totals[-1], partial(bridge_text.format_amount, bridge)))


def record_retention(bridge: Bridge) -> Record:
    """Record net and gross retention, with the periods that they compare."""
    net, gross, *_ = bridge.retention
    return Record(nrr=net, grr=gross, nrr_label=bridge_text.format_retention_label(bridge))


class BridgePage(Page):
    """The last period first, and then all of them."""

    @cached_property
    def result(self) -> Bridge:
        bridge: Bridge = self.call("bridge", self.fit().withheld)
        return bridge

    def finding(self) -> Parts:
        bridge, last = self.result, self.result.whole.iloc[-1]
        yield Finding(bridge.headline, [bridge.explanation])
        yield Tiles(
            make_total_tile(bridge),
            customers=(f"Customers in that {bridge.period.name}", last["customers_end"]),
            nrr=(bridge_text.format_retention_label(bridge), bridge.retention.net, percent),
        )
        yield Record(record_retention(bridge), periods=bridge.whole.drop(columns="group"))
        yield from bridge.cautions

    @section("The last period")
    def waterfall(self) -> Parts:
        yield self.result.figure()
        if self.result.shown:
            yield bridge_text.make_groups_grid(self.result)

    @section("Every period")
    def history(self) -> Parts:
        if "history" in self.result.views:
            yield self.result.figure("history")
        if len(self.result.starts) > 1:
            yield bridge_text.make_periods_grid(self.result)

    @section("Net and gross retention")
    def retention(self) -> Parts:
        if self.result.whole["nrr"].count() > 1:
            yield self.result.figure("retention")

    @section("Method")
    def method(self) -> Parts:
        yield (
            "Each customer's orders and refunds are netted in each calendar period; a subscription "
            "counts with its worth on the period's last day. A customer is new in their first "
            "period with value, has stopped in the first period without any, and has come back "
            "when they next have some. Someone who buys now and then stops and comes back often. "
            "Rows with no customer id count in the total, as a line of their own. "
            "This is accounting: it adds up exactly, and has no intervals."
        )
