"""What a curve measures, in the words that tables, charts and sentences use."""

import math
import re
from dataclasses import dataclass

_SEVERAL = re.compile(r"(\d+)-(\w+) period")


@dataclass(frozen=True)
class Measure:
    """The meaning of a curve's two axes."""

    #: The method, such as "Value Kaplan-Meier".
    name: str
    #: The vertical axis, such as "Share of own starting value".
    quantity: str
    #: The horizontal axis, such as "Months since first purchase".
    clock: str
    #: One step of time in the singular, such as "month"; empty if the data do not say.
    unit: str = ""
    #: Whether estimates are shares, shown as percentages, and not money.
    share: bool = True
    #: Whether the curve is a step function of time, and not one point per period.
    steps: bool = True
    #: What is counted, in the plural.
    members: str = "subjects"
    #: Another unit in which to show times, and how many steps make one.
    shown_unit: str = ""
    scale: float = 1.0
    #: The sign or code of its money, if that is known.
    currency: str = ""
    #: What happens to subjects, as it stands in a sentence.
    event: str = "the event"
    #: What is true of the share that the curve gives, such as "have not churned", if that is plain.
    state: str = ""
    #: What stands before a time that has no unit, such as "a tenure of".
    moment: str = "time"

    def show(self, value: float, *, signed: bool = False) -> str:
        """A point on the curve, or a difference of two, as text."""
        return percent(value, signed=signed) if self.share else self.money(value, signed=signed)

    def money(self, value: float, *, signed: bool = False, like: float = 0.0) -> str:
        """An amount with its currency: a sign before it, or a code after it.

        >>> Measure("", "", "", currency="$").money(418.4)
        '$418.40'
        """
        text = number(value, signed=signed, like=like, cents=bool(self.currency))
        if not self.currency or not math.isfinite(value):
            return text
        if self.currency.isalpha():
            return f"{text} {self.currency}"
        digits = text.lstrip("+-")
        return text.removesuffix(digits) + self.currency + digits

    def in_money(self, label: str) -> str:
        """The label of an axis of amounts."""
        return f"{label} ({self.currency})" if self.currency else label

    def span(self, time: float) -> str:
        """A length of time as text, such as "6 months". Without a unit, it is "time 6".

        >>> Measure("", "", "", "14-day period").span(2)
        '28 days'
        """
        unit = self.shown_unit or self.unit
        if several := _SEVERAL.fullmatch(unit):
            unit, time = several[2], time * int(several[1])
        length = self.length(time)
        if not unit:
            return f"{self.moment} {length}"
        return f"{length} {unit}{'' if length == '1' else 's'}"

    def rough_span(self, time: float) -> str:
        """The same for a length that was estimated, and not chosen."""
        time = time if self.shown_unit else rough(time)
        return self.span(time) if self.unit else self.length(time)

    def after(self, time: float) -> str:
        """When a figure holds: "after 6 months", or "at a tenure of 6"."""
        return f"{'after' if self.unit else 'at'} {self.span(time)}"

    def within(self, time: float) -> str:
        """What a mean covers: "in the first 6 months", or "up to a tenure of 6"."""
        return f"in {self.first(time)}" if self.unit else f"up to {self.span(time)}"

    def first(self, time: float) -> str:
        """Such as "the first 6 months", or "the first month"."""
        return f"the first {self.span(time).removeprefix('1 ')}"

    @property
    def units(self) -> str:
        """What times are shown in, in the plural; empty if the data do not say."""
        return self.unit and _SEVERAL.sub(r"periods of \1 \2", self.shown_unit or self.unit) + "s"

    @property
    def spared(self) -> str:
        """What stands after "share" or "time" for those who have not had the event."""
        return "alive" if self.event == "death" else f"without {self.event}"

    def length(self, time: float) -> str:
        """The same without its unit. One that has been converted is rounded."""
        if self.shown_unit:
            time /= self.scale
            time = round(time, 2) if time >= 0.1 else float(f"{time:.2g}")
        return f"{time:,.6g}" if abs(time) < 1e6 else f"{time:,.0f}"


def upper_first(text: str) -> str:
    """With a capital first letter. Unlike `str.capitalize`, it leaves the user's own capitals.

    >>> upper_first("net MRR")
    'Net MRR'
    """
    return text[:1].upper() + text[1:]


def rate_name(column: object) -> str:
    """The share who say yes in a column.

    >>> rate_name("conversion"), rate_name("churned")
    ('the conversion rate', 'the share who churned')
    """
    if re.fullmatch("[a-z]+[^e]ed|bought|paid|left", str(column), re.IGNORECASE):
        return f"the share who {str(column).lower()}"
    return f"the {column} rate"


def rough(time: float) -> float:
    """A time to two decimals, or to three digits if that is more.

    >>> rough(9.73826), rough(1826.5), rough(0.012345)
    (9.74, 1826.5, 0.0123)
    """
    return round(time, 2) if time >= 1 else float(f"{time:.3g}")


def number(value: float, *, signed: bool = False, like: float = 0.0, cents: bool = False) -> str:
    """A figure to read: three or four digits that matter, and never an exponent.

    It takes the decimals of a larger figure that it is `like`, unless it would then read as 0.
    With `cents`, it never has just one decimal.

    >>> number(1335.66), number(12.345), number(0.012345, signed=True), number(float("nan"))
    ('1,336', '12.35', '+0.0123', 'n/a')
    >>> number(0.4871, like=-3.23), number(0.001, like=-3.23)
    ('0.49', '0.00100')
    """
    if not math.isfinite(value):
        return "n/a"
    decimals = _decimals(max(abs(value), abs(like)))
    if value and not round(value, decimals):
        decimals = _decimals(abs(value))
    decimals += cents and decimals == 1
    return f"{value:{'+' if signed else ''}z,.{decimals}f}"


def _decimals(size: float) -> int:
    if size >= 1 or size < 1e-9:
        return 0 if size >= 1000 else 1 if size >= 100 else 2
    return 2 - math.floor(math.log10(size))


def ratios(*values: float) -> list[str]:
    """A ratio and its limits as text, with the decimals that show how far from 1 they lie.

    >>> ratios(0.5881, 0.4237, 0.8165), ratios(1.00213, 1.00152, 1.00274)
    (['0.59', '0.42', '0.82'], ['1.0021', '1.0015', '1.0027'])
    """
    furthest = max((abs(x - 1) for x in values if math.isfinite(x)), default=0.0)
    decimals = min(max(1 - math.floor(math.log10(furthest or 1)), 2), 8)
    return [f"{x:.{decimals}f}" if 0.095 <= x < 100 else number(x) for x in values]


def percent(value: float, *, signed: bool = False, decimals: int = 1) -> str:
    """A share as text. One that reads as 0 has no sign, which might be the wrong one.

    >>> percent(0.3404), percent(-0.021, signed=True), percent(-0.0001, signed=True)
    ('34.0%', '-2.1%', '0.0%')
    """
    sign = "+" if signed and round(100 * value, decimals) else ""
    return f"{value:{sign}z,.{decimals}%}" if math.isfinite(value) else "n/a"


def points(difference: float) -> str:
    """A difference between shares.

    >>> points(0.021), points(-0.0001)
    ('+2.1 points', '0.0 points')
    """
    return percent(difference, signed=True).replace("%", " points")


def p_text(p_value: float) -> str:
    """A p-value as it stands in a sentence.

    >>> p_text(0.0312), p_text(1e-9)
    ('p = 0.031', 'p < 0.001')
    """
    if math.isnan(p_value):
        return "no p-value"
    return f"p {'' if p_value < 0.001 else '= '}{p_figure(p_value)}"


def p_figure(p_value: float) -> str:
    """A p-value as it stands in a table."""
    if math.isnan(p_value):
        return "n/a"
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def interval_name(level: float) -> str:
    """What an interval at this level is called.

    >>> interval_name(0.95)
    '95% interval'
    """
    return f"{100 * level:.4g}% interval"
