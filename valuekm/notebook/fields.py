"""Which controls to show, and what each may be set to."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from valuekm.charts.time_axis import round_step
from valuekm.core.keywords import keyword, typed
from valuekm.core.options import (
    CLOCK,
    DURATION,
    FILE,
    LOG,
    OPTIONS,
    SERVICE_PERIOD,
    Option,
    Options,
    listed,
    truth,
)
from valuekm.frontend.analysis import Analysis
from valuekm.frontend.signatures import options_of
from valuekm.frontend.sources import LOGS
from valuekm.notebook import answer, choosing
from valuekm.notebook.choosing import PERIODS, SHAPES
from valuekm.notebook.columns import MOST_LABELS
from valuekm.notebook.controls import UNANSWERED, Field
from valuekm.notebook.script import writable
from valuekm.notebook.session import Attempt
from valuekm.results.curves import Curves

Pairs = list[tuple[str, Any]]

_LABELS = MappingProxyType(
    {
        "shape": "Each row is",
        "event_value": "Event values",
        "competing": "Competing events",
        "names": "Group names",
        "cumulative": "Draw 1 − S",
        "by": "Group by",
        "where": "Filter by",
        "among": "Keep only",
        "after": "Lost after idle",
        "per": "Value is per",
        "only_new": "Leave out existing customers",
        "id": "Subject id",
        "k": "Neighbours",
        "desirable": "The event is wanted",
        "more": "More options",
        "includes_cancelled": "No cancellation is missing",
        "validate": "Refuse if backtests fail",
        "cac": "Cost to gain one",
        "rows": "Only rows",
        "value_kaplan_meier": "Value Kaplan-Meier",
    }
)
_DATE_FORMATS = ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "excel", "unix")
_PLACEHOLDERS = MappingProxyType(
    dict.fromkeys(("as_of", "new_since", "origin", "closed"), "YYYY-MM-DD")
)
_NONE = MappingProxyType({"value": "(count rows)", "event": "(every end is one)"})
_ALL_CENSORED = "(none: all are censored)"
#: After the name of a number, that of the slider beside it.
SLIDER = "_slider"
_SLIDER_STEPS = 120
_ABOUT_DATA = (*FILE, *DURATION, *LOG, *CLOCK)


def label(name: str) -> str:
    """What a control is called."""
    return _LABELS.get(name) or name.replace("_", " ").capitalize()


def advice(attempt: Attempt, asked: Container[str]) -> str:
    """What to know before answering, where the natural answer would give a wrong curve."""
    if "roster" in asked:
        return (
            "This needs a roster: a table of everyone who was assigned, buyer or not, with their "
            f"arm and date. Make it in any cell, or give a file as {keyword('roster')}."
        )
    if attempt.choices["shape"] != "subscriptions":
        return ""
    lines = {
        "value": f'If the amounts are not all for one period, set "{label("per")}" too.',
        "as_of": f'"{label("as_of")}" is the day of the export: a later one hides cancellations.',
    }
    return " ".join(line for name, line in lines.items() if name in asked)


@dataclass(frozen=True, eq=False)
class Fields:
    """The controls for an attempt."""

    attempt: Attempt
    #: The controls that need an answer, with any values that an error suggests.
    asked: Mapping[str, Sequence[Any]]
    #: The tables that could be a roster.
    tables: Mapping[str, Any]
    is_file: bool
    #: The fields last shown, whose choices stand in for those that an error kept from being known.
    earlier: Mapping[str, Field]

    def rows(self) -> list[list[Field]]:
        """The controls for the data, those for the analysis, and the rest."""
        choices = self.attempt.choices
        if "shape" not in choices:  # the file could not be read
            return [[self.field(name) for name in FILE]]
        shape, analysis = choices["shape"], self.attempt.analysis
        options, required = choosing.applicable(choices), choosing.required(choices)
        data = [*SHAPES[shape].columns, "per", "period", "as_of"]
        if analysis.from_origin or choices.get("roster") is not None:
            data += ["roster", "origin"]
        idle = set() if self.is_file else {"sheet", "encoding"}
        idle |= set() if choices.get("keep") else {"keep"}  # columns are kept as they are needed
        controls = list(dict.fromkeys([*analysis.controls, *required]))
        rest = [name for name in options if name not in {*data, *controls, *idle}]
        # Whatever has been set or asked for stays in sight.
        used = [n for n in rest if choices.get(n) is not None or n in self.asked]
        showing = {*analysis.showing(Options(choices)), *required} - set(data)
        panel = self.attempt.panel
        # Each row's controls, and whether there is a use for them.
        rows = [
            {"shape": shape != "panel"}
            | {name: name in options for name in data}
            | {name: name in _ABOUT_DATA and name != "new_since" for name in used},
            {"question": len(self._questions) > 1}
            | {name: name in options and name in showing for name in controls}
            | {name: name not in _ABOUT_DATA for name in used},
            {
                "chart": len(answer.charts(self.attempt)) > 1,
                "where": True,
                "among": choices.get("where") is not None,
                "only_new": (panel and panel.existing_until) or self._value("only_new"),
                "new_since": "new_since" in used,
                "more": True,
            },
            {name: name not in used and choices.get("more") for name in rest},
        ]
        return [[f for name in row if row[name] for f in self._with_slider(name)] for row in rows]

    def _with_slider(self, name: str) -> list[Field]:
        """A control, and for some numbers a slider too. It has round stops; any can be typed."""
        field = self.field(name)
        stops = self._rules() if name == "after" else self._horizons() if name == "horizon" else []
        value = self.attempt.choices.get(name)
        if not stops or isinstance(value, str):
            return [field]
        return [field, Field(name + SLIDER, "", "slider", value, stops, field.help)]

    def field(self, name: str) -> Field:
        """One control."""
        field = Field(name, label(name), "one", self._value(name))
        if name in OPTIONS:
            field = replace(field, help=OPTIONS[name].help)
        if name in self.asked or name in self.attempt.guessed:
            field = replace(field, mark="asked" if name in self.asked else "guessed")
        if name in ("more", "only_new") or (name in OPTIONS and OPTIONS[name].read is truth):
            return replace(field, kind="check", value=field.value is True)
        if (choices := self._choices(name)) is None:
            return self._text(field)
        # One column to group by keeps that picker a single click.
        if name == "among" or (name != "by" and name in OPTIONS and OPTIONS[name].gather):
            value = None if field.value is UNANSWERED else field.value
            # Some of those chosen may be scrolled out of sight.
            text = f"{field.label} ({len(listed(value))})" if value else field.label
            return replace(field, kind="many", label=text, value=value, choices=choices)
        return replace(field, choices=choices)

    def _value(self, name: str) -> Any:
        choices = self.attempt.choices
        if name == "only_new" and choices["shape"] in LOGS:
            return choices.get("new_since") is not None
        if name == "chart":
            return answer.chart(self.attempt)
        if name in self.asked and choices.get(name) is None:
            return UNANSWERED
        option = self._option(name)
        default = option.default if option.choices or option.default is True else None
        if name == "period":
            default = "month" if self.attempt.is_log else "day"
        return default if choices.get(name) is None else choices[name]

    def _option(self, name: str) -> Option:
        """An option with its default and choices; for any other control, one with neither."""
        known = (
            self.attempt.analysis.options
            if "question" in self.attempt.choices
            else options_of("vk.read")
        )
        return known.get(name, Option(""))

    @property
    def _questions(self) -> Sequence[Analysis]:
        shape, panel = self.attempt.choices["shape"], self.attempt.panel
        timeless = shape == "panel" and panel and not panel.origin
        return [
            each for each in choosing.analyses_for(shape) if not (timeless and each.from_origin)
        ]

    def _choices(self, name: str) -> Pairs | None:
        """A picker's choices; None for a control that takes text."""
        attempt, choices = self.attempt, self.attempt.choices
        match name:
            case "shape":
                asked = (key for key in SHAPES if key != "panel" and choosing.analyses_for(key))
                return [(SHAPES[key].label, key) for key in asked]
            case "question":
                return [(analysis.label, analysis.name) for analysis in self._questions]
            case "chart":
                return [(chart.capitalize(), chart) for chart in answer.charts(self.attempt)]
            case "curve":
                return [(label(curve), curve) for curve in self._option(name).choices]
            case "period":
                return _pairs(PERIODS)
            case "per":
                columns = attempt.table.few if attempt.table else []
                return _pairs([*PERIODS, SERVICE_PERIOD, *columns], "(not given)")
            case "trial_end" if attempt.table:
                dates = _pairs(attempt.table.of("date"), "(not given)")
                return [*dates, ("(there are no trials)", "")]
            case "subscription_id" if attempt.table:
                return [("(none: all rows add up)", ""), *_pairs(attempt.table.names)]
            case "time_unit":
                return _pairs(PERIODS, "(as fitted)")
            case "date_format":
                named = self.asked.get(name)
                earlier = [value for _, value in self._earlier(name) if value]
                return _pairs(dict.fromkeys(named or earlier or _DATE_FORMATS), "(automatic)")
            case "roster":
                return [("(none)", None), *self.tables.items()]
            case "origin" | "until" if attempt.roster:
                return _pairs(attempt.roster.of("date"), "(none)")
            case "by" | "where" | "arm" | "strata":
                optional = name in ("by", "where")
                return _pairs(attempt.groupings, "(none)" if optional else "")
            case "features" | "keep" | "adjust" | "subgroups":
                own = ["baseline"] if attempt.is_log and name in ("features", "subgroups") else []
                return _pairs(n for n in [*own, *attempt.attributes] if n != choices.get("arm"))
            case "among":
                return _pairs(attempt.filter_values[:MOST_LABELS]) or self._earlier(name)
            case "event_value":
                return _pairs(attempt.labels(choices.get("event")))
            case "competing":
                events = set(map(str, listed(choices.get("event_value"))))
                others = (v for v in attempt.labels(choices.get("event")) if str(v) not in events)
                return [(_ALL_CENSORED, ""), *_pairs(others)]
            case "control" if not choosing.has_arms(choices):
                return (
                    _pairs(self._curves.groups, "(no comparison)")
                    if self._curves
                    else self._earlier(name) or _pairs([], "(no comparison)")
                )
            case "control" | "treated":
                arms = attempt.labels(choices["arm"]) if choices.get("arm") is not None else []
                return _pairs(a for a in arms if name == "control" or a != choices.get("control"))
        if OPTIONS[name].kind == "column":
            required = name in SHAPES[choices["shape"]].columns
            optional = not required or choosing.may_be_none(name, choices["shape"])
            none = _NONE.get(name, "(none)") if optional else ""
            return _pairs(attempt.table.names if attempt.table else [], none)
        if (option := self._option(name)).choices:
            return _pairs(option.choices, "" if option.default else "(automatic)")
        return None

    def _text(self, field: Field) -> Field:
        name, attempt = field.name, self.attempt
        default = self._option(name).default
        hint = _PLACEHOLDERS.get(name, "" if default is None else str(default))
        if suggested := self.asked.get(name):
            hint = typed(suggested[0])
        elif name == "as_of" and attempt.panel:
            hint = str(attempt.panel.as_of)
        elif name == "after":
            hint = "off"
        elif name == "horizon" and choosing.has_arms(attempt.choices) and not attempt.is_log:
            hint = "a time, median or q3"
        if name in ("after", "horizon") and (unit := self._unit):
            field = replace(field, label=f"{field.label} ({unit}s)")
        value = "" if field.value is None or field.value is UNANSWERED else field.value
        text = typed(value)
        return replace(field, kind="text", value=text, placeholder=hint)

    @property
    def _curves(self) -> Curves | None:
        fitted = self.attempt.variables.get(self.attempt.analysis.result)
        return fitted if isinstance(fitted, Curves) else None

    @property
    def _unit(self) -> object:
        """What a typed time counts."""
        if self.attempt.is_log:
            return self.attempt.panel.period if self.attempt.panel else self._value("period")
        return self._curves.measure.unit if self._curves else None

    def _rules(self) -> Pairs:
        panel = self.attempt.panel
        if panel is None:
            return self._earlier(f"after{SLIDER}") or [("off", None), ("2", 2)]
        most = min(max(panel.periods - 1, 2), _SLIDER_STEPS)
        return [("off", None), *((panel.measure().span(k), k) for k in range(1, most + 1))]

    def _horizons(self) -> Pairs:
        """Round horizons, up to the longest that the control and another group reach."""
        choices, curves = self.attempt.choices, self._curves
        if choosing.has_arms(choices) or not isinstance(choices.get("horizon"), int | float):
            return []
        if curves is None or len(curves.groups) < 2:
            return self._earlier(f"horizon{SLIDER}")
        reach = {group: curve.longest_horizon for group, curve in curves.curves.items()}
        longest = min(reach.pop(choices.get("control"), math.inf), max(reach.values()))
        if not 0 < longest < math.inf:
            return []
        step = round_step(longest / _SLIDER_STEPS)
        step = step if curves.measure.steps else max(step, 1)
        times = (float(f"{step * i:.12g}") for i in range(1, int(longest / step) + 1))
        unit = curves.measure.unit
        return [
            (curves.measure.span(t) if unit else f"{t:,.6g}", int(t) if t.is_integer() else t)
            for t in times
        ]

    def _earlier(self, name: str) -> Pairs:
        return list(self.earlier[name].choices) if name in self.earlier else []


def _pairs(values: Iterable[Any], none: str = "") -> Pairs:
    """Values under their own text, after the text for no value if that is allowed."""
    return [*([(none, None)] if none else []), *((str(value), writable(value)) for value in values)]
