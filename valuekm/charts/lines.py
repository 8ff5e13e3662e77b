"""Series drawn as lines, with their bands, points, censor marks and tooltips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from valuekm.charts import theme
from valuekm.charts.series import SOLID, Series, corners, runs, spaced, thinned
from valuekm.charts.theme import Spec, field, layer, records

_FAINT = 0.35
#: Past this many periods, a point on each would hide the line.
_MOST_POINTS = 60
_TOOLTIPS = 80
_TOOLTIP_COLUMNS = ("time", "estimate", "lower", "upper", "n", "observed", "faint")


@dataclass(frozen=True)
class Plot:
    """Series on a pair of axes. `x` and `y` are channels from `theme.position`."""

    series: Sequence[Series]
    x: Spec
    y: Spec
    pixels: int
    #: The legend's title; None for no legend.
    key: str | None
    #: Whether each series is to have a panel of its own.
    apart: bool = False

    def lines(self) -> list[Spec]:
        """The lines themselves, faint where they lead to or from a faint point."""
        layers = []
        for steps in self._kinds:
            firm: list[Spec] = []
            faint: list[Spec] = []
            # A dashed line goes on top, so that both show where it runs along a solid one.
            for series in sorted(self._visible(steps), key=lambda s: s.dash != SOLID):
                weak = series["faint"][1:] | series["faint"][:-1]
                for rows, segments in ((firm, ~weak), (faint, weak)):
                    for start, stop in runs(segments):
                        part = series.take(slice(start, stop + 1))
                        rows += self._rows(part, run=start, estimate=self._near(part["estimate"]))
            mark = {"type": "line", "strokeWidth": 2, "strokeJoin": "round", **_path(steps)}
            layers.append(self._line(firm, mark))
            if faint:
                layers.append(self._line(faint, mark | {"strokeOpacity": _FAINT}))
        # All layers share the axes, so one declares them.
        layers[0]["encoding"] |= {"x": self.x, "y": self.y}
        return layers

    def behind(self, name: str) -> list[Spec]:
        """One series as a thin grey line that belongs to no panel, and so goes in all."""
        (series,) = (each for each in self.series if each.name == name)
        series = corners(thinned(series, self._end, self.pixels))
        rows = records(series="", time=series["time"], estimate=self._near(series["estimate"]))
        mark = {"type": "line", "stroke": theme.GREY, "strokeWidth": 1, **_path(series.steps)}
        return self._marks(rows, mark | {"aria": False})

    def bands(self) -> list[Spec]:
        """The intervals, with a gap wherever a limit is unknown."""
        layers = []
        opacity = 0.2 if self.apart else round(min(0.16, 0.4 / len(self.series)), 3)
        for steps in self._kinds:
            rows: list[Spec] = []
            for series in self._visible(steps):
                known = np.isfinite(series["lower"]) & np.isfinite(series["upper"])
                for start, stop in runs(known):
                    # A step's limits hold until the next time, even if that has none of its own.
                    places = np.arange(start, min(stop + steps, len(known)))
                    held = places.clip(max=stop - 1)
                    limits = {name: self._near(series[name][held]) for name in ("lower", "upper")}
                    rows += self._rows(series.take(places), run=start, **limits)
            mark = {"type": "area", "fillOpacity": opacity, "aria": False, **_path(steps)}
            span = {"y": field("lower"), "y2": {"field": "upper"}, "detail": _run()}
            layers.append(layer(rows, mark, x=field("time"), fill=self.colour(), **span))
        return [band for band in layers if band["data"]["values"]]

    def points(self) -> list[Spec]:
        """A point per period, and an arrowhead at the edge for each one that is off the scale."""
        low, high = self.y["scale"]["domain"]
        rows: list[Spec] = []
        for series in self.series:
            estimate = series["estimate"]
            if series.steps and len(estimate) > 1:
                continue
            shape = np.select(
                [estimate > high, estimate < low], ["triangle-up", "triangle-down"], "circle"
            )
            every = len(estimate) <= _MOST_POINTS
            shown = np.flatnonzero(every | (shape != "circle"))
            shown = shown[spaced(series["time"][shown], self._end, 2 * _MOST_POINTS)]
            part = series.take(shown)
            drawn = self._inside(part["estimate"])
            rows += self._rows(part, estimate=drawn, shape=shape[shown], faint=part["faint"])
        mark = {
            "type": "point",
            "shape": {"expr": "datum.shape"},
            "size": {"expr": "datum.shape == 'circle' ? 36 : 70"},
            "opacity": {"expr": f"datum.faint ? {_FAINT + 0.1} : 1"},
            "filled": True,
        }
        return self._marks(rows, mark, fill=self.colour())

    def censor_marks(self) -> list[Spec]:
        """A tick on the line wherever someone was censored."""
        rows: list[Spec] = []
        for series in self.series:
            if "censored" in series.columns:
                marked = series.take(series["censored"] > 0)
                # Ticks any closer would merge into a bar that hides the line.
                marked = marked.take(spaced(marked["time"], self._end, self.pixels // 3))
                rows += self._rows(marked, estimate=marked["estimate"])
        mark = {"type": "point", "shape": "M0,-1V1", "size": 70, "strokeWidth": 1, "opacity": 1}
        return self._marks(rows, mark | {"clip": True}, stroke=self.colour())

    def landmark(self, time: float, name: str) -> list[Spec]:
        """A named line across the plot, if the axis reaches its time."""
        if time > self._end:
            return []
        if self.apart:  # the name would cover the lines
            return [theme.reference("x", time)]
        side = {"align": "right", "dx": -4} if time > self._end / 2 else {"align": "left", "dx": 4}
        label = theme.words(baseline="top", fontSize=10, **side)
        place = {"x": field("at"), "y": {"value": 0}, "text": {"field": "text"}}
        return [theme.reference("x", time), layer(records(at=time, text=name), label, **place)]

    def tooltips(self, lines: dict[str, str]) -> list[Spec]:
        """Unseen targets along the lines, which show the figures under the pointer."""
        rows: list[Spec] = []
        for series in self.series:
            part = series.take(spaced(series["time"], self._end, _TOOLTIPS))
            figures = {name: part[name] for name in _TOOLTIP_COLUMNS if name in part.columns}
            rows += records(series=part.name, at=self._inside(part["estimate"]), **figures)
        mark = {"type": "circle", "size": 250, "opacity": 0, "clip": True, "aria": False}
        return [theme.with_tooltip(layer(rows, mark, x=field("time"), y=field("at")), lines)]

    def colour(self) -> Spec:
        """The channel that gives each series its colour.

        Vega-Lite merges the legends of all layers, so each must ask for the same one.
        """
        symbol = {"symbolType": "stroke", "symbolStrokeWidth": 2.5, "symbolSize": 320}
        key = None if self.key is None else theme.legend(self.names, self.key, **symbol)
        return theme.keyed(self.names, [series.colour for series in self.series], key)

    @property
    def off_scale(self) -> bool:
        """Whether any point is drawn as an arrowhead."""
        low, high = self.y["scale"]["domain"]
        estimates = (series["estimate"] for series in self.series if not series.steps)
        return any(((values < low) | (values > high)).any() for values in estimates)

    @property
    def names(self) -> list[str]:
        return [series.name for series in self.series]

    @property
    def _kinds(self) -> list[bool]:
        return sorted({series.steps for series in self.series}, reverse=True)

    @property
    def _end(self) -> float:
        return float(self.x["scale"]["domain"][1])

    def _visible(self, steps: bool) -> list[Series]:
        chosen = (series for series in self.series if series.steps == steps)
        return [corners(thinned(series, self._end, self.pixels)) for series in chosen]

    def _line(self, rows: list[Spec], mark: Spec) -> Spec:
        stroke = self.colour()
        line = layer(rows, mark, x=field("time"), y=field("estimate"), stroke=stroke, detail=_run())
        dashes = [list(series.dash) for series in self.series]
        if any(dash != dashes[0] for dash in dashes):
            line["encoding"]["strokeDash"] = theme.keyed(self.names, dashes, stroke["legend"])
        return line

    def _marks(self, rows: list[Spec], mark: Spec, **encoding: Spec) -> list[Spec]:
        return [layer(rows, mark, x=field("time"), y=field("estimate"), **encoding)] if rows else []

    def _rows(self, series: Series, **columns: Any) -> list[Spec]:
        return records(series=series.name, time=series["time"], **columns)

    def _near(self, values: Any) -> Any:
        """Values brought near enough to the plot for a renderer to clip them."""
        low, high = self.y["scale"]["domain"]
        return values.clip(low - 100 * (high - low), high + 100 * (high - low))

    def _inside(self, values: Any) -> Any:
        """Values as they are, or just inside the edge that they lie beyond."""
        low, high = self.y["scale"]["domain"]
        inset = 0.018 * (high - low)
        return np.select([values > high, values < low], [high - inset, low + inset], values)


def _path(steps: bool) -> Spec:
    return {"interpolate": "step-after" if steps else "linear", "clip": True}


def _run() -> Spec:
    return {"field": "run", "type": "nominal"}
