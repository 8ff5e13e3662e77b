"""Results' tables, rounded and worded for a report."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from valuekm.charts.time_axis import shown_in
from valuekm.core.arrays import Floats
from valuekm.core.audit import Audit
from valuekm.core.groups import ALL, label_text
from valuekm.core.measures import Measure, interval_name, percent, upper_first
from valuekm.results.curve_text import THIN_NOTE, span_text
from valuekm.results.curves import Curves
from valuekm.results.display import Block, Grid, Text
from valuekm.results.landmarks import round_times

Show = Callable[[float], str]

_MOST_LANDMARKS = 4


def estimates(
    frame: pd.DataFrame, heading: str, show: Show, level: float, caption: str = ""
) -> Block:
    """A table of `group`, `estimate`, `lower` and `upper`; with no groups, a sentence."""
    table = {
        "Group": list(map(label_text, frame["group"])),
        heading: ["not estimable" if math.isnan(x) else show(x) for x in frame["estimate"]],
        interval_name(level): _spans(frame, show),
    }
    if table["Group"] == [ALL]:
        _, (estimate,), (limits,) = table.values()
        return Text(f"{heading}: {estimate} ({interval_name(level)} {limits}). {caption}".strip())
    return Grid(pd.DataFrame(table), caption)


def landmarks(curves: Curves, time_unit: str | None = None) -> Grid:
    """The curves at a few round times: a row per time for one curve, or else per group."""
    measure = shown_in(curves.measure, time_unit)
    times = _landmark_times(curves, measure)
    if not len(times):
        return Grid(pd.DataFrame())
    unit = measure.shown_unit or measure.unit or "time"
    names = [f"{unit.capitalize()} {measure.length(time)}" for time in times]

    rows = curves.at(times)
    thin = np.concatenate([curves.thin(curve, times) for curve in curves.curves.values()])
    thin &= rows["estimate"].notna().to_numpy()
    cells = [
        measure.show(x) + ("*" if t else "") for x, t in zip(rows["estimate"], thin, strict=True)
    ]
    footnote = THIN_NOTE if thin.any() else ""
    if curves.caveat:  # the data lack what would have given the interval a width
        is_point = rows["lower"].map(measure.show) == rows["upper"].map(measure.show)
        rows.loc[is_point, ["lower", "upper"]] = np.nan
    interval, spans = interval_name(curves.level), _spans(rows, measure.show)
    if len(curves.groups) == 1:
        table = {"When": names, measure.quantity: cells, interval: spans}
        table[curves.kind.count_heading(measure)] = [f"{n:,.0f}" for n in rows["n"]]
        return Grid(pd.DataFrame(table), footnote=footnote)
    both = [c if s == "n/a" else f"{c} ({s})" for c, s in zip(cells, spans, strict=True)]
    frame = pd.DataFrame(np.reshape(both, (len(curves.groups), len(times))), columns=names)
    frame.insert(0, "Group", list(map(label_text, curves.groups)))
    return Grid(frame, f"{measure.quantity}, with its {interval}.", footnote)


def money(lines: Audit) -> Grid:
    """Where the log's rows, and their money, went."""
    fates = [line for line in lines if line.kind in ("rows", "fate")]
    if not fates:
        return Grid(pd.DataFrame())
    read, *rest = fates
    table = {
        "Item": [upper_first(line.item) for line in (read, *rest)],
        "Count": [f"{line.count:,.0f}" for line in (read, *rest)],
    }
    if read.money is None:
        shares = [line.count / read.count for line in (read, *rest)]
    else:
        amounts = [math.nan if line.money is None else line.money for line in (read, *rest)]
        table["Value"] = ["n/a" if math.isnan(x) else f"{x:z,.0f}" for x in amounts]
        shares = [amount / read.money if read.money > 0 else math.nan for amount in amounts]
    heading = "Share of rows" if read.money is None else "Share of value"
    return Grid(pd.DataFrame(table | {heading: list(map(percent, shares))}))


def audit(frames: Iterable[pd.DataFrame]) -> Grid:
    """Several results' audits as one. Where two have the same item, the earlier one's stands."""
    lines = reduce(lambda old, new: pd.concat([old, new[~new["item"].isin(old["item"])]]), frames)
    table = {"Item": lines["item"].map(upper_first), "Count": lines["count"].map("{:,.0f}".format)}
    return Grid(pd.DataFrame(table | ({"Detail": lines["detail"]} if any(lines["detail"]) else {})))


def _landmark_times(curves: Curves, measure: Measure) -> Floats:
    end = max(curve.end for curve in curves.curves.values())
    if curves.kind.of_events and len(curves.groups) == 1:
        steps = curves.to_frame().query("events > 0")["time"].to_numpy()
        if 0 < len(steps) <= _MOST_LANDMARKS:
            return steps
    solid = replace(curves, quote_at=None).landmark if curves.kind.of_events else None
    times = round_times(measure, solid or end)
    asked = [time for time in [curves.quote_at] if time is not None and time <= end]
    others = [time for time in times if not np.isclose(time, asked, rtol=0.002).any()]
    return np.sort([*others, *asked][-_MOST_LANDMARKS:])


def _spans(frame: pd.DataFrame, show: Show) -> list[str]:
    return [span_text(show, *pair) for pair in zip(frame["lower"], frame["upper"], strict=True)]
