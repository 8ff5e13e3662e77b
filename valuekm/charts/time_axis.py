"""The time axis: its unit, its title and its ticks."""

import math
import re
from dataclasses import replace

import numpy as np

from valuekm.charts import theme
from valuekm.charts.theme import Spec, position, records
from valuekm.core.arrays import Floats
from valuekm.core.errors import DataError
from valuekm.core.keywords import keyword
from valuekm.core.measures import Measure
from valuekm.core.periods import Period

_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 36, 60, 120)

_MONTHS_APART = (1, 2, 3, 6, 12, 24, 60, 120, 240)


def time_scale(measure: Measure, time_unit: str | None) -> float:
    """How many of the data's units make one unit of the axis."""
    if time_unit is None or time_unit == measure.unit:
        return 1.0
    shown = _period(time_unit)
    try:
        return shown.days / _period(measure.unit).days
    except DataError:
        known = f"are in {measure.unit}s" if measure.unit else "have no unit"
        raise DataError(
            f"The times {known}, so they cannot be shown in {shown.name}s. "
            f"If they are days, fit the curve with {keyword('unit', 'day')}.",
            {"unit": ["day"]},
        ) from None


def shown_in(measure: Measure, time_unit: str | None) -> Measure:
    """The measure, with its times worded in another unit."""
    if (scale := time_scale(measure, time_unit)) == 1:
        return measure
    return replace(measure, shown_unit=_period(str(time_unit)).name, scale=scale)


def time_title(measure: Measure, time_unit: str | None) -> str:
    """The measure's clock, in the unit shown."""
    if time_scale(measure, time_unit) == 1:
        return measure.clock
    plural = f"{_period(str(time_unit)).name}s"
    # "Days (futime)" names a column of days, which the axis no longer shows.
    rest = re.fullmatch(rf"{re.escape(measure.unit)}s( [^(].*)?", measure.clock, re.IGNORECASE)
    return plural.capitalize() + (rest[1] or "" if rest else "")


def tick_times(end: float, measure: Measure, time_unit: str | None = None) -> Floats:
    """Times from 0 to `end` that are round on the axis, in the data's own unit."""
    scale = time_scale(measure, time_unit)
    if not end > 0:
        return np.zeros(1)
    least = end / scale / (10 if measure.steps else 13)
    unit = _period(time_unit).name if time_unit and scale != 1 else measure.unit
    step = round_step(least)
    if unit == "month" and 1 <= least <= _MONTH_STEPS[-1]:
        step = next(months for months in _MONTH_STEPS if months >= least)
    if scale == 1 and (not measure.steps or end >= 3):
        step = max(step, 1)
    return np.round(np.arange(math.floor(end / scale / step + 1e-9) + 1) * step * scale, 12)


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least so large."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least)


def time_position(title: str, end: float, ticks: Floats, *, points: bool) -> Spec:
    """The x channel, with room for whole points at its ends."""
    values = [row["tick"] for row in records(tick=ticks)]
    domain = (-0.015 * end * points, 1.015 * end)
    return position(
        "time", title, domain, values=values, format=",.6~r", grid=False, labelFlush=False
    )


def _period(unit: str) -> Period:
    """Read a unit, or a period's name such as "28-day period"."""
    return Period.parse(unit.removesuffix(" period").replace("-", " "))


def date_position(name: str, first: float, last: float) -> theme.Spec:
    """An x axis of days from 1970, with ticks on round months, or else on weeks."""
    start, stop = np.datetime64(int(first), "D"), np.datetime64(int(last), "D")
    months = np.arange((start - 1).astype("datetime64[M]") + 1, stop.astype("datetime64[M]") + 1)
    step = next((step for step in _MONTHS_APART if len(months) <= 7 * step), _MONTHS_APART[-1])
    ticks, layout = months[months.astype(int) % step == 0].astype("datetime64[D]"), "%b %Y"
    if len(ticks) < 3:
        ticks, layout = np.arange(start, stop + 1, 7 * (1 + len(months))), "%e %b"
    values, label = ticks.astype(int).tolist(), date_text("value", layout)
    return theme.position(
        name,
        None,
        (first, last),
        values=values,
        labelExpr=label,
        labelOverlap=True,
        labelSeparation=8,
    )


def date_text(name: str, layout: str = "%Y-%m-%d") -> str:
    """An expression for a column of days from 1970, as dates."""
    return f"utcFormat(datum.{name} * 86400000, '{layout}')"
