"""`Curves`: the one result type of all four curves."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

from valuekm.charts.chart import as_chart
from valuekm.charts.time_axis import shown_in
from valuekm.core.audit import Audit
from valuekm.core.errors import DataError, find_label
from valuekm.core.groups import OTHER, named_control
from valuekm.core.keywords import keyword
from valuekm.core.options import CHART, FIGURE, Options
from valuekm.results import curve_figure, curve_notes, curve_text, pooling
from valuekm.results.comparison import Comparison
from valuekm.results.curve_set import CurveSet
from valuekm.results.display import Block, Figure, Grid, Text
from valuekm.results.result import View

if TYPE_CHECKING:
    import altair as alt


@dataclass(frozen=True, eq=False, repr=False)
class Curves(CurveSet):
    """A curve for each group, with its uncertainty. Type it into a cell to see it.

    >>> import valuekm as vk
    >>> curves = vk.kaplan_meier(time=[2, 4, 8, 10], event=[1, 1, 1, 1])
    >>> curves.at([3, 9]).estimate.tolist()
    [0.75, 0.25]
    >>> curves.quantile(0.5).estimate.item(), curves.area(4).estimate.item()
    (6.0, 3.5)
    """

    @cached_property
    def all_lines(self) -> Audit:
        ending = self.too_short(self.longest_horizon, notable=False)
        return self.lines + curve_notes.fit_lines(self) + ending

    def compare(
        self, control: Any = None, horizon: float | None = None, *, desirable: bool = False
    ) -> Comparison["Curves"]:
        """Each group's difference from the control, in area up to the horizon and at it.

        By default the horizon is the `landmark`, and the control a group named like "Placebo" or
        "Control". Failing that it is the first group of Kaplan-Meier, and the largest of a value
        curve that is not thin at the horizon. Choose both before looking at the curves, where a
        decision rests on the result. With `desirable`, the event is a wanted one, such
        as recovery, and so sooner is "better".
        """
        if len(self.curves) < 2:
            raise DataError(
                f"There is one group, and nothing to compare it with. Fit with {keyword('by')}."
            )
        if desirable and not (self.kind.of_events or self.kind.recurrent):
            raise DataError(f"{keyword('desirable')} is for events. More value is always better.")
        asked = [] if control is None else [self.groups[find_label("group", control, self.groups)]]
        tested = {g: c for g, c in self.curves.items() if g in asked or g in self.testable}
        if len(tested) < 2:
            blank = next(group for group in self.groups if group not in tested)
            raise DataError(
                "Those without a label are not tested, which leaves nothing to compare. To compare "
                f"with them all the same, give {keyword('control', blank)}."
            )
        time = (self.landmark or self.fallback_time or 1) if horizon is None else horizon
        self.check_horizon(time, math.inf)

        def rank(group: Any) -> tuple[bool, bool, bool, float]:
            curve = tested[group]
            short, thin = curve.longest_horizon < time, bool(self.doubt(curve, time))
            return short, thin, group == OTHER, -curve.size

        if asked:
            label = asked[0]
        elif (named := named_control(tested)) is not None:
            label = named
        elif self.kind.first_is_control:
            label = min(tested, key=lambda group: 2 * tested[group].size < self.need)
        else:
            label = min(tested, key=rank)
        others = max(curve.longest_horizon for g, curve in tested.items() if g != label)
        longest = min(tested[label].longest_horizon, others)
        if horizon is None:
            time = min(time, longest or 1)
        self.check_horizon(time, longest)
        smaller = desirable != self.kind.recurrent
        return Comparison(self, label, time, self.lines + self.too_short(time), desirable=smaller)

    def largest(self, keep: Any = None, least: int = 0) -> Self:
        """The 8 largest groups, `keep` among them, with the rest pooled as "(other)".

        With `least`, no group, and no period of a value curve, rests on fewer members than that.
        """
        return pooling.pooled(self.withheld(least, keep), self.label(keep))

    def withheld(self, least: int, keep: Any = None) -> Self:
        """As `largest`, with room for any number of groups."""
        return pooling.withheld(self, self.label(keep), least)

    def quoted_at(self, time: float | None) -> "Curves":
        """The same curves, with the headline and summary at this time."""
        return replace(self, quote_at=time)

    def in_unit(self, time_unit: str | None) -> "Curves":
        """The same curves, with times worded in this unit. Tables of numbers keep the data's."""
        return replace(self, measure=shown_in(self.measure, time_unit))

    def styled(self, *others: CurveSet, **options: Any) -> "Curves":
        """The same curves, whose chart has these arguments unless it is told otherwise."""
        return curve_figure.styled(self, others, options)

    @property
    def headline(self) -> str:
        """The finding, in a sentence."""
        return curve_text.headline(self)

    def chart(self, *others: "Curves", **options: Any) -> "alt.LayerChart":
        """An Altair chart of these curves and any others; `.save()` gives SVG, PNG or PDF.

        Options: `control` (drawn grey), `at_risk` (times, True or False), `time_unit`, `labels`,
        `title`, `legend_title`, `x_label`, `y_label`, `note`, `x_range`, `y_range`, `band`,
        `censor_marks`, `horizon`, `dashed`, `width` and `height`. For events there are four
        switches too: `cumulative` (1 − S), `event_counts`, `medians` and `hazard_ratio`.
        More than five groups get a panel each, unless `panels=False`.
        """
        return as_chart(self.figure(*others, **options).make_spec())

    def figure(self, *others: "Curves", **options: Any) -> Figure:
        """What `chart` draws, as a block for `show`."""
        options = {**self.style, **options}
        options.setdefault("compared", partial(self.compare, options.get("control")))
        return curve_figure.figure(self, *others or self.others, **options)

    def grid(self) -> Grid:
        """The summary in words and rounded figures, as a block for `show`."""
        return curve_text.summary_grid(self.largest())

    def blocks(self) -> list[Block]:
        headline = Text(self.headline, tone="headline")
        return curve_text.cautioned(self, [headline, self.figure(), self.grid(), *self.notes()])

    @property
    def views(self) -> dict[str, View]:
        views = {"curves": View(options=("control", "horizon", *CHART, *FIGURE))}
        return views | {"season": View("season.chart")} if self.season else views

    def check_shareable(self, options: Options) -> None:
        pooling.check_shareable(self, options)
