"""Audit lines about the fit of some curves."""

import numpy as np

from valuekm.core.audit import Audit, AuditLine
from valuekm.core.keywords import in_flags, keyword
from valuekm.estimators.value import ValueCurve
from valuekm.results.curve_set import CurveSet
from valuekm.results.curve_text import left_out
from valuekm.results.sentences import joined

#: One customer sways a figure if they move it by this share, and by this many equal shares of it.
_SWAY, _EQUAL_SHARES = 0.1, 3
_MOST_NAMED = 3
#: A weaker season than this, such as months' lengths make in a large log, is only in the audit.
_STRONG = 0.1


def fit_lines(curves: CurveSet) -> Audit:
    """What an adjustment assumes, a season, and any one customer who sways the fit."""
    adjusted = curves.adjustment.lines(curves.curves, curves.name) if curves.adjustment else ()
    return adjusted + season(curves) + _large_customers(curves)


def season(curves: CurveSet) -> Audit:
    """The season that was found, and what the curve's method makes of it."""
    curve = next(iter(curves.every_group.values()))
    if curves.season is None or not isinstance(curve, ValueCurve):
        return ()
    seasonal = keyword("method", "seasonal")
    handling = {
        "seasonal": "The curves allow for that.",
        "ratio": f"The ratio method compounds that, so its curves are off. Use {seasonal}.",
    }
    otherwise = f"The intervals allow for that, and with {seasonal} the curves would too."
    detail = f"{curves.season.headline} {handling.get(curve.method, otherwise)}"
    notable = curves.season.swing >= _STRONG or curve.method != "seasonal"
    count = len(curves.season.calendars)
    return (AuditLine("seasons found", count, detail, notable=notable, kind="season"),)


def _large_customers(curves: CurveSet) -> Audit:
    """A line if one customer sways a quoted group's curve, at the landmark or before it."""
    if not curves.kind.skewed or (time := curves.landmark) is None:
        return ()
    unquoted = left_out(curves, time) if len(curves.every_group) > 1 else {}
    swayed = {
        group: period
        for group, curve in curves.every_group.items()
        if isinstance(curve, ValueCurve) and group not in unquoted
        if (period := _most_swayed(curve, time)) is not None
    }
    if not swayed:
        return ()
    period, where = next(iter(swayed.values())), ""
    if len(curves.every_group) > 1:
        named = joined([curves.name(group) for group in list(swayed)[:_MOST_NAMED]])
        where = f" of {named}" if len(swayed) == 1 else f" of each of {named}"
        where += ", among others," if len(swayed) > _MOST_NAMED else ""
    detail = f"One customer moves the curve{where} ({curves.measure.name}) by more than a tenth"
    if len(swayed) == 1:
        detail += f", most of all in {curves.measure.unit} {period}"
    if not in_flags():
        detail += f". `panel.contributions({period})` lists that {curves.measure.unit}'s customers"
    item = "curves swayed by one customer"
    return (AuditLine(item, len(swayed), f"{detail}.", notable=True, kind="sway"),)


def _most_swayed(curve: ValueCurve, until: float) -> int | None:
    """The period in which one customer moves the curve most, if they sway it in any."""
    estimate, influence, *_ = curve.fit.rows(slice(int(until) + 1))
    move, active = np.abs(influence).max(axis=1), curve.sums.active[: len(estimate)]
    sways = (move > _SWAY * np.abs(estimate)) & (move * active > _EQUAL_SHARES * np.abs(estimate))
    return int((move * sways).argmax()) if sways.any() else None
