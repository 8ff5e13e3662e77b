"""Gain by share treated and by budget, and who benefits."""

from typing import Any

import numpy as np
import pandas as pd

from valuekm.charts import theme
from valuekm.charts.forest import effects_spec
from valuekm.charts.lines import Plot
from valuekm.charts.series import Series
from valuekm.charts.theme import Spec
from valuekm.core.arrays import Floats


def gain_spec(frame: pd.DataFrame, at_random: str, end: float, **look: Any) -> Spec:
    """From `share`, `gain`, `lower` and `upper`, beside the line of treating at random."""
    shares = frame["share"].to_numpy(float)
    series = [
        _banded("highest scores first", frame, shares),
        _line(at_random, theme.GREY, shares, shares * end),
    ]
    x = theme.position("time", "Share treated", (0, 1), format="%", tickCount=5)
    return _gains(series, x, {"Share treated": theme.figure_text("time", share=True)}, **look)


def budget_spec(frame: pd.DataFrame, arms: pd.DataFrame, control: float, **look: Any) -> Spec:
    """From `budget`, `gain`, `lower` and `upper`, beside giving out each treated arm at random.

    `arms` has each `arm`, the `budget` that gives it to everyone, and the `estimate` of that gain.
    `control` is the budget that leaves everyone in the control arm.
    """
    budgets = frame["budget"].to_numpy(float)
    series = [_banded("where it gains most", frame, budgets)]
    names = theme.distinct(f"{arm} at random" for arm in arms["arm"])
    colours = theme.palette([False] * (len(arms) + 1))[1:] if len(arms) > 1 else [theme.GREY]
    for name, colour, whole, gain in zip(
        names, colours, arms["budget"], arms["estimate"], strict=True
    ):
        if whole > control:
            spent = np.union1d(budgets, [control, whole])
            spent = spent[(spent >= control) & (spent <= budgets[-1])]
            reached = ((spent - control) / (whole - control)).clip(max=1)
            series += [_line(name, colour, spent, gain * reached)] if len(spent) else []
    x = theme.position("time", "Budget per subject", budgets[[0, -1]], tickCount=6)
    return _gains(series, x, {"Budget": theme.figure_text("time", share=False)}, **look)


def _banded(name: str, frame: pd.DataFrame, x: Floats) -> Series:
    line = _line(name, theme.BLUE, x, frame["gain"].to_numpy(float))
    line.columns.update({limit: frame[limit].to_numpy(float) for limit in ("lower", "upper")})
    return line


def _line(name: str, colour: str, x: Floats, gain: Floats) -> Series:
    unknown, firm = np.full(len(x), np.nan), np.zeros(len(x), bool)
    columns = {"time": x, "estimate": gain, "lower": unknown, "upper": unknown, "faint": firm}
    return Series(name, colour, False, columns)


def _gains(
    series: list[Series],
    x: Spec,
    place: dict[str, str],
    *,
    title: str,
    unit: str,
    share: bool,
    level: float,
) -> Spec:
    values = np.concatenate([[0], *(s[c] for s in series for c in ("estimate", "lower", "upper"))])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.05 * (high - low) or 0.01
    y = theme.position(
        "estimate",
        f"Gain over treating none{(', ' if unit else '')}{unit}",
        (low - margin, high + margin),
        **theme.change_ticks(share),
    )
    plot = Plot(series, x, y, theme.WIDTH, key="")
    tooltip = {
        "Order": "datum.series",
        **place,
        "Gain": theme.figure_text("estimate", share, signed=True),
        "Interval": theme.interval_text(share, signed=True),
    }
    marks = [*plot.bands(), *plot.lines(), theme.reference("y", 0), *plot.tooltips(tooltip)]
    subtitle = (
        f"Ranked by models that never saw them. Shaded: a rough {level * 100:g}% interval at each "
        "point; the highest flatters."
    )
    return theme.figure(marks, title, subtitle)


def who_spec(frame: pd.DataFrame, *, title: str, note: str, share: bool) -> Spec:
    """From `rule`, the `share` who meet it, and their `uplift` with limits, perhaps by `arm`."""
    who = [f"{rule} ({part:.0%})" for rule, part in zip(frame["rule"], frame["share"], strict=True)]
    words = {"heading": who, "label": frame["arm"]} if "arm" in frame else {"label": who}
    rows = frame.assign(**words, estimate=frame["uplift"])
    return effects_spec(rows, title=title, subtitle=note, share=share)
