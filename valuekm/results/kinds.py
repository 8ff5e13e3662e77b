"""Kinds of curve. Each has its own words, and its own rule for when a figure can be relied on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from valuekm.core.arrays import Bools, Floats
from valuekm.core.measures import Measure, number, percent, points
from valuekm.estimators.curve import Curve, Estimate
from valuekm.results import landmarks, privacy
from valuekm.results.retention_curve import RetentionCurve


class Kind:
    """A share of starting value, in each period. The other kinds say how they differ from it."""

    #: The words for a larger and a smaller area.
    more, less = "higher", "lower"
    #: Whether it counts events, and so has a median, numbers at risk, and may be `desirable`.
    of_events = False
    #: Whether one large member can skew an estimate, which a comparison must allow for.
    skewed = True
    #: Whether a group that is left out could be had by subtraction from the total.
    subtractable = True
    #: Whether the usual control is the first group, as in a trial, and not the largest.
    first_is_control = False
    #: Whether it rises with events, so that a larger area is as a rule worse.
    rising = False
    #: Whether it adds up events that can happen again. Like any, they are bad unless `desirable`.
    recurrent = False
    #: For events: what the area is called in a heading.
    area_title = "Restricted mean"
    #: The time at which findings quote annual retention in place of the curve's point, if any.
    annual_time: int | None = None

    def select_for_time(self, time: float) -> "Kind":
        """Return the kind whose figures and words a finding at `time` uses."""
        return self

    def describe_basis(self, measure: Measure, time: float) -> list[str]:
        """List ways to say which periods a quoted figure compares, if its name does not."""
        return []

    def count_members(self, curve: Curve) -> float:
        """Count the members behind a quoted figure."""
        return curve.size

    def format_label(self, measure: Measure, time: float) -> str:
        """Label the figure that is quoted at `time`, for a tile or a column."""
        return f"{measure.name} after {measure.span(time)}"

    def when(self, measure: Measure, time: float) -> str:
        """How a headline begins."""
        return measure.after(time)

    def subject(self, measure: Measure) -> str:
        """What a headline is about. Shares of value look alike, so it is the curve's name."""
        return _lower(measure.name)

    def claim(self, measure: Measure, share: str, who: str) -> str:
        """A figure as something that is true of some members, where that is plainer."""
        return measure.state and f"{share} of {who} {measure.state}"

    def worded(self, *, desirable: bool) -> "Kind":
        """The kind whose words suit an event that is wanted, or one that is not."""
        return self

    def quoted(self, curve: Curve, time: float) -> Estimate:
        """The figure that stands for a curve at some time."""
        return Estimate._make(float(column[0]) for column in curve.at(np.array([time]))[:4])

    def judged_at(self, curve: Curve, horizon: float) -> float:
        """The point whose members stand behind a horizon."""
        return min(horizon, curve.end)

    def wide(self, curve: Curve, times: Floats) -> Bools:
        """Whether the interval at each time is too wide for the figure to be relied on."""
        return landmarks.too_wide(curve, times)

    def too_wide(self, curve: Curve, horizon: float) -> bool:
        return bool(self.wide(curve, np.array([self.judged_at(curve, horizon)], float))[0])

    def area_name(self, measure: Measure, horizon: float) -> str:
        """What the area under the curve is, as it is quoted."""
        return f"average {self.subject(measure).removeprefix('the ')} over {measure.first(horizon)}"

    def area(self, measure: Measure, horizon: float, area: float) -> str:
        return percent(area / horizon)

    def difference(self, measure: Measure, horizon: float, area: float, like: float) -> str:
        """A difference in area, with the decimals of a figure that it is `like`."""
        return points(area / horizon) if np.isfinite(area) else "n/a"

    def count_heading(self, measure: Measure) -> str:
        return f"{measure.members.capitalize()} observed"


@dataclass(frozen=True)
class BaselineRetention(Kind):
    """Revenue retention under an origin: each period over a baseline."""

    #: What period 0 is, such as "the mean of the 12 months before the origin".
    baseline: str
    annual: "AnnualRetention | None" = None
    annual_time: int | None = None

    def select_for_time(self, time: float) -> Kind:
        return self.annual if self.annual and time == self.annual_time else self

    def describe_basis(self, measure: Measure, time: float) -> list[str]:
        period = f"{measure.unit} {time:g}"
        return [f"that compares {period} with {self.baseline}", f"that is {period} over baseline"]

    def format_label(self, measure: Measure, time: float) -> str:
        return f"{measure.name}, {measure.unit} {time:g} over {self.baseline}"


@dataclass(frozen=True)
class AnnualRetention(Kind):
    """Net or gross revenue retention over the year from an origin, from a `RetentionCurve`."""

    #: Such as "Net revenue retention".
    name: str
    #: Ways to say which dates it compares, if that needs saying.
    basis: tuple[str, ...]

    def when(self, measure: Measure, time: float) -> str:
        return "after 12 months"

    def subject(self, measure: Measure) -> str:
        return _lower(self.name)

    def quoted(self, curve: Curve, time: float) -> Estimate:
        assert isinstance(curve, RetentionCurve)
        rate = curve.annual.compute_rate(gross=curve.track == "gross")
        if privacy.tiny(curve.annual.customer_count) and not privacy.tiny(curve.size):
            rate = math.nan
        return Estimate(rate, 0.0, rate, rate)

    def describe_basis(self, measure: Measure, time: float) -> list[str]:
        return list(self.basis)

    def count_members(self, curve: Curve) -> float:
        assert isinstance(curve, RetentionCurve)
        return curve.annual.customer_count

    def format_label(self, measure: Measure, time: float) -> str:
        return f"{self.name} after 12 months"


class OwnShare(Kind):
    """The mean of each customer's value as a share of their own start."""

    def subject(self, measure: Measure) -> str:
        return f"the {_lower(measure.quantity).replace(' own', '')} kept"

    def claim(self, measure: Measure, share: str, who: str) -> str:
        start = measure.quantity.removeprefix("Share of ")
        return f"{who} bring on average {share} of their {start}"


@dataclass(frozen=True)
class SeasonalShare(Kind):
    """A share of orders under an origin. Each period has its season, so a year's mean is quoted."""

    #: The kind whose words it uses.
    base: Kind
    annual_time: int | None = None
    is_mean: bool = False

    def select_for_time(self, time: float) -> Kind:
        return replace(self, is_mean=True) if time == self.annual_time else self.base

    def subject(self, measure: Measure) -> str:
        return self.base.subject(measure)

    def claim(self, measure: Measure, share: str, who: str) -> str:
        return self.base.claim(measure, share, who)

    def when(self, measure: Measure, time: float) -> str:
        return f"over the {measure.span(time)} from the origin"

    def quoted(self, curve: Curve, time: float) -> Estimate:
        if not self.is_mean:
            return self.base.quoted(curve, time)
        return Estimate._make(figure / time for figure in curve.area(time))

    def describe_basis(self, measure: Measure, time: float) -> list[str]:
        return [f"that is the mean of those {measure.units}"]

    def format_label(self, measure: Measure, time: float) -> str:
        return f"{measure.name}, mean of {measure.span(time)}"


class Money(Kind):
    """Value per customer, which is quoted as it has added up."""

    def when(self, measure: Measure, time: float) -> str:
        return f"over {measure.span(time)}"

    def subject(self, measure: Measure) -> str:
        return f"the {_lower(measure.quantity)}"

    def quoted(self, curve: Curve, time: float) -> Estimate:
        return curve.area(time)

    def judged_at(self, curve: Curve, horizon: float) -> float:
        """The last period of the total. Without an origin, 6 periods are those from 0 to 5."""
        return max(min(horizon, curve.longest_horizon) - (curve.longest_horizon - curve.end), 0)

    def too_wide(self, curve: Curve, horizon: float) -> bool:
        total = curve.area(horizon)
        return bool(total.upper - total.lower > 2 * abs(total.estimate))

    def area_name(self, measure: Measure, horizon: float) -> str:
        return f"{measure.quantity.lower()} over {measure.first(horizon)}"

    def area(self, measure: Measure, horizon: float, area: float) -> str:
        return measure.money(area)

    def difference(self, measure: Measure, horizon: float, area: float, like: float) -> str:
        return measure.money(area, signed=True, like=like)


class Count(Money):
    """Recurrent events per subject. Only their total so far means much."""

    recurrent = True

    def subject(self, measure: Measure) -> str:
        return f"the mean number of {_lower(measure.quantity)}"

    def area_name(self, measure: Measure, horizon: float) -> str:
        return f"mean number of {super().area_name(measure, horizon)}"


class Survival(Kind):
    """Kaplan-Meier: the share without an event, at any time."""

    more, less = "longer", "shorter"
    of_events = first_is_control = True
    skewed = subtractable = False

    def subject(self, measure: Measure) -> str:
        return f"the {_lower(measure.quantity)}"

    def judged_at(self, curve: Curve, horizon: float) -> float:
        return horizon

    def wide(self, curve: Curve, times: Floats) -> Bools:
        return np.zeros(len(times), bool)

    def area_name(self, measure: Measure, horizon: float) -> str:
        return f"mean time {measure.spared} {measure.within(horizon)}"

    def area(self, measure: Measure, horizon: float, area: float) -> str:
        return number(area / measure.scale)

    def difference(self, measure: Measure, horizon: float, area: float, like: float) -> str:
        return number(area / measure.scale, signed=True, like=like / measure.scale)

    def count_heading(self, measure: Measure) -> str:
        return "At risk"


class Incidence(Survival):
    """Cumulative incidence: the share who have had an event that others can rule out."""

    more, less = "greater", "smaller"
    rising = True
    area_title = "Restricted mean time lost"

    def area_name(self, measure: Measure, horizon: float) -> str:
        return f"mean time lost to {measure.event} {measure.within(horizon)}"

    def worded(self, *, desirable: bool) -> Kind:
        return WantedIncidence() if desirable else self


class WantedIncidence(Incidence):
    """The time that follows a wanted event, such as recovery, is not lost."""

    more, less = "longer", "shorter"
    area_title = "Restricted mean time after the event"

    def area_name(self, measure: Measure, horizon: float) -> str:
        return f"mean time after {measure.event} {measure.within(horizon)}"


RETAINED, OWN_SHARE, MONEY, COUNT = Kind(), OwnShare(), Money(), Count()
SURVIVAL, INCIDENCE = Survival(), Incidence()


def _lower(text: str) -> str:
    return text[:1].lower() + text[1:]
