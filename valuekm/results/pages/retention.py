"""The report of a log: the last period, and then the value curves at one horizon."""

from functools import cached_property
from typing import Any

from valuekm.core.errors import DataError
from valuekm.core.groups import ALL
from valuekm.core.measures import percent
from valuekm.core.periods import day_text
from valuekm.results import bridge_text, curve_figure, privacy
from valuekm.results.bridge import Bridge
from valuekm.results.curves import Curves
from valuekm.results.display import Text
from valuekm.results.kinds import AnnualRetention, BaselineRetention
from valuekm.results.pages import parts, tables
from valuekm.results.pages.bridge import make_total_tile, record_retention
from valuekm.results.pages.page import Finding, Page, Parts, Record, Tiles, section
from valuekm.results.pages.quoting import Quoting
from valuekm.results.panel import Panel

#: Customers who bring less than this share of all the money cannot lead the page.
_SLIVER = 0.1


class RetentionPage(Page):
    """`panel` has the customers who are followed, and `curves` is what the finding quotes."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        options = self.options
        self.panel: Panel = self.data
        self.existing: Panel | None = None
        if self.panel.parts_safely and self._share_of(self.panel.existing_and_new()[1]) >= _SLIVER:
            self.existing, self.panel = self.call("existing, new", self.panel.existing_and_new)
        # A share needs something to be a share of. New users before an origin have nothing.
        starters = (self.panel.customers()["baseline"] > 0).sum()
        enough = starters == self.panel.size or not privacy.tiny(starters)
        self._shares = enough and not self.panel.counts_events
        # Under an origin, only those who were customers then can be retained.
        self._retained = self._shares and self.panel.origin
        if self._retained:
            self.panel = self.call("retained", self.panel.active_at_start)

        money = lead = segments = self._fit("money", "customer_value")
        if options.horizon and not self.each:
            money.area(options.horizon)  # refuses one that the data do not reach
        if self._shares:
            lead = segments = self._fit("revenue", "revenue_retention", gross=options.gross)
        if options.by:
            curve = (options.curve or "revenue_retention") if self._shares else "customer_value"
            gross = options.given(["gross"] if curve == "revenue_retention" else [])
            segments = self._fit("segments", curve, by=options.by, **gross)
        earliest = min(filter(None, (c.landmark for c in (money, lead, segments))), default=None)
        earliest = lead.kind.annual_time or earliest
        horizon = (earliest and int(earliest)) if options.horizon is None else options.horizon
        self._quoting = Quoting(options, self.call, self.each, horizon)
        self.curves = self._quoting.quoted(lead, "curves")
        self.money, self.segments = self._shown(money), self._shown(segments)
        self._until = min(self.money.landmark or 1, max(self.money.longest_horizon, 1))
        self._span = self.money.measure.span

    def finding(self) -> Parts:
        worth, over = self.money.area(self._until)["estimate"][0], self._span(self._until)
        show, bridge = self.money.measure.show, self.bridge
        sentences = [self.curves.headline, bridge.headline if bridge else ""]
        kind = self.curves.kind.select_for_time(self.curves.landmark or 0)
        name = kind.name if isinstance(kind, AnnualRetention) else self.curves.measure.name
        badge = " · ".join(filter(None, [name, self._who]))
        if bridge and (share := self._share_of(self.panel)) < _SLIVER:
            lead = f"The {self._who} bring only {share:.0%} of {bridge.quantity}."
            sentences, badge = [bridge.headline, f"{lead} {self.curves.headline}"], ""
        if self.options.by:
            sentences.append(self.segments.headline)
        yield Finding(sentences[0], sentences[1:], badge=badge)
        if self.each and self.options.horizon is None:
            yield from self._for_index()

        tiles = make_total_tile(bridge) if bridge else Tiles()
        if bridge:
            yield record_retention(bridge)
        members = f"{'new ' if self.existing else ''}{self.money.measure.members}"
        tiles["customers"] = (members.capitalize(), self.panel.size)
        if time := self.curves.landmark:
            for name, curves in self._retentions.items():
                kind = curves.kind.select_for_time(time)
                figure = kind.quoted(curves.curves[ALL], time).estimate
                label = kind.format_label(curves.measure, time)
                yield Record({name: figure, f"{name}_time": time, f"{name}_label": label})
                if curves is self.curves:
                    tiles[name] = (label, figure, percent)
        yield Tiles(
            tiles, customer_value=(f"{self.money.measure.quantity} over {over}", worth, show)
        )
        yield Record(horizon=self._until, period=self.panel.period, as_of=self.panel.as_of)
        yield Record(new_since=self._since)
        yield from self.curves.cautions

    @section("The last period")
    def last_period(self) -> Parts:
        if bridge := self.bridge:
            yield from (bridge.explanation, bridge.figure())
            if bridge.shown:
                yield bridge_text.make_groups_grid(bridge)
            if self.data.recurring and "retention" in bridge.views:
                yield bridge.figure("retention")

    @section("New against existing customers")
    def new_and_existing(self) -> Parts:
        if not self.existing:
            return
        yield (
            f"The {self.existing.size:,} customers first seen before {self.data.existing_until} "
            "are too many to be a normal intake: many were probably customers before the data "
            "begin. They are shown apart here. The finding, and every curve below, is for the "
            f"{self.panel.size:,} who came later."
        )
        theirs = self._shown(self._fit("existing_money", "customer_value", self.existing))
        title = "Value per customer, new and existing"
        yield from parts.together({"Existing": theirs, "New": self.money}, title=title)

    @section("Revenue retention")
    def revenue(self) -> Parts:
        weighing = "Here money counts equally, so large customers weigh more."
        if isinstance(kind := self.curves.kind, BaselineRetention):
            weighing += f" Each {self.panel.period} is shown as a share of {kind.baseline}."
        if self._other:
            yield (
                f"{weighing} Net retention includes upgrades. In gross retention nobody counts for "
                "more than their own start."
            )
            net, gross = (
                (self._other, self.curves) if self.options.gross else (self.curves, self._other)
            )
            title = "Revenue retention, net and gross"
            yield from parts.together({"Net": net, "Gross": gross}, title=title)
        elif self._shares:
            if self.options.gross:
                weighing += (
                    " Nobody counts for more than their own start, so growth hides no losses."
                )
            yield from (weighing, self.curves.figure(), tables.landmarks(self.curves))

    @section("Segments")
    def by_segment(self) -> Parts:
        if not self.options.by:
            return
        whole = self._fit("amounts", "customer_value", by=self.options.by)
        comparison = self._quoting.compare(whole, self._quoting.permitted(whole, "amounts"))
        figure = self.segments.figure(panels=self.options.panels)
        yield from (self.segments.headline, figure, self.segments.grid())
        yield from self.segments.cautions
        yield Text(self._quoting.uncompared, "note")
        yield Record(segments=self.segments.summary())
        if comparison:
            basis = (
                "The comparison below is of all the money that a customer brings, so it reflects "
                "how much they start with as well as how much of it they keep. "
            )
            yield (basis if self._shares else "") + comparison.headline
            yield from (comparison.grid(), Record(differences=comparison.to_frame()))

    @section("How much of their value customers keep")
    def own_value(self) -> Parts:
        if not self._shares:
            return
        after, own = self.options.get("after", 2), self._retentions["value_kaplan_meier"]
        lapses = self.call("lapses", self.panel.lapses, after)
        classical = self.call("classical", "vk.kaplan_meier", lapses, level=own.level)
        yield (
            "Value Kaplan-Meier follows each customer's value as a share of their own start, so "
            "small and large customers count equally. It is not revenue, and differs from revenue "
            "retention when small customers fare otherwise than large ones. The classical curve "
            f"counts a customer as lost for good after {self._span(after)} without value, even one "
            "who comes back."
        )
        yield from (own.figure(classical), own.headline)
        yield from own.cautions

    @section("Value per customer")
    def customer_value(self) -> Parts:
        heading = f"{self.money.measure.quantity} over {self._span(self._until)}"
        worth, show = self.money.area(self._until), self.money.measure.show
        yield curve_figure.so_far(self.money)
        yield tables.estimates(worth, heading, show, self.money.level)

    @section("The season")
    def season(self) -> Parts:
        if season := self.curves.season:
            yield from (season.headline, season.figure())

    @section("Cohorts")
    def cohorts(self) -> Parts:
        if self._shares:
            yield from parts.cohorts(self.panel if self._retained else self.data)

    @section("Value lost and come back")
    def movements(self) -> Parts:
        if not self.panel.counts_events:
            yield from parts.movements(self.panel)

    @section("What was counted")
    def counted(self) -> Parts:
        yield self.data.headline
        if self._retained and self.panel.size < self.data.size:
            count = f"{self.panel.size:,}"
            yield f"The curves follow the {count} who had value at the origin."
        yield tables.money(self.data.lines)

    def audit(self) -> Parts:
        yield tables.audit(each.audit for each in (self.data, self.curves, self.segments))

    @cached_property
    def bridge(self) -> Bridge | None:
        """All customers in calendar time, if there are dates and a calendar period has finished."""
        try:
            whole = self.call("bridge", "vk.bridge", self.data, by=self.options.by)
        except DataError:
            return None
        bridge: Bridge = self.call("bridge", whole.withheld) if self.options.by else whole
        return bridge

    def _share_of(self, some: Panel) -> float:
        """The share of all the money that some customers have brought."""
        theirs, whole = (each.customers()["value"].sum() for each in (some, self.data))
        return float(theirs / whole) if whole > 0 else 1.0

    def _fit(self, name: str, curve: str, panel: Panel | None = None, **options: Any) -> Curves:
        options |= self.options.given(["method", "level"])
        if self._retained and curve == "revenue_retention":
            panel = self.data  # annual retention also follows customers with no value in period 0
        curves: Curves = self.call(name, f"vk.{curve}", panel or self.panel, **options)
        return curves

    def _shown(self, curves: Curves) -> Curves:
        return self._quoting.largest(self._quoting.quoted(curves))

    @cached_property
    def _other(self) -> Curves | None:
        """Subscriptions are judged on net and gross retention together."""
        if not self._shares or self.options.start is None:
            return None
        name, gross = ("net", False) if self.options.gross else ("gross", True)
        return self._shown(self._fit(name, "revenue_retention", gross=gross))

    @cached_property
    def _retentions(self) -> dict[str, Curves]:
        """The shares that have a tile, by their names in the JSON."""
        if not self._shares:
            return {}
        found = {"revenue_retention": self.curves}
        if self._other:
            found[f"{'net' if self.options.gross else 'gross'}_revenue_retention"] = self._other
        return found | {"value_kaplan_meier": self._shown(self._fit("own", "value_kaplan_meier"))}

    @property
    def _since(self) -> str | None:
        """The day from which customers count as new."""
        if self.existing:
            return str(self.data.existing_until)
        clock = self.panel.clock
        return day_text(clock.new_since) if clock and clock.new_since is not None else None

    @property
    def _who(self) -> str:
        day = self.panel.clock.origin if self.panel.clock else None
        if self._retained:
            return f"customers at {'the origin' if day is None else day_text(day)}"
        if self._since:
            return f"new customers, from {self._since}"
        return "" if day is None else f"from {day_text(day)}"

    def _for_index(self) -> Parts:
        """Only some pages can part new customers from existing ones, so the index never does."""
        if not self.existing:
            return parts.for_index(self.curves)
        everyone = self._fit("everyone", "revenue_retention", self.data, gross=self.options.gross)
        return parts.for_index(self._quoting.permitted(everyone), "With its existing customers:")
