"""`kaplan_meier`: how long do they last?"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from valuekm.analyses.adjusting import adjustable, adjusted
from valuekm.analyses.subjects import (
    opened,
    read_strata,
    read_subjects,
    renamed,
    require_one_form,
    unlabelled_lines,
)
from valuekm.core.arrays import Ints
from valuekm.core.audit import Audit, AuditLine
from valuekm.core.errors import DataError, check_level, one_of, quoted
from valuekm.core.groups import ALL, MOST_GROUPS
from valuekm.core.measures import Measure
from valuekm.core.threads import on_threads
from valuekm.data import meaning
from valuekm.data.reader.read import selected
from valuekm.data.reader.tables import Table
from valuekm.data.subjects import naming
from valuekm.data.subjects.durations import Durations
from valuekm.estimators.incidence import IncidenceCurve
from valuekm.estimators.risk_sets import RiskSets
from valuekm.estimators.survival import INTERVALS, Interval, SurvivalCurve
from valuekm.results.curves import Curves
from valuekm.results.kinds import INCIDENCE, SURVIVAL


def kaplan_meier(
    data: object = None,
    *,
    time: Any = None,
    event: Any = None,
    event_value: Any = None,
    competing: Any = None,
    by: Any = None,
    adjust: Any = None,
    entry: Any = None,
    weights: Any = None,
    strata: Any = None,
    id: Any = None,
    start: Any = None,
    end: Any = None,
    as_of: Any = None,
    period: str | None = None,
    unit: str | None = None,
    names: Mapping[Any, str] | None = None,
    event_name: str | None = None,
    level: float = 0.95,
    interval: Interval = "log-log",
    rows: Mapping[Any, Any] | None = None,
    query: str | None = None,
) -> Curves:
    """Kaplan-Meier curves, from `time` and `event` or from `start` and `end` dates.

    Args:
        data: A table or a path. Without it, give arrays in place of column names.
        time: How long each subject was followed. Timedeltas are days.
        event: Whether follow-up ended in the event: 0/1, yes/no or true/false.
        event_value: The value or values of `event` that are events, for any other coding.
        competing: Its values that rule the event out, such as a death before relapse. The curves
            are then cumulative incidence. An empty list says that all other values are censoring.
        by: One or more columns; each group gets a curve.
        adjust: Columns known before treatment. Each curve is then standardised to all the subjects'
            mix of them, by a doubly robust estimate.
        entry: When each subject came under observation, if later than time 0. With dates, a date.
        weights: How many subjects each row stands for.
        strata: Columns within which `compare` compares the groups. The curves ignore them.
        id: The subject's id, to check that nobody appears twice.
        start: The date on which each subject's clock starts.
        end: The date of the event; empty for those still going. With `event`, it may be a drop-out.
        as_of: The last day of follow-up. Those still going then are censored.
        period: The unit in which dates are counted: "day" (the default), "month", "28 days", ...
        unit: What one step of `time` is, such as "day". It labels, and converts nothing.
        names: New names for groups, such as {0: "Placebo", 1: "Tamoxifen"}.
        event_name: What sentences and charts call the event, such as "relapse".
        level: The confidence level.
        interval: The scale of the confidence limits: "log-log", "log" or "plain".
        rows: The values to keep in some columns, such as {"PARAMCD": "OS"}. See `read`.
        query: One SELECT, on a database or on `data`. See `read`.

    >>> kaplan_meier(time=[6, 7, 4], event=[1, 0, 1]).at([4, 6]).estimate.round(3).tolist()
    [0.667, 0.333]
    >>> ends = ["death", "relapse", "alive", "relapse"]
    >>> risk = kaplan_meier(time=[1, 2, 3, 4], event=ends, event_value="relapse", competing="death")
    >>> risk.at([2, 4]).estimate.tolist()
    [0.25, 0.75]
    """
    check_level(level)
    one_of("interval", interval, INTERVALS)
    # `Panel.lapses` describes its own `time` and `event`.
    described = data.attrs.get("measure") if isinstance(data, pd.DataFrame) else None
    if isinstance(described, Measure) and time is None and start is None:
        time, event = "time", "event" if event is None else event
    columns = {"time": time, "start": start, "end": end, "event": event, "entry": entry}
    columns |= {"weights": weights, "id": id, "by": by, "strata": strata, "adjust": adjust}
    reading = {"event_value": event_value, "competing": competing}
    reading |= {"as_of": as_of, "period": period, "unit": unit}
    require_one_form(columns | reading)
    table, columns = opened(selected(data, rows, query), columns)
    # With late entry a subject may have a row for each spell, and a weighted row is many.
    repeats = any(given is not None for given in (entry, weights, id))
    meaning.check_subjects(table, [*columns["by"], *columns["strata"]], repeats=repeats)
    found = read_subjects(table, columns | reading)
    if adjusting := bool(columns["adjust"]):
        found = adjustable(table, columns, found)

    group, labels, group_lines = _groups(table, columns["by"], found)
    labels = renamed(labels, names)
    within = f"Groups are compared within {quoted(columns['strata'])}; the curves ignore that."
    if adjusting:
        within = (
            f"Curves are adjusted for {quoted(columns['strata'])}, and hazard ratios stratified."
        )
    stratum, strata_lines = read_strata(table, columns["strata"], found, within)
    risk_sets = RiskSets.of(
        found.time,
        found.event,
        group=group,
        stratum=None if adjusting else stratum,
        entry=found.entry,
        weight=found.weight,
        competing=found.competing,
    )
    competes = found.competing is not None
    fitted: Sequence[SurvivalCurve]
    adjustment, adjust_lines = None, Audit()
    if adjusting and group is not None:
        fitted, adjustment, adjust_lines = adjusted(
            table, columns, found, (group, labels), stratum, level, interval
        )
    else:
        kind = IncidenceCurve if competes else SurvivalCurve
        fit = partial(kind.of, risk_sets, level=level, interval=interval)
        fitted = on_threads(fit, range(len(labels)), len(risk_sets.records.time))
    curves = dict(zip(labels, fitted, strict=True))
    entry_lines = Audit()
    if entry is not None:
        ended = found.positions[found.event]
        entry_lines = _entry_lines(curves) + meaning.repeated_events(table, ended)
    measure = naming.measure(table, columns | reading | {"event_name": event_name}, found.unit)
    if isinstance(described, Measure) and time == "time" and unit is None:
        renaming: dict[str, Any] = (
            {"event": measure.event, "quantity": measure.quantity} if event_name else {}
        )
        measure = replace(described, **renaming)
    if competes:
        quantity = f"Cumulative incidence of {measure.event}"
        measure = replace(measure, name="Aalen-Johansen", quantity=quantity, state="")
    if adjusting:
        quantity = f"Adjusted {measure.quantity[0].lower()}{measure.quantity[1:]}"
        measure = replace(measure, name="Doubly robust", quantity=quantity, state="")
    return Curves(
        INCIDENCE if competes else SURVIVAL,
        measure,
        curves,
        (*table.audit, *found.lines, *group_lines, *strata_lines, *entry_lines, *adjust_lines),
        level,
        by=tuple(str(table.find(name)) for name in columns["by"]),
        risk_sets=risk_sets,
        adjustment=adjustment,
    )


def _groups(
    table: Table, by: Sequence[Hashable], found: Durations
) -> tuple[Ints | None, tuple[Any, ...], Audit]:
    if not by:
        return None, (ALL,), ()
    codes, labels = table.groups(by)
    if len(labels) > MOST_GROUPS:
        raise DataError(
            f"Grouping by {quoted(by)} gives {len(labels):,} groups, and the limit is "
            f"{MOST_GROUPS:,}. Choose a column with fewer values, or put its values in bands."
        )
    codes = codes[found.rows]
    lines = unlabelled_lines(codes, labels, "group")
    if len(found.time) < len(table):
        used = np.bincount(codes, minlength=len(labels)) > 0
        if not used.all():
            lost = [label for label, kept in zip(labels, used, strict=True) if not kept]
            detail = f"Every row of {quoted(lost)} was left out."
            lines += (AuditLine("groups with no curve", len(lost), detail, notable=True),)
            labels = tuple(label for label, kept in zip(labels, used, strict=True) if kept)
            codes = (np.cumsum(used) - 1)[codes]
    return codes, labels, lines


def _entry_lines(curves: Mapping[Any, SurvivalCurve]) -> Audit:
    """What late entry can do to a curve without its showing."""
    blind = [label for label, curve in curves.items() if not curve.steps.at_risk.all()]
    emptied = [label for label, curve in curves.items() if not curve.steps.survival[:-1].all()]
    cautions = (
        (
            "curves with nobody at risk for a time",
            blind,
            "Events in that gap cannot be seen, so later figures hold only for those who "
            "outlasted it",
        ),
        (
            "curves that reach 0 before all have entered",
            emptied,
            "A curve stays at 0 whoever enters later. Count time from a point when more are at "
            "risk",
        ),
    )
    return tuple(
        AuditLine(item, len(labels), f"{detail}: {quoted(labels)}.", notable=True)
        for item, labels, detail in cautions
        if labels
    )
