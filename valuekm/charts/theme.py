"""The look that all charts share, and the small parts that their specs are made of.

Specs are plain dicts that Vega-Lite 5.6 and 6 both read. They set no background and no colour of
text, so that a dark theme can. Users' text goes only into data, scale domains, and the titles of
charts, axes and legends: Vega-Lite pastes a field's own `title` into an expression.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuekm.core.groups import label_text

Spec = dict[str, Any]

SCHEMA = "https://vega.github.io/schema/vega-lite/v5.json"
WIDTH, HEIGHT = 600, 300
#: Okabe and Ito's hues and three more, shifted to stand out on both white and dark grey.
PALETTE = (
    "#1f82c9",
    "#e2690f",
    "#009e73",
    "#cc79a7",
    "#d9a800",
    "#63c1ee",
    "#8b63d9",
    "#a8683c",
    "#9bb82e",
)
BLUE, ORANGE = PALETTE[:2]
GREY = "#8c8c8c"
#: The plot's width in an expression. Vega's own `width` is 0 where charts stand side by side.
PLOT_WIDTH = f"(width || {WIDTH})"
#: The width of a plot on a phone, and the height of a line of text.
NARROWEST, LINE = 280, 13
_DIGITS, _CHARACTER = 6, 6.4


def figure(
    layers: Sequence[Spec],
    title: str,
    subtitle: str = "",
    *,
    width: int | None = None,
    height: int | None = None,
) -> Spec:
    """A whole chart. Its colours stay its own when it is set beside another."""
    width = width or WIDTH
    heading = {
        "text": _wrapped(title, width / 7.5),
        "anchor": "start",
        "fontSize": 14,
        "offset": 10,
    }
    if subtitle:
        heading |= {"subtitle": _wrapped(subtitle, width / 5.2), "subtitleFontSize": 11}
    own = dict.fromkeys(("color", "fill", "stroke", "strokeDash"), "independent")
    return {
        "$schema": SCHEMA,
        **({"title": heading} if title else {}),
        "width": width,
        "height": height or HEIGHT,
        "view": {"stroke": None},
        "layer": [{"layer": list(layers)}],
        "resolve": {"scale": own},
    }


def layer(rows: list[Spec], mark: Spec, **encoding: Any) -> Spec:
    """One kind of mark, drawn from its own rows."""
    return {"data": {"values": rows}, "mark": mark, "encoding": encoding}


def records(**columns: ArrayLike) -> list[Spec]:
    """Columns as rows of JSON: floats rounded, NaN as null, and a single value repeated.

    >>> records(name="a", x=[1 / 3, float("nan")])
    [{'name': 'a', 'x': 0.333333}, {'name': 'a', 'x': None}]
    """
    arrays = np.broadcast_arrays(*(_json_ready(column) for column in columns.values()))
    lists = (np.atleast_1d(array).tolist() for array in arrays)
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def field(name: str, **more: Any) -> Spec:
    """A channel that reads a column of numbers."""
    return {"field": name, "type": "quantitative", **more}


def position(name: str, title: str | None, domain: Iterable[float], **axis: Any) -> Spec:
    """The x or y channel, over exactly this domain. One layer of a chart carries it."""
    scale = {"domain": _json_ready(list(domain)).tolist(), "nice": False, "zero": False}
    return field(name, scale=scale, axis=axis_style(title, **axis))


def axis_style(title: str | None, **more: Any) -> Spec:
    """An axis with a faint grid."""
    return {
        "title": title and clean(title),
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelFontSize": 11,
        "gridColor": GREY,
        "gridOpacity": 0.2,
        "domainColor": GREY,
        "tickColor": GREY,
        **more,
    }


def value_format(share: bool, *, signed: bool = False) -> str:
    """The format of an axis. Vega chooses as many decimals as its ticks need."""
    return ("+" if signed else "") + (",%" if share else ",f")


def change_ticks(share: bool) -> Spec:
    """The ticks of an axis of gains and losses. A change in a share is in percentage points."""
    label = "datum.value ? replace(datum.label, '%', ' pp') : '0'"
    return {"format": value_format(share, signed=True), "labelExpr": label, "tickCount": 6}


def palette(controls: Iterable[bool]) -> list[str]:
    """A colour for each group, by its place. Making one the grey control changes no other."""
    return [GREY if control else hue for control, hue in zip(controls, cycle(PALETTE))]


def keyed(names: Sequence[str], values: Sequence[Any], legend: Spec | None = None) -> Spec:
    """A channel that gives each name in the column `series` its own colour, or dash."""
    scale = {"domain": list(names), "range": list(values)}
    return {"field": "series", "type": "nominal", "scale": scale, "legend": legend}


def legend(names: Sequence[str], title: str = "", **more: Any) -> Spec:
    """A legend above the plot, in as many columns as fit."""
    label = 6.2 * max(map(len, names))
    return {
        "title": clean(title) or None,
        "titleFontSize": 11,
        "titleLimit": 300,
        "orient": "top",
        "direction": "horizontal",
        "columns": {"expr": f"max(1, floor({PLOT_WIDTH} / {label + 36:.0f}))"},
        "columnPadding": 14,
        "offset": 10,
        "labelFontSize": 11,
        "labelLimit": 0,
        "labelExpr": _folded("datum.label", f"max({PLOT_WIDTH} - 30, 150)"),
        "symbolOpacity": 1,
        **more,
    }


def words(**more: Any) -> Spec:
    """A text mark that can be read in any theme. Themes colour only axes, legends and titles."""
    ink = {"expr": "luminance(background) < 0.2 ? 'white' : 'black'"}
    return {"type": "text", "fill": ink, "fontSize": 11, **more}


def label(pixels: str, dy: float | str = 0, **more: Any) -> Spec:
    """The column `series` as text, in as many lines as that width needs. The last is at `dy`.

    A label is never cut, since two arms may differ only in their last word.
    """
    text = _folded("datum.series", pixels)
    drop = f"{dy} - {LINE} * (length({text}) - 1)"
    return words(text={"expr": text}, dy={"expr": drop}, align="left", lineHeight=LINE, **more)


def lines(text: str, pixels: float) -> int:
    """How many lines a `label` takes in that width.

    >>> lines("Placebo", 100), lines("Two year / Mailed check", 100)
    (1, 2)
    """
    most = max(int(pixels / _CHARACTER), 8)
    return max(len(re.findall(f"(.{{1,{most}}})(?: +|$)|(.{{{most}}})", text)), 1)


def _folded(text: str, pixels: str) -> str:
    """An expression for the lines of some text, which break at spaces if they can."""
    most = f"max(floor(({pixels}) / {_CHARACTER}), 8)"
    line = f"regexp('(.{{1,' + {most} + '}})(?: +|$)|(.{{' + {most} + '}})', 'g')"
    return f"split(trim(replace({text}, {line}, '$1$2\\n')), '\\n')"


def reference(channel: str, value: float) -> Spec:
    """A dashed line across the plot, at a value of x or y."""
    mark = {"type": "rule", "color": GREY, "strokeDash": [4, 3], "clip": True}
    return layer(records(at=value), mark, **{channel: field("at")})


def figure_text(name: str, share: bool, *, signed: bool = False) -> str:
    """An expression for a column's value as text."""
    value, sign = f"datum.{name}", ("+" if signed else "")
    style = f"'{sign},.1%'" if share else f"abs({value}) < 1000 ? '{sign},.4~r' : '{sign},.0f'"
    return f"(isValid({value}) ? format({value}, {style}) : 'n/a')"


def interval_text(share: bool, *, signed: bool = False) -> str:
    """An expression for the columns `lower` and `upper` as text."""
    lower, upper = (figure_text(name, share, signed=signed) for name in ("lower", "upper"))
    return f"isValid(datum.lower) ? {lower} + ' to ' + {upper} : 'n/a'"


def with_tooltip(marks: Spec, lines: dict[str, str]) -> Spec:
    """A layer with a tooltip. Each line is a fixed heading, and an expression for its text."""
    steps = [{"calculate": text, "as": f"tip{i}"} for i, text in enumerate(lines.values())]
    tooltip = [
        {"field": f"tip{i}", "type": "nominal", "title": name} for i, name in enumerate(lines)
    ]
    return marks | {"transform": steps, "encoding": marks["encoding"] | {"tooltip": tooltip}}


def clean(label: object) -> str:
    """A label on one line, without the control characters that SVG cannot hold."""
    return re.sub(r"[\x00-\x1f\x7f\u2028\u2029\ufffe\uffff]+", " ", label_text(label))


def distinct(labels: Iterable[object]) -> list[str]:
    """Labels as text, numbered where they would read the same and so be drawn as one.

    >>> distinct([1, "1", "b"])
    ['1', '1 (2)', 'b']
    """
    names: list[str] = []
    for label in map(clean, labels):
        name, count = label, 1
        while name in names:
            count += 1
            name = f"{label} ({count})"
        names.append(name)
    return names


def _wrapped(text: str, characters: float) -> str | list[str]:
    lines = textwrap.wrap(clean(text), max(int(characters), 20))
    return lines if len(lines) > 1 else "".join(lines)


def _json_ready(column: ArrayLike) -> np.ndarray[Any, Any]:
    values = np.asarray(column)
    if values.dtype.kind != "f":
        return values
    known = np.isfinite(values)
    values = np.where(known, values, 0).astype(float)
    size = np.floor(np.log10(np.where(values == 0, 1, np.abs(values))))
    factor = 10.0 ** np.clip(_DIGITS - 1 - size, 0, 12)
    return np.where(
        known, (np.round(values * factor) / factor + 0.0).astype(object), np.array(None)
    )
