"""Kaplan-Meier and value curves, alone or one over another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from valuekm.charts import theme
from valuekm.charts.annotations import corner_note, median_lines
from valuekm.charts.at_risk import at_risk_layers
from valuekm.charts.lines import Plot
from valuekm.charts.panels import COLUMNS, MOST_TOGETHER, Panels
from valuekm.charts.series import SOLID, Columns, Series, by_group, until, value_range
from valuekm.charts.theme import Spec
from valuekm.charts.time_axis import tick_times, time_position, time_scale, time_title
from valuekm.core.arrays import Floats
from valuekm.core.errors import DataError, find_label, unknown
from valuekm.core.groups import ALL, OTHER, label_text
from valuekm.core.keywords import keyword
from valuekm.core.measures import Measure, interval_name
from valuekm.core.options import listed

_DASHES = (SOLID, (6, 3), (2, 2), (8, 3, 2, 3))
#: By default, more bands than this are left out as clutter.
_MOST_BANDS = 4
_MANY_PERIODS = 20
#: The options that a result has applied by the time that it gives its layers.
_OF_RESULTS = ("at_risk", "cumulative", "event_counts", "medians", "hazard_ratio")


@dataclass(frozen=True, eq=False)
class CurveLayer:
    """One result's curves."""

    #: `Curves.to_frame()`.
    frame: pd.DataFrame
    measure: Measure
    #: `Curves.at(times)`, for the numbers under the axis; perhaps with the `events` so far.
    at_risk: pd.DataFrame | None = None
    #: What tells it from other layers; by default the measure's name.
    name: str | None = None
    #: The columns that the groups come from, as the legend's title.
    by: str = ""
    level: float | None = None
    #: New names for its groups.
    labels: Mapping[Any, str] | None = None
    #: Whether its curves rise from 0, so that the axis need not reach 100%.
    rising: bool = False
    #: The medians to mark, by group.
    medians: Mapping[Any, float] | None = None


@dataclass(frozen=True)
class _Options:
    control: Any = None
    dashed: Any = None
    horizon: float | None = None
    title: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    legend_title: str | None = None
    note: str | None = None
    time_unit: str | None = None
    x_range: Sequence[float] | None = None
    y_range: Sequence[float] | None = None
    band: bool | None = None
    panels: bool | None = None
    censor_marks: bool | None = None
    width: int | None = None
    height: int | None = None


class CurvesSpec(dict[str, Any]):
    """A spec that remembers what it was drawn from, so that another can be drawn with it."""

    layers: tuple[CurveLayer, ...]
    options: dict[str, Any]

    def overlaid(self, other: "CurvesSpec") -> "CurvesSpec":
        """Both sets of curves on one chart. Where their options differ, this one's hold."""
        layers = self.layers + other.layers
        if not all(layer.measure.steps for layer in layers):
            # Numbers at risk beneath a value curve would be read as that curve's own.
            layers = tuple(replace(x, at_risk=None) if x.measure.steps else x for x in layers)
        return curves_spec(layers, **other.options | self.options)


def curves_spec(
    layers: Sequence[CurveLayer], *, labels: Mapping[Any, str] | None = None, **options: Any
) -> CurvesSpec:
    """Curves with their bands. The options are those of `Curves.chart`."""
    if labels is not None:
        layers = _relabelled(layers, labels)
    given = {name: value for name, value in options.items() if value is not None}
    known = [option.name for option in fields(_Options)]
    for name in given.keys() - known:
        raise unknown("chart option", name, [*known, "labels", *_OF_RESULTS])
    spec = CurvesSpec(_draw(layers, _Options(**given)))
    spec.layers, spec.options = tuple(layers), given
    return spec


def _relabelled(layers: Sequence[CurveLayer], labels: Mapping[Any, str]) -> list[CurveLayer]:
    if not isinstance(labels, Mapping):
        raise DataError('labels must give each group its new name, such as {"Obs": "Control"}.')
    groups = list(dict.fromkeys(g for layer in layers for g in layer.frame["group"].unique()))
    renamed = {}
    for old, new in labels.items():
        try:
            renamed[groups[find_label("group", old, groups)]] = new
        except DataError:
            if OTHER not in groups:  # else it may be one of the pooled groups
                raise
    return [replace(layer, labels=renamed) for layer in layers]


def _draw(layers: Sequence[CurveLayer], options: _Options) -> Spec:
    _check(layers, options)
    measure = layers[0].measure
    series, counts = _series(layers, options)
    apart = len(layers) == 1 and len(series) > MOST_TOGETHER
    apart = apart if options.panels is None else options.panels and len(series) > 1
    band = apart or len(series) <= _MOST_BANDS if options.band is None else options.band
    x, y = _time_axis(series, counts, measure, options), _value_axis(series, layers, options, band)
    alone = len(series) == 1 and series[0].name == ALL
    by = " / ".join(dict.fromkeys(layer.by for layer in layers if layer.by))
    by = options.legend_title if apart and options.legend_title is not None else by
    title = _title(layers, options.y_label, by) if options.title is None else options.title
    key = None if alone else "" if title.endswith(f", by {by}") else by
    if key is not None and options.legend_title is not None:
        key = options.legend_title
    pixels = (options.width or theme.WIDTH) // (COLUMNS if apart else 1)
    plot = Plot(series, x, y, pixels, key, apart)
    controls = [line.name for line in series if apart and line.colour == theme.GREY][:1]

    bands = plot.bands() if band else []
    ticked = options.censor_marks
    if ticked is None:
        ticked = not apart and all(line.steps for line in series)
    ticks = plot.censor_marks() if ticked else []

    marks = [
        *bands,
        *(plot.behind(*controls) if controls else []),
        *plot.lines(),
        *plot.points(),
        *ticks,
    ]
    low, high = y["scale"]["domain"]
    if measure.share and high > 1.05:
        marks.append(theme.reference("y", 1))
    if low < 0:
        marks.append(theme.reference("y", 0))
    horizon: list[Spec] = []
    if options.horizon is not None:
        horizon = plot.landmark(options.horizon / time_scale(measure, options.time_unit), "horizon")
    medians = [line.median for line in series]
    halves = median_lines(plot, medians)
    marks += horizon + halves
    if options.note and not apart:
        marks += corner_note(plot, options.note, options.height or theme.HEIGHT, medians)
    marks += plot.tooltips(_tooltip(layers, series, alone))
    headings = {}
    if counts:
        heading = (
            "Number at risk" if counts[0].steps else f"{measure.members.capitalize()} observed"
        )
        headings["n"] = heading
        if all("events" in row.columns for row in counts):
            headings["events"] = "Cumulative events"
    if counts and not apart:
        start, end = x["scale"]["domain"]
        marks += at_risk_layers(counts, headings, plot.colour(), end - start)

    levels = {layer.level for layer in layers}
    level = levels.pop() if len(levels) == 1 else None
    notes = {
        f"Shaded: {interval_name(level) if level else 'confidence interval'}.": bands,
        "Too many curves to shade intervals.": not band and options.band is None,
        f"Grey: {''.join(controls)}.": controls,
        "Upright line: the horizon.": apart and horizon,
        "Ticks: censored.": ticks,
        "Dotted: medians.": halves,
        "No median is reached here.": not halves and any(layer.medians for layer in layers),
        f"Every point rests on few {measure.members}.": any(map(_all_thin, layers)),
        f"Faint: few {measure.members}, or a very wide interval.": any(
            line["faint"].any() for line in series
        ),
        "Arrowheads: off the scale.": plot.off_scale,
    }
    subtitle = " ".join(note for note, applies in notes.items() if applies)
    if apart:
        grid = Panels(marks, plot.names, counts, headings, str(options.note or ""), options.height)
        return grid.figure(title, subtitle, options.width)
    return theme.figure(marks, title, subtitle, width=options.width, height=options.height)


def _check(layers: Sequence[CurveLayer], options: _Options) -> None:
    if len({layer.measure.share for layer in layers}) > 1:
        raise DataError(
            "A share and an amount of money cannot go on one axis. "
            "Set the charts side by side: a.chart() | b.chart()."
        )
    for name, size in (("width", options.width), ("height", options.height)):
        if size is not None and not (isinstance(size, int) and size >= 50):
            raise DataError(f"{name} is {size!r}. Give a whole number of pixels, from 50 up.")
    horizon = options.horizon
    if horizon is not None and not (isinstance(horizon, Real) and 0 < horizon < np.inf):
        raise DataError(f"The horizon must be a number above 0, not {horizon!r}.")
    if options.x_range is not None and not (_is_range(options.x_range) and options.x_range[0] == 0):
        raise DataError(
            f"The time axis must run from 0 to a later time, as in {keyword('x_range', (0, 60))}."
        )
    if options.y_range is not None and not _is_range(options.y_range):
        raise DataError(f"Give a low and a high value, as in {keyword('y_range', (0.5, 1))}.")


def _is_range(given: Sequence[float]) -> bool:
    ends = np.asarray(given)
    return ends.shape == (2,) and ends.dtype.kind in "iuf" and 0 < ends[1] - ends[0] < np.inf


def _series(layers: Sequence[CurveLayer], options: _Options) -> tuple[list[Series], list[Series]]:
    """The lines to draw, and the rows of numbers at risk."""
    groups = [by_group(layer.frame) for layer in layers]
    looks = iter(_looks(layers, groups, options))
    series: list[Series] = []
    counts: list[Series] = []
    end = np.inf if options.x_range is None else options.x_range[1]
    unit = options.time_unit or next((x.measure.unit for x in layers if x.measure.unit), None)
    for layer, found in zip(layers, groups, strict=True):
        unknown_unit = not layer.measure.unit and options.time_unit is None
        scale = time_scale(layer.measure, None if unknown_unit else unit)
        fades = "thin" in layer.frame and not _all_thin(layer)
        numbers = {} if layer.at_risk is None else by_group(layer.at_risk)
        for label, columns in found.items():
            faint = columns["thin"] > 0 if fades else np.zeros(len(columns["time"]), dtype=bool)
            drawn = columns | {"time": columns["time"] / scale, "faint": faint}
            name, colour, dash = next(looks)
            median = (layer.medians or {}).get(label, np.nan) / scale
            line = Series(name, colour, layer.measure.steps, drawn, dash, median)
            known = np.isfinite(columns["estimate"])
            series.append(until(line if known.all() else line.take(known), end))
            if label in numbers:
                row = replace(line, columns=_in_order(numbers[label], scale))
                row = row.take(row["time"] <= end * (1 + 1e-9))
                counts += [row] if len(row["time"]) else []
    # The rows stand under the axis's ticks, so they must all be for the same times.
    ticks = _ticks(counts)
    aligned = all(np.array_equal(row["time"], ticks[: len(row["time"])]) for row in counts)
    return series, counts if aligned else []


def _looks(
    layers: Sequence[CurveLayer], groups: Sequence[Iterable[Any]], options: _Options
) -> list[tuple[str, str, tuple[int, ...]]]:
    """Each line's name, colour and dash. A colour tells the group, and a dash the result."""
    titles = [layer.name or layer.measure.name for layer in layers]
    every = list(dict.fromkeys(label for labels in groups for label in labels))
    asked = (every[find_label("group", label, every)] for label in listed(options.dashed))
    dashed = dict(zip(asked, cycle(_DASHES[1:])))
    names: list[str] = []
    hues, dashes = [], []
    controls: dict[Any, bool] = {}
    for layer, title, labels, dash in zip(layers, titles, groups, cycle(_DASHES)):
        for label in labels:
            name = label_text((layer.labels or {}).get(label, label))
            # Results without groups have only their colours to tell them apart at a glance.
            hues.append((label, name, len(names) if label == ALL else None))
            controls[hues[-1]] = options.control is not None and label == options.control
            if len(set(titles)) > 1 or (len(layers) > 1 and name == ALL):
                name = title if name == ALL else f"{name}: {title}"
            names.append(name)
            dashes.append(dashed.get(label, dash))
    colours = dict(zip(controls, theme.palette(controls.values()), strict=True))
    return list(zip(theme.distinct(names), map(colours.__getitem__, hues), dashes, strict=True))


def _all_thin(layer: CurveLayer) -> bool:
    return "thin" in layer.frame and bool(layer.frame["thin"].all())


def _ticks(counts: Sequence[Series]) -> Floats:
    return max((row["time"] for row in counts), key=len, default=np.empty(0))


def _in_order(numbers: Columns, scale: float) -> Columns:
    time, first = np.unique(numbers["time"], return_index=True)
    return {name: column[first] for name, column in numbers.items()} | {"time": time / scale}


def _time_axis(
    series: Sequence[Series], counts: Sequence[Series], measure: Measure, options: _Options
) -> Spec:
    end = max(line["time"].max(initial=0) for line in (*series, *counts)) or 1
    end = end if options.x_range is None else options.x_range[1]
    scale = time_scale(measure, options.time_unit)
    ticks = tick_times(end * scale, measure, options.time_unit) / scale
    if counts:  # each column has its tick, and round ones go on where the columns stop early
        columns = _ticks(counts)
        ticks = np.append(columns, ticks[ticks > columns[-1] + end / 12])
    title = time_title(measure, options.time_unit) if options.x_label is None else options.x_label
    return time_position(title, end, ticks, points=not all(line.steps for line in series))


def _value_axis(
    series: Sequence[Series], layers: Sequence[CurveLayer], options: _Options, band: bool
) -> Spec:
    share = layers[0].measure.share
    ticks: Spec = {"tickCount": 6}
    if options.y_range is not None:
        low, high = options.y_range
        domain = (low, high + 0.02 * (high - low))
    else:
        domain = _domain(series, share and not all(layer.rising for layer in layers), band)
        if share and domain[0] == 0 and 1 <= domain[1] < 1.1:
            ticks = {"values": [0, 0.25, 0.5, 0.75, 1]}
    quantities = {_quantity(layer.measure) for layer in layers}
    title = quantities.pop() if len(quantities) == 1 else "Share remaining" if share else "Value"
    title = title if options.y_label is None else options.y_label
    return theme.position("estimate", title, domain, format=theme.value_format(share), **ticks)


def _domain(series: Sequence[Series], share: bool, band: bool) -> tuple[float, float]:
    """The range of values to show. Thin points and bands may stretch it only so far."""
    firm = [line.take(~line["faint"]) if line["faint"].any() else line for line in series]
    shown = list(series)
    if not any(line.steps for line in series):
        # Everyone has value in period 0. Where few do in any other, it would flatten the rest,
        # and sooner where there are groups to tell apart.
        later = np.concatenate([line["estimate"][1:] for line in firm])
        start = max(line["estimate"][:1].max(initial=0) for line in firm)
        ratio = 5 if len(series) == 1 else 3
        if len(later) >= _MANY_PERIODS and 0 < ratio * later.max() < start:
            firm, shown = ([line.take(slice(1, None)) for line in x] for x in (firm, shown))
            share = False
    estimates = [line["estimate"] for line in shown]
    anchors = [float(share)]
    if any(line["faint"].any() for line in series):
        anchors.append(float(np.median(np.concatenate(estimates))))
    limits = [line[limit] for line in firm for limit in ("lower", "upper") if band]
    return value_range(
        [np.array(anchors), *(line["estimate"] for line in firm)], estimates + limits
    )


def _quantity(measure: Measure) -> str:
    """What the vertical axis shows. Money is a rate, so it needs its period."""
    rate = measure.unit and not (measure.share or measure.steps)
    return measure.in_money(f"{measure.quantity} per {measure.unit}") if rate else measure.quantity


def _title(layers: Sequence[CurveLayer], y_label: str | None, by: str) -> str:
    measure = layers[0].measure
    name, *others = dict.fromkeys(layer.name or layer.measure.name for layer in layers)
    if others:  # the legend names them
        kept = "What remains over time" if measure.share else "Value over time"
        title = y_label or kept
    elif measure.share:
        title = f"{name}: {y_label or measure.quantity[:1].lower() + measure.quantity[1:]}"
    else:  # an amount needs no method's name to explain it
        title = y_label or _quantity(measure)
    return f"{title}, by {by}" if by else title


def _tooltip(layers: Sequence[CurveLayer], series: Sequence[Series], alone: bool) -> dict[str, str]:
    share = layers[0].measure.share
    lines = {} if alone else {"Curve": "datum.series"}
    lines |= {
        "Time": theme.figure_text("time", share=False),
        "Estimate": theme.figure_text("estimate", share)
        + " + (datum.faint ? ' (unreliable)' : '')",
        "Interval": theme.interval_text(share),
    }
    if any("observed" in line.columns for line in series):
        lines["Among those followed that long"] = theme.figure_text("observed", share)
    count = "At risk" if all(line.steps for line in series) else "Number observed"
    return lines | {count: theme.figure_text("n", share=False)}
