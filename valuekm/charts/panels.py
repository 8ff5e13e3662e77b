"""Small multiples: many lines, each in a panel of its own, all on the same scales.

The chart stays one layered spec, which fits any width and is as quick to draw as a single plot.
Its scales span the first panel, and each row of data is moved from there to its own.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from valuekm.charts import theme
from valuekm.charts.at_risk import count_text, room
from valuekm.charts.series import Series
from valuekm.charts.theme import LINE, PLOT_WIDTH, Spec, field, layer, records
from valuekm.charts.time_axis import round_step
from valuekm.core.arrays import Floats

#: More lines than this cannot be told apart on one plot.
MOST_TOGETHER = 5
COLUMNS = 3
_GAP, _HEIGHT, _ABOVE = 22, 105, 8
_STEP = f"(({PLOT_WIDTH} + {_GAP}) / {COLUMNS})"
_WIDTH = f"({_STEP} - {_GAP})"


def fitted(marks: list[Spec], names: Sequence[str], title: str, subtitle: str) -> Spec:
    """A chart of some series' marks: in panels, if they are too many for one plot."""
    if len(names) > MOST_TOGETHER:
        return Panels(marks, names).figure(title, subtitle)
    return theme.figure(marks, title, subtitle)


@dataclass(frozen=True)
class Panels:
    """The marks of a single plot, dealt out by `series`. A row without one goes in every panel."""

    marks: Sequence[Spec]
    names: Sequence[str]
    #: Each series' numbers to go under its panel, and the headings of those columns.
    counts: Sequence[Series] = ()
    headings: Mapping[str, str] | None = None
    #: Text to go under all the panels.
    note: str = ""
    height: int | None = None

    def figure(self, title: str, subtitle: str, width: int | None = None) -> Spec:
        marks = [*self._grid(), *self.marks, *self._labels()]
        marks = [self._dealt(part) for part in marks if part["data"]["values"]]
        if self.headings:
            subtitle += f" Under each panel: {', then '.join(self.headings.values()).lower()}."
        if lines := [theme.clean(line) for line in self.note.splitlines()]:
            rows = records(text=lines, drop=LINE * (np.arange(len(lines)) + 3))
            below = {"x": {"value": 0}, "y": {"value": "height"}, "text": {"field": "text"}}
            marks.append(layer(rows, theme.words(align="left", dy={"expr": "datum.drop"}), **below))
        height = self._rows * self._row_height
        return theme.figure(marks, title, subtitle.strip(), width=width, height=height)

    @property
    def _rows(self) -> int:
        return math.ceil(len(self.names) / COLUMNS)

    @cached_property
    def _top(self) -> int:
        """The room for a panel's name."""
        narrowest = (theme.NARROWEST + _GAP) / COLUMNS - _GAP / 3
        return _ABOVE + LINE * max(theme.lines(name, narrowest) for name in self.names)

    @property
    def _under(self) -> int:
        return LINE * (2 + len(self.headings or ()))

    @property
    def _row_height(self) -> int:
        words = self._top + self._under
        return max(self.height // self._rows, words + 30) if self.height else words + _HEIGHT

    @property
    def _foot(self) -> int:
        return self._row_height - self._under

    @cached_property
    def _axes(self) -> dict[str, Spec]:
        """The channels that declare the single plot's scales."""
        channels = [(name, part["encoding"].get(name, {})) for part in self.marks for name in "xy"]
        return {name: channel for name, channel in channels if "scale" in channel}

    def _ticks(self, name: str) -> Floats:
        channel = self._axes[name]
        low, high = channel["scale"]["domain"]
        if name == "x" and "values" in channel["axis"]:
            return np.array(channel["axis"]["values"], float)
        step = max(round_step((high - low) / 5), channel["axis"].get("tickMinStep", 0))
        return np.arange(math.ceil(low / step - 1e-9), math.floor(high / step) + 1) * step

    def _grid(self) -> list[Spec]:
        rule = {"type": "rule", "color": theme.GREY, "aria": False}
        levels = layer(records(at=self._ticks("y")), rule | {"opacity": 0.2}, y=field("at"))
        return [levels, layer([{}], rule, y={"value": self._foot})]

    def _labels(self) -> list[Spec]:
        small = {"fontSize": 10, "aria": False}
        levels = [
            row | {"series": name}
            for name in self.names[::COLUMNS]
            for row in records(value=self._ticks("y"))
        ]
        left = theme.words(align="right", dx=-6, **small)
        side = layer(levels, left, x={"value": 0}, y=field("value"))

        times, headings = self._ticks("x"), self.headings or {}
        low, high = self._axes["x"]["scale"]["domain"]
        texts = [count_text(n) for row in self.counts for name in headings for n in row[name]]
        dated = "labelExpr" in self._axes["x"]["axis"]
        longest = 8 if dated else max(map(len, [*texts, *(f"{time:,.6g}" for time in times)]))
        wide, to_next_panel = 6 * longest + 6, np.maximum(high - times + times[0] - low, 1e-9)
        beside = (wide - _GAP) / to_next_panel * (dated & (times > times[0]))
        needs = np.ceil((high - low) * np.maximum(wide / room(times), beside))
        shown = {"opacity": {"expr": f"{_WIDTH} >= datum.needs ? 1 : 0"}, **small}
        under = {"x": field("value"), "y": {"value": self._foot}}
        ticks = layer(records(value=times, needs=needs), theme.words(dy=10, **shown), **under)
        numbers = [
            row
            for place, name in enumerate(headings, 1)
            for series in self.counts
            for row in records(
                series=series.name,
                value=series["time"],
                text=list(map(count_text, series[name])),
                needs=needs[: len(series["time"])],
                drop=10 + LINE * place,
            )
        ]
        counted = theme.words(dy={"expr": "datum.drop"}, fontStyle="italic", **shown)

        name = theme.label(f"{_STEP} - {_GAP / 3:.0f}", dy=-_ABOVE, fontWeight="bold")
        return [
            self._worded(side, "y"),
            self._worded(ticks, "x"),
            layer(numbers, counted, text={"field": "text"}, **under),
            layer(records(series=self.names), name, x={"value": 0}, y={"value": self._top}),
        ]

    def _worded(self, ticks: Spec, name: str) -> Spec:
        """Ticks with the text that the single plot's axis would have given them."""
        axis = self._axes[name]["axis"]
        # An axis works out how many decimals it needs, and `format` does not.
        style = re.sub("(?<!~)([f%])$", r"~\1", axis.get("format", ",f"))
        steps = [
            {"calculate": f"format(datum.value, '{style}')", "as": "label"},
            {"calculate": axis.get("labelExpr", "datum.label"), "as": "text"},
        ]
        return ticks | {
            "transform": steps,
            "encoding": ticks["encoding"] | {"text": {"field": "text"}},
        }

    def _dealt(self, part: Spec) -> Spec:
        """A layer with each of its rows in its own panel."""
        mark, encoding = dict(part["mark"]), dict(part["encoding"])
        places, rows = {name: place for place, name in enumerate(self.names)}, []
        for row in self._within(part):
            own = [places[row["series"]]] if row.get("series") in places else places.values()
            rows += [row | {"panel": place} for place in own]
        for name, channel in encoding.items():
            if name in self._axes and "scale" in channel:
                encoding[name] = self._first_panel(name, channel)
            elif "legend" in channel:
                encoding[name] = channel | {"legend": None}
        if mark["type"] == "rule" and "x" not in encoding:
            encoding |= {"x": {"value": 0}, "x2": {"value": {"expr": _WIDTH}}}
        elif mark["type"] == "rule" and "y" not in encoding:
            encoding |= {"y": {"value": self._top}, "y2": {"value": self._foot}}
        if mark["type"] in ("line", "area"):
            runs = [encoding["detail"]] if "detail" in encoding else []
            encoding["detail"] = [*runs, {"field": "panel", "type": "nominal"}]
        shifts = {
            "x": f"datum.panel % {COLUMNS} * {_STEP}",
            "y": f"floor(datum.panel / {COLUMNS}) * {self._row_height}",
        }
        for name in encoding.keys() & {"x", "x2", "y", "y2"}:
            mark[f"{name}Offset"] = {"expr": shifts[name[0]]}
        if mark["type"] in ("point", "circle") and mark.get("opacity") != 0:
            mark["size"] = 14 if mark.get("filled", mark["type"] == "circle") else 30
        return part | {"data": {"values": rows}, "mark": mark, "encoding": encoding}

    def _within(self, part: Spec) -> list[Spec]:
        """A layer's rows. The scale holds a line at a panel's edge, where it must break off."""
        rows: list[Spec] = part["data"]["values"]
        if part["encoding"].get("y", {}).get("field") != "estimate":
            return rows
        low, high = self._axes["y"]["scale"]["domain"]
        values = np.array([row["estimate"] for row in rows], float)
        kept = (values >= low) & (values <= high)
        if part["mark"]["type"] == "line":
            series = np.array([row["series"] for row in rows])
            joined = series[1:] == series[:-1]
            kept |= np.append(kept[1:] & joined, False) | np.append(False, kept[:-1] & joined)
        return [r if k else r | {"estimate": None} for r, k in zip(rows, kept, strict=True)]

    def _first_panel(self, name: str, channel: Spec) -> Spec:
        """A channel whose scale spans the first panel, and whose axis is only a title for all."""
        span = [0, {"expr": _WIDTH}] if name == "x" else [self._foot, self._top]
        bare = dict.fromkeys(("grid", "ticks", "labels", "domain"), False)
        middle: Spec = {"titleX": {"expr": f"{PLOT_WIDTH} / 2"}, "titlePadding": 0}
        if name == "y":
            widest = max(len(f"{tick:,.6g}") for tick in self._ticks("y"))
            middle = {"titleY": self._rows * self._row_height / 2, "titlePadding": 6 * widest + 26}
        axis = theme.axis_style(channel["axis"]["title"], **bare, **middle)
        return channel | {"scale": channel["scale"] | {"range": span, "clamp": True}, "axis": axis}
