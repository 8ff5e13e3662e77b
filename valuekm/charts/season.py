"""Calendar effects over time."""

import pandas as pd

from valuekm.charts import panels, theme
from valuekm.charts.lines import Plot
from valuekm.charts.series import Series, by_group, value_range
from valuekm.charts.theme import Spec
from valuekm.charts.time_axis import date_position, date_text
from valuekm.core.groups import ALL
from valuekm.core.measures import interval_name


def season_spec(frame: pd.DataFrame, *, period: str, level: float) -> Spec:
    """From `group`, `date`, `effect`, `lower`, `upper` and `observed`."""
    dates = frame["date"].to_numpy("datetime64[D]")
    days = frame.drop(columns="date").assign(time=dates.astype(float))
    groups = by_group(days.rename(columns={"effect": "estimate"}))
    names = theme.distinct("whole log" if group == ALL else group for group in groups)
    series = [
        Series(name, colour, False, columns | {"faint": columns["observed"] == 0})
        for name, colour, columns in zip(names, theme.PALETTE, groups.values(), strict=False)
    ]

    x = date_position("time", days["time"].min(), days["time"].max())
    limits = [line[limit] for line in series for limit in ("lower", "upper")]
    domain = value_range([line["estimate"] for line in series], limits)
    y = theme.position("estimate", "Times the usual value", domain, tickCount=6)
    apart = len(series) > panels.MOST_TOGETHER
    plot = Plot(series, x, y, theme.WIDTH, None if list(groups) == [ALL] else "", apart)
    tooltip = {
        "Around": date_text("time"),
        "Effect": theme.figure_text("estimate", share=False),
        "Interval": theme.interval_text(share=False),
    }
    end = days["time"][days["observed"]].max()
    marks = [*plot.bands(), *plot.lines(), theme.reference("y", 1), *plot.points()]
    marks += [*plot.landmark(end, "last observed"), *plot.tooltips(tooltip)]
    subtitle = (
        "For customers of the same age and cohort. Faint: assumed for the time to come. "
        f"Shaded: {interval_name(level)}."
    )
    return panels.fitted(marks, plot.names, f"The season: how busy each {period} was", subtitle)
