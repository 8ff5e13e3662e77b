"""Charts of the business review: a waterfall, movements by period, and lines with a forecast."""

from typing import Any

import numpy as np
import pandas as pd

from valuekm.charts import panels, theme
from valuekm.charts.series import value_range
from valuekm.charts.theme import Spec, field, layer, records
from valuekm.charts.time_axis import date_position, date_text
from valuekm.core.groups import ALL

#: The label and colour of each movement of a whole business.
MOVEMENT_STYLES = {
    "new": ("New", "#009e73"),
    "reactivation": ("Came back", "#63c1ee"),
    "expansion": ("Spent more", theme.BLUE),
    "contraction": ("Spent less", "#d9a800"),
    "churn": ("Stopped", theme.ORANGE),
    "no_customer": ("No customer id", "#cc79a7"),
}
_MOST_BANDS = 3


def waterfall_spec(steps: pd.DataFrame, *, title: str, subtitle: str, y_title: str) -> Spec:
    """From `name`, `label`, `amount` and `text`: any start and movements, and then the end."""
    amount = steps["amount"].to_numpy(float)
    top = np.append(amount[:-1].cumsum(), amount[-1])
    base = np.append(0, top[:-1])
    base[-1] = 0
    labels = steps["label"].tolist()
    rows = records(
        series=labels, text=steps["text"], base=base, top=top, above=np.maximum(base, top)
    )
    colours = [MOVEMENT_STYLES.get(name, ("", theme.GREY))[1] for name in steps["name"]]
    narrow = f"{theme.PLOT_WIDTH} < {66 * len(steps)}"
    axis = theme.axis_style(
        None,
        grid=False,
        labelOverlap=False,
        labelAngle={"expr": f"{narrow} ? -40 : 0"},
        labelAlign={"expr": f"{narrow} ? 'right' : 'center'"},
    )
    x = {"field": "series", "type": "nominal", "sort": labels, "axis": axis}
    low, high = value_range([top], [])
    y = theme.position("base", y_title, (low, 1.05 * high), tickCount=6)
    joins = records(series=labels[:-1], following=labels[1:], base=top[:-1])
    marks = [
        layer(
            joins,
            {"type": "rule", "color": theme.GREY},
            x=x,
            x2={"field": "following"},
            y=field("base"),
        ),
        layer(
            rows,
            {"type": "bar", "width": {"band": min(0.7, 0.15 * len(steps))}},
            x=x,
            y=y,
            y2={"field": "top"},
            fill=theme.keyed(labels, colours),
        ),
        layer(rows, theme.words(dy=-7), x=x, y=field("above"), text={"field": "text"}),
    ]
    return theme.figure([mark for mark in marks if mark["data"]["values"]], title, subtitle)


def make_empty_spec(title: str, message: str) -> Spec:
    """Draw `message` in place of a chart that has no data."""
    return theme.figure(
        [layer(records(text=[message]), theme.words(), text={"field": "text"})], title, height=60
    )


def history_spec(frame: pd.DataFrame, *, days: float, title: str, y_title: str) -> Spec:
    """Gains above the axis and losses below it, from `date` and some of `MOVEMENT_STYLES`."""
    day = _days(frame["date"])
    rows: list[Spec] = []
    up, down = np.zeros(len(day)), np.zeros(len(day))
    styles = {column: style for column, style in MOVEMENT_STYLES.items() if column in frame}
    for column, (name, _) in styles.items():
        amount = frame[column].to_numpy(float)
        base = np.where(amount >= 0, up, down)
        span = {
            "start": day - 0.4 * days,
            "end": day + 0.4 * days,
            "base": base,
            "top": base + amount,
        }
        rows += records(series=name, amount=amount, time=day, **span)
        up, down = up + amount.clip(min=0), down + amount.clip(max=0)
    names, colours = zip(*styles.values(), ("Net change", "#222222"), strict=True)
    fill = theme.keyed(names, colours, theme.legend(names, symbolType="square"))
    x = date_position("start", day[0] - days / 2, day[-1] + days / 2)
    y = theme.position(
        "base", y_title, value_range([up, down], []), **theme.change_ticks(share=False)
    )
    net = records(series="Net change", amount=up + down, time=day)
    dot = {"type": "square", "size": 30, "opacity": 1, "stroke": "white", "strokeWidth": 1}
    marks = [
        layer(
            rows, {"type": "rect"}, x=x, y=y, fill=fill, x2={"field": "end"}, y2={"field": "top"}
        ),
        layer(net, dot, x=field("time"), y=field("amount"), fill=fill),
    ]
    amounts = theme.figure_text("amount", share=False, signed=True)
    tooltip = {"From": date_text("time"), "Movement": "datum.series", "Value": amounts}
    return theme.figure([theme.with_tooltip(part, tooltip) for part in marks], title)


def lines_spec(
    frame: pd.DataFrame,
    *,
    title: str,
    subtitle: str,
    y_title: str,
    x_title: str = "",
    share: bool = False,
) -> Spec:
    """From `group`, `estimate`, and `date` or `time`; perhaps `lower`, `upper` and `forecast`."""
    frame = frame.assign(**{name: frame.get(name, np.nan) for name in ("lower", "upper")})
    frame = frame.assign(forecast=frame.get("forecast", False)).dropna(subset="estimate")
    dated = "date" in frame
    frame["time"] = _days(frame["date"]) if dated else frame["time"]
    groups = list(dict.fromkeys(frame["group"]))
    names, rows, joins = theme.distinct(groups), [], []
    for name, group in zip(names, groups, strict=True):
        own = frame[frame["group"] == group]
        columns = {c: own[c].to_numpy() for c in ("time", "estimate", "lower", "upper", "forecast")}
        rows += (mine := records(series=name, **columns))
        if own["forecast"].any():  # its line sets out from the last point that was observed
            joins += [row for row in mine if not row["forecast"]][-1:]
    crowded = _MOST_BANDS < len(groups) <= panels.MOST_TOGETHER
    banded = [row for row in rows if row["lower"] is not None and not crowded]
    limits = [frame[name].to_numpy(float) for name in ("lower", "upper") if banded]
    first, last = frame["time"].min(), frame["time"].max()
    x = date_position("time", first, last)
    if not dated:
        x = theme.position("time", x_title, (0, last), tickMinStep=1, format=",d")
    domain = value_range([frame["estimate"].to_numpy(float)], limits)
    y = theme.position("estimate", y_title, domain, format=theme.value_format(share), tickCount=6)
    key = None if groups == [ALL] else theme.legend(names, symbolType="stroke", symbolStrokeWidth=3)
    colours = theme.palette([False] * len(names))

    def drawn(chosen: list[Spec], mark: Spec, **more: Any) -> Spec:
        channels = {"x": x, "y": y, "color": theme.keyed(names, colours, key)}
        return layer(chosen, mark | {"clip": True}, **channels | more)

    ahead = [row for row in rows if row["forecast"]]
    tooltip = {"When": date_text("time") if dated else "datum.time", "Group": "datum.series"}
    tooltip |= {
        "Value": theme.figure_text("estimate", share),
        "Interval": theme.interval_text(share),
    }
    tooltip["This is"] = "datum.forecast ? 'a forecast' : 'observed'"
    marks = [
        drawn(banded, {"type": "area", "opacity": 0.15}, y=field("lower"), y2={"field": "upper"}),
        drawn([row for row in rows if not row["forecast"]], {"type": "line"}),
        drawn(joins + ahead, {"type": "line", "strokeDash": [5, 4]}),
        theme.with_tooltip(drawn(rows, {"type": "circle", "size": 14, "opacity": 1}), tooltip),
    ]
    return panels.fitted([part for part in marks if part["data"]["values"]], names, title, subtitle)


def _days(dates: "pd.Series[Any]") -> Any:
    return dates.to_numpy("datetime64[D]").astype(float)
