"""What subscribers pay: price changes, which happen once, apart from growth, which goes on."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import binary_dilation

from valuekm.core.arrays import Bools, Floats, Ints, divide, summed
from valuekm.core.periods import Period
from valuekm.estimators.forecast.exposure import RETURNED, STRATUM_COUNT, Exposure
from valuekm.estimators.forecast.spells import RateChanges, Spells, StepGrid

#: A calendar step holds a price change if its mean log change is off by this z-score, and by this
#: much, and it has this many changes.
_MIN_SCORE, _MIN_MEAN_CHANGE, _MIN_CHANGE_COUNT = 5.0, 0.005, 5
#: Opening rates have shifted if their mean log differs by this much among so many recent joiners.
_MIN_ENTRY_SHIFT, _MIN_RECENT_JOINERS = 0.03, 20
#: A step's growth is drawn towards the usual growth as if by this many more customers.
_PRIOR_CUSTOMERS = 5
#: A change is temporary if an opposite one lies within this many steps of it.
_MAX_REVERSAL_STEPS = 4
#: Changes are the end of an offer, and no price change, if this share are at one tenure.
_MIN_OFFER_SHARE = 0.7
#: Growth at the first anniversary beyond this share is the end of an offer, and does not recur.
_MAX_YEARLY_INCREASE = 0.1
_YEAR, _YEAR_DAYS = Period("year"), 366


class PriceChange(NamedTuple):
    day: int
    #: Shape (groups,): the new list price over the old one.
    ratio: Floats
    #: Shape (2, spells): the expected relative rise still to come at each spell's next renewal,
    #: and at its next yearly anniversary.
    pending: Floats


class CalendarChanges(NamedTuple):
    """The changes of rates that the calendar explains, and tenure does not."""

    price_changes: list[PriceChange]
    #: The mean log change that recurs each year, added up by day over the year to `as_of`.
    seasonal: Floats
    #: The calendar steps in which either shows, counted back from the last finished one.
    lags: list[int]

    def get_seasonal_level(self, days: Ints, as_of: int) -> Floats:
        """Return the recurring log change from `as_of` to each of some later `days`."""
        years = _YEAR.elapsed(as_of + 1, days) + 1
        index = _YEAR.boundary(days, -years) - as_of - 1 + _YEAR_DAYS
        return np.asarray(self.seasonal.take(index, mode="clip") + (years - 1) * self.seasonal[-1])


def find_calendar_changes(
    spells: Spells,
    changes: RateChanges,
    group: Ints,
    group_count: int,
    exposure: Exposure,
    grid: StepGrid,
) -> CalendarChanges:
    """Find the calendar steps whose changes of rates neither tenure nor other steps explain."""
    year = grid.steps_per_year
    no_changes = CalendarChanges([], np.zeros(_YEAR_DAYS), [])
    size = int(exposure.finished.max(initial=0)) + 2
    if len(changes.day) < _MIN_CHANGE_COUNT or size < 5:
        return no_changes
    # Cells are (finished steps, step), the unfinished step included. A first step ends trials.
    start = spells.start.take(changes.spell)
    cohort = grid.count_finished(start)
    step = np.minimum(grid.find_step(start, changes.day), cohort + 1)
    log_ratio = np.log(changes.after / changes.before).clip(-1, 1) * (step > 1)
    cell_sums = summed(cohort * size + step, log_ratio, size**2).reshape(size, size)
    with_unfinished = exposure._replace(finished=exposure.finished + 1)
    counts = with_unfinished.count_at_risk(exposure.finished, size, size)
    counts[:, 1] = 0
    lag_index = (np.subtract.outer(np.arange(size), np.arange(size)) + 1).clip(0)
    cell_means = pd.DataFrame(divide(cell_sums, counts * (lag_index > 0), np.nan))
    by_tenure = cell_means.median().where(cell_means.count() > 2, 0).to_numpy()

    at_risk, observed, expected = (
        summed(lag_index.ravel(), table.ravel(), size + 1)
        for table in (counts, cell_sums, counts * by_tenure)
    )
    event_lag = cohort - step + 1
    is_compared = (at_risk > 0) & (np.arange(size + 1) > 0)
    if is_compared.sum() < 3:
        return no_changes
    residuals = divide(observed - expected, at_risk)[is_compared]
    expected += np.median(residuals) * at_risk
    expected[0] = np.median([0, observed[0], expected[0]])  # only a part of it is over
    variance = np.median(divide(summed(event_lag, log_ratio**2, size + 1), at_risk)[is_compared])
    spread = 1.48 * np.median(np.abs(residuals - np.median(residuals)))
    noise = np.maximum(np.sqrt(variance * at_risk), spread * at_risk)
    excess = observed - expected
    is_outlier = np.abs(excess) > np.maximum(_MIN_SCORE * noise, _MIN_MEAN_CHANGE * at_risk)
    is_outlier &= summed(event_lag, log_ratio != 0, size + 1) >= _MIN_CHANGE_COUNT
    sign = np.sign(excess) * is_outlier
    is_seasonal = _find_seasonal_steps(sign, year)
    recurring = np.flatnonzero(
        is_seasonal[event_lag] & (changes.day > _YEAR.boundary(grid.as_of + 1, -1) - 1)
    )
    weight = log_ratio[recurring] / at_risk[event_lag[recurring]].clip(1)
    seasonal = summed(
        changes.day[recurring] - grid.as_of - 1 + _YEAR_DAYS, weight, _YEAR_DAYS
    ).cumsum()
    sign[is_seasonal] = 0

    price_changes, lags = [], (np.flatnonzero(is_seasonal) - 1).tolist()
    for first, stop in pairwise(np.flatnonzero(np.diff(sign, prepend=0, append=0)).tolist()):
        is_member = (first <= event_lag) & (event_lag < stop) & (log_ratio * sign[first] > 0)
        if not is_member.any():
            continue
        tenure = np.bincount(step[is_member]).argmax()
        at_tenure = (counts * ((first <= lag_index) & (lag_index < stop)))[:, tenure].sum()
        is_offer = tenure % year and 2 * at_tenure < at_risk[first:stop].sum()
        if not (is_offer and np.mean(step[is_member] == tenure) > _MIN_OFFER_SHARE):
            lags += range(first - 1, stop - 1)
            price_changes.append(
                _describe_change(spells, changes, is_member, group, group_count, grid)
            )
    return CalendarChanges(price_changes, seasonal, [lag for lag in lags if lag >= 0])


def _find_seasonal_steps(sign: Floats, year: int) -> Bools:
    """Find the outliers that recur: in each of the last three years, or in two if they reverse."""
    is_seasonal = np.zeros(len(sign), bool)
    for lag in np.flatnonzero(sign[: year + 1]):
        is_same = np.zeros(len(sign), bool)
        is_same[lag::year] = sign[lag::year] == sign[lag]
        is_near = binary_dilation(is_same, iterations=_MAX_REVERSAL_STEPS)
        is_reversal = is_near & (sign == -sign[lag])
        if is_same[lag::year][: 2 if is_reversal.any() else 3].sum() == 3 - is_reversal.any():
            is_seasonal |= is_same | is_reversal
    # A change on one day of the calendar falls in two neighbouring steps.
    return np.asarray(binary_dilation(is_seasonal) & (sign != 0))


def _describe_change(
    spells: Spells,
    changes: RateChanges,
    is_member: Bools,
    group: Ints,
    group_count: int,
    grid: StepGrid,
) -> PriceChange:
    """Estimate a change's day and size, and whether it reaches customers only as they renew."""
    log_ratio = np.log(changes.after / changes.before)
    typical = float(np.quantile(log_ratio[is_member], 0.5, method="nearest"))
    is_similar = np.abs(log_ratio - typical) <= abs(typical) / 2
    day = int(np.quantile(changes.day[is_member & is_similar], 0.02, method="lower"))
    is_repriced = summed(changes.spell, is_similar & (changes.day >= day), len(spells.start)) > 0
    is_eligible = (spells.start < day) & (spells.stop > min(day + 365, grid.as_of))
    before, now = (grid.unit.elapsed(spells.start, end) for end in (day - 1, grid.as_of))
    year = grid.steps_per_year
    # 0: no renewal since the change. 1: a renewal. 2: a yearly anniversary.
    passed = (now > before) * 1 + (now // year > before // year)
    counts, repriced = (
        summed(passed * group_count + group, mask, 3 * group_count).reshape(3, group_count)
        for mask in (is_eligible, is_eligible & is_repriced)
    )
    pooled = repriced.sum(axis=1, keepdims=True) / (counts.sum(axis=1, keepdims=True) + 0.5)
    # Another group's shares stand in only for a group that has no eligible spell.
    shares = np.where(counts.any(axis=0), repriced / (counts + 0.5), pooled)
    shares = np.maximum.accumulate(shares, axis=0)
    increase, earlier = np.diff(shares, axis=0), shares[:-1]
    # Chance differences between the shares do not make a rise that is still to come.
    increase *= increase > 3 * np.sqrt(earlier * (1 - earlier) / (counts[1:] + 1))
    probability, is_waiting = (increase / (1 - earlier))[:, group], is_eligible & ~is_repriced
    next_renewal = probability[0] * (is_waiting & (passed == 0))
    next_year = probability[1] * (1 - next_renewal) * (is_waiting & (passed < 2))
    ratio = 1 + np.expm1(typical) * np.where(shares[-1] > 0.5, 1, shares[-1])
    return PriceChange(day, ratio, np.expm1(typical) * np.array([next_renewal, next_year]))


def restate_rates(rate: Floats, day: Ints, group: Ints, price_changes: list[PriceChange]) -> Floats:
    """Return rates that applied on some days at today's prices."""
    for change in price_changes:
        rate = np.where(day < change.day, rate * change.ratio.take(group), rate)
    return rate


class EntryRates(NamedTuple):
    """What a customer who joins today pays at first, with no season."""

    #: Shape (groups,): the mean rate, and its relative variance.
    rate: Floats
    relative_variance: Floats
    #: The day on which opening rates last shifted, apart from any price change.
    shift_day: int | None


def estimate_entry_rates(
    spells: Spells, group: Ints, group_count: int, calendar: CalendarChanges
) -> EntryRates:
    is_first = ~spells.is_return
    start, rate, group = spells.start[is_first], spells.opening_rate[is_first], group[is_first]
    rate = restate_rates(rate, start, group, calendar.price_changes)
    if is_seasonal := calendar.seasonal.any():  # only a whole year's joiners average it out
        is_recent = start > start.max() - _YEAR_DAYS
        start, rate, group = start[is_recent], rate[is_recent], group[is_recent]
    sizes = np.bincount(group, minlength=group_count)
    means = divide(summed(group, rate, group_count), sizes, float(rate.mean()))
    day = None if is_seasonal else _find_recent_joiners(start, rate / means[group])
    if day is not None:
        group, rate = group[start >= day], rate[start >= day]
    # One more customer at the group's restated mean stands in where it has no recent joiner.
    counts = np.bincount(group, minlength=group_count)
    prior = means * rate.sum() / (means @ counts)
    entry_rate = (summed(group, rate, group_count) + prior) / (counts + 1)
    return EntryRates(entry_rate, np.var(rate / entry_rate[group]) / (counts + 1), day)


def _find_recent_joiners(start: Ints, opening_rate: Floats) -> int | None:
    """Return the day from which opening rates have had today's level; None if they always have.

    It is binary segmentation of the mean log rate, keeping the later part each time.
    """
    index, days = pd.factorize(start, sort=True)
    logs = np.log(opening_rate / opening_rate.max())
    # Reversed cumulative sums count those who joined on each day or later.
    counts, sums, squares = (
        np.bincount(index, each)[::-1].cumsum()[::-1] for each in (None, logs, logs**2)
    )
    first = 0
    while first < len(days) - 1:
        later, earlier = counts[first + 1 :], counts[first] - counts[first + 1 :]
        shift = sums[first + 1 :] / later - (sums[first] - sums[first + 1 :]) / earlier
        between = shift**2 * later * earlier / counts[first]
        between *= (later >= _MIN_RECENT_JOINERS) & (np.abs(shift) > _MIN_ENTRY_SHIFT)
        within = squares[first] - sums[first] ** 2 / counts[first] - between.max()
        if between.max() <= _MIN_SCORE**2 * max(within, 0) / counts[first]:
            break
        first += int(between.argmax()) + 1
    return int(days[first]) if first else None


def fit_growth(
    exposure: Exposure, group_count: int, width: int, year: int, lags: list[int]
) -> Floats:
    """Return survivors' log growth, shape (strata, groups, width), without the calendar `lags`."""
    label, changes, shape = exposure.label, exposure.changes, (STRATUM_COUNT, group_count, width)
    risk, lost = exposure.tabulate(label, STRATUM_COUNT * group_count, width)
    base, change_lag = risk - lost, exposure.finished.take(changes.cell) - changes.step
    is_growth = np.ones(len(change_lag), bool)
    for lag in lags:
        step = (exposure.finished - lag).clip(0)
        value = exposure.opening + summed(
            changes.cell, changes.total * (change_lag > lag), len(step)
        )
        value *= (step > 0) & (step < exposure.final_step)
        base -= summed(label * width + step, value, base.size).reshape(base.shape)
        is_growth &= change_lag != lag
    index, scale = (
        label.take(changes.cell) * width + changes.step,
        exposure.compute_step_scale(width),
    )
    change = summed(index, changes.total * is_growth, base.size).reshape(shape) * scale
    squares = summed(index, changes.sum_of_squares * is_growth, base.size).reshape(shape) * scale**2
    base = base.clip(0).reshape(shape) * scale

    steps = np.arange(width)
    total_change, total_base = change.sum(axis=(0, 1)), base.sum(axis=(0, 1))
    is_anniversary = steps % year == 0
    # The end of an introductory price happens once, so the largest change is not projected.
    largest = np.abs(total_change * ~is_anniversary / (total_base + _PRIOR_CUSTOMERS)).argmax()
    is_yearly = is_anniversary & (
        (steps != year) | (total_change <= _MAX_YEARLY_INCREASE * total_base)
    )
    anniversary, other = (
        total_change[among].sum() / (total_base[among].sum() + _PRIOR_CUSTOMERS)
        for among in (is_yearly, ~is_anniversary & (steps > 1) & (steps != largest))
    )
    usual = np.where(is_anniversary, anniversary, other)
    # First spells and later ones each have their own growth, since only the first have trials.
    is_returned = np.arange(STRATUM_COUNT) == RETURNED
    pooled_change, pooled_base, pooled_squares = (
        np.tensordot(is_returned[:, None] == is_returned, table.sum(axis=1, keepdims=True), 1)
        for table in (change, base, squares)
    )
    growth = (pooled_change + _PRIOR_CUSTOMERS * usual) / (pooled_base + _PRIOR_CUSTOMERS)
    variance, is_later = base * divide(pooled_squares, pooled_base), steps > 1

    def shrink(growth: Floats, axes: tuple[int, ...], mask: Bools | bool = True) -> Floats:
        tables = (change - base * growth, base, variance)
        totals = [(table * mask).sum(axis=axes, keepdims=True) for table in tables]
        return growth + _shrink_deviation(*totals) * mask

    # A stratum, a group, and a group's step keep their deviations as far as they are beyond chance.
    growth = shrink(shrink(shrink(growth, (1,)), (0, 2), is_later), ())
    return np.asarray(np.log1p(growth.clip(-0.999)))


def _shrink_deviation(deviation: Floats, base: Floats, variance: Floats) -> Floats:
    """Return deviation / base by a positive-part James-Stein rule, with a threshold of z = 2."""
    trust = (1 - divide(4 * variance, deviation**2)).clip(0)
    return np.asarray(trust * deviation / (base + 1))
