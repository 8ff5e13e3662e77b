"""Parts that several reports have."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from valuekm.charts.cohorts import cohorts_spec, movements_spec
from valuekm.charts.time_axis import time_scale
from valuekm.core.groups import ALL
from valuekm.core.keywords import keyword
from valuekm.core.options import Options
from valuekm.results import landmarks, privacy
from valuekm.results.curves import Curves
from valuekm.results.display import Figure, Text
from valuekm.results.pages import tables
from valuekm.results.pages.page import ForIndex, Parts
from valuekm.results.panel import Panel

#: One page of `each` can be quoted at round times up to these multiples of its own landmark.
_FURTHER = (1, 30, 1000)


def together(named: Mapping[str, Curves], **options: Any) -> Parts:
    """Ungrouped curves of one kind on one chart, under the given names, with their table."""
    first = next(iter(named.values()))
    both = replace(first, curves={name: each.curves[ALL] for name, each in named.items()})
    yield both.figure(**options)
    yield tables.landmarks(both, options.get("time_unit"))


def cohorts(panel: Panel) -> Parts:
    """The cohort triangle, without the cells that too few customers stand behind."""
    table = panel.cohorts()
    enough = privacy.enough_behind(table)
    if enough["cohort"].nunique() > 1:  # one row would only repeat the curve
        yield Figure(lambda: cohorts_spec(enough, panel.measure()))
        if len(enough) < len(table):
            yield Text(f"Cells with fewer than {privacy.FEWEST} customers are not shown.", "note")


def movements(panel: Panel) -> Parts:
    """Value lost and come back, in the periods that enough customers have finished."""
    enough = privacy.enough_behind(panel.movements(), panel.size)
    if len(enough):
        yield Figure(lambda: movements_spec(enough, panel.measure()))


def unit_caution(curves: Curves, options: Options) -> Parts:
    """A caution if the horizon may have been meant in `time_unit`."""
    measure = replace(curves.measure, shown_unit="")
    scale, horizon = time_scale(measure, options.time_unit), options.horizon
    if horizon and scale > 1 and horizon * scale <= max(c.end for c in curves.curves.values()):
        yield Text(
            f"The horizon is {measure.span(horizon)}: it is in the data's unit. For "
            f"{horizon:g} on the chart, give {keyword('horizon', round(horizon * scale))}.",
            "note",
        )


def for_index(curves: Curves, lead: str = "") -> Parts:
    """The headline at each round time to which enough were followed, those who left included."""
    if (own := curves.landmark) is None:
        return
    times = np.unique(np.hstack([landmarks.round_times(curves.measure, own * k) for k in _FURTHER]))
    times = np.union1d(times, [own])
    findings = {
        time: f"{lead} {curves.quoted_at(time).headline}".strip()
        for time in times.tolist()
        if time <= own or not all(curves.doubt(c, time) for c in curves.curves.values())
    }
    yield ForIndex(own, findings)
