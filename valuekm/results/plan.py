"""`Plan`: how large a test must be, and how long it takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from valuekm.charts.chart import as_chart
from valuekm.charts.power import power_spec
from valuekm.core.audit import Audit
from valuekm.core.keywords import keyword
from valuekm.core.measures import percent
from valuekm.results.display import Block, Figure, Text
from valuekm.results.metrics import Metric
from valuekm.results.result import Result, View

if TYPE_CHECKING:
    import altair as alt


class Traffic(NamedTuple):
    """How quickly a test fills."""

    #: How many could be assigned today, and how many more come in a day; None if that is not known.
    at_hand: int = 0
    daily: float | None = None
    #: The days for which the last one in must be followed.
    follow_up: int = 0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(Result):
    """A test's size, effect and power, one of which was `sought` from the other two."""

    lines: Audit
    metric: Metric
    member: str
    #: The metric in the history.
    usual: float
    sought: str
    #: As a share of that.
    effect: float
    #: Of each arm, the control first.
    sizes: tuple[int, ...]
    power: float
    level: float
    #: The power at several sizes in all.
    curve: Mapping[int, float]
    #: How often a replayed test of this size, with no effect, called an arm better or worse.
    false_verdicts: float
    #: The share of the variance that adjustment takes out.
    variance_removed: float
    traffic: Traffic

    @property
    def customers(self) -> int:
        """How many are needed, in all arms together."""
        return sum(self.sizes)

    @property
    def days(self) -> float:
        """From the first assignment to the readout: NaN without traffic, infinite if that is 0."""
        at_hand, daily, follow_up = self.traffic
        if (lacking := self.customers - at_hand) <= 0:
            return follow_up
        if not daily:
            return math.nan if daily is None else math.inf
        return math.ceil(lacking / daily) + follow_up

    def to_frame(self) -> pd.DataFrame:
        """The `power` for the effect with several numbers of `customers`."""
        return pd.DataFrame({"customers": list(self.curve), "power": list(self.curve.values())})

    @property
    def headline(self) -> str:
        """The answer, in a sentence."""
        size, power = f"{self.customers:,} {self.member}s", f"{self.power:.0%}"
        change = f"{self._change} in {self.metric.quantity}"
        if self.sought == "customers":
            return f"You need {size} to detect {change}, with {power} power."
        if self.sought == "effect":
            return f"With {size}, the smallest change that has {power} power is {change}."
        return f"With {size}, the power to detect {change} is {power}."

    @property
    def findings(self) -> list[str]:
        """What that means in each arm, how long it takes, and whether the test can be trusted."""
        level, sizes = self.metric.level, self.sizes
        arms = f"{sizes[0]:,} in each of {len(sizes)} arms"
        if len(set(sizes)) > 1:
            arms = (
                f"{sizes[0]:,} in the control, and {', '.join(f'{n:,}' for n in sizes[1:])} treated"
            )
        saving = ""
        if self.variance_removed >= 0.01:
            saving = f" Adjustment removes {self.variance_removed:.0%} of the variance."
        return [
            f"That is a change from {level(self.usual)} to {level(self.usual * (1 + self.effect))}"
            f", with {arms}.{saving}",
            self._duration(),
            f"A/A tests of this size, drawn from the same history, gave a false verdict "
            f"{percent(self.false_verdicts)} of the time. The aim is {percent(1 - self.level)}.",
        ]

    def chart(self) -> "alt.LayerChart":
        """An Altair chart of power against size."""
        return as_chart(self.figure().make_spec())

    def figure(self) -> Figure:
        """What `chart` draws, as a block for `show`."""
        title = f"Power to detect {self._change} in {self.metric.quantity}"
        x_title = f"{self.member.capitalize()}s in all arms"
        point = (self.customers, self.power)
        return Figure(lambda: power_spec(self.to_frame(), point, title=title, x_title=x_title))

    def blocks(self) -> list[Block]:
        headline = Text(self.headline, tone="headline")
        return [headline, *map(Text, self.findings), self.figure(), *self.notes()]

    @property
    def views(self) -> dict[str, View]:
        return {"power": View()}

    @property
    def _change(self) -> str:
        size = f"{float(f'{abs(100 * self.effect):.3g}'):,g}%"
        return f"a {'rise' if self.effect > 0 else 'fall'} of {size}"

    def _duration(self) -> str:
        (at_hand, daily, follow_up), members = self.traffic, f"{self.member}s"
        there = f"There are {at_hand:,} {members} to assign today"
        if at_hand >= self.customers:
            return f"{there}, so the test takes {follow_up:,} days."
        if daily is None:
            ask = f"To learn how long it takes, give {keyword('traffic')}: how many come in a day."
            return f"{there}, which is too few. {ask}" if at_hand else ask
        if not daily:
            return f"{there} and no new ones have come lately, so this test cannot be filled."
        takes = f"the test takes {self.days:,.0f} days"
        if self.days > 730:
            takes += f" ({self.days / 365.25:,.1f} years)"
        if follow_up:
            takes += f", of which the last {follow_up:,} are follow-up"
        rate = f"{daily:,.0f}" if daily >= 10 else f"{daily:.2g}"
        if at_hand:
            return f"{there}, and {rate} new ones come in a day. If they are alike, {takes}."
        return f"At {rate} {members} a day, {takes}."
