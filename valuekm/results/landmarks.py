"""The rules for what is quoted: which figures are thin, and the one horizon for all of them."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from valuekm.core.arrays import Bools, Floats
from valuekm.core.measures import Measure
from valuekm.estimators.curve import Curve

#: A figure needs this many members followed that long, counting those who had left by then.
ENOUGH = 20

_ROUND = {
    "day": (1, 2, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1096, 1826, 3652, 7305),
    "week": (1, 2, 3, 4, 8, 13, 26, 52, 104, 156, 260),
    "month": (1, 2, 3, 6, 12, 18, 24, 36, 48, 60, 120, 240),
    "quarter": (1, 2, 3, 4, 8, 12, 20, 40),
}


def needed(size: float) -> int:
    """How many must be followed where the largest group has a size. Small data need half."""
    return min(ENOUGH, math.ceil(size / 2))


def too_few(curve: Curve, times: Floats, need: int) -> Bools:
    return np.asarray(curve.followed(times) < need * (1 - 1e-9))


def too_wide(curve: Curve, times: Floats) -> Bools:
    """Whether an interval is wider than both the curve's start and twice its own figure."""
    estimate, _, lower, upper, _ = curve.at(np.append(0, times))
    return np.asarray(upper - lower > np.maximum(estimate[0], 2 * np.abs(estimate)))[1:]


def round_times(measure: Measure, end: float) -> Floats:
    """Round times up to `end`, in the measure's unit."""
    if measure.shown_unit and measure.steps:
        shown = replace(measure, unit=measure.shown_unit, shown_unit="")
        times = measure.scale * round_times(shown, (end + 1) / measure.scale)
        times = np.where(times < 100, times, times // 1)  # five years are 1,826 days
        return times[times <= end]
    powers = 10.0 ** np.arange(-6 if measure.steps else 0, 13)
    digits = (1, 2, 3, 4, 5, 6, 8) if measure.steps else (1, 2, 3, 5)
    times = np.array(_ROUND.get(measure.unit) or np.outer(powers, digits).ravel(), float)
    return times[(times <= end) & (times > (end / 100 if measure.steps else 0))]


def landmark(curves: Collection[Curve], measure: Measure, end: float, need: int) -> float | None:
    """The latest round time to which most groups, with most members, have enough followed.

    Groups that never have enough do not count. As many must still be at risk in all, or a curve
    that has run out would be quoted at its tail.
    """
    times = round_times(measure, end)
    enough = ~np.array([too_few(curve, times, need) for curve in curves])
    at_risk = np.sum([curve.at(times).n for curve in curves], axis=0)
    votes = np.array([(1, curve.size) for curve in curves]).T
    most = (2 * votes @ enough > votes @ enough.any(axis=1, keepdims=True)).all(axis=0)
    good = times[most & (at_risk >= need)]
    return float(good[-1]) if good.size else None
