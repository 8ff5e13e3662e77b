"""The first guess of which column is which.

A column is guessed only if its name says what it is, or nothing else could be it. Where two fit
equally, neither is: the explorer asks.
"""

import re
from collections.abc import Hashable, Iterable, Sequence
from types import MappingProxyType
from typing import Any

from valuekm.data.customers.billing import INTERVAL_NAME, MONTHLY_NAME
from valuekm.data.customers.subscription_columns import list_trial_columns
from valuekm.data.subjects.events import normalize_name, words
from valuekm.frontend.sources import LOGS
from valuekm.notebook.choosing import SHAPES, Choices
from valuekm.notebook.columns import Columns

_PERSON = "customer|cust|cliente?|user|account|member|subscriber|buyer|household|kunden?"
_ENDPOINT = "os|pfs|rfs|dfs|survival|surv"
_UNITS = "days|weeks|months|years|hours"
_TIME = rf"time|duration|tenure|lifetime|aval|futime|stop|tstop|follow up|followup|{_UNITS}"
_START = "start|started|begin|began|signup|signed|joined|enrolled|treated|randomi[sz]ed|created"
_END = "end|ended|stop|died|death|cancell?ed|cancell?ation|churn|churned|left|exit"
_EVENT = (
    "event|status|died|dead|death|churn|churned|cnsr|censor|censored|cens|alive|observed|fustat"
)
#: A column with one of these words in its name marks a table of subscriptions.
_RECURRING = frozenset(("mrr", "arr", "plan", "subscription", "contract", "interval", "recurring"))
_MONEY = "amount|revenue|sales|spend|spent|value|total|mrr|gmv|paid|betrag|umsatz|montant|importe"
#: How many subscriptions a customer may hold at once, on average, before they look like orders.
_MOST_OPEN = 1.2
#: For each role, patterns for a whole name as lower-case words, from the surest to the least sure.
_NAMES = MappingProxyType(
    {
        "time": (
            rf"{_TIME}|({_ENDPOINT}|tenure|duration|follow ?up|time) ?({_TIME})"
            rf"|({_TIME}) (to|until|observed|followed|survived)( .*)?",
        ),
        "event": (rf"((is|has|vital|event|{_ENDPOINT}) )?({_EVENT})( flag| event| observed)?",),
        "entry": ("entry|tstart|start|(entry|start) time",),
        "id": (rf"id|usubjid|subjid|(patient|subject|{_PERSON})( ?id)?",),
        "customer": (rf"({_PERSON}) ?(id|key|no|nr|number|nummer)",
                     rf"({_PERSON})( name| email)?|email"),
        "date": (r"((order|invoice|purchase|transaction|sale|payment) ?)(date|time|day)|ordered at",
                 "date|day|timestamp|datetime", "created( at| on| date)?"),
        "value": (rf"((order|net|line|total|invoice|purchase) )?({_MONEY})( usd| eur| gbp)?",),
        "mrr": (MONTHLY_NAME,),
        "price": ("price|fee",),
        "per": (INTERVAL_NAME,),
        "start": (rf"(.* )?({_START})( .*)?",),
        "end": (rf"(.* )?({_END})( .*)?",),
        "origin": (r"(.* )?(assigned|assignment|randomi[sz]ed|exposed|enrolled|origin)( .*)?",),
        "arm": ("arm|variant|treatment|trt|rx|trtp", "(test |experiment )?group"),
    }
)  # fmt: skip


def guess_shape(columns: Columns, given: Choices, shapes: Sequence[str]) -> str:
    """What a row is, of some shapes: the one that the given options allow and the columns fill."""
    allowed = [shape for shape in shapes if not given.keys() & set(SHAPES[shape].foreign)] or shapes
    money = named("value", columns.of("number"))  # it speaks for a shape even where it is not used

    def fit(shape: str) -> tuple[float, float]:
        found = {
            "value": money[0] if money else None,
            **guess_columns(columns, shape, given),
            **given,
        }
        needed = [role for role in SHAPES[shape].columns if (shape, role) != ("dates", "event")]
        weights = {role: 0.5 if role == "value" else 1 for role in needed}
        filled = sum(weight for role, weight in weights.items() if found.get(role) is not None)
        share = 1 if shape == "values" else filled / sum(weights.values())
        return share - _doubt(columns, shape, found), filled * (shape != "orders")

    return max(allowed, key=fit)


def _doubt(columns: Columns, shape: str, found: Choices) -> float:
    """How far the rows speak against a shape that the names fit."""
    if shape == "values":  # any table has a number in it, so the arms must speak for this shape
        return 0.25 if found.get("arm") or named("arm", columns.few) else 1
    people = [found.get("id"), found.get("customer"), *named("customer", columns.names)]
    repeats = any(who in columns.names and columns.repeats(who) for who in people)
    if shape == "subscriptions":
        # Orders have a date of creation and of cancellation too. Read as subscriptions, they would
        # all still run, and a customer's value would grow with each.
        customer, end = found.get("customer"), found.get("end")
        said = any(_RECURRING.intersection(words(name)) for name in columns.names)
        known = customer in columns.names and end in columns.names
        return float(known and not said and columns.rows_each(customer, without=end) > _MOST_OPEN)
    # Orders that never repeat a customer are a list of customers, and the reverse for subjects.
    return 0.25 * {"orders": not repeats, "dates": repeats}.get(shape, False)


def guess_columns(columns: Columns, shape: str, given: Choices) -> dict[str, Any]:
    """The columns that a shape needs, as far as they can be told."""
    roles = (*SHAPES[shape].columns, *{"times": ("id", "entry"), "dates": ("id",)}.get(shape, ()))
    found = {role: given[role] for role in roles if role in given}

    def free(names: Iterable[Hashable]) -> list[Hashable]:
        return [name for name in names if name not in found.values()]

    dates, numbers = columns.of("date"), columns.of("number")
    plain = columns.of("number", "text")
    pools = {"time": numbers, "entry": numbers, "value": numbers, "event": columns.few}
    pools |= {"id": plain, "customer": plain}
    if shape == "subscriptions":
        found = _billing(columns, given) | found
        if not (found.get("per") or given.get("per")):  # a price may be for a month or a year
            pools["value"] = []
        elif "value" not in found and (price := named("price", numbers)):
            found["value"] = price[0]
        if len(trial_ends := list_trial_columns(dates)) == 1:
            found["trial_end"] = trial_ends[0]
        dates = [name for name in dates if "trial" not in words(name)]
    for role in roles:
        if role not in found and (match := named(role, free(pools.get(role, dates)))):
            found[role] = match[0]

    if "date" in roles and "date" not in found and len(dates) == 1:
        found["date"] = dates[0]
    if "customer" in roles and "customer" not in found:
        # An id that never repeats is the order's own.
        ids = [name for name in named("id", free(plain)) if columns.repeats(name)]
        found |= {"customer": ids[0]} if ids else {}
    if shape in LOGS and "value" not in found and not free(numbers):
        found["value"] = None
    # With no empty ends and no event column, everyone would be taken to have had the event.
    if shape == "dates" and "event" not in found and found.get("end") in columns.names:
        found |= {"event": None} if columns.has_gaps(found["end"]) else {}
    return {role: name for role, name in found.items() if role not in given}


def _billing(columns: Columns, given: Choices) -> dict[str, Any]:
    """A subscription's monthly amount, or else the column that says what its amount pays for."""
    monthly = named("mrr", [given["value"]] if "value" in given else columns.of("number"))
    if monthly:
        return {"value": monthly[0], "per": "month"}
    interval = named("per", columns.of("text"))
    return {"per": interval[0]} if interval else {}


def named(role: str, names: Iterable[Any]) -> list[Any]:
    """The one name that best says it has a role, as a list; empty if none does, or several.

    >>> named("customer", ["OrderID", "CustomerID", "Customer name"])
    ['CustomerID']
    >>> named("event", ["sex", "died", "status"])
    []
    """
    spelled = [(name, normalize_name(name)) for name in names]
    for pattern in _NAMES[role]:
        if matches := [name for name, text in spelled if re.fullmatch(pattern, text)]:
            return matches if len(matches) == 1 else []
    return []
