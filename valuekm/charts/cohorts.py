"""A panel as it was observed: the cohort triangle, movements of value, and single customers."""

import math

import numpy as np
import pandas as pd

from valuekm.charts import theme
from valuekm.charts.series import by_group, runs, value_range
from valuekm.charts.theme import Spec, field, layer, records
from valuekm.charts.time_axis import tick_times
from valuekm.core.measures import Measure, number

#: Past these, neighbouring cohorts or periods are drawn as one.
_MOST_CELLS, _MOST_BARS = 72, 100
#: Past this many periods there is no room for a figure on each: on bars, and in cells.
_MOST_FIGURES, _MOST_CELL_FIGURES = 20, 30
_MOVEMENTS = {
    "grown": ("Grown", theme.BLUE),
    "new": ("New", theme.PALETTE[2]),
    "returned": ("Come back", theme.PALETTE[5]),
    "shrunk": ("Shrunk", theme.PALETTE[4]),
    "lost": ("Lost", theme.ORANGE),
}
_CUSTOMER_HEIGHT = 84
_PERIODS_TEXT = "datum.period + (datum.stop > datum.period ? ' to ' + datum.stop : '')"


def cohorts_spec(frame: pd.DataFrame, measure: Measure) -> Spec:
    """The cohort triangle, from `cohort`, `period`, `customers`, `value` and `retention`."""
    share = bool(frame["retention"].notna().any())
    cells, names, pooled = _cells(frame, share)
    last = int(cells["stop"].max())
    # Period 0 is 100% by definition, and would leave the rest of the triangle all one shade.
    later = cells.loc[cells["period"] > 0, "figure"].dropna()
    top = float(later.quantile(0.98)) if len(later) else 0
    top = float(f"{top:.2g}") if top > 0 else 1
    rows = records(
        cohort=np.array(names)[cells["row"]],
        start=cells["period"] - 0.5,
        end=cells["stop"] + 0.5,
        **{name: cells[name] for name in ("period", "stop", "figure", "customers", "complete")},
    )
    x = _period_axis(measure, int(cells["period"].min()), last)
    step = max(8, min(26, 480 // len(names)))
    y = {
        "field": "cohort",
        "type": "ordinal",
        "scale": {"domain": names},
        "axis": theme.axis_style(
            f"Cohort ({measure.members})",
            labelOverlap="greedy",
            labelSeparation=2,
            ticks=False,
            domain=False,
            labelPadding=6,
        ),
    }
    key = {
        "title": None,
        "orient": "top",
        "offset": 8,
        "gradientLength": 160,
        "gradientThickness": 8,
        "values": [0, top],
        "format": ",.2~p" if share else ",.2~r",
        "labelExpr": "datum.label + (datum.value ? ' or more' : '')",
    }
    shades = {"scheme": "blues", "clamp": True}
    colour = field("figure", scale={"domain": [0, top], **shades}, legend=key)
    if share:
        colour["condition"] = {"test": "datum.period == 0", "value": "#6b6b6b"}
    tooltip = {
        "Cohort": "datum.cohort",
        "Period": _PERIODS_TEXT,
        "Retention" if share else "Value each": theme.figure_text("figure", share),
        "Number observed": theme.figure_text("customers", share=False)
        + " + (datum.complete ? '' : ' (part of the cohort)')",
    }
    rows = [row for row in rows if row["figure"] is not None]
    box = {"x": field("start"), "x2": {"field": "end"}, "y": y}
    cell = {"type": "rect", "stroke": "white", "strokeWidth": 0.6 if last < 40 else 0, "clip": True}
    marks = [theme.with_tooltip(layer(rows, cell, **box | {"x": x}, fill=colour), tooltip)]
    partial = [row for row in rows if not row["complete"]]
    if partial:
        outline = {"type": "rect", "filled": False, "stroke": theme.ORANGE, "strokeWidth": 1}
        marks.append(layer(partial, outline, **box))
    if last < _MOST_CELL_FIGURES and step >= 14:
        # With a prefix, 0.5 would read "500m".
        style = "',.0%'" if share else "abs(datum.figure) < 1 ? '.2~f' : '.3~s'"
        text = theme.words(
            fontSize={"expr": f"min(10, {theme.PLOT_WIDTH} / {2.6 * (last + 1):.1f})"},
            text={"expr": f"format(datum.figure, {style})"},
            fill={"expr": f"datum.figure > {0.55 * top:.6g} ? 'white' : '#1a1a1a'"},
            opacity={"expr": f"{theme.PLOT_WIDTH} > {20 * (last + 1)} ? 1 : 0"},
        )
        marks.append(theme.with_tooltip(layer(rows, text, x=field("period"), y=y), tooltip))
    title = "Share of each cohort's starting value" if share else "Value per customer, by cohort"
    notes = ["As observed."]
    notes += ["Outlined: only part of the cohort has come this far."] if partial else []
    notes += ["Each cell is the mean of several cohorts or periods."] if pooled else []
    return theme.figure(marks, title, " ".join(notes), height=step * len(names))


def _cells(frame: pd.DataFrame, share: bool) -> tuple[pd.DataFrame, list[str], bool]:
    """The triangle in few enough cells to draw, its rows' names, and whether any were pooled."""
    codes, cohorts = pd.factorize(frame["cohort"])
    period = frame["period"].to_numpy()
    tall, wide = (math.ceil(count / _MOST_CELLS) for count in (len(cohorts), period.max() or 1))
    figure = frame["retention"] if share else frame["value"] / frame["customers"]
    weight = frame["customers"].where(figure.notna(), 0)
    cells = (
        frame.assign(total=figure * weight, weight=weight, complete=frame.get("complete", True))
        # Rounding up keeps period 0, the baseline, in a column of its own.
        .groupby([pd.Series(codes // tall, frame.index, name="row"), -(-period // wide)])
        .agg(
            period=("period", "min"),
            stop=("period", "max"),
            total=("total", "sum"),
            weight=("weight", "sum"),
            complete=("complete", "all"),
        )
        .reset_index("row")
    )
    cells["figure"] = cells["total"] / cells["weight"]
    cells["customers"] = (cells["weight"] / (cells["stop"] - cells["period"] + 1)).round()
    cells["complete"] |= tall * wide > 1
    sizes = frame["customers"].groupby(codes).max().groupby(lambda code: code // tall).sum()
    names = [f"{name} ({size:,.0f})" for name, size in zip(cohorts[::tall], sizes, strict=True)]
    return cells, theme.distinct(names), tall * wide > 1


def movements_spec(frame: pd.DataFrame, measure: Measure) -> Spec:
    """Value gained above the axis and lost below it, from `period` and the movements."""
    wide = math.ceil(len(frame) / _MOST_BARS) or 1
    blocks = frame.groupby(np.arange(len(frame)) // wide)
    kinds = {
        name: look for name, look in _MOVEMENTS.items() if name != "new" or any(frame.get(name, ()))
    }
    sums = {name: blocks[name].sum().to_numpy(dtype=float) for name in kinds}
    first, last = blocks["period"].min().to_numpy(), blocks["period"].max().to_numpy()
    when = {"period": first, "stop": last}
    rows: list[Spec] = []
    up, down = np.zeros(len(first)), np.zeros(len(first))
    for name, amount in sums.items():
        base = np.where(amount >= 0, up, down)
        span = {"start": first - 0.4, "end": last + 0.4, "base": base, "top": base + amount}
        rows += records(series=_MOVEMENTS[name][0], amount=amount, **when, **span)
        up, down = up + amount.clip(min=0), down + amount.clip(max=0)
    net = records(series="Net change", amount=up + down, middle=(first + last) / 2, **when)

    names, colours = zip(*kinds.values(), ("Net change", "#222222"), strict=True)
    fill = theme.keyed(names, colours, theme.legend(names, symbolType="square"))
    x = _period_axis(measure, int(min(first, default=1)), int(max(last, default=1)))
    y = theme.position(
        "base",
        measure.in_money("Change in value"),
        value_range([up, down], []),
        **theme.change_ticks(share=False) | {"tickCount": 9},
    )
    tooltip = {
        "Period": _PERIODS_TEXT,
        "Movement": "datum.series",
        "Value": theme.figure_text("amount", share=False, signed=True),
    }
    ends = {"x2": {"field": "end"}, "y2": {"field": "top"}}
    dot = {"type": "square", "size": 40 if len(net) <= 40 else 14, "opacity": 1, "stroke": "white"}
    marks = [
        layer(rows, {"type": "rect", "clip": True}, x=x, y=y, fill=fill, **ends),
        layer(net, dot | {"strokeWidth": 1}, x=field("middle"), y=field("amount"), fill=fill),
    ]
    unit = measure.unit or "period"
    subtitle = f"Against the {unit} before, among the {measure.members} observed in both."
    subtitle += f" Each bar adds up {wide} {unit}s." if wide > 1 else ""
    marks = [theme.with_tooltip(part, tooltip) for part in marks]
    return theme.figure(marks, "Value grown, shrunk, lost and come back", subtitle)


def customers_spec(frame: pd.DataFrame, measure: Measure, *, after: int) -> Spec:
    """A row of bars for each customer, from `customer`, `period`, `value` and `alive`."""
    customers = by_group(frame[["customer", "period", "value", "alive"]], "customer")
    readings = ("Alive by the rule", "Dead by the rule")
    bars: list[Spec] = []
    dead: list[Spec] = []
    headings: list[Spec] = []
    # Each customer has one unit of the y axis, counted downwards, and a scale of their own.
    for row, (name, own) in enumerate(
        zip(theme.distinct(customers), customers.values(), strict=True)
    ):
        period, value, alive = own["period"], own["value"], own["alive"] > 0
        low, high = min(value.min(), 0), max(value.max(), 0)
        scale = 0.52 / (high - low or 1)
        zero = -row - 0.92 - low * scale
        bars += records(
            customer=name,
            series=np.where(alive, *readings),
            period=period,
            text=[number(amount).removesuffix(".00").removesuffix(".0") for amount in value],
            start=period - 0.4,
            end=period + 0.4,
            base=zero,
            top=zero + value * scale,
            above=zero + value.clip(min=0) * scale,
        )
        for start, stop in runs(~alive):
            span = {"start": period[start] - 0.5, "end": period[stop - 1] + 0.5}
            dead += records(base=-row - 0.94, top=-row - 0.22, **span)
        headings += records(
            text=f"{name} (peak {number(high).removesuffix('.00')})",
            at=-row - 0.12,
            base=zero,
            start=period[0] - 0.5,
            end=period[-1] + 0.5,
        )
    last = int(frame["period"].max())
    x = _period_axis(measure, int(frame["period"].min()), last)
    y = theme.position("base", None, (-len(customers), 0)) | {"axis": None}
    key = theme.legend(readings, symbolType="square")
    fill = theme.keyed(readings, (theme.BLUE, theme.ORANGE), key)
    across = {"x": field("start"), "x2": {"field": "end"}, "y": field("base")}
    box = across | {"y2": {"field": "top"}}
    tooltip = {
        "Customer": "datum.customer",
        "Period": "datum.period",
        "Value": "datum.text",
        "Reading": "datum.series",
    }
    heading = theme.words(align="left", fontWeight="bold", limit=300)
    bar = layer(bars, {"type": "rect", "clip": True}, **box | {"x": x, "y": y}, fill=fill)
    marks = [
        theme.with_tooltip(bar, tooltip),
        layer(dead, {"type": "rect", "fill": theme.ORANGE, "fillOpacity": 0.12}, **box),
        layer(headings, {"type": "rule", "color": theme.GREY}, **across),
        layer(headings, heading, x={"value": 0}, y=field("at"), text={"field": "text"}),
    ]
    if last < _MOST_FIGURES:
        room = 5.6 * max(len(row["text"]) for row in bars) * (last + 1)
        fits = {"expr": f"{theme.PLOT_WIDTH} > {room:.0f} ? 1 : 0"}
        amounts = theme.words(fontSize=10, dy=-6, opacity=fits)
        marks.append(
            layer(bars, amounts, x=field("period"), y=field("above"), text={"field": "text"})
        )
    subtitle = (
        f"The rule: dead from the first run of {measure.span(after)} without value, whatever "
        "comes later. Each row has its own scale."
    )
    title = f"Each customer's value per {measure.unit or 'period'}"
    return theme.figure(marks, title, subtitle, height=_CUSTOMER_HEIGHT * len(customers))


def _period_axis(measure: Measure, first: int, last: int) -> Spec:
    """An axis on which each period is a column one unit wide."""
    every = last < _MOST_FIGURES
    ticks = list(range(last + 1)) if every else tick_times(last, measure).tolist()
    domain = (first - 0.5, last + 0.5)
    return theme.position(
        "start", measure.clock, domain, values=ticks, format=",d", grid=False, labelFlush=False
    )
