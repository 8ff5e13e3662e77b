"""What the explorer shows of a result: a finding, one chart, and the tables under it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from valuekm.charts.theme import Spec
from valuekm.core.measures import number, percent
from valuekm.core.options import listed
from valuekm.frontend.calls import Call
from valuekm.notebook.session import Attempt
from valuekm.results.display import Figure, Grid, Text

_CUSTOMERS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Answer:
    """A result, ready to show. It pickles, so a report can show the same."""

    finding: list[Text]
    spec: Spec | None
    details: list[Text | Grid]
    audit: pd.DataFrame


def charts(attempt: Attempt) -> dict[str, Call]:
    """The public call that draws each chart on offer, the usual one first."""
    return attempt.analysis.charts(attempt.variables, attempt.options)


def chart(attempt: Attempt) -> str | None:
    """The chart to show, unless the result offers none but its own."""
    chosen, offered = attempt.choices.get("chart"), charts(attempt)
    return chosen if chosen in offered else next(iter(offered), None)


def calls(attempt: Attempt) -> list[Call]:
    """The calls that give the result, and then draw the chart on show."""
    shown = chart(attempt)
    return [*attempt.script.calls, *([charts(attempt)[shown]] if shown else [])]


def answer(attempt: Attempt) -> Answer:
    """What a result shows in a cell, with the chosen chart in place of its own."""
    blocks = attempt.analysis.shown(attempt.variables, attempt.options).blocks()
    own = [block for block in blocks if not isinstance(block, Figure)]
    # An invalid experiment shows no chart, since any effect in it would mislead.
    figure = next((block for block in blocks if isinstance(block, Figure)), None)
    if figure and (shown := chart(attempt)):
        figure = _figure(charts(attempt)[shown], attempt.variables)
    lead = next(i for i, b in enumerate(own) if isinstance(b, Text) and b.tone == "headline") + 1
    finding = [block for block in own[:lead] if isinstance(block, Text)]
    if selection := selected(attempt):
        finding.append(Text(selection, "note"))
    return Answer(finding, figure.make_spec() if figure else None, own[lead:], attempt.result.audit)


def selected(attempt: Attempt) -> str:
    """Who has been filtered out, in a sentence or two."""
    choices, variables = attempt.choices, attempt.variables
    sentences = []
    if "new" in variables and (since := variables["data"].existing_until):
        sentences.append(f"Customers first seen before {since} are left out.")
    if attempt.filtered:
        part = variables[attempt.subject]
        counts = (
            f"{part.size:,} of {attempt.panel.size:,} customers"
            if attempt.panel
            else f"{len(part):,} of {len(variables.get('table', variables['data'])):,} rows"
        )
        values = " or ".join(map(str, listed(choices["among"])))
        sentences.append(f"Only where {choices['where']} is {values}: {counts}.")
    return " ".join(sentences)


def customers(attempt: Attempt, period: int) -> list[Text | Grid]:
    """The customers who weigh most in a period of the curve on show."""
    panel = attempt.variables[attempt.subject]
    everyone = panel.contributions(period)
    relative = attempt.options.curve == "value_kaplan_meier"
    order = "of_baseline" if relative else "value"
    top = everyone.nlargest(_CUSTOMERS_SHOWN, order)
    table: dict[str, Any] = {
        "Customer": top["customer"].map(str),
        "Value": top["value"].map(number),
        "Share of period": top["share"].map(percent),
        "Period 0": top["baseline"].map(number),
        "Of own period 0": top["of_baseline"].map(percent),
    }
    table |= {f"{name} ": top[name].map(str) for name in listed(attempt.options.by) if name in top}
    count = f"Customers with value in {panel.period} {period}: {len(everyone):,}."
    if everyone.empty:
        return [Text(count)]
    by = "against their own start, as this curve weighs them" if relative else "by value"
    return [Grid(pd.DataFrame(table), f"{count} These are the largest {by}.")]


def _figure(call: Call, variables: dict[str, Any]) -> Figure:
    """What a call of `chart` draws, without the wait for Altair."""
    draw, arguments, keywords = call.bind(variables)
    if draw.__name__ == "chart":
        draw = draw.__self__.figure
    figure: Figure = draw(*arguments, **keywords)
    return figure
