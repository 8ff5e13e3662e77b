"""An A/B test or a randomised trial."""

from collections.abc import Mapping, Sequence
from typing import Any

from valuekm.analyses.arms import Design
from valuekm.analyses.metrics import Better, Guardrails
from valuekm.core.errors import DataError, check_level
from valuekm.core.keywords import keyword
from valuekm.core.options import Options, check_names, listed, require
from valuekm.data.reader.read import selected
from valuekm.data.reader.tables import open_table
from valuekm.results.experiment import Experiment
from valuekm.results.panel import Names, Panel


def experiment(
    data: object,
    *,
    arm: str,
    control: Any = None,
    horizon: float | None = None,
    value: str | None = None,
    time: str | None = None,
    event: str | None = None,
    better: Better | None = None,
    adjust: Names = None,
    guardrails: Guardrails = None,
    tolerance: float = 0.05,
    subgroups: Names = None,
    by: Names = None,
    split: Mapping[Any, float] | Sequence[float] | None = None,
    cost: float | Mapping[Any, float] = 0.0,
    final: bool = False,
    level: float = 0.95,
    event_value: Any = None,
    competing: Any = None,
    unit: str | None = None,
    event_name: str | None = None,
    names: Mapping[Any, str] | None = None,
    id: str | None = None,
    rows: Mapping[Any, Any] | None = None,
    query: str | None = None,
) -> Experiment:
    """Did a randomised treatment work?

    The outcome is a table's `value`, its `time` and `event`, or a panel's money.

    Args:
        data: A table with a row for everyone assigned, or a panel with an `origin` and a roster.
        arm: The column that holds each one's arm.
        control: The label of the control arm. By default, the arm that is named like one.
        horizon: How many of a panel's periods count, or how much `time`. Choose it before looking.
        value: A column of amounts or of yes and no, or a ratio such as "revenue / orders".
        time: How long each subject was followed.
        event: Whether follow-up ended in the event.
        better: Whether "higher" or "lower" is better; of a time, longer or shorter. By default it
            is higher, unless `value` is plainly named as a loss, such as "churned".
        adjust: Columns known before assignment, which narrow the interval. A panel always adjusts
            for each customer's past.
        guardrails: Metrics that must not be harmed, each with the direction that is better, as in
            {"unsubscribed": "lower"}. An order log has "buyers", "orders" and "refunds".
        tolerance: A guardrail is clear if a harm of this share of the control's is ruled out.
        subgroups: Columns known before assignment, to give the effect in the levels of each.
        by: One or more such columns, to give the effect in each combination of their levels.
        split: The planned share of each arm, such as {"A": 0.9, "B": 0.1}. Equal by default.
        cost: The cost of treating one, in the outcome's unit; or a cost for each treated arm.
        final: Declare this look at a panel the only one, though some have not reached the horizon.
        level: The confidence level of the intervals.
        event_value: As in `kaplan_meier`; so are the arguments after it.

    >>> users = {"arm": ["A", "B"] * 500, "bought": [1, 1] * 50 + [0, 1] * 50 + [0, 0] * 400}
    >>> print(experiment(users, arm="arm", control="A", value="bought").headline)
    Ship B: it raises the share who bought compared with A.
    """
    check_level(level)
    columns = (listed(adjust), listed(subgroups), listed(by))
    design = Design(arm, control, split, cost, better, *columns, guardrails, tolerance, level)
    reading = {"time": time, "event": event, "event_value": event_value, "competing": competing}
    reading |= {"unit": unit, "event_name": event_name, "names": names, "id": id}
    given = Options(reading, value=value, horizon=horizon, rows=rows, query=query)
    # Each kind of outcome loads only its own estimators.
    if isinstance(data, Panel):
        from valuekm.analyses.panel_experiment import panel_experiment

        check_names(given, ["horizon"], "a Panel")
        require(given, ["horizon"])
        return panel_experiment(data, design, horizon, final)
    if value is None and time is None:
        raise DataError(
            f"Name the outcome: {keyword('value')}, or {keyword('time')} and {keyword('event')}. "
            "For an order log, make a Panel first, with vk.Panel.from_transactions.",
            {"value": ()},
        )
    table = open_table(selected(data, rows, query), [arm, *(n for each in columns for n in each)])
    if time is None:
        from valuekm.analyses.table_experiment import table_experiment

        taker = f"a table's {keyword('value')}, which is each row's whole outcome"
        check_names(given, ["value", "names", "id", "rows", "query"], taker)
        return table_experiment(table, design, value, id, names)
    from valuekm.analyses.trial_experiment import trial_experiment

    check_names(given, [*reading, "horizon", "rows", "query"], f"a {keyword('time')}")
    require(given, ["horizon"])
    return trial_experiment(table, design, given["horizon"], reading)
