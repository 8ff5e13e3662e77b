"""Forest plots: estimates with their intervals, one to a row."""

import numpy as np
import pandas as pd

from valuekm.charts import theme
from valuekm.charts.series import value_range
from valuekm.charts.theme import Spec, field, layer, records
from valuekm.core.arrays import Floats
from valuekm.core.measures import number, percent, ratios

_ROW_HEIGHT, _HEADING_HEIGHT = 31, 22
_MOST_TICKS = 9
#: The width of this plot on a phone, which has no axis beside it.
_PHONE = 320
_DECADES = ([1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8], [1, 1.5, 2, 3, 5, 7], [1, 2, 5])


def effects_spec(
    frame: pd.DataFrame,
    *,
    title: str,
    subtitle: str = "",
    share: bool = False,
    ratio: bool = False,
) -> Spec:
    """A forest plot of `label`, `estimate`, `lower` and `upper`.

    With `ratio` the scale is logarithmic, and no effect is 1. A column `heading` sets its text
    over each run of rows that share it, unless it is empty. A column `text`, where it is not
    empty, is written in place of the figures.
    """
    figures = frame[["estimate", "lower", "upper"]].to_numpy(dtype=float)
    if ratio:
        figures = np.where(figures > 0, figures, np.nan)
    estimate, lower, upper = figures.T
    headings = _optional(frame, "heading")
    opens = (headings != "") & (headings != np.append("", headings)[:-1])
    names = np.array([theme.clean(label) for label in frame["label"]], str)
    texts = [
        text or _effect_text(row, share, ratio)
        for text, row in zip(_optional(frame, "text"), figures, strict=True)
    ]
    # The words stand above each interval, and not beside it, to leave a phone room for the plot.
    taken = min(6 * max(map(len, texts), default=0) + 20, 200)
    folds = theme.LINE * (np.array([theme.lines(name, _PHONE - taken) for name in names], int) - 1)
    above = theme.LINE * (np.array([theme.lines(text, _PHONE - 40) for text in headings], int) - 1)
    bottom = np.cumsum(_ROW_HEIGHT + folds + (_HEADING_HEIGHT + above) * opens)
    height = int(bottom.max(initial=_ROW_HEIGHT))
    rows = records(
        series=names,
        whole=np.where(headings == "", names, np.char.add(np.char.add(headings, ": "), names)),
        text=texts,
        estimate=estimate,
        lower=lower,
        upper=upper,
        y=bottom - _ROW_HEIGHT / 2,
    )
    x = _ratio_axis(figures) if ratio else _difference_axis(figures, share)
    between = {"values": [0, *bottom.tolist()], "ticks": False, "labels": False, "domain": False}
    y = field("y")
    downward = y | {
        "scale": {"domain": [height, 0], "nice": False},
        "axis": theme.axis_style(None, **between),
    }

    ink = {"color": theme.BLUE, "clip": True, "yOffset": 7}
    point = {"type": "circle", "size": 80, "opacity": 1, **ink}
    rule = {"type": "rule", "strokeWidth": 2, **ink}
    # One line down the plot would strike through the words.
    none = {"type": "tick", "orient": "vertical", "size": 16, "yOffset": 7, "color": theme.GREY}
    wide = f"max({theme.PLOT_WIDTH}, {_PHONE})"
    name, heading = theme.label(f"{wide} - {taken}", -6), theme.label(f"{wide} - 40", fontSize=12)
    bold = {"fontWeight": "bold"}
    left = {"value": 0}
    alone = [row for row, text in zip(rows, headings, strict=True) if not text]
    under = [row for row, text in zip(rows, headings, strict=True) if text]
    over = records(series=headings[opens], y=(bottom - folds)[opens] - _ROW_HEIGHT - 9)
    drawn = [row for row in rows if row["estimate"] is not None]
    limited = [row for row in rows if None not in (row["lower"], row["upper"])]
    marks = [
        theme.with_tooltip(
            layer(drawn, point, x=x, y=downward),
            {"Row": "datum.whole", "Estimate": "datum.text"},
        ),
        layer([{"y": row["y"], "at": int(ratio)} for row in rows], none, x=field("at"), y=y),
        layer(limited, rule, x=field("lower"), x2={"field": "upper"}, y=y),
        layer(over, heading | bold, x=left, y=y),
        layer(alone, name | bold, x=left, y=y),
        layer(under, name | {"dx": 12}, x=left, y=y),
        layer(
            rows,
            theme.words(align="right", dy=-6),
            x={"value": "width"},
            y=y,
            text={"field": "text"},
        ),
    ]
    return theme.figure(marks, title, subtitle, height=height)


def _optional(frame: pd.DataFrame, column: str) -> np.ndarray[tuple[int], np.dtype[np.str_]]:
    texts = frame[column].fillna("") if column in frame else [""] * len(frame)
    return np.array([theme.clean(text) for text in texts], str)


def _extent(figures: Floats) -> tuple[float, float]:
    """An axis that holds zero and every estimate, and the limits that are not far beyond them."""
    estimate, lower, upper = figures.T
    low, high = value_range([estimate], [lower, upper], reach=2)
    return min(low, -0.08 * high), max(high, -0.08 * low)


def _difference_axis(figures: Floats, share: bool) -> Spec:
    return theme.position(
        "estimate", None, _extent(figures), grid=False, **theme.change_ticks(share)
    )


def _ratio_axis(figures: Floats) -> Spec:
    """A logarithmic axis, with the finest round ticks that leave each other room."""
    low, high = np.exp(_extent(np.log(figures))).clip(1e-9, 1e9)
    powers = np.arange(np.floor(np.log10(low)), np.log10(high))
    ladders = [
        *(np.arange(1, 4 / step) * step for step in (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)),
        *(np.outer(10**powers, steps).ravel() for steps in _DECADES),
        10 ** powers[powers % np.ceil(len(powers) / _MOST_TICKS) == 0],
    ]
    fitting = (
        within
        for ladder in ladders
        if len(within := ladder[(ladder >= low) & (ladder <= high)]) <= _MOST_TICKS
    )
    ticks = [float(f"{tick:.4g}") for tick in next(fitting)]
    x = theme.position("estimate", None, (low, high), grid=False, values=ticks, format=",~g")
    return x | {"scale": {"type": "log", "domain": x["scale"]["domain"], "nice": False}}


def _effect_text(figures: Floats, share: bool, ratio: bool) -> str:
    """An estimate and any limits, with the same decimals."""
    if np.isnan(figures[0]):
        return "too few to say"
    like = float(np.nanmax(np.abs(figures)))
    point, lower, upper = (
        ratios(*figures)
        if ratio
        else (
            percent(x, signed=True).removesuffix("%")
            if share
            else number(x, signed=True, like=like)
            for x in figures
        )
    )
    return (
        point
        + (" pp" if share else "")
        + (f" ({lower} to {upper})" if np.isfinite(figures[1]) else "")
    )
