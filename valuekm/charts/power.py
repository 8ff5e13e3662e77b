"""A test's power against its size."""

import pandas as pd

from valuekm.charts import theme
from valuekm.charts.theme import Spec, field, layer, records


def power_spec(frame: pd.DataFrame, plan: tuple[int, float], *, title: str, x_title: str) -> Spec:
    """From `customers` and `power`, with the planned point marked."""
    size, power = plan
    rows = records(size=frame["customers"].to_numpy(), estimate=frame["power"].to_numpy())
    x = theme.position("size", x_title, (0, frame["customers"].max()), format=",d", tickCount=4)
    y = theme.position("estimate", "Power", (0, 1), format=".0%", tickCount=5)
    point = [{"size": size, "estimate": power, "text": f"{power:.0%} with {size:,}"}]
    place = {"x": field("size"), "y": field("estimate")}
    tooltip = {"Size": "format(datum.size, ',d')", "Power": theme.figure_text("estimate", True)}
    dot = {"type": "circle", "opacity": 1}
    marks = [
        layer(rows, {"type": "line", "color": theme.BLUE, "strokeWidth": 2}, x=x, y=y),
        theme.with_tooltip(layer(rows, dot | {"color": theme.BLUE, "size": 24}, **place), tooltip),
        theme.reference("x", size),
        layer(point, dot | {"color": theme.ORANGE, "size": 100}, **place),
        layer(point, theme.words(align="left", dx=8, dy=14), text={"field": "text"}, **place),
    ]
    return theme.figure(marks, title, "Each point is from replays of your own history.")
