"""The calls that turn a user's data into the table or panel that an analysis reads."""

import os
from typing import Any

import valuekm as vk
from valuekm.core.keywords import keyword
from valuekm.core.options import (
    DURATION,
    FILE,
    OF_ORDERS,
    OF_SUBSCRIPTIONS,
    OPTIONS,
    PANEL,
    Options,
    check_names,
    listed,
    require,
)
from valuekm.frontend.calls import Call, Script, Variable
from valuekm.frontend.signatures import changed, options_of, required

#: What a row can be.
SUBJECTS, LOGS = ("times", "dates"), ("orders", "subscriptions")
#: A row per subject: with a time to an event, or with a plain outcome in `value`.
TABLES = (*SUBJECTS, "values")
NOT_FOR_ROSTER = ("sheet", "rows", "query")
BUILDERS = ("vk.Panel.from_transactions", "vk.Panel.from_subscriptions")


def is_log(data: Any, options: Options) -> bool:
    """Whether the data are customers' values, and not a row per subject."""
    return options.customer is not None or isinstance(data, vk.Panel)


def on_cluster(data: Any) -> bool:
    """Whether a log is Spark's, or stands in for one. `vk.read` takes neither."""
    return type(data).__module__.startswith("pyspark.") or type(data).__name__ == "NettedLog"


def reading(options: Options) -> list[Call]:
    """With any option of `vk.read`, the calls that give a file's `roster_table`, and `table`."""
    how = options.given(FILE)
    calls = []
    if (shared := how.without(NOT_FOR_ROSTER)) and isinstance(options.roster, str | os.PathLike):
        calls.append(Call("roster_table", "vk.read", (options.roster,), shared))
    return [*calls, Call("table", "vk.read", (Variable("data"),), how)] if how else []


def paneling(data: Any, options: Options) -> list[Call]:
    """The calls that give `panel`: of orders, or of subscriptions if `start` or `end` is given."""
    if isinstance(data, vk.Panel):
        check_names(options.given([*PANEL, *FILE]), (), "a finished Panel")
        return []
    builder, taker, dated = BUILDERS[0], "an order log", []
    if options.given(["start", "end"]):
        builder, dated = BUILDERS[1], ["as_of"]
        taker = f"subscriptions, which have {keyword('start')} and {keyword('end')}"
    takes = list(options_of(builder))
    check_names(options.given(PANEL), takes, taker)
    require(options, [*required(builder), *dated])
    calls = [] if on_cluster(data) else reading(options)
    roster = Variable("roster_table") if calls[1:] else options.roster
    keywords = Options(
        options.given(takes).without(FILE if calls else ()),
        roster=roster,
        keep=_kept(options) or None,
    )
    return [*calls, Call("panel", builder, (subject(calls),), keywords)]


def subject(calls: list[Call]) -> Variable:
    """What an analysis reads, once these calls have been made."""
    return Variable(calls[-1].result if calls else "data")


def panel_of(data: Any, options: Options) -> "vk.Panel":
    """The panel that the options describe, or the data if they are one."""
    relevant = changed(options, {**OPTIONS, **options_of(*BUILDERS)})
    panel: vk.Panel = Script(data).run(*paneling(data, relevant)) or data
    return panel


def _kept(options: Options) -> list[str]:
    """`keep`, and whichever columns the analysis needs that only the log can give."""
    from valuekm.data.reader.tables import open_table

    columns = [n for n, o in OPTIONS.items() if o.kind == "column" and n not in (*PANEL, *DURATION)]
    asked = (name for given in options.given(columns).values() for name in listed(given))
    known = [
        name
        for option in ("features", "adjust", "subgroups")
        for name in listed(options.get(option))
    ]
    needed = [n for n in asked if n != "cohort" and not (n == "baseline" and n in known)]
    parts = (part.strip() for name in listed(options.guardrails) for part in str(name).split("/"))
    needed += [part for part in parts if part not in (*OF_ORDERS, *OF_SUBSCRIPTIONS)]
    if needed and options.roster is not None:
        read = Script(None).run(*reading(options)[:-1])
        roster = options.roster if read is None else read
        roster = open_table({n: [None] for n in roster.columns} if on_cluster(roster) else roster)
        needed = [name for name in needed if name not in roster]
    return list(dict.fromkeys([*listed(options.keep), *needed]))
