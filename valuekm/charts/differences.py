"""Differences from a control over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from valuekm.charts import panels, theme
from valuekm.charts.lines import Plot
from valuekm.charts.series import Series, by_group, value_range
from valuekm.charts.theme import Spec
from valuekm.charts.time_axis import tick_times, time_position, time_scale, time_title
from valuekm.core.measures import Measure


def difference_spec(
    frame: pd.DataFrame,
    measure: Measure,
    *,
    control: Any,
    level: float,
    time_unit: str | None = None,
    total: str = "",
    order: Sequence[Any] = (),
) -> Spec:
    """Each group's difference over time, from `group`, `time`, `difference`, `lower`, `upper`.

    `total` names a running total, whose limits hold at each time alone and not at all at once.
    `order` lists the groups as the chart of their curves does, to give each the same colour.
    """
    groups = by_group(frame.rename(columns={"difference": "estimate"}))
    order = order if groups.keys() <= set(order) else list(groups)
    hues = dict(zip(order, theme.palette([False] * len(order)), strict=True))
    colours = [hues[group] for group in groups]
    scale = time_scale(measure, time_unit)
    series = []
    for name, colour, columns in zip(theme.distinct(groups), colours, groups.values(), strict=True):
        known = np.isfinite(columns["estimate"])
        # A point with no limits is the least sure, and would look the surest.
        faint = np.isnan(columns["lower"]) & (not measure.steps)
        drawn = columns | {"time": columns["time"] / scale, "faint": faint}
        line = Series(name, colour, measure.steps, drawn)
        series.append(line.take(known))

    # The band is what shows whether a difference is clear, so most of it must be in view.
    limits = [line[limit] for line in series for limit in ("lower", "upper")]
    typical = [
        np.median(finite, keepdims=True) for x in limits if (finite := x[np.isfinite(x)]).size
    ]
    low, high = value_range([*(line["estimate"] for line in series), *typical], limits, reach=1)
    end = max(line["time"].max(initial=0) for line in series) or 1
    ticks = tick_times(end * scale, measure, time_unit) / scale
    x = time_position(time_title(measure, time_unit), end, ticks, points=not measure.steps)
    each_period = " so far" if total else f" in each {measure.unit or 'period'}"
    unit = ", percentage points" if measure.share else each_period
    y = theme.position(
        "estimate",
        f"Difference{unit}",
        (min(low, -0.08 * high), max(high, -0.08 * low)),
        **theme.change_ticks(measure.share),
    )
    apart = len(series) > panels.MOST_TOGETHER
    plot = Plot(series, x, y, theme.WIDTH, "" if len(series) > 1 else None, apart)
    tooltip = {
        "Group": "datum.series",
        "Time": theme.figure_text("time", share=False),
        "Difference": theme.figure_text("estimate", measure.share, signed=True),
        "Interval" if total else "Band": theme.interval_text(measure.share, signed=True),
    }
    bands = plot.bands()
    marks = [*bands, *plot.lines(), theme.reference("y", 0), *plot.points()]
    who = series[0].name if len(series) == 1 else "each group"
    title = f"{total or measure.quantity}: {who} minus {theme.clean(control)}"
    holds = "interval at each time" if total else "band, which holds at all times at once"
    subtitle = f"Shaded: {level * 100:g}% {holds}."
    subtitle += " Faint: too few for limits." if any(line["faint"].any() for line in series) else ""
    subtitle = subtitle if bands else "Too few for a band."
    return panels.fitted(marks + plot.tooltips(tooltip), plot.names, title, subtitle)
