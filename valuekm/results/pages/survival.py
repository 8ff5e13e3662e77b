"""The report of Kaplan-Meier curves."""

from functools import partial
from typing import Any

from valuekm.core.groups import label_text
from valuekm.core.measures import interval_name, number
from valuekm.core.options import FIGURE
from valuekm.results import adjustment, comparison_text
from valuekm.results.curves import Curves
from valuekm.results.display import Text
from valuekm.results.pages import parts, tables
from valuekm.results.pages.page import Finding, Page, Parts, Record, Tiles, section
from valuekm.results.pages.quoting import Quoting

_MOST_IN_VERDICT = 3
_CENSORING = (
    "they count for as long as they were followed, on the assumption that they were then no more "
    "and no less at risk than the rest."
)
_NO_CAUSE = " Unless the groups were randomised, a difference between them does not show a cause."
_KAPLAN_MEIER = (
    "Each curve is a Kaplan-Meier estimate, with intervals from Greenwood's variance. The "
    "restricted mean is the area under it. A subject who has not had the event is censored: "
    + _CENSORING
)
_AALEN_JOHANSEN = (
    "Each curve is an Aalen-Johansen estimate of cumulative incidence, and the restricted mean "
    "is the area under it. A subject who has had a competing event can no longer have this one. "
    "A subject who has had neither is censored: " + _CENSORING
)


class SurvivalPage(Page):
    """`curves` are those on show, and `comparison` is false where there can be none."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        whole: Curves = self.result
        if self.options.time_unit:
            whole = self.call("curves", whole.in_unit, self.options.time_unit)
        quoting = Quoting(self.options, self.call, self.each, self.options.horizon)
        shown = quoting.quoted(whole, "curves")
        self.curves, self.comparison = quoting.largest(shown), quoting.compare(whole, shown)
        self._uncompared = quoting.uncompared
        self._kind = whole.kind.worded(desirable=bool(self.options.desirable))
        self._until = self.comparison.horizon if self.comparison else self.curves.landmark

    def finding(self) -> Parts:
        curves, comparison = self.curves, self.comparison
        if comparison:
            few = len(curves.groups) <= _MOST_IN_VERDICT
            verdict = comparison_text.verdict(comparison) if few else [comparison.headline]
            first, more = curves.headline, verdict
            if comparison.stratified or comparison.crossings:  # the curves at one time can mislead
                aside = " That ignores the strata." if comparison.stratified else ""
                first = comparison.headline
                more = [*(comparison.findings if few else []), curves.headline + aside]
            yield Finding(first, more, comparison.decision)
        else:
            yield Finding(curves.headline)
        if self.each and self.options.horizon is None:
            yield from parts.for_index(curves)
        yield self._tiles()
        yield Record(groups=curves.summary())
        yield from parts.unit_caution(curves, self.options)
        if comparison:
            yield Text(comparison_text.drift_text(comparison), "note")
        yield from (comparison or curves).cautions
        yield Text(self._uncompared, "note")

    @section("The curves")
    def survival(self) -> Parts:
        control = self.comparison.control if self.comparison else None
        style = self.options.given(["at_risk", "x_label", "y_label", "panels", *FIGURE])
        if self.comparison is not None or self._uncompared:
            style["compared"] = lambda: self.comparison
        yield self.curves.figure(
            control=control if control in self.curves.curves else None, **style
        )
        yield self.curves.grid()
        yield tables.landmarks(self.curves)

    @section("Restricted mean")
    def restricted_mean(self) -> Parts:
        if not (until := self._until):
            return
        curves, measure = self.curves, self.curves.measure
        unit = measure.units and f" ({measure.units})"
        meaning = f"The {self._kind.area_name(measure, until)}."
        means, show = curves.area(until), partial(curves.kind.area, measure, until)
        yield tables.estimates(means, self._kind.area_title + unit, show, curves.level, meaning)
        yield Record(restricted_means=means)

    @section("How the groups compare")
    def differences(self) -> Parts:
        if not (comparison := self.comparison):
            return
        yield from (comparison.grid(), comparison.figure())
        frame = comparison.to_frame()
        gaps = frame[frame["measure"] == "at_horizon"]
        yield tables.estimates(
            gaps.assign(estimate=gaps["difference"]),
            f"Difference at {self.curves.measure.span(comparison.horizon)}",
            lambda share: number(100 * share, signed=True),
            self.curves.level,
            f"{self.curves.measure.quantity}, less that of {self.curves.name(comparison.control)}, "
            "in percentage points.",
        )
        yield comparison.hazard_grid()
        ratios = comparison.hazard_ratios
        yield Record(differences=frame, hazard_ratios=ratios, tests=comparison.tests)
        if self.curves.kind.rising:
            yield Record(competing_hazard_ratios=comparison.competing_hazard_ratios)

    def audit(self) -> Parts:
        yield tables.audit([(self.comparison or self.curves).audit])

    def method(self) -> Parts:
        kind, adjusted = self._kind, self.curves.adjustment is not None
        method = (
            adjustment.METHOD if adjusted else _AALEN_JOHANSEN if kind.rising else _KAPLAN_MEIER
        )
        yield f"{method} A curve ends with its last subject, and nothing is extrapolated."
        if self.comparison:
            yield (
                f"The verdict rests on the difference in {kind.area_title.lower()}. The hazard "
                "ratio is Cox's, and assumes a constant ratio over time."
            ) + ("" if adjusted else _NO_CAUSE)
        if self.comparison and self.comparison.stratified:
            yield (
                "Differences, tests and hazard ratios are within strata. For a difference, both "
                "groups are reweighted to one mix of the strata, by Mantel and Haenszel's weights. "
                "So it need not match the gap between the curves, which are not reweighted."
            )
        if self.comparison and kind.rising and not adjusted:
            yield (
                "Gray's test compares cumulative incidence. A cause-specific hazard ratio, and the "
                "log-rank test, compare rates among those still free of every event. The two can "
                "differ: a group with more competing events has fewer left to have this one."
            )
        if self._until and self.options.horizon is None:
            chosen = self.curves.measure.span(self._until)
            yield f"No horizon was set in advance: {chosen} was chosen from the follow-up."

    def _tiles(self) -> Tiles:
        summary, span = self.curves.summary(), self.curves.measure.rough_span
        tiles = Tiles(subjects=(self.curves.measure.members.capitalize(), summary["n"].sum()))
        counts = {"events": "Events", "competing": "Competing events", "censored": "Censored"}
        tiles |= {name: (counts[name], summary[name].sum()) for name in counts if name in summary}
        tiles["follow_up"] = ("Longest follow-up", summary["end"].max(), span)
        if (followed := self.result.median_follow_up) > 0:
            tiles["median_follow_up"] = ("Median follow-up (reverse Kaplan-Meier)", followed, span)
        if self.comparison and len(self.curves.groups) == 2:
            ((group, ratio, lower, upper),) = self.comparison.hazard_ratios.itertuples(index=False)
            limits = f"{interval_name(self.curves.level)} {number(lower)} to {number(upper)}"
            hazard = "Cause-specific hazard" if self.curves.kind.rising else "Hazard"
            hazard = f"Adjusted {hazard.lower()}" if self.curves.adjustment else hazard
            pair = f"{label_text(group)} against {label_text(self.comparison.control)}"
            if not isinstance(group, str):
                pair = f"{' / '.join(self.curves.by)} {pair}"
            tiles["hazard_ratio"] = (f"{hazard} ratio, {pair} ({limits})", ratio, number)
        return tiles
