"""What a table itself calls its subjects, their event and their time. No figure depends on it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from valuekm.core.measures import Measure, upper_first
from valuekm.core.options import listed
from valuekm.data.reader.tables import Table
from valuekm.data.subjects.events import normalize_name, words, yes_or_no

#: An event's name, its other spellings, and what is true of those who have not had it.
_EVENTS = {
    "churn": ("churned", "have not churned"),
    "death": ("died|dead|deceased", "have not died"),
    "cancellation": ("cancel|cancell?ed|cancelation", "have not cancelled"),
    "relapse": ("relapsed", "have not relapsed"),
    "recurrence": ("recurred", "have had no recurrence"),
    "progression": ("progressed", "have not progressed"),
    "conversion": ("converted", "have not converted"),
    "default": ("defaulted", "have not defaulted"),
    "failure": ("failed", "have not failed"),
    "recovery": ("recovered", "have not recovered"),
    "attrition": ("attrited|resigned|quit", "have not left"),
}
_FILLERS = {"is", "has", "had", "did", "flag", "event", "indicator", "at", "on", "date"}
_MEMBERS = re.compile(
    "(customer|user|patient|visitor|employee)( ?(id|key|no|number))?"
    "|(subscriber|client|member|account|household) ?(id|key|no|number)"
)
_QUANTITIES = ("tenure", "age", "duration", "lifetime", "mileage", "distance")


def member(table: Table, id: Any = None, otherwise: str = "subject") -> str:
    """What a row is, such as "customer", if the table has ids of just one such kind."""
    names = table.names if id is None else [table.find(id)]
    found = (_MEMBERS.fullmatch(normalize_name(name)) for name in names)
    kinds = {match[1] or match[4] for match in found if match}
    return kinds.pop() if len(kinds) == 1 else otherwise


def measure(table: Table, options: Mapping[str, Any], unit: str = "") -> Measure:
    """The share without the event, in the words of the columns and values that `options` name."""
    event = options.get("event_name") or _event(table, options)
    state = _EVENTS[event][1] if event in _EVENTS else f"are free of {event}"
    members = member(table, options.get("id"), "customer" if event == "churn" else "subject")
    time = options.get("time") and table.find(options["time"])
    steps = f"{upper_first(unit)}s" if unit else "Time"
    clock, moment = steps, "time"
    if options.get("time") is None:
        clock = f"{steps} since {options['start']}"
    elif str(time).lower() in _QUANTITIES:
        name = str(time).lower()
        clock = name.capitalize() + (f" ({unit}s)" if unit else "")
        moment = f"{'an' if name[0] in 'aeiou' else 'a'} {name} of"
    elif str(time).lower() not in ("time", steps.lower()):
        clock = f"{steps} ({time})"
        moment = time if isinstance(time, str) and len(time) > 1 else moment
    named = Measure(
        "Kaplan-Meier",
        "",
        clock,
        unit,
        members=f"{members}s",
        event=event or "the event",
        state=state if event else "have not had the event",
        moment=moment,
    )
    return replace(named, quantity=f"Share {named.spared}")


def _event(table: Table, options: Mapping[str, Any]) -> str:
    """By its values, or by its column if that says yes. Among several kinds, any word will do."""
    values = listed(options.get("event_value"))
    if all(yes_or_no(values)):
        column = options.get("end") if options.get("event") is None else options["event"]
        return "" if column is None else _known(table.find(column))
    if None not in yes_or_no(values):
        return ""
    competes = any(value != "" for value in listed(options.get("competing")))
    worded = [v if competes and isinstance(v, str) and v[:1].isalpha() else "" for v in values]
    names = [_known(value) or word for value, word in zip(values, worded, strict=True)]
    return " or ".join(dict.fromkeys(names)) if all(names) else ""


def _known(name: object) -> str:
    text = " ".join(word for word in words(name) if word not in _FILLERS)
    spelled = (
        event for event, (also, _) in _EVENTS.items() if re.fullmatch(f"{event}|{also}", text)
    )
    return next(spelled, "")
