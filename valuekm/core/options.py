"""The one table of help for options, and how their values are read from text.

Which options an analysis takes, with their defaults and choices, is in its function's signature.
Nothing heavy may be imported here: `valuekm --help` loads this module.
"""

import csv
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from types import MappingProxyType
from typing import Any, Literal

from valuekm.core.errors import DataError, unknown
from valuekm.core.keywords import flag, in_flags, keyword

#: The guardrails that a log offers without a column of their own.
OF_ORDERS, OF_SUBSCRIPTIONS = ("value", "buyers", "orders", "refunds"), ("value", "subscribers")
#: The `per` under which each amount pays for its own start to end.
SERVICE_PERIOD = "service_period"

Location = str | PathLike[str]

_TRUTH = MappingProxyType({"true": True, "yes": True, "false": False, "no": False})


def number(text: str) -> float:
    """a number"""
    value = float(text)
    if not math.isfinite(value):
        raise ValueError(text)
    return int(value) if value.is_integer() else value


def whole(text: str) -> int:
    """a whole number"""
    return int(text.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text) else text)


def truth(text: str) -> bool:
    """true or false"""
    return _TRUTH[text.lower()]


def _horizon(text: str) -> float | str:
    """a number in the data's unit, or of periods: five years are 1826 days, or 60 months"""
    return text if text in ("median", "q3") else number(text)


def _share(text: str) -> tuple[str, float]:
    """each arm with its share, such as A=0.9,B=0.1"""
    arm, share = text.rsplit("=", 1)
    return arm, _fraction(share)


def _renaming(text: str) -> tuple[str, str]:
    """each group with its new name, such as 0=Placebo,1=Tamoxifen"""
    group, name = text.split("=", 1)
    return group, name


def _level(text: str) -> tuple[str, str]:
    """each feature with one of its levels, such as stage=I,plan=Basic"""
    return _renaming(text)


def _direction(text: str) -> tuple[str, str | None]:
    """each metric with the direction that is better, such as unsubscribed=lower,orders=higher"""
    metric, equals, better = text.rpartition("=")
    return (metric, better or None) if equals else (text, None)


def _fraction(text: str) -> float:
    """a share, such as 0.05 or 5%"""
    return number(text[:-1]) / 100 if text.endswith("%") else number(text)


def _cost(text: str) -> float | tuple[str, float]:
    """a number, or each arm with its cost, such as A=1,B=2"""
    arm, equals, amount = text.rpartition("=")
    return (arm, number(amount)) if equals else number(text)


def _costs(items: list[Any]) -> Any:
    if all(isinstance(item, tuple) for item in items):
        return _by_arm(items)
    (amount,) = items
    return amount


def _by_arm(items: list[Any]) -> dict[str, Any]:
    amounts = dict(items)
    if len(amounts) < len(items):
        raise ValueError(items)
    return amounts


def _items(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True))


def _text(text: str) -> str:
    """each column with its values, such as Status=Paid,Refunded"""
    return text


def _by_column(items: list[str]) -> dict[str, list[str]]:
    rows: dict[str, list[str]] = {}
    column = ""
    for item in items:
        name, equals, value = item.partition("=")
        column = name if equals else column
        if not column:
            raise ValueError(item)
        rows.setdefault(column, []).append(value if equals else item)
    return rows


def _switch_or(read: Callable[[str], Any]) -> Callable[[str], Any]:
    def either(text: str) -> Any:
        return _TRUTH[text.lower()] if text.lower() in _TRUTH else read(text)

    either.__doc__ = read.__doc__
    return either


def _times(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 and isinstance(items[0], bool) else items


def _one_or_more(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


@dataclass(frozen=True)
class Option:
    """What an option means, and how its value is read from text."""

    help: str
    #: Reads one item. Its docstring says what it expects, for the error message.
    read: Callable[[str], Any] = str
    #: For an option that takes several items: puts them together.
    gather: Callable[[list[Any]], Any] | None = None
    #: A column of the data, a file, or a file that is named after the report unless it is given.
    kind: Literal["plain", "column", "file", "companion"] = "plain"
    #: These two are filled in from a signature.
    default: Any = None
    choices: tuple[str, ...] = ()

    def parse(self, name: str, written: str | list[str] | dict[str, str]) -> Any:
        """The value of what was typed: text, or a parameter file's list or mapping of text."""
        try:
            if self.gather is None:
                if not isinstance(written, str):
                    raise DataError(f"{keyword(name)} takes one value, and was given several.")
                return self.read(written)
            items = written
            if isinstance(items, str):
                items = _items(items)
            if isinstance(items, dict) and self.gather is _by_column:
                return {k: _items(v) if isinstance(v, str) else v for k, v in items.items()}
            if isinstance(items, dict) and self.gather in (_by_arm, _costs):
                items = [f"{key}={value}" for key, value in items.items()]
            if not isinstance(items, list) or not all(isinstance(i, str) for i in items):
                raise DataError(f"{keyword(name)} takes a plain list, such as a,b or [a, b].")
            return self.gather([self.read(item) for item in items])
        except DataError:
            raise
        except (ValueError, KeyError, csv.Error):
            problem = f'{keyword(name)} is "{written}".'
            raise DataError(f"{problem} Give {self.read.__doc__}.") from None


class Typed(str):
    """An option as it was typed, and not yet read."""


_column = partial(Option, kind="column")
_columns = partial(_column, gather=_one_or_more)
_companion = partial(Option, read=_switch_or(str), kind="companion")

DELIVERY = {
    "output": Option("The HTML file to write; with each, a folder.", kind="file"),
    "params": Option("A YAML file of options. Flags override it.", kind="file"),
    "each": _column("Write a report for each value of this column, and an index."),
    "notebook": _companion("Keep the executed notebook, beside the report or in this file."),
    "json": _companion(
        "Write the finding, decision and figures, beside the report or in this file."
    ),
    "figure": _companion("Save the first chart, beside the report or in this SVG, PNG or PDF."),
    "timeout": Option("Give up on a report after this many seconds.", number),
}
DURATION = {
    "time": _column("Column of times to the event or to last follow-up."),
    "event": _column("Column saying whether the event happened."),
    "event_value": Option("The values of that column that are events.", gather=_one_or_more),
    "competing": Option(
        'Its values that rule the event out, such as a death; "" if the rest are all censoring.',
        gather=list,
    ),
    "unit": Option("What the times count, such as day or month."),
    "entry": _column("Column of times at which subjects came under observation."),
    "weights": _column("Column of how many subjects each row stands for."),
    "strata": _columns("Columns within which subjects are compared."),
    "id": _column("Column of subject ids. Only a Cox model takes several rows for one."),
    "cluster": _column("Column whose rows are not independent, for robust intervals."),
    "reference": Option(
        "The level that a feature's others are compared with, such as stage=I.", _level, _by_arm
    ),
    "interval": Option("The scale of Kaplan-Meier limits."),
    "names": Option("New names for groups, such as 0=Placebo,1=Tamoxifen.", _renaming, _by_arm),
    "event_name": Option("What to call the event, such as relapse."),
}
LOG = {
    "customer": _column("Column of customer ids."),
    "date": _column("Column of order dates. Subscriptions have a start and an end."),
    "value": _column(
        "Column of amounts; in a log refunds are negative, and without it each row counts 1. "
        "A subject's can be yes or no, or in an experiment a ratio, such as revenue/orders."
    ),
    "per": Option(
        "What a subscription's amount is for: month, year and so on; the column that says; or "
        "service_period, for its own start to end. By default a month."
    ),
    "trial_end": _column('Column of days before which there is no revenue; "" if there is none.'),
    "grace_period": Option('A gap of up to this long, such as "14 days", is not churn.'),
    "subscription_id": _columns(
        'Column that versions of one subscription share; "" if all rows add up.'
    ),
    "ends": Option("Whether a subscription still runs on its end date. By default the data tell."),
    "closed": Option(
        "A day in each long stretch for which the shop was shut, or true for all of them.",
        _switch_or(str),
        _times,
    ),
    "currency": Option("The sign or code of the money, for labels. By default, what the log says."),
    "keep": _columns("Further columns to carry as customer attributes."),
    "roster": Option("A table with a row per customer in the study.", kind="file"),
    "new_since": Option('Leave out customers first seen before this date, such as "-24 months".'),
    "origin": Option(
        'When clocks start: a date, "12 months before as_of", or a column of the roster.'
    ),
    "until": Option("The roster's column of each one's last day of follow-up."),
    "baseline": Option("How many periods before the origin are the baseline.", whole),
    "align": Option("Whose periods to count."),
}
CLOCK = {
    "start": _column("Column of start dates, for subjects or subscriptions."),
    "end": _column("Column of end dates; empty while it goes on."),
    "as_of": Option(
        'The last day that the data fully cover. A log takes "last month end in the log" too.'
    ),
    "period": Option('day, week, month, quarter, year, or a count such as "28 days".'),
}
_CURVES = {
    "by": _columns('Columns to group by, separated by commas. A log also has "cohort".'),
    "curve": Option(
        "Which value curve to fit. A report draws revenue_retention for segments unless told."
    ),
    "method": Option(
        "How a value curve steps between periods. By default seasonal for orders, else regression."
    ),
    "gross": Option("Gross revenue retention: cap each customer at their baseline.", truth),
    "after": Option("The inactivity rule: silent periods that count as lost.", whole),
    "level": Option("The confidence level.", _fraction),
}
_COMPARISONS = {
    "arm": _column("Column of randomised arms."),
    "control": Option("The group or arm that the others are compared with."),
    "horizon": Option(
        "How far to look: in the unit of the data's times, or in periods. "
        'Uplift takes "median" and "q3" too.',
        _horizon,
    ),
    "split": Option(
        "The planned share of each arm, such as A=0.9,B=0.1; else equal.", _share, _by_arm
    ),
    "cost": Option(
        "The cost of treating one, in the outcome's unit; or each arm's, such as A=1,B=2.",
        _cost,
        _costs,
    ),
    "adjust": _column("Columns known before treatment, to adjust for.", gather=list),
    "better": Option("Which way is good. By default higher, unless the name is that of a loss."),
    "guardrails": Option(
        "Metrics that must not be harmed, such as unsubscribed=lower. An order log has buyers, "
        "orders and refunds.",
        _direction,
        _by_arm,
    ),
    "tolerance": Option("A guardrail is clear if a harm of this share is ruled out.", _fraction),
    "subgroups": _column(
        "Columns known beforehand, to give the effect in each one's levels.", gather=list
    ),
    "final": Option("Declare this the only look at the experiment.", truth),
    "desirable": Option("The event is wanted, like a conversion.", truth),
}
_PLAN = {
    "effect": Option("The change to detect, as a share of today's figure, such as 5%.", _fraction),
    "customers": Option("How many there are in all arms together.", whole),
    "arms": Option("How many arms, the control included. By default 2.", whole),
    "power": Option("The chance of detecting the effect.", _fraction),
    "traffic": Option("How many can be enrolled in a day. By default, what a log shows.", number),
}
_REVIEW = {
    "cac": Option(
        "The cost of gaining a customer, or one for each group, such as A=40,B=60.", _cost, _costs
    ),
    "margin": Option("The share of value that repays that cost.", _fraction),
    "renewal_rate": Option(
        "The share expected to renew a contract whose term has never yet ended.", _fraction
    ),
    "includes_cancelled": Option(
        "No cancelled subscription is missing from the export, although none has ended.", truth
    ),
    "validate": Option(
        "Refuse a forecast that failed its backtests or did not converge; false shows it anyway.",
        truth,
    ),
    "window": Option(
        "Net and gross retention look back this many periods. By default a year.", whole
    ),
    "lag": Option("Compare each period with the one this many before, such as 12 months.", whole),
}
_UPLIFT = {
    "features": _column(
        "Columns that describe a subject at the start, before any treatment.", gather=list
    ),
    "treated": Option("The treated arm, or several. By default, all.", gather=_one_or_more),
    "outcome": Option("Survival at the horizon, or mean time up to it."),
    "model": Option("The learner."),
    "k": Option("How many neighbours knn uses.", whole),
    "estimator": Option("What two-model fits in each arm."),
    "censoring": Option("Correct for censoring, or not."),
    "folds": Option("How many folds give out-of-fold scores.", whole),
    "seed": Option("The seed of the folds and the models.", whole),
}
CHART = {
    "title": Option("The title."),
    "x_label": Option("The label of a chart's time axis."),
    "y_label": Option("The label of its other axis, such as Overall survival."),
    "time_unit": Option("The unit in which times are shown, such as year."),
    "at_risk": Option(
        "The times of the numbers at risk, or false for none.", _switch_or(number), _times
    ),
    "panels": Option("Draw each group in a panel of its own. By default, for over 5.", truth),
}
FIGURE = {
    "cumulative": Option("Draw the share who have had the event, 1 − S.", truth),
    "event_counts": Option("Add the events so far, under the numbers at risk.", truth),
    "medians": Option("Mark each curve's median with a line.", truth),
    "hazard_ratio": Option("Write the hazard ratio and its p-value on the plot.", truth),
    "x_range": Option("The time axis, in the unit shown, such as 0,5.", number, list),
    "y_range": Option("The other axis, such as 0.5,1.", number, list),
}
_NOTE = {"note": Option("A line under a report's title, such as the source of the data.")}
FILE = {
    "rows": Option(
        "Keep only these rows, such as Status=Paid,Refunded,Currency=usd.", _text, _by_column
    ),
    "query": Option("One SELECT statement, for a database. A file or table is data in it."),
    "sheet": Option("The Excel sheet: its name, or its number from 1."),
    "encoding": Option("The text encoding, such as cp1250."),
    "decimal": Option("The decimal mark."),
    "date_format": Option("How dates are written, such as %d/%m/%Y, or excel or unix."),
    "labels": Option("What to do with labels that differ only in case or spaces."),
    "id_case": Option("What to do with ids that differ only in case."),
}

#: The groups, in the order of the help.
GROUPS = {
    "Running a report": DELIVERY,
    "A row per subject": DURATION,
    "An order log or subscriptions": LOG,
    "Dates and periods": CLOCK,
    "Curves": _CURVES,
    "Comparisons and experiments": _COMPARISONS,
    "Planning a test": _PLAN,
    "The bridge and the forecast": _REVIEW,
    "Uplift": _UPLIFT,
    "Words and figures": CHART | FIGURE | _NOTE,
    "Reading the data": FILE,
}
#: Registering an analysis adds those of its keywords that are not here.
OPTIONS = {name: option for group in GROUPS.values() for name, option in group.items()}
#: The options that build a panel.
PANEL = (*LOG, *CLOCK)


class Options(dict[str, Any]):
    """The options that have a value. As an attribute, any other is None."""

    def __init__(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        super().__init__((k, v) for k, v in {**(values or {}), **more}.items() if v is not None)

    def __getattr__(self, name: str) -> Any:
        if name not in OPTIONS:
            raise AttributeError(name)
        return self.get(name)

    def given(self, names: Iterable[str]) -> "Options":
        """Those of the named options that have a value."""
        return Options({name: self.get(name) for name in names})

    def without(self, names: Iterable[str]) -> "Options":
        return Options({**self, **dict.fromkeys(names)})


def is_url(data: object) -> bool:
    """Whether text is a URL, a mistyped one or a connection string. Any may hold a password."""
    pattern = r"(?i)\w\w://|\w\w:/[^/]*:.*@|\b(password|pwd)\s*="
    return isinstance(data, str | PathLike) and bool(re.search(pattern, str(data)))


def is_connection(data: object) -> bool:
    return callable(getattr(type(data), "cursor", None))


def listed(given: object) -> list[Any]:
    """None, one name or several, as a list.

    >>> listed(None), listed("arm"), listed(7), listed(range(2))
    ([], ['arm'], [7], [0, 1])
    """
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def require(options: Options, names: Iterable[str]) -> None:
    """Refuse options that lack any of the names, and name all that they lack."""
    if missing := [name for name in names if name not in options]:
        lines = (f"{keyword(name)} is missing. {OPTIONS[name].help}".strip() for name in missing)
        raise DataError("\n".join(lines), dict.fromkeys(missing, ()))


def check_names(
    names: Iterable[str], accepted: Sequence[str], taker: str, fix: str = "Leave it out."
) -> None:
    """Refuse a misspelt option, or one that would have no effect."""
    spelt = flag if in_flags() else str
    for name in names:
        if name in accepted:
            continue
        if name in OPTIONS:
            raise DataError(f"{keyword(name)} does not apply to {taker}. {fix}")
        raise unknown("option", spelt(name), map(spelt, accepted))
