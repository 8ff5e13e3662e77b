"""What the calendar and the cohorts mean for the part of a value curve that is filled in."""

from typing import NamedTuple

import numpy as np

from valuekm.core.arrays import Floats, divide
from valuekm.core.sums import Margins
from valuekm.estimators.season import Calendar
from valuekm.estimators.triangle import Triangle, fit_triangle, lagged

#: Before the data speak, a start is taken to follow the calendar half as much as later value does.
_POWER, _POWER_VARIANCE = 0.5, 0.25
#: Cohorts' mean starts differ by about 5% for reasons other than chance and the calendar.
_START_VARIANCE = 0.05**2


class Met(NamedTuple):
    """The mean calendar effect that customers meet, as four rows with a column for each period.

    The first three are for those observed in each period: in the one before, in it, and over all
    earlier ones. The last is for the others, when they get that far.
    """

    effects: Floats
    #: The influence on them of each of the calendar's errors.
    errors: Floats


class Cohorts(NamedTuple):
    """One group's cohorts, with the calendar taken out."""

    triangle: Triangle
    #: The calendar's factor on each cohort's period 0.
    opening: Floats
    #: Each cohort's start without that factor; its number of customers, if some have no start.
    start: Floats
    #: The sampling variance of each cohort's repeat value, given its start.
    variance: Floats


class Drift(NamedTuple):
    """For each period: how much more those filled in have kept so far than those observed in it."""

    #: As a share, less what chance explains. They may go on to differ by as much again, so this
    #: serves as the error of the part that is filled in.
    gap: Floats
    #: The part that the step misses, since it sizes customers by their start as well.
    missed: Floats


def fit_cohorts(margins: Margins, calendar: Calendar | None) -> Cohorts:
    n, start, repeat = margins.customers, margins.start, margins.repeat
    effect = np.ones(len(n)) if calendar is None else calendar.effect[: len(n)]
    triangle = fit_triangle(margins, effect, sweeps=4)
    if (start[n > 0] > 0).all():
        ratio = divide(repeat, start)
        squares = margins.repeat_repeat - ratio * (
            2 * margins.start_repeat - ratio * margins.start_start
        )
    else:
        start, squares = n, margins.repeat_repeat - divide(repeat**2, n)
    variance = squares.clip(0) * divide(n, n - 1)

    opening = effect
    if calendar is not None:
        opening = effect ** _power(margins, triangle, divide(variance, repeat**2), start)
    return Cohorts(triangle, opening, start / opening, variance)


def _power(margins: Margins, triangle: Triangle, noise: Floats, start: Floats) -> float:
    """How far a busy period swells a start: from not at all, 0, to as it does later value, 1.

    That shows in cohorts' starts against their later value and, for money, per customer.
    """
    n, busy = margins.customers, np.log(triangle.calendar)
    signs = [(divide(start, triangle.size), noise + divide(1.0, n**2))]
    if not np.array_equal(start, n):
        spread = divide(margins.start_start, start**2) - divide(1.0, n)
        signs.append((divide(start, n), spread + _START_VARIANCE))
    total, precision = _POWER / _POWER_VARIANCE, 1 / _POWER_VARIANCE
    for ratio, variance in signs:
        if (known := ratio > 0).any():
            weight = 1 / variance[known]
            lean = busy[known] - busy[known] @ weight / weight.sum()
            total += weight * lean @ np.log(ratio[known])
            precision += weight * lean @ lean
    return float(np.clip(total / precision, 0, 1))


def effects_met(margins: Margins, cohorts: Cohorts, calendar: Calendar) -> Met:
    """Means of the calendar over the cohort triangle, each cohort weighted by all its value."""
    triangle, periods = cohorts.triangle, len(cohorts.start)
    exposure = triangle.exposure
    # Period 0 on the scale of the triangle's later ages.
    first = cohorts.start @ exposure / (triangle.size @ exposure or 1)
    size = cohorts.start
    if first > 0:
        size = (cohorts.start + margins.repeat.clip(0)) / (first + exposure)

    # Each mean is linear in the calendar, so its errors go along as further columns.
    effect = np.column_stack([calendar.effect, calendar.errors])
    opening = np.zeros((periods, effect.shape[1]))
    opening[:, 0] = cohorts.opening
    past, weight = effect[:periods], size[:, None]
    x, y, w, ahead = totals = np.zeros((4, *opening.shape))
    y[:] = lagged(size, past)
    ahead[:] = lagged(size, effect) - y
    y[0] = size @ opening
    age = divide(np.append(margins.start.sum(), margins.aged[1:]).clip(0), y[:, 0])[:, None]
    # The cohort that is last seen in each period: what it met then, and in all its life.
    final = (weight * past[-1])[::-1]
    final[0] = size[-1] * opening[-1]
    life = (weight * (age[0] * opening + lagged(np.append(0, age[1:]), past)))[::-1]
    x[1:], w[1:] = (y - final)[:-1], (age * y - life).cumsum(axis=0)[:-1]

    observed, unobserved = _sides(size)
    earlier = age.cumsum() - age[:, 0]
    unit = divide(1.0, np.array([observed, observed, observed * earlier, unobserved]))
    met = totals[..., 0] * unit > 1e-9  # where nobody meets any, the effect is 1
    totals *= (unit * met)[..., None]
    return Met(totals[..., 0] + ~met, totals[..., 1:])


def drift(margins: Margins, cohorts: Cohorts) -> Drift:
    """Hold each cohort's repeat value to what its start and the calendar would predict."""
    calendar = cohorts.triangle.calendar
    age = divide(margins.aged.clip(0), lagged(cohorts.start, calendar))
    expected = cohorts.start * lagged(age, calendar)
    # A small cohort that happens to show no spread has as much as the others.
    usual = expected * cohorts.variance.sum() / (expected.sum() or 1)
    variance, excess = np.maximum(cohorts.variance, usual), margins.repeat.clip(0) - expected
    if not expected.any():
        return Drift(expected, expected)

    # A steady trend over the cohorts tells even of the youngest, who have shown little yet.
    place = np.arange(len(age)) - np.arange(len(age)) @ expected / expected.sum()
    spread = expected @ place**2 or 1
    slope = _beyond_chance(excess @ place / spread, variance @ place**2 / spread**2)
    old, young = divide(_sides(cohorts.start * place), _sides(cohorts.start))
    trend = slope * (young - old)

    totals = _sides(expected)
    old, young = divide(_sides(excess - slope * place * expected), totals)
    rest = _beyond_chance(young - old, divide(_sides(variance), totals**2).sum(axis=0))
    gap = (trend + rest * (totals > 0).all(axis=0)).clip(-1, 1)
    starts, repeats = _sides(margins.start.clip(0))[1], totals[1]
    return Drift(gap, gap * divide(starts, starts + repeats))


def _beyond_chance(estimate: Floats, variance: Floats) -> Floats:
    """An estimate, shrunk by as much of its square as sampling would give it."""
    return np.asarray(np.sign(estimate) * np.sqrt(np.maximum(estimate**2 - variance, 0)))


def _sides(by_cohort: Floats) -> Floats:
    """For each period, the total over the cohorts observed in it, and over the others."""
    sides = np.zeros((2, len(by_cohort)))
    sides[0, ::-1], sides[1, 1:] = by_cohort.cumsum(), by_cohort[:0:-1].cumsum()
    return sides
