"""What a trial's figure adds to its curves: lines at the medians, and text in a free corner."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from valuekm.charts import theme
from valuekm.charts.lines import Plot
from valuekm.charts.theme import Spec, field, layer, records

_LINE, _CHARACTER, _INSET = 14, 5.6, 10


def median_lines(plot: Plot, medians: Sequence[float]) -> list[Spec]:
    """A line across at one half, and one down from each series' median that is on the axis."""
    (_, end), (low, _) = plot.x["scale"]["domain"], plot.y["scale"]["domain"]
    found = [(line.name, at) for line, at in zip(plot.series, medians, strict=True) if at <= end]
    if not found:
        return []
    names, times = zip(*found, strict=True)
    rule = {"type": "rule", "strokeDash": [2, 3], "clip": True}
    reach = {"series": names, "time": times} if plot.apart else {"time": max(times)}
    across = records(start=0.0, half=0.5, **reach)
    down = records(series=names, time=times, half=0.5, foot=float(low))
    place = {"x": field("time"), "y": field("half")}
    return [
        layer(across, rule | {"color": theme.GREY}, x2={"field": "start"}, **place),
        layer(down, rule, y2={"field": "foot"}, stroke=plot.colour(), **place),
    ]


def corner_note(plot: Plot, text: str, height: int, medians: Sequence[float] = ()) -> list[Spec]:
    """Lines of text in the corner where they cover least; bottom left, among equals."""
    lines = [theme.clean(line) for line in str(text).splitlines()]
    (_, end), (low, high) = plot.x["scale"]["domain"], plot.y["scale"]["domain"]
    wide = (_CHARACTER * max(map(len, lines)) + _INSET) / plot.pixels
    tall = _LINE * (len(lines) + 1.5) / height

    def covered(corner: tuple[bool, ...]) -> float:
        top, right = corner
        times = end * (np.linspace(0, min(wide, 1), 50) + right * max(1 - wide, 0))
        cover = 0.0 if top else 5.0 * sum(times[0] <= at <= times[-1] for at in medians)
        for line in plot.series:
            rows = np.searchsorted(line["time"], times[times <= line["time"].max(initial=-1)])
            heights = (line["estimate"][rows] - low) / (high - low)
            cover += np.count_nonzero((1 - heights if top else heights) < tall)
        return cover

    top, right = min(product((False, True), repeat=2), key=covered)
    # At the top, one line is left free for the name of the horizon.
    drop = _LINE * (np.arange(len(lines)) + (1.5 if top else -len(lines)))
    side = {"align": "right", "dx": -_INSET} if right else {"align": "left", "dx": _INSET}
    place = {"x": {"value": "width" if right else 0}, "y": {"value": 0 if top else "height"}}
    mark = theme.words(dy={"expr": "datum.drop"}, **side)
    return [layer(records(text=lines, drop=drop), mark, text={"field": "text"}, **place)]
