"""An order log's calendar effects, day by day, from the cohort triangle of `season`."""

import numpy as np

from valuekm.core.arrays import Floats, Ints, summed
from valuekm.core.periods import Period, Rhythm
from valuekm.core.sums import Margins
from valuekm.estimators.season import fit_calendar

#: In a log's first year, months have effects only if one is out by this factor.
_MARKED = 1.25
#: A season matters if the highest month's effect exceeds the lowest's by this factor.
_MIN_SEASON_RATIO = 1.2


def has_annual_season(daily_effect: Floats, month_by_day: Ints) -> bool:
    """Return whether the log covers a year, and its last 365 days' effects differ by month."""
    if len(month_by_day) < 365:
        return False
    month = month_by_day[-365:]
    monthly_effect = summed(month, daily_effect[-365:]) / np.bincount(month)
    return bool(monthly_effect.max() > _MIN_SEASON_RATIO * monthly_effect.min())


def daily_effects(
    who: Ints, day: Ints, value: Floats, start: int, as_of: int, end: int, period: Period
) -> tuple[Floats, Floats]:
    """Factors on the rate of ordering and on the size of orders, for the days `start` to `end`.

    Rows are sorted by customer and day, and `day` counts from `start`.
    """
    unit = Period("day" if period.days < 7 else "week" if period.days < 28 else "month")
    seen = as_of + 1 - start
    place = unit.elapsed(as_of + 1, np.arange(start, end + 1))
    place, periods = place - place[0], -int(place[0])
    when = place[day]
    cell = np.flatnonzero(np.diff(who, prepend=-1) | np.diff(when, prepend=-1))
    who, when = who[cell], when[cell]
    cohort = when[np.diff(who, prepend=-1) > 0]
    age = when - cohort[who]

    def margins(z: Floats) -> Margins:
        z = z * (age > 0)
        repeat, unused = summed(who, z), np.zeros(periods)
        parts = [(cohort, np.ones(len(cohort))), (cohort, repeat), (cohort, repeat**2)]
        parts += [(age, z), (when, z), (when, z**2)]
        size, total, squares, *edges = (summed(at, each, periods) for at, each in parts)
        return Margins(size, unused, total, unused, unused, squares, *edges)

    def by_day(effect: Floats) -> Floats:
        daily = effect[place.clip(max=len(effect) - 1)]
        beyond = np.flatnonzero(place >= len(effect))
        if seen > 365:
            daily[beyond] = daily[beyond - 365 * ((beyond - beyond[:1]) // 365 + 1)]
        else:
            daily[beyond] = effect[periods:].mean()
        return np.asarray(daily / daily[:seen][-365:].mean())

    flat, rhythm = np.ones(len(place)), Rhythm(unit.days, as_of - unit.days / 2, 0.0)
    if periods < 4:
        return flat, flat
    orders = fit_calendar(margins(np.diff(cell, append=len(day)).astype(float)), rhythm)
    money = fit_calendar(margins(np.add.reduceat(value, cell)), rhythm, orders, group=True)
    rate = flat if orders is None else by_day(orders.effect)
    both = rate if money is None else by_day(money.effect)
    # A first year's mild ups and downs say nothing of the months to come, and unsettle the churn.
    if unit.in_months and seen <= 366 and np.abs(np.log(both)).max() < np.log(_MARKED):
        return flat, flat
    return rate, both / rate
