"""Curves as a chart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from valuekm.charts.curves import CurveLayer, curves_spec
from valuekm.charts.review import lines_spec
from valuekm.charts.theme import Spec
from valuekm.charts.time_axis import shown_in, tick_times, time_scale
from valuekm.core.arrays import Floats, Ints
from valuekm.core.errors import DataError, find_label
from valuekm.core.groups import named_control
from valuekm.core.keywords import keyword
from valuekm.core.measures import interval_name
from valuekm.estimators.survival import SurvivalCurve
from valuekm.estimators.value import ValueCurve
from valuekm.results import comparison_text, pooling
from valuekm.results.curve_set import CurveSet, as_numbers
from valuekm.results.differences import Differences
from valuekm.results.display import Figure

_FEWEST_FOR_LIMITS = 3


def styled(curves: pooling.C, others: Sequence[CurveSet], style: Mapping[str, Any]) -> pooling.C:
    if not (others or style):
        return curves
    measure = shown_in(curves.measure, style.get("time_unit"))
    return replace(curves, measure=measure, others=tuple(others), style={**curves.style, **style})


def so_far(curves: CurveSet) -> Figure:
    """Money per customer as it adds up, with its limits."""

    def make_spec() -> Spec:
        measure, title = curves.measure, f"{curves.measure.quantity} so far"
        return lines_spec(
            _running(pooling.pooled(curves)),
            title=title,
            subtitle=f"Shaded: {interval_name(curves.level)}.",
            y_title=measure.in_money(title),
            x_title=measure.clock,
        )

    return Figure(make_spec)


def figure(
    main: CurveSet,
    *others: CurveSet,
    control: Any = None,
    at_risk: bool | Sequence[float] | None = None,
    time_unit: str | None = None,
    cumulative: bool = False,
    event_counts: bool = False,
    medians: bool = False,
    hazard_ratio: bool = False,
    compared: Callable[[], Differences[Any] | None],
    **options: Any,
) -> Figure:
    """The options are those of `Curves.chart`. The hazard ratios are those that are `compared`."""
    adds_up = not main.measure.share
    switches = {"cumulative": cumulative and not adds_up, "event_counts": event_counts}
    for option, wanted in (switches | {"medians": medians, "hazard_ratio": hazard_ratio}).items():
        if wanted and not all(curves.kind.of_events for curves in (main, *others)):
            raise DataError(f"{keyword(option)} is for curves of events, and not of value.")
    if event_counts and at_risk is False:
        raise DataError(
            f"{keyword('event_counts')} stand under the numbers at risk. "
            f"Leave out {keyword('at_risk', False)}."
        )
    if hazard_ratio and (comparison := compared()):
        labels = given if isinstance(given := options.get("labels"), Mapping) else {}
        lines = [*comparison_text.ratio_lines(comparison, labels), options.get("note")]
        options["note"] = "\n".join(filter(None, lines))
        control = comparison.control if comparison.control in main.curves else None
    control = named_control(main.groups) if control is None else control
    if control is not None:
        control = main.groups[find_label("group", control, main.groups)]
    if at_risk is None:
        at_risk = main.kind.of_events and (event_counts or not others)
    time_unit = time_unit or main.measure.shown_unit or None

    def layer(curves: CurveSet) -> CurveLayer:
        shown = pooling.pooled(curves, control if control in curves.curves else None)
        numbers = None
        if curves is main and at_risk is not False:
            scale = time_scale(main.measure, time_unit)
            if at_risk is True:
                end = max(curve.end for curve in shown.curves.values())
                if len(cut := as_numbers(options.get("x_range"))) == 2:
                    end = min(end, cut[1] * scale)
                numbers = shown.at(tick_times(end, main.measure, time_unit))
            else:
                numbers = shown.at(np.asarray(at_risk) * scale)
            if event_counts:
                numbers["events"] = _events_by(shown, numbers["time"].to_numpy(float))
        name = curves.measure.name if others else None
        by = " / ".join(map(str, curves.by))
        drawn = CurveLayer(shown.to_frame(), curves.measure, numbers, name, by, curves.level)
        if medians:
            drawn = replace(drawn, medians={g: c.quantile(0.5)[0] for g, c in shown.curves.items()})
        if curves.kind.rising:
            return replace(drawn, rising=True)
        if cumulative and not curves.measure.share:
            measure = curves.measure
            total = replace(measure, quantity=measure.in_money(f"{measure.quantity} so far"))
            return replace(drawn, frame=_running(shown), measure=replace(total, steps=True))
        return _turned_over(drawn, adjusted=bool(curves.adjustment)) if cumulative else drawn

    layers = (main, *others)
    return Figure(
        lambda: curves_spec(
            list(map(layer, layers)), control=control, time_unit=time_unit, **options
        )
    )


def _events_by(curves: CurveSet, times: Floats) -> Ints:
    """Each group's events so far, given its own run of the times."""
    each = [curve for curve in curves.curves.values() if isinstance(curve, SurvivalCurve)]
    runs = np.split(times, len(each))
    return np.concatenate([curve.events_by(run) for curve, run in zip(each, runs, strict=True)])


def _running(curves: CurveSet) -> pd.DataFrame:
    """Each value curve's area with its limits, at every horizon from 0."""
    frames = []
    for group, curve in curves.curves.items():
        assert isinstance(curve, ValueCurve)
        totals = np.column_stack([np.zeros(3), curve.running()]).T
        frame, time = (
            pd.DataFrame(totals, columns=["estimate", "lower", "upper"]),
            np.arange(len(totals)),
        )
        # The limits of one or two values are too wide to draw, and would set the axis.
        few = np.append(0, curve.sums.active[curve.first :].cumsum())[time] < _FEWEST_FOR_LIMITS
        frame.loc[few & (time > 0), ["lower", "upper"]] = np.nan
        observed = curve.observed[(time + curve.first - 1).clip(0)]
        frames.append(frame.assign(group=group, time=time, n=observed))
    return pd.concat(frames)


def _turned_over(layer: CurveLayer, *, adjusted: bool) -> CurveLayer:
    """1 − S in place of S."""
    frame = layer.frame
    frame = frame.assign(estimate=1 - frame.estimate, lower=1 - frame.upper, upper=1 - frame.lower)
    share, event = "Adjusted share" if adjusted else "Share", layer.measure.event
    had = "who have died" if event == "death" else f"with {event}"
    measure = replace(layer.measure, quantity=f"{share} {had}")
    return replace(layer, frame=frame, measure=measure, rising=True)
