"""Numbers at risk, as text under the time axis of the same layered chart."""

from collections.abc import Mapping, Sequence

import numpy as np

from valuekm.charts import theme
from valuekm.charts.series import Series
from valuekm.charts.theme import PLOT_WIDTH, Spec, field, layer, records, words
from valuekm.core.arrays import Floats

_TOP, _LINE, _GAP, _CHARACTER = 58, 16, 6, 6.4
#: A longer name would squeeze the plot, so names then stand above their rows.
_LONGEST_NAME_BESIDE = 16


def at_risk_layers(
    rows: Sequence[Series], headings: Mapping[str, str], colour: Spec, span: float
) -> list[Spec]:
    """For each column in `headings`, its figures at each `time` in a row for each series.

    `span` is the length of the axis.
    """
    widest = _CHARACTER * max(
        len(count_text(n)) for row in rows for name in headings for n in row[name]
    )
    named = len(colour["scale"]["domain"]) > 1
    above = named and max(len(series.name) for series in rows) > _LONGEST_NAME_BESIDE
    numbers: list[Spec] = []
    names: list[Spec] = []
    titles, drop = [], _TOP
    for column, heading in headings.items():
        titles.append({"text": heading, "drop": drop})
        for series in rows:
            drop += _LINE * (1 + above)
            drop += above * theme.LINE * (theme.lines(series.name, theme.NARROWEST) - 1)
            needs = np.ceil((widest + 4) * span / room(series["time"]))
            texts = list(map(count_text, series[column]))
            numbers += records(time=series["time"], text=texts, drop=drop, needs=needs)
            names.append({"series": series.name, "drop": drop - _LINE * above})
        drop += _LINE + _GAP

    shown = f"{PLOT_WIDTH} >= datum.needs ? 1 : 0"
    drop_by_row = {"expr": "datum.drop"}
    under = {"y": {"value": "height"}}
    corner = {"x": {"value": 0}, **under}
    left = -round(widest / 2)
    title = words(align="left", dx=left, dy=drop_by_row, fontWeight="bold")
    counts = words(dy=drop_by_row, opacity={"expr": shown})
    layers = [
        layer(titles, title, text={"field": "text"}, **corner),
        layer(numbers, counts, x=field("time"), text={"field": "text"}, **under),
    ]
    if named:
        name = theme.label(f"max({PLOT_WIDTH}, {theme.NARROWEST})", "datum.drop", dx=left)
        if not above:
            name |= {"align": "right", "dx": left - 22}
        beside = {"xOffset": left - 12, "yOffset": {"expr": "datum.drop - 1"}}
        swatch = {"type": "square", "size": 60, "opacity": 1, **beside}
        layers += [
            layer(names, name, **corner),
            layer(names, swatch, fill=colour, **corner),
        ]
    return layers


def count_text(count: float) -> str:
    return f"{count:,.0f}" if np.isfinite(count) else ""


def room(times: Floats) -> Floats:
    """How far each column is from the nearest one that outranks it.

    As a plot narrows, columns that would overlap give way: every second, then every fourth.
    """
    place = np.arange(len(times))
    stride = place & -place
    padded = np.concatenate([times, np.full(len(times), np.inf)])
    room = np.minimum(times - times[place - stride], padded[place + stride] - times)
    return np.where(place == 0, np.inf, room)
