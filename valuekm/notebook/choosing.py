"""What a row can be, what can be asked of it, and which options each pair takes."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from valuekm.core.options import DURATION, FILE, LOG, PANEL, Options, listed
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.declared import ANALYSES
from valuekm.frontend.sources import LOGS

#: The controls' values by name. Beside options it holds `shape`, `question`, `chart`,
#: `only_new`, the filter (the column `where` and its values `among`), and `earlier`, which is how
#: other columns were compared. A name that is absent has not been answered.
Choices = Mapping[str, Any]

PERIODS = ("day", "week", "month", "quarter", "year")
_NOT_FOR_MONEY = (*DURATION, "outcome", "desirable")
_BILLING = ("per", "ends", "trial_end", "grace_period", "subscription_id")


class RowKind(NamedTuple):
    label: str
    #: The options that say which column is which.
    columns: tuple[str, ...]
    #: The options that analyses take only for other shapes.
    foreign: tuple[str, ...]


SHAPES = MappingProxyType(
    {
        "times": RowKind("A subject, with a time", ("time", "event"), PANEL),
        "dates": RowKind(
            "A subject, with dates", ("start", "end", "event"), ("time", "unit", *LOG)
        ),
        "values": RowKind(
            "A subject, with an outcome",
            ("value",),
            tuple(
                name
                for name in (*PANEL, *_NOT_FOR_MONEY, "horizon", "censoring")
                if name not in ("value", "id", "currency")
            ),
        ),
        "orders": RowKind(
            "An order",
            ("customer", "date", "value"),
            (*_BILLING, "start", "end", *_NOT_FOR_MONEY),
        ),
        "subscriptions": RowKind(
            "A subscription", ("customer", "start", "end", "value"), ("date", *_NOT_FOR_MONEY)
        ),
        "panel": RowKind("A panel", (), (*PANEL, *FILE, *_NOT_FOR_MONEY)),
    }
)


def analyses_for(shape: str) -> list[Analysis]:
    """The analyses that can be asked of a shape."""
    shapes = LOGS if shape == "panel" else (shape,)
    return [each for each in ANALYSES.values() if not set(shapes).isdisjoint(each.takes)]


def analysis_of(choices: Choices) -> Analysis:
    """The analysis that answers the chosen question."""
    return ANALYSES[choices["question"]]


def has_arms(choices: Choices) -> bool:
    """Whether the control is an arm, and not one of the groups."""
    return "question" in choices and "arm" in analysis_of(choices).options


def applicable(choices: Choices) -> list[str]:
    """The options that have an effect now. Others keep their values, and are not passed on."""
    analysis = analysis_of(choices)
    idle = {*analysis.idle(Options(choices)), *SHAPES[choices["shape"]].foreign}
    if choices.get("origin") is None:
        idle.add("baseline")
    return [name for name in analysis.options if name not in idle]


def required(choices: Choices) -> list[str]:
    """The options that the chosen analysis must have, for the chosen shape."""
    return analysis_of(choices).required(timed=choices["shape"] != "values")


def unanswered(choices: Choices) -> list[str]:
    """What must be chosen before anything is fitted. For a few, "none" is an answer."""
    shape, analysis = choices["shape"], analysis_of(choices)
    needed = list(SHAPES[shape].columns)
    if shape == "subscriptions":
        needed.append("as_of")
    if shape in LOGS and analysis.from_origin:
        if "roster" not in choices and None in map(choices.get, ("origin", "arm")):
            needed.append("roster")
        else:
            needed.append("origin")
    # The roster holds the answers to the rest, so they wait for it.
    needed += [] if "roster" in needed else required(choices)
    return [
        name
        for name in dict.fromkeys(needed)
        if name not in choices or (choices[name] is None and not may_be_none(name, shape))
    ]


def may_be_none(column: str, shape: str) -> bool:
    """Whether the analysis can do without one of a shape's columns."""
    return (column == "value" and shape in LOGS) or (column, shape) == ("event", "dates")


_COMPARISON = ("control", "treated", "horizon")
#: A change to the first makes the others meaningless.
_DEPENDENTS = MappingProxyType(
    {
        "shape": ("question", "where", "among", "period", "chart", "earlier", *_COMPARISON),
        "question": ("chart",),
        "event": ("event_value", "competing"),
        "event_value": ("competing",),
        "by": ("names",),
        "time": ("horizon", "unit", "earlier"),
        "period": ("horizon", "earlier"),
        "roster": ("origin", "until"),
        "where": ("among",),
        "control": ("treated",),
    }
)


def changed(given: Choices, name: str, value: Any) -> dict[str, Any]:
    """What the user has chosen, after one more change."""
    now = _without({**given, name: value}, *_DEPENDENTS.get(name, ()))
    if name == "control" and value is None:
        return _without(now, *_COMPARISON)
    if name in ("question", "arm") and has_arms(now) and listed(now.get("by")) == [now.get("arm")]:
        del now["by"]  # the arms are no segments of themselves
    before, after = _compared(given), _compared(now)
    if name == "shape" or before == after:
        return now
    # A control belongs to its column, and returns with it.
    earlier = {**given.get("earlier", {}), before: Options(given).given(_COMPARISON)}
    timed = has_arms(now) or (name == "question" and after)
    horizon = Options(now).given(["horizon"]) if timed else {}
    restored = earlier.get(after, {}) if after else {}
    return {**_without(now, *_COMPARISON), **restored, **horizon, "earlier": earlier}


def _compared(choices: Choices) -> tuple[Any, ...]:
    """The columns of which the control is a value."""
    return tuple(listed(choices.get("arm" if has_arms(choices) else "by")))


def _without(choices: Choices, *names: str) -> dict[str, Any]:
    return {name: value for name, value in choices.items() if name not in names}
